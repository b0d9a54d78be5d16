"""`evaluate`: a model's galaxies against a store's true ones."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from galscale.analysis.evaluation import (
    ablations,
    haloes,
    histories,
    inputs,
    light,
    overview,
    ranges,
    relations,
    residuals,
)
from galscale.analysis.evaluation.comparison import compare, light_table
from galscale.analysis.evaluation.membership import SPLITS, Population, find_membership
from galscale.analysis.evaluation.sample import draw_sample, plan
from galscale.analysis.report import Report
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.store import Store
from galscale.errors import GalscaleError, check_choice, check_mass
from galscale.model.folder import load_model
from galscale.pipeline.compatibility import check_fit
from galscale.pipeline.description import describe_store, feature_labels

_FEWEST_ASKED, _MOST_ASKED = 100, 2_000_000
_SECTIONS = {
    "generative": (overview, ranges, relations, histories, light),
    "paper": (overview, relations, histories, light, residuals, ablations),
}


def evaluate(
    halos: PathLike,
    *,
    model: PathLike,
    out: PathLike,
    split: str = "auto",
    min_mass: float | None = None,
    max_galaxies: int = 100_000,
    library: str = "popstar",
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> Path:
    """Paint the store `halos`, compare with its true galaxies, and write a report in `out`.

    Parameters
    ----------
    model
        A model folder, or "starter" or "starter-paper", which are trained on synthetic data.
    split
        "auto": the held-out split if the model may have been trained on this store, and else all
        its galaxies. Or "held-out", or "all".
    min_mass
        The smallest peak mass to score, in Msun; the model's completeness mass by default.
    max_galaxies
        With more than this, a random sample of about this size is scored.
    library
        The stellar populations, for the true galaxies and the model's alike.
    seed
        As in `paint`. It also decides the sample, the bootstrap and the classifier's folds.
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    _check_settings(split, min_mass, max_galaxies)
    box = describe_store(store)
    if "sfr_history" not in store.shapes:
        raise GalscaleError(
            f"{store} has no true galaxies to compare with. Give a store that has sfr_history, "
            "or ask `galscale transfer` whether the model suits this box."
        )
    store.require("subhalo_mass")
    check_fit(trained, box, feature_labels(store), str(store))
    trained.verify()
    table = light_table(library, box.grid.edges)
    population = Population(store, trained, max(trained.card.completeness_mass, box.min_mass))
    if min_mass is not None:
        population = replace(population, min_mass=max(float(min_mass), box.min_mass))
    recipe = {
        "halo_files": store.digest,
        "model_digest": trained.digest,
        "split": split,
        "min_mass": population.min_mass,
        "max_galaxies": int(max_galaxies),
        "library_files": table.provenance["digest"],
        "seed": int(seed),
    }
    title = f"The model {Path(trained.name).name} against the galaxies of {store.name}"
    synthetic = box.synthetic or trained.card.synthetic
    report = Report(
        "evaluate", title, out, recipe=recipe, synthetic=synthetic, overwrite=runner.overwrite
    )
    if report.finished:
        return report.path
    if runner.dry_run:
        runner.show(plan(store, max_galaxies, runner.block_size))
        return report.path

    with runner:
        membership = find_membership(population, split, runner)
        sample = draw_sample(population, membership, table, max_galaxies, seed, runner)
    comparisons = compare(sample, table, seed)
    with report:
        inputs.write(report, sample, comparisons, table)
        sections = _SECTIONS[trained.card.method]
        with runner.bar("report", len(sections), "section") as bar:
            for section in sections:
                section.write(report, comparisons)
                bar.update()
        haloes.features(report, comparisons)
        haloes.resolution(report, trained.card)
    return report.path


def _check_settings(split: str, min_mass: float | None, max_galaxies: int) -> None:
    check_choice("--split", split, SPLITS)
    check_mass("--min-mass", min_mass or 0)
    if not _FEWEST_ASKED <= max_galaxies <= _MOST_ASKED:
        raise GalscaleError(
            f"--max-galaxies is {max_galaxies}; expected {_FEWEST_ASKED} to {_MOST_ASKED:,}. "
            "The sample is held in memory."
        )
