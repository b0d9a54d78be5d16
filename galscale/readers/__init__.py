"""Readers of merger trees and plain arrays. To add a format, list its `Reader` here."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from galscale.errors import GalscaleError, check_choice
from galscale.readers.options import ReadOptions, flag
from galscale.readers.paths import without_dots
from galscale.readers.reader import Reader
from galscale.schema import FORMATS

# In the order in which they are tried: plain arrays would take any HDF5 file.
_CLASSES = {
    "gadget4": "subfind.gadget4.Gadget4Trees",
    "sublink": "subfind.sublink.SubLinkTrees",
    "tng-api": "subfind.tng_api.ApiBranches",
    "consistent-trees": "consistent.text.ConsistentTreesText",
    "consistent-trees-hdf5": "consistent.hdf5.ConsistentTreesHdf5",
    "lhalotree": "lhalotree.binary.LHaloTreeBinary",
    "lhalotree-hdf5": "lhalotree.hdf5.LHaloTreeHdf5",
    "ct23": "ct23.reader.AuthorsTrainingSet",
    "arrays": "arrays.reader.PlainArrays",
}


def _reader(format: str) -> type[Reader]:
    module, name = _CLASSES[format].rsplit(".", 1)
    return getattr(import_module(f"{__name__}.{module}"), name)


def open_source(path: Path, format: str | None, options: ReadOptions) -> Reader:
    """The reader for `path`, recognised from its layout unless `format` names one."""
    if format is not None:
        check_choice("--format", format, FORMATS)
    if not path.exists():
        raise GalscaleError(f"{path} does not exist.")
    path, candidates = without_dots(path), FORMATS if format is None else [format]
    try:
        return _open(path, candidates, options)
    except GalscaleError as refusal:
        if not (path.is_symlink() and path.is_file()):
            raise
        # The rest of a linked file's set may lie beside the link, or beside the file.
        try:
            return _open(path.resolve(), candidates, options)
        except GalscaleError as second:
            raise GalscaleError(f"{refusal}\nWhere the link leads: {second}") from second


def _open(path: Path, candidates: Sequence[str], options: ReadOptions) -> Reader:
    for name in candidates:
        if (reader := _reader(name)).recognises(path):
            if unused := [flag(n) for n in options.given() if n not in reader.accepts]:
                raise GalscaleError(
                    f"{path} is in the format {name}, which has no use for {', '.join(unused)}. "
                    f"It takes {', '.join(map(flag, reader.accepts)) or 'no such option'}."
                )
            return reader(path, options)
    layouts = "".join(f"\n  {name}: {_reader(name).layout}" for name in candidates)
    raise GalscaleError(f"{path} is in an unknown format. Expected one of:{layouts}")
