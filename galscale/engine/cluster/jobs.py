"""Keeping the wanted number of SLURM jobs alive, and knowing why they give no workers.

dask-jobqueue's own scaling does not look at the queue. It never replaces a job that fails before
its workers connect, and cannot say why one waits.
"""

from __future__ import annotations

import logging
import os
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from galscale.errors import Interrupted

log = logging.getLogger("galscale")

MAX_FAILURES = 3
_SOONEST, _LATEST = 2.0, 30.0  # seconds between looks at the queue, which all users share
_TICK = 0.25
_PAUSE = 300.0  # seconds without submissions, once jobs keep failing

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
_TRACEBACK = re.compile(r"$|  |Traceback|The above exception|During handling")
_UNREACHABLE = (
    "If the compute nodes cannot reach the scheduler at {}, set interface in the cluster "
    "file to a network that they share with this machine."
)
_HINTS = {
    "No module named|command not found|python: No such file": (
        "Set python or job_script_prologue, so that the job finds galscale."
    ),
    "SSL|certificate": (
        "TLS failed: the compute nodes must see shared_temp_directory, and their clocks must "
        "agree with this machine's."
    ),
    "network interface": "Set interface to one that the compute nodes have.",
    "Timed out|timed out": _UNREACHABLE,
}


def slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a SLURM command where neither Ctrl-C nor the user's default filters reach it."""
    return subprocess.run(
        command,
        input=script,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=unfiltered_environment(),
        start_new_session=True,
    )


def unfiltered_environment() -> dict[str, str]:
    filters = ("SQUEUE_", "SCANCEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def explain_log(path: Path, scheduler: str) -> str:
    """The end of a failed job's log, and what to do about it."""
    try:
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - 20_000, 0))
            text = stream.read().decode(errors="replace")
    except OSError:
        return f"It left no log at {path}. Do the compute nodes see that folder?"
    telling = [line for line in text.splitlines() if not _TRACEBACK.match(line)]
    lines = [f"    {line[:300]}" for line in telling[-8:]]
    hints = [hint for signs, hint in _HINTS.items() if re.search(signs, text)]
    ending = ["Its log ends:", *lines] if lines else ["Its log is empty."]
    return "\n".join([*ending, *(hint.format(scheduler) for hint in hints[:1])])


