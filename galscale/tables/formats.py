"""The file formats, whose libraries are imported only when they are used."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from galscale.columns import Columns
from galscale.errors import GalscaleError, check_choice
from galscale.tables.layout import Table

_SUFFIXES = {
    "parquet": (".parquet", ".pq", ".parq"),
    "hdf5": (".hdf5", ".h5", ".hdf"),
    "fits": (".fits", ".fit", ".fts"),
}
_SIGNATURES = {"parquet": b"PAR1", "hdf5": b"\x89HDF", "fits": b"SIMPLE"}


class Format(Protocol):
    """A module of this package."""

    def check(self, table: Table) -> None:
        """Refuse a table that the format cannot hold."""

    def write(self, path: Path, table: Table, blocks: Iterable[Columns]) -> None:
        """Each block holds some rows of every column, by the column's name."""

    def is_export(self, path: Path) -> bool: ...


def _module(name: str) -> Format:
    return cast(Format, import_module(f"galscale.tables.{name}"))


def format_of(path: Path, name: str | None) -> Format:
    implied = next(
        (n for n, suffixes in _SUFFIXES.items() if path.suffix.lower() in suffixes), None
    )
    if name is None and implied is None:
        raise GalscaleError(
            f"{path.name} does not end in .parquet, .hdf5 or .fits. Rename it, or give --format."
        )
    name = str(name or implied).lower()
    check_choice("--format", name, _SUFFIXES)
    if implied not in (None, name):
        raise GalscaleError(
            f"--format is {name}, but {path.name} is named as {implied}. Rename it."
        )
    return _module(name)


def is_export(path: Path) -> bool:
    """Whether galscale exported this file, in whichever format."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(8)
    name = next((n for n, signature in _SIGNATURES.items() if start.startswith(signature)), None)
    try:
        return name is not None and _module(name).is_export(path)
    except (OSError, ValueError):
        return False
