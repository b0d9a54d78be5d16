"""An observation on disk: added to a catalogue, or as a new store of anyone's histories."""

from __future__ import annotations

import copy
import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.atomic import atomic
from galscale.engine.arrays import footprint, prefixed
from galscale.engine.manifest import MAIN, read_manifest
from galscale.engine.markers import add_up
from galscale.engine.occupant import inspect
from galscale.engine.output import Output
from galscale.engine.passes import DEFAULT_BLOCK_SIZE, Runner, blocks
from galscale.engine.plan import Plan
from galscale.engine.publishing import remove_addition
from galscale.engine.store import Store
from galscale.errors import Damaged, GalscaleError
from galscale.pipeline import galaxies as steps
from galscale.pipeline.observe import sources
from galscale.pipeline.observe.blocks import CheckBlock, Inputs, ObserveBlock
from galscale.pipeline.observe.observation import Observation
from galscale.pipeline.observe.request import Request
from galscale.schema import AXES, HISTORIES, LIGHT_VARIABLES

if TYPE_CHECKING:
    from galscale.pipeline.observe.blocks import Source
    from galscale.pipeline.observe.history_arrays import HistoryFile

log = logging.getLogger("galscale")

_VALUES_PER_BLOCK = 2**25
# What --dry-run expects.
_IDLE_WORKER, _BYTES_PER_VALUE = 0.35e9, 20
_SECONDS_PER_GALAXY, _SECONDS_PER_VALUE = 1.5e-6, 15e-9


def observe_store(path: Path, request: Request, name: str, runner: Runner) -> None:
    store = Store.open(path, additions=False)
    store.require("sfr_history", "time")
    kind = store.attrs["galscale"]["kind"]
    inspect(path, kind, name)  # a bad name should not wait for FSPS
    observation = sources.store_observation(store, request)
    replaced = {prefixed(name, each) for each in LIGHT_VARIABLES}
    if own := replaced & {each for each in observation.depths.values() if isinstance(each, str)}:
        raise GalscaleError(
            f"The optical depths come from {own.pop()}, which this run would replace. Choose "
            "another --name."
        )
    with runner:
        _Entry(store, path, name, observation).run(kind, runner)


def observe_file(
    file: HistoryFile, out: Path, request: Request, name: str | None, runner: Runner
) -> None:
    manifest = inspect(out, "galaxies", MAIN, runner.overwrite).manifest
    with suppress(Damaged):  # only under --overwrite, which replaces such a store
        inspect(out, "galaxies", name or MAIN)
    observation = sources.file_observation(file, request)
    light = _Entry(file, out, name or MAIN, observation)
    with runner:
        if name is None:
            return light.run("galaxies", runner)
        histories, first = _Entry(file, out, MAIN, observation, shines=False), copy.copy(runner)
        # Other observations go with the histories, so those are replaced only by different ones.
        first.overwrite &= not (kept := sources.holds(manifest, file))
        if kept and manifest[MAIN].recipe != histories.recipe:
            Store.open(out, additions=False)  # they have light of their own, which must be whole
        elif not runner.dry_run:
            histories.run("galaxies", first)
        elif not kept:
            block_size = histories.output("galaxies", first).block_size
            whole = _Entry(file, out, MAIN, observation)
            return runner.show(whole.plan(runner.asked_block_size or whole.block_size(block_size)))
        light.run("galaxies", runner)


def remove_observation(path: Path, name: str, dry_run: bool) -> None:
    if not dry_run:
        remove_addition(path, name)
        log.info(f"Removed the observation {name} from {path}.")
    elif arrays := inspect(path, "galaxies", name).arrays.get(name):
        print(f"Would remove {', '.join(sorted(set(arrays)))} from {path}.")
    else:
        raise GalscaleError(f"{path} has no observation named {name!r}. See `galscale info`.")


