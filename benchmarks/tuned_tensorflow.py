"""The fastest way found of running the paper's network in TensorFlow."""

from timing import cpu_seconds  # isort: skip

import numpy as np

from galscale.model.network import build_network, tf

ROWS = 8192
SHAPES = {"temporal": (33, 8), "static": (9,)}


def random_inputs():
    random = np.random.default_rng(0)
    return {name: random.normal(size=(ROWS, *s)).astype(np.float32) for name, s in SHAPES.items()}


def best_seconds_per_halo(outputs):
    """Over XLA or not, unrolled or not, and batch sizes; compilation is not charged."""
    inputs, trials = random_inputs(), {}
    for unroll, xla in ((False, True), (True, True), (True, False)):
        function = tf.function(build_network(SHAPES, outputs, unroll=unroll), jit_compile=xla)
        for batch in (512, 2048):
            batches = [
                {
                    name: tf.constant(values[start : start + batch])
                    for name, values in inputs.items()
                }
                for start in range(0, ROWS, batch)
            ]
            label = f"tf.function ({'unrolled, ' * unroll}{'XLA, ' * xla}batch {batch})"
            trials[label] = cpu_seconds(lambda f=function, b=batches: [f(x).numpy() for x in b])
    best = min(trials, key=trials.get)
    return best, trials[best] / ROWS
