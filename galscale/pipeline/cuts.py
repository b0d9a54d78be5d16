"""What of a training sample is learnt from, and above what mass the result can be trusted."""

import logging

import numpy as np

from galscale.columns import Columns, take
from galscale.errors import GalscaleError
from galscale.model.card import TEST, TRAINING, VALIDATION
from galscale.model.inputs import Labels
from galscale.model.selection import completeness_mass, typical_beta
from galscale.pipeline.census import SAME_MASS
from galscale.pipeline.targets import by_type
from galscale.pipeline.training_set import TrainingSet

log = logging.getLogger("galscale")

_FEWEST_GALAXIES = 16
# The authors cut on the finder's stellar mass, about which the histories' masses scatter.
_STELLAR_CUTS = {"ct23": 1e9}


def select_galaxies(
    sample: Columns, labels: Labels, inputs: dict[str, list[str]]
) -> dict[str, Columns]:
    """The galaxies of each type that the paper's cuts keep, for types that have enough."""
    selected = {}
    for kind, members in by_type(sample):
        kept = sample["light_at_infall"][members]
        for name in {"host_beta", "subhalo_beta"}.intersection(inputs[kind]):
            kept &= typical_beta(sample["static"][members, labels["static"].index(name)])
        galaxies = take(sample, members[kept])
        with_stars = galaxies["split"][galaxies["stellar_mass"] > 0]
        if (with_stars == TRAINING).sum() >= _FEWEST_GALAXIES and VALIDATION in with_stars:
            selected[kind] = galaxies
            log.info(
                f"{kept.sum():,} {kind}s, without {(~kept).sum():,} outliers in β or at infall."
            )
        else:
            log.warning(f"{kept.sum():,} {kind}s are too few to train on: the model has none.")
    if not selected:
        raise GalscaleError(
            f"There are too few galaxies to train on: a type needs {_FEWEST_GALAXIES} with stars "
            "in the training split, which is 60% of the hosts, and should have thousands."
        )
    return selected


def known_features(kind: str, galaxies: Columns, labels: Labels, features: list[str]) -> list[str]:
    """Those that some of the galaxies have a value of. Nothing could be learnt of the others."""
    known = [
        name
        for cube, names in labels.items()
        for place, name in enumerate(names)
        if name in features and np.isfinite(galaxies[cube][..., place]).any()
    ]
    if unknown := ", ".join(name for name in features if name not in known):
        if not known:
            raise GalscaleError(f"No {kind} has {unknown}. Add to --features one that they have.")
        log.info(f"No {kind} has {unknown}: their networks do without.")
    return known


def completeness(sample: Columns, data: TrainingSet, matched_limit: float = 0) -> float:
    """The lowest peak mass at which some store is complete in both galaxy types.

    The resolution limit of a matched box is not sharp: that box has a few haloes just below it.
    """
    limits = []
    seen = sample["split"] != TEST
    for number in np.unique(sample["store"][seen]):
        box, rows = data.boxes[number], seen & (sample["store"] == number)
        peak, stars, central = (
            sample[n][rows] for n in ("peak_mass", "stellar_mass", "is_central")
        )
        # A set that starts well above the store's cut was selected, or resolved, higher up.
        floor = max(box.min_mass, matched_limit / SAME_MASS)
        if peak.min() >= SAME_MASS * max(box.min_mass, matched_limit):
            floor = float(peak.min())
        cut = _STELLAR_CUTS.get(box.source_format, 0)
        limits.append(
            max(floor, *(completeness_mass(peak[m], stars[m], cut) for m in (central, ~central)))
        )
    return min(limits)
