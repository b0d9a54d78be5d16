"""Reading finished stores: rows for tasks, and lazy datasets for people."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.engine.audit import check_sizes, remedy
from galscale.engine.files import PathLike, as_path_or_url, digest, fingerprint, read_json
from galscale.engine.lock import WORK_FOLDER
from galscale.engine.manifest import (
    MAIN,
    ROOT,
    Manifest,
    check_version,
    compose_root,
    listed_arrays,
    read_manifest,
)
from galscale.engine.shards import Shards
from galscale.errors import Damaged, GalscaleError
from galscale.schema import MASKING, SCALING, VARIABLES

if TYPE_CHECKING:
    import xarray as xr
    import zarr

_NAN_FILL = "AAAAAAAA+H8="  # as xarray writes it
_NEVER_ALL_NAN = ("temporal", "static", "peak_mass", "sfr_history", "metallicity_history")


def _for_zarr(path: Path) -> Any:
    return path if isinstance(path, Path) else str(path)


def _contents(manifest: Manifest) -> str | None:
    return digest([main.attributes, main.files]) if (main := manifest.get(MAIN)) else None


def _is_packed(array: zarr.Array) -> bool:
    """Whether xarray saved it with an encoding that plain zarr would not undo."""
    attrs = {name: value for name, value in array.attrs.items() if value != _NAN_FILL}
    # Masking would make ids floats.
    return bool(attrs.keys() & (SCALING if array.dtype == np.int64 else SCALING | MASKING))


@dataclass(frozen=True)
class Store:
    """A finished store, or a selection from one that xarray saved. It is cheap to send."""

    path: Path
    """For a URL, an object that reads like a path."""
    attrs: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    dims: dict[str, tuple[str, ...]]
    block_sizes: dict[str, int]
    """Of `halo_id`, and in a store that galscale wrote, of all per-halo arrays."""
    consolidated: bool
    contents: str | None
    """The digest of its manifest when it was opened, if galscale made it."""
    shards: dict[str, Shards]
    """Of the arrays that are read without zarr."""

    @classmethod
    def open(cls, location: PathLike, kind: str | None = None, *, additions: bool = True) -> Store:
        """Without `additions`, damage to what `observe` added is let pass: it may be repairing."""
        import zarr

        path = as_path_or_url(location)
        manifest, root = read_manifest(path), read_json(path / ROOT)
        attrs = checked_root(path, manifest, root)["attributes"]
        if kind not in (None, found := attrs["galscale"]["kind"]):
            raise GalscaleError(f"{path} holds {found}; expected a store of {kind}.")
        shown = {MAIN, *(attrs.get("observations", ()) if additions else ())}
        entries = {name: entry for name, entry in manifest.items() if name in shown}
        check_sizes(path, entries)
        consolidated = listed_arrays(root) is not None
        shards = {
            name: own
            for entry in (entries.values() if isinstance(path, Path) else ())
            for name, metadata in entry.arrays.items()
            if (own := Shards.of(metadata)) and read_json(path / name / ROOT) == metadata
        }
        shapes, dims, sizes = {}, {}, {}
        for name, array in zarr.open_group(_for_zarr(path), mode="r").arrays():
            if array.ndim and MAIN not in manifest:
                _check_saved_selection(path / name, array)
            shapes[name] = array.shape
            dims[name] = tuple(getattr(array.metadata, "dimension_names", None) or ())
            if dims[name][:1] == ("halo",) and (
                array.shards or MAIN in manifest or name == "halo_id"
            ):
                sizes[name] = (array.shards or array.chunks)[0]
        store = cls(path, attrs, shapes, dims, sizes, consolidated, _contents(manifest), shards)
        store.require("halo_id")
        return store

    def require(self, *names: str) -> None:
        if lacking := [name for name in names if name not in self.shapes]:
            raise GalscaleError(
                f"{self.path} lacks {', '.join(lacking)}. Keep every variable when you save a "
                "selection of haloes."
            )
        for name in names:
            if name in VARIABLES and self.dims[name] != VARIABLES[name].dims:
                raise GalscaleError(
                    f"{self.path / name} has dimensions {self.dims[name]}; expected "
                    f"{VARIABLES[name].dims}. Select haloes with isel and a list or a mask."
                )

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def digest(self) -> str:
        """It changes with the contents, but not with a copy, a repair or an `observe`."""
        names = self.shapes.keys() & VARIABLES.keys()
        return self.contents or digest({name: fingerprint(self.path / name) for name in names})

    def check_unchanged(self) -> None:
        """Refuse a store that another run has replaced since it was opened."""
        rows = read_json(self.path / "halo_id" / ROOT).get("shape")
        if _contents(read_manifest(self.path)) != self.contents or rows != [len(self)]:
            raise GalscaleError(f"{self} was replaced while it was being read. Run this again.")

    def __len__(self) -> int:
        return self.shapes["halo_id"][0]

    def read(self, names: Iterable[str], rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """Those of the variables that the store has."""
        return {name: self._read(name, rows) for name in names if name in self.shapes}

    def labels(self, name: str) -> list[str]:
        return self._read(name, slice(None)).tolist()

    def _array(self, name: str) -> zarr.Array:
        import zarr

        return zarr.open_array(_for_zarr(self.path / name), mode="r", zarr_format=3)

    def _unpacked(self, name: str) -> xr.Variable:
        import xarray as xr

        options: Any = {"chunks": None, "decode_times": False, "consolidated": self.consolidated}
        return xr.open_zarr(_for_zarr(self.path), **options).variables[name]

    def _values(self, name: str, rows: slice) -> np.ndarray:
        if (shards := self.shards.get(name)) and rows.step is None and all(shards.shape):
            return shards.read(self.path / name, range(shards.shape[0])[rows])
        array = self._array(name)
        source = self._unpacked(name) if _is_packed(array) else array
        return np.asarray(source[rows] if array.ndim else source[...])

    def _read(self, name: str, rows: slice) -> np.ndarray:
        self.require(name)
        try:
            values = self._values(name, rows)
        except (ValueError, RuntimeError, OSError) as error:
            names = self.attrs.get("observations", ())
            owner = max((n for n in names if name.startswith(f"{n}_")), key=len, default=MAIN)
            raise Damaged(
                f"{self.path / name} is damaged or cannot be read ({error}). {remedy(owner)}"
            ) from error
        if name not in VARIABLES or VARIABLES[name].dtype == "str":
            return values
        return values.astype(VARIABLES[name].dtype, copy=False)

    def dataset(self) -> xr.Dataset:
        """A lazy dataset, with one chunk per block."""
        import xarray as xr

        def opened(rows: int) -> xr.Dataset:
            others = [name for name, own in self.block_sizes.items() if own != rows]
            options: Any = {"consolidated": self.consolidated, "drop_variables": others}
            return xr.open_zarr(_for_zarr(self.path), chunks={"halo": rows}, **options)

        # An observation with spectra has smaller blocks than its catalogue.
        dataset = opened(main := self.block_sizes["halo_id"])
        for rows in set(self.block_sizes.values()) - {main}:
            added = opened(rows).variables
            dataset = dataset.assign({n: added[n] for n in added if n in self.block_sizes})
        # Without the store's encoding, any selection can be saved again.
        dataset = dataset.drop_encoding().assign_attrs(self.attrs)
        return dataset.set_coords(set(dataset.attrs.pop("coordinates", "").split()) & set(dataset))


def checked_root(path: Path, manifest: Manifest, root: dict[str, Any]) -> dict[str, Any]:
    """The root as it should be, of a store that is finished and that this version reads."""
    record = root.get("attributes", {}).get("galscale", {})
    check_version(path, record.get("format_version", 0))
    if root and MAIN in manifest:  # xarray drops the attributes when it appends a variable
        return compose_root(path, manifest, root)
    if "kind" in record:
        return root
    if not root and (path / WORK_FOLDER).exists():
        raise GalscaleError(f"{path} is unfinished. Run the command that made it again to resume.")
    if MAIN in manifest:
        raise Damaged(f"{path / ROOT} is missing, damaged or truncated. {remedy(MAIN)}")
    if not root and not path.exists():
        raise GalscaleError(f"{path} does not exist.")
    advice = "`ingest` makes one; a selection from one keeps its attributes and zarr format 3."
    if inside := [str(store) for store in sorted(path.glob("*.zarr"))]:
        advice = f"Did you mean {' or '.join(inside)}?"
    raise GalscaleError(f"{path} is not a galscale store. {advice}")


def _check_saved_selection(folder: Path, array: zarr.Array) -> None:
    """xarray leaves out chunks that are all NaN, but whole rows of these arrays never are."""
    size = array.shards or array.chunks
    if folder.name in _NEVER_ALL_NAN and size[1:] == array.shape[1:] and np.isnan(array.fill_value):
        expected = math.ceil(array.shape[0] / size[0])
        rest = (0,) * (array.ndim - 1)
        files = (folder / array.metadata.encode_chunk_key((n, *rest)) for n in range(expected))
        if (found := sum(f.exists() and f.stat().st_size > 0 for f in files)) < expected:
            raise GalscaleError(f"{folder} has {found} of its {expected} chunks. Save it again.")
