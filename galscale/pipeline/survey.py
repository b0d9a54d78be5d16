"""Haloes in the form in which boxes are compared: a few epochs of each feature, and the galaxies
that a model's networks give them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.halos.degrade import View
from galscale.model.card import Card
from galscale.model.folder import Model
from galscale.model.generative.sampler import Generator
from galscale.model.inputs import Labels
from galscale.model.parts import Part
from galscale.model.reference import Profile, comparable, epoch_bins, mass_bin
from galscale.pipeline.census import take_census, view_of
from galscale.pipeline.description import describe_store, feature_labels
from galscale.pipeline.galaxies import summarise_block
from galscale.pipeline.matching import Match
from galscale.pipeline.targets import by_type
from galscale.pipeline.training_set import TrainingSet
from galscale.randomness import keyed_uniform
from galscale.timegrid import TimeGrid

PER_BIN = 2000
"""About the most haloes that are surveyed, of each type and mass bin."""

_ROWS_AT_ONCE = 4096
_KEPT = ("halo_id", "host_id", "is_central", "peak_mass")


def _predicted(
    columns: Columns, labels: Labels, card: Card, networks: Mapping[str, Part]
) -> Columns:
    """The smooth prediction, or one draw. A galaxy without stars counts as 1 Msun.

    It is NaN for a type without networks.
    """
    mass, age = np.full((2, len(columns["halo_id"]), 1), np.nan, np.float32)
    for kind, members in by_type(columns):
        for some in blocks(len(members) if kind in networks else 0, _ROWS_AT_ONCE):
            rows = members[some]
            inputs = (part := networks[kind]).encoder(columns, labels, rows).inputs
            if isinstance(part, Generator):
                histories = part.sampler(inputs, columns["halo_id"][rows], card.grid, 0, range(1))
            else:
                smooth = part.networks["history"](inputs, (1, len(card.grid)))
                histories = {"sfr_history": smooth[:, 0]}
            stars = summarise_block(histories, card.grid.edges)
            mass[rows, 0], age[rows, 0] = np.log10(1 + stars["formed_mass"]), stars["age"]
    return {"log_formed_mass": mass, "age": age}


def epochs(grid: TimeGrid) -> np.ndarray:
    """The scale factors at which a model of this grid is compared."""
    return np.array(grid.scale_factors[1:])[epoch_bins(len(grid))]


def surveyed(
    columns: Columns, labels: Labels, grid: TimeGrid, card: Card, networks: Mapping[str, Part]
) -> Columns:
    """The model's features as (halo, epoch), and on its own time grid its predictions too."""
    result = {name: columns.get(name, columns["halo_id"]) for name in _KEPT}
    peak = columns["peak_mass"]
    nearest = np.abs(epochs(card.grid)[:, None] - grid.scale_factors[1:]).argmin(axis=1)
    for cube, names in labels.items():
        for place, name in enumerate(names):
            if name in card.all_features:
                values = columns[cube][..., place]
                values = values[:, nearest] if cube == "temporal" else values[:, None]
                result[name] = comparable(name, values, peak).astype(np.float32)
    result["log_peak_mass"] = np.log10(peak)[:, None]
    return result | (_predicted(columns, labels, card, networks) if grid.matches(card.grid) else {})


def about(store: Store, shown: View | None = None) -> dict[str, Any]:
    """What a profile says of its store. `shown` is the view that its haloes were degraded to."""
    box, own = describe_store(store), view_of(store)
    snapshots = shown.snapshots if shown else box.snapshot_scale_factors
    gaps = np.diff(box.grid.cosmology.age(snapshots))
    return {
        "name": store.name,
        "min_mass": box.min_mass,
        "tracer_mass": box.tracer_mass,
        "census_limit": own.limit,
        "resolution_limit": max(own.limit, (shown or own).limit),
        "snapshot_spacing": round(float(np.median(gaps)), 4) if len(gaps) else None,
    }


@dataclass(frozen=True)
class _Survey:
    store: Store
    model: Model
    chances: np.ndarray

    def __call__(self, rows: slice) -> Columns:
        labels, card = feature_labels(self.store), self.model.card
        columns = self.store.read([*_KEPT, *labels], rows)
        peak, kind = columns["peak_mass"], (~columns["is_central"]).astype(int)
        kept = keyed_uniform(columns["halo_id"], "survey") < self.chances[kind, mass_bin(peak)]
        columns = take(columns, kept & (peak >= np.float32(card.completeness_mass)))
        grid = describe_store(self.store).grid
        return surveyed(columns, labels, grid, card, self.model.parts)


def survey(store: Store, model: Model, runner: Runner) -> tuple[Columns, Columns]:
    """A store's census, and a bounded sample of the haloes that `paint` would take, by id."""
    census = take_census(store, runner)
    task = _Survey(store, model, PER_BIN / np.maximum(census["haloes"], 1))
    sample = joined(list(runner.map("survey", task, blocks(len(store), runner.block_size))))
    return census, take(sample, np.argsort(sample["halo_id"]))


def training_profiles(
    data: TrainingSet,
    galaxies: dict[str, Columns],
    censuses: Columns,
    card: Card,
    networks: Mapping[str, Part],
) -> list[Profile]:
    """Of each store, from the galaxies of each type that the networks learnt from."""
    sample = joined(
        [
            surveyed(each, data.labels, card.grid, card, networks) | {"store": each["store"]}
            for each in galaxies.values()
        ]
    )
    shown = Match(**card.matched).view if card.matched else None
    complete = sample["peak_mass"] >= np.float32(card.completeness_mass)
    return [
        Profile.of(
            about(store, shown),
            {name: counts[number] for name, counts in censuses.items()},
            take(sample, complete & (sample["store"] == number)),
        )
        for number, store in enumerate(data.stores)
    ]
