"""A disk cache of arrays. It only saves time, so no fault in it stops a run."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from galscale.atomic import atomic
from galscale.light.populations import Arrays


def cached(make: Callable[[], Arrays], *, settings: Any, files: Iterable[Path]) -> Arrays:
    """`make()`, or what it gave before for the same JSON `settings` and contents of `files`."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    path = Path(platformdirs.user_cache_dir("galscale")) / f"light-{digest.hexdigest()[:32]}.npz"

    # A damaged archive can raise nearly anything, from zipfile or from NumPy's header parser.
    with suppress(Exception):
        return load_arrays(path)
    arrays = make()
    with suppress(OSError):
        save_arrays(path, arrays)
    return arrays


def _checksum(arrays: Arrays) -> str:
    """Covers names and shapes too, which can be damaged without failing the archive's own CRC."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def load_arrays(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    if str(arrays.pop("checksum")) != _checksum(arrays):
        raise ValueError(f"the checksum of {path.name} is wrong")
    return arrays


def save_arrays(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    contents: dict[str, Any] = {**arrays, "checksum": _checksum(arrays)}
    with atomic(path) as file:
        np.savez(file, **contents)
