"""What the errors in a smooth prediction's light follow: the network paper's Figs 18, 19 and 22."""

import numpy as np

from galscale.analysis.arithmetic import ratio
from galscale.analysis.evaluation import curves, quantities
from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN, Comparison
from galscale.analysis.evaluation.histories import frequencies
from galscale.analysis.evaluation.panels import Map, density, show
from galscale.analysis.evaluation.quantities import amplitudes
from galscale.analysis.evaluation.relations import correlation_note
from galscale.analysis.evaluation.tables import metrics_of
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.schema import HISTORIES

_FAST = 0.3  # per Gyr
_ACTIVE = (75, 95)  # percentiles of today's star formation rate

_MISSING = {
    "sfr_history": "Missing fast SFR amplitude",
    "metallicity_history": "Missing fast Z amplitude",
}
_RESIDUALS = {
    "luminosity": "Missing share of luminosity",
    "halpha": "Missing share of Hα",
    "g-r": "|Δ(g − r)| [mag]",
}


def _residual_pairs(
    comparison: Comparison, galaxies: Columns, rows: np.ndarray
) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """By history and residual: the missing share of fast amplitude, and that residual."""
    true, fast = comparison.true, frequencies(comparison.edges) >= _FAST

    def missing(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return 1 - ratio(ours, theirs)

    both = (galaxies, true)
    power = {
        name: missing(*(amplitudes(each[name][rows])[:, fast].sum(axis=1) for each in both))
        for name in HISTORIES
        if name in true
    }
    residuals = {
        "luminosity": missing(*(quantities.luminosity(e, rows, comparison.table) for e in both))
    }
    if "halpha" in true:
        residuals["halpha"] = missing(*(each["halpha"][rows] for each in both))
    residuals["g-r"] = np.abs(galaxies["g-r"] - true["g-r"])[rows]
    return {
        (history, name): (power[history], values)
        for history in power
        for name, values in residuals.items()
        if history == "sfr_history" or name == "g-r"
    }


def _residual_maps(report: Report, comparison: Comparison) -> list[Map]:
    sfr = comparison.true["sfr_history"][:, -1]
    low, high = np.percentile(sfr, _ACTIVE)
    rows = np.flatnonzero((sfr >= low) & (sfr <= high) & (sfr > 0))
    if len(rows) < FEWEST_IN_BIN:
        return []
    maps, found = [], {}
    for stage, galaxies in comparison.stages.items():
        pairs = _residual_pairs(comparison, galaxies, rows)
        trends = {key: curves.rank_correlation(*pair) for key, pair in pairs.items()}
        found[stage] = {f"{name} with {history}": v for (history, name), v in trends.items()}
        if len(found) > 1:
            continue
        for (history, name), pair in pairs.items():
            title = comparison.title + correlation_note(trends[history, name])
            edges = [curves.even_edges(v, int(np.clip(len(rows) ** 0.5, 6, 30)), 2) for v in pair]
            maps.append(density((title, _MISSING[history], _RESIDUALS[name]), *pair, edges))
    metrics_of(report, comparison)["residual_correlations"] = found
    return maps


def write(report: Report, comparisons: list[Comparison]) -> None:
    stage = comparisons[0].first_stage
    show(
        report,
        "residuals",
        [_residual_maps(report, each) for each in comparisons],
        f"Errors in the {stage} light, against the share of Fourier amplitude above {_FAST} per "
        f"Gyr that the {stage} history lacks, for galaxies between percentiles {_ACTIVE[0]} and "
        f"{_ACTIVE[1]} of today's true star formation rate. A missing share is 1 − model / true, "
        "and ρ is the rank correlation. A history that is too low overall adds to both axes.",
    )
