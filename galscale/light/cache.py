"""A disk cache of arrays. It only saves time, so no fault in it stops a run."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from galscale.archives import load_arrays, save_arrays
from galscale.columns import Columns


def cached(make: Callable[[], Columns], *, settings: Any, files: Iterable[Path]) -> Columns:
    """`make()`, or what it gave before for the same JSON `settings` and contents of `files`."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    path = Path(platformdirs.user_cache_dir("galscale")) / f"light-{digest.hexdigest()[:32]}.npz"

    with suppress(Exception):
        return load_arrays(path)
    arrays = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_arrays(path, arrays)
    return arrays
