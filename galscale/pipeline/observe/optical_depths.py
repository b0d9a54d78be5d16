"""Galaxies' own optical depths, from wherever the user keeps them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError

_OPTIONS = {"dust_depth": "--dust", "birth_cloud_depth": "--birth-cloud-dust"}


def mapped(path: Path) -> np.ndarray:
    """An .npy file, to be read by rows."""
    try:
        values = np.load(path, mmap_mode="r")
        if values.dtype.kind not in "fiu":
            raise ValueError(f"it holds {values.dtype}")
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise GalscaleError(
            f"{path} cannot be read as optical depths ({error}). Write it with numpy.save."
        ) from error
    return values


def check_unit(what: str, stated: str, attached: str = "") -> None:
    """Refuse depths that are a Quantity, or whose attributes say that they are magnitudes.

    Other `stated` units pass: xarray hands them on through arithmetic, as in `0.1 * sfr**0.4`.
    """
    if attached or stated.lower().startswith("mag"):
        raise GalscaleError(
            f"{what} is in {attached or stated!r}; expected an optical depth, which is a pure "
            "number: A_V / 1.086. Convert it, and remove its unit."
        )


def check_sources(
    depths: Mapping[str, Any], shapes: Mapping[Any, Any], count: int, units: Mapping[Any, str]
) -> None:
    """Refuse depths that are not one for each of `count` galaxies.

    `shapes` and `units` are those of the galaxies' variables.
    """
    for name, source in depths.items():
        if isinstance(source, float):
            continue
        if isinstance(source, str):
            if source not in shapes:
                raise GalscaleError(
                    f"{_OPTIONS[name]} is {source!r}, which the galaxies lack; expected a number, "
                    "such as 0.3, or one for each galaxy: a variable of theirs, or an .npy file."
                )
            check_unit(source, units[source])
        values = mapped(source) if isinstance(source, Path) else source
        if (shape := shapes[source] if isinstance(source, str) else values.shape) != (count,):
            raise GalscaleError(
                f"{_OPTIONS[name]} has shape {shape}; expected ({count},). Give one optical depth "
                "for each galaxy, in the order of their rows."
            )


def row_labels(array: Any) -> Any:
    """The ids that a DataArray carries, if it does."""
    coords = getattr(array, "coords", {})
    return next((coords[name] for name in ("halo_id", "halo") if name in coords), None)


def check_same_rows(ids: Any, own: Any, what: str = "The optical depths") -> None:
    """Refuse an array whose rows are those of `ids`, where the galaxies' are `own`."""
    ids, own = np.ravel(ids), np.ravel(own)
    if (differs := ids != own).any():
        raise GalscaleError(
            f"{what} have halo_id {ids[differs][0]} where the galaxies have {own[differs][0]}: "
            "they are of other haloes, or in another order. Select and sort both alike."
        )
