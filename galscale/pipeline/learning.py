"""Fitting transforms and networks to a sample: what both methods share, and the paper's."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.corrections.tables import Tables, log_formed_mass
from galscale.engine.passes import Runner
from galscale.errors import GalscaleError
from galscale.model.calibration import CalibratedNetwork
from galscale.model.card import TEST, TRAINING, VALIDATION
from galscale.model.checkpoint import Checkpoint
from galscale.model.inputs import Encoded, Encoder, Labels, mask_optional
from galscale.model.parts import Part
from galscale.model.predictor import Network, Predictor
from galscale.model.quantile import Transform
from galscale.pipeline.galaxies import AMPLITUDES, summarise_block
from galscale.randomness import keyed_uniform
from galscale.schema import HISTORIES
from galscale.timegrid import YEARS_PER_GYR, TimeGrid


@dataclass(frozen=True)
class Learned:
    """Of one galaxy type."""

    part: Part
    imputed: dict[str, float]
    record: dict[str, Any]

    @classmethod
    def of(
        cls,
        part: Part,
        sample: Columns,
        imputed: dict[str, float],
        losses: dict[str, list[float]],
        error: float | None,
    ) -> "Learned":
        """`imputed` counts the training galaxies that lack each feature."""
        if any(math.isinf(min(each)) for each in losses.values()):
            raise GalscaleError("Training diverged. Try another --seed.")
        counts = [len(rows) for rows in split_rows(sample)]
        record = {
            "galaxies": dict(zip(("training", "validation", "test"), counts, strict=True)),
            "peak_mass_range": [float(f(sample["peak_mass"])) for f in (np.min, np.max)],
            "validation_losses": {n: [round(x, 5) for x in each] for n, each in losses.items()},
            "test_median_mass_error": error,
        }
        return cls(part, {n: round(v / counts[TRAINING], 4) for n, v in imputed.items()}, record)


def mass_error(log_masses: np.ndarray, true_sfr: np.ndarray, edges: np.ndarray) -> float | None:
    """The median |Δ log M*| of the galaxies that have stars."""
    stars = true_sfr.any(axis=1)
    errors = log_masses[stars] - log_formed_mass(true_sfr[stars, None], edges)
    median = float(np.median(np.abs(errors))) if stars.any() else np.inf
    return round(median, 4) if np.isfinite(median) else None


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
    """The settings of a training run. Called, it learns one type by the paper's method."""

    labels: Labels
    grid: TimeGrid
    seed: int
    epochs: int
    donors: int
    optional: list[str]
    """The features to mask at random."""
    checkpoint: Callable[[str], Checkpoint]
    runner: Runner

    def shown(self, encoder: Encoder, sample: Columns, rows: np.ndarray) -> Encoded:
        """These haloes as training sees them."""
        encoded, keys = encoder(sample, self.labels, rows), random_keys(sample)[rows]
        mask_optional(encoded.inputs, encoder.labels, self.optional, keys, self.seed)
        return encoded

    @contextmanager
    def watching(self, label: str) -> Iterator[Callable[[list[float]], None]]:
        from galscale.model.network import device

        with self.runner.bar(f"{label} network ({device()})", self.epochs, "epoch") as bar:

            def on_epoch(losses: list[float]) -> None:
                bar.set_postfix(validation_loss=f"{losses[-1]:.4f}", refresh=False)
                bar.update(len(losses) - bar.n)

            yield on_epoch

    def __call__(self, kind: str, sample: Columns, features: list[str], calibrate: bool) -> Learned:
        rows, edges = split_rows(sample), self.grid.edges
        cubes = {cube: sample[cube][rows[TRAINING]] for cube in self.labels}
        encoder = Encoder.fit(cubes, self.labels, features)
        del cubes
        shown = [self.shown(encoder, sample, each) for each in rows[:TEST]]
        networks, losses = {}, {}
        for name, targets in network_targets(sample, edges).items():
            networks[name], losses[name] = self._fit(f"{kind} {name}", targets, shown, rows)

        true = np.stack([sample[name] for name in HISTORIES if name in sample], axis=1)
        inputs = {TEST: encoder(sample, self.labels, rows[TEST]).inputs}
        # What training was shown will do, unless features were masked in it.
        unmasked = (
            encoder(sample, self.labels, rows[TRAINING]) if self.optional else shown[TRAINING]
        )
        inputs[TRAINING] = unmasked.inputs

        def predicted(split: int) -> np.ndarray:
            return networks["history"](inputs[split], true.shape[1:])

        learnt = true[rows[TRAINING]]
        if calibrate:
            plain, years = networks["history"], np.diff(edges) * YEARS_PER_GYR
            networks["history"] = CalibratedNetwork.fit(plain, predicted(TRAINING), learnt, years)
        priority = keyed_uniform(random_keys(sample)[rows[TRAINING]], "donors", self.seed)
        tables = Tables.fit(learnt, predicted(TRAINING), edges, priority, self.donors)
        error = mass_error(log_formed_mass(predicted(TEST), edges), true[rows[TEST], 0], edges)
        predictor = Predictor(encoder, networks, asdict(tables))
        return Learned.of(predictor, sample, shown[TRAINING].imputed, losses, error)

    def _fit(
        self, label: str, targets: Columns, shown: list[Encoded], rows: list[np.ndarray]
    ) -> tuple[Network, list[float]]:
        from galscale.model.fitting import Examples, fit_network

        transform, scores = scored_targets(targets, rows)
        training, validation = map(Examples, (each.inputs for each in shown), scores)
        with self.watching(label) as on_epoch:
            return fit_network(
                training,
                validation,
                transform,
                epochs=self.epochs,
                seed=self.seed,
                checkpoint=self.checkpoint(label.replace(" ", "_")),
                on_epoch=on_epoch,
            )
