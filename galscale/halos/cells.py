"""Coarse cells of a periodic box: the order of haloes on disk, and where tracers are looked for."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import distinct

CURVE_BITS = 30
_REGIONS_PER_SIDE = 16


def _cell_indices(position: np.ndarray, box_size: float, per_side: int) -> np.ndarray:
    indices = np.floor(np.multiply(position, per_side / box_size, dtype=float)).astype(np.int32)
    inside = 0 <= indices.min(initial=0) <= indices.max(initial=0) < per_side
    return indices if inside else indices % per_side  # dividing is the slow part


def curve_key(position: np.ndarray, box_size: float) -> np.ndarray:
    """The place of each position along a Morton curve, below 2^CURVE_BITS."""
    bits = np.arange(CURVE_BITS // 3)
    spread = ((np.arange(2 ** len(bits))[:, None] >> bits & 1) << 3 * bits).sum(axis=1)
    return spread[_cell_indices(position, box_size, len(spread))] @ np.array([4, 2, 1])


@dataclass(frozen=True)
class CoarseGrid:
    """Cells no narrower than `reach`, so that all within reach of a point is in 27 of them."""

    box_size: float
    reach: float

    @property
    def per_side(self) -> int:
        return min(int(self.box_size / (self.reach * 1.001)), 256)

    @property
    def size(self) -> int:
        return self.per_side**3

    def cell(self, position: np.ndarray) -> np.ndarray:
        x, y, z = _cell_indices(position, self.box_size, self.per_side).T
        return ((x * self.per_side + y) * self.per_side + z).astype(np.int64)

    def regions(self, cells: np.ndarray) -> np.ndarray:
        """A coarse map of the box, as packed bits, that marks where any of the cells lie."""
        indices = np.unravel_index(cells, (self.per_side,) * 3)
        marked = np.zeros((_REGIONS_PER_SIDE,) * 3, bool)
        marked[tuple(index * _REGIONS_PER_SIDE // self.per_side for index in indices)] = True
        return np.packbits(marked)

    def around(self, cells: np.ndarray) -> np.ndarray:
        """The cells and all that touch them, ascending."""
        cells = distinct(cells)
        for stride in (1, self.per_side, self.per_side**2):
            index = cells // stride % self.per_side
            moves = [((index + step) % self.per_side - index) * stride for step in (-1, 0, 1)]
            cells = distinct(cells + np.array(moves))
        return cells
