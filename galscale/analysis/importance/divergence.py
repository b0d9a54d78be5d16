"""Relations with halo mass, and Ξ between two (Chittenden & Tojeiro 2023, §6.2, eq. 29)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from galscale.analysis.arithmetic import log10
from galscale.columns import Columns

MASS_BINS = 80
LOWEST_XI = -2.0
STATISTICS = ("scatter", "median")
_FEWEST_IN_BIN = 3
_PERCENTILES = (15, 50, 85)  # those of the paper's error bars
_MIDDLE_MASSES = (50, 75)  # percentiles
_DENSITY_BINS = 90

Runs = Mapping[int, Columns]
"""What was measured of each run, by its number."""


def mass_bins(log_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges, and each galaxy's bin."""
    edges = np.linspace(log_mass.min(), log_mass.max(), MASS_BINS + 1)
    return edges, np.digitize(log_mass, edges[1:-1])


def relation(values: np.ndarray, bins: np.ndarray) -> Columns:
    """The median and the scatter in each bin; NaN in one with too few galaxies."""
    known, table = np.isfinite(values), np.full((MASS_BINS, len(_PERCENTILES)), np.nan)
    values, bins = values[known], bins[known]
    for number in np.flatnonzero(np.bincount(bins) >= _FEWEST_IN_BIN):
        table[number] = np.percentile(values[bins == number], _PERCENTILES)
    low, median, high = table.T
    return {"median": median, "scatter": (high - low) / 2}


def xi(shuffled: np.ndarray, fiducial: np.ndarray, occupancy: np.ndarray) -> float:
    """Eq. 29. It is `LOWEST_XI` if every bin is dropped as lower, and NaN if none can be used."""
    usable = np.isfinite(shuffled) & np.isfinite(fiducial) & (fiducial != 0) & (occupancy > 0)
    with np.errstate(divide="ignore"):
        local = np.log10(np.abs(1 - shuffled[usable] / fiducial[usable]))
    if not (kept := local >= LOWEST_XI).any():
        return LOWEST_XI if usable.any() else np.nan
    return float(np.average(local[kept], weights=occupancy[usable][kept]))


def middle_masses(log_mass: np.ndarray) -> np.ndarray:
    """The limits of the mass bin whose distributions are compared."""
    return np.percentile(log_mass, _MIDDLE_MASSES)


def _distribution(values: np.ndarray, true: np.ndarray) -> Columns:
    """A smoothed density, on a grid that the true values set."""
    from scipy.ndimage import gaussian_filter1d

    true, values = true[np.isfinite(true)], values[np.isfinite(values)]
    low, high = np.percentile(true, [1, 99]) if len(true) else (np.nan, np.nan)
    margin = 0.4 * (high - low) + 0.01
    edges = np.linspace(low - margin, high + margin, _DENSITY_BINS + 1)
    counts = np.diff(np.searchsorted(np.sort(values), edges))
    density = counts / max(len(values), 1) / np.diff(edges)
    grid = (edges[1:] + edges[:-1]) / 2
    # Scott's rule, in bins. The true values fill about half of the grid, with some 5σ.
    smoothing = max(_DENSITY_BINS / 9 * max(len(true), 1) ** -0.2, 1)
    return {"grid": grid, "density": gaussian_filter1d(density, smoothing)}


def median_error(values: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Over the galaxies that have a true value. A missing prediction is infinitely wrong."""
    errors = np.nan_to_num(np.abs(values - true)[np.isfinite(true)], nan=np.inf)
    return np.asarray(np.median(errors) if len(errors) else np.nan)


def measure_relations(estimated: Columns, true: Columns, log_mass: np.ndarray) -> Columns:
    """All that the report needs of one run's held-out galaxies, as "quantity.measure"."""
    bins, measured = mass_bins(log_mass)[1], Columns()
    low, high = middle_masses(log_mass)
    middle = (log_mass >= low) & (log_mass <= high)
    for name in true:
        values, truth = log10(estimated[name]), log10(true[name])
        found = relation(values, bins) | _distribution(values[middle], truth[middle])
        found["error"] = median_error(values, truth)
        measured |= {f"{name}.{measure}": each for measure, each in found.items()}
    return measured


def median_over(runs: Runs, key: str, without: int | None = None) -> np.ndarray:
    """Of the runs that have a value. Run `without` is left out, unless it is the only one."""
    chosen = [run[key] for number, run in runs.items() if number != without or len(runs) == 1]
    return np.ma.median(np.ma.masked_invalid(chosen), axis=0).filled(np.nan)


def spread(values: list[float]) -> dict[str, Any]:
    known = [value for value in values if np.isfinite(value)]
    low, median, high = np.percentile(known or [np.nan], [25, 50, 75])
    return {"runs": values, "median": median, "quartiles": [low, high]}


def compare(runs: Runs, unshuffled: Runs, quantity: str, occupancy: np.ndarray) -> dict[str, Any]:
    """Ξ of each run against the median of the unshuffled runs, and its error against the truth.

    The unshuffled run of the same number, which had the same first weights, is left out of that
    median. So a group that does not matter is measured exactly as the unshuffled runs are.
    """
    found = {}
    for statistic in STATISTICS:
        key = f"{quantity}.{statistic}"
        values = [
            xi(run[key], median_over(unshuffled, key, n), occupancy) for n, run in runs.items()
        ]
        found[f"xi_{statistic}"] = spread(values)
    return found | {"error": spread([float(run[f"{quantity}.error"]) for run in runs.values()])}


def stands_out(group: dict[str, Any], floor: dict[str, Any]) -> bool:
    """Whether the lower quartile of one `spread` is above every run of another."""
    return all(group["quartiles"][0] > value for value in floor["runs"])
