"""The interface of a source that lives in files."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import h5py

from galscale.errors import GalscaleError
from galscale.readers.options import ReadOptions
from galscale.source import Source


class Reader(Source):
    """Its constructor checks all that it cheaply can, so that mistakes show before work starts."""

    layout: ClassVar[str]
    """The files that it expects, for error messages."""

    accepts: ClassVar[tuple[str, ...]] = ()
    """The fields of `ReadOptions` that it uses. Any other is refused."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool: ...

    @abstractmethod
    def files(self) -> list[Path]:
        """The files and folders that it reads, so that a change to them is noticed."""

    def identity(self) -> dict[str, Any]:
        # Files count through `files`, wherever they are moved.
        given = {n: v for n, v in self.options.given().items() if not isinstance(v, Path)}
        return {"format": self.info.format} | given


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
