"""Running one task per block, with a progress bar."""

from __future__ import annotations

import math
import queue
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypedDict, TypeVar

from tqdm import tqdm

from galscale.engine.cluster import Cluster
from galscale.engine.plan import Plan
from galscale.errors import GalscaleError, Interrupted

DEFAULT_BLOCK_SIZE = 98_304
"""Six chunks: the fewest that keep a billion haloes under 200,000 files."""

MAX_BLOCK_SIZE = 2**22
_WATCH_SECONDS = 3

# A task costs the scheduler milliseconds, so beyond these each one takes several blocks.
_MOST_TASKS, _TASKS_PER_CORE = 512, 16

# Local workers take about four seconds to start, so they pay only for twice as much work. A
# process's first tasks load kernels, and say little about the rest.
_WARM_UP, _WORTH_A_CLUSTER = 2.0, 8.0
_MANY = 64  # tasks, for which a cluster starts at once

Result = TypeVar("Result")


class RunOptions(TypedDict, total=False):
    """How a long call runs. None of these changes its result."""

    workers: int | None
    block_size: int | None
    cluster: Any
    dry_run: bool
    overwrite: bool
    progress: bool


def blocks(count: int, block_size: int) -> list[slice]:
    return [slice(start, min(start + block_size, count)) for start in range(0, count, block_size)]


class Runner:
    """Runs the passes of one command. Use it in a `with` block."""

    def __init__(
        self,
        *,
        workers: int | None = None,
        block_size: int | None = None,
        cluster: Any = None,
        dry_run: bool = False,
        overwrite: bool = False,
        progress: bool = True,
    ) -> None:
        if block_size is not None and not 1 <= block_size <= MAX_BLOCK_SIZE:
            raise GalscaleError(
                f"--block-size is {block_size}; expected 1 to {MAX_BLOCK_SIZE:,} haloes."
            )
        self.cluster = cluster if isinstance(cluster, Cluster) else Cluster(workers, cluster)
        self.asked_block_size = None if block_size is None else int(block_size)
        self.block_size = self.asked_block_size or DEFAULT_BLOCK_SIZE
        self.dry_run, self.overwrite, self.progress = dry_run, overwrite, progress
        self._seconds_here = 0.0

    def __enter__(self) -> Runner:
        self.cluster.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.cluster.__exit__()

    def show(self, plan: Plan) -> None:
        print(plan.describe(self.cluster))

    def map(
        self, label: str, task: Callable[[Any], Result], keys: Sequence[Any], long: bool = False
    ) -> Iterator[Result]:
        """The results of `task` for each key, in any order.

        Unless a cluster was asked for, tasks run here until they prove worth starting one for.
        `long` says that each takes longer than a start does.
        """
        if not keys:
            return
        client, done = self.cluster.client(len(keys) if long or len(keys) >= _MANY else 1), 0
        with self.bar(label, len(keys), "block") as bar:
            while client is None and done < len(keys):
                start = time.monotonic()
                result = task(keys[done])
                seconds, done = time.monotonic() - start, done + 1
                bar.update()
                yield result
                self._seconds_here += seconds
                if (
                    self._seconds_here > _WARM_UP
                    and seconds * (len(keys) - done) > _WORTH_A_CLUSTER
                ):
                    client = self.cluster.client(len(keys) - done)
            if client is not None:
                cores = max(self.cluster.cores() or 1, sum(client.nthreads().values()))
                size = math.ceil(len(keys) / max(_MOST_TASKS, _TASKS_PER_CORE * cores))
                batches = [keys[done:][rows] for rows in blocks(len(keys) - done, size)]
                for result in _on(client, self.cluster.watch, label, task, batches):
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


def _call(keys: Sequence[Any], task: Callable[[Any], Result]) -> list[Result] | Exception:
    try:
        return [task(key) for key in keys]
    except (GalscaleError, OSError) as refusal:  # returned, so that the worker logs no traceback
        return refusal


def _on(
    client: Any,
    watch: Callable[[], None],
    label: str,
    task: Callable[[Any], Result],
    batches: list[Sequence[Any]],
) -> Iterator[Result]:
    from distributed import KilledWorker

    name = f"{label}-{uuid.uuid4().hex}"
    # The task is sent once. Unlike scattered data, the scheduler can remake it if a worker dies.
    shared = client.submit(_hold, [task], key=f"task-{name}")
    pending = set(client.map(_call, batches, task=shared, key=name, pure=False))
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in pending:
        future.add_done_callback(done.put)
    try:
        while pending:
            future = _patiently(done.get, watch)
            result = _patiently(future.result, watch)  # its worker may have died meanwhile
            pending.remove(future)
            if isinstance(result, Exception):
                raise result
            yield from result
    except KilledWorker as error:
        raise Interrupted(
            f"Workers kept dying in the {label!r} pass, most likely for lack of memory. Run again "
            "with more memory for each, or with --overwrite and a smaller --block-size."
        ) from error
    except CancelledError as error:
        raise Interrupted(
            f"The cluster went away in the {label!r} pass. Run the same command again to go on."
        ) from error
    finally:
        if pending and client.status == "running":
            client.cancel(list(pending))


def _patiently(wait: Callable[..., Result], watch: Callable[[], None]) -> Result:
    while True:
        try:
            return wait(timeout=_WATCH_SECONDS)
        except (queue.Empty, TimeoutError):
            watch()
