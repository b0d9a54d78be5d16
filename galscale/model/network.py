"""The paper's semi-recurrent network (Chittenden & Tojeiro 2023, §4.3), and its export.

Importing this module imports TensorFlow, which takes seconds: only training does.
"""

import contextlib
import io
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")

import keras
import tensorflow as tf

from galscale.errors import GalscaleError
from galscale.model.runtime import BATCH, Runtime

_RECURRENT_WIDTH = 33
_WIDENING = [width for width in range(45, 69, 3) for _ in range(3)] + [69, 69]

Shapes = dict[str, tuple[int, ...]]
"""Of one halo's inputs: "temporal" (time, feature) and "static" (feature), or just one of them."""


def build_network(shapes: Shapes, outputs: int, seed: int = 0, unroll: bool = False) -> keras.Model:
    seeds = itertools.count(seed % 2**20 * 2**10)

    def initial(gain: float = 1.0) -> keras.Initializer:
        return keras.initializers.Orthogonal(gain, seed=next(seeds))

    def dense(layer: tf.Tensor, widths: list[int], activation: str | None = "elu") -> tf.Tensor:
        for width in widths:
            layer = keras.layers.Dense(width, activation, kernel_initializer=initial(GAIN))(layer)
        return layer

    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    branches = []
    if "temporal" in inputs:
        layer = inputs["temporal"]
        for is_last in (False, False, False, True):
            layer = keras.layers.SimpleRNN(
                _RECURRENT_WIDTH,
                activation="elu",
                kernel_initializer=initial(KGAIN),
                recurrent_initializer=initial(RGAIN),
                return_sequences=not is_last,
                unroll=unroll,
            )(layer)
        branches.append(dense(layer, [_RECURRENT_WIDTH] * 4))
    if "static" in inputs:
        branches.append(dense(inputs["static"], [shapes["static"][0]] * 7))
    joined = keras.layers.Concatenate()(branches) if len(branches) > 1 else branches[0]
    hidden = dense(joined, [joined.shape[-1]] * 4 + _WIDENING)
    return keras.Model(inputs, dense(hidden, [outputs] * 2, activation=None))


GAIN, KGAIN, RGAIN = 1.0, 0.5, 0.8


def export_network(network: keras.Model, probe: dict[str, np.ndarray]) -> bytes:
    """The network for `Runtime`, checked against Keras on the inputs `probe`."""
    shapes = {name: values.shape[1:] for name, values in probe.items()}
    unrolled = build_network(shapes, network.output_shape[-1], unroll=True)
    unrolled.set_weights(network.get_weights())
    signature = {n: tf.TensorSpec((BATCH, *s), tf.float32, name=n) for n, s in shapes.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder) / "network.tflite"
        unrolled.export(str(path), format="litert", input_signature=[signature], verbose=False)
        exported = path.read_bytes()
    expected = np.asarray(unrolled(probe))
    if not np.allclose(Runtime(exported)(probe), expected, rtol=1e-4, atol=1e-4):
        raise GalscaleError(
            "The exported network does not give Keras's results. Check that keras, tensorflow "
            "and ai-edge-litert are up to date."
        )
    return exported
