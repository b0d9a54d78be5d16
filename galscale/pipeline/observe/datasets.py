"""An observation of a Dataset: lazy if that is."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from galscale.columns import Columns
from galscale.engine.arrays import prefixed
from galscale.engine.lazy import RowBlocks, variable
from galscale.errors import GalscaleError
from galscale.pipeline.conventions import settings_in, standard, time_edges
from galscale.pipeline.datasets import require, without_light
from galscale.pipeline.observe.observation import Observation
from galscale.pipeline.observe.optical_depths import (
    check_same_rows,
    check_sources,
    mapped,
    row_labels,
)
from galscale.pipeline.observe.request import Request
from galscale.units import split_quantity, stated_unit

# Choosing one galaxy's spectrum computes its whole chunk.
_SPECTRUM_VALUES_PER_CHUNK = 2**23


def observe_dataset(galaxies: xr.Dataset, request: Request, name: str | None) -> xr.Dataset:
    require(galaxies, "sfr_history", "time")
    if galaxies["time"].ndim != 1:
        raise GalscaleError("The dataset has one time, and no bins. Select times with a slice.")
    settings = galaxies.attrs
    if request.distant:
        settings = settings | settings_in({**settings, **galaxies.variables}, "The dataset")
    axes = galaxies["axis"] if "axis" in galaxies.dims else None
    observation = Observation(request, time_edges(galaxies), settings, axes)
    require(galaxies, *observation.required)
    single = "halo" not in galaxies["sfr_history"].dims and galaxies["sfr_history"].ndim == 1
    inputs, shapes = _inputs(galaxies, observation, single), observation.shapes

    spectra = {"spectrum": shapes.pop("spectrum")} if "spectrum" in shapes else {}
    results = _by_block(inputs, observation, Observation.light, shapes)
    if spectra:
        if inputs.chunks:
            most = max(_SPECTRUM_VALUES_PER_CHUNK // spectra["spectrum"][0], 1)
            inputs = inputs.chunk(halo=_split(inputs.chunks["halo"], most))
        results |= _by_block(inputs, observation, Observation.spectrum, spectra)
    labels = {each: variable(each, values) for each, values in observation.labels.items()}
    added = xr.Dataset(results, labels)
    for each, attrs in observation.attributes.items():
        if each in added.variables:
            added.variables[each].attrs |= attrs
    added = added.isel(halo=0) if single else added

    return _with_light(galaxies, added, name, observation)


def _with_light(
    galaxies: xr.Dataset, added: xr.Dataset, name: str | None, observation: Observation
) -> xr.Dataset:
    added = added.rename({each: prefixed(name or "", str(each)) for each in added.variables})
    bare = without_light(
        galaxies, name, () if name else map(str, added.variables.keys() - {"flags"})
    )
    if name is None:
        attrs = {"library": observation.table.provenance, "observation": observation.settings}
    else:
        if taken := sorted(map(str, added.data_vars.keys() & bare.variables.keys())):
            raise GalscaleError(f"The dataset has {taken[0]} already. Choose another name.")
        attrs = {"observations": bare.attrs.get("observations", {}) | {name: observation.settings}}
    for label in added.coords.keys() & {*bare.dims, *bare.variables}:
        if not np.array_equal(bare[label], added[label]):
            user = next((n for n, each in bare.data_vars.items() if label in each.dims), label)
            raise GalscaleError(
                f"The dataset's {user} has other values of {label} than this observation. "
                "Give the observation a name of its own, or drop that variable."
            )
    return bare.assign(added.data_vars).assign_attrs(attrs)


def _inputs(galaxies: xr.Dataset, observation: Observation, single: bool) -> xr.Dataset:
    """What the block functions take, with a halo dimension and one set of chunks along it."""
    named = [source for source in observation.depths.values() if isinstance(source, str)]
    present = {n: galaxies.variables[n] for n in (*observation.inputs, *named) if n in galaxies}
    units = {n: split_quantity(v)[1] or stated_unit(v.attrs) for n, v in present.items()}
    present = {n: xr.Variable(each.dims, standard(n, each)) for n, each in present.items()}
    inputs = xr.Dataset(present).expand_dims("halo") if single else xr.Dataset(present)
    if "halo" not in inputs["sfr_history"].dims:
        found = inputs["sfr_history"].dims
        raise GalscaleError(f"sfr_history has dimensions {found}; rename them to halo and time.")
    count = inputs.sizes["halo"]
    check_sources(observation.depths, {n: each.shape for n, each in inputs.items()}, count, units)
    depths = {}
    for name, source in observation.depths.items():
        if isinstance(source, xr.DataArray):
            source = _in_same_order(source, galaxies)
        elif isinstance(source, str | Path):
            source = inputs[source].data if isinstance(source, str) else mapped(source)
        depths[name] = variable(name, np.broadcast_to(source, (count,)))
    inputs = inputs[[name for name in observation.inputs if name in inputs]].assign(depths)
    lazy = [each for each in inputs.variables.values() if each.chunks]
    if not lazy:
        return inputs
    sizes = max(lazy, key=lambda each: each.nbytes).chunksizes["halo"]
    return inputs.chunk(dict.fromkeys(inputs.dims, -1) | {"halo": sizes})


def _in_same_order(depths: xr.DataArray, galaxies: xr.Dataset) -> Any:
    """The values. Ids that are lazy are compared block by block, as the values are computed."""
    values, ids = standard("dust_depth", depths), row_labels(depths)
    if ids is None:
        return values
    names = [name for name in (ids.name, "halo_id", "halo") if name in galaxies.variables]
    if not names:
        return values
    pair = [each.data.reshape(-1) for each in (ids, galaxies[names[0]])]
    if not any(map(dask.is_dask_collection, pair)):
        check_same_rows(*pair)
        return values
    indexed = [each for array in (values, *pair) for each in (dask.array.asarray(array), "h")]
    return dask.array.blockwise(_checked, "h", *indexed, meta=np.empty(0, values.dtype))


def _checked(depths: np.ndarray, ids: np.ndarray, own: np.ndarray) -> np.ndarray:
    check_same_rows(ids, own)
    return depths


def _split(sizes: tuple[int, ...], most: int) -> tuple[int, ...]:
    return tuple(min(most, size - start) for size in sizes for start in range(0, size or 1, most))


def _held(observation: Observation) -> Observation:
    return observation


def _by_block(
    inputs: xr.Dataset,
    observation: Observation,
    function: Callable[[Observation, Columns, int], Columns],
    shapes: dict[str, Any],
) -> dict[str, xr.Variable]:
    rows = RowBlocks(inputs, map(str, inputs.variables))
    shared = rows.call(partial(_held, observation))  # so that the graph holds the table once
    starts = np.cumsum([0, *inputs.chunks.get("halo", [0])])[:-1].tolist()
    calls = zip(rows.blocks, starts, strict=True)
    return rows.join([rows.call(function, shared, block, start) for block, start in calls], shapes)
