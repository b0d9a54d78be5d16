"""Which haloes train a model, and above what mass they are a fair sample."""

import numpy as np

from galscale.model.quantile import centre_and_spread
from galscale.timegrid import mass_per_bin

_BETA_SIGMAS = 5
_INFALL_STELLAR_FRACTION = 0.1
_CLEARANCE = 1.645  # σ: about 95% of galaxies at the completeness mass pass the cut on stars


def typical_beta(beta: np.ndarray) -> np.ndarray:
    """Whether β is within 5σ. A branch too short to have one is kept: painting meets those too."""
    if not (known := np.isfinite(beta)).any():
        return ~known
    median, sigma = centre_and_spread(beta[known])
    return ~(np.abs(beta - median) > _BETA_SIGMAS * sigma)


def light_at_infall(columns: dict[str, np.ndarray], edges: np.ndarray) -> np.ndarray:
    """Whether the stars formed by infall weigh under a tenth of the host; true if unknown."""
    if "infall_time" not in columns or "host_mass_history" not in columns:
        return np.ones(len(columns["halo_id"]), bool)
    elapsed = np.clip((columns["infall_time"][:, None] - edges[:-1]) / np.diff(edges), 0, 1)
    stars = (mass_per_bin(columns["sfr_history"], edges) * elapsed).sum(axis=1)
    host = (np.diff(columns["host_mass_history"], axis=1, prepend=0) * elapsed).sum(axis=1)
    return ~((host > 0) & (stars >= _INFALL_STELLAR_FRACTION * host))


def completeness_mass(peak_mass: np.ndarray, stars: np.ndarray, known_cut: float = 0) -> float:
    """The peak mass above which a cut on stars loses few galaxies, or 0 if no cut shows.

    The lightest galaxy marks the cut, unless a higher one is known. At each peak mass, the half
    of the distribution above the median shows the scatter that the cut has not touched.
    """
    window = int(np.clip(len(peak_mass) // 10, 100, 1000))
    if len(peak_mass) < window or stars.min() <= 0:
        return 0.0
    order = np.argsort(peak_mass)
    peak_mass, log_stars = peak_mass[order], np.log10(stars[order])
    cut = np.log10(max(stars.min(), known_cut))
    for start in range(0, len(order) - window + 1, window // 10):
        median, upper = np.percentile(log_stars[start : start + window], [50, 84.13])
        if median - _CLEARANCE * (upper - median) >= cut:
            break
    return float(f"{peak_mass[start + window // 2]:.2g}") if start else 0.0


def keep_chances(counts: np.ndarray, limit: int) -> np.ndarray:
    """Chances that keep about `limit` haloes in all, by thinning only the most crowded bins."""
    ordered = np.sort(counts, axis=None)
    totals = np.cumsum(ordered) + ordered * np.arange(len(ordered))[::-1]
    cap = np.interp(limit, [0, *totals], [0, *ordered])
    return np.minimum(cap / np.maximum(counts, 1), 1)
