"""Telling physical half-mass radii, as GADGET-4 writes them, from Arepo's comoving ones."""

import numpy as np

from galscale.columns import Columns
from galscale.constants import GRAVITY
from galscale.readers.sizes import radius_200m
from galscale.timegrid import Cosmology

SIGNS = ("mass", "radius", "vmax")

_EARLY = 0.5  # the scale factor up to which the two kinds differ enough
_FEWEST = 10


def are_physical(subhaloes: Columns, scale_factor: np.ndarray, cosmology: Cosmology) -> bool:
    """Whether radii are too small to be comoving, by two signs, given `SIGNS` in galscale's units.

    Half of the mass lies within R½, so Vmax² a R½ / G M is 0.5 or more for every subhalo whose
    radius is comoving, whatever its profile and its baryons. Physical radii give about 0.55 a.
    Early R½ / R200m is likewise about 0.55, or 0.55 a, and does not rest on the unit of Vmax.
    """
    mass, radius, vmax = (subhaloes[name].astype(float) for name in SIGNS)
    known = (mass > 0) & (radius > 0) & (vmax > 0) & (scale_factor > 0)
    if known.sum() < _FEWEST:
        return False
    early = known & (scale_factor <= max(_EARLY, np.sort(scale_factor[known])[_FEWEST - 1]))
    mass, radius, vmax, scale_factor = (v[early] for v in (mass, radius, vmax, scale_factor))
    size = radius / radius_200m(mass, cosmology)
    depth = vmax**2 * scale_factor * radius / (GRAVITY * mass)
    return bool(np.median(depth) < 0.4 and np.median(size) < 0.35)
