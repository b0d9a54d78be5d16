"""A store or a Dataset as `export` sees it: arrays that describe themselves, read by rows."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.columns import Columns
from galscale.engine.files import PathLike, read_json
from galscale.engine.manifest import ROOT
from galscale.engine.passes import blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.plain import as_plain
from galscale.schema import MASKING, SCALING, VARIABLES
from galscale.tables.layout import ROW, Array

if TYPE_CHECKING:
    import xarray as xr

_BYTES_AT_ONCE = 2**25


@dataclass(frozen=True)
class Exportable:
    name: str
    attrs: dict[str, Any]
    arrays: dict[str, Array]
    read: Callable[[Iterable[str], slice], Columns]
    """Arrays with no halo axis are read with `slice(None)`."""
    lazy_chunks: tuple[int, ...] = ()
    """Those of a lazy Dataset, each of which may be costly to compute, and so is read once."""

    def __len__(self) -> int:
        return next(array.shape[0] for array in self.by_halo().values())

    def by_halo(self) -> dict[str, Array]:
        """Ids first, and then in the order of the reference page, which a store does not keep."""
        order = {name: number for number, name in enumerate(VARIABLES)}
        names = sorted(self.arrays, key=lambda name: (order.get(name, len(order)), name))
        return {name: self.arrays[name] for name in names if ROW in self.arrays[name].dims}

    def whole(self, name: str) -> np.ndarray:
        return self.read([name], slice(None))[name]

    def labels(self) -> dict[str, list[str]]:
        """Of the axes whose coordinate is text, and of percentiles."""
        return {
            name: self.whole(name).astype(object if array.dtype.kind in "OTU" else str).tolist()
            for name, array in self.arrays.items()
            if array.dims == (name,) and name != ROW
            if array.dtype.kind in "OSTU" or name == "percentile"
        }

    def row_bytes(self, names: Iterable[str]) -> int:
        arrays = (self.arrays[name] for name in names)
        return sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)

    def blocks(self, names: Iterable[str], block_size: int | None) -> list[slice]:
        if block_size is None and self.lazy_chunks:
            edges = [0, *itertools.accumulate(self.lazy_chunks)]
            return list(itertools.starmap(slice, itertools.pairwise(edges)))
        # A power of two, like a store's own chunks.
        fitting = 2 ** int(math.log2(max(_BYTES_AT_ONCE / self.row_bytes(names), 1)))
        return blocks(len(self), block_size or fitting)


def exportable(source: "PathLike | xr.Dataset") -> Exportable:
    if hasattr(source, "variables"):
        return _of_dataset(source, "a Dataset")
    store = Store.open(source)
    if any(ROW in dims[1:] for dims in store.dims.values()):  # a user saved it transposed
        return _of_dataset(store.dataset(), str(store))
    arrays = {name: _stored_array(store, name) for name in store.shapes}
    return Exportable(str(store), store.attrs, arrays, store.read)


def _stored_array(store: Store, name: str) -> Array:
    """As `Store.read` gives it: unpacked, so that no reader must unpack it again."""
    attrs = read_json(store.path / name / ROOT).get("attributes", {})
    # xarray may save booleans as bytes.
    dtype = bool if attrs.get("dtype") == "bool" else store.read([name], slice(0))[name].dtype
    attrs = {key: value for key, value in attrs.items() if key not in SCALING | MASKING}
    return Array(store.dims[name], store.shapes[name], np.dtype(dtype), attrs)


def _of_dataset(dataset: Any, name: str) -> Exportable:
    if not hasattr(dataset, "data_vars") or not dataset.sizes.keys() & {ROW, "halo_id"}:
        raise GalscaleError(
            f"Expected a store, or a Dataset with the dimension {ROW}. To keep that dimension for "
            "one halo, select it with a list."
        )
    if ROW not in dataset.sizes:
        dataset = dataset.swap_dims(halo_id=ROW)
    dataset = dataset.transpose(ROW, ...)
    arrays = {
        str(name): Array(tuple(map(str, each.dims)), each.shape, each.dtype, as_plain(each.attrs))
        for name, each in dataset.variables.items()
    }
    variables = {str(name): variable for name, variable in dataset.variables.items()}

    def read(names: Iterable[str], rows: slice) -> Columns:
        import dask

        chosen = {n: variables[n].isel({ROW: rows}, missing_dims="ignore").data for n in names}
        # Together, so that arrays from one lazy call share its work.
        return {name: np.asarray(values) for name, values in dask.compute(chosen)[0].items()}

    lazy = [each for each in variables.values() if each.chunks and ROW in each.dims]
    chunks = max(lazy, key=lambda each: each.nbytes).chunks[0] if lazy else ()
    return Exportable(name, as_plain(dataset.attrs), arrays, read, chunks)
