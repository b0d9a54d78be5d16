"""Holding LHaloTree's rows, and what the user says about them, against each other."""

import logging
from pathlib import Path

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError

log = logging.getLogger("galscale")

NO_BOX = "For part of a box, or a zoom, give --box-size 0: the haloes then have no environment."

# In 1e10 Msun/h, Mpc/h and km/s: far beyond any halo's.
_LIMITS = {
    **dict.fromkeys(("mass", "total_mass"), (0, 1e7)),
    "m200": (-np.inf, 1e7),
    "position": (-1e5, 1e5),
    "radius": (0, 1e3),
    "velocity": (-1e5, 1e5),
    "vmax": (0, 1e5),
}
_STRAY = 0.01


def check_rows(rows: Columns, box_size: float | None, path: Path) -> None:
    for name, (low, high) in _LIMITS.items():
        if name in rows and rows[name].size:
            for value in (rows[name].min(), rows[name].max()):
                if not low <= value <= high:
                    raise GalscaleError(
                        f"{path} is damaged: a halo's {name.replace('_', ' ')} is {value:g}. "
                        "Copy it again."
                    )
    if box_size and rows["position"].size:
        low, high = float(rows["position"].min()), float(rows["position"].max())
        if low < -_STRAY * box_size or high > (1 + _STRAY) * box_size:
            raise GalscaleError(
                f"Positions in {path} run from {low:.4g} to {high:.4g} Mpc/h, outside a box of "
                f"{box_size:g} Mpc/h. Check --box-size or --simulation."
            )


def check_centrals(central: np.ndarray, snapshot: np.ndarray, path: Path) -> None:
    if (central[central] != central).any() or (snapshot[central] != snapshot).any():
        raise GalscaleError(
            f"{path} is damaged: the first halo of a group is in another group or snapshot. "
            "Copy it again."
        )


def check_box_is_filled(position: np.ndarray, box_size: float, path: Path) -> None:
    """Refuse a box that is too large for an even sample of the trees, or that has holes."""
    count, reach = len(position), float(position.max())
    if reach < box_size * (1 - max(0.02, 15 / count)) - 0.5:
        raise GalscaleError(
            f"Positions in {path} reach only {reach:.4g} Mpc/h, in a box of {box_size:g} Mpc/h. "
            f"Check --box-size, which is in Mpc/h, and that no tree file is missing. {NO_BOX}"
        )
    # Cells so large and so well sampled that no void leaves one empty.
    sides = [n for n in (2, 4, 8) if count >= 50 * n**3 and (n == 2 or box_size >= 25 * n)]
    if sides:
        cells = np.floor(position / box_size * sides[-1]).astype(int) % sides[-1]
        if empty := sides[-1] ** 3 - len(np.unique(cells, axis=0)):
            raise GalscaleError(
                f"The trees in {path} leave {empty} of the box's {sides[-1] ** 3} cells empty, so "
                f"some tree files must be missing. Copy them there. {NO_BOX}"
            )


def check_particle_mass(
    particles: np.ndarray, m200: np.ndarray, particle_mass: float, path: Path
) -> None:
    """Centrals' M200 (Msun/h) is 0.75 to 0.9 of their bound mass; a stray h is a factor of 1.4."""
    resolved = (particles >= 100) & (m200 > 0)
    if not resolved.any():
        return
    ratio = float(np.median(m200[resolved] / particles[resolved])) / particle_mass
    low, high = (0.58, 1.25) if resolved.sum() >= 20 else (0.25, 3)
    if not low <= ratio <= high:
        raise GalscaleError(
            f"The particle mass is given as {particle_mass:.4g} Msun/h, but the centrals' M200 and "
            f"particle counts in {path} imply about {ratio * particle_mass / 0.8:.1g}. Check "
            "--particle-mass, which is in Msun/h, or --simulation."
        )


def check_share_of_matter(share: float, files: int, scale_factor: float, path: Path) -> None:
    """Binary files do not say how many they are, but at low redshift centrals hold 25–60% of a
    box's matter at any usual resolution."""
    taken = f"The centrals in the {files:,} tree file(s) of {path} hold about {share:.0%} of the"
    if share > 1.5 or (share < 0.1 and scale_factor > 0.8):
        raise GalscaleError(
            f"{taken} box's matter; expected 25% to 60%. Check that no tree file is missing, and "
            f"--box-size and --omega-matter. {NO_BOX}"
        )
    log.log(
        logging.WARNING if share < 0.25 else logging.INFO,
        f"{taken} box's matter. They are taken as the whole box: the format cannot say whether "
        "later files are missing.",
    )
