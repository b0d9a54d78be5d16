"""Weighted sums over time bins, laid out for the kernels: plain, and under each galaxy's dust."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.lanes import LANES, WIDE_LANES

# Smaller values, once weighted, would be subnormal, which some processors handle very slowly.
_NEGLIGIBLE = 1e-28
# Terms are summed and dimmed this many at a time, so that they stay in cache.
_TERMS_AT_ONCE = 2**17
_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Histories:
    """Galaxies as the kernels take them: see `kernel_input`."""

    sfr: np.ndarray
    metallicity: np.ndarray
    depths: np.ndarray
    """(halo, 2): V-band optical depths of diffuse dust and birth clouds; no columns if unused."""
    first_row: int = 0
    """For messages."""

    def part(self, rows: slice, first_bin: int = 0) -> "Histories":
        sfr, metallicity = (kernel_input(a[rows, first_bin:]) for a in (self.sfr, self.metallicity))
        return Histories(sfr, metallicity, self.depths[rows], self.first_row + rows.start)


def kernel_input(array: np.ndarray) -> np.ndarray:
    """Contiguous, read-only float32: numba would compile again for every other kind of array."""
    view = np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Unset float32 that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + _CACHE_LINE // 4, np.float32)
    return spare[-spare.ctypes.data % _CACHE_LINE // 4 :][:size].reshape(shape)


class BinSum:
    """Quantities that are linear in a history."""

    def __init__(self, metallicities: np.ndarray, per_unit_rate: np.ndarray) -> None:
        """`per_unit_rate` (time, metallicity, quantity) is what 1 Msun/yr in a bin leaves."""
        self.bins, nodes, self.quantities = per_unit_rate.shape
        # The kernels check no index.
        if nodes != len(metallicities) or nodes < 2:
            raise GalscaleError(
                f"per_unit_rate has shape {per_unit_rate.shape}; expected {len(metallicities)} "
                "metallicities, and two or more. Make the table with build_table."
            )
        self.metallicities = metallicities.astype(np.float32)
        table = per_unit_rate.astype(np.float32)
        table[np.abs(table) < _NEGLIGIBLE] = 0
        self.width = LANES if self.quantities <= LANES else max(self.quantities, WIDE_LANES)
        table = np.pad(table, [(0, 0), (0, 0), (0, self.width - self.quantities)])
        if self.width > LANES:
            starts = np.minimum(np.arange(0, self.width, WIDE_LANES), self.width - WIDE_LANES)
            table = np.stack([table[..., start : start + WIDE_LANES] for start in starts])
        self._hold(table)

    def _hold(self, table: np.ndarray) -> None:
        self.table = _aligned(table.shape)
        self.table[...] = table

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(self.table)  # alignment does not survive the journey to a worker

    def padded(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        from galscale.light.kernel import TILE, sum_bins, sum_bins_wide  # numba is slow to import

        sfr, metallicity = histories.sfr, histories.metallicity
        totals, clipped = _aligned((len(sfr), self.width)), np.zeros(len(sfr), bool)
        kernel = sum_bins if self.width == LANES else sum_bins_wide
        if kernel is sum_bins:
            totals[...] = 0
        unusable = kernel(
            sfr.ravel(),
            metallicity.ravel(),
            kernel_input(self.metallicities),
            kernel_input(self.table),
            totals,
            clipped,
            np.empty((3, TILE * self.bins), np.float32),
        )
        if unusable >= 0:
            row, time = divmod(unusable, self.bins)
            raise GalscaleError(
                f"row {histories.first_row + row}, bin {time} has sfr_history {sfr[row, time]:g} "
                f"and metallicity_history {metallicity[row, time]:g}; expected a finite rate of 0 "
                "or more, and a metallicity wherever stars form. Set the rate to 0 in bins "
                "without stars."
            )
        return totals, clipped

    def __call__(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """The totals (halo, quantity), and whether each galaxy's metallicity was clipped."""
        totals, clipped = self.padded(histories)
        return totals[:, : self.quantities], clipped


@dataclass(frozen=True, eq=False)
class Terms:
    """The light of old or of young stars, in parts that dust dims each by one factor."""

    light: BinSum
    """Over the last bins only, if the others hold no such stars."""
    curves: np.ndarray
    """(2, term): optical depth per unit of V-band depth, of diffuse dust and of birth clouds."""
    targets: np.ndarray
    """For each run of LANES terms, the first of the quantities that they add to."""


@dataclass(frozen=True, eq=False)
class DustySum:
    """Like a `BinSum`, under optical depths that differ from galaxy to galaxy."""

    parts: tuple[Terms, ...]
    """The first spans every bin."""
    quantities: int

    def __call__(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        from galscale.light.kernel import add_attenuated

        count, bins = histories.sfr.shape
        totals = np.zeros((count, self.quantities + -self.quantities % LANES), np.float32)
        clipped = np.zeros(count, bool)
        step = max(_TERMS_AT_ONCE // self.parts[0].light.width, 256)
        curves = [
            kernel_input(
                np.pad(part.curves, [(0, 0), (0, part.light.width - part.light.quantities)])
            )
            for part in self.parts
        ]
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            for part, curve in zip(self.parts, curves, strict=True):
                some = histories.part(rows, bins - part.light.bins)
                terms, off_grid = part.light.padded(some)
                add_attenuated(terms, curve, some.depths, part.targets, totals[rows])
                clipped[rows] |= off_grid
            # Terms have either sign, so rounding can take an extinguished band below 0.
            np.maximum(totals[rows], 0, out=totals[rows])
        return totals[:, : self.quantities], clipped
