"""Haloes that fall into a group: when, on what orbit, and how they are stripped and destroyed."""

from dataclasses import dataclass

import numpy as np

from galscale.synthetic import accretion
from galscale.synthetic.epochs import STEPS, Epochs, convert, raised
from galscale.synthetic.field import directions
from galscale.synthetic.spectrum import GRAVITY, group_radius, lagrangian_radius

# A group has taken in _ABUNDANCE × (m / M)^-_SLOPE haloes above mass m, at all levels.
_ABUNDANCE = 0.25
_SLOPE = 0.91
_LARGEST_RATIO = 0.4
_CROSSING_TIME = 0.15  # R / V of a group, over the age of the universe
_RADIANS_PER_CROSSING = 1.5


@dataclass(frozen=True)
class Satellites:
    """The last axis of every field runs over satellites. Ages are in Gyr."""

    host: np.ndarray
    peak_mass: np.ndarray
    stall_age: np.ndarray
    """When growth ends: before infall, through tides or in a smaller group."""
    infall_age: np.ndarray
    infall_scale_factor: np.ndarray
    infall_growth: np.ndarray
    infall_host_mass: np.ndarray
    start_distance: np.ndarray
    """Comoving Mpc from the central, in the early universe."""
    end_age: np.ndarray
    """When it merges with the central or is disrupted. This may lie in the future."""
    fragility: np.ndarray
    apocentre: np.ndarray
    """Over the radius at infall. The widest orbits leave the group again."""
    circularity: np.ndarray
    energy: np.ndarray
    major_axis: np.ndarray
    minor_axis: np.ndarray

    def __len__(self) -> int:
        return len(self.host)

    def take(self, rows: np.ndarray) -> "Satellites":
        return Satellites(
            **{name: values.take(rows, axis=-1) for name, values in vars(self).items()}
        )

    def _crossings(self, epochs: Epochs) -> np.ndarray:
        return np.maximum(epochs.age / self.infall_age - 1, 0) / _CROSSING_TIME

    def bound_share(self, epochs: Epochs) -> np.ndarray:
        """The share of the peak mass that a halo finder would assign to each."""
        crossings = self._crossings(epochs)
        stalled = np.maximum(epochs.age / self.stall_age - 1, 0)
        # Against the dense background at pericentre, finders miss the outskirts for a while.
        hidden = 0.5 * (1 - self.circularity) * np.sin(_RADIANS_PER_CROSSING * crossings) ** 2
        exposure = 1.8 * crossings**2 / (crossings + 4) + stalled
        return (1 - hidden) / (1 + self.fragility * exposure)

    def track(self, epochs: Epochs) -> tuple[np.ndarray, np.ndarray]:
        """Comoving Mpc from the central, along the major and the minor axis."""
        crossings = self._crossings(epochs)
        # Before infall, a shell in spherical collapse; after it, a shrinking ellipse.
        collapse = raised(1 - 0.933 * np.minimum(epochs.growth / self.infall_growth, 1), 0.56)
        wide = self.apocentre / (1 + 0.04 * crossings)
        settled = wide + (1 - wide) * np.exp(-crossings)
        life_left = (self.end_age - epochs.age) / (self.end_age - self.infall_age)
        sinking = np.sqrt(np.clip(life_left, 0, 1))
        expansion = np.minimum(self.infall_scale_factor / epochs.scale_factor, 1)
        size = self.start_distance * collapse * settled * sinking * expansion
        angle = _RADIANS_PER_CROSSING * crossings
        return size * np.cos(angle), size * self.circularity * np.sin(angle)

    def offset(self, epochs: Epochs) -> np.ndarray:
        """Comoving Mpc from the central, as (3, time, satellite)."""
        major, minor = self.track(epochs)
        return self.major_axis[:, None] * major + self.minor_axis[:, None] * minor

    def inside(self, epochs: Epochs, host_mass: np.ndarray) -> np.ndarray:
        """Whether each is a member of its host's group."""
        major, minor = self.track(epochs)
        edge = group_radius(np.maximum(host_mass, self.infall_host_mass))
        return (epochs.age >= self.infall_age) & (major**2 + minor**2 <= edge**2)

    def speed(self, epochs: Epochs, host_mass: np.ndarray) -> np.ndarray:
        """Peculiar km/s relative to the group."""
        mass = np.maximum(host_mass, self.infall_host_mass)
        a = np.maximum(epochs.scale_factor, self.infall_scale_factor)
        circular = np.sqrt(GRAVITY * mass / (group_radius(mass) * a))
        progress = np.minimum(epochs.growth / self.infall_growth, 1)
        approach = 0.45 * np.sqrt(progress) + 0.55 * (progress**2) ** 2
        crossings = self._crossings(epochs)
        plunge = (1.2 - self.circularity) * np.sin(_RADIANS_PER_CROSSING * crossings) ** 2
        orbit = 0.6 + 0.4 * np.exp(-crossings) + 0.8 * plunge
        return 1.3 * self.energy * circular * approach * orbit

    def heading(self, epochs: Epochs) -> np.ndarray:
        """Unit vectors (3, satellite) along the motion at the last epoch."""
        # The lead in angle makes the motion at infall mostly inward.
        angle = _RADIANS_PER_CROSSING * self._crossings(epochs)[-1] + 0.5
        along = self.minor_axis * self.circularity * np.cos(angle) - self.major_axis * np.sin(angle)
        return along / np.linalg.norm(along, axis=0)


