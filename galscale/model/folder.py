"""The model folder: JSON, plain arrays and exported networks, and no pickles."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic
from galscale.errors import GalscaleError
from galscale.model import reference
from galscale.model.card import Card
from galscale.model.generative.sampler import Generator
from galscale.model.parts import Part, read_generator, read_predictor, to_files
from galscale.model.predictor import Predictor
from galscale.schema import FORMAT_VERSION, GALAXY_TYPES

STARTER, PAPER_STARTER = PACKAGED = ("starter", "starter-paper")
CHECKPOINTS = Path(".galscale", "training")
"""Inside a model's folder, until its training ends."""
_CARD = "model.json"
REFERENCE = "reference.npz"
_FILES = [REFERENCE, *(f"{kind}.{ending}" for kind in GALAXY_TYPES for ending in ("json", "npz"))]


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. Only its path travels to workers, which each load it once."""

    name: str
    card: Card
    digest: str
    checksums: dict[str, str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.name, self.digest)

    def __fspath__(self) -> str:
        return self.name

    def _read(self, file: str) -> bytes:
        path = _folder(self.name) / file
        # A run that was killed while it saved the model leaves some files staged.
        for place in (path.parent / CHECKPOINTS / file, path):
            with suppress(FileNotFoundError):
                if _checksum(content := place.read_bytes()) == self.checksums[file]:
                    return content
        if not path.exists():
            raise GalscaleError(f"{path} is missing. Copy the whole model folder again.")
        raise GalscaleError(
            f"{path} is truncated or damaged. Copy the model folder again, or train it again "
            "with --overwrite."
        )

    def verify(self) -> None:
        """Refuse a folder with a missing or damaged file."""
        for file in self.checksums:
            self._read(file)

    def profiles(self) -> list[reference.Profile]:
        """The summary of each training store."""
        return reference.from_bytes(self._read(REFERENCE))

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        """Of a model of the paper's method."""
        return {kind: read_predictor(kind, self.card, self._read) for kind in self.card.features}

    @cached_property
    def generators(self) -> dict[str, Generator]:
        """Of a generative model."""
        return {kind: read_generator(kind, self.card, self._read) for kind in self.card.features}

    @property
    def parts(self) -> Mapping[str, Part]:
        return self.generators if self.card.is_generative else self.predictors

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """Of the training galaxies that it can know again."""
        every = np.concatenate([part.fingerprints for part in self.parts.values()])
        return np.setdiff1d(every, np.zeros(1, np.uint64))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _folder(name: str) -> Path:
    return Path(__file__).parents[1] / "data" / name if name in PACKAGED else Path(name)


def _read_card(folder: Path) -> tuple[dict[str, Any], str]:
    if not (folder / _CARD).is_file():
        if (folder / CHECKPOINTS).is_dir():
            raise GalscaleError(
                f"{folder} is an unfinished model. If no `galscale train` is still at work on "
                "it, run that command again to resume."
            )
        raise GalscaleError(
            f"{folder} is not a model: it has no {_CARD}. Expected a folder that "
            f"`galscale train` wrote, or {STARTER} or {PAPER_STARTER}."
        )
    text = (folder / _CARD).read_bytes()
    try:
        content = json.loads(text)
        version = content["galscale_format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise GalscaleError(
            f"{folder / _CARD} is damaged, or not galscale's. Copy the model again, or "
            "train one into another folder."
        ) from error
    if version > FORMAT_VERSION:
        raise GalscaleError(
            f"{folder} has format version {version}; this galscale reads up to {FORMAT_VERSION}. "
            "Upgrade galscale."
        )
    return content, _checksum(text)


@lru_cache(maxsize=4)
def _load(name: str, digest: str) -> Model:
    content, found = _read_card(_folder(name))
    if found != digest:
        raise GalscaleError(f"The model {name} was replaced during the run. Run again.")
    return Model(name, Card.from_json(content), digest, content["checksums"])


def load_model(model: str | os.PathLike[str]) -> Model:
    """The model in a folder, or a packaged one for the strings "starter" and "starter-paper"."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in PACKAGED:
        folder = Path(model).expanduser().resolve()
        return _load(str(folder), _read_card(folder)[1])
    if Path(model, _CARD).exists():
        raise GalscaleError(
            f"{model} is both the packaged model and a model folder here. Give ./{model} for "
            "the folder, or rename it."
        )
    return packaged_model(model)


def packaged_model(name: str = STARTER) -> Model:
    return _load(name, _read_card(_folder(name))[1])


def existing_card(folder: Path) -> Card | None:
    """That of the finished model in `folder`, if there is one."""
    return load_model(folder).card if (folder / _CARD).is_file() else None


def save_model(
    folder: Path,
    card: Card,
    parts: Mapping[str, Part],
    staging: Path,
    profiles: Sequence[reference.Profile],
) -> None:
    """Write a model, replacing an earlier one's files and no others."""
    files = {n: b for kind, each in parts.items() for n, b in to_files(kind, each).items()}
    files[REFERENCE] = reference.to_bytes(profiles)
    header = {"galscale_format_version": FORMAT_VERSION}
    checksums = {"checksums": {name: _checksum(content) for name, content in files.items()}}
    text = json.dumps(header | card.to_json() | checksums, indent=1) + "\n"
    for name, content in files.items():
        with atomic(folder / CHECKPOINTS / name, staging) as stream:
            stream.write(content)
    # This one rename replaces the earlier model, which so outlives a kill or a full disk.
    with atomic(folder / _CARD, staging) as stream:
        stream.write(text.encode())
    settle(folder)


def settle(folder: Path) -> None:
    """Move the staged files of a saved model into their places."""
    if not (folder / _CARD).is_file():
        return
    checksums = _read_card(folder)[0]["checksums"]
    for name in _FILES:
        staged = folder / CHECKPOINTS / name
        if name not in checksums:
            (folder / name).unlink(missing_ok=True)
        elif staged.exists() and _checksum(staged.read_bytes()) == checksums[name]:
            staged.replace(folder / name)
