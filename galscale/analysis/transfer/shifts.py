"""The box's haloes against the training haloes of the same type and peak mass."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.model.card import Card
from galscale.model.reference import (
    LEVELS,
    MASS_EDGES,
    MEDIAN,
    Profile,
    members,
    shares_below,
)
from galscale.schema import FEATURES, GALAXY_TYPES

LEAST_DISTANCE = 0.2
"""That of two Gaussians half a σ apart."""
FALSE_ALARMS = 0.01
"""The chance that sampling noise flags any cell of a report."""

LOG_EDGES = np.log10(np.concatenate([[MASS_EDGES[0] / 10], MASS_EDGES, [MASS_EDGES[-1] * 10]]))
"""Mass bin n lies between entries n and n + 1."""

_SHARED_GROUPS = ("host", "environment", "infall", "web")  # much the same for one host's haloes
_MEDIAN_ERROR = np.sqrt(np.pi / 2)
_SPACING_WEIGHT = 0.3  # snapshots matter less than resolution


@dataclass(frozen=True)
class FeatureShift:
    """Arrays (mass bin, epoch) for one galaxy type, NaN where a side has too few haloes."""

    distance: np.ndarray
    """The largest gap between the two cumulative distributions. Missing values count as lowest."""
    flagged: np.ndarray
    shift: np.ndarray
    """Of the median, in the feature's comparable unit."""
    missing: np.ndarray
    """The box's share of missing values, less that in training."""


@dataclass(frozen=True)
class Comparison:
    box: Profile
    training: Columns
    """A profile's arrays, in which each type and mass bin is that of the most similar store."""
    features: list[dict[str, FeatureShift]]
    """By galaxy type."""

    @classmethod
    def of(cls, box: Profile, sample: Columns, profiles: list[Profile], card: Card) -> "Comparison":
        training = _nearest(box, profiles)
        compared = [
            [n for n in card.features.get(kind, ()) if n in sample and f"knots.{n}" in training]
            for kind in GALAXY_TYPES
        ]
        rows_of = {cell: rows for cell, rows in members(sample).items() if training["count"][cell]}
        tests = sum(sample[name].shape[1] for kind, _ in rows_of for name in compared[kind])
        # Kolmogorov and Smirnov's limit, with Bonferroni's allowance for the number of cells.
        critical = np.sqrt(np.log(2 * max(tests, 1) / FALSE_ALARMS) / 2)
        features = [
            {
                name: _shift(name, kind, sample[name], rows_of, box.arrays, training, critical)
                for name in names
            }
            for kind, names in enumerate(compared)
        ]
        return cls(box, training, features)

    def outcome(self, name: str, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """By mass bin: how the median galaxy has shifted at a fixed peak mass, and the error."""
        ours, theirs = self.box.arrays, self.training
        if f"knots.{name}" not in ours:
            return np.full(len(LOG_EDGES) - 1, np.nan), np.full(len(LOG_EDGES) - 1, np.nan)
        medians, variance = [], np.zeros(len(LOG_EDGES) - 1)
        for side in (ours, theirs):
            knots = side[f"knots.{name}"][kind, :, 0].astype(float)
            sigma = (knots[:, LEVELS.index(0.84)] - knots[:, LEVELS.index(0.16)]) / 2
            variance += (_MEDIAN_ERROR * sigma) ** 2 / np.maximum(side["count"][kind], 1)
            medians.append((side["knots.log_peak_mass"][kind, :, 0, MEDIAN], knots[:, MEDIAN]))
        (our_mass, our_median), (mass, median) = medians
        # The two may fill a bin differently, as where a box's own cut lies inside it.
        slope, known = np.zeros(len(mass)), np.isfinite(median)
        if known.sum() > 1:
            slope[known] = np.gradient(median[known], mass[known])
        return our_median - median - slope * (our_mass - mass), np.sqrt(variance)


def _unlikeness(box: Profile, other: Profile) -> float:
    def apart(name: str) -> float:
        ours, theirs = box.about[name], other.about[name]
        return abs(np.log(ours / theirs)) if ours and theirs else 0.0

    return apart("resolution_limit") + _SPACING_WEIGHT * apart("snapshot_spacing")


def _nearest(box: Profile, profiles: list[Profile]) -> Columns:
    first, *others = sorted(profiles, key=lambda each: _unlikeness(box, each))
    names = [n for n in first.arrays if n.startswith(("count", "independent", "knots", "shares"))]
    merged = {n: first.arrays[n].copy() for n in names if all(n in each.arrays for each in others)}
    for other in others:
        empty = merged["count"] == 0
        for name, values in merged.items():
            values[empty] = other.arrays[name][empty]
    return merged


def _shift(
    name: str,
    kind: int,
    values: np.ndarray,
    rows_of: dict[tuple[int, int], np.ndarray],
    box: Columns,
    training: Columns,
    critical: float,
) -> FeatureShift:
    knots, shares = training[f"knots.{name}"][kind], training[f"shares.{name}"][kind]
    distance, missing, limit = np.full((3, *knots.shape[:2]), np.nan)
    size = "independent" if FEATURES[name].group in _SHARED_GROUPS else "count"
    for cell, rows in rows_of.items():
        if cell[0] == kind:
            gaps = shares_below(values[rows], knots[cell[1]]) - shares[cell[1]]
            distance[cell[1]], missing[cell[1]] = np.abs(gaps).max(axis=1), gaps[:, 0]
            limit[cell[1]] = critical * np.sqrt(1 / box[size][cell] + 1 / training[size][cell])
    shift = box[f"knots.{name}"][kind, ..., MEDIAN] - knots[..., MEDIAN]
    return FeatureShift(distance, distance > np.maximum(limit, LEAST_DISTANCE), shift, missing)
