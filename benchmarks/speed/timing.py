"""The stopwatches that every speed benchmark shares. Import this before NumPy."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

# Every figure is per core, but a cluster's.
for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "TF_NUM_INTRAOP", "TF_NUM_INTEROP"):
    os.environ[f"{variable}_THREADS" if "TF" in variable else f"{variable}_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(CORES)})


def timed(work, *arguments, **options):
    """The result of one call, and its CPU seconds."""
    start = time.process_time()
    result = work(*arguments, **options)
    return result, time.process_time() - start


def cpu_seconds(work, repeats=3):
    """The least CPU time of `repeats` calls, after one that warms caches and compiles."""
    work()
    return min(timed(work)[1] for _ in range(repeats))


@dataclass
class Run:
    seconds: float = 0
    """By the clock, with start-up."""
    cpu_seconds: float = 0
    """Of all its processes."""
    driver: int = 0
    worker: int = 0
    """Their peak memories."""


def command_line(arguments):
    return [sys.executable, "-m", "galscale", *map(str, arguments)]


def _peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def run(*arguments, every_core=False):
    """Time a command of galscale's."""
    measured, ended = Run(), threading.Event()

    def watch():
        while not ended.wait(0.2):
            with contextlib.suppress(OSError, psutil.Error, IndexError):  # one has just ended
                measured.driver = _peak_memory(job)
                children = job.children(recursive=True)
                measured.worker = max([measured.worker, *map(_peak_memory, children)])

    before = os.times()
    own, start = os.sched_getaffinity(0), time.perf_counter()
    os.sched_setaffinity(0, CORES if every_core else own)  # for the command to inherit
    job = psutil.Popen(command_line(arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    os.sched_setaffinity(0, own)
    threading.Thread(target=watch).start()
    try:
        errors = job.communicate()[1]
    finally:
        ended.set()
    measured.seconds = time.perf_counter() - start
    measured.cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    assert job.returncode == 0, errors.decode()
    return measured
