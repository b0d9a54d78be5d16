"""Whether `evaluate`'s classifier and its errors can be trusted.

python benchmarks/evaluation.py [REFERENCE_DATA]
"""

import sys
from pathlib import Path

import numpy as np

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


if __name__ == "__main__":
    check_classifier(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
