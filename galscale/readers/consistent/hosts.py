"""The hosts of Consistent-Trees' subhaloes, which may be in any tree of any file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from galscale.columns import Columns, distinct
from galscale.errors import GalscaleError
from galscale.readers.branches import inside_host
from galscale.readers.consistent.columns import POSITION, VELOCITY
from galscale.readers.consistent.joins import Joins, cached_pieces, find
from galscale.schema import Flag
from galscale.source import Branches, Tracers

if TYPE_CHECKING:
    from galscale.readers.consistent.branches import Trees

_DEEPEST_NESTING = 100


@dataclass(frozen=True)
class Hosts:
    """`send` runs for every chunk, then `find_nested` for every share, and then the rest."""

    source: Path
    joins: Joins

    def send(
        self, chunk: int, trees: "Trees", steps: np.ndarray, snapshots: tuple[int, ...]
    ) -> None:
        """Write a chunk's `MainBranches.steps`, links to hosts, and tracers at `snapshots`."""
        joins = self.joins
        joins.file("branches", chunk, steps, by="final_id")
        inside = np.flatnonzero(trees.upid >= 0)
        joins.scatter("subhaloes", chunk, id=trees.id[inside], upid=trees.upid[inside])
        joins.scatter("hosts", chunk, id=distinct(trees.upid[inside]))
        traced = np.flatnonzero(np.isin(trees.snapshot, snapshots, kind="table"))
        mass, pid = trees.measures["mass"][traced], trees.pid[traced]
        joins.scatter("children", chunk, id=pid[pid >= 0], mass=mass[pid >= 0])
        columns = {"id": trees.id[traced], "snapshot": trees.snapshot[traced], "mass": mass}
        joins.scatter("tracers", chunk, position=trees.vectors(POSITION, traced), **columns)

    def find_nested(self, share: int) -> None:
        """Keep the few subhaloes that are themselves some halo's `upid`."""
        subhaloes, hosts = (self.joins.share(name, share) for name in ("subhaloes", "hosts"))
        nested = subhaloes[find(distinct(hosts["id"]), subhaloes["id"]) >= 0]
        self.joins.file("nested", share, nested, by="id")

    def _outermost(self, ids: np.ndarray, upids: np.ndarray) -> np.ndarray:
        """The distinct halo that each halo is, or is in; -1 for an id of -1."""
        inside = upids >= 0
        hosts, host_of = np.unique(upids[inside], return_inverse=True)
        climbing = np.arange(len(hosts))
        for _ in range(_DEEPEST_NESTING):
            if not len(climbing):
                outermost = ids.copy()
                outermost[inside] = hosts[host_of]
                return outermost
            asked = distinct(hosts[climbing])
            shares = self.joins.share_of(asked)
            nested = np.concatenate(
                [
                    self.joins.look_up("nested", asked[shares == n], "id", n)
                    for n in np.unique(shares).tolist()
                ]
            )
            nested = nested[np.argsort(nested["id"])]
            found = find(nested["id"], hosts[climbing])
            climbing = climbing[found >= 0]
            hosts[climbing] = nested["upid"][found[found >= 0]]
        raise GalscaleError(
            f"{self.source} is damaged: halo {hosts[climbing[0]]} is its own host, by way of upid. "
            "Copy the trees again."
        )

    def _refuse_missing(self, hosts: np.ndarray) -> None:
        if len(hosts):
            raise GalscaleError(
                f"Halo {hosts.min()} is the host of a subhalo in {self.source}, but is in none of "
                "its trees at that snapshot. Give all the trees of the box: some are missing."
            )

    def tracers(self, share: int, snapshots: tuple[int, ...]) -> dict[int, Tracers]:
        """Every halo, less the mass of those directly inside it, which are tracers themselves."""
        haloes, children = (self.joins.share(name, share) for name in ("tracers", "children"))
        parents, parent_of = np.unique(children["id"], return_inverse=True)
        found = find(parents, haloes["id"])
        hosts = np.flatnonzero(found >= 0)
        self._refuse_missing(np.delete(parents, found[hosts]))
        mass = haloes["mass"].copy()
        inner = np.bincount(parent_of, children["mass"], len(parents))
        mass[hosts] = np.maximum(mass[hosts] - inner[found[hosts]], 0)
        order = np.argsort(haloes["snapshot"], kind="stable")
        ends = np.searchsorted(haloes["snapshot"][order], snapshots, side="right")
        return {
            snapshot: Tracers(haloes["id"][rows], haloes["position"][rows], mass[rows])
            for snapshot, rows in zip(snapshots, np.split(order, ends), strict=False)
        }

    def branches(self, chunk: int, wanted: Columns, snapshot_count: int) -> Branches:
        """A chunk's main branches, each beside that of its final central."""
        ids = wanted["id"]
        own = _histories(
            self.joins.look_up("branches", ids, "final_id", chunk), ids, snapshot_count
        )
        own_id, upid, mass = own["id"], own["upid"], own["mass"]
        satellites = np.flatnonzero(upid[:, -1] >= 0)
        group = self._outermost(own_id[satellites], upid[satellites])

        hosts, host_of = np.unique(group[:, -1], return_inverse=True)
        host = _histories(self.joins.look_up("branches", hosts, "final_id"), hosts, snapshot_count)
        self._refuse_missing(hosts[host["id"][:, -1] < 0])
        host_group = self._outermost(host["id"], host["upid"])

        # A central is its own host.
        host_id, host_mass, inside = ids.copy(), mass.copy(), own_id >= 0
        host_id[satellites], host_mass[satellites] = group[:, -1], host["mass"][host_of]
        inside[satellites] = inside_host(group, host_group[host_of])
        velocity, speed = own["velocity"], np.zeros_like(mass)
        motion = velocity[satellites] - host["velocity"][host_of]
        speed[satellites] = np.linalg.norm(motion, axis=-1)
        is_central = host_id == ids
        return Branches(
            halo_id=ids,
            is_central=is_central,
            host_id=host_id,
            subhalo_mass=mass,
            host_mass=host_mass,
            half_mass_radius=own.get("halfmass_radius"),
            vmax=own.get("vmax"),
            position=own["position"],
            tracer_id=own_id,
            velocity=velocity[:, -1],
            inside_host=inside,
            relative_speed=speed,
            flags=Flag.FORMER_SUBHALO * (is_central & wanted["ever_subhalo"]),
        )


def _histories(steps: np.ndarray, ids: np.ndarray, snapshot_count: int) -> Columns:
    """Records of branches as arrays (halo, snapshot), with NaN or -1 where a halo is absent."""
    size = len(ids) * snapshot_count
    vectors = {"position": POSITION, "velocity": VELOCITY}
    flat = {name: np.full(size, -1) for name in ("id", "upid")}
    for name in {"mass", "vmax", "halfmass_radius"}.intersection(steps.dtype.names or ()):
        flat[name] = np.full(size, np.nan, np.float32)
    fields = dict(flat)
    for name, axes in vectors.items():
        flat[name] = np.full((size, 3), np.nan, np.float32)
        fields |= zip(axes, flat[name].T, strict=True)
    for piece in (steps[rows] for rows in cached_pieces(len(steps))):
        places = np.searchsorted(ids, piece["final_id"]) * snapshot_count + piece["snapshot"]
        for name, values in fields.items():
            values[places] = piece[name]
    return {name: v.reshape(len(ids), snapshot_count, *v.shape[1:]) for name, v in flat.items()}
