"""The table that turns histories into light."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.errors import GalscaleError


@dataclass(frozen=True, eq=False)
class Light:
    """What is seen of galaxies at the end of their histories. Numbers are float32."""

    magnitude: np.ndarray
    """(halo, band): rest-frame absolute AB; +inf without stars."""
    line_luminosity: np.ndarray
    """(halo, line): Lsun."""
    stellar_mass: np.ndarray
    """(halo): Msun surviving, with remnants."""
    clipped: np.ndarray
    """(halo): whether a bin with stars had a metallicity beyond the library's."""


@dataclass(frozen=True, eq=False)
class LightTable:
    """A stellar library integrated over time bins. `build_table` makes one."""

    library: str
    bands: tuple[str, ...]
    lines: tuple[str, ...]
    provenance: dict[str, Any]
    time_edges: np.ndarray
    """Gyr."""
    metallicities: np.ndarray
    """The library's absolute mass fractions, rising."""
    per_unit_rate: np.ndarray
    """(time, metallicity, quantity): what 1 Msun/yr in a bin leaves at the last edge.

    The quantities are the bands (maggies), then the lines (Lsun), then surviving mass (Msun).
    """

    def __post_init__(self) -> None:
        # The kernel checks no index, so these shapes must hold.
        quantities = len(self.bands) + len(self.lines) + 1
        expected = (len(self.time_edges) - 1, len(self.metallicities), quantities)
        if self.per_unit_rate.shape != expected or len(self.metallicities) < 2:
            raise GalscaleError(
                f"per_unit_rate has shape {self.per_unit_rate.shape}; expected {expected}, with "
                "two or more metallicities. Make the table with build_table."
            )

    def observe(self, sfr_history: np.ndarray, metallicity_history: np.ndarray) -> Light:
        """The light of histories (halo, time), in Msun/yr and as absolute mass fractions.

        Metallicity is ignored where no stars form, and elsewhere clipped to the library's range.
        """
        from galscale.light.kernel import LANES, TILE, sum_bins  # numba is slow to import

        sfr, metallicity = _kernel_input(sfr_history), _kernel_input(metallicity_history)
        bins, _, quantities = self.per_unit_rate.shape
        if sfr.ndim != 2 or sfr.shape[1] != bins or metallicity.shape != sfr.shape:
            raise GalscaleError(
                f"sfr_history has shape {sfr.shape} and metallicity_history {metallicity.shape}; "
                f"expected (halo, {bins}) for both. Give one row per galaxy, and build the table "
                "from these histories' time edges."
            )
        table = np.pad(self.per_unit_rate, [(0, 0), (0, 0), (0, -quantities % LANES)])
        totals = np.zeros((len(sfr), table.shape[2]), np.float32)
        clipped = np.zeros(len(sfr), bool)
        unusable = sum_bins(
            sfr.ravel(),
            metallicity.ravel(),
            _kernel_input(self.metallicities),
            _kernel_input(table),
            totals,
            clipped,
            np.empty((2, TILE * bins), np.float32),
        )
        if unusable >= 0:
            row, time = divmod(unusable, bins)
            raise GalscaleError(
                f"row {row}, bin {time} has sfr_history {sfr[row, time]:g} and "
                f"metallicity_history {metallicity[row, time]:g}; expected a finite rate of 0 or "
                "more, and a metallicity wherever stars form. Set the rate to 0 in bins without "
                "stars."
            )
        magnitude = totals[:, : len(self.bands)].copy()
        with np.errstate(divide="ignore"):
            np.log(magnitude, out=magnitude)  # on most processors, much faster than log10
        magnitude *= -2.5 / math.log(10)
        return Light(
            magnitude=magnitude,
            line_luminosity=totals[:, len(self.bands) : quantities - 1].copy(),
            stellar_mass=totals[:, quantities - 1].copy(),
            clipped=clipped,
        )


def _kernel_input(array: np.ndarray) -> np.ndarray:
    """Contiguous, read-only float32: numba would compile again for every other kind of array."""
    view = np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view
