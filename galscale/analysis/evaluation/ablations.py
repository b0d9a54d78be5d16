"""The corrections with parts switched off: the corrections paper's Appendix A."""

from typing import Any

import numpy as np

from galscale.analysis.arithmetic import log10
from galscale.analysis.evaluation.comparison import Comparison, stellar_mass_bins
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.histories import mean_history
from galscale.analysis.evaluation.light import WAVELENGTH, stacked_spectrum
from galscale.analysis.evaluation.overview import distribution
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.quantities import quenched
from galscale.analysis.evaluation.relations import (
    mass_scatter,
    metallicity_scatter,
    quenched_fraction,
)
from galscale.analysis.evaluation.tables import metrics_of, number, score_table, with_error
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.schema import HISTORIES


def write(report: Report, comparisons: list[Comparison]) -> None:
    report.section("Ablations")
    report.paragraph(
        "Case I keeps only the filter on negative values, and has no normalisation. Case II has "
        "all four filters and no normalisation, so it is the modified stage. Case III lacks only "
        "the filter that keeps quenched galaxies quenched. Case IV lacks only the floor on "
        "centrals' late histories, so for satellites it is the whole method. All use the same "
        "networks and donors."
    )
    for each in comparisons:
        _tables(report, each)
    show(
        report,
        "ablation_relations",
        (_relations(each) for each in comparisons),
        "Each case's mean star formation history, colours, and scatter.",
    )
    show(
        report,
        "ablation_spectra",
        (_spectra(each) for each in comparisons),
        "Each case's median spectrum over the true one, for the same haloes, by true stellar mass.",
    )


def _series(comparison: Comparison) -> dict[str, Columns]:
    last = comparison.last_stage
    return {"true": comparison.true, last: comparison.stages[last], **comparison.cases}


def _symptoms(comparison: Comparison, galaxies: Columns) -> dict[str, Any]:
    """What each filter is there to prevent."""
    true, median = comparison.true, comparison.scorer.median
    first = [each["sfr_history"][:, 0].mean(dtype=float) for each in (galaxies, true)]
    reddening = galaxies["g-r"] - true["g-r"]
    return {
        "first_bin_bias": float(np.subtract(*log10(np.array(first)))),
        "quenched_fraction": quenched_fraction(galaxies),
        "quenched_colour_bias": median(np.where(quenched(true) == 1, reddening, np.nan)),
        "star_forming_colour_bias": median(np.where(quenched(true) == 0, reddening, np.nan)),
    }


def _tables(report: Report, comparison: Comparison) -> None:
    metrics = metrics_of(report, comparison)

    def scores(galaxies: Columns) -> dict[str, Any]:
        for name, stage in comparison.stages.items():  # a case may be one of these
            if all(np.array_equal(stage[h], galaxies[h]) for h in HISTORIES if h in stage):
                return metrics["scores"][name]
        return comparison.scorer(galaxies)

    found = {
        name: scores(galaxies) | _symptoms(comparison, galaxies)
        for name, galaxies in _series(comparison).items()
        if name != "true"
    }
    metrics["ablations"] = found
    score_table(report, found, f"{comparison.title}: the scores.")
    report.table(
        [
            "",
            "Δ log mean rate in the first bin [dex]",
            "Quenched fraction",
            "Δ(g − r) of the truly quenched [mag]",
            "Δ(g − r) of the others [mag]",
        ],
        (
            [
                name,
                number(row["first_bin_bias"], 2, "+"),
                number(row["quenched_fraction"], 3),
                with_error(row["quenched_colour_bias"], 3, "+"),
                with_error(row["star_forming_colour_bias"], 3, "+"),
            ]
            for name, row in found.items()
        ),
        f"{comparison.title}: what the filters guard against. Δ is model minus true, and colours "
        "are medians. Choosing galaxies by their true state makes any model look too blue for the "
        "quenched, so compare the rows. The true quenched fraction is "
        f"{quenched_fraction(comparison.true):.3f}.",
    )


def _relations(comparison: Comparison) -> list[Lines]:
    series, everything = _series(comparison), np.arange(len(comparison.true["log_mass"]))
    history = mean_history(comparison, "sfr_history", comparison.title, everything, series)
    history.curves.update({name: Curve(each.x, each.y) for name, each in history.curves.items()})
    panels = [history, distribution(comparison, "g-r", series), mass_scatter(comparison, series)]
    if "metallicity" in comparison.true:
        panels.append(metallicity_scatter(comparison, series))
    return panels


def _spectra(comparison: Comparison) -> list[Lines]:
    panels = []
    for label, rows in stellar_mass_bins(comparison.true).items():
        stacks = {n: stacked_spectrum(comparison, g, rows) for n, g in _series(comparison).items()}
        true = stacks["true"]
        ratios = {n: Curve(s.x, s.y - true.y) for n, s in stacks.items() if len(s.x) == len(true.x)}
        title = f"{comparison.title}, {label}"
        panels.append(Lines(title, WAVELENGTH, "Δ log Lν [dex]", ratios))
    return panels
