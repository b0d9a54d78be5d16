"""Where galaxies are seen from: redshift, distance and the intergalactic medium."""

from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.populations import LIGHT_KM_S, SOLAR_LUMINOSITY
from galscale.timegrid import Cosmology

_MAX_REDSHIFT = 30
_TEN_PARSECS = 3.0856775814913673e19  # cm
_JANSKY = 1e-23  # erg/s/cm²/Hz

_LYMAN_LIMIT = 911.75  # Å
# Madau (1995, ApJ 441, 18): the strengths of the Lyman series from α on, as FSPS extends them.
_FOREST_TEXT = """36 17 11.846 9.410 7.960 6.967 6.236 5.665 5.200 4.817 4.487 4.200 3.947 3.720
                  3.520 3.334 3.1644"""
_FOREST = 1e-4 * np.array(_FOREST_TEXT.split(), float)


@dataclass(frozen=True)
class Frame:
    """By default the rest frame, from 10 pc."""

    redshift: float = 0.0
    distance: float = 1e-5
    """Luminosity distance, Mpc."""
    igm: bool = False

    @classmethod
    def observer(cls, redshift: float, cosmology: Cosmology, igm: bool = True) -> "Frame":
        if not 0 < redshift <= _MAX_REDSHIFT:
            raise GalscaleError(
                f"--redshift is {redshift:g}; expected a value above 0, up to {_MAX_REDSHIFT}. "
                "Leave it out for absolute magnitudes in the rest frame."
            )
        return cls(redshift, luminosity_distance(redshift, cosmology), igm)

    @property
    def janskys(self) -> float:
        """The flux density that 1 Lsun/Hz gives."""
        sphere = 4 * np.pi * (_TEN_PARSECS * self.distance / 1e-5) ** 2
        return (1 + self.redshift) * SOLAR_LUMINOSITY / (sphere * _JANSKY)

    def transmission(self, wavelengths: np.ndarray) -> np.ndarray:
        """Of the intergalactic medium, at rising rest wavelengths."""
        if not self.igm:
            return np.ones(len(wavelengths))
        return np.exp(-_madau_depth(wavelengths, 1 + self.redshift))


def _madau_depth(wavelengths: np.ndarray, stretch: float) -> np.ndarray:
    """The mean optical depth of Madau (1995): eq. 12 and 15, metals, and his fit to eq. 16."""
    lines = _LYMAN_LIMIT / (1 - np.arange(2.0, len(_FOREST) + 2) ** -2)
    absorber = np.where(wavelengths[:, None] <= lines, wavelengths[:, None] * stretch / lines, 0)
    depth = absorber**3.46 @ _FOREST + 0.0017 * absorber[:, 0] ** 1.68
    ionising = wavelengths <= _LYMAN_LIMIT
    x = wavelengths[ionising] * stretch / _LYMAN_LIMIT
    depth[ionising] += (
        0.25 * x**3 * (stretch**0.46 - x**0.46)
        + 9.4 * x**1.5 * (stretch**0.18 - x**0.18)
        - 0.7 * x**3 * (x**-1.32 - stretch**-1.32)
        - 0.023 * (stretch**1.68 - x**1.68)
    )
    # The fit turns over at short wavelengths, where it no longer holds.
    depth[: depth.argmax()] = depth.max()
    return depth


def _expansion_rate(stretch: np.ndarray | float, cosmology: Cosmology) -> np.ndarray:
    """H in km/s/Mpc, at 1 + z."""
    matter, curvature = cosmology.omega_matter, cosmology.omega_curvature
    density = matter * stretch**3 + curvature * stretch**2 + 1 - matter - curvature
    return 100 * cosmology.hubble * np.sqrt(density)


def luminosity_distance(redshift: float, cosmology: Cosmology) -> float:
    """Mpc."""
    nodes, weights = np.polynomial.legendre.leggauss(48)
    half_span = np.log1p(redshift) / 2
    stretch = np.exp(half_span * (nodes + 1))
    comoving = LIGHT_KM_S * half_span * (stretch / _expansion_rate(stretch, cosmology)) @ weights
    # The angle is imaginary in an open universe, where its sine becomes a sinh.
    angle = np.emath.sqrt(-cosmology.omega_curvature) * comoving * cosmology.hubble * 100
    return float((1 + redshift) * comoving * np.sinc(angle / LIGHT_KM_S / np.pi).real)


@dataclass(frozen=True)
class RedshiftSpace:
    """Positions as a distant observer along one axis of the box infers them from redshifts."""

    axis: int
    redshift: float
    cosmology: Cosmology
    box_size: float | None

    def __call__(self, position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """From comoving Mpc and peculiar km/s, both (halo, axis)."""
        stretch = 1 + self.redshift
        mpc_per_km_s = stretch / _expansion_rate(stretch, self.cosmology)
        along = position[:, self.axis] + velocity[:, self.axis].astype(float) * mpc_per_km_s
        if self.box_size:
            along = (along % self.box_size).astype(np.float32)
            along[along >= np.float32(self.box_size)] = 0  # rounding can reach the far face
        shifted = position.astype(np.float32)
        shifted[:, self.axis] = along
        return shifted
