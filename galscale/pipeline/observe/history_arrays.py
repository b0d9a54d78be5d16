"""Anyone's histories as plain arrays: in a file, or in a mapping."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from galscale.columns import Columns
from galscale.engine.files import fingerprint
from galscale.engine.lazy import variable
from galscale.errors import GalscaleError
from galscale.light.ages import checked_edges
from galscale.pipeline.conventions import (
    SETTINGS,
    UNITS,
    axis_names,
    settings_in,
    standard,
    time_edges,
)
from galscale.pipeline.observe.optical_depths import check_same_rows, row_labels
from galscale.readers.arrays.files import container, open_arrays, unpack
from galscale.schema import AXES, HISTORIES, VARIABLES
from galscale.units import conversion, split_quantity, stated_unit

PER_GALAXY = ("halo_id", *HISTORIES, "position", "velocity")
"""What is taken over. Only the histories must be there."""

_VECTORS = ("position", "velocity")
_LAYOUT = (
    "Expected sfr_history (galaxy, bin) in Msun/yr, metallicity_history as mass fractions, and "
    "time_edges in Gyr since the Big Bang."
)


def _part(name: str, array: Any, rows: Any = ...) -> Any:
    """Some rows of an array that may be in a file, by galscale's conventions."""
    values, attrs = array[rows], dict(getattr(array, "attrs", {}))
    if attrs and not hasattr(values, "dims"):
        values = xr.DataArray(values, attrs=attrs)
    return standard(name, values)


def _describe(arrays: Mapping[str, Any], where: str) -> tuple[np.ndarray, dict[str, float]]:
    """The edges of the bins and the simulation's settings, if the arrays fit together."""
    times = "time" if "time" in arrays and "time_edges" not in arrays else "time_edges"
    if lacking := [name for name in (*HISTORIES, times) if name not in arrays]:
        raise GalscaleError(f"{where} lacks {', '.join(lacking)}. {_LAYOUT}")
    for name in arrays.keys() & {*PER_GALAXY, *SETTINGS, times}:
        if arrays[name].dtype.kind not in ("iu" if name == "halo_id" else "fiu"):
            expected = "integers" if name == "halo_id" else "numbers"
            raise GalscaleError(
                f"{where} has {name} of type {arrays[name].dtype}; save {expected}."
            )
    if times == "time":
        names = arrays.keys() & {"time", "time_start"}
        given = {name: (name, np.ravel(_part(name, arrays[name]))) for name in names}
        edges = checked_edges(time_edges(xr.Dataset(given)))
    else:
        edges = checked_edges(_part(times, arrays[times]))
    count = (*arrays["sfr_history"].shape, 0)[0]
    lengths = {"halo": count, "time": len(edges) - 1, "axis": len(AXES)}
    for name in filter(arrays.__contains__, (*HISTORIES, *PER_GALAXY)):
        expected_shape = tuple(lengths[dim] for dim in VARIABLES[name].dims)
        if arrays[name].shape != expected_shape:
            raise GalscaleError(
                f"{where} has {name} of shape {arrays[name].shape}; expected {expected_shape}: a "
                f"row for each galaxy, and {len(edges) - 1} bins between {len(edges)} time edges."
            )
    stated = {name: _part(name, arrays[name]) for name in arrays.keys() & SETTINGS}
    return edges, settings_in(stated, where)


def _galaxies_first(array: Any) -> Any:
    """Where its dimensions have names."""
    if not isinstance(array, xr.Variable | xr.DataArray):
        return array
    return array.transpose(..., *(dim for dim in ("time", "axis") if dim in array.dims))


def _xyz(arrays: Mapping[str, Any], name: str) -> list[int]:
    """The columns of a vector that hold x, y and z."""
    labels = getattr(arrays[name], "coords", {}).get("axis", arrays.get("axis"))
    names = AXES if labels is None else axis_names(labels[...])
    if len(names) != len(AXES):
        raise GalscaleError(f"axis has the labels {names}; expected x, y and z. Keep all three.")
    return [names.index(axis) for axis in AXES]


def _times(edges: np.ndarray) -> dict[str, xr.Variable]:
    return {"time": variable("time", edges[1:]), "time_start": variable("time_start", edges[:-1])}


def as_dataset(given: Any) -> xr.Dataset:
    """Arrays by name as a Dataset. One history may be a single row, and a metallicity a number."""
    if isinstance(given, xr.Dataset) and "time_edges" not in given:
        return given
    if isinstance(given, xr.Dataset):
        edges = checked_edges(standard("time_edges", given["time_edges"]))
        if given.sizes.get("time") != len(edges) - 1:
            raise GalscaleError(
                f"The dataset has {len(edges)} time_edges and the dimensions {dict(given.sizes)}; "
                f"expected a dimension `time` of {len(edges) - 1} bins."
            )
        return given.assign_coords(_times(edges))
    if not isinstance(given, Mapping):
        raise GalscaleError(
            f"The histories are a {type(given).__name__}; give a path, a Dataset or a dict. "
            f"{_LAYOUT}"
        )
    return _of_mapping(
        {n: _galaxies_first(a) if hasattr(a, "dtype") else np.asarray(a) for n, a in given.items()}
    )


