"""DisPerSE's distances from each subhalo to the cosmic web, as IllustrisTNG publishes them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.hdf5 import open_hdf5, size_of
from galscale.readers.subfind.tables import Column, JoinedTable, look_up
from galscale.source import Branches, Preparation, Request

_DISTANCES = {
    "log_node_distance": Column("d_node"),
    "log_minimum_distance": Column("d_minima"),
    "log_saddle_1_distance": Column("d_saddle_1"),
    "log_saddle_2_distance": Column("d_saddle_2"),
    "log_filament_distance": Column("d_skel"),
}
_COLUMNS = _DISTANCES | {"id": Column("subhalo_ID", "f8")}  # only compared with row numbers
_SNAPSHOT_IN_NAME = re.compile(r"_S(\d+)_|^disperse_(\d+)\.")
# All in Mpc. A node can lie exactly on a subhalo, and 0 has no logarithm.
_NEAREST, _SMALLEST_WEB, _SLACK = 1e-3, 0.2, 0.05
_REMEDY = "Give the DisPerSE catalogue of the subhaloes of this run and snapshot."


@dataclass(frozen=True)
class CosmicWeb:
    table: JoinedTable
    length_unit: float
    """Mpc."""

    @classmethod
    def open(cls, path: Path, snapshot: int, subhaloes: int | None, hubble: float) -> "CosmicWeb":
        """`subhaloes` is the length of the snapshot's catalogue, if that is known."""
        with open_hdf5(path) as file:
            if absent := [c.dataset for c in _COLUMNS.values() if c.dataset not in file]:
                kind = "is for groups" if "group_ID" in file else f"has no {', '.join(absent)}"
                raise GalscaleError(f"--cosmic-web {path} {kind}. {_REMEDY}")
            rows = size_of(file["subhalo_ID"])
        if (named := _SNAPSHOT_IN_NAME.search(path.name)) and int(named[1] or named[2]) != snapshot:
            raise GalscaleError(
                f"--cosmic-web {path} is named for snapshot {int(named[1] or named[2])}, and the "
                f"haloes are those of snapshot {snapshot}. {_REMEDY}"
            )
        if not rows or rows != (subhaloes or rows):
            raise GalscaleError(
                f"--cosmic-web {path} has {rows:,} rows; expected one for each subhalo"
                f"{f' ({subhaloes:,})' if subhaloes else ''} of snapshot {snapshot}. {_REMEDY}"
            )
        web = cls(JoinedTable("/", (path,), (rows,)), 1e-3 / hubble)
        largest = np.max(list(web.table.read(_DISTANCES, 0, 2**16).values()))
        if largest * web.length_unit < _SMALLEST_WEB:
            raise GalscaleError(
                f"The distances in --cosmic-web {path} reach only {largest:g}; expected comoving "
                "kpc/h. Convert them."
            )
        return web

    def preparation(self) -> Preparation:
        return Preparation("web", self._copy, ["web.npy"])

    def _copy(self, name: str, request: Request) -> None:
        self.table.copy(_COLUMNS, request.scratch / name)

    def added_to(self, branches: Branches, scratch: Path) -> Branches:
        position = (
            branches.final_position if branches.position is None else branches.position[:, -1]
        )
        assert position is not None
        ids, name = branches.halo_id, f"--cosmic-web {self.table}"
        short = f"{name} has {len(self.table):,} rows, and lacks subhalo {ids.max(initial=0)}."
        records = look_up(scratch / "web.npy", ids, f"{short} {_REMEDY}")
        if (records["id"] != ids).any():
            raise GalscaleError(f"{name} is not in order of subhalo_ID from 0. {_REMEDY}")
        distances = np.column_stack([records[n] for n in _DISTANCES]) * self.length_unit
        if not (np.isfinite(distances).all() and (distances >= 0).all()):
            raise GalscaleError(f"{name} has distances that are negative or not finite. {_REMEDY}")
        # Two haloes' distances to the nearest of anything differ by their separation at most.
        order = np.argsort(ids)
        apart = np.linalg.norm(np.diff(position[order], axis=0), axis=1)
        change = np.abs(np.diff(distances[order], axis=0)).max(axis=1)
        if (impossible := change > 1.01 * apart + _SLACK).sum() > 0.01 * len(ids):
            pair = int(impossible.argmax())
            raise GalscaleError(
                f"{name} does not fit these haloes: subhaloes {ids[order[pair]]} and "
                f"{ids[order[pair + 1]]} are {apart[pair]:.2f} Mpc apart, but their distances "
                f"differ by {change[pair]:.2f} Mpc. {_REMEDY}"
            )
        logs = np.log10(np.maximum(distances, _NEAREST)).T
        return replace(
            branches, features=branches.features | dict(zip(_DISTANCES, logs, strict=True))
        )
