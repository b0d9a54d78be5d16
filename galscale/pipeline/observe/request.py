"""The settings of `observe`, and the dust, spectra and frame that they ask for."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.dust import Dust
from galscale.light.frame import Frame
from galscale.light.spectra import Spectra, checked_wavelengths
from galscale.pipeline import galaxies as steps
from galscale.pipeline.observe.optical_depths import check_unit
from galscale.timegrid import PLANCK_2015, SAME_EPOCH, Cosmology
from galscale.units import in_unit, split_quantity, stated_unit

log = logging.getLogger("galscale")


@dataclass(frozen=True)
class Request:
    """The settings of `observe`, as given."""

    library: Any
    fsps: Any
    bands: Any
    lines: Any
    spectra: bool
    wavelengths: Any
    spectrum_lines: bool
    dust: Any
    birth_cloud_dust: Any
    dust_curve: str | None
    dust_slope: float | None
    birth_cloud_age: float | None
    redshift: float | str | None
    igm: bool
    redshift_space: str | None

    @property
    def distant(self) -> bool:
        """Whether the results depend on the cosmology."""
        return self.redshift is not None or self.redshift_space is not None


def _depth(option: str, given: Any) -> Any:
    """A float, the name of a variable, the Path of an .npy file, or an array."""
    if isinstance(given, str | os.PathLike):
        if str(given).endswith(".npy"):
            return Path(given).expanduser().absolute()
        try:
            return float(str(given))
        except ValueError:
            return str(given)
    check_unit(option, stated_unit(getattr(given, "attrs", {})), split_quantity(given)[1])
    if getattr(getattr(given, "index", None), "name", None) == "halo_id":  # a pandas Series
        given = given.to_xarray()
    values = given if hasattr(given, "dtype") else np.asarray(given)
    if values.dtype.kind not in "fiu":
        raise GalscaleError(
            f"{option} is of type {values.dtype}; expected a V-band optical depth, such as 0.3, or "
            "one for each galaxy."
        )
    return values if values.ndim else float(values)


def dust_of(request: Request) -> tuple[Dust | None, dict[str, Any]]:
    """The model, and where each of the galaxies' own depths comes from, if they have any."""
    shape: dict[str, Any] = {"curve": request.dust_curve, "slope": request.dust_slope}
    if request.birth_cloud_age is not None:
        age = in_unit("--birth-cloud-age", request.birth_cloud_age, "Myr")
        shape["birth_cloud_age"] = float(age)
    shape = {name: value for name, value in shape.items() if value is not None}
    if request.dust is None and request.birth_cloud_dust is None:
        if shape:
            raise GalscaleError(
                f"The dust's {', '.join(shape).replace('_', ' ')} is set, but there is no dust. "
                "Give its optical depth too, as in --dust 0.3."
            )
        return None, {}
    diffuse = birth = _depth("--dust", 0 if request.dust is None else request.dust)
    if request.birth_cloud_dust is not None:
        birth = _depth("--birth-cloud-dust", request.birth_cloud_dust)
    if isinstance(diffuse, float) and isinstance(birth, float):
        return Dust((diffuse, birth), **shape), {}
    return Dust(None, **shape), dict(zip(steps.DEPTHS, (diffuse, birth), strict=True))


def spectra_of(request: Request) -> Spectra | None:
    if request.wavelengths is not None:
        return Spectra(checked_wavelengths(request.wavelengths), request.spectrum_lines)
    if not (request.spectra or request.spectrum_lines):
        raise GalscaleError("--no-spectrum-lines changes only spectra. Add --spectra, or drop it.")
    return Spectra(None, request.spectrum_lines) if request.spectra else None


def cosmology_of(attrs: Mapping[str, Any], needed: bool) -> Cosmology:
    stated: dict[str, Any] = {field.name: attrs.get(field.name) for field in fields(Cosmology)}
    stated = {name: float(value) for name, value in stated.items() if value is not None}
    if stated.keys() >= {"hubble", "omega_matter"}:
        return Cosmology(**stated)
    if needed:
        log.warning("The histories do not give hubble and omega_matter: using Planck 2015's.")
    return PLANCK_2015


def frame_of(request: Request, cosmology: Cosmology, epoch: float) -> Frame:
    if request.redshift is None:
        if not request.igm:
            raise GalscaleError("--no-igm changes nothing in the rest frame. Add --redshift.")
        return Frame()
    own = str(request.redshift).lower() == "epoch"
    if own and epoch < SAME_EPOCH:
        raise GalscaleError(
            "--redshift is epoch, but these histories end at z = 0, where there is no distance. "
            "Give a number, or leave it out for absolute magnitudes."
        )
    try:
        redshift = epoch if own else float(request.redshift)
    except (TypeError, ValueError):
        raise GalscaleError(
            f"--redshift is {request.redshift!r}; expected one number for all the galaxies, or "
            "epoch for the redshift at which their histories end."
        ) from None
    return Frame.observer(redshift, cosmology, request.igm)
