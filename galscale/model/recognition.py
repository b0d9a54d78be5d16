"""Knowing a training galaxy again by its history."""

import numpy as np

_FEWEST_BINS = 5  # with stars; simpler histories recur by chance
_ROUNDED_BITS = 12


def fingerprints(sfr_history: np.ndarray) -> np.ndarray:
    """A hash of each history that rounding seldom changes, or 0 for one too simple to tell."""
    bits = sfr_history.astype(np.float32).view(np.uint32) >> _ROUNDED_BITS
    factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
    distinctive = np.count_nonzero(sfr_history, axis=1) >= min(_FEWEST_BINS, bits.shape[1])
    return (bits @ factors) * distinctive
