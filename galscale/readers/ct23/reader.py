"""The public TNG training set of Chittenden & Tojeiro (2023) as a source.

Its files hold finished features. Mass histories are recovered from them, so
that ingest measures from them whatever it can, just as it does from trees.
"""

import logging
from pathlib import Path

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.errors import GalscaleError
from galscale.readers.ct23.checks import check_assumptions
from galscale.readers.ct23.files import (
    ENVIRONMENT,
    FILES,
    GRID,
    INFALL,
    MASSES,
    WEB,
    Table,
)
from galscale.readers.ct23.masses import Reading
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.schema import GALAXY_TYPES, SOLAR_METALLICITY, TEMPORAL_FEATURES
from galscale.source import Branches, Part, Request, Size, SourceInfo
from galscale.timegrid import YEARS_PER_GYR

log = logging.getLogger("galscale")

_IDS_PER_RUN = 10**9
_CHECKED_ROWS = 10_000
_SAME_GROUP = 1e-5  # dex, for float32
_UNDEFINED_SKEW = -30  # the marker is -150, and less where it was averaged with a real value

_ENVIRONMENT = list(dict.fromkeys(n for names in ENVIRONMENT.values() for n in names.values()))
# Whether the distances to the cosmic web were freed of h is neither documented nor testable.
_FOREIGN = (*_ENVIRONMENT, "log_infall_velocity", *WEB.values())
# Centrals have only their group's history, which must not pass for their subhalo's.
_OF_THE_SUBHALO = (
    *("subhalo_accretion_rate", "subhalo_beta"),
    *("log_subhalo_mass", "log_max_subhalo_rate"),
)


