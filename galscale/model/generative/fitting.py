"""Training the generative networks by likelihood."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns, take
from galscale.model.checkpoint import Checkpoint
from galscale.model.fitting import PROBE_ROWS, Examples, OnEpoch, Trainer
from galscale.model.generative.inputs import halo_rows, per_bin
from galscale.model.generative.network import (
    build_history_network,
    build_mass_network,
    history_loss,
    input_penalty,
    mass_loss,
    named_weights,
)
from galscale.model.generative.sampler import Sampler
from galscale.model.generative.scheme import LINK, Scales, chain, mean_metallicity
from galscale.model.network import check_export, keras, tf
from galscale.randomness import keyed_bits
from galscale.timegrid import TimeGrid, mass_per_bin

_WEIGHT_DECAY, _LARGEST_GRADIENT = 0.05, 20.0
_BATCHES, _BATCH_RANGE = 150, (32, 256)
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Likelihood:
    """A `fitting.Regime`. The rate falls to 0 over the epochs, so it never stops early."""

    loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    first_rate: float
    sparsity: float
    """The weight of `input_penalty`."""
    patience: float = math.inf

    def optimiser(self) -> keras.Optimizer:
        optimiser = keras.optimizers.AdamW(
            self.first_rate, _WEIGHT_DECAY, beta_2=0.99, global_clipnorm=_LARGEST_GRADIENT
        )
        optimiser.exclude_from_weight_decay(var_names=["bias"])
        return optimiser

    def rate(self, epoch: int, epochs: int) -> float:
        return self.first_rate * (1 + math.cos(math.pi * epoch / epochs)) / 2

    def batch(self, count: int) -> int:
        return int(np.clip(count // _BATCHES, *_BATCH_RANGE))

    def objective(self, network: keras.Model, inputs: Columns, targets: tf.Tensor) -> tf.Tensor:
        return self.loss(network(inputs), targets) + self.sparsity * input_penalty(network)

    def validator(self, network: keras.Model) -> Callable[[Examples], float]:
        shapes = {name: tf.TensorSpec(each.shape) for name, each in network.input.items()}
        expected = tf.TensorSpec((*network.output.shape[:-1], LINK))

        def traced(inputs: Columns, targets: tf.Tensor) -> tf.Tensor:
            return self.loss(network(inputs), targets)

        loss = tf.function(traced, autograph=False).get_concrete_function(shapes, expected)

        def validate(examples: Examples) -> float:
            pieces = (slice(n, n + _ROWS_AT_ONCE) for n in range(0, len(examples), _ROWS_AT_ONCE))
            total = 0.0
            for rows in pieces:
                part = take(examples.inputs, rows), examples.targets[rows]
                total += float(loss(*tf.nest.map_structure(tf.constant, part))) * len(part[1])
            return total / len(examples)

        return validate


def _told(
    inputs: Columns, counts: np.ndarray, metals: tuple, scales: Scales, grid: TimeGrid
) -> Columns:
    budget, calendar = scales.budget(inputs["peak_mass"], grid), scales.calendar(grid.edges)
    return {"halo": halo_rows(inputs)} | chain(counts, metals, budget, calendar)


def _chained(inputs: Columns, galaxies: Columns, scales: Scales, grid: TimeGrid) -> Columns:
    masses = mass_per_bin(galaxies["sfr_history"].astype(float), grid.edges)
    counts, history = np.round(masses / scales.particle_mass), galaxies.get("metallicity_history")
    metals = () if history is None else (history, mean_metallicity(counts, history))
    return _told(inputs, counts, metals, scales, grid)


def fit_sampler(
    inputs: list[Columns],
    galaxies: list[Columns],
    grid: TimeGrid,
    *,
    epochs: int,
    seed: int,
    checkpoint: Callable[[str], Checkpoint],
    watching: Callable[[str], AbstractContextManager[OnEpoch]],
) -> tuple[Sampler, dict[str, list[float]]]:
    """From the encoded haloes and the histories of the training and the validation split.

    With it come each network's validation losses.
    """
    scales = Scales.fit(galaxies[0], grid.edges)
    tables = [_chained(*each, scales, grid) for each in zip(inputs, galaxies, strict=True)]
    calendar, noise = scales.calendar(grid.edges), len(tables[0]["halo"]) ** -0.5
    networks = {
        "mass": build_mass_network(tables[0], seed),
        "history": build_history_network(tables[0], per_bin(inputs[0]), calendar, seed),
    }
    regimes = {
        "mass": (Likelihood(mass_loss, 3e-3, 0.3 * noise), "whole"),
        "history": (Likelihood(history_loss, 1e-2, 2 * noise), "steps"),
    }
    losses = {}
    for name, network in networks.items():
        regime, target = regimes[name]
        training, validation = (
            Examples({n: t[n] for n in network.input}, t[target]) for t in tables
        )
        with watching(name) as on_epoch:
            best, losses[name] = Trainer.shared(network, regime).fit(
                training,
                validation,
                epochs=epochs,
                seed=seed,
                checkpoint=checkpoint(name),
                on_epoch=on_epoch,
            )
        network.set_weights(best)
    weights = {
        f"{name}.{variable}": values
        for name, network in networks.items()
        for variable, values in named_weights(network).items()
    }
    sampler = Sampler(weights, scales)
    if all(min(each) < math.inf for each in losses.values()):
        check_sampler(sampler, networks, take(inputs[0], slice(PROBE_ROWS)), grid)
    return sampler, losses


def check_sampler(
    sampler: Sampler, networks: dict[str, keras.Model], inputs: Columns, grid: TimeGrid
) -> None:
    """Keras, told what was drawn, must give the distributions that it was drawn from."""
    keys = keyed_bits(np.arange(len(inputs["peak_mass"])), "probe")[None]
    drawn = sampler.draw(inputs, keys, grid, trace=True)
    metals = (drawn.metallicity, drawn.mean_metallicity) if sampler.has_metals else ()
    told = _told(inputs, drawn.counts.astype(float), metals, sampler.scales, grid)
    traced = {"mass": drawn.outputs[:, -1], "history": drawn.outputs[:, :-1]}
    for name, network in networks.items():
        check_export(traced[name], network({each: told[each] for each in network.input}), 1e-3)
