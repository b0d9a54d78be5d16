"""Worker processes on this machine, and the settings that all of galscale's workers share."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import time
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import LocalCluster

LOOPBACK = "127.0.0.1"
PRELOAD = "galscale.engine.cluster.tls"  # for every process of a cluster
_WORKER_MEMORY = 1.5e9

# Dask's setting makes glibc map every array above 128 kB afresh, and the page faults then cost
# as much as the arithmetic.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**27}

WORKER_SETTINGS: dict[str, Any] = {
    # Nothing shows these measurements, and taking them costs the workers a few per cent.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    # Dask always opens an HTTP port, which asks for no certificate. This leaves it no pages.
    "distributed.worker.http.routes": [],
}
NO_SCHEDULER_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": []}


def affordable_workers() -> int:
    from dask.system import CPU_COUNT

    if CPU_COUNT == 1:
        return 1
    from distributed.system import MEMORY_LIMIT  # a slow import

    return max(min(CPU_COUNT, int(MEMORY_LIMIT / _WORKER_MEMORY)), 1)


def start_local(workers: int, resources: ExitStack) -> LocalCluster:
    """A cluster that lasts as long as `resources`, and that only this process can use."""
    import dask.config
    from distributed import LocalCluster

    setting = "distributed.nanny.pre-spawn-environ"
    variables = dask.config.get(setting) | ALLOCATOR
    # Dask leaves the workers' variables in the driver's environment.
    for name in {*variables, "PYTHONHASHSEED", "__DASK_PARENT_PID"} - set(os.environ):
        resources.callback(os.environ.pop, name, None)
    # Spawned workers would run the user's script again, unless it guards its top level.
    if hasattr(main := sys.modules["__main__"], "__file__"):
        resources.callback(sys.modules.__setitem__, "__main__", main)
        sys.modules["__main__"] = types.ModuleType("__main__")
    settings = {setting: variables} | WORKER_SETTINGS | NO_SCHEDULER_PAGES
    resources.enter_context(dask.config.set(settings))
    with _interrupts_held():
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host=LOOPBACK,
            security=True,  # the other users of a login node can reach loopback
            preload=[PRELOAD],
            dashboard_address=None,
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0", "dashboard": False},
            memory_limit=0,  # tasks keep no results, so pausing or spilling could free nothing
            silence_logs=logging.CRITICAL,
        )
        resources.enter_context(cluster)
    _grow(cluster, workers)
    return cluster


def _grow(cluster: LocalCluster, workers: int) -> None:
    import asyncio

    async def grow() -> None:
        await cluster.scale(workers)
        await cluster

    others = set(multiprocessing.active_children())
    # `cluster.sync` would abandon the start on Ctrl-C, in a state that Dask cannot close.
    loop: Any = cluster.loop
    growing = asyncio.run_coroutine_threadsafe(grow(), loop.asyncio_loop)
    try:
        growing.result()
    except KeyboardInterrupt:
        while not growing.done():  # rather than wait for them to finish their imports
            for child in set(multiprocessing.active_children()) - others:
                child.kill()
            time.sleep(0.02)
        raise


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Threads that start meanwhile, and the workers that they start, leave Ctrl-C to the driver."""
    with ExitStack() as restore:
        resource_tracker.ensure_running()  # its start would let the signal through again
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
