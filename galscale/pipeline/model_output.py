"""A model folder while it is being trained: what run it holds, and that run's checkpoints."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from galscale.engine.files import read_json, write_json
from galscale.engine.lock import WORK_FOLDER, Lock
from galscale.errors import GalscaleError, Interrupted, refuse_changed
from galscale.model.card import Card
from galscale.model.checkpoint import Checkpoint
from galscale.model.folder import CHECKPOINTS, existing_card, load_model, save_model, settle
from galscale.model.parts import Part
from galscale.model.reference import Profile
from galscale.version import __version__

log = logging.getLogger("galscale")


class ModelOutput:
    """Making one writes nothing, and refuses a folder that holds another run."""

    def __init__(self, folder: Path, recipe: dict[str, Any], overwrite: bool) -> None:
        self.folder, self._lock, self._work = folder, Lock(folder), folder / CHECKPOINTS
        self._recipe, self._overwrite = recipe, overwrite
        # Another version's checkpoints may mean something else, though its models are good.
        self._ongoing, self._record = recipe | {"version": __version__}, self._work / "recipe.json"
        self.finished = self._is_finished()

    def _is_finished(self) -> bool:
        if (earlier := existing_card(self.folder)) is None:
            _check_free(self.folder)
        if self._overwrite:
            return False
        if earlier is not None:
            refuse_changed(self.folder, earlier.provenance["recipe"], self._recipe)
            load_model(self.folder).verify()
        elif begun := read_json(self._record):
            refuse_changed(self.folder, begun, self._ongoing)
        return earlier is not None

    @contextmanager
    def held(self) -> Iterator[None]:
        """No other run can write meanwhile. The checkpoints go when the block ends well."""
        if self.finished and not self._lock.work.exists():
            yield  # even where the folder is read-only
            return
        with self._lock:
            self.finished, begun = self._is_finished(), read_json(self._record)
            resumed = begun == self._ongoing
            settle(self.folder)
            if self.finished and begun and not resumed:
                yield  # the checkpoints are those of an unfinished replacement
                return
            if not resumed:
                self._clear()
                self._work.mkdir()
                write_json(self._record, self._ongoing, self._lock.staging)
            elif not self.finished:
                log.info("Resuming %s.", self.folder)
            try:
                yield
            except GalscaleError as error:
                # The same run would be refused again, and would stand in the way of a mended one.
                if not (resumed or isinstance(error, Interrupted)):
                    self._clear()
                raise
            self._clear()

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self._work / f"{name}.checkpoint.npz", self._lock.staging)

    def save(self, card: Card, parts: Mapping[str, Part], profiles: Sequence[Profile]) -> None:
        card.provenance["recipe"] = self._recipe
        save_model(self.folder, card, parts, self._lock.staging, profiles)

    def _clear(self) -> None:
        self._lock.check()
        # The recipe goes first, so that nothing left by an interruption here is taken up again.
        self._record.unlink(missing_ok=True)
        if self._work.exists():
            shutil.rmtree(self._work)


def _check_free(folder: Path) -> None:
    """Refuse all but an empty folder, or one with only what a training run leaves."""
    ours = ("lock", "staging-", CHECKPOINTS.name)
    if folder.exists() and not (
        folder.is_dir()
        and all(entry.name == WORK_FOLDER for entry in folder.iterdir())
        and all(entry.name.startswith(ours) for entry in folder.glob(f"{WORK_FOLDER}/*"))
    ):
        raise GalscaleError(
            f"{folder} holds something that is not a galscale model, and not even --overwrite "
            "removes that. Choose another output path."
        )
