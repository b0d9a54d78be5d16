"""The top of the report: what was scored, and the scores."""

from typing import Any

import numpy as np

from galscale.analysis.evaluation.comparison import FEWEST_GALAXIES, Comparison
from galscale.analysis.evaluation.curves import histograms
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.quantities import LABELS
from galscale.analysis.evaluation.sample import Sample
from galscale.analysis.evaluation.scores import CLASSIFIED, FOLDS, RESAMPLES, SUMMARIES, Score
from galscale.analysis.report import Report
from galscale.light import LightTable
from galscale.pipeline.compatibility import catalogue_attributes
from galscale.pipeline.description import feature_labels
from galscale.pipeline.targets import by_type
from galscale.schema import SOLAR_METALLICITY

_HEADINGS = {
    "log_mass": "mass",
    "age": "age",
    "log_ssfr": "recent sSFR",
    "fast_power": "fast power",
    "metallicity": "metallicity",
    "g-r": "g − r",
}
_UNNORMALISED_SHARE = 0.1


def metrics_of(report: Report, comparison: Comparison) -> dict[str, Any]:
    return report.metrics.setdefault(comparison.kind, {})


def inputs(
    report: Report, sample: Sample, comparisons: list[Comparison], table: LightTable
) -> None:
    store, model, membership = sample.population.store, sample.population.model, sample.membership
    counts = {each.kind: len(each.true["log_mass"]) for each in comparisons}
    scored = " and ".join(f"{count:,} {kind}s" for kind, count in counts.items())
    drawn = f", drawn at random from {membership.candidates:,}" if sample.chance < 1 else ""
    report.facts(
        {
            "Store": f"{store} ({len(store):,} haloes)",
            "Model": model.name,
            "Scored": scored + drawn,
            "Smallest peak mass": f"{sample.population.min_mass:.3g} Msun",
            "Stellar populations": table.description,
        }
    )
    doubtful = membership.includes_training is not False or membership.finding == "unknown"
    (report.notice if doubtful else report.paragraph)(membership.explanation)
    _cuts(report, sample, counts)
    _truth(report, sample)
    report.metrics["scored"] = {
        "store": str(store),
        "model": model.name,
        "finding": membership.finding,
        "split": membership.scored,
        "includes_training_galaxies": membership.includes_training,
        "haloes": len(store),
        "painted": membership.painted,
        "candidates": membership.candidates,
        "galaxies": counts,
        "min_stellar_mass": sample.min_stellar_mass,
        "truth_corrected_for_resolution": bool(membership.correction),
        "library": table.description,
    }


def _cuts(report: Report, sample: Sample, counts: dict[str, int]) -> None:
    card, membership = sample.population.model.card, sample.membership
    report.paragraph(
        f"The model's galaxies are those that paint gives to the store's {membership.painted:,} "
        "haloes above that mass. The normalisation uses all of these, scored or not, and none of "
        "their true galaxies. M* is the mass of all the stars formed, as in the papers."
    )
    if sample.population.min_mass < card.completeness_mass:
        report.notice(
            f"Haloes below the model's completeness mass, {card.completeness_mass:.3g} Msun, are "
            "scored too. Its training set lacks the faint galaxies of such haloes."
        )
    if sample.min_stellar_mass:
        report.paragraph(
            f"As in training, only haloes whose true galaxy has {sample.min_stellar_mass:.3g} Msun "
            "in surviving stars are scored. A painted box also has the others."
        )
    if membership.other_type:
        report.notice(
            f"{membership.other_type:,} haloes are left out, because the model has networks only "
            f"for {' and '.join(card.features)}s."
        )
    for kind, rows in by_type(sample.haloes):
        if len(rows) and kind not in counts:
            report.paragraph(f"The {kind}s are left out: under {FEWEST_GALAXIES} have stars.")


