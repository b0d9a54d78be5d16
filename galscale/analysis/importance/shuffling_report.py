"""The page and the metrics of `importance`."""

from typing import Any

import numpy as np

from galscale.analysis.importance import shuffling_figures as figures
from galscale.analysis.importance.divergence import (
    LOWEST_XI,
    MASS_BINS,
    compare,
    mass_bins,
    measure_relations,
    median_over,
    middle_masses,
    stands_out,
)
from galscale.analysis.importance.estimates import DRAWS, totals
from galscale.analysis.importance.groups import UNSHUFFLED, Group
from galscale.analysis.importance.running import Outcome
from galscale.analysis.importance.study import Study
from galscale.analysis.report import Report

_RUNS_FOR_A_FLOOR = 5
_METHOD = (
    "Each group of input features is replaced by Gaussian noise{how}. Ξ compares the held-out "
    "galaxies with {reference}: it is the mean of log |1 − σ/σ₀| over "
    f"{MASS_BINS} bins of halo mass, weighted by occupancy and without values below −2 (Chittenden "
    "& Tojeiro 2023, eq. 29). So Ξ = −1 is a change of 10%, and −2 is the lowest. σ is the "
    "scatter (half the range from the 15th to the 85th percentile) or the logarithmic median. The "
    "error is the median |Δ log| from the true galaxies."
)
_GALAXIES = {
    "paper": "The galaxies are the history network's, before the Fourier corrections.",
    "generative": f"Each galaxy is the median of {DRAWS} draws, so its scatter is the part that "
    "the features explain, and lies below the true one. Single draws would hide a loss: what the "
    "features no longer explain is drawn at random instead. The networks always keep the halo's "
    "peak mass and type, so a group counts for what it adds to those.",
}
_RETRAINED = (
    "The unshuffled runs, each against the others, are the noise floor. A group is marked * if its "
    "lower quartile is above all of them. A low value does not show that galaxies ignore a group: "
    "another may stand in for it. A value just above the floor may only show that a network "
    "trained on little data is distracted by noise."
)
_QUICK = (
    "Nothing was retrained. This shows which inputs this one model leans on. It cannot show which "
    "are needed: a network trained without a group may find the same information in others, and "
    "noise makes combinations of features that the model never saw, so effects are overstated. "
    "Runs differ only in their noise, so there is no noise floor, and the values are not "
    "comparable with the paper's. Run without --quick for that."
)
_HEADINGS = {
    "xi_scatter": "Ξ of the scatter",
    "xi_median": "Ξ of the median",
    "error": "Error [dex]",
}


def describe_shuffles(
    study: Study,
    groups: dict[str, list[Group]],
    quick: bool,
    report: Report,
    outcomes: dict[str, Outcome],
) -> None:
    training = {} if quick else {"Epochs, at most": study.epochs}
    report.facts(study.facts | {"Runs of each group": study.runs} | training)
    report.metrics |= {"retrained": not quick, "method": (method := study.model.card.method)}
    if study.model.card.provenance["recipe"].get("match_files"):
        report.notice("The model was trained with --match. These haloes are not degraded for it.")
    if quick:
        report.notice(_QUICK)
    how = " in the trained model" if quick else ", and the histories are learnt afresh"
    reference = "the model's own" if quick else "the unshuffled runs' median"
    report.paragraph(_METHOD.format(how=how, reference=reference))
    report.paragraph(_GALAXIES[method])
    if not quick:
        report.paragraph(_RETRAINED)
        if study.runs < _RUNS_FOR_A_FLOOR:
            report.notice(f"With only {study.runs} runs, a group can top the floor by chance.")
    for kind, outcome in outcomes.items():
        report.metrics[kind] = metrics = _metrics(outcome, groups[kind], study.edges, quick)
        labels = {UNSHUFFLED: UNSHUFFLED} | {group.name: group.label for group in groups[kind]}
        report.section(f"{kind.capitalize()}s")
        report.paragraph(f"{metrics['galaxies']:,} held-out galaxies. {_finding(metrics, labels)}")
        _draw(report, kind, metrics, labels)
        _tabulate(report, metrics, labels)


