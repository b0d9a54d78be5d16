"""`library`: a stellar library as one file, to carry to another machine."""

import logging
from pathlib import Path

from galscale.engine.files import PathLike, as_path
from galscale.errors import GalscaleError
from galscale.light.libraries import FspsParameters, load_library, read_saved, save_library

log = logging.getLogger("galscale")


def library(
    name: PathLike, *, out: PathLike, fsps: FspsParameters | None = None, overwrite: bool = False
) -> Path:
    """Save a stellar library as the file `out`, which `--library` takes where there is no FSPS.

    `name` and `fsps` are as `observe`'s `library` and `fsps`. The table suits any time bins.
    """
    path, earlier = as_path(out), None
    if path.exists():
        try:
            earlier = read_saved(path).provenance
        except GalscaleError:
            raise GalscaleError(
                f"{path} exists and is not a whole table of galscale's, and not even --overwrite "
                "removes that. Choose another output path."
            ) from None
    populations = load_library(name, fsps)
    if earlier not in (None, populations.provenance) and not overwrite:
        raise GalscaleError(
            f"{path} holds another table. Choose another output path, or replace it with "
            "--overwrite."
        )
    save_library(populations, path)
    log.info(f"Saved {populations.provenance['description']} to {path}.")
    return path
