"""Dask's scheduler, for workers that come and go with their jobs."""

from __future__ import annotations

import logging
import time
from typing import Any

from distributed import Scheduler

log = logging.getLogger("galscale")

# Preemption and failed nodes look like a block that kills its worker, so Dask's 3 is too few.
_ALLOWED_FAILURES = 10


class ForgivingScheduler(Scheduler):
    """Does not hold a worker's retirement against the tasks that it had.

    Dask does, whenever no other worker is there to take over the results, and so gives up on good
    tasks when jobs expire together.
    """

    def __init__(self, allowed_failures: int = _ALLOWED_FAILURES, **options: Any) -> None:
        self._arrivals: dict[str, float] = {}
        self._retiring: set[str] = set()
        super().__init__(allowed_failures=allowed_failures, **options)

    def log_event(self, topic: Any, msg: Any) -> None:
        if isinstance(msg, dict) and msg.get("reason") == "worker-lifetime-reached":
            self._retiring.add(topic)  # the worker's address
        super().log_event(topic, msg)

    async def handle_worker(self, comm: Any, worker: str) -> None:
        self._arrivals[worker] = time.monotonic()
        await super().handle_worker(comm, worker)

    async def remove_worker(self, address: str, *, expected: bool = False, **options: Any) -> Any:
        worker, arrival = self.workers.get(address), self._arrivals.pop(address, None)
        if worker and arrival and address in self._retiring:
            self._retiring.remove(address)
            # A task that outlasts every worker would otherwise be tried for ever.
            longest = max(worker.executing.values(), default=0)
            expected = longest < 0.5 * (time.monotonic() - arrival)
            if not expected:
                log.warning(
                    "A task ran for %.0f s, most of its worker's life, in vain. Raise walltime in "
                    "the cluster file, or start afresh with a lower --block-size.",
                    longest,
                )
        return await super().remove_worker(address, expected=expected, **options)
