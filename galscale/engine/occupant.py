"""What an output path holds already, and whether a run may write there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from galscale.engine.arrays import prefixed
from galscale.engine.files import read_json
from galscale.engine.lock import WORK_FOLDER
from galscale.engine.manifest import MAIN, ROOT, Manifest, read_manifest
from galscale.engine.workspace import Workspace, state_file, workspaces
from galscale.errors import Damaged, GalscaleError
from galscale.schema import VARIABLES


@dataclass(frozen=True)
class Occupant:
    manifest: Manifest
    unfinished: dict[str, Workspace]
    arrays: dict[str, list[str]]
    """All that galscale wrote or began to write, by entry."""

    def check_replaceable(self, path: Path) -> None:
        ours = {name for names in self.arrays.values() for name in names}
        if others := sorted({file.parent.name for file in path.glob(f"*/{ROOT}")} - ours):
            raise GalscaleError(
                f"{path} has arrays that galscale did not write: {', '.join(others)}. They would "
                "not fit the new rows. Move their folders out, or choose another output path."
            )


def inspect(path: Path, kind: str, name: str = MAIN, overwrite: bool = False) -> Occupant:
    """Refuse a path that holds anything but galscale's own store of this kind."""
    unfinished = workspaces(path)
    arrays = {entry: list(workspace.arrays) for entry, workspace in unfinished.items()}
    found = unfinished[MAIN].kind if MAIN in unfinished else None
    if name == MAIN and MAIN not in unfinished and state_file(path, MAIN).exists():
        found, arrays[MAIN] = kind, list(VARIABLES)  # a crash emptied it: the run starts afresh
    try:
        manifest = read_manifest(path)
    except Damaged:
        if name != MAIN or not overwrite:
            raise
        manifest, found = {}, kind
        observed = read_json(path / ROOT).get("attributes", {}).get("observations", ())
        names = (prefixed(entry, each) for entry in (MAIN, *observed) for each in VARIABLES)
        arrays.setdefault(MAIN, []).extend(names)
    for entry, written in manifest.items():
        arrays.setdefault(entry, []).extend(written.arrays)
    if name != MAIN:
        _check_name(name, arrays)
    elif (found := manifest[MAIN].kind if MAIN in manifest else found) not in (None, kind):
        raise GalscaleError(
            f"{path} holds {found}, and this command writes {kind}. Choose another output path."
        )
    elif found is None and not _is_empty(path):
        raise GalscaleError(
            f"{path} holds something that galscale did not write, and not even --overwrite "
            "removes that. Choose another output path."
        )
    return Occupant(manifest, unfinished, arrays)


def _is_empty(path: Path) -> bool:
    if not path.is_dir():
        return not path.exists()
    ours = ("lock", "staging-", "run-")
    return all(each.name == WORK_FOLDER for each in path.iterdir()) and all(
        each.name.startswith(ours) for each in path.glob(f"{WORK_FOLDER}/*")
    )


def _check_name(name: str, taken: Iterable[str]) -> None:
    # Some file systems, and FITS, cannot tell such names apart.
    if alike := [other for other in taken if other != name and other.lower() == name.lower()]:
        raise GalscaleError(f"--name is {name}, and the store has {alike[0]}. Choose another name.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise GalscaleError(
            f"--name is {name!r}; expected up to 64 letters, digits and underscores, with a "
            "letter first."
        )
