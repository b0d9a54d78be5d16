"""The facts of public simulations, by name."""

import re
from dataclasses import dataclass, replace

import numpy as np

from galscale.constants import CRITICAL_DENSITY
from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS, Cosmology


@dataclass(frozen=True)
class Simulation:
    """What is known of a run; None is unknown. Sizes keep their h, as simulations quote them."""

    name: str | None = None
    box_size: float | None = None
    """Mpc/h."""
    particle_mass: float | None = None
    """Msun/h, of a dark-matter particle."""
    hubble: float | None = None
    omega_matter: float | None = None
    omega_baryon: float | None = None
    scale_factors: tuple[float, ...] | None = None
    """Of snapshot 0, 1, …"""
    gravity_only: bool | None = None

    @property
    def cosmology(self) -> Cosmology:
        assert self.hubble is not None and self.omega_matter is not None, "ask `stated` for both"
        return Cosmology(self.hubble, self.omega_matter, self.omega_baryon)


_WMAP_9 = Cosmology(hubble=0.704, omega_matter=0.2726, omega_baryon=0.0456)
_WMAP_1 = Cosmology(hubble=0.73, omega_matter=0.25, omega_baryon=0.045)

# Millennium's outputs are at z = 127, 80, 50 and 30, and then log(1 + z) = n (n + 35) / 4200.
_STEPS = np.arange(59, -1, -1)
_MILLENNIUM_TIMES = 1 / np.r_[128, 81, 51, 31, 10 ** (_STEPS * (_STEPS + 35) / 4200)]

# Like TNG's, Illustris's outputs are at a = 128^(n/1024 - 1).
_ILLUSTRIS_STEPS = """
    208 218 228 237 247 257 267 276 286 296 306 316 325 335 345 355 364 374 384 394 403 413 423
    433 442 452 462 472 482 491 501 511 518 521 530 538 540 550 560 570 579 585 589 599 609 613
    618 628 638 646 648 658 667 677 684 687 697 707 717 727 731 737 746 755 763 771 778 785 792
    799 805 811 817 822 828 833 838 843 848 853 857 862 866 870 874 878 879 883 886 890 894 898
    901 905 908 912 915 919 922 925 928 932 935 938 941 944 947 950 953 956 959 961 964 967 970
    973 975 978 981 983 986 989 991 994 996 999 1002 1004 1007 1009 1012 1014 1017 1019 1022
    1024
"""
_ILLUSTRIS_TIMES = 128.0 ** (np.array(_ILLUSTRIS_STEPS.split(), float) / 1024 - 1)

# The box in Mpc/h, and the particles along its side at each level of resolution.
_TNG = {
    "TNG50": (35, (2160, 1080, 540, 270)),
    "TNG100": (75, (1820, 910, 455)),
    "TNG300": (205, (2500, 1250, 625)),
}
_ILLUSTRIS = (75, (1820, 910, 455))

NAMES = (
    "TNG50-1 to -4, TNG100-1 to -3, TNG300-1 to -3, Illustris-1 to -3 (each also with -Dark), "
    "Millennium or mini-Millennium"
)


def _gravity_only(
    name: str, box_size: float, side: int, cosmology: Cosmology, times: np.ndarray
) -> Simulation:
    return Simulation(
        name=name,
        box_size=float(box_size),
        particle_mass=cosmology.omega_matter * CRITICAL_DENSITY * (box_size / side) ** 3,
        hubble=cosmology.hubble,
        omega_matter=cosmology.omega_matter,
        omega_baryon=cosmology.omega_baryon,
        scale_factors=tuple(times.tolist()),
        gravity_only=True,
    )


def _key(name: str) -> str:
    return re.sub(r"[-_\s]+", "-", name.strip().lower())


def _presets() -> dict[str, Simulation]:
    runs = {
        "Millennium": _gravity_only("Millennium", 500, 2160, _WMAP_1, _MILLENNIUM_TIMES),
        "mini-Millennium": _gravity_only("mini-Millennium", 62.5, 270, _WMAP_1, _MILLENNIUM_TIMES),
    }
    runs["milli-Millennium"] = runs["mini-Millennium"]
    for family, (box_size, sides) in (_TNG | {"Illustris": _ILLUSTRIS}).items():
        tng = family in _TNG
        cosmology, times = (PLANCK_2015, TNG_SCALE_FACTORS) if tng else (_WMAP_9, _ILLUSTRIS_TIMES)
        for level, side in enumerate(sides, 1):
            name, code = f"{family}-{level}", f"L{box_size}n{side}"
            dark = _gravity_only(f"{name}-Dark", box_size, side, cosmology, times)
            mass = (dark.particle_mass or 0) * cosmology.dark_fraction
            full = replace(dark, name=name, particle_mass=mass, gravity_only=False)
            runs[name] = runs[code + ("TNG" if tng else "FP")] = full
            runs[f"{name}-Dark"] = runs[code + ("TNG_DM" if tng else "DM")] = dark
        runs[family], runs[f"{family}-Dark"] = runs[f"{family}-1"], runs[f"{family}-1-Dark"]
    return {_key(name): run for name, run in runs.items()}


_PRESETS = _presets()


def preset(name: str) -> Simulation | None:
    """The run of that name, in any letter case, or of a code in a header, such as L35n2160TNG."""
    return _PRESETS.get(_key(name))
