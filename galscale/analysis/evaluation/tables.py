"""Scores as the page's tables show them, and their place in the metrics."""

from typing import Any

import numpy as np

from galscale.analysis.evaluation.comparison import Comparison
from galscale.analysis.evaluation.scores import Score
from galscale.analysis.report import Report

_HEADINGS = {
    "log_mass": "mass",
    "age": "age",
    "log_ssfr": "recent sSFR",
    "fast_power": "fast power",
    "metallicity": "metallicity",
    "g-r": "g − r",
}


def metrics_of(report: Report, comparison: Comparison) -> dict[str, Any]:
    return report.metrics.setdefault(comparison.kind, {})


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
        with_error(row.get("mass_mean_bias"), 3, "+"),
        *map(with_error, row["distances"].values()),
        with_error(row["auc"]),
    ]


def score_table(report: Report, columns: dict[str, dict[str, Any]], caption: str) -> None:
    """`columns` holds results of a `Scorer`."""
    names = next(iter(columns.values()))["distances"]
    distances = (f"Distance in {_HEADINGS[name]}" for name in names)
    masses = ("Median |Δ log M*| [dex]", "Median Δ log M* [dex]", "Mean Δ log M* [dex]")
    labels = [*masses, *distances, "AUC"]
    cells = map(score_cells, columns.values())
    report.table(["", *columns], zip(labels, *cells, strict=True), caption)
