"""A gas regulator: halo gas cools, forms stars, is blown out, and partly comes back."""

from dataclasses import dataclass

import numpy as np

from galscale.synthetic.epochs import GRID, STEPS, STEPS_PER_BIN, TODAY, fading_sum, gains, raised
from galscale.timegrid import PLANCK_2015, YEARS_PER_GYR

_BARYONS_PER_DARK = 1 / PLANCK_2015.dark_fraction - 1
_LOCKED = 0.6  # the share of formed mass that stays in stars and remnants


@dataclass(frozen=True)
class Surroundings:
    """What each galaxy feels apart from its own halo's growth."""

    density: np.ndarray
    """Of the large-scale field, in standard deviations."""
    infall_age: np.ndarray
    """Gyr; later than today for a halo that never fell into another."""
    host_mass: np.ndarray


@dataclass(frozen=True)
class GalaxyModel:
    """Masses in Msun and times in Gyr, both today. Scatters are in natural logarithms.

    Each `evolution` is a power of the scale factor. The values are fitted to TNG100 and EAGLE.
    """

    reionisation_mass: float = 1.2e10
    cooling_time: float = 23.9
    cooling_evolution: float = 1.33
    depletion_time: float = 5.0
    depletion_evolution: float = 0.8

    wind_loading: float = 2.32
    """At a halo mass of 3e11."""
    wind_slope: float = 1.12
    wind_evolution: float = 0.275
    wind_scatter: float = 0.201
    wind_confinement: float = 0.06
    """The fall in ln(loading) per standard deviation of large-scale density."""
    recycled_share: float = 0.22

    burst_scatter: float = 0.363
    burst_memory: float = 0.25
    drift_scatter: float = 0.115
    drift_memory: float = 2.0

    quenching_mass: float = 9.42e11
    quenching_evolution: float = -1.51
    quenching_scatter: float = 0.17
    quenching_sharpness: float = 4.74
    blowout_time: float = 0.7
    residual_cooling: float = 0.0169
    residual_scatter: float = 2.32

    stripping_delay: float = 2.53
    """From infall to the loss of cold gas, for a satellite of a hundredth of its host's mass."""
    stripping_slope: float = 0.25
    stripping_scatter: float = 0.5
    starvation_time: float = 3.27

    merged_efficiency: float = 0.026
    """Stars brought by each unit of accreted mass, in haloes above `merged_mass`."""
    merged_mass: float = 1.47e12
    merged_slope: float = -0.37
    merged_evolution: float = -0.979
    merged_scatter: float = 0.0598
    merged_peak_age: float = 8.19
    merged_metallicity: float = 0.0243

    metal_yield: float = 0.0346
    yield_scatter: float = 0.0495
    wind_enrichment: float = 0.53
    """The wind's metallicity over the cold gas's."""
    neighbour_enrichment: float = 0.0571
    """Metallicity rises as this power of the host's mass over the halo's own."""
    highest_metallicity: float = 0.045
    """Dying stars return unprocessed gas, so even a starved galaxy's enrichment has a limit."""
    star_particle: float = 1.2e6

    def grow(
        self, rng: np.random.Generator, mass: np.ndarray, surroundings: Surroundings
    ) -> tuple[np.ndarray, np.ndarray]:
        """Star formation and metallicity histories (halo, bin), from true masses (step, halo)."""
        own, own_metals = self._form_stars(rng, mass, surroundings)
        merged, merged_metals = self._merge_stars(rng, mass, surroundings)
        shape = len(GRID), STEPS_PER_BIN, mass.shape[1]
        stars = (own + merged).reshape(shape).sum(1).T
        metals = (own_metals + merged_metals).reshape(shape).sum(1).T
        enrichment = (surroundings.host_mass / mass[-1]) ** self.neighbour_enrichment
        enrichment *= _scatter(rng, len(stars), self.yield_scatter)
        metallicity = metals / np.maximum(stars, 1) * enrichment[:, None]
        # Counting particles, as a simulation does, leaves exact zeros where a galaxy is quenched.
        particles = rng.poisson(stars / self.star_particle)
        sfr = particles * (self.star_particle / YEARS_PER_GYR / np.diff(GRID.edges))
        return sfr.astype(np.float32), np.where(particles > 0, metallicity, 0)

    def _form_stars(
        self, rng: np.random.Generator, mass: np.ndarray, surroundings: Surroundings
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mass of stars, and of their metals, that the main branch forms in each step."""
        a, dt, count = STEPS.scale_factor, STEPS.duration, mass.shape[1]
        inflow = _BARYONS_PER_DARK * np.maximum(gains(mass), 0)
        inflow /= 1 + (self.reionisation_mass * a / mass) ** 2
        burst = self.burst_scatter * STEPS.noise(rng, count, self.burst_memory)
        drift = STEPS.noise(rng, count, self.drift_memory)

        threshold = self.quenching_mass * _scatter(rng, count, self.quenching_scatter)
        weight = np.maximum(mass / (threshold * a**self.quenching_evolution), 0.01)
        active = 1 / (1 + raised(weight, self.quenching_sharpness))
        supply = active * np.exp(self.drift_scatter * drift + burst)
        supply += self.residual_cooling * np.exp(self.residual_scatter * drift)
        since_infall = np.maximum(STEPS.age - surroundings.infall_age, 0)
        delay = self.stripping_delay * _scatter(rng, count, self.stripping_scatter)
        delay *= (100 * mass[-1] / surroundings.host_mass) ** self.stripping_slope
        stripped = np.clip(since_infall - delay, 0, 1)
        supply *= np.exp(-since_infall / self.starvation_time) * (1 - stripped)
        cooled = 1 - np.exp(-supply * (dt / (self.cooling_time * a**self.cooling_evolution)))
        spared = np.exp(-dt * ((1 - active) / self.blowout_time + 10 * stripped))

        loading = self.wind_loading * _scatter(rng, count, self.wind_scatter)
        loading *= np.exp(-self.wind_confinement * surroundings.density)
        loading = loading * raised(mass / 3e11, -self.wind_slope) * a**self.wind_evolution
        efficiency = np.exp(burst) * (dt / (self.depletion_time * a**self.depletion_evolution))
        # Exponentials keep the reservoirs positive however fast the winds empty them.
        used = 1 - np.exp(-(_LOCKED + loading) * efficiency)
        formed = used / (_LOCKED + loading)
        metal_loss = _LOCKED + self.wind_enrichment * loading
        metals_used = 1 - np.exp(-metal_loss * efficiency)
        gas_left, metals_left = (1 - used) * spared, (1 - metals_used) * spared
        gas_back = self.recycled_share * used * (1 - _LOCKED / (_LOCKED + loading))
        metals_back = self.recycled_share * metals_used * (1 - _LOCKED / metal_loss)

        stars, metals = np.empty_like(mass), np.empty_like(mass)
        halo_gas, cold_gas, halo_metals, cold_metals = np.zeros((4, count), np.float32)
        for step in range(len(STEPS)):
            halo_gas += inflow[step]
            cooling, cooling_metals = halo_gas * cooled[step], halo_metals * cooled[step]
            cold_gas += cooling
            stars[step] = cold_gas * formed[step]
            cold_metals += cooling_metals + self.metal_yield * stars[step]
            metals[step] = cold_metals * formed[step]
            halo_gas += cold_gas * gas_back[step] - cooling
            halo_metals += cold_metals * metals_back[step] - cooling_metals
            # The solar mass added keeps emptied reservoirs clear of slow subnormal numbers.
            cold_gas = cold_gas * gas_left[step] + 1
            cold_metals = cold_metals * metals_left[step] + self.metal_yield
        return stars, np.minimum(metals, self.highest_metallicity * stars)

    def _merge_stars(
        self, rng: np.random.Generator, mass: np.ndarray, surroundings: Surroundings
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for stars that formed in other haloes and merged in, by the step of birth."""
        age, count = STEPS.age, mass.shape[1]
        size = mass / self.merged_mass
        richness = size / (1 + size)
        brought = np.maximum(gains(mass), 0) * richness * raised(1 + size, self.merged_slope)
        brought *= STEPS.scale_factor**self.merged_evolution
        # What fell in lately has not had time to sink to the centre.
        last_merger = np.minimum(surroundings.infall_age, TODAY)
        brought *= np.clip(2.5 * (last_merger / age - 1.1), 0, 1)
        brought *= self.merged_efficiency * _scatter(rng, count, self.merged_scatter)
        # Each arrival's stars were born before it, along one rising and falling curve.
        births = (age / self.merged_peak_age) ** 2 * np.exp(-2 * age / self.merged_peak_age)
        births *= STEPS.duration
        brought /= fading_sum(births)
        lumps = np.exp(0.6 * self.burst_scatter * rng.standard_normal(mass.shape, np.float32))
        stars = births * lumps * fading_sum(brought[::-1])[::-1]
        metals = births * lumps * fading_sum((brought * raised(richness, 0.3))[::-1])[::-1]
        return stars, metals * (self.merged_metallicity * 1.5 * age / (age + 1.5))


def _scatter(rng: np.random.Generator, count: int, sigma: float) -> np.ndarray:
    return np.exp(sigma * rng.standard_normal(count, np.float32))
