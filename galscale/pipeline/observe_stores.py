"""An observation on disk: added to a catalogue, or as a new store of anyone's histories."""

import logging
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from galscale.atomic import atomic
from galscale.columns import Columns
from galscale.engine.arrays import BlockWriter, Shapes, footprint, prefixed
from galscale.engine.files import signature
from galscale.engine.manifest import MAIN, read_manifest
from galscale.engine.markers import Summary, add_up
from galscale.engine.occupant import inspect
from galscale.engine.output import Output
from galscale.engine.passes import DEFAULT_BLOCK_SIZE, Runner
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.pipeline import galaxies as steps
from galscale.pipeline.datasets import time_edges
from galscale.pipeline.history_arrays import PER_GALAXY, HistoryFile
from galscale.pipeline.observation import Observation
from galscale.pipeline.observe_request import Request
from galscale.pipeline.optical_depths import check_sources, mapped
from galscale.schema import AXES, HISTORIES, LIGHT_VARIABLES, VARIABLES, Flag

log = logging.getLogger("galscale")

Source = Store | HistoryFile

_VALUES_PER_BLOCK = 2**25
# What --dry-run expects. A block's values are in memory several times over while zarr encodes them.
_IDLE_WORKER, _BYTES_PER_VALUE = 0.35e9, 20
_SECONDS_PER_GALAXY, _SECONDS_PER_VALUE = 1.5e-6, 15e-9


@dataclass(frozen=True)
class ObserveBlock:
    """Reads, observes and writes one block."""

    source: Source
    blocks: list[slice]
    observation: Observation | None
    depths: dict[str, float | str | Path]
    reads: list[str]
    writes: list[str]
    writer: BlockWriter

    def _depth(self, source: float | str | Path, columns: Columns, rows: slice) -> np.ndarray:
        if isinstance(source, Path):
            return mapped(source)[rows].astype(np.float32)
        values = columns[source] if isinstance(source, str) else source
        return np.full(rows.stop - rows.start, values, np.float32)

    def __call__(self, number: int) -> Summary:
        rows = self.blocks[number]
        columns = self.source.read(self.reads, rows)
        depths = {name: self._depth(each, columns, rows) for name, each in self.depths.items()}
        columns = {name: columns[name] for name in columns.keys() - steps.DEPTHS} | depths
        clipped = 0
        if self.observation:
            columns |= self.observation.light(columns, rows.start)
            clipped = int(np.count_nonzero(columns["flags"] & Flag.CLIPPED_METALLICITY))
            if "spectrum" in self.writes:
                columns |= self.observation.spectrum(columns, rows.start)
        if isinstance(self.source, HistoryFile) and "formed_mass" in self.writes:
            stars = columns["sfr_history"] > 0  # elsewhere the metallicity may be NaN
            columns["metallicity_history"] = np.where(stars, columns["metallicity_history"], 0)
            columns |= steps.summarise_block(columns, self.source.edges)
        self.writer.write(rows, {name: columns[name] for name in self.writes})
        return {"clipped": np.array(clipped)}


def observe_store(path: Path, request: Request, name: str, runner: Runner) -> None:
    store = Store.open(path, additions=False)
    store.require("sfr_history", "time")
    kind = store.attrs["galscale"]["kind"]
    inspect(path, kind, name)  # a bad name should not wait for FSPS
    times = {n: (n, values) for n, values in store.read(["time", "time_start"]).items()}
    observation = _checked(store, request, time_edges(xr.Dataset(times)))
    store.require(*observation.required)
    replaced = {prefixed(name, each) for each in LIGHT_VARIABLES}
    if own := replaced & {each for each in observation.depths.values() if isinstance(each, str)}:
        raise GalscaleError(
            f"The optical depths come from {own.pop()}, which this run would replace. Choose "
            "another --name."
        )
    with runner:
        _write(store, path, kind, name, observation, runner)


def observe_file(path: Path, out: Path, request: Request, name: str | None, runner: Runner) -> None:
    file = HistoryFile.open(path)
    for entry in (MAIN, name or MAIN):
        inspect(out, "galaxies", entry, runner.overwrite)
    observation = _checked(file, request, file.edges)
    with runner:
        if name is None or runner.dry_run:
            _write(file, out, "galaxies", MAIN, observation, runner)
        else:
            _write(file, out, "galaxies", MAIN, None, runner)
            _write(file, out, "galaxies", name, observation, runner)


def _checked(source: Source, request: Request, edges: np.ndarray) -> Observation:
    observation = Observation(request, edges, source.attrs)
    if lacking := [name for name in observation.required if name not in source.shapes]:
        raise GalscaleError(
            f"{source} lacks {', '.join(lacking)}; this observation needs "
            f"{', '.join(observation.required)}."
        )
    check_sources(observation.depths, source.shapes, len(source))
    return observation


