"""The paper's training schedule (Chittenden & Tojeiro 2023, eq. 27–28), resumable by epoch.

An epoch's rate and batches follow from its number, and the stopping from the losses so far, so
the weights, the optimiser's averages and the losses are all the state there is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.model.checkpoint import Checkpoint
from galscale.model.network import build_network, describe_network, export_network, keras, tf
from galscale.model.predictor import Network
from galscale.model.quantile import Transform
from galscale.model.runtime import Runtime
from galscale.randomness import keyed_uniform

_LEARNING_RATE = 8e-4
_DECAY_EPOCHS = 10
_PATIENCE = 10
_BATCH = 32
_PROBE_ROWS = 200


@dataclass(frozen=True)
class Examples:
    inputs: dict[str, np.ndarray]
    targets: np.ndarray
    """Gaussian scores."""

    def __len__(self) -> int:
        return len(self.targets)


def _batches(count: int, seed: int, epoch: int) -> np.ndarray:
    """(batch, row). Batches of one size compile once; the rows left over change with the epoch."""
    order = np.argsort(keyed_uniform(np.arange(count), "batches", seed, epoch))
    size = min(_BATCH, count)
    return order[: count - count % size].reshape(-1, size)


def _epoch_function(
    network: keras.Model, optimiser: keras.Optimizer, examples: Examples
) -> Callable[[np.ndarray], None]:
    tensors = tf.nest.map_structure(tf.constant, (examples.inputs, examples.targets))

    @tf.function(jit_compile=True, autograph=False)
    def step(inputs: dict[str, tf.Tensor], targets: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(network(inputs) - targets))
        optimiser.apply(tape.gradient(loss, network.trainable_variables))

    def epoch(tables: tuple, batches: tf.Tensor) -> None:
        def take_step(number: tf.Tensor) -> list[tf.Tensor]:
            step(*tf.nest.map_structure(lambda table: tf.gather(table, batches[number]), tables))
            return [number + 1]

        tf.while_loop(lambda number: number < batches.shape[0], take_step, [0])

    traced = tf.function(epoch, autograph=False)
    return lambda batches: traced(tensors, batches)


def _is_done(losses: list[float], epochs: int) -> bool:
    since_best = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
    return len(losses) >= epochs or since_best >= _PATIENCE


def _named(prefix: str, arrays: list[np.ndarray]) -> Columns:
    return {f"{prefix}.{number}": np.asarray(values) for number, values in enumerate(arrays)}


def fit_network(
    training: Examples,
    validation: Examples,
    targets: Transform,
    *,
    epochs: int,
    seed: int,
    checkpoint: Checkpoint,
    on_epoch: Callable[[list[float]], None],
) -> tuple[Network, list[float]]:
    """The network of the best epoch, and the validation loss of every epoch.

    It goes on from `checkpoint`, if that is there, and writes it after every epoch.
    """
    shapes = {name: values.shape[1:] for name, values in training.inputs.items()}
    network = build_network(shapes, training.targets.shape[1], seed)
    optimiser = keras.optimizers.RMSprop(_LEARNING_RATE)
    optimiser.build(network.trainable_variables)
    variables = [*network.variables, *optimiser.variables]
    best, losses = network.get_weights(), list[float]()
    if (saved := checkpoint.read()) is not None:
        for number, variable in enumerate(variables):
            variable.assign(saved[f"state.{number}"])
        best = [saved[f"best.{number}"] for number in range(len(best))]
        losses = saved["losses"].tolist()
        on_epoch(losses)

    run_epoch, graph = _epoch_function(network, optimiser, training), describe_network(network)
    while not _is_done(losses, epochs):
        optimiser.learning_rate = _LEARNING_RATE * math.exp(-len(losses) / _DECAY_EPOCHS)
        run_epoch(_batches(len(training), seed, len(losses)))
        weights = network.get_weights()
        predicted = Runtime(replace(graph, weights=weights))(validation.inputs)
        loss = float(np.mean(np.square(predicted - validation.targets, dtype=float)))
        if loss < min(losses, default=math.inf):
            best = weights
        losses.append(loss if math.isfinite(loss) else math.inf)
        state = _named("state", [variable.numpy() for variable in variables])
        checkpoint.write(state | _named("best", best) | {"losses": np.array(losses)})
        on_epoch(losses)

    if math.isinf(min(losses)):
        raise GalscaleError("Training diverged. Try another --seed.")
    network.set_weights(best)
    probe = {name: values[:_PROBE_ROWS] for name, values in training.inputs.items()}
    return Network(export_network(network, probe), targets), losses
