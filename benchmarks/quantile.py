"""The Gaussian quantile transform, both ways, beside scikit-learn's."""

from timing import cpu_seconds, report  # isort: skip

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from galscale.model.quantile import Transform

ROWS, PEER_ROWS, BINS = 50_000, 20_000, 33

# The inputs of the centrals' network: five vector and three scalar histories, and nine numbers.
names = [f"temporal {n}" for _ in range(BINS) for n in range(8)] + [f"static {n}" for n in range(9)]
kinds = {name: "vector" if name >= "temporal 3" else "scalar" for name in names}
random = np.random.default_rng(0)
training, table = random.lognormal(size=(2, ROWS, len(names))).astype(np.float32)

ours = Transform.fit(training, names, kinds)
peer = QuantileTransformer(output_distribution="normal", subsample=None).fit(training)
scores = ours.forward(table).values
sample, sample_scores = (np.asfortranarray(each[:PEER_ROWS]) for each in (table, scores))
assert np.median(np.abs(peer.transform(sample) - sample_scores)) < 0.02

for way, work, peer_work in (
    ("forward", lambda: ours.forward(table), lambda: peer.transform(sample)),
    ("inverse", lambda: ours.inverse(scores), lambda: peer.inverse_transform(sample_scores)),
):
    seconds, peer_seconds = cpu_seconds(work) / table.size, cpu_seconds(peer_work) / sample.size
    report(f"quantile transform, {way}", seconds, "scikit-learn", peer_seconds, 20, "value")
