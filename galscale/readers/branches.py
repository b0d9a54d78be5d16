"""Following main branches in bulk, for all the trees of a part at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.source import Branches, Part, Request, Tracers

ROWS_PER_HALO = 48
"""Roughly the tree rows for each subhalo of the last snapshot."""

DETAILS = ("velocity", "vmax", "radius")
"""The columns that only the haloes need, and not the far more numerous tracers."""

_PLAIN: Any = ("C", "A", "W", "E")


def _kernels() -> Any:
    """Imported here so that only a process that reads trees pays for loading numba."""
    return import_module("galscale.readers.branch_kernels")


def _as_int32(numbers: np.ndarray) -> np.ndarray:
    """The one form for which the kernels are compiled."""
    return np.require(numbers, np.int32, _PLAIN)


class Forest:
    """Whole trees as rows: each row's snapshot, and the row of its main progenitor or -1."""

    def __init__(
        self, name: str, snapshot: np.ndarray, progenitor: np.ndarray, snapshot_count: int
    ) -> None:
        # The kernels check no index.
        if snapshot.min(initial=0) < 0 or snapshot.max(initial=0) >= snapshot_count:
            raise GalscaleError(
                f"{name} is damaged: a snapshot number is not in 0 to {snapshot_count - 1}."
            )
        self.snapshot, self.progenitor = _as_int32(snapshot), _as_int32(progenitor)
        self.snapshot_count = snapshot_count
        # Strictly earlier progenitors also rule out cycles.
        if not _kernels().are_earlier(self.snapshot, self.progenitor):
            raise GalscaleError(
                f"{name} is damaged: a progenitor is not earlier than its descendant."
            )

    @cached_property
    def by_snapshot(self) -> list[np.ndarray]:
        """The rows of each snapshot."""
        starts = np.zeros(self.snapshot_count + 2, np.int64)
        order = np.empty(len(self.snapshot), np.int32)
        _kernels().sort_rows(self.snapshot, starts, order)
        return np.split(order, starts[1:-2])

    def peak(self, roots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The largest of `values` along each root's main branch."""
        peaks = np.empty(len(roots), values.dtype)
        _kernels().fill_peaks(_as_int32(roots), self.progenitor, values, peaks)
        return peaks

    def rows(self, roots: np.ndarray) -> np.ndarray:
        """The row of each root's main branch at each snapshot, or -1: (root, snapshot)."""
        table = np.full((len(roots), self.snapshot_count), -1, np.int32)
        _kernels().fill_rows(_as_int32(roots), self.progenitor, self.snapshot, table)
        return table


def link_rows(columns: Columns, lowest: dict[str, int], lengths: np.ndarray, name: object) -> None:
    """Turn links within each tree, with their `lowest` values, into rows of trees end to end."""
    for link, low in lowest.items():
        links = columns[link]
        if links.dtype != np.int32:  # narrowing must not bring a damaged link into range
            links = np.clip(links.astype(np.int64), -2, 2**31 - 1)
        columns[link] = _as_int32(links)
        if not _kernels().add_offsets(columns[link], lengths.astype(np.int64), low):
            raise GalscaleError(f"{name} is damaged: a {link} leaves its tree. Copy it again.")


def along(values: np.ndarray, rows: np.ndarray, absent: float = np.nan) -> np.ndarray:
    """`values` at the rows of `Forest.rows`."""
    cell = np.full((1, *values.shape[1:]), absent, values.dtype)
    history = np.empty((*rows.shape, *values.shape[1:]), values.dtype)
    # As words, so that one compiled kernel serves every type.
    source, filler, out = (
        np.require(each, None, _PLAIN).reshape(-1, cell.size).view(np.int32)
        for each in (values, cell, history)
    )
    if not _kernels().fill_along(source, _as_int32(rows).ravel(), filler[0], out):
        raise IndexError(f"A row is not among the {len(values):,}.")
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
    details: Callable[[np.ndarray], Columns]
    """`DETAILS` along the rows of `Forest.rows`, of which a source may lack all but the first."""

    @classmethod
    def of(cls, ids: np.ndarray, central: np.ndarray, columns: Columns) -> "Subhaloes":
        def details(rows: np.ndarray) -> Columns:
            return {name: along(columns[name], rows) for name in DETAILS if name in columns}

        return cls(ids, central, columns["mass"], columns["position"], details)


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
    details = subhaloes.details(rows)
    branches = Branches(
        halo_id=subhaloes.id[roots],
        is_central=centrals == roots,
        host_id=subhaloes.id[centrals],
        subhalo_mass=along(subhaloes.mass, rows),
        host_mass=host_mass[host_of],
        half_mass_radius=details.get("radius"),
        vmax=details.get("vmax"),
        position=along(subhaloes.position, rows),
        tracer_id=along(subhaloes.id, rows, -1),
        velocity=details["velocity"][:, last].copy(),
        inside_host=inside_host(group, host_group[host_of]),
        relative_speed=speed(details["velocity"] - host_velocity[host_of]),
    )
    columns = (subhaloes.id, subhaloes.position, subhaloes.mass)
    tracers = {
        number: Tracers(*(each.take(forest.by_snapshot[number], axis=0) for each in columns))
        for number in request.snapshots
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
