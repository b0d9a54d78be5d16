"""Restoring the training set's spread in each mass bin (corrections paper, eq. 9)."""

from dataclasses import dataclass

import numpy as np

MASS_BINS = 16
_FEWEST_GALAXIES = 10
_LEAST_SPREAD = 1e-5  # of the mean; anything less is float32 rounding


def power_sums(histories: np.ndarray, mass_bin: np.ndarray) -> np.ndarray:
    """Σ1, Σh and Σh²: (3, mass bin, history, time). Blocks add up, and bin -1 is left out."""
    sums = np.zeros((3, MASS_BINS, *histories.shape[1:]))
    for number in range(MASS_BINS):
        members = histories[mass_bin == number].astype(float)
        sums[0, number], sums[1, number] = len(members), members.sum(axis=0)
        sums[2, number] = np.einsum("hkt,hkt->kt", members, members)
    return sums


@dataclass(frozen=True)
class Moments:
    count: np.ndarray
    """(mass bin)."""
    mean: np.ndarray
    """(mass bin, history, time)."""
    deviation: np.ndarray

    @classmethod
    def from_sums(cls, sums: np.ndarray) -> "Moments":
        mean, square = sums[1:] / np.maximum(sums[0], 1)
        count = sums[0, ..., 0, 0].astype(np.int64)
        return cls(count, mean, np.sqrt(np.maximum(square - mean**2, 0)))

    @classmethod
    def of(cls, histories: np.ndarray, mass_bin: np.ndarray) -> "Moments":
        return cls.from_sums(power_sums(histories, mass_bin))


def normalise(
    modified: np.ndarray,
    mass_bin: np.ndarray,
    quenched: np.ndarray,
    catalogue: Moments,
    training_count: np.ndarray,
    training_deviation: np.ndarray,
) -> np.ndarray:
    """Scale histories (halo, history, time) about the catalogue's mean to the training spread."""
    enough = np.minimum(catalogue.count, training_count) >= _FEWEST_GALAXIES
    usable = enough[:, None, None] & (catalogue.deviation > _LEAST_SPREAD * catalogue.mean)
    wanted = training_deviation[:, : modified.shape[1]]
    scale = np.divide(wanted, catalogue.deviation, out=np.ones_like(wanted), where=usable)
    # One more bin, which changes nothing, serves the galaxies in bin -1.
    padding = ((0, 1), (0, 0), (0, 0))
    stretch = np.pad(scale - 1, padding).astype(np.float32)[mass_bin]
    normalised = modified - np.pad(catalogue.mean, padding).astype(np.float32)[mass_bin]
    normalised *= stretch
    normalised += modified
    np.copyto(normalised, modified, where=(normalised < 0) | quenched[:, None])
    return normalised
