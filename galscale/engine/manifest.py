"""The record of what galscale wrote in a store, from which all its zarr metadata follows.

It lies beside the chunks of `halo_id`. No zarr reader sees it there, so a copy that a user saves
with xarray is never taken for galscale's own.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from galscale.engine.files import Checksums, digest, read_json, write_json
from galscale.errors import Damaged, GalscaleError
from galscale.schema import FORMAT_VERSION

MANIFEST = "halo_id/manifest.json"
ROOT = "zarr.json"
MAIN = ""
"""The name of the entry that made the store. Any other was added to it by `observe`."""


@dataclass
class Entry:
    """What one run wrote."""

    kind: str
    recipe: dict[str, Any]
    block_size: int
    version: str
    created: str
    attributes: dict[str, Any]
    arrays: dict[str, dict[str, Any]]
    """Each one's zarr metadata."""
    coordinates: list[str]
    """Those that are not named after their dimension."""
    files: Checksums
    kept: dict[str, Any]
    """Results of earlier passes that spare a repair from running them whole."""


Manifest = dict[str, Entry]


def read_manifest(store: Path) -> Manifest:
    """Empty for a store that xarray saved."""
    if not (store / MANIFEST).exists():
        return {}
    content = read_json(store / MANIFEST)
    if content.pop("checksum", None) != digest(content):
        raise Damaged(
            f"{store / MANIFEST} is damaged or truncated, so nothing shows that the store is "
            "whole. Make it again with --overwrite."
        )
    check_version(store, content["format_version"])
    return {name: Entry(**entry) for name, entry in content["entries"].items()}


def check_version(store: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise GalscaleError(
            f"{store} has format version {version}; this galscale reads up to {FORMAT_VERSION}. "
            "Upgrade galscale."
        )


def write_manifest(store: Path, manifest: Manifest, staging: Path) -> None:
    entries = {name: vars(entry) for name, entry in manifest.items()}
    content = {"format_version": FORMAT_VERSION, "entries": entries}
    write_json(store / MANIFEST, {"checksum": digest(content)} | content, staging, indent=None)


def listed_arrays(root: dict[str, Any]) -> dict[str, Any] | None:
    """The consolidated metadata of a root, if it has any."""
    listing = root.get("consolidated_metadata")
    return listing.get("metadata") if isinstance(listing, dict) else None


def compose_root(store: Path, manifest: Manifest, earlier: dict[str, Any]) -> dict[str, Any]:
    """The root that lists the manifest's entries, and whatever a user added to the `earlier`."""
    manifest = {  # an added entry that is being repaired has no metadata, and stays out of sight
        name: entry
        for name, entry in manifest.items()
        if name == MAIN or any((store / array / ROOT).exists() for array in entry.arrays)
    }
    attrs = dict(earlier.get("attributes", {}))
    added = {  # those that a saved selection took over from its catalogue
        name: each
        for name, each in attrs.pop("observations", {}).items()
        if MAIN not in manifest and any(store.glob(f"{name}_*/{ROOT}"))
    }
    added |= {name: entry.attributes for name, entry in manifest.items() if name != MAIN}
    if main := manifest.get(MAIN):
        record = {"kind": main.kind, "format_version": FORMAT_VERSION, "version": main.version}
        record |= {"created": main.created, "recipe": main.recipe}
        attrs |= main.attributes | {"galscale": record}
    if added:
        attrs["observations"] = added
    arrays = {name: each for entry in manifest.values() for name, each in entry.arrays.items()}
    listed = listed_arrays(earlier)
    unlisted = (file.parent.name for file in store.glob(f"*/{ROOT}")) if earlier else ()
    others = {n: read_json(store / n / ROOT) for n in listed or unlisted if n not in arrays}
    arrays |= {name: metadata for name, metadata in others.items() if metadata}
    coordinates = {name for entry in manifest.values() for name in entry.coordinates}
    for name in attrs.get("coordinates", "").split():
        if (store / name / ROOT).exists():
            coordinates.add(name)
    if coordinates:
        attrs["coordinates"] = " ".join(sorted(coordinates))
    root = {"zarr_format": 3, "node_type": "group", "attributes": attrs}
    if main or listed is not None:
        listing = {"kind": "inline", "must_understand": False}
        root["consolidated_metadata"] = listing | {"metadata": dict(sorted(arrays.items()))}
    return root
