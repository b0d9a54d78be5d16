"""Named arrays in an .npz file that is written whole or not at all, and checksummed."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns


def _checksum(arrays: Columns) -> str:
    """Covers names and shapes too, which can be damaged without failing the archive's own CRC."""
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def save_arrays(path: Path, arrays: Columns, staging: Path | None = None) -> None:
    contents: dict[str, Any] = arrays | {"checksum": np.array(_checksum(arrays))}
    with atomic(path, staging) as stream:
        np.savez(stream, allow_pickle=False, **contents)


def load_arrays(path: Path) -> Columns:
    """One flipped bit can make this raise almost anything, from zipfile or from NumPy."""
    with path.open("rb") as stream, np.load(stream) as archive:
        arrays = dict(archive)
    if str(arrays.pop("checksum")) != _checksum(arrays):
        raise ValueError(f"the checksum of {path.name} is wrong")
    return arrays
