"""The groups of galaxies whose phases are compared (corrections paper, Fig. 4)."""

import numpy as np

from galscale.timegrid import YEARS_PER_GYR, mass_per_bin

_MASS_EDGES = (1e10, 1e11)
_RECENT = 1.0  # Gyr
_QUIESCENT_SSFR = 0.01  # per Gyr
_QUIESCING_MASS = 10**10.5

GROUPS = {
    "all": "all",
    "star_forming": "star-forming",
    "quiescing": "quiescing",
    "quiescent": "quiescent",
    "low_mass": "log M* < 10",
    "intermediate_mass": "10 ≤ log M* < 11",
    "high_mass": "log M* ≥ 11",
}
"""Labels, by the names in metrics.json."""

LIMITS = {
    "mass_edges": _MASS_EDGES,
    "recent_gyr": _RECENT,
    "quiescent_ssfr_per_gyr": _QUIESCENT_SSFR,
    "quiescing_mass": _QUIESCING_MASS,
}
LIMITS_IN_WORDS = (
    f"M* is the mass formed, in Msun. A galaxy is quiescent if its specific star formation rate "
    f"over the last {_RECENT:g} Gyr is below {_QUIESCENT_SSFR:g} per Gyr. Of the others, those "
    f"with log M* ≥ {np.log10(_QUIESCING_MASS):g} are quiescing, and the rest are star-forming."
)


def memberships(sfr_history: np.ndarray, edges: np.ndarray, min_mass: float) -> np.ndarray:
    """(halo, group). A galaxy without stars, or with less than `min_mass`, is in none."""
    formed = mass_per_bin(sfr_history, edges).sum(axis=1, dtype=float)
    overlap = np.diff(edges.clip(edges[-1] - _RECENT))
    recent_rate = (sfr_history * overlap).sum(axis=1) / overlap.sum() * YEARS_PER_GYR
    kept = (formed > 0) & (formed >= min_mass)
    quiescent, heavy = recent_rate < _QUIESCENT_SSFR * formed, formed >= _QUIESCING_MASS
    by_activity = [~quiescent & ~heavy, ~quiescent & heavy, quiescent]
    by_mass = [np.digitize(formed, _MASS_EDGES) == n for n in range(len(_MASS_EDGES) + 1)]
    return np.column_stack([kept, *by_activity, *by_mass]) & kept[:, None]
