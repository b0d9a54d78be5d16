"""How many satellites a box has lost, against the finest training store."""

from dataclasses import dataclass

import numpy as np

from galscale.analysis.transfer.shifts import LOG_EDGES
from galscale.analysis.transfer.trust import SIGMAS
from galscale.model.reference import FEWEST, FINE_MASS_EDGES, Profile
from galscale.pipeline.census import SAME_MASS

LEAST_LOSS = 0.1
_HOST_SCATTER = 0.25  # of the number of satellites, between hosts of one mass bin, beyond Poisson


@dataclass(frozen=True)
class Losses:
    """Each array is by mass bin, with the sum of those bins as one more entry at the end."""

    store: str
    bins: np.ndarray
    stripped: np.ndarray
    """The share of that store's satellites that end below the box's resolution limit."""
    expected: np.ndarray
    """In the box's hosts, if each had as many as that store's hosts of its mass."""
    found: np.ndarray
    lost: np.ndarray
    """1 - found / expected; NaN where few are expected, as without hosts' masses."""
    error: np.ndarray

    @property
    def flagged(self) -> np.ndarray:
        return self.lost > np.maximum(LEAST_LOSS, SIGMAS * self.error)


def lost_satellites(
    box: Profile, profiles: list[Profile], completeness_mass: float
) -> Losses | None:
    """None if the box or the training stores have no satellites to count."""
    candidates = [each for each in profiles if each.arrays["haloes"][1].any()]
    if not candidates or not box.arrays["haloes"][1].any():
        return None
    finest = min(candidates, key=lambda each: each.about["census_limit"])
    ours, theirs = box.arrays, finest.arrays
    cut = max(box.about["min_mass"], finest.about["min_mass"], completeness_mass, 1)
    whole = LOG_EDGES[:-1] >= np.log10(cut) - 1e-6
    if not len(bins := np.flatnonzero(whole & (theirs["haloes"][1] >= FEWEST))):
        return None

    def with_sum(table: np.ndarray) -> np.ndarray:
        return np.vstack([table[bins], table[bins].sum(axis=0)])

    finals, limit = with_sum(theirs["satellites_by_final"]), box.about["resolution_limit"]
    coarser = limit > SAME_MASS * finest.about["census_limit"]
    below = np.searchsorted(FINE_MASS_EDGES, limit * 1.001) if coarser else 0
    stripped = finals[:, :below].sum(axis=1) / finals.sum(axis=1)

    shared = (ours["hosts"] > 0) & (theirs["hosts"] > 0)
    our_hosts, hosts = ours["hosts"][shared], theirs["hosts"][shared]
    each = with_sum(theirs["satellites_by_host"])[:, shared] * (our_hosts / hosts)
    expected = each.sum(axis=1)
    found = with_sum(ours["satellites_by_host"])[:, shared].sum(axis=1)
    scatter = (_HOST_SCATTER * each) ** 2 @ (1 / our_hosts + 1 / hosts)
    enough = np.where(expected >= FEWEST, expected, np.nan)
    kept = found / enough
    variance = np.maximum(found, 1) + kept**2 * (each @ (our_hosts / hosts) + scatter)
    error = np.sqrt(variance) / enough
    return Losses(finest.about["name"], bins, stripped, expected, found, 1 - kept, error)
