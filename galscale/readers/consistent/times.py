"""Finding the snapshots of Consistent-Trees files, which have no table of them."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.options import ReadOptions
from galscale.readers.scale_factors import MAX_SNAPSHOTS
from galscale.timegrid import TimeGrid

log = logging.getLogger("galscale")

_LATEST_SCALE = 100
_FEWEST_ROWS = 2**18
_ROWS_BEFORE_NOTICE = 10**7


@dataclass(frozen=True)
class Times:
    scales: np.ndarray
    """float32, ascending. A few branches may start earlier, before the first time bin ends."""
    numbers: tuple[int, ...] | None
    """The files' own, if they have them."""

    @classmethod
    def find(cls, batches: Iterable[tuple[Path, Columns]]) -> "Times":
        """Read until snapshot 0 turns up, or one before the first time bin's end, or all is read.

        Branches have no gaps, so every later snapshot has then been seen as well.
        """
        early_enough = TimeGrid.standard().scale_factors[1]
        pairs, count, numbered = np.empty(0, np.complex64), 0, False
        for path, rows in batches:
            scale, numbered = rows["scale"], "snap_idx" in rows
            number = rows["snap_idx"] if numbered else np.ones_like(scale)
            for name, valid in (
                ("scale", (scale > 0) & (scale <= _LATEST_SCALE)),
                ("snap_idx", (number >= 0) & (number < 2**24)),
            ):
                if not valid.all():
                    raise _damaged(path, f"{name} is {rows[name][~valid][0]:g} in one row")
            pairs = np.union1d(pairs, scale + np.complex64(1j) * number)
            if len(pairs) > MAX_SNAPSHOTS:
                raise _damaged(path, f"it has more than {MAX_SNAPSHOTS:,} scale factors")
            clash = (np.diff(pairs.real) == 0) | (np.diff(pairs.imag) <= 0)
            if numbered and clash.any():
                first, second = pairs[clash.argmax() :][:2]
                raise _damaged(
                    path,
                    f"snapshot {first.imag:g} is at scale factor {first.real:g}, and snapshot "
                    f"{second.imag:g} at {second.real:g}",
                )
            if count < _ROWS_BEFORE_NOTICE <= (count := count + len(scale)):
                log.info("Searching the trees for their earliest snapshot.")
            if count >= _FEWEST_ROWS and (pairs[0].imag == 0 or pairs[0].real <= early_enough):
                break
        return cls(pairs.real.copy(), tuple(map(int, pairs.imag)) if numbered else None)

    def last(self, options: ReadOptions) -> int:
        """The place among `scales` at which the histories end."""
        if options.snapshot is None:
            return len(self.scales) - 1
        if self.numbers is None:
            raise GalscaleError("The trees have no Snap_idx or Snap_num. Leave out --snapshot.")
        number = options.last_snapshot(self.numbers[0], self.numbers[-1])
        if number not in self.numbers:
            raise GalscaleError(f"--snapshot is {number}; expected one of {self.numbers[1:]}.")
        return self.numbers.index(number)

    def places(self, scale: np.ndarray, name: str) -> np.ndarray:
        """The place of each scale factor among `scales`, or -1 if it is before them all."""
        places = np.searchsorted(self.scales, scale, side="right") - 1
        unknown = np.where(places < 0, scale <= 0, self.scales[places] != scale)
        if unknown.any():
            raise _damaged(name, f"no other tree has the scale factor {scale[unknown][0]:g}")
        return places.astype(np.int16)


def _damaged(name: Path | str, what: str) -> GalscaleError:
    return GalscaleError(
        f"{name} is damaged or from another run: {what}. Give the files of one run, as "
        "Consistent-Trees wrote them."
    )
