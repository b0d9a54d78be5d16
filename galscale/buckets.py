"""A bucket sort on disk: each part writes its records sorted by key, and blocks gather ranges."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.atomic import atomic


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
    folder: Path
    name: str
    parts: range

    def _path(self, part: int, what: str) -> Path:
        return self.folder / f"{self.name}.{part}.{what}.npy"

    def _load(self, part: int, what: str) -> np.ndarray:
        return np.asarray(np.load(self._path(part, what), mmap_mode="r"))

    def write(self, part: int, keys: np.ndarray, records: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        keys = keys[order].astype(np.int64)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        index = np.stack([keys[starts], starts, np.diff(starts, append=len(keys))])
        for what, array in (("index", index), ("records", _take(records, order))):
            with atomic(self._path(part, what)) as stream:
                np.save(stream, array)

    def _ranges(self, part: int, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the length, in one part, of those of `keys` that it has."""
        stored, starts, lengths = self._load(part, "index")
        if not len(stored):
            return starts, lengths
        places = np.minimum(np.searchsorted(stored, keys), len(stored) - 1)
        places = places[stored[places] == keys]
        return starts[places], lengths[places]

    def totals(self, key_count: int) -> np.ndarray:
        """The number of records under each key."""
        totals = np.zeros(key_count, np.int64)
        for part in self.parts:
            stored, _, lengths = self._load(part, "index")
            totals[stored] += lengths
        return totals

    def gather(self, keys: np.ndarray, dtype: np.dtype, limit: float = np.inf) -> np.ndarray | None:
        """The records under `keys`, part by part, or None if there are more than `limit`."""
        ranges, count = {}, 0
        for part in self.parts:
            starts, lengths = ranges[part] = self._ranges(part, keys)
            count += lengths.sum()
            if count > limit:
                return None
        records, filled = np.empty(count, dtype), 0
        for part, (starts, lengths) in ranges.items():
            if len(rows := _expand(starts, lengths)):
                found = _take(self._load(part, "records"), rows)
                _as_bytes(records)[filled : filled + len(rows)] = _as_bytes(found)
                filled += len(rows)
        return records

    def dtype(self) -> np.dtype:
        return self._load(self.parts[0], "records").dtype


def _as_bytes(records: np.ndarray) -> np.ndarray:
    # NumPy copies structured arrays field by field, which is several times slower.
    return records.view(np.uint8).reshape(len(records), records.itemsize)


def _take(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _as_bytes(records).take(rows, axis=0).reshape(-1).view(records.dtype)
