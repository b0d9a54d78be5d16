"""Comparing a store's files with its manifest."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from galscale.engine.files import Checksums, checksum, read_json
from galscale.engine.manifest import MAIN, ROOT, Manifest, compose_root, listed_arrays
from galscale.engine.passes import Runner
from galscale.errors import Damaged

Damage = dict[str, str]
"""What is wrong with files, by their paths within the store."""

_BYTES_PER_TASK = 2**31
_THREADS = 32


def remedy(name: str) -> str:
    if name == MAIN:
        return "Run the command that made it again: it repairs just what is damaged."
    return f"Run the same `observe --name {name}` again to repair it, or with --remove to drop it."


def _fault(found: list[int] | None, written: list[int]) -> str:
    return "missing" if found is None else "truncated" if found[0] < written[0] else "corrupt"


def _check(store: Path, files: Checksums) -> Damage:
    found = {file: checksum(store / file) for file in files}
    return {file: _fault(found[file], sums) for file, sums in files.items() if found[file] != sums}


def _batches(files: Checksums) -> Iterator[Checksums]:
    batch: Checksums = {}
    total = 0
    for file, sums in files.items():
        batch[file], total = sums, total + sums[0]
        if total >= _BYTES_PER_TASK:
            yield batch
            batch, total = {}, 0
    if batch:
        yield batch


def damaged_chunks(store: Path, files: Checksums, runner: Runner) -> Damage:
    """Read every byte of the files."""
    found = runner.map("verify", partial(_check, store), list(_batches(files)))
    return dict(sorted(each for damage in found for each in damage.items()))


def damaged_metadata(store: Path, manifest: Manifest, names: Iterable[str]) -> Damage:
    """Of the root, and of the arrays of some entries."""
    arrays = {array: each for name in names for array, each in manifest[name].arrays.items()}
    sound = {f"{a}/{ROOT}": read_json(store / a / ROOT) == each for a, each in arrays.items()}
    root = read_json(store / ROOT)
    expected, attrs = compose_root(store, manifest, root), root.get("attributes", {})
    listed, to_list = (listed_arrays(each) or {} for each in (root, expected))
    sound[ROOT] = (
        all(root.get(key) == expected[key] for key in ("zarr_format", "node_type"))
        and all(listed.get(a) == to_list.get(a) for a in arrays if listed or "galscale" in attrs)
        # xarray drops all the attributes when it appends a variable, and the manifest stands in.
        and ("galscale" not in attrs or attrs == expected["attributes"])
    )
    damaged = (file for file, is_sound in sound.items() if not is_sound)
    return {file: "corrupt" if (store / file).exists() else "missing" for file in damaged}


def check_sizes(store: Path, manifest: Manifest) -> None:
    """Refuse a store with a missing or truncated chunk, which zarr could read as fill values."""

    def size(file: str) -> list[int] | None:
        try:
            return [(store / file).stat().st_size]
        except FileNotFoundError:
            return None

    # Shared file systems and object stores take milliseconds to answer.
    with ThreadPoolExecutor(_THREADS) as threads:
        for name, entry in manifest.items():
            files = list(entry.files)
            shares = [files[start::_THREADS] for start in range(_THREADS)]
            sizes = threads.map(lambda share: {file: size(file) for file in share}, shares)
            for file, found in (each for share in sizes for each in share.items()):
                if found != entry.files[file][:1]:
                    fault = _fault(found, entry.files[file])
                    raise Damaged(f"{store / file} is {fault}. {remedy(name)}")
