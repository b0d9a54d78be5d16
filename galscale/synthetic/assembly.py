"""One tile, from its true haloes to the branches and tracers that a reader would hand over."""

import numpy as np

from galscale.source import Branches, Part, Tracers
from galscale.synthetic.epochs import TODAY, Epochs, resample
from galscale.synthetic.field import DensityField
from galscale.synthetic.finder import Catalogue, find_haloes
from galscale.synthetic.galaxies import GalaxyModel, Surroundings
from galscale.synthetic.population import Population, Tile, draw_population
from galscale.synthetic.tracers import Background
from galscale.timegrid import PLANCK_2015

# km/s today per Mpc of Zel'dovich displacement: H0 times the growth rate.
_FLOW_SPEED = 100 * PLANCK_2015.hubble * PLANCK_2015.omega_matter**0.55


def build_tile(
    rng: np.random.Generator,
    field: DensityField,
    tile: Tile,
    epochs: Epochs,
    *,
    snapshots: tuple[int, ...],
    first_id: int,
) -> Part:
    surplus = 1.15 + 2 / np.sqrt(tile.quota + 1)
    while True:
        population = draw_population(rng, field, tile, surplus)
        catalogue = find_haloes(rng, population, epochs, tile.resolution)
        rows, exists = _fill_quota(population, catalogue, tile)
        if len(rows) == tile.quota:
            break
        surplus *= 1.4

    position = population.sites.take(population.host).position(epochs)
    position[..., population.centrals :] += population.satellites.offset(epochs)
    ids = first_id + np.arange(len(exists))
    branches = _branches(rng, population, catalogue, epochs, position, ids, rows)

    kept_groups = np.ones(len(population.group_mass), bool)
    kept_groups[: population.centrals] = exists[: population.centrals]
    background = Background(rng, population, kept_groups)
    tracers = {}
    for snapshot in snapshots:
        seen = np.flatnonzero(catalogue.found[snapshot] & exists)
        others, places, masses = background.at(epochs[snapshot : snapshot + 1], tile.resolution)
        tracers[snapshot] = Tracers(
            id=np.concatenate([ids[seen], first_id + len(ids) + others]),
            position=np.hstack([position[:, snapshot].take(seen, axis=1), places]).T.copy(),
            mass=np.concatenate([catalogue.mass[snapshot, seen], masses]),
        )
    return Part(branches, tracers)


def _fill_quota(
    population: Population, catalogue: Catalogue, tile: Tile
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that count, group by group up to the quota, and a mask of all that exist."""
    host = population.host
    peak = (catalogue.mass * catalogue.linked).max(0)
    # The cut must hold whether a user compares in single or in double precision.
    passes = catalogue.linked[-1] & (peak.astype(float) >= tile.cut)
    passes_roughly = catalogue.linked[-1] & (peak >= np.float32(tile.cut))
    eligible = np.flatnonzero(passes & passes[host])
    rows = eligible[np.argsort(host[eligible], kind="stable")][: tile.quota]
    exists = ~passes_roughly & (host <= host[rows].max(initial=-1))
    exists[rows] = True
    return rows, exists


def _branches(
    rng: np.random.Generator,
    population: Population,
    catalogue: Catalogue,
    epochs: Epochs,
    position: np.ndarray,
    ids: np.ndarray,
    rows: np.ndarray,
) -> Branches:
    group = population.host[rows]
    fell = np.flatnonzero(rows >= population.centrals)
    orbits = population.satellites.take(rows[fell] - population.centrals)
    # A halo that fell in and has come out again is a central: a backsplash halo.
    is_central = ~catalogue.inside[-1, rows]
    central = np.where(is_central, rows, group)

    speed = np.zeros((len(epochs), len(rows)), np.float32)
    speed[:, fell] = orbits.speed(epochs, resample(population.mass[:, orbits.host], epochs))
    velocity = _FLOW_SPEED * population.sites.displacement[:, group]
    velocity[:, fell] += speed[-1, fell] * orbits.heading(epochs)

    infall_age = np.full(len(rows), 2 * TODAY, np.float32)
    infall_age[fell] = orbits.infall_age
    surroundings = Surroundings(
        population.sites.density[group], infall_age, population.group_mass[group]
    )
    sfr, metallicity = GalaxyModel().grow(rng, population.mass.take(rows, axis=1), surroundings)

    present, host_present = catalogue.linked.T[rows], catalogue.linked.T[central]
    blank = np.where(present, np.float32(1), np.float32(np.nan))
    together = present & host_present
    return Branches(
        halo_id=ids[rows],
        is_central=is_central,
        subhalo_mass=catalogue.mass.T[rows] * blank,
        host_id=ids[central],
        host_mass=np.where(host_present, catalogue.group_mass.T[central], np.nan),
        half_mass_radius=catalogue.half_mass_radius.T[rows] * blank,
        vmax=catalogue.vmax.T[rows] * blank,
        position=np.stack([axis.T[rows] * blank for axis in position], axis=-1),
        tracer_id=np.where(present, ids[rows, None], -1),
        velocity=velocity.T.copy(),
        inside_host=together & (catalogue.inside.T[rows] | is_central[:, None]),
        relative_speed=np.where(together, (speed * ~is_central).T, np.nan),
        sfr_history=sfr,
        metallicity_history=metallicity,
    )
