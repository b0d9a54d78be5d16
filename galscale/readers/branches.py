"""Following main branches in bulk: one array operation per snapshot, for all trees at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError


@dataclass(frozen=True)
class Forest:
    """Whole trees as rows: each row's snapshot, and the row of its main progenitor or -1."""

    name: str
    snapshot: np.ndarray
    progenitor: np.ndarray
    snapshot_count: int

    def __post_init__(self) -> None:
        if ((self.snapshot < 0) | (self.snapshot >= self.snapshot_count)).any():
            raise GalscaleError(
                f"{self.name} is damaged: a snapshot number is not in 0 to "
                f"{self.snapshot_count - 1}."
            )
        linked = np.flatnonzero(self.progenitor >= 0)
        # Strictly earlier progenitors also rule out cycles.
        if (self.snapshot[self.progenitor[linked]] >= self.snapshot[linked]).any():
            raise GalscaleError(
                f"{self.name} is damaged: a progenitor is not earlier than its descendant."
            )

    def _steps(self, roots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        branches, rows = np.arange(len(roots)), roots
        while len(rows):
            yield branches, rows
            rows = self.progenitor[rows]
            branches, rows = branches[rows >= 0], rows[rows >= 0]

    def peak(self, roots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The largest of `values` along each root's main branch."""
        peak = values[roots]
        for branches, rows in self._steps(roots):
            peak[branches] = np.fmax(peak[branches], values[rows])
        return peak

    def rows(self, roots: np.ndarray) -> np.ndarray:
        """The row of each root's main branch at each snapshot, or -1: (root, snapshot)."""
        table = np.full((len(roots), self.snapshot_count), -1, np.int32)
        for branches, rows in self._steps(roots):
            table[branches, self.snapshot[rows]] = rows
        return table


def along(values: np.ndarray, rows: np.ndarray, absent: float = np.nan) -> np.ndarray:
    """`values` at the rows of `Forest.rows`."""
    history = values.take(rows, axis=0)
    history[rows < 0] = absent
    return history
