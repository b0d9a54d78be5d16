"""The two generative networks, and their likelihoods. Importing this imports TensorFlow.

The mass has a network of its own, because a galaxy has one mass and dozens of bins: in a joint
network the mass is overfitted long before the bins are learnt.
"""

from collections.abc import Callable

import numpy as np

from galscale.columns import Columns
from galscale.model.generative.scheme import (
    BEND,
    COMPONENTS,
    EVERYTHING,
    LEAST_LOG_WIDTH,
    METAL_OUTPUTS,
    NOTHING,
    RECALLED,
    SHARE_OUTPUTS,
    SOME,
)
from galscale.model.network import keras, layer_seeds, tf

# Multiples of six suit the runtime.
_SUMMARY, _STATE, _CONTEXT, _HEAD = 30, 24, 6, 24
_READOUT_SCALE, _FIRST_LOG_WIDTH, _FIRST_END_LOGIT = 0.02, -1.2, -3.0
_NARROW, _RECENT_WEIGHT = 0.1, 6
_SPREAD = np.linspace(-0.3, 0.3, COMPONENTS)


class _PerBin(keras.layers.Layer):
    """Adds a bias that differs between time bins."""

    def __init__(self, first: np.ndarray, name: str) -> None:
        super().__init__(name=name)
        self.bias = self.add_weight(first.shape, keras.initializers.Constant(first), name="bias")

    def call(self, values: tf.Tensor) -> tf.Tensor:
        return values + self.bias


def _dense_maker(seed: int) -> Callable[..., keras.Layer]:
    seeds = layer_seeds(seed)

    def dense(
        name: str, width: int, activation: str | None = None, **others: object
    ) -> keras.Layer:
        initial = keras.initializers.GlorotUniform(next(seeds))
        if name == "readout":
            initial = keras.initializers.RandomNormal(0, _READOUT_SCALE, next(seeds))
        return keras.layers.Dense(
            width, activation, kernel_initializer=initial, name=name, **others
        )

    return dense


def _first_outputs(share: float, level: float) -> np.ndarray:
    """Those that centre the bells on this logit and this change in metals."""
    zeros, widths = 0 * _SPREAD, 0 * _SPREAD + _FIRST_LOG_WIDTH
    shares = [np.full(2, _FIRST_END_LOGIT), zeros, share + _SPREAD, widths]
    return np.concatenate([*shares, zeros, level + _SPREAD / 2, widths, zeros], dtype=np.float32)


def build_mass_network(training: Columns, seed: int) -> keras.Model:
    """From a halo to the distribution of its galaxy's mass and metallicity."""
    dense, halo = _dense_maker(seed), keras.Input(training["halo"].shape[1:], name="halo")
    kind, start, length, _, level, *_ = training["whole"].T
    share = np.clip(np.median(np.append((start + length)[kind == SOME], 0)), -8, 2)
    first = keras.initializers.Constant(_first_outputs(share, np.median(level)))
    summary = dense("second", _SUMMARY, "elu")(dense("first", _SUMMARY, "elu")(halo))
    readout = dense("readout", SHARE_OUTPUTS + METAL_OUTPUTS, bias_initializer=first)
    return keras.Model({"halo": halo}, readout(summary))


def build_history_network(
    training: Columns, per_bin: int, calendar: np.ndarray, seed: int
) -> keras.Model:
    """A GRU that steps back in time, and starts from a summary of the halo and its galaxy."""
    dense, bins, joined = _dense_maker(seed + 1), len(calendar), keras.ops.concatenate
    inputs = {
        "halo": keras.Input(training["halo"].shape[1:], name="halo"),
        "totals": keras.Input((2,), name="totals"),
        "recalled": keras.Input((bins, RECALLED), name="recalled"),
    }
    halo, totals, recalled = inputs.values()
    summary = dense("first", _SUMMARY, "elu")(joined([halo, totals], -1))
    summary = dense("second", _SUMMARY, "elu")(summary)
    columns = per_bin * np.arange(bins)[:, None] + np.arange(per_bin + 1)
    context = keras.layers.RepeatVector(bins)(dense("context", _CONTEXT)(summary))
    seeds = layer_seeds(seed + 2)
    recurrent = keras.layers.GRU(
        _STATE,
        kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
        recurrent_initializer=keras.initializers.Orthogonal(seed=next(seeds)),
        return_sequences=True,
        go_backwards=True,
        use_cudnn=False,
        name="gru",
    )
    states = recurrent(
        joined([keras.ops.take(halo, columns, axis=1), context, recalled], -1),
        initial_state=dense("start", _STATE, "tanh")(summary),
    )
    head = dense("head", _HEAD)(joined([recalled, keras.ops.flip(states, 1)], -1))
    head = keras.ops.elu(_PerBin(np.zeros((bins, _HEAD), np.float32), "head_bins")(head))
    # At first it expects a steady rate, and steady metals.
    first = np.array([_first_outputs(-each, 0) for each in calendar[:, 2]])
    outputs = dense("readout", SHARE_OUTPUTS + METAL_OUTPUTS)(head)
    return keras.Model(inputs, _PerBin(first, "readout_bins")(outputs))


