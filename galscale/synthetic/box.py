"""The synthetic box as a `Source`."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from galscale.columns import joined
from galscale.errors import GalscaleError
from galscale.schema import DEFAULT_MIN_MASS
from galscale.source import Branches, Part, Request, Size, Source, SourceInfo, Tracers
from galscale.synthetic.assembly import build_tile
from galscale.synthetic.epochs import GRID, Epochs
from galscale.synthetic.field import DensityField
from galscale.synthetic.population import Tile, number_density
from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS

# Raise this whenever the same arguments would give other haloes, so that no run resumes across it.
_MODEL_VERSION = 2
_SMALLEST_BOX = 12.0  # Mpc
_LARGEST_TILE = 50.0  # Mpc
_HALOES_PER_TILE = 2000  # enough for a cluster of 1e15 Msun and its satellites
_TRACERS_PER_HALO = 20  # beyond this, tracers set the size of a part
_IDS_PER_TILE = 2**26


class SyntheticBox(Source):
    """A periodic box with exactly `count` haloes whose peak mass is at least `min_mass`.

    `resolution` is the mass of the smallest subhalo found (20 particles). With 100 `snapshots`
    the outputs are TNG's; any other number is spaced evenly in ln a from z = 12 to 0.
    """

    def __init__(
        self,
        count: int,
        seed: int = 0,
        *,
        min_mass: float = DEFAULT_MIN_MASS,
        resolution: float = 1e10,
        snapshots: int = 100,
    ) -> None:
        _check("count", count, Integral, 1, 1e11)
        _check("seed", seed, Integral, 0, 2**64 - 1)
        _check("min_mass", min_mass, Real, 0, 1e14)
        _check("resolution", resolution, Real, 1e9, 1e12)
        _check("snapshots", snapshots, Integral, 2, 1000)
        self.count, self.seed, self.snapshots = int(count), int(seed), int(snapshots)
        self.min_mass, self.resolution = float(min_mass), float(resolution)
        self._cut = max(self.min_mass, self.resolution)
        volume = self.count / number_density(self._cut, self.resolution)
        size = max(volume ** (1 / 3), _SMALLEST_BOX)
        self._tiles_per_side = max(
            round((self.count / _HALOES_PER_TILE) ** (1 / 3)), int(np.ceil(size / _LARGEST_TILE))
        )
        self._tile_side = size / self._tiles_per_side
        self._size = size
        scale_factors = (
            TNG_SCALE_FACTORS if snapshots == 100 else np.geomspace(1 / 13, 1, snapshots)
        )
        self.info = SourceInfo(
            format="synthetic",
            cosmology=PLANCK_2015,
            scale_factors=tuple(scale_factors.tolist()),
            box_size=size,
            gravity_only=False,
            mass_definition="subfind",
            satellite_definition="fof",
            grid=GRID,
            synthetic=True,
        )

    def identity(self) -> dict[str, Any]:
        names = "count", "seed", "min_mass", "resolution", "snapshots"
        return {"model_version": _MODEL_VERSION} | {name: getattr(self, name) for name in names}

    def size(self, min_mass: float) -> Size:
        tracers = number_density(self.resolution, self.resolution) * self._size**3
        return Size(int(max(tracers, self.count) * self.snapshots / 2), self.count)

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Ranges of tile numbers. A part is never less than a tile, of about 2,000 haloes."""
        tiles = self._tiles_per_side**3
        tracers = number_density(self.resolution, self.resolution) * self._tile_side**3
        load = max(self.count / tiles, tracers / _TRACERS_PER_HALO)
        step = max(round(block_size / load), 1)
        return [(start, min(start + step, tiles)) for start in range(0, tiles, step)]

    def read(self, part: tuple[int, int], request: Request) -> Part:
        field = DensityField.draw(self._generator(0), self._size)
        epochs = Epochs.at(self.info.scale_factors)
        pieces = [
            build_tile(
                self._generator(1 + number),
                field,
                self._tile(number),
                epochs,
                snapshots=request.snapshots,
                first_id=number * _IDS_PER_TILE,
            )
            for number in range(*part)
        ]
        tracers = {
            snapshot: Tracers(**_join([piece.tracers[snapshot] for piece in pieces]))
            for snapshot in request.snapshots
        }
        return Part(Branches(**_join([piece.branches for piece in pieces])), tracers)

    def _generator(self, stream: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(stream,))
        return np.random.Generator(np.random.SFC64(sequence))

    def _tile(self, number: int) -> Tile:
        # Tiles are equal volumes of the early universe, so they hold equal numbers of haloes.
        tiles = self._tiles_per_side**3
        quota = self.count * (number + 1) // tiles - self.count * number // tiles
        corner = np.array(np.unravel_index(number, (self._tiles_per_side,) * 3)) * self._tile_side
        return Tile(corner, self._tile_side, quota, self._cut, self.resolution)


def _join(pieces: list[Any]) -> dict[str, Any]:
    return joined([{n: v for n, v in vars(p).items() if isinstance(v, np.ndarray)} for p in pieces])


def _check(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        expected = "a whole number" if kind is Integral else "a mass in Msun"
        raise GalscaleError(
            f"The synthetic box's {name} is {value!r}; "
            f"expected {expected} from {low:g} to {high:g}."
        )
