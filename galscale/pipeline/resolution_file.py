"""Reading the file that `resolution` writes, for `train --correct`."""

from pathlib import Path
from typing import Any

from galscale.engine.files import PathLike, as_path, read_json
from galscale.errors import GalscaleError
from galscale.model.resolution import Correction
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import FORMAT_VERSION
from galscale.timegrid import TimeGrid

VERSION_KEY = "galscale_resolution_version"


def read_corrections(path: Path) -> dict[str, Any] | None:
    """The contents, or None if `resolution` did not write them."""
    content = read_json(path) if path.is_file() else None
    return content if isinstance(content, dict) and VERSION_KEY in content else None


def load_corrections(
    file: PathLike, data: TrainingSet, number: int
) -> tuple[dict[str, Correction], dict[str, Any]]:
    """The corrections in a file, if they suit this store of `data`; and the file's contents."""
    path, store, box = as_path(file), data.stores[number], data.boxes[number]
    again = "Make it with `galscale resolution HIGH LOW --out FILE`"
    if not path.exists():
        raise GalscaleError(f"{path} does not exist. {again}.")
    try:
        content = read_corrections(path) or {}
        if content[VERSION_KEY] > FORMAT_VERSION:
            raise GalscaleError(f"{path} is from a later galscale. Upgrade galscale.")
        grid = TimeGrid(tuple(content["scale_factors"]), box.grid.cosmology)
        corrections = {k: Correction.from_json(c) for k, c in content["corrections"].items()}
        for correction in corrections.values():
            correction.check(len(grid))
        definition = content["mass_definition"]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise GalscaleError(f"{path} is damaged, or holds no corrections. {again}.") from error

    again += f", from runs that were ingested like {store}."
    if box.source_format == "ct23":
        raise GalscaleError(f"{store} is corrected already. Leave it out of --correct.")
    if not grid.matches(box.grid):
        raise GalscaleError(f"{path} has {grid}, and {store} has {box.grid}. {again}")
    if definition != box.mass_definition:
        raise GalscaleError(
            f"{path} has the mass definition {definition}, and {store} has "
            f"{box.mass_definition}. {again}"
        )
    for correction in corrections.values():
        store.require(correction.mass)
        if lacking := [name for name in data.histories if name not in correction.ratios]:
            raise GalscaleError(f"{path} has no correction of {', '.join(lacking)}. {again}")
    return corrections, content
