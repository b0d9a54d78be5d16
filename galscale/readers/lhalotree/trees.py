"""What LHaloTree's binary and HDF5 forms share: numbered files of whole trees, linked by row."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.branches import (
    ROWS_PER_HALO,
    Forest,
    Subhaloes,
    along,
    link_rows,
    main_branches,
)
from galscale.readers.lhalotree.checks import NO_BOX, check_centrals, check_rows
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.readers.simulations import OPTIONS, Simulation, stated
from galscale.source import Part, Request, Size, SourceInfo

MASS_UNIT = 1e10
"""Msun/h."""

_LINKS = {"progenitor": -1, "central": 0}  # with their lowest values


@dataclass(frozen=True)
class TreeFile:
    path: Path
    number: int
    trees: int
    rows: int


def numbered_sets(
    paths: Iterable[Path], suffix: str, belongs: Callable[[Path], bool]
) -> list[dict[int, Path]]:
    """The sets of files named STEM.K`suffix`, by K, whose first file passes `belongs`."""
    sets: dict[str, dict[int, Path]] = {}
    for path in sorted(paths):
        if match := re.fullmatch(rf"(.+)\.(\d{{1,6}}){suffix}", path.name):
            sets.setdefault(match[1], {})[int(match[2])] = path
    return [dict(sorted(files.items())) for files in sets.values() if belongs(files[min(files)])]


def only_set(sets: list[dict[int, Path]], path: Path) -> dict[int, Path]:
    if len(sets) > 1:
        names = " and ".join(files[min(files)].name for files in sets)
        raise GalscaleError(f"{path} holds several sets of trees: {names}. Name one of the files.")
    return sets[0]


class LHaloTrees(Reader):
    """Subclasses read rows under these names, in 1e10 Msun/h, Mpc/h and km/s, with links as found:

    id, snapshot, progenitor, central, mass (dark), position, velocity and vmax; and, where
    the files have them, radius, and total_mass in a hydrodynamical run.
    """

    accepts = ("snapshot", *OPTIONS)
    _files: list[TreeFile]
    _run: Simulation

    @abstractmethod
    def _lengths(self, file: TreeFile) -> np.ndarray:
        """The rows of each tree, as the file gives them."""

    @abstractmethod
    def _rows(self, file: TreeFile, trees: range, starts: np.ndarray) -> Columns:
        """The rows of some trees, which may be none. `starts` is from `_starts`."""

    def _state(self, needs: Sequence[str], found: Simulation) -> Simulation:
        """The run, whose box size is None if the user says that the files are only part of it."""
        if self.options.box_size != 0:
            return stated(self.options, self.path, ("box_size", *needs), found)
        options: ReadOptions = replace(self.options, box_size=None)
        return replace(stated(options, self.path, needs, found), box_size=None)

    def _check_complete(self, count: int) -> None:
        """Neighbours lie in other files, so the environment needs all `count` of them."""
        missing = sorted(set(range(count)) - {file.number for file in self._files})
        if missing and self.options.box_size != 0:
            listed = ", ".join(map(str, missing[:8])) + (", …" if len(missing) > 8 else "")
            raise GalscaleError(
                f"{len(missing):,} of the {count:,} tree files are missing beside "
                f"{self._files[0].path}: number {listed}. Copy them there. {NO_BOX}"
            )

    def _describe(self, format: str, gravity_only: bool, last: int) -> None:
        run = self._run
        assert run.scale_factors is not None
        if len(run.scale_factors) != last + 1:
            raise GalscaleError(
                f"The trees in {self.path} end at snapshot {last}, but there are scale factors for "
                f"snapshots 0 to {len(run.scale_factors) - 1}. Give --scale-factors a list of "
                "exactly this run's snapshots, up to the trees' last."
            )
        self.info = SourceInfo(
            format=format,
            cosmology=run.cosmology,
            scale_factors=run.scale_factors[: self.options.last_snapshot(0, last) + 1],
            box_size=run.box_size and run.box_size / run.cosmology.hubble,
            gravity_only=gravity_only,
            mass_definition="subfind-bound",
            satellite_definition="fof",
        )

    def _starts(self, file: TreeFile) -> np.ndarray:
        """The first row of each tree, and then the number of rows."""
        lengths = self._lengths(file).astype(np.int64)
        if len(lengths) != file.trees or (lengths < 1).any() or lengths.sum() != file.rows:
            raise GalscaleError(
                f"{file.path} is damaged: the lengths of its {file.trees:,} trees do not add up to "
                f"its {file.rows:,} haloes. Copy it again."
            )
        return np.concatenate([[0], np.cumsum(lengths)])

    def _sample_sizes(self, total: int) -> list[tuple[TreeFile, int]]:
        """How many trees to take from each file, for an even sample of about `total`."""
        trees = sum(file.trees for file in self._files)
        if not trees:
            raise GalscaleError(f"{self.path} holds no trees.")
        ends = np.cumsum([0, *(file.trees for file in self._files)]) * min(total, trees) // trees
        shares = zip(self._files, np.diff(ends).tolist(), strict=True)
        return [(file, max(share, 1)) for file, share in shares if file.trees]

    def files(self) -> list[Path]:
        listed = self.options.scale_factors
        return [file.path for file in self._files] + ([listed] if listed else [])

    def size(self, min_mass: float) -> Size:
        rows = sum(file.rows for file in self._files)
        return Size(rows, max(rows // ROWS_PER_HALO, 1))

    def parts(self, block_size: int) -> list[tuple[int, int, int]]:
        """Ranges of a file's rows. A tree belongs to the range in which it starts."""
        step = block_size * ROWS_PER_HALO
        return [
            (index, start, start + step)
            for index, file in enumerate(self._files)
            for start in range(0, file.rows, step)
        ]

    def read(self, part: tuple[int, int, int], request: Request) -> Part:
        file, run = self._files[part[0]], self._run
        assert run.scale_factors is not None
        starts = self._starts(file)
        first, stop = np.searchsorted(starts[:-1], part[1:])
        rows = self._rows(file, range(first, stop), starts)
        link_rows(rows, _LINKS, np.diff(starts[first : stop + 1]), file.path)
        check_centrals(rows["central"], rows["snapshot"], file.path)
        check_rows(rows, run.box_size, file.path)
        snapshot, central = rows["snapshot"], rows["central"]
        forest = Forest(str(file.path), snapshot, rows["progenitor"], len(run.scale_factors))

        hubble = np.float32(run.cosmology.hubble)
        to_msun = np.float32(MASS_UNIT) / hubble
        converted: Columns = {"mass": rows["mass"] * to_msun}
        converted |= {name: rows[name] / hubble for name in rows.keys() & {"position", "radius"}}
        subhaloes = Subhaloes.of(rows["id"], central, rows | converted)

        def groups(hosts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mass, velocity = _groups(rows)
            centrals = along(central, hosts, -1)
            return along(mass, centrals) * to_msun, along(velocity, centrals)

        return main_branches(forest, subhaloes, groups, len(self.info.scale_factors) - 1, request)


def _groups(rows: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The dark mass and the velocity of each group, on its central's row.

    The format has no group mass. The members' sum is closer to it than the central's M200.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows["central"], values, len(values)).astype(np.float32)

    weight = rows.get("total_mass", rows["mass"])
    dark = total(rows["mass"])
    bound = np.maximum(total(weight) if "total_mass" in rows else dark, np.float32(1e-20))
    velocity = np.column_stack([total(weight * v) / bound for v in rows["velocity"].T])
    return dark, velocity
