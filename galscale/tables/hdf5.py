"""HDF5: one dataset for each column."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galscale.columns import Columns
from galscale.tables.layout import Column, Names, Table

_KEY = "galscale_export"
_CHUNK_BYTES = 2**17


def check(table: Table) -> None:
    """It holds any."""


def is_export(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        return _KEY in file.attrs


def _attribute(value: Any) -> Any:
    """Numbers, lists of them and text as they are, and anything else as JSON."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    numbers = value if isinstance(value, list) else [value]
    if numbers and all(
        isinstance(n, float) or (isinstance(n, int) and abs(n) < 2**63) for n in numbers
    ):
        return np.asarray(value)
    return json.dumps(value)


def _annotate(item: h5py.HLObject, attrs: Mapping[str, Any]) -> None:
    names = Names(_KEY)
    item.attrs.update({names.new(name): _attribute(value) for name, value in attrs.items()})


def _create(file: h5py.File, column: Column, rows: int | None) -> h5py.Dataset:
    growing = {
        "maxshape": (None, *column.shape),
        "chunks": (max(_CHUNK_BYTES // column.cell_bytes, 1), *column.shape),
    }
    shape = (rows or 0, *column.shape)
    return file.create_dataset(column.name, shape, column.dtype, **growing if rows is None else {})


def write(path: Path, table: Table, blocks: Iterable[Columns]) -> None:
    with h5py.File(path, "w", track_order=True, locking=False) as file:
        _annotate(file, table.attrs)
        file.attrs[_KEY] = json.dumps(table.description())
        datasets = {column.name: _create(file, column, table.rows) for column in table.columns}
        for column in table.columns:
            _annotate(datasets[column.name], column.attrs)
        for each in table.coordinates:
            dataset = file.create_dataset(f"coordinates/{each.column.name}", data=each.values)
            _annotate(dataset, each.column.attrs | {"dim": each.dim})
        start = stop = 0
        for block in blocks:
            for name, values in block.items():
                stop = start + len(values)
                if table.rows is None:
                    datasets[name].resize(stop, axis=0)
                datasets[name][start:stop] = values
            start = stop
