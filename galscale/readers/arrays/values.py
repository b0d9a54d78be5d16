"""What each of the plain arrays may hold, and its values in galscale's units."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from galscale.errors import GalscaleError
from galscale.readers.scale_factors import MAX_SNAPSHOTS
from galscale.schema import SCALING
from galscale.units import conversion, stated_unit


class PerHalo(NamedTuple):
    field: str
    """Of `Branches`."""
    dims: tuple[str, ...]
    """After the halo."""
    rule: str
    unit: str | None = None


PER_HALO = {
    "halo_id": PerHalo("halo_id", (), "id"),
    "host_id": PerHalo("host_id", (), "id"),
    "is_central": PerHalo("is_central", (), "truth"),
    "position": PerHalo("final_position", ("axis",), "finite", "Mpc"),
    "velocity": PerHalo("velocity", ("axis",), "finite", "km/s"),
    "subhalo_mass_history": PerHalo("subhalo_mass", ("snapshot",), "size", "Msun"),
    "host_mass_history": PerHalo("host_mass", ("snapshot",), "size", "Msun"),
    "half_mass_radius_history": PerHalo("half_mass_radius", ("snapshot",), "size", "Mpc"),
    "vmax_history": PerHalo("vmax", ("snapshot",), "size", "km/s"),
    "position_history": PerHalo("position", ("snapshot", "axis"), "any", "Mpc"),
    "inside_host_history": PerHalo("inside_host", ("snapshot",), "truth"),
    "relative_speed_history": PerHalo("relative_speed", ("snapshot",), "size", "km/s"),
    "sfr_history": PerHalo("sfr_history", ("time",), "rate", "Msun/yr"),
    "metallicity_history": PerHalo("metallicity_history", ("time",), "fraction", ""),
}
_UNITS = {name: each.unit for name, each in PER_HALO.items()}
_UNITS |= {"box_size": "Mpc", "time_edges": "Gyr"}

_RULES = {
    "id": ("whole numbers that fit int64, stored as integers if above 2^53", np.int64),
    "truth": ("true or false, or 1 or 0", np.bool_),
    "finite": ("finite numbers", np.float32),
    "any": ("finite numbers, or NaN where the halo is absent", np.float32),
    "size": ("positive numbers, or NaN where the halo is absent", np.float32),
    "rate": ("finite rates of 0 or more, in Msun/yr", np.float32),
    "fraction": ("metal mass fractions from 0 to 0.5, not solar units", np.float32),
}
_LARGEST = 1e30


def _offends(values: np.ndarray, rule: str) -> np.ndarray:
    if rule == "truth":
        return (values != 0) & (values != 1)
    if rule == "id":
        if values.dtype.kind == "f":
            exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
            return ~(np.abs(values) < exact) | (values != np.round(values))
        return values > np.iinfo(np.int64).max
    low = -_LARGEST if rule in ("finite", "any") else 0
    outside = (values < low) | (values > (0.5 if rule == "fraction" else _LARGEST))
    return outside | np.isnan(values) if rule in ("finite", "rate") else outside


def unit_factor(path: Path, name: str, array: Any) -> float:
    """From the unit that an array states to galscale's. Refuses all but plain numbers."""
    if array.dtype.kind not in "biuf":
        raise GalscaleError(f"{path}: {name} has type {array.dtype}; expected numbers.")
    attrs = getattr(array, "attrs", {})
    if SCALING & set(attrs):
        raise GalscaleError(f"{path}: {name} is packed. Save it without a scale_factor.")
    if (unit := _UNITS.get(name)) is None:
        return 1
    return conversion(f"{path}: {name}", stated_unit(attrs), unit)


def per_halo(path: Path, name: str, array: Any, rows: slice) -> np.ndarray:
    values, rule = np.array(array[rows]), PER_HALO[name].rule
    if (factor := unit_factor(path, name, array)) != 1:
        values = values.astype(float) * factor
    expected, dtype = _RULES[rule]
    if (offending := _offends(values, rule)).any():
        place = np.unravel_index(np.argmax(offending), values.shape)
        raise GalscaleError(
            f"{path}: {name} has {values[place]} in row {rows.start + place[0]}; "
            f"expected {expected}."
        )
    return values.astype(dtype)


def numbers(path: Path, arrays: dict[str, Any], name: str) -> np.ndarray:
    """A short list, such as the redshifts."""
    array = arrays[name]
    factor = unit_factor(path, name, array)
    if len(array.shape) > 1 or np.prod(array.shape) > MAX_SNAPSHOTS:
        raise GalscaleError(
            f"{path}: {name} has shape {array.shape}; expected one value, or a list of at most "
            f"{MAX_SNAPSHOTS:,}."
        )
    values = np.asarray(array[...], float).reshape(-1) * factor
    if not np.isfinite(values).all():
        raise GalscaleError(f"{path}: {name} is not finite.")
    return values


def scalar(path: Path, arrays: dict[str, Any], name: str) -> Any:
    """A float, or None if the file lacks it."""
    if name not in arrays:
        return None
    if len(values := numbers(path, arrays, name)) != 1:
        raise GalscaleError(f"{path}: {name} has {len(values)} values; expected one.")
    return float(values[0])
