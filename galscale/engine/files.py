"""Paths and URLs, JSON, checksums, and noticing when inputs change."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import xxhash

from galscale.atomic import atomic
from galscale.errors import GalscaleError

PathLike = str | os.PathLike[str]

Checksums = dict[str, list[int]]
"""The size and hash of files, by their paths within a store."""

_URL = re.compile(r"[a-z][a-z0-9+.-]+(://|::)", re.IGNORECASE)
_PASSWORD = re.compile(r"://[^/@]*:[^/]*@")
_BYTES_AT_ONCE = 2**22


def as_path(location: PathLike) -> Path:
    """An absolute path, which means the same on every worker."""
    if not isinstance(location, str | os.PathLike):
        raise GalscaleError(
            f"Expected a path; got a {type(location).__name__}. Save a dataset with to_zarr "
            "first, or use galscale.predict, correct and observe, which take datasets."
        )
    if url := _URL.match(str(location)):
        raise GalscaleError(
            f"Expected a path on this file system; got a URL ({url[0]}…). Only stores that are "
            "read may be URLs: copy the files, or write here and upload the result."
        )
    return Path(location).expanduser().absolute()


def as_path_or_url(location: PathLike) -> Path:
    """A path, or for an fsspec URL an object that reads like one."""
    if not _URL.match(url := str(location)):
        return as_path(location)
    if _PASSWORD.search(url):
        raise GalscaleError(
            "The URL holds a password, which would be written into the output's provenance. "
            "Put it in fsspec's configuration instead."
        )
    from upath import UPath

    try:
        path = UPath(location)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise GalscaleError(f"{url} cannot be opened: {error}") from error
    return cast(Path, path)


def as_json(content: Any) -> Any:
    """`content` as it reads back from JSON, with NumPy's numbers as Python's."""
    return json.loads(json.dumps(content, default=lambda numbers: numbers.tolist()))


def read_json(path: Path) -> dict[str, Any]:
    """The contents, or nothing if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_json(path: Path, content: Any, staging: Path | None = None, indent: Any = 1) -> None:
    with atomic(path, staging) as stream:
        stream.write(json.dumps(content, indent=indent).encode())


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def checksum(path: Path) -> list[int] | None:
    """The size and hash of a file, or None if it is missing."""
    # Not CRC-32C: every chunk ends in its own, which makes that of any sound chunk the same.
    size, hashed = 0, xxhash.xxh3_64()
    try:
        with path.open("rb") as stream:
            while piece := stream.read(_BYTES_AT_ONCE):
                size += len(piece)
                hashed.update(piece)
    except FileNotFoundError:
        return None
    return [size, hashed.intdigest()]


def fingerprint(path: Path) -> str:
    """Of the contents of a file, or of all the files below a folder. A copy has the same."""
    files = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
    return digest({str(file.relative_to(path)): checksum(file) for file in files})


def signature(paths: Iterable[Path]) -> str:
    """A digest of the names, sizes and times of files, and of all files below folders."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                status = file.stat()
                name = file.relative_to(path) if file != path else file.name
                digest.update(repr((str(name), status.st_size, status.st_mtime)).encode())
    return digest.hexdigest()[:16]
