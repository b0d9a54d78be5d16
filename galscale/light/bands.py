"""Filter curves, and the flux of stellar populations through them."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.installed import data_path
from galscale.light.populations import SOLAR_LUMINOSITY, SPEED_OF_LIGHT, Populations

_TEN_PARSECS = 3.0856775814913673e19  # cm
_AB_ZERO_POINT = 3.631e-20  # erg/s/cm²/Hz
_MAGGIES_PER_LSUN_HZ = SOLAR_LUMINOSITY / (4 * np.pi * _TEN_PARSECS**2 * _AB_ZERO_POINT)

# As in sedpy, wings below this fraction of the peak are not part of a filter.
_NEGLIGIBLE_TRANSMISSION = 1e-5


@dataclass(frozen=True, eq=False)
class Band:
    name: str
    wavelengths: np.ndarray
    """Å, rising."""
    transmission: np.ndarray
    """Signal per photon."""

    def transmission_at(self, wavelengths: np.ndarray) -> np.ndarray:
        return np.interp(wavelengths, self.wavelengths, self.transmission, left=0, right=0)


def filter_path(name: str) -> Path:
    """The file in which sedpy keeps the curve of this name."""
    folder = data_path("sedpy", "astro-sedpy", "data/filters")
    known = sorted(file.name.removesuffix(".par") for file in folder.glob("*.par"))
    if name not in known:
        similar = get_close_matches(str(name).lower(), known, n=5) or ["sdss_r0"]
        raise GalscaleError(
            f"band {name!r} is unknown; expected one of sedpy's filter names, such as "
            f"{', '.join(similar)}. `sedpy.observate.list_available_filters()` lists them all."
        )
    return folder / f"{name}.par"


def read_band(path: Path) -> Band:
    curve = np.loadtxt(path, usecols=(0, 1), encoding="latin-1")
    curve = curve[np.isfinite(curve[:, 1]) & (curve[:, 1] >= 0)]
    wavelengths, transmission = curve[np.argsort(curve[:, 0], kind="stable")].T
    passing = np.flatnonzero(transmission > _NEGLIGIBLE_TRANSMISSION * transmission.max())
    kept = slice(max(passing[0] - 1, 0), passing[-1] + 2)
    return Band(path.stem, wavelengths[kept], transmission[kept])


def band_flux(populations: Populations, band: Band) -> np.ndarray:
    """(metallicity, age): continuum and lines at 10 pc, in maggies (1 is AB magnitude 0)."""
    library = populations.wavelengths
    blue, red = band.wavelengths[[0, -1]]
    if blue < library[0] or red > library[-1]:
        raise GalscaleError(
            f"band {band.name!r} spans {blue:.4g} to {red:.4g} Å; expected it within the "
            f"library's {library[0]:.4g} to {library[-1]:.4g} Å. Leave this band out."
        )
    # Use the samples of both curves, so that a narrow band cannot fall between the library's.
    grid = np.union1d(band.wavelengths, library[(library > blue) & (library < red)])
    steps = np.diff(np.log(grid))
    response = band.transmission_at(grid) * (np.append(steps, 0) + np.append(0, steps)) / 2

    # Share each sample's response between the two library wavelengths around it.
    position = np.interp(grid, library, np.arange(len(library)))
    below = np.minimum(position.astype(int), len(library) - 2)
    share_above = position - below
    continuum_weights = np.bincount(below, response * (1 - share_above), len(library))
    continuum_weights += np.bincount(below + 1, response * share_above, len(library))

    lines = populations.line_wavelengths
    line_weights = band.transmission_at(lines) * lines / SPEED_OF_LIGHT
    signal = populations.continuum @ continuum_weights + populations.line_luminosity @ line_weights
    return signal / response.sum() * _MAGGIES_PER_LSUN_HZ
