"""A bucket sort on disk: each part writes its records sorted by key, and blocks gather ranges."""

import io
import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic

_FAN_IN = 256
_SAMPLES = 64


def as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    """One structured array from columns of equal length."""
    fields = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), fields)
    for name, values in columns.items():
        _as_cells(records[name])[...] = _as_cells(np.ascontiguousarray(values))
    return records


def joined_records(pieces: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([_as_bytes(each) for each in pieces]).reshape(-1).view(pieces[0].dtype)


def field(records: np.ndarray, name: str) -> np.ndarray:
    """A contiguous copy of one column of a structured array."""
    values = np.empty(records[name].shape, records[name].dtype)
    _as_cells(values)[...] = _as_cells(records[name])
    return values


def _as_cells(values: np.ndarray) -> np.ndarray:
    """A view with one item for each row, which NumPy copies far faster than a short last axis."""
    if values.ndim == 1 or not values.size:
        return values
    return values.reshape(len(values), -1).view(f"V{values[0].nbytes}")


@lru_cache(maxsize=4096)
def _header(content: bytes) -> tuple[Any, ...]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(content))


def mapped(path: Path) -> np.ndarray:
    """A read-only map of a scratch .npy file, in a tenth of the time that `np.load` takes."""
    with path.open("rb") as stream:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    start = content.find(b"\n", np.lib.format.MAGIC_LEN + 2) + 1
    shape, _, dtype = _header(content[np.lib.format.MAGIC_LEN : start])
    return np.ndarray(shape, dtype, content, start)


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys in order, and their stable argsort. Only `sort` uses vector instructions."""
    bits = len(keys).bit_length()
    if keys.max(initial=0) >= 2 ** (63 - bits):
        order = np.argsort(keys, kind="stable")
        return keys[order].astype(np.int64), order
    packed = keys.astype(np.int64, copy=False) << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> bits, packed & (2**bits - 1)


def _runs(keys: np.ndarray) -> np.ndarray:
    """(2, run): the first of each run of consecutive keys, and the key after its last."""
    ends = np.flatnonzero(np.diff(keys, append=-2) != 1)
    return np.stack([keys[ends] - np.diff(ends, prepend=-1), keys[ends]]) + 1


def _expand(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every integer of the ranges, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Buckets:
    """Keys are integers from 0."""

    folder: Path
    name: str
    parts: Sequence[int]
    bounds: np.ndarray | None = None
    """(part, 2): the range that each part's keys lie in, once they are merged."""

    def _path(self, part: int, what: str) -> Path:
        return self.folder / f"{self.name}.{part}.{what}.npy"

    def _load(self, part: int, what: str) -> np.ndarray:
        return mapped(self._path(part, what))

    def write(self, part: int, keys: np.ndarray, records: np.ndarray) -> None:
        keys, order = _sorted(keys)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        with atomic(self._path(part, "index")) as stream:
            np.save(
                stream, np.stack([np.append(keys[starts], 2**62), np.append(starts, len(keys))])
            )
        with atomic(self._path(part, "records")) as stream:
            np.lib.format.write_array_header_1_0(
                stream, np.lib.format.header_data_from_array_1_0(records)
            )
            for rows in np.array_split(order, 1 + records.nbytes // 2**20):
                stream.write(_as_bytes(records).take(rows, axis=0).data)

    def _index(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        """The keys that a part has and their first rows, each followed by an upper limit."""
        stored, starts = self._load(part, "index")
        return stored, starts

    def _ranges(self, part: int, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the length, in one part, of each of `_runs`."""
        stored, starts = self._index(part)
        first, after = starts[np.searchsorted(stored, runs)]
        return first, after - first

    def totals(self, key_count: int) -> np.ndarray:
        """The number of records under each key."""
        totals = np.zeros(key_count, np.int64)
        for part in self.parts:
            stored, starts = self._index(part)
            totals[stored[:-1]] += np.diff(starts)
        return totals

    def gather(self, keys: np.ndarray, dtype: np.dtype, limit: float = np.inf) -> np.ndarray | None:
        """The records under `keys`, part by part, or None if there are more than `limit`."""
        wanted = dict.fromkeys(self.parts, _runs(keys))
        if self.bounds is not None:
            first, last = np.searchsorted(keys := np.sort(keys), self.bounds.T)
            wanted = {
                p: _runs(keys[first[p] : last[p]]) for p in np.flatnonzero(first < last).tolist()
            }
        ranges, count = {}, 0
        for part, among in wanted.items():
            starts, lengths = ranges[part] = self._ranges(part, among)
            count += lengths.sum()
            if count > limit:
                return None
        records, filled = np.empty(count, dtype), 0
        for part, (starts, lengths) in ranges.items():
            if len(rows := _expand(starts, lengths)):
                into = _as_bytes(records)[filled : filled + len(rows)]
                _as_bytes(self._load(part, "records")).take(rows, 0, into, "clip")
                filled += len(rows)
        return records

    def dtype(self) -> np.dtype:
        return self._load(self.parts[0], "records").dtype

    def merged(self, bounds: np.ndarray | None) -> "Buckets":
        """The same records, once `merge` has run for every part and returned these bounds."""
        return replace(self, name=f"{self.name}-merged", bounds=bounds)

    def merge(self, part: int) -> np.ndarray:
        """Write one part of `merged`, and return its bounds.

        Parts are taken in groups, and each part of a group is given one range of the group's keys.
        A key is then in one file per group, and no longer in one per part.
        """
        size = math.ceil(len(self.parts) / math.ceil(len(self.parts) / _FAN_IN))
        group = self.parts[part // size * size :][:size]
        bounds = self._splitters(group)[part % size :][:2]
        keys, records = [], []
        for member in group:
            stored, starts = self._index(member)
            first, last = np.searchsorted(stored, bounds)
            keys.append(np.repeat(stored[first:last], np.diff(starts[first : last + 1])))
            found = self._load(member, "records")[starts[first] : starts[last]]
            records.append(joined_records([found]))  # a copy, so that the file closes
        joined = joined_records(records)
        del records
        self.merged(None).write(part, np.concatenate(keys), joined)
        return bounds

    def _splitters(self, group: Sequence[int]) -> np.ndarray:
        """Keys that cut a group's records into equal shares, judged from a sample."""
        keys, weights = [], []
        for place, member in enumerate(group):
            stored, starts = self._index(member)
            rows = (np.arange(_SAMPLES) + place / len(group)) / _SAMPLES * starts[-1]
            keys.append(stored[np.searchsorted(starts, rows.astype(np.int64), "right") - 1])
            weights.append(np.full(_SAMPLES, starts[-1] + 1e-9))
        shares = np.arange(1, len(group)) / len(group)
        inner = np.quantile(
            np.concatenate(keys), shares, weights=np.concatenate(weights), method="inverted_cdf"
        )
        return np.array([0, *inner, 2**62], np.int64)


def _as_bytes(records: np.ndarray) -> np.ndarray:
    # NumPy copies structured arrays field by field, which is several times slower.
    return np.ascontiguousarray(records).view(np.uint8).reshape(len(records), records.itemsize)
