"""Named arrays with one row per halo."""

from collections.abc import Sequence

import numpy as np

Columns = dict[str, np.ndarray]


def take(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def joined(pieces: Sequence[Columns]) -> Columns:
    """The rows of several sets of the same columns, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def distinct(ids: np.ndarray) -> np.ndarray:
    """`np.unique` of integers from 0 up, without its hash table, which is several times slower."""
    ordered = np.sort(ids, axis=None)
    return ordered[np.diff(ordered, prepend=-1) != 0]
