"""Painting a store of any size, and keeping a bounded sample with its true galaxies."""

from dataclasses import dataclass

import numpy as np

from galscale.analysis.evaluation.membership import IDENTITY, Membership, Population
from galscale.analysis.evaluation.painters import RANGED, Corrector, Drawer
from galscale.analysis.evaluation.quantities import formation_time
from galscale.columns import Columns, joined, take
from galscale.engine.arrays import CHUNK_ROWS
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import Runner, blocks
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.light import LightTable, build_table
from galscale.pipeline.description import describe_store, feature_labels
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
    painter: Corrector | Drawer
    haloes: Columns
    """Ids, masses, `formation_time`, and each static feature by its name."""
    true: Columns
    painted: Columns
    """What the painter kept of each row."""
    sums: Summary
    chance: float
    """That a candidate was chosen."""
    min_stellar_mass: float


@dataclass(frozen=True)
class _PaintBlock:
    population: Population
    membership: Membership
    painter: Corrector | Drawer
    table: LightTable
    chance: float
    min_stellar_mass: float

    def __call__(self, block: slice) -> tuple[Summary, list[tuple[Columns, Columns, Columns]]]:
        sums, pieces, painter = [], [], self.painter
        names = [*IDENTITY, "flags", *painter.labels, *_MASS_HISTORIES, *HISTORIES]
        for start in range(block.start, block.stop, CHUNK_ROWS):
            rows = slice(start, min(start + CHUNK_ROWS, block.stop))
            columns = self.population.store.read(names, rows)
            columns = take(columns, self.population.painted(columns))
            if len(columns["halo_id"]):
                columns["priority"] = keyed_uniform(columns["halo_id"], "evaluate", painter.seed)
                scored, true = self._scored(columns)
                block_sums, painted = painter(columns, scored)
                sums.append(block_sums)
                if len(scored):
                    pieces.append((self._haloes(take(columns, scored)), true, painted))
        return add_up(sums), pieces

    def _scored(self, columns: Columns) -> tuple[np.ndarray, Columns]:
        """The rows, and their true histories."""
        allowed = self.membership.allows(columns, self.population)
        if not len(rows := np.flatnonzero((columns["priority"] < self.chance) & allowed)):
            return rows, {}
        columns = take(columns, rows)
        true = measure_targets(columns, self.table, self.painter.grid.edges)
        if correction := self.population.corrections[self.membership.correction]:
            true = correct_targets(true, columns, correction)
        heavy = true["stellar_mass"] >= self.min_stellar_mass
        return rows[heavy], {name: true[name][heavy] for name in self.painter.histories}

    def _haloes(self, columns: Columns) -> Columns:
        haloes = {name: columns[name] for name in (*IDENTITY, "priority") if name in columns}
        haloes |= dict(zip(self.painter.labels["static"], columns["static"].T, strict=True))
        return haloes | {"formation_time": _formation_times(columns, self.painter.grid.edges)}


def _formation_times(columns: Columns, edges: np.ndarray) -> np.ndarray:
    """Of a central's group, where that is known, and otherwise of the subhalo."""
    if (own := columns.get("subhalo_mass_history")) is None:
        return np.full(len(columns["halo_id"]), np.nan)
    host = columns.get("host_mass_history", own)
    grouped = columns["is_central"] & (host[:, -1] > 0)
    return formation_time(np.where(grouped[:, None], host, own), edges)


def draw_sample(
    population: Population,
    membership: Membership,
    table: LightTable,
    limit: int,
    seed: int,
    runner: Runner,
) -> Sample:
    store, model, candidates = population.store, population.model, max(membership.candidates, 1)
    grid, chance = describe_store(store).grid, min(limit / candidates, 1)
    histories = [name for name in model.card.histories if name in store.shapes]
    common = (model, feature_labels(store), grid, histories, seed)
    generative = model.card.is_generative
    painter = Drawer(*common, table, RANGED / candidates) if generative else Corrector(*common)
    cut = model.card.provenance["recipe"]["min_stellar_mass"]
    weighing = build_table("popstar", grid.edges)  # which gave training its stellar masses
    task = _PaintBlock(population, membership, painter, weighing, chance, cut)
    sums: Summary = {}
    pieces = []
    for block_sums, scored in runner.map("paint", task, blocks(len(store), runner.block_size)):
        sums = add_up([sums, block_sums])
        pieces += scored
    haloes, true, painted = [joined(each) for each in zip(*pieces, strict=True)] or [{}] * 3
    if haloes:
        order = np.lexsort((haloes["halo_id"], haloes["priority"]))
        haloes, true, painted = (take(each, order) for each in (haloes, true, painted))
    return Sample(population, membership, painter, haloes, true, painted, sums, chance, cut)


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
