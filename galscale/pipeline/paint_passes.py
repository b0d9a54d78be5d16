"""The tasks of `paint`'s two passes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns, joined, take
from galscale.engine.arrays import CHUNK_ROWS, BlockWriter
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import blocks
from galscale.engine.store import Store
from galscale.light import LightTable
from galscale.model.folder import Model
from galscale.model.inputs import Labels
from galscale.pipeline import galaxies as steps
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.schema import SHARED_VARIABLES, Flag


def _scratch_file(scratch: Path, block: int) -> Path:
    return scratch / f"galaxies.{block}.npz"


@dataclass(frozen=True)
class PredictBlock:
    """Predicts and modifies the haloes of one block of the input that are heavy enough."""

    halos: Store
    blocks: list[slice]
    labels: Labels
    model: Model
    edges: np.ndarray
    min_mass: float
    settings: CorrectionSettings
    scratch: Path

    def __call__(self, number: int) -> Summary:
        block = self.blocks[number]
        shared = self.halos.read(SHARED_VARIABLES, block)
        # One chunk at a time, because the features are many times larger than the galaxies.
        pieces = []
        for rows in blocks(block.stop - block.start, CHUNK_ROWS):
            in_store = slice(block.start + rows.start, block.start + rows.stop)
            features = self.halos.read(self.labels, in_store)
            pieces.append(self._galaxies(features | take(shared, rows)))
        summary = add_up(
            {n: piece.pop(n) for n in ("imputed", "sums") if n in piece} for piece in pieces
        )
        columns = joined(pieces)
        with atomic(_scratch_file(self.scratch, number)) as stream:
            np.savez(stream, allow_pickle=False, **columns)
        centrals = columns["is_central"]
        return summary | {"galaxies": np.array([centrals.sum(), (~centrals).sum()])}

    def _galaxies(self, columns: Columns) -> Columns:
        if not (kept := columns["peak_mass"] >= np.float32(self.min_mass)).all():
            columns = take(columns, kept)
        correct = self.settings.stage != "predicted"
        columns |= steps.predict_block(columns, self.model, self.labels, amplitudes=correct)
        if correct:
            columns |= steps.modify_block(columns, self.model, self.edges, self.settings)
        spent = {*self.labels, *steps.AMPLITUDES.values()}
        return {name: values for name, values in columns.items() if name not in spent}


def input_blocks(first_rows: np.ndarray, rows: slice) -> range:
    """Those whose galaxies are these rows of the output."""
    first, last = np.searchsorted(first_rows, [rows.start, rows.stop - 1], "right") - 1
    return range(first, last + 1)


@dataclass(frozen=True)
class FinishBlock:
    """Normalises, summarises, observes and writes one block of the output."""

    blocks: list[slice]
    first_rows: np.ndarray
    """The output row at which each input block's galaxies start, and then their total."""
    scratch: Path
    model: Model
    edges: np.ndarray
    statistics: Columns
    table: LightTable
    assumed_metallicity: float | None
    names: list[str]
    writer: BlockWriter

    def _gather(self, rows: slice) -> Columns:
        pieces = []
        for block in input_blocks(self.first_rows, rows):
            start = self.first_rows[block]
            share = slice(max(rows.start - start, 0), rows.stop - start)
            with np.load(_scratch_file(self.scratch, block)) as columns:
                pieces.append(take(columns, share))
        return joined(pieces)

    def __call__(self, number: int) -> Summary:
        columns = self._gather(self.blocks[number])
        if self.statistics:
            columns |= steps.normalise_block(columns, self.model, self.statistics)
        columns |= steps.summarise_block(columns, self.edges)
        columns |= steps.observe_block(columns, self.table, self.assumed_metallicity)
        self.writer.write(self.blocks[number], {name: columns[name] for name in self.names})
        return {"flagged": np.array([np.count_nonzero(columns["flags"] & flag) for flag in Flag])}
