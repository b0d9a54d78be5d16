"""Subfind's group catalogues, as GADGET-4 and Arepo write them, and looking things up in them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_hdf5
from galscale.readers.subfind.file_sets import are_missing, file_number, siblings
from galscale.readers.subfind.tables import Column, JoinedTable, Wanted, joined_tables, look_up
from galscale.readers.subfind.units import Units
from galscale.source import Preparation, Request

DARK, STARS, EVERY_TYPE = (1, 2), (4, 5), (0, None)
SUBHALO_COLUMNS = {
    "mass": Column("SubhaloMassType", types=DARK),
    "radius": Column("SubhaloHalfmassRadType", types=DARK),
    "position": Column("SubhaloPos", shape=(3,)),
    "velocity": Column("SubhaloVel", shape=(3,)),
    "vmax": Column("SubhaloVmax"),
}
GROUP_COLUMNS = {
    "group_mass": Column("GroupMassType", types=DARK),
    "group_velocity": Column("GroupVel", shape=(3,)),
}
CATALOGUE_NAME = re.compile(r"(?:fof_subhalo_tab|groups)_(\d{3,4})(?:(?:\.\d+)?\.hdf5)?")
ROWS_PER_TASK = 2**24
_USE_THEIR_OWN = "Use the catalogues that the trees were built from."


def find_outputs(folder: Path, name: re.Pattern[str]) -> dict[int, Path]:
    """One file of each output in a folder or in its folders of chunks, by snapshot number."""
    outputs = {}
    # In reverse, so that the lowest chunk is the one kept.
    for path in sorted(folder.iterdir() if folder.is_dir() else [], reverse=True):
        if found := name.fullmatch(path.name):
            files = path.iterdir() if path.is_dir() else [path]
            if member := min((f for f in files if name.fullmatch(f.name)), default=None):
                outputs[int(found[1])] = member
    return dict(sorted(outputs.items()))


def with_catalogues(places: Sequence[Path]) -> Path | None:
    """The first folder of catalogues that one of `places` is, holds as `output`, or lies in."""
    for place in places:
        while CATALOGUE_NAME.fullmatch(place.name):
            place = place.parent
        for folder in (place, place / "output"):
            if find_outputs(folder, CATALOGUE_NAME):
                return folder
    return None


@dataclass(frozen=True)
class Catalogue:
    """That of one snapshot."""

    file: Path
    """Any one of its files."""
    expected_time: float | None = None
    """The scale factor that its files must have."""

    def __str__(self) -> str:
        return str(self.file)

    def time(self) -> float:
        with open_hdf5(self.file) as file:
            time = attribute(file["Header"].attrs, "Time", float, self.file)
        if not 0 < time < 100:
            raise GalscaleError(f"{self} is damaged: its scale factor is {time:g}.")
        return time

    def tables(self) -> dict[str, JoinedTable]:
        """`Group` and `Subhalo`."""
        if self.expected_time and not np.isclose(self.time(), self.expected_time, rtol=1e-5):
            raise GalscaleError(
                f"{self} is at scale factor {self.time():.5f}, and the trees expect "
                f"{self.expected_time:.5f}. {_USE_THEIR_OWN}"
            )
        with open_hdf5(self.file) as file:
            header = file["Header"].attrs
            count = attribute(header, "NumFiles", int, self.file)
            subhaloes = "Nsubgroups" if "Nsubgroups_Total" in header else "Nsubhalos"
        return joined_tables(siblings(self.file, count), Group="Ngroups", Subhalo=subhaloes)

    def paths(self) -> list[Path]:
        """For `Reader.files`."""
        if file_number(self.file) is None:
            return [self.file]
        return sorted(self.file.parent.glob(self.file.name.split(".")[0] + ".*.hdf5"))


def absent_catalogues(folder: Path, numbers: Iterable[int], like: Path | None) -> str:
    """The start of a refusal, which names the files as `like`, one that is there, is named."""
    pattern = "groups_000/fof_subhalo_tab_000.0.hdf5"
    if like is not None:
        pattern = re.sub(r"\.\d+\.hdf5", ".0.hdf5", like.relative_to(folder).as_posix())
    return are_missing([folder / re.sub(r"_\d+", f"_{n:03d}", pattern) for n in numbers])


def is_gravity_only(groups: JoinedTable) -> bool:
    """Whether the largest groups are without gas."""
    return not groups.read({"gas": Column("GroupMassType", types=(0, 1))}, 0, 1000)["gas"].any()


@dataclass(frozen=True)
class Lookup:
    """Columns of a catalogue's table, copied to a mappable file: parts read them at random."""

    name: str
    table: str
    columns: Wanted
    running: tuple[str, ...] = ()
    """As for `JoinedTable.copy`."""

    def path(self, catalogue: Catalogue, scratch: Path) -> Path:
        return scratch / f"{self.name}.{catalogue.file.stem}.npy"

    def take(self, catalogue: Catalogue, rows: np.ndarray, scratch: Path) -> np.ndarray:
        refusal = f"The trees name a {self.table} that {catalogue} does not have. {_USE_THEIR_OWN}"
        return look_up(self.path(catalogue, scratch), rows, refusal)

    def gather(
        self,
        catalogues: Mapping[int, Catalogue],
        rows: np.ndarray,
        by_snapshot: Sequence[np.ndarray],
        units: Units,
        scratch: Path,
    ) -> Columns:
        """The values of catalogue `rows`, given the places in `rows` that each snapshot has.

        They are in galscale's units, and NaN at any other place.
        """
        values = {
            name: np.full((len(rows), *column.shape), np.nan, np.float32)
            for name, column in self.columns.items()
        }
        for snapshot, catalogue in catalogues.items():
            if values and len(places := by_snapshot[snapshot]):
                records = self.take(catalogue, rows[places], scratch)
                found = {name: records[name] for name in values}
                units.convert(found, catalogue)
                for name in values:
                    values[name][places] = found[name]
        return values

    def histories(
        self, catalogues: Mapping[int, Catalogue], rows: np.ndarray, units: Units, scratch: Path
    ) -> Columns:
        """The same for catalogue rows (branch, snapshot), which are -1 where it is absent."""
        count = rows.shape[1]
        places = [np.flatnonzero(rows[:, n] >= 0) * count + n for n in range(count)]
        values = self.gather(catalogues, rows.ravel(), places, units, scratch)
        return {name: v.reshape(*rows.shape, *v.shape[1:]) for name, v in values.items()}


