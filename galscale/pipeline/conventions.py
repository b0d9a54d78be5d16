"""Users' arrays, brought to galscale's conventions: unpacked, in its units, and with known axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.pipeline.description import Description
from galscale.schema import AXES, HISTORIES, MASKING, SCALING, VARIABLES
from galscale.units import in_unit, split_quantity

SETTINGS = {"hubble": "100 km / (Mpc s)", "box_size": "Mpc"}
SETTINGS |= dict.fromkeys(("omega_matter", "omega_baryon", "omega_curvature"), "")
"""A simulation's, with their units."""

UNITS = {n: VARIABLES[n].unit for n in (*HISTORIES, "position", "velocity", "time", "time_start")}
UNITS |= SETTINGS | {"time_edges": "Gyr"}


def standard(name: str, values: Any) -> Any:
    """The bare numbers of any array, lazy if it is. Ids stay as they are."""
    attrs = dict(getattr(values, "attrs", {}))
    if name != "halo_id" and attrs.keys() & (SCALING | MASKING):
        import xarray as xr  # slow to import

        dims = [f"dim_{n}" for n in range(values.ndim)]
        packed = xr.Dataset({"values": (dims, split_quantity(values)[0], attrs)})
        values = xr.decode_cf(packed, decode_times=False, decode_timedelta=False)["values"]
    if name in UNITS:
        return in_unit(name, values, UNITS[name])
    return split_quantity(values)[0]


def time_edges(dataset: Mapping[Any, Any]) -> np.ndarray:
    ends = np.asarray(standard("time", dataset["time"]), float)
    attrs = getattr(dataset, "attrs", {})
    if "scale_factors" in attrs:  # spares a lazy dataset the reading of time_start
        edges = Description.of(attrs).grid.edges
        if len(ends) == len(edges) - 1 and np.allclose(ends, edges[1:]):
            return edges
    starts = standard("time_start", dataset.get("time_start", np.append(0, ends[:-1])))
    starts = np.asarray(starts, float)
    if not np.allclose(starts[1:], ends[:-1]) or not (starts < ends).all():
        raise GalscaleError(
            "Expected `time` (each bin's end) and `time_start` in Gyr since the Big Bang, "
            "ascending, with each bin starting where the one before ends."
        )
    return np.append(starts[0], ends)


def settings_in(arrays: Mapping[Any, Any], where: str) -> dict[str, float]:
    """The cosmology and the size of the box, as far as they are there."""
    given = {name: arrays[name] for name in SETTINGS if arrays.get(name) is not None}
    stated = {name: np.ravel(standard(name, values)) for name, values in given.items()}
    for name, values in stated.items():
        if values.size != 1 or values.dtype.kind not in "fiu":
            raise GalscaleError(
                f"{where} has {values.size} values of {name}, of type {values.dtype}; expected one "
                "number."
            )
    return {name: float(values[0]) for name, values in stated.items()}


def axis_names(labels: Any) -> tuple[str, ...]:
    """What the columns of `position` are, from the labels of `axis`. Numbers count x, y, z."""
    labels = np.ravel(labels)
    if labels.dtype.kind in "iu" and len(labels) == len(AXES) and (labels[1:] > labels[:-1]).all():
        return AXES
    names = tuple(
        (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).lower()
        for label in labels.tolist()
    )
    if len(set(names) & set(AXES)) != len(names):
        raise GalscaleError(
            f"axis has the labels {labels.tolist()}; expected x, y and z. Set them."
        )
    return names