class AuthorsTrainingSet(Reader):
    layout = "a folder with " + ", ".join(FILES)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.name in FILES or any((path / name).is_file() for name in FILES)

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        if not path.is_dir():
            raise GalscaleError(f"{path} is one file of four. Give their folder, {path.parent}.")
        if lacking := [name for name in FILES if not (path / name).is_file()]:
            raise GalscaleError(
                f"{path} lacks {', '.join(lacking)}. Run `galscale download ct23 {path}`."
            )
        self._tables = [Table.open(file) for file in self.files()]
        rows = [slice(0, None, -(-table.count // _CHECKED_ROWS)) for table in self._tables]
        samples = [table.read(each) for table, each in zip(self._tables, rows, strict=True)]
        for table, data in zip(self._tables, samples, strict=True):
            check_assumptions(table, data)
        by_kind = {
            kind: joined([s for t, s in zip(self._tables, samples, strict=True) if t.kind == kind])
            for kind in GALAXY_TYPES
        }
        self._reading = Reading.of(by_kind, self._tables[0].time)
        if self._reading.without_groups:
            log.warning(
                "The set holds no histories of groups. Each central's subhalo, scaled to the "
                "group's final mass, stands in: the mass definition is subfind-scaled."
            )
        for number, each in enumerate(rows):
            self._warn_of_losses(number, each)
        self.info = SourceInfo(
            format="ct23",
            cosmology=GRID.cosmology,
            scale_factors=GRID.scale_factors[1:],
            box_size=None,
            gravity_only=False,
            mass_definition="subfind-scaled" if self._reading.without_groups else "subfind",
            satellite_definition="fof",
            grid=GRID,
            synthetic=any(table.synthetic for table in self._tables),
            foreign_features=_FOREIGN,
        )

    def _warn_of_losses(self, number: int, rows: slice) -> None:
        branches = self._branches(number, rows)
        for reason, left_out in _unusable(branches).items():
            if left_out.any():
                name = self._tables[number].path.name
                log.warning(f"About {100 * left_out.mean():.3g}% of {name} is left out: {reason}.")

    def files(self) -> list[Path]:
        return [self.path / name for name in FILES]

    def size(self, min_mass: float) -> Size:
        count = sum(table.count for table in self._tables)
        return Size(count * len(GRID), count)

    def parts(self, block_size: int) -> list[tuple[int, int, int]]:
        return [
            (number, start, start + block_size)
            for number, table in enumerate(self._tables)
            for start in range(0, table.count, block_size)
        ]

    def read(self, part: tuple[int, int, int], request: Request) -> Part:
        branches = self._branches(part[0], slice(*part[1:]))
        return Part(branches.take(~np.any(list(_unusable(branches).values()), axis=0)))

    def _branches(self, number: int, rows: slice) -> Branches:
        table = self._tables[number]
        data, is_central = table.read(rows), table.kind == "central"
        ids = _halo_ids(table, data)
        hosts = ids if is_central else self._host_ids(number)[rows]
        masses = [self._reading.mass(table.kind, rate, data) for rate in MASSES[table.kind]]
        own = masses[-1]
        assert own is not None
        return Branches(
            halo_id=ids,
            is_central=np.full(len(ids), is_central),
            subhalo_mass=own,
            host_id=hosts,
            host_mass=self._masses_of_centrals(hosts) if masses[0] is None else masses[0],
            half_mass_radius=self._reading.radius(data),
            sfr_history=(data["SFH"] / YEARS_PER_GYR).astype(np.float32),
            metallicity_history=(data["ZH"] * SOLAR_METALLICITY).astype(np.float32),
            features=_features(table.kind, data, exists=np.cumsum(own > 0, axis=1) > 0),
        )

    def _masses_of_centrals(self, ids: np.ndarray) -> np.ndarray:
        """Their groups' histories, or NaN for an id that is no central's."""
        masses = np.full((len(ids), len(GRID)), np.nan, np.float32)
        for table in (table for table in self._tables if table.kind == "central"):
            data = table.read(slice(None), "ID", "simu", "Mhdot", "logMh", "vcirc", "rhalf")
            known = _halo_ids(table, data)
            order = np.argsort(known)
            rows = order[np.searchsorted(known[order], ids).clip(max=len(known) - 1)]
            found = known[rows] == ids
            masses[found] = self._reading.mass("central", "Mhdot", take(data, rows[found]))
        return masses

    def _host_ids(self, number: int) -> np.ndarray:
        """For one file's rows. No file names hosts, but a group's members repeat its history.

        Subfind lists a group's members together, and its central first. If the set lacks that,
        the first satellite stands in.
        """
        names, tables = ("logMh", "logmaxMhdot"), self._tables
        each = [table.read(slice(None), "ID", "simu", *names) for table in tables]
        ids = np.concatenate([_halo_ids(*pair) for pair in zip(tables, each, strict=True)])
        is_central = np.concatenate([np.full(t.count, t.kind == "central") for t in tables])
        keys = np.column_stack([joined(each)[name] for name in ("simu", *names)])
        order = np.argsort(ids)
        same = np.isclose(keys[order[1:]], keys[order[:-1]], 0, _SAME_GROUP, equal_nan=True)
        starts = is_central[order] | np.r_[True, ~same.all(axis=1)]
        hosts = np.empty_like(ids)
        hosts[order] = ids[order][starts][np.cumsum(starts) - 1]
        start = sum(table.count for table in tables[:number])
        return hosts[start : start + tables[number].count]


def _halo_ids(table: Table, data: Columns) -> np.ndarray:
    """The Subfind row, after 100 or 300 for the run."""
    row, run = data["ID"], data["simu"]
    exact = 2 ** (np.finfo(row.dtype).nmant + 1) if row.dtype.kind == "f" else _IDS_PER_RUN
    valid = np.isin(run, (100, 300)) & (row >= 0) & (row < min(exact, _IDS_PER_RUN))
    if not (valid := valid & (row == np.round(row))).all():
        raise GalscaleError(
            f"{table.path} has ID {row[~valid][0]} and simu {run[~valid][0]}; expected a Subfind "
            "row, and 100 or 300. Fetch it again with `galscale download ct23`."
        )
    return run.astype(np.int64) * _IDS_PER_RUN + row.astype(np.int64)


def _unusable(branches: Branches) -> dict[str, np.ndarray]:
    """The rows that are left out, under the reason."""
    rate, metallicity, host = branches.sfr_history, branches.metallicity_history, branches.host_mass
    assert rate is not None and metallicity is not None and host is not None
    broken = ~(np.isfinite(rate) & (rate >= 0)) | np.isinf(metallicity) | (metallicity < 0)
    broken = broken.any(axis=1) | np.isnan(branches.subhalo_mass[:, -1])
    return {
        "histories that miss the final mass, or are negative or not finite": broken,
        "satellites whose group's history neither Mhdot nor a central gives": ~broken
        & np.isnan(host[:, -1]),
    }


def _features(kind: str, data: Columns, exists: np.ndarray) -> Columns:
    """Those that mass histories at 33 times cannot give. Both types have every name."""
    names = [*_ENVIRONMENT, *WEB.values(), *INFALL.values()]
    if kind == "central":
        names += _OF_THE_SUBHALO
        static = {name: data[own] - 3 for own, name in WEB.items()}  # from kpc
    else:
        static = {name: data[own] for own, name in INFALL.items()}
    features = {
        name: np.full(exists.shape if name in TEMPORAL_FEATURES else len(exists), np.nan)
        for name in names
    }
    for own, name in ENVIRONMENT[kind].items():
        defined = data[own] >= (_UNDEFINED_SKEW if own == "skew" else 0)
        features[name] = np.where(exists & defined, data[own], np.nan)
    features |= static | {"start_time": data["formtime"]}
    return {name: np.where(np.isfinite(v), v, np.nan) for name, v in features.items()}
