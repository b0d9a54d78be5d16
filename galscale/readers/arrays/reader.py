"""Plain arrays as a source: main branches that the user has extracted, in galscale's units."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.readers.arrays.epochs import end_early
from galscale.readers.arrays.files import container, open_arrays, unpack
from galscale.readers.arrays.values import PER_HALO, numbers, per_halo, scalar, unit_factor
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.source import Branches, Part, Preparation, Request, Size, SourceInfo, Tracers
from galscale.timegrid import Cosmology, TimeGrid

log = logging.getLogger("galscale")

_STARS = ("sfr_history", "metallicity_history", "time_edges")
_REQUIRED = ("halo_id", "is_central", "redshift", "subhalo_mass_history", "hubble", "omega_matter")


class PlainArrays(Reader):
    layout = "an .npz, HDF5, netCDF or zarr file with " + ", ".join(_REQUIRED)
    accepts = ("snapshot", "stars")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return container(path) is not None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        with open_arrays(path) as arrays:
            if missing := [name for name in _REQUIRED if name not in arrays]:
                raise GalscaleError(
                    f"{path} lacks {', '.join(missing)}. As plain arrays it needs "
                    f"{', '.join(_REQUIRED)}; it has {', '.join(sorted(arrays)) or 'nothing'}."
                )
            redshift = numbers(self.path, arrays, "redshift")
            self._order = np.argsort(-redshift)
            scale_factors = 1 / (1 + np.maximum(redshift[self._order], -0.999))
            if len(redshift) < 2 or redshift.min() <= -0.9 or (np.diff(scale_factors) <= 0).any():
                raise GalscaleError(f"{path}: redshift must list two or more different snapshots.")
            kept = self._snapshots_kept(redshift)
            self._ends_early = kept < len(redshift)
            if not self._reads_stars(arrays):
                arrays = {name: array for name, array in arrays.items() if name not in _STARS}
            self._names = [name for name in PER_HALO if name in arrays]
            self._order, scale_factors = self._order[:kept], scale_factors[:kept]
            cosmology = Cosmology(
                hubble=scalar(path, arrays, "hubble"),
                omega_matter=scalar(path, arrays, "omega_matter"),
                omega_baryon=scalar(path, arrays, "omega_baryon"),
            )
            grid = self._grid(arrays, cosmology)
            sizes = {"snapshot": len(redshift), "axis": 3, "time": len(grid or ())}
            self._count = self._check_shapes(arrays, sizes)
            self.info = SourceInfo(
                format="arrays",
                cosmology=cosmology,
                scale_factors=tuple(scale_factors.tolist()),
                box_size=scalar(path, arrays, "box_size"),
                gravity_only=bool(scalar(path, arrays, "gravity_only")),
                mass_definition="unspecified",
                satellite_definition="unspecified",
                grid=grid,
                synthetic=bool(scalar(path, arrays, "synthetic")),
            )

    def _snapshots_kept(self, redshift: np.ndarray) -> int:
        """How many snapshots lead up to `--snapshot`, which counts along the file's own axis."""
        if (number := self.options.snapshot) is None:
            return len(redshift)
        if not 0 <= number < len(redshift) or number == self._order[0]:
            raise GalscaleError(
                f"--snapshot is {number}; expected a place in {self.path}'s redshift, from 0 to "
                f"{len(redshift) - 1}, other than that of the earliest ({self._order[0]})."
            )
        return int((redshift >= redshift[number]).sum())

    def _reads_stars(self, arrays: dict[str, Any]) -> bool:
        """Histories of stars include those that merged in later, so they cannot be cut short."""
        if self.options.stars and "sfr_history" not in arrays:
            raise GalscaleError(f"{self.path} has no sfr_history. Leave out --stars.")
        if not self._ends_early:
            return self.options.stars is not False
        reason = (
            f"{self.path}'s sfr_history includes stars that merged in after snapshot "
            f"{self.options.snapshot}, so its early bins are not the progenitors' histories"
        )
        if self.options.stars:
            raise GalscaleError(f"{reason}. To train at that epoch, give arrays that end there.")
        if self.options.stars is None and "sfr_history" in arrays:
            log.warning(f"{reason}. They are left out: the store can be painted, not trained on.")
        told = "inside_host_history" in arrays
        log.warning(
            f"The haloes at snapshot {self.options.snapshot} are only those that {self.path} "
            "follows, without any that merged away later. "
            + (
                "A satellite then outside its final host counts as a central."
                if told
                else "It has no inside_host_history, so is_central is taken to hold then too."
            )
        )
        return False

    def _grid(self, arrays: dict[str, Any], cosmology: Cosmology) -> TimeGrid | None:
        if "metallicity_history" in arrays and "sfr_history" not in arrays:
            raise GalscaleError(f"{self.path} has metallicity_history but no sfr_history.")
        if "time_edges" not in arrays:
            if "sfr_history" in arrays:
                raise GalscaleError(f"{self.path} has sfr_history but not its time_edges (Gyr).")
            return None
        edges = numbers(self.path, arrays, "time_edges")
        if len(edges) < 5 or edges[0] < 0 or (np.diff(edges) <= 0).any() or edges[-1] > 40:
            raise GalscaleError(
                f"{self.path}: time_edges must be five or more cosmic times in Gyr, ascending."
            )
        return TimeGrid.from_ages(edges, cosmology)

    def _check_shapes(self, arrays: dict[str, Any], sizes: dict[str, int]) -> int:
        count = int(np.prod(arrays["halo_id"].shape))
        if not count:
            raise GalscaleError(f"{self.path} holds no haloes.")
        for name in self._names:
            unit_factor(self.path, name, arrays[name])
            dims = PER_HALO[name].dims
            expected = (count, *(sizes[dim] for dim in dims))
            if tuple(arrays[name].shape) != expected:
                raise GalscaleError(
                    f"{self.path}: {name} has shape {tuple(arrays[name].shape)}; expected "
                    f"({', '.join(('halo', *dims))}) = {expected}."
                )
        return count

    def files(self) -> list[Path]:
        return [self.path]

    def size(self, min_mass: float) -> Size:
        return Size(self._count * len(self.info.scale_factors), self._count)

    def preparations(self, block_size: int) -> list[Preparation]:
        return [Preparation("unpack", self._unpack, [0])] if container(self.path) == "npz" else []

    def _unpack(self, _: int, request: Request) -> None:
        unpack(self.path, self._names, request.scratch / "unpacked")

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        starts = range(0, self._count, block_size)
        return [(start, min(start + block_size, self._count)) for start in starts]

    def _column(self, name: str, array: Any, rows: slice) -> np.ndarray:
        values = per_halo(self.path, name, array, rows)
        return values.take(self._order, axis=1) if "snapshot" in PER_HALO[name].dims else values

    def _check_extent(self, positions: np.ndarray) -> None:
        # Unwrapped positions may stray a little; Mpc in a box given in Mpc/h stray by 40%.
        box_size = self.info.box_size
        if (
            box_size
            and len(positions)
            and (span := np.ptp(positions, axis=0).max()) > 1.25 * box_size
        ):
            raise GalscaleError(
                f"{self.path}: positions span {span:g}, and box_size is {box_size:g}. Give both "
                "in the same unit, comoving Mpc with no h."
            )

    def read(self, part: tuple[int, int], request: Request) -> Part:
        with open_arrays(self.path, request.scratch / "unpacked") as arrays:
            rows = slice(*part)
            columns = {PER_HALO[n].field: self._column(n, arrays[n], rows) for n in self._names}
        branches = Branches(**columns)  # type: ignore[arg-type]
        if branches.host_id is not None:
            # Whatever marks "no host" in the file, a central is its own.
            branches.host_id = np.where(branches.is_central, branches.halo_id, branches.host_id)
            if (hostless := (branches.host_id == -1) & ~branches.is_central).any():
                raise GalscaleError(
                    f"{self.path}: the satellite in row {part[0] + hostless.argmax()} has host_id "
                    "-1; expected the halo_id of its central."
                )
        if self._ends_early:
            branches = end_early(branches)
        if branches.position is None:
            return Part(branches)
        present = branches.subhalo_mass > 0
        if (lost := present & np.isnan(branches.position).any(axis=2)).any():
            raise GalscaleError(
                f"{self.path}: position_history is NaN in row {part[0] + lost.any(1).argmax()} "
                "at a snapshot where that halo has a mass."
            )
        self._check_extent(branches.position[present[:, -1], -1])
        branches.tracer_id = np.broadcast_to(branches.halo_id[:, None], present.shape)
        tracers = {
            snapshot: Tracers(
                branches.halo_id[rows],
                branches.position[rows, snapshot],
                branches.subhalo_mass[rows, snapshot],
            )
            for snapshot in request.snapshots
            for rows in [present[:, snapshot]]
        }
        return Part(branches, tracers)
