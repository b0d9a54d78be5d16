"""Training and trying one network per task, on the cluster, each resumable by epoch."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from galscale.analysis.importance.scratch import Checkpoints
from galscale.analysis.importance.study import Study, held_out, of_kind, true_histories
from galscale.columns import Columns, take
from galscale.engine.files import digest
from galscale.engine.passes import Runner
from galscale.engine.plan import Plan
from galscale.errors import Damaged, GalscaleError
from galscale.model.card import TEST, TRAINING
from galscale.model.inputs import Encoder, Labels
from galscale.model.predictor import Network
from galscale.pipeline.learning import network_targets, random_keys, scored_targets, split_rows
from galscale.randomness import keyed_uniform

AS_TRAINED, FULL, DENSE, SEMI_RECURRENT = "as trained", "full", "dense", "semi-recurrent"
"""The networks: the model's own, the paper's trained afresh, and its two reduced ones."""

_GALAXIES = "galaxies"
_TRAINING_SHARE = 0.6
# For a halo: in one epoch, or once if nothing is trained.
_SECONDS = {AS_TRAINED: 1e-5, FULL: 2e-4, DENSE: 1.5e-5, SEMI_RECURRENT: 4e-5}
_SECONDS_TO_START, _SECONDS_TO_COMPILE, _SECONDS_PER_EPOCH = 6, 8, 0.1
_PROCESS_BYTES, _TENSORFLOW_BYTES, _SAMPLE_COPIES = 3e8, 9e8, 4
_STATE_BYTES, _RESULT_BYTES, _REPORT_BYTES, _REPORT_FILES = 1.5e6, 2e4, 4e6, 15

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Columns]
"""A small summary, from predicted and true histories, log halo masses and the edges in time."""


@dataclass(frozen=True)
class Trial:
    kind: str
    variant: str
    run: int
    network: str
    features: tuple[str, ...]
    shuffled: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return digest(astuple(self))


@dataclass(frozen=True)
class Outcome:
    """Of one galaxy type."""

    galaxies: Columns
    """Those that were held out."""
    variants: dict[str, dict[int, Columns]]
    """What was measured of each run, by its number."""
    diverged: list[str]


def replace_with_noise(
    inputs: Columns, labels: Labels, features: tuple[str, ...], keys: np.ndarray, *seeds: int
) -> None:
    """In place. Inputs are Gaussian scores, so the noise is a unit Gaussian."""
    from scipy.special import ndtri

    for cube, names in labels.items():
        for name in set(names) & set(features):
            values = np.atleast_2d(inputs[cube][..., names.index(name)].T)
            for time, row in enumerate(values):
                uniform = keyed_uniform(keys, f"noise {name}", *seeds, time)
                row[:] = ndtri(np.maximum(uniform, 2.0**-54))


@dataclass(frozen=True)
class _Try:
    study: Study
    checkpoints: Checkpoints
    measure: Measure

    def __call__(self, trial: Trial) -> tuple[Trial, Columns]:
        # A task that is sent again, after its worker died, may have finished.
        if (measured := self.checkpoints(trial.key).read()) is None:
            measured = self._measured(trial)
            self.checkpoints(trial.key).write(measured)
        self.checkpoints(f"{trial.key}-epoch").path.unlink(missing_ok=True)
        return trial, measured

    def _measured(self, trial: Trial) -> Columns:
        if (galaxies := self.checkpoints(_GALAXIES).read()) is None:
            raise Damaged("The run's sample is damaged or gone. Run the same command again.")
        galaxies = of_kind(galaxies, trial.kind)
        if trial.network == AS_TRAINED:
            predictor = self.study.model.predictors[trial.kind]
            encoder, network, losses = predictor.encoder, predictor.networks["history"], [0.0]
        else:
            encoder, network, losses = self._retrained(trial, galaxies)
        if math.isinf(min(losses)):
            return {}
        tested = held_out(galaxies)
        true = true_histories(tested)
        if trial.network in (DENSE, SEMI_RECURRENT):
            true = true[:, :1]
        predicted = network(self._inputs(trial, encoder, tested), true.shape[1:])
        measured = self.measure(predicted, true, tested["log_mass"], self.study.edges)
        return measured | {"losses": np.array(losses)}

    def _inputs(self, trial: Trial, encoder: Encoder, galaxies: Columns) -> Columns:
        keys = random_keys(galaxies)
        inputs = encoder(galaxies, self.study.data.labels, np.arange(len(keys))).inputs
        replace_with_noise(inputs, encoder.labels, trial.shuffled, keys, self.study.seed, trial.run)
        if trial.network == DENSE:
            return {"static": np.hstack([each.reshape(len(keys), -1) for each in inputs.values()])}
        return inputs

    def _retrained(self, trial: Trial, galaxies: Columns) -> tuple[Encoder, Network, list[float]]:
        from galscale.model.fitting import Examples, LeastSquares, Trainer, use_one_thread
        from galscale.model.network import build_network, build_reduced, describe_network

        use_one_thread()
        study, rows = self.study, split_rows(galaxies)
        cubes = {cube: galaxies[cube][rows[TRAINING]] for cube in study.data.labels}
        encoder = Encoder.fit(cubes, study.data.labels, list(trial.features))
        del cubes
        targets = network_targets(galaxies, study.edges)["history"]
        if trial.network != FULL:
            targets = {"sfr_history": targets["sfr_history"]}
        transform, scores = scored_targets(targets, rows)
        inputs = (self._inputs(trial, encoder, take(galaxies, each)) for each in rows[:TEST])
        training, validation = map(Examples, inputs, scores)

        seed = int(keyed_uniform(np.array([trial.run]), "retraining", study.seed)[0] * 2**20)
        build = build_network if trial.network == FULL else build_reduced
        network = build(training.shapes, scores[0].shape[1], seed)
        best, losses = Trainer.shared(network, LeastSquares()).fit(
            training,
            validation,
            epochs=study.epochs,
            seed=seed,
            checkpoint=self.checkpoints(f"{trial.key}-epoch"),
        )
        network.set_weights(best)
        return encoder, Network(describe_network(network), transform), losses


def run_trials(
    study: Study, trials: list[Trial], measure: Measure, checkpoints: Checkpoints, runner: Runner
) -> dict[str, Outcome]:
    """Do those that are not done, for the galaxy types that have enough galaxies."""
    kinds = list(dict.fromkeys(trial.kind for trial in trials))
    with runner:
        if (galaxies := checkpoints(_GALAXIES).read()) is None:
            galaxies = study.draw(kinds, runner)
            if all(trial.network == AS_TRAINED for trial in trials):
                galaxies = held_out(galaxies)
            checkpoints(_GALAXIES).write(galaxies)
        galaxies = held_out(galaxies)
        tested = {kind: of_kind(galaxies, kind) for kind in kinds}
        outcomes = {k: Outcome(g, {}, []) for k, g in tested.items() if len(g["halo_id"])}
        done = {trial: checkpoints(trial.key).read() for trial in trials if trial.kind in outcomes}
        missing = [trial for trial, measured in done.items() if measured is None]
        done.update(runner.map("runs", _Try(study, checkpoints, measure), missing, long=True))

    for trial, measured in done.items():
        runs = outcomes[trial.kind].variants.setdefault(trial.variant, {})
        if measured:
            runs[trial.run] = measured
        else:
            outcomes[trial.kind].diverged.append(f"{trial.variant}, run {trial.run}")
    for kind, outcome in outcomes.items():
        for variant, runs in outcome.variants.items():
            if outcome.diverged and len(runs) < 2:
                raise GalscaleError(
                    f"The {kind}s' network diverged in {study.runs - len(runs)} of {study.runs} "
                    f"runs of {variant}. Try another --seed, with --overwrite."
                )
    return outcomes


def trials_plan(study: Study, trials: list[Trial], runner: Runner) -> Plan:
    """If no network stops early, and all the haloes are of the type that costs most."""
    labels, bins = study.data.labels, len(study.edges) - 1
    count = min(study.max_haloes, sum(map(len, study.data.stores)))
    row_bytes = 4 * (
        bins * (len(labels["temporal"]) + len(study.histories)) + len(labels["static"])
    )
    trained = [trial for trial in trials if trial.network != AS_TRAINED]
    passes = _TRAINING_SHARE * study.epochs if trained else 1
    per_halo = max(
        sum(_SECONDS[trial.network] for trial in trials if trial.kind == kind)
        for kind in {trial.kind for trial in trials}
    )
    workers = min(runner.cluster.cores() or 1, len(trained))
    builds = len({(trial.kind, trial.network) for trial in trained})
    starting = workers * (_SECONDS_TO_START + builds * _SECONDS_TO_COMPILE)
    work = f"{len(trained):,} trainings" if trained else f"{len(trials):,} predictions"
    return Plan(
        bytes=_REPORT_BYTES,
        files=_REPORT_FILES,
        scratch_bytes=count * row_bytes + workers * _STATE_BYTES + len(trials) * _RESULT_BYTES,
        worker_memory=_PROCESS_BYTES
        + _TENSORFLOW_BYTES * bool(trained)
        + _SAMPLE_COPIES * count * row_bytes,
        core_seconds=count * passes * per_halo
        + len(trained) * study.epochs * _SECONDS_PER_EPOCH
        + starting,
        subject=f"a report from {work} on {count:,} haloes, each a task",
    )