def named_weights(network: keras.Model) -> Columns:
    return {
        f"{layer.name}.{variable.name}": variable.numpy()
        for layer in network.layers
        for variable in layer.weights
    }


def _bent(score: tf.Tensor) -> tf.Tensor:
    return score * tf.sqrt(1 + tf.square(score) / BEND)


def _bent_slope(score: tf.Tensor) -> tf.Tensor:
    return (1 + 2 * tf.square(score) / BEND) * tf.math.rsqrt(1 + tf.square(score) / BEND)


def _share_loss(outputs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """Minus the log likelihood, as a density where the range of logits is narrow."""
    logits, centres, log_widths = tf.split(outputs, [2 + COMPONENTS, COMPONENTS, COMPONENTS], -1)
    chances, kind = tf.nn.log_softmax(logits), share[..., 0]
    sharpness = tf.exp(-tf.maximum(log_widths, LEAST_LOG_WIDTH))
    start, length = (share[..., 1:2] - centres) * sharpness, share[..., 2:3] * sharpness
    low, high = _bent(start), _bent(start + length)
    length = tf.where(length < _NARROW, length * _bent_slope(start + length / 2), high - low)
    # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which stays exact however close a and b are.
    inside = tf.math.log(-tf.math.expm1(-length))
    inside -= tf.nn.softplus(low) + tf.nn.softplus(-high)
    some = tf.reduce_logsumexp(chances[..., 2:] + inside, -1)
    some -= tf.math.log(tf.minimum(share[..., 2], 1.0))
    ends = tf.where(tf.equal(kind, NOTHING), chances[..., NOTHING], chances[..., EVERYTHING])
    return -tf.where(tf.equal(kind, SOME), some, ends)


def _metal_loss(outputs: tf.Tensor, change: tf.Tensor, stars: tf.Tensor) -> tf.Tensor:
    logits, centres, log_widths, slopes = tf.split(outputs, 4, -1)
    log_widths = tf.maximum(log_widths, LEAST_LOG_WIDTH)
    score = (change[..., None] - centres - slopes * stars[..., None]) * tf.exp(-log_widths)
    logit = _bent(score)
    densities = tf.math.log(_bent_slope(score)) - logit - 2 * tf.nn.softplus(-logit) - log_widths
    return -tf.reduce_logsumexp(tf.nn.log_softmax(logits) + densities, -1)


def _link_loss(outputs: tf.Tensor, link: tf.Tensor, share_weight: np.ndarray | float) -> tf.Tensor:
    free, change, enriched, stars = tf.unstack(link[..., 3:], axis=-1)
    losses = share_weight * free * _share_loss(outputs[..., :SHARE_OUTPUTS], link[..., :3])
    return losses + enriched * _metal_loss(outputs[..., SHARE_OUTPUTS:], change, stars)


def mass_loss(outputs: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(_link_loss(outputs, whole, 1.0))


def history_loss(outputs: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    # The last bins decide a galaxy's rate and colour, and every other step is told of them.
    weights = 1 + _RECENT_WEIGHT * 0.5 ** np.arange(steps.shape[1], dtype=np.float32)[::-1]
    return tf.reduce_mean(tf.reduce_sum(_link_loss(outputs, steps, weights), axis=1))


def input_penalty(network: keras.Model) -> tf.Tensor:
    """A group lasso, which lets the summary drop the inputs that tell it nothing."""
    kernel = network.get_layer("first").kernel
    return tf.reduce_sum(tf.sqrt(1e-8 + tf.reduce_sum(tf.square(kernel), axis=1)))
