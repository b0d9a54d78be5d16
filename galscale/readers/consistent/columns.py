"""What the text and the HDF5 files of Consistent-Trees share: their columns and their headers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from galscale.errors import GalscaleError
from galscale.readers.options import ReadOptions
from galscale.readers.simulations import Simulation, stated
from galscale.timegrid import Cosmology

IDS = ("id", "desc_id", "pid", "upid")
"""The columns that are read as int64. All others are float32."""
POSITION, VELOCITY = ("x", "y", "z"), ("vx", "vy", "vz")
BARYONS = ("sm", "gas", "bh_mass")
"""Those of rockstar-galaxies, whose masses include them."""
_REQUIRED = ("scale", *IDS, "num_prog", "mmp", "mass", *POSITION, *VELOCITY)
_OPTIONAL = ("snap_idx", "vmax", "halfmass_radius", *BARYONS)
_OLD_NAMES = {"snap_num": "snap_idx"}
_MASS = re.compile(r"m(vir|\d+[a-z]?)")


def mass_definition(names: Iterable[str]) -> str:
    """That of the run's main mass, such as vir or 200b. Hosts and half-mass radii follow it.

    Of the several masses, only it has a radius and a smoothed copy. HDF5 files keep no order.
    """
    plain = [name.lower() for name in names]
    masses = [found[1] for name in plain if (found := _MASS.fullmatch(name))]
    signs = ((mass, sign) for sign in ("sam_m", "r") for mass in masses)
    return next((mass for mass, sign in signs if sign + mass in plain), "vir")


def find_columns(path: Path, names: list[str]) -> dict[str, int]:
    """The place among `names` of each column that is of use. The main mass is `mass`."""
    mass = f"m{mass_definition(names)}"
    renamed, places = _OLD_NAMES | {"mass": "", mass: "mass"}, dict[str, int]()
    for place, name in enumerate(name.lower().rstrip("?") for name in names):
        places.setdefault(renamed.get(name, name), place)  # the main mass may be repeated later
    if missing := [mass if name == "mass" else name for name in _REQUIRED if name not in places]:
        raise GalscaleError(
            f"{path} has no column {', '.join(missing)}. Give the trees with the columns that "
            "Consistent-Trees wrote."
        )
    return {name: places[name] for name in (*_REQUIRED, *_OPTIONAL) if name in places}


class Header(NamedTuple):
    """None where it is silent."""

    box_size: float | None
    """Mpc/h."""
    hubble: float | None
    omega_matter: float | None
    omega_lambda: float | None

    def resolve(self, path: Path, options: ReadOptions) -> tuple[Cosmology, float]:
        """The cosmology, and the box size in Mpc, with any gaps filled from the options."""
        found = Simulation(
            box_size=self.box_size, hubble=self.hubble, omega_matter=self.omega_matter
        )
        run = stated(options, path, ("box_size", "hubble", "omega_matter"), found)
        assert run.box_size is not None and run.hubble is not None and run.omega_matter is not None
        curvature = 0.0
        if self.omega_lambda is not None:
            if not 0 <= self.omega_lambda <= 1:
                raise GalscaleError(
                    f"{path} has Omega_L = {self.omega_lambda:g}; expected 0 to 1. "
                    "Correct its header."
                )
            curvature = round(1 - run.omega_matter - self.omega_lambda, 5) + 0.0
        cosmology = Cosmology(run.hubble, run.omega_matter, run.omega_baryon, curvature)
        return cosmology, run.box_size / run.hubble


@dataclass(frozen=True)
class TreeFile:
    """Whole trees, one after the other, each with its root first."""

    path: Path
    header: Header
    columns: dict[str, int]
    mass_definition: str
    width: int
    """The number of columns, used or not."""
    trees: int
    """As its header claims."""
    length: int
    """In the unit of its offsets: bytes on disk for text, and rows for HDF5."""
    row_length: int = 1
    """Roughly, in that unit."""
    start: int = 0
    """Where the header of a text ends."""
    seekable: bool = True


def in_number_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (list(map(int, re.findall(r"\d+", path.name))), path))


def refuse_missing(folder: Path, names: Iterable[str], count: int) -> GalscaleError:
    """For a set that lacks `count` files, of which `names` are the first few."""
    listed = list(names)
    more = f" and {count - len(listed):,} more" if count > len(listed) else ""
    return GalscaleError(
        f"{folder} lacks {', '.join(listed)}{more}. Hosts and neighbours lie in other files, so "
        "all the tree files of the box are needed."
    )
