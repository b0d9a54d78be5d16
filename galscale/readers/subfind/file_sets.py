"""Sets of files named NAME.K.hdf5."""

import re
from collections.abc import Sequence
from pathlib import Path

from galscale.errors import GalscaleError

_MAX_FILES = 100_000
_NUMBERED = re.compile(r"\.(\d+)\.hdf5$")


def are_missing(paths: Sequence[Path | str]) -> str:
    """The start of a refusal."""
    if len(paths) == 1:
        return f"{paths[0]} is missing"
    names = [Path(path).name for path in paths[1:]]
    shown = names if len(names) < 6 else [*names[:3], "…", names[-1]]
    return f"{len(paths):,} files are missing: {paths[0]}, {', '.join(shown)}"


def file_number(path: Path) -> int | None:
    """K, of NAME.K.hdf5."""
    return int(found[1]) if (found := _NUMBERED.search(path.name)) else None


def siblings(member: Path, count: int, remedy: str = "Get the whole set.") -> tuple[Path, ...]:
    """All the files of a set, given NAME.hdf5 or any NAME.K.hdf5."""
    if not 1 <= count <= _MAX_FILES:
        raise GalscaleError(
            f"{member} is damaged: it is one of {count:,} files; expected 1 to {_MAX_FILES:,}."
        )
    if file_number(member) is None:
        if count > 1:
            raise GalscaleError(f"{member} is one of {count} files; expected them to be numbered.")
        return (member,)
    stem = _NUMBERED.sub("", member.name)
    files = tuple(member.with_name(f"{stem}.{number}.hdf5") for number in range(count))
    if missing := [path for path in files if not path.exists()]:
        raise GalscaleError(f"{are_missing(missing)}, of a set of {count:,}. {remedy}")
    return files
