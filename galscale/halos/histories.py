"""Moving histories from a source's snapshots to the ends of the time bins."""

from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError
from galscale.timegrid import SAME_EPOCH, TimeGrid

# Text formats round scale factors to five decimals.
_SAME_SNAPSHOT = 2e-4


@dataclass(frozen=True)
class Sampling:
    """Where the end of each bin lies among a source's snapshots."""

    grid: TimeGrid
    scale_factors: np.ndarray
    ages: np.ndarray
    before: np.ndarray
    """For each bin, the last snapshot at or before its end; -1 if there is none."""
    after: np.ndarray
    nearest: np.ndarray

    @classmethod
    def between(cls, scale_factors: tuple[float, ...], grid: TimeGrid) -> "Sampling":
        snapshots, ends = np.array(scale_factors), np.array(grid.scale_factors[1:])
        if abs(snapshots[-1] / ends[-1] - 1) >= SAME_EPOCH:
            raise GalscaleError(
                f"The source's last snapshot is at z = {1 / snapshots[-1] - 1:.3f}, and the time "
                f"grid ends at z = {1 / ends[-1] - 1:.3f}. They must end together: a catalogue "
                "at another epoch needs histories, and a model, for that epoch."
            )
        ends[-1] = snapshots[-1]
        before = np.searchsorted(snapshots, ends * (1 + _SAME_SNAPSHOT)) - 1
        after = np.searchsorted(snapshots, ends * (1 - _SAME_SNAPSHOT))
        after = np.clip(after, before, len(snapshots) - 1)
        ages = grid.cosmology.age(snapshots)
        nearest = np.abs(ages - grid.cosmology.age(ends)[:, None]).argmin(axis=1)
        return cls(grid, snapshots, ages, before, after, nearest)

    def brackets(self, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each halo's own snapshots on either side of each bin's end: (halo, time).

        The earlier is -1 before the halo's first, and the later repeats it after the last.
        """
        count = present.shape[1]
        numbers = np.arange(count, dtype=np.int16)
        latest = np.maximum.accumulate(np.where(present, numbers, -1), axis=1)
        soonest = np.minimum.accumulate(np.where(present, numbers, count)[:, ::-1], axis=1)
        earlier = np.where(self.before >= 0, latest[:, self.before], -1)
        later = soonest[:, count - 1 - self.after]
        return earlier, np.where(later == count, earlier, later)

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Positive values, linear in their logarithm and across gaps; NaN before the first."""
        earlier, later = self.brackets(values > 0)
        history = np.take_along_axis(values, earlier, axis=1)
        history[earlier < 0] = np.nan
        halo, time = np.nonzero((earlier >= 0) & (earlier != later))
        earlier, later = earlier[halo, time], later[halo, time]
        span = self.ages[later] - self.ages[earlier]
        weight = ((self.grid.edges[1:][time] - self.ages[earlier]) / span).astype(np.float32)
        history[halo, time] *= (values[halo, later] / history[halo, time]) ** weight
        return history

    def nearest_present(self, present: np.ndarray) -> np.ndarray:
        """Each halo's own snapshot nearest to each bin's end, or -1 before its first."""
        earlier, later = self.brackets(present)
        ends = self.grid.edges[1:]
        closer = np.abs(self.ages[later] - ends) < np.abs(self.ages[earlier] - ends)
        return np.where(closer & (earlier >= 0), later, earlier)


def fill_starless_bins(metallicity: np.ndarray, sfr: np.ndarray) -> np.ndarray:
    """Give bins without stars the nearest earlier metallicity, or else the first; 0 if none."""
    known = (sfr > 0) & ~np.isnan(metallicity)
    source = np.where(known, np.arange(sfr.shape[1]), known.argmax(axis=1)[:, None])
    filled = np.take_along_axis(metallicity, np.maximum.accumulate(source, axis=1), axis=1)
    return np.where(known.any(axis=1)[:, None], filled, 0)
