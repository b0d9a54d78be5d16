"""The files that the web API of IllustrisTNG and Illustris serves, and which belong together."""

import logging
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_hdf5, size_of
from galscale.readers.scale_factors import MAX_SNAPSHOTS
from galscale.readers.subfind.catalogues import DARK, STARS, SUBHALO_COLUMNS
from galscale.readers.subfind.file_sets import are_missing
from galscale.readers.subfind.stars import STAR_COLUMNS, WITHOUT_STARS
from galscale.readers.subfind.tables import Column, Wanted, read_group
from galscale.source import Preparation, Request

log = logging.getLogger("galscale")

BRANCH_FILES, LHALOTREE_FILES = "sublink*mpb*.hdf5", "lhalotree*mpb*.hdf5"
FILES_PER_TASK = 512
IDENTITY = {
    "subfind_id": Column("SubfindID", "i8"),
    "mass": SUBHALO_COLUMNS["mass"],
    "particles": Column("SubhaloLenType", "i8", types=DARK),
    "stars": Column("SubhaloLenType", "i8", types=STARS),
    "central": Column("GroupFirstSub", "i8"),
}
_NO_FILE = -1


def read_branch(path: Path, columns: Wanted, end: int | None = None) -> Columns:
    """Its rows from snapshot `end` back, latest first, with their `snapshot`."""
    with open_hdf5(path) as file:
        length = size_of(file["SnapNum"])
        if not 0 < length <= MAX_SNAPSHOTS:
            raise GalscaleError(f"{path} has {length:,} rows; expected one main branch (mpb.hdf5).")
        rows = read_group(file, {"snapshot": Column("SnapNum", "i4"), **columns}, length)
    snapshot = rows["snapshot"]
    if (np.diff(snapshot) >= 0).any() or snapshot[-1] < 0 or snapshot[0] > MAX_SNAPSHOTS:
        raise GalscaleError(
            f"{path} is not one main branch: its SnapNum should fall from row to row, and stay "
            "above -1. Download sublink/mpb.hdf5 of the subhalo again."
        )
    return rows if end is None else {name: v[snapshot <= end] for name, v in rows.items()}


@dataclass(frozen=True)
class Cutout:
    """The header of a cutout. Users name these files freely, so names say nothing."""

    id: int
    snapshot: int
    simulation: str
    stars: int
    """The star particles that it holds with all the fields needed; -1 if it is of a whole group."""

    @classmethod
    def read(cls, path: Path) -> "Cutout | None":
        with open_hdf5(path) as file:
            header = file["Header"].attrs if "Header" in file else {}
            if "CutoutID" not in header:
                return None
            fields = [file.get(f"PartType4/{column.dataset}") for column in STAR_COLUMNS.values()]
            stars = min(size_of(field) for field in fields)
            return cls(
                attribute(header, "CutoutID", int, path),
                attribute(header, "SnapshotNumber", int, path),
                attribute(header, "SimulationName", str, path),
                stars if attribute(header, "CutoutType", str, path) == "subhalo" else -1,
            )


def first_cutout(files: list[Path]) -> tuple[Path, Cutout] | None:
    return next(((path, cutout) for path in files if (cutout := Cutout.read(path))), None)


def other_files(folder: Path) -> list[Path]:
    """Those that may be cutouts."""
    files = (*folder.glob("*.hdf5"), *folder.glob("*.h5"))
    return sorted(f for f in files if not f.match("*mpb*") and not f.name.startswith("."))


def is_cutout(path: Path) -> bool:
    if path.match("cutout_*.hdf5"):
        return True
    try:
        return h5py.is_hdf5(path) and Cutout.read(path) is not None
    except GalscaleError:  # for the reader of its own format to refuse
        return False