class Jobs:
    """Submits `script` until `wanted` jobs are in the queue, from a thread of its own."""

    def __init__(
        self,
        script: str,
        wanted: int,
        *,
        scheduler: str,
        connected: Callable[[], set[str]],
        log_of: Callable[[str], Path],
        report: Callable[[list[str]], None],
    ) -> None:
        """`connected` gives the jobs that have workers. `report` is told which jobs to cancel."""
        self._script, self._wanted, self._scheduler = script, wanted, scheduler
        self._connected, self._log_of, self._report = connected, log_of, report
        # Each job's state and its reason. Two threads read this, so it is replaced, not changed.
        self._states: dict[str, tuple[str, str]] = {}
        self._working: set[str] = set()
        self._worked: set[str] = set()
        self._failures = self._refusals = 0  # in a row
        self._trouble, self._failed_at = "", 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="galscale-jobs", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()  # a submission under way must be reported before all are cancelled

    def check(self) -> None:
        """Raise if it is no use waiting for workers."""
        if not self._thread.is_alive():
            raise Interrupted("SLURM jobs are no longer submitted, after the error above.")
        states = {state for state, _ in self._states.values()}
        if self._refusals >= MAX_FAILURES and not states:
            raise Interrupted(f"{self._trouble}\nCorrect the cluster file, and run this again.")
        if self._failures >= MAX_FAILURES and "RUNNING" not in states and not self._working:
            raise Interrupted(
                f"{self._failures} SLURM jobs in a row ended before a worker connected. "
                f"{self._trouble}\nWork done so far is kept: run this again once jobs can start."
            )

    def explain(self) -> str:
        """Why there may be no workers."""
        counts = Counter(self._states.values())
        queue = [
            f"{count} {state}" + (f" ({reason})" if reason != "None" else "")
            for (state, reason), count in counts.most_common()
        ]
        notes = [f"SLURM jobs: {', '.join(queue) or 'none'}."]
        if any(state == "RUNNING" for state, _ in counts):
            notes.append(f"They may still be starting. {_UNREACHABLE.format(self._scheduler)}")
        elif any("Partition" in reason or "PerJob" in reason for _, reason in counts):
            notes.append("They may never start: check queue, walltime, cores and memory.")
        elif counts:
            notes.append("Waiting for the queue; `squeue --me --start` estimates how long.")
        if self._failures or self._refusals:
            notes.append(self._trouble)
        return " ".join(notes)

    def _keep(self) -> None:
        interval, due = _SOONEST, 0.0
        while not self._stop.is_set():
            connected = self._connected()
            if connected - self._worked:
                self._worked |= connected
                self._failures = 0
            if self._working - connected:
                interval, due = _SOONEST, min(due, time.monotonic() + _SOONEST)
                if not connected:  # what failed beside good jobs may work where those ran
                    self._failures = 0
            self._working = connected
            if len(connected) < self._wanted and time.monotonic() >= due:
                self._look()
                submitted = self._fill()
                interval = _SOONEST if submitted else min(1.3 * interval, _LATEST)
                due = time.monotonic() + interval
            self._stop.wait(_TICK)

    def _look(self) -> None:
        if not self._states:
            return
        # Asking for jobs by number is an error once SLURM has forgotten them.
        answer = slurm(
            "squeue", f"--user={os.getuid()}", "--all", "--states=all", "-h", "--format=%i|%T|%r"
        )
        if answer.returncode:  # the controller is busy, which says nothing about the jobs
            unknown = ("UNKNOWN", f"squeue says: {answer.stderr.strip()}")
            self._states = dict.fromkeys(self._states, unknown)
            return
        rows = [line.split("|", 2) for line in answer.stdout.splitlines() if line.count("|") > 1]
        queue = {job: (state, reason) for job, state, reason in rows}
        alive = {}
        for job in self._states:
            state, reason = queue.get(job, ("COMPLETED", "None"))
            if state not in _ENDED:
                alive[job] = (state, reason)
            elif job in self._worked:
                log.info("SLURM job %s ended (%s). Submitting another.", job, state)
            else:
                details = explain_log(self._log_of(job), self._scheduler)
                self._trouble = f"Job {job} ended ({state}) without a worker. {details}"
                if not self._failures:
                    log.warning("%s", self._trouble)
                self._failures, self._failed_at = self._failures + 1, time.monotonic()
        self._states = alive
        self._report(list(alive))

    def _fill(self) -> bool:
        if self._failures >= MAX_FAILURES and time.monotonic() < self._failed_at + _PAUSE:
            return False
        before = len(self._states)
        while len(self._states) < self._wanted and not self._stop.is_set() and self._submit():
            pass
        return len(self._states) > before

    def _submit(self) -> bool:
        answer = slurm("sbatch", "--parsable", script=self._script)
        # Sites' wrappers of sbatch print notices of their own.
        numbers = [line.split(";")[0].strip() for line in answer.stdout.splitlines()]
        if jobs := [number for number in numbers if number.isdecimal()]:
            self._states = self._states | {jobs[-1]: ("PENDING", "None")}
            self._report(list(self._states))
            self._refusals = 0
            return True
        self._trouble = f"SLURM refused a job: {(answer.stderr or answer.stdout).strip()}"
        if self._states and not self._refusals:
            log.warning("%s\nGoing on with %d jobs for now.", self._trouble, len(self._states))
        # A script that has never been accepted will not be next time.
        self._refusals += 1 if self._states or self._worked or self._failures else MAX_FAILURES
        return False
