"""Training the paper's network as Keras would by default, and galscale's way, on the same data."""

import time
from contextlib import suppress
from unittest.mock import patch

import galscale
from galscale.model.checkpoint import Checkpoint
from galscale.model.fitting import Trainer, fit_network
from galscale.model.network import build_network, keras

EPOCHS, PATIENCE = 70, 10


def examples(halos, folder):
    """What `train` fits its first network to: the centrals' histories, and their validation."""
    with (
        patch.object(Trainer, "fit", side_effect=InterruptedError) as fit,
        suppress(InterruptedError),
    ):
        galscale.train(halos, folder / "unfinished", method="paper", progress=False)
    return fit.call_args.args


def _with_default_initialisers(layer):
    config = layer.get_config()
    return type(layer)(**{name: v for name, v in config.items() if "initializer" not in name})


def keras_curve(training, validation):
    """CPU seconds and validation loss after each epoch, until ten bring no improvement."""
    keras.utils.set_random_seed(0)
    network = build_network(training.shapes, training.targets.shape[1])
    start, curve = time.process_time(), []
    network = keras.models.clone_model(network, clone_function=_with_default_initialisers)
    network.compile(optimizer="rmsprop", loss="mse")
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: curve.append((time.process_time() - start, logs["val_loss"]))
    )
    network.fit(
        training.inputs,
        training.targets,
        epochs=EPOCHS,
        validation_data=(validation.inputs, validation.targets),
        callbacks=[note, keras.callbacks.EarlyStopping(patience=PATIENCE)],
        verbose=0,
    )
    return curve


def our_curve(training, validation, folder, goal):
    """The same, until the loss is no more than `goal`."""

    def note(losses):
        curve.append((time.process_time() - start, losses[-1]))
        if losses[-1] <= goal:
            raise InterruptedError

    start, curve = time.process_time(), []
    settings = {"epochs": EPOCHS, "seed": 0, "checkpoint": Checkpoint(folder / "race.npz")}
    with suppress(InterruptedError):
        fit_network(training, validation, None, on_epoch=note, **settings)
    return curve