Copy = tuple[Catalogue, Sequence[Lookup]]


def copying(copies: Sequence[Copy], tree_rows: int) -> Preparation:
    """The pass that writes look-ups, in as many tasks as the size of the trees suggests."""
    copies = [(c, kept) for c, lookups in copies if (kept := [k for k in lookups if k.columns])]
    tasks = min(len(copies), math.ceil(tree_rows / ROWS_PER_TASK))
    return Preparation("catalogues", _write, [copies[n::tasks] for n in range(tasks)])


def _write(copies: Sequence[Copy], request: Request) -> None:
    for catalogue, lookups in copies:
        tables = catalogue.tables()
        for lookup in lookups:
            path = lookup.path(catalogue, request.scratch)
            tables[lookup.table].copy(lookup.columns, path, lookup.running)


def group_histories(
    histories: Columns, scale_factors: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Masses and peculiar velocities (host, snapshot), from those of `GROUP_COLUMNS`."""
    # GroupVel is the scale factor times the peculiar velocity.
    times = np.array(scale_factors, np.float32)[:, None]
    return histories["group_mass"], histories["group_velocity"] / times


def heavy_share(trees: JoinedTable, mass: Column, snapshot: int, limit: float) -> float:
    """Of a snapshot's subhaloes, the share whose mass then reaches `limit`, from even samples."""
    _, sample = trees.sample({"mass": mass, "snapshot": Column("SnapNum", "i4")}, 2**19)
    masses = sample["mass"][sample["snapshot"] == snapshot]
    return float((masses >= limit).mean()) if len(masses) else 1.0
