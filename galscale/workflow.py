"""`run` and `demo`: from trees to a catalogue and its summary figure, on one cluster."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from galscale.analysis.summary import check_figure_path, draw_summary
from galscale.engine.files import PathLike, as_path
from galscale.engine.manifest import MAIN
from galscale.engine.occupant import inspect
from galscale.engine.passes import Runner, RunOptions
from galscale.errors import Changed, GalscaleError
from galscale.light import build_table
from galscale.model.folder import load_model, packaged_model
from galscale.pipeline.costs import painting_adds
from galscale.pipeline.ingest import ingest
from galscale.pipeline.paint import paint
from galscale.pipeline.paint_settings import paint_settings
from galscale.pipeline.statistics import borrowed_statistics

log = logging.getLogger("galscale")

EXAMPLE = Path(__file__).parent / "data" / "example"


def run(
    source: PathLike,
    outdir: PathLike,
    *,
    model: PathLike,
    min_mass: float | None = None,
    seed: int = 0,
    realisation: int = 0,
    draws: int = 0,
    stage: str | None = None,
    filters: str | Sequence[str] | None = None,
    statistics_from: PathLike | None = None,
    library: PathLike = "popstar",
    **others: Any,
) -> Path:
    """`ingest` like the model, then `paint`, into `outdir`; returns the catalogue's path.

    It writes halos.zarr, galaxies.zarr and summary.png. The settings are those of the two steps.
    """
    options: Any = {n: others.pop(n) for n in RunOptions.__annotations__ if n in others}
    runner, folder = Runner(**options), as_path(outdir)
    halos, galaxies, figure = (folder / n for n in ("halos.zarr", "galaxies.zarr", "summary.png"))
    # Whatever would stop the later steps should do so before hours of ingest.
    model = load_model(model)
    model.verify()
    choices: Any = {"seed": seed, "realisation": realisation, "draws": draws, "stage": stage}
    choices |= {"filters": filters, "statistics_from": statistics_from}
    settings = paint_settings(model, **choices)
    borrowed_statistics(statistics_from, model, settings, model.card.histories)
    build_table(library, model.card.grid.edges)
    if folder.exists() and (not folder.is_dir() or (folder / "zarr.json").exists()):
        raise GalscaleError(f"{folder} is a file or a store; expected a folder for the outputs.")
    painting = MAIN in inspect(galaxies, "galaxies", overwrite=runner.overwrite).unfinished
    check_figure_path(figure)

    with runner:
        options["cluster"] = runner.cluster
        reading = {"like": model, "min_mass": min_mass, **others}
        measure = partial(ingest, source, halos, **reading)
        # An interrupted --overwrite that got as far as painting has replaced the haloes already.
        painting &= runner.overwrite
        try:
            measure(**options | {"overwrite": runner.overwrite and not painting})
        except Changed:
            if not painting:
                raise
            measure(**options)
        if runner.dry_run and not (halos / "zarr.json").exists():
            print(painting_adds(model.card.method))
            return galaxies
        paint(
            halos, galaxies, model=model, min_mass=min_mass, library=library, **choices, **options
        )
        if not runner.dry_run:
            draw_summary(galaxies, figure, runner)
            log.info("Drew %s.", figure)
    return galaxies


def demo(outdir: PathLike, **options: Unpack[RunOptions]) -> Path:
    """`run` on the packaged 20 Mpc/h GADGET-4 box, with the starter model."""
    return run(EXAMPLE, outdir, model=packaged_model(), **options)
