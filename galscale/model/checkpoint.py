"""Arrays that a later run can trust: written whole or not at all, and checksummed."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from galscale.archives import load_arrays, save_arrays
from galscale.columns import Columns

log = logging.getLogger("galscale")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    staging: Path | None = None

    def write(self, arrays: Columns) -> None:
        save_arrays(self.path, arrays, self.staging)

    def read(self) -> Columns | None:
        """The arrays, or None if their work has to be done, or done again."""
        if not self.path.exists():
            return None
        with suppress(Exception):
            return load_arrays(self.path)
        log.warning("%s is damaged, so that step is done again.", self.path)
        return None
