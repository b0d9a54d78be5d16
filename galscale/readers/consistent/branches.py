"""From whole trees to their main branches, in galscale's units."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.consistent.columns import BARYONS, POSITION, VELOCITY
from galscale.readers.consistent.joins import cached_pieces
from galscale.readers.consistent.links import main_progenitors, walk
from galscale.readers.consistent.times import Times

_HEAVIEST, _FARTHEST, _FASTEST = 1e18, 1e6, 3e5  # Msun/h, Mpc/h, km/s
_LIMITS = {
    **dict.fromkeys(("mass", *BARYONS), (0, _HEAVIEST)),
    **dict.fromkeys(POSITION, (-_FARTHEST, _FARTHEST)),
    **dict.fromkeys(VELOCITY, (-_FASTEST, _FASTEST)),
    "id": (0, 2**63 - 1),
}
# Rockstar leaves these undefined for some small haloes.
_MAY_BE_MISSING = {"vmax": _FASTEST, "halfmass_radius": _FARTHEST}


@dataclass(frozen=True)
class Trees:
    """The rows of a chunk."""

    id: np.ndarray
    pid: np.ndarray
    upid: np.ndarray
    scale: np.ndarray
    snapshot: np.ndarray
    """The place among `Times.scales`, or -1."""
    progenitor: np.ndarray
    measures: Columns
    """Dark `mass`, and the columns of position, velocity and whatever else there is."""

    @classmethod
    def convert(cls, rows: Columns, name: str, times: Times, hubble: float) -> "Trees":
        """Check the files' columns, and take them over."""
        for column, (lowest, highest) in _LIMITS.items():
            values = rows.get(column, np.empty(0))
            if not lowest <= values.min(initial=0) <= values.max(initial=0) <= highest:
                row = np.argmin((values >= lowest) & (values <= highest))
                raise GalscaleError(
                    f"{name} is damaged: halo {rows['id'][row]} has {column} = {values[row]:g}; "
                    f"expected {lowest:g} to {highest:g}. Copy it again."
                )
        snapshot, progenitor = times.places(rows["scale"], name), main_progenitors(rows, name)
        mass = rows["mass"]
        for column in (column for column in BARYONS if column in rows):
            mass = np.maximum(mass - rows[column], 0)
        measures = {"mass": mass} | {column: rows[column] for column in (*POSITION, *VELOCITY)}
        for column, highest in _MAY_BE_MISSING.items():
            if column in rows:
                measures[column] = values = rows[column]
                values[~((values > 0) & (values < highest))] = np.nan
        for column in ("mass", *POSITION):
            measures[column] /= np.float32(hubble)
        if "halfmass_radius" in measures:
            measures["halfmass_radius"] /= np.float32(1000 * hubble)
        ids = (rows[column] for column in ("id", "pid", "upid"))
        return cls(*ids, rows["scale"], snapshot, progenitor, measures)  # type: ignore

    def vectors(self, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
        return np.column_stack([self.measures[name][rows] for name in names])


@dataclass(frozen=True)
class MainBranches:
    """Of a chunk's haloes at the last snapshot."""

    steps: np.ndarray
    """A record for each snapshot of each halo that is wanted, or might be the host of one."""
    wanted: Columns
    """For each that passes the mass cut: its `id`, ascending; `first_scale`; `ever_subhalo`."""
    left_out: int

    @classmethod
    def follow(cls, trees: Trees, name: str, last: int, min_mass: float) -> "MainBranches":
        final = np.flatnonzero(trees.snapshot == last)
        final = final[np.argsort(trees.id[final])]
        ids = trees.id[final]
        if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
            raise GalscaleError(f"{name} has halo {repeated[0]} twice. Give each tree once.")

        branch, rows, first = walk(final, trees.progenitor)
        heavy = np.maximum.reduceat(trees.measures["mass"][rows], first) >= min_mass
        is_subhalo = trees.upid[rows] >= 0
        wanted = {
            "id": ids[heavy],
            "first_scale": np.minimum.reduceat(trees.scale[rows], first)[heavy],
            "ever_subhalo": np.logical_or.reduceat(is_subhalo, first)[heavy],
        }
        kept = (heavy | ~is_subhalo[first])[branch] & (trees.snapshot[rows] >= 0)
        branch, rows = branch[kept], rows[kept]
        columns = {"id": trees.id, "upid": trees.upid, "snapshot": trees.snapshot} | trees.measures
        steps = np.empty(
            len(rows), [("final_id", "i8"), *((n, v.dtype) for n, v in columns.items())]
        )
        for piece in cached_pieces(len(rows)):
            steps["final_id"][piece] = ids[branch[piece]]
            for column, values in columns.items():
                steps[column][piece] = values[rows[piece]]
        return cls(steps, wanted, int((~heavy).sum()))
