"""The sets of galaxies that a model makes for the same haloes, by the block functions of `paint`.

A painter is called on each block, and later makes the sets from the scored rows of all of them.
"""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns, take
from galscale.engine.markers import Summary
from galscale.light import LightTable
from galscale.model.folder import Model
from galscale.model.inputs import Labels
from galscale.pipeline import galaxies as steps
from galscale.pipeline.drawing import DrawSettings, draw_block, spread_block, spread_shapes
from galscale.schema import FILTERS, HISTORIES, SOLAR_METALLICITY, STAGES
from galscale.timegrid import TimeGrid

DRAWN = "drawn"
"""A generative model's one set."""

DRAWS, RANGED = 64, 10_000
"""The further draws that give a galaxy its range, and about how many galaxies get one."""

Sets = dict[str, Columns]


@dataclass(frozen=True)
class _Variant:
    stage: str
    filters: tuple[str, ...] = FILTERS


def _without(name: str) -> tuple[str, ...]:
    return tuple(each for each in FILTERS if each != name)


_STAGES = {stage: _Variant(stage) for stage in STAGES}
_CASES = {  # of the corrections paper's Appendix A
    "case I": _Variant("modified", ("negative",)),
    "case II": _Variant("modified"),
    "case III": _Variant("normalised", _without("quenched")),
    "case IV": _Variant("normalised", _without("late")),
}
_VARIANTS = tuple(dict.fromkeys((_STAGES | _CASES).values()))


@dataclass(frozen=True)
class _Painter:
    model: Model
    labels: Labels
    grid: TimeGrid
    histories: list[str]
    """Those that both the model and the store have."""
    seed: int


@dataclass(frozen=True)
class Corrector(_Painter):
    """Of the paper's method, whose normalisation needs every halo painted."""

    def __call__(self, halos: Columns, scored: np.ndarray) -> tuple[Summary, Columns]:
        """Sums that add up over blocks, and the networks' output for the scored rows."""
        made = halos | steps.predict_block(halos, self.model, self.labels)
        amplitudes = [steps.AMPLITUDES[name] for name in self.histories]
        names = ["halo_id", "is_central", "flags", *self.histories, *amplitudes]
        predicted = {name: made[name] for name in names}
        normalised = (each for each in _VARIANTS if each.stage == "normalised")
        sums = {str(each): self._modified(predicted, each)["sums"] for each in normalised}
        return sums, take(predicted, scored)

    def sets(self, painted: Columns, sums: Summary) -> tuple[Sets, Sets]:
        """The stages, and the ablations."""
        made = {each: self._histories(painted, each, sums) for each in _VARIANTS}
        stages, cases = ({name: made[v] for name, v in each.items()} for each in (_STAGES, _CASES))
        return stages, cases

    def _modified(self, predicted: Columns, variant: _Variant) -> Columns:
        settings = steps.CorrectionSettings(self.seed, 0, variant.stage, variant.filters)
        return steps.modify_block(predicted, self.model, self.grid.edges, settings)

    def _histories(self, galaxies: Columns, variant: _Variant, sums: Summary) -> Columns:
        if variant.stage != "predicted":
            galaxies = galaxies | self._modified(galaxies, variant)
        if variant.stage == "normalised":
            statistics = steps.statistics_from_sums(sums[str(variant)])
            galaxies = steps.normalise_block(galaxies, self.model, statistics)
        return {name: galaxies[name] for name in HISTORIES if name in galaxies}


@dataclass(frozen=True)
class Drawer(_Painter):
    """Of the generative method, in which no galaxy depends on another."""

    table: LightTable
    ranged_priority: float
    """Haloes whose `priority` is below this get percentiles. The others' are NaN."""

    def __call__(self, halos: Columns, scored: np.ndarray) -> tuple[Summary, Columns]:
        halos, common = take(halos, scored), (self.model, self.labels, self.grid)
        drawn = draw_block(halos, *common, DrawSettings(self.seed, 0))
        shapes = steps.history_shapes(self.model.card.histories, len(self.grid))
        ranges = {
            name: np.full((len(scored), *shape), np.nan, np.float32)
            for name, shape in spread_shapes(shapes | steps.light_shapes(self.table)).items()
        }
        if len(rows := np.flatnonzero(halos["priority"] < self.ranged_priority)):
            # Without the first draw, which can then show how often a range holds one more.
            others = DrawSettings(self.seed, 1, DRAWS)
            found = spread_block(take(halos, rows), *common, others, self.table, SOLAR_METALLICITY)
            for name, values in found.items():
                ranges[name][rows] = values
        return {}, {name: drawn[name] for name in self.histories} | ranges

    def sets(self, painted: Columns, sums: Summary) -> tuple[Sets, Sets]:
        return {DRAWN: {name: painted[name] for name in self.histories}}, {}
