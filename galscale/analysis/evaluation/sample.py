"""Painting a store of any size, and keeping a bounded sample with its true galaxies."""

from dataclasses import dataclass

import numpy as np

from galscale.analysis.evaluation.membership import IDENTITY, Membership, Population
from galscale.analysis.evaluation.quantities import formation_time
from galscale.analysis.evaluation.stages import Painter
from galscale.columns import Columns, joined, take
from galscale.engine.arrays import CHUNK_ROWS
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import Runner, blocks
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.light import LightTable, build_table
from galscale.model.inputs import Labels
from galscale.pipeline.description import describe_store, feature_labels
from galscale.pipeline.galaxies import AMPLITUDES, predict_block
from galscale.pipeline.targets import correct_targets, measure_targets
from galscale.randomness import keyed_uniform
from galscale.schema import HISTORIES

_MASS_HISTORIES = ("subhalo_mass_history", "host_mass_history")
_SECONDS_PER_HALO, _SECONDS_PER_SCORED, _SECONDS_TO_DRAW = 70e-6, 100e-6, 20
_REPORT_BYTES, _REPORT_FILES, _WORKER_BYTES, _BYTES_PER_SCORED = 8e6, 45, 0.5e9, 1500


@dataclass(frozen=True)
class Sample:
    """Rows are in an order that is random but set by their ids, so the first few are a sample."""

    population: Population
    membership: Membership
    painter: Painter
    haloes: Columns
    """Ids, masses, `formation_time`, and each static feature by its name."""
    true: Columns
    predicted: Columns
    sums: Summary
    chance: float
    """That a candidate was drawn."""
    min_stellar_mass: float


@dataclass(frozen=True)
class _PaintBlock:
    population: Population
    membership: Membership
    painter: Painter
    labels: Labels
    histories: list[str]
    """Those that both the model and the store have."""
    table: LightTable
    chance: float
    min_stellar_mass: float

    def __call__(self, block: slice) -> tuple[Summary, list[tuple[Columns, ...]]]:
        sums, pieces = [], []
        names = [*IDENTITY, "flags", *self.labels, *_MASS_HISTORIES, *HISTORIES]
        for start in range(block.start, block.stop, CHUNK_ROWS):
            rows = slice(start, min(start + CHUNK_ROWS, block.stop))
            columns = self.population.store.read(names, rows)
            columns = take(columns, self.population.painted(columns))
            if len(columns["halo_id"]):
                predicted = self._predicted(columns)
                sums.append(self.painter.sums(predicted))
                pieces += self._scored(columns, predicted)
        return add_up(sums), pieces

    def _predicted(self, columns: Columns) -> Columns:
        made = columns | predict_block(columns, self.painter.model, self.labels)
        amplitudes = [AMPLITUDES[name] for name in self.histories]
        names = ["halo_id", "is_central", "flags", *self.histories, *amplitudes]
        return {name: made[name] for name in names}

    def _scored(self, columns: Columns, predicted: Columns) -> list[tuple[Columns, ...]]:
        draw = keyed_uniform(columns["halo_id"], "evaluate", self.painter.seed)
        kept = (draw < self.chance) & self.membership.allows(columns, self.population)
        if not kept.any():
            return []
        columns, edges = take(columns, kept), self.painter.edges
        true = measure_targets(columns, self.table, edges)
        if correction := self.population.corrections[self.membership.correction]:
            true = correct_targets(true, columns, correction)
        haloes = {name: columns[name] for name in IDENTITY if name in columns}
        haloes |= dict(zip(self.labels["static"], columns["static"].T, strict=True))
        haloes |= {"draw": draw[kept], "formation_time": _formation_times(columns, edges)}
        heavy = true["stellar_mass"] >= self.min_stellar_mass
        parts = (haloes, {name: true[name] for name in self.histories}, take(predicted, kept))
        return [tuple(take(part, heavy) for part in parts)]


def _formation_times(columns: Columns, edges: np.ndarray) -> np.ndarray:
    """Of a central's group, where that is known, and otherwise of the subhalo."""
    if (own := columns.get("subhalo_mass_history")) is None:
        return np.full(len(columns["halo_id"]), np.nan)
    host = columns.get("host_mass_history", own)
    grouped = columns["is_central"] & (host[:, -1] > 0)
    return formation_time(np.where(grouped[:, None], host, own), edges)


def draw_sample(
    population: Population, membership: Membership, limit: int, seed: int, runner: Runner
) -> Sample:
    """Every halo is painted, because the normalisation depends on the whole catalogue."""
    store, card = population.store, population.model.card
    painter = Painter(population.model, describe_store(store).grid.edges, seed)
    chance = min(limit / max(membership.candidates, 1), 1)
    cut = card.provenance["recipe"]["min_stellar_mass"]
    task = _PaintBlock(
        population,
        membership,
        painter,
        feature_labels(store),
        [name for name in card.histories if name in store.shapes],
        build_table("popstar", painter.edges),  # which gave training its stellar masses
        chance,
        cut,
    )
    sums: Summary = {}
    pieces = []
    for block_sums, scored in runner.map("paint", task, blocks(len(store), runner.block_size)):
        sums = add_up([sums, block_sums])
        pieces += scored
    haloes, true, predicted = [joined(each) for each in zip(*pieces, strict=True)] or [{}] * 3
    if haloes:
        order = np.lexsort((haloes["halo_id"], haloes["draw"]))
        haloes, true, predicted = (take(each, order) for each in (haloes, true, predicted))
    return Sample(population, membership, painter, haloes, true, predicted, sums, chance, cut)


def plan(store: Store, limit: int, block_size: int) -> Plan:
    scored = min(len(store), limit)
    return Plan(
        bytes=_REPORT_BYTES,
        files=_REPORT_FILES,
        scratch_bytes=0,
        worker_memory=_WORKER_BYTES + _BYTES_PER_SCORED * min(scored, block_size),
        core_seconds=len(store) * _SECONDS_PER_HALO
        + scored * _SECONDS_PER_SCORED
        + _SECONDS_TO_DRAW,
        subject=f"a report on up to {scored:,} of {len(store):,} galaxies",
    )
