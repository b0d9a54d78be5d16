"""A galaxy as a chain of shares, which is what the generative networks give distributions of.

The first share is the part of its halo's baryons that the galaxy ever forms into stars. Then,
from the last bin back to the first, each bin takes a share of the stars that are not yet placed.
So no draw can overspend, and the mass and the present rate owe nothing to errors in other bins.
Likewise the galaxy's metallicity is drawn with its mass, and each bin's as a change from the last.

Masses here are counts of particles. `recall` and `pace` serve both training, on arrays, and the
kernel, on its vectors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.timegrid import TimeGrid, mass_per_bin

COMPONENTS = 3
NOTHING, EVERYTHING, SOME = range(3)
SHARE_OUTPUTS = 2 + 3 * COMPONENTS
"""Logits of nothing, of everything and of each bell; then their centres and log widths."""
METAL_OUTPUTS = 4 * COMPONENTS
"""Each bell's logit, centre, log width, and the slope of its centre with the stars drawn."""
LEAST_LOG_WIDTH = -5.0
BEND = 29.0
"""A bell's distribution function is σ(x √(1 + x² / BEND)). That is nearly a Gaussian's, with
closed forms both ways. A plain logistic's tails give quenched giants absurd starbursts."""
RECALLED, LINK = 9, 7

METAL_UNIT, METAL_GAIN = 0.01, 3.0
"""The networks deal in METAL_GAIN × ln(Z / METAL_UNIT)."""
_LEAST_METALLICITY = 1e-7
_FAR = 60.0
_ROUNDING = 1e-5
_COUNTABLE, _FEWEST_COUNTED = 1000, 100


@dataclass(frozen=True)
class Scales:
    particle_mass: np.ndarray
    """Msun; 1 unless all the training galaxies are made of equal particles."""
    metallicity_range: np.ndarray
    """Empty for a model without metallicities."""

    @classmethod
    def fit(cls, galaxies: Columns, edges: np.ndarray) -> "Scales":
        masses = mass_per_bin(galaxies["sfr_history"].astype(float), edges)
        limits = np.empty(0)
        if "metallicity_history" in galaxies:
            found = np.maximum(galaxies["metallicity_history"][masses > 0], _LEAST_METALLICITY)
            limits = np.array([found.min(), found.max()], float)
        return cls(np.array(_particle_mass(masses[masses > 0])), limits)

    def budget(self, peak_mass: np.ndarray, grid: TimeGrid) -> np.ndarray:
        """The baryons that came with each halo's peak dark mass."""
        baryons = grid.cosmology.baryons(peak_mass)
        return np.floor(baryons * (1 - _ROUNDING) / self.particle_mass)

    def calendar(self, edges: np.ndarray) -> np.ndarray:
        """(time, 5): two clocks, ln(age / width) for the bin and the next, and the mass unit."""
        ends, widths = edges[1:], np.diff(edges)
        columns = [
            2 * ends / ends[-1] - 1,
            np.log(ends / ends[-1]) + 1,
            np.log(ends / widths),
            np.log(ends / np.append(widths[1:], widths[-1])),
            np.full(len(ends), np.log(self.particle_mass / 1e10)),
        ]
        return np.stack(columns, axis=1).astype(np.float32)


def _particle_mass(masses: np.ndarray) -> float:
    few = masses[masses < _COUNTABLE * masses.min()]
    counts = np.round(few / few.min())
    if len(few) < _FEWEST_COUNTED or np.abs(few / few.min() - counts).max() > 0.01:
        return 1.0
    return max(float(f"{few.sum() / counts.sum():.6g}"), 1.0)  # the rest is float32's noise


def metal_level(metallicity: np.ndarray) -> np.ndarray:
    return METAL_GAIN * np.log(np.maximum(metallicity, _LEAST_METALLICITY) / METAL_UNIT)


def within(values: Any, limit: float) -> Any:
    return np.minimum(np.maximum(values, -limit), limit)


def efficiency(stars: Any, budget: Any) -> Any:
    return within(np.log((stars + 1.0) / (budget + 1.0)) * 0.5 + 1.0, 4.0)


def pace(part: Any, left: Any, log_bins: Any) -> Any:
    """A bin's rate against the mean rate up to then, as a logarithm."""
    return within(np.log((part + 1.0) / (left + 1.0)) + log_bins, 8.0) * 0.5


def recall(
    left: Any, total: Any, budget: Any, later: Any, metals: Any, day: Any
) -> tuple[Any, ...]:
    """What a step is told of the draw so far, and of its `day` in the calendar.

    `later` is the mass of the bin after it, and `metals` the last level that was drawn.
    """
    any_later, log_bins, log_unit = np.minimum(later, 1.0), day[3], day[4]
    return (
        left * 0.0 + day[0],
        left * 0.0 + day[1],
        efficiency(left, budget),
        np.log((left + 1.0) / (total + 1.0)) * 0.5,
        within((np.log(left + 1.0) + log_unit) / 3.0, 3.0),
        2.0 / (left + 1.0),
        pace(later, left, log_bins) * any_later,
        any_later,
        metals / METAL_GAIN,
    )


def _share(part: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    """Its kind, and for SOME the start and length of the logits that round to it."""
    kind = np.select([part <= 0, part >= whole], [NOTHING, EVERYTHING], SOME)
    part, rest = np.where(kind == SOME, part, 1), np.where(kind == SOME, whole - part, 1)
    start = np.log((part - 0.5) / (rest + 0.5))
    length = np.log1p(1 / (part - 0.5)) + np.log1p(1 / (rest - 0.5))
    return [kind, start - _FAR * (part == 1), length + _FAR * (part == 1) + _FAR * (rest == 1)]


def mean_metallicity(counts: np.ndarray, metallicity: np.ndarray) -> np.ndarray:
    return np.einsum("ht,ht->h", counts, metallicity) / np.maximum(counts.sum(axis=1), 1)


def chain(
    counts: np.ndarray, metals: tuple[np.ndarray, ...], budget: np.ndarray, calendar: np.ndarray
) -> Columns:
    """What the networks are told of known galaxies (halo, time), and what they should expect.

    `metals` is empty, or has the metallicities of the bins and of the galaxies. `whole` is
    (halo, LINK) and `steps` (halo, time, LINK): the share, whether that is free, the change in
    metal level, whether there is one, and what that change has a slope with.
    """
    left, later = np.cumsum(counts, axis=1), np.zeros(len(counts))
    total, formed = left[:, -1], efficiency(left[:, -1], budget)
    levels, level = map(metal_level, metals) if metals else (0 * counts, later)
    level = np.where(total > 0, level, 0)
    of_galaxy = [*_share(total, budget), later + 1, level, (total > 0) & bool(metals), formed]
    found = {"totals": np.column_stack([formed, level]), "whole": np.column_stack(of_galaxy)}
    recalled = np.empty((*counts.shape, RECALLED), np.float32)
    steps = np.empty((*counts.shape, LINK), np.float32)
    for time in reversed(range(counts.shape[1])):
        part, whole, day = counts[:, time], left[:, time], calendar[time]
        recalled[:, time] = np.column_stack(recall(whole, total, budget, later, level, day))
        enriched, free = (part > 0) & bool(metals), (whole > 0) & (time > 0)
        change = np.where(enriched, levels[:, time] - level, 0)
        expected = [*_share(part, whole), free, change, enriched, pace(part, whole, day[2])]
        steps[:, time], later, level = np.column_stack(expected), part, level + change
    found = {name: values.astype(np.float32) for name, values in found.items()}
    return found | {"recalled": recalled, "steps": steps}
