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


def check_sources(depths: Mapping[str, Any], shapes: Mapping[Any, Any], count: int) -> None:
    """Refuse depths that are not one for each of `count` galaxies, with variables of `shapes`."""
    for name, source in depths.items():
        if isinstance(source, float):
            continue
        if isinstance(source, str) and source not in shapes:
            raise GalscaleError(
                f"{_OPTIONS[name]} is {source!r}, which the galaxies lack; expected a number, such "
                "as 0.3, or one for each galaxy: a variable of theirs, or an .npy file."
            )
        values = mapped(source) if isinstance(source, Path) else source
        if (shape := shapes[source] if isinstance(source, str) else values.shape) != (count,):
            raise GalscaleError(
                f"{_OPTIONS[name]} has shape {shape}; expected ({count},). Give one optical depth "
                "for each galaxy, in the order of their rows."
            )
