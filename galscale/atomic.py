"""Writing a file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

_WRITTEN: ContextVar[list[Path]] = ContextVar("written")


@contextmanager
def atomic(path: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents appear at `path` only once they are complete."""
    # Runs on several nodes may share the folder, so a process id would not be unique.
    partial = (staging or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        # On a write-only file NumPy uses C's fwrite, and loses the errno of a full disk.
        with partial.open("w+b") as stream:
            yield stream
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    _WRITTEN.get([]).append(path)


@contextmanager
def recording() -> Iterator[list[Path]]:
    """A list that gains each file which this thread writes with `atomic`."""
    written: list[Path] = []
    token = _WRITTEN.set(written)
    try:
        yield written
    finally:
        _WRITTEN.reset(token)
