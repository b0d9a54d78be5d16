"""The record that makes a folder galscale's: what run it holds, and which arrays that wrote.

It lies in `WORK_FOLDER` while a run lasts, and afterwards beside the chunks of `halo_id`. No zarr
reader sees it there, so a copy that a user saves with xarray is never taken for galscale's own.
"""

import json
from pathlib import Path
from typing import Any

from galscale.errors import GalscaleError
from galscale.schema import VARIABLES

WORK_FOLDER = ".galscale"
ONGOING = Path(WORK_FOLDER, "claim.json")
FINISHED = Path("halo_id", "claim.json")
_CHUNKS = "c.[0-9]*"


def read_json(path: Path) -> dict[str, Any]:
    """The contents, or nothing if the file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def check_free(path: Path, kind: str) -> None:
    """Refuse a path that holds anything but galscale's own store of this kind."""
    earlier = read_json(path / ONGOING) or read_json(path / FINISHED)
    if earlier and earlier["kind"] != kind:
        raise GalscaleError(
            f"{path} holds {earlier['kind']}, and this command writes {kind}. "
            "Choose another output path."
        )
    empty = (
        all(p.name == WORK_FOLDER for p in path.iterdir()) if path.is_dir() else not path.exists()
    )
    if not (earlier or empty):
        raise GalscaleError(
            f"{path} holds something that galscale did not write, and not even --overwrite "
            "removes that. Choose another output path."
        )


def chunk_bytes(array: Path) -> int:
    return sum(file.stat().st_size for file in array.glob(_CHUNKS) if file.suffix != ".partial")


def check_whole(path: Path) -> None:
    """Refuse a store with a missing or truncated chunk, which zarr could read as fill values."""
    remedy = "Make the store again with --overwrite."
    if not read_json(path / "zarr.json"):
        raise GalscaleError(f"{path / 'zarr.json'} is damaged or truncated. {remedy}")
    for name, expected in read_json(path / FINISHED).get("bytes", {}).items():
        if (found := chunk_bytes(path / name)) != expected:
            raise GalscaleError(
                f"{path / name} has a missing or truncated file: its chunks hold {found:,} bytes, "
                f"and {expected:,} were written. {remedy}"
            )


def remove_arrays(path: Path, names: list[str]) -> None:
    """Remove the root and these arrays, and nothing that a user has put among them."""
    for file in ("zarr.json", FINISHED):
        (path / file).unlink(missing_ok=True)
    for folder in (path / name for name in names if name in VARIABLES):
        if folder.is_dir():
            for pattern in (_CHUNKS, "zarr.json", "zarr.*.partial"):
                for file in folder.glob(pattern):
                    file.unlink()
            if not any(folder.iterdir()):
                folder.rmdir()
