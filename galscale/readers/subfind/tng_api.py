"""Folders of main branches and cutouts from the web API of IllustrisTNG and Illustris."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from galscale.columns import Columns, take
from galscale.errors import GalscaleError
from galscale.hdf5 import open_hdf5
from galscale.readers.branches import inside_host, speed
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.readers.simulations import OPTIONS, Simulation, stated
from galscale.readers.subfind.catalogues import GROUP_COLUMNS, SUBHALO_COLUMNS, group_histories
from galscale.readers.subfind.cosmic_web import CosmicWeb
from galscale.readers.subfind.stars import STAR_COLUMNS, StarHistories
from galscale.readers.subfind.sublink import LINKS
from galscale.readers.subfind.tables import ROWS_AT_ONCE, Column, JoinedTable, Wanted
from galscale.readers.subfind.tng_api_files import (
    BRANCH_FILES,
    FILES_PER_TASK,
    IDENTITY,
    LHALOTREE_FILES,
    Cutout,
    Matching,
    first_cutout,
    is_cutout,
    other_files,
    read_branch,
)
from galscale.readers.subfind.units import Run, Units
from galscale.source import Branches, Part, Preparation, Request, Size, SourceInfo

_GROUP = {"group": Column("SubhaloGrNr", "i8")}


class ApiBranches(Reader):
    layout = "a folder of sublink_mpb_ID.hdf5 from the TNG or Illustris web API, and any cutouts"
    accepts = ("snapshot", "catalogues", "stars", "cosmic_web", *OPTIONS)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if path.is_file():
            return path.match(BRANCH_FILES) or path.match(LHALOTREE_FILES) or is_cutout(path)
        if any(path.glob(BRANCH_FILES)) or any(path.glob(LHALOTREE_FILES)):
            return True
        # Only to name the branches that are missing, so the folder must hold nothing else.
        return any(path.iterdir()) and all(map(is_cutout, path.iterdir()))

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        folder = path if path.is_dir() else path.parent
        self._branches = sorted(path.glob(BRANCH_FILES)) if path.is_dir() else [path]
        if not self._branches or not self._branches[0].match(BRANCH_FILES):
            raise _no_branches(path, folder)
        others = other_files(options.catalogues or folder)
        cutout = first_cutout(others)
        first = self._branches[0]
        with open_hdf5(first) as file:
            has_groups = {"GroupFirstSub", "GroupMassType", "GroupVel"} <= file.keys()
            has_baryons = "SubhaloSFR" in file
        rows = read_branch(first, {n: IDENTITY[n] for n in ("mass", "particles", "stars")})
        self._end = end = options.last_snapshot(0, int(rows["snapshot"][0]))
        heaviest = int(rows["particles"].argmax())
        particle_mass = float(rows["mass"][heaviest]) / max(int(rows["particles"][heaviest]), 1)
        if not 0 < particle_mass < 1e4:
            raise GalscaleError(f"{first} is damaged: it has no sensible mass of dark matter.")

        found = Simulation() if cutout is None else _named_by(*cutout)
        gravity_only = False if has_baryons or rows["stars"].any() else None
        found = replace(found, particle_mass=particle_mass * 1e10, gravity_only=gravity_only)
        run = stated(options, path, ("hubble", "omega_matter", "scale_factors"), found)
        assert run.scale_factors is not None
        if len(run.scale_factors) <= end:
            raise GalscaleError(
                f"{first} reaches snapshot {end}, and its simulation has {len(run.scale_factors)} "
                "by the options or the cutouts. Name the right one, or list all its scale factors."
            )
        if options.stars and cutout is None:
            raise GalscaleError(
                f"--stars needs each subhalo's cutout_ID.hdf5, and {options.catalogues or folder} "
                "holds none. Download them, or name their folder with --catalogues."
            )
        has_stars = cutout is not None and options.stars is not False and not run.gravity_only
        self._units = Units.usual(run.cosmology.hubble)
        self._matching = Matching(
            branches=self._branches,
            cutouts=others if has_stars else [],
            end=end,
            exact_end=options.snapshot is None,
            simulation=cutout[1].simulation if cutout else "",
            particle_mass=particle_mass,
            has_groups=has_groups,
        )
        self._web = None
        if options.cosmic_web is not None:
            self._web = CosmicWeb.open(options.cosmic_web, end, None, run.cosmology.hubble)
        self.info = SourceInfo(
            format="tng-api",
            cosmology=run.cosmology,
            scale_factors=run.scale_factors[: end + 1],
            box_size=run.box_size and run.box_size / run.cosmology.hubble,
            gravity_only=run.gravity_only is not False,
            mass_definition="subfind",
            satellite_definition="fof",
            has_star_particles=has_stars,
        )

    def files(self) -> list[Path]:
        named = filter(None, (self.options.cosmic_web, self.options.scale_factors))
        return [*self._branches, *self._matching.cutouts, *named]

    def size(self, min_mass: float) -> Size:
        step = max(len(self._branches) // 32, 1)
        wanted = {"mass": SUBHALO_COLUMNS["mass"]}
        masses = [read_branch(path, wanted, self._end)["mass"] for path in self._branches[::step]]
        heavy = [mass.max(initial=0) >= min_mass / self._units.mass for mass in masses]
        scale = len(self._branches) / len(masses)
        return Size(round(scale * sum(map(len, masses))), round(scale * sum(heavy)))

    def preparations(self, block_size: int) -> list[Preparation]:
        return [*self._matching.preparations(), *([self._web.preparation()] if self._web else [])]

    def parts(self, block_size: int) -> list[tuple[int, int]]:
        """Ranges of files."""
        step = min(block_size, FILES_PER_TASK)
        return [(start, start + step) for start in range(0, len(self._branches), step)]

    def _histories(self, numbers: np.ndarray, columns: Wanted) -> Columns:
        """(branch, snapshot), in galscale's units; NaN or -1 where a branch is absent."""
        histories = {}
        for name, column in columns.items():
            shape = (len(numbers), self._end + 1, *column.shape)
            histories[name] = np.full(shape, np.nan if column.dtype == "f4" else -1, column.dtype)
        for place, number in enumerate(numbers):
            rows = read_branch(self._branches[number], columns, self._end)
            self._units.convert(rows, self._branches[number])
            for name, values in histories.items():
                values[place, rows["snapshot"]] = rows[name]
        return histories

    def read(self, part: tuple[int, int], request: Request) -> Part:
        matches = self._matching.read(request.scratch)
        has_hosts = (matches["host"] >= 0).any()
        numbers = part[0] + np.flatnonzero(matches["halo"][slice(*part)] >= 0)
        matches = matches[numbers]
        # Without GroupFirstSub, as in Illustris, SubLink's own head of the group is the central.
        marks = {"central": IDENTITY["central"]}
        if not self._matching.has_groups:
            marks = {name: LINKS[name] for name in ("id", "head")}
        own = self._histories(numbers, SUBHALO_COLUMNS | _GROUP | marks)
        last = {name: values[:, -1] for name, values in own.items()}
        if self._matching.has_groups:
            is_central = last["central"] == matches["halo"]
        else:
            is_central = last["head"] == last["id"]
        branches = Branches(
            halo_id=matches["halo"],
            is_central=is_central,
            subhalo_mass=own["mass"],
            host_id=last.get("central"),
            half_mass_radius=own["radius"],
            vmax=own["vmax"],
            final_position=last["position"],
            velocity=last["velocity"],
        )
        if has_hosts:
            hosts, host_of = np.unique(matches["host"], return_inverse=True)
            host = take(self._histories(hosts, GROUP_COLUMNS | _GROUP), host_of)
            branches.host_mass, host_velocity = group_histories(host, self.info.scale_factors)
            branches.inside_host = inside_host(own["group"], host["group"])
            branches.relative_speed = speed(own["velocity"] - host_velocity)
        if self.info.has_star_particles:
            branches = self._stars(matches["cutout"], request).added_to(branches, self._units.mass)
        if self._web is not None:
            branches = self._web.added_to(branches, request.scratch)
        return Part(branches)

    def _stars(self, cutouts: np.ndarray, request: Request) -> StarHistories:
        histories = StarHistories(len(cutouts), request.grid)
        for halo in np.flatnonzero(cutouts >= 0):
            path = self._matching.cutouts[cutouts[halo]]
            cutout = Cutout.read(path)
            assert cutout is not None
            table = JoinedTable("PartType4", (path,), (cutout.stars,))
            for start in range(0, len(table), ROWS_AT_ONCE):
                stars = table.read(STAR_COLUMNS, start, start + ROWS_AT_ONCE)
                histories.add(np.full(len(stars["mass"]), halo), stars, path)
        return histories


def _named_by(path: Path, cutout: Cutout) -> Simulation:
    with open_hdf5(path) as file:
        return replace(Run.read(file).as_simulation(), name=cutout.simulation)


def _no_branches(path: Path, folder: Path) -> GalscaleError:
    """The refusal of a cutout, of LHaloTree's branch, or of a folder of either."""
    file = path if path.is_file() else min(path.glob(LHALOTREE_FILES), default=min(path.iterdir()))
    if file.match(LHALOTREE_FILES):
        wanted = folder / file.name.replace("lhalotree", "sublink")
        reason = f"{file.name} is LHaloTree's branch, which does not say whether it is a central"
    else:
        cutout = Cutout.read(file)
        wanted = folder / f"sublink_mpb_{cutout.id if cutout else 'ID'}.hdf5"
        reason = f"{file.name} is a cutout, which holds particles and no history"
    if wanted.exists():
        return GalscaleError(f"{reason}. Give {wanted}, or its folder.")
    return GalscaleError(
        f"{wanted} is missing: {reason}. Download each subhalo's sublink/mpb.hdf5."
    )
