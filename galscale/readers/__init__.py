"""Readers of merger trees and plain arrays. To add a format, list its `Reader` here."""

from pathlib import Path

from galscale.errors import GalscaleError
from galscale.readers.arrays import PlainArrays
from galscale.readers.gadget4 import Gadget4Trees
from galscale.readers.reader import Reader

READERS: dict[str, type[Reader]] = {"gadget4": Gadget4Trees, "arrays": PlainArrays}


def open_source(path: Path, format: str | None = None) -> Reader:
    """The reader for `path`, recognised from its layout unless `format` names one."""
    if format is not None and format not in READERS:
        raise GalscaleError(f"Unknown format {format!r}; expected one of {', '.join(READERS)}.")
    if not path.exists():
        raise GalscaleError(f"{path} does not exist.")
    candidates = READERS if format is None else {format: READERS[format]}
    for reader in candidates.values():
        if reader.recognises(path):
            return reader(path)
    layouts = "; or ".join(f"{name} ({reader.layout})" for name, reader in candidates.items())
    raise GalscaleError(f"{path} is in an unknown format. Expected {layouts}.")
