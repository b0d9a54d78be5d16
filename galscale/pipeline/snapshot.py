"""Environment at one snapshot, for arrays in memory."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from galscale.errors import GalscaleError
from galscale.halos import environment
from galscale.schema import FEATURES
from galscale.source import Tracers


def measure_environment(
    positions: ArrayLike,
    masses: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    box_size: float,
    search: str = "cells",
) -> xr.Dataset:
    """The overdensities, skews and nearest distance of some haloes of a periodic box.

    Parameters
    ----------
    positions, masses
        Of every tracer: (tracer, 3) in comoving Mpc, and (tracer) in Msun.
    targets
        The row numbers of the haloes to measure, or a mask; all by default.
    search
        "cells", or "grispy" for the papers' neighbour search.
    """
    box_size = float(box_size)
    environment.check_box(box_size)
    positions, masses = environment.wrap(np.asarray(positions), box_size), np.asarray(masses)
    rows = np.arange(len(positions))
    try:
        chosen = rows if targets is None else rows[np.asarray(targets) if np.size(targets) else []]
    except IndexError as error:
        raise GalscaleError(
            f"Expected targets to be row numbers below {len(rows):,}: {error}."
        ) from error
    chosen = chosen.reshape(-1)
    measured = environment.measure(
        Tracers(rows, positions, masses),
        positions.take(chosen, axis=0),
        chosen,
        box_size=box_size,
        mean_density=float(masses.sum(dtype=float)) / box_size**3,
        search=search,
    )
    features = {
        name: ("halo", values, {"units": FEATURES[name].unit} if FEATURES[name].unit else {})
        for name, values in zip(environment.FEATURES, measured.T, strict=True)
    }
    return xr.Dataset(features, coords={"row": ("halo", chosen)})
