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

    # A passing neighbour may be linked into the group, or even into the subhalo, for a while.
    # In a merger, the finder may give the shared envelope to the other partner.
    flyby, bridge, swap = rng.random((3, count), np.float32)
    flybys = 1 + 0.1 * np.clip(3e14 / true_mass[-1], 3, 300) ** flyby**2
    flybys = _episodes(rng, epochs, 0.25, 0.17, flybys)
    bridged = _episodes(rng, epochs, 0.3, 0.08, 1.15 + bridge**2)
    swapped = _episodes(rng, epochs, 0.12, 0.08, 0.6 * 0.1**swap)
    whole *= bridged
    # Rounded up, so that the smallest halo is not a hair below the resolution.
    particle = np.float32(1.000001 * resolution / _FEWEST_PARTICLES)
    particles = np.rint(whole * (1 - in_subhaloes) * swapped / particle)
    group_mass = np.rint(whole * flybys / particle) * particle
    np.copyto(group_mass[:, fallen], group_mass[:, satellites.host], where=inside[:, fallen])
    mass = np.minimum(particles * particle, group_mass)

    radius = resample(accretion.half_mass_radius(population.mass), epochs)
    radius[:, fallen] *= raised(bound, 0.48)
    radius *= bridged * np.sqrt(swapped)
    # Softening and sparse sampling puff up the smallest haloes.
    radius *= 1 + 0.25 * graininess
    puff = excess + (0.08 + 0.1 * graininess) * epochs.noise(rng, count, 0.08 * epochs.age)
    vmax = np.sqrt(0.53 * GRAVITY / PLANCK_2015.dark_fraction * mass / radius)
    vmax *= np.exp(-0.35 * puff)
    radius *= np.exp(puff) / epochs.scale_factor

    found = mass >= resolution
    # Tree builders lose track of haloes now and then: mostly small ones, inside a larger one.
    risk = 0.0006 + 0.003 * graininess + 0.25 * graininess**2 * inside
    broken = rng.random(mass.shape, np.float32) < risk * epochs.duration
    linked = found.copy()
    for snapshot in range(len(epochs) - 2, -1, -1):
        linked[snapshot] &= linked[snapshot + 1] & ~broken[snapshot + 1]
    return Catalogue(mass, group_mass, radius, vmax, inside, found, linked)


def _episodes(
    rng: np.random.Generator, epochs: Epochs, share: float, longest: float, factor: np.ndarray
) -> np.ndarray:
    """Ones, but `factor` for a `share` of the haloes, once, for up to `longest` times their age."""
    chance, moment, length = rng.random((3, len(factor)), np.float32)
    start = TODAY * (0.08 + 0.92 * moment)
    during = (epochs.age > start) & (epochs.age < start * (1 + longest * length))
    return 1 + during * np.where(chance < share, factor - 1, 0)
