"""Drawing a training sample of bounded size from halo stores of any size."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.halos import degrade
from galscale.halos.degrade import Degrader
from galscale.light import build_table
from galscale.light.table import LightTable
from galscale.model.reference import MASS_BINS, mass_bin
from galscale.model.resolution import Correction
from galscale.model.selection import keep_chances, light_at_infall
from galscale.pipeline.description import feature_labels
from galscale.pipeline.matching import Match, degraded
from galscale.pipeline.targets import FINAL_MASSES, correct_targets, measure_targets
from galscale.pipeline.training_set import TrainingSet
from galscale.randomness import keyed_uniform

_STRATA = 2 * MASS_BINS

Corrections = dict[int, dict[str, Correction]]
"""By the number of the store, and then by galaxy type."""


def _strata(columns: Columns, degrader: Degrader | None) -> tuple[np.ndarray, np.ndarray]:
    """Each halo's stratum, and whether a matched box would have it, and so have its galaxy."""
    found, peak = np.ones(len(columns["peak_mass"]), bool), columns["peak_mass"]
    if degrader:
        found, peak = degrader.masses(columns)
    return 2 * mass_bin(peak) + columns["is_central"], found


def _count(
    stores: list[Store], degraders: dict[int, Degrader], key: tuple[int, slice]
) -> tuple[int, np.ndarray]:
    names = degrade.MASS_VARIABLES if degraders else ("peak_mass", "is_central")
    strata, found = _strata(stores[key[0]].read(names, key[1]), degraders.get(key[0]))
    return key[0], np.bincount(strata[found], minlength=_STRATA)


@dataclass(frozen=True)
class _Draw:
    data: TrainingSet
    corrections: Corrections
    chances: np.ndarray
    table: LightTable
    seed: int
    degraders: dict[int, Degrader]

    def __call__(self, key: tuple[int, slice]) -> Columns:
        number, rows = key
        store, labels = self.data.stores[number], self.data.labels
        names = ["halo_id", "is_central", "peak_mass", *labels]
        others = ["host_id", "infall_time", "host_mass_history", *FINAL_MASSES]
        if degrader := self.degraders.get(number):
            others += degrade.VARIABLES
        columns = store.read({*names, *others, *self.data.histories}, rows)
        draw = keyed_uniform(columns["halo_id"], "sample", self.seed, number)
        strata, found = _strata(columns, degrader)
        kept = found & (draw < self.chances[number, strata])
        columns = take(columns, kept)
        sample = {name: columns[name] for name in names}
        if degrader:
            foreign = self.data.boxes[number].foreign_features
            sample |= degraded(degrader, columns, feature_labels(store), foreign)
        for cube, stored in feature_labels(store).items():
            sample[cube] = sample[cube][..., [stored.index(name) for name in labels[cube]]]
        targets = measure_targets(columns, self.table, self.data.boxes[0].grid.edges)
        if number in self.corrections:
            targets = correct_targets(targets, columns, self.corrections[number])
        edges = self.data.boxes[number].grid.edges
        return (sample | targets) | {
            "store": np.full(kept.sum(), number),
            "host_id": columns.get("host_id", columns["halo_id"]),
            "light_at_infall": light_at_infall(columns | targets, edges),
        }


def draw_sample(
    data: TrainingSet,
    corrections: Corrections,
    limit: int,
    seed: int,
    runner: Runner,
    match: Match | None = None,
) -> Columns:
    """All the haloes, or about `limit` of them with the common masses thinned.

    Rows are in order of `store` and id, so that training does not depend on how they were stored.
    """
    keys, table = data.blocks(runner.block_size), build_table("popstar", data.boxes[0].grid.edges)
    degraders = {n: match.degrader(data, n, seed) for n in range(len(data.stores))} if match else {}
    counts = np.zeros((len(data.stores), _STRATA), np.int64)
    for number, found in runner.map("count", partial(_count, data.stores, degraders), keys):
        counts[number] += found
    draw = _Draw(data, corrections, keep_chances(counts, limit), table, seed, degraders)
    sample = joined(list(runner.map("sample", draw, keys)))
    order = np.lexsort((sample["halo_id"], sample["store"]))
    return {name: sample.pop(name)[order] for name in list(sample)}
