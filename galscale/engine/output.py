"""An output store's life: claimed, filled block by block, and only then given its root.

Until the root `zarr.json` exists no zarr reader opens the store, so a half-written one cannot
pass for whole. The claim, the done markers and the scratch files live in `WORK_FOLDER`.
"""

import json
import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from galscale.engine.files import write_json
from galscale.engine.passes import Interrupted
from galscale.errors import GalscaleError, refuse_changed
from galscale.schema import COORDINATES, FORMAT_VERSION, VARIABLES, attributes
from galscale.version import __version__

log = logging.getLogger("galscale")

WORK_FOLDER = ".galscale"
_CLAIM = "claim.json"
CHUNK_ROWS = 16_384
"""zarr spends a third of a millisecond on a chunk, however small."""


@dataclass(frozen=True)
class BlockWriter:
    """What a task needs to write its rows. A block is one shard, so no two tasks share a file."""

    path: Path

    def write(self, rows: slice, columns: dict[str, np.ndarray]) -> None:
        with zarr.config.set({"array.write_empty_chunks": True}):
            for name, values in columns.items():
                zarr.open_array(self.path / name, mode="r+")[rows] = values


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def check_free(path: Path, kind: str) -> dict[str, Any]:
    """Refuse a path that holds anything but a store of this kind, and return that one's record."""
    record = _read_json(path / "zarr.json").get("attributes", {}).get("galscale")
    earlier = record if isinstance(record, dict) else _read_json(path / WORK_FOLDER / _CLAIM)
    if earlier and earlier.get("kind") != kind:
        raise GalscaleError(
            f"{path} holds {earlier.get('kind')}, and this command writes {kind}. "
            "Choose another output path."
        )
    occupied = (
        any(p.name != WORK_FOLDER for p in path.iterdir()) if path.is_dir() else path.exists()
    )
    if occupied and not earlier:
        raise GalscaleError(
            f"{path} holds something that galscale did not write, and not even --overwrite "
            "removes that. Choose another output path."
        )
    return earlier


def _chunk_rows(block_size: int) -> int:
    """A divisor of the block size near `CHUNK_ROWS`, or the block size if it has none."""
    fewest = math.ceil(block_size / CHUNK_ROWS)
    return block_size // next((n for n in range(fewest, 4 * fewest) if block_size % n == 0), 1)


class Output:
    """Claims `path` for a run, or finds that the same run has been there before."""

    def __init__(
        self, path: Path, kind: str, recipe: dict[str, Any], *, block_size: int, overwrite: bool
    ) -> None:
        """`recipe` holds the inputs and settings that decide the store's contents."""
        self.path, self.kind, self.block_size = path, kind, block_size
        self.recipe = json.loads(json.dumps(recipe))
        self.work = path / WORK_FOLDER
        self.scratch = self.work / "scratch"
        self._claim_path = self.work / _CLAIM
        self._claim = {"kind": kind, "recipe": self.recipe, "block_size": block_size, "arrays": []}

        earlier = check_free(path, kind)
        self.finished, self._resumed = "format_version" in earlier, False
        if earlier and (overwrite or not (self.finished or any(self.work.glob("done/*/*.npz")))):
            self._remove(earlier)
        elif earlier:
            self._refuse_changed(earlier)
            if self.finished:
                shutil.rmtree(self.work, ignore_errors=True)
                log.info("%s is already finished.", path)
            else:
                self._claim, self._resumed = earlier, True
                log.info("Resuming %s.", path)
            return
        self.scratch.mkdir(parents=True, exist_ok=True)
        write_json(self._claim_path, self._claim)

    def markers(self, name: str) -> Path:
        return self.work / "done" / name

    @contextmanager
    def discarded_on_refusal(self) -> Iterator[None]:
        """Leave nothing in the way when an input proves bad: mending it makes a new run anyway."""
        try:
            yield
        except Interrupted:
            raise
        except GalscaleError:
            if not self._resumed:
                self._remove(self._claim)
                shutil.rmtree(self.work)
                if not any(self.path.iterdir()):
                    self.path.rmdir()
            raise

    def _refuse_changed(self, earlier: dict[str, Any]) -> None:
        before, now = dict(earlier["recipe"]), dict(self.recipe)
        if not self.finished:
            before["block_size"], now["block_size"] = earlier["block_size"], self.block_size
        refuse_changed(self.path, before, now)

    def _remove(self, earlier: dict[str, Any]) -> None:
        """Remove what galscale wrote, in an order that is safe to interrupt."""
        arrays = [name for name in earlier["arrays"] if name in VARIABLES]
        self.work.mkdir(exist_ok=True)
        for folder in (self.work / "done", self.scratch):
            shutil.rmtree(folder, ignore_errors=True)
        write_json(self._claim_path, self._claim | {"arrays": arrays})
        (self.path / "zarr.json").unlink(missing_ok=True)
        for folder in (self.path / name for name in arrays if (self.path / name).is_dir()):
            for pattern in ("c.[0-9]*", "zarr.json", "zarr.*.partial"):
                for file in folder.glob(pattern):
                    file.unlink()
            shutil.rmtree(folder / "c", ignore_errors=True)  # chunks of a copy saved by xarray
            if not any(folder.iterdir()):
                folder.rmdir()
        self.finished = False

    def allocate(
        self, count: int, shapes: dict[str, tuple[int, ...]], constants: dict[str, Any]
    ) -> BlockWriter:
        """Create per-halo arrays, given their shapes after the halo axis, and write the rest."""
        self._claim["arrays"] = [*shapes, *constants]
        write_json(self._claim_path, self._claim)
        shard_rows = min(self.block_size, count)
        for name, shape in shapes.items():
            if not (self.path / name / "zarr.json").exists():
                chunks = (_chunk_rows(shard_rows), *shape)
                self._create(name, (count, *shape), chunks, (shard_rows, *shape))
        for name, values in constants.items():
            values = np.asarray(values, object if VARIABLES[name].dtype == "str" else None)
            if (self.path / name / "zarr.json").exists():
                array = zarr.open_array(self.path / name, mode="r+")
            else:
                array = self._create(name, values.shape, values.shape, None)
            array.with_config({"write_empty_chunks": True})[...] = values
        return BlockWriter(self.path)

    def _create(
        self,
        name: str,
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        shards: tuple[int, ...] | None,
    ) -> zarr.Array:
        variable = VARIABLES[name]
        return zarr.create_array(
            self.path / name,  # by its own path, because `name=` would create the root
            shape=shape,
            dtype=str if variable.dtype == "str" else variable.dtype,
            chunks=chunks,
            shards=shards,
            compressors=[Crc32cCodec()],  # noisy floats hardly compress
            fill_value=np.nan if variable.dtype.startswith("float") else None,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=variable.dims,
            attributes=attributes(name),
        )

    def finish(self, attrs: dict[str, Any]) -> None:
        """Write the root, with consolidated metadata, and clear away the work folder."""
        arrays: Any = self._claim["arrays"]
        record = {
            "kind": self.kind,
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "recipe": self.recipe,
            "arrays": arrays,
        }
        auxiliary = [n for n in arrays if n in COORDINATES and VARIABLES[n].dims != (n,)]
        metadata = {name: _read_json(self.path / name / "zarr.json") for name in sorted(arrays)}
        root = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": attrs | {"galscale": record, "coordinates": " ".join(auxiliary)},
            "consolidated_metadata": {
                "kind": "inline",
                "must_understand": False,
                "metadata": metadata,
            },
        }
        write_json(self.path / "zarr.json", root, staging=self.work)
        shutil.rmtree(self.work)
