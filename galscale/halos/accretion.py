"""Features of a mass history (Chittenden & Tojeiro 2023, §2.1.1 and §2.2.2)."""

import numpy as np

from galscale.timegrid import bin_centres

MIN_BINS = 5
"""The fewest points that β is fitted to."""


def accretion_rate(mass: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """ΔM/Δt in Msun/Gyr (eq. 1), from masses at bin ends; NaN while the mass is 0."""
    rate = np.diff(mass, axis=1, prepend=np.float32(0)) / np.diff(edges).astype(np.float32)
    return np.where(mass > 0, rate, np.nan)


def beta(rate: np.ndarray, mass: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The least-squares slope of log(Ṁ/M) against log t, over the bins with Ṁ > 0."""
    growing = rate > 0
    y = np.log(np.divide(rate, mass, out=np.ones_like(rate), where=growing)).astype(float)
    x = np.log(bin_centres(edges))
    count, sum_x, sum_xx = (np.einsum("ht,t->h", growing, power) for power in (x**0, x, x**2))
    covariance = count * np.einsum("ht,t->h", y, x) - sum_x * y.sum(axis=1)
    slope = np.full(len(rate), np.nan)
    return np.divide(covariance, count * sum_xx - sum_x**2, out=slope, where=count >= MIN_BINS)


def log10_positive(values: np.ndarray) -> np.ndarray:
    """The logarithm, or NaN where there is none."""
    return np.log10(values, out=np.full_like(values, np.nan), where=values > 0)
