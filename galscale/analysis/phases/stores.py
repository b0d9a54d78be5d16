"""The stores that `phases` reads, checked against each other."""

import numpy as np

from galscale.analysis.phases.coefficients import mode_numbers
from galscale.analysis.phases.sample import NEEDED
from galscale.engine.files import PathLike
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.pipeline.description import describe


def _edges(store: Store) -> np.ndarray:
    store.require("time", "is_central", "peak_mass")
    if not len(store):
        raise GalscaleError(f"{store} has no haloes. Select some, and save it again.")
    return describe(store.attrs, store.read(["time"])["time"], str(store)).grid.edges


def open_stores(
    halos: PathLike, galaxies: PathLike | None
) -> tuple[Store, np.ndarray, dict[str, Store]]:
    """The halo store, its bins' edges, and the stores of the true and of the painted galaxies."""
    store = Store.open(halos)
    if store.attrs["galscale"]["kind"] != "halos":
        raise GalscaleError(
            f"{store} is a catalogue, and has no accretion histories. Give its halo store, and "
            f"the catalogue as --galaxies {store}."
        )
    store.require("subhalo_mass_history")
    edges, sources = _edges(store), {"true": store} if "sfr_history" in store.shapes else {}
    if not len(mode_numbers(len(edges) - 1)):
        raise GalscaleError(
            f"{store} has {len(edges) - 1} time bins; expected 3 or more, for any mode to have a "
            "phase. Ingest it with finer time_edges."
        )
    if galaxies is not None:
        sources["painted"] = painted = Store.open(galaxies, "galaxies")
        painted.require(*NEEDED)
        if not np.array_equal(_edges(painted), edges):
            raise GalscaleError(
                f"{painted} has other time bins than {store}. Give the halo store that it was "
                "painted from."
            )
    if not sources:
        raise GalscaleError(
            f"{store} has no galaxies. Ingest a source with stars, or give a catalogue that was "
            "painted from it as --galaxies."
        )
    return store, edges, sources
