"""Fourier phases of histories, and three coefficients of correlation between two sets of them."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

FEWEST_GALAXIES = 50
COEFFICIENTS = ("locking", "spearman", "circular")

# Of the sum of a history's absolute values: below it, an amplitude is float32's rounding.
_NO_AMPLITUDE = 1e-5
# Radians: so that rounding neither ranks equal phases nor passes for a spread.
_SAME_PHASE, _NO_SPREAD = 1e-6, 1e-4
_TREND_MODES, _MASS_DEGREE = 3, 3


class Estimate(NamedTuple):
    value: float = np.nan
    error: float = np.nan
    p_value: float = np.nan
    """Of independent phases."""


def mode_numbers(bins: int) -> np.ndarray:
    """The modes that have a phase: mode 0 is real, and so is the last of an even number of bins."""
    return np.arange(1, (bins + 1) // 2)


def fourier_modes(histories: np.ndarray) -> np.ndarray:
    """(halo, mode), in units of each history's own size; 0 where a mode has no amplitude."""
    histories = np.where(np.isfinite(histories).all(axis=1, keepdims=True), histories, 0.0)
    size = np.abs(histories, dtype=float).sum(axis=1, keepdims=True)
    modes = np.fft.rfft(histories / np.where(size > 0, size, 1))[
        :, mode_numbers(histories.shape[1])
    ]
    return np.where(np.abs(modes) > _NO_AMPLITUDE, modes, 0)


def phase_of(modes: np.ndarray) -> np.ndarray:
    """In (−π, π]. A negative real mode is at π, whichever way it was rounded."""
    angles = np.round(np.angle(modes) / _SAME_PHASE) * _SAME_PHASE
    return np.where(np.abs(angles) > np.pi - 2 * _SAME_PHASE, np.pi, angles)


def spearman(first: np.ndarray, second: np.ndarray) -> Estimate:
    if min(np.ptp(first), np.ptp(second)) < _NO_SPREAD:
        return Estimate()
    value, p_value = stats.spearmanr(first, second)
    return Estimate(value, (1 - value**2) / np.sqrt(len(first) - 3), p_value)


def circular(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The correlation of the sines of the angles from their mean directions."""
    sines = [np.sin(each - np.angle(np.exp(1j * each).sum())) for each in (first, second)]
    if min(np.abs(each).max() for each in sines) < _NO_SPREAD:
        return Estimate()
    products, norm = sines[0] * sines[1], np.prod(np.linalg.norm(sines, axis=1))
    if not (spread := np.linalg.norm(products)):
        return Estimate()
    error = products.std() * np.sqrt(len(products)) / norm
    return Estimate(products.sum() / norm, error, 2 * special.ndtr(-abs(products.sum()) / spread))


def locking(first: np.ndarray, second: np.ndarray, trend: np.ndarray) -> Estimate:
    """How constant the difference of phase is, between what `trend` leaves of two complex modes.

    It is the modulus of the correlation between the two unit phasors. Unlike the other
    coefficients, it depends neither on a common delay nor on where the phases wrap.
    """
    parts = np.column_stack([first.real, first.imag, second.real, second.imag])
    fit, _, rank, _ = np.linalg.lstsq(trend, parts, rcond=1e-7)
    left = (parts - trend @ fit).view(complex).T
    if np.median(np.abs(left), axis=1).min() < _NO_AMPLITUDE:  # the trend explains it all
        return Estimate()
    phasors = np.exp(1j * np.angle(left))
    phasors -= phasors.mean(axis=1, keepdims=True)
    products = phasors[0] * phasors[1].conj() / np.prod(phasors.std(axis=1))
    mean, free = products.mean(), len(products) - rank
    along = (products * np.exp(-1j * np.angle(mean))).real
    # A score test of the mean, which holds however unevenly either phase is distributed.
    plane = np.array([products.real, products.imag])
    centre, moments = plane.mean(axis=1), plane @ plane.T / len(products)
    score = free * centre @ np.linalg.pinv(moments, rcond=1e-9) @ centre
    return Estimate(abs(mean), along.std() / np.sqrt(free), special.chdtrc(2, score))


def correlate(
    first: np.ndarray, second: np.ndarray, log_mass: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """For modes (halo, mode): how many galaxies have both phases, and `Estimate`s (mode, 3).

    Two histories share phases without any coupling at that frequency if the shapes of both follow
    halo mass, or if both rise or fall across the whole window: the DFT spreads the step between a
    history's ends over every mode. So `locking` is given mass and the slowest modes as its trend.
    """
    usable = (first != 0) & (second != 0)
    found = {name: np.full((first.shape[1], 3), np.nan) for name in COEFFICIENTS}
    for mode in np.flatnonzero(usable.sum(axis=0) >= FEWEST_GALAXIES):
        rows = usable[:, mode]
        pair = first[rows, mode], second[rows, mode]
        slower = np.hstack([each[rows, : min(mode, _TREND_MODES)] for each in (first, second)])
        powers = np.vander(log_mass[rows] - log_mass[rows].mean(), _MASS_DEGREE + 1)
        angles = [phase_of(each) for each in pair]
        found["locking"][mode] = locking(*pair, np.hstack([powers, slower.real, slower.imag]))
        found["spearman"][mode], found["circular"][mode] = spearman(*angles), circular(*angles)
    return usable.sum(axis=0), found
