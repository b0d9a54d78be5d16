"""The fast neighbour search: tracers sorted by cell, and sums taken as the cells are scanned.

Space is cut into columns along z, and the columns into thin cells. A column's cells follow one
another in a table of slots, so a sphere's chord through a column is one contiguous run of tracers.

The table is sized by the tracers, not by the box. If the box has more cells than that, distant
cells share a slot, and the distance test rejects the strangers.

The compiled functions allocate nothing and hold only plain loops, to keep compilation short.
"""

import functools
import math

import numpy as np
from numba import float64, njit, uint64

from galscale.simd import add_lanes, greatest, if_within, least, sqrt, vectors
from galscale.source import Tracers

CELL_HEIGHT = 0.5
"""Mpc. A power of two, so that finding a point's cell never rounds."""
COLUMN_WIDTH = 6
"""In cell heights."""

# Where slots are shared, a step in x or y moves by these fractions of the table (the R2
# low-discrepancy sequence). They spread a patch of any shape evenly and, from the smallest table
# up, keep the columns of one sphere apart, so that no tracer is counted twice.
STRIDE_FRACTIONS = (0.7548776662466927, 0.5698402909980532)
SMALLEST_TABLE = 2**14

# Moments about a point far from the mean cancel. Below this ratio of variance to squared mean,
# float64 would no longer give a skew to float32's precision.
WELL_CONDITIONED = 1e-4

LANES = 4
"""Tracers handled by one instruction. Sorted tracers are stored in packs of this many."""
X, Y, Z, MASS, PACK = range(0, 5 * LANES, LANES)
"""Where each quantity starts within a pack, and the pack's length."""
OUT_OF_REACH = 1e30

_load, _splat = vectors(float64, LANES)


def measure_spheres(
    tracers: Tracers,
    target_position: np.ndarray,
    target_id: np.ndarray,
    *,
    box_size: float,
    radii: tuple[float, ...],
    least_spread: float,
) -> np.ndarray:
    """Per target: the mass within each radius, the skew within all but the last, the nearest."""
    count = len(tracers.id)
    slots, x_stride, y_stride = table_layout(count, box_size)
    starts = np.zeros(slots + 2, dtype=np.uint32)
    slot_of, unsorted_row = np.empty((2, count), dtype=np.uint32)
    packs = _empty_packs(count)
    _sort_into_slots(
        _plain(tracers.position), _plain(tracers.mass), x_stride, y_stride,
        slot_of, starts, unsorted_row, packs,
    )  # fmt: skip

    # Consecutive targets should scan the same tracers, while those are still in the cache.
    column = np.floor(target_position / (COLUMN_WIDTH * CELL_HEIGHT), dtype=np.float64)
    order = np.argsort((column[:, 0] * box_size + column[:, 1]) * box_size + target_position[:, 2])
    measured = np.full((len(order), 2 * len(radii)), np.nan)
    runs, first_run = stencils(radii, slots, x_stride, y_stride)
    _scan_spheres(
        packs, _plain(tracers.id), unsorted_row, starts, x_stride, y_stride, runs, first_run,
        _plain(target_position), _plain(target_id), order,
        box_size, np.array(radii), least_spread, measured,
    )  # fmt: skip
    return measured


def table_layout(tracer_count: int, box_size: float) -> tuple[int, int, int]:
    """The number of slots, a power of two, and the slots from one column to the next in x and y."""
    # The spare cells keep a sphere from meeting itself in a box that is barely wider.
    layers = int(box_size / CELL_HEIGHT) + 2
    columns = layers // COLUMN_WIDTH + 2
    slots = max(2 << tracer_count.bit_length(), SMALLEST_TABLE)
    if columns * columns * layers <= slots:
        return slots, columns * layers, layers
    return slots, int(slots * STRIDE_FRACTIONS[0]), int(slots * STRIDE_FRACTIONS[1])


