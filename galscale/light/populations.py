"""What every stellar library is read into: single populations on a grid."""

from dataclasses import dataclass

import numpy as np

SOLAR_LUMINOSITY = 3.828e33  # erg/s (IAU 2015)
SPEED_OF_LIGHT = 2.99792458e18  # Å/s


@dataclass(frozen=True, eq=False)
class Populations:
    """Stars of one age and one metallicity, per Msun formed. All arrays are float64."""

    metallicities: np.ndarray
    """Absolute mass fractions, rising."""
    ages: np.ndarray
    """Gyr, rising."""
    wavelengths: np.ndarray
    """Å, never falling."""
    continuum: np.ndarray
    """(metallicity, age, wavelength), Lsun/Hz: stars and nebular continuum."""
    line_names: tuple[str, ...]
    line_wavelengths: np.ndarray
    """Å, in vacuum."""
    line_luminosity: np.ndarray
    """(metallicity, age, line), Lsun."""
    surviving_fraction: np.ndarray
    """(metallicity, age): the mass still in stars and remnants."""
