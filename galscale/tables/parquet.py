"""Parquet: one row group for each block."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from galscale.columns import Columns
from galscale.tables.layout import Column, Table

_KEY = "galscale_export"


def check(table: Table) -> None:
    """It holds any."""


def is_export(path: Path) -> bool:
    return _KEY.encode() in (pq.read_schema(path).metadata or {})


def _field(column: Column) -> pa.Field:
    kind = pa.from_numpy_dtype(column.dtype)
    for size in reversed(column.shape):
        kind = pa.list_(pa.field("element", kind, nullable=False), size)
    notes = {"units": column.unit, "long_name": column.meaning}
    encoded = {name: text.encode(errors="backslashreplace") for name, text in notes.items() if text}
    return pa.field(column.name, kind, nullable=False, metadata=encoded)


def _array(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    if values.ndim > 1:
        cells = _array(values.reshape(-1, *values.shape[2:]), kind.value_type)
        return pa.FixedSizeListArray.from_arrays(cells, type=kind)
    # Unlike pa.array, this does not import pandas.
    packed = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(packed))
    return pa.Array.from_buffers(kind, len(values), [None, buffer])


def _metadata(table: Table) -> dict[str, str]:
    """The same description, where pandas and astropy look for theirs too."""
    description = json.dumps(table.description())
    for_astropy = [
        {"name": c.name, "datatype": c.dtype.name, "description": ascii(c.meaning)[1:-1]}
        # It would warn of a unit of several words, such as "log Msun".
        | ({"unit": c.unit} if c.unit.replace("/", "").isalnum() else {})
        for c in table.columns
    ]
    return {
        _KEY: description,
        "PANDAS_ATTRS": description,
        "table_meta_yaml": json.dumps({"datatype": for_astropy}),
    }


def write(path: Path, table: Table, blocks: Iterable[Columns]) -> None:
    schema = pa.schema(map(_field, table.columns), _metadata(table))
    scalars = [column.name for column in table.columns if not column.shape]
    # Noisy floats hardly compress. The statistics let readers skip row groups.
    settings = {"compression": "none", "use_dictionary": False, "write_statistics": scalars}
    with pq.ParquetWriter(path, schema, write_batch_size=2**14, **settings) as writer:
        for block in blocks:
            arrays = [_array(block[field.name], field.type) for field in schema]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
