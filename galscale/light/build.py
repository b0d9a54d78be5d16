"""From a stellar library, bands, lines and time bins to a light table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.light import popstar
from galscale.light.ages import age_weights, checked_edges
from galscale.light.bands import band_flux, filter_path, read_band
from galscale.light.cache import Arrays, cached
from galscale.light.populations import Populations
from galscale.light.table import LightTable

LIBRARIES = ("popstar",)
DEFAULT_BANDS = ("sdss_u0", "sdss_g0", "sdss_r0", "sdss_i0", "sdss_z0")
DEFAULT_LINES = ("halpha",)


def build_table(
    library: str,
    time_edges: np.ndarray,
    bands: Sequence[str] = DEFAULT_BANDS,
    lines: Sequence[str] = DEFAULT_LINES,
) -> LightTable:
    """Integrate `library` over the bins between `time_edges` (Gyr), as seen at the last edge.

    `bands` are sedpy's filter names. The slow part, which does not depend on the bins, is cached
    on disk.
    """
    if library not in LIBRARIES:
        raise GalscaleError(
            f"library {library!r} is unknown; expected one of: {', '.join(LIBRARIES)}. "
            f"Choose {LIBRARIES[0]!r}, which needs no download."
        )
    edges = checked_edges(time_edges)
    bands, lines = _checked_names("bands", bands), _checked_names("lines", lines)
    filters = [filter_path(band) for band in bands]
    provenance = popstar.provenance()
    grid = cached(
        lambda: _measure_populations(popstar.read(), filters, lines),
        settings=[provenance, bands, lines],
        # The source is part of the key, so that a change of physics never meets an old table.
        files=[popstar.path(), *filters, *sorted(Path(__file__).parent.glob("*.py"))],
    )
    per_unit_rate = np.einsum("ta,zaq->tzq", age_weights(edges, grid["ages"]), grid["per_msun"])
    return LightTable(
        library=library,
        bands=bands,
        lines=lines,
        provenance=provenance,
        time_edges=edges,
        metallicities=grid["metallicities"].astype(np.float32),
        per_unit_rate=np.ascontiguousarray(per_unit_rate, dtype=np.float32),
    )


def _checked_names(kind: str, names: Sequence[str]) -> tuple[str, ...]:
    listed = tuple(str(name) for name in np.atleast_1d(names))
    for name in listed:
        if listed.count(name) > 1:
            raise GalscaleError(
                f"{kind} has {name!r} {listed.count(name)} times; expected each name once, "
                "since names label the results. Remove the repeats."
            )
    return listed


def _measure_populations(
    populations: Populations, filters: Sequence[Path], lines: Sequence[str]
) -> Arrays:
    """Each population's band fluxes, line luminosities and surviving mass, in that order."""
    known = populations.line_names
    for line in lines:
        if line not in known:
            raise GalscaleError(
                f"line {line!r} is not in the library; expected one of: {', '.join(known)}. "
                "Choose from those, or leave this line out."
            )
    quantities = [
        *(band_flux(populations, read_band(path)) for path in filters),
        *(populations.line_luminosity[..., known.index(line)] for line in lines),
        populations.surviving_fraction,
    ]
    return {
        "metallicities": populations.metallicities,
        "ages": populations.ages,
        "per_msun": np.stack(quantities, axis=-1),
    }
