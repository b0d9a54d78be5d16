"""`train --match`: the box that a model is meant for, and training haloes made to look like its."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.files import PathLike
from galscale.engine.passes import blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.halos.degrade import Degrader, View
from galscale.halos.response import HOST, MASS, RADIUS, VMAX, Response
from galscale.model.inputs import Labels
from galscale.pipeline.census import SAME_MASS, view_of
from galscale.pipeline.description import Description, describe_store, feature_labels
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import FEATURES

log = logging.getLogger("galscale")

_VALUES_AT_ONCE = 2**20  # haloes times snapshots
_ROWS_FOR_RESPONSE = 65_536


@dataclass(frozen=True)
class Match:
    """A model keeps it as `card.matched`, and `Match(**card.matched)` makes it again."""

    store: str
    resolution_limit: float
    snapshot_scale_factors: list[float]
    dropped_features: dict[str, str]
    """Those of the training stores that the box lacks, or has otherwise, and why."""
    responses: list[dict[str, list[list[float]]] | None]
    """For each training store, the curves of its `Response`; None if it is not the finer."""

    @classmethod
    def between(cls, data: TrainingSet, target: PathLike) -> "Match":
        store = Store.open(target, "halos")
        box, view = describe_store(store), view_of(store)
        if not box.grid.matches(data.boxes[0].grid):
            raise GalscaleError(
                f"--match names {store}, which has {box.grid}; expected the training stores' "
                f"{data.boxes[0].grid}. Ingest both up to the same redshift, and the box with "
                "--like a model of those stores if they have their own time_edges."
            )
        for each in (store, *data.stores):
            each.require("subhalo_mass", MASS)
        stored = [name for names in feature_labels(store).values() for name in names]
        reasons = {name: _why_not(name, stored, box, data) for name in data.features}
        dropped = {name: reason for name, reason in reasons.items() if reason}
        coarse = _centrals(store)
        responses = [
            Response.between(_centrals(each), coarse).curves
            if view.limit > SAME_MASS * view_of(each).limit
            else None
            for each in data.stores
        ]
        return cls(store.name, view.limit, list(view.snapshots), dropped, responses)

    @property
    def view(self) -> View:
        return View(self.resolution_limit, tuple(self.snapshot_scale_factors))

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def degrader(self, data: TrainingSet, number: int, seed: int) -> Degrader:
        box, curves = data.boxes[number], self.responses[number]
        coarse = replace(self.view, limit=0) if curves is None else self.view
        own, response = view_of(data.stores[number]), Response(curves or {})
        return Degrader(box.grid, box.circular_velocity, own, coarse, response, seed)

    def report(self, data: TrainingSet) -> None:
        log.info(f"Matching {self.store}, which resolves {self.resolution_limit:.3g} Msun.")
        for store, curves in zip(data.stores, self.responses, strict=True):
            if (limit := view_of(store).limit) > SAME_MASS * self.resolution_limit:
                log.warning(
                    f"{store} is the coarser, with a limit of {limit:.3g} Msun: matching cannot "
                    "give it the earlier growth that the box has."
                )
            elif curves is not None and "noise" not in curves:
                log.warning(
                    f"{store} and the box have too few centrals of one mass to compare their "
                    "halo finders' noise: none is added."
                )
        for reason in dict.fromkeys(self.dropped_features.values()):
            names = [name for name, why in self.dropped_features.items() if why == reason]
            log.info("Left out %s, as %s.", ", ".join(names), reason)


def _centrals(store: Store) -> Columns:
    """The histories of those in the store's first rows, which are one region of the box."""
    rows = slice(_ROWS_FOR_RESPONSE)
    columns = store.read(["is_central", MASS, HOST, RADIUS], rows)
    if describe_store(store).circular_velocity == "vmax":
        place = feature_labels(store)["temporal"].index(VMAX)
        columns[VMAX] = store.read(["temporal"], rows)["temporal"][..., place]
    return take(columns, columns.pop("is_central"))


def _why_not(name: str, stored: list[str], box: Description, data: TrainingSet) -> str:
    if name not in stored:
        return "the box lacks them"
    if (name in box.foreign_features) != (name in data.foreign) or (
        name == "circular_velocity" and box.circular_velocity != data.boxes[0].circular_velocity
    ):
        return "the box defines them differently"
    if FEATURES[name].group == "environment" and (cut := box.tracer_mass):
        cuts = [each.tracer_mass for each in data.boxes if each.tracer_mass]
        if not all(1 / SAME_MASS <= each / cut <= SAME_MASS for each in cuts):
            return (
                "the tracer cuts differ (to keep them, make all the stores with "
                f"--tracer-mass {max(cut, *cuts):.3g})"
            )
    return ""


def degraded(
    degrader: Degrader, columns: Columns, labels: Labels, foreign: Sequence[str]
) -> Columns:
    """The peak masses and the cubes of haloes that the coarser box would still find."""
    if not (count := len(columns["halo_id"])):
        return {name: columns[name] for name in ("peak_mass", *labels)}
    # Under another name, a foreign feature is only cut short, and not measured our way.
    keys = {n: f"foreign {n}" if n in foreign else n for names in labels.values() for n in names}
    snapshots = max(len(degrader.own.snapshots), len(degrader.coarse.snapshots))
    pieces = []
    for rows in blocks(count, max(_VALUES_AT_ONCE // snapshots, 1)):
        some = take(columns, rows)
        features = {
            keys[name]: some[cube][..., place]
            for cube, names in labels.items()
            for place, name in enumerate(names)
        }
        peak_mass, features = degrader(some, features)
        cubes = {
            cube: np.stack([features[keys[name]] for name in names], axis=-1)
            for cube, names in labels.items()
        }
        pieces.append(cubes | {"peak_mass": peak_mass})
    return joined(pieces)
