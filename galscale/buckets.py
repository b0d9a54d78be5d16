"""A bucket sort on disk: each part writes its records sorted by key, and blocks gather ranges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from galscale.atomic import atomic

_FAN_IN = 256
_SAMPLES = 64


def as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    """One structured array from columns of equal length."""
    fields = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), fields)
    for name, values in columns.items():
        records[name] = values
    return records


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
        return np.asarray(np.load(self._path(part, what), mmap_mode="r"))

    def write(self, part: int, keys: np.ndarray, records: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        keys = keys[order].astype(np.int64)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        with atomic(self._path(part, "index")) as stream:
            np.save(
                stream, np.stack([np.append(keys[starts], 2**62), np.append(starts, len(keys))])
            )
        with atomic(self._path(part, "records")) as stream:
            np.lib.format.write_array_header_2_0(
                stream, np.lib.format.header_data_from_array_1_0(records)
            )
            for rows in np.array_split(order, 1 + records.nbytes // 2**24):
                stream.write(_as_bytes(records).take(rows, axis=0).data)

    def _index(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        """The keys that a part has and their first rows, each followed by an upper limit."""
        stored, starts = self._load(part, "index")
        return stored, starts

    def _ranges(self, part: int, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the length, in one part, of those of `keys` that it has."""
        stored, starts = self._index(part)
        places = np.searchsorted(stored, keys)
        places = places[stored[places] == keys]
        return starts[places], starts[places + 1] - starts[places]

    def totals(self, key_count: int) -> np.ndarray:
        """The number of records under each key."""
        totals = np.zeros(key_count, np.int64)
        for part in self.parts:
            stored, starts = self._index(part)
            totals[stored[:-1]] += np.diff(starts)
        return totals

    def gather(self, keys: np.ndarray, dtype: np.dtype, limit: float = np.inf) -> np.ndarray | None:
        """The records under `keys`, part by part, or None if there are more than `limit`."""
        wanted = dict.fromkeys(self.parts, keys)
        if self.bounds is not None:
            first, last = np.searchsorted(keys := np.sort(keys), self.bounds.T)
            wanted = {p: keys[first[p] : last[p]] for p in np.flatnonzero(first < last).tolist()}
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
            records.append(_as_bytes(found).copy())
        joined = np.concatenate(records).reshape(-1).view(self.dtype())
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
