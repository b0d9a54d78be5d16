"""Reading other programs' HDF5 files, and refusing damaged ones by name."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galscale.errors import GalscaleError


def load_hdf5_filters() -> None:
    """Those that h5py lacks, such as Blosc. Importing them costs time, so it waits for a file."""
    import hdf5plugin  # noqa: F401


def _open_for_reading(path: Path) -> h5py.File:
    """Without locks, which many clusters' file systems lack.

    But a process that has the file open already, as a notebook may, must lock it in the same way.
    """
    for locking in (False, None, True):
        try:
            return h5py.File(path, "r", locking=locking)
        except OSError as error:
            if "flag values don't match" not in str(error):
                raise
    return h5py.File(path, "r", locking="best-effort")


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """An HDF5 file, with any failure to read it turned into a refusal that names it."""
    if not path.exists():
        raise GalscaleError(f"{path} is missing.")
    load_hdf5_filters()
    try:
        with _open_for_reading(path) as file:
            yield file
    except PermissionError as error:
        raise GalscaleError(f"{path} may not be read. Ask its owner for permission.") from error
    except (OSError, RuntimeError) as error:
        if re.search(r"filter .*not registered|can't open directory|can't find plugin", str(error)):
            raise GalscaleError(
                f"{path} is compressed with a filter that neither h5py nor hdf5plugin has "
                f"({error}). Name the folder of its plugin in HDF5_PLUGIN_PATH."
            ) from error
        raise GalscaleError(
            f"{path} is truncated, damaged or not HDF5 ({error}). Copy it again."
        ) from error
    except KeyError as error:
        raise GalscaleError(f"{path} lacks something that its format needs: {error}.") from error


@contextmanager
def open_suspect(path: Path, format: str) -> Iterator[h5py.File]:
    """`open_hdf5`, for code that takes types and shapes on trust: its errors too mean damage."""
    try:
        with open_hdf5(path) as file:
            yield file
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise GalscaleError(
            f"{path} is damaged or not {format} ({error}). Copy it again."
        ) from error


def attribute(attributes: Mapping[str, Any], name: str, kind: type, path: Path) -> Any:
    """One int, float or str, which some programs save as an array of one."""
    try:
        value = np.asarray(attributes[name]).item()
        return kind(value.decode() if isinstance(value, bytes) else value)
    except (ValueError, TypeError, OverflowError) as error:
        raise GalscaleError(f"{path} is damaged: its {name} is not one {kind.__name__}.") from error


def size_of(item: Any) -> int:
    """The values in a dataset; 0 for an empty one, a group or None."""
    return getattr(item, "size", 0) or 0
