"""Integration of stellar populations over the ages that each time bin spans."""

import numpy as np
from numpy.typing import ArrayLike

from galscale.errors import GalscaleError
from galscale.timegrid import YEARS_PER_GYR

# Libraries end near 15 Gyr. This admits low-density cosmologies, but not edges in Myr.
_OLDEST_AGE_GYR = 20.0


def checked_edges(time_edges: ArrayLike) -> np.ndarray:
    """A float64 copy of the edges of time bins, or a refusal."""
    remedy = "Give the cosmic time in Gyr at the start of each bin and at the end of the last."
    try:
        edges = np.array(time_edges, dtype=float)
    except (TypeError, ValueError):
        raise GalscaleError(f"time_edges is {time_edges!r}; expected numbers. {remedy}") from None
    if edges.ndim != 1 or len(edges) < 2:
        raise GalscaleError(
            f"time_edges has shape {edges.shape}; expected one row of two or more. {remedy}"
        )
    valid = np.isfinite(edges) & np.append(edges[0] >= 0, edges[1:] > edges[:-1])
    if not valid.all():
        first = np.argmin(valid)
        raise GalscaleError(
            f"time_edges[{first}] is {edges[first]:g}; expected finite times from 0 up, each "
            f"later than the one before. {remedy}"
        )
    if edges[-1] - edges[0] > _OLDEST_AGE_GYR:
        raise GalscaleError(
            f"time_edges spans {edges[-1] - edges[0]:g} Gyr; expected {_OLDEST_AGE_GYR:g} at most, "
            f"since no library has older stars. {remedy}"
        )
    return edges


def age_weights(time_edges: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """(time, age): the Msun that 1 Msun/yr in each bin gives to each of a library's ages (Gyr).

    Populations are linear in log age between the library's ages and constant beyond them.
    The integral of that is exact, so splitting a bin of constant rate changes nothing.
    """
    lookback = time_edges[-1] - time_edges
    youngest, oldest = lookback[1:, None], lookback[:-1, None]
    # The part of each bin that lies between each pair of neighbouring ages.
    start = np.clip(youngest, ages[:-1], ages[1:])
    span = np.clip(oldest, ages[:-1], ages[1:]) - start
    # ∫ ln(age / younger neighbour), arranged so that a thin slice does not cancel.
    log_integral = span * (np.log(start / ages[:-1]) - 1) + (start + span) * np.log1p(span / start)
    to_older = np.clip(log_integral / np.diff(np.log(ages)), 0, span)

    weights = np.zeros((len(youngest), len(ages)))
    weights[:, :-1] += span - to_older
    weights[:, 1:] += to_older
    weights[:, 0] -= np.diff(np.minimum(lookback, ages[0]))
    weights[:, -1] -= np.diff(np.maximum(lookback, ages[-1]))
    return weights * YEARS_PER_GYR
