"""The environment of haloes at one snapshot: overdensity, skew and the nearest neighbour."""

import math

import numpy as np

from galscale.errors import GalscaleError
from galscale.source import Tracers

RADII = (1.0, 3.0, 5.0)
"""Comoving Mpc. Overdensity is measured within each, and skew within all but the largest."""
FEATURES = (
    "overdensity_1mpc",
    "overdensity_3mpc",
    "overdensity_5mpc",
    "skew_1mpc",
    "skew_3mpc",
    "nearest_distance",
)
SEARCHES = ("cells", "grispy")


def check_box(box_size: float) -> None:
    """Refuse a box in which the largest sphere would overlap its own periodic image."""
    smallest = 2 * RADII[-1]
    if not (math.isfinite(box_size) and box_size > smallest):
        raise GalscaleError(
            f"The box size is {box_size:g} Mpc, but environment is measured out to "
            f"{RADII[-1]:g} Mpc and needs a finite box larger than {smallest:g} Mpc. "
            "Check that the size is in comoving Mpc, or use a larger box."
        )


def check_search(search: str) -> None:
    if search not in SEARCHES:
        raise GalscaleError(
            f"The neighbour search is {search!r}, but must be one of {', '.join(SEARCHES)}. "
            "Use 'cells', or 'grispy' for the papers' much slower reference."
        )


def wrap(position: np.ndarray, box_size: float) -> np.ndarray:
    """Positions as float32 in [0, box_size), not copied if they are so already. NaN stays NaN."""
    position = np.asarray(position)
    wrapped = np.asarray(position, dtype=np.float32)
    edge = np.float32(box_size)
    if wrapped.size == 0 or (wrapped.min() >= 0 and wrapped.max() < edge):
        return wrapped
    outside = (wrapped < 0) | (wrapped >= edge)
    with np.errstate(invalid="ignore"):  # infinity becomes NaN
        inside = np.mod(position[outside], box_size, dtype=np.float64).astype(np.float32)
    # Rounding can land on the far face, which is the same place as the near one.
    inside[inside >= edge] = 0
    wrapped = wrapped.copy()
    wrapped[outside] = inside
    return wrapped


def least_spread(box_size: float) -> float:
    """Neighbours have no spread, and so no skew, if their distances span no more than this.

    Rounding positions to float32 can pull equal distances apart by 2√3 eps × box_size. The test
    is on the span because the weighted deviation is tiny whenever one neighbour is much heavier
    than the rest, however well the distances are known.
    """
    return 4 * float(np.finfo(np.float32).eps) * box_size


def measure(
    tracers: Tracers,
    target_position: np.ndarray,
    target_id: np.ndarray,
    *,
    box_size: float,
    mean_density: float,
    search: str = "cells",
) -> np.ndarray:
    """The environment of each target: float32 (target, feature), with columns as `FEATURES`.

    Overdensity is the neighbours' mass within a radius, inclusive, over the mass that the sphere
    would hold at `mean_density`. Skew is the mass-weighted third standardised moment of their
    distances (Chittenden & Tojeiro 2023, eq. 3–5), and NaN where these have no spread (see
    `least_spread`). The nearest distance is capped at the largest radius.

    Parameters
    ----------
    tracers
        The whole periodic box, or any part of it that has everything within the largest radius
        of the targets. Tracers without mass are not neighbours.
    target_position
        (target, 3), comoving Mpc. A target at NaN, a halo that does not exist yet, gets NaN.
    target_id
        (target,). The tracer with a target's id, if there is one, is not its neighbour. It must
        have exactly the target's position.
    mean_density
        Of all the snapshot's tracers, in Msun per comoving Mpc³.
    """
    check_box(box_size)
    check_search(search)
    box_size = float(box_size)
    tracers = _neighbour_candidates(tracers, box_size)
    target_position = wrap(target_position, box_size)
    target_id = np.asarray(target_id, dtype=np.int64)
    _check_shapes("target", target_position, target_id)

    features = np.full((len(target_id), len(FEATURES)), np.nan, dtype=np.float32)
    present = np.flatnonzero(np.isfinite(target_position @ np.ones(3, dtype=np.float32)))
    if len(tracers.id) == 0 or len(present) == 0:
        features[present, : len(RADII)] = 0
        features[present, -1] = RADII[-1]
        return features
    if not (math.isfinite(mean_density) and mean_density > 0):
        raise GalscaleError(
            f"The mean density is {mean_density:g} Msun/Mpc³, but must be positive when there "
            "are tracers. Give the mass of all the snapshot's tracers over the box's volume."
        )

    # Imported here so that only a process that searches pays for loading numba or GriSPy.
    if search == "cells":
        from galscale.halos.cell_search import measure_spheres
    else:
        from galscale.halos.grispy_search import measure_spheres

    measured = measure_spheres(
        tracers,
        target_position.take(present, axis=0),
        target_id[present],
        box_size=box_size,
        radii=RADII,
        least_spread=least_spread(box_size),
    )
    measured[:, : len(RADII)] /= 4 / 3 * np.pi * np.array(RADII) ** 3 * mean_density
    features[present] = measured
    return features


def _neighbour_candidates(tracers: Tracers, box_size: float) -> Tracers:
    """The tracers that have mass, checked, wrapped and in the types that the searches expect."""
    tracer_id = np.asarray(tracers.id, dtype=np.int64)
    position = wrap(tracers.position, box_size)
    mass = np.asarray(tracers.mass, dtype=np.float32)
    _check_shapes("tracer", position, tracer_id, mass)
    if np.isnan(position.max(initial=0)):
        row = np.isnan(position).any(axis=1).argmax()
        raise GalscaleError(
            f"Tracer {tracer_id[row]} is at {tracers.position[row]}, but positions must be "
            "finite. Leave out haloes that are absent from the snapshot."
        )
    lightest = mass.min(initial=np.inf)
    if not (lightest >= 0 and mass.max(initial=0) < np.inf):
        row = (np.isfinite(mass) & (mass >= 0)).argmin()
        raise GalscaleError(
            f"Tracer {tracer_id[row]} has mass {tracers.mass[row]:g}, but masses must be finite, "
            "not negative and in Msun. Check the unit, and leave out haloes that are absent."
        )
    if lightest == 0:
        return Tracers(tracer_id[mass > 0], position[mass > 0], mass[mass > 0])
    return Tracers(tracer_id, position, mass)


def _check_shapes(kind: str, position: np.ndarray, *columns: np.ndarray) -> None:
    # The compiled search does not check its indices.
    if position.shape[1:] != (3,) or any(column.shape != position.shape[:1] for column in columns):
        shapes = " and ".join(str(column.shape) for column in columns)
        raise GalscaleError(
            f"The {kind} positions have shape {position.shape} and the other {kind} arrays "
            f"{shapes}, but (n, 3) and (n,) are expected. Give one row per {kind}."
        )
