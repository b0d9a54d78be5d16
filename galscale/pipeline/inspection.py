"""`verify` and `info`: whether a store or a model is whole, and what it is."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from galscale.engine.audit import damaged_chunks, damaged_metadata, remedy
from galscale.engine.files import PathLike, as_json, as_path, as_path_or_url, read_json
from galscale.engine.lock import WORK_FOLDER, holder
from galscale.engine.manifest import MAIN, ROOT, Manifest, read_manifest
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store, checked_root
from galscale.engine.workspace import workspaces
from galscale.errors import Damaged
from galscale.model.checkpoint import Checkpoint
from galscale.model.folder import CHECKPOINTS, STARTER, load_model
from galscale.schema import Flag

log = logging.getLogger("galscale")

_LISTED = 20
_FLAGS_AT_ONCE = 2**24


def _is_model(location: PathLike) -> bool:
    path = as_path_or_url(location)
    return location == STARTER or (path / "model.json").exists() or (path / CHECKPOINTS).exists()


def verify(
    store: PathLike, *, workers: int | None = None, cluster: Any = None, progress: bool = True
) -> None:
    """Read every byte of a store or a model, and refuse it if any is not as it was written.

    It changes nothing. The command that made a store repairs it when it is run again.
    """
    runner = Runner(workers=workers, cluster=cluster, progress=progress)
    if _is_model(store):
        load_model(store).verify()
        log.info("The model %s is whole.", store)
        return
    path = as_path_or_url(store)
    manifest = read_manifest(path)
    if not manifest or ((path / WORK_FOLDER).exists() and not (path / ROOT).exists()):
        checked_root(path, manifest, read_json(path / ROOT))
    files = {file: sums for entry in manifest.values() for file, sums in entry.files.items()}
    with runner:
        if MAIN not in manifest:
            _read_whole(Store.open(path, additions=False), runner)
        damage = damaged_chunks(path, files, runner)
    if manifest and (damage := damage | damaged_metadata(path, manifest, manifest)):
        raise Damaged(_describe_damage(path, manifest, damage))
    if MAIN in manifest:
        total = sum(size for size, _ in files.values())
        log.info(f"{path} is whole: {len(files):,} chunk files, {total:,} bytes.")
    else:
        log.warning(f"{path} reads without error. It was saved by xarray, so it has no checksums.")


def _read_rows(store: Store, rows: slice) -> None:
    store.read([name for name, dims in store.dims.items() if dims[:1] == ("halo",)], rows)


def _read_whole(store: Store, runner: Runner) -> None:
    list(runner.map("read", partial(_read_rows, store), blocks(len(store), runner.block_size)))


def _describe_damage(path: Path, manifest: Manifest, damage: dict[str, str]) -> str:
    counts = ", ".join(f"{count:,} {fault}" for fault, count in Counter(damage.values()).items())
    lines = [f"{path} has damaged files: {counts}."]
    lines += [f"  {file} is {fault}" for file, fault in list(damage.items())[:_LISTED]]
    if len(damage) > _LISTED:
        lines.append(f"  and {len(damage) - _LISTED:,} more")
    owners = {array: name for name, entry in manifest.items() for array in entry.arrays}
    to_repair = sorted({owners.get(file.split("/")[0], min(manifest)) for file in damage})
    return "\n".join(lines + [remedy(name) for name in to_repair])


def info(store: PathLike) -> dict[str, Any]:
    """A description of a store, finished or not, or of a model, as plain values."""
    if _is_model(store):
        return _of_model(store)
    path = as_path_or_url(store)
    found: dict[str, Any] = {"path": str(path)}
    unfinished = workspaces(path) if isinstance(path, Path) else {}
    if (path / WORK_FOLDER).exists() and not (path / ROOT).exists():
        found["status"] = "unfinished"
    else:
        found |= _of_store(Store.open(path))
    if isinstance(path, Path) and (writer := holder(path)):
        found["being_written_by"] = writer
    for name, workspace in unfinished.items():
        passes = workspace.progress(path).items()
        found.setdefault("kind", workspace.kind)
        found["progress" if name == MAIN else f"progress_of_{name}"] = {
            "passes": {label: f"{done:,} of {count:,} blocks" for label, (done, count) in passes},
            "recipe": workspace.run,
        }
    return as_json(found)


def _count_flags(store: Store, rows: slice) -> Summary:
    flags = store.read(["flags"], rows)["flags"]
    return {str(flag.name).lower(): np.array(np.count_nonzero(flags & flag)) for flag in Flag}


def _of_store(store: Store) -> dict[str, Any]:
    attrs, manifest = dict(store.attrs), read_manifest(store.path)
    record, counted = attrs.pop("galscale"), attrs.pop("flag_counts", None)
    found = {"kind": record.pop("kind"), "status": "finished", "haloes": len(store)}
    if MAIN in manifest:
        sizes = [size for entry in manifest.values() for size, _ in entry.files.values()]
        found |= {"bytes": sum(sizes), "chunk_files": len(sizes)}
    else:  # its attributes describe the store that it was selected from
        found["status"], counted = "a selection, saved by xarray", None
    if counted is None and "flags" in store.shapes:
        counted = add_up(_count_flags(store, rows) for rows in blocks(len(store), _FLAGS_AT_ONCE))
    variables = {}
    for name, dims in sorted(store.dims.items()):
        shape = ", ".join(f"{d}: {n}" for d, n in zip(dims, store.shapes[name], strict=False))
        unit = read_json(store.path / name / ROOT).get("attributes", {}).get("units", "")
        variables[name] = f"({shape}) {unit}".strip()
    for name in ("feature", "static_feature", "band", "line"):
        if name in store.shapes:
            found[f"{name}s"] = store.labels(name)
    attrs.pop("coordinates", None)
    return found | {"flags": counted, "variables": variables, **attrs, "provenance": record}


def _of_model(location: PathLike) -> dict[str, Any]:
    if location != STARTER and not (as_path(location) / "model.json").exists():
        return _of_training(as_path(location))
    model = load_model(location)
    model.verify()
    card: dict[str, Any] = model.card.to_json() | {"grid": str(model.card.grid)}
    card["resolution_corrections"] = [each["store"] for each in card["resolution_corrections"]]
    card["matched"] = card["matched"] and card["matched"]["store"]
    card["trained_on_synthetic_data"] = card.pop("synthetic")
    return as_json({"path": model.name, "kind": "model", "digest": model.digest} | card)


def _of_training(folder: Path) -> dict[str, Any]:
    files = sorted((folder / CHECKPOINTS).glob("*_*.checkpoint.npz"))
    saved = {file.name.split(".")[0]: Checkpoint(file).read() for file in files}
    progress = {
        "epochs": {network: len(state["losses"]) for network, state in saved.items() if state},
        "recipe": read_json(folder / CHECKPOINTS / "recipe.json"),
    }
    found: dict[str, Any] = {"path": str(folder), "kind": "model", "status": "unfinished"}
    return found | {"being_written_by": holder(folder), "progress": progress}
