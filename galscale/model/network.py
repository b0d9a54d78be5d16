"""The paper's semi-recurrent network (Chittenden & Tojeiro 2023, §4.3), and its export.

Importing this module imports TensorFlow, which takes seconds: only training does.
"""

import itertools
import os
from collections.abc import Iterator

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # workers may share a GPU
os.environ.setdefault("KERAS_BACKEND", "tensorflow")

import keras
import tensorflow as tf

from galscale.errors import GalscaleError
from galscale.model.exported import Exported
from galscale.model.runtime import Runtime

# A GPU's shortened products would fail the check of the export, which runs in full float32.
tf.config.experimental.enable_tensor_float_32_execution(False)

_RECURRENT_WIDTH = 33
# ELU is unbounded, so first weights that amplify the state make it grow from step to step.
_INPUT_GAIN, _STATE_GAIN = 0.4, 0.9
_OFFSET, _READOUT_GAIN = 2.0, 0.3
_WIDENING = [width for width in range(45, 69, 3) for _ in range(3)] + [69, 69]
_REDUCED_BRANCH, _REDUCED_TRUNK = 5, 15
_KINDS = {
    keras.layers.InputLayer: "input",
    keras.layers.Dense: "dense",
    keras.layers.SimpleRNN: "recurrent",
    keras.layers.Concatenate: "concatenate",
}

Shapes = dict[str, tuple[int, ...]]
"""Of one halo's inputs: "temporal" (time, feature) and "static" (feature), or just one of them."""


def device() -> str:
    """What TensorFlow will train on."""
    return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"


def layer_seeds(seed: int) -> Iterator[int]:
    return itertools.count(seed % 2**20 * 2**10)


def build_network(shapes: Shapes, outputs: int, seed: int = 0, unroll: bool = False) -> keras.Model:
    seeds = layer_seeds(seed)

    def initial(gain: float = 1.0) -> keras.Initializer:
        return keras.initializers.Orthogonal(gain, seed=next(seeds))

    def dense(layer: tf.Tensor, widths: list[int], activation: str | None = "elu") -> tf.Tensor:
        for width in widths:
            layer = keras.layers.Dense(width, activation, kernel_initializer=initial())(layer)
        return layer

    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    branches = []
    if "temporal" in inputs:
        layer = inputs["temporal"]
        for is_last in (False, False, False, True):
            layer = keras.layers.SimpleRNN(
                _RECURRENT_WIDTH,
                activation="elu",
                kernel_initializer=initial(_INPUT_GAIN),
                recurrent_initializer=initial(_STATE_GAIN),
                return_sequences=not is_last,
                unroll=unroll,
            )(layer)
        branches.append(dense(layer, [_RECURRENT_WIDTH] * 4))
    if "static" in inputs:
        branches.append(dense(inputs["static"], [shapes["static"][0]] * 7))
    joined = keras.layers.Concatenate()(branches) if len(branches) > 1 else branches[0]
    hidden = dense(joined, [joined.shape[-1]] * 4 + _WIDENING)
    network = keras.Model(inputs, dense(hidden, [outputs] * 2, activation=None))
    _start_shallow(network)
    return network


def build_reduced(shapes: Shapes, outputs: int, seed: int = 0) -> keras.Model:
    """The semi-recurrent network of §4.4, or its dense one if there is no "temporal" input.

    They start as Keras would start them. `_start_shallow` would hide what they are there to
    show, which is how much each depends on its first weights.
    """
    seeds = layer_seeds(seed)

    def initial() -> keras.Initializer:
        return keras.initializers.GlorotUniform(seed=next(seeds))

    def deepened(layer: tf.Tensor, depth: int) -> tf.Tensor:
        for _ in range(depth):
            layer = keras.layers.Dense(layer.shape[-1], "elu", kernel_initializer=initial())(layer)
        return layer

    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    trunk = inputs["static"]
    if "temporal" in inputs:
        state = keras.layers.SimpleRNN(
            shapes["temporal"][0],
            activation="elu",
            kernel_initializer=initial(),
            recurrent_initializer=keras.initializers.Orthogonal(seed=next(seeds)),
        )(inputs["temporal"])
        trunk = keras.layers.Concatenate()([deepened(b, _REDUCED_BRANCH) for b in (state, trunk)])
    readout = keras.layers.Dense(outputs, kernel_initializer=initial())
    return keras.Model(inputs, readout(deepened(trunk, _REDUCED_TRUNK)))


def _sources(layer: keras.Layer) -> list[keras.Layer]:
    return [tensor._keras_history.operation for tensor in keras.tree.flatten(layer.input)]


def _start_shallow(network: keras.Model) -> None:
    """Start each hidden dense layer as the identity, offset into ELU's linear half.

    Forty random layers scramble their input, and a small training set is overfitted before the
    network has unscrambled it.
    """
    *hidden, readout, _ = (layer for layer in network.layers if type(layer) is keras.layers.Dense)
    for layer in hidden:
        identity = np.eye(*layer.kernel.shape)
        is_offset = type(_sources(layer)[0]) in (keras.layers.Dense, keras.layers.Concatenate)
        layer.set_weights([identity, _OFFSET * (1 - is_offset * identity.sum(axis=0))])
    kernel = _READOUT_GAIN * readout.kernel.numpy()
    readout.set_weights([kernel, -_OFFSET * kernel.sum(axis=0)])


def describe_network(network: keras.Model) -> Exported:
    """The network's graph and weights, for `Runtime`."""
    numbers = {layer.name: number for number, layer in enumerate(network.layers)}
    weights, layers = list[np.ndarray](), []
    for layer in network.layers:
        entry = {"kind": _KINDS[type(layer)], "inputs": [numbers[s.name] for s in _sources(layer)]}
        if entry["kind"] == "input":
            entry |= {"name": layer.name, "shape": list(layer.batch_shape[1:])}
        elif own := layer.get_weights():
            places = list(range(len(weights), len(weights) + len(own)))
            entry |= {"activation": layer.activation.__name__, "weights": places}
            weights += own
        layers.append(entry)
    return Exported(layers, weights)


def export_network(network: keras.Model, probe: dict[str, np.ndarray]) -> Exported:
    """The same, checked against Keras on inputs `probe`."""
    exported = describe_network(network)
    check_export(Runtime(exported)(probe), network(probe), 1e-4)
    return exported


def check_export(ours: np.ndarray, from_keras: tf.Tensor, tolerance: float) -> None:
    if not np.allclose(ours, from_keras, rtol=tolerance, atol=tolerance):
        raise GalscaleError("The exported network does not give Keras's results.")
