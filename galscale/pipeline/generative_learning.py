"""Fitting a generative model to a sample. Centrals and satellites share its networks."""

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.corrections.tables import log_formed_mass
from galscale.model.card import TEST, TRAINING
from galscale.model.generative.inputs import GrowthEncoder
from galscale.model.generative.sampler import Generator, Sampler
from galscale.model.inputs import Encoder, Labels
from galscale.model.recognition import fingerprints
from galscale.pipeline.cuts import check_baryons
from galscale.pipeline.learning import Learned, Learner, mass_error, random_keys, split_rows
from galscale.randomness import keyed_uniform
from galscale.schema import FEATURES, HISTORIES
from galscale.timegrid import TimeGrid

_FINGERPRINTS = 20_000
_TEST_DRAWS, _TESTED = 15, 10_000


def fit_encoders(
    galaxies: dict[str, Columns], features: dict[str, list[str]], labels: Labels, edges: np.ndarray
) -> dict[str, GrowthEncoder]:
    """For each type. The transforms are fitted to the training galaxies of both."""
    names = [*labels, "peak_mass"]
    training = joined(
        [take({n: each[n] for n in names}, each["split"] == TRAINING) for each in galaxies.values()]
    )
    used = [name for name in FEATURES if any(name in each for each in features.values())]
    shared = Encoder.fit(training, labels, used)
    return {
        k: GrowthEncoder.of(shared, features[k], edges, training["peak_mass"]) for k in galaxies
    }


def learn_generative(
    learner: Learner, galaxies: dict[str, Columns], features: dict[str, list[str]]
) -> dict[str, Learned]:
    check_baryons(galaxies, learner.grid)
    from galscale.model.generative.fitting import fit_sampler

    encoders = fit_encoders(galaxies, features, learner.labels, learner.grid.edges)
    rows = {kind: split_rows(each) for kind, each in galaxies.items()}
    inputs, histories, imputed = [], [], dict[str, dict[str, float]]()
    for split in range(TEST):
        shown, true = [], []
        for kind, each in galaxies.items():
            encoded = learner.shown(encoders[kind], each, rows[kind][split])
            shown.append(encoded.inputs)
            true.append(take({n: each[n] for n in HISTORIES if n in each}, rows[kind][split]))
            imputed.setdefault(kind, encoded.imputed)
        inputs.append(joined(shown))
        histories.append(joined(true))

    sampler, losses = fit_sampler(
        inputs,
        histories,
        learner.grid,
        epochs=learner.epochs,
        seed=learner.seed,
        checkpoint=learner.checkpoint,
        watching=learner.watching,
    )
    learned = {}
    for kind, each in galaxies.items():
        training, _, test = rows[kind]
        priority = keyed_uniform(random_keys(each)[training], "donors", learner.seed)
        kept = training[np.argsort(priority)[:_FINGERPRINTS]]
        generator = Generator(encoders[kind], sampler, fingerprints(each["sfr_history"][kept]))
        tested = take(each, test[:: 1 + len(test) // _TESTED])
        encoded = encoders[kind](tested, learner.labels, np.arange(len(tested["halo_id"])))
        masses = median_log_mass(sampler, encoded.inputs, random_keys(tested), learner.grid)
        error = mass_error(masses, tested["sfr_history"], learner.grid.edges)
        used = {name: imputed[kind][name] for name in features[kind]}
        learned[kind] = Learned.of(generator, each, used, losses, error)
    return learned


def median_log_mass(
    sampler: Sampler, inputs: Columns, ids: np.ndarray, grid: TimeGrid
) -> np.ndarray:
    drawn = sampler(inputs, ids, grid, 0, range(_TEST_DRAWS))["sfr_history"]
    return np.median(log_formed_mass(drawn[:, None], grid.edges).reshape(_TEST_DRAWS, -1), axis=0)
