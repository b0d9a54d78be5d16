"""True mass histories.

In excursion-set theory a halo loses mass, going back in time, at a pace that is nearly constant
in 1 / (growth factor). Each halo has a `clock` that measures this, and runs unevenly: smooth
accretion wanders, and mergers are jumps.
"""

import numpy as np

from galscale.synthetic.epochs import STEPS, fading_sum, gains, raised
from galscale.synthetic.spectrum import lagrangian_radius
from galscale.timegrid import PLANCK_2015

_MASS_SLOPE = 0.09  # of the specific accretion rate
_MERGERS_PER_TICK = 1.9
_MERGER_SIZE = 0.2  # the mean jump in ln(mass)
_SMOOTH_SHARE = 1 - _MERGERS_PER_TICK * _MERGER_SIZE
_SMOOTH_SCATTER = 0.65


def _pace(final_mass: np.ndarray) -> np.ndarray:
    return 1.14 * _MASS_SLOPE * raised(final_mass / 1e12, _MASS_SLOPE)


def mass_at(clock: np.ndarray, final_mass: np.ndarray) -> np.ndarray:
    return final_mass * raised(1 + _pace(final_mass) * clock, -1 / _MASS_SLOPE)


def clock_at(mass: np.ndarray, final_mass: np.ndarray) -> np.ndarray:
    return ((final_mass / mass) ** _MASS_SLOPE - 1) / _pace(final_mass)


def draw_clocks(rng: np.random.Generator, stall_age: np.ndarray, tide: np.ndarray) -> np.ndarray:
    """Clocks (step, halo), which run down to 0 at the age when each halo stops growing."""
    count = len(stall_age)
    ticks = -gains(1 / STEPS.growth)[1:]
    wander = STEPS.noise(rng, count, 0.25 * STEPS.age)[1:]
    smooth = _SMOOTH_SHARE * ticks * np.exp(_SMOOTH_SCATTER * wander - _SMOOTH_SCATTER**2 / 2)
    # One uniform draw decides both whether a step has a merger and its exponential size.
    mergers = _MERGERS_PER_TICK * ticks
    luck = np.log(np.minimum(mergers, 1) / (1 - rng.random(smooth.shape, np.float32)))
    advance = smooth + _MERGER_SIZE * np.maximum(mergers, 1) * np.maximum(luck, 0)
    advance *= np.clip((stall_age - STEPS.age[:-1]) / STEPS.duration[1:], 0, 1)
    # Next to a heavy group, late infall goes to the neighbour instead.
    advance *= 1 - tide * STEPS.growth[1:]
    clocks = np.zeros((len(STEPS), count), np.float32)
    clocks[:-1] = fading_sum(advance[::-1])[::-1]
    return clocks


def age_at(clocks: np.ndarray, halo: np.ndarray, reading: np.ndarray) -> np.ndarray:
    """When the clocks of these haloes passed these readings."""
    # Laid end to end with offsets, all the clocks make one ascending table.
    spacing = 2.0 * clocks.max(initial=1)
    table = (np.arange(clocks.shape[1])[:, None] * spacing - clocks.T.astype(float)).ravel()
    wanted = halo * spacing - np.clip(reading, 1e-6, clocks[0, halo] - 1e-3).astype(float)
    after = np.searchsorted(table, wanted)
    early = (table[after] - wanted) / (table[after] - table[after - 1])
    step = after % len(STEPS)
    return (STEPS.age[step, 0] - early * STEPS.duration[step, 0]).astype(np.float32)


def half_mass_radius(mass: np.ndarray) -> np.ndarray:
    """Physical Mpc. Haloes grow inside out: matter stays near the radius at which it arrived."""
    a = STEPS.scale_factor
    matter_share = 1 / (1 + a**3 * (1 / PLANCK_2015.omega_matter - 1))
    arrival = lagrangian_radius(mass) * (a * matter_share**0.18)
    return 0.143 * fading_sum(arrival * gains(mass)) / mass


def substructure_share(mass: np.ndarray) -> np.ndarray:
    """The share of a group's mass in subhaloes of any size: what came lately, and is not mixed."""
    return 0.55 * fading_sum(gains(mass), np.exp(-STEPS.duration / (0.3 * STEPS.age))) / mass