def _choose_carriers(rng: np.random.Generator, host: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """For each satellite, the heavier one with which it arrives, or else itself."""
    own = np.arange(len(host))
    running = np.concatenate([[0], np.cumsum(mass, dtype=float)])
    first = np.searchsorted(host, host)
    last = np.searchsorted(host, host, side="right") - 1
    # Siblings are picked in proportion to their mass.
    picked = np.searchsorted(running, rng.uniform(running[first], running[last + 1])) - 1
    picked = np.clip(picked, first, last)
    joins = rng.random(len(host)) < 0.7 - 2 * mass / mass[picked]
    return np.where(joins & ~joins[picked], picked, own)


def draw_satellites(
    rng: np.random.Generator, host_mass: np.ndarray, clocks: np.ndarray, lightest: float
) -> Satellites:
    """All that ever fell in above a peak mass. The first hosts have `clocks`; others are smooth."""
    fewest = _LARGEST_RATIO**-_SLOPE
    most = np.maximum((lightest / host_mass) ** -_SLOPE, fewest)
    host = np.repeat(np.arange(len(host_mass)), rng.poisson(_ABUNDANCE * (most - fewest)))
    count, final = len(host), host_mass[host]

    def uniform(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        return low + (high - low) * rng.random(count, np.float32)

    def scatter(sigma: float) -> np.ndarray:
        return np.exp(sigma * rng.standard_normal(count, np.float32))

    peak = final * uniform(fewest, most[host]) ** (-1 / _SLOPE)
    # Each unit of the host's mass is as likely to bring a satellite, so they come with its jumps.
    infall_host = uniform(peak / _LARGEST_RATIO, final)
    carrier = _choose_carriers(rng, host, peak)
    carried = carrier != np.arange(count)
    infall_host = infall_host[carrier]
    reading = accretion.clock_at(infall_host, final)
    age = convert(1 / (1 + reading), STEPS.growth, STEPS.age)
    clocked = host < clocks.shape[1]
    age[clocked] = accretion.age_at(clocks, host[clocked], reading[clocked])

    ratio = infall_host / peak
    circularity = uniform(0.1, 0.7)
    friction = 0.35 * ratio**1.3 / np.log1p(ratio) * np.exp(1.9 * circularity)
    crossings = 1 / (1 / friction + 1 / (6.5 * scatter(0.7)))
    # Companions start within their carrier's own patch of the early universe.
    patch = carried * uniform(0.4, 1.0) * np.cbrt(peak[carrier] / infall_host)
    major = directions(rng, count)[:, carrier] + patch * directions(rng, count)
    major /= np.linalg.norm(major, axis=0)
    minor = np.cross(major, directions(rng, count), axis=0)
    return Satellites(
        host=host,
        peak_mass=peak,
        stall_age=age / (1 + (0.02 * np.log(ratio) + 0.25 * carried) * scatter(0.8)),
        infall_age=age,
        infall_scale_factor=convert(age, STEPS.age, STEPS.scale_factor),
        infall_growth=convert(age, STEPS.age, STEPS.growth),
        infall_host_mass=infall_host,
        start_distance=lagrangian_radius(infall_host),
        end_age=age * (1 + _CROSSING_TIME * crossings),
        fragility=0.85 * (1.4 - circularity) * scatter(0.7),
        apocentre=1.3 * scatter(0.45),
        circularity=circularity,
        energy=scatter(0.22),
        major_axis=major,
        minor_axis=minor / np.linalg.norm(minor, axis=0),
    )
