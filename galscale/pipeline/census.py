"""What a halo store resolves, and how many haloes it has of each type and mass."""

from functools import partial

import numpy as np

from galscale.columns import Columns
from galscale.engine.markers import add_up
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.halos.degrade import View
from galscale.model.reference import FINE_MASS_EDGES, MASS_BINS, mass_bin
from galscale.pipeline.description import describe_store

SAME_MASS = 1.25
"""Two resolution limits, or two cuts, within this factor count as the same."""


def view_of(store: Store) -> View:
    box = describe_store(store)
    return View(box.resolution_limit, tuple(box.snapshot_scale_factors))


def _table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def _count(store: Store, rows: slice) -> Columns:
    columns = store.read(["is_central", "peak_mass", "subhalo_mass", "host_mass"], rows)
    central, peak = columns["is_central"], mass_bin(columns["peak_mass"])
    final = np.searchsorted(FINE_MASS_EDGES, columns["subhalo_mass"][~central])
    host_mass = columns.get("host_mass", np.zeros(len(peak)))
    host, hosted = mass_bin(host_mass), host_mass > 0
    satellite = hosted & ~central
    return {
        "haloes": _table((~central).astype(int), peak, (2, MASS_BINS)),
        "hosts": np.bincount(host[hosted & central], minlength=MASS_BINS),
        "satellites_by_host": _table(peak[satellite], host[satellite], (MASS_BINS, MASS_BINS)),
        "satellites_by_final": _table(peak[~central], final, (MASS_BINS, len(FINE_MASS_EDGES) + 1)),
    }


def take_census(store: Store, runner: Runner) -> Columns:
    """Counts: `haloes` (type, peak mass), `hosts` (host mass), and satellites by peak mass and
    by their host's mass or their own final mass."""
    store.require("subhalo_mass")
    keys = blocks(len(store), runner.block_size)
    return add_up(runner.map("census", partial(_count, store), keys))
