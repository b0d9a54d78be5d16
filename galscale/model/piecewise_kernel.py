"""The compiled loop of `piecewise.ColumnFunctions`."""

import math
from typing import Any

import numba
import numpy as np

i32: Any = numba.int32


@numba.njit(cache=True, nogil=True, error_model="numpy")
def evaluate(
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    absent: np.ndarray,
    limits: np.ndarray,
    first_bucket: np.ndarray,
    guide: np.ndarray,
    lines: np.ndarray,
    x: np.ndarray,
    bucket: np.ndarray,
    values: np.ndarray,
    clipped: np.ndarray,
    missing: np.ndarray,
) -> None:
    """Short separate loops, of which all but the look-ups vectorise. `x` and `bucket` are spare."""
    u = numba.uint64
    width = len(columns)
    for row in range(len(rows)):
        source = u(rows[row])
        for c in range(width):
            x[c] = table[source, columns[c]]
        outside = 0
        for c in range(width):
            value, low, high = x[c] + absent[c], limits[0, c], limits[1, c]
            outside |= i32(value < low) | i32(value > high)
            value = low if value < low else value
            x[c] = high if value > high else value
        clipped[row] = outside
        for c in range(width):
            value, knee = x[c], limits[2, c]
            # As in `piecewise._key` and `_guide`, rounding for rounding.
            size = i32(
                np.float32(abs(value) + knee).view(np.int32) - np.float32(knee).view(np.int32)
            )
            place = (math.copysign(np.float32(size), value) - limits[3, c]) * limits[4, c]
            bucket[c] = first_bucket[c] + i32(place if value == value else np.float32(0))
        for c in range(width):
            value, line = x[c], u(guide[bucket[c]])
            line += u(lines[line] <= value) * u(4)  # the usual step, with no branch to mispredict
            while lines[line] <= value:
                line += u(4)
            x[c] = lines[line + u(2)] + lines[line + u(3)] * (value - lines[line + u(1)])
        for c in range(width):
            value = x[c]
            missing[c] += value != value
            values[row, c] = value if value == value else np.float32(0)
