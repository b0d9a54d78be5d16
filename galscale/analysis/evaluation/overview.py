"""The section of scores."""

from typing import Any

import numpy as np

from galscale.analysis.evaluation.comparison import Comparison
from galscale.analysis.evaluation.curves import histograms
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.quantities import LABELS
from galscale.analysis.evaluation.scores import CLASSIFIED, FOLDS, RESAMPLES, SUMMARIES
from galscale.analysis.evaluation.tables import metrics_of, score_table
from galscale.analysis.report import Report

_UNNORMALISED_SHARE = 0.1


def write(report: Report, comparisons: list[Comparison]) -> None:
    report.section("Scores")
    report.paragraph(
        "The first three rows compare each galaxy with its true self, by the model's mass minus "
        "the true. The next ones compare distributions, by the Wasserstein distance over the true "
        "standard deviation. Fast power is the share of a history's Fourier power in its faster "
        "half of modes. AUC says how well boosted trees that know the halo's mass tell true "
        f"histories from the model's, in {FOLDS} folds of up to {CLASSIFIED:,} galaxies: 0.5 means "
        f"that they cannot. Errors come from {RESAMPLES} resamples of the hosts. The noise floor "
        "is what as many other true galaxies would score; a model can beat it, as it shares the "
        "haloes."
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
