"""The zarr arrays of a store: their layout, and writing their chunks."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from galscale.atomic import atomic
from galscale.engine.shards import Shards
from galscale.schema import VARIABLES, attributes

CHUNK_ROWS = 16_384
"""zarr, and so xarray, spends a third of a millisecond on a chunk, however small."""

Shapes = Mapping[str, tuple[int, ...]]
"""Of per-halo variables, after the halo axis."""

_CHUNK_VALUES = 2**23
_SHARED_DIMENSIONS = ("halo", "time", "axis")
_METADATA_BYTES = 6000  # an array's, with its copies in the root and the manifest
_CONSTANTS = 8


def prefixed(prefix: str, name: str) -> str:
    return f"{prefix}_{name}" if prefix and name not in _SHARED_DIMENSIONS else name


def _chunk_rows(shard_rows: int, shape: tuple[int, ...]) -> int:
    """A divisor of the shard's rows near `CHUNK_ROWS`, or all of them if there is none."""
    wanted = min(CHUNK_ROWS, max(_CHUNK_VALUES // max(math.prod(shape), 1), 1))
    fewest = math.ceil(shard_rows / wanted)
    return shard_rows // next((n for n in range(fewest, 4 * fewest) if shard_rows % n == 0), 1)


def footprint(count: int, shapes: Shapes, block_size: int) -> tuple[int, int]:
    """The bytes and the number of files of a store, with its few small arrays."""
    shard_rows, total = min(block_size, count), (len(shapes) + _CONSTANTS) * _METADATA_BYTES
    for name, shape in shapes.items():
        rows = _chunk_rows(shard_rows, shape)
        row_bytes = math.prod(shape) * np.dtype(VARIABLES[name].dtype).itemsize
        total += math.ceil(count / rows) * rows * row_bytes
    return total, len(shapes) * (math.ceil(count / block_size) + 1) + 2 * _CONSTANTS


@dataclass(frozen=True)
class Array:
    """A registered variable as it is stored."""

    variable: str
    prefix: str
    shape: tuple[int, ...]
    block_size: int | None
    """None for a small array that is written whole."""
    attrs: Mapping[str, Any]
    """Beside, or instead of, the registry's."""

    @property
    def name(self) -> str:
        return prefixed(self.prefix, self.variable)

    @property
    def shards(self) -> Shards | None:
        if self.block_size is None:
            return None
        dtype = np.dtype(VARIABLES[self.variable].dtype).newbyteorder("<")
        rows = min(self.block_size, self.shape[0])
        return Shards(dtype, self.shape, rows, _chunk_rows(rows, self.shape[1:]))

    def _in_memory(self, files: dict[str, Any]) -> Any:
        import zarr
        from zarr.codecs import Crc32cCodec

        variable = VARIABLES[self.variable]
        chunks, shards = tuple(max(size, 1) for size in self.shape), None
        if own := self.shards:
            chunks, shards = (own.chunk_rows, *chunks[1:]), (own.shard_rows, *chunks[1:])
        return zarr.create_array(
            files,
            shape=self.shape,
            dtype=str if variable.dtype == "str" else variable.dtype,
            chunks=chunks,
            shards=shards,
            compressors=[Crc32cCodec()],  # noisy floats hardly compress
            fill_value=np.nan if variable.dtype.startswith("float") else None,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=[prefixed(self.prefix, dim) for dim in variable.dims],
            attributes=attributes(self.variable) | dict(self.attrs),
            config={"write_empty_chunks": True},
        )

    def metadata(self) -> dict[str, Any]:
        files: dict[str, Any] = {}
        self._in_memory(files)
        return json.loads(files["zarr.json"].to_bytes())

    def writers(self, rows: slice, values: np.ndarray) -> dict[str, Callable[[BinaryIO], object]]:
        """What writes each of the files that hold these rows, by its name."""
        if (shards := self.shards) is None:
            files: dict[str, Any] = {}
            self._in_memory(files)[rows] = values
            del files["zarr.json"]
            return {key: methodcaller("write", each.to_bytes()) for key, each in files.items()}
        start, stop, _ = rows.indices(self.shape[0])
        if values.shape != (stop - start, *self.shape[1:]):
            raise ValueError(f"{self.name} has shape {self.shape}; {rows} got {values.shape}.")
        return {shards.file(start): partial(shards.write, values=values)} if values.size else {}


@dataclass(frozen=True)
class BlockWriter:
    """What a task needs to write its rows. A block is one shard, so no two tasks share a file."""

    path: Path
    staging: Path
    arrays: dict[str, Array]
    """By their names in the registry."""
    only: frozenset[str] | None
    """The files to write, in a repair."""

    def write(self, rows: slice, columns: Mapping[str, np.ndarray]) -> None:
        """`rows` is a whole block."""
        for name, values in columns.items():
            array = self.arrays[name]
            for key, write in array.writers(rows, values).items():
                if self.only is None or f"{array.name}/{key}" in self.only:
                    with atomic(self.path / array.name / key, self.staging) as stream:
                        write(stream)


def block_of(file: str) -> int:
    """The block whose rows a per-halo array's file holds."""
    return int(file.rsplit("/", 1)[1].split(".")[1])


def remove_array(folder: Path) -> None:
    """Remove an array, and nothing that a user has put among its files."""
    if folder.is_dir():
        for pattern in ("zarr.json", "c.[0-9]*"):
            for file in folder.glob(pattern):
                file.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
