"""What a block of training galaxies is to be learnt as, corrected for resolution if need be."""

from collections.abc import Iterator

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.halos.histories import fill_starless_bins
from galscale.light.table import LightTable
from galscale.model.resolution import Correction
from galscale.pipeline.galaxies import observe_block, summarise_block
from galscale.schema import GALAXY_TYPES, HISTORIES, SOLAR_METALLICITY

FINAL_MASSES = ("subhalo_mass", "host_mass")
"""What corrections may be functions of."""


def by_type(columns: Columns) -> Iterator[tuple[str, np.ndarray]]:
    """Each galaxy type, and its rows."""
    for kind in GALAXY_TYPES:
        yield kind, np.flatnonzero(columns["is_central"] == (kind == "central"))


def log_final_mass(columns: Columns, mass: str, rows: np.ndarray) -> np.ndarray:
    """A central whose group has no mass takes its own."""
    values = columns[mass][rows]
    return np.log10(np.where(values > 0, values, columns["subhalo_mass"][rows]), dtype=float)


def measure_targets(columns: Columns, table: LightTable, edges: np.ndarray) -> Columns:
    """The histories, the surviving stellar mass and, if there is any, the metallicity."""
    targets = {name: columns[name] for name in HISTORIES if name in columns}
    scalars = {"stellar_mass": observe_block(targets, table, SOLAR_METALLICITY)["stellar_mass"]}
    if "metallicity_history" in targets:
        scalars["metallicity"] = summarise_block(targets, edges)["metallicity"]
    return targets | scalars


def correct_targets(
    targets: Columns, haloes: Columns, corrections: dict[str, Correction]
) -> Columns:
    """The scalars times ζ, and the histories times ψ."""
    scaled = {name: values.copy() for name, values in targets.items()}
    for kind, rows in by_type(haloes):
        if not len(rows):
            continue
        if kind not in corrections:
            raise GalscaleError(
                f"--correct names a store with {kind}s, and its file has no correction for them. "
                "Fit it to larger runs, or save the store without them."
            )
        log_mass = log_final_mass(haloes, corrections[kind].mass, rows)
        for name, values in scaled.items():
            values[rows] *= corrections[kind](name, log_mass)
    if "metallicity_history" in scaled:
        filled = fill_starless_bins(scaled["metallicity_history"], scaled["sfr_history"])
        scaled["metallicity_history"] = filled
    return scaled
