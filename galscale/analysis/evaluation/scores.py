"""How close any set of galaxies is to the true ones of the same haloes, with errors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from galscale.columns import Columns

SUMMARIES = ("log_mass", "age", "log_ssfr", "fast_power")
"""Of the star formation history."""

DISTANCES = (*SUMMARIES, "metallicity", "g-r")
RESAMPLES, CLASSIFIED, FOLDS = 64, 2000, 4
_FEWEST_HOSTS = 20
_FEWEST_CLASSIFIED = 50  # with fewer the trees can hardly split, and 0.5 would mean nothing

# In cross-validation each galaxy both trains and is tested, so each chance likeness between two
# of them counts up to twice. Resampling the tested ones sees it once.
_CROSS_VALIDATION_FACTOR = 2**0.5

Score = dict[str, float]
"""Its `value` and `error`."""


def _score(values: Any, factor: float = 1) -> Score:
    """From the value for the sample itself, and then those for its resamples."""
    others = np.asarray(values[1:])
    others = others[np.isfinite(others)]
    error = factor * others.std(ddof=1) if len(others) > 1 else np.nan
    return {"value": float(values[0]), "error": float(error)}


def bootstrap_weights(groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(1 + resample, row): ones, and then how often each row's group is drawn."""
    distinct, group = np.unique(groups, return_inverse=True)
    counts = random.poisson(1, (1 + RESAMPLES, len(distinct))).astype(np.uint8)
    counts[0] = 1
    return counts.take(group, axis=1)


def weighted_medians(values: np.ndarray, weights: np.ndarray) -> list[float]:
    """For each row of whole-number `weights`. NaN values are left out."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    medians = []
    for row in weights:
        total = np.cumsum(row[order], dtype=np.int64)
        if not len(order) or not total[-1]:
            medians.append(np.nan)
            continue
        low, high = np.searchsorted(total, [(total[-1] + 1) // 2, total[-1] // 2 + 1])
        medians.append((float(values[order[low]]) + float(values[order[high]])) / 2)
    return medians


def distances(
    true: np.ndarray, other: np.ndarray, true_weights: np.ndarray, other_weights: np.ndarray
) -> list[float]:
    """Wasserstein's, over the true standard deviation, for each row of weights. NaN is left out."""
    pooled = np.concatenate([true, other], dtype=float)
    rows = np.flatnonzero(np.isfinite(pooled))
    rows = rows[np.argsort(pooled[rows])]  # once, for all the weights
    is_true, values = rows < len(true), pooled[rows]
    if not is_true.any():
        return [np.nan] * len(true_weights)
    gaps, found = np.diff(values), []
    offsets = values - values[is_true][0]  # so that equal values have no spread at all
    powers = np.array([is_true, is_true * offsets, is_true * offsets**2, ~is_true])
    side = is_true.astype(np.intp)
    # BLAS would spend longer waking its threads for these products than on the products.
    for pair in zip(true_weights, other_weights, strict=True):
        weights = np.concatenate(pair).take(rows).astype(float)
        count, total, squares, other_count = np.einsum("pr,r->p", powers, weights)
        if not (count and other_count) or (variance := squares / count - (total / count) ** 2) <= 0:
            found.append(np.nan)
            continue
        weights *= np.array([-1 / other_count, 1 / count]).take(side)
        between = np.cumsum(weights, out=weights)[:-1]
        found.append(np.einsum("r,r", np.abs(between, out=between), gaps) / np.sqrt(variance))
    return found