def _write(
    source: Source,
    path: Path,
    kind: str,
    name: str,
    observation: Observation | None,
    runner: Runner,
) -> None:
    """One entry of the store at `path`. The main one holds a file's histories too."""
    shapes, constants, attrs = _histories(source) if name == MAIN else ({}, {}, {})
    reads, depths, settings = list(shapes.keys() & PER_GALAXY), {}, {}
    if observation:
        shapes, constants = shapes | observation.shapes, constants | observation.labels
        depths = observation.depths
        reads += observation.inputs + [each for each in depths.values() if isinstance(each, str)]
        settings = observation.settings | {n: _identity(each, source) for n, each in depths.items()}
        attrs = attrs | {"library": settings["library"], "observation": settings}
    bins = source.shapes["sfr_history"][1]
    width = sum(map(math.prod, shapes.values())) + len(HISTORIES) * bins
    recipe = settings | {"galaxy_files": source.digest}
    output = Output(path, kind, recipe, runner, name, _block_size(path, name, width))
    if runner.dry_run:
        runner.show(_plan(source, shapes, width, output.block_size))
        return

    with output:
        if output.finished:
            return
        if isinstance(source, HistoryFile):
            source = source.by_rows(reads, output.scratch)
        depths = {n: _on_disk(each, output.scratch / f"own-{n}") for n, each in depths.items()}
        meanings = observation.attributes if observation else {}
        writer = output.allocate(len(source), shapes, constants, meanings)
        task = ObserveBlock(source, output.blocks, observation, depths, reads, [*shapes], writer)
        clipped = int(add_up(output.fill("observe", task)).get("clipped", 0))
        output.finish(attrs if name == MAIN else settings)
    if observation:
        if clipped:
            log.info(f"Flags: {clipped:,} clipped_metallicity.")
        what = f"{name}_* for " if name else ""
        library = observation.table.description
        log.info(f"Wrote {what}{len(source):,} galaxies to {path}, with light from {library}.")


def _block_size(path: Path, name: str, width: int) -> int:
    """The catalogue's own, or a part of it that keeps rows of this many values within memory."""
    own = read_manifest(path).get(MAIN) if name != MAIN else None
    size = own.block_size if own else DEFAULT_BLOCK_SIZE
    while size > 1 and size * width > _VALUES_PER_BLOCK:
        size //= 2
    return size


def _histories(file: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The shapes, coordinates and attributes that a new store takes from a `HistoryFile`."""
    shapes = {"halo_id": ()} | {n: file.shapes[n][1:] for n in PER_GALAXY if n in file.shapes}
    shapes |= steps.history_shapes(list(HISTORIES), len(file.edges) - 1)
    constants = {"time": file.edges[1:], "time_start": file.edges[:-1]}
    if shapes.keys() & {"position", "velocity"}:
        constants["axis"] = AXES
    return shapes, constants, file.attrs | {"source": str(file), "source_format": "arrays"}


def _identity(depths: Any, source: Source) -> Any:
    """What the recipe says of galaxies' own optical depths. It changes when they do."""
    if isinstance(depths, Path):
        return f"{depths.name} ({signature([depths])})"
    if isinstance(depths, str) and isinstance(source, Store) and depths not in VARIABLES:
        return f"{depths} ({signature([source.path / depths])})"
    if isinstance(depths, float | str):
        return depths
    return f"an array ({zlib.crc32(np.asarray(depths, np.float32).tobytes()):08x})"


def _on_disk(depths: Any, path: Path) -> float | str | Path:
    """An array goes to a file, so that each task reads only its own rows."""
    if isinstance(depths, float | str | Path):
        return depths
    with atomic(path) as stream:
        np.save(stream, np.asarray(depths, np.float32))
    return path


def _plan(source: Source, shapes: Shapes, width: int, block_size: int) -> Plan:
    count = len(source)
    stored, files = footprint(count, shapes, block_size)
    unpacked = 8 * len(HISTORIES) * math.prod(source.shapes["sfr_history"])
    return Plan(
        bytes=stored,
        files=files,
        scratch_bytes=unpacked if source.path.suffix.lower() == ".npz" else 0,
        worker_memory=_IDLE_WORKER + _BYTES_PER_VALUE * width * min(block_size, count),
        core_seconds=count * (_SECONDS_PER_GALAXY + width * _SECONDS_PER_VALUE),
        subject=f"light for {count:,} galaxies in {math.ceil(count / block_size):,} blocks",
    )
