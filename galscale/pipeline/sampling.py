"""Drawing a training sample of bounded size from halo stores of any size."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.model.inputs import Labels
from galscale.model.selection import keep_chances, light_at_infall
from galscale.pipeline.description import Description, feature_labels
from galscale.randomness import keyed_uniform

_PEAK_MASS_EDGES = 10 ** np.arange(6, 17, 0.2)
_STRATA = 2 * (len(_PEAK_MASS_EDGES) + 1)


def _stratum(columns: Columns) -> np.ndarray:
    return 2 * np.searchsorted(_PEAK_MASS_EDGES, columns["peak_mass"]) + columns["is_central"]


def _count(stores: list[Store], key: tuple[int, slice]) -> tuple[int, np.ndarray]:
    columns = stores[key[0]].read(["peak_mass", "is_central"], key[1])
    return key[0], np.bincount(_stratum(columns), minlength=_STRATA)


@dataclass(frozen=True)
class _Draw:
    stores: list[Store]
    chances: np.ndarray
    labels: Labels
    histories: list[str]
    seed: int

    def __call__(self, key: tuple[int, slice]) -> Columns:
        number, rows = key
        store = self.stores[number]
        names = ["halo_id", "is_central", "peak_mass", *self.labels, *self.histories]
        columns = store.read([*names, "host_id", "infall_time", "host_mass_history"], rows)
        draw = keyed_uniform(columns["halo_id"], "sample", self.seed, number)
        kept = draw < self.chances[number, _stratum(columns)]
        columns = take(columns, kept)
        sample = {name: columns[name] for name in names}
        for cube, stored in feature_labels(store).items():
            sample[cube] = sample[cube][..., [stored.index(name) for name in self.labels[cube]]]
        return sample | {
            "store": np.full(kept.sum(), number),
            "host_id": columns.get("host_id", columns["halo_id"]),
            "light_at_infall": light_at_infall(columns, Description.of(store.attrs).grid.edges),
        }


def draw_sample(
    stores: list[Store], labels: Labels, histories: list[str], limit: int, seed: int, runner: Runner
) -> Columns:
    """All the haloes, or about `limit` of them with the common masses thinned.

    Rows are in order of `store` and id, so that training does not depend on how they were stored.
    """
    keys = [
        (n, rows)
        for n, store in enumerate(stores)
        for rows in blocks(len(store), runner.block_size)
    ]
    counts = np.zeros((len(stores), _STRATA), np.int64)
    for number, found in runner.map("count", partial(_count, stores), keys):
        counts[number] += found
    draw = _Draw(stores, keep_chances(counts, limit), labels, histories, seed)
    sample = joined(list(runner.map("sample", draw, keys)))
    order = np.lexsort((sample["halo_id"], sample["store"]))
    return {name: sample.pop(name)[order] for name in list(sample)}
