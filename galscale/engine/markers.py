"""Done markers. Each holds its block's summary, and the checksums of the files that it wrote."""

import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic, recording
from galscale.engine.files import Checksums, checksum

Summary = dict[str, np.ndarray]
"""What a block reports: small arrays that merge by addition."""

_FILES = "written files"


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
        with (self.folder / f"{block}.npz").open("rb") as stream, np.load(stream) as marker:
            summary = dict(marker)
        return summary, json.loads(summary.pop(_FILES).tobytes())

    def __iter__(self) -> Iterator[Summary]:
        return (self._read(block)[0] for block in self.blocks)

    def files(self) -> Checksums:
        return {name: sums for block in self.blocks for name, sums in self._read(block)[1].items()}

    def _is_done(self, block: int) -> bool:
        # Nothing is synced to disk, so a node's crash can leave a marker without its data.
        try:
            files = self._read(block)[1]
        except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
            return False
        return all(checksum(self.store / file) == sums for file, sums in files.items())

    def ensure(self, task: Callable[[int], Summary], block: int) -> None:
        """Run the task, unless it has run and all that it wrote is still sound."""
        if not self._is_done(block):
            with recording() as written:
                summary: dict[str, Any] = task(block)
            text = json.dumps(checksums(self.store, written)).encode()
            with atomic(self.folder / f"{block}.npz", self.staging) as stream:
                np.savez(stream, **summary, **{_FILES: np.frombuffer(text, np.uint8)})  # type: ignore


def checksums(store: Path, files: Iterable[Path]) -> Checksums:
    """Of those of the files that are in the store."""
    inside = (file for file in files if file.is_relative_to(store))
    return {str(file.relative_to(store)): sums for file in inside if (sums := checksum(file))}
