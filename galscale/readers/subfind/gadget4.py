"""GADGET-4's merger trees, with group masses and velocities from its catalogues."""

import bisect
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_hdf5, size_of
from galscale.readers.branches import (
    DETAILS,
    ROWS_PER_HALO,
    Forest,
    Subhaloes,
    along,
    link_rows,
    main_branches,
)
from galscale.readers.options import ReadOptions
from galscale.readers.paths import around_treedata
from galscale.readers.reader import Reader
from galscale.readers.simulations import stated
from galscale.readers.subfind.catalogues import (
    CATALOGUE_NAME,
    EVERY_TYPE,
    GROUP_COLUMNS,
    SUBHALO_COLUMNS,
    Catalogue,
    Lookup,
    absent_catalogues,
    copying,
    find_outputs,
    group_histories,
    heavy_share,
    is_gravity_only,
    with_catalogues,
)
from galscale.readers.subfind.cosmic_web import CosmicWeb
from galscale.readers.subfind.file_sets import siblings
from galscale.readers.subfind.tables import Column, joined_tables, read_group
from galscale.readers.subfind.units import Run
from galscale.source import Part, Preparation, Request, Size, SourceInfo

_TREES_AT_ONCE = 2**16
_LINKS = {"TreeMainProgenitor": -1, "TreeFirstHaloInFOFgroup": 0}  # with their lowest values
_COLUMNS = {
    **{name: Column(name, "i4") for name in (*_LINKS, "SnapNum")},
    **{name: Column(name, "i8") for name in ("GroupNr", "SubhaloNr")},
    **SUBHALO_COLUMNS,
    "mass": Column("SubhaloMass"),
    "radius": Column("SubhaloHalfmassRad"),
}


def _find_trees(path: Path) -> Path | None:
    """The first tree file, given a run's folder, its `treedata` or any of its tree files."""
    if path.is_file():
        if path.match("trees.[0-9]*.hdf5"):
            return path.with_name("trees.0.hdf5")
        return path if path.match("trees*.hdf5") and not path.match("trees_sf*") else None
    for folder in (path, path / "output"):
        if (folder / "trees.hdf5").exists():
            return folder / "trees.hdf5"
        for treedata in (folder / "treedata", folder):
            if any(treedata.glob("trees.[0-9]*.hdf5")):
                return treedata / "trees.0.hdf5"
    return None


