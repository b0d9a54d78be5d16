"""Writing JSON, and noticing when inputs change."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from galscale.atomic import atomic


def as_json(content: Any) -> Any:
    """`content` as it reads back from JSON, with NumPy's numbers as Python's."""
    return json.loads(json.dumps(content, default=lambda number: number.item()))


def write_json(path: Path, content: Any, staging: Path | None = None) -> None:
    with atomic(path, staging) as stream:
        stream.write(json.dumps(content, indent=1).encode())


def signature(paths: Iterable[Path]) -> str:
    """A digest of the names, sizes and times of files, and of all files below folders."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                status = file.stat()
                name = file.relative_to(path) if file != path else file.name
                digest.update(repr((str(name), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]
