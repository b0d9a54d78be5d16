"""The stopwatch and the report line that every benchmark shares. Import it before NumPy."""

import os
import time

# Every figure is per core.
for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "TF_NUM_INTRAOP", "TF_NUM_INTEROP"):
    os.environ[f"{variable}_THREADS" if "TF" in variable else f"{variable}_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def cpu_seconds(work, repeats=3):
    """The least CPU time of `repeats` calls, after one that warms caches and compiles."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def report(stage, ours, peer_name, peer, target, unit):
    """Print one row of the performance table. `ours` and `peer` are seconds per `unit`."""
    print(
        f"| {stage} | {ours * 1e6:.3g} µs per {unit} | {peer_name}: {peer * 1e6:.3g} µs "
        f"| {peer / ours:.1f}× | {target}× |",
        flush=True,
    )
