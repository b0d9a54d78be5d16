"""The files of a per-halo array: zarr's shards, with uncompressed chunks that end in a CRC-32C.

zarr copies every byte several times, and takes milliseconds for each call. Rows lie in such a file
as they do in memory, so here they move once, and a task need not import zarr.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

_CRC_BYTES, _CACHE_LINE = 4, 64
_ABSENT = 2**64 - 1


def _crc(values: np.ndarray) -> bytes:
    return google_crc32c.value(values).to_bytes(_CRC_BYTES, "little")


def _fill_checked(values: np.ndarray, stream: Any) -> None:
    if stream.readinto(values.data) != values.nbytes or stream.read(_CRC_BYTES) != _crc(values):
        raise ValueError(f"the checksum in {Path(stream.name).name} does not match")


def _empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """On a cache line. Zen 3 reads files five times slower into where large arrays start."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


@dataclass(frozen=True)
class Shards:
    dtype: np.dtype
    shape: tuple[int, ...]
    shard_rows: int
    chunk_rows: int

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> "Shards | None":
        """From the zarr metadata that galscale gave an array. None if it is written whole."""
        codec = metadata["codecs"][0]
        if codec["name"] != "sharding_indexed":
            return None
        return cls(
            np.dtype(metadata["data_type"]).newbyteorder("<"),
            tuple(metadata["shape"]),
            metadata["chunk_grid"]["configuration"]["chunk_shape"][0],
            codec["configuration"]["chunk_shape"][0],
        )

    def file(self, row: int) -> str:
        """The name of the one that holds a row."""
        return f"c.{row // self.shard_rows}" + ".0" * len(self.shape[1:])

    def _empty_index(self) -> np.ndarray:
        """Each chunk's offset and length."""
        return np.full((self.shard_rows // self.chunk_rows, 2), _ABSENT, "<u8")

    def write(self, stream: BinaryIO, values: np.ndarray) -> None:
        """One shard, from all of its rows."""
        index = self._empty_index()
        for number in range(math.ceil(len(values) / self.chunk_rows)):
            rows = values[number * self.chunk_rows :][: self.chunk_rows]
            chunk = np.ascontiguousarray(rows, self.dtype)
            if spare := self.chunk_rows - len(chunk):
                fill = np.nan if self.dtype.kind == "f" else 0
                chunk = np.concatenate([chunk, np.full((spare, *self.shape[1:]), fill, self.dtype)])
            index[number] = stream.tell(), chunk.nbytes + _CRC_BYTES
            stream.write(chunk.data)
            stream.write(_crc(chunk))
        stream.write(index.tobytes() + _crc(index))

    def read(self, folder: Path, rows: range) -> np.ndarray:
        """Consecutive rows. Damage raises ValueError or OSError."""
        values = _empty((len(rows), *self.shape[1:]), self.dtype)
        start = rows.start
        while start < rows.stop:
            stop = min((start // self.shard_rows + 1) * self.shard_rows, rows.stop)
            with (folder / self.file(start)).open("rb") as stream:
                part = values[start - rows.start : stop - rows.start]
                self._fill(part, stream, start % self.shard_rows)
            start = stop
        return values

    def _fill(self, values: np.ndarray, stream: BinaryIO, first: int) -> None:
        index, size = self._empty_index(), self.chunk_rows
        stream.seek(-index.nbytes - _CRC_BYTES, 2)
        _fill_checked(index, stream)
        for number in range(first // size, math.ceil((first + len(values)) / size)):
            place = number * size - first
            wanted = values[max(place, 0) : place + size]
            stream.seek(index[number, 0].item())
            if len(wanted) == size:
                _fill_checked(wanted, stream)
            else:  # the checksum covers the whole chunk
                _fill_checked(chunk := _empty((size, *self.shape[1:]), self.dtype), stream)
                wanted[:] = chunk[max(-place, 0) :][: len(wanted)]
