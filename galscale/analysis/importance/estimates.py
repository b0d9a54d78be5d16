"""The quantities that the experiments compare, of true galaxies and of a network's."""

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.passes import blocks
from galscale.halos.histories import fill_starless_bins
from galscale.model.generative.sampler import Sampler
from galscale.pipeline.galaxies import summarise_block
from galscale.timegrid import TimeGrid

DRAWS = 31
_HALOES_AT_ONCE = 512


def totals(histories: Columns, edges: np.ndarray) -> Columns:
    """They are 0 without stars."""
    summary = summarise_block(histories, edges)
    found = {"stellar_mass": summary["formed_mass"], "age": summary["age"]}
    if "metallicity_history" in histories:
        mean = histories["metallicity_history"].mean(axis=1) * (summary["formed_mass"] > 0)
        found |= {"metallicity": summary["metallicity"], "mean_metallicity_history": mean}
    return found


def median_of_draws(
    sampler: Sampler, inputs: Columns, keys: np.ndarray, grid: TimeGrid, seed: int
) -> Columns:
    """Of each halo's `totals`: the counterpart of a smooth prediction.

    Single draws would hide what was lost, since what the inputs no longer explain is drawn at
    random instead, and the scatter stays.
    """
    pieces = []
    for rows in blocks(len(keys), _HALOES_AT_ONCE):
        drawn = sampler(take(inputs, rows), keys[rows], grid, seed, range(DRAWS))
        if (metals := drawn.get("metallicity_history")) is not None:
            drawn["metallicity_history"] = fill_starless_bins(metals, drawn["sfr_history"])
        found = totals(drawn, grid.edges)
        pieces.append({n: np.median(v.reshape(DRAWS, -1), axis=0) for n, v in found.items()})
    return joined(pieces)
