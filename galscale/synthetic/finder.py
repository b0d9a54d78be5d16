"""A mock halo finder and tree builder: what a simulation of limited resolution would report."""

from dataclasses import dataclass

import numpy as np

from galscale.synthetic import accretion
from galscale.synthetic.epochs import TODAY, Epochs, raised, resample
from galscale.synthetic.population import Population
from galscale.synthetic.spectrum import GRAVITY
from galscale.timegrid import PLANCK_2015

_FEWEST_PARTICLES = 20


@dataclass(frozen=True)
class Catalogue:
    """Histories (snapshot, candidate). Values mean nothing where a halo is not `found`."""

    mass: np.ndarray
    group_mass: np.ndarray
    """Of the group that the halo is in at the time."""
    half_mass_radius: np.ndarray
    vmax: np.ndarray
    inside: np.ndarray
    """Whether it is in the group of the host that it fell into."""
    found: np.ndarray
    linked: np.ndarray
    """Whether the tree joins it to the last snapshot."""


def find_haloes(
    rng: np.random.Generator, population: Population, epochs: Epochs, resolution: float
) -> Catalogue:
    satellites, count = population.satellites, population.mass.shape[1]
    fallen = slice(population.centrals, None)
    true_mass = resample(population.mass, epochs)
    bound = satellites.bound_share(epochs)
    inside = np.zeros(true_mass.shape, bool)
    inside[:, fallen] = satellites.inside(epochs, true_mass[:, satellites.host])

    whole = true_mass.copy()
    whole[:, fallen] *= bound
    graininess = np.sqrt(np.minimum(resolution / whole, 1))
    # Matter splashes in and out of a halo's edge over a crossing time; shot noise is quicker.
    splash = epochs.noise(rng, count, 0.12 * epochs.age)
    shot = rng.standard_normal(whole.shape, np.float32)
    excess = (0.033 + 0.055 * graininess) * splash
    whole *= np.exp(excess + (0.004 + 0.015 * graininess + 0.04 * inside) * shot)
    resolved = np.maximum(1 - 1.5 * np.sqrt(graininess), 0)
    in_subhaloes = resample(accretion.substructure_share(population.mass), epochs) * resolved
    # Rounded up, so that the smallest halo is not a hair below the resolution.
    particle = np.float32(1.000001 * resolution / _FEWEST_PARTICLES)
    particles = np.rint(whole * (1 - in_subhaloes) / particle)
    mass = particles * particle
    group_mass = np.rint(whole * _flybys(rng, epochs, true_mass[-1]) / particle) * particle
    np.copyto(group_mass[:, fallen], group_mass[:, satellites.host], where=inside[:, fallen])

    radius = resample(accretion.half_mass_radius(population.mass), epochs)
    radius[:, fallen] *= raised(bound, 0.48)
    # Softening and sparse sampling puff up the smallest haloes.
    radius *= 1 + 0.25 * graininess
    puff = excess + (0.08 + 0.1 * graininess) * epochs.noise(rng, count, 0.08 * epochs.age)
    vmax = np.sqrt(0.53 * GRAVITY / PLANCK_2015.dark_fraction * mass / radius) * np.exp(
        -0.35 * puff
    )
    radius *= np.exp(puff) / epochs.scale_factor

    found = particles >= _FEWEST_PARTICLES
    # Tree builders lose track of haloes now and then: mostly small ones, inside a larger one.
    risk = 0.0006 + 0.003 * graininess + 0.25 * graininess**2 * inside
    broken = rng.random(mass.shape, np.float32) < risk * epochs.duration
    linked = found.copy()
    for snapshot in range(len(epochs) - 2, -1, -1):
        linked[snapshot] &= linked[snapshot + 1] & ~broken[snapshot + 1]
    return Catalogue(mass, group_mass, radius, vmax, inside, found, linked)


def _flybys(rng: np.random.Generator, epochs: Epochs, final_mass: np.ndarray) -> np.ndarray:
    """The factor by which a passing neighbour, linked for a while, raises each group's mass."""
    chance, moment, length, size = rng.random((4, len(final_mass)), np.float32)
    start = TODAY * (0.1 + 0.75 * moment)
    during = (epochs.age > start) & (epochs.age < start * (1.02 + 0.15 * length))
    largest = np.clip(3e13 / final_mass, 0.3, 30)
    return 1 + during * np.where(chance < 0.25, 0.1 * (10 * largest) ** size**2, 0)
