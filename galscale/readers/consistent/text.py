"""The text files of Rockstar and Consistent-Trees, plain or gzipped."""

import gzip
import itertools
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from galscale.errors import GalscaleError
from galscale.readers.consistent.chunks import Batch
from galscale.readers.consistent.columns import (
    IDS,
    Header,
    TreeFile,
    find_columns,
    in_number_order,
    mass_definition,
    refuse_missing,
)
from galscale.readers.consistent.trees import ConsistentTrees
from galscale.readers.paths import tree_folders

_SUB_VOLUME = re.compile(r"tree_(\d+)_(\d+)_(\d+)\.dat(\.gz)?")
_PARALLEL = re.compile(r".+\.tree(\.gz)?")  # as Uchuu's parallel version names them
_CATALOGUE = re.compile(r"(hlist_[\d.]+|out_\d+)\.list(\.gz)?")
_INDEXES = ("locations.dat", "forests.list")
_COLUMN_NAMES = re.compile(r"^[ \t]*#\s*(scale\b(?!:).*)", re.IGNORECASE | re.MULTILINE)
_RAW_CATALOGUE = re.compile(r"#ID\s+DescID", re.IGNORECASE)
_LONGEST_HEADER = _LONGEST_LINE = 2**16
_BYTES_PER_COLUMN, _GZIPPED_BYTES_PER_COLUMN = 8, 3
_MOST_COMPRESSION = 100


class ConsistentTreesText(ConsistentTrees):
    layout = "tree_0_0_0.dat and the rest of its set, plain or gzipped, or their folder"
    format = "consistent-trees"
    batch_rows = 4096

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if path.is_dir():
            return bool(_in_folder(path) or _named(path, _CATALOGUE))
        if path.name in _INDEXES:
            return bool(_in_folder(path.parent))
        if _SUB_VOLUME.fullmatch(path.name):
            return True
        try:
            head = _head(path).decode("utf-8-sig", "replace")
        except GalscaleError:
            return False
        return bool(_COLUMN_NAMES.search(head) or _RAW_CATALOGUE.match(head))

    def _open(self) -> list[TreeFile]:
        path, paths = self.path, [self.path]
        if path.is_dir() or path.name in _INDEXES:
            paths = _in_folder(path if path.is_dir() else path.parent)
        for pattern in (_SUB_VOLUME, _PARALLEL):
            if path.is_file() and pattern.fullmatch(path.name):
                paths = _named(path.parent, pattern)
        if not paths:
            raise _not_trees(path)
        _check_sub_volumes(paths)
        return [_read_header(path) for path in paths]

    def _batches(self, file: TreeFile, names: list[str], start: int, step: int) -> Iterator[Batch]:
        from galscale.readers.consistent.parser import LineParser

        integers = {name: file.columns[name] for name in names if name in IDS}
        reals = {name: file.columns[name] for name in names if name not in IDS}
        parser = LineParser(file.width, integers, reals, step + _LONGEST_LINE)
        with _opened(file.path) as (stream, on_disk):
            stream.seek(max(start, file.start) - 1)
            stream.readline(_LONGEST_LINE)
            while True:
                place, offset = stream.tell(), (stream if file.seekable else on_disk).tell()
                if not (length := stream.readinto(parser.buffer[: step - place % step])):
                    return
                if place > _MOST_COMPRESSION * (offset + _LONGEST_HEADER):
                    raise _damaged(file.path, f"it inflates more than {_MOST_COMPRESSION}-fold")
                if parser.buffer[length - 1 : length] != b"\n":
                    rest = stream.readline(_LONGEST_LINE)
                    parser.buffer[length : (length := length + len(rest))] = rest
                    if not rest.endswith(b"\n"):
                        raise _unended(file.path, place + length)
                try:
                    rows = parser.parse(length, place)
                except ValueError as fault:
                    raise _damaged(file.path, str(fault)) from None
                yield offset, rows


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, BinaryIO]]:
    """The text, and the file that it comes from."""
    try:
        with path.open("rb") as file:
            yield (gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file), file
    except (OSError, EOFError, zlib.error) as error:
        raise GalscaleError(f"{path} cannot be read ({error}). Copy it again.") from error


