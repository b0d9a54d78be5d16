"""The files of Chittenden & Tojeiro's (2023) training set, and their datasets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import open_hdf5
from galscale.schema import GALAXY_TYPES
from galscale.timegrid import TimeGrid

DOI = "10.5281/zenodo.7358460"
FILES = {f"{kind}_nndata_{share}.h5": kind for kind in GALAXY_TYPES for share in ("train", "test")}
"""Those with TNG's own galaxies, and their type. The record's others hold predictions."""

GRID = TimeGrid.standard()
ENDS = GRID.edges[1:]
ROUNDING = 0.03 + GRID.cosmology.age(1 / (1 / np.array(GRID.scale_factors[1:]) - 0.005)) - ENDS
"""Gyr by which the authors' ages may differ: their redshifts have two decimals."""

# By the authors' names, which differ in letter case alone.
MASSES = {"central": {"Mhdot": "logMh"}, "satellite": {"Mhdot": "logMh", "mhdot": "logmh"}}
"""Accretion rates, and the final masses of the same histories. The object's own is the last."""
ENVIRONMENT = {
    "central": {
        "delta1": "overdensity_1mpc",
        "delta3": "overdensity_3mpc",
        "delta5": "overdensity_5mpc",
        "skew": "skew_3mpc",
        "minD": "nearest_distance",
    },
    "satellite": {"delta": "overdensity_1mpc", "skew": "skew_1mpc", "minD": "nearest_distance"},
}
WEB = {
    "d_node": "log_node_distance",
    "d_min": "log_minimum_distance",
    "d_saddle_1": "log_saddle_1_distance",
    "d_saddle_2": "log_saddle_2_distance",
    "d_skel": "log_filament_distance",
}
INFALL = {
    "a_inf": "a_infall",
    "a_max": "a_max",
    "logMu": "log_infall_mass_ratio",
    "logVrel": "log_infall_velocity",
}
_TEMPORAL = ("vcirc", "rhalf", "SFH", "ZH")
_STATIC = ("ID", "simu", "formtime", "logmaxMhdot", "logMS", "logZS", "mwsa")
# The authors' code and their documentation spell these differently.
_ALIASES = {"delta1": "delta_1", "delta3": "delta_3", "delta5": "delta_5", "d_min": "d_minima"}


@dataclass(frozen=True)
class Table:
    """One file, whose datasets are all there and of the right shapes."""

    path: Path
    kind: str
    count: int
    datasets: dict[str, str]
    """The file's own name for each."""
    time: np.ndarray
    """Gyr, ascending."""
    time_order: np.ndarray
    synthetic: bool

    @classmethod
    def open(cls, path: Path) -> "Table":
        kind = FILES[path.name]
        temporal = [*_TEMPORAL, *MASSES[kind], *ENVIRONMENT[kind]]
        static = [*_STATIC, *MASSES[kind].values(), *(WEB if kind == "central" else INFALL)]
        with open_hdf5(path) as file:
            names = {
                n: n if n in file else _ALIASES.get(n, n) for n in ("time", *temporal, *static)
            }
            if lacking := [name for name, own in names.items() if own not in file]:
                raise GalscaleError(
                    f"{path} lacks {', '.join(lacking)}, which the authors' {kind} files have. "
                    "Fetch it again with `galscale download ct23`."
                )
            count = file["ID"].size
            shapes = {"time": (len(GRID),)} | dict.fromkeys(static, (count,))
            for name, own in names.items():
                dataset, shape = file[own], shapes.get(name, (count, len(GRID)))
                if not count or dataset.shape != shape or dataset.dtype.kind not in "iuf":
                    raise GalscaleError(
                        f"{path}: {own} is {dataset.dtype} of shape {dataset.shape}; expected "
                        f"numbers of shape {shape}, for one galaxy or more."
                    )
            time = file[names.pop("time")][:]
            order, synthetic = _time_order(path, time), bool(file.attrs.get("synthetic", False))
            return cls(path, kind, count, names, time[order], order, synthetic)

    def read(self, rows: slice, *names: str) -> Columns:
        """These datasets, or all, in the authors' units. Time runs forward."""
        with open_hdf5(self.path) as file:
            columns = {name: file[self.datasets[name]][rows] for name in names or self.datasets}
        return {n: v[:, self.time_order] if v.ndim > 1 else v for n, v in columns.items()}


def _time_order(path: Path, time: np.ndarray) -> np.ndarray:
    order = np.argsort(time)
    # Whether they mark the bins' ends is not documented, so any time within each bin will do.
    if not (inside := (time[order] > GRID.edges[:-1]) & (time[order] <= ENDS + ROUNDING)).all():
        first = int(np.argmin(inside))
        raise GalscaleError(
            f"{path}: time has {time[order][first]:.3f} for bin {first + 1}; expected Gyr from "
            f"{GRID.edges[first]:.3f} to {GRID.edges[first + 1]:.3f}, for bins that end at TNG's "
            "snapshots 3, 6, …, 99. Train on TNG's own trees instead."
        )
    return order
