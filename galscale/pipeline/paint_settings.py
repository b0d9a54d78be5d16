"""What `paint` is asked for, checked against what the model's method can do."""

from collections.abc import Sequence

from galscale.errors import GalscaleError
from galscale.model.folder import PAPER_STARTER, Model
from galscale.pipeline.drawing import DrawSettings
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.schema import FILTERS, STAGES


def refuse_corrections(model: Model, what: str) -> None:
    if model.card.is_generative:
        raise GalscaleError(
            f"{what} is for the paper's Fourier corrections. The model {model.name} is generative: "
            "its histories are drawn with their bursts, and it has no corrections. Do without, or "
            f"use a model from `train --method paper`, such as {PAPER_STARTER}."
        )


def paint_settings(
    model: Model,
    *,
    seed: int,
    realisation: int,
    draws: int = 0,
    stage: str | None = None,
    filters: str | Sequence[str] | None = None,
    statistics_from: object = None,
) -> DrawSettings | CorrectionSettings:
    given = {"--stage": stage, "--filters": filters, "--statistics-from": statistics_from}
    for option, value in given.items():
        if value is not None:
            refuse_corrections(model, option)
    if model.card.is_generative:
        return DrawSettings(int(seed), int(realisation), int(draws))
    if draws:
        raise GalscaleError(
            f"--draws needs a generative model, and {model.name} is of the paper's method. "
            "Train one with --method generative."
        )
    stage, filters = STAGES[-1] if stage is None else stage, FILTERS if filters is None else filters
    return CorrectionSettings.checked(seed, realisation, stage, filters)
