"""What a user may tell a reader, beside where the source is."""

import math
from dataclasses import dataclass
from pathlib import Path

from galscale.errors import GalscaleError


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a thing to the files. Sizes are as simulations quote them, with their h."""

    snapshot: int | None = None
    """The source's own number for the snapshot at which the histories end."""
    simulation: str | None = None
    """The name of a public run, for files that do not describe themselves."""
    box_size: float | None = None
    """Mpc/h."""
    particle_mass: float | None = None
    """Msun/h."""
    hubble: float | None = None
    omega_matter: float | None = None
    omega_baryon: float | None = None
    scale_factors: Path | None = None
    """A text file that lists them."""
    catalogues: Path | None = None
    """The folder of the group catalogues and snapshots, if it is not beside the trees."""
    cosmic_web: Path | None = None
    """A DisPerSE distance catalogue."""
    stars: bool | None = None
    """Whether to read star particles. By default they are read if they are there."""

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if isinstance(value, float) and not (math.isfinite(value) and value >= 0):
                raise GalscaleError(f"{flag(name)} is {value:g}; expected a positive number.")

    def given(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def last_snapshot(self, first: int, last: int) -> int:
        """Where the histories end, in a source whose snapshots are numbered `first` to `last`."""
        if self.snapshot is None:
            return last
        if not first < self.snapshot <= last:
            raise GalscaleError(f"--snapshot is {self.snapshot}; expected {first + 1} to {last}.")
        return self.snapshot


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
