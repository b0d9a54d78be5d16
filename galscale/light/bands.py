"""Filter curves, and how much of each wavelength and line of a library they pass."""

import logging
import os
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.filter_files import read_curve
from galscale.light.filter_units import split_unit
from galscale.light.frame import Frame
from galscale.light.installed import data_path
from galscale.light.names import check_distinct, listed
from galscale.light.populations import SPEED_OF_LIGHT, Populations
from galscale.light.spectra import line_profiles, shared_between_samples, trapezium_weights
from galscale.units import in_unit

log = logging.getLogger("galscale")

DEFAULT_BANDS = ("sdss_u0", "sdss_g0", "sdss_r0", "sdss_i0", "sdss_z0")

_AB_JANSKYS = 3631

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


def find_bands(bands: Any) -> list[Band]:
    found = [find_band(band) for band in listed(bands)]
    check_distinct("bands", [band.name for band in found])
    return found


def find_band(band: Any) -> Band:
    """A filter, from sedpy's name for it, the path of its curve, or a `sedpy.observate.Filter`."""
    if hasattr(band, "wavelength") and hasattr(band, "transmission"):
        wavelengths = np.array(in_unit(f"band {band.name}", band.wavelength, "Angstrom"))
        return _trimmed(str(band.name), wavelengths, np.array(band.transmission))
    name = os.fspath(band) if isinstance(band, os.PathLike) else str(band)
    folder = data_path("sedpy", "astro-sedpy", "data/filters")
    known = sorted(file.name.removesuffix(".par") for file in folder.glob("*.par"))
    if name in known:
        curve = np.loadtxt(folder / f"{name}.par", usecols=(0, 1), encoding="latin-1")
        return _trimmed(name, *curve[np.isfinite(curve[:, 1]) & (curve[:, 1] >= 0)].T)
    location, unit = split_unit(name)
    if (path := Path(location).expanduser()).is_file():
        found = _trimmed(path.stem, *read_curve(path, unit))
        log.info(f"Read {found.name} from {path}: {_span(found.wavelengths)}.")
        return found
    similar = get_close_matches(name.lower(), known, n=5) or ["sdss_r0"]
    raise GalscaleError(
        f"band {name!r} is unknown; expected a file, or one of sedpy's filter names, such as "
        f"{', '.join(similar)}. `sedpy.observate.list_available_filters()` lists them all."
    )


def _trimmed(name: str, wavelengths: np.ndarray, transmission: np.ndarray) -> Band:
    order = np.argsort(wavelengths, kind="stable")
    passing = np.flatnonzero(transmission[order] > _NEGLIGIBLE_TRANSMISSION * transmission.max())
    kept = order[max(passing[0] - 1, 0) : passing[-1] + 2]
    return Band(name, wavelengths[kept], transmission[kept])


def _span(wavelengths: np.ndarray) -> str:
    return f"{wavelengths[0]:.5g} to {wavelengths[-1]:.5g} Å"


def band_weights(populations: Populations, bands: list[Band], frame: Frame) -> np.ndarray:
    """(wavelength and then line, band): maggies per Lsun/Hz of continuum, and per Lsun of line.

    A flux of 1 maggy is AB magnitude 0.
    """
    stretch = 1 + frame.redshift
    library, lines = populations.wavelengths * stretch, populations.line_wavelengths
    igm = frame.transmission(populations.wavelengths)
    # Lines with a width count as they lie in a spectrum, which is how FSPS takes its magnitudes.
    profiles, broad = line_profiles(populations), populations.line_widths > 0
    per_line = lines / SPEED_OF_LIGHT * np.interp(lines * stretch, library, igm)
    per_line *= not populations.lines_in_continuum
    weights = np.zeros((len(library) + len(lines), len(bands)))
    for column, band in zip(weights.T, bands, strict=True):
        blue, red = band.wavelengths[[0, -1]]
        if blue < library[0] or red > library[-1]:
            raise GalscaleError(
                f"band {band.name!r} spans {_span(band.wavelengths)}; expected it within the "
                f"library's {_span(library)} at redshift {frame.redshift:g}. Leave this band out."
            )
        # Use the samples of both curves, so that a narrow band cannot fall between the library's.
        grid = np.union1d(band.wavelengths, library[(library > blue) & (library < red)])
        response = band.transmission_at(grid) * trapezium_weights(np.log(grid))
        samples, shares = shared_between_samples(grid, library)
        continuum = np.bincount(samples.ravel(), (shares * response).ravel(), len(library))
        column[: len(library)] = continuum * igm
        sharp = band.transmission_at(lines * stretch) * per_line
        column[len(library) :] = np.where(broad, profiles @ column[: len(library)], sharp)
        column /= response.sum()
    return weights * frame.janskys / _AB_JANSKYS
