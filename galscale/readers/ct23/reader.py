"""The public TNG training set of Chittenden & Tojeiro (2023) as a source.

Its files hold finished features. Their accretion rates are added up to mass histories again, so
that ingest measures from them whatever it can, just as it does from trees.
"""

import logging
from pathlib import Path

import numpy as np

from galscale.columns import Columns, joined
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
    accreted_mass,
)
from galscale.readers.options import ReadOptions
from galscale.readers.reader import Reader
from galscale.schema import SOLAR_METALLICITY, TEMPORAL_FEATURES
from galscale.source import Branches, Part, Request, Size, SourceInfo
from galscale.timegrid import YEARS_PER_GYR

log = logging.getLogger("galscale")

_IDS_PER_RUN = 10**9
_CHECKED_ROWS = 10_000
_MASS_TOLERANCE = 0.3  # dex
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
        for table in self._tables:
            rows = table.read(slice(0, None, -(-table.count // _CHECKED_ROWS)))
            check_assumptions(table, rows)
            if unusable := 1 - _is_usable(table.kind, rows).mean():
                log.warning(
                    f"About {100 * unusable:.2g}% of {table.path.name} is left out: accretion "
                    "rates that miss the final mass, or histories that are negative or not finite."
                )
        self.info = SourceInfo(
            format="ct23",
            cosmology=GRID.cosmology,
            scale_factors=GRID.scale_factors[1:],
            box_size=None,
            gravity_only=False,
            mass_definition="subfind",
            satellite_definition="fof",
            grid=GRID,
            synthetic=any(table.synthetic for table in self._tables),
            foreign_features=_FOREIGN,
        )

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
        table, rows = self._tables[part[0]], slice(*part[1:])
        data, is_central = table.read(rows), table.kind == "central"
        ids, hosts = _halo_ids(table, data), self._host_ids(part[0])[rows]
        masses = [_mass_history(data[rate], data[end]) for rate, end in MASSES[table.kind].items()]
        branches = Branches(
            halo_id=ids,
            is_central=np.full(len(ids), is_central),
            subhalo_mass=masses[-1],
            host_id=ids if is_central else hosts,
            host_mass=masses[0],
            half_mass_radius=np.where(data["rhalf"] > 0, data["rhalf"], np.nan).astype(np.float32),
            sfr_history=(data["SFH"] / YEARS_PER_GYR).astype(np.float32),
            metallicity_history=(data["ZH"] * SOLAR_METALLICITY).astype(np.float32),
            features=_features(table.kind, data, exists=np.cumsum(masses[-1] > 0, axis=1) > 0),
        )
        return Part(branches.take(_is_usable(table.kind, data)))

    def _host_ids(self, number: int) -> np.ndarray:
        """For one file's rows. No file names hosts, but a group's members repeat its history.

        Subfind lists a group's central first. If the set lacks it, the first satellite stands in.
        """
        names = ("simu", "logMh", "logmaxMhdot")
        each = [table.read(slice(None), "ID", *names) for table in self._tables]
        ids = np.concatenate([_halo_ids(*pair) for pair in zip(self._tables, each, strict=True)])
        keys = np.stack([joined(each)[name] for name in names], axis=1).astype(np.float32)
        group = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        first = np.full(group.max() + 1, ids.max())
        np.minimum.at(first, group, ids)
        start = sum(table.count for table in self._tables[:number])
        return first[group[start : start + self._tables[number].count]]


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


def _mass_history(rate: np.ndarray, log_final: np.ndarray) -> np.ndarray:
    mass = accreted_mass(rate)
    return (mass * (10.0**log_final / mass[:, -1])[:, None]).astype(np.float32)


def _is_usable(kind: str, data: Columns) -> np.ndarray:
    usable = np.asarray((np.isfinite(data["SFH"]) & (data["SFH"] >= 0)).all(axis=1))
    usable &= ~(np.isinf(data["ZH"]) | (data["ZH"] < 0)).any(axis=1)
    for rate, final in MASSES[kind].items():
        error = np.log10(accreted_mass(data[rate])[:, -1]) - data[final]
        usable &= np.abs(error) < _MASS_TOLERANCE
    return usable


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
