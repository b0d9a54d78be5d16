"""The tasks of `paint`'s passes. The first counts the galaxies; the paper's also predicts them."""

from collections import deque
from collections.abc import Iterator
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
from galscale.pipeline.drawing import DrawSettings, draw_block, spread_block
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.schema import SHARED_VARIABLES, Flag
from galscale.timegrid import TimeGrid


def _scratch_file(scratch: Path, block: int) -> Path:
    return scratch / f"galaxies.{block}.npz"


def _type_counts(is_central: np.ndarray) -> Summary:
    return {"galaxies": np.array([is_central.sum(), (~is_central).sum()])}


@dataclass(frozen=True)
class Selection:
    """The haloes of a store that are heavy enough. Called, it counts those of one block."""

    halos: Store
    blocks: list[slice]
    min_mass: float

    def _heavy(self, columns: Columns) -> np.ndarray:
        return np.flatnonzero(columns["peak_mass"] >= np.float32(self.min_mass))

    def __call__(self, number: int) -> Summary:
        columns = self.halos.read(["peak_mass", "is_central"], self.blocks[number])
        return _type_counts(columns["is_central"][self._heavy(columns)])

    def check(self, cubes: Labels, number: int) -> Summary:
        """Refuse a block that cannot be read."""
        deque(self.chunks(number, cubes), 0)
        return {}

    def chunks(self, number: int, cubes: Labels, share: slice = slice(None)) -> Iterator[Columns]:
        """A share of one block's, a chunk at a time: features are far larger than galaxies."""
        block = self.blocks[number]
        shared = self.halos.read(SHARED_VARIABLES, block)
        wanted = self._heavy(shared)[share]
        for rows in blocks(block.stop - block.start, CHUNK_ROWS):
            kept = wanted[slice(*np.searchsorted(wanted, [rows.start, rows.stop]))] - rows.start
            if len(kept):
                in_store = slice(block.start + rows.start, block.start + rows.stop)
                columns = self.halos.read(cubes, in_store) | take(shared, rows)
                yield columns if len(kept) == rows.stop - rows.start else take(columns, kept)


@dataclass(frozen=True)
class PredictBlock:
    """Predicts and modifies the selected haloes of one block of the input."""

    selection: Selection
    labels: Labels
    model: Model
    edges: np.ndarray
    settings: CorrectionSettings
    scratch: Path

    def __call__(self, number: int) -> Summary:
        pieces = list(map(self._galaxies, self.selection.chunks(number, self.labels)))
        if not pieces:
            return _type_counts(np.empty(0, bool))
        summary = add_up(
            {n: piece.pop(n) for n in ("imputed", "sums") if n in piece} for piece in pieces
        )
        columns = joined(pieces)
        with atomic(_scratch_file(self.scratch, number)) as stream:
            np.savez(stream, allow_pickle=False, **columns)
        return summary | _type_counts(columns["is_central"])

    def _galaxies(self, columns: Columns) -> Columns:
        correct = self.settings.stage != "predicted"
        columns |= steps.predict_block(columns, self.model, self.labels, amplitudes=correct)
        if correct:
            columns |= steps.modify_block(columns, self.model, self.edges, self.settings)
        spent = {*self.labels, *steps.AMPLITUDES.values()}
        return {name: values for name, values in columns.items() if name not in spent}


def input_blocks(first_rows: np.ndarray, rows: slice) -> list[int]:
    """Those whose galaxies are these rows of the output."""
    first, last = np.searchsorted(first_rows, [rows.start, rows.stop - 1], "right") - 1
    return [block for block in range(first, last + 1) if first_rows[block] < first_rows[block + 1]]


def _shares(first_rows: np.ndarray, rows: slice) -> Iterator[tuple[int, slice]]:
    """Each of `input_blocks`, and which of its galaxies."""
    for block in input_blocks(first_rows, rows):
        yield block, slice(max(rows.start - first_rows[block], 0), rows.stop - first_rows[block])


@dataclass(frozen=True)
class Corrected:
    """Rows of the output, gathered from `PredictBlock`'s files and normalised."""

    first_rows: np.ndarray
    """The output row at which each input block's galaxies start, and then their total."""
    scratch: Path
    model: Model
    statistics: Columns

    def __call__(self, rows: slice) -> tuple[Columns, Summary]:
        pieces = []
        for block, share in _shares(self.first_rows, rows):
            with np.load(_scratch_file(self.scratch, block)) as columns:
                pieces.append(take(columns, share))
        columns = joined(pieces)
        if self.statistics:
            columns |= steps.normalise_block(columns, self.model, self.statistics)
        return columns, {}


@dataclass(frozen=True)
class Drawn:
    """Rows of the output, drawn from a generative model straight from the input."""

    selection: Selection
    first_rows: np.ndarray
    labels: Labels
    model: Model
    grid: TimeGrid
    settings: DrawSettings
    table: LightTable
    assumed_metallicity: float | None

    def __call__(self, rows: slice) -> tuple[Columns, Summary]:
        pieces = [
            self._galaxies(halos)
            for block, share in _shares(self.first_rows, rows)
            for halos in self.selection.chunks(block, self.labels, share)
        ]
        summary = add_up({"imputed": piece.pop("imputed")} for piece in pieces)
        return joined(pieces), summary

    def _galaxies(self, halos: Columns) -> Columns:
        given = halos, self.model, self.labels, self.grid, self.settings
        galaxies = {n: v for n, v in halos.items() if n not in self.labels} | draw_block(*given)
        if self.settings.draws:
            galaxies |= spread_block(*given, self.table, self.assumed_metallicity)
        return galaxies


@dataclass(frozen=True)
class FinishBlock:
    """Summarises, observes and writes one block of the output."""

    blocks: list[slice]
    galaxies: Corrected | Drawn
    edges: np.ndarray
    table: LightTable
    assumed_metallicity: float | None
    names: list[str]
    writer: BlockWriter

    def __call__(self, number: int) -> Summary:
        columns, summary = self.galaxies(self.blocks[number])
        columns |= steps.summarise_block(columns, self.edges)
        columns |= steps.observe_block(columns, self.table, self.assumed_metallicity)
        self.writer.write(self.blocks[number], {name: columns[name] for name in self.names})
        flagged = [np.count_nonzero(columns["flags"] & flag) for flag in Flag]
        return summary | {"flagged": np.array(flagged)}
