"""Star formation and metallicity histories from Arepo's star particles."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_hdf5
from galscale.readers.subfind.catalogues import STARS, Catalogue, find_outputs
from galscale.readers.subfind.file_sets import siblings
from galscale.readers.subfind.tables import ROWS_AT_ONCE, Column, JoinedTable
from galscale.source import Branches
from galscale.timegrid import YEARS_PER_GYR, TimeGrid

STAR_COLUMNS = {
    "birth": Column("GFM_StellarFormationTime", "f8"),
    "mass": Column("GFM_InitialMass", "f8"),
    "metallicity": Column("GFM_Metallicity", "f8"),
}
WITHOUT_STARS = "or give --no-stars to do without them"
_SNAPSHOT_NAME = re.compile(r"(?:snap|snapshot|snapdir)_(\d{3,4})(?:(?:\.\d+)?\.hdf5)?")


class StarHistories:
    """Sums of birth mass and of metals (halo, time), to which particles are added."""

    def __init__(self, haloes: int, grid: TimeGrid) -> None:
        self._grid = grid
        self._mass, self._metals = np.zeros((2, haloes, len(grid)))

    def add(self, halo: np.ndarray, stars: Columns, source: object) -> None:
        """Add `STAR_COLUMNS`, given each particle's halo."""
        birth, mass, metallicity = (stars[name] for name in STAR_COLUMNS)
        edges = np.array(self._grid.scale_factors)
        real = ~(birth <= 0)  # wind cells are of the stars' type, and have no birth
        halo, birth, mass, metallicity = (v[real] for v in (halo, birth, mass, metallicity))
        for name, values, low, high in (
            ("birth", birth, 0, edges[-1] * 1.01),
            ("mass", mass, 0, 1e15),
            ("metallicity", metallicity, -1e-3, 1),  # advection leaves tiny negative ones
        ):
            if (wrong := ~((values >= low) & (values <= high))).any():
                raise GalscaleError(
                    f"{source} has a {STAR_COLUMNS[name].dataset} of {values[wrong][0]:g}; "
                    f"expected 0 to {high:g}. Copy it again, {WITHOUT_STARS}."
                )
        mass = np.where(birth > edges[0], mass, 0)
        cells = halo * len(self._grid) + np.searchsorted(edges[1:-1], birth)
        np.add.at(self._mass.reshape(-1), cells, mass)
        np.add.at(self._metals.reshape(-1), cells, mass * np.maximum(metallicity, 0))

    def added_to(self, branches: Branches, mass_unit: float) -> Branches:
        years = np.diff(self._grid.edges) * YEARS_PER_GYR
        mean = np.divide(self._metals, self._mass, np.zeros_like(self._mass), where=self._mass > 0)
        return replace(
            branches,
            sfr_history=(self._mass * mass_unit / years).astype(np.float32),
            metallicity_history=mean.astype(np.float32),
        )


@dataclass(frozen=True)
class SnapshotStars:
    """The star particles of a snapshot, which lie in order of group and then of subhalo."""

    table: JoinedTable

    @classmethod
    def find(cls, folder: Path, number: int, catalogue: Catalogue) -> "SnapshotStars | None":
        """Those of snapshot `number`, or None if none of its files is in `folder`."""
        if (member := find_outputs(folder, _SNAPSHOT_NAME).get(number)) is None:
            return None
        with open_hdf5(member) as file:
            count = attribute(file["Header"].attrs, "NumFilesPerSnapshot", int, member)
        files = siblings(member, count, f"Get them for their star particles, {WITHOUT_STARS}.")
        time, lengths = catalogue.time(), []
        for path in files:
            with open_hdf5(path) as file:
                header = file["Header"].attrs
                if not np.isclose(found := attribute(header, "Time", float, path), time, 1e-5):
                    raise GalscaleError(
                        f"{path} is at scale factor {found:.5f}, and {catalogue} at {time:.5f}. "
                        f"Use that catalogue's own snapshot, {WITHOUT_STARS}."
                    )
                lengths.append(int(np.ravel(header["NumPart_ThisFile"])[slice(*STARS)].sum()))
                fields = file.get("PartType4", ())
                absent = [c.dataset for c in STAR_COLUMNS.values() if c.dataset not in fields]
                if lengths[-1] and absent:
                    raise GalscaleError(
                        f"{path} has no PartType4/{', '.join(absent)}. Get the snapshot with those "
                        f"fields of its stars, {WITHOUT_STARS}."
                    )
        return cls(JoinedTable("PartType4", files, tuple(lengths)))

    def histories(
        self, starts: np.ndarray, counts: np.ndarray, stellar_mass: np.ndarray, grid: TimeGrid
    ) -> StarHistories:
        """Given each halo's range of particles, and its catalogue's mass of them as a check."""
        if ((starts < 0) | (counts < 0) | (starts + counts > len(self.table))).any():
            raise self._foreign(f"it has {len(self.table):,} star particles, which is too few")
        wanted = STAR_COLUMNS
        if "Masses" in self.table.datasets():
            wanted = wanted | {"left": Column("Masses", "f8")}
        histories, left = StarHistories(len(starts), grid), np.zeros(len(starts))
        order = np.argsort(starts, kind="stable")
        ends = np.cumsum(counts[order], dtype=np.int64)
        begins = ends - counts[order]
        # Batches of the haloes' particles laid end to end, so that no halo is too large.
        for first in range(0, int(counts.sum()), ROWS_AT_ONCE):
            low, high = np.maximum(begins, first), np.minimum(ends, first + ROWS_AT_ONCE)
            here = np.flatnonzero(high > low)
            shift = starts[order[here]] - begins[here]
            stars = self.table.read_ranges(wanted, low[here] + shift, high[here] + shift)
            halo = order[here].repeat((high - low)[here])
            histories.add(halo, stars, self.table)
            if "left" in stars:
                left += np.bincount(halo, np.where(stars["birth"] > 0, stars["left"], 0), len(left))
        differs = ~np.isclose(left, stellar_mass, rtol=1e-3, atol=0)[counts > 0]
        if "left" in wanted and differs.sum() > len(differs) / 2:
            raise self._foreign("its particles do not add up to the subhaloes' stellar masses")
        return histories

    def _foreign(self, sign: str) -> GalscaleError:
        return GalscaleError(
            f"{self.table} does not go with the group catalogue: {sign}. Use the catalogue's own "
            f"snapshot, with its particles in Subfind's order, {WITHOUT_STARS}."
        )
