"""`run` and `demo`: from trees to a catalogue and its summary figure, on one cluster."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from galscale.analysis.summary import check_figure_path, draw_summary
from galscale.engine.output import check_free
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.store import PathLike
from galscale.errors import GalscaleError, check_choice
from galscale.light import LIBRARIES
from galscale.model.folder import STARTER, load_model
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.pipeline.ingest import ingest
from galscale.pipeline.paint import paint
from galscale.schema import FILTERS

log = logging.getLogger("galscale")

EXAMPLE = Path(__file__).parent / "data" / "example"


def run(
    source: PathLike,
    outdir: PathLike,
    *,
    model: PathLike,
    format: str | None = None,
    min_mass: float | None = None,
    tracer_mass: float | None = None,
    search: str = "cells",
    gravity_only: bool | None = None,
    seed: int = 0,
    realisation: int = 0,
    stage: str = "normalised",
    filters: Sequence[str] = FILTERS,
    statistics_from: PathLike | None = None,
    library: str = "popstar",
    **options: Unpack[RunOptions],
) -> Path:
    """`ingest` like the model, then `paint`, into `outdir`; returns the catalogue's path.

    It writes halos.zarr, galaxies.zarr and summary.png. The settings are those of the two steps.
    """
    folder = Path(outdir).expanduser().absolute()
    halos, galaxies, figure = (folder / n for n in ("halos.zarr", "galaxies.zarr", "summary.png"))
    # Whatever would stop the later steps should do so before hours of ingest.
    load_model(model).verify()
    CorrectionSettings(seed, realisation, stage, tuple(filters))
    check_choice("--library", library, LIBRARIES)
    if folder.exists() and (not folder.is_dir() or (folder / "zarr.json").exists()):
        raise GalscaleError(f"{folder} is a file or a store; expected a folder for the outputs.")
    check_free(galaxies, "galaxies")
    check_figure_path(figure)

    with Runner(**options) as runner:
        options["cluster"] = runner.cluster
        ingest(
            source,
            halos,
            like=model,
            format=format,
            min_mass=min_mass,
            tracer_mass=tracer_mass,
            search=search,
            gravity_only=gravity_only,
            **options,
        )
        paint(
            halos,
            galaxies,
            model=model,
            min_mass=min_mass,
            seed=seed,
            realisation=realisation,
            stage=stage,
            filters=filters,
            statistics_from=statistics_from,
            library=library,
            **options,
        )
        draw_summary(galaxies, figure, runner)
    log.info("Drew %s.", figure)
    return galaxies


def demo(outdir: PathLike, **options: Unpack[RunOptions]) -> Path:
    """`run` on the packaged 20 Mpc/h GADGET-4 box, with the starter model."""
    return run(EXAMPLE, outdir, model=STARTER, **options)
