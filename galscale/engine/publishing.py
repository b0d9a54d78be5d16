"""Showing and hiding a manifest's entries, in an order that is safe to be killed at any point."""

from collections.abc import Iterable
from pathlib import Path

from galscale.engine.arrays import remove_array
from galscale.engine.files import read_json, write_json
from galscale.engine.lock import Lock
from galscale.engine.manifest import (
    MAIN,
    MANIFEST,
    ROOT,
    Manifest,
    compose_root,
    read_manifest,
    write_manifest,
)
from galscale.engine.workspace import Workspace, remove_workspace, workspaces
from galscale.errors import GalscaleError

_HIDDEN_ROOT = "root.json"


def publish(lock: Lock, manifest: Manifest, name: str) -> None:
    """Record the manifest, and write the metadata of the entry `name` and then the root."""
    store, hidden = lock.output, lock.work / _HIDDEN_ROOT
    write_manifest(store, manifest, lock.staging)
    for array, metadata in manifest[name].arrays.items():
        if read_json(store / array / ROOT) != metadata:
            (store / array).mkdir(exist_ok=True)
            write_json(store / array / ROOT, metadata, lock.staging)
    _write_root(lock, manifest, read_json(store / ROOT) or read_json(hidden))
    hidden.unlink(missing_ok=True)


def _write_root(lock: Lock, manifest: Manifest, earlier: dict) -> None:
    write_json(lock.output / ROOT, compose_root(lock.output, manifest, earlier), lock.staging)


def withdraw(lock: Lock, manifest: Manifest, name: str) -> None:
    """Hide an entry from readers: for the main one, that is the whole store."""
    lock.check()
    store = lock.output
    if name == MAIN:
        if (store / ROOT).exists():
            (store / ROOT).replace(lock.work / _HIDDEN_ROOT)
    elif name in manifest:
        for array in manifest[name].arrays:
            (store / array / ROOT).unlink(missing_ok=True)
        _write_root(lock, manifest, read_json(store / ROOT))


def clear(lock: Lock, manifest: Manifest, name: str, arrays: Iterable[str]) -> None:
    """Remove an entry and these arrays. All the others go with the main one."""
    store = lock.output
    withdraw(lock, manifest, name)
    if name == MAIN:
        for file in (lock.work / _HIDDEN_ROOT, store / MANIFEST):
            file.unlink(missing_ok=True)
    elif name in manifest:
        others = {each: entry for each, entry in manifest.items() if each != name}
        write_manifest(store, others, lock.staging)
    for array in arrays:
        if array.isidentifier():  # never a path that leads elsewhere
            remove_array(store / array)


def remove_addition(store: Path, name: str) -> None:
    """Remove what `observe` added under a name, finished or not."""
    with Lock(store) as lock:
        manifest, unfinished = read_manifest(store), workspaces(store)
        if name == MAIN or name not in manifest | unfinished:
            names = ", ".join(sorted((manifest.keys() | unfinished.keys()) - {MAIN})) or "none"
            raise GalscaleError(f"{store} has no observation named {name!r}; it has {names}.")
        arrays = unfinished[name].arrays if name in unfinished else []
        if name in manifest:
            # Noted first, so that a second try after a kill still knows what to remove.
            arrays = [*arrays, *manifest[name].arrays]
            Workspace(manifest[name].kind, name, {}, False, arrays).save(store, lock.staging)
        clear(lock, manifest, name, arrays)
        remove_workspace(store, name)
