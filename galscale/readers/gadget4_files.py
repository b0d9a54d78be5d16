"""Where GADGET-4 puts its trees and group catalogues, and the units that they are in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galscale.errors import GalscaleError
from galscale.readers.reader import open_hdf5
from galscale.timegrid import Cosmology

# GADGET-4's own constants.
_MPC_IN_CM = 3.085678e24
_MSUN_IN_G = 1.989e33


def find_trees(path: Path) -> Path | None:
    """The first tree file, given a run's folder, its `treedata` or any of its tree files."""
    if path.is_file():
        if not path.match("trees*.hdf5"):
            return None
        numbered = path.match("trees.[0-9]*.hdf5")
        return path.with_name("trees.0.hdf5") if numbered else path
    for folder in (path, path / "output"):
        if (folder / "trees.hdf5").exists():
            return folder / "trees.hdf5"
        for treedata in (folder / "treedata", folder):
            if any(treedata.glob("trees.[0-9]*.hdf5")):
                return treedata / "trees.0.hdf5"
    return None


def siblings(first: Path, count: int) -> Iterator[Path]:
    """The files of a set, given `NAME.hdf5` or `NAME.0.hdf5`."""
    if count > 1 and not first.name.endswith(".0.hdf5"):
        raise GalscaleError(f"{first} is one of {count} files; expected them to be numbered.")
    yield first
    for number in range(1, count):
        yield first.with_name(f"{first.name.removesuffix('.0.hdf5')}.{number}.hdf5")


def find_catalogue(run: Path, snapshot: int) -> Path:
    """The first file of a snapshot's group catalogue."""
    name = f"fof_subhalo_tab_{snapshot:03d}"
    single, first = run / f"{name}.hdf5", run / f"groups_{snapshot:03d}" / f"{name}.0.hdf5"
    if single.exists() or first.exists():
        return single if single.exists() else first
    raise GalscaleError(
        f"{first if first.parent.exists() else single} is missing. GADGET-4's trees hold no group "
        "masses, so the group catalogue of every snapshot must lie beside them."
    )


@dataclass(frozen=True)
class Units:
    """Factors from a run's units to Msun, comoving Mpc and km/s."""

    mass: float
    length: float
    velocity: float
    cosmology: Cosmology

    @classmethod
    def read(cls, parameters: Any) -> "Units":
        little_h = float(parameters["HubbleParam"])
        length = float(parameters["UnitLength_in_cm"]) / _MPC_IN_CM / little_h
        velocity = float(parameters["UnitVelocity_in_cm_per_s"]) / 1e5
        omega_matter = float(parameters["Omega0"])
        cosmology = Cosmology(
            # Right for runs in h-free units too, where HubbleParam is 1 and Hubble holds H0.
            hubble=round(float(parameters["Hubble"]) * velocity / length / 100, 6),
            omega_matter=omega_matter,
            omega_baryon=float(parameters["OmegaBaryon"]) or None,
            omega_curvature=round(1 - omega_matter - float(parameters["OmegaLambda"]), 6) + 0.0,
        )
        mass = float(parameters["UnitMass_in_g"]) / _MSUN_IN_G / little_h
        return cls(mass, length, velocity, cosmology)


@dataclass(frozen=True)
class JoinedTable:
    """An HDF5 group whose rows continue from one file to the next."""

    group: str
    files: tuple[Path, ...]
    lengths: tuple[int, ...]

    def __len__(self) -> int:
        return sum(self.lengths)

    def _overlaps(self, start: int, stop: int) -> Iterator[tuple[h5py.Group, slice]]:
        first = 0
        for path, length in zip(self.files, self.lengths, strict=True):
            if length and first < stop and start < first + length:
                with open_hdf5(path) as file:
                    yield file[self.group], slice(max(start - first, 0), min(stop - first, length))
            first += length

    def read(self, names: list[str], start: int, stop: int) -> dict[str, np.ndarray]:
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for group, rows in self._overlaps(start, stop):
            for name in names:
                pieces[name].append(_read_rows(group, name, rows))
        return {name: np.concatenate(arrays) for name, arrays in pieces.items()}


def _read_rows(group: h5py.Group, name: str, rows: slice) -> np.ndarray:
    file = group.file.filename
    if name not in group:
        raise GalscaleError(f"{file} has no {group.name}/{name}.")
    try:
        values = group[name][rows]
    except OSError as error:
        raise GalscaleError(f"{file} is damaged ({error}). Copy it again.") from error
    if len(values) != rows.stop - rows.start:
        raise GalscaleError(f"{file}: {group.name}/{name} has fewer rows than the header says.")
    return values


def catalogue_tables(run: Path, snapshot: int, scale_factor: float) -> dict[str, JoinedTable]:
    """The `Group` and `Subhalo` tables of a snapshot."""
    first = find_catalogue(run, snapshot)
    with open_hdf5(first) as file:
        count, time = int(file["Header"].attrs["NumFiles"]), float(file["Header"].attrs["Time"])
    if not np.isclose(time, scale_factor, rtol=1e-5):
        raise GalscaleError(
            f"{first} is at scale factor {time:.5f}, and the trees expect {scale_factor:.5f}. "
            "Use the catalogues that the trees were built from."
        )
    return joined_tables(first, count, Group="Ngroups", Subhalo="Nsubhalos")


def joined_tables(first: Path, count: int, **counters: str) -> dict[str, JoinedTable]:
    """Tables of a set of files, given each one's name and the stem of its header counts."""
    files, lengths = [], []
    for path in siblings(first, count):
        with open_hdf5(path) as file:
            header = file["Header"].attrs
            lengths.append([int(header[f"{stem}_ThisFile"]) for stem in counters.values()])
            totals = [int(header[f"{stem}_Total"]) for stem in counters.values()]
        files.append(path)
    tables = {}
    for name, total, column in zip(counters, totals, zip(*lengths, strict=True), strict=True):
        if sum(column) != total:
            raise GalscaleError(
                f"The files of {first} hold {sum(column)} rows of {name}; their header says "
                f"{total}. They are incomplete, or from different runs."
            )
        tables[name] = JoinedTable(name, tuple(files), column)
    return tables
