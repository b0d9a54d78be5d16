"""Training a network, resumably by epoch; and the paper's schedule for it.

An epoch's rate and batches follow from its number, and the stopping from the losses so far, so
the weights, the optimiser's averages and the losses are all the state there is.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from galscale.columns import Columns
from galscale.model.checkpoint import Checkpoint
from galscale.model.network import (
    Shapes,
    build_network,
    describe_network,
    export_network,
    keras,
    tf,
)
from galscale.model.predictor import Network
from galscale.model.quantile import Transform
from galscale.model.runtime import Runtime
from galscale.randomness import keyed_uniform

_LEARNING_RATE = 8e-4
_DECAY_EPOCHS = 10
_BATCH = 32
PROBE_ROWS = 200
_MOST_TRAINERS = 4

_trainers: dict[str, "Trainer"] = {}

OnEpoch = Callable[[list[float]], object]
"""Is given the validation losses so far."""


@dataclass(frozen=True)
class Examples:
    inputs: dict[str, np.ndarray]
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def shapes(self) -> Shapes:
        return {name: values.shape[1:] for name, values in self.inputs.items()}


class Regime(Protocol):
    """How one kind of network learns."""

    @property
    def patience(self) -> float: ...
    def optimiser(self) -> keras.Optimizer: ...
    def rate(self, epoch: int, epochs: int) -> float: ...
    def batch(self, count: int) -> int: ...
    def objective(self, network: keras.Model, inputs: Columns, targets: tf.Tensor) -> tf.Tensor: ...
    def validator(self, network: keras.Model) -> Callable[[Examples], float]: ...


@dataclass(frozen=True)
class LeastSquares:
    """Chittenden & Tojeiro 2023, eq. 27–28. The targets are Gaussian scores."""

    patience: float = 10

    def optimiser(self) -> keras.Optimizer:
        return keras.optimizers.RMSprop(_LEARNING_RATE)

    def rate(self, epoch: int, epochs: int) -> float:
        return _LEARNING_RATE * math.exp(-epoch / _DECAY_EPOCHS)

    def batch(self, count: int) -> int:
        return _BATCH

    def objective(self, network: keras.Model, inputs: Columns, targets: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(network(inputs) - targets))

    def validator(self, network: keras.Model) -> Callable[[Examples], float]:
        def validate(examples: Examples) -> float:
            predicted = Runtime(describe_network(network))(examples.inputs)
            return float(np.mean(np.square(predicted - examples.targets, dtype=float)))

        return validate


def _batches(count: int, size: int, seed: int, epoch: int) -> np.ndarray:
    """(batch, row). Batches of one size compile once; the rows left over change with the epoch."""
    order = np.argsort(keyed_uniform(np.arange(count), "batches", seed, epoch))
    size = min(size, count)
    return order[: count - count % size].reshape(-1, size)


def _epoch_function(
    network: keras.Model, optimiser: keras.Optimizer, regime: Regime
) -> Callable[[tuple, np.ndarray], None]:
    @tf.function(jit_compile=True, autograph=False)
    def step(inputs: dict[str, tf.Tensor], targets: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = regime.objective(network, inputs, targets)
        optimiser.apply(tape.gradient(loss, network.trainable_variables))

    def epoch(tables: tuple, batches: tf.Tensor) -> None:
        def take_step(number: tf.Tensor) -> list[tf.Tensor]:
            step(*tf.nest.map_structure(lambda table: tf.gather(table, batches[number]), tables))
            return [number + 1]

        tf.while_loop(lambda number: number < batches.shape[0], take_step, [0])

    return tf.function(epoch, autograph=False)


def _is_done(losses: list[float], epochs: int, patience: float) -> bool:
    since_best = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
    return len(losses) >= epochs or since_best >= patience


def _named(prefix: str, arrays: list[np.ndarray]) -> Columns:
    return {f"{prefix}.{number}": np.asarray(values) for number, values in enumerate(arrays)}


class Trainer:
    """One network, its optimiser and their compiled step, which any number of fits can share."""

    def __init__(self, network: keras.Model, regime: Regime) -> None:
        self.network, self._regime, self._optimiser = network, regime, regime.optimiser()
        self._optimiser.build(network.trainable_variables)
        self._unused = [variable.numpy() for variable in self._optimiser.variables]
        self._run_epoch = _epoch_function(network, self._optimiser, regime)
        self._validate = regime.validator(network)

    @classmethod
    def shared(cls, network: keras.Model, regime: Regime) -> "Trainer":
        """This thread's trainer for networks of that build, set to the weights of `network`.

        Compiling takes longer than a small fit does.
        """
        shapes = [each.shape for each in (*network.inputs, *network.weights)]
        key = repr((threading.get_ident(), regime, shapes))
        trainer = _trainers.pop(key, None) or cls(network, regime)
        for oldest in list(_trainers)[:-_MOST_TRAINERS]:
            _trainers.pop(oldest, None)
        _trainers[key] = trainer
        trainer._restore([*(each.numpy() for each in network.variables), *trainer._unused])
        return trainer

    @property
    def _variables(self) -> list[keras.Variable]:
        return [*self.network.variables, *self._optimiser.variables]

    def _restore(self, state: list[np.ndarray]) -> None:
        for variable, values in zip(self._variables, state, strict=True):
            variable.assign(values)

    def fit(
        self,
        training: Examples,
        validation: Examples,
        *,
        epochs: int,
        seed: int,
        checkpoint: Checkpoint,
        on_epoch: OnEpoch = len,
    ) -> tuple[list[np.ndarray], list[float]]:
        """The weights of the best epoch, and the validation loss of every epoch.

        It goes on from `checkpoint`, if that is there, and writes it after every epoch.
        """
        network, regime, variables = self.network, self._regime, self._variables
        best, losses = network.get_weights(), list[float]()
        if (saved := checkpoint.read()) is not None:
            self._restore([saved[f"state.{number}"] for number in range(len(variables))])
            best = [saved[f"best.{number}"] for number in range(len(best))]
            losses = saved["losses"].tolist()
            on_epoch(losses)

        tables = tf.nest.map_structure(tf.constant, (training.inputs, training.targets))
        count = len(training)
        while not _is_done(losses, epochs, regime.patience):
            self._optimiser.learning_rate = regime.rate(len(losses), epochs)
            self._run_epoch(tables, _batches(count, regime.batch(count), seed, len(losses)))
            if (loss := self._validate(validation)) < min(losses, default=math.inf):
                best = network.get_weights()
            losses.append(loss if math.isfinite(loss) else math.inf)
            state = _named("state", [variable.numpy() for variable in variables])
            checkpoint.write(state | _named("best", best) | {"losses": np.array(losses)})
            on_epoch(losses)
        return best, losses


def use_one_thread() -> None:
    """Dask does not limit TensorFlow's threads. Once they have started, nothing can."""
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)


def fit_network(
    training: Examples,
    validation: Examples,
    targets: Transform,
    *,
    epochs: int,
    seed: int,
    checkpoint: Checkpoint,
    on_epoch: OnEpoch,
) -> tuple[Network, list[float]]:
    """`Trainer.fit` of the paper's network, with its export checked."""
    network = build_network(training.shapes, training.targets.shape[1], seed)
    best, losses = Trainer(network, LeastSquares()).fit(
        training, validation, epochs=epochs, seed=seed, checkpoint=checkpoint, on_epoch=on_epoch
    )
    network.set_weights(best)
    probe = {name: values[:PROBE_ROWS] for name, values in training.inputs.items()}
    return Network(export_network(network, probe), targets), losses
