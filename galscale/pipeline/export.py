"""`export`: a store or a Dataset becomes one Parquet, HDF5 or FITS table, a block at a time."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns, joined, take
from galscale.engine.files import PathLike, as_path
from galscale.engine.manifest import ROOT
from galscale.engine.passes import Runner
from galscale.engine.plan import Plan, size
from galscale.errors import GalscaleError
from galscale.pipeline.exportable import Exportable, exportable
from galscale.plain import as_plain
from galscale.tables.formats import format_of, is_export
from galscale.tables.layout import (
    ROW,
    Column,
    Coordinate,
    Table,
    as_columns,
    choose,
    without_case_clashes,
)
from galscale.tables.where import Selection
from galscale.version import __version__

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("galscale")

_SMALLEST_WRITE = 2**23  # bytes; Parquet keeps each write's statistics in memory until it closes
_BYTES_PER_SECOND, _BASE_MEMORY = 3e8, 2e8


def export(
    store: "PathLike | xr.Dataset",
    file: PathLike,
    *,
    columns: str | Iterable[str] | None = None,
    where: str | None = None,
    format: str | None = None,
    block_size: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write a store of galaxies or haloes, or a Dataset, to `file` as a table with a row per halo.

    Parameters
    ----------
    columns
        Arrays ("magnitude"), single columns ("magnitude_sdss_r0"), patterns ("*_mass"), "default"
        or "all". The default is all but histories, cubes and spectra. `halo_id` is always there.
    where
        A condition on any columns, such as "stellar_mass > 1e10 and is_central".
    format
        "parquet", "hdf5" or "fits"; by default the suffix says.
    block_size
        Haloes to read at a time; by default as many as make up to 32 MB.
    """
    runner = Runner(workers=1, block_size=block_size, progress=progress)
    path = as_path(file).resolve()
    writer = format_of(as_path(file), format)
    _check_target(path, overwrite)
    source = exportable(store)
    available = as_columns(source.by_halo(), source.labels())
    selection = None if where is None else Selection(where, available)
    table = _describe(source, choose(available, columns), selection)
    writer.check(table)

    rows = _Rows(source, table.columns, selection)
    blocks = source.blocks(rows.arrays, runner.asked_block_size)
    most_bytes = len(source) * sum(column.cell_bytes for column in table.columns)
    if dry_run:
        row_bytes, at_most = source.row_bytes(rows.arrays), "at most " * (where is not None)
        memory = _BASE_MEMORY + 5 * row_bytes * max((b.stop - b.start for b in blocks), default=0)
        subject = f"{at_most}{len(source):,} rows of {', '.join(c.name for c in table.columns)}"
        seconds = len(source) * row_bytes / _BYTES_PER_SECOND
        runner.show(Plan(most_bytes, 1, 0, memory, seconds, subject))
        return path

    path.parent.mkdir(parents=True, exist_ok=True)
    if selection is None and most_bytes > (free := shutil.disk_usage(path.parent).free):
        raise GalscaleError(
            f"{path} would take {size(most_bytes)}, and its disk has {size(free)} free. Choose "
            "fewer --columns, select rows with --where, or write elsewhere."
        )
    with (
        atomic(path) as stream,
        runner.bar("export", len(source), "halo") as bar,
        ThreadPoolExecutor(1) as reader,
    ):
        writer.write(Path(stream.name), table, rows.stream(blocks, reader, bar.update))
        _check_target(path, overwrite)  # a file may have come meanwhile
    if table.attrs.get("model_trained_on_synthetic_data") and "comment" in table.attrs:
        log.warning(table.attrs["comment"])
    shape = f"{rows.count:,} of {len(source):,} rows and {len(table.columns):,} columns"
    log.log(logging.INFO if rows.count else logging.WARNING, f"Wrote {shape} to {path}.")
    return path


def _check_target(path: Path, overwrite: bool) -> None:
    if path.exists() and not is_export(path):
        raise GalscaleError(
            f"{path} exists, and galscale did not export it. Choose another name, or remove it."
        )
    if path.exists() and not overwrite:
        raise GalscaleError(f"{path} exists. Choose another name, or replace it with --overwrite.")
    if (path.parent / ROOT).exists():
        raise GalscaleError(f"{path} would be inside a store. Write it beside the store.")


def _describe(source: Exportable, columns: list[Column], selection: Selection | None) -> Table:
    # Such as time, and the wavelengths of lines. Labels are in the columns' names already.
    dims = {dim for column in columns for dim in source.arrays[column.array].dims} - {ROW}
    along = {
        name: array
        for name, array in sorted(source.arrays.items())
        if len(array.dims) == 1 and array.dims[0] in dims and array.dtype.kind in "biuf"
    }
    coordinates = [
        Coordinate(along[each.array].dims[0], each, each.of({each.array: source.whole(each.array)}))
        for each in without_case_clashes(as_columns(along, {}))
    ]
    # Such as the band of a Dataset in which one was selected.
    scalars = {name: source.whole(name) for name, a in source.arrays.items() if not a.dims}
    record = {"from": source.name, "version": __version__, "where": selection and selection.text}
    attrs = as_plain(scalars) | source.attrs | {"export": record}
    return Table(columns, coordinates, attrs, None if selection else len(source))


@dataclass
class _Rows:
    source: Exportable
    columns: list[Column]
    selection: Selection | None
    count: int = 0
    """Of the rows handed out so far."""

    @property
    def arrays(self) -> set[str]:
        tested = self.selection.columns.values() if self.selection else ()
        return {column.array for column in (*self.columns, *tested)}

    def _read(self, rows: slice) -> Columns:
        """The arrays behind the columns, or nothing if no row passes."""
        names = {column.array for column in self.columns}
        if self.selection is None:
            return self.source.read(names, rows)
        tested = {column.array for column in self.selection.columns.values()}
        arrays = self.source.read(self.arrays if self.source.lazy_chunks else tested, rows)
        kept = np.flatnonzero(self.selection.mask(arrays, rows.stop - rows.start))
        if not len(kept):
            return {}
        arrays |= self.source.read(names - arrays.keys(), rows)
        return take({name: arrays[name] for name in names}, kept)

    def stream(
        self, blocks: list[slice], reader: ThreadPoolExecutor, done: Callable[[int], object]
    ) -> Iterator[Columns]:
        """Columns by name. Each block is read while the one before is written."""
        waiting: list[Columns] = []
        waiting_bytes = 0
        coming = reader.submit(self._read, blocks[0]) if blocks else None
        for number, rows in enumerate(blocks, 1):
            assert coming is not None
            arrays = coming.result()
            coming = reader.submit(self._read, blocks[number]) if number < len(blocks) else None
            if arrays and (count := len(next(iter(arrays.values())))):
                waiting.append({column.name: column.of(arrays) for column in self.columns})
                waiting_bytes += sum(values.nbytes for values in arrays.values())
                self.count += count
            if waiting and (waiting_bytes >= _SMALLEST_WRITE or coming is None):
                yield joined(waiting)
                waiting, waiting_bytes = [], 0
            done(rows.stop - rows.start)
