"""What few particles do to a halo finder's masses and sizes, measured from two boxes' centrals.

At one mass, the coarser box's histories jitter more, its haloes look larger, and its centrals keep
the mass of the subhaloes that it cannot resolve. Nothing is assumed about how much.
"""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.randomness import keyed_uniform

MASS, HOST, RADIUS, VMAX = (
    "subhalo_mass_history",
    "host_mass_history",
    "half_mass_radius_history",
    "circular_velocity",
)

_LOG_EDGES = np.arange(6, 17, 0.2)
_LOG_CENTRES = _LOG_EDGES[:-1] + 0.1
_FEWEST_VALUES = 300
_LONG_LAG = 4  # bins; a finder's noise has forgotten itself by then
_MAD_TO_SIGMA = 1.4826


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(values, out=np.full(values.shape, np.nan, np.float32), where=values > 0)


def _by_mass(values: np.ndarray, ln_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median and the robust variance in each mass bin; NaN where there are few values."""
    known = np.isfinite(values + ln_mass)
    values, bins = values[known], np.digitize(ln_mass[known] / np.log(10), _LOG_EDGES[1:-1])
    median, variance = np.full((2, len(_LOG_CENTRES)), np.nan)
    for number in np.flatnonzero(np.bincount(bins) >= _FEWEST_VALUES):
        median[number] = np.median(some := values[bins == number])
        variance[number] = (_MAD_TO_SIGMA * np.median(np.abs(some - median[number]))) ** 2
    return median, variance


def _statistics(centrals: Columns) -> Columns:
    """Of the later two thirds of the bins, in which growth is slow enough to show the noise."""
    logs = {name: _logarithm(v[:, v.shape[1] // 3 :]) for name, v in centrals.items()}
    mass, found = logs[MASS], {}
    for lag in (1, _LONG_LAG):
        middle, ends = mass[:, lag:-lag], mass[:, : -2 * lag] + mass[:, 2 * lag :]
        found[f"jitter {lag}"] = _by_mass(middle - ends / 2, (middle + ends) / 3)[1]
    if HOST in logs:
        found[MASS] = _by_mass(mass - logs[HOST], logs[HOST])[0]
    for name in logs.keys() & {RADIUS, VMAX}:
        found[name] = _by_mass(logs[name] - mass / 3, mass)[0]
    return found


@dataclass(frozen=True)
class Response:
    """Curves against mass, each as its log10 masses and its values. One that is absent is 0."""

    curves: dict[str, list[list[float]]]
    """`noise` (σ of ln M), its `memory` from one bin to the next, and histories' offsets in ln."""

    @classmethod
    def between(cls, fine: Columns, coarse: Columns) -> "Response":
        """From the histories of each box's centrals."""
        ours, theirs = _statistics(fine), _statistics(coarse)
        curves = {name: theirs[name] - ours[name] for name in ours if name in theirs}
        # Noise of variance σ² and memory ρ gives a jitter of σ² (3 - 4 ρ^lag + ρ^(2 lag)) / 2.
        variance = np.maximum(curves.pop(f"jitter {_LONG_LAG}") / 1.5, 0)
        quick = np.clip(curves.pop("jitter 1") / np.maximum(variance, 1e-12), 0, 1.5)
        curves |= {"noise": np.sqrt(variance), "memory": 2 - np.sqrt(1 + 2 * quick)}
        return cls(
            {
                name: np.round([_LOG_CENTRES[known], values[known]], 4).tolist()
                for name, values in sorted(curves.items())
                if (known := np.isfinite(values)).any()
            }
        )

    def __call__(self, halos: Columns, seed: int) -> Columns:
        """Those of the histories that `halos` has, as the coarser box would have measured them."""
        from scipy.special import ndtri

        log_mass = np.log10(np.maximum(halos[MASS], 1))
        central = halos["is_central"][:, None]

        def curve(name: str) -> np.ndarray:
            masses, values = self.curves.get(name, ([0], [0]))
            return np.interp(log_mass, masses, values).astype(np.float32)

        memory, noise = curve("memory"), np.empty_like(log_mass)
        for time in range(noise.shape[1]):
            uniform = keyed_uniform(halos["halo_id"], "finder noise", seed, time)
            noise[:, time] = ndtri(np.maximum(uniform, 1e-12))
            if time:
                kept = memory[:, time]
                noise[:, time] = kept * noise[:, time - 1] + np.sqrt(1 - kept**2) * noise[:, time]
        noise *= curve("noise")
        gained = noise + central * curve(MASS)
        # A halo that seems heavier also seems larger, as the offsets are taken at a fixed mass.
        changes = {MASS: gained, HOST: central * noise}
        changes |= {name: gained / 3 + curve(name) for name in (RADIUS, VMAX)}
        return {name: halos[name] * np.exp(by) for name, by in changes.items() if name in halos}
