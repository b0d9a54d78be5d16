"""Which correlations are significant, and the timescale below which they end."""

from dataclasses import dataclass

import numpy as np

COUPLED = 0.1
"""The weakest coefficient that counts. A large enough sample makes any other one significant."""

_SIGMAS = 2


def holm_threshold(p_values: np.ndarray, false_alarm: float) -> float:
    """The largest p-value that Holm's method accepts among these tests, or −1. NaN is no test."""
    ordered = np.sort(p_values[np.isfinite(p_values)])
    passed = np.logical_and.accumulate(ordered * np.arange(len(ordered), 0, -1) <= false_alarm)
    return float(ordered[passed].max(initial=-1))


@dataclass(frozen=True)
class Decoupling:
    """Timescales are nominal periods in Gyr."""

    coupled_modes: int
    """Modes 1 to this one are coupled."""
    timescale: float | None
    """Between the last coupled mode and the next; None if none is coupled, or all are."""
    shortest: float | None
    """The lower end of its range; None if the coupling may reach the fastest mode."""
    longest: float | None
    """The upper end; None if there may be no coupling at all."""


def _step(coupled: np.ndarray) -> int:
    """The run of slowest modes that contradicts the fewest verdicts; the longest, of equals."""
    scores = np.cumsum([0, *np.where(coupled, 1, -1)])
    return int(np.flatnonzero(scores == scores.max())[-1])


def find_decoupling(
    values: np.ndarray, errors: np.ndarray, significant: np.ndarray, window: float
) -> Decoupling:
    """From the coefficients of modes 1, 2, …, of which mode 1 has the period `window`."""
    size, margin = np.abs(values), _SIGMAS * errors
    surely = _step(significant & (size - margin >= COUPLED))
    best = _step(significant & (size >= COUPLED))
    possibly = _step(~(size + margin < COUPLED))  # an unmeasured mode is not ruled out
    return Decoupling(
        coupled_modes=best,
        timescale=window / (best + 0.5) if 0 < best < len(size) else None,
        shortest=window / (possibly + 1) if possibly < len(size) else None,
        longest=window / surely if surely else None,
    )
