"""Loops over every row of merger trees. NumPy would take several passes for each."""

import numpy as np
from numba import njit, uint64


@njit(cache=True, nogil=True)
def add_offsets(links: np.ndarray, lengths: np.ndarray, lowest: int) -> bool:
    """Add its tree's first row to each link that is not -1. Returns whether all were inside."""
    start, outside = 0, False
    for length in lengths:
        tree = links[start : start + length]
        for row in range(len(tree)):
            outside |= (tree[row] < lowest) | (tree[row] >= length)
            tree[row] += start if tree[row] >= 0 else 0
        start += length
    return not outside


@njit(cache=True, nogil=True)
def are_earlier(snapshot: np.ndarray, progenitor: np.ndarray) -> bool:
    """Whether every progenitor is a row of an earlier snapshot."""
    for row in range(len(snapshot)):
        link = progenitor[row]
        if link >= len(snapshot) or (link >= 0 and snapshot[link] >= snapshot[row]):
            return False
    return True


@njit(cache=True, nogil=True)
def sort_rows(snapshot: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort: snapshot s gets `order[starts[s] : starts[s + 1]]`."""
    for row in range(len(snapshot)):
        starts[uint64(snapshot[row] + 2)] += 1  # unsigned, to spare the test for negative ones
    for number in range(2, len(starts)):
        starts[number] += starts[number - 1]
    for row in range(len(snapshot)):
        slot = uint64(snapshot[row] + 1)
        place = starts[slot]
        order[uint64(place)], starts[slot] = row, place + 1


@njit(cache=True, nogil=True)
def fill_peaks(
    roots: np.ndarray, progenitor: np.ndarray, values: np.ndarray, peaks: np.ndarray
) -> None:
    for branch in range(len(roots)):
        row, peak = roots[branch], -np.inf
        while row >= 0:
            peak = values[row] if values[row] > peak else peak
            row = progenitor[row]
        peaks[branch] = peak


@njit(cache=True, nogil=True)
def fill_rows(
    roots: np.ndarray, progenitor: np.ndarray, snapshot: np.ndarray, table: np.ndarray
) -> None:
    for branch in range(len(roots)):
        row = roots[branch]
        while row >= 0:
            table[branch, snapshot[row]] = row
            row = progenitor[row]


@njit(cache=True, nogil=True)
def fill_along(values: np.ndarray, rows: np.ndarray, absent: np.ndarray, out: np.ndarray) -> bool:
    """`take` of rows of words, with `absent` for -1. Returns whether `values` has them all."""
    for place in range(len(rows)):
        row = rows[place]
        if row >= len(values):
            return False
        for word in range(len(absent)):
            out[place, word] = values[row, word] if row >= 0 else absent[word]
    return True
