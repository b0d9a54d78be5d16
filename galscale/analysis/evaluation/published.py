"""The papers' values for IllustrisTNG, and the same tables for this sample."""

from collections.abc import Callable

import numpy as np

from galscale.analysis.evaluation.comparison import (
    FEWEST_IN_BIN,
    HALO_MASS_EDGES,
    STELLAR_MASS_EDGES,
    Comparison,
    mass_bins,
)
from galscale.analysis.evaluation.tables import metrics_of
from galscale.analysis.report import Report
from galscale.columns import Columns

BETA = {
    "centrals": (-1.553, 0.213),
    "satellites' hosts": (-1.489, 0.192),
    "satellites' hosts, each once": (-1.509, 0.203),
    "satellites": (-1.379, 0.274),
}
"""The mean and σ of Gaussian fits: Table 2 of the network paper."""

_PUBLISHED_SERIES = ("true", "predicted", "normalised")
# The corrections paper's Tables 1-4, as (mass bin, series). It calls the last series "modified+".
_TABLES = {
    1: {
        "mean": ((9.93, 9.87, 9.91), (11.07, 11.01, 11.07), (11.78, 11.71, 11.78)),
        "scatter": ((0.45, 0.43, 0.45), (0.30, 0.28, 0.29), (0.30, 0.30, 0.29)),
    },
    2: {
        "mean": ((9.93, 9.87, 9.94), (10.33, 10.26, 10.28), (11.27, 11.19, 11.27)),
        "scatter": ((0.42, 0.38, 0.41), (0.52, 0.50, 0.53), (0.32, 0.29, 0.30)),
    },
    3: {
        "mean": ((0.81, 0.82, 0.78), (1.38, 1.41, 1.42), (1.55, 1.46, 1.52)),
        "scatter": ((0.21, 0.20, 0.23), (0.22, 0.14, 0.23), (0.17, 0.07, 0.18)),
    },
    4: {
        "mean": ((0.47, 0.33, 0.35), (2.05, 1.61, 2.01), (3.40, 2.09, 2.81)),
        "scatter": ((0.69, 0.37, 0.34), (1.99, 1.18, 1.66), (2.74, 0.62, 1.46)),
    },
}
_STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "mean": lambda values: float(values.mean(dtype=float)),
    "scatter": lambda values: float(values.std(ddof=1, dtype=float)),
}


def halo_mass_bins(comparison: Comparison) -> dict[str, np.ndarray]:
    name = "log Mh" if comparison.halo_mass_name == "group" else "log m"
    return mass_bins(comparison.haloes["log_mass"], HALO_MASS_EDGES[comparison.kind], name)


def stellar_mass_table(report: Report, comparison: Comparison) -> None:
    bins = halo_mass_bins(comparison)
    _table(
        report,
        comparison,
        1 if comparison.kind == "central" else 2,
        lambda galaxies: {label: galaxies["log_mass"][rows] for label, rows in bins.items()},
        f"log M* in bins of the {comparison.halo_mass_name}'s dark mass",
    )


def metallicity_table(report: Report, comparison: Comparison) -> None:
    central = comparison.kind == "central"
    edges = STELLAR_MASS_EDGES if central else (9.5, *STELLAR_MASS_EDGES[1:])

    def in_bins(galaxies: Columns) -> Columns:
        bins = mass_bins(galaxies["log_mass"], edges, "log M*")
        return {label: galaxies["metallicity"][rows] for label, rows in bins.items()}

    what = "metallicity, in solar units, in bins of each set's own stellar mass"
    _table(report, comparison, 3 if central else 4, in_bins, what)


def _table(
    report: Report,
    comparison: Comparison,
    number: int,
    in_bins: Callable[[Columns], Columns],
    what: str,
) -> None:
    values = {
        name: {label: each[np.isfinite(each)] for label, each in in_bins(galaxies).items()}
        for name, galaxies in comparison.series.items()
    }
    records, rows = [], []
    for statistic, measure in _STATISTICS.items():
        for label, tng in zip(values["true"], _TABLES[number][statistic], strict=True):
            if (count := len(values["true"][label])) < FEWEST_IN_BIN:
                continue
            ours = {
                name: measure(bins[label]) if len(bins[label]) >= FEWEST_IN_BIN else None
                for name, bins in values.items()
            }
            published = dict(zip(_PUBLISHED_SERIES, tng, strict=True))
            records.append(
                {"statistic": statistic, "bin": label, "galaxies": count, **ours, "tng": published}
            )
            cells = [None if v is None else f"{v:.2f}" for v in (*ours.values(), *tng)]
            rows.append([f"{statistic}, {label}", count, *cells])
    metrics_of(report, comparison)[f"table_{number}"] = records
    report.table(
        ["", "True galaxies", *values, *(f"TNG {name}" for name in _PUBLISHED_SERIES)],
        rows,
        f"{comparison.title}: {what}. The TNG columns are Table {number} of the corrections paper, "
        "for its own method and galaxies above 1e9 Msun. Wide bins depend on the sample, so "
        "compare each set of columns with its own truth.",
    )