def areas_under_curve(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> list[float]:
    """The chance that a value of `second` is above one of `first`, for each row of weights."""
    levels, rank = np.unique(np.concatenate([first, second]), return_inverse=True)
    areas = []
    for row in weights:
        low, high = (np.bincount(each, row, len(levels)) for each in np.split(rank, 2))
        pairs = low.sum() * high.sum()
        areas.append(high @ (np.cumsum(low) - low / 2) / pairs if pairs else np.nan)
    return areas


def classifier_auc(first: np.ndarray, second: np.ndarray, groups: np.ndarray, seed: int) -> Score:
    """How well boosted trees tell two tables of one shape apart: 0.5 is not at all.

    Row i of both belongs to `groups[i]`, and a group stays in one fold. Otherwise a galaxy's twin
    would teach the classifier the wrong answer for it, and the area would fall below 0.5.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    if len(first) < _FEWEST_CLASSIFIED:
        return _score([np.nan])
    random = np.random.default_rng(seed % 2**64)
    distinct, group = np.unique(groups, return_inverse=True)
    fold = np.tile(random.permutation(len(distinct))[group] % FOLDS, 2)
    table, label = np.concatenate([first, second]), np.repeat([0, 1], len(first))
    table[np.isnan(table)] = -np.finfo(np.float32).max  # no stars: below everything
    classifier = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=50, max_leaf_nodes=12, max_bins=63, early_stopping=False
    )
    verdict = np.zeros(len(table))
    with threadpool_limits(1):  # threads only slow a fit this small
        for tested in (fold == number for number in np.unique(fold)):
            classifier.fit(table[~tested], label[~tested])
            verdict[tested] = classifier.decision_function(table[tested])
    areas = areas_under_curve(
        verdict[label == 0], verdict[label == 1], bootstrap_weights(groups, random)
    )
    return _score(areas, _CROSS_VALIDATION_FACTOR)


def classifier_inputs(galaxies: Columns, rows: Any) -> np.ndarray:
    """The bins of both histories, and their summaries. A bin without stars has no metallicity."""
    columns = [galaxies[name][rows] for name in ("sfr_history", *SUMMARIES)]
    if "metallicity_history" in galaxies:
        metals = np.where(columns[0] > 0, galaxies["metallicity_history"][rows], np.nan)
        columns += [metals, galaxies["metallicity"][rows]]
    return np.column_stack(columns)


class Scorer:
    """Scores against one set of true galaxies, whose rows are in random order.

    Columns are the histories and those of `quantities.summaries`; colours are optional. The
    bootstrap draws whole hosts, whose galaxies are not independent. The classifier also sees each
    array of `halo_masses`.
    """

    def __init__(
        self,
        true: Columns,
        hosts: np.ndarray,
        seed: int = 0,
        halo_masses: Sequence[np.ndarray] = (),
    ) -> None:
        self.true, self.seed, self._halo_masses = true, seed, halo_masses
        enough = len(np.unique(hosts[:CLASSIFIED])) >= _FEWEST_HOSTS
        self._groups = hosts if enough else np.arange(len(hosts))
        self._weights = bootstrap_weights(self._groups, np.random.default_rng(seed % 2**64))
        self._names = [name for name in DISTANCES if name in true]

    def median(self, values: np.ndarray) -> Score:
        return _score(weighted_medians(values, self._weights))

    def mean(self, values: np.ndarray) -> Score:
        """Of the finite values."""
        weights = self._weights[:, known := np.isfinite(values)]
        counts = weights.sum(axis=1)
        return _score(
            np.einsum("wr,r->w", weights, values[known]) / np.where(counts, counts, np.nan)
        )

    def mass(self, log_mass: np.ndarray, among: np.ndarray | bool = True) -> dict[str, Score]:
        """Galaxy by galaxy. Where only one of a pair has stars, it is infinitely wrong in the
        medians, and left out of the mean."""
        ours, theirs = (
            np.where(np.isnan(m), -np.inf, m) for m in (log_mass, self.true["log_mass"])
        )
        scored = among & (np.isfinite(ours) | np.isfinite(theirs))
        change = np.subtract(ours, theirs, out=np.full(len(ours), np.nan), where=scored)
        return {
            "mass_error": self.median(np.abs(change)),
            "mass_bias": self.median(change),
            "mass_mean_bias": self.mean(change),
        }

    def distance(self, galaxies: Columns, name: str) -> Score:
        return _score(distances(self.true[name], galaxies[name], self._weights, self._weights))

    def _classified(self, galaxies: Columns, rows: slice) -> np.ndarray:
        masses = (each[rows] for each in self._halo_masses)
        return np.column_stack([*masses, classifier_inputs(galaxies, rows)])

    def __call__(self, galaxies: Columns) -> dict[str, Any]:
        rows = slice(CLASSIFIED)
        tables = (self._classified(each, rows) for each in (self.true, galaxies))
        return {
            **self.mass(galaxies["log_mass"]),
            "distances": {name: self.distance(galaxies, name) for name in self._names},
            "auc": classifier_auc(next(tables), next(tables), self._groups[rows], self.seed),
        }

    @cached_property
    def noise_floor(self) -> dict[str, Any]:
        """What a second, independent set of as many true galaxies would score.

        Distances are the mean and spread over random halvings, scaled from half the size to all.
        """
        count, random = len(self._groups), np.random.default_rng(self.seed % 2**64)
        halves = random.permuted(np.tile(np.arange(count) % 2 == 0, (RESAMPLES, 1)), axis=1)
        floors = {}
        for name in self._names:
            found = np.array(distances(self.true[name], self.true[name], halves, ~halves)) / 2**0.5
            found = found[np.isfinite(found)]
            floors[name] = _score([found.mean() if len(found) else np.nan, *found])
        size = min(count // 2, CLASSIFIED)
        first, second = (self._classified(self.true, slice(n, n + size)) for n in (0, size))
        return {
            "distances": floors,
            "auc": classifier_auc(first, second, np.arange(size), self.seed),
        }
