"""Done markers. Each holds its block's summary, and the checksums of the files that it wrote."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np
import xxhash

from galscale.atomic import atomic, recording
from galscale.engine.files import Checksums, checksum
from galscale.errors import Damaged

Summary = dict[str, np.ndarray]
"""What a block reports: small arrays that merge by addition."""


def add_up(summaries: Iterable[Summary]) -> Summary:
    total: Summary = {}
    for summary in summaries:
        for name, values in summary.items():
            total[name] = total[name] + values if name in total else values
    return total


@dataclass(frozen=True)
class Markers:
    """Those of one pass. Iterating gives the summaries, in block order."""

    store: Path
    folder: Path
    staging: Path
    blocks: Sequence[int]

    def _read(self, block: int) -> tuple[Summary, Checksums]:
        with open(f"{self.folder}/{block}", "rb") as stream:  # noqa: PTH123 - paths are slow
            hashed, content = stream.read(8), stream.read()
        if hashed != xxhash.xxh3_64_digest(content):
            raise Damaged(f"A marker in {self.folder} is damaged. Run the same command again.")
        arrays, files = msgpack.unpackb(content)
        return {n: np.frombuffer(b, t).reshape(s) for n, (b, t, s) in arrays.items()}, files

    def __iter__(self) -> Iterator[Summary]:
        return (self._read(block)[0] for block in self.blocks)

    def files(self) -> Checksums:
        return {name: sums for block in self.blocks for name, sums in self._read(block)[1].items()}

    def _is_done(self, block: int) -> bool:
        # Nothing is synced to disk, so a node's crash can leave a marker without its data.
        try:
            files = self._read(block)[1]
        except (FileNotFoundError, Damaged):
            return False
        return all(checksum(self.store / file) == sums for file, sums in files.items())

    def ensure(self, task: Callable[[int], Summary], block: int) -> None:
        """Run the task, unless it has run and all that it wrote is still sound."""
        if not self._is_done(block):
            with recording() as written:
                summary = {name: np.asarray(values) for name, values in task(block).items()}
            arrays = {name: (v.tobytes(), v.dtype.str, v.shape) for name, v in summary.items()}
            content = msgpack.packb([arrays, checksums(self.store, written)])
            with atomic(self.folder / str(block), self.staging) as stream:
                stream.write(xxhash.xxh3_64_digest(content) + content)


def checksums(store: Path, files: Iterable[Path]) -> Checksums:
    """Of those of the files that are in the store."""
    inside = (file for file in files if file.is_relative_to(store))
    return {str(file.relative_to(store)): sums for file in inside if (sums := checksum(file))}
