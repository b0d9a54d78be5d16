"""Consistent-Trees in any container: the passes that turn its rows into parts."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.consistent.chunks import Batch, Job, plan, whole_trees
from galscale.readers.consistent.columns import BARYONS, IDS, POSITION, TreeFile
from galscale.readers.consistent.hosts import Hosts
from galscale.readers.consistent.joins import Joins, needs_merging
from galscale.readers.consistent.times import Times
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.source import Part, Preparation, Request, Size, SourceInfo

_SAMPLES = 32


class ConsistentTrees(Reader):
    accepts = ("snapshot", "omega_baryon", "omega_matter", "hubble", "box_size")

    format: ClassVar[str]
    batch_rows: ClassVar[int]
    """How many rows are best read at once."""

    @abstractmethod
    def _open(self) -> list[TreeFile]:
        """The headers of all the files of the box."""

    @abstractmethod
    def _batches(self, file: TreeFile, names: list[str], start: int, step: int) -> Iterator[Batch]:
        """The rows from offset `start` to the end. A batch ends at each multiple of `step`."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._files = first, *others = self._open()
        definition = first.mass_definition
        for file in others:
            same = (file.header, file.mass_definition) == (first.header, definition)
            if not same or list(file.columns) != list(first.columns):
                raise GalscaleError(
                    f"{file.path} and {first.path} differ in their box, cosmology or columns. "
                    "Keep the files of each run in a folder of their own."
                )
        cosmology, self._box_size = first.header.resolve(first.path, options)
        self._times = Times.find(self._survey(["scale", "snap_idx"]))
        if len(self._times.scales) < 2:
            raise GalscaleError(
                f"{path} has haloes at {len(self._times.scales)} snapshots; expected merger trees "
                "over two or more. If it is truncated, copy it again."
            )
        scales = self._times.scales[: self._times.last(options) + 1]
        # rockstar-galaxies writes its baryon columns for gravity-only runs too, as zeros.
        sample = next(rows for _, rows in self._survey(["scale", *BARYONS]) if len(rows["scale"]))
        self.info = SourceInfo(
            format=self.format,
            cosmology=cosmology,
            scale_factors=tuple(_as_written(scales).tolist()),
            box_size=self._box_size,
            gravity_only=not any(sample[name].any() for name in BARYONS if name in sample),
            mass_definition=f"rockstar_m{definition}",
            satellite_definition="virial_radius" if definition == "vir" else f"r{definition}",
        )

    def _survey(self, names: list[str]) -> Iterator[tuple[Path, Columns]]:
        """All rows, the first of every file before the rest: the heaviest trees come first."""
        for first, stop in ((0, 8), (8, None)):
            for file in self._files:
                present = [name for name in names if name in file.columns]
                batches = self._batches(file, present, 0, self.batch_rows * file.row_length)
                for _, rows in itertools.islice(batches, first, stop):
                    yield file.path, rows

    def files(self) -> list[Path]:
        return [file.path for file in self._files]

    def size(self, min_mass: float) -> Size:
        lengths = np.array([file.length / file.row_length for file in self._files])
        ends, last = np.cumsum(lengths), np.float32(self.info.scale_factors[-1])
        seen = heavy = 0
        for place in (np.arange(_SAMPLES) + 0.5) / _SAMPLES * ends[-1]:
            number = int(np.searchsorted(ends, place))
            file = self._files[number]
            if not file.seekable:  # its first trees are far from typical
                return Size(int(ends[-1]), sum(file.trees for file in self._files))
            start = int(place - ends[number] + lengths[number]) * file.row_length
            batches = self._batches(file, ["scale", "mass"], start, 2048 * file.row_length)
            for _, rows in itertools.islice(batches, 2):
                passes = rows["mass"] >= min_mass * self.info.cosmology.hubble
                seen, heavy = seen + len(passes), heavy + (passes & (rows["scale"] == last)).sum()
        return Size(int(ends[-1]), int(ends[-1] * heavy / max(seen, 1)))

    def _jobs(self, block_size: int) -> tuple[list[Job], int]:
        jobs = plan(self._files, block_size, self.batch_rows)
        return jobs, jobs[-1].chunks.stop

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Each chunk's number, and how many there are."""
        count = self._jobs(block_size)[1]
        return [(chunk, count) for chunk in range(count)]

    def preparations(self, block_size: int) -> list[Preparation]:
        jobs, count = self._jobs(block_size)
        merging = [
            Preparation("regroup", partial(_merge, count), range(count)),
            Preparation("index", _index_merged, [count]),
        ]
        return [
            Preparation("trees", partial(self._read_job, count), jobs),
            Preparation("count", self._check_complete, [jobs]),
            *(merging if needs_merging(count) else []),
            Preparation("hosts", partial(self._find_nested, count), range(count)),
        ]

    def _hosts(self, count: int, request: Request) -> Hosts:
        return Hosts(self.path, Joins(request.scratch, count))

    def _chunks(self, job: Job, file: TreeFile) -> Iterator[list[Columns]]:
        bounds, step = job.bounds(file), min(job.rows, self.batch_rows) * file.row_length
        return whole_trees(self._batches(file, self._names(), bounds[0], step), bounds)

    def _names(self) -> list[str]:
        return [name for name in self._files[0].columns if name != "snap_idx"]

    def _read_job(self, count: int, job: Job, request: Request) -> None:
        files = [self._files[number] for number in job.files]
        name = str(files[0].path)
        if len(files) > 1:
            name = f"One of {name} to {files[-1].path.name}"
        # Several files make just one chunk, so each is finished before the next is opened.
        chunks = itertools.chain.from_iterable(self._chunks(job, file) for file in files)
        for chunk in job.chunks:
            by_file = list(itertools.islice(chunks, len(files)))
            roots = [sum(int((rows["desc_id"] < 0).sum()) for rows in each) for each in by_file]
            rows = _joined(by_file, self._names())
            self._sort_chunk(chunk, rows, name, roots, self._hosts(count, request), request)

    def _sort_chunk(
        self, chunk: int, rows: Columns, name: str, roots: list[int], hosts: Hosts, request: Request
    ) -> None:
        from galscale.readers.consistent.branches import MainBranches, Trees

        last = len(self.info.scale_factors) - 1
        trees = Trees.convert(rows, name, self._times, self.info.cosmology.hubble)
        main = MainBranches.follow(trees, name, last, request.min_mass)
        hosts.send(chunk, trees, main.steps, request.snapshots)

        places = trees.vectors(POSITION, np.flatnonzero(rows["desc_id"] < 0))
        extent = places.min(axis=0, initial=np.inf), places.max(axis=0, initial=-np.inf)
        summary = {"roots": roots, "extent": extent, "left_out": main.left_out} | main.wanted
        with atomic(_summary(request, chunk)) as stream:
            np.savez(stream, **summary)  # type: ignore[arg-type]

    def _check_complete(self, jobs: Sequence[Job], request: Request) -> None:
        """Refuse files that end early, and trees that cover only some of the box."""
        roots = np.zeros(len(self._files), np.int64)
        lowest, highest = np.full(3, np.inf), np.full(3, -np.inf)
        for job in jobs:
            for chunk in job.chunks:
                with np.load(_summary(request, chunk)) as summary:
                    roots[job.files.start : job.files.stop] += summary["roots"]
                    low, high = summary["extent"]
                lowest, highest = np.minimum(lowest, low), np.maximum(highest, high)
        for file, count in zip(self._files, roots.tolist(), strict=True):
            if count != file.trees:
                raise GalscaleError(
                    f"{file.path} holds {count:,} trees, and its header says {file.trees:,}. "
                    "It is truncated or damaged: copy it again."
                )
        self._check_extent(lowest, highest, int(roots.sum()))

    def _check_extent(self, lowest: np.ndarray, highest: np.ndarray, trees: int) -> None:
        """The names of files cannot show that the last sub-volumes are missing, but this does."""
        box, hubble = self._box_size, self.info.cosmology.hubble
        # An empty slab that is wider than any void, or than chance allows.
        widest = box * 12 / trees + min(box / 4, 20)
        for axis, low, high in zip(POSITION, lowest, highest, strict=True):
            if not box - widest <= high - low <= box * 1.01:
                raise GalscaleError(
                    f"The trees of {self.path} span {axis} = {low * hubble:.4g} to "
                    f"{high * hubble:.4g} Mpc/h in a box of {box * hubble:g} Mpc/h. Environments "
                    "need the whole box: add the files of the other sub-volumes, or correct "
                    "--box-size."
                )

    def _find_nested(self, count: int, share: int, request: Request) -> None:
        self._hosts(count, request).find_nested(share)

    def read(self, part: tuple[int, int], request: Request) -> Part:
        chunk, count = part
        hosts = self._hosts(count, request)
        with np.load(_summary(request, chunk)) as stored:
            summary = dict(stored)
        branches = hosts.branches(chunk, summary, len(self.info.scale_factors))
        # A branch may start before the first snapshot that the constructor saw.
        first, first_of = np.unique(summary["first_scale"], return_inverse=True)
        branches.features["start_time"] = self.info.cosmology.age(_as_written(first))[first_of]
        return Part(branches, hosts.tracers(chunk, request.snapshots), int(summary["left_out"]))


def _merge(count: int, part: int, request: Request) -> None:
    Joins(request.scratch, count).merge(part)


def _index_merged(count: int, request: Request) -> None:
    Joins(request.scratch, count).index_merged()


def _summary(request: Request, chunk: int) -> Path:
    return request.scratch / f"consistent_summary.{chunk}.npz"


def _as_written(scales: np.ndarray) -> np.ndarray:
    """float32 scale factors as the short decimals that the files have."""
    return scales.astype(str).astype(float)


def _joined(by_file: list[list[Columns]], names: list[str]) -> Columns:
    """The batches as one table. They are emptied on the way, to save memory."""
    empty = {name: np.empty(0, np.int64 if name in IDS else np.float32) for name in names}
    batches = [empty, *itertools.chain(*by_file)]
    return {name: np.concatenate([batch.pop(name) for batch in batches]) for name in names}
