"""What `ablate` measures of each run, and its page: the network paper's Fig. 12."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.analysis import style
from galscale.analysis.arithmetic import log10, ratio
from galscale.analysis.importance.divergence import median_error, spread
from galscale.analysis.importance.running import Outcome
from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import DENSE, SEMI_RECURRENT
from galscale.analysis.report import Report, cell
from galscale.columns import Columns
from galscale.timegrid import bin_centres

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MASS_BINS, _FEWEST_IN_BIN = 6, 10
_METHOD = (
    "Two small networks learn the star formation history from the accretion history, its largest "
    "rate, the final mass and the starting time (Chittenden & Tojeiro 2023, §4.4). The dense one "
    "takes them side by side; the semi-recurrent one reads the history in order. On TNG's centrals "
    "the paper finds that the dense network's mean histories vary 10 to 100 times more, in "
    "variance, from run to run. Everything here is of held-out galaxies."
)
_GENERATIVE = (
    "Both networks are of the paper's method, and this model is generative. It gives only the "
    "galaxy types, the splits and the cuts, so nothing here is about its own networks."
)
_SCORES = {
    "mean_history_error": "Error of the mean histories",
    "mass_error": "Median |Δ log M*| [dex]",
    "validation_loss": "Validation loss",
}


def _mass_bins(log_mass: np.ndarray) -> list[np.ndarray]:
    """The rows of up to six bins of equal width. The last takes in the few heavier haloes too."""
    top = np.sort(log_mass)[-_FEWEST_IN_BIN]
    bins = np.digitize(log_mass, np.linspace(log_mass.min(), top, _MASS_BINS + 1)[1:-1])
    members = (np.flatnonzero(bins == number) for number in range(_MASS_BINS))
    return [rows for rows in members if len(rows) >= _FEWEST_IN_BIN]


def _means(values: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
    return np.array([values[rows].mean(axis=0, dtype=float) for rows in _mass_bins(log_mass)])


def measure_means(estimated: Columns, true: Columns, log_mass: np.ndarray) -> Columns:
    return {
        "means": _means(estimated["sfr_history"], log_mass),
        "mass_error": median_error(*(log10(e["stellar_mass"]) for e in (estimated, true))),
        "losses": estimated["losses"],
    }


def _median(values: np.ndarray) -> float:
    return spread(values.ravel().tolist())["median"]


def _metrics(outcome: Outcome, accretion: np.ndarray, edges: np.ndarray) -> dict[str, Any]:
    log_mass, widths = outcome.galaxies["log_mass"], np.diff(edges)
    true = _means(outcome.galaxies["sfr_history"], log_mass)
    networks, variances = {}, {}
    for name, runs in outcome.variants.items():
        means = np.array([run["means"] for run in runs.values()])
        variances[name] = means.var(axis=0, ddof=1)
        errors = [_median(ratio(np.abs(mean - true) @ widths, true @ widths)) for mean in means]
        networks[name] = {
            "mean_history_quartiles": np.percentile(means, [25, 50, 75], axis=0),
            "run_to_run_spread": _median(ratio(np.sqrt(variances[name]), means.mean(axis=0))),
            "mean_history_error": spread(errors),
            "mass_error": spread([float(run["mass_error"]) for run in runs.values()]),
            "validation_loss": spread([run["losses"].min() for run in runs.values()]),
            "validation_losses": [run["losses"] for run in runs.values()],
        }
    ratios, bins = ratio(variances[DENSE], variances[SEMI_RECURRENT]), _mass_bins(log_mass)
    return {
        "galaxies": len(log_mass),
        "time": bin_centres(edges),
        "log_mass_ranges": [[log_mass[rows].min(), log_mass[rows].max()] for rows in bins],
        "occupancy": [len(rows) for rows in bins],
        "true_mean_history": true,
        # One brief passage through a cluster would swamp a mean.
        "median_accretion_rate": [np.median(np.nan_to_num(accretion[r]), axis=0) for r in bins],
        "variance_ratio": _median(ratios),
        "variance_ratio_by_mass": [_median(each) for each in ratios],
        "networks": networks,
    }


def describe_ablation(
    study: Study, inputs: dict[str, tuple[str, ...]], report: Report, outcomes: dict[str, Outcome]
) -> None:
    report.facts(
        study.facts | {"Runs of each network": study.runs, "Epochs, at most": study.epochs}
    )
    report.paragraph(_METHOD)
    if study.model.card.is_generative:
        report.paragraph(_GENERATIVE)
    for kind, outcome in outcomes.items():
        place = study.data.labels["temporal"].index(inputs[kind][0])
        metrics = _metrics(outcome, outcome.galaxies["temporal"][..., place], study.edges)
        report.metrics[kind] = metrics | {"features": inputs[kind]}
        report.section(f"{kind.capitalize()}s")
        report.paragraph(
            f"{metrics['galaxies']:,} held-out galaxies, from {', '.join(inputs[kind])}. From run "
            f"to run, the dense network's mean history has {cell(metrics['variance_ratio'])} times "
            "the variance of the semi-recurrent one's: the median over mass bins and times."
        )
        report.table(
            ["Network", "Run-to-run spread", *_SCORES.values()],
            [
                [name, each["run_to_run_spread"], *(each[score]["median"] for score in _SCORES)]
                for name, each in metrics["networks"].items()
            ],
            "Medians. The spread is the mean history's standard deviation over its mean. The error "
            "is the area between the predicted and the true mean history, over the true area.",
        )
        report.figure(
            f"{kind}_mean_histories",
            _mean_histories(metrics, np.diff(study.edges)),
            "Mean star formation histories by halo mass: the median and quartiles of the runs, as "
            "in the paper's Fig. 12. The accretion rate is scaled to the true history's area.",
        )
        report.figure(
            f"{kind}_losses",
            _losses(metrics),
            "The validation loss of every run: the mean squared error in Gaussian scores.",
        )


def _mean_histories(metrics: dict[str, Any], widths: np.ndarray) -> Figure:
    time, (figure, panels) = metrics["time"], style.panels(len(metrics["occupancy"]))
    for number, axes in enumerate(panels):
        true = metrics["true_mean_history"][number]
        accretion = metrics["median_accretion_rate"][number]
        scaled = accretion * ratio(true @ widths, np.abs(accretion) @ widths)
        axes.plot(time, scaled, color="0.7", linewidth=1, label="median accretion rate, scaled")
        axes.plot(time, true, label="true", **style.line(0))
        for series, (name, network) in enumerate(metrics["networks"].items(), 1):
            low, median, high = network["mean_history_quartiles"][:, number]
            axes.fill_between(time, low, high, color=style.COLOURS[series], alpha=0.3, linewidth=0)
            axes.plot(time, median, label=name, **style.line(series))
        low, high = metrics["log_mass_ranges"][number]
        axes.set(
            title=rf"log $M$/M$_\odot$ = {low:.2f}–{high:.2f} ({metrics['occupancy'][number]:,})",
            xlabel="cosmic time [Gyr]",
            ylabel=r"mean SFR [M$_\odot$/yr]",
        )
        axes.set_ylim(bottom=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _losses(metrics: dict[str, Any]) -> Figure:
    figure, (axes,) = style.panels(1, width=5)
    for series, (name, network) in enumerate(metrics["networks"].items(), 1):
        for run, losses in enumerate(network["validation_losses"]):
            look = style.marks(series)
            look.update(linewidth=1, markevery=[int(np.argmin(losses))])
            axes.plot(np.arange(len(losses)) + 1, losses, label=None if run else name, **look)
    axes.set(xlabel="epoch", ylabel="validation loss")
    axes.locator_params(axis="x", integer=True)
    axes.legend(title="marked at the best epoch", title_fontsize=8)
    return figure
