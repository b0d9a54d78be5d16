"""Where groups are. One sum of plane waves fills the box, so tiles join without seams."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from galscale.synthetic import spectrum
from galscale.synthetic.epochs import Epochs

_WAVES = 320
_CELL = 1.5  # Mpc
_SMOOTHING = 1.0  # Mpc; on smaller scales the Zel'dovich approximation would blur the web
_NEIGHBOUR_MASS = 2e12  # lighter groups seldom enclose or disturb another


@dataclass(frozen=True)
class Sites:
    """Groups move from `origin` (3, group) along `displacement`, as the growth factor does."""

    origin: np.ndarray
    displacement: np.ndarray
    density: np.ndarray
    """The linear density at the origin, in standard deviations."""
    tide: np.ndarray
    """From 0 in isolation to 1 at the edge of a heavier group."""

    def take(self, rows: np.ndarray) -> "Sites":
        return Sites(**{name: values.take(rows, axis=-1) for name, values in vars(self).items()})

    def position(self, epochs: Epochs) -> np.ndarray:
        """(3, time, group)."""
        return self.origin[:, None] + self.displacement[:, None] * epochs.growth


@dataclass(frozen=True)
class DensityField:
    wavevectors: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, box_size: float) -> "DensityField":
        fundamental = 2 * np.pi / box_size
        edges = np.geomspace(max(0.9 * fundamental, 0.008), 1.6 / _SMOOTHING, _WAVES + 1)
        wavenumber = np.sqrt(edges[1:] * edges[:-1])
        # Whole numbers of waves across the box make the field periodic.
        harmonics = np.rint(directions(rng, _WAVES) * (wavenumber / fundamental))
        variance = spectrum.power(wavenumber) * np.diff(np.log(edges))
        amplitudes = np.sqrt(2 * variance) * np.exp(-((wavenumber * _SMOOTHING) ** 2) / 2)
        return cls(harmonics * fundamental, amplitudes * np.exp(2j * np.pi * rng.random(_WAVES)))

    def _on_grid(self, axes: np.ndarray) -> np.ndarray:
        """The density and three displacements, as (4, x, y, z)."""
        x, y, z = np.exp(1j * axes[:, :, None] * self.wavevectors[:, None])
        pull = 1j * self.wavevectors / (self.wavevectors**2).sum(0)
        rows = self.amplitudes * np.vstack([np.ones(_WAVES), pull])[:, None] * x
        plane = (y[:, None] * z).reshape(-1, _WAVES).conj()
        # Seen as pairs of reals, one product gives the real part of the sum over waves.
        values = rows.reshape(-1, _WAVES).view(float) @ plane.view(float).T
        return values.astype(np.float32).reshape(4, len(x), len(y), len(z))

    def place(
        self, rng: np.random.Generator, mass: np.ndarray, corner: np.ndarray, side: float
    ) -> Sites:
        """Sites in one cubic tile, with heavier groups in denser places."""
        cells = int(np.ceil(side / _CELL))
        centres = (np.arange(cells) + 0.5) * (side / cells)
        density, *flow = self._on_grid(corner[:, None] + centres)
        bias = np.minimum(1.1 * (spectrum.peak_height(mass) - 0.65), 1.8)
        height = bias + rng.standard_normal(len(mass))
        rank = np.minimum((ndtr(height) * density.size).astype(int), density.size - 1)
        cell = np.unravel_index(np.argsort(density, axis=None, kind="stable")[rank], density.shape)
        place = np.array(cell) + rng.random((3, len(mass)))
        origin = corner[:, None] + place * (side / cells)
        moved = np.array([map_coordinates(f, place - 0.5, order=1, mode="nearest") for f in flow])
        push, tide = _make_room(origin + moved, mass)
        return Sites(*(v.astype(np.float32) for v in (origin, moved + push, height, tide)))


def _make_room(position: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shifts that take groups out of heavier ones, and the tides that they then feel."""
    heavy = np.flatnonzero(mass > _NEIGHBOUR_MASS)
    if not len(heavy):
        return np.zeros_like(position), np.zeros_like(mass)
    reach = cdist(position.T, position.T[heavy]) / spectrum.group_radius(mass[heavy])
    reach[mass[:, None] >= mass[heavy]] = np.inf
    closest = reach.min(1)
    stretch = np.cbrt(1 + closest**-3.0) - 1
    return (position - position[:, heavy[reach.argmin(1)]]) * stretch, (1 + closest**3) ** -0.5


def directions(rng: np.random.Generator, count: int) -> np.ndarray:
    """Isotropic unit vectors (3, count)."""
    vectors = rng.standard_normal((3, count), np.float32)
    return vectors / np.linalg.norm(vectors, axis=0)
