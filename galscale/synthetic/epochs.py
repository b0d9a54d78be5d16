"""Lists of moments, and noise along them. Histories in this package are float32 (time, halo)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import hyp2f1

from galscale.timegrid import PLANCK_2015, TimeGrid

GRID = TimeGrid.standard()
STEPS_PER_BIN = 4


def _linear_growth(a: np.ndarray | float) -> np.ndarray:
    return a * hyp2f1(1 / 3, 1, 11 / 6, -(a**3) * (1 / PLANCK_2015.omega_matter - 1))


@dataclass(frozen=True)
class Epochs:
    """Ascending moments. Each field is a column (time, 1), to broadcast against haloes."""

    scale_factor: np.ndarray
    age: np.ndarray
    growth: np.ndarray
    """The linear growth factor, 1 today."""

    @classmethod
    def at(cls, scale_factors: ArrayLike) -> "Epochs":
        a = np.asarray(scale_factors, float)[:, None]
        columns = a, PLANCK_2015.age(a), _linear_growth(a) / _linear_growth(1.0)
        return cls(*(column.astype(np.float32) for column in columns))

    def __len__(self) -> int:
        return len(self.age)

    def __getitem__(self, rows: slice) -> "Epochs":
        return Epochs(self.scale_factor[rows], self.age[rows], self.growth[rows])

    @property
    def duration(self) -> np.ndarray:
        """Gyr since the moment before."""
        return gains(self.age)

    def noise(self, rng: np.random.Generator, count: int, memory: ArrayLike) -> np.ndarray:
        """An Ornstein–Uhlenbeck process of unit variance, which forgets over `memory` Gyr."""
        kept = np.exp(-self.duration / np.asarray(memory, np.float32))
        kept[0] = 0
        draws = rng.standard_normal((len(self), count), np.float32)
        draws *= np.sqrt(1 - kept**2)
        return fading_sum(draws, kept)


def raised(base: np.ndarray, exponent: float) -> np.ndarray:
    """`base ** exponent`. NumPy vectorises exp and log on every CPU, but powers only on a few."""
    return np.exp(np.log(base) * exponent)


def gains(history: np.ndarray) -> np.ndarray:
    """The change over each step, from zero before the first."""
    change = history.copy()
    change[1:] -= history[:-1]
    return change


def fading_sum(additions: np.ndarray, kept: ArrayLike = 1.0) -> np.ndarray:
    """A running sum over time, of which the share `kept` lasts through each step."""
    total = additions.copy()
    for step, share in enumerate(np.broadcast_to(kept, (len(total), 1))[1:, 0].tolist(), 1):
        total[step] += share * total[step - 1]
    return total


def _subdivide(grid: TimeGrid) -> Epochs:
    places = np.arange(1, len(grid) * STEPS_PER_BIN + 1) / STEPS_PER_BIN
    ages = np.interp(places, np.arange(len(grid) + 1), grid.edges)
    return Epochs.at(grid.cosmology.scale_factor(ages))


# True histories live on these steps, whatever the snapshots are.
STEPS = _subdivide(GRID)
TODAY = float(STEPS.age[-1, 0])


def resample(history: np.ndarray, epochs: Epochs) -> np.ndarray:
    """A history on `STEPS`, interpolated linearly in time."""
    place = np.interp(epochs.age[:, 0], STEPS.age[:, 0], np.arange(len(STEPS)))
    before = np.minimum(place.astype(int), len(STEPS) - 2)
    weight = (place - before).astype(np.float32)[:, None]
    return history[before] * (1 - weight) + history[before + 1] * weight


def convert(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Look moments up in one column of `STEPS`, and give them as in another."""
    return np.interp(values, known[:, 0], wanted[:, 0]).astype(np.float32)
