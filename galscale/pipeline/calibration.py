"""After `train --match`: scale one galaxy type's predictions to the training galaxies' masses."""

from dataclasses import asdict, replace

import numpy as np

from galscale.columns import Columns
from galscale.corrections.tables import Tables
from galscale.model.calibration import CalibratedNetwork
from galscale.model.card import TEST, TRAINING
from galscale.pipeline.learning import Learned, Learner, random_keys, split_rows
from galscale.randomness import keyed_uniform
from galscale.schema import HISTORIES
from galscale.timegrid import YEARS_PER_GYR


def calibrated(learned: Learned, galaxies: Columns, learner: Learner) -> Learned:
    """The corrections' bins and the held-out error go by predicted mass, so they are redone."""
    predictor, rows = learned.predictor, split_rows(galaxies)
    histories = np.stack([galaxies[name] for name in HISTORIES if name in galaxies], axis=1)
    shape, true = histories.shape[1:], histories[rows[TRAINING]]
    training, test = (
        predictor.encoder(galaxies, learner.labels, rows[split]).inputs
        for split in (TRAINING, TEST)
    )
    plain, years = predictor.networks["history"], np.diff(learner.edges) * YEARS_PER_GYR
    network = CalibratedNetwork.fit(plain, plain(training, shape), true, years)
    priority = keyed_uniform(random_keys(galaxies)[rows[TRAINING]], "donors", learner.seed)
    tables = Tables.fit(true, network(training, shape), learner.edges, priority, learner.donors)
    networks = predictor.networks | {"history": network}
    error = learner._mass_error(network(test, shape), histories[rows[TEST]])
    return replace(
        learned,
        predictor=replace(predictor, networks=networks, corrections=asdict(tables)),
        record=learned.record | {"test_median_mass_error": error},
    )
