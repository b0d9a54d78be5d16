"""GADGET-4's merger trees, with group masses and velocities from its catalogues."""

import bisect
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from galscale.atomic import atomic
from galscale.errors import GalscaleError
from galscale.readers.branches import Forest, Subhaloes, along, main_branches
from galscale.readers.gadget4_files import (
    JoinedTable,
    Units,
    catalogue_tables,
    find_catalogue,
    find_trees,
    joined_tables,
)
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader, open_hdf5
from galscale.source import Part, Preparation, Request, Size, SourceInfo

_ROWS_PER_HALO = 48
_ROWS_AT_ONCE = 2**21
_GAS, _DARK = 0, 1
_LINKS = {"TreeMainProgenitor": -1, "TreeFirstHaloInFOFgroup": 0}  # with their lowest values
_COLUMNS = [
    *_LINKS,
    *("SnapNum", "GroupNr", "SubhaloNr", "SubhaloMass", "SubhaloHalfmassRad"),
    *("SubhaloPos", "SubhaloVel", "SubhaloVmax"),
]


class Gadget4Trees(Reader):
    layout = "a folder with trees.hdf5 or treedata/trees.0.hdf5, and the group catalogues"

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return find_trees(path) is not None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        first = find_trees(path)
        assert first is not None
        self._run = first.parents[1] if first.parent.name == "treedata" else first.parent
        with open_hdf5(first) as file:
            header, parameters = file["Header"].attrs, file["Parameters"].attrs
            self._units = Units.read(parameters)
            box_size = float(parameters["BoxSize"]) * self._units.length
            scale_factors = file["TreeTimes/Time"][: int(header["LastSnapShotNr"]) + 1]
            file_count = int(header["NumFiles"])
        tables = joined_tables(first, file_count, TreeTable="Ntrees", TreeHalos="Nhalos")
        self._trees, self._halos = tables["TreeTable"], tables["TreeHalos"]
        self._catalogues = [find_catalogue(self._run, n) for n in range(len(scale_factors))]
        groups = catalogue_tables(self._run, len(scale_factors) - 1, scale_factors[-1])["Group"]
        if not len(groups) or not len(self._halos):
            raise GalscaleError(f"{first} has no haloes at its last snapshot.")
        largest = groups.read(["GroupMassType"], 0, min(len(groups), 1000))["GroupMassType"]
        self.info = SourceInfo(
            format="gadget4",
            cosmology=self._units.cosmology,
            scale_factors=tuple(scale_factors.tolist()),
            box_size=box_size,
            gravity_only=not largest[:, _GAS].any(),
            mass_definition="subfind",
            satellite_definition="fof",
        )

    def files(self) -> list[Path]:
        folders = (file if file.parent == self._run else file.parent for file in self._catalogues)
        return [*self._halos.files, *folders]

    def size(self, min_mass: float) -> Size:
        return Size(len(self._halos), len(self._halos) // _ROWS_PER_HALO)

    def preparations(self, block_size: int) -> list[Preparation]:
        snapshots = len(self.info.scale_factors)
        tasks = min(snapshots, math.ceil(len(self._halos) / (8 * _ROWS_AT_ONCE)))
        keys = [range(task, snapshots, tasks) for task in range(tasks)]
        return [Preparation("catalogues", self._copy_catalogues, keys)]

    def _copy_catalogues(self, key: range, request: Request) -> None:
        """Copy what trees lack into one mappable file per snapshot: parts read it at random."""
        scratch = request.scratch
        for snapshot in key:
            tables = catalogue_tables(self._run, snapshot, self.info.scale_factors[snapshot])
            names = ["GroupMassType", "GroupVel"]
            _copy(tables["Group"], names, 4, scratch / f"Group.{snapshot}.npy", self._group_columns)
            if not self.info.gravity_only:
                names = ["SubhaloMassType", "SubhaloHalfmassRadType"]
                path = scratch / f"Subhalo.{snapshot}.npy"
                _copy(tables["Subhalo"], names, 2, path, lambda m, r: (m[:, _DARK], r[:, _DARK]))

    def _group_columns(self, mass: np.ndarray, velocity: np.ndarray) -> tuple[np.ndarray, ...]:
        # Without gas, every particle type is dark matter.
        return mass.sum(axis=1) if self.info.gravity_only else mass[:, _DARK], velocity

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Ranges of rows. A tree belongs to the range in which it starts."""
        step = block_size * _ROWS_PER_HALO
        return [(start, start + step) for start in range(0, len(self._halos), step)]

    def _tree_start(self, tree: int) -> int:
        if tree == len(self._trees):
            return len(self._halos)
        return int(self._trees.read(["StartOffset"], tree, tree + 1)["StartOffset"][0])

    def _read_trees(self, part: tuple[int, int]) -> dict[str, np.ndarray]:
        """The rows of a part's trees, with links turned into row numbers."""
        trees = range(len(self._trees))
        first, last = (bisect.bisect_left(trees, row, key=self._tree_start) for row in part)
        if first == last:
            return {n: column[:0] for n, column in self._halos.read(_COLUMNS, 0, 1).items()}
        start, stop = self._tree_start(first), self._tree_start(last)
        lengths = self._trees.read(["Length"], first, last)["Length"].astype(np.int64)
        if (lengths < 0).any() or lengths.sum() != stop - start or stop > len(self._halos):
            raise GalscaleError(f"{self._halos.files[0]} is damaged: TreeTable does not add up.")
        columns = self._halos.read(_COLUMNS, start, stop)
        offsets, sizes = np.repeat([np.cumsum(lengths) - lengths, lengths], lengths, axis=1)
        for name, lowest in _LINKS.items():
            if ((columns[name] >= sizes) | (columns[name] < lowest)).any():
                raise GalscaleError(f"{self._halos.files[0]} is damaged: {name} leaves its tree.")
            columns[name] = np.where(columns[name] < 0, -1, columns[name] + offsets)
        return columns

    def _look_up(self, table: str, snapshot: int, numbers: np.ndarray, scratch: Path) -> np.ndarray:
        values = np.load(scratch / f"{table}.{snapshot}.npy", mmap_mode="r")
        if ((numbers < 0) | (numbers >= len(values))).any():
            raise GalscaleError(
                f"The trees name a {table} that {self._catalogues[snapshot]} does not have. "
                "Use the catalogues that the trees were built from."
            )
        return values[numbers]

    def read(self, part: tuple[int, int], request: Request) -> Part:
        columns, units = self._read_trees(part), self._units
        count = len(self.info.scale_factors)
        snapshot = columns["SnapNum"]
        forest = Forest(str(self._halos.files[0]), snapshot, columns["TreeMainProgenitor"], count)

        ids = columns["SubhaloNr"].astype(np.int64)
        mass, radius = columns["SubhaloMass"], columns["SubhaloHalfmassRad"]
        if not self.info.gravity_only:
            for number, rows in enumerate(forest.by_snapshot):
                dark = self._look_up("Subhalo", number, ids[rows], request.scratch)
                mass[rows], radius[rows] = dark.T
        mass = _scaled(mass, units.mass)
        # Unlike its positions, and unlike Arepo's, GADGET-4's half-mass radii are physical.
        radius = _scaled(radius / np.array(self.info.scale_factors)[snapshot], units.length)
        position = _scaled(columns["SubhaloPos"], units.length)
        velocity = _scaled(columns["SubhaloVel"], units.velocity)

        subhaloes = Subhaloes(
            id=ids,
            central=columns["TreeFirstHaloInFOFgroup"],
            mass=mass,
            position=position,
            velocity=velocity,
            vmax=_scaled(columns["SubhaloVmax"], units.velocity),
            half_mass_radius=radius,
        )

        def groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            numbers = along(columns["GroupNr"].astype(np.int64), rows, -1)
            return self._host_histories(numbers, request.scratch)

        return main_branches(forest, subhaloes, groups, count - 1, request)

    def _host_histories(self, group: np.ndarray, scratch: Path) -> tuple[np.ndarray, np.ndarray]:
        """Masses and peculiar velocities, given group numbers (host, snapshot)."""
        values = np.full((*group.shape, 4), np.nan, np.float32)
        for snapshot in np.flatnonzero((group >= 0).any(axis=0)):
            present = group[:, snapshot] >= 0
            numbers = group[present, snapshot]
            values[present, snapshot] = self._look_up("Group", int(snapshot), numbers, scratch)
        # GroupVel is the scale factor times the peculiar velocity.
        to_peculiar = self._units.velocity / np.array(self.info.scale_factors, np.float32)
        return _scaled(values[..., 0], self._units.mass), values[..., 1:] * to_peculiar[:, None]


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    return (values * factor).astype(np.float32, copy=False)


def _copy(
    table: JoinedTable,
    names: list[str],
    width: int,
    path: Path,
    select: Callable[..., tuple[np.ndarray, ...]],
) -> None:
    with atomic(path) as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(table), width)}
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            columns = table.read(names, start, start + _ROWS_AT_ONCE)
            stream.write(np.column_stack(select(*columns.values())).astype("<f4").tobytes())
