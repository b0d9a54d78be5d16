"""The numbers behind the figures: histograms, relations in bins, and stacks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN
from galscale.timegrid import bin_centres

RANGE = (15, 85)
"""The percentiles that the papers shade."""


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


def even_edges(values: np.ndarray, bins: int, tail: float = 0) -> np.ndarray:
    """Equal bins over the finite values, without `tail` percent of them at each end."""
    known = values[np.isfinite(values)]
    limits = np.percentile(known, [tail, 100 - tail]) if len(known) else np.zeros(2)
    low, high = map(float, limits)
    margin = 1e-6 * (high - low) if high - low > 1e-6 * abs(high) else 0.5
    return np.linspace(low - margin, high + margin, bins + 1)


def relation_edges(values: np.ndarray) -> np.ndarray:
    """Few enough that most bins have galaxies to spare."""
    return even_edges(values, int(np.clip(len(values) ** 0.5 / 2.5, 2, 18)))


def histograms(values: Mapping[str, np.ndarray]) -> dict[str, Curve]:
    """Probability densities on shared bins, which leave out only the farthest tails."""
    pooled = np.concatenate(list(values.values()))
    edges = even_edges(pooled, int(np.clip((len(pooled) / len(values)) ** 0.5, 5, 40)), 0.2)
    curves = {}
    for name, each in values.items():
        if len(known := each[np.isfinite(each)]):
            density = np.histogram(known, edges)[0] / len(known) / np.diff(edges)
            curves[name] = Curve(bin_centres(edges), density)
    return curves


def _in_bins(x: np.ndarray, y: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, list]:
    """The median x and the values of y, of each bin that has enough."""
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    place = np.searchsorted(edges, x, "right")
    members = [place == number for number in range(1, len(edges))]
    members = [rows for rows in members if np.count_nonzero(rows) >= FEWEST_IN_BIN]
    return np.array([np.median(x[rows]) for rows in members]), [y[rows] for rows in members]


def medians(
    x: np.ndarray, y: np.ndarray, edges: np.ndarray, shaded: tuple[float, float] = RANGE
) -> Curve:
    centres, groups = _in_bins(x, y, edges)
    percentiles = np.array([np.percentile(each, [50, *shaded]) for each in groups])
    return Curve(centres, *percentiles.reshape(-1, 3).T)


def scatters(x: np.ndarray, y: np.ndarray, edges: np.ndarray) -> Curve:
    centres, groups = _in_bins(x, y, edges)
    return Curve(centres, np.array([each.std(ddof=1) for each in groups]))


def fractions(x: np.ndarray, y: np.ndarray, edges: np.ndarray) -> Curve:
    """The mean of ones and zeros, with Wilson's interval of one σ."""
    centres, groups = _in_bins(x, y, edges)
    share, count = np.array([(each.mean(), len(each)) for each in groups]).reshape(-1, 2).T
    middle, half = share * count + 0.5, np.sqrt(count * share * (1 - share) + 0.25)
    return Curve(centres, share, (middle - half) / (count + 1), (middle + half) / (count + 1))


def stack(x: np.ndarray, rows: np.ndarray, *, mean: bool = False) -> Curve:
    """The median or mean of the finite rows, and their range. It is empty if they are too few."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < FEWEST_IN_BIN:
        return Curve(x[:0], x[:0])
    median, low, high = np.percentile(np.ascontiguousarray(rows.T), [50, *RANGE], axis=1)
    return Curve(x, rows.mean(axis=0, dtype=float) if mean else median, low, high)


def rank_correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Spearman's, over the finite pairs; NaN if they are too few or either is constant."""
    from scipy.stats import spearmanr

    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) < FEWEST_IN_BIN or not (np.ptp(x) and np.ptp(y)):
        return np.nan
    return float(spearmanr(x, y).statistic)
