"""The paper's training schedule (Chittenden & Tojeiro 2023, eq. 27–28)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError
from galscale.model.network import build_network, export_network, keras, tf
from galscale.model.predictor import Network
from galscale.model.quantile import Transform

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


def _shuffled_batches(examples: Examples, size: int, seed: int) -> tf.data.Dataset:
    # Batches of one size compile once; the few rows left over change with every epoch.
    rows = tf.data.Dataset.range(len(examples)).shuffle(len(examples), seed=seed)
    tensors = tf.nest.map_structure(tf.constant, (examples.inputs, examples.targets))
    return rows.batch(size, drop_remainder=True).map(
        lambda batch: tf.nest.map_structure(lambda values: tf.gather(values, batch), tensors)
    )


def fit_network(
    training: Examples,
    validation: Examples,
    targets: Transform,
    *,
    epochs: int,
    seed: int,
    on_epoch: Callable[[float], None],
) -> tuple[Network, list[float]]:
    """The network of the best epoch, and the validation loss of every epoch."""
    shapes = {name: values.shape[1:] for name, values in training.inputs.items()}
    network = build_network(shapes, training.targets.shape[1], seed)
    batch = min(_BATCH, len(training))
    network.compile(
        keras.optimizers.RMSprop(_LEARNING_RATE),
        "mse",
        jit_compile=True,
        steps_per_execution=len(training) // batch,
    )
    callbacks = [
        keras.callbacks.LearningRateScheduler(
            lambda epoch, _: _LEARNING_RATE * math.exp(-epoch / _DECAY_EPOCHS)
        ),
        keras.callbacks.EarlyStopping(patience=_PATIENCE, restore_best_weights=True),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: on_epoch(logs["val_loss"])),
    ]
    record = network.fit(
        _shuffled_batches(training, batch, seed % 2**31),
        validation_data=(validation.inputs, validation.targets),
        validation_batch_size=min(len(validation), 4096),
        epochs=epochs,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )
    losses = [float(loss) for loss in record.history["val_loss"]]
    if not np.isfinite(losses).any():
        raise GalscaleError("Training diverged. Try another --seed.")
    probe = {name: values[:_PROBE_ROWS] for name, values in training.inputs.items()}
    return Network(export_network(network, probe), targets), losses
