"""Sections on galaxies' totals: mass, metallicity, age and quenching."""

from collections.abc import Callable

import numpy as np

from galscale.analysis.arithmetic import log10, ratio
from galscale.analysis.evaluation import curves, published
from galscale.analysis.evaluation.comparison import Comparison
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.panels import Lines, Map, show
from galscale.analysis.evaluation.quantities import LABELS, QUENCHED_LOG_SSFR, quenched
from galscale.analysis.evaluation.tables import metrics_of
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.timegrid import bin_centres

_FEWEST_IN_CELL = 2

Summarise = Callable[[np.ndarray, np.ndarray, np.ndarray], Curve]


def relation(
    comparison: Comparison,
    values: Callable[[Columns], np.ndarray] | str,
    ylabel: str | None = None,
    summarise: Summarise = curves.medians,
    *,
    by_halo: bool = False,
    series: dict[str, Columns] | None = None,
) -> Lines:
    """A quantity against halo mass, or else against each series' own stellar mass."""
    edges = curves.relation_edges((comparison.haloes if by_halo else comparison.true)["log_mass"])
    found = {
        name: summarise(
            (comparison.haloes if by_halo else galaxies)["log_mass"],
            galaxies[values] if isinstance(values, str) else values(galaxies),
            edges,
        )
        for name, galaxies in (series or comparison.series).items()
    }
    xlabel = comparison.halo_mass_label if by_halo else LABELS["log_mass"]
    last = comparison.last_stage if summarise is not curves.fractions else None
    return Lines(comparison.title, xlabel, ylabel or LABELS[str(values)], found, outlined=last)


def metallicity_scatter(comparison: Comparison, series: dict[str, Columns] | None = None) -> Lines:
    def log_metallicity(galaxies: Columns) -> np.ndarray:
        return log10(galaxies["metallicity"])

    label = "Scatter of log Z [dex]"
    return relation(comparison, log_metallicity, label, curves.scatters, series=series)


def mass_scatter(comparison: Comparison, series: dict[str, Columns] | None = None) -> Lines:
    label = "Scatter of log M* [dex]"
    return relation(comparison, "log_mass", label, curves.scatters, by_halo=True, series=series)


def write(report: Report, comparisons: list[Comparison]) -> None:
    ranges = comparisons[0].ranges
    report.section("Stellar mass")
    show(
        report,
        "stellar_to_halo_mass",
        (
            [relation(each, "log_mass", by_halo=True), mass_scatter(each), _mass_function(each)]
            for each in comparisons
        ),
        f"The median stellar mass at each halo mass, its standard deviation, and the mass function "
        f"of the scored haloes' galaxies, which the cut on haloes bends at low mass. {ranges}",
    )
    for each in comparisons:
        published.stellar_mass_table(report, each)
    _formation_time(report, comparisons)

    if "metallicity" in comparisons[0].true:
        report.section("Metallicity")
        rows = ([relation(each, "metallicity"), metallicity_scatter(each)] for each in comparisons)
        caption = f"The mass–metallicity relation's median and standard deviation. {ranges}"
        show(report, "mass_metallicity", rows, caption)
        for each in comparisons:
            published.metallicity_table(report, each)

    report.section("Ages and quenching")
    show(
        report,
        "ages_and_quenching",
        (
            [relation(each, "age"), relation(each, quenched, "Quenched fraction", curves.fractions)]
            for each in comparisons
        ),
        f"Left: median ages. {ranges} Right: the share of galaxies whose sSFR over the last Gyr is "
        f"below 1e{QUENCHED_LOG_SSFR} per year, with the truth's 1σ interval.",
    )
    for each in comparisons:
        metrics_of(report, each)["quenched_fraction"] = {
            name: quenched_fraction(galaxies) for name, galaxies in each.series.items()
        }


def quenched_fraction(galaxies: Columns) -> float:
    known = quenched(galaxies)[np.isfinite(galaxies["log_mass"])]
    return float(known.mean()) if len(known) else np.nan


def _mass_function(comparison: Comparison) -> Lines:
    edges, found = curves.relation_edges(comparison.true["log_mass"]), {}
    per_dex = 1 / np.diff(edges) / (comparison.volume or 1)
    for name, galaxies in comparison.series.items():
        counts = np.histogram(galaxies["log_mass"][np.isfinite(galaxies["log_mass"])], edges)[0]
        found[name] = Curve(bin_centres(edges), log10(counts * per_dex))
    label = "log Φ [Mpc⁻³ dex⁻¹]" if comparison.volume else "log galaxies per dex"
    return Lines(comparison.title, LABELS["log_mass"], label, found)


def _offset(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of y from its running median."""
    trend = curves.medians(x, y, curves.relation_edges(x))
    if not len(trend.x):
        return np.full_like(y, np.nan)
    # Beyond the outer bins' centres the trend is not known, and holding it flat would bias.
    return y - np.interp(x, trend.x, trend.y, left=np.nan, right=np.nan)


def _formation_time(report: Report, comparisons: list[Comparison]) -> None:
    times = np.concatenate([each.haloes["formation_time"] for each in comparisons])
    limits, rows = curves.even_edges(times, 1, 5), []
    for each in comparisons:
        halo_mass, time = each.haloes["log_mass"], each.haloes["formation_time"]
        cells = int(np.clip(len(time) ** 0.5 / 2, 4, 30))
        edges = [curves.even_edges(x, cells, 0.1) for x in (halo_mass, each.true["log_mass"])]
        time_offset, trends, row = _offset(halo_mass, time), {}, []
        for name, galaxies in each.series.items():
            mass = galaxies["log_mass"]
            trends[name] = curves.rank_correlation(time_offset, _offset(halo_mass, mass))
            known = np.isfinite(mass + time)
            count, total = (
                np.histogram2d(halo_mass[known], mass[known], edges, weights=weights)[0]
                for weights in (None, time[known])
            )
            title = f"{each.title}, {name}{correlation_note(trends[name])}"
            labels = (title, each.halo_mass_label, LABELS["log_mass"])
            means = ratio(total, count * (count >= _FEWEST_IN_CELL))
            meaning = "Mean formation time [Gyr]"
            row.append(Map(*labels, edges[0], edges[1], means, tuple(limits), meaning))
        metrics_of(report, each)["formation_time_correlation"] = trends
        rows.append(row)
    show(
        report,
        "formation_time",
        rows,
        "The same relation, by the cosmic time at which the halo had half of its final mass. ρ is "
        "the rank correlation of that time with stellar mass at fixed halo mass: it is negative "
        "if early haloes have heavier galaxies.",
    )


def correlation_note(value: float) -> str:
    return f": ρ = {value:.2f}".replace("-", "−") if np.isfinite(value) else ""
