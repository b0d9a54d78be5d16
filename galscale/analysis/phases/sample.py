"""A bounded sample of every group, with its haloes' accretion, from stores of any size."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from galscale.analysis.phases.groups import memberships
from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.halos.accretion import accretion_rate
from galscale.randomness import keyed_uniform
from galscale.schema import HISTORIES

NEEDED = ("halo_id", "is_central", "peak_mass", "sfr_history")


@dataclass(frozen=True)
class Sampler:
    galaxies: Store
    edges: np.ndarray
    min_peak_mass: float
    min_stellar_mass: float
    seed: int

    def _read(self, names: set[str], rows: slice) -> Columns:
        columns = self.galaxies.read(names, rows)
        members = memberships(columns["sfr_history"], self.edges, self.min_stellar_mass)
        heavy = columns["peak_mass"] >= np.float32(self.min_peak_mass)
        return columns | {"members": members & heavy[:, None]}

    def _count(self, rows: slice) -> np.ndarray:
        columns = self._read({*NEEDED}, rows)
        central, members = columns["is_central"], columns["members"]
        return np.array([members[central].sum(axis=0), members[~central].sum(axis=0)])

    def _draw(self, chances: np.ndarray, rows: slice) -> Columns:
        columns = self._read({*NEEDED, *HISTORIES}, rows)
        draw = keyed_uniform(columns["halo_id"], "phases", self.seed)
        # Each group is thinned by its own chance, so that each is a fair sample of itself.
        columns["members"] &= draw[:, None] < chances[np.where(columns["is_central"], 0, 1)]
        return take(columns, np.flatnonzero(columns["members"].any(axis=1)))

    def __call__(self, limit: int, runner: Runner) -> tuple[np.ndarray, Columns]:
        """The groups' sizes (type, group), and about `limit` `members` of each, in order of id."""
        keys = blocks(len(self.galaxies), runner.block_size)
        counts = np.sum(list(runner.map("count", self._count, keys)), axis=0)
        draw = partial(self._draw, limit / np.maximum(counts, 1))
        sample = joined(list(runner.map("sample", draw, keys)))
        return counts, take(sample, np.argsort(sample["halo_id"]))


def _accretion(halos: Store, edges: np.ndarray, ids: np.ndarray, rows: slice) -> Columns:
    """A central's is its group's where the store has that, and a satellite's is its own."""
    names = ["halo_id", "is_central", "peak_mass", "subhalo_mass_history", "host_mass_history"]
    columns = halos.read(names, rows)
    columns = take(columns, np.isin(columns["halo_id"], ids))
    mass = columns.pop("subhalo_mass_history")
    if (host := columns.pop("host_mass_history", None)) is not None:
        mass = np.where((columns["is_central"] & (host[:, -1] > 0))[:, None], host, mass)
    return columns | {"accretion": np.nan_to_num(accretion_rate(mass, edges))}


def with_accretion(
    samples: dict[str, Columns], halos: Store, edges: np.ndarray, runner: Runner
) -> dict[str, Columns]:
    """The samples, each galaxy with the `accretion` history of the halo that has its id."""
    ids = np.unique(np.concatenate([sample["halo_id"] for sample in samples.values()]))
    task, keys = partial(_accretion, halos, edges, ids), blocks(len(halos), runner.block_size)
    found = joined(list(runner.map("accretion", task, keys)))
    order, result = np.argsort(found["halo_id"]), {}
    for name, sample in samples.items():
        same = np.isin(sample["halo_id"], found["halo_id"])
        rows = order[np.searchsorted(found["halo_id"], sample["halo_id"][same], sorter=order)]
        same[same] = found["peak_mass"][rows] == sample["peak_mass"][same]
        if not same.all():
            raise GalscaleError(
                f"The catalogue's halo {sample['halo_id'][~same][0]} is not in {halos}, or has "
                "another mass there. Give the halo store that the catalogue was painted from."
            )
        result[name] = sample | {"accretion": found["accretion"][rows]}
    return result