@functools.lru_cache(maxsize=32)
def stencils(
    radii: tuple[float, ...], slots: int, x_stride: int, y_stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """The runs of slots that cover a sphere, for each place that its centre can have in a cell.

    A cell has `COLUMN_WIDTH` squared places, each a cube. Returns the runs, ascending, as
    (start, stop) from the centre's slot, and where those of each (sphere, x place, y place) begin.
    """
    reach = np.array(radii).reshape(-1, 1, 1, 1, 1) / CELL_HEIGHT
    farthest = math.ceil(reach.max() / COLUMN_WIDTH)
    step = np.arange(-farthest, farthest + 1)
    # In cell heights: from a place to a column's lower wall, then to the column's nearest point.
    wall = step * COLUMN_WIDTH - np.arange(COLUMN_WIDTH)[:, None]
    gap = np.maximum(np.maximum(wall - 1, -wall - COLUMN_WIDTH), 0)
    # (sphere, x place, y place, x step, y step)
    chord2 = reach**2 - gap[:, None, :, None] ** 2 - gap[None, :, None, :] ** 2
    crossed = chord2 > 0
    half_length = np.ceil(np.sqrt(chord2[crossed])).astype(np.int64)
    x_step, y_step = step[np.argwhere(crossed)[:, 3:].T]
    start = (x_step * x_stride + y_step * y_stride - half_length) % slots
    counts = crossed.sum(axis=(3, 4)).ravel()
    ascending = np.lexsort([start, np.repeat(np.arange(len(counts)), counts)])
    runs = np.column_stack([start, start + 2 * half_length + 1])[ascending]
    return runs, np.append(0, np.cumsum(counts))


def _empty_packs(count: int) -> np.ndarray:
    """Room for `count` tracers, with each pack on one cache line and spare lanes out of reach."""
    size = (count // LANES + 1) * PACK
    memory = np.empty(size + PACK, dtype=np.float32)
    packs = memory[-memory.ctypes.data // memory.itemsize % PACK :][:size]
    packs[-PACK:] = OUT_OF_REACH
    return packs


def _plain(array: np.ndarray) -> np.ndarray:
    """Strided or read-only arrays would each make numba compile another version."""
    return np.require(array, requirements=["C", "A", "W", "E"])


@njit(cache=True, nogil=True, error_model="numpy")
def _sort_into_slots(
    position: np.ndarray, mass: np.ndarray, x_stride: int, y_stride: int,
    slot_of: np.ndarray, starts: np.ndarray, unsorted_row: np.ndarray, packs: np.ndarray,
) -> None:  # fmt: skip
    """A counting sort into the last three arrays: slot s gets rows starts[s] to starts[s + 1].

    Separate short loops let the processor overlap their cache misses.
    """
    slots = len(starts) - 2
    for row in range(len(mass)):
        slot_of[row] = (
            int(position[row, 0] / CELL_HEIGHT) // COLUMN_WIDTH * x_stride
            + int(position[row, 1] / CELL_HEIGHT) // COLUMN_WIDTH * y_stride
            + int(position[row, 2] / CELL_HEIGHT)
        ) & (slots - 1)
    for row in range(len(mass)):
        starts[slot_of[row] + 2] += 1
    for slot in range(slots):
        starts[slot + 2] += starts[slot + 1]
    for row in range(len(mass)):
        slot = slot_of[row] + 1
        unsorted_row[starts[slot]] = row
        starts[slot] += 1
    for row in range(len(mass)):
        source = unsorted_row[row]
        lane = row // LANES * PACK + row % LANES
        packs[lane + X] = position[source, 0]
        packs[lane + Y] = position[source, 1]
        packs[lane + Z] = position[source, 2]
        packs[lane + MASS] = mass[source]


@njit(cache=True, nogil=True, error_model="numpy")
def _scan_spheres(
    packs: np.ndarray, tracer_id: np.ndarray, unsorted_row: np.ndarray, starts: np.ndarray,
    x_stride: int, y_stride: int, runs: np.ndarray, first_run: np.ndarray,
    target_position: np.ndarray, target_id: np.ndarray, order: np.ndarray,
    box_size: float, radii: np.ndarray, least_spread: float, measured: np.ndarray,
) -> None:  # fmt: skip
    """Fill `measured`, leaving undefined skews as they are.

    `total` to `third` are sums of mass times powers of (distance − pivot). Names that end in 2
    are squared lengths. All arithmetic is float64, in which differences of float32 positions lose
    nothing, across a face too. Unsigned indices spare numba's test for negative ones.
    """
    slots = len(starts) - 2
    lap = len(packs)
    largest = len(radii) - 1
    for turn in range(len(order)):
        target = order[turn]
        tx = target_position[target, 0]
        ty = target_position[target, 1]
        tz = target_position[target, 2]

        # Move the target's own tracer away for a while, which is cheaper than testing every id.
        own_slot = (
            int(tx / CELL_HEIGHT) // COLUMN_WIDTH * x_stride
            + int(ty / CELL_HEIGHT) // COLUMN_WIDTH * y_stride
            + int(tz / CELL_HEIGHT)
        ) & (slots - 1)
        own_x = -1
        for row in range(starts[own_slot], starts[own_slot + 1]):
            lane = row // LANES * PACK + row % LANES
            if packs[lane + X] == tx and tracer_id[unsorted_row[row]] == target_id[target]:
                own_x = lane + X
                packs[own_x] = OUT_OF_REACH
                break

        nearest2 = _splat(radii[largest] * radii[largest])
        sphere = 0
        pivot = 0.0
        while sphere <= largest:
            radius = radii[sphere]
            radius2 = _splat(radius * radius)
            total = first = second = third = farthest2 = _splat(0.0)

            # One bit per axis. A sphere that crosses faces is also scanned from beyond them.
            faces = (
                ((tx < radius) | (tx + radius >= box_size))
                + 2 * ((ty < radius) | (ty + radius >= box_size))
                + 4 * ((tz < radius) | (tz + radius >= box_size))
            )
            for image in range(faces + 1):
                if image & ~faces:
                    continue
                cx = tx + (image & 1) * math.copysign(box_size, box_size / 2 - tx)
                cy = ty + (image >> 1 & 1) * math.copysign(box_size, box_size / 2 - ty)
                cz = tz + (image >> 2) * math.copysign(box_size, box_size / 2 - tz)
                i, j = math.floor(cx / CELL_HEIGHT), math.floor(cy / CELL_HEIGHT)
                home = i // COLUMN_WIDTH * x_stride + j // COLUMN_WIDTH * y_stride
                home += math.floor(cz / CELL_HEIGHT)
                place = i % COLUMN_WIDTH * COLUMN_WIDTH + j % COLUMN_WIDTH
                stencil = sphere * COLUMN_WIDTH * COLUMN_WIDTH + place

                # The table is a ring. Go round it at most once from the first run, taking whole
                # packs. Runs can share a pack, so the cursor never steps back.
                lead = runs[first_run[stencil], 0]
                home = ((home + lead) & (slots - 1)) - lead
                cursor = starts[home + lead] // LANES * PACK
                limit = cursor + lap
                for run in range(first_run[stencil], first_run[stencil + 1]):
                    start, stop = home + runs[uint64(run), 0], home + runs[uint64(run), 1]
                    begin = starts[uint64(start & (slots - 1))] // LANES * PACK
                    end = (starts[uint64(stop & (slots - 1))] + LANES - 1) // LANES * PACK
                    begin += lap if start >= slots else 0
                    end += lap if stop >= slots else 0
                    cursor = begin if begin > cursor else cursor
                    end = end if end < limit else limit
                    while cursor < end:
                        pack = cursor if cursor < lap else cursor - lap
                        dx = _load(packs, pack + X) - _splat(cx)
                        dy = _load(packs, pack + Y) - _splat(cy)
                        dz = _load(packs, pack + Z) - _splat(cz)
                        d2 = dx * dx + dy * dy + dz * dz
                        weight = if_within(_load(packs, pack + MASS), d2, radius2)
                        total = total + weight
                        nearest2 = np.minimum(nearest2, d2)
                        if sphere < largest:
                            offset = sqrt(d2) - _splat(pivot)
                            first = first + weight * offset
                            second = second + weight * offset * offset
                            third = third + weight * offset * offset * offset
                            farthest2 = np.maximum(farthest2, if_within(d2, d2, radius2))
                        cursor += PACK

            enclosed = add_lanes(total)
            measured[target, sphere] = enclosed
            spread = math.sqrt(greatest(farthest2)) - math.sqrt(least(nearest2))
            if sphere < largest and spread > least_spread:
                mean = add_lanes(first) / enclosed
                variance = add_lanes(second) / enclosed - mean * mean
                if pivot == 0 and variance < WELL_CONDITIONED * mean * mean:
                    pivot = mean
                    continue  # scan this sphere again, with moments about its mean
                moment = add_lanes(third) / enclosed - mean * (3 * variance + mean * mean)
                measured[target, len(radii) + sphere] = moment / (variance * math.sqrt(variance))
            sphere += 1
            pivot = 0.0

        measured[target, -1] = math.sqrt(least(nearest2))
        if own_x >= 0:
            packs[own_x] = tx
