"""`download`: a public training set, by its DOI."""

import logging
from pathlib import Path

import pooch
import requests

from galscale.engine.files import PathLike, as_path
from galscale.errors import GalscaleError, check_choice
from galscale.readers.ct23.files import DOI, FILES

log = logging.getLogger("galscale")


def download(name: str, folder: PathLike, *, progress: bool = True) -> Path:
    """Fetch the files that `ingest` needs of a public training set into `folder`.

    The only `name` is "ct23", the TNG galaxies of Chittenden & Tojeiro (2023). Files that are
    there already, and have the record's checksums, are not fetched again.
    """
    check_choice("The training set", name, ["ct23"])
    path = as_path(folder)
    if path.exists() and not path.is_dir():
        raise GalscaleError(f"{path} is a file; expected a folder to download into.")
    record = pooch.create(path, f"doi:{DOI}/")
    by_hand = f"Or fetch {', '.join(FILES)} from https://doi.org/{DOI} yourself, into {path}."
    try:
        record.load_registry_from_doi()
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise GalscaleError(
            f"The record doi:{DOI} cannot be read ({_cause(error)}). Run again on a machine that "
            f"reaches the internet, such as a login node. {by_hand}"
        ) from error
    if lacking := [file for file in FILES if file not in record.registry]:
        raise GalscaleError(
            f"The record doi:{DOI} lacks {', '.join(lacking)}; it has "
            f"{', '.join(record.registry) or 'nothing'}. Fetch the training and test files "
            f"yourself, and put them into {path} under the expected names."
        )

    level = pooch.get_logger().level
    pooch.get_logger().setLevel(logging.WARNING)  # it has a handler of its own, deaf to --quiet
    try:
        for file in FILES:
            log.info("%s", path / file)
            downloader = pooch.DOIDownloader(progressbar=progress, chunk_size=2**20)
            record.fetch(file, downloader=downloader)
    except (requests.RequestException, KeyError, ValueError) as error:
        raise GalscaleError(
            f"{file} did not arrive whole ({_cause(error)}). Run again: the files that did are "
            f"kept. {by_hand}"
        ) from error
    finally:
        pooch.get_logger().setLevel(level)
    log.info("%s has the training set. Next: galscale ingest %s tng.zarr", path, folder)
    return path


def _cause(error: Exception) -> str:
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection"
    if isinstance(error, KeyError | TypeError):
        return "the answer has no list of files"
    return str(error)
