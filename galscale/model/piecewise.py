"""Many piecewise-linear functions, applied to the columns of a table by one compiled loop."""

from dataclasses import dataclass

import numba
import numpy as np


@dataclass(frozen=True)
class Segments:
    """One rising function. A segment runs from its start up to the next one's."""

    starts: np.ndarray
    values: np.ndarray
    """At the starts."""
    slopes: np.ndarray
    low: float
    high: float
    """Arguments outside low to high are clipped."""


@dataclass(frozen=True)
class Mapped:
    values: np.ndarray
    """(row, column); 0 where the argument was NaN."""
    clipped: np.ndarray
    """Whether any of the row's arguments was clipped."""
    missing: np.ndarray
    """The number of NaN arguments in each column."""


class ColumnFunctions:
    """`functions[function_of_column[c]]` for each column c."""

    def __init__(self, functions: list[Segments], function_of_column: np.ndarray) -> None:
        # Equal lengths that are a power of two let every search take the same steps.
        self._length = 1 << (max(len(f.starts) for f in functions) - 1).bit_length()
        self._starts = np.full(len(functions) * self._length, np.inf, np.float32)
        self._lines = np.zeros((len(self._starts), 2), np.float32)
        for number, function in enumerate(functions):
            place = slice(number * self._length, number * self._length + len(function.starts))
            self._starts[place] = function.starts
            self._lines[place, 0], self._lines[place, 1] = function.values, function.slopes
        self._first = (function_of_column * self._length).astype(np.uint32)
        limits = np.array([(f.low, f.high) for f in functions], np.float32)[function_of_column]
        self._low, self._high = limits.T.copy()

    def __call__(
        self, table: np.ndarray, rows: np.ndarray | None = None, columns: np.ndarray | None = None
    ) -> Mapped:
        """Map `table[rows][:, columns]`. A column numbered -1 is all NaN."""
        table = np.require(table, np.float32, ["C", "W"])
        rows = np.arange(len(table)) if rows is None else rows
        if columns is None:
            columns = np.arange(table.shape[1])
        if len(columns) != len(self._first) or columns.max() >= table.shape[1]:
            raise ValueError(f"Expected {len(self._first)} columns; got a table of {table.shape}.")
        mapped = Mapped(
            np.empty((len(rows), len(columns)), np.float32),
            np.empty(len(rows), np.bool_),
            np.zeros(len(columns), np.int64),
        )
        _evaluate(
            table,
            rows,
            np.maximum(columns, 0).astype(np.uint32),
            np.where(columns < 0, np.nan, 0).astype(np.float32),
            self._low,
            self._high,
            self._first,
            self._length,
            self._starts,
            self._lines,
            np.empty(len(columns), np.uint32),
            mapped.values,
            mapped.clipped,
            mapped.missing,
        )
        return mapped


@numba.njit(cache=True, nogil=True)
def _evaluate(
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    absent: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    first: np.ndarray,
    length: int,
    starts: np.ndarray,
    lines: np.ndarray,
    segment: np.ndarray,
    values: np.ndarray,
    clipped: np.ndarray,
    missing: np.ndarray,
) -> None:
    width = len(columns)
    for row in range(len(rows)):
        source, x = table[rows[row]], values[row]
        for c in range(width):
            x[c] = source[columns[c]] + absent[c]
        outside = False
        for c in range(width):
            value = x[c]
            outside |= (value < low[c]) | (value > high[c])
            missing[c] += value != value
            value = low[c] if value < low[c] else value
            x[c] = high[c] if value > high[c] else value
            segment[c] = first[c]
        clipped[row] = outside
        # All columns bisect in step: no branches to mispredict, and no load waits for another.
        step = np.uint32(length >> 1)
        while step:
            for c in range(width):
                probe = np.uint32(segment[c] + step)
                segment[c] = np.uint32(segment[c] + step * np.uint32(starts[probe] <= x[c]))
            step = np.uint32(step >> 1)
        for c in range(width):
            s = segment[c]
            value = lines[s, 0] + lines[s, 1] * (x[c] - starts[s])
            x[c] = value if value == value else np.float32(0)
