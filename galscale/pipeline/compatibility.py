"""Whether a model may paint a set of haloes, and what the catalogue says about the two."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from galscale.errors import GalscaleError
from galscale.model.folder import Model
from galscale.model.inputs import Labels
from galscale.pipeline.description import Description
from galscale.pipeline.model_record import training_record
from galscale.schema import FEATURES, SOLAR_METALLICITY
from galscale.timegrid import SAME_EPOCH

log = logging.getLogger("galscale")

_TRACER_TOLERANCE = 2.0
SAME_COSMOLOGY = 0.005

SYNTHETIC_NOTICE = (
    "This model was trained on synthetic data, not on a hydrodynamical simulation. "
    "Its galaxies are for trying galscale out, not for science."
)


def check_fit(model: Model, halos: Description, labels: Labels, where: str) -> None:
    card, stored = model.card, [name for names in labels.values() for name in names]
    again = f"Run `galscale ingest` again with --like {model.name}."
    if not halos.grid.matches(card.grid):
        ends = halos.grid.scale_factors[-1], card.grid.scale_factors[-1]
        if not math.isclose(*ends, rel_tol=SAME_EPOCH):
            again = "A catalogue at that epoch needs a model trained at it (`ingest --snapshot`)."
        raise GalscaleError(
            f"{where} has another time grid than the model: {halos.grid}, against {card.grid}. "
            + again
        )
    _check_definitions(model, halos, where)
    if lacking := [name for name in card.required_features if name not in stored]:
        raise GalscaleError(
            f"{where} lacks features that the model requires: {', '.join(lacking)}. Ingest a "
            "source that has them, or train a model without them (--features)."
        )
    shared = [name for name in card.all_features if name in stored]
    if "circular_velocity" in shared and halos.circular_velocity != card.circular_velocity:
        raise GalscaleError(
            f"{where} has the circular velocity {halos.circular_velocity!r}, and the model was "
            f"trained on {card.circular_velocity!r}. " + again
        )
    if card.tracer_mass_range is None or halos.tracer_mass is None:
        return
    (low, high), cut = card.tracer_mass_range, halos.tracer_mass
    if not low / _TRACER_TOLERANCE <= cut <= high * _TRACER_TOLERANCE:
        coarse = (
            f"Unless you raised --tracer-mass, that is the box's resolution: train a model on "
            f"stores made with --tracer-mass {cut:.2g}, or with --features that leave out the "
            "environment, and --match it to this box."
        )
        raise GalscaleError(
            f"{where} has its environment measured with tracers above {cut:.2g} Msun, and the "
            f"model was trained with cuts of {low:.2g} to {high:.2g}. "
            + (again if cut < low else coarse)
        )


def _check_definitions(model: Model, halos: Description, where: str) -> None:
    """One name can stand for two quantities, and a network would not notice."""
    card = model.card
    if theirs := [name for name in card.foreign_features if name not in halos.foreign_features]:
        raise GalscaleError(
            f"The model was trained on {', '.join(theirs)} as the papers' authors measured them, "
            f"and {where} does not have those. To paint it, train with --features paper."
        )
    foreign = set(halos.foreign_features) - set(card.foreign_features)
    if ours := [name for name in card.all_features if name in foreign]:
        raise GalscaleError(
            f"{where} has {', '.join(ours)} as the papers' authors measured them, and the model "
            "was trained on galscale's definitions. Use a model that was trained on that store, "
            "or without those features (--features)."
        )


def _differences(model: Model, halos: Description, labels: Labels) -> list[str]:
    card, found = model.card, []
    for name in ("hubble", "omega_matter"):
        ours, theirs = getattr(halos.grid.cosmology, name), getattr(card.grid.cosmology, name)
        if not math.isclose(ours, theirs, rel_tol=SAME_COSMOLOGY):
            found.append(f"{name} is {ours:g} here and was {theirs:g} in training")
    for what, ours, trained in (
        ("mass", halos.mass_definition, card.mass_definitions),
        ("satellite", halos.satellite_definition, card.satellite_definitions),
    ):
        if ours not in trained:
            found.append(f"the {what} definition is {ours} here and was {', '.join(trained)}")
    stored = [name for names in labels.values() for name in names]
    if lacking := [name for name in card.all_features if name not in stored]:
        groups = dict.fromkeys(FEATURES[name].group for name in lacking)
        found.append(f"{len(lacking)} optional features are absent ({', '.join(groups)})")
    return found


def model_attributes(model: Model) -> dict[str, Any]:
    """What any result of the model says about it. The notice is printed too."""
    attrs = {
        "model": model.name,
        "model_digest": model.digest,
        "method": model.card.method,
        "model_trained_on_synthetic_data": model.card.synthetic,
    }
    if model.card.synthetic:
        log.warning(SYNTHETIC_NOTICE)
        attrs["comment"] = SYNTHETIC_NOTICE
    return attrs


def catalogue_attributes(
    model: Model, halo_attrs: Mapping[str, Any], labels: Labels
) -> dict[str, Any]:
    """The attributes of predicted galaxies. Whatever a user should know is printed too."""
    attrs = {name: value for name, value in halo_attrs.items() if name != "galscale"}
    attrs |= model_attributes(model) | {"training": training_record(model)}
    attrs["differences_from_training"] = _differences(model, Description.of(halo_attrs), labels)
    for difference in attrs["differences_from_training"]:
        log.warning("Unlike the model's training data: %s.", difference)
    if "metallicity_history" not in model.card.histories:
        attrs["assumed_metallicity"] = SOLAR_METALLICITY
        log.warning("The model has no metallicities: light assumes Z = %g.", SOLAR_METALLICITY)
    return attrs
