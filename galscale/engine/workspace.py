"""The folder of an unfinished run: what it is, its done markers and its scratch files."""

import shutil
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from galscale.engine.files import read_json, write_json
from galscale.engine.lock import WORK_FOLDER


def state_file(store: Path, name: str) -> Path:
    return store / WORK_FOLDER / f"state-{name}.json"


@dataclass
class Workspace:
    kind: str
    name: str
    """Of its entry in the manifest."""
    run: dict[str, Any]
    """The recipe, the block size and galscale's version: all that must not change."""
    repair: bool
    arrays: list[str] = field(default_factory=list)
    """Those that it has begun to write, or has yet to remove."""
    allocated: bool = False
    passes: dict[str, int] = field(default_factory=dict)
    """The number of blocks in each one that has started."""
    key: str = field(default_factory=lambda: f"run-{uuid.uuid4().hex}")
    """Its own folder keeps what a killed run's workers write apart from the next run's files."""

    def folder(self, store: Path) -> Path:
        return store / WORK_FOLDER / self.key

    def markers(self, store: Path, label: str) -> Path:
        return self.folder(store) / "done" / label

    def progress(self, store: Path) -> dict[str, tuple[int, int]]:
        """The blocks done and the blocks in all, of each pass that has started."""
        return {
            label: (sum(1 for _ in self.markers(store, label).glob("*")), count)
            for label, count in self.passes.items()
        }

    def save(self, store: Path, staging: Path) -> None:
        (self.folder(store) / "scratch").mkdir(parents=True, exist_ok=True)
        write_json(state_file(store, self.name), asdict(self), staging)


def workspaces(store: Path) -> dict[str, Workspace]:
    """The store's unfinished runs, by name."""
    states = (read_json(path) for path in (store / WORK_FOLDER).glob("state-*.json"))
    fields = Workspace.__dataclass_fields__.keys()
    return {state["name"]: Workspace(**state) for state in states if state.keys() == fields}


def remove_workspace(store: Path, name: str) -> None:
    state_file(store, name).unlink(missing_ok=True)
    remove_abandoned(store)


def remove_abandoned(store: Path) -> None:
    alive = {workspace.key for workspace in workspaces(store).values()}
    for folder in (store / WORK_FOLDER).glob("run-*"):
        if folder.name not in alive:
            shutil.rmtree(folder, ignore_errors=True)  # cancelled tasks may still be writing
