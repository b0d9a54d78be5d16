"""What every stellar library is read into: single populations on a grid."""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError

SOLAR_LUMINOSITY = 3.828e33  # erg/s (IAU 2015)
SPEED_OF_LIGHT = 2.99792458e18  # Å/s
LIGHT_KM_S = SPEED_OF_LIGHT * 1e-13


@dataclass(frozen=True, eq=False)
class Populations:
    """Stars of one age and one metallicity, per Msun formed."""

    metallicities: np.ndarray
    """Absolute mass fractions, rising."""
    ages: np.ndarray
    """Gyr, rising."""
    wavelengths: np.ndarray
    """Å, never falling."""
    continuum: np.ndarray
    """(metallicity, age, wavelength), Lsun/Hz: stars and nebular continuum."""
    line_names: tuple[str, ...]
    line_wavelengths: np.ndarray
    """Å, in vacuum."""
    line_widths: np.ndarray
    """Å: σ, of a sample or so at least; or 0 for a sharp line."""
    line_luminosity: np.ndarray
    """(metallicity, age, line), Lsun."""
    surviving_fraction: np.ndarray
    """(metallicity, age): the mass still in stars and remnants."""
    provenance: dict[str, Any]
    """JSON, with at least `library` and a `description` for people."""

    @property
    def lines_in_continuum(self) -> bool:
        return self.provenance.get("lines_in_continuum", False)

    @property
    def dusty(self) -> bool:
        """Whether the library's maker has attenuated it."""
        return self.provenance.get("dusty", False)

    def arrays(self) -> Columns:
        values = vars(self) | {"provenance": json.dumps(self.provenance, sort_keys=True)}
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Columns) -> "Populations":
        values: dict[str, Any] = {field.name: arrays[field.name] for field in fields(cls)}
        values["line_names"] = tuple(values["line_names"].tolist())
        values["provenance"] = json.loads(str(values["provenance"]))
        return cls(**values)

    def checked(self, source: str, remedy: str) -> "Populations":
        """These populations with a digest of their contents in the provenance, or a refusal."""
        if fault := self._fault():
            raise GalscaleError(f"{source} has {fault}. {remedy}")
        digest = hashlib.sha256(json.dumps(self.line_names).encode())
        for values in vars(self).values():
            if isinstance(values, np.ndarray):
                # In float32, which hides how one processor or another rounds.
                digest.update(values.astype("<f4").tobytes())
        return replace(self, provenance=self.provenance | {"digest": digest.hexdigest()[:16]})

    def _fault(self) -> str | None:
        grid = (self.metallicities.size, self.ages.size)
        lines = len(self.line_names)
        shapes = {
            "metallicities": grid[:1],
            "ages": grid[1:],
            "wavelengths": (self.wavelengths.size,),
            "continuum": (*grid, self.wavelengths.size),
            "line_wavelengths": (lines,),
            "line_luminosity": (*grid, lines),
            "surviving_fraction": grid,
        }
        for name, shape in shapes.items():
            values = getattr(self, name)
            if values.shape != shape:
                return f"{name} of shape {values.shape}; expected {shape}"
            if not (valid := np.isfinite(values) & (values >= 0)).all():
                return f"{values[~valid][0]:g} in its {name}; expected finite values of 0 or more"
        for name, unit, limit in (
            ("metallicities", "as mass fractions", 0.3),
            ("ages", "in Gyr", 1e3),
            ("wavelengths", "in Å", np.inf),
        ):
            axis = getattr(self, name)
            rising = np.diff(axis) >= 0 if name == "wavelengths" else np.diff(axis) > 0
            if len(axis) < 2 or not rising.all() or axis[0] == 0 or axis[-1] > limit:
                found = np.array2string(axis, precision=3, threshold=4, edgeitems=2)
                return f"the {name} {found}; expected two or more, rising, {unit}"
        if not 0 < self.continuum.max() < 1:
            return f"spectra that peak at {self.continuum.max():g}; expected Lsun/Hz per Msun"
        return None
