"""`paint`: a halo store becomes a galaxy catalogue, in two passes with a reduction between."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns, joined, take
from galscale.engine.files import signature
from galscale.engine.output import CHUNK_ROWS, BlockWriter, Output
from galscale.engine.passes import Runner, RunOptions, Summary, add_up, blocks
from galscale.engine.store import PathLike, Store, as_path
from galscale.errors import GalscaleError, check_mass
from galscale.light import LightTable, build_table
from galscale.model.folder import Model, load_model
from galscale.model.inputs import Labels
from galscale.pipeline import galaxies as steps
from galscale.pipeline.compatibility import catalogue_attributes, check_fit
from galscale.pipeline.description import Description, describe_store, feature_labels, labels
from galscale.pipeline.galaxies import CorrectionSettings
from galscale.pipeline.statistics import borrowed_statistics
from galscale.schema import FEATURES, FILTERS, GALAXY_TYPES, SHARED_VARIABLES, Flag

log = logging.getLogger("galscale")


def _scratch_file(scratch: Path, block: int) -> Path:
    return scratch / f"galaxies.{block}.npz"


@dataclass(frozen=True)
class PredictBlock:
    """Predicts and modifies the haloes of one block of the input that are heavy enough."""

    halos: Store
    blocks: list[slice]
    labels: Labels
    model: Model
    edges: np.ndarray
    min_mass: float
    settings: CorrectionSettings
    scratch: Path

    def __call__(self, number: int) -> Summary:
        block = self.blocks[number]
        shared = self.halos.read(SHARED_VARIABLES, block)
        # One chunk at a time, because the features are many times larger than the galaxies.
        pieces = []
        for rows in blocks(block.stop - block.start, CHUNK_ROWS):
            in_store = slice(block.start + rows.start, block.start + rows.stop)
            features = self.halos.read(self.labels, in_store)
            pieces.append(self._galaxies(features | take(shared, rows)))
        summary = add_up(
            {n: piece.pop(n) for n in ("imputed", "sums") if n in piece} for piece in pieces
        )
        columns = joined(pieces)
        with atomic(_scratch_file(self.scratch, number)) as stream:
            np.savez(stream, allow_pickle=False, **columns)
        centrals = columns["is_central"]
        return summary | {"galaxies": np.array([centrals.sum(), (~centrals).sum()])}

    def _galaxies(self, columns: Columns) -> Columns:
        if not (kept := columns["peak_mass"] >= np.float32(self.min_mass)).all():
            columns = take(columns, kept)
        correct = self.settings.stage != "predicted"
        columns |= steps.predict_block(columns, self.model, self.labels, amplitudes=correct)
        if correct:
            columns |= steps.modify_block(columns, self.model, self.edges, self.settings)
        spent = {*self.labels, *steps.AMPLITUDES.values()}
        return {name: values for name, values in columns.items() if name not in spent}


@dataclass(frozen=True)
class FinishBlock:
    """Normalises, summarises, observes and writes one block of the output."""

    blocks: list[slice]
    first_rows: np.ndarray
    """The output row at which each input block's galaxies start, and then their total."""
    scratch: Path
    model: Model
    edges: np.ndarray
    statistics: Columns
    table: LightTable
    assumed_metallicity: float | None
    names: list[str]
    writer: BlockWriter

    def _gather(self, rows: slice) -> Columns:
        first, last = np.searchsorted(self.first_rows, [rows.start, rows.stop - 1], "right") - 1
        pieces = []
        for block in range(first, last + 1):
            start = self.first_rows[block]
            share = slice(max(rows.start - start, 0), rows.stop - start)
            with np.load(_scratch_file(self.scratch, block)) as columns:
                pieces.append(take(columns, share))
        return joined(pieces)

    def __call__(self, number: int) -> Summary:
        columns = self._gather(self.blocks[number])
        if self.statistics:
            columns |= steps.normalise_block(columns, self.model, self.statistics)
        columns |= steps.summarise_block(columns, self.edges)
        columns |= steps.observe_block(columns, self.table, self.assumed_metallicity)
        self.writer.write(self.blocks[number], {name: columns[name] for name in self.names})
        return {"flagged": np.array([np.count_nonzero(columns["flags"] & flag) for flag in Flag])}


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
    library: str = "popstar",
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
        The stellar populations.
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    settings = CorrectionSettings.checked(seed, realisation, stage, filters)
    description, features = describe_store(store), feature_labels(store)
    min_mass = _mass_cut(min_mass, description, trained)
    check_fit(trained, description, features, str(store.path))
    trained.verify()
    edges = description.grid.edges
    table = build_table(library, edges)
    statistics = borrowed_statistics(statistics_from, trained, settings, trained.card.histories)

    choices = asdict(settings) | {"min_mass": min_mass}
    recipe = choices | {
        "model_digest": trained.digest,
        "library": library,
        "statistics_from": [zlib.crc32(values.tobytes()) for values in statistics.values()],
        "halo_files": signature([store.path]),
    }
    path = as_path(galaxies)
    output = Output(
        path, "galaxies", recipe, block_size=runner.block_size, overwrite=runner.overwrite
    )
    attrs: dict[str, Any] = catalogue_attributes(trained, store.attrs, features) | choices
    if output.finished:
        return path

    inputs = blocks(len(store), runner.block_size)
    predict = PredictBlock(
        store, inputs, features, trained, edges, min_mass, settings, output.scratch
    )
    with runner, output.discarded_on_refusal():
        markers = runner.run(output.markers("predict"), predict, len(inputs))
        totals = add_up(markers)
        first_rows = np.cumsum([0, *(marker["galaxies"].sum() for marker in markers)])
        count = _report_selection(int(first_rows[-1]), len(store), min_mass)
        if stage == "normalised" and not statistics:
            statistics = steps.statistics_from_sums(totals["sums"])

        shapes = _shapes(store, trained, table)
        constants = labels(description.grid, shapes) | {"band": table.bands, "line": table.lines}
        if statistics:
            constants |= statistics | {
                "galaxy_type": GALAXY_TYPES,
                "history": trained.card.histories,
            }
        finish = FinishBlock(
            blocks=blocks(count, runner.block_size),
            first_rows=first_rows,
            scratch=output.scratch,
            model=trained,
            edges=edges,
            statistics=statistics,
            table=table,
            assumed_metallicity=attrs.get("assumed_metallicity"),
            names=list(shapes),
            writer=output.allocate(count, shapes, constants),
        )
        flagged = add_up(runner.run(output.markers("observe"), finish, len(finish.blocks)))

    attrs |= {
        "halos": str(store.path),
        "library": table.provenance,
        "left_out": len(store) - count,
        "imputed_fractions": _report_imputed(totals, trained),
        "flag_counts": _report_flags(flagged["flagged"]),
    }
    output.finish(attrs)
    log.info(f"Wrote {count:,} galaxies to {path}, with light from {library}.")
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
