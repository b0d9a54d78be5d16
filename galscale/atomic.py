"""Writing a file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic(path: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents appear at `path` only once they are complete."""
    # Runs on several nodes may share the folder, so a process id would not be unique.
    partial = (staging or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
