"""The model folder: JSON, plain arrays and exported networks, and no pickles."""

import hashlib
import io
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from galscale.atomic import atomic
from galscale.errors import GalscaleError
from galscale.model import reference
from galscale.model.calibration import CalibratedNetwork
from galscale.model.card import Card
from galscale.model.exported import Exported
from galscale.model.inputs import Encoder, by_cube
from galscale.model.predictor import NETWORKS, Network, Predictor
from galscale.model.quantile import Transform
from galscale.schema import FORMAT_VERSION, GALAXY_TYPES

STARTER = "starter"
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
        """The summary of each training store, if the model has one."""
        if REFERENCE in self.checksums:
            return reference.from_bytes(self._read(REFERENCE))
        # The packaged model's was made after it, and so is not among its checksums.
        packaged = self.digest == starter_model().digest
        return reference.from_bytes((_folder(STARTER) / REFERENCE).read_bytes()) if packaged else []

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        return {kind: self._predictor(kind) for kind in self.card.features}

    def _predictor(self, kind: str) -> Predictor:
        layers = json.loads(self._read(f"{kind}.json"))
        with np.load(io.BytesIO(self._read(f"{kind}.npz"))) as arrays:

            def under(prefix: str) -> dict[str, np.ndarray]:
                names = (name for name in arrays if name.startswith(f"{prefix}."))
                return {name.removeprefix(f"{prefix}."): arrays[name] for name in names}

            labels = by_cube(self.card.features[kind])
            networks = {
                name: Network(
                    Exported(layers[name], list(under(f"{name}_weights").values())),
                    Transform(**under(name)),
                )
                for name in NETWORKS
            }
            if calibration := under("calibration"):
                plain = networks["history"]
                networks["history"] = CalibratedNetwork(plain.exported, plain.targets, calibration)
            encoder = Encoder(labels, {cube: Transform(**under(cube)) for cube in labels})
            return Predictor(encoder, networks, under("corrections"))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _folder(name: str) -> Path:
    return Path(__file__).parents[1] / "data" / STARTER if name == STARTER else Path(name)


def _read_card(folder: Path) -> tuple[dict[str, Any], str]:
    if not (folder / _CARD).is_file():
        if (folder / CHECKPOINTS).is_dir():
            raise GalscaleError(
                f"{folder} is an unfinished model. If no `galscale train` is still at work on "
                "it, run that command again to resume."
            )
        raise GalscaleError(
            f"{folder} is not a model: it has no {_CARD}. Expected a folder that "
            f"`galscale train` wrote, or the word {STARTER}."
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
    """The model in a folder, or the packaged one for the string "starter"."""
    if isinstance(model, Model):
        return model
    if model != STARTER:
        folder = Path(model).expanduser().resolve()
        return _load(str(folder), _read_card(folder)[1])
    if Path(STARTER, _CARD).exists():
        raise GalscaleError(
            f"{STARTER} is both the packaged model and a model folder here. Give ./{STARTER} for "
            "the folder, or rename it."
        )
    return starter_model()


def starter_model() -> Model:
    return _load(STARTER, _read_card(_folder(STARTER))[1])


def existing_card(folder: Path) -> Card | None:
    """That of the finished model in `folder`, if there is one."""
    return load_model(folder).card if (folder / _CARD).is_file() else None


def _files(kind: str, predictor: Predictor) -> dict[str, bytes]:
    groups = {cube: asdict(transform) for cube, transform in predictor.encoder.transforms.items()}
    for name, network in predictor.networks.items():
        groups[name] = asdict(network.targets)
        groups[f"{name}_weights"] = {str(n): w for n, w in enumerate(network.exported.weights)}
        if isinstance(network, CalibratedNetwork):
            groups["calibration"] = network.calibration
    groups["corrections"] = predictor.corrections
    arrays = {f"{group}.{n}": a for group, members in groups.items() for n, a in members.items()}
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    layers = {name: network.exported.layers for name, network in predictor.networks.items()}
    return {f"{kind}.json": json.dumps(layers).encode(), f"{kind}.npz": buffer.getvalue()}


def save_model(
    folder: Path,
    card: Card,
    predictors: dict[str, Predictor],
    staging: Path,
    profiles: Sequence[reference.Profile] = (),
) -> None:
    """Write a model, replacing an earlier one's files and no others."""
    files = {n: b for kind, each in predictors.items() for n, b in _files(kind, each).items()}
    if profiles:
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
