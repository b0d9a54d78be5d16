"""Random numbers that depend on a halo's id, and not on its row, block or worker."""

import zlib
from typing import Any

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(state: Any) -> Any:
    """One step of SplitMix64."""
    state = state + _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def keyed_bits(ids: np.ndarray, purpose: str, *keys: int) -> np.ndarray:
    """64 bits per id, independent between purposes and between keys (seeds)."""
    state = np.array([zlib.crc32(purpose.encode())], np.uint64)
    for key in keys:
        state = mix(mix(state) ^ np.uint64(int(key) % 2**64))
    return mix(mix(np.asarray(ids).astype(np.uint64)) ^ state)


def keyed_uniform(ids: np.ndarray, purpose: str, *keys: int) -> np.ndarray:
    """The same as one number in [0, 1) per id."""
    return (keyed_bits(ids, purpose, *keys) >> np.uint64(11)) * 2.0**-53
