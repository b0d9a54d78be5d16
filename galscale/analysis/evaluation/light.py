"""Sections on spectra, magnitudes, colours and Hα, and on what their errors follow."""

from dataclasses import replace

import numpy as np

from galscale.analysis.evaluation import curves, quantities
from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN, Comparison, stellar_mass_bins
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.histories import frequencies
from galscale.analysis.evaluation.overview import distribution, metrics_of
from galscale.analysis.evaluation.panels import Lines, Map, density, show
from galscale.analysis.evaluation.quantities import BANDS, COLOURS, amplitudes, log10, ratio
from galscale.analysis.evaluation.relations import RANGES, correlation_note, relation
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.schema import HISTORIES

WAVELENGTH = "Wavelength [Å]"
_SHOWN = (2000, 10_000)  # Å
_STACKED = 1000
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


def write(report: Report, comparisons: list[Comparison]) -> None:
    report.section("Light")
    report.paragraph(
        "True and painted histories get their light in the same way, in the rest frame."
    )
    caption = f"Median spectra, in bins of each set's own stellar mass. {RANGES}"
    show(report, "spectra", (_spectra(each) for each in comparisons), caption)
    upside_down = {"yinverted": True}
    rows = (
        [replace(relation(each, band), settings=upside_down) for band in BANDS]
        for each in comparisons
    )
    show(report, "magnitudes", rows, f"Median absolute magnitudes in the SDSS bands. {RANGES}")
    rows = ([distribution(each, colour, each.series) for colour in COLOURS] for each in comparisons)
    show(report, "colours", rows, "The distributions of colour.")
    for each in comparisons:
        metrics_of(report, each)["colour_percentiles"] = {
            colour: {name: _percentiles(galaxies[colour]) for name, galaxies in each.series.items()}
            for colour in COLOURS
        }
    if "halpha" in comparisons[0].true:
        scatter = "Scatter of log L(Hα) [dex]"
        show(
            report,
            "halpha",
            (
                [
                    relation(each, "log_halpha"),
                    relation(each, "log_halpha", scatter, curves.scatters),
                ]
                for each in comparisons
            ),
            f"The median Hα luminosity of galaxies that have any, and its scatter. {RANGES}",
        )
    _residuals(report, comparisons)


def _percentiles(values: np.ndarray) -> dict[int, float]:
    known = values[np.isfinite(values)]
    return {
        n: float(np.percentile(known, n)) if len(known) else np.nan for n in (5, 15, 50, 85, 95)
    }


def stacked_spectrum(comparison: Comparison, galaxies: Columns, rows: np.ndarray) -> Curve:
    """In log Lsun/Hz."""
    assert comparison.table.spectra is not None
    wavelengths = comparison.table.spectra.wavelengths
    shown = (wavelengths > _SHOWN[0]) & (wavelengths < _SHOWN[1])
    if len(rows) < FEWEST_IN_BIN:
        return Curve(wavelengths[:0], wavelengths[:0])
    spectra = quantities.spectra(galaxies, rows[:_STACKED], comparison.table)
    return curves.stack(wavelengths[shown], log10(spectra[:, shown]))


def _spectra(comparison: Comparison) -> list[Lines]:
    bins = {name: stellar_mass_bins(galaxies) for name, galaxies in comparison.series.items()}
    return [
        Lines(
            f"{comparison.title}, {label}",
            WAVELENGTH,
            "log Lν [L☉/Hz]",
            {
                name: stacked_spectrum(comparison, galaxies, bins[name][label])
                for name, galaxies in comparison.series.items()
            },
            outlined=list(comparison.stages)[-1],
        )
        for label in bins["true"]
    ]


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


def _residuals(report: Report, comparisons: list[Comparison]) -> None:
    stage = next(iter(comparisons[0].stages))
    show(
        report,
        "residuals",
        [_residual_maps(report, each) for each in comparisons],
        f"Errors in the {stage} light, against the share of Fourier amplitude above {_FAST} per "
        f"Gyr that the {stage} history lacks, for galaxies between percentiles {_ACTIVE[0]} and "
        f"{_ACTIVE[1]} of today's true star formation rate. A missing share is 1 − model / true, "
        "and ρ is the rank correlation. A history that is too low overall adds to both axes.",
    )
