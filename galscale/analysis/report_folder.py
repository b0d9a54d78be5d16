"""A report's folder, and which of the files in it are galscale's to replace."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from galscale.atomic import atomic
from galscale.engine.files import read_json, write_json
from galscale.errors import GalscaleError

PAGE, METRICS, FIGURES = "report.html", "metrics.json", "figures"
_HIDDEN = ".report"
_OTHER_OUTPUTS = ("zarr.json", "model.json", ".galscale")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class ReportFolder:
    """A ledger holds the digests of what galscale wrote, so an edited file counts as the user's."""

    def __init__(self, path: Path) -> None:
        self.path, self.hidden = path, path / _HIDDEN
        self._ledger = self.hidden / "ledger.json"

    def _read(self) -> dict[str, Any]:
        return read_json(self._ledger) or {"files": {}, "recipe": None}

    def _own_files(self) -> dict[str, list[str]]:
        ledger, figures = self._read()["files"], (self.path / FIGURES).glob("*")
        return {
            name: ledger[name]
            for name in (PAGE, METRICS, *(f"{FIGURES}/{each.name}" for each in figures))
            if (file := self.path / name).is_file()
            and _digest(file.read_bytes()) in ledger.get(name, ())
        }

    def _refuse_foreign(self, names: list[str]) -> None:
        own = self._own_files()
        for name in names:
            if (self.path / name).exists() and name not in own:
                raise GalscaleError(
                    f"{self.path / name} is not as galscale wrote it, or is not galscale's, and "
                    "not even --overwrite replaces it. Move it, or choose another output folder."
                )

    def check(self) -> None:
        """Refuse a place where a report cannot go."""
        nearest = next(each for each in (self.path, *self.path.parents) if each.exists())
        if not nearest.is_dir():
            raise GalscaleError(f"{nearest} is a file; expected a folder for --out.")
        if any((self.path / name).exists() for name in _OTHER_OUTPUTS):
            raise GalscaleError(
                f"{self.path} holds a store or a model; expected a folder for the report. "
                "Choose another --out."
            )
        ours = self._read()["files"]
        self._refuse_foreign([PAGE, METRICS, *ours] if ours else [PAGE, METRICS, FIGURES])

    def finished_recipe(self) -> dict[str, Any] | None:
        """The recipe of the report that is here, if it is whole."""
        ledger = self._read()
        return ledger["recipe"] if set(ledger["files"]) == set(self._own_files()) else None

    def write(self, files: dict[str, bytes], recipe: dict[str, Any]) -> None:
        """Replace the earlier report. The page goes first and comes last."""
        self._refuse_foreign(list(files))
        earlier, digests = self._own_files(), {name: [_digest(c)] for name, c in files.items()}
        self.hidden.mkdir(parents=True, exist_ok=True)
        # Both versions of each file stay ours until the end, in case the run is killed.
        both = {name: earlier.get(name, []) + digests.get(name, []) for name in earlier | digests}
        self._record(both, None)
        for name in earlier:
            (self.path / name).unlink()
        for name in sorted(files, key=lambda name: (name == PAGE, name == METRICS)):
            (self.path / name).parent.mkdir(exist_ok=True)
            with atomic(self.path / name) as stream:
                stream.write(files[name])
        self._record(digests, recipe)

    def _record(self, files: dict[str, list[str]], recipe: dict[str, Any] | None) -> None:
        write_json(self._ledger, {"files": files, "recipe": recipe}, indent=None)
