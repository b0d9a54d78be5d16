"""Where SubLink's trees and their catalogues lie."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.hdf5 import open_hdf5, size_of
from galscale.readers.paths import spellings, tree_folders
from galscale.readers.subfind.catalogues import (
    CATALOGUE_NAME,
    Catalogue,
    absent_catalogues,
    find_outputs,
    with_catalogues,
)
from galscale.readers.subfind.file_sets import file_number, siblings
from galscale.readers.subfind.tables import JoinedTable

_TREE_FILES = "tree_extended*.hdf5"
_OTHER_TREES = ("tree*", "forest*", "*/tree*")


def find_trees(path: Path) -> Path | None:
    """One of the tree files. Those that follow dark matter come before SubLink_gal's."""
    if path.is_file():
        return path if path.match(_TREE_FILES) else None
    folders = tree_folders(path, "SubLink", "SubLink_gal")
    return next(filter(None, (min(f.glob(_TREE_FILES), default=None) for f in folders)), None)


def catalogues_alone(path: Path) -> Path | None:
    """The folder of a run's group catalogues, if `path` is or holds them and no kind of tree."""
    if CATALOGUE_NAME.fullmatch(path.name):
        return path.parents[1] if CATALOGUE_NAME.fullmatch(path.parent.name) else path.parent
    if any(any(f.glob(pattern)) for f in tree_folders(path) for pattern in _OTHER_TREES):
        return None
    return with_catalogues([path])


def refuse_catalogues_alone(folder: Path) -> GalscaleError:
    run = folder.parent if folder.name == "output" else folder
    if trees := find_trees(run):
        return GalscaleError(f"A group catalogue is no source. Give the trees: {trees.parent}.")
    message = (
        f"{folder} holds group catalogues, but {run / 'postprocessing/trees/SubLink'}/"
        "tree_extended.K.hdf5 (or GADGET-4's trees.hdf5) is missing. Get the trees; if they lie "
        "elsewhere, give them as the source and this folder as --catalogues."
    )
    try:
        for file in list(find_outputs(folder, CATALOGUE_NAME).values())[-1:]:
            Catalogue(file).tables()
    except GalscaleError as refusal:
        message += f"\nAlso, {refusal}"
    return GalscaleError(message)


def tree_table(member: Path) -> JoinedTable:
    """All the tree files as one table. They have no header to say how many there should be."""
    numbers = [0]
    if file_number(member) is not None:
        stem = member.name.split(".")[0]
        numbers = [file_number(path) or 0 for path in member.parent.glob(f"{stem}.*.hdf5")]
    files, lengths = siblings(member, max(numbers) + 1), []
    for path in files:
        with open_hdf5(path) as file:
            lengths.append(size_of(file["SubhaloID"]))
    if not sum(lengths):
        raise GalscaleError(f"{member} holds no subhaloes.")
    return JoinedTable("/", files, tuple(lengths))


def catalogue_folder(trees: Path, named: Path | None) -> Path:
    """The one that the user names; or else that beside the trees, or above them in the run's."""
    if named is not None:
        return with_catalogues([named]) or named
    ways = [_up_to_run(folder) for folder in spellings(trees.parent)]
    run = max(ways, key=len)[-1]
    return with_catalogues([folder for way in ways for folder in way]) or run / "output"


def _up_to_run(folder: Path) -> list[Path]:
    way = [folder]
    for names in (("SubLink", "SubLink_gal"), ("trees",), ("postprocessing", "output")):
        way += [way[-1].parent] if way[-1].name in names else []
    return way


@dataclass(frozen=True)
class Snapshots:
    """The catalogues that are there, under the trees' `SnapNum`."""

    folder: Path
    files: dict[int, Path]

    @classmethod
    def find(cls, folder: Path, last: int) -> "Snapshots":
        files = find_outputs(folder, CATALOGUE_NAME)
        if len(files) == last + 1 and max(files) - min(files) > last:
            # CAMELS gave its 34 outputs new numbers, up to 90, after trees had been built.
            files = dict(enumerate(files.values()))
        return cls(folder, {number: file for number, file in files.items() if number <= last})

    def require(self, numbers: np.ndarray, reason: str) -> None:
        if missing := [number for number in numbers.tolist() if number not in self.files]:
            names = absent_catalogues(self.folder, missing, next(iter(self.files.values()), None))
            raise GalscaleError(
                f"{names}. {reason} If the catalogues lie elsewhere, name their folder with "
                "--catalogues."
            )

    def times(self) -> dict[int, float]:
        times = {number: Catalogue(file).time() for number, file in self.files.items()}
        for earlier, later in zip(times, list(times)[1:], strict=False):
            if times[later] <= times[earlier]:
                raise GalscaleError(
                    f"{self.files[later]} is not later than {self.files[earlier]}. Use the "
                    "catalogues of one run, under their own names."
                )
        return times