def _metrics(outcome: Outcome, groups: list[Group], edges: np.ndarray, quick: bool) -> dict:
    log_mass, true = outcome.galaxies["log_mass"], totals(outcome.galaxies, edges)
    truth, (limits, bins) = measure_relations(true, true, log_mass), mass_bins(log_mass)
    quantities = [
        name for name in figures.QUANTITIES if np.isfinite(truth.get(f"{name}.error", np.nan))
    ]
    occupancy, unshuffled = np.bincount(bins, minlength=MASS_BINS), outcome.variants[UNSHUFFLED]
    features, found = {group.name: group.features for group in groups}, dict[str, Any]()
    for name, runs in outcome.variants.items():
        found[name] = {"features": features.get(name, ())}
        for quantity in quantities:
            found[name][quantity] = scores = compare(runs, unshuffled, quantity, occupancy)
            if name != UNSHUFFLED and not quick:
                for score, values in scores.items():
                    values["above_floor"] = stands_out(values, found[UNSHUFFLED][quantity][score])
            scores["curves"] = {c: median_over(runs, f"{quantity}.{c}") for c in figures.CURVES}
            if name == UNSHUFFLED and quick:  # one model has nothing to differ from
                del scores["xi_scatter"], scores["xi_median"]
    return {
        "galaxies": len(log_mass),
        "quantities": quantities,
        "log_mass_edges": limits,
        "occupancy": occupancy,
        "distribution_log_masses": middle_masses(log_mass),
        "true": {q: {c: truth[f"{q}.{c}"] for c in ("grid", *figures.CURVES)} for q in quantities},
        "groups": found,
    }


def _finding(metrics: dict[str, Any], labels: dict[str, str]) -> str:
    """For each quantity, the group that changes its scatter most."""
    found = []
    for quantity in metrics["quantities"]:
        scores = {
            labels[name]: score["median"]
            for name, group in metrics["groups"].items()
            if name != UNSHUFFLED
            and (score := group[quantity]["xi_scatter"]).get(
                "above_floor", score["median"] > LOWEST_XI
            )
        }
        largest = max(scores, key=scores.__getitem__, default="none")
        found.append(f"{figures.QUANTITIES[quantity].lower()}, {largest}")
    return f"The group that changes the scatter most is, for {'; for '.join(found)}."


def _quartiles(score: dict[str, Any], digits: int) -> str | None:
    if not np.isfinite(score["median"]):
        return None
    median, low, high = (f"{each:.{digits}f}" for each in (score["median"], *score["quartiles"]))
    return f"{median}{'*' * score.get('above_floor', False)} ({low} to {high})".replace("-", "−")


def _tabulate(report: Report, metrics: dict[str, Any], labels: dict[str, str]) -> None:
    quantities, groups = metrics["quantities"], metrics["groups"]
    for score, heading in _HEADINGS.items():
        digits = 3 if score == "error" else 2
        rows = [
            [labels[name], *(_quartiles(group[quantity][score], digits) for quantity in quantities)]
            for name, group in groups.items()
            if score in group[quantities[0]]
        ]
        header = ["Group", *(figures.QUANTITIES[quantity] for quantity in quantities)]
        report.table(header, rows, f"{heading}: the median of the runs, and their quartiles.")
    members = [[labels[n], ", ".join(g["features"])] for n, g in groups.items() if g["features"]]
    report.table(["Group", "Features"], members, "What each group holds.")


def _draw(report: Report, kind: str, metrics: dict[str, Any], labels: dict[str, str]) -> None:
    report.figure(
        f"{kind}_xi",
        figures.scores(metrics, labels, _HEADINGS),
        "Each run (dots), with the median and quartiles. Further right, the group matters more. "
        "Grey spans the unshuffled values.",
    )
    if any(np.isfinite(true["scatter"]).any() for true in metrics["true"].values()):
        report.figure(
            f"{kind}_scatter",
            figures.scatters(metrics, labels, kind),
            "The scatter at fixed halo mass: the median of each group's runs, averaged over "
            "neighbouring bins.",
        )
    if any(np.isfinite(true["grid"]).all() for true in metrics["true"].values()):
        low, high = metrics["distribution_log_masses"]
        report.figure(
            f"{kind}_distributions",
            figures.distributions(metrics, labels),
            f"Smoothed distributions at halo masses of log M/Msun = {low:.2f} to {high:.2f}: the "
            "median of each group's runs, as in the paper's Fig. 24.",
        )
