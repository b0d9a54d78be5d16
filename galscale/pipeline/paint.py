"""`paint`: a halo store becomes a galaxy catalogue."""

import logging
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from galscale.engine.files import PathLike, as_path, digest
from galscale.engine.markers import Summary, add_up
from galscale.engine.output import Output
from galscale.engine.passes import Runner, RunOptions, blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError, check_mass
from galscale.light import LightTable, build_table
from galscale.model.folder import Model, load_model
from galscale.pipeline import galaxies as steps
from galscale.pipeline.compatibility import catalogue_attributes, check_fit
from galscale.pipeline.costs import paint_plan
from galscale.pipeline.description import Description, describe_store, feature_labels, labels
from galscale.pipeline.drawing import DrawSettings, spread_shapes
from galscale.pipeline.paint_passes import (
    Corrected,
    Drawn,
    FinishBlock,
    PredictBlock,
    Selection,
    input_blocks,
)
from galscale.pipeline.paint_settings import paint_settings
from galscale.pipeline.statistics import borrowed_statistics
from galscale.schema import FEATURES, GALAXY_TYPES, PERCENTILES, SHARED_VARIABLES, Flag

log = logging.getLogger("galscale")


def paint(
    halos: PathLike,
    galaxies: PathLike,
    *,
    model: PathLike,
    seed: int = 0,
    realisation: int = 0,
    min_mass: float | None = None,
    draws: int = 0,
    stage: str | None = None,
    filters: str | Sequence[str] | None = None,
    statistics_from: PathLike | None = None,
    library: PathLike = "popstar",
    **options: Unpack[RunOptions],
) -> Path:
    """Give the haloes of the store `halos` their galaxies, as the store `galaxies`.

    Parameters
    ----------
    model
        A model folder, or "starter" or "starter-paper", which are trained on synthetic data.
    seed, realisation
        With its halo's id, these alone decide a galaxy's random numbers.
    min_mass
        The smallest peak mass to paint, in Msun; the model's completeness mass by default.
    draws
        Also store each galaxy's 16th, 50th and 84th percentiles over so many realisations, from
        `realisation` on. It needs a generative model, as the next three need one of the paper's.
    stage
        "predicted", "modified" or "normalised" (the default): how far to correct.
    filters
        Which of the corrections' filters to apply; all by default.
    statistics_from
        A catalogue whose normalisation to use, so that a subset gets that catalogue's galaxies.
    library
        The stellar populations: "popstar", "fsps", or a table that `library` saved.
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    settings = paint_settings(
        trained,
        seed=seed,
        realisation=realisation,
        draws=draws,
        stage=stage,
        filters=filters,
        statistics_from=statistics_from,
    )
    description, features = describe_store(store), feature_labels(store)
    min_mass = _mass_cut(min_mass, description, trained)
    check_fit(trained, description, features, str(store))
    trained.verify()
    grid, edges = description.grid, description.grid.edges
    table = build_table(library, edges)
    statistics = borrowed_statistics(statistics_from, trained, settings, trained.card.histories)

    choices = asdict(settings) | {"min_mass": min_mass}
    recipe = choices | {
        "model_digest": trained.digest,
        "library": table.description,
        "library_digest": digest(table.provenance),
        "statistics_from": [zlib.crc32(values.tobytes()) for values in statistics.values()],
        "halo_files": store.digest,
    }
    path, shapes = as_path(galaxies), _shapes(store, trained, table)
    shapes |= spread_shapes(shapes) if draws else {}
    output = Output(path, "galaxies", recipe, runner)
    attrs: dict[str, Any] = catalogue_attributes(trained, store.attrs, features) | choices
    attrs["neighbour_search"] = store.attrs["galscale"].get("recipe", {}).get("search")
    if runner.dry_run:
        runner.show(
            paint_plan(store, min_mass, shapes, output.block_size, trained.card.method, draws)
        )
        return path

    with runner, output:
        if output.finished:
            return path
        selection = Selection(store, blocks(len(store), output.block_size), min_mass)
        assumed = attrs.get("assumed_metallicity")
        source: Drawn | Corrected
        if isinstance(settings, DrawSettings):
            # A repair hides the catalogue, so it first makes sure that it can finish.
            task = partial(selection.check, features) if output.kept else selection
            first_rows, totals = _first_pass(output, "count", task, len(selection.blocks))
            source = Drawn(selection, first_rows, features, trained, grid, settings, table, assumed)
        else:
            predict = PredictBlock(selection, features, trained, edges, settings, output.scratch)
            first_rows, totals = _first_pass(output, "predict", predict, len(selection.blocks))
            if output.kept:
                statistics = {name: np.array(v) for name, v in output.kept["statistics"].items()}
            elif settings.stage == "normalised" and not statistics and "sums" in totals:
                statistics = steps.statistics_from_sums(totals["sums"])
            source = Corrected(first_rows, output.scratch, trained, statistics)
        store.check_unchanged()
        count = _report_selection(int(first_rows[-1]), len(store), min_mass)

        constants = labels(grid, shapes) | {"band": table.bands, "line": table.lines}
        constants |= {"percentile": PERCENTILES} if draws else {}
        if statistics:
            constants |= statistics
            constants |= {"galaxy_type": GALAXY_TYPES, "history": trained.card.histories}
        writer = output.allocate(count, shapes, constants)
        finish = FinishBlock(output.blocks, source, edges, table, assumed, list(shapes), writer)
        totals |= add_up(output.fill("draw" if isinstance(source, Drawn) else "observe", finish))
        if isinstance(source, Drawn):
            store.check_unchanged()
        if not output.kept:
            attrs["imputed_fractions"] = _report_imputed(totals, trained)
            attrs["flag_counts"] = _report_flags(totals["flagged"])
        attrs |= {"halos": str(store), "library": table.provenance, "left_out": len(store) - count}
        output.finish(attrs, kept={"first_rows": first_rows, "statistics": statistics})
    log.info(f"Wrote {count:,} galaxies to {path}, with light from {table.description}.")
    return path


def _first_pass(
    output: Output, label: str, task: Callable[[int], Summary], count: int
) -> tuple[np.ndarray, Summary]:
    """The output row at which each input block starts, and the blocks' totals.

    A repair runs only the blocks that it needs, and has no totals.
    """
    if (damaged := output.damaged_blocks) is not None:
        first_rows = np.array(output.kept["first_rows"])
        rows = blocks(int(first_rows[-1]), output.block_size)
        needed = {n for block in damaged for n in input_blocks(first_rows, rows[block])}
        output.run(label, task, sorted(needed))
        return first_rows, {}
    counts, totals = [0], Summary()
    for marker in output.run(label, task, count):
        counts.append(marker["galaxies"].sum())
        totals = add_up([totals, marker])
    return np.cumsum(counts), totals


def _mass_cut(asked: float | None, halos: Description, model: Model) -> float:
    if asked is not None:
        check_mass("--min-mass", asked)
        if asked < halos.min_mass:
            log.warning(
                f"The store has no haloes below a peak mass of {halos.min_mass:.3g} Msun. "
                "For lighter ones, ingest again with a lower --min-mass."
            )
    return max(model.card.completeness_mass if asked is None else float(asked), halos.min_mass)


def _shapes(store: Store, model: Model, table: LightTable) -> dict[str, tuple[int, ...]]:
    shared = {name: store.shapes[name][1:] for name in SHARED_VARIABLES if name in store.shapes}
    histories = steps.history_shapes(model.card.histories, len(model.card.grid))
    return shared | histories | steps.light_shapes(table)


def _report_selection(count: int, total: int, min_mass: float) -> int:
    if not count:
        raise GalscaleError(
            f"None of the {total:,} haloes has a peak mass of {min_mass:.3g} Msun or more. "
            "Lower --min-mass, which is the model's completeness mass by default."
        )
    if count < total:
        log.warning(
            f"Left out {total - count:,} of {total:,} haloes with a peak mass below "
            f"{min_mass:.3g} Msun; --min-mass paints them too."
        )
    return count


def _report_imputed(totals: Summary, model: Model) -> dict[str, dict[str, float]]:
    fractions: dict[str, dict[str, float]] = {}
    for kind, count, imputed in zip(
        GALAXY_TYPES, totals["galaxies"], totals["imputed"], strict=True
    ):
        if count:
            shares = dict(zip(FEATURES, (imputed / count).round(4).tolist(), strict=True))
            fractions[kind] = {name: shares[name] for name in model.card.features[kind]}
    lines = [f"{'Values imputed (in training)':<30}" + "".join(f"{k + 's':>14}" for k in fractions)]
    for name in model.card.all_features:
        if any(shares.get(name, 0) >= 0.01 for shares in fractions.values()):
            cells = (
                f"{shares[name]:.0%} ({model.card.imputed_fractions[kind][name]:.0%})"
                if name in shares
                else "-"
                for kind, shares in fractions.items()
            )
            lines.append(f"  {name:<28}" + "".join(f"{cell:>14}" for cell in cells))
    if len(lines) > 1:
        log.info("\n".join(lines))
    return fractions


def _report_flags(flagged: np.ndarray) -> dict[str, int]:
    counts = {str(flag.name).lower(): int(n) for flag, n in zip(Flag, flagged, strict=True)}
    if raised := [f"{count:,} {name}" for name, count in counts.items() if count]:
        log.info("Flags: %s.", ", ".join(raised))
    return counts
