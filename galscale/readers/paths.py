"""Finding a run's folders, whichever way the user spells the path to one of them."""

from pathlib import Path

_TREE_FOLDERS = (".", "trees", "postprocessing/trees")


def without_dots(path: Path) -> Path:
    """The same place with no `..`, so that its parents' names can be read. Later links stay."""
    dots = next((each for each in (path, *path.parents) if each.name == ".."), None)
    return path if dots is None else dots.resolve() / path.relative_to(dots)


def spellings(folder: Path) -> list[Path]:
    """As given, and with links followed. The rest of a run may lie around either."""
    return list(dict.fromkeys((folder.absolute(), folder.resolve())))


def beside_output(folder: Path) -> list[Path]:
    """Where TNG's layout has the trees, if `folder` is a run's `output`."""
    runs = (each.parent for each in spellings(folder) if each.name == "output")
    return [run / "postprocessing/trees" for run in runs]


def tree_folders(folder: Path, *kinds: str) -> list[Path]:
    """Those that may hold the trees of a run, or of a part of one: in it, or under `kinds`."""
    within = [top / each for top in (folder, folder / "output") for each in _TREE_FOLDERS]
    found = (each / kind for kind in (".", *kinds) for each in within + beside_output(folder))
    return [each for each in found if each.is_dir()]


def around_treedata(folder: Path) -> list[Path]:
    """A folder of trees, after the run's if it is that run's `treedata`."""
    return [*(each.parent for each in spellings(folder) if each.name == "treedata"), folder]
