"""Stellar libraries by name or from a file, and saving one."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from galscale.archives import load_arrays, save_arrays
from galscale.errors import GalscaleError
from galscale.light import fsps_library, popstar
from galscale.light.cache import cached
from galscale.light.dsps_grid import read_grid
from galscale.light.populations import Populations

LIBRARIES = ("popstar", "fsps")

Library = str | os.PathLike[str]
FspsParameters = Mapping[str, Any] | Sequence[str] | str
"""Values by name, or NAME=VALUE."""

# Their source is part of the cache's key, so that a change of physics never meets an old table.
_POPSTAR_SOURCES = ("popstar", "hydrogen", "mass_loss", "populations")


def load_library(library: Library, fsps: FspsParameters | None = None) -> Populations:
    """The populations of "popstar", of "fsps" with these parameters, or of a file."""
    name = library.lower() if isinstance(library, str) else None
    if name == "fsps":
        return fsps_library.read(fsps or {})
    if fsps:
        raise GalscaleError(
            f"FSPS parameters were given, but the library is {library}, which they cannot change. "
            "Add --library fsps, or leave them out."
        )
    if name == "popstar":
        sources = [Path(__file__).with_name(f"{module}.py") for module in _POPSTAR_SOURCES]
        arrays = cached(
            lambda: popstar.read().arrays(),
            settings=popstar.provenance(),
            files=[popstar.path(), *sources],
        )
        return Populations.from_arrays(arrays)
    if not (isinstance(library, str | os.PathLike) and Path(library).expanduser().is_file()):
        raise GalscaleError(
            f"library {str(library)!r} is unknown; expected one of {', '.join(LIBRARIES)}, or a "
            "file: a table from `galscale library`, or a DSPS grid. Choose 'popstar', which needs "
            "no download."
        )
    path = Path(library).expanduser()
    return read_saved(path) if zipfile.is_zipfile(path) else read_grid(path)


def save_library(populations: Populations, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_arrays(path, populations.arrays())


def read_saved(path: Path) -> Populations:
    try:
        return Populations.from_arrays(load_arrays(path))
    except Exception as error:  # a damaged archive can raise nearly anything
        raise GalscaleError(
            f"{path} is damaged, or not a table from `galscale library` ({error!r}). Copy it "
            "again, or make it again."
        ) from error
