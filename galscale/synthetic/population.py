"""The true haloes of one tile, before any halo finder has looked at them."""

from dataclasses import dataclass

import numpy as np

from galscale.synthetic import accretion, spectrum
from galscale.synthetic.epochs import TODAY
from galscale.synthetic.field import DensityField, Sites
from galscale.synthetic.satellites import Satellites, draw_satellites

# Noise can lift a halo over the mass cut, so those down to this share of it get full histories.
_MARGIN = 0.75
_RICH = 30  # a group this many times over the mass cut is expected to have a satellite above it


@dataclass(frozen=True)
class Tile:
    corner: np.ndarray
    side: float
    quota: int
    """How many haloes above `cut` it must hold."""
    cut: float
    resolution: float


def number_density(cut: float, resolution: float) -> float:
    """Haloes per Mpc³ that survive with a peak mass above the cut: a fit to this model."""
    satellites_per_group = 0.55 * (cut / 5e10) ** -0.17 * (1 - 0.56 * (resolution / cut) ** 0.8)
    return spectrum.abundance(cut) * (1 + satellites_per_group)


@dataclass(frozen=True)
class Population:
    """Candidates may pass the mass cut: the first `centrals` groups, then `satellites`.

    The other groups, and `lesser` (light or short-lived satellites), can only be tracers.
    """

    group_mass: np.ndarray
    sites: Sites
    centrals: int
    satellites: Satellites
    lesser: Satellites
    mass: np.ndarray
    """(step, candidate), without stripping."""

    @property
    def host(self) -> np.ndarray:
        """The group of each candidate."""
        return np.concatenate([np.arange(self.centrals), self.satellites.host])


def draw_population(
    rng: np.random.Generator, field: DensityField, tile: Tile, surplus: float
) -> Population:
    """Rich groups first, then `surplus` times too many others, from which to fill the quota."""
    floor, rich = _MARGIN * tile.cut, _RICH * tile.cut
    volume = tile.quota / number_density(tile.cut, tile.resolution)
    # The limit keeps any one group's satellites within the quota.
    heaviest = 25 * tile.cut * max(tile.quota, 1)
    rich_mass = np.sort(spectrum.draw_masses(rng, rich, heaviest, volume))[::-1]
    poor_mass = spectrum.draw_masses(rng, floor, min(rich, heaviest), volume * surplus)
    dwarf_mass = spectrum.draw_masses(rng, tile.resolution, floor, tile.side**3)
    group_mass = np.concatenate([rich_mass, poor_mass, dwarf_mass])
    centrals = len(rich_mass) + len(poor_mass)
    sites = field.place(rng, group_mass, tile.corner, tile.side)
    clocks = accretion.draw_clocks(rng, np.full(centrals, TODAY, np.float32), sites.tide[:centrals])

    fallen = draw_satellites(rng, group_mass, clocks, min(floor, tile.resolution))
    candidate = (fallen.peak_mass >= floor) & (fallen.end_age > TODAY)
    satellites = fallen.take(np.flatnonzero(candidate))
    own_clocks = accretion.draw_clocks(rng, satellites.stall_age, np.zeros(1, np.float32))
    mass = accretion.mass_at(
        np.hstack([clocks, own_clocks]),
        np.concatenate([group_mass[:centrals], satellites.peak_mass]),
    )
    lesser = fallen.take(np.flatnonzero(~candidate))
    return Population(group_mass, sites, centrals, satellites, lesser, mass)
