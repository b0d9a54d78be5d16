"""Turning the descendant ids of whole trees into main branches."""

import numpy as np
from numba import njit

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.consistent.joins import MIXER

_FAULTS = (
    "appears twice in its tree",
    "has a descendant that is not in its tree",
    "is not earlier than its descendant",
    "is one of two main progenitors (mmp?) of its descendant",
    "does not have as many progenitors as its num_prog says",
    "has progenitors, but no main one (mmp?)",
)
_TWICE, _NO_DESCENDANT, _NOT_EARLIER, _TWO_MAIN, _MISCOUNTED, _NO_MAIN = range(len(_FAULTS))


def main_progenitors(rows: Columns, name: str) -> np.ndarray:
    """The row of each row's main progenitor, or -1."""
    progenitor = np.full(len(rows["id"]), -1, np.int32)
    bounds = np.union1d(np.flatnonzero(rows["desc_id"] < 0), [0, len(progenitor)])
    row, fault = _link(
        bounds,
        rows["id"],
        rows["desc_id"],
        rows["scale"],
        rows["mmp"],
        rows["num_prog"],
        progenitor,
    )
    if row >= 0:
        raise GalscaleError(
            f"{name} is truncated or damaged: halo {rows['id'][row]} {_FAULTS[fault]}. "
            "Copy it again."
        )
    return progenitor


@njit(cache=True)
def walk(final: np.ndarray, progenitor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The main branches of the rows `final`, all of one snapshot, end to end.

    Returns the branch and the row of each step, and the first step of each branch.
    """
    branches, rows = np.empty(len(progenitor), np.int32), np.empty(len(progenitor), np.int64)
    first, count = np.empty(len(final), np.int64), 0
    for branch, row in enumerate(final):
        first[branch] = count
        while row >= 0:
            branches[count], rows[count] = branch, row
            row, count = progenitor[row], count + 1
    return branches[:count], rows[:count], first


@njit(cache=True, inline="always")
def _slot(table: np.ndarray, mask: int, ids: np.ndarray, wanted: int) -> int:
    """Where a hash table of rows has the id `wanted`, or else would have it."""
    slot = np.int64(np.uint64(wanted) * MIXER >> np.uint64(32)) & mask
    while table[slot] >= 0 and ids[table[slot]] != wanted:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@njit(cache=True)
def _link(
    bounds: np.ndarray,
    ids: np.ndarray,
    descendant_ids: np.ndarray,
    scale: np.ndarray,
    is_main: np.ndarray,
    claimed: np.ndarray,
    progenitor: np.ndarray,
) -> tuple[int, int]:
    # A table for each tree in turn stays in the processor's cache.
    table, counted = np.empty(8 * len(ids), np.int32), np.zeros(len(ids), np.int32)
    for tree in range(len(bounds) - 1):
        start, stop, mask = bounds[tree], bounds[tree + 1], 3
        while mask < 3 * (stop - start):
            mask = 2 * mask + 1
        table[: mask + 1] = -1
        for row in range(start, stop):
            slot = _slot(table, mask, ids, ids[row])
            if table[slot] >= 0:
                return row, _TWICE
            table[slot] = row
        for row in range(start + (descendant_ids[start] < 0), stop):
            descendant = table[_slot(table, mask, ids, descendant_ids[row])]
            if descendant < 0:
                return row, _NO_DESCENDANT
            if scale[row] >= scale[descendant]:  # which also rules out cycles
                return row, _NOT_EARLIER
            counted[descendant] += 1
            if is_main[row]:
                if progenitor[descendant] >= 0:
                    return row, _TWO_MAIN
                progenitor[descendant] = row
        for row in range(start, stop):
            if counted[row] != claimed[row]:
                return row, _MISCOUNTED
            if counted[row] and progenitor[row] < 0:
                return row, _NO_MAIN
    return -1, 0
