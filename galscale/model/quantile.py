"""The Gaussian quantile transform (Chittenden & Tojeiro 2023, §4.1–4.2), and standardisation.

Unlike the paper's, it is fitted once and frozen, and it treats ties exactly: a tied value maps
to its middle rank, and its whole range of ranks maps back to it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.model.piecewise import ColumnFunctions, Mapped, Segments

_KNOTS = 256
_CLIP = 5.0
_MAD_TO_SIGMA = 1.4826


def _quantile_knots(values: np.ndarray) -> np.ndarray:
    """(4, knot): sample values, and the lowest, middle and highest Gaussian score of each."""
    from scipy.special import ndtr, ndtri  # slow to import, and painting fits nothing

    values = np.sort(values)
    count = len(values)
    extreme = ndtri(0.5 / count)
    # Even steps in the score, not the rank, resolve the tails.
    ranks = (ndtr(np.linspace(extreme, -extreme, _KNOTS)) * count).astype(int)
    knots = np.unique(values[np.clip(ranks, 0, count - 1)])
    below, through = (np.searchsorted(values, knots, side) for side in ("left", "right"))
    ranks = np.array([below + 0.5, (below + through) / 2, through - 0.5])
    return np.vstack([knots, ndtri(ranks / count)])


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median and a robust σ; the plain σ where over half of the values are the same."""
    median = float(np.median(values))
    return median, float(_MAD_TO_SIGMA * np.median(np.abs(values - median)) or values.std())


def _standardising_knots(values: np.ndarray) -> np.ndarray:
    median, sigma = centre_and_spread(values)
    ends = np.unique(np.array([median - _CLIP * sigma, median + _CLIP * sigma], np.float32))
    scores = np.array([-_CLIP, _CLIP]) if len(ends) == 2 else np.zeros(1)
    return np.vstack([ends, scores, scores, scores])


def _knots(values: np.ndarray, kind: str) -> np.ndarray:
    values = values[np.isfinite(values)].astype(np.float32)
    if not len(values):
        return np.zeros((4, 1))
    return _standardising_knots(values) if kind == "standardised" else _quantile_knots(values)


def _segments(
    x: np.ndarray, y: np.ndarray, keep: np.ndarray, slopes: np.ndarray, high: float
) -> Segments:
    """From two candidate segments per knot: a flat one for a tie, then the line to the next."""
    slopes = np.stack([np.zeros(len(keep)), np.append(slopes, 0)], axis=1)
    keep = np.stack([keep, np.ones_like(keep)], axis=1)
    largest = np.finfo(np.float32).max
    return Segments(x.T[keep], y.T[keep], np.minimum(slopes[keep], largest), high)


def _forward(knots: np.ndarray) -> Segments:
    value, lowest, middle, highest = knots
    tied = lowest < highest
    just_above = np.nextafter(value.astype(np.float32), np.float32(np.inf))
    slopes = (lowest[1:] - highest[:-1]) / np.diff(value)
    starts = np.array([value, np.where(tied, just_above, value)])
    return _segments(starts, np.array([middle, highest]), tied, slopes, value[-1])


def _inverse(knots: np.ndarray) -> Segments:
    value, lowest, _, highest = knots
    slopes = np.diff(value) / (lowest[1:] - highest[:-1])
    starts, values = np.array([lowest, highest]), np.array([value, value])
    return _segments(starts, values, lowest < highest, slopes, highest[-1])


@dataclass(frozen=True)
class Transform:
    """Frozen mappings between the columns of a table and Gaussian scores."""

    knots: np.ndarray
    """(4, knot): those of every mapping, end to end."""
    knot_counts: np.ndarray
    mapping_of_column: np.ndarray

    @classmethod
    def fit(cls, table: np.ndarray, names: list[str], kinds: dict[str, str]) -> "Transform":
        """Fit to the finite values of a table whose columns belong to the quantities `names`.

        The columns of a "vector" quantity share one mapping; those of a "scalar" or
        "standardised" one have their own.
        """
        mapping_of_column = np.empty(len(names), int)
        fitted: list[np.ndarray] = []
        for name in dict.fromkeys(names):
            columns = np.flatnonzero(np.array(names) == name)
            for group in [columns] if kinds[name] == "vector" else columns[:, None]:
                mapping_of_column[group] = len(fitted)
                fitted.append(_knots(table[:, group], kinds[name]))
        counts = np.array([knots.shape[1] for knots in fitted])
        return cls(np.hstack(fitted), counts, mapping_of_column)

    def _each(self) -> list[np.ndarray]:
        return np.split(self.knots, np.cumsum(self.knot_counts)[:-1], axis=1)

    @cached_property
    def _forward(self) -> ColumnFunctions:
        return ColumnFunctions([_forward(k) for k in self._each()], self.mapping_of_column)

    @cached_property
    def _inverse(self) -> ColumnFunctions:
        return ColumnFunctions([_inverse(k) for k in self._each()], self.mapping_of_column)

    def forward(
        self, table: np.ndarray, rows: np.ndarray | None = None, columns: np.ndarray | None = None
    ) -> Mapped:
        """Scores of `table[rows][:, columns]`: clipped to the fitted range, and 0 for NaN."""
        return self._forward(table, rows, columns)

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Values, always within the fitted range."""
        return self._inverse(scores).values
