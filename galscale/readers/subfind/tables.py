"""Tables in HDF5 whose rows continue from one numbered file to the next."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galscale.atomic import atomic
from galscale.buckets import as_records, mapped
from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_hdf5

ROWS_AT_ONCE = 2**20
_SLAB = 2**15  # of a dataset with a column per particle type, so that it stays in the cache
_SAMPLED_RUNS = 32
_MAX_ROWS_PER_BYTE = 100  # far more than any compression reaches


@dataclass(frozen=True)
class Column:
    """A dataset, and the form in which it is wanted."""

    dataset: str
    dtype: str = "f4"
    shape: tuple[int, ...] = ()
    """Of one row."""
    types: tuple[int, int | None] | None = None
    """The range of particle types to add up, where the dataset has a column for each."""

    def find(self, group: h5py.Group, rows: int) -> h5py.Dataset:
        found = group.get(self.dataset)
        where = f"{group.name}/{self.dataset}".lstrip("/")
        if not isinstance(found, h5py.Dataset):
            raise GalscaleError(
                f"{group.file.filename} has no {where}. Get the file again, with that field."
            )
        shape: tuple[int, ...] = found.shape or (-1,)
        if self.types is None:
            fits = shape[1:] == self.shape
        else:
            fits = len(shape) == 2 and self.types[0] < shape[1] <= 64
        kinds = "fiu" if self.dtype.startswith("f") else "iub"  # ids must not have been floats
        if shape[0] != rows or not fits or found.dtype.kind not in kinds:
            raise GalscaleError(
                f"{group.file.filename} is damaged: {where} holds {found.dtype} of shape "
                f"{found.shape}; expected {rows:,} rows of {np.dtype(self.dtype)}. Copy it again."
            )
        return found

    def fill(self, out: np.ndarray, dataset: h5py.Dataset, start: int) -> None:
        """Read as many rows as `out` has."""
        if self.types is None and dataset.dtype == out.dtype and len(out) > _SLAB:
            return dataset.read_direct(out, slice(start, start + len(out)))
        for first in range(0, len(out), _SLAB):
            values = dataset[start + first : start + min(first + _SLAB, len(out))]
            if self.types is not None:  # `sum` is slow along so short an axis
                values = functools.reduce(np.add, values.T[slice(*self.types)])
            out[first : first + _SLAB] = values


Wanted = Mapping[str, Column]


def read_group(group: h5py.Group, columns: Wanted, rows: int) -> Columns:
    """All the rows of a small table in an open file."""
    values = _allocate(columns, checked_length(Path(group.file.filename), rows))
    _fill(values, group, columns, rows, [(0, 0, rows)])
    return values


def _allocate(columns: Wanted, rows: int) -> Columns:
    return {name: np.empty((rows, *c.shape), c.dtype) for name, c in columns.items()}


def _fill(
    values: Columns, group: h5py.Group, columns: Wanted, rows: int, pieces: list[Any]
) -> None:
    with np.errstate(over="ignore", invalid="ignore"):  # absurd values are refused by name later
        for name, column in columns.items():
            dataset = column.find(group, rows)
            for to, start, count in pieces:
                column.fill(values[name][to : to + count], dataset, start)


def checked_length(path: Path, rows: int) -> int:
    size = path.stat().st_size
    if not 0 <= rows <= _MAX_ROWS_PER_BYTE * size:
        raise GalscaleError(
            f"{path} is damaged: it claims {rows:,} rows in {size:,} bytes. Copy it again."
        )
    return rows


@dataclass(frozen=True)
class JoinedTable:
    """An HDF5 group of each of several files."""

    group: str
    files: tuple[Path, ...]
    lengths: tuple[int, ...]

    def __post_init__(self) -> None:
        for path, length in zip(self.files, self.lengths, strict=True):
            checked_length(path, length)

    def __len__(self) -> int:
        return sum(self.lengths)

    def __str__(self) -> str:
        return str(self.files[0])

    def file_of(self, row: int) -> Path:
        return self.files[np.searchsorted(np.cumsum(self.lengths), row, side="right")]

    def datasets(self) -> set[str]:
        if not len(self):
            return set()
        with open_hdf5(self.file_of(0)) as file:
            return set(file[self.group])

    def read(self, columns: Wanted, start: int, stop: int) -> Columns:
        bounds = np.clip([start, max(start, stop)], 0, len(self))
        return self.read_ranges(columns, bounds[:1], bounds[1:])

    def read_ranges(self, columns: Wanted, starts: np.ndarray, stops: np.ndarray) -> Columns:
        """The rows of several ranges, end to end. Each file is opened once at most."""
        counts, ends = stops - starts, np.cumsum(self.lengths)
        values, places = _allocate(columns, int(counts.sum())), np.cumsum(counts) - counts
        touched = np.searchsorted(ends, [starts.min(), stops.max() - 1], side="right")
        for number in range(touched[0], min(touched[1] + 1, len(ends))):
            first = ends[number] - self.lengths[number]
            low, high = np.maximum(starts, first), np.minimum(stops, ends[number])
            pieces = np.column_stack([places + low - starts, low - first, high - low])[high > low]
            if len(pieces):
                with open_hdf5(self.files[number]) as file:
                    _fill(values, file[self.group], columns, self.lengths[number], pieces.tolist())
        return values

    def sample(self, columns: Wanted, count: int) -> tuple[np.ndarray, Columns]:
        """The numbers and values of up to `count` rows, in runs from all over the table."""
        edges = np.unique(np.linspace(0, len(self), _SAMPLED_RUNS + 1).astype(np.int64))
        starts, stops = edges[:-1], np.minimum(edges[:-1] + count // _SAMPLED_RUNS, edges[1:])
        rows = np.concatenate([np.arange(*run) for run in zip(starts, stops, strict=True)])
        return rows, self.read_ranges(columns, starts, stops)

    def value(self, dataset: str, row: int) -> int:
        return int(self.read({dataset: Column(dataset, "i8")}, row, row + 1)[dataset][0])

    def copy(self, columns: Wanted, path: Path, running: Sequence[str] = ()) -> None:
        """Write records that can be mapped, for `look_up`.

        Each column in `running` gets a companion NAME_before: its sum over all earlier rows.
        """
        fields = [(name, c.dtype, c.shape) for name, c in columns.items()]
        record = np.dtype(fields + [(f"{name}_before", "i8", ()) for name in running])
        totals = dict.fromkeys(running, 0)
        with atomic(path) as stream:
            header = {"descr": record.descr, "fortran_order": False, "shape": (len(self),)}
            np.lib.format.write_array_header_1_0(stream, header)
            for start in range(0, len(self), ROWS_AT_ONCE):
                values = self.read(columns, start, start + ROWS_AT_ONCE)
                for name in running:
                    sums = totals[name] + np.cumsum(values[name], dtype=np.int64)
                    values[f"{name}_before"], totals[name] = sums - values[name], sums[-1]
                stream.write(as_records(values).data)


def look_up(path: Path, rows: np.ndarray, refusal: str) -> np.ndarray:
    """Records of a `JoinedTable.copy`. `refusal` is for rows that it does not have."""
    records = mapped(path)
    if ((rows < 0) | (rows >= len(records))).any():
        raise GalscaleError(refusal)
    return records.take(rows)


def joined_tables(files: tuple[Path, ...], **counters: str) -> dict[str, JoinedTable]:
    """Tables of a set of files, given each one's name and the stem of its header counts."""
    lengths = []
    for path in files:
        with open_hdf5(path) as file:
            header = file["Header"].attrs
            lengths.append(
                [attribute(header, f"{s}_ThisFile", int, path) for s in counters.values()]
            )
            if path == files[0]:
                totals = [attribute(header, f"{s}_Total", int, path) for s in counters.values()]
    tables = {}
    for name, total, column in zip(counters, totals, zip(*lengths, strict=True), strict=True):
        if sum(column) != total:
            raise GalscaleError(
                f"The files of {files[0]} hold {sum(column)} rows of {name}; their header says "
                f"{total}. They are incomplete, or from different runs."
            )
        tables[name] = JoinedTable(name, files, column)
    return tables
