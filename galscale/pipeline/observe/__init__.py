"""`observe`: light for a catalogue, or for anyone's histories."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from galscale.engine.files import PathLike, as_path, read_json
from galscale.engine.manifest import MANIFEST, ROOT
from galscale.engine.passes import Runner, RunOptions
from galscale.errors import GalscaleError
from galscale.light import DEFAULT_BANDS
from galscale.light.libraries import FspsParameters
from galscale.pipeline.observe.request import Request
from galscale.pipeline.observe.stores import observe_file, observe_store, remove_observation

if TYPE_CHECKING:
    import xarray as xr


def observe(
    galaxies: xr.Dataset | Mapping[str, Any] | PathLike,
    *,
    name: str | None = None,
    out: PathLike | None = None,
    remove: bool = False,
    library: PathLike = "popstar",
    fsps: FspsParameters | None = None,
    bands: Any = DEFAULT_BANDS,
    lines: str | Sequence[str] | None = None,
    spectra: bool = False,
    wavelengths: Any = None,
    spectrum_lines: bool = True,
    dust: Any = None,
    birth_cloud_dust: Any = None,
    dust_curve: str | None = None,
    dust_slope: float | None = None,
    birth_cloud_age: float | None = None,
    redshift: float | str | None = None,
    igm: bool = True,
    redshift_space: str | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Magnitudes, lines, spectra and surviving mass, at the end of the galaxies' histories.

    A Dataset, or a mapping of arrays, comes back as a Dataset with its light: lazy if it was. It
    needs only `sfr_history`, `metallicity_history`, and `time_edges` or `time` (each bin's end).
    A catalogue's path gains the arrays `NAME_…`, and a file of arrays becomes the store `out`;
    both return the store's path.

    Parameters
    ----------
    name
        A prefix for the results and their dimensions. A Dataset's own light is replaced without it.
    remove
        Take the observation `name` away, whatever its other settings were.
    library, fsps
        "popstar", "fsps", or a table from `library` or a DSPS grid; and parameters for "fsps".
    bands
        sedpy's names or its `Filter`s, or two-column files.
    lines
        Names, or "all". By default Hα, if the library has it.
    spectra, wavelengths, spectrum_lines
        Whether to make spectra; pixel centres in Å to rebin them to; whether they include lines.
    dust, birth_cloud_dust
        V-band optical depths: of diffuse dust, and what young stars have more (by default as much
        again). Each is a number, or one per galaxy: an array, a variable's name or an .npy file.
    dust_curve, dust_slope, birth_cloud_age
        The diffuse dust's curve ("powerlaw" by default) and its exponent; and the age in Myr at
        which stars leave their clouds (10).
    redshift, igm
        For apparent magnitudes: a number, or "epoch" for that of the histories' end; and whether
        the intergalactic medium absorbs.
    redshift_space
        "x", "y" or "z": the line of sight for `redshift_space_position`.
    """
    given = locals()
    if remove and not name:
        raise GalscaleError("--remove takes one observation away. Say which, as in --name sdss.")
    request = Request(**{field: given[field] for field in Request.__annotations__})
    if not isinstance(galaxies, str | os.PathLike):
        if unused := [*options, *(["out"] if out else [])]:
            raise GalscaleError(
                f"observe was given {', '.join(unused)}, which it does not take for data in "
                "memory. Check the spelling, or give the path of a catalogue or a file of arrays."
            )
        # Imported late: with xarray, they take longer than a small catalogue's light.
        from galscale.pipeline.observe.datasets import observe_dataset
        from galscale.pipeline.observe.history_arrays import as_dataset

        if remove:
            return _without(as_dataset(galaxies), str(name))
        return observe_dataset(as_dataset(galaxies), request, name or None)

    runner, path = Runner(**options), as_path(galaxies)
    if remove and out is not None:  # as in the command that made it
        path, out = as_path(out), None
    root = read_json(path / ROOT)
    is_store = "galscale" in root.get("attributes", {}) or (path / MANIFEST).exists()
    if remove:
        if not is_store:
            raise GalscaleError(f"{path} is not a catalogue. Give the one that holds {name}_*.")
        remove_observation(path, str(name), runner.dry_run)
        return path
    if out is not None and not is_store:
        from galscale.pipeline.observe.history_arrays import HistoryFile

        observe_file(HistoryFile.open(path), as_path(out), request, name or None, runner)
        return as_path(out)
    if path.is_file() or (root and not is_store):
        raise GalscaleError(f"{path} is not a catalogue. For plain arrays, name a new one: --out.")
    if out is not None or not name:
        raise GalscaleError(
            f"An observation is added to {path} itself, under a name. Give --name, as in --name "
            "sdss, and no --out."
        )
    observe_store(path, request, name, runner)
    return path


def _without(galaxies: xr.Dataset, name: str) -> xr.Dataset:
    from galscale.pipeline.datasets import without_light

    if name not in (names := galaxies.attrs.get("observations", ())):
        found = ", ".join(names) or "none"
        raise GalscaleError(f"The dataset has no observation named {name!r}; it has {found}.")
    return without_light(galaxies, name)
