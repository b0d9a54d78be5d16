"""An output store's life: claimed, filled block by block, and only then given its root.

Until the root `zarr.json` exists no zarr reader opens the store, so a half-written one cannot
pass for whole. The claim, the done markers and the scratch files live in `WORK_FOLDER`.
"""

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

from galscale.engine.claim import (
    FINISHED,
    ONGOING,
    WORK_FOLDER,
    check_free,
    check_whole,
    chunk_bytes,
    read_json,
    remove_arrays,
)
from galscale.engine.files import as_json, write_json
from galscale.engine.passes import Interrupted
from galscale.errors import GalscaleError, refuse_changed
from galscale.schema import COORDINATES, FORMAT_VERSION, VARIABLES, attributes
from galscale.version import __version__

log = logging.getLogger("galscale")

CHUNK_ROWS = 16_384
"""zarr spends a third of a millisecond on a chunk, however small."""


@dataclass(frozen=True)
class BlockWriter:
    """What a task needs to write its rows. A block is one shard, so no two tasks share a file."""

    path: Path

    def write(self, rows: slice, columns: dict[str, np.ndarray]) -> None:
        for name, values in columns.items():
            array = zarr.open_array(self.path / name, mode="r+")
            array.with_config({"write_empty_chunks": True})[rows] = values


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
        self.recipe = as_json(recipe)
        self.work = path / WORK_FOLDER
        self.scratch = self.work / "scratch"
        check_free(path, kind)
        ongoing, written = read_json(path / ONGOING), read_json(path / FINISHED)
        has_root = (path / "zarr.json").exists()
        this_run = self.recipe | {"block_size": block_size}
        # A root beside an ongoing run is either that run's, or that of the store it will replace.
        marked = bool(ongoing) and any(self.work.glob("done/*/*.npz"))
        under_way = marked and not (has_root and ongoing.get("allocated"))
        self.finished = has_root and bool(written) and not overwrite
        self._resumed = under_way and not self.finished
        if self._resumed and overwrite:
            self._resumed = ongoing["run"] == this_run
        if self.finished:
            refuse_changed(path, written["recipe"], self.recipe)
            check_whole(path)
            shutil.rmtree(self.work, ignore_errors=True)
            log.info("%s is already finished.", path)
        elif self._resumed:
            refuse_changed(path, ongoing["run"], this_run)
            self._claim = ongoing
            log.info("Resuming %s.", path)
        else:
            for folder in (self.work / "done", self.scratch):
                shutil.rmtree(folder, ignore_errors=True)
            self.scratch.mkdir(parents=True)
            # An earlier store stays until `allocate`, by when the new input has proved sound.
            arrays = (ongoing or written).get("arrays", [])
            self._claim = {"kind": kind, "run": this_run, "arrays": arrays, "allocated": False}
            write_json(path / ONGOING, self._claim)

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
                if not (self.path / "zarr.json").exists():
                    remove_arrays(self.path, self._claim["arrays"])
                shutil.rmtree(self.work)
                if not any(self.path.iterdir()):
                    self.path.rmdir()
            raise

    def allocate(
        self, count: int, shapes: dict[str, tuple[int, ...]], constants: dict[str, Any]
    ) -> BlockWriter:
        """Create per-halo arrays, given their shapes after the halo axis, and write the rest."""
        if not self._claim["allocated"]:
            remove_arrays(self.path, self._claim["arrays"])
            self._claim |= {"arrays": [*shapes, *constants], "allocated": True}
            write_json(self.path / ONGOING, self._claim)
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
        arrays = self._claim["arrays"]
        record = {
            "kind": self.kind,
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "recipe": self.recipe,
        }
        auxiliary = [n for n in arrays if n in COORDINATES and VARIABLES[n].dims != (n,)]
        metadata = {name: read_json(self.path / name / "zarr.json") for name in sorted(arrays)}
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
        sizes = {name: chunk_bytes(self.path / name) for name in arrays}
        write_json(self.path / FINISHED, record | {"arrays": arrays, "bytes": sizes}, self.work)
        write_json(self.path / "zarr.json", as_json(root), staging=self.work)
        shutil.rmtree(self.work)
