"""How a satellite grew and fell in (Chittenden & Tojeiro 2023, eq. 7–10), on source snapshots."""

import numpy as np

from galscale.halos.accretion import log10_positive
from galscale.source import Branches


def infall_snapshot(present: np.ndarray, inside_host: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last snapshot outside the host, else the first; and whether there was none outside."""
    outside = present & ~inside_host
    never = ~outside.any(axis=1)
    last = outside.shape[1] - 1 - outside[:, ::-1].argmax(axis=1)
    return np.where(never, present.argmax(axis=1), last), never


def satellite_features(
    branches: Branches, scale_factors: np.ndarray, infall: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Those that the branches allow, given each one's infall snapshot; NaN for centrals."""
    mass = np.nan_to_num(branches.subhalo_mass)
    rows, peak = np.arange(len(mass)), mass.argmax(axis=1)
    half_formed = scale_factors[(mass >= mass[rows, peak, None] / 2).argmax(axis=1)]
    features = {"a_max": scale_factors[peak] / half_formed}
    if infall is not None:
        features["a_infall"] = scale_factors[infall] / half_formed
        if branches.host_mass is not None:
            host = log10_positive(branches.host_mass[rows, infall])
            features["log_infall_mass_ratio"] = np.log10(mass[rows, infall]) - host
        if branches.relative_speed is not None:
            features["log_infall_velocity"] = log10_positive(branches.relative_speed[rows, infall])
    return {name: np.where(branches.is_central, np.nan, v) for name, v in features.items()}
