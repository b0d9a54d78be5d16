"""The paper's transforms in scikit-learn, and its networks in Keras and in tuned TensorFlow."""

from functools import cache

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from benchmarks.speed.timing import cpu_seconds
from galscale.model.network import build_network, tf

ROWS, BATCHES = 4096, (512, 2048)
SHAPES = {"temporal": (33, 8), "static": (9,)}
INPUTS, OUTPUTS = 268, (69, 34)
"""Of a central: its values, and those of its histories' and amplitudes' networks."""


def random_inputs():
    random = np.random.default_rng(0)
    return {name: random.normal(size=(ROWS, *s)).astype(np.float32) for name, s in SHAPES.items()}


@cache
def transform_seconds(method):
    """Per value."""
    table = np.asfortranarray(np.random.default_rng(0).normal(size=(20_000, 50)), np.float32)
    transform = getattr(QuantileTransformer(output_distribution="normal").fit(table), method)
    return cpu_seconds(lambda: transform(table), 2) / table.size


def transforms_seconds():
    """Per halo, as all that follow."""
    forward, inverse = map(transform_seconds, ("transform", "inverse_transform"))
    return INPUTS * forward + sum(OUTPUTS) * inverse


@cache
def predict_seconds(outputs):
    inputs, network = random_inputs(), build_network(SHAPES, outputs)
    return cpu_seconds(lambda: network.predict(inputs, verbose=0), 2) / ROWS


@cache
def tuned_seconds(outputs):
    """The best over XLA or unrolling, and batch sizes; compilation is not charged."""
    inputs, trials = random_inputs(), []
    for xla in (False, True):
        function = tf.function(build_network(SHAPES, outputs, unroll=not xla), jit_compile=xla)
        for size in BATCHES:
            batches = [
                {name: tf.constant(values[start : start + size]) for name, values in inputs.items()}
                for start in range(0, ROWS, size)
            ]
            trials.append(cpu_seconds(lambda f=function, b=batches: [f(x).numpy() for x in b]))
    return min(trials) / ROWS


def painting_seconds(network_seconds):
    """The transforms and the two networks alone, with no corrections, light or files."""
    return transforms_seconds() + sum(map(network_seconds, OUTPUTS))
