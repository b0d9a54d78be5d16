"""The sets of galaxies that a model makes for the same haloes: its stages, and their ablations."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.engine.markers import Summary
from galscale.model.folder import Model
from galscale.pipeline import galaxies as steps
from galscale.schema import FILTERS, HISTORIES, STAGES


@dataclass(frozen=True)
class Variant:
    stage: str
    filters: tuple[str, ...] = FILTERS


def _without(name: str) -> tuple[str, ...]:
    return tuple(each for each in FILTERS if each != name)


MODEL_STAGES = {stage: Variant(stage) for stage in STAGES}
"""The first is the network's own output, and the last is what `paint` gives."""

CASES = {
    "case I": Variant("modified", ("negative",)),
    "case II": Variant("modified"),
    "case III": Variant("normalised", _without("quenched")),
    "case IV": Variant("normalised", _without("late")),
}
"""Of the corrections paper's Appendix A."""


@dataclass(frozen=True)
class Painter:
    """Makes each variant with the block functions of `paint`."""

    model: Model
    edges: np.ndarray
    seed: int

    def _modified(self, predicted: Columns, variant: Variant) -> Columns:
        settings = steps.CorrectionSettings(self.seed, 0, variant.stage, variant.filters)
        return steps.modify_block(predicted, self.model, self.edges, settings)

    def sums(self, predicted: Columns) -> Summary:
        """What the normalised variants need of the whole catalogue. Blocks add up."""
        return {
            str(variant): self._modified(predicted, variant)["sums"]
            for variant in (MODEL_STAGES | CASES).values()
            if variant.stage == "normalised"
        }

    def histories(self, predicted: Columns, variant: Variant, sums: Summary) -> Columns:
        galaxies = predicted
        if variant.stage != "predicted":
            galaxies = galaxies | self._modified(predicted, variant)
        if variant.stage == "normalised":
            statistics = steps.statistics_from_sums(sums[str(variant)])
            galaxies = steps.normalise_block(galaxies, self.model, statistics)
        return {name: galaxies[name] for name in HISTORIES if name in galaxies}
