"""Arrays that a later run can trust: written whole or not at all, and checksummed."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns

log = logging.getLogger("galscale")


def _checksum(arrays: Columns) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        digest.update(repr((name, values.dtype.str, values.shape)).encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    staging: Path | None = None

    def write(self, arrays: Columns) -> None:
        content: dict[str, Any] = arrays | {"checksum": np.array(_checksum(arrays))}
        with atomic(self.path, self.staging) as stream:
            np.savez(stream, allow_pickle=False, **content)

    def read(self) -> Columns | None:
        """The arrays, or None if their work has to be done, or done again."""
        if not self.path.exists():
            return None
        # One flipped bit can make zipfile or NumPy raise almost anything.
        with suppress(Exception), self.path.open("rb") as stream, np.load(stream) as file:
            arrays = dict(file)
            if arrays.pop("checksum") == _checksum(arrays):
                return arrays
        log.warning("%s is damaged, so that step is done again.", self.path)
        return None
