"""Consistent-Trees forests in HDF5, as uchuutools writes them and Uchuu publishes them."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import h5py
import numpy as np

from galscale.errors import GalscaleError
from galscale.hdf5 import open_suspect
from galscale.readers.consistent.chunks import Batch
from galscale.readers.consistent.columns import (
    IDS,
    Header,
    TreeFile,
    find_columns,
    in_number_order,
    mass_definition,
    refuse_missing,
)
from galscale.readers.consistent.trees import ConsistentTrees

_SUFFIXES = (".h5", ".hdf5")
_NUMBERED = re.compile(r"(.*)_(\d+)")
_FILES_TRIED = 8
_PARAMETERS = ("Boxsize", "hubble", "Omega_M", "Omega_L")
_opened = partial(open_suspect, format="a forest")


class ConsistentTreesHdf5(ConsistentTrees):
    layout = "forest.h5 with its forest_0.h5 and so on, as uchuutools writes them, or their folder"
    format = "consistent-trees-hdf5"
    batch_rows = 2**16

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return next(_sets(path), None) is not None

    def _open(self) -> list[TreeFile]:
        first, *others = _sets(self.path)
        if others:
            raise GalscaleError(
                f"{self.path} holds several sets of forests, such as {first.name} and "
                f"{others[0].name}. Give one of them."
            )
        container = _container(first)
        paths = _linked(container) if _kind(container) == "container" else _siblings(first)
        return [_read_header(path) for path in paths]

    def _batches(self, file: TreeFile, names: list[str], start: int, step: int) -> Iterator[Batch]:
        with _opened(file.path) as opened:
            forests, stored = opened["Forests"], list(_column_types(opened["Forests"]))
            spelled = {name: stored[file.columns[name]] for name in names}
            if "halos" in forests:
                records = forests["halos"].fields(list(spelled.values()))
            else:
                records, datasets = None, {column: forests[column] for column in spelled.values()}
            for offset in range(start, file.length, step):
                rows = slice(offset, min(offset + step, file.length))
                table = (
                    {c: d[rows] for c, d in datasets.items()} if records is None else records[rows]
                )
                with np.errstate(over="ignore", invalid="ignore"):  # refused later, by name
                    batch = {
                        name: table[column].astype(np.int64 if name in IDS else np.float32)
                        for name, column in spelled.items()
                    }
                yield offset, batch


def _kind(path: Path) -> str | None:
    try:
        with _opened(path) as file:
            if "Nfiles" in file.attrs and "TotNforests" in file.attrs:
                return "container"
            return "data" if "Forests" in file and "ForestInfo" in file else None
    except GalscaleError:
        return None


def _container(path: Path) -> Path:
    """Where the container of a data file would be."""
    match = _NUMBERED.fullmatch(path.stem)
    return path.with_name(match[1] + path.suffix) if match and _kind(path) == "data" else path


def _sets(path: Path) -> Iterator[Path]:
    """A file of each set of forests at `path`: its container, if it has one."""
    if not path.is_dir():
        yield from [path] if _kind(path) else []
        return
    by_stem: dict[str, list[Path]] = {}
    for file in in_number_order(file for file in path.iterdir() if file.suffix in _SUFFIXES):
        by_stem.setdefault(re.sub(r"\d+", "", file.stem).rstrip("_"), []).append(file)
    for files in itertools.islice(by_stem.values(), _FILES_TRIED):
        if any(map(_kind, files[:2])):  # so that one damaged file does not hide the set
            stems = {re.sub(r"_\d+$", "", file.stem): file for file in reversed(files)}
            yield from sorted(stems.values())


def _linked(container: Path) -> list[Path]:
    """A link may hold its writer's absolute path, so a file beside the container comes first."""
    paths = []
    with _opened(container) as file:
        for number in range(max(int(file.attrs["Nfiles"]), 1)):
            link = file.get(f"File{number}", getlink=True)
            if not isinstance(link, h5py.ExternalLink):
                raise GalscaleError(
                    f"{container} has Nfiles = {file.attrs['Nfiles']}, but no external link "
                    f"File{number}. Copy it again, or remove it and give the data files."
                )
            beside = container.parent / PurePosixPath(link.filename).name
            linked = container.parent / link.filename
            paths.append(linked if linked.exists() and not beside.exists() else beside)
    if missing := [path.name for path in paths if not path.exists()]:
        raise refuse_missing(container.parent, missing[:8], len(missing))
    return paths


def _siblings(path: Path) -> list[Path]:
    """The numbered files of a set that has no container."""
    if not (own := _NUMBERED.fullmatch(path.stem)):
        return [path]
    found = {
        int(match[2]): file
        for file in path.parent.iterdir()
        if file.suffix == path.suffix
        and (match := _NUMBERED.fullmatch(file.stem))
        and match[1] == own[1]
    }
    if absent := max(found) + 1 - len(found):
        names = (f"{own[1]}_{n}{path.suffix}" for n in range(max(found)) if n not in found)
        raise refuse_missing(path.parent, itertools.islice(names, 8), absent)
    return [found[number] for number in sorted(found)]


def _column_types(forests: h5py.Group) -> dict[str, np.dtype]:
    """Whether the columns are datasets or, without `contiguous-halo-props`, fields of one."""
    if "halos" in forests:
        record = forests["halos"].dtype
        return {name: record[name] for name in record.names}
    return {name: dataset.dtype for name, dataset in forests.items()}


def _read_header(path: Path) -> TreeFile:
    with _opened(path) as file:
        forests, rows = file["Forests"], int(file.attrs["Nhalos"])
        types = _column_types(forests)
        columns, stored = find_columns(path, list(types)), list(types)
        for name, place in columns.items():
            column = stored[place]
            shape = forests["halos" if "halos" in forests else column].shape
            # No row compresses to less than a byte.
            if shape != (rows,) or rows > path.stat().st_size:
                raise GalscaleError(
                    f"{path} is damaged or unfinished: Nhalos is {rows:,}, and {column} has shape "
                    f"{shape}, in a file of {path.stat().st_size:,} bytes. Copy it again."
                )
            if types[column].kind not in ("iu" if name in IDS else "iufb"):
                raise GalscaleError(
                    f"{path} stores {column} as {types[column]}; expected "
                    f"{'integers' if name in IDS else 'numbers'}. Convert the trees again."
                )
        stated = file["simulation_params"].attrs if "simulation_params" in file else {}
        header = Header(*(float(stated[n]) if n in stated else None for n in _PARAMETERS))
        trees = int(file.attrs["Ntrees"])
        return TreeFile(path, header, columns, mass_definition(stored), len(types), trees, rows)
