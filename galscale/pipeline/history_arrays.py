"""Anyone's histories as plain arrays: in a file, or in a mapping."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from galscale.columns import Columns
from galscale.engine.files import signature
from galscale.engine.lazy import variable
from galscale.errors import GalscaleError
from galscale.light.ages import checked_edges
from galscale.pipeline.datasets import time_edges
from galscale.readers.array_files import container, open_arrays, unpack
from galscale.schema import AXES, HISTORIES, VARIABLES

PER_GALAXY = ("halo_id", *HISTORIES, "position", "velocity")
"""What is taken over. Only the histories must be there."""

_SETTINGS = ("hubble", "omega_matter", "omega_baryon", "omega_curvature", "box_size")
_LAYOUT = (
    "Expected sfr_history (galaxy, bin) in Msun/yr, metallicity_history as mass fractions, and "
    "time_edges in Gyr since the Big Bang."
)


def _describe(arrays: Mapping[str, Any], where: str) -> tuple[np.ndarray, dict[str, float]]:
    """The edges of the bins and the simulation's settings, if the arrays fit together."""
    times = "time" if "time" in arrays and "time_edges" not in arrays else "time_edges"
    if lacking := [name for name in (*HISTORIES, times) if name not in arrays]:
        raise GalscaleError(f"{where} lacks {', '.join(lacking)}. {_LAYOUT}")
    for name in arrays.keys() & {*PER_GALAXY, *_SETTINGS, times}:
        if arrays[name].dtype.kind not in ("iu" if name == "halo_id" else "fiu"):
            expected = "integers" if name == "halo_id" else "numbers"
            raise GalscaleError(
                f"{where} has {name} of type {arrays[name].dtype}; save {expected}."
            )
    if times == "time":
        given = {n: (n, np.ravel(arrays[n][...])) for n in ("time", "time_start") if n in arrays}
        edges = checked_edges(time_edges(xr.Dataset(given)))
    else:
        edges = checked_edges(arrays[times][...])
    count = (*arrays["sfr_history"].shape, 0)[0]
    lengths = {"halo": count, "time": len(edges) - 1, "axis": len(AXES)}
    for name in filter(arrays.__contains__, (*HISTORIES, *PER_GALAXY)):
        expected_shape = tuple(lengths[dim] for dim in VARIABLES[name].dims)
        if arrays[name].shape != expected_shape:
            raise GalscaleError(
                f"{where} has {name} of shape {arrays[name].shape}; expected {expected_shape}: a "
                f"row for each galaxy, and {len(edges) - 1} bins between {len(edges)} time edges."
            )
    stated = {name: np.ravel(arrays[name][...]) for name in _SETTINGS if name in arrays}
    for name, values in stated.items():
        if values.size != 1:
            raise GalscaleError(f"{where} has {values.size} values of {name}; expected one.")
    return edges, {name: float(values[0]) for name, values in stated.items()}


def _times(edges: np.ndarray) -> dict[str, xr.Variable]:
    return {"time": variable("time", edges[1:]), "time_start": variable("time_start", edges[:-1])}


def as_dataset(given: Any) -> xr.Dataset:
    """Arrays by name as a Dataset. One history may be a single row, and a metallicity a number."""
    if isinstance(given, xr.Dataset) and "time_edges" not in given:
        return given
    if isinstance(given, xr.Dataset):
        edges = checked_edges(given["time_edges"])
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
    arrays = {n: a if hasattr(a, "dtype") else np.asarray(a) for n, a in dict(given).items()}
    for name in arrays.keys() & HISTORIES:
        arrays[name] = arrays[name][None] if arrays[name].ndim == 1 else arrays[name]
    if arrays.keys() >= set(HISTORIES) and not arrays["metallicity_history"].ndim:
        shape = arrays["sfr_history"].shape
        arrays["metallicity_history"] = np.broadcast_to(arrays["metallicity_history"], shape)
    edges, attrs = _describe(arrays, "The mapping")
    rows = (len(arrays["sfr_history"]),)
    others = arrays.keys() - {"time", "time_start", "time_edges", *VARIABLES}
    dataset = xr.Dataset(
        {name: variable(name, arrays[name]) for name in PER_GALAXY if name in arrays}
        | {name: ("halo", arrays[name]) for name in sorted(others) if arrays[name].shape == rows},
        _times(edges),
        attrs,
    )
    return dataset.set_coords(arrays.keys() & {"halo_id"})


@dataclass(frozen=True)
class HistoryFile:
    """Reads by rows, as a `Store` does."""

    path: Path
    edges: np.ndarray
    attrs: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    unpacked: Path | None = None

    @classmethod
    def open(cls, path: Path) -> "HistoryFile":
        if not path.exists():
            raise GalscaleError(f"{path} does not exist.")
        if container(path) is None:
            raise GalscaleError(f"{path} is not an .npz, HDF5, netCDF or zarr file. {_LAYOUT}")
        with open_arrays(path) as arrays:
            edges, attrs = _describe(arrays, str(path))
            file = cls(path, edges, attrs, {name: each.shape for name, each in arrays.items()})
        if not len(file):
            raise GalscaleError(f"{path} has no galaxies. {_LAYOUT}")
        return file

    def __str__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return self.shapes["sfr_history"][0]

    @property
    def digest(self) -> str:
        return signature([self.path])

    def by_rows(self, names: Iterable[str], folder: Path) -> "HistoryFile":
        """The same, with these arrays in a form that a task can read its own rows of."""
        if container(self.path) != "npz":
            return self
        unpack(self.path, [name for name in set(names) if any(self.shapes.get(name, ()))], folder)
        return replace(self, unpacked=folder)

    def read(self, names: Iterable[str], rows: slice) -> Columns:
        """Those of the arrays that the file has. Galaxies without ids are numbered from 0."""
        columns = {"halo_id": np.arange(rows.start, rows.stop)}
        with open_arrays(self.path, self.unpacked) as arrays:
            # Another program's `flags` are not galscale's.
            for name in arrays.keys() & {*names} - {"flags"}:
                dtype = np.int64 if name == "halo_id" else np.float32
                columns[name] = (values := np.asarray(arrays[name][rows])).astype(dtype)
                if values.dtype == np.uint64 and (columns[name] < 0).any():
                    raise GalscaleError(
                        f"{self} has ids above 2^63; expected int64. Renumber them."
                    )
        return columns
