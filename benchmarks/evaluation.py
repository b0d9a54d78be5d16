"""How long `evaluate` takes, and whether its classifier and its errors can be trusted.

python benchmarks/evaluation.py [GALAXIES [REFERENCE_DATA]]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import galscale
from galscale.analysis.evaluation.quantities import summaries
from galscale.analysis.evaluation.scores import classifier_auc, classifier_inputs
from galscale.timegrid import bin_centres


def halves_auc(data, seed, change=1.0):
    """Between random halves of the Illustris-1 set; the second's last 3 Gyr are times `change`."""
    with np.load(data / "illustris1" / "galaxies.npz") as arrays:
        sfr, edges = arrays["sfr_history"], arrays["time_edges"]
    size = len(sfr) // 2
    sfr = np.random.default_rng(seed).permutation(sfr)[: 2 * size]
    sfr[size:, bin_centres(edges) > edges[-1] - 3] *= change
    galaxies = {"sfr_history": sfr} | summaries({"sfr_history": sfr}, edges)
    first, second = np.split(classifier_inputs(galaxies, slice(None)), 2)
    return classifier_auc(first, second, np.arange(size), seed)


def check_classifier(data, halvings=30):
    values, errors = np.array([list(halves_auc(data, n).values()) for n in range(halvings)]).T
    print(
        f"AUC of two halves of Illustris-1, over {halvings} halvings: mean {values.mean():.3f}, "
        f"spread {values.std(ddof=1):.3f}, stated error {errors.mean():.3f}; "
        f"{(np.abs(values - 0.5) < 2 * errors).sum()} are within 2σ of 0.5"
    )
    print("With the last 3 Gyr doubled: {value:.3f} ± {error:.3f}".format(**halves_auc(data, 0, 2)))


def time_report(count, folder):
    halos = galscale.synth(folder / "halos.zarr", count=count, seed=77, progress=False)
    command = ["evaluate", halos, "--model", "starter", "--out", folder / "report", "--quiet"]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "galscale", *command], check=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"evaluate, {count:,} synthetic galaxies: {wall:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_report(int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000, Path(scratch))
    if (data := Path(sys.argv[2] if len(sys.argv) > 2 else "../shared/data")).exists():
        check_classifier(data)
