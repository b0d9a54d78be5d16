"""The weighted sum over time bins.

The sums have no fastmath: vector and scalar code must round alike, so that a galaxy's light does
not depend on its row. Indices are unsigned where that spares numba its test for negative ones.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import float32, int32, int64, uint64
from numba.extending import register_jitable

from galscale.light.lanes import LANES, WIDE_LANES
from galscale.simd import store, vectors

# Galaxies are taken this many at a time, so that their histories stay in the fastest cache.
TILE = 64

_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_MANTISSA_BITS = 23
_OPAQUE = np.float32(60)
_load, _splat = vectors(float32, LANES)
_load_wide, _splat_wide = vectors(float32, WIDE_LANES)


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
    """Add each bin's light to `totals` (halo, LANES), linear in log Z, and set `clipped`.

    The histories (halo, time) come flattened. `table` is (time, metallicity, LANES), and
    `scratch` is (3, TILE × time). No index is checked.
    Returns the flat index of the first unusable value, or -1.
    """
    bins, nodes, _ = table.shape
    position = scratch[1]
    for first_row in range(0, len(totals), TILE):
        rows, first = min(TILE, len(totals) - first_row), uint64(first_row * bins)
        unusable = _locate(sfr, metallicity, grid, first_row, rows, bins, clipped, scratch)
        if unusable >= 0:
            return unusable
        # Rows are innermost because their sums do not wait for one another.
        for time in range(bins):
            for row in range(rows):
                i = uint64(row * bins + time)
                node = min(int(position[i]), nodes - 2)
                rate_above = sfr[first + i] * (position[i] - float32(node))
                rate_below = sfr[first + i] - rate_above
                total, below = (first_row + row) * LANES, (time * nodes + node) * LANES
                light = _load(totals, total) + _load(table, below) * _splat(rate_below)
                light = light + _load(table, below + LANES) * _splat(rate_above)
                store(totals, total, light)
    return -1


@numba.njit(cache=True, nogil=True, error_model="numpy")
def sum_bins_wide(
    sfr: np.ndarray,
    metallicity: np.ndarray,
    grid: np.ndarray,
    table: np.ndarray,
    totals: np.ndarray,
    clipped: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """As `sum_bins`, but it sets `totals` (halo, quantity), of WIDE_LANES quantities or more.

    `table` is (group, time, metallicity, WIDE_LANES). The last group ends at the last quantity,
    so it may overlap the one before.
    """
    groups, bins, nodes, _ = table.shape
    quantities = totals.shape[1]
    rate_below, rate_above, offset = scratch[0], scratch[1], scratch[2].view(np.int32)
    for first_row in range(0, len(totals), TILE):
        rows, first = min(TILE, len(totals) - first_row), uint64(first_row * bins)
        unusable = _locate(sfr, metallicity, grid, first_row, rows, bins, clipped, scratch)
        if unusable >= 0:
            return unusable
        for i in range(uint64(rows * bins)):
            position = rate_above[i]
            node = min(int32(position), int32(nodes - 2))
            rate_above[i] = above = sfr[first + i] * (position - float32(node))
            rate_below[i] = sfr[first + i] - above
            offset[i] = node * int32(WIDE_LANES)

        for group in range(groups):
            lane = min(group * WIDE_LANES, quantities - WIDE_LANES)
            for row in range(rows):
                lower = upper = _splat_wide(float32(0))
                start = group * bins * nodes * WIDE_LANES
                for i in range(uint64(row * bins), uint64(row * bins + bins)):
                    below = start + offset[i]
                    lower = lower + _load_wide(table, below) * _splat_wide(rate_below[i])
                    above = _load_wide(table, below + WIDE_LANES)
                    upper = upper + above * _splat_wide(rate_above[i])
                    start += nodes * WIDE_LANES
                store(totals, (first_row + row) * quantities + lane, lower + upper)
    return -1


# Every row rounds a given term alike, so fused operations are safe here.
@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def add_attenuated(
    terms: np.ndarray,
    curves: np.ndarray,
    depths: np.ndarray,
    targets: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Dim `terms` (halo, term) by exp(−`depths` (halo, 2) · `curves` (2, term)), in place.

    Then add each run of LANES terms to `totals` (halo, quantity), from the column in `targets`.
    """
    count, quantities = terms.shape[1], totals.shape[1]
    for row in range(len(totals)):
        diffuse, birth = depths[row, 0], depths[row, 1]
        for term in range(np.uint64(count)):
            terms[row, term] *= _transmitted(diffuse * curves[0, term] + birth * curves[1, term])
        for run in range(len(targets)):
            total = row * quantities + targets[run]
            store(totals, total, _load(totals, total) + _load(terms, row * count + run * LANES))


@register_jitable(error_model="numpy")
def _locate(
    sfr: np.ndarray,
    metallicity: np.ndarray,
    grid: np.ndarray,
    first_row: Any,
    rows: Any,
    bins: Any,
    clipped: np.ndarray,
    scratch: np.ndarray,
) -> Any:
    """Check a tile, and leave its metallicities' fractional indices into `grid` in `scratch[1]`."""
    zero, one = float32(0), float32(1)
    lowest, highest = grid[0], grid[len(grid) - 1]
    log_z, position = scratch[0], scratch[1]
    first, size = np.uint64(first_row * bins), np.uint64(rows * bins)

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
        for i in range(np.uint64(row * bins), np.uint64(row * bins + bins)):
            off_grid |= (sfr[i] > zero) & ((metallicity[i] < lowest) | (metallicity[i] > highest))
        clipped[row] = off_grid

    # The fractional index into the grid is a sum of ramps, which vectorises as no search does.
    for node in range(len(grid) - 1):
        start = _log(grid[node])
        slope = one / (_log(grid[node + 1]) - start)
        for i in range(size):
            ramp = (log_z[i] - start) * slope
            ramp = ramp if ramp > zero else zero
            position[i] += ramp if ramp < one else one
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


@register_jitable(error_model="numpy", fastmath={"contract"})
def _transmitted(depth: Any) -> Any:
    """exp(−depth) to 4e-6, for a float32 of 0 or more. Unlike `math.exp`, it vectorises."""
    halvings = (depth if depth < _OPAQUE else _OPAQUE) * float32(1 / math.log(2))
    whole = np.int32(halvings + float32(0.5))
    x = (float32(whole) - halvings) * float32(math.log(2))
    series = float32(1 / 6) + x * (float32(1 / 24) + x * float32(1 / 120))
    series = float32(1) + x * (float32(1) + x * (float32(1 / 2) + x * series))
    scale = np.int32((127 - whole) << _MANTISSA_BITS).view(np.float32)
    return series * scale if depth < _OPAQUE else float32(0)
