"""Sharing Consistent-Trees files out in chunks of whole trees, with no index of the trees."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.readers.branches import ROWS_PER_HALO
from galscale.readers.consistent.columns import TreeFile

Batch = tuple[int, Columns]
"""Consecutive rows, after the offset in their file at which they start."""
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Job:
    """A task's reading: a range of one file, or several small files, or all of a gzipped one."""

    files: range
    chunks: range
    """Those that it makes. Only a file that cannot be entered midway makes more than one."""
    start: int
    """In chunks, from the beginning of the file."""
    rows: int
    """Of a chunk, roughly."""

    def bounds(self, file: TreeFile) -> range:
        """Of the chunks, as offsets. A tree belongs to the chunk in which its root starts."""
        step = self.rows * file.row_length
        return range(self.start * step, (self.start + len(self.chunks)) * step + 1, step)


def plan(files: Sequence[TreeFile], block_size: int, batch_rows: int) -> list[Job]:
    """Jobs whose chunks are a whole number of batches, or else less than one."""
    rows = max(block_size * ROWS_PER_HALO, _FEWEST_ROWS)
    rows -= rows % min(rows, batch_rows)
    jobs: list[Job] = []
    chunk = room = 0
    for number, file in enumerate(files):
        length = file.length // file.row_length + 1
        if length <= room:
            room -= length
            jobs[-1] = Job(range(jobs[-1].files.start, number + 1), jobs[-1].chunks, 0, rows)
            continue
        count, room = -(-length // rows), max(rows - length, 0)
        each = 1 if file.seekable else count
        for start in range(0, count, each):
            chunks = range(chunk + start, chunk + start + each)
            jobs.append(Job(range(number, number + 1), chunks, start, rows))
        chunk += count
    return jobs


def whole_trees(batches: Iterable[Batch], bounds: range) -> Iterator[list[Columns]]:
    """The rows of each chunk in turn, from batches that do not straddle the `bounds`."""
    count, done = len(bounds) - 1, 0
    held: list[Columns] = []
    owner = 0 if bounds[0] == 0 else -1  # -1 while in a tree that started before the bounds
    for offset, rows in batches:
        chunk = bisect.bisect_right(bounds, offset) - 1
        if chunk == count and owner < 0:
            break
        if chunk > owner:
            roots = np.flatnonzero(rows["desc_id"] < 0)
            first = roots[0] if len(roots) else None
            if owner >= 0:
                held.append({name: values[:first] for name, values in rows.items()})
            if first is None:
                continue
            if chunk == count:
                break
            for _ in range(done, chunk):
                yield held
                held = []
            owner = done = chunk
            rows = {name: values[first:] for name, values in rows.items()}
        held.append(rows)
    for _ in range(done, count):
        yield held
        held = []
