"""Stored haloes as a coarser simulation would have seen them.

A store keeps histories at the ends of the time bins only. They get the coarser box's noise, are
put back on snapshots, cut where that box loses sight of them, and measured as `ingest` measures.
"""

from dataclasses import dataclass, replace

import numpy as np

from galscale.columns import Columns
from galscale.halos.features import measure_branches
from galscale.halos.histories import Sampling
from galscale.halos.response import HOST, MASS, RADIUS, VMAX, Response
from galscale.source import Branches
from galscale.timegrid import TimeGrid

MASS_VARIABLES = ("halo_id", "is_central", "peak_mass", MASS)
VARIABLES = (*MASS_VARIABLES, "infall_time", HOST, RADIUS)
"""What is read of a store, beside its features."""

_ROUNDING = 1e-5  # times are stored in single precision


@dataclass(frozen=True)
class View:
    """What a simulation shows of its haloes."""

    limit: float
    """The mass of the smallest subhalo that it finds."""
    snapshots: tuple[float, ...]
    """Their scale factors."""


@dataclass(frozen=True)
class Degrader:
    grid: TimeGrid
    circular_velocity: str
    own: View
    coarse: View
    """Its limit is 0 if it loses nothing that the haloes' own box finds."""
    response: Response
    seed: int

    def masses(self, halos: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Whether the coarser box finds each halo at the end, and about what peak mass it shows."""
        own = halos[MASS]
        seen = self.response({name: halos[name] for name in MASS_VARIABLES}, self.seed)[MASS]
        found = seen[:, -1] >= np.float32(self.coarse.limit)
        return found, halos["peak_mass"] * (seen.max(axis=1) / own.max(axis=1))

    def __call__(self, variables: Columns, features: Columns) -> tuple[np.ndarray, Columns]:
        """The peak masses and features of haloes that the coarser box finds."""
        needed = ["start_time", VMAX] if self.circular_velocity == "vmax" else ["start_time"]
        halos = variables | {name: features[name] for name in needed if name in features}
        own, sampling = (Sampling.between(v.snapshots, self.grid) for v in (self.own, self.coarse))
        before = measure_branches(self._branches(halos, own), own, self.circular_velocity)
        halos |= self.response(halos, self.seed)
        branches = self._cut(self._branches(halos, sampling))
        after = measure_branches(branches, sampling, self.circular_velocity)
        exists = after.variables[MASS] > 0
        # Environment is not interpolated: each bin has that of its nearest snapshot.
        nearest = np.abs(sampling.ages[sampling.nearest, None] - own.ages[own.nearest]).argmin(1)
        degraded = {}
        for name, stored in features.items():
            if name in after.features:
                degraded[name] = _changed(stored, before.features[name], after.features[name])
            elif stored.ndim == 2:
                degraded[name] = np.where(exists, stored[:, nearest], np.nan)
            else:
                degraded[name] = stored
        peaks = (each["peak_mass"] for each in (variables, before.variables, after.variables))
        return _changed(*peaks), degraded

    def _branches(self, variables: Columns, sampling: Sampling) -> Branches:
        snapshots = TimeGrid((0.0, *sampling.scale_factors.tolist()), self.grid.cosmology)
        from_bins = Sampling.between(self.grid.scale_factors[1:], snapshots)

        def resampled(history: np.ndarray) -> np.ndarray:
            """Before its first bin's end, a history keeps that bin's value."""
            first = history[np.arange(len(history)), (history > 0).argmax(axis=1)]
            values = from_bins.interpolate(history)
            return np.where(np.isnan(values), first[:, None], values)

        history = variables[MASS]
        mass = resampled(history) * self._youth(history, variables.get("start_time"), sampling.ages)
        present = np.where(mass > 0, np.float32(1), np.nan)
        branches = Branches(variables["halo_id"], variables["is_central"], mass)
        if (host := variables.get(HOST)) is not None:
            growing = resampled(host) * self._youth(host, None, sampling.ages)
            branches.host_mass = np.where(branches.is_central[:, None], present, 1) * growing
        if (radius := variables.get(RADIUS)) is not None:
            branches.half_mass_radius = resampled(radius) * present
        if self.circular_velocity == "vmax":
            branches.vmax = resampled(variables[VMAX]) * present
        if (infall := variables.get("infall_time")) is not None:
            branches.inside_host = ~(sampling.ages <= infall[:, None] * (1 + _ROUNDING))
        return branches

    def _youth(self, history: np.ndarray, start: np.ndarray | None, ages: np.ndarray) -> np.ndarray:
        """A factor that lets a mass grow from the box's limit, at `start`, into its first bin."""
        first = (history > 0).argmax(axis=1)
        end = self.grid.edges[first + 1]
        start = self.grid.edges[first] * (1 + 2 * _ROUNDING) if start is None else start
        mass = history[np.arange(len(history)), first]
        smallest = self.own.limit / np.maximum(mass, self.own.limit)
        to_go = (end[:, None] - ages) / np.maximum(end - start, _ROUNDING)[:, None]
        factor = smallest[:, None] ** np.clip(to_go, 0, 1)
        begun = ages >= start[:, None] * (1 - _ROUNDING)
        begun[:, -1] = True
        return np.where(begun, factor, np.nan).astype(np.float32)

    def _cut(self, branches: Branches) -> Branches:
        """A tree reaches back to the last time that its halo was too small to be found."""

        def linked(mass: np.ndarray) -> np.ndarray:
            found = mass >= np.float32(self.coarse.limit)
            unbroken = np.logical_and.accumulate(found[:, ::-1], axis=1)[:, ::-1]
            return np.where(unbroken, np.float32(1), np.nan)

        own = linked(branches.subhalo_mass)
        cut = {
            name: values * own
            for name in ("subhalo_mass", "half_mass_radius", "vmax")
            if (values := getattr(branches, name)) is not None
        }
        if (host := branches.host_mass) is not None:
            cut["host_mass"] = host * np.where(branches.is_central[:, None], own, linked(host))
        return replace(branches, **cut)


def _changed(stored: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """What degrading leaves alone keeps its stored value, which saw every snapshot."""
    same = np.isclose(before, after, rtol=_ROUNDING, atol=0, equal_nan=True)
    return np.where(same, stored, after).astype(np.float32)
