"""SubLink's merger trees with Arepo's group catalogues: IllustrisTNG, Illustris and CAMELS."""

import bisect
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import open_hdf5
from galscale.readers.branches import ROWS_PER_HALO, Forest, Subhaloes, along, main_branches
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.readers.scale_factors import MAX_SNAPSHOTS
from galscale.readers.simulations import stated
from galscale.readers.subfind import radii, sublink_files
from galscale.readers.subfind.catalogues import (
    CATALOGUE_NAME,
    GROUP_COLUMNS,
    SUBHALO_COLUMNS,
    Catalogue,
    Lookup,
    copying,
    group_histories,
    heavy_share,
)
from galscale.readers.subfind.cosmic_web import CosmicWeb
from galscale.readers.subfind.stars import SnapshotStars
from galscale.readers.subfind.sublink_final import Census, FinalCatalogue
from galscale.readers.subfind.sublink_times import TIMES_NEEDED, snapshot_times
from galscale.readers.subfind.tables import Column
from galscale.readers.subfind.units import Run
from galscale.source import Part, Preparation, Request, Size, SourceInfo, Tracers
from galscale.timegrid import Cosmology

log = logging.getLogger("galscale")

LINKS = {
    "id": Column("SubhaloID", "i8"),
    "progenitor": Column("FirstProgenitorID", "i8"),
    "head": Column("FirstSubhaloInFOFGroupID", "i8"),
    "snapshot": Column("SnapNum", "i4"),
}
_QUANTITIES = SUBHALO_COLUMNS | GROUP_COLUMNS
_SAMPLE = 2**16