class Gadget4Trees(Reader):
    layout = "a folder with trees.hdf5 or treedata/trees.0.hdf5, and the group catalogues"
    accepts = ("snapshot", "catalogues", "cosmic_web", "omega_baryon")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return _find_trees(path) is not None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        first = _find_trees(path)
        assert first is not None
        with open_hdf5(first) as file:
            header, run = file["Header"].attrs, Run.read(file)
            times = _times(file, attribute(header, "LastSnapShotNr", int, first) + 1)
            files = siblings(first, attribute(header, "NumFiles", int, first))
        tables = joined_tables(files, TreeTable="Ntrees", TreeHalos="Nhalos")
        self._trees, self._halos = tables["TreeTable"], tables["TreeHalos"]
        self._units, self._snapshot_count = run.units, len(times)
        last = options.last_snapshot(0, len(times) - 1)
        places = [options.catalogues] if options.catalogues else around_treedata(first.parent)
        self._catalogues = _catalogues(with_catalogues(places) or places[0], times[: last + 1])
        final = self._catalogues[last].tables()
        self._final_count = len(final["Subhalo"])
        if not len(final["Group"]) or not len(self._halos):
            raise GalscaleError(f"{first} has no haloes at snapshot {last}.")
        said = stated(options, path, (), run.as_simulation())
        cosmology = replace(run.cosmology, omega_baryon=said.omega_baryon)
        self.info = SourceInfo(
            format="gadget4",
            cosmology=cosmology,
            scale_factors=tuple(times[: last + 1].tolist()),
            box_size=run.box_size,
            gravity_only=is_gravity_only(final["Group"]),
            mass_definition="subfind",
            satellite_definition="fof",
        )
        groups, dark = GROUP_COLUMNS, {name: SUBHALO_COLUMNS[name] for name in ("mass", "radius")}
        if self.info.gravity_only:  # every particle type is then dark matter
            groups, dark = groups | {"group_mass": Column("GroupMassType", types=EVERY_TYPE)}, {}
        self._groups, self._dark = Lookup("group", "Group", groups), Lookup("dark", "Subhalo", dark)
        self._web = None
        if options.cosmic_web is not None:
            self._web = CosmicWeb.open(
                options.cosmic_web, last, self._final_count, cosmology.hubble
            )

    def files(self) -> list[Path]:
        catalogues = (path for catalogue in self._catalogues.values() for path in catalogue.paths())
        return [*self._halos.files, *catalogues, *filter(None, [self.options.cosmic_web])]

    def size(self, min_mass: float) -> Size:
        last, limit = len(self._catalogues) - 1, min_mass / self._units.mass
        heavy = heavy_share(self._halos, _COLUMNS["mass"], last, limit)
        return Size(len(self._halos), round(self._final_count * heavy))

    def preparations(self, block_size: int) -> list[Preparation]:
        copies = [
            (catalogue, (self._groups, self._dark)) for catalogue in self._catalogues.values()
        ]
        return [
            copying(copies, len(self._halos)),
            *([self._web.preparation()] if self._web else []),
        ]

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Ranges of rows. A tree belongs to the range in which it starts."""
        step = block_size * ROWS_PER_HALO
        return [(start, start + step) for start in range(0, len(self._halos), step)]

    def _first_tree(self, row: int) -> tuple[int, int]:
        """The number and the first row of the first tree that starts at or after a row."""
        trees = self._trees
        probes = range(0, len(trees), _TREES_AT_ONCE)  # each opens the file, so they are few
        before = bisect.bisect_left(probes, row, key=lambda n: trees.value("StartOffset", n))
        first = max(before - 1, 0) * _TREES_AT_ONCE
        starts = trees.read({"row": Column("StartOffset", "i8")}, first, first + _TREES_AT_ONCE + 1)
        place = int(np.searchsorted(starts["row"], row))
        return first + place, int(np.append(starts["row"], len(self._halos))[place])

    def _read_trees(self, part: tuple[int, int]) -> tuple[Columns, range]:
        """All but the `DETAILS` of a part's trees, with links as row numbers; and their rows."""
        (first, start), (last, stop) = map(self._first_tree, part)
        lengths = self._trees.read({"Length": Column("Length", "i8")}, first, last)["Length"]
        inside = 0 <= start <= stop <= len(self._halos)
        if (lengths < 0).any() or lengths.sum() != stop - start or not inside:
            raise GalscaleError(f"{self._halos} is damaged: TreeTable does not add up.")
        later = (*DETAILS, "GroupNr")
        columns = self._halos.read(
            {n: c for n, c in _COLUMNS.items() if n not in later}, start, stop
        )
        link_rows(columns, _LINKS, lengths, self._halos)
        return columns, range(start, stop)

    def read(self, part: tuple[int, int], request: Request) -> Part:
        (columns, span), units, times = self._read_trees(part), self._units, self.info.scale_factors
        snapshot, ids = columns["SnapNum"], columns["SubhaloNr"]
        progenitor = columns["TreeMainProgenitor"]
        forest = Forest(str(self._halos), snapshot, progenitor, self._snapshot_count)
        units.convert(columns, self._halos)
        dark = self._dark.gather(self._catalogues, ids, forest.by_snapshot, units, request.scratch)

        def history(name: str, rows: np.ndarray, absent: float) -> np.ndarray:
            """Each column is let go before the next is read, which then finds its memory warm."""
            values = self._halos.read({name: _COLUMNS[name]}, span.start, span.stop)[name]
            return along(values, rows, absent)

        def details(rows: np.ndarray) -> Columns:
            found = {name: history(name, rows, np.nan) for name in DETAILS if name not in dark}
            units.convert(found, self._halos)
            found |= {name: along(dark[name], rows) for name in DETAILS if name in dark}
            # Unlike its positions, and unlike Arepo's, GADGET-4's half-mass radii are physical.
            found["radius"] /= np.array(times, np.float32)
            return found

        def groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            numbers = history("GroupNr", rows, -1)
            found = self._groups.histories(self._catalogues, numbers, units, request.scratch)
            return group_histories(found, times)

        central, mass = columns["TreeFirstHaloInFOFgroup"], (columns | dark)["mass"]
        subhaloes = Subhaloes(ids, central, mass, columns["position"], details)
        found = main_branches(forest, subhaloes, groups, len(times) - 1, request)
        if self._web is not None:
            found.branches = self._web.added_to(found.branches, request.scratch)
        return found


def _times(file: h5py.File, count: int) -> np.ndarray:
    listed = size_of(file["TreeTimes/Time"])
    times = read_group(file["TreeTimes"], {"time": Column("Time", "f8")}, listed)["time"][:count]
    if not 1 < count <= listed or not (times[0] > 0 and (times[1:] > times[:-1]).all()):
        raise GalscaleError(
            f"{file.filename} is damaged: TreeTimes does not list {count:,} rising scale factors, "
            "one for each snapshot up to LastSnapShotNr. Copy it again."
        )
    return times


def _catalogues(folder: Path, times: np.ndarray) -> dict[int, Catalogue]:
    files = find_outputs(folder, CATALOGUE_NAME)
    if missing := [number for number in range(len(times)) if number not in files]:
        raise GalscaleError(
            f"{absent_catalogues(folder, missing, next(iter(files.values()), None))}. GADGET-4's "
            "trees hold no group masses, so the group catalogue of every snapshot must lie beside "
            "them, or in the folder that --catalogues names."
        )
    return {number: Catalogue(files[number], float(time)) for number, time in enumerate(times)}
