"""Finding or starting the Dask cluster that runs the passes."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from galscale.errors import GalscaleError

if TYPE_CHECKING:
    from distributed import Client

_LOOPBACK = "127.0.0.1"
_WORKER_MEMORY = 1.5e9

# Dask's setting makes glibc map every array above 128 kB afresh, and the page faults then cost
# as much as the arithmetic.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**27}

# Nothing shows these measurements, and taking them costs the workers a few per cent.
_NO_MONITORING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


class Cluster:
    """A cluster that starts when a pass first needs it, and stops when its last user leaves."""

    def __init__(self, workers: int | None = None, address: Any = None) -> None:
        if workers is not None and workers < 1:
            raise GalscaleError(f"--workers is {workers}; expected 1 or more.")
        if workers is not None and address is not None:
            raise GalscaleError("--workers sizes a local cluster; leave it out with --cluster.")
        self._workers, self._address = workers, address
        self._client: Client | None = None
        self._resources = ExitStack()
        self._users = 0

    def __enter__(self) -> Cluster:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._client = None
            self._resources.close()

    def client(self, tasks: int) -> Client | None:
        """The client for a pass, or None where one task or one core is not worth a cluster."""
        if self._client is None:
            if self._address is not None:
                self._client = self._connect(self._address)
            elif self._workers is not None:
                self._client = self._start(self._workers)
            elif (current := _current_client()) is not None:
                self._client = current
            elif tasks > 1 and (workers := _affordable_workers()) > 1:
                self._client = self._start(workers)
        return self._client

    def job_script(self) -> str | None:
        """What would be submitted for each job, if the cluster is one of SLURM jobs."""
        return None

    def cores(self) -> int | None:
        """The number of cores that would work, where it is known without starting anything."""
        if self._address is not None or (self._workers is None and _current_client()):
            return None
        return self._workers or max(_affordable_workers(), 1)

    def worker_memory(self) -> int | None:
        """The bytes that a cluster file grants each worker."""
        return None

    def watch(self) -> None:
        """Call this while a pass waits. It says why there are no workers, if there are none."""

    def _connect(self, address: str) -> Client:
        from distributed import Client

        try:
            return self._resources.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise GalscaleError(
                f"No Dask scheduler answers at {address!r} ({error}). Expected an address such "
                "as tcp://host:8786; leave --cluster out to run on this machine."
            ) from error

    def _start(self, workers: int) -> Client:
        from unittest.mock import patch

        import dask.config
        from distributed import Client, LocalCluster

        setting = "distributed.nanny.pre-spawn-environ"
        allocator = {setting: dask.config.get(setting) | _ALLOCATOR}
        self._resources.enter_context(dask.config.set(allocator | _NO_MONITORING))
        # Dask leaves the workers' variables in the driver's environment.
        self._resources.enter_context(patch.dict(os.environ))
        # Spawned workers would run the user's script again, unless it guards its top level.
        self._resources.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = types.ModuleType("__main__")
        with _interrupts_ignored():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=None,
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0", "dashboard": False},
                memory_limit=0,  # tasks keep no results, so pausing or spilling could free nothing
                silence_logs=logging.CRITICAL,
            )
            self._resources.enter_context(cluster)
            return self._resources.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Workers that start meanwhile inherit this, and so leave Ctrl-C to the driver."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            restore.callback(signal.signal, signal.SIGINT, handler)
        yield


def _current_client() -> Client | None:
    if "distributed" not in sys.modules:  # no client can exist, and the import is slow
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def _affordable_workers() -> int:
    from dask.system import CPU_COUNT

    if CPU_COUNT == 1:
        return 1
    from distributed.system import MEMORY_LIMIT  # a slow import

    return min(CPU_COUNT, int(MEMORY_LIMIT / _WORKER_MEMORY))
