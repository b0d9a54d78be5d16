"""The units and the cosmology that GADGET-4 and Arepo write into their files."""

from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.hdf5 import attribute
from galscale.readers.presets import Simulation
from galscale.timegrid import Cosmology

# The codes' own constants.
_MPC_IN_CM = 3.085678e24
_MSUN_IN_G = 1.989e33
# For files that state none: Illustris's kpc/h, 1e10 Msun/h and km/s, and no word of baryons.
_USUAL = {
    "UnitLength_in_cm": _MPC_IN_CM / 1e3,
    "UnitMass_in_g": _MSUN_IN_G * 1e10,
    "UnitVelocity_in_cm_per_s": 1e5,
    "OmegaBaryon": 0.0,
}
# Each quantity's unit, and a size in galscale's units that only damage can exceed.
_QUANTITIES = {
    "mass": ("mass", 1e18),
    "group_mass": ("mass", 1e18),
    "position": ("length", 1e5),
    "radius": ("length", 1e5),
    "velocity": ("velocity", 1e6),
    "group_velocity": ("velocity", 1e6),
    "vmax": ("velocity", 1e6),
}
_ESSENTIAL = ("mass", "group_mass", "position")
# Below these, a value stands for none. Ratios with it would overflow.
_NEGLIGIBLE = {"mass": 1e-9, "group_mass": 1e-9, "radius": 1e-12}


@dataclass(frozen=True)
class Units:
    """Factors from a run's units to Msun, comoving Mpc and km/s."""

    mass: float
    length: float
    velocity: float

    @classmethod
    def usual(cls, hubble: float) -> "Units":
        return cls(1e10 / hubble, 1e-3 / hubble, 1.0)

    def convert(self, columns: Columns, source: object) -> None:
        """Change the float32 columns that have units, in place."""
        for name in sorted(_QUANTITIES.keys() & columns.keys()):
            (unit, limit), values = _QUANTITIES[name], columns[name]
            with np.errstate(over="ignore", invalid="ignore"):
                values *= np.float32(getattr(self, unit))
            if not -limit < values.min(initial=0) <= values.max(initial=0) < limit:
                absurd = ~(np.abs(values) < limit)
                if name in _ESSENTIAL:
                    raise GalscaleError(
                        f"{source} is damaged: a {name.replace('_', ' ')} comes to "
                        f"{values[absurd][0]:g}; expected less than {limit:g}. Copy it again."
                    )
                values[absurd] = np.nan
            if name in _NEGLIGIBLE:
                values[values < _NEGLIGIBLE[name]] = 0


@dataclass(frozen=True)
class Run:
    units: Units
    cosmology: Cosmology
    box_size: float
    """Mpc."""

    @classmethod
    def read(cls, file: h5py.File) -> "Run":
        path, groups = Path(file.filename), [g for g in ("Header", "Parameters") if g in file]
        stated = ChainMap(*(file[group].attrs for group in groups), _USUAL)

        def number(name: str, lowest: float = 1e-30) -> float:
            if not lowest <= (value := attribute(stated, name, float, path)) < 1e60:
                raise GalscaleError(f"{path} is damaged: its {name} is {value:g}.")
            return value

        hubble = little_h = number("HubbleParam")
        length = number("UnitLength_in_cm") / _MPC_IN_CM / little_h
        velocity = number("UnitVelocity_in_cm_per_s") / 1e5
        if "Hubble" in stated:
            # Right for GADGET-4's h-free units too, where HubbleParam is 1 and Hubble holds H0.
            hubble = round(number("Hubble") * velocity / length / 100, 6)
        curvature = round(1 - number("Omega0") - number("OmegaLambda", 0), 6) + 0.0
        if abs(curvature) > 1:
            raise GalscaleError(f"{path} is damaged: Ωm + ΩΛ is {1 - curvature:g}.")
        cosmology = Cosmology(hubble, number("Omega0"), number("OmegaBaryon", 0) or None, curvature)
        mass = number("UnitMass_in_g") / _MSUN_IN_G / little_h
        if (box_size := number("BoxSize") * length) > _QUANTITIES["position"][1]:
            raise GalscaleError(f"{path} is damaged: its BoxSize comes to {box_size:g} Mpc.")
        return cls(Units(mass, length, velocity), cosmology, box_size)

    def as_simulation(self) -> Simulation:
        cosmology = self.cosmology
        return Simulation(
            box_size=self.box_size * cosmology.hubble,
            hubble=cosmology.hubble,
            omega_matter=cosmology.omega_matter,
            omega_baryon=cosmology.omega_baryon,
        )
