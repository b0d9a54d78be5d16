"""Cosmic time: cosmologies, and the bins that histories live on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from galscale.errors import GalscaleError

YEARS_PER_GYR = 1e9
_HUBBLE_TIME_GYR = 9.777922216807891  # 1 / (100 km/s/Mpc)
_QUADRATURE = np.polynomial.legendre.leggauss(48)

# TNG's outputs are at a = 128^(n/1024 - 1) for these n.
_TNG_STEPS = """
    381 439 483 500 518 530 538 550 560 570 579 585 599 613 618 628 638 646 658 667
    677 684 697 707 717 731 737 746 755 763 771 778 785 792 799 805 811 817 822 828
    831 838 843 848 853 857 862 866 870 874 878 883 886 890 894 898 901 905 908 912
    915 919 922 925 928 932 935 938 941 944 947 950 953 956 959 961 964 967 969 973
    975 978 981 983 986 989 991 994 996 999 1002 1004 1007 1009 1012 1014 1017 1019 1022 1024
"""
TNG_SCALE_FACTORS = 128.0 ** (np.array(_TNG_STEPS.split(), float) / 1024 - 1)

# Two epochs are the same when their scale factors differ by less than this fraction.
SAME_EPOCH = 5e-3


@dataclass(frozen=True)
class Cosmology:
    """Matter, a cosmological constant and curvature; no radiation, as in N-body codes."""

    hubble: float
    """H0 / (100 km/s/Mpc)."""
    omega_matter: float
    omega_baryon: float | None = None
    omega_curvature: float = 0.0

    def __post_init__(self) -> None:
        if not 0.2 <= self.hubble <= 1.5:
            raise GalscaleError(
                f"hubble is {self.hubble:g}; expected H0 / (100 km/s/Mpc), such as 0.6774."
            )
        if not 0 < self.omega_matter <= 1.5:
            raise GalscaleError(
                f"omega_matter is {self.omega_matter:g}; expected a fraction, such as 0.3089."
            )
        if self.omega_baryon is not None and not 0 <= self.omega_baryon < self.omega_matter:
            raise GalscaleError(
                f"omega_baryon is {self.omega_baryon:g}; expected a value from 0 up to "
                f"omega_matter ({self.omega_matter:g})."
            )

    @property
    def dark_fraction(self) -> float:
        """1 - Ωb/Ωm, or Planck 2015's value where Ωb is unknown or was left at 0."""
        if not self.omega_baryon:
            return 0.843
        return 1 - self.omega_baryon / self.omega_matter

    def baryons(self, dark_mass: np.ndarray) -> np.ndarray:
        """The cosmic share that goes with this much dark matter."""
        return dark_mass.astype(float) * (1 / self.dark_fraction - 1)

    def age(self, scale_factor: ArrayLike) -> np.ndarray:
        """Gyr since the Big Bang."""
        # Quadrature in u = √a, where the integrand is smooth down to 0.
        nodes, weights = _QUADRATURE
        limit = np.sqrt(np.asarray(scale_factor, float))
        a = (limit[..., None] * (nodes + 1) / 2) ** 2
        omega_lambda = 1 - self.omega_matter - self.omega_curvature
        integrand = a / np.sqrt(self.omega_matter + self.omega_curvature * a + omega_lambda * a**3)
        return _HUBBLE_TIME_GYR / self.hubble * limit * (integrand @ weights)

    def scale_factor(self, age: ArrayLike) -> np.ndarray:
        """The inverse of `age`, by bisection."""
        age = np.asarray(age, float)
        low = np.zeros_like(age)
        for step in 8.0 / 2.0 ** np.arange(1, 50):
            low = np.where(self.age(low + step) <= age, low + step, low)
        return low


PLANCK_2015 = Cosmology(hubble=0.6774, omega_matter=0.3089, omega_baryon=0.0486)


@dataclass(frozen=True)
class TimeGrid:
    """Bins of cosmic time. They are fixed as scale factors; their ages follow the cosmology."""

    scale_factors: tuple[float, ...]
    """The edges: one more than there are bins."""
    cosmology: Cosmology

    @classmethod
    def standard(cls, cosmology: Cosmology = PLANCK_2015, end: float = 1.0) -> TimeGrid:
        """The papers' bins (TNG snapshots 3, 6, …, 99), ending at scale factor `end`."""
        ends = TNG_SCALE_FACTORS[3::3]
        nearest = int(np.argmin(np.abs(ends - end)))
        last = ends[nearest] if abs(ends[nearest] / end - 1) < SAME_EPOCH else end
        return cls((0.0, *ends[:nearest].tolist(), float(last)), cosmology)

    @classmethod
    def from_ages(cls, edges: ArrayLike, cosmology: Cosmology) -> TimeGrid:
        return cls(tuple(cosmology.scale_factor(edges).tolist()), cosmology)

    def __len__(self) -> int:
        return len(self.scale_factors) - 1

    def __str__(self) -> str:
        first, last = (max(1 / self.scale_factors[i] - 1, 0) for i in (1, -1))
        return f"{len(self)} bins that end from z = {first:.2f} to z = {last:.2f}"

    @cached_property
    def edges(self) -> np.ndarray:
        """Gyr."""
        return self.cosmology.age(self.scale_factors)

    def matches(self, other: TimeGrid) -> bool:
        """Whether both have the same bins, whatever their cosmologies."""
        return len(self) == len(other) and np.allclose(
            self.scale_factors, other.scale_factors, rtol=SAME_EPOCH, atol=1e-6
        )


def bin_centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def mass_per_bin(sfr_history: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Msun formed in each bin, from rates in Msun/yr (halo, time) and edges in Gyr."""
    return sfr_history * (np.diff(edges) * YEARS_PER_GYR).astype(sfr_history.dtype)
