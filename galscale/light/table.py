"""The table that turns histories into light."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.dust import check_depths
from galscale.light.sums import BinSum, DustySum, Histories, kernel_input

_SPECTRA_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Light:
    """What is seen of galaxies at the end of their histories. Numbers are float32."""

    magnitude: np.ndarray
    """(halo, band): AB; +inf without stars."""
    line_luminosity: np.ndarray
    """(halo, line): Lsun."""
    stellar_mass: np.ndarray
    """(halo): Msun surviving, with remnants."""
    clipped: np.ndarray
    """(halo): whether a bin with stars had a metallicity beyond the library's."""


@dataclass(frozen=True, eq=False)
class SpectrumTable:
    wavelengths: np.ndarray
    """Å, in the frame of the observation."""
    sums: BinSum | DustySum
    rebinning: Any = None
    """A sparse matrix from the sums to the wavelengths, unless they are on those already."""


@dataclass(frozen=True, eq=False)
class LightTable:
    """A stellar library integrated over time bins. `build_table` and `tabulate` make one."""

    bands: tuple[str, ...]
    lines: tuple[str, ...]
    provenance: dict[str, Any]
    """The library's name, `description`, versions, settings and a `digest` of its contents."""
    time_edges: np.ndarray
    """Gyr."""
    photometry: BinSum | DustySum
    """Of the bands (maggies), then the lines (Lsun), then surviving mass (Msun)."""
    spectra: SpectrumTable | None = None

    @property
    def description(self) -> str:
        """The library, for people."""
        return self.provenance["description"]

    def observe(
        self,
        sfr_history: np.ndarray,
        metallicity_history: np.ndarray,
        depths: np.ndarray | None = None,
        first_row: int = 0,
    ) -> Light:
        """The light of histories (halo, time), in Msun/yr and as absolute mass fractions.

        Metallicity is ignored where no stars form, and elsewhere clipped to the library's range.
        A table for dust that differs between galaxies needs `depths` (halo, 2): of diffuse dust,
        and of birth clouds. Messages count rows from `first_row`.
        """
        histories = self._histories(sfr_history, metallicity_history, depths, first_row)
        totals, clipped = self.photometry(histories)
        magnitude = totals[:, : len(self.bands)].copy()
        with np.errstate(divide="ignore"):
            np.log(magnitude, out=magnitude)  # on most processors, much faster than log10
        magnitude *= -2.5 / math.log(10)
        return Light(
            magnitude=magnitude,
            line_luminosity=totals[:, len(self.bands) : -1].copy(),
            stellar_mass=totals[:, -1].copy(),
            clipped=clipped,
        )

    def spectrum(
        self,
        sfr_history: np.ndarray,
        metallicity_history: np.ndarray,
        depths: np.ndarray | None = None,
        first_row: int = 0,
    ) -> np.ndarray:
        """(halo, wavelength): Lsun/Hz in the rest frame, Jy in an observer's. See `observe`."""
        if self.spectra is None:
            raise GalscaleError("This table has no spectra. Ask `tabulate` for them.")
        histories = self._histories(sfr_history, metallicity_history, depths, first_row)
        sums, rebinning = self.spectra.sums, self.spectra.rebinning
        if rebinning is None:
            return sums(histories)[0]
        spectra = np.empty((len(histories.sfr), rebinning.shape[1]), np.float32)
        for start in range(0, len(spectra), _SPECTRA_AT_ONCE):
            rows = slice(start, start + _SPECTRA_AT_ONCE)
            spectra[rows] = sums(histories.part(rows))[0] @ rebinning
        return spectra

    def _histories(
        self, sfr: np.ndarray, metallicity: np.ndarray, depths: np.ndarray | None, first_row: int
    ) -> Histories:
        sfr, metallicity = kernel_input(sfr), kernel_input(metallicity)
        bins = len(self.time_edges) - 1
        if sfr.ndim != 2 or sfr.shape[1] != bins or metallicity.shape != sfr.shape:
            raise GalscaleError(
                f"sfr_history has shape {sfr.shape} and metallicity_history {metallicity.shape}; "
                f"expected (halo, {bins}) for both. Give one row per galaxy, and build the table "
                "from these histories' time edges."
            )
        depths = kernel_input(np.empty((len(sfr), 0)) if depths is None else depths)
        expected = (len(sfr), 2 if isinstance(self.photometry, DustySum) else 0)
        if depths.shape != expected:
            raise GalscaleError(
                f"The optical depths have shape {depths.shape}; this table expects {expected}. "
                "Give them if, and only if, it was made for dust that differs between galaxies."
            )
        check_depths(depths, first_row)
        return Histories(sfr, metallicity, depths, first_row)
