"""Every coefficient against frequency, for every group and pair of histories."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from galscale.analysis.phases.coefficients import correlate, fourier_modes
from galscale.analysis.phases.decoupling import Decoupling, find_decoupling, holm_threshold
from galscale.analysis.phases.groups import GROUPS
from galscale.columns import Columns
from galscale.pipeline.targets import by_type

PAIRS = {
    "accretion_sfr": ("accretion", "sfr_history"),
    "sfr_metallicity": ("sfr_history", "metallicity_history"),
    "accretion_metallicity": ("accretion", "metallicity_history"),
}


class Key(NamedTuple):
    source: str
    """true or painted."""
    kind: str
    group: str
    pair: str
    coefficient: str


@dataclass(frozen=True)
class Curve:
    """Arrays run over the modes, and are NaN where a mode could not be measured."""

    galaxies: np.ndarray
    value: np.ndarray
    error: np.ndarray
    p_value: np.ndarray
    significant: np.ndarray
    decoupling: Decoupling


def _estimates(source: str, sample: Columns) -> Iterator[tuple[Key, np.ndarray, np.ndarray]]:
    pairs = {pair: names for pair, names in PAIRS.items() if set(names) <= sample.keys()}
    modes = {name: fourier_modes(sample[name]) for name in set().union(*pairs.values())}
    log_mass = np.log10(sample["peak_mass"], dtype=float)
    for kind, of_kind in by_type(sample):
        for group, members in zip(GROUPS, sample["members"][of_kind].T, strict=True):
            rows = of_kind[members]
            for pair, (first, second) in pairs.items():
                counts, found = correlate(modes[first][rows], modes[second][rows], log_mass[rows])
                for coefficient, estimates in found.items():
                    if np.isfinite(estimates).any():
                        yield Key(source, kind, group, pair, coefficient), counts, estimates


def measure_curves(
    samples: Mapping[str, Columns], window: float, false_alarm: float
) -> dict[Key, Curve]:
    """Those that have any mode measured. All their tests together share one `false_alarm`."""
    with threadpool_limits(1):  # on a busy machine, threads slow these small fits many times over
        found = [each for source, sample in samples.items() for each in _estimates(source, sample)]
    p_values = np.array([estimates[:, 2] for *_, estimates in found])
    threshold, curves = holm_threshold(p_values, false_alarm), {}
    for key, counts, estimates in found:
        value, error, p_value = estimates.T
        significant = p_value <= threshold
        decoupling = find_decoupling(value, error, significant, window)
        curves[key] = Curve(counts, value, error, p_value, significant, decoupling)
    return curves
