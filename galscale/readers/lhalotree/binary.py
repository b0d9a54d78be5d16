"""LHaloTree's binary files, as Millennium's: no header but the counts, and no half-mass radii."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.constants import CRITICAL_DENSITY
from galscale.errors import GalscaleError
from galscale.readers.lhalotree import checks
from galscale.readers.lhalotree.trees import (
    MASS_UNIT,
    LHaloTrees,
    TreeFile,
    numbered_sets,
    only_set,
)
from galscale.readers.options import ReadOptions
from galscale.readers.paths import around_treedata, tree_folders
from galscale.readers.presets import Simulation
from galscale.readers.scale_factors import read_scale_factors

# The fields that are used, with their types and places in a record.
_FIELDS = {
    "progenitor": ("<i4", 4),
    "central": ("<i4", 12),
    "particles": ("<i4", 20),
    "m200": ("<f4", 28),
    "position": ("(3,)<f4", 36),
    "velocity": ("(3,)<f4", 48),
    "vmax": ("<f4", 64),
    "snapshot": ("<i4", 88),
}
_RECORD = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [kind for kind, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
        "itemsize": 104,
    }
)
_IDS_PER_FILE = 10**10
_RECORDS_AT_ONCE = 2**13  # they stay in the processor's cache while each field is picked out
_SAMPLE = 2**15
_FILE_COUNTS = {"Millennium": 512, "mini-Millennium": 8}


def _counts(path: Path) -> tuple[int, int] | None:
    """The numbers of trees and haloes, if the file is as long as they say."""
    if not path.is_file() or (size := path.stat().st_size) < 8:
        return None
    trees, rows = np.fromfile(path, "<i4", 2).tolist()
    whole = 0 <= trees <= rows and size == 8 + 4 * trees + _RECORD.itemsize * rows
    return (trees, rows) if whole else None


def _find(path: Path) -> list[dict[int, Path]]:
    def belongs(file: Path) -> bool:
        # By name too, so that a damaged file is called damaged and not unknown.
        return file.name.startswith("trees") or _counts(file) is not None

    if path.is_file():
        stem = path.name.rpartition(".")[0]
        beside = (file for file in path.parent.iterdir() if file.name.startswith(stem))
        sets = [files for files in numbered_sets(beside, "", belongs) if path in files.values()]
        return sets or ([{0: path}] if _counts(path) else [])
    folders = tree_folders(path, "treedata")
    return next(filter(None, (numbered_sets(f.iterdir(), "", belongs) for f in folders)), [])


def _open(number: int, path: Path) -> TreeFile:
    if (counts := _counts(path)) is None:
        raise GalscaleError(
            f"{path} is truncated, damaged or not LHaloTree: its {path.stat().st_size:,} bytes are "
            "not 8 + 4 × trees + 104 × haloes, with the two counts that it starts with "
            "(little-endian). Copy it again."
        )
    return TreeFile(path, number, *counts)


def _place(file: TreeFile, row: int) -> int:
    return 8 + 4 * file.trees + row * _RECORD.itemsize


def _scattered(file: TreeFile, rows: np.ndarray) -> np.ndarray:
    """Records from all over a file. A memory map would bring most of it into memory."""
    rows, places = np.unique(rows, return_inverse=True)
    with file.path.open("rb") as stream:
        size, number = _RECORD.itemsize, stream.fileno()
        content = b"".join(os.pread(number, size, _place(file, row)) for row in rows.tolist())
    return np.frombuffer(content, _RECORD)[places]


class LHaloTreeBinary(LHaloTrees):
    layout = "a folder with trees_NNN.0, trees_NNN.1, …, or one of those files"

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_find(path))

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._files = [_open(*item) for item in only_set(_find(path), path).items()]
        needs = ("particle_mass", "hubble", "omega_matter", "scale_factors")
        self._run = run = self._state(needs, Simulation(scale_factors=self._listed_beside()))
        known_count = _FILE_COUNTS.get(run.name or "", 0)
        self._check_complete(max(self._files[-1].number + 1, known_count))

        roots, particles = self._sample()
        last = int(roots["snapshot"].max())
        # One mass for all particles: a hydrodynamical run's bound masses cannot be had from Len.
        if run.gravity_only is False:
            raise GalscaleError(
                f"{run.name} has baryons, which LHaloTree's binary files cannot tell from dark "
                f"matter. Use its HDF5 trees, or give --simulation {run.name}-Dark if it is that."
            )
        self._describe("lhalotree", True, last)
        assert run.particle_mass is not None and run.scale_factors is not None
        final = roots[(roots["snapshot"] == last) & (roots["central"] == 0)]
        m200 = final["m200"].astype(float) * MASS_UNIT
        checks.check_particle_mass(final["particles"], m200, run.particle_mass, path)
        if run.box_size:
            checks.check_box_is_filled(roots["position"], run.box_size, path)
            if not known_count:
                matter = run.cosmology.omega_matter * CRITICAL_DENSITY * run.box_size**3
                share = particles * run.particle_mass / matter
                checks.check_share_of_matter(share, len(self._files), run.scale_factors[-1], path)

    def _listed_beside(self) -> tuple[float, ...] | None:
        if self.options.scale_factors is not None:
            return None
        folders = around_treedata(self._files[0].path.parent)
        lists = {read_scale_factors(f): f for each in folders for f in each.glob("*.a_list")}
        if len(lists) > 1:
            raise GalscaleError(
                f"{' and '.join(sorted(map(str, lists.values())))} list different snapshots. "
                "Choose one with --scale-factors."
            )
        return next(iter(lists), None)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"source_scale_factors": list(self.info.scale_factors)}

    def _sample(self) -> tuple[np.ndarray, float]:
        """The first records of an even sample of trees, and an estimate of all their particles."""
        roots, particles, step = [], 0.0, sum(file.rows for file in self._files) / _SAMPLE
        for file, count in self._sample_sizes(_SAMPLE):
            starts = self._starts(file)
            roots.append(_scattered(file, starts[np.arange(count) * file.trees // count]))
            checks.check_rows(self._columns(roots[-1]), self._run.box_size, file.path)
            # A few long trees hold most of the mass, so here trees are drawn by their length.
            trees = np.searchsorted(starts, np.arange(0, file.rows, max(step, 1)), "right") - 1
            each = _scattered(file, starts[trees])["particles"] / np.diff(starts)[trees]
            particles += float(each.mean()) * file.rows
        return np.concatenate(roots), particles

    def _lengths(self, file: TreeFile) -> np.ndarray:
        return np.fromfile(file.path, "<i4", file.trees, offset=8)

    def _columns(self, records: Any) -> Columns:
        columns = {name: records[name] for name in _FIELDS}
        particle = np.float32((self._run.particle_mass or 0) / MASS_UNIT)
        return columns | {"mass": columns.pop("particles").astype(np.float32) * particle}

    def _rows(self, file: TreeFile, trees: range, starts: np.ndarray) -> Columns:
        first, stop = int(starts[trees.start]), int(starts[trees.stop])
        columns = {name: np.empty(stop - first, _RECORD[name]) for name in _FIELDS}
        with file.path.open("rb") as stream:
            stream.seek(_place(file, first))
            for start in range(0, stop - first, _RECORDS_AT_ONCE):
                count = min(_RECORDS_AT_ONCE, stop - first - start)
                if len(records := np.fromfile(stream, _RECORD, count)) < count:
                    raise GalscaleError(f"{file.path} was cut short while it was being read.")
                for name, column in columns.items():
                    column[start : start + count] = records[name]
        # SubhaloIndex will not do: it restarts in each catalogue file, and converters garble it.
        ids = file.number * _IDS_PER_FILE + np.arange(first, stop, dtype=np.int64)
        return self._columns(columns) | {"id": ids}
