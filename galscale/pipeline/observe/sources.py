"""What an observation on disk checks of its source, and records of it, before any work."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.engine.files import fingerprint, read_json
from galscale.engine.manifest import MAIN, ROOT, Manifest, read_manifest
from galscale.engine.passes import MAX_BLOCK_SIZE, blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.pipeline.conventions import UNITS, time_edges
from galscale.pipeline.observe.observation import Observation
from galscale.pipeline.observe.optical_depths import check_same_rows, check_sources, row_labels
from galscale.pipeline.observe.request import Request
from galscale.units import conversion, stated_unit

if TYPE_CHECKING:
    from galscale.pipeline.observe.blocks import Source
    from galscale.pipeline.observe.history_arrays import HistoryFile


def _attributes(store: Store, name: str) -> dict[str, Any]:
    return read_json(store.path / name / ROOT).get("attributes", {})


def store_observation(store: Store, request: Request) -> Observation:
    units = {name: stated_unit(_attributes(store, name)) for name in store.shapes}
    times = store.read(["time", "time_start"])
    edges = time_edges({n: v * conversion(n, units[n], UNITS[n]) for n, v in times.items()})
    observation = Observation(request, edges, store.attrs, store.read(["axis"]).get("axis"))
    _check(store, observation, units)
    store.require(*observation.required)
    for name in observation.required:
        if conversion(name, units[name], UNITS[name]) != 1:
            raise GalscaleError(
                f"{store} has {name} in {units[name]!r}; a store's is in "
                f"{UNITS[name] or 'pure numbers'}. Convert it, or observe the store as a Dataset."
            )
    return observation


def file_observation(file: HistoryFile, request: Request) -> Observation:
    observation = Observation(request, file.edges, file.attrs)
    _check(file, observation, file.units)
    return observation


def _check(source: Source, observation: Observation, units: dict[str, str]) -> None:
    if lacking := [name for name in observation.required if name not in source.shapes]:
        raise GalscaleError(
            f"{source} lacks {', '.join(lacking)}; this observation needs "
            f"{', '.join(observation.required)}."
        )
    check_sources(observation.depths, source.shapes, len(source), units)
    for depths in {id(each): each for each in observation.depths.values()}.values():
        if (ids := row_labels(depths)) is not None and "halo_id" in source.shapes:
            for rows in blocks(len(source), MAX_BLOCK_SIZE):
                part = ids[rows].to_numpy()
                # An index of `halo` may hold ids, or only count the rows.
                if ids.name != "halo" or not np.array_equal(part, np.arange(rows.start, rows.stop)):
                    check_same_rows(part, source.read(["halo_id"], rows)["halo_id"])


def identity(depths: Any, source: Source) -> Any:
    """What the recipe says of galaxies' own optical depths. It changes only when they do."""
    if isinstance(depths, Path):
        return f"{depths.name} ({fingerprint(depths)})"
    if isinstance(depths, str) and isinstance(source, Store):
        return f"{depths} ({fingerprint(source.path / depths)})"
    if isinstance(depths, float | str):
        return depths
    return f"an array ({zlib.crc32(np.asarray(depths, np.float32).tobytes()):08x})"


def holds(manifest: Manifest, file: HistoryFile) -> bool:
    """Whether a store was made from this file as it is now."""
    return MAIN in manifest and manifest[MAIN].recipe.get("galaxy_files") == file.digest


def check_still_holds(path: Path, source: Source) -> None:
    """Under the lock: refuse a store whose galaxies another run has replaced meanwhile."""
    if isinstance(source, Store):
        source.check_unchanged()
    elif not holds(read_manifest(path), source):
        raise GalscaleError(f"{path} was replaced by another run. Run this again.")
