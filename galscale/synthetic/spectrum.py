"""Linear theory for Planck 2015: the power spectrum, and the haloes that it implies.

Masses are dark-matter masses, without the baryons' share.
"""

import numpy as np

from galscale import constants
from galscale.synthetic.epochs import raised
from galscale.timegrid import PLANCK_2015

# To four figures: any other rounding would give a seed another box.
GRAVITY, _CRITICAL_DENSITY = round(constants.GRAVITY, 12), round(constants.CRITICAL_DENSITY, -8)
DARK_DENSITY = (
    _CRITICAL_DENSITY * PLANCK_2015.hubble**2 * PLANCK_2015.omega_matter * PLANCK_2015.dark_fraction
)
_SIGMA_8 = 0.8159
_SPECTRAL_INDEX = 0.9667
_SHAPE = 0.169 * PLANCK_2015.hubble  # Γh in 1/Mpc, with Sugiyama's allowance for baryons
_COLLAPSE = 1.686


def lagrangian_radius(mass: np.ndarray) -> np.ndarray:
    """Comoving Mpc of the sphere that holds this mass at the mean density."""
    return raised(mass * (3 / (4 * np.pi * DARK_DENSITY)), 1 / 3)


def group_radius(mass: np.ndarray) -> np.ndarray:
    """Comoving Mpc out to which friends-of-friends links: about 1.3 R200m."""
    return 0.22 * lagrangian_radius(mass)


def _unscaled_power(wavenumber: np.ndarray) -> np.ndarray:
    q = wavenumber / _SHAPE
    bbks = np.log1p(2.34 * q) / (2.34 * q)
    bbks /= (1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4) ** 0.25
    return wavenumber ** (3 + _SPECTRAL_INDEX) * bbks**2


def _unscaled_sigma(radius: np.ndarray) -> np.ndarray:
    x = np.geomspace(1e-2, 50, 300)
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return np.sqrt(np.trapezoid(_unscaled_power(x / radius[:, None]) * top_hat**2, np.log(x)))


_AMPLITUDE = _SIGMA_8 / _unscaled_sigma(np.array([8 / PLANCK_2015.hubble]))[0]
_LOG_MASS = np.linspace(np.log(1e8), np.log(4e15), 300)
_RADIUS = lagrangian_radius(np.exp(_LOG_MASS))
_PEAK_HEIGHT = _COLLAPSE / (_AMPLITUDE * _unscaled_sigma(_RADIUS))


def power(wavenumber: np.ndarray) -> np.ndarray:
    """Today's linear variance per ln k, for k in 1/Mpc."""
    return _AMPLITUDE**2 * _unscaled_power(wavenumber)


def peak_height(mass: np.ndarray) -> np.ndarray:
    return np.interp(np.log(mass), _LOG_MASS, _PEAK_HEIGHT)


def _sheth_tormen() -> np.ndarray:
    """ln of the number of groups per Mpc³ above each tabulated mass."""
    x = 0.75 * _PEAK_HEIGHT**2
    share = 0.3222 * np.sqrt(2 * x / np.pi) * (1 + x**-0.3) * np.exp(-x / 2)
    number = DARK_DENSITY / np.exp(_LOG_MASS) * share * np.gradient(np.log(_PEAK_HEIGHT))
    return np.log(np.cumsum(number[::-1])[::-1] - number / 2)


_LOG_ABUNDANCE = _sheth_tormen()


def abundance(mass: float) -> float:
    """Groups per Mpc³ above this mass, today."""
    return float(np.exp(np.interp(np.log(mass), _LOG_MASS, _LOG_ABUNDANCE)))


def draw_masses(rng: np.random.Generator, low: float, high: float, volume: float) -> np.ndarray:
    """A Poisson sample of the groups between two masses, in random order."""
    fewest, most = abundance(max(low, high)), abundance(low)
    ranks = rng.uniform(fewest, most, rng.poisson((most - fewest) * volume))
    return np.exp(np.interp(-np.log(ranks), -_LOG_ABUNDANCE, _LOG_MASS)).astype(np.float32)
