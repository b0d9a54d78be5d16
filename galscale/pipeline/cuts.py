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
from galscale.timegrid import TimeGrid, mass_per_bin

log = logging.getLogger("galscale")

_FEWEST_GALAXIES = 16
_MOST_OVERSPENT = 0.1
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
        learnt = (with_stars == TRAINING).sum()
        if learnt >= _FEWEST_GALAXIES and VALIDATION in with_stars:
            selected[kind], dropped = galaxies, (~kept).sum()
            outliers = f", without {dropped:,} as outliers in β or at infall" if dropped else ""
            log.info(f"{kept.sum():,} {kind}s{outliers}.")
        else:
            log.warning(
                f"The model has no {kind}s: of {kept.sum():,}, those with stars in the training "
                f"split are too few to train on ({learnt:,})."
            )
    if not selected:
        raise GalscaleError(
            f"There are too few galaxies to train on: a type needs {_FEWEST_GALAXIES} with stars "
            "in the training split, which is 60% of the hosts, and should have thousands."
        )
    return selected


def check_baryons(galaxies: dict[str, Columns], grid: TimeGrid) -> None:
    """A generative model cannot learn a galaxy with more stars than its halo had baryons."""
    over = np.concatenate(
        [
            mass_per_bin(each["sfr_history"], grid.edges).sum(axis=1)
            > grid.cosmology.baryons(each["peak_mass"])
            for each in galaxies.values()
        ]
    )
    found = (
        f"{over.sum():,} of {len(over):,} galaxies have more stars than their haloes had baryons"
    )
    if over.mean() > _MOST_OVERSPENT:
        raise GalscaleError(
            f"{found}, which a generative model cannot draw. Check that sfr_history is in Msun/yr "
            "and the haloes' masses in Msun. If they are, train with --method paper."
        )
    if over.any():
        log.info(f"{found}, and count as having used them all.")


def _varies(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and known.min() < known.max()


def known_features(kind: str, galaxies: Columns, labels: Labels, features: list[str]) -> list[str]:
    """Those that differ between the galaxies. Nothing could be learnt of the others."""
    known = [
        name
        for cube, names in labels.items()
        for place, name in enumerate(names)
        if name in features and _varies(galaxies[cube][..., place])
    ]
    if unknown := ", ".join(name for name in features if name not in known):
        found = f"No {kind} has {unknown}, or all have the same"
        if not known:
            raise GalscaleError(f"{found}. Add to --features one in which they differ.")
        log.info(f"{found}: the model does without.")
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