class _Entry:
    """One entry of the store at `path`. The main one holds a file's histories too.

    Unless it `shines`, it holds only those, checked for the observation that will follow.
    """

    def __init__(
        self, source: Source, path: Path, name: str, observation: Observation, shines: bool = True
    ) -> None:
        self.source, self.path, self.name = source, path, name
        self.observation, self.shines = observation, shines
        self.shapes, self.constants, self.attrs = _histories(source) if name == MAIN else ({},) * 3
        named = [each for each in observation.depths.values() if isinstance(each, str)]
        copied = source.row_shapes if name == MAIN and not isinstance(source, Store) else {}
        self.reads = [*copied, *observation.inputs, *named]
        settings: dict[str, Any] = {}
        if shines:
            self.shapes = self.shapes | observation.shapes
            self.constants = self.constants | observation.labels
            depths = {n: sources.identity(each, source) for n, each in observation.depths.items()}
            settings = observation.settings | depths
            own = self.attrs | {"library": settings["library"], "observation": settings}
            self.attrs = own if name == MAIN else settings
        self.recipe = settings | {"galaxy_files": source.digest}
        bins = source.shapes["sfr_history"][1]
        self.width = sum(map(math.prod, self.shapes.values())) + len(HISTORIES) * bins

    def block_size(self, size: int) -> int:
        """`size`, or a part of it that keeps a block within memory."""
        while size > 1 and size * self.width > _VALUES_PER_BLOCK:
            size //= 2
        return size

    def output(self, kind: str, runner: Runner) -> Output:
        own = read_manifest(self.path).get(MAIN) if self.name != MAIN else None
        size = self.block_size(own.block_size if own else DEFAULT_BLOCK_SIZE)
        return Output(self.path, kind, self.recipe, runner, self.name, size)

    def run(self, kind: str, runner: Runner) -> None:
        output, count = self.output(kind, runner), len(self.source)
        if runner.dry_run:
            return runner.show(self.plan(output.block_size))
        light = self.observation if self.shines else None
        with output:
            if self.name != MAIN:
                sources.check_still_holds(self.path, self.source)
            if output.finished:
                return
            inputs = self._inputs(output.scratch)
            # Bad input must show before the earlier arrays go, and before histories are published.
            earlier = runner.overwrite and inspect(self.path, kind, self.name, True).arrays
            if not light or (earlier and earlier.get(self.name)):
                check = CheckBlock(inputs, self.observation)
                list(runner.map("check", check, blocks(count, output.block_size)))
            meanings = light.attributes if light else {}
            writer = output.allocate(count, self.shapes, self.constants, meanings)
            task = ObserveBlock(inputs, output.blocks, light, [*self.shapes], writer)
            clipped = int(add_up(output.fill("observe", task)).get("clipped", 0))
            output.finish(self.attrs)
        if light:
            if clipped:
                log.info(f"Flags: {clipped:,} clipped_metallicity.")
            what, library = f"{self.name}_* for " if self.name else "", light.table.description
            log.info(f"Wrote {what}{count:,} galaxies to {self.path}, with light from {library}.")

    def _inputs(self, scratch: Path) -> Inputs:
        source, given = self.source, self.observation.depths
        if not isinstance(source, Store):
            source = source.by_rows(self.reads, scratch)
        depths = {name: _on_disk(each, scratch / f"own-{name}") for name, each in given.items()}
        return Inputs(source, self.reads, depths)

    def plan(self, block_size: int) -> Plan:
        source, count = self.source, len(self.source)
        stored, files = footprint(count, self.shapes, block_size)
        unpacked = 8 * len(HISTORIES) * math.prod(source.shapes["sfr_history"])
        return Plan(
            bytes=stored,
            files=files,
            scratch_bytes=unpacked if source.path.suffix.lower() == ".npz" else 0,
            worker_memory=_IDLE_WORKER + _BYTES_PER_VALUE * self.width * min(block_size, count),
            core_seconds=count * (_SECONDS_PER_GALAXY + self.width * _SECONDS_PER_VALUE),
            subject=f"light for {count:,} galaxies in {math.ceil(count / block_size):,} blocks",
        )


def _histories(file: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The shapes, coordinates and attributes that a new store takes from a `HistoryFile`."""
    shapes = file.row_shapes | steps.history_shapes(list(HISTORIES), len(file.edges) - 1)
    constants = {"time": file.edges[1:], "time_start": file.edges[:-1]}
    if shapes.keys() & {"position", "velocity"}:
        constants["axis"] = AXES
    return shapes, constants, file.attrs | {"source": str(file), "source_format": "arrays"}


def _on_disk(depths: Any, path: Path) -> float | str | Path:
    """An array goes to a file, so that each task reads only its own rows."""
    if isinstance(depths, float | str | Path):
        return depths
    with atomic(path) as stream:
        np.save(stream, np.asarray(depths, np.float32))
    return path
