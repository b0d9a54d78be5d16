"""LHaloTree in HDF5, as Illustris and TNG publish it: one group of datasets for each tree."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from galscale.columns import Columns, joined
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute, open_suspect
from galscale.readers.lhalotree import checks
from galscale.readers.lhalotree.trees import (
    MASS_UNIT,
    LHaloTrees,
    TreeFile,
    numbered_sets,
    only_set,
)
from galscale.readers.options import ReadOptions
from galscale.readers.paths import tree_folders
from galscale.readers.presets import Simulation
from galscale.readers.scale_factors import MAX_SNAPSHOTS, are_scale_factors

_SUFFIX = r"\.(?:hdf5|h5)"
_MAX_FILES = 10**6
_SAMPLE = 300
_DARK, _TYPES = 1, 6
_MPC_PER_KPC = np.float32(1e-3)
_opened = partial(open_suspect, format="LHaloTree")

# Each dataset's name in `LHaloTrees`, and the type of one row.
_DATASETS = {
    "SubhaloNumber": ("id", "i8"),
    "SnapNum": ("snapshot", "i4"),
    "FirstProgenitor": ("progenitor", "i4"),
    "FirstHaloInFOFGroup": ("central", "i4"),
    "SubhaloPos": ("position", "(3,)f4"),
    "SubhaloVel": ("velocity", "(3,)f4"),
    "SubhaloVMax": ("vmax", "f4"),
}
# Of each of these, the first that the files have.
_MASSES = {"SubhaloMassType": f"({_TYPES},)f4", "SubhaloMass": "f4", "SubhaloLen": "f4"}
_RADII = {"SubhaloHalfmassRadType": f"({_TYPES},)f4", "SubhaloHalfmassRad": "f4"}


def _has_trees(path: Path) -> bool:
    if path.name.startswith("trees_sf"):  # so that a damaged file is called damaged
        return True
    try:
        with _opened(path) as file:
            return "Header/TreeNHalos" in file
    except GalscaleError:
        return False


def _find(path: Path) -> list[dict[int, Path]]:
    if path.is_dir():
        folders = tree_folders(path, "treedata", "LHaloTree")
        found = (numbered_sets(folder.glob("tree*"), _SUFFIX, _has_trees) for folder in folders)
        return next(filter(None, found), [])
    if not _has_trees(path):
        return []
    sets = numbered_sets(path.parent.iterdir(), _SUFFIX, lambda _: True)
    return [files for files in sets if path in files.values()] or [{0: path}]


def _open(number: int, path: Path) -> TreeFile:
    with _opened(path) as file:
        trees, rows = (
            attribute(file["Header"].attrs, f"N{n}PerFile", int, path) for n in ("trees", "halos")
        )
    # However well it is compressed, a row takes more than a byte.
    if not 0 <= trees <= rows <= path.stat().st_size:
        raise GalscaleError(
            f"{path} is damaged: it cannot hold the {trees:,} trees and {rows:,} haloes that its "
            "header says. Copy it again."
        )
    return TreeFile(path, number, trees, rows)


class LHaloTreeHdf5(LHaloTrees):
    layout = "a folder with trees_sf1_NNN.0.hdf5, trees_sf1_NNN.1.hdf5, …, or one of those files"

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_find(path))

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._files = [_open(*item) for item in only_set(_find(path), path).items()]
        sizes = self._sample_sizes(_SAMPLE)
        first = sizes[0][0].path
        with _opened(first) as file:
            header, names = file["Header"], set(file["Tree0"])
            count = attribute(header.attrs, "NumberOfOutputFiles", int, first)
            particle_mass = attribute(header.attrs, "ParticleMass", float, first) * MASS_UNIT
            times = _scale_factors(header["Redshifts"])
        if not 0 < count <= _MAX_FILES or count <= self._files[-1].number:
            raise GalscaleError(
                f"{first} says that there are {count:,} tree files, but the last beside it is "
                f"{self._files[-1].path.name}. Keep each run's trees in their own folder."
            )
        self._check_complete(count)
        self._datasets = _choose_datasets(names, first)
        found = Simulation(
            particle_mass=particle_mass if 0 < particle_mass < np.inf else None, scale_factors=times
        )
        needs = ["hubble", "omega_matter", "scale_factors"]
        needs += ["particle_mass"] * ("SubhaloLen" in self._datasets)
        self._run = run = self._state(needs, found)

        self._baryons = True
        roots = joined([self._roots(file, count) for file, count in sizes])
        self._baryons = bool((roots.get("total_mass", 0) > roots["mass"]).any())
        if run.gravity_only is False and "SubhaloMassType" not in self._datasets:
            raise GalscaleError(
                f"{first} lacks SubhaloMassType, without which {run.name}'s dark matter cannot be "
                "told from its baryons. Download the whole files."
            )
        self._describe("lhalotree-hdf5", not self._baryons, int(roots["snapshot"].max()))
        if run.box_size:
            checks.check_box_is_filled(roots["position"], run.box_size, path)

    def _roots(self, file: TreeFile, count: int) -> Columns:
        """The first rows of an even sample of a file's trees."""
        lengths = np.diff(self._starts(file))
        trees = np.arange(count) * file.trees // count
        roots = self._read(file, trees.tolist(), lengths[trees], first_only=True)
        checks.check_rows(roots, self._run.box_size, file.path)
        return roots

    def _lengths(self, file: TreeFile) -> np.ndarray:
        with _opened(file.path) as opened:
            return np.asarray(opened["Header/TreeNHalos"][: file.trees + 1], np.int64).reshape(-1)

    def _rows(self, file: TreeFile, trees: range, starts: np.ndarray) -> Columns:
        return self._read(file, trees, np.diff(starts[trees.start : trees.stop + 1]))

    def _read(
        self, file: TreeFile, trees: Sequence[int], lengths: np.ndarray, first_only: bool = False
    ) -> Columns:
        count = len(trees) if first_only else int(lengths.sum())
        rows = {name: np.empty(count, kind) for name, kind in self._datasets.values()}
        # h5py's low-level calls take a fifth of the time, and a box has millions of small trees.
        wanted = [
            (dataset.encode(), rows[name], h5py.h5t.py_create(rows[name].dtype))
            for dataset, (name, _) in self._datasets.items()
        ]
        start, everything = 0, h5py.h5s.ALL
        # Damaged values may overflow here, and are refused by `check_rows`.
        with _opened(file.path) as opened, np.errstate(all="ignore"):
            for tree, length in zip(trees, lengths.tolist(), strict=True):
                group = h5py.h5g.open(opened.id, b"Tree%d" % tree)
                for name, column, kind in wanted:
                    dataset = h5py.h5d.open(group, name)
                    if dataset.shape != (expected := (length, *column.shape[1:])):
                        raise GalscaleError(
                            f"{file.path} is damaged: Tree{tree}/{name.decode()} has shape "
                            f"{dataset.shape}; expected {expected}. Copy it again."
                        )
                    if first_only:
                        column[start] = h5py.Dataset(dataset)[0]
                    else:
                        dataset.read(everything, everything, column[start : start + length], kind)
                start += 1 if first_only else length
            return self._converted(rows)

    def _converted(self, rows: Columns) -> Columns:
        if "SubhaloLen" in self._datasets:
            rows["mass"] *= np.float32((self._run.particle_mass or 0) / MASS_UNIT)
        elif rows["mass"].ndim == 2 and self._baryons:
            rows["total_mass"] = rows["mass"].sum(axis=1)
        for name in {"mass", "radius"} & rows.keys():
            if rows[name].ndim == 2:
                rows[name] = rows[name][:, _DARK].copy()
        for name in {"position", "radius"} & rows.keys():
            rows[name] *= _MPC_PER_KPC
        return rows


def _scale_factors(redshifts: h5py.Dataset) -> tuple[float, ...] | None:
    """None unless the header has them all, which leaves them to the options."""
    redshift = np.asarray(redshifts[:MAX_SNAPSHOTS], float).reshape(-1)
    if len(redshift) < 2 or not (redshift > -1).all() or not are_scale_factors(1 / (1 + redshift)):
        return None
    return tuple((1 / (1 + redshift)).tolist())


def _choose_datasets(names: set[str], path: Path) -> dict[str, tuple[str, str]]:
    chosen = dict(_DATASETS)
    for name, choices in (("mass", _MASSES), ("radius", _RADII)):
        if dataset := next((each for each in choices if each in names), None):
            chosen[dataset] = (name, choices[dataset])
    missing = [name for name in _DATASETS if name not in names]
    if missing := missing + ([] if names & _MASSES.keys() else ["SubhaloMassType"]):
        raise GalscaleError(f"The trees in {path} lack {', '.join(missing)}. Use the whole files.")
    return chosen
