"""Case B recombination lines of hydrogen, for a library that has no lines of its own.

The gas is at 1e4 K and 100 electrons/cm³, and absorbs every ionising photon. Emissivities are
from Storey & Hummer (1995, MNRAS 272, 41), as tabulated in PyNeb. Lyman α is left out: how much of
it escapes is set by resonant scattering, not by the stars.
"""

import numpy as np

from galscale.light.populations import SPEED_OF_LIGHT

_PLANCK = 6.62607015e-27  # erg s
_LYMAN_LIMIT = 911.7634  # Å: 1 / the Rydberg constant of hydrogen

# Hβ's emissivity (erg cm³/s) over the case B recombination coefficient (cm³/s).
_HBETA_ERG_PER_PHOTON = 1.235e-25 / 2.59e-13

# Intensities relative to Hβ by lower level, for every upper level up to 20.
_SERIES = {
    2: """2.863 1 0.4683 0.2589 0.1590 0.1050 0.07313 0.05303 0.03972 0.03053 0.02399 0.01921
          0.01561 0.01287 0.01074 0.009053 0.007707 0.006618""",
    3: """0.3386 0.1632 0.09045 0.05546 0.03657 0.02543 0.01843 0.01379 0.01060 0.008324 0.006660
          0.005414 0.004461 0.003721 0.003136 0.002668 0.002290""",
    4: """0.08021 0.04547 0.02781 0.01826 0.01266 0.009142 0.006827 0.005236 0.004107 0.003282
          0.002665 0.002194 0.001828 0.001540 0.001309 0.001123""",
}
_INTENSITIES = {
    (upper, lower): float(intensity)
    for lower, series in _SERIES.items()
    for upper, intensity in enumerate(series.split(), start=lower + 1)
}
_COMMON_NAMES = {(3, 2): "halpha", (4, 2): "hbeta", (5, 2): "hgamma", (6, 2): "hdelta"}

LINE_NAMES = tuple(
    _COMMON_NAMES.get((upper, lower), f"h{upper}_{lower}") for upper, lower in _INTENSITIES
)


def vacuum_wavelength(upper: int, lower: int) -> float:
    """Å, of the transition between two levels."""
    return _LYMAN_LIMIT / (lower**-2 - upper**-2)


LINE_WAVELENGTHS = np.array([vacuum_wavelength(*levels) for levels in _INTENSITIES])


def line_luminosities(wavelengths: np.ndarray, ionising_spectrum: np.ndarray) -> np.ndarray:
    """(..., line) in Lsun, from the ionising part of a spectrum (..., wavelength) in Lsun/Å."""
    photons_per_erg = wavelengths / (_PLANCK * SPEED_OF_LIGHT)
    photons = np.trapezoid(ionising_spectrum * photons_per_erg, wavelengths)
    return photons[..., None] * _HBETA_ERG_PER_PHOTON * np.array(list(_INTENSITIES.values()))
