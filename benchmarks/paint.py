"""`paint` from zarr to zarr, beside what the peers' transforms and networks alone cost.

python benchmarks/paint.py [HALOS]    A synthetic store of a million haloes is made if need be.
"""

from timing import cpu_seconds, report  # isort: skip

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from sklearn.preprocessing import QuantileTransformer
from tuned_tensorflow import best_seconds_per_halo

import galscale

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


def peer_seconds_per_halo():
    """scikit-learn's transforms of a central's 268 inputs and 103 outputs, and two networks."""
    random, seconds = np.random.default_rng(0), 0
    for columns, method in ((268, "transform"), (103, "inverse_transform")):
        table = np.asfortranarray(random.normal(size=(20_000, columns)), np.float32)
        transform = getattr(QuantileTransformer(output_distribution="normal").fit(table), method)
        seconds += cpu_seconds(lambda f=transform, x=table: f(x), 2) / len(table)
    return seconds + sum(best_seconds_per_halo(outputs)[1] for outputs in (69, 34))


halos = Path(sys.argv[1] if len(sys.argv) > 1 else "build/million.zarr")
if not (halos / "zarr.json").exists():
    run("synth", halos, "--count", 10**6, "--seed", 100)
count, peer = galscale.open(halos).sizes["halo"], peer_seconds_per_halo()
for label, options in (("paint", []), ("paint, on a one-worker cluster", ["--workers", 1])):
    with tempfile.TemporaryDirectory(dir=halos.parent) as folder:
        seconds, memory = run("paint", halos, Path(folder) / "g", "--model", "starter", *options)
    report(label, seconds / count, "scikit-learn and TensorFlow", peer, 3, "halo")
    print(f"Peak memory of any process: {memory / 1e9:.2f} GB")
