"""`paint`: a halo store becomes a galaxy catalogue, in two passes with a reduction between."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import asdict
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
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.pipeline.paint_passes import FinishBlock, PredictBlock, input_blocks
from galscale.pipeline.statistics import borrowed_statistics
from galscale.schema import FEATURES, FILTERS, GALAXY_TYPES, SHARED_VARIABLES, Flag

log = logging.getLogger("galscale")


def paint(
    halos: PathLike,
    galaxies: PathLike,
    *,
    model: PathLike,
    seed: int = 0,
    realisation: int = 0,
    min_mass: float | None = None,
    stage: str = "normalised",
    filters: str | Sequence[str] = FILTERS,
    statistics_from: PathLike | None = None,
    library: PathLike = "popstar",
    **options: Unpack[RunOptions],
) -> Path:
    """Give the haloes of the store `halos` their galaxies, as the store `galaxies`.

    Parameters
    ----------
    model
        A model folder, or "starter", which is trained on synthetic data.
    seed, realisation
        With its halo's id, these alone decide a galaxy's donor.
    min_mass
        The smallest peak mass to paint, in Msun; the model's completeness mass by default.
    stage
        "predicted", "modified" or "normalised": how much of the corrections to apply.
    filters
        Which of the corrections' filters to apply.
    statistics_from
        A catalogue whose normalisation to use, so that a subset gets that catalogue's galaxies.
    library
        The stellar populations: "popstar", "fsps", or a table that `library` saved.
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    settings = CorrectionSettings.checked(seed, realisation, stage, filters)
    description, features = describe_store(store), feature_labels(store)
    min_mass = _mass_cut(min_mass, description, trained)
    check_fit(trained, description, features, str(store))
    trained.verify()
    edges = description.grid.edges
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
    output = Output(path, "galaxies", recipe, runner)
    attrs: dict[str, Any] = catalogue_attributes(trained, store.attrs, features) | choices
    attrs["neighbour_search"] = store.attrs["galscale"].get("recipe", {}).get("search")
    if runner.dry_run:
        runner.show(paint_plan(store, min_mass, shapes, output.block_size))
        return path

    with runner, output:
        if output.finished:
            return path
        inputs = blocks(len(store), output.block_size)
        predict = PredictBlock(
            store, inputs, features, trained, edges, min_mass, settings, output.scratch
        )
        if (damaged := output.damaged_blocks) is None:
            markers = output.run("predict", predict, len(inputs))
            totals = add_up(markers)
            first_rows = np.cumsum([0, *(marker["galaxies"].sum() for marker in markers)])
            if stage == "normalised" and not statistics:
                statistics = steps.statistics_from_sums(totals["sums"])
            attrs["imputed_fractions"] = _report_imputed(totals, trained)
        else:
            first_rows = np.array(output.kept["first_rows"])
            statistics = {name: np.array(each) for name, each in output.kept["statistics"].items()}
            rows = blocks(int(first_rows[-1]), output.block_size)
            needed = {n for block in damaged for n in input_blocks(first_rows, rows[block])}
            output.run("predict", predict, sorted(needed))
        store.check_unchanged()
        count = _report_selection(int(first_rows[-1]), len(store), min_mass)

        constants = labels(description.grid, shapes) | {"band": table.bands, "line": table.lines}
        if statistics:
            constants |= statistics
            constants |= {"galaxy_type": GALAXY_TYPES, "history": trained.card.histories}
        writer = output.allocate(count, shapes, constants)
        finish = FinishBlock(
            blocks=output.blocks,
            first_rows=first_rows,
            scratch=output.scratch,
            model=trained,
            edges=edges,
            statistics=statistics,
            table=table,
            assumed_metallicity=attrs.get("assumed_metallicity"),
            names=list(shapes),
            writer=writer,
        )
        flagged = add_up(output.fill("observe", finish))
        if damaged is None:
            attrs["flag_counts"] = _report_flags(flagged["flagged"])
        attrs |= {"halos": str(store), "library": table.provenance, "left_out": len(store) - count}
        output.finish(attrs, kept={"first_rows": first_rows, "statistics": statistics})
    log.info(f"Wrote {count:,} galaxies to {path}, with light from {table.description}.")
    return path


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
