"""What the generative networks are told of a halo, as one row of numbers."""

from dataclasses import dataclass, replace

import numpy as np

from galscale.columns import Columns
from galscale.model.inputs import Encoded, Encoder, Labels

GROWTH_SOURCES = ("subhalo_accretion_rate", "host_accretion_rate")
# There are hundreds of these scores. Shrunk, they cost more under the penalty than masses do.
_TEMPORAL_GAIN = np.float32(0.3)
_LEAST_GROWTH, _MOST_GROWTH = np.float32(0.003), np.float32(2)


@dataclass(frozen=True)
class GrowthEncoder(Encoder):
    """One galaxy type's view of the features of both. It adds masses, which scores would warp."""

    used: list[str]
    """The features of this type. It sees the others as missing."""
    widths: np.ndarray
    """Of the time bins, in Gyr."""
    log_peak: np.ndarray
    """The mean, deviation, least and greatest in training."""

    @classmethod
    def of(
        cls, shared: Encoder, used: list[str], edges: np.ndarray, peak_mass: np.ndarray
    ) -> "GrowthEncoder":
        logs = np.log(peak_mass, dtype=float)
        log_peak = np.array([logs.mean(), logs.std() or 1, logs.min(), logs.max()], np.float32)
        return cls(shared.labels, shared.transforms, used, np.diff(edges), log_peak)

    @property
    def growth_source(self) -> str | None:
        return next((name for name in GROWTH_SOURCES if name in self.used), None)

    def __call__(self, cubes: Columns, stored: Labels, rows: np.ndarray) -> Encoded:
        """With `growth` (halo, time), `basics` (halo, 2) and `peak_mass` among the inputs."""
        seen = {c: [n if n in self.used else "" for n in names] for c, names in stored.items()}
        encoded, peak = super().__call__(cubes, seen, rows), cubes["peak_mass"][rows]
        if not (valid := np.isfinite(peak) & (peak > 0)).all():
            peak = np.where(valid, peak, np.float32(1))  # which leaves it without stars
        mean, deviation, least, greatest = self.log_peak
        size = (np.clip(np.log(peak), least, greatest) - mean) / deviation
        added = {
            "growth": self._growth(cubes, stored, rows, peak),
            "basics": np.column_stack([size, cubes["is_central"][rows]]),
            "peak_mass": peak,
        }
        return replace(encoded, inputs=encoded.inputs | added)

    def _growth(
        self, cubes: Columns, stored: Labels, rows: np.ndarray, peak: np.ndarray
    ) -> np.ndarray:
        """The logarithm of the mass at each bin's end over the peak mass, scaled."""
        if (source := self.growth_source) is None:
            return np.zeros((len(rows), len(self.widths)), np.float32)
        rates = cubes["temporal"][rows, :, stored["temporal"].index(source)]
        mass = np.cumsum(np.where(np.isfinite(rates), rates, 0) * self.widths, axis=1)
        share = np.clip(mass / peak[:, None], 0, _MOST_GROWTH).astype(np.float32)
        return (np.log(share + _LEAST_GROWTH) + 1) / 2


def halo_rows(inputs: Columns) -> np.ndarray:
    """A spare number; for each bin its scores and then its growth; and the static inputs.

    So a bin's numbers and the growth of the bin before lie side by side.
    """
    growth, scores = inputs["growth"], inputs.get("temporal")
    count, bins = growth.shape
    static = np.hstack([inputs[name] for name in ("static", "basics") if name in inputs])
    end = 1 + bins * per_bin(inputs)
    table = np.empty((count, end + static.shape[1]), np.float32)
    table[:, 0], table[:, end:] = growth[:, 0], static
    by_bin = table[:, 1:end].reshape(count, bins, per_bin(inputs))
    by_bin[..., -1] = growth
    if scores is not None:
        np.multiply(scores, _TEMPORAL_GAIN, out=by_bin[..., :-1])
    return table


def per_bin(inputs: Columns) -> int:
    return 1 + (inputs["temporal"].shape[2] if "temporal" in inputs else 0)