class SubLinkTrees(Reader):
    layout = "a run's folder with SubLink's tree_extended.K.hdf5 and its group catalogues"
    accepts = (
        *("snapshot", "catalogues", "stars", "cosmic_web"),
        *("simulation", "scale_factors", "omega_baryon"),
    )

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(sublink_files.find_trees(path) or sublink_files.catalogues_alone(path))

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        if (member := sublink_files.find_trees(path)) is None:
            raise sublink_files.refuse_catalogues_alone(
                sublink_files.catalogues_alone(path) or path
            )
        self._trees = sublink_files.tree_table(member)
        sample = self._sample()
        self._last = int(sample["snapshot"].max())
        end = options.last_snapshot(0, self._last)
        folder = sublink_files.catalogue_folder(member, options.catalogues)
        self._snapshots = snapshots = sublink_files.Snapshots.find(folder, self._last)
        snapshots.require(np.array([end]), "The catalogue at which the histories end is needed.")
        with open_hdf5(snapshots.files[end]) as file:
            run = Run.read(file)
        self._units = run.units
        self._final = FinalCatalogue(Catalogue(snapshots.files[end]), end, run.units)
        found = replace(run.as_simulation(), gravity_only=self._final.gravity_only)
        said = stated(options, path, (), found)
        cosmology = replace(run.cosmology, omega_baryon=said.omega_baryon)

        self._follows_stars = _follows_stars(member, sample)
        self._plan_lookups(np.unique(sample["snapshot"]))
        times = snapshot_times(snapshots, said.scale_factors, cosmology, self._trees, sample, end)
        self._numbers = np.array(list(times))
        self._physical_radii = self._has_physical_radii(sample, times, cosmology)
        if self._physical_radii:
            log.info("Half-mass radii are physical, as GADGET-4's are: making them comoving.")
        self._stars, self._web = self._find_stars(), None
        if self._stars is not None:
            self._final.use_stars(self._stars)
        if options.cosmic_web is not None:
            count = len(self._final.subhaloes)
            self._web = CosmicWeb.open(options.cosmic_web, end, count, cosmology.hubble)
        self.info = SourceInfo(
            format="sublink",
            cosmology=cosmology,
            scale_factors=tuple(times.values()),
            box_size=run.box_size,
            gravity_only=self._final.gravity_only,
            mass_definition="subfind",
            satellite_definition="fof",
            has_star_particles=self._stars is not None,
        )

    def _sample(self) -> Columns:
        """From all over: in a large run, the first rows are a few branches of one cluster."""
        there = self._trees.datasets()
        wanted = _QUANTITIES | {"followed_mass": Column("Mass")}
        wanted = LINKS | {name: c for name, c in wanted.items() if c.dataset in there}
        rows, sample = self._trees.sample(wanted, _SAMPLE)
        self._check_snapshots(sample["snapshot"], MAX_SNAPSHOTS, rows)
        return sample

    def _check_snapshots(self, numbers: np.ndarray, last: int, rows: range | np.ndarray) -> None:
        if (wrong := (numbers < 0) | (numbers > last)).any():
            raise GalscaleError(
                f"{self._trees.file_of(rows[int(wrong.argmax())])} is damaged: a SnapNum is "
                f"{numbers[wrong][0]}; expected 0 to {last}. Copy it again."
            )

    def _plan_lookups(self, used: np.ndarray) -> None:
        """Choose what comes from the trees, and what from every snapshot's catalogue."""
        there = self._trees.datasets()
        lacking = {name: c for name, c in _QUANTITIES.items() if c.dataset not in there}
        self._reason = f"The trees lack {', '.join(c.dataset for c in lacking.values())}."
        if self._follows_stars:
            lacking |= {name: SUBHALO_COLUMNS[name] for name in ("mass", "position")}
            self._reason = "SubLink_gal's trees lack the neighbours that have no stars."
        self._reason += " So the catalogue of every snapshot is needed."
        self._subhaloes, self._groups = (
            Lookup(table.lower(), table, {n: c for n, c in lacking.items() if n in columns})
            for table, columns in (("Subhalo", SUBHALO_COLUMNS), ("Group", GROUP_COLUMNS))
        )
        self._columns = {name: c for name, c in _QUANTITIES.items() if name not in lacking}
        self._columns["subfind_id"] = Column("SubfindID", "i8")
        if self._groups.columns:
            self._columns["group"] = Column("SubhaloGrNr", "i4")
        self._needs_catalogues = bool(lacking)
        if lacking:
            self._snapshots.require(used[used <= self._final.number], self._reason)

    def _has_physical_radii(
        self, sample: Columns, times: dict[int, float], cosmology: Cosmology
    ) -> bool:
        """SubLink copies the finder's radii, and no file says of which kind those are."""
        if sample.keys() >= set(radii.SIGNS):
            signs = {name: sample[name].copy() for name in radii.SIGNS}
            listed = [times.get(number, np.nan) for number in range(self._last + 1)]
            scale_factor = np.array(listed)[sample["snapshot"]]
        else:  # then the catalogues are all there
            used = set(np.unique(sample["snapshot"]).tolist()) & times.keys() | {self._final.number}
            number = min(used, key=lambda number: abs(times[number] - 1 / 3))
            table = Catalogue(self._snapshots.files[number]).tables()["Subhalo"]
            signs = table.read({name: SUBHALO_COLUMNS[name] for name in radii.SIGNS}, 0, _SAMPLE)
            scale_factor = np.full(len(signs["mass"]), times[number])
        self._units.convert(signs, self._trees)
        return radii.are_physical(signs, scale_factor, cosmology)

    def _find_stars(self) -> SnapshotStars | None:
        if self.options.stars is False or (self._final.gravity_only and not self.options.stars):
            return None
        if self._final.gravity_only:
            raise GalscaleError(f"{self.path} is a gravity-only run. Leave --stars out.")
        catalogue, folder = self._final.catalogue, self._snapshots.folder
        number = int(CATALOGUE_NAME.findall(catalogue.file.name)[0])
        stars = SnapshotStars.find(folder, number, catalogue)
        if stars is None and self.options.stars:
            raise GalscaleError(
                f"--stars needs {folder}/snapdir_{number:03d}/snap_{number:03d}.K.hdf5, or "
                f"snapshot_{number:03d}.hdf5 in one file, which is missing."
            )
        return stars

    def _catalogues(self) -> dict[int, Catalogue]:
        """Those that are read beside the trees, by their place among the scale factors."""
        files = self._snapshots.files if self._needs_catalogues else {}
        places = enumerate(self._numbers.tolist())
        return {place: Catalogue(files[number]) for place, number in places if number in files}

    def files(self) -> list[Path]:
        catalogues = [*self._catalogues().values(), self._final.catalogue]
        return [
            *self._trees.files,
            *(path for catalogue in catalogues for path in catalogue.paths()),
            *(self._stars.table.files if self._stars else ()),
            *filter(None, (self.options.cosmic_web, self.options.scale_factors)),
        ]

    def size(self, min_mass: float) -> Size:
        mass = self._columns.get("mass", Column("SubhaloMass"))
        heavy = heavy_share(self._trees, mass, self._final.number, min_mass / self._units.mass)
        return Size(len(self._trees), round(len(self._final.subhaloes) * heavy))

    def preparations(self, block_size: int) -> list[Preparation]:
        final, lookups = self._final, (self._subhaloes, self._groups)
        copies = [final.copy(), *((c, lookups) for c in self._catalogues().values())]
        census = Census(self._trees, final, self._follows_stars, final.number == self._last)
        web = [self._web.preparation()] if self._web else []
        return [*census.preparations(), copying(copies, len(self._trees)), *web]

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Ranges of rows. A tree belongs to the range in which it starts."""
        step, rows = block_size * ROWS_PER_HALO, len(self._trees)
        return [(start, min(start + step, rows)) for start in range(0, rows, step)]

    def _next_tree(self, row: int) -> int:
        """The first row, from `row` on, that starts a tree."""
        if row in (0, len(self._trees)):
            return row

        def tree(row: int) -> int:
            return self._trees.value("TreeID", row)

        return bisect.bisect_right(range(len(self._trees)), tree(row - 1), lo=row, key=tree)

    def _read_links(self, start: int, stop: int) -> tuple[Forest, np.ndarray]:
        """The forest, and for each row that of one member of its group, the same for them all."""
        links = self._trees.read(LINKS, start, stop)
        ids, snapshot = links["id"], links["snapshot"]
        self._check_snapshots(snapshot, self._last, range(start, stop))
        rows = {}
        for name in ("progenitor", "head"):
            # Within a tree, a difference of ids is a difference of rows.
            target = links.pop(name)
            found = (target - ids + np.arange(len(ids))).clip(0, len(ids) - 1).astype(np.int32)
            if name == "progenitor":
                broken = (ids[found] != target) & (target != -1)
            else:
                broken = (ids[found] != target) | (snapshot[found] != snapshot)
            if broken.any():
                row = int(broken.argmax())
                raise GalscaleError(
                    f"{self._trees.file_of(start + row)} is damaged: the {LINKS[name].dataset} of "
                    f"{ids[row]} is {target[row]}, which is not where it should be. Copy it again."
                )
            rows[name] = np.where(target == -1, -1, found)
        # Snapshots after the end only keep their order.
        numbers = np.r_[self._numbers, self._final.number + 1 : self._last + 1]
        used = np.flatnonzero(np.bincount(snapshot))
        self._snapshots.require(np.setdiff1d(used, numbers), TIMES_NEEDED)
        if self._needs_catalogues:
            self._snapshots.require(used[used <= self._final.number], self._reason)
        places = np.full(self._last + 1, -1, np.int16)  # so that no row gets another's snapshot
        places[numbers] = np.arange(len(numbers))
        forest = Forest(str(self._trees), places[snapshot], rows["progenitor"], len(numbers))
        return forest, rows["head"]

    def read(self, part: tuple[int, int], request: Request) -> Part:
        start, stop = map(self._next_tree, part)
        forest, head = self._read_links(start, stop)
        columns, units = self._trees.read(self._columns, start, stop), self._units
        units.convert(columns, self._trees)
        ids, catalogues, scratch = columns["subfind_id"], self._catalogues(), request.scratch
        columns |= self._subhaloes.gather(catalogues, ids, forest.by_snapshot, units, scratch)
        if self._physical_radii:
            times = np.array(self.info.scale_factors, np.float32)
            columns["radius"] /= times.take(forest.snapshot, mode="clip")

        # SubLink heads a group with its member of the heaviest history, which may not be Subfind's
        # central. It stands in only where the central is in no tree.
        last = len(self._numbers) - 1
        final = forest.by_snapshot[last]
        centrals = final[
            self._final.centrals(ids[final], columns["mass"][final], scratch) == ids[final]
        ]
        central = np.arange(len(ids), dtype=np.int32)
        central[head[centrals]] = centrals

        def groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = {name: along(columns[name], rows) for name in GROUP_COLUMNS if name in columns}
            if self._groups.columns:
                numbers = along(columns["group"], rows, -1)
                found |= self._groups.histories(catalogues, numbers, units, scratch)
            return group_histories(found, self.info.scale_factors)

        subhaloes = Subhaloes.of(ids, central[head], columns)
        found = main_branches(forest, subhaloes, groups, last, request)
        found.branches = self._final.completed(found.branches, request)
        if self._web is not None:
            found.branches = self._web.added_to(found.branches, scratch)
        if self._follows_stars:
            wanted = {place: c for place, c in catalogues.items() if place in request.snapshots}
            found.tracers = {place: self._tracers(c, part, scratch) for place, c in wanted.items()}
        return found

    def _tracers(self, catalogue: Catalogue, part: tuple[int, int], scratch: Path) -> Tracers:
        """The same share of a catalogue as the part is of the trees."""
        records = np.load(self._subhaloes.path(catalogue, scratch), mmap_mode="r")
        start, stop = (len(records) * row // len(self._trees) for row in part)
        columns = {name: np.array(records[name][start:stop]) for name in ("position", "mass")}
        self._units.convert(columns, catalogue)
        return Tracers(np.arange(start, stop), **columns)


def _follows_stars(member: Path, sample: Columns) -> bool:
    """Whether the trees are SubLink_gal's, in which `Mass` is not that of the dark matter."""
    if not {"mass", "followed_mass"} <= sample.keys():
        return "SubLink_gal" in (*member.parts, *member.resolve().parts)
    with np.errstate(all="ignore"):
        return bool(np.isclose(sample["followed_mass"], sample["mass"], 0.01, 0).mean() < 0.5)
