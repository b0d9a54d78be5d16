"""The finished tasks of an unfinished report, kept so that the same command can go on."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from galscale.analysis.report import Report
from galscale.engine.files import as_json, read_json, write_json
from galscale.engine.lock import Lock
from galscale.errors import GalscaleError, Interrupted, refuse_changed
from galscale.model.checkpoint import Checkpoint
from galscale.version import __version__

log = logging.getLogger("galscale")


@dataclass(frozen=True)
class Checkpoints:
    """What a task needs of the scratch folder."""

    folder: Path
    staging: Path

    def __call__(self, name: str) -> Checkpoint:
        return Checkpoint(self.folder / f"{name}.npz", self.staging)


class Scratch:
    """Making one writes nothing, and refuses a folder that holds another unfinished run."""

    def __init__(self, report: Report, recipe: dict[str, Any], overwrite: bool) -> None:
        self._report, self._lock, self._overwrite = report, Lock(report.scratch), overwrite
        self._recipe = as_json(recipe | {"command": report.command, "version": __version__})
        self.checkpoints = Checkpoints(self._lock.work / "tasks", self._lock.staging)
        self._record = self.checkpoints.folder / "recipe.json"
        self.resumed = self._is_begun()

    def _is_begun(self) -> bool:
        begun = read_json(self._record)
        if begun and not (self._overwrite or self._report.finished):
            refuse_changed(self._report.path, begun, self._recipe)
        return begun == self._recipe

    @contextmanager
    def held(self) -> Iterator[Checkpoints]:
        """No other run can write meanwhile. The checkpoints go when the block ends well."""
        folder = self._report.scratch
        ours = [folder, folder.parent] + [self._report.path] * (not self._report.path.exists())
        try:
            with self._lock:
                if resumed := self._is_begun():
                    log.info("Resuming %s.", self._report.path)
                else:
                    self._clear()
                    self.checkpoints.folder.mkdir()
                    write_json(self._record, self._recipe, self._lock.staging)
                try:
                    yield self.checkpoints
                except GalscaleError as error:
                    # A run that was refused before any work would stand in a mended one's way.
                    begun = resumed or any(self.checkpoints.folder.glob("*.npz"))
                    if not (begun or isinstance(error, Interrupted)):
                        self._clear()
                    raise
                self._clear()
        finally:
            for folder in ours:
                with suppress(OSError):  # it goes only if it is empty
                    folder.rmdir()

    def tidy(self) -> None:
        """Remove what is left if the run was killed just after it wrote its report."""
        if self.resumed:
            with self.held():
                pass

    def _clear(self) -> None:
        self._lock.check()
        # The recipe goes first, so that nothing left by an interruption here is taken up again.
        self._record.unlink(missing_ok=True)
        if self.checkpoints.folder.exists():
            shutil.rmtree(self.checkpoints.folder)
