"""Drawing a training sample of bounded size from halo stores of any size."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.light import build_table
from galscale.light.table import LightTable
from galscale.model.resolution import Correction
from galscale.model.selection import keep_chances, light_at_infall
from galscale.pipeline.description import feature_labels
from galscale.pipeline.targets import FINAL_MASSES, correct_targets, measure_targets
from galscale.pipeline.training_set import TrainingSet
from galscale.randomness import keyed_uniform

_PEAK_MASS_EDGES = 10 ** np.arange(6, 17, 0.2)
_STRATA = 2 * (len(_PEAK_MASS_EDGES) + 1)

Corrections = dict[int, dict[str, Correction]]
"""By the number of the store, and then by galaxy type."""


def _stratum(columns: Columns) -> np.ndarray:
    return 2 * np.searchsorted(_PEAK_MASS_EDGES, columns["peak_mass"]) + columns["is_central"]


def _count(stores: list[Store], key: tuple[int, slice]) -> tuple[int, np.ndarray]:
    columns = stores[key[0]].read(["peak_mass", "is_central"], key[1])
    return key[0], np.bincount(_stratum(columns), minlength=_STRATA)


@dataclass(frozen=True)
class _Draw:
    data: TrainingSet
    corrections: Corrections
    chances: np.ndarray
    table: LightTable
    seed: int

    def __call__(self, key: tuple[int, slice]) -> Columns:
        number, rows = key
        store, labels = self.data.stores[number], self.data.labels
        names = ["halo_id", "is_central", "peak_mass", *labels]
        others = ["host_id", "infall_time", "host_mass_history", *FINAL_MASSES]
        columns = store.read([*names, *others, *self.data.histories], rows)
        draw = keyed_uniform(columns["halo_id"], "sample", self.seed, number)
        kept = draw < self.chances[number, _stratum(columns)]
        columns = take(columns, kept)
        sample = {name: columns[name] for name in names}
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
    data: TrainingSet, corrections: Corrections, limit: int, seed: int, runner: Runner
) -> Columns:
    """All the haloes, or about `limit` of them with the common masses thinned.

    Rows are in order of `store` and id, so that training does not depend on how they were stored.
    """
    keys, table = data.blocks(runner.block_size), build_table("popstar", data.boxes[0].grid.edges)
    counts = np.zeros((len(data.stores), _STRATA), np.int64)
    for number, found in runner.map("count", partial(_count, data.stores), keys):
        counts[number] += found
    draw = _Draw(data, corrections, keep_chances(counts, limit), table, seed)
    sample = joined(list(runner.map("sample", draw, keys)))
    order = np.lexsort((sample["halo_id"], sample["store"]))
    return {name: sample.pop(name)[order] for name in list(sample)}