def _head(path: Path) -> bytes:
    with _opened(path) as (stream, _):
        return bytes(stream.read(_LONGEST_HEADER))


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """Of a file that is there both plain and gzipped, the plain one."""
    paths = {path for path in folder.iterdir() if pattern.fullmatch(path.name)}
    return in_number_order(p for p in paths if p.suffix != ".gz" or p.with_suffix("") not in paths)


def _in_folder(folder: Path) -> list[Path]:
    for place, pattern in itertools.product(tree_folders(folder), (_SUB_VOLUME, _PARALLEL)):
        if paths := _named(place, pattern):
            return paths
    return []


def _check_sub_volumes(paths: list[Path]) -> None:
    """Consistent-Trees writes a file for each cell of a cube, even an empty one."""
    matches = (_SUB_VOLUME.fullmatch(path.name) for path in paths)
    cells = {tuple(map(int, match.groups()[:3])) for match in matches if match}
    side = max(map(max, cells), default=-1) + 1
    if len(cells) < side**3:
        cube = ((n // side**2, n // side % side, n % side) for n in range(side**3))
        missing = ("tree_{}_{}_{}.dat".format(*cell) for cell in cube if cell not in cells)
        raise refuse_missing(paths[0].parent, itertools.islice(missing, 8), side**3 - len(cells))


def _read_header(path: Path) -> TreeFile:
    head = _head(path)
    text = head.decode("utf-8-sig", "replace")
    if _RAW_CATALOGUE.match(text):
        raise _not_trees(path)
    if not (line := _COLUMN_NAMES.search(text)):
        raise _damaged(path, "it does not start with the column names, '#scale(0) id(1) ...'")
    # Some versions put a space before a column's number.
    names = re.sub(r"\s*\(\d+\)", " ", line[1]).split()
    columns = find_columns(path, names)
    if not (count := re.search(rb"^[ \t]*(\d{1,18})[ \t\r]*\n", head, re.MULTILINE)):
        if re.search(r"^\s*\d", text, re.MULTILINE) and "#tree " not in text:
            raise _not_trees(path)
        raise _damaged(
            path, "no line with the number of trees, ending in LF or CRLF, follows its header"
        )

    def stated(name: str) -> float | None:
        found = re.search(rf"\b{name}\s*=\s*(\d+\.?\d*(e[-+]?\d+)?)(?![^\s;])", text, re.IGNORECASE)
        return float(found[1]) if found else None

    plain = path.suffix != ".gz"
    return TreeFile(
        path=path,
        header=Header(*map(stated, (r"box\s+size", "h0", "Omega_M", "Omega_L"))),
        columns=columns,
        mass_definition=mass_definition(names),
        width=len(names),
        trees=int(count[1]),
        length=path.stat().st_size,
        row_length=len(names) * (_BYTES_PER_COLUMN if plain else _GZIPPED_BYTES_PER_COLUMN),
        start=count.end(),
        seekable=plain,
    )


def _not_trees(path: Path) -> GalscaleError:
    return GalscaleError(
        f"{path} holds haloes of single snapshots (hlist_*.list or out_*.list), without their "
        "histories. Give the tree_*.dat files that Consistent-Trees writes, or their folder."
    )


def _unended(path: Path, place: int) -> GalscaleError:
    return GalscaleError(
        f"{path} has no line break by byte {place:,}, so a number may be cut short. Copy it again "
        "or, if an editor removed the last line break, put that back."
    )


def _damaged(path: Path, what: str) -> GalscaleError:
    return GalscaleError(
        f"{path} is truncated or damaged: {what}. Copy it again, as Consistent-Trees wrote it."
    )
