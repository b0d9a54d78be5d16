"""The plan for a billion synthetic haloes, built and scheduled with tasks that do nothing.

python benchmarks/planning.py [HALOES]

The real commands run, with their real tasks sent to the workers and real done markers written.
Only the tasks' bodies, and what would read their results, are replaced.
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import galscale
from galscale.buckets import Buckets
from galscale.engine.arrays import footprint
from galscale.engine.output import Output
from galscale.engine.passes import DEFAULT_BLOCK_SIZE
from galscale.engine.store import Store
from galscale.pipeline.sorting import BUCKET_BITS

COUNT = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**9
real_run, real_dtype = Output.run, Buckets.dtype
seen = {}


class Empty:
    """Carries a real task to the workers, and returns a summary of its kind without running it."""

    def __init__(self, task, summary, counter, blocks):
        self.task, self.summary, self.counter, self.blocks = task, summary, counter, blocks
        self.count = COUNT

    def __call__(self, number):
        if self.counter is None:
            return self.summary
        share = self.count * (number + 1) // self.blocks - self.count * number // self.blocks
        counts = np.array([share, 0] if self.counter == "galaxies" else share)
        return self.summary | {self.counter: counts}


def recorded_run(output, label, task, numbers):
    markers = real_run(output, label, task, numbers)
    seen[label] = next(iter(markers))
    if label == "read":
        seen["record"] = real_dtype(task.files.halos)
    return markers


def empty_run(output, label, task, numbers):
    summary = {"bounds": np.zeros(2, int)} if label.startswith("merge") else seen[label]
    counter = {"read": "halos", "count": "galaxies"}.get(label)
    seen["tasks"] += numbers
    return real_run(output, label, Empty(task, summary, counter, numbers), numbers)


def even_totals(buckets, key_count):
    return np.diff(COUNT * np.arange(2**BUCKET_BITS + 1) // 2**BUCKET_BITS)


def report(command, store, start):
    arrays = {name: s[1:] for name, s in store.shapes.items() if store.dims[name][0] == "halo"}
    size, files = footprint(COUNT, arrays, DEFAULT_BLOCK_SIZE)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"| {command} | {seen['tasks']:,} tasks | {time.perf_counter() - start:.0f} s "
        f"| {memory / 1e9:.2f} GB | {files + len(store.shapes) + 1:,} inodes "
        f"| {size / 1e12:.2f} TB |",
        flush=True,
    )


with tempfile.TemporaryDirectory() as folder:
    paths = [Path(folder) / name for name in ("h", "g", "large h", "large g")]
    with patch.object(Output, "run", recorded_run):
        halos = Store.open(galscale.synth(paths[0], count=2000, progress=False))
        galaxies = Store.open(galscale.paint(paths[0], paths[1], model="starter", progress=False))
    large = replace(halos, shapes=halos.shapes | {"halo_id": (COUNT,)})
    with (
        patch.object(Output, "run", empty_run),
        patch.object(Buckets, "dtype", lambda _: seen["record"]),
        patch.object(Buckets, "totals", even_totals),
        patch.object(Store, "open", lambda *_: large),
        patch.object(Store, "check_unchanged", lambda _: None),
    ):
        seen["tasks"], start = 0, time.perf_counter()
        galscale.synth(paths[2], count=COUNT, workers=2, progress=False)
        report("synth", halos, start)
        seen["tasks"], start = 0, time.perf_counter()
        galscale.paint(paths[0], paths[3], model="starter", workers=2, progress=False)
        report("paint", galaxies, start)
