"""The report's sections, each with its figures and its share of the metrics."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from galscale.analysis.report import Report, cell
from galscale.analysis.transfer import figures
from galscale.analysis.transfer.differences import Difference
from galscale.analysis.transfer.satellites import Losses
from galscale.analysis.transfer.shifts import LEAST_DISTANCE, LOG_EDGES, Comparison, FeatureShift
from galscale.analysis.transfer.trust import PASSED, RULE, TOLERANCES, Verdict
from galscale.model.reference import FEWEST, comparable_unit
from galscale.pipeline.survey import epochs
from galscale.schema import GALAXY_TYPES, TEMPORAL_FEATURES
from galscale.timegrid import TimeGrid

log = logging.getLogger("galscale")

_GALAXIES = {
    "paper": "The networks predict smooth histories for a sample of the box.",
    "generative": "The model draws one galaxy for each halo in a sample of the box.",
}
_MARKS = (
    "A triangle marks a flagged cell, and points the way that the median moved. A dot marks one "
    "where it is the share of missing values, or the shape, that changed. White cells have under "
    f"{FEWEST} haloes in the box or in training."
)


def _span(first: int, last: int) -> list[float]:
    """The log10 masses at which some bins begin and end."""
    return np.round([LOG_EDGES[first], LOG_EDGES[last + 1]], 2).tolist()


def _between(values: list[float] | None) -> str:
    return "–" if values is None else " to ".join(dict.fromkeys(f"{v:.1f}" for v in values))


def _measured(value: float | None, error: float | None, digits: int) -> str | None:
    if value is None or error is None or np.isnan(value):
        return None
    return f"{value:+.{digits}f} ± {error:.{digits}f}".replace("-", "−")


def trust(
    report: Report, verdicts: dict[str, Verdict], comparison: Comparison, method: str
) -> None:
    report.section("Where to trust the galaxies")
    report.metrics["trust"], rows = {"tolerances": TOLERANCES}, []
    for kind, verdict in verdicts.items():
        if verdict.trusted is None:
            reasons = "; ".join(dict.fromkeys(verdict.bins.values()))
            report.notice(
                f"{kind.capitalize()}s: no mass bin passes, so no range is given ({reasons}). "
                f"Deciding takes {FEWEST} haloes in a bin, and the model's time grid."
            )
        else:
            text = (
                f"{kind.capitalize()}s: trust peak masses from {verdict.trusted[0]:.2g} to "
                f"{verdict.trusted[1]:.2g} Msun, which hold {verdict.share:.0%} of them."
            )
            report.paragraph(text)
            log.info("%s", text)
        bins = _bins(verdict, comparison, GALAXY_TYPES.index(kind))
        summary = {"peak_mass_range": verdict.trusted, "share": verdict.share, "bins": bins}
        report.metrics["trust"][kind] = summary
        rows += [
            [
                kind,
                _between(each["log_peak_mass"]),
                each["haloes"],
                _measured(each["log_formed_mass_shift"], each["log_formed_mass_error"], 3),
                _measured(each["age_shift"], each["age_error"], 2),
                each["status"],
            ]
            for each in bins
            if each["status"] != PASSED and each["haloes"]
        ]
    report.paragraph(f"{_GALAXIES[method]} {RULE}")
    report.paragraph(
        "This tests the move from one box to another, and takes galaxies at a fixed peak mass to "
        "be the same in both. The model's own error comes on top, and `evaluate` measures that."
    )
    if figure := figures.outcomes(verdicts, comparison):
        caption = (
            "The model's median galaxy in the box, less that in training, with standard errors."
        )
        report.figure("trust", figure, caption)
    header = ["Type", "log peak mass [Msun]", "Haloes", "Stellar mass [dex]", "Age [Gyr]", "Why"]
    report.table(header, rows, "The bins that did not pass.")


def _bins(verdict: Verdict, comparison: Comparison, kind: int) -> list[dict[str, Any]]:
    columns = {"haloes": comparison.box.arrays["haloes"][kind]}
    for name in TOLERANCES:
        columns[f"{name}_shift"], columns[f"{name}_error"] = comparison.outcome(name, kind)
    return [
        {"log_peak_mass": _span(number, number), "status": status}
        | {name: values[number] for name, values in columns.items()}
        for number, status in verdict.bins.items()
    ]


def differences(report: Report, found: list[Difference]) -> None:
    report.section("The simulations")
    report.metrics["differences"] = {
        each.name: {key: asdict(each)[key] for key in ("box", "training", "differs")}
        for each in found
    }
    rows = [
        [each.label, each.box, ", ".join(map(cell, each.training)) or None, "yes" * each.differs]
        for each in found
    ]
    if unlike := [row for row in rows if row[-1]]:
        texts = [f"{label}: {cell(ours)} against {theirs}" for label, ours, theirs, _ in unlike]
        report.notice(f"The box differs from the training data. {'. '.join(texts)}.")
    caption = "A dash stands for a value that was not recorded."
    report.table(["", "Box", "Training", "Differs"], rows, caption)


def _flagged(name: str, shift: FeatureShift, ages: np.ndarray) -> dict[str, Any]:
    bins, times = np.nonzero(shift.flagged)
    moved = shift.shift[shift.flagged & np.isfinite(shift.shift)]
    return {
        "cells": len(bins),
        "compared": np.isfinite(shift.distance).sum(),
        "log_peak_mass": _span(int(bins.min()), int(bins.max())),
        "time": ages[[times.min(), times.max()]] if name in TEMPORAL_FEATURES else None,
        "shift": np.median(moved) if len(moved) else None,
        "unit": comparable_unit(name),
        "missing": np.median(shift.missing[shift.flagged]),
    }


def features(report: Report, comparison: Comparison, kinds: list[str], grid: TimeGrid) -> None:
    ages, rows, flagged, maps = grid.cosmology.age(epochs(grid)), [], {}, {}
    of_type = {kind: comparison.features[GALAXY_TYPES.index(kind)] for kind in kinds}
    for kind, shifts in of_type.items():
        flagged[kind] = {n: _flagged(n, s, ages) for n, s in shifts.items() if s.flagged.any()}
        rows += [
            [
                kind,
                name,
                f"{each['cells']} of {each['compared']}",
                _between(each["log_peak_mass"]),
                _between(each["time"]),
                each["shift"] and f"{cell(each['shift'])} {each['unit']}",
                f"{round(100 * each['missing']):+d}%".replace("-", "−"),
            ]
            for name, each in flagged[kind].items()
        ]
        bins = np.flatnonzero(comparison.box.arrays["count"][GALAXY_TYPES.index(kind)])
        maps[kind] = {
            "log_peak_mass": [_span(number, number) for number in bins.tolist()],
            "features": {
                name: {key: _rounded(values[bins]) for key, values in vars(shift).items()}
                for name, shift in shifts.items()
            },
        }
    report.metrics |= {"flagged_features": flagged, "shifts": {"time": ages} | maps}
    report.section("The features")
    report.paragraph(
        "Each input is compared at a fixed type, peak mass and epoch, with the training store "
        "that is nearest in resolution and snapshot spacing. The distance is the largest gap "
        "between the two cumulative distributions, from 0 to 1. A cell is flagged if that is over "
        f"{LEAST_DISTANCE} and beyond the sampling noise. Rates and masses are taken over the peak "
        "mass, and radii and velocities over its cube root."
    )
    if not any(np.isfinite(s.distance).any() for each in of_type.values() for s in each.values()):
        report.paragraph("No mass bin has enough haloes in both to compare them.")
    elif not rows:
        report.paragraph("No feature is flagged.")
    header = ["Type", "Feature", "Cells", "log peak mass [Msun]", "Time [Gyr]", "Shift", "Missing"]
    caption = "Flagged features, with the median change over their flagged cells."
    report.table(header, rows, caption)
    for kind, shifts in of_type.items():
        for cube, figure in figures.by_cube(shifts, ages).items():
            report.figure(f"{kind}_{cube}", figure, f"The {cube} features of {kind}s. {_MARKS}")


def _rounded(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == bool else values.astype(float).round(4)


def satellites(report: Report, losses: Losses | None) -> None:
    report.metrics["satellites"] = None
    if losses is None:
        return
    columns = {name: getattr(losses, name) for name in ("stripped", "expected", "found", "lost")}
    columns |= {"error": losses.error, "flagged": losses.flagged}
    *bins, total = (
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    )
    spans = [{"log_peak_mass": _span(number, number)} for number in losses.bins]
    report.metrics["satellites"] = total | {
        "training_store": losses.store,
        "log_peak_mass": _span(*losses.bins[[0, -1]]),
        "bins": [span | each for span, each in zip(spans, bins, strict=True)],
    }
    report.section("Satellites lost to resolution")
    text = (
        f"Above a peak mass of {10 ** LOG_EDGES[losses.bins[0]]:.2g} Msun, {total['stripped']:.0%} "
        f"of the satellites of {losses.store} end below the box's resolution limit."
    )
    if np.isfinite(total["lost"]):
        text += (
            f" Hosts of the same masses would have {total['expected']:,.0f} satellites there, and "
            f"the box's have {total['found']:,}: {abs(total['lost']):.0%} ± {total['error']:.0%} "
            f"{'fewer' if total['lost'] >= 0 else 'more'}."
        )
    if len(short := losses.bins[losses.flagged[:-1]]):
        report.notice(
            f"{text} Satellites are missing up to {10 ** LOG_EDGES[short[-1] + 1]:.2g} Msun. No "
            "model restores them, so number densities and clustering are short of them too."
        )
    else:
        report.paragraph(text)
    caption = "Estimated from final masses alone and, where hosts are known, from counts in hosts."
    report.figure("satellites", figures.satellites(losses), caption)
