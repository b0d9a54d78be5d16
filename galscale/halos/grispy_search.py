"""The papers' neighbour search: GriSPy's periodic bubbles, reduced with NumPy. A reference."""

import numpy as np
from grispy import GriSPy

from galscale.source import Tracers

# GriSPy holds every candidate pair of a call at once.
BATCH_SIZE = 128

# GriSPy's test for crossing a face is strict, and would miss a tracer on a sphere's surface.
MARGIN = 1e-6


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
    points = np.concatenate([tracers.position, target_position], dtype=np.float64)
    sides = np.array([_close_gaps(points[:, axis], box_size, radii[-1]) for axis in range(3)])
    # GriSPy's grid spans its data, and fails if that has no volume: add the box's two corners.
    grid = GriSPy(
        np.vstack([points[:count], np.zeros(3), sides]),
        N_cells=int(np.clip(sides.max() / radii[-1], 1, 2 * np.cbrt(count))),
        periodic={axis: (0.0, float(side)) for axis, side in enumerate(sides)},
    )

    measured = np.empty((len(target_id), 2 * len(radii)))
    for start in range(0, len(target_id), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        distances, rows = grid.bubble_neighbors(
            points[count:][batch], distance_upper_bound=radii[-1] + MARGIN
        )
        for target, (distance, row) in enumerate(zip(distances, rows, strict=True), start):
            neighbour = (row < count) & (tracers.id.take(row, mode="clip") != target_id[target])
            mass = tracers.mass[row[neighbour]].astype(np.float64)
            measured[target] = _summarise(distance[neighbour], mass, radii, least_spread)
    return measured


def _close_gaps(coordinate: np.ndarray, box_size: float, reach: float) -> float:
    """Shrink long empty stretches of one axis, in place, and return the box's new length.

    GriSPy's grid is dense, so far-apart patches would otherwise each fall in one huge cell.
    One empty slab of each stretch is kept, which leaves every pair within `reach` as it was.
    """
    slab = (coordinate // reach).astype(np.int64)
    occupied = np.union1d(slab, [0, int(box_size // reach)])
    removed = reach * np.cumsum(np.maximum(np.diff(occupied, prepend=0) - 2, 0))
    coordinate -= removed[np.searchsorted(occupied, slab)]
    return float(box_size - removed[-1])


def _summarise(
    distance: np.ndarray, mass: np.ndarray, radii: tuple[float, ...], least_spread: float
) -> list[float]:
    spheres = [distance <= radius for radius in radii]
    return [
        *(mass[inside].sum() for inside in spheres),
        *(_skew(distance[inside], mass[inside], least_spread) for inside in spheres[:-1]),
        distance.min(initial=radii[-1]),
    ]


def _skew(distance: np.ndarray, mass: np.ndarray, least_spread: float) -> float:
    if len(distance) < 2 or np.ptp(distance) <= least_spread:
        return np.nan
    weight = mass / mass.sum()
    offset = distance - weight @ distance
    weighted_square = weight * offset * offset
    return weighted_square @ offset / weighted_square.sum() ** 1.5
