"""Reading finished stores: rows for tasks, and lazy datasets for people."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from galscale.engine.claim import WORK_FOLDER, check_whole, read_json
from galscale.engine.files import signature
from galscale.errors import GalscaleError
from galscale.schema import FORMAT_VERSION, VARIABLES

if TYPE_CHECKING:
    import xarray as xr

PathLike = str | os.PathLike[str]
_NEVER_ALL_NAN = ("temporal", "static", "peak_mass", "sfr_history", "metallicity_history")


def as_path(location: PathLike) -> Path:
    """An absolute path, which means the same on every worker."""
    if not isinstance(location, str | os.PathLike):
        raise GalscaleError(
            f"Expected a path; got a {type(location).__name__}. Save a dataset with to_zarr "
            "first, or use galscale.predict, correct and observe, which take datasets."
        )
    return Path(location).expanduser().absolute()


@dataclass(frozen=True)
class Store:
    """A finished store, or a selection from one that xarray saved. It is cheap to send."""

    path: Path
    attrs: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    dims: dict[str, tuple[str, ...]]

    @classmethod
    def open(cls, location: PathLike, kind: str | None = None) -> Store:
        path = as_path(location)
        attrs = _root_attributes(path)
        record = attrs["galscale"]
        if record["format_version"] > FORMAT_VERSION:
            raise GalscaleError(
                f"{path} has format version {record['format_version']}; this galscale reads up "
                f"to {FORMAT_VERSION}. Upgrade galscale."
            )
        if kind not in (None, record["kind"]):
            raise GalscaleError(f"{path} holds {record['kind']}; expected a store of {kind}.")
        shapes, dims = {}, {}
        for name, array in zarr.open_group(path, mode="r").arrays():
            if array.ndim and not (path / name / ("c" + ".0" * array.ndim)).exists():
                _check_saved_selection(path / name, array)
            shapes[name] = array.shape
            dims[name] = tuple(getattr(array.metadata, "dimension_names", None) or ())
        store = cls(path, attrs, shapes, dims)
        store.require("halo_id")
        return store

    def require(self, *names: str) -> None:
        if lacking := [name for name in names if name not in self.shapes]:
            raise GalscaleError(
                f"{self.path} lacks {', '.join(lacking)}. Keep every variable when you save a "
                "selection of haloes."
            )
        for name in names:
            if self.dims[name] != VARIABLES[name].dims:
                raise GalscaleError(
                    f"{self.path / name} has dimensions {self.dims[name]}; expected "
                    f"{VARIABLES[name].dims}. Select haloes with isel and a list or a mask."
                )

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def digest(self) -> str:
        """It changes whenever the contents do."""
        return signature([self.path])

    def __len__(self) -> int:
        return self.shapes["halo_id"][0]

    def read(self, names: Iterable[str], rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """Those of the variables that the store has."""
        return {name: self._read(name, rows) for name in names if name in self.shapes}

    def labels(self, name: str) -> list[str]:
        return self._read(name, slice(None)).tolist()

    def _read(self, name: str, rows: slice) -> np.ndarray:
        self.require(name)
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
    if root.exists():
        check_whole(path)
    elif (path / WORK_FOLDER).exists():
        raise GalscaleError(f"{path} is unfinished. Run the command that made it again to resume.")
    attrs = read_json(root).get("attributes", {})
    if "galscale" not in attrs:
        remedy = "`ingest` makes one; a selection from one keeps its attributes and zarr format 3."
        if inside := [str(store) for store in sorted(path.glob("*.zarr"))]:
            remedy = f"Did you mean {' or '.join(inside)}?"
        raise GalscaleError(f"{path} is not a galscale store. {remedy}")
    return attrs


def _check_saved_selection(folder: Path, array: zarr.Array) -> None:
    """xarray leaves out chunks that are all NaN, but whole rows of these arrays never are."""
    size = array.shards or array.chunks
    if folder.name in _NEVER_ALL_NAN and size[1:] == array.shape[1:] and np.isnan(array.fill_value):
        expected = math.ceil(array.shape[0] / size[0])
        found = sum(f.is_file() and f.stat().st_size > 0 for f in (folder / "c").rglob("*"))
        if found < expected:
            raise GalscaleError(f"{folder} has {found} of its {expected} chunks. Save it again.")
