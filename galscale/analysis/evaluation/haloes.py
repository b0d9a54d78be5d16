"""Sections on what went into the model: halo features, and the resolution corrections."""

from typing import Any

import numpy as np

from galscale.analysis.evaluation.comparison import FEWEST_IN_BIN, Comparison
from galscale.analysis.evaluation.curves import Curve, histograms
from galscale.analysis.evaluation.panels import Lines, show
from galscale.analysis.evaluation.published import BETA
from galscale.analysis.report import Report
from galscale.columns import Columns
from galscale.model.card import Card
from galscale.model.quantile import centre_and_spread
from galscale.model.resolution import SCALARS, Correction
from galscale.schema import HISTORIES
from galscale.timegrid import bin_centres

_INFALL = {
    "a_infall": "Scaled infall time, a_infall",
    "a_max": "Scaled formation time, a_max",
    "log_infall_mass_ratio": "log mass ratio at infall",
    "log_infall_velocity": "log speed at infall [km/s]",
}
_CORRECTED = {
    "stellar_mass": "ζ of stellar mass",
    "metallicity": "ζ of metallicity",
    "sfr_history": "ψ of star formation",
    "metallicity_history": "ψ of metallicity",
}
_SHOWN_SIGMAS = 5
_LOG_MASSES = (11, 12, 13, 14)


def _known(haloes: Columns, name: str, rows: Any = slice(None)) -> np.ndarray:
    values = haloes[name][rows] if name in haloes else np.empty(0)
    return values[np.isfinite(values)]


def _betas(haloes: dict[str, Columns]) -> Columns:
    centrals, satellites = haloes.get("central", {}), haloes.get("satellite", {})
    once = np.unique(satellites.get("host_id", []), return_index=True)[1]
    own = _known(centrals, "host_beta")
    found = (
        own if len(own) else _known(centrals, "subhalo_beta"),
        _known(satellites, "host_beta"),
        _known(satellites, "host_beta", once),
        _known(satellites, "subhalo_beta"),
    )
    return {name: v for name, v in zip(BETA, found, strict=True) if len(v) >= FEWEST_IN_BIN}


def features(report: Report, comparisons: list[Comparison]) -> None:
    report.section("Halo features")
    haloes = {each.kind: each.haloes for each in comparisons}
    betas, panels, fits = _betas(haloes), [], {}
    for name, values in betas.items():
        (centre, spread), (mean, sigma) = centre_and_spread(values), BETA[name]
        fits[name] = {"haloes": len(values), "centre": centre, "sigma": spread}
        fits[name] |= {"tng_centre": mean, "tng_sigma": sigma}
        found = histograms({"here": values[np.abs(values - centre) <= _SHOWN_SIGMAS * spread]})
        x = found["here"].x
        gaussian = np.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        found["published fit to TNG"] = Curve(x, gaussian)
        panels.append(Lines(name.capitalize(), "Accretion slope β", "Probability density", found))
    report.metrics["beta"] = fits
    caption = "The slope of log specific accretion rate against log time, within 5σ."
    show(report, "beta", [panels], caption)
    report.table(
        ["", "Haloes", "Median β", "Robust σ", "TNG mean", "TNG σ"],
        ([name, *fit.values()] for name, fit in fits.items()),
        "The TNG columns are the Gaussian fits in Table 2 of the network paper. Light haloes, with "
        "short branches, widen the distribution.",
    )
    infall = [
        Lines("Satellites", label, "Probability density", histograms({"here": values}), steps=True)
        for name, label in _INFALL.items()
        if len(values := _known(haloes.get("satellite", {}), name)) >= FEWEST_IN_BIN
    ]
    caption = (
        "The satellites' features. Times are scale factors over that at half of the peak mass."
    )
    show(report, "infall", [infall], caption)


def resolution(report: Report, card: Card) -> None:
    report.section("Resolution corrections")
    for number, record in enumerate(card.resolution_corrections, 1):
        show(
            report,
            f"resolution_{number}",
            (
                _correction_panels(kind, Correction.from_json(each), bin_centres(card.grid.edges))
                for kind, each in record["corrections"].items()
            ),
            f"What training multiplied the galaxies of {record['store']} by: the ratio of the "
            f"means of {record['high']} to those of {record['low']}, at fixed halo mass.",
        )


def _correction_panels(kind: str, correction: Correction, times: np.ndarray) -> list[Lines]:
    title, (low, high) = f"{kind.capitalize()}s", correction.log_mass[[0, -1]]
    x = np.linspace(low - 0.1, high + 0.1, 100)
    owner = "group" if correction.mass == "host_mass" else "subhalo"
    xlabel = f"log dark mass of the {owner} [M☉]"
    panels = [
        Lines(title, xlabel, _CORRECTED[name], {"ζ": Curve(x, correction(name, x))})
        for name in SCALARS
        if name in correction.ratios
    ]
    # Beyond the measured masses ψ repeats the nearest one's.
    masses = [mass for mass in _LOG_MASSES if low - 0.5 <= mass <= high + 0.5] or [round(low)]
    for name in (name for name in HISTORIES if name in correction.ratios):
        psi = correction(name, np.array(masses, float))
        found = {f"log M = {m}": Curve(times, row) for m, row in zip(masses, psi, strict=True)}
        panels.append(Lines(title, "Cosmic time [Gyr]", _CORRECTED[name], found))
    return panels
