"""Ingest's second pass: gather a block of haloes, measure their environment and write them."""

from dataclasses import dataclass, replace

import numpy as np

from galscale.buckets import Buckets, field
from galscale.engine.arrays import BlockWriter
from galscale.engine.markers import Summary
from galscale.halos import environment
from galscale.halos.cells import CoarseGrid
from galscale.pipeline.sorting import FEATURE_PREFIX, TRACER_RECORD, SortedFiles
from galscale.schema import STATIC_FEATURES, TEMPORAL_FEATURES, VARIABLES
from galscale.source import Tracers

TRACER_BUDGET = 2_000_000
"""The most tracers that a task holds at once, unless one cell's surroundings have more."""


@dataclass(frozen=True)
class Layout:
    """The arrays of a halo store, as they follow from the sorted records."""

    record: np.dtype

    @property
    def fields(self) -> tuple[str, ...]:
        return self.record.names or ()

    @property
    def has_environment(self) -> bool:
        return "tracer_id" in self.fields

    @property
    def temporal(self) -> list[str]:
        measured_later = environment.FEATURES if self.has_environment else ()
        return [
            name
            for name in TEMPORAL_FEATURES
            if FEATURE_PREFIX + name in self.fields or name in measured_later
        ]

    @property
    def static(self) -> list[str]:
        return [name for name in STATIC_FEATURES if FEATURE_PREFIX + name in self.fields]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {name: self.record[name].shape for name in VARIABLES if name in self.fields}
        temporal = (*shapes["subhalo_mass_history"], len(self.temporal))
        return shapes | {"temporal": temporal, "static": (len(self.static),)}


@dataclass(frozen=True)
class Block:
    rows: slice
    buckets: range
    """Those that hold its haloes."""
    skip: int
    """How many haloes of the first bucket belong to earlier blocks."""


def plan_blocks(bucket_totals: np.ndarray, row_ranges: list[slice]) -> list[Block]:
    ends = np.cumsum(bucket_totals)
    planned = []
    for rows in row_ranges:
        first, last = np.searchsorted(ends, [rows.start, rows.stop - 1], side="right").tolist()
        skip = int(rows.start - ends[first] + bucket_totals[first])
        planned.append(Block(rows, range(first, last + 1), skip))
    return planned


@dataclass(frozen=True)
class Surroundings:
    """Measures environment from sorted tracers, reading only the cells near the targets."""

    grid: CoarseGrid
    snapshots: np.ndarray
    """For each time bin."""
    total_mass: np.ndarray
    """Of the tracers, by snapshot."""
    search: str
    regions: np.ndarray | None
    """Where each part has tracers, unless the parts have been merged."""

    def measure(self, tracers: Buckets, positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """(time, halo, feature), for positions (halo, time, axis) that are NaN before birth."""
        shape = (len(self.snapshots), len(ids), len(environment.FEATURES))
        features = np.full(shape, np.nan, np.float32)
        for time, snapshot in enumerate(self.snapshots):
            rows = np.flatnonzero(~np.isnan(positions[:, time, 0]))
            if len(rows):
                features[time, rows] = self._at_snapshot(
                    tracers, snapshot, positions[rows, time], ids[rows, time]
                )
        return features

    def _at_snapshot(
        self, tracers: Buckets, snapshot: int, positions: np.ndarray, ids: np.ndarray
    ) -> np.ndarray:
        cells = self.grid.around(self.grid.cell(positions))
        if self.regions is not None:
            parts = np.flatnonzero((self.regions & self.grid.regions(cells)).any(axis=1))
            tracers = replace(tracers, parts=parts.tolist())
        budget = TRACER_BUDGET if len(cells) > 27 and len(ids) > 1 else np.inf
        near = tracers.gather(snapshot * self.grid.size + cells, TRACER_RECORD, budget)
        if near is None:  # targets lie along a space-filling curve, so each half is compact
            halves = zip(np.array_split(positions, 2), np.array_split(ids, 2), strict=True)
            return np.concatenate([self._at_snapshot(tracers, snapshot, *h) for h in halves])
        return environment.measure(
            Tracers(*(field(near, name) for name in ("id", "position", "mass"))),
            positions,
            ids,
            box_size=self.grid.box_size,
            mean_density=self.total_mass[snapshot] / self.grid.box_size**3,
            search=self.search,
        )


@dataclass(frozen=True)
class AssembleBlock:
    blocks: list[Block]
    files: SortedFiles
    layout: Layout
    surroundings: Surroundings | None
    writer: BlockWriter

    def __call__(self, number: int) -> Summary:
        block = self.blocks[number]
        records = self.files.halos.gather(np.array(block.buckets), self.layout.record)
        assert records is not None
        order = np.lexsort((records["halo_id"], records["place"]))
        order = order[block.skip : block.skip + block.rows.stop - block.rows.start]
        for name in self.layout.shapes.keys() - {"temporal", "static"}:
            self.writer.write(block.rows, {name: records[name][order]})

        features = {
            name.removeprefix(FEATURE_PREFIX): records[name][order]
            for name in self.layout.fields
            if name.startswith(FEATURE_PREFIX)
        }
        if self.surroundings is not None:
            positions, ids = records["position_history"][order], records["tracer_id"][order]
            del records
            measured = self.surroundings.measure(self.files.tracers, positions, ids)
            features |= dict(zip(environment.FEATURES, measured.T, strict=True))
            del positions, ids, measured
        for name, labels in (("temporal", self.layout.temporal), ("static", self.layout.static)):
            cube = np.empty((len(order), *self.layout.shapes[name]), np.float32)
            np.stack([features.pop(label) for label in labels], axis=-1, out=cube)
            self.writer.write(block.rows, {name: cube})
        return {}
