"""An observation of a Dataset: lazy if that is."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from galscale.columns import Columns
from galscale.engine.arrays import prefixed
from galscale.engine.lazy import RowBlocks, variable
from galscale.errors import GalscaleError
from galscale.pipeline.datasets import require, time_edges, without_light
from galscale.pipeline.observation import Observation
from galscale.pipeline.observe_request import Request
from galscale.pipeline.optical_depths import check_sources, mapped

# Choosing one galaxy's spectrum computes its whole chunk.
_SPECTRUM_VALUES_PER_CHUNK = 2**23


def observe_dataset(galaxies: xr.Dataset, request: Request, name: str | None) -> xr.Dataset:
    require(galaxies, "sfr_history", "time")
    if galaxies["time"].ndim != 1:
        raise GalscaleError("The dataset has one time, and no bins. Select times with a slice.")
    observation = Observation(request, time_edges(galaxies), galaxies.attrs)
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

    bare = without_light(galaxies, name)
    if name is None:
        attrs = {"library": observation.table.provenance, "observation": observation.settings}
    else:
        added = added.rename({each: prefixed(name, str(each)) for each in added.variables})
        taken = sorted(map(str, added.variables.keys() & galaxies.variables.keys()))
        if taken and name not in galaxies.attrs.get("observations", ()):
            raise GalscaleError(f"The dataset has {taken[0]} already. Choose another name.")
        attrs = {"observations": bare.attrs.get("observations", {}) | {name: observation.settings}}
    return bare.assign(added.data_vars).assign_attrs(attrs)


def _inputs(galaxies: xr.Dataset, observation: Observation, single: bool) -> xr.Dataset:
    """What the block functions take, with a halo dimension and one set of chunks along it."""
    named = [source for source in observation.depths.values() if isinstance(source, str)]
    present = {n: galaxies.variables[n] for n in (*observation.inputs, *named) if n in galaxies}
    inputs = xr.Dataset(present).expand_dims("halo") if single else xr.Dataset(present)
    if "halo" not in inputs["sfr_history"].dims:
        found = inputs["sfr_history"].dims
        raise GalscaleError(f"sfr_history has dimensions {found}; rename them to halo and time.")
    count = inputs.sizes["halo"]
    check_sources(observation.depths, {n: each.shape for n, each in inputs.items()}, count)
    depths = {}
    for name, source in observation.depths.items():
        if isinstance(source, xr.DataArray):
            _check_same_rows(source, galaxies)
            source = source.data
        elif isinstance(source, str | Path):
            source = inputs[source].data if isinstance(source, str) else mapped(source)
        depths[name] = variable(name, np.broadcast_to(source, (count,)))
    inputs = inputs[[name for name in observation.inputs if name in inputs]].assign(depths)
    lazy = [each for each in inputs.variables.values() if each.chunks]
    if not lazy:
        return inputs
    sizes = max(lazy, key=lambda each: each.nbytes).chunksizes["halo"]
    return inputs.chunk(dict.fromkeys(inputs.dims, -1) | {"halo": sizes})


def _check_same_rows(depths: xr.DataArray, galaxies: xr.Dataset) -> None:
    """Where that shows without reading anything."""
    ids = [each.coords.get("halo_id") for each in (depths, galaxies)]
    in_memory = [each.values for each in ids if each is not None and not each.chunks]
    if len(in_memory) == 2 and not np.array_equal(*in_memory):
        raise GalscaleError(
            "The optical depths have other values of halo_id than the galaxies, or another order. "
            "Make the same selection from both."
        )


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
