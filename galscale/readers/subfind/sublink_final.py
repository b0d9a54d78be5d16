"""What SubLink's reader takes from the catalogue of the snapshot at which the histories end."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from galscale.atomic import atomic
from galscale.errors import GalscaleError
from galscale.readers.subfind.catalogues import (
    ROWS_PER_TASK,
    STARS,
    SUBHALO_COLUMNS,
    Catalogue,
    Copy,
    Lookup,
    is_gravity_only,
)
from galscale.readers.subfind.file_sets import file_number
from galscale.readers.subfind.stars import SnapshotStars
from galscale.readers.subfind.tables import ROWS_AT_ONCE, Column, JoinedTable
from galscale.readers.subfind.units import Units
from galscale.source import Branches, Preparation, Request

_IDS = {"id": Column("SubfindID", "i8"), "snapshot": Column("SnapNum", "i4")}
_STELLAR_MASS = Column("SubhaloMassType", types=STARS)


class FinalCatalogue:
    """It says which subhaloes are centrals, which are real, and where their stars are."""

    def __init__(self, catalogue: Catalogue, number: int, units: Units) -> None:
        self.catalogue, self.number, self._units = catalogue, number, units
        tables = catalogue.tables()
        self.subhaloes = tables["Subhalo"]
        if not len(self.subhaloes) or not len(tables["Group"]):
            raise GalscaleError(f"{catalogue} holds no subhaloes. Choose a later --snapshot.")
        self.gravity_only = is_gravity_only(tables["Group"])
        columns = {"mass": SUBHALO_COLUMNS["mass"], "group": Column("SubhaloGrNr", "i8")}
        if "SubhaloFlag" in self.subhaloes.datasets():
            columns["real"] = Column("SubhaloFlag", "?")
        self._subhalo = Lookup("final", "Subhalo", columns)
        self._group = Lookup("hosts", "Group", {"central": Column("GroupFirstSub", "i8")})
        self._stars: SnapshotStars | None = None

    def use_stars(self, stars: SnapshotStars) -> None:
        def counting(lookup: Lookup, **columns: Column) -> Lookup:
            count = Column(f"{lookup.table}LenType", "i8", types=STARS)
            columns = {**lookup.columns, **columns, "stars": count}
            return replace(lookup, columns=columns, running=("stars",))

        self._stars, self._group = stars, counting(self._group)
        self._subhalo = counting(self._subhalo, stellar_mass=_STELLAR_MASS)

    def copy(self) -> Copy:
        return self.catalogue, (self._subhalo, self._group)

    def centrals(self, ids: np.ndarray, mass: np.ndarray, scratch: Path) -> np.ndarray:
        """The id of each subhalo's central. Their masses in the trees must be this catalogue's."""
        records = self._subhalo.take(self.catalogue, ids, scratch)
        own = {"mass": records["mass"]}
        self._units.convert(own, self.catalogue)
        if (differs := ~np.isclose(own["mass"], mass, rtol=1e-4)).any():
            row = int(differs.argmax())
            raise GalscaleError(
                f"Subhalo {ids[row]} has a dark mass of {own['mass'][row]:.5g} Msun in "
                f"{self.catalogue}, and of {mass[row]:.5g} in the trees. Use the catalogues that "
                "the trees were built from."
            )
        return self._group.take(self.catalogue, records["group"], scratch)["central"]

    def completed(self, branches: Branches, request: Request) -> Branches:
        def take(lookup: Lookup, rows: np.ndarray) -> np.ndarray:
            return lookup.take(self.catalogue, rows, request.scratch)

        own = take(self._subhalo, branches.halo_id)
        group = take(self._group, own["group"])
        branches.host_id = group["central"]
        branches.is_central = group["central"] == branches.halo_id
        if "real" in self._subhalo.columns:
            # Ingest leaves out, and counts, the haloes that end without mass.
            branches.subhalo_mass[~own["real"], -1] = np.nan
        if self._stars is None:
            return branches
        # A group's particles are those of each subhalo in turn, and then its unbound ones.
        within = own["stars_before"] - take(self._subhalo, group["central"])["stars_before"]
        if ((within < 0) | (within + own["stars"] > group["stars"])).any():
            raise GalscaleError(
                f"{self.catalogue} is damaged: the subhaloes of a group have more stars than it."
            )
        starts = group["stars_before"] + within
        histories = self._stars.histories(starts, own["stars"], own["stellar_mass"], request.grid)
        return histories.added_to(branches, self._units.mass)


class Census:
    """Notices a missing last tree file, of which the others show no sign, by its subhaloes.

    SubLink gives a tree to every subhalo of its last snapshot that has a particle that it follows.
    """

    def __init__(
        self, trees: JoinedTable, final: FinalCatalogue, follows_stars: bool, is_last: bool
    ) -> None:
        self._trees, self._final = trees, final
        self._followed = _STELLAR_MASS if follows_stars else SUBHALO_COLUMNS["mass"]
        # At earlier snapshots, a clump that never meets a survivor may be in no tree.
        self._tolerance = 0.001 if is_last else 0.05
        self._starts = range(0, len(trees), ROWS_PER_TASK)

    def preparations(self) -> list[Preparation]:
        return [
            Preparation("census", self._list, self._starts),
            Preparation("coverage", self._check, [None]),
        ]

    def _list(self, start: int, request: Request) -> None:
        with atomic(request.scratch / f"census.{start}") as stream:
            for first in range(start, min(start + ROWS_PER_TASK, len(self._trees)), ROWS_AT_ONCE):
                rows = self._trees.read(_IDS, first, first + ROWS_AT_ONCE)
                stream.write(rows["id"][rows["snapshot"] == self._final.number].tobytes())

    def _check(self, _: None, request: Request) -> None:
        subhaloes = self._final.subhaloes
        seen = np.zeros(len(subhaloes), bool)
        for start in self._starts:
            ids = np.fromfile(request.scratch / f"census.{start}", np.int64)
            seen[ids[(ids >= 0) & (ids < len(seen))]] = True
        expected = absent = 0
        for first in range(0, len(seen), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            followed = subhaloes.read({"m": self._followed}, rows.start, rows.stop)["m"] > 0
            expected, absent = expected + followed.sum(), absent + (followed & ~seen[rows]).sum()
        if absent > self._tolerance * expected:
            last, remedy = self._trees.files[-1], "Use the whole trees of that catalogue's run."
            if (number := file_number(last)) is not None:
                following = last.with_name(last.name.replace(f".{number}.", f".{number + 1}."))
                remedy = f"{following} is missing, with any after it, or the run is another."
            raise GalscaleError(
                f"{absent:,} of the {expected:,} subhaloes of {self._final.catalogue} are in no "
                f"tree. {remedy}"
            )