@dataclass(frozen=True)
class Matching:
    """Two passes that find, for each branch, the files of its central and of its stars."""

    branches: list[Path]
    cutouts: list[Path]
    """Empty if stars are not read."""
    end: int
    exact_end: bool
    """Whether every branch must start at `end`, and not later."""
    simulation: str
    particle_mass: float
    """In the files' unit."""
    has_groups: bool

    def preparations(self) -> list[Preparation]:
        return [
            Preparation("headers", self._scan, self._tasks()),
            Preparation("matching", self._match, [None]),
        ]

    def _tasks(self) -> range:
        return range(0, max(len(self.branches), len(self.cutouts)), FILES_PER_TASK)

    def _scan(self, start: int, request: Request) -> None:
        files = slice(start, start + FILES_PER_TASK)
        for name, rows in {
            "branches": [self._scan_branch(path) for path in self.branches[files]],
            "cutouts": [self._scan_cutout(path) for path in self.cutouts[files]],
        }.items():
            with atomic(request.scratch / f"{name}.{start}") as stream:
                stream.write(np.array(rows, np.int64).tobytes())

    def _scan_branch(self, path: Path) -> tuple[int, int, int]:
        """Its id, that of its central and its count of stars; an id of -1 if it is absent."""
        wanted = {n: c for n, c in IDENTITY.items() if n != "central" or self.has_groups}
        rows = read_branch(path, wanted)
        if (latest := rows["snapshot"][0]) < self.end or (self.exact_end and latest != self.end):
            raise GalscaleError(
                f"{path} is the branch of a subhalo of snapshot {latest}; expected {self.end}. "
                "Keep one snapshot to a folder, or end them all early with --snapshot."
            )
        if not (found := np.flatnonzero(rows["snapshot"] == self.end)).size:
            return -1, -1, 0
        last = {name: values[found[0]].item() for name, values in rows.items()}
        if not np.isclose(last["mass"], last["particles"] * self.particle_mass, 0.01, 0):
            raise GalscaleError(
                f"{path} has another particle mass than {self.branches[0].name}. Keep one "
                "simulation to a folder."
            )
        if last["subfind_id"] < 0:
            raise GalscaleError(f"{path} is damaged: its SubfindID is {last['subfind_id']}.")
        return last["subfind_id"], last.get("central", -1), last["stars"]

    def _scan_cutout(self, path: Path) -> tuple[int, int]:
        """Its subhalo, or -1 if it is of no use, and its count of stars."""
        cutout = Cutout.read(path)
        if cutout is not None and cutout.simulation != self.simulation:
            raise GalscaleError(
                f"{path} is from {cutout.simulation}, and other cutouts are from "
                f"{self.simulation}. Keep one simulation to a folder."
            )
        if cutout is None or cutout.snapshot != self.end or cutout.stars <= 0:
            return -1, 0
        return cutout.id, cutout.stars

    def _scanned(self, name: str, width: int, scratch: Path) -> list[list[int]]:
        pieces = [np.fromfile(scratch / f"{name}.{start}", np.int64) for start in self._tasks()]
        return np.concatenate(pieces).reshape(-1, width).tolist()

    def _match(self, _: None, request: Request) -> None:
        branches, file_of = self._scanned("branches", 3, request.scratch), {-1: _NO_FILE}
        for number, (halo, _central, _stars) in enumerate(branches):
            if halo >= 0 and file_of.setdefault(halo, number) != number:
                raise GalscaleError(
                    f"{self.branches[file_of[halo]]} and {self.branches[number].name} are both of "
                    f"subhalo {halo}. Remove one."
                )
        hosts = [file_of.get(central, _NO_FILE) for _halo, central, _stars in branches]
        if absent := sorted({central for _halo, central, _stars in branches} - file_of.keys()):
            names = [self.branches[0].with_name(f"sublink_mpb_{halo}.hdf5") for halo in absent]
            log.warning(
                f"{are_missing(names)}. Without the branch of every satellite's central, the store "
                "has no host or infall features."
            )
        if absent or not self.has_groups:
            hosts = [_NO_FILE] * len(hosts)
        table = np.empty(len(hosts), [(name, "i8") for name in ("halo", "host", "cutout")])
        table["halo"], table["host"] = [row[0] for row in branches], hosts
        table["cutout"] = self._match_stars(branches, request.scratch)
        with atomic(request.scratch / "matches.npy") as stream:
            np.save(stream, table)

    def _match_stars(self, branches: list[list[int]], scratch: Path) -> list[int]:
        cutouts = self._scanned("cutouts", 2, scratch)
        found = {(halo, stars): number for number, (halo, stars) in enumerate(cutouts) if halo >= 0}
        matches = [found.get((halo, stars), _NO_FILE) for halo, _central, stars in branches]
        lacking = [b for b, m in zip(branches, matches, strict=True) if b[2] and m == _NO_FILE]
        if not self.cutouts or not lacking:
            return matches
        for (halo, stars), number in found.items():
            if halo == lacking[0][0]:
                raise GalscaleError(
                    f"{self.cutouts[number]} has {stars:,} star particles, and subhalo {halo} has "
                    f"{lacking[0][2]:,}. Download its whole cutout from the branch's own "
                    f"simulation, {WITHOUT_STARS}."
                )
        names = [self.cutouts[0].with_name(f"cutout_{row[0]}.hdf5") for row in lacking]
        fields = ",".join(column.dataset for column in STAR_COLUMNS.values())
        raise GalscaleError(
            f"{are_missing(names)}: no file under any name holds those stars at snapshot "
            f"{self.end}. Download each subhalo's cutout.hdf5?stars={fields}, {WITHOUT_STARS}."
        )

    @staticmethod
    def read(scratch: Path) -> np.ndarray:
        """For each branch: its `halo` id, and the numbers of its `host` and `cutout` files."""
        return np.load(scratch / "matches.npy")
