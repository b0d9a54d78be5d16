"""The size that a halo's mass implies, against which readers test the units of radii."""

import numpy as np

from galscale.constants import CRITICAL_DENSITY
from galscale.timegrid import Cosmology


def radius_200m(mass: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """Comoving Mpc within which `mass`, in Msun, has 200 times the mean density."""
    density = CRITICAL_DENSITY * cosmology.hubble**2 * cosmology.omega_matter
    return np.cbrt(mass / (200 * density * 4 / 3 * np.pi))
