"""Reading finished stores: rows for tasks, and lazy datasets for people."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from galscale.engine.output import WORK_FOLDER
from galscale.errors import GalscaleError
from galscale.schema import FORMAT_VERSION, VARIABLES

if TYPE_CHECKING:
    import xarray as xr

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Store:
    """A finished store, or a selection from one that xarray saved. It is cheap to send."""

    path: Path
    attrs: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]

    @classmethod
    def open(cls, location: PathLike, kind: str | None = None) -> Store:
        path = Path(location).expanduser().absolute()
        attrs = _root_attributes(path)
        record = attrs["galscale"]
        if record["format_version"] > FORMAT_VERSION:
            raise GalscaleError(
                f"{path} has format version {record['format_version']}; this galscale reads up "
                f"to {FORMAT_VERSION}. Upgrade galscale."
            )
        if kind not in (None, record["kind"]):
            raise GalscaleError(f"{path} holds {record['kind']}; expected a store of {kind}.")
        shapes = {}
        for name, array in zarr.open_group(path, mode="r").arrays():
            _check_whole(path / name, array)
            shapes[name] = array.shape
        store = cls(path, attrs, shapes)
        store.require("halo_id")
        return store

    def require(self, *names: str) -> None:
        if lacking := [name for name in names if name not in self.shapes]:
            raise GalscaleError(
                f"{self.path} lacks {', '.join(lacking)}. Keep every variable when you save a "
                "selection of haloes."
            )

    def __len__(self) -> int:
        return self.shapes["halo_id"][0]

    def read(self, names: Iterable[str], rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """Those of the variables that the store has."""
        return {name: self._read(name, rows) for name in names if name in self.shapes}

    def labels(self, name: str) -> list[str]:
        return self._read(name, slice(None)).tolist()

    def _read(self, name: str, rows: slice) -> np.ndarray:
        try:
            values = np.asarray(zarr.open_array(self.path / name, mode="r")[rows])
        except (ValueError, RuntimeError, OSError) as error:
            raise GalscaleError(
                f"{self.path / name} is damaged or truncated ({error}). "
                "Make the store again with --overwrite."
            ) from error
        dtype = VARIABLES[name].dtype
        return values if dtype == "str" else values.astype(dtype, copy=False)

    def dataset(self) -> xr.Dataset:
        """A lazy dataset, with one chunk per block."""
        import xarray as xr

        ids = zarr.open_array(self.path / "halo_id", mode="r")
        chunks = {"halo": (ids.shards or ids.chunks)[0]}
        # Without the store's encoding, any selection can be saved again.
        listed = zarr.open_group(self.path, mode="r").metadata.consolidated_metadata is not None
        return xr.open_zarr(self.path, chunks=chunks, consolidated=listed).drop_encoding()


def _root_attributes(path: Path) -> dict[str, Any]:
    root = path / "zarr.json"
    if not path.exists():
        raise GalscaleError(f"{path} does not exist.")
    if not root.exists() and (path / WORK_FOLDER).exists():
        raise GalscaleError(f"{path} is unfinished. Run the command that made it again to resume.")
    try:
        attrs = json.loads(root.read_bytes()).get("attributes", {}) if root.exists() else {}
    except ValueError as error:
        raise GalscaleError(f"{root} is damaged or truncated ({error}).") from error
    if "galscale" not in attrs:
        inside = [str(store) for store in sorted(path.glob("*.zarr"))]
        remedy = (
            f"Did you mean {' or '.join(inside)}?" if inside else "`galscale ingest` makes one."
        )
        raise GalscaleError(f"{path} is not a galscale store. {remedy}")
    return attrs


def _check_whole(folder: Path, array: zarr.Array) -> None:
    """Refuse a missing or empty chunk, which zarr would read as fill values."""
    encoding = getattr(array.metadata, "chunk_key_encoding", None)
    if getattr(encoding, "separator", "/") == ".":  # other writers may leave empty chunks out
        sizes = zip(array.shape, array.shards or array.chunks, strict=True)
        expected = math.prod(math.ceil(length / size) for length, size in sizes)
        found = sum(f.suffix != ".partial" and f.stat().st_size > 0 for f in folder.glob("c.*"))
        if found < expected:
            raise GalscaleError(
                f"{folder} has {found} of its {expected} chunk files. "
                "Make the store again with --overwrite."
            )
