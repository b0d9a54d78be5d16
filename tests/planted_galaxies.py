"""Synthetic galaxies that depend on one known feature of their haloes, and on nothing else."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata


def planted(halos, feature):
    """The centrals of a loaded store, with stellar masses and metallicities set by `feature`.

    A temporal feature counts by its last value. The haloes keep all their features, so other
    features stand in for this one as far as they really can.
    """
    halos = halos.isel(halo=halos.is_central.values).copy(deep=True)
    if feature in halos.feature:
        values = halos.temporal.sel(feature=feature).values[:, -1]
    else:
        values = halos.static.sel(static_feature=feature).values
    values = np.nan_to_num(values, nan=np.nanmedian(values))
    score = ndtri((rankdata(values) - 0.5) / len(values))[:, None]
    time, random = halos.time.values, np.random.default_rng(0)
    flicker = 10 ** random.normal(0, 0.03, (2, *halos.sfr_history.shape))
    # Low enough for the lightest halo's baryons, beyond which a generative model does not go.
    halos.sfr_history[:] = 10 ** (0.3 * score - 2) * time * np.exp(-time / 4) * flicker[0]
    halos.metallicity_history[:] = 0.01 * 10 ** (0.15 * score) * (time / 14) ** 0.3 * flicker[1]
    return halos
