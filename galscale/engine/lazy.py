"""Running block functions over an xarray Dataset: lazily if it is lazy, and at once if not."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import dask
import dask.array
import numpy as np
import xarray as xr

from galscale.errors import GalscaleError
from galscale.schema import VARIABLES, attributes


def variable(name: str, values: Any) -> xr.Variable:
    """A registered variable with its dimensions and attributes."""
    if VARIABLES[name].dtype == "str":
        values = np.array(values, object)
    return xr.Variable(VARIABLES[name].dims, values, attributes(name))


def registered_values(dataset: xr.Dataset, name: str) -> Any:
    """A registered variable's values, in the registry's order of dimensions and type."""
    registered, found = VARIABLES[name], dataset.variables[name]
    if set(found.dims) != set(registered.dims):
        raise GalscaleError(
            f"{name} has dimensions {found.dims}; expected {registered.dims}. To keep the halo "
            "dimension for one halo, select it with a list."
        )
    return found.transpose(*registered.dims).data.astype(registered.dtype, copy=False)


def _as_columns(names: list[str], *arrays: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, arrays, strict=True))


class RowBlocks:
    """Those of the named variables that a dataset has, as one dict of columns per block."""

    def __init__(self, dataset: xr.Dataset, names: Iterable[str]) -> None:
        present = [name for name in names if name in dataset.variables]
        arrays = [registered_values(dataset, name) for name in present]
        lazy = [array for array in arrays if dask.is_dask_collection(array)]
        self.is_lazy = bool(lazy)
        if not lazy:
            self._sizes, self.blocks = (len(arrays[0]),), [_as_columns(present, *arrays)]
            return
        self._sizes = max(lazy, key=lambda array: array.nbytes).chunks[0]
        pieces = [
            dask.array.asarray(array).rechunk((self._sizes, *array.shape[1:])).to_delayed().ravel()
            for array in arrays
        ]
        self.blocks = [self.call(_as_columns, present, *row) for row in zip(*pieces, strict=True)]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, whose arguments may be blocks or earlier calls."""
        return dask.delayed(function)(*arguments) if self.is_lazy else function(*arguments)

    def pick(self, result: Any, name: str, shape: tuple[int, ...]) -> Any:
        """The array `name` of a call's result."""
        values = self.call(operator.getitem, result, name)
        if not self.is_lazy:
            return values
        return dask.array.from_delayed(values, shape, VARIABLES[name].dtype)

    def join(
        self, results: list[Any], shapes: dict[str, tuple[int, ...]]
    ) -> dict[str, xr.Variable]:
        """Variables from one result per block, given their shapes after the halo axis."""
        joined = {}
        for name, shape in shapes.items():
            sized = zip(results, self._sizes, strict=True)
            pieces = [self.pick(result, name, (size, *shape)) for result, size in sized]
            joined[name] = variable(name, np.concatenate(pieces))
        return joined
