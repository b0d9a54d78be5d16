"""A trial's network, trained afresh or as the model has it, and the galaxies that it expects."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from galscale.analysis.importance.estimates import median_of_draws, totals
from galscale.analysis.importance.noise import replace_with_noise
from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import (
    AS_TRAINED,
    DENSE,
    FULL,
    GENERATIVE,
    Shown,
    Trial,
)
from galscale.columns import Columns, joined, take
from galscale.model.card import TEST, TRAINING, VALIDATION
from galscale.model.checkpoint import Checkpoint
from galscale.model.generative.sampler import Generator, Sampler
from galscale.model.inputs import Encoder
from galscale.model.predictor import Network
from galscale.pipeline.generative_learning import fit_encoders
from galscale.pipeline.learning import network_targets, random_keys, scored_targets, split_rows
from galscale.randomness import keyed_uniform

Losses = dict[str, list[float]]


@dataclass(frozen=True)
class Attempt:
    study: Study
    trial: Trial
    galaxies: dict[str, Columns]
    """By type, for those of the trial's that have enough."""
    checkpoint: Callable[[str], Checkpoint]

    def __call__(self) -> dict[str, Columns]:
        """For each scored type, its held-out galaxies' `totals` and any history `losses`.

        It is empty if training diverged.
        """
        encoders = self._encoders()
        inputs = {each.kind: self._inputs(each, encoders[each.kind]) for each in self._types}
        network, losses = self._network(inputs)
        if any(math.isinf(min(each)) for each in losses.values()):
            return {}
        return {
            kind: self._estimated(network, inputs[kind], self.galaxies[kind])
            | {"losses": np.array(losses.get("history", []))}
            for kind in self.trial.scored
            if kind in inputs
        }

    @property
    def _types(self) -> list[Shown]:
        return [each for each in self.trial.types if each.kind in self.galaxies]

    @property
    def _histories(self) -> list[str]:
        reduced = self.trial.network not in (AS_TRAINED, FULL)
        return ["sfr_history"] if reduced else self.study.histories

    def _encoders(self) -> dict[str, Encoder]:
        study, labels = self.study, self.study.data.labels
        features = {each.kind: list(each.features) for each in self._types}
        if self.trial.network == AS_TRAINED:
            return {kind: study.model.parts[kind].encoder for kind in features}
        if self.trial.network == GENERATIVE:
            return dict(fit_encoders(self.galaxies, features, labels, study.edges))
        ((kind, galaxies),) = self.galaxies.items()
        cubes = {cube: galaxies[cube][galaxies["split"] == TRAINING] for cube in labels}
        return {kind: Encoder.fit(cubes, labels, features[kind])}

    def _inputs(self, shown: Shown, encoder: Encoder) -> Columns:
        galaxies, study = self.galaxies[shown.kind], self.study
        keys = random_keys(galaxies)
        inputs = encoder(galaxies, study.data.labels, np.arange(len(keys))).inputs
        replace_with_noise(inputs, encoder, shown.shuffled, keys, study.seed, self.trial.run)
        if self.trial.network == DENSE:
            return {"static": np.hstack([each.reshape(len(keys), -1) for each in inputs.values()])}
        return inputs

    def _network(self, inputs: dict[str, Columns]) -> tuple[Network | Sampler, Losses]:
        kind = next(iter(inputs))
        if self.trial.network == AS_TRAINED:
            part = self.study.model.parts[kind]
            return part.sampler if isinstance(part, Generator) else part.networks["history"], {}
        from galscale.model.fitting import use_one_thread

        use_one_thread()
        run = np.array([self.trial.run])
        seed = int(keyed_uniform(run, "retraining", self.study.seed)[0] * 2**20)
        if self.trial.network == GENERATIVE:
            return self._fit_sampler(inputs, seed)
        return self._fit_network(inputs[kind], self.galaxies[kind], seed)

    def _fit_sampler(self, inputs: dict[str, Columns], seed: int) -> tuple[Sampler, Losses]:
        from galscale.model.generative.fitting import fit_sampler

        def splits(by_type: dict[str, Columns]) -> list[Columns]:
            return [
                joined([take(by_type[k], g["split"] == split) for k, g in self.galaxies.items()])
                for split in (TRAINING, VALIDATION)
            ]

        true = {k: {n: g[n] for n in self.study.histories} for k, g in self.galaxies.items()}
        return fit_sampler(
            splits(inputs),
            splits(true),
            self.study.grid,
            epochs=self.study.epochs,
            seed=seed,
            checkpoint=self.checkpoint,
            watching=lambda _: nullcontext(len),
        )

    def _fit_network(self, inputs: Columns, galaxies: Columns, seed: int) -> tuple[Network, Losses]:
        from galscale.model.fitting import Examples, LeastSquares, Trainer
        from galscale.model.network import build_network, build_reduced, describe_network

        rows, full = split_rows(galaxies), self.trial.network == FULL
        targets = network_targets(galaxies, self.study.edges)["history"]
        transform, scores = scored_targets(
            targets if full else {"sfr_history": targets["sfr_history"]}, rows
        )
        training, validation = map(Examples, (take(inputs, each) for each in rows[:TEST]), scores)
        build = build_network if full else build_reduced
        network = build(training.shapes, scores[0].shape[1], seed)
        best, losses = Trainer.shared(network, LeastSquares()).fit(
            training,
            validation,
            epochs=self.study.epochs,
            seed=seed,
            checkpoint=self.checkpoint("history"),
        )
        network.set_weights(best)
        return Network(describe_network(network), transform), {"history": losses}

    def _estimated(self, network: Network | Sampler, inputs: Columns, galaxies: Columns) -> Columns:
        study, tested = self.study, galaxies["split"] == TEST
        if isinstance(network, Sampler):
            keys = random_keys(galaxies)[tested]
            return median_of_draws(network, take(inputs, tested), keys, study.grid, study.seed)
        predicted = network(take(inputs, tested), (len(self._histories), len(study.grid)))
        histories = dict(zip(self._histories, predicted.swapaxes(0, 1), strict=True))
        return histories | totals(histories, study.edges)
