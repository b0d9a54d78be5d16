"""`paint` from zarr to zarr, beside what the peers' transforms and networks alone cost.

python benchmarks/paint.py [HALOS]    A synthetic store of a million haloes is made if need be.
"""

from timing import cpu_seconds, report  # isort: skip

import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import run
from sklearn.preprocessing import QuantileTransformer
from tuned_tensorflow import best_seconds_per_halo

import galscale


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
