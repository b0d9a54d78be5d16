"""The tasks of an observation on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from galscale.columns import Columns
from galscale.engine.arrays import BlockWriter
from galscale.engine.markers import Summary
from galscale.engine.store import Store
from galscale.pipeline import galaxies as steps
from galscale.pipeline.observe.observation import Observation
from galscale.pipeline.observe.optical_depths import mapped
from galscale.schema import Flag

if TYPE_CHECKING:
    from galscale.pipeline.observe.history_arrays import HistoryFile

    Source = Store | HistoryFile


@dataclass(frozen=True)
class Inputs:
    """Reads the galaxies of a block, with their optical depths."""

    source: Source
    names: list[str]
    depths: dict[str, float | str | Path]

    def _depth(self, source: float | str | Path, columns: Columns, rows: slice) -> np.ndarray:
        if isinstance(source, Path):
            return mapped(source)[rows].astype(np.float32)
        values = columns[source] if isinstance(source, str) else source
        return np.full(rows.stop - rows.start, values, np.float32)

    def __call__(self, rows: slice) -> Columns:
        columns = self.source.read(self.names, rows)
        depths = {name: self._depth(each, columns, rows) for name, each in self.depths.items()}
        return {name: columns[name] for name in columns.keys() - steps.DEPTHS} | depths


@dataclass(frozen=True)
class CheckBlock:
    """Refuses all that `ObserveBlock` would, and writes nothing."""

    inputs: Inputs
    observation: Observation

    def __call__(self, rows: slice) -> None:
        self.observation.light(self.inputs(rows), rows.start)


@dataclass(frozen=True)
class ObserveBlock:
    """Reads, observes and writes one block."""

    inputs: Inputs
    blocks: list[slice]
    observation: Observation | None
    writes: list[str]
    writer: BlockWriter

    def __call__(self, number: int) -> Summary:
        rows, source = self.blocks[number], self.inputs.source
        columns, clipped = self.inputs(rows), 0
        if self.observation:
            columns |= self.observation.light(columns, rows.start)
            clipped = int(np.count_nonzero(columns["flags"] & Flag.CLIPPED_METALLICITY))
            if "spectrum" in self.writes:
                columns |= self.observation.spectrum(columns, rows.start)
        if not isinstance(source, Store) and "formed_mass" in self.writes:
            stars = columns["sfr_history"] > 0  # elsewhere the metallicity may be NaN
            columns["metallicity_history"] = np.where(stars, columns["metallicity_history"], 0)
            columns |= steps.summarise_block(columns, source.edges)
        self.writer.write(rows, {name: columns[name] for name in self.writes})
        return {"clipped": np.array(clipped)}