def _of_mapping(given: dict[str, Any]) -> xr.Dataset:
    arrays = {name: standard(name, array) for name, array in given.items()}
    for name in arrays.keys() & HISTORIES:
        arrays[name] = arrays[name][None] if arrays[name].ndim == 1 else arrays[name]
    if arrays.keys() >= set(HISTORIES) and not arrays["metallicity_history"].ndim:
        shape = arrays["sfr_history"].shape
        arrays["metallicity_history"] = np.broadcast_to(arrays["metallicity_history"], shape)
    edges, attrs = _describe(arrays, "The mapping")
    rows = (len(arrays["sfr_history"]),)
    for name in arrays.keys() & _VECTORS:
        arrays[name] = np.take(arrays[name], _xyz(given, name), axis=1)
    for name, array in given.items():
        if (ids := row_labels(array)) is not None and (ids.name, ids.shape) == ("halo_id", rows):
            check_same_rows(ids, arrays.setdefault("halo_id", ids.data), f"The rows of {name}")
    variables: dict[str, Any] = {n: variable(n, arrays[n]) for n in PER_GALAXY if n in arrays}
    for name in sorted(arrays.keys() - {"time", "time_start", "time_edges", *VARIABLES}):
        if arrays[name].shape == rows and name not in SETTINGS:
            unit = split_quantity(given[name])[1] or stated_unit(getattr(given[name], "attrs", {}))
            variables[name] = ("halo", arrays[name], {"units": unit} if unit else {})
    return xr.Dataset(variables, _times(edges), attrs).set_coords(arrays.keys() & {"halo_id"})


@contextmanager
def _opened(path: Path, unpacked: Path | None = None) -> Iterator[dict[str, Any]]:
    with open_arrays(path, unpacked) as arrays:
        stored = [array for array in arrays.values() if hasattr(array, "metadata")]
        if container(path) == "zarr" and all(map(_has_named_dimensions, stored)):
            # Only xarray knows how it has encoded missing values.
            options: Any = {"mask_and_scale": {"halo_id": False}, "decode_times": False}
            dataset = xr.open_zarr(
                path, chunks=None, consolidated=False, create_default_indexes=False, **options
            )
            arrays = arrays | {str(name): each for name, each in dataset.variables.items()}
        yield {name: _galaxies_first(array) for name, array in arrays.items()}


def _has_named_dimensions(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return len(names or ()) == array.ndim


@dataclass(frozen=True)
class HistoryFile:
    """Reads by rows, as a `Store` does."""

    path: Path
    edges: np.ndarray
    attrs: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    units: dict[str, str]
    """As the file states them; `read` converts."""
    digest: str
    unpacked: Path | None = None

    @classmethod
    def open(cls, path: Path) -> "HistoryFile":
        if not path.exists():
            raise GalscaleError(f"{path} does not exist.")
        if container(path) is None:
            raise GalscaleError(f"{path} is not an .npz, HDF5, netCDF or zarr file. {_LAYOUT}")
        with _opened(path) as arrays:
            edges, attrs = _describe(arrays, str(path))
            shapes = {name: each.shape for name, each in arrays.items()}
            units = {name: stated_unit(getattr(each, "attrs", {})) for name, each in arrays.items()}
        if not shapes["sfr_history"][0]:
            raise GalscaleError(f"{path} has no galaxies. {_LAYOUT}")
        for name in units.keys() & UNITS.keys() & {*PER_GALAXY}:
            conversion(name, units[name], UNITS[name])
        return cls(path, edges, attrs, shapes, units, fingerprint(path))

    def __str__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return self.shapes["sfr_history"][0]

    @property
    def row_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the arrays that a new store takes over, after the halo axis."""
        return {"halo_id": ()} | {n: self.shapes[n][1:] for n in PER_GALAXY if n in self.shapes}

    def by_rows(self, names: Iterable[str], folder: Path) -> "HistoryFile":
        """The same, with these arrays in a form that a task can read its own rows of."""
        if container(self.path) != "npz":
            return self
        unpack(self.path, [name for name in set(names) if any(self.shapes.get(name, ()))], folder)
        return replace(self, unpacked=folder)

    def read(self, names: Iterable[str], rows: slice) -> Columns:
        """Those of the arrays that the file has. Galaxies without ids are numbered from 0."""
        columns = {"halo_id": np.arange(rows.start, rows.stop)}
        with _opened(self.path, self.unpacked) as arrays:
            # Another program's `flags` are not galscale's.
            for name in arrays.keys() & {*names} - {"flags"}:
                values = np.asarray(_part(name, arrays[name], rows))
                values = values[:, _xyz(arrays, name)] if name in _VECTORS else values
                columns[name] = values.astype(np.int64 if name == "halo_id" else np.float32)
                if values.dtype == np.uint64 and (columns[name] < 0).any():
                    raise GalscaleError(
                        f"{self} has ids above 2^63; expected int64. Renumber them."
                    )
        return columns
