"""Many piecewise-linear functions, applied to the columns of a table by one compiled loop.

A guide table takes each argument to its segment, or to one just before it, with no search.
"""

from dataclasses import dataclass

import numpy as np

_BUCKETS = 512


@dataclass(frozen=True)
class Segments:
    """One rising function. A segment runs from its start up to the next one's."""

    starts: np.ndarray
    values: np.ndarray
    """At the starts."""
    slopes: np.ndarray
    high: float
    """Arguments are clipped to lie between the first start and this."""


@dataclass(frozen=True)
class Mapped:
    values: np.ndarray
    """(row, column); 0 where the argument was NaN."""
    clipped: np.ndarray
    """Whether any of the row's arguments was clipped."""
    missing: np.ndarray
    """The number of NaN arguments in each column."""


def _key(x: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """A cheap stand-in for asinh(x / knee): the bits of a float rise as its logarithm."""
    size = (np.abs(x) + knee).view(np.int32) - knee.view(np.int32)
    return np.copysign(size.astype(np.float32), x)


def _guide(points: np.ndarray) -> tuple[np.ndarray, tuple[float, float, float]]:
    """Each bucket's first possible segment, and the knee, first key and scale of the buckets."""
    sizes = np.sort(np.abs(points))
    knees = np.maximum(sizes[[len(sizes) // 20, len(sizes) // 2, -1]], np.float32(1e-30))[:, None]
    keys = _key(points, knees)
    scales = np.float32(_BUCKETS - 1) / np.maximum(keys[:, -1:] - keys[:, :1], np.float32(1))
    buckets = ((keys - keys[:, :1]) * scales).astype(np.int32)
    best = np.argmin((np.diff(buckets) == 0).sum(axis=1))  # the fewest segments share a bucket
    first = np.searchsorted(buckets[best, :-1], np.arange(_BUCKETS)) - 1
    return np.maximum(first, 0), (knees[best, 0], keys[best, 0], scales[best, 0])


class ColumnFunctions:
    """`functions[function_of_column[c]]` for each column c."""

    def __init__(self, functions: list[Segments], function_of_column: np.ndarray) -> None:
        lines, guides, limits, first_line = [], [], [], 0
        for function in functions:
            starts, high = function.starts.astype(np.float32), np.float32(function.high)
            guide, bucketing = _guide(np.append(starts, high))
            ends = np.append(starts[1:], np.inf)
            lines.append(np.column_stack([ends, starts, function.values, function.slopes]))
            guides.append(4 * (first_line + guide))
            limits.append((starts[0], high, *bucketing))
            first_line += len(starts)
        self._lines = np.vstack(lines).astype(np.float32).ravel()
        self._guide = np.concatenate(guides).astype(np.uint32)
        self._limits = np.array(limits, np.float32)[function_of_column].T.copy()
        self._first_bucket = (function_of_column * _BUCKETS).astype(np.int32)

    def __call__(
        self, table: np.ndarray, rows: np.ndarray | None = None, columns: np.ndarray | None = None
    ) -> Mapped:
        """Map `table[rows][:, columns]`. A column numbered -1 is all NaN."""
        from galscale.model.piecewise_kernel import evaluate  # a driver need not load numba

        table, width = np.require(table, np.float32, ["C", "W"]), len(self._first_bucket)
        rows = np.arange(len(table)) if rows is None else rows
        columns = np.arange(table.shape[1]) if columns is None else columns
        if len(columns) != width or columns.max() >= table.shape[1]:
            raise ValueError(f"Expected {width} columns; got a table of {table.shape}.")
        mapped = Mapped(
            np.empty((len(rows), width), np.float32),
            np.empty(len(rows), np.bool_),
            np.zeros(width, np.int32),
        )
        evaluate(
            table,
            rows,
            np.maximum(columns, 0).astype(np.uint32),
            np.where(columns < 0, np.nan, 0).astype(np.float32),
            self._limits,
            self._first_bucket,
            self._guide,
            self._lines,
            np.empty(width, np.float32),
            np.empty(width, np.uint32),
            mapped.values,
            mapped.clipped,
            mapped.missing,
        )
        return mapped
