"""Ingest's first pass: read a part of the source, measure it, and sort it into buckets on disk."""

from dataclasses import dataclass, replace

import numpy as np

from galscale.buckets import Buckets, as_records, joined_records
from galscale.engine.markers import Summary
from galscale.errors import GalscaleError
from galscale.halos.cells import CURVE_BITS, CoarseGrid, curve_key
from galscale.halos.environment import wrap
from galscale.halos.features import measure_branches
from galscale.halos.histories import Sampling
from galscale.randomness import keyed_uniform
from galscale.schema import VARIABLES, Flag
from galscale.source import Branches, Request, Source, Tracers

BUCKET_BITS = 18
TRACER_RECORD = np.dtype([("id", "i8"), ("position", "f4", 3), ("mass", "f4")])
FEATURE_PREFIX = "feature:"
LOG_MASS_EDGES = np.linspace(0, 17, 1701)


@dataclass(frozen=True)
class SortedFiles:
    """The buckets that this pass fills."""

    halos: Buckets
    """By the leading bits of each halo's place in the store."""
    tracers: Buckets
    """By snapshot and coarse cell."""
    ids: Buckets
    """By a hash of the id, which brings any duplicates together."""


@dataclass(frozen=True)
class SortPart:
    source: Source
    parts: list[object]
    request: Request
    sampling: Sampling
    grid: CoarseGrid | None
    files: SortedFiles
    baryon_factor: float
    min_mass: float
    tracer_mass: float
    circular_velocity: str

    def __call__(self, number: int) -> Summary:
        part = self.source.read(self.parts[number], self.request)
        branches = self._in_dark_matter(part.branches)
        mass = branches.subhalo_mass
        alive = mass[:, -1] > 0
        kept = alive & (np.fmax.reduce(mass, axis=1) >= np.float32(self.min_mass))
        summary = {
            "light": np.array(part.left_out + (alive & ~kept).sum()),
            "absent": np.array((~alive).sum()),
        }
        selected = branches if kept.all() else branches.take(kept)
        summary |= self._sort_halos(number, selected)
        summary["lowest_mass_histogram"] = lowest_masses(selected.subhalo_mass)
        if self.grid is not None and branches.position is not None:
            summary |= self._sort_tracers(number, part.tracers, self.grid)
        return summary

    def _in_dark_matter(self, branches: Branches) -> Branches:
        factor, host = np.float32(self.baryon_factor), branches.host_mass
        return replace(
            branches,
            subhalo_mass=branches.subhalo_mass * factor,
            host_mass=None if host is None else host * factor,
        )

    def _sort_halos(self, number: int, branches: Branches) -> Summary:
        measured = measure_branches(branches, self.sampling, self.circular_velocity)
        columns = {
            name: values.astype(VARIABLES[name].dtype, copy=False)
            for name, values in measured.variables.items()
        }
        ids = columns["halo_id"]
        place = hashed = (keyed_uniform(ids, "order") * 2**CURVE_BITS).astype(np.int64)
        if self.grid is not None and "position" in columns:
            for name in {"position", "position_history"} & columns.keys():
                columns[name] = wrap(columns[name], self.grid.box_size)
            place = curve_key(columns["position"], self.grid.box_size)
            if measured.tracer_id is not None:
                columns["tracer_id"] = measured.tracer_id.astype(np.int64, copy=False)
        for name, values in measured.features.items():
            columns[FEATURE_PREFIX + name] = values.astype(np.float32, copy=False)
        shift = CURVE_BITS - BUCKET_BITS
        self.files.halos.write(number, place >> shift, as_records(columns | {"place": place}))
        self.files.ids.write(number, hashed >> shift, as_records({"id": ids}))
        return {
            "halos": np.array(len(ids)),
            "centrals": columns["is_central"].sum(),
            "truncated": (columns["flags"] & Flag.TRUNCATED_BRANCH > 0).sum(),
        }

    def _sort_tracers(
        self, number: int, by_snapshot: dict[int, Tracers], grid: CoarseGrid
    ) -> Summary:
        total_mass = np.zeros(len(self.sampling.ages))
        histogram = np.zeros(len(LOG_MASS_EDGES) - 1, np.int64)
        occupied = np.zeros(grid.size, bool)
        keys, records = [np.empty(0, np.int64)], [np.empty(0, TRACER_RECORD)]
        for snapshot, tracers in by_snapshot.items():
            mass = tracers.mass * np.float32(self.baryon_factor)
            histogram += _histogram(mass[mass > 0])
            columns = {"id": tracers.id, "position": tracers.position, "mass": mass}
            if not (kept := (mass > 0) & (mass >= self.tracer_mass)).all():
                columns = {name: each.compress(kept, axis=0) for name, each in columns.items()}
            columns["position"] = wrap(columns["position"], grid.box_size)
            columns = {n: v.astype(TRACER_RECORD[n].base, copy=False) for n, v in columns.items()}
            total_mass[snapshot] = columns["mass"].sum(dtype=float)
            occupied[cells := grid.cell(columns["position"])] = True
            keys.append(snapshot * grid.size + cells)
            records.append(as_records(columns))
        all_keys, all_records = np.concatenate(keys), joined_records(records)
        del keys, records
        self.files.tracers.write(number, all_keys, all_records)
        regions = grid.regions(np.flatnonzero(occupied))
        return {"tracer_total_mass": total_mass, "tracer_histogram": histogram, "regions": regions}


def refuse_duplicates(ids: Buckets, shares: int, share: int) -> Summary:
    """Check one share of the ids, whichever parts they came from."""
    start, stop = (2**BUCKET_BITS * n // shares for n in (share, share + 1))
    records = ids.gather(np.arange(start, stop), ids.dtype())
    assert records is not None
    ordered = np.sort(records["id"])
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise GalscaleError(
            f"halo_id {repeated[0]} appears more than once in the source. "
            "Give every halo its own id."
        )
    return {}


def _histogram(mass: np.ndarray) -> np.ndarray:
    count = len(LOG_MASS_EDGES) - 1
    bins = np.log(mass) * np.float32(count / LOG_MASS_EDGES[-1] / np.log(10))  # log10 is slower
    return np.bincount(bins[(bins >= 0) & (bins < count)].astype(np.intp), minlength=count)


def lowest_masses(histories: np.ndarray) -> np.ndarray:
    """The histogram of each branch's lowest mass. It shows the limit where there are no tracers."""
    return _histogram(np.min(histories, axis=1, initial=np.inf, where=histories > 0))


def resolution_limit(histogram: np.ndarray) -> float:
    """The mass below which a box has next to no subhaloes: their 5th percentile.

    Counts rise so steeply towards low mass that this is within 10% of a sharp limit, and unlike
    the minimum it ignores a few stray clumps.
    """
    below = np.searchsorted(np.cumsum(histogram), 0.05 * histogram.sum())
    return float(f"{10 ** LOG_MASS_EDGES[below]:.3g}")
