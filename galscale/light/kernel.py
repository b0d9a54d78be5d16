"""The weighted sum over time bins.

There is no fastmath: vector and scalar code must round alike, so that a galaxy's light does not
depend on its row. Indices are unsigned where that spares numba its test for negative ones.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import float32, int32, int64, uint64
from numba.extending import register_jitable

from galscale.simd import store, vectors

# Quantities are summed this many at a time, in one vector register.
LANES = 8
# Galaxies are taken this many at a time, so that their histories stay in the fastest cache.
TILE = 64

_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_MANTISSA_BITS = 23
_load, _splat = vectors(float32, LANES)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def sum_bins(
    sfr: np.ndarray,
    metallicity: np.ndarray,
    grid: np.ndarray,
    table: np.ndarray,
    totals: np.ndarray,
    clipped: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Add each bin's light to `totals` (halo, quantity), linear in log Z, and set `clipped`.

    The histories (halo, time) come flattened. `table` is (time, metallicity, quantity), with a
    multiple of LANES quantities, and `scratch` is (2, TILE × time). No index is checked.
    Returns the flat index of the first unusable value, or -1.
    """
    zero, one = float32(0), float32(1)
    bins, nodes, quantities = table.shape
    lowest, highest = grid[0], grid[nodes - 1]
    log_z, position = scratch[0], scratch[1]

    for first_row in range(0, len(totals), TILE):
        rows = min(TILE, len(totals) - first_row)
        first, size = uint64(first_row * bins), uint64(rows * bins)

        # Count faults without branching, and look for the place only if there is one.
        faults = 0
        for i in range(size):
            z = metallicity[first + i]
            faults += _unusable(sfr[first + i], z)
            z = z if z > lowest else lowest  # also replaces NaN
            log_z[i] = _log(z if z < highest else highest)
            position[i] = zero
        if faults:
            for i in range(size):
                if _unusable(sfr[first + i], metallicity[first + i]):
                    return int64(first + i)

        for row in range(first_row, first_row + rows):
            off_grid = False
            for i in range(uint64(row * bins), uint64(row * bins + bins)):
                off_grid |= (sfr[i] > zero) & (
                    (metallicity[i] < lowest) | (metallicity[i] > highest)
                )
            clipped[row] = off_grid

        # The fractional index into the grid is a sum of ramps, which vectorises as no search does.
        for node in range(nodes - 1):
            start = _log(grid[node])
            slope = one / (_log(grid[node + 1]) - start)
            for i in range(size):
                ramp = (log_z[i] - start) * slope
                ramp = ramp if ramp > zero else zero
                position[i] += ramp if ramp < one else one

        # Rows are innermost because their sums do not wait for one another.
        for lane in range(0, quantities, LANES):
            for time in range(bins):
                for row in range(rows):
                    i = uint64(row * bins + time)
                    node = min(int(position[i]), nodes - 2)
                    rate_above = sfr[first + i] * (position[i] - float32(node))
                    rate_below = sfr[first + i] - rate_above
                    total = (first_row + row) * quantities + lane
                    below = (time * nodes + node) * quantities + lane
                    light = _load(totals, total) + _load(table, below) * _splat(rate_below)
                    light = light + _load(table, below + quantities) * _splat(rate_above)
                    store(totals, total, light)
    return -1


@register_jitable
def _unusable(rate: float, z: float) -> bool:
    return (rate != rate) | (rate < 0) | (rate == math.inf) | ((rate > 0) & (z != z))


@register_jitable(error_model="numpy")
def _log(x: Any) -> Any:
    """ln of a positive, normal float32, to float32 accuracy. Unlike `math.log`, it vectorises."""
    bits = np.float32(x).view(np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)  # from √½ to √2
    # ln m = 2 artanh((m − 1) / (m + 1)), as a series.
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    s2 = s * s
    series = float32(2) + s2 * (float32(2 / 3) + s2 * (float32(2 / 5) + s2 * float32(2 / 7)))
    return s * series + float32(int32(exponent)) * float32(math.log(2))
