"""Haloes that are only ever neighbours. They get smooth histories, which cost little."""

import numpy as np

from galscale.synthetic import accretion
from galscale.synthetic.epochs import STEPS, Epochs, convert
from galscale.synthetic.population import Population


class Background:
    """The dwarf groups of a tile, and the lesser satellites of the groups that are `kept`."""

    def __init__(self, rng: np.random.Generator, population: Population, kept: np.ndarray) -> None:
        dwarfs = np.arange(population.centrals, len(population.group_mass))
        self._fallen = slice(len(dwarfs), None)
        self._lesser = population.lesser.take(np.flatnonzero(kept[population.lesser.host]))
        self._sites = population.sites.take(np.concatenate([dwarfs, self._lesser.host]))
        self._peak = np.concatenate([population.group_mass[dwarfs], self._lesser.peak_mass])
        stall = convert(self._lesser.stall_age, STEPS.age, STEPS.growth)
        self._stall = 1 / np.concatenate([np.ones(len(dwarfs), np.float32), stall])
        self._pace = np.exp(0.4 * rng.standard_normal(len(self._peak), np.float32) - 0.08)

    def at(self, epoch: Epochs, resolution: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Row numbers, positions (3, row) and masses of those that are seen at one epoch."""
        lesser, fallen = self._lesser, self._fallen
        clock = self._pace * np.maximum(1 / epoch.growth[0] - self._stall, 0)
        mass = accretion.mass_at(clock, self._peak)
        mass[fallen] *= (lesser.bound_share(epoch) * (epoch.age < lesser.end_age))[0]
        position = self._sites.position(epoch)[:, 0]
        position[:, fallen] += lesser.offset(epoch)[:, 0]
        rows = np.flatnonzero(mass >= resolution)
        return rows, position.take(rows, axis=1), mass[rows]
