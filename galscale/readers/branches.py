"""Following main branches in bulk: one array operation per snapshot, for all trees at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.source import Branches, Part, Request, Tracers

ROWS_PER_HALO = 48
"""Roughly the tree rows for each subhalo of the last snapshot."""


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

    @cached_property
    def by_snapshot(self) -> list[np.ndarray]:
        """The rows of each snapshot."""
        order = np.argsort(self.snapshot.astype(np.int16), kind="stable")
        counts = np.bincount(self.snapshot, minlength=self.snapshot_count)
        return np.split(order, np.cumsum(counts)[:-1])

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


def link_rows(columns: Columns, lowest: dict[str, int], lengths: np.ndarray, name: object) -> None:
    """Turn links within each tree, with their `lowest` values, into rows of trees end to end."""
    offsets, sizes = np.repeat([np.cumsum(lengths) - lengths, lengths], lengths, axis=1)
    for link, low in lowest.items():
        if ((columns[link] >= sizes) | (columns[link] < low)).any():
            raise GalscaleError(f"{name} is damaged: a {link} leaves its tree. Copy it again.")
        columns[link] = np.where(columns[link] < 0, -1, columns[link] + offsets)


def along(values: np.ndarray, rows: np.ndarray, absent: float = np.nan) -> np.ndarray:
    """`values` at the rows of `Forest.rows`."""
    history = values.take(rows, axis=0)
    history[rows < 0] = absent
    return history


@dataclass(frozen=True)
class Subhaloes:
    """The rows of a `Forest` whose trees hold whole friends-of-friends groups; float32."""

    id: np.ndarray
    """int64, unique within a snapshot."""
    central: np.ndarray
    """The row of the central of its group."""
    mass: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    vmax: np.ndarray | None
    half_mass_radius: np.ndarray | None

    @classmethod
    def of(cls, ids: np.ndarray, central: np.ndarray, columns: Columns) -> "Subhaloes":
        names = ("mass", "position", "velocity", "vmax", "radius")
        return cls(ids, central, *(columns[name] for name in names))


def main_branches(
    forest: Forest,
    subhaloes: Subhaloes,
    groups: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    last: int,
    request: Request,
) -> Part:
    """The branches of the subhaloes at snapshot `last`, and the tracers.

    `groups` gives the mass and the peculiar velocity of the group of rows (host, snapshot), and
    NaN for row -1.
    """
    final = forest.by_snapshot[last]
    roots = final[forest.peak(final, subhaloes.mass) >= request.min_mass]
    centrals = subhaloes.central[roots]
    hosts, host_of = np.unique(centrals, return_inverse=True)
    rows, host_rows = (forest.rows(each)[:, : last + 1] for each in (roots, hosts))
    host_mass, host_velocity = groups(host_rows)
    group, host_group = (along(subhaloes.central, each, -1) for each in (rows, host_rows))
    motion = along(subhaloes.velocity, rows) - host_velocity[host_of]
    radius, vmax = subhaloes.half_mass_radius, subhaloes.vmax
    branches = Branches(
        halo_id=subhaloes.id[roots],
        is_central=centrals == roots,
        host_id=subhaloes.id[centrals],
        subhalo_mass=along(subhaloes.mass, rows),
        host_mass=host_mass[host_of],
        half_mass_radius=None if radius is None else along(radius, rows),
        vmax=None if vmax is None else along(vmax, rows),
        position=along(subhaloes.position, rows),
        tracer_id=along(subhaloes.id, rows, -1),
        velocity=subhaloes.velocity[roots],
        inside_host=inside_host(group, host_group[host_of]),
        relative_speed=speed(motion),
    )
    tracers = {
        number: Tracers(subhaloes.id[rows], subhaloes.position[rows], subhaloes.mass[rows])
        for number in request.snapshots
        for rows in [forest.by_snapshot[number]]
    }
    return Part(branches, tracers, left_out=len(final) - len(roots))


def speed(velocity: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", velocity, velocity))


def inside_host(group: np.ndarray, host_group: np.ndarray) -> np.ndarray:
    """Whether a halo is in its final central's group, given both groups (halo, snapshot) or -1.

    A snapshot that the central's branch skips says nothing, so it does not count as outside.
    """
    known = host_group >= 0
    skipped = ~known & np.logical_or.accumulate(known, axis=1)
    return ((group == host_group) | skipped) & (group >= 0)
