"""Timing whole commands."""

import timing  # noqa: F401  # isort: skip

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "galscale"]


def run(*arguments):
    """Seconds on this one core, start-up included, and the peak memory of any of its processes."""
    start, peak = time.perf_counter(), 0
    job = psutil.Popen([*COMMAND, *map(str, arguments), "--quiet"], stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with contextlib.suppress(OSError, psutil.Error, IndexError):  # a process has just ended
            for process in (job, *job.children(recursive=True)):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * int(status.split("VmHWM:")[1].split()[0]))
        time.sleep(0.25)
    assert job.returncode == 0
    return time.perf_counter() - start, peak
