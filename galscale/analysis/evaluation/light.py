"""The section on spectra, magnitudes, colours and Hα."""

from dataclasses import replace

import numpy as np

from galscale.analysis.arithmetic import log10
from galscale.analysis.evaluation import curves, quantities
from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN, Comparison, stellar_mass_bins
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.overview import distribution
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.quantities import BANDS, COLOURS
from galscale.analysis.evaluation.relations import relation
from galscale.analysis.evaluation.tables import metrics_of
from galscale.analysis.report import Report
from galscale.columns import Columns

WAVELENGTH = "Wavelength [Å]"
_SHOWN = (2000, 10_000)  # Å
_STACKED = 1000


def write(report: Report, comparisons: list[Comparison]) -> None:
    ranges = comparisons[0].ranges
    report.section("Light")
    report.paragraph(
        "True and painted histories get their light in the same way, in the rest frame."
    )
    caption = f"Median spectra, in bins of each set's own stellar mass. {ranges}"
    show(report, "spectra", (_spectra(each) for each in comparisons), caption)
    upside_down = {"yinverted": True}
    rows = (
        [replace(relation(each, band), settings=upside_down) for band in BANDS]
        for each in comparisons
    )
    show(report, "magnitudes", rows, f"Median absolute magnitudes in the SDSS bands. {ranges}")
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
            f"The median Hα luminosity of galaxies that have any, and its scatter. {ranges}",
        )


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
            outlined=comparison.last_stage,
        )
        for label in bins["true"]
    ]