def _truth(report: Report, sample: Sample) -> None:
    """Whatever makes the true galaxies unlike those that the model learnt."""
    store, model, membership = sample.population.store, sample.population.model, sample.membership
    attrs = catalogue_attributes(model, store.attrs, feature_labels(store))
    if differences := attrs["differences_from_training"]:
        report.paragraph(f"Unlike the model's training data: {'; '.join(differences)}.")
    if "metallicity_history" not in sample.true:
        report.paragraph(
            "The store or the model has no metallicities, so none are compared, and all light "
            f"assumes Z = {SOLAR_METALLICITY}."
        )
    trained_here = membership.finding in ("training store", "shared galaxies", "renumbered")
    if trained_here and model.card.provenance["recipe"].get("match_files"):
        report.notice(
            "The model learnt these haloes degraded by --match, and is scored on them as they "
            "are. A store at the matched resolution would be a fairer test."
        )
    if membership.correction:
        report.paragraph("The true histories are corrected for resolution by ψ, as in training.")
    elif model.card.resolution_corrections and not trained_here:
        report.notice(
            "The model was trained with resolution corrections, and these true galaxies have none. "
            "If they come from a corrected store, evaluate that whole store instead."
        )


def number(value: float, digits: int = 2, sign: str = "") -> str | None:
    return f"{value:{sign}.{digits}f}".replace("-", "−") if np.isfinite(value) else None


def with_error(score: Score | None, digits: int = 2, sign: str = "") -> str | None:
    if score is None or not np.isfinite(score["value"]):
        return None
    if 0 < score["error"] < 0.5 * 10.0**-digits:  # it would read as 0
        digits += 1
    value, error = number(score["value"], digits, sign), number(score["error"], digits)
    return f"{value}\u00a0±\u00a0{error}" if error else value


def score_cells(row: dict[str, Any]) -> list[str | None]:
    return [
        with_error(row.get("mass_error"), 3),
        with_error(row.get("mass_bias"), 3, "+"),
        *map(with_error, row["distances"].values()),
        with_error(row["auc"]),
    ]


def score_table(report: Report, columns: dict[str, dict[str, Any]], caption: str) -> None:
    """`columns` holds results of a `Scorer`."""
    names = next(iter(columns.values()))["distances"]
    distances = (f"Distance in {_HEADINGS[name]}" for name in names)
    labels = ["Median |Δ log M*| [dex]", "Median Δ log M* [dex]", *distances, "AUC"]
    cells = map(score_cells, columns.values())
    report.table(["", *columns], zip(labels, *cells, strict=True), caption)


def scores(report: Report, comparisons: list[Comparison]) -> None:
    report.section("Scores")
    report.paragraph(
        "The first two rows compare each galaxy with its true self, by the model's mass minus the "
        "true. The next ones compare distributions, by the Wasserstein distance over the true "
        "standard deviation. Fast power is the share of a history's Fourier power in its faster "
        "half of modes. AUC says how well boosted trees tell true star formation histories from "
        f"the model's, in {FOLDS} folds of up to {CLASSIFIED:,} galaxies: 0.5 means that they "
        f"cannot. Errors come from {RESAMPLES} resamples of the hosts. The noise floor is what as "
        "many other true galaxies would score; a model can beat it, as it shares the haloes."
    )
    for each in comparisons:
        found = {name: each.scorer(galaxies) for name, galaxies in each.stages.items()}
        starless = {name: np.isnan(g["log_mass"]).mean() for name, g in each.series.items()}
        floor = each.scorer.noise_floor
        metrics_of(report, each).update(scores=found, noise_floor=floor, starless=starless)
        caption = f"{each.title}."
        if any(starless.values()):
            shares = ", ".join(f"{name} {share:.1%}" for name, share in starless.items())
            caption += f" The distances leave out galaxies without stars: {shares}."
        score_table(report, found | {"noise floor": floor}, caption)
        _check_normalised(report, each)
    rows = ([distribution(each, name, each.series) for name in SUMMARIES] for each in comparisons)
    show(report, "summaries", rows, "The distributions behind the first four distances.")


def distribution(comparison: Comparison, name: str, series: dict[str, Any]) -> Lines:
    curves = histograms({label: galaxies[name] for label, galaxies in series.items()})
    return Lines(comparison.title, LABELS[name], "Probability density", curves, steps=True)


def _check_normalised(report: Report, comparison: Comparison) -> None:
    if not {"modified", "normalised"} <= set(comparison.stages):
        return
    before, after = (comparison.stages[n]["sfr_history"] for n in ("modified", "normalised"))
    share = ((before == after).all(axis=1) & before.any(axis=1)).mean()
    metrics_of(report, comparison)["left_unnormalised"] = share
    if share > _UNNORMALISED_SHARE:
        report.notice(
            f"The normalisation leaves {share:.0%} of the {comparison.kind}s as they were, since "
            "their mass bins have too few galaxies here or had too few in training. A larger box "
            "may score differently at that stage."
        )
