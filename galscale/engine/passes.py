"""Running one task per block, with done markers and a progress bar."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np
from tqdm import tqdm

from galscale.atomic import atomic
from galscale.engine.cluster import Cluster
from galscale.errors import GalscaleError

DEFAULT_BLOCK_SIZE = 65_536
MAX_BLOCK_SIZE = 2**22

Summary = dict[str, np.ndarray]
"""What a block reports: small arrays that merge by addition."""

Result = TypeVar("Result")


class Interrupted(GalscaleError):
    """The cluster failed, not the input: the work done so far is good."""


class RunOptions(TypedDict, total=False):
    """How a long call runs. None of these changes its result."""

    workers: int | None
    block_size: int
    cluster: str | Cluster | None
    overwrite: bool
    progress: bool


def blocks(count: int, block_size: int) -> list[slice]:
    return [slice(start, min(start + block_size, count)) for start in range(0, count, block_size)]


def add_up(summaries: Iterable[Summary]) -> Summary:
    total: Summary = {}
    for summary in summaries:
        for name, values in summary.items():
            total[name] = total[name] + values if name in total else values
    return total


@dataclass(frozen=True)
class Markers:
    """The done markers of one pass. Each holds its block's summary."""

    folder: Path
    count: int

    def path(self, block: int) -> Path:
        return self.folder / f"{block}.npz"

    def __iter__(self) -> Iterator[Summary]:
        for block in range(self.count):
            with np.load(self.path(block)) as marker:
                yield dict(marker)


@dataclass(frozen=True)
class _MarkedTask:
    task: Callable[[int], Summary]
    markers: Markers

    def __call__(self, block: int) -> None:
        summary: dict[str, Any] = self.task(block)
        with atomic(self.markers.path(block)) as stream:
            np.savez(stream, **summary)


class Runner:
    """Runs the passes of one command. Use it in a `with` block."""

    def __init__(
        self,
        *,
        workers: int | None = None,
        block_size: int = DEFAULT_BLOCK_SIZE,
        cluster: str | Cluster | None = None,
        overwrite: bool = False,
        progress: bool = True,
    ) -> None:
        if not 1 <= block_size <= MAX_BLOCK_SIZE:
            raise GalscaleError(
                f"--block-size is {block_size}; expected 1 to {MAX_BLOCK_SIZE:,} haloes."
            )
        self.cluster = cluster if isinstance(cluster, Cluster) else Cluster(workers, cluster)
        self.block_size, self.overwrite, self.progress = int(block_size), overwrite, progress

    def __enter__(self) -> Runner:
        self.cluster.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.cluster.__exit__()

    def run(self, folder: Path, task: Callable[[int], Summary], count: int) -> Markers:
        """Run `task` on each of `count` blocks that has no marker in `folder` yet."""
        markers = Markers(folder, count)
        folder.mkdir(parents=True, exist_ok=True)
        waiting = [block for block in range(count) if not markers.path(block).exists()]
        for _ in self.map(folder.name, _MarkedTask(task, markers), waiting, total=count):
            pass
        return markers

    def map(
        self, label: str, task: Callable[[Any], Result], keys: Sequence[Any], total: int = 0
    ) -> Iterator[Result]:
        """The results of `task` for each key, in any order."""
        if not keys:
            return
        client = self.cluster.client(len(keys))
        results = map(task, keys) if client is None else _on_cluster(client, label, task, keys)
        with self.bar(label, total or len(keys), "block", max(total - len(keys), 0)) as bar:
            for result in results:
                bar.update()
                yield result

    def bar(self, label: str, total: int, unit: str, done: int = 0) -> tqdm:
        return tqdm(
            desc=label,
            total=total,
            initial=done,
            unit=unit,
            disable=not self.progress,
            mininterval=0.2 if sys.stderr.isatty() else 10,  # spare a batch job's log
        )


def _hold(task: list[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    return task[0]


def _call(key: Any, task: Callable[[Any], Result]) -> Result | GalscaleError:
    try:
        return task(key)
    except GalscaleError as refusal:  # returned, so that the worker logs no traceback
        return refusal


def _on_cluster(
    client: Any, label: str, task: Callable[[Any], Result], keys: Sequence[Any]
) -> Iterator[Result]:
    from distributed import KilledWorker, as_completed

    name = f"{label}-{uuid.uuid4().hex}"
    # The task is sent once. Unlike scattered data, the scheduler can remake it if a worker dies.
    shared = client.submit(_hold, [task], key=f"task-{name}")
    pending = set(client.map(_call, keys, task=shared, key=name, pure=False))
    try:
        for future in as_completed(pending, loop=client.loop):
            result = future.result()
            pending.remove(future)
            if isinstance(result, GalscaleError):
                raise result
            yield result
    except KilledWorker as error:
        raise Interrupted(
            f"Workers kept dying in the {label!r} pass, most likely for lack of memory. "
            "Run again with fewer --workers, or start afresh with a smaller --block-size."
        ) from error
    finally:
        client.cancel(list(pending))
