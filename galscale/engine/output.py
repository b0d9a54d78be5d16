"""An output's life: locked, filled block by block, and only then given its zarr metadata.

No zarr reader sees an array, or opens a store, before its `zarr.json` exists, so nothing
half-written can pass for whole.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import recording
from galscale.engine.arrays import Array, BlockWriter, Shapes, block_of
from galscale.engine.audit import Damage, damaged_chunks, damaged_metadata
from galscale.engine.files import as_json, read_json
from galscale.engine.lock import Lock
from galscale.engine.manifest import MAIN, ROOT, Entry, compose_root
from galscale.engine.markers import Markers, Summary, checksums
from galscale.engine.occupant import inspect
from galscale.engine.passes import Runner, blocks
from galscale.engine.publishing import clear, publish, withdraw
from galscale.engine.workspace import Workspace, remove_abandoned, remove_workspace
from galscale.errors import GalscaleError, Interrupted, refuse_changed
from galscale.schema import COORDINATES, VARIABLES
from galscale.version import __version__

log = logging.getLogger("galscale")


class State(Enum):
    NEW = auto()
    RESUMED = auto()
    """It goes on with an interrupted run, which may have been a repair."""
    REPAIR = auto()
    """The output was finished once. The audit shows whether any of it must be made again."""
    FINISHED = auto()


class Output:
    """A store to make, or with a `name`, arrays `NAME_…` to add to a finished one.

    Making one only checks the path. Its `with` block holds the lock, and finds out whether the
    run is new, resumed, a repair or `finished` already. Then call `run` for each early pass,
    `allocate`, `fill` and `finish`.

    `recipe` holds the inputs and settings that decide the contents. `block_size` replaces the
    default one, where rows are wide; use `self.block_size`, which may be an earlier run's.
    """

    def __init__(
        self,
        path: Path,
        kind: str,
        recipe: dict[str, Any],
        runner: Runner,
        name: str = MAIN,
        block_size: int | None = None,
    ) -> None:
        self.path, self.kind, self.name, self.runner = path, kind, name, runner
        self.recipe, self._default_size = as_json(recipe), block_size or runner.block_size
        self._decide()

    @property
    def finished(self) -> bool:
        return self._state is State.FINISHED

    def _decide(self) -> None:
        """Set the state, and with it the block size and the workspace."""
        overwrite, asked = self.runner.overwrite, self.runner.asked_block_size
        self._occupant = occupant = inspect(self.path, self.kind, self.name, overwrite)
        self._entry = entry = None if overwrite else occupant.manifest.get(self.name)
        earlier = occupant.unfinished.get(self.name)
        if earlier and not any(done for done, _ in earlier.progress(self.path).values()):
            earlier = None
        if entry:
            refuse_changed(self._label, entry.recipe, self.recipe)
            self.block_size = entry.block_size
        else:
            if self.name == MAIN:
                occupant.check_replaceable(self.path)
            self.block_size = asked or (
                earlier.run["block_size"] if earlier else self._default_size
            )
        run = self.recipe | {"block_size": self.block_size, "galscale": __version__}
        if earlier and not (overwrite or entry):
            refuse_changed(self._label, earlier.run, run)
        if earlier and (earlier.run, earlier.repair) == (run, bool(entry)):
            self._state, self._workspace = State.RESUMED, earlier
        else:
            self._state = State.REPAIR if entry else State.NEW
            leftovers = occupant.arrays.get(self.name, [])
            self._workspace = Workspace(self.kind, self.name, run, bool(entry), leftovers)

    @property
    def _label(self) -> Path | str:
        return self.path if self.name == MAIN else f"The name {self.name} in {self.path}"

    @property
    def kept(self) -> dict[str, Any]:
        """In a repair, what the first run gave `finish` to keep. Otherwise empty."""
        return self._entry.kept if self._entry else {}

    @property
    def damaged_blocks(self) -> list[int] | None:
        """In a repair, the blocks that `fill` will run. Otherwise None."""
        if self._entry is None:
            return None
        sharded = {n for n, m in self._entry.arrays.items() if "halo" in m["dimension_names"]}
        return sorted({block_of(f) for f in self._damage if f.split("/")[0] in sharded})

    def __enter__(self) -> "Output":
        with ExitStack() as stack:
            self._lock = Lock(self.path)
            if self._entry is None or os.access(self.path, os.W_OK):
                stack.enter_context(self._lock)
                self._decide()  # again, now that nothing else can change it
            self._damage: Damage = {}
            if self._entry is not None:
                self._audit(self._entry)
            if not self.finished:
                self._open_workspace()
            self._stack = stack.pop_all()
        return self

    def _audit(self, entry: Entry) -> None:
        manifest = self._occupant.manifest
        self._damage = damaged_chunks(self.path, entry.files, self.runner)
        if self._damage:
            refuse_changed(self._label, {"galscale": entry.version}, {"galscale": __version__})
            log.warning("Repairing %d damaged chunks of %s.", len(self._damage), self.path)
            return
        root = read_json(self.path / ROOT)
        outdated = root != compose_root(self.path, manifest, root)
        if damaged_metadata(self.path, manifest, [self.name]) or (outdated and self._lock.held):
            publish(self._lock, manifest, self.name)
            log.warning("Restored the metadata of %s.", self.path)
        if self._lock.held:
            remove_workspace(self.path, self.name)
        self._state = State.FINISHED
        log.info("%s is already finished, and whole.", self._label)

    def _open_workspace(self) -> None:
        if self._state is State.RESUMED:
            log.info("Resuming %s.", self.path)
        self._workspace.save(self.path, self._lock.staging)
        remove_abandoned(self.path)
        self.scratch = self._workspace.folder(self.path) / "scratch"

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        # Leave nothing in the way when an input proves bad: mending it makes a new run anyway.
        refused = isinstance(error, GalscaleError) and not isinstance(error, Interrupted)
        try:
            if refused and self._state in (State.NEW, State.REPAIR) and self._lock.held:
                manifest, arrays = self._occupant.manifest, self._workspace.arrays
                intact = self.name == MAIN and (self.path / ROOT).exists()
                if not intact and self.name not in manifest:
                    clear(self._lock, manifest, self.name, arrays)
                remove_workspace(self.path, self.name)
        finally:
            self._stack.__exit__(kind, error, traceback)

    def run(
        self, label: str, task: Callable[[int], Summary], numbers: int | Sequence[int]
    ) -> Markers:
        """Run a pass on so many blocks, or on these, but for those that are done and sound."""
        numbers = range(numbers) if isinstance(numbers, int) else numbers
        folder = self._workspace.markers(self.path, label)
        folder.mkdir(parents=True, exist_ok=True)
        self._workspace.passes[label] = len(numbers)
        self._workspace.save(self.path, self._lock.staging)
        markers = Markers(self.path, folder, self._lock.staging, numbers)
        for _ in self.runner.map(label, partial(markers.ensure, task), numbers):
            pass
        return markers

    def allocate(
        self,
        count: int,
        shapes: Shapes,
        constants: Mapping[str, Any],
        attrs: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> BlockWriter:
        """Make room for the per-halo arrays, write the small ones, and set `blocks`.

        All go by their names in the registry, and `attrs` adds to or replaces its attributes.
        What is being replaced stays until now, by when the new input has proved sound.
        """
        values = {
            name: np.asarray(each, object if VARIABLES[name].dtype == "str" else None)
            for name, each in constants.items()
        }
        layouts: dict[str, Any] = {n: ((count, *s), self.block_size) for n, s in shapes.items()}
        layouts |= {name: (each.shape, None) for name, each in values.items()}
        self._arrays = {
            name: Array(name, self.name, shape, block_size, as_json((attrs or {}).get(name, {})))
            for name, (shape, block_size) in layouts.items()
        }
        names = [array.name for array in self._arrays.values()]
        if self._entry is None:
            self._make_room(names)
        else:
            withdraw(self._lock, self._occupant.manifest, self.name)
        for name in names:
            (self.path / name).mkdir(exist_ok=True)
        only = None if self._entry is None else frozenset(self._damage)
        writer = BlockWriter(self.path, self._lock.staging, self._arrays, only)
        with recording() as written:
            writer.write(slice(None), values)
        self._files = checksums(self.path, written)
        self.blocks = blocks(count, self.block_size)
        return writer

    def _make_room(self, names: list[str]) -> None:
        workspace, occupant = self._workspace, self._occupant
        if workspace.allocated and self.name not in occupant.manifest:
            return
        # What was added to a store belongs to its old rows, and goes with them.
        replaced = list(occupant.arrays) if self.name == MAIN else [self.name]
        old = {name for entry in replaced for name in occupant.arrays.get(entry, ())}
        others = {name for arrays in occupant.arrays.values() for name in arrays}
        for name in set(names) - old:
            if name in others or (self.path / name / ROOT).exists():
                raise GalscaleError(
                    f"{self.path / name} is not this run's to replace. Choose another name or path."
                )
        workspace.arrays = sorted({*old, *names})
        workspace.save(self.path, self._lock.staging)
        clear(self._lock, occupant.manifest, self.name, workspace.arrays)
        for entry in replaced:
            occupant.manifest.pop(entry, None)
            if entry != self.name:
                remove_workspace(self.path, entry)
        workspace.arrays, workspace.allocated = names, True
        workspace.save(self.path, self._lock.staging)

    def fill(self, label: str, task: Callable[[int], Summary]) -> Markers:
        """Run the pass that writes `blocks`: all of them, or in a repair the damaged ones."""
        damaged = self.damaged_blocks
        markers = self.run(label, task, len(self.blocks) if damaged is None else damaged)
        self._files |= markers.files()
        return markers

    def finish(self, attrs: dict[str, Any], kept: dict[str, Any] | None = None) -> None:
        """Publish the arrays, and clear the scratch files away. A repair keeps the first `attrs`.

        Those of a named output become `attrs["observations"][name]` of the store.
        """
        arrays = self._arrays
        entry = self._entry or Entry(
            kind=self.kind,
            recipe=self.recipe,
            block_size=self.block_size,
            version=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            attributes=as_json(attrs),
            arrays={array.name: array.metadata() for array in arrays.values()},
            coordinates=[
                array.name
                for name, array in arrays.items()
                if name in COORDINATES and VARIABLES[name].dims != (name,)
            ],
            files={},
            kept=as_json(kept or {}),
        )
        entry.files = dict(sorted((entry.files | self._files).items()))
        publish(self._lock, self._occupant.manifest | {self.name: entry}, self.name)
        remove_workspace(self.path, self.name)
        self._state = State.FINISHED
