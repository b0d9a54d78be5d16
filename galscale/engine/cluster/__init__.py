"""Finding or starting the Dask cluster that runs the passes."""

from __future__ import annotations

import importlib
import json
import logging
import os
import re
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from galscale.engine.cluster.local import PRELOAD, affordable_workers, start_local
from galscale.errors import GalscaleError, Interrupted

if TYPE_CHECKING:
    from distributed import Client

    from galscale.engine.cluster.file import ClusterFile
    from galscale.engine.cluster.jobs import Jobs
    from galscale.engine.cluster.slurm import Step

log = logging.getLogger("galscale")

ALLOCATION = "allocation"
PATIENCE = 30.0  # seconds without workers before the first warning
_BUSY = 15.0  # a pass that has not waited for so many seconds has been getting results
_MAX_SCHEDULER_FILE = 2**26


class Cluster:
    """A cluster that starts when a pass first needs it, and stops when its last user leaves.

    `address` is a cluster file, the word "allocation", a scheduler's address or file, or a Dask
    client or cluster. What was running already is left running.
    """

    def __init__(self, workers: int | None = None, address: Any = None) -> None:
        if workers is not None and workers < 1:
            raise GalscaleError(f"--workers is {workers}; expected 1 or more.")
        self._file: ClusterFile | None = None
        self._running: Any = None
        if isinstance(address, str | os.PathLike):
            self._file, self._running = _resolve(os.fspath(address), workers)
        elif address is None or hasattr(address, "scheduler_info"):
            self._running = address
        else:
            raise GalscaleError(
                f"cluster is {address!r}; expected a path, an address, or a Dask client or cluster."
            )
        if workers is not None and self._running is not None:
            raise GalscaleError(
                "--workers cannot resize a cluster that is running already; leave it out."
            )
        self._workers = workers
        self._client: Client | None = None
        self._source: Jobs | Step | None = None
        self._resources = ExitStack()
        self._users = 0
        self._idle_since: float | None = None
        self._warn_after, self._watched = PATIENCE, 0.0

    def __enter__(self) -> Cluster:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._client = self._source = self._idle_since = None
            self._resources.close()

    def client(self, tasks: int) -> Client | None:
        """The client for a pass, or None where one task or one core is not worth a cluster."""
        if self._client is None:
            if (running := self._given()) is not None:
                self._client = self._connect(running)
                self._source = getattr(self._client, "source", None)
            elif self._file or self._workers or (tasks > 1 and affordable_workers() > 1):
                self._client = self._connect(self._start())
        return self._client

    def job_script(self) -> str | None:
        """What SLURM would run, if the workers are to come from SLURM."""
        if self._file is None:
            return None
        from galscale.engine.cluster.slurm import preview

        return preview(self._file)

    def cores(self) -> int | None:
        """The number of cores that would work, where it is known without starting anything."""
        if self._file:
            return self._file.workers
        return None if self._given() is not None else self._workers or affordable_workers()

    def worker_memory(self) -> int | None:
        """The bytes that a cluster file grants each worker."""
        return self._file.worker_memory if self._file else None

    def watch(self) -> None:
        """Call this while a pass waits. It says why there are no workers, if there are none.

        It raises `Interrupted` if none are going to come.
        """
        if self._client is None:
            return
        if self._has_workers(self._client):
            self._idle_since = None
            return
        if self._source:
            self._source.check()
        before, self._watched = self._watched, time.monotonic()
        if self._idle_since is None or self._watched - before > _BUSY:
            self._idle_since, self._warn_after = self._watched, PATIENCE
        if (waited := self._watched - self._idle_since) >= self._warn_after:
            self._warn_after = waited + min(max(waited, PATIENCE), 1800)
            why = "Start some, with the scheduler's address and certificate, or check their logs."
            why = self._source.explain() if self._source else why
            log.warning("The cluster has had no workers for %.0f s. %s", waited, why)

    def attach(self) -> Client:
        """A default client that has a worker, and that closes this cluster when it is closed."""
        from galscale.engine.cluster.client import AttachedClient

        with ExitStack() as stack:
            stack.enter_context(self)
            client = self.client(2) or self._connect(self._start())
            while not self._has_workers(client):
                self.watch()
                time.sleep(0.5)
            attached = AttachedClient(client.scheduler.address, security=client.security)
            attached.source, attached.resources = self._source, stack.pop_all()
        return attached

    def _given(self) -> Any:
        if self._running is None and not self._file and not self._workers:
            return _current_client()
        return self._running

    def _start(self) -> Any:
        importlib.import_module(PRELOAD)
        if self._file is None:
            return start_local(self._workers or affordable_workers(), self._resources)
        from galscale.engine.cluster.slurm import start_slurm

        started, self._source = start_slurm(self._file, self._resources)
        return started

    def _connect(self, running: Any) -> Client:
        from distributed import Client

        importlib.import_module(PRELOAD)
        if isinstance(running, Client):
            if running.status != "running":
                raise Interrupted(f"The Dask client is {running.status}; expected a running one.")
            return running
        try:
            return self._resources.enter_context(Client(running, set_as_default=False))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise Interrupted(
                f"No Dask scheduler answers at {running!r} ({error}). Expected an address such "
                "as tcp://host:8786, or tls://host:8786 with its certificate in Dask's "
                "configuration; leave --cluster out to run on this machine."
            ) from error

    @staticmethod
    def _has_workers(client: Client) -> bool:
        try:
            if client.status == "running":
                return bool(client.nthreads())
        except OSError:
            pass
        raise Interrupted("The Dask scheduler has gone. Work done so far is kept: run this again.")


def cluster(file: Any = None, *, workers: int | None = None) -> Client:
    """Start a cluster for a notebook or script, and return its Dask client once it has a worker.

    `file` is whatever `--cluster` takes, or None for this machine. The client is Dask's default,
    so galscale's functions and lazy datasets use it. Closing it ends the workers and their jobs.
    """
    return Cluster(workers, file).attach()


def _resolve(text: str, workers: int | None) -> tuple[ClusterFile | None, str | None]:
    """What to start, or the address of what is running."""
    path = Path(text).expanduser()
    if text != ALLOCATION and not path.is_file():
        if "://" in text or re.fullmatch(r"[^/]+:\d+", text):
            return None, text
        raise GalscaleError(
            f"--cluster is {text!r}, which is no file; expected a cluster file, a scheduler file, "
            f"an address such as tls://host:8786, or the word {ALLOCATION}."
        )
    if path.is_file() and path.stat().st_size < _MAX_SCHEDULER_FILE:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return None, str(json.loads(path.read_bytes())["address"])
    from galscale.engine.cluster.file import ClusterFile

    if path.is_file():
        return ClusterFile.read(path, workers), None
    try:
        return ClusterFile.of({"allocation": True}, workers), None
    except GalscaleError as error:
        raise GalscaleError(f"--cluster {ALLOCATION}: {error}") from error


def _current_client() -> Client | None:
    if "distributed" not in sys.modules:  # no client can exist, and the import is slow
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None
