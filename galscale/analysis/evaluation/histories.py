"""Sections on whole histories, in time and in frequency."""

import numpy as np

from galscale.analysis.arithmetic import log10, ratio
from galscale.analysis.evaluation import curves
from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN, Comparison, stellar_mass_bins
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.panels import Lines, Map, density, show
from galscale.analysis.evaluation.published import halo_mass_bins
from galscale.analysis.evaluation.quantities import LABELS, amplitudes
from galscale.analysis.evaluation.tables import metrics_of
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.pipeline.galaxies import AMPLITUDES
from galscale.schema import HISTORIES, SOLAR_METALLICITY
from galscale.timegrid import bin_centres

STACKED = 5000
"""The most galaxies in a stack."""

FREQUENCY = "Frequency [1/Gyr]"
_TIME = "Cosmic time [Gyr]"
_NAMES = dict(zip(HISTORIES, ("star formation", "metallicity"), strict=True))
_UNITS = dict(zip(HISTORIES, (1, SOLAR_METALLICITY), strict=True))
_SHOWN_MODES = (1, 2, 5)


def frequencies(edges: np.ndarray) -> np.ndarray:
    """Per Gyr. They are nominal, since the bins are uneven."""
    return np.arange((len(edges) - 1) // 2 + 1) / (edges[-1] - edges[0])


def write(report: Report, comparisons: list[Comparison]) -> None:
    histories = [name for name in HISTORIES if name in comparisons[0].true]
    ranges, first = comparisons[0].ranges, comparisons[0].first_stage
    report.section("Histories")
    for name in histories:
        rows = (
            [
                mean_history(each, name, f"{each.title}, {label}", members, each.series)
                for label, members in halo_mass_bins(each).items()
            ]
            for each in comparisons
        )
        caption = f"Mean {_NAMES[name]} histories, in bins of halo mass. {ranges}"
        show(report, f"mean_{name}", rows, caption)
    for name in histories:
        caption = f"Random {_NAMES[name]} histories, by halo_id and, in brackets, true log M*."
        show(report, f"sample_{name}", (_samples(each, name) for each in comparisons), caption)

    if len(frequencies(comparisons[0].edges)) < 2:
        return
    report.section("Fourier analysis")
    for name in histories:
        show(
            report,
            f"amplitudes_{name}",
            (_amplitudes(each, name) for each in comparisons),
            f"The mean Fourier amplitudes of the {_NAMES[name]} histories, each over its mode 0. "
            f"{ranges}",
        )
    show(
        report,
        "phases",
        [_phases(report, each) for each in comparisons],
        f"The phases of the true and the {first} star formation histories, at three periods. They "
        "gather on the diagonal as far as the model can tell them from the halo.",
    )
    show(
        report,
        "phase_agreement",
        ([_agreement_by_mass(each)] for each in comparisons),
        "How well those phases agree at each frequency, by true stellar mass: the mean cosine of "
        "their difference, scaled so that 0 is what unrelated galaxies give and 1 is perfect.",
    )


def mean_history(
    comparison: Comparison, name: str, title: str, rows: np.ndarray, series: dict[str, Columns]
) -> Lines:
    times, found, rows = bin_centres(comparison.edges), {}, rows[:STACKED]
    for label, galaxies in series.items():
        # A galaxy without stars has a rate, of 0, but no metallicity.
        known = rows if name == "sfr_history" else rows[np.isfinite(galaxies["log_mass"][rows])]
        found[label] = curves.stack(times, galaxies[name][known] / _UNITS[name], mean=True)
    return Lines(title, _TIME, LABELS[name], found, outlined=comparison.last_stage)


def _samples(comparison: Comparison, name: str) -> list[Lines]:
    times = bin_centres(comparison.edges)
    return [
        Lines(
            f"{comparison.title[:-1]} {comparison.haloes['halo_id'][row]} "
            f"({comparison.true['log_mass'][row]:.1f})",
            _TIME,
            LABELS[name],
            {
                k: Curve(times, each[name][row] / _UNITS[name])
                for k, each in comparison.series.items()
            },
        )
        for rows in stellar_mass_bins(comparison.true).values()
        for row in rows[:1]
    ]


def _amplitudes(comparison: Comparison, name: str) -> list[Lines]:
    x = frequencies(comparison.edges)[1:]
    found: dict[str, dict[str, Curve]] = {label: {} for label in stellar_mass_bins(comparison.true)}

    def add(series: str, label: str, values: np.ndarray) -> None:
        curve = curves.stack(x, ratio(values[:, 1:], values[:, :1]), mean=True)
        parts = (part for part in (curve.y, curve.low, curve.high) if part is not None)
        found[label][series] = Curve(curve.x, *map(log10, parts))

    for series, galaxies in comparison.series.items():
        for label, rows in stellar_mass_bins(galaxies).items():
            add(series, label, amplitudes(galaxies[name][rows[:STACKED]]))
    if (network := comparison.painted.get(AMPLITUDES[name])) is not None:
        for label, rows in stellar_mass_bins(comparison.stages[comparison.first_stage]).items():
            add("amplitude network", label, network[rows[:STACKED]])
    ylabel, last = "log relative amplitude", comparison.last_stage
    return [
        Lines(f"{comparison.title}, {label}", FREQUENCY, ylabel, each, outlined=last)
        for label, each in found.items()
    ]


def _phase_pairs(comparison: Comparison, rows: np.ndarray) -> list[np.ndarray]:
    """(galaxy, mode) of the truth and of the first stage, where both have stars."""
    sets = (comparison.true, comparison.stages[comparison.first_stage])
    rows = rows[np.isfinite(sets[0]["log_mass"] + sets[1]["log_mass"])[rows]]
    # The corrections paper writes a mode as A exp(−iθ).
    return [-np.angle(np.fft.rfft(each["sfr_history"][rows])) % (2 * np.pi) for each in sets]


def phase_agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of phases (galaxy, mode): 1 if they are equal, and 0 if paired no better than by chance.

    Phases crowd around a favoured value, so even unrelated ones have a positive mean cosine.
    """
    if len(first) < FEWEST_IN_BIN:
        return np.full(first.shape[1], np.nan)
    one, other = np.exp(1j * first.astype(float)), np.exp(-1j * second.astype(float))
    chance = (one.mean(axis=0) * other.mean(axis=0)).real
    return ratio((one * other).real.mean(axis=0) - chance, (1 - chance).round(9))


def _phases(report: Report, comparison: Comparison) -> list[Map]:
    true, predicted = _phase_pairs(comparison, np.arange(len(comparison.true["log_mass"])))
    x, agreement = frequencies(comparison.edges), phase_agreement(true, predicted)
    metrics_of(report, comparison)["phase_agreement"] = {
        "period": 1 / x[1:],
        "value": agreement[1:],
    }
    edges = np.linspace(0, 2 * np.pi, int(np.clip(len(true) ** 0.5, 8, 48)) + 1)
    stage = comparison.first_stage.capitalize()
    return [
        density(
            (
                f"{comparison.title}, {1 / x[mode]:.1f} Gyr",
                "True phase [rad]",
                f"{stage} phase [rad]",
            ),
            true[:, mode],
            predicted[:, mode],
            [edges, edges],
        )
        for mode in _SHOWN_MODES
        if mode < len(x)
    ]


def _agreement_by_mass(comparison: Comparison) -> Lines:
    x = frequencies(comparison.edges)[1:]
    found = {
        label: Curve(x, phase_agreement(*_phase_pairs(comparison, rows))[1:])
        for label, rows in stellar_mass_bins(comparison.true).items()
        if len(rows) >= FEWEST_IN_BIN
    }
    return Lines(comparison.title, FREQUENCY, "Agreement of phases", found)
