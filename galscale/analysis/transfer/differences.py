"""How the box's simulation, and its measurement, differ from those of the training stores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.card import Card
from galscale.model.folder import Model
from galscale.model.inputs import Labels
from galscale.model.reference import Profile
from galscale.pipeline.census import SAME_MASS
from galscale.pipeline.compatibility import SAME_COSMOLOGY, check_fit
from galscale.pipeline.description import Description, describe_store, feature_labels

_SAME_SPACING = 1.25
_COSMOLOGY = {"hubble": "h", "omega_matter": "Ωm", "omega_baryon": "Ωb", "omega_curvature": "Ωk"}

Value = float | str | None


@dataclass(frozen=True)
class Difference:
    name: str
    label: str
    box: Value
    training: list[Value]
    differs: bool


def refusal(model: Model, store: Store, kinds: list[str]) -> str | None:
    """What `paint` would say, if it would refuse a store that has these galaxy types."""
    try:
        check_fit(model, describe_store(store), feature_labels(store), str(store))
    except GalscaleError as error:
        return str(error)
    if lacking := [kind for kind in kinds if kind not in model.card.features]:
        return f"{store} has {lacking[0]}s, and the model was trained without any."
    return None


def _number(
    name: str, label: str, ours: float | None, theirs: Sequence[float | None], factor: float
) -> Difference:
    """It differs if it lies further than `factor` outside the training stores' range."""
    known = sorted({each for each in theirs if each is not None})
    differs = False
    if known and ours is not None:
        nearest = min(max(ours, known[0]), known[-1])
        differs = not math.isclose(ours, nearest, rel_tol=1 - 1 / factor, abs_tol=1e-6)
    return Difference(name, label, ours, list(known), differs)


def _word(name: str, label: str, ours: str, theirs: list[str]) -> Difference:
    return Difference(name, label, ours, list(theirs), ours not in theirs)


def differences(
    box: Description, labels: Labels, ours: Profile, profiles: list[Profile], card: Card
) -> list[Difference]:
    """Every comparison, whether or not it shows a difference."""
    found = [
        _number(
            name,
            label,
            getattr(box.grid.cosmology, name),
            [getattr(card.grid.cosmology, name)],
            1 + SAME_COSMOLOGY,
        )
        for name, label in _COSMOLOGY.items()
    ]
    measured = [
        ("resolution_limit", "Resolution limit [Msun]", SAME_MASS),
        ("snapshot_spacing", "Median time between snapshots [Gyr]", _SAME_SPACING),
    ]
    if card.tracer_mass_range:
        measured.append(("tracer_mass", "Tracer cut [Msun]", SAME_MASS))
    for name, label, factor in measured:
        theirs = [each.about[name] for each in profiles]
        found.append(_number(name, label, ours.about[name], theirs, factor))
    for name, label in (("mass", "Mass definition"), ("satellite", "Satellite definition")):
        key = f"{name}_definition"
        found.append(_word(key, label, getattr(box, key), getattr(card, f"{key}s")))
    if "circular_velocity" in card.all_features:
        velocities = box.circular_velocity, [card.circular_velocity]
        found.append(_word("circular_velocity", "Circular velocity", *velocities))
    other_grid = not box.grid.matches(card.grid)
    found.append(Difference("time_grid", "Time grid", str(box.grid), [str(card.grid)], other_grid))
    stored = np.concatenate(list(labels.values()))
    absent = ", ".join(name for name in card.all_features if name not in stored)
    found.append(_word("absent_features", "Inputs that are absent", absent or "none", ["none"]))
    return found
