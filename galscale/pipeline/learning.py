"""Fitting one galaxy type's transforms, networks and correction tables to a sample."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.corrections.tables import Tables, log_formed_mass
from galscale.engine.passes import Runner
from galscale.model.card import TEST, TRAINING, VALIDATION
from galscale.model.checkpoint import Checkpoint
from galscale.model.inputs import Encoder, Labels, mask_optional
from galscale.model.predictor import Network, Predictor
from galscale.model.quantile import Transform
from galscale.pipeline.galaxies import AMPLITUDES, summarise_block
from galscale.randomness import keyed_uniform
from galscale.schema import HISTORIES


@dataclass(frozen=True)
class Learned:
    predictor: Predictor
    imputed: dict[str, float]
    record: dict[str, Any]


def network_targets(sample: Columns, edges: np.ndarray) -> dict[str, Columns]:
    """Each network's outputs, as (halo, column) arrays. What has no stars is NaN."""
    summary = summarise_block(sample, edges)
    stars = np.where(summary["formed_mass"] > 0, np.float32(1), np.nan)[:, None]
    histories = {"sfr_history": sample["sfr_history"]}
    scalars = {"stellar_mass": sample["stellar_mass"][:, None]}
    if "metallicity_history" in sample:
        histories["metallicity_history"] = sample["metallicity_history"] * stars
        scalars["metallicity"] = sample["metallicity"][:, None] * stars
    scalars["age"] = summary["age"][:, None] * stars
    amplitudes = {AMPLITUDES[name]: np.abs(np.fft.rfft(h)) for name, h in histories.items()}
    return {"history": histories | scalars, "amplitude": amplitudes}


def split_rows(sample: Columns) -> list[np.ndarray]:
    return [np.flatnonzero(sample["split"] == split) for split in (TRAINING, VALIDATION, TEST)]


def random_keys(sample: Columns) -> np.ndarray:
    """For `keyed_uniform`. Ids repeat between stores."""
    return sample["halo_id"] ^ (sample["store"] << 56)


def scored_targets(targets: Columns, rows: list[np.ndarray]) -> tuple[Transform, list[np.ndarray]]:
    """One network's transform, and the Gaussian scores of its training and validation rows."""
    table = np.hstack(list(targets.values()))
    names = [name for name, values in targets.items() for _ in range(values.shape[1])]
    kinds = {name: "vector" if name in HISTORIES else "scalar" for name in targets}
    transform = Transform.fit(table[rows[TRAINING]], names, kinds)
    return transform, [transform.forward(table, each).values for each in rows[:TEST]]


@dataclass(frozen=True)
class Learner:
    labels: Labels
    edges: np.ndarray
    seed: int
    epochs: int
    donors: int
    optional: list[str]
    """The features to mask at random."""
    checkpoint: Callable[[str], Checkpoint]
    runner: Runner

    def __call__(self, kind: str, sample: Columns, features: list[str]) -> Learned:
        rows = split_rows(sample)
        cubes = {cube: sample[cube][rows[TRAINING]] for cube in self.labels}
        encoder = Encoder.fit(cubes, self.labels, features)
        del cubes
        encoded = [encoder(sample, self.labels, each) for each in rows]
        inputs = [each.inputs for each in encoded]
        keys = random_keys(sample)
        shown = inputs[:TEST]
        if self.optional:
            shown = [{cube: values.copy() for cube, values in each.items()} for each in shown]
            for each, members in zip(shown, rows, strict=False):
                mask_optional(each, encoder.labels, self.optional, keys[members], self.seed)

        networks, losses = {}, {}
        for name, targets in network_targets(sample, self.edges).items():
            networks[name], losses[name] = self._fit(f"{kind} {name}", targets, shown, rows)

        true = np.stack([sample[name] for name in HISTORIES if name in sample], axis=1)
        predicted = {s: networks["history"](inputs[s], true.shape[1:]) for s in (TRAINING, TEST)}
        priority = keyed_uniform(keys[rows[TRAINING]], "donors", self.seed)
        tables = Tables.fit(
            true[rows[TRAINING]], predicted[TRAINING], self.edges, priority, self.donors
        )
        record = {
            "galaxies": dict(zip(("training", "validation", "test"), map(len, rows), strict=True)),
            "peak_mass_range": [float(f(sample["peak_mass"])) for f in (np.min, np.max)],
            "validation_losses": losses,
            "test_median_mass_error": self._mass_error(predicted[TEST], true[rows[TEST]]),
        }
        count = len(rows[TRAINING])
        imputed = {name: round(n / count, 4) for name, n in encoded[TRAINING].imputed.items()}
        return Learned(Predictor(encoder, networks, asdict(tables)), imputed, record)

    def _fit(
        self, label: str, targets: Columns, inputs: list[Columns], rows: list[np.ndarray]
    ) -> tuple[Network, list[float]]:
        from galscale.model.fitting import Examples, fit_network

        transform, scores = scored_targets(targets, rows)
        training, validation = map(Examples, inputs, scores)
        with self.runner.bar(f"{label} network", self.epochs, "epoch") as bar:

            def on_epoch(losses: list[float]) -> None:
                bar.set_postfix(validation_loss=f"{losses[-1]:.4f}", refresh=False)
                bar.update(len(losses) - bar.n)

            network, losses = fit_network(
                training,
                validation,
                transform,
                epochs=self.epochs,
                seed=self.seed,
                checkpoint=self.checkpoint(label.replace(" ", "_")),
                on_epoch=on_epoch,
            )
        return network, [round(loss, 5) for loss in losses]

    def _mass_error(self, predicted: np.ndarray, true: np.ndarray) -> float | None:
        """The median |Δ log M*| of the galaxies that have stars."""
        stars = true[:, 0].any(axis=1)
        errors = log_formed_mass(predicted[stars], self.edges) - log_formed_mass(
            true[stars], self.edges
        )
        median = float(np.median(np.abs(errors))) if stars.any() else np.inf
        return round(median, 4) if np.isfinite(median) else None
