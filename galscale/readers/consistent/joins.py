"""Tables on disk that bring together rows from any tree of any file, by halo id.

Ids are hashed into as many shares as there are chunks, so that no task holds more than a chunk's
worth of rows, however large a forest is.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.atomic import atomic
from galscale.buckets import Buckets, as_records
from galscale.columns import distinct

MIXER = np.uint64(0x9E3779B97F4A7C15)
"""For hashing ids: 2^64 over the golden ratio."""

_KEY_LIMIT = 2**62
_MERGED_ABOVE = 256
_READ_FROM_ALL_CHUNKS = ("branches", "subhaloes", "hosts", "tracers", "children")


@dataclass(frozen=True)
class Joins:
    scratch: Path
    chunks: int

    def _table(self, name: str, only: int | None = None) -> Buckets:
        parts = range(self.chunks) if only is None else range(only, only + 1)
        return Buckets(self.scratch, f"consistent_{name}", parts)

    def _gather(self, name: str, keys: np.ndarray, only: int | None = None) -> np.ndarray:
        table = self._table(name, only)
        dtype = table.dtype()
        if only is None and needs_merging(self.chunks):
            table = table.merged(np.load(self._bounds("all"))[_READ_FROM_ALL_CHUNKS.index(name)])
        records = table.gather(keys, dtype)
        assert records is not None
        return records

    def share_of(self, ids: np.ndarray) -> np.ndarray:
        mixed = ids.astype(np.uint64) * MIXER >> np.uint64(32)
        shares = mixed * np.uint64(self.chunks) >> np.uint64(32)
        return shares.astype(np.min_scalar_type(self.chunks))  # short keys sort much faster

    def scatter(self, name: str, chunk: int, **columns: np.ndarray) -> None:
        """Send rows to the share of their `id`."""
        self._table(name).write(chunk, self.share_of(columns["id"]), as_records(columns))

    def share(self, name: str, share: int) -> np.ndarray:
        """What all chunks scattered to one share."""
        return self._gather(name, np.array([share]))

    def file(self, name: str, chunk: int, records: np.ndarray, by: str) -> None:
        """Keep records for `look_up`, under the ids in their field `by`."""
        self._table(name).write(chunk, records[by] & (_KEY_LIMIT - 1), records)

    def look_up(self, name: str, ids: np.ndarray, by: str, only: int | None = None) -> np.ndarray:
        """The records of ascending `ids`, from all chunks or `only` one."""
        records = self._gather(name, distinct(ids & (_KEY_LIMIT - 1)), only)
        if max(ids.max(initial=0), records[by].max(initial=0)) < _KEY_LIMIT:
            return records
        return records[find(ids, records[by]) >= 0]  # two ids may share a key

    def _bounds(self, part: int | str) -> Path:
        return self.scratch / f"consistent_bounds.{part}.npy"

    def merge(self, part: int) -> None:
        """Regroup the tables, so that a reader need not open the files of every chunk."""
        with atomic(self._bounds(part)) as stream:
            np.save(stream, [self._table(name).merge(part) for name in _READ_FROM_ALL_CHUNKS])

    def index_merged(self) -> None:
        bounds = [np.load(self._bounds(part)) for part in range(self.chunks)]
        with atomic(self._bounds("all")) as stream:
            np.save(stream, np.stack(bounds, axis=1))


def needs_merging(chunks: int) -> bool:
    return chunks > _MERGED_ABOVE


def cached_pieces(count: int) -> list[slice]:
    """Ranges of records that stay in the processor's cache while each field is visited."""
    return [slice(start, start + 8192) for start in range(0, count, 8192)]


def find(ordered: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The place of each id in an ascending array, or -1."""
    if not len(ordered):
        return np.full(len(ids), -1)
    places = np.minimum(np.searchsorted(ordered, ids), len(ordered) - 1)
    return np.where(ordered[places] == ids, places, -1)
