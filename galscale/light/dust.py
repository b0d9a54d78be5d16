"""Two-component dust (Charlot & Fall 2000), arranged as in FSPS.

All light crosses diffuse dust. That of young stars, with their gas, first crosses a birth cloud,
whose optical depth falls as 1/λ. What is absorbed is not emitted again.
"""

from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError, check_choice
from galscale.schema import DUST_CURVES

MAX_DEPTH = 10.0
"""Of a galaxy's own optical depths, each."""

_V_BAND = 5500.0  # Å
_DEFAULT_SLOPES = {"powerlaw": -0.7, "kriek-conroy": 0.0}
_SHORTEST_MEASURED = 1000.0  # Å: the extinction curves are held constant below it
_BUMP_CENTRE, _BUMP_WIDTH = 0.2175, 0.035  # µm


@dataclass(frozen=True)
class Dust:
    depths: tuple[float, float] | None
    """V-band optical depths of diffuse dust and birth clouds; None if each galaxy has its own."""
    curve: str = "powerlaw"
    """Of the diffuse dust."""
    slope: float | None = None
    birth_cloud_age: float = 10.0
    """Myr."""

    def __post_init__(self) -> None:
        check_choice("--dust-curve", self.curve, DUST_CURVES)
        if self.slope is None:
            object.__setattr__(self, "slope", _DEFAULT_SLOPES.get(self.curve))
        elif self.curve not in _DEFAULT_SLOPES:
            raise GalscaleError(
                f"--dust-slope is {self.slope:g}, but the {self.curve} curve has a fixed slope. "
                f"Leave it out, or choose the curve {' or '.join(_DEFAULT_SLOPES)}."
            )
        elif not -3 <= self.slope <= (highest := 0 if self.curve == "powerlaw" else 0.4):
            raise GalscaleError(
                f"--dust-slope is {self.slope:g}; expected an exponent of wavelength from -3 to "
                f"{highest}, such as {_DEFAULT_SLOPES[self.curve]:g}. Steeper is more negative."
            )
        if not 0.5 <= self.birth_cloud_age <= 1000:
            raise GalscaleError(
                f"--birth-cloud-age is {self.birth_cloud_age:g}; expected 0.5 to 1000 Myr, "
                "such as 10."
            )
        for option, depth in zip(("--dust", "--birth-cloud-dust"), self.depths or (), strict=False):
            if not 0 <= depth < np.inf:
                raise GalscaleError(
                    f"{option} is {depth:g}; expected a V-band optical depth of 0 or more, such "
                    "as 0.3."
                )

    def is_young(self, ages: np.ndarray) -> np.ndarray:
        """Which of a library's ages (Gyr) are inside birth clouds."""
        return ages * 1e3 <= self.birth_cloud_age * (1 + 1e-5)

    def curves(self, wavelengths: np.ndarray) -> np.ndarray:
        """(2, wavelength): optical depth per unit of V-band depth, diffuse and in birth clouds."""
        from sedpy import attenuation  # slow to import

        slope = self.slope or 0.0
        if self.curve == "powerlaw":
            diffuse = attenuation.powerlaw(wavelengths, alpha=-slope)
        elif self.curve == "calzetti":
            diffuse = attenuation.calzetti(wavelengths)
        elif self.curve == "kriek-conroy":
            bump = 0.85 - 1.9 * slope  # Kriek & Conroy 2013, eq. 3
            profile = {"x0": 1 / _BUMP_CENTRE, "gamma": _BUMP_WIDTH / _BUMP_CENTRE**2}
            diffuse = attenuation.noll(wavelengths, delta=slope, Ebump=bump, **profile)
        else:
            diffuse = getattr(attenuation, self.curve)(np.maximum(wavelengths, _SHORTEST_MEASURED))
        return np.array([np.maximum(diffuse, 0), _V_BAND / wavelengths])


def check_depths(depths: np.ndarray, first_row: int) -> None:
    """Refuse galaxies' own optical depths (halo, 2) beyond those that tables are made for."""
    if depths.size and not (depths.min() >= 0 and depths.max() <= MAX_DEPTH):
        row, column = np.argwhere(~((depths >= 0) & (depths <= MAX_DEPTH)))[0]
        raise GalscaleError(
            f"row {first_row + row} has a {('diffuse', 'birth-cloud')[column]} optical depth of "
            f"{depths[row, column]:g}; expected 0 to {MAX_DEPTH:g}. Clip the depths to that range."
        )
