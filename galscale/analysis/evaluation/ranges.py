"""The section on a generative model's many draws of each galaxy: their median, and their range."""

import numpy as np

from galscale.analysis.arithmetic import log10
from galscale.analysis.evaluation import curves
from galscale.analysis.evaluation.comparison import FEWEST_GALAXIES, Comparison
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.painters import DRAWN, DRAWS
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.quantities import BANDS
from galscale.analysis.evaluation.tables import metrics_of, with_error
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.pipeline.galaxies import summarise_block
from galscale.schema import PERCENTILES, SPREADS

_LOW, _, _HIGH = PERCENTILES
_BAND = "r"
_NAMES = {
    "formed_mass": "M*",
    "metallicity": "metallicity",
    "age": "age",
    "sfr": "today's rate",
    _BAND: f"{_BAND} magnitude",
}
_MEDIANS = {
    "mass_error": ("Median |Δ log M*| of the median [dex]", ""),
    "mass_mean_bias": ("Mean Δ log M* of the median [dex]", "+"),
}
_ROUNDING = 1e-5


def inside(values: np.ndarray, percentiles: np.ndarray) -> np.ndarray:
    """1 or 0, and NaN without a range. An end counts as inside, since draws can tie."""
    low, _, high = percentiles.T
    at_end = np.isclose(values[:, None], percentiles, _ROUNDING, 0).any(axis=1)
    return np.where(np.isnan(low), np.nan, at_end | (low < values) & (values < high))


def _covered(comparison: Comparison, galaxies: Columns) -> Columns:
    values = summarise_block(galaxies, comparison.edges)
    painted = comparison.painted
    found = {
        name: inside(values[name], painted[SPREADS[name]]) for name in _NAMES if name in values
    }
    # Otherwise the ranges' light has metallicities, and that of these galaxies has none.
    if ("metallicity" in values) == (SPREADS["metallicity"] in painted):
        magnitudes = painted[SPREADS["magnitude"]][:, BANDS.index(_BAND)]
        found[_BAND] = inside(
            np.where(np.isnan(galaxies[_BAND]), np.inf, galaxies[_BAND]), magnitudes
        )
    return found


def _median_scores(comparison: Comparison) -> dict:
    median = comparison.painted[SPREADS["formed_mass"]][:, 1]
    ranged = np.isfinite(median)
    return {"galaxies": ranged.sum(), **comparison.scorer.mass(log10(median), ranged)}


def write(report: Report, comparisons: list[Comparison]) -> None:
    columns, panels = {}, []
    for each in comparisons:
        if (found := _median_scores(each))["galaxies"] < FEWEST_GALAXIES:
            continue
        covered = {name: _covered(each, galaxies) for name, galaxies in each.series.items()}
        found["coverage"] = {
            quantity: {name: each.scorer.mean(covered[name][quantity]) for name in covered}
            for quantity in covered["true"]
        }
        metrics_of(report, each)["draws"] = columns[each.title] = found
        panels.append([_by_halo_mass(each, covered)])
    if not columns:
        return
    report.section("Many draws of each galaxy")
    report.paragraph(
        "One draw differs from the true galaxy by the scatter of both. The best guess is the "
        f"median of many, here {DRAWS} others. If the model's scatter is right, the range between "
        f"their {_LOW}th and {_HIGH}th percentiles holds the true galaxy as often as it holds the "
        f"drawn one. That is {_HIGH - _LOW}% of the time, or more where draws tie, as at a rate of "
        "zero."
    )
    _table(report, columns)
    caption = "How often the range of M* holds each galaxy, with the truth's 1σ interval."
    show(report, "coverage", panels, caption)


def _table(report: Report, columns: dict[str, dict]) -> None:
    found = list(columns.values())
    rows = [["Galaxies", *(each["galaxies"] for each in found)]]
    for score, (label, sign) in _MEDIANS.items():
        rows.append([label, *(with_error(each[score], 3, sign) for each in found)])
    for quantity in found[0]["coverage"]:
        shares = (each["coverage"][quantity] for each in found)
        cells = (f"{with_error(s['true'])} ({s[DRAWN]['value']:.2f})" for s in shares)
        rows.append([f"Share inside the range of {_NAMES[quantity]}", *cells])
    caption = "The shares are of the true galaxies and, in brackets, of the drawn ones."
    report.table(["", *columns], rows, caption)


def _by_halo_mass(comparison: Comparison, covered: dict[str, Columns]) -> Lines:
    mass = comparison.haloes["log_mass"]
    edges = curves.relation_edges(mass[np.isfinite(covered["true"]["formed_mass"])])
    found: dict[str, Curve] = {
        name: curves.fractions(mass, each["formed_mass"], edges) for name, each in covered.items()
    }
    labels = (comparison.title, comparison.halo_mass_label, "Share inside the range")
    return Lines(*labels, found, {"ylim": (0, 1.02)})
