"""What a source of haloes hands to ingest. Every reader, and the synthetic box, is a `Source`.

Units are galscale's: Msun, comoving Mpc, km/s, with no little h. Masses are as the source has
them: ingest removes a gravity-only run's baryon share itself.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from galscale.timegrid import Cosmology, TimeGrid


@dataclass(frozen=True)
class SourceInfo:
    """What is known of a source before any halo is read."""

    format: str
    cosmology: Cosmology
    scale_factors: tuple[float, ...]
    """Of every snapshot, ascending. Haloes are those alive at the last."""
    box_size: float | None
    """None where there is no periodic box of positions, and so no environment."""
    gravity_only: bool
    mass_definition: str
    satellite_definition: str
    grid: TimeGrid | None = None
    """The bins of the star formation histories, if the source has stars."""
    synthetic: bool = False


@dataclass
class Branches:
    """Main branches of haloes alive at the last snapshot. None marks what a source lacks.

    Histories are float32 (halo, snapshot), and NaN where the halo is absent.
    """

    halo_id: np.ndarray
    is_central: np.ndarray
    subhalo_mass: np.ndarray
    host_id: np.ndarray | None = None
    """The `halo_id` of the central of the halo's final group."""
    host_mass: np.ndarray | None = None
    """The group mass along the main branch of that central."""
    half_mass_radius: np.ndarray | None = None
    vmax: np.ndarray | None = None
    position: np.ndarray | None = None
    """(halo, snapshot, 3)."""
    final_position: np.ndarray | None = None
    """(halo, 3), for sources that have no earlier positions."""
    tracer_id: np.ndarray | None = None
    """int64 (halo, snapshot): the halo's own `Tracers.id`, so that it is not its own neighbour."""
    velocity: np.ndarray | None = None
    """(halo, 3), at the last snapshot."""
    inside_host: np.ndarray | None = None
    """bool (halo, snapshot): whether the halo is then in one group with its final central."""
    relative_speed: np.ndarray | None = None
    """Peculiar speed relative to that central's group."""
    sfr_history: np.ndarray | None = None
    """Msun/yr (halo, time), on `SourceInfo.grid`."""
    metallicity_history: np.ndarray | None = None
    """Mass fraction (halo, time). Values in bins without stars are ignored."""

    def take(self, rows: np.ndarray) -> "Branches":
        columns: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if values is not None
        }
        return Branches(**columns)


@dataclass
class Tracers:
    """Subhaloes of one snapshot, whether or not they survive: the neighbours of the haloes."""

    id: np.ndarray
    """int64, unique within the snapshot."""
    position: np.ndarray
    """float32 (tracer, 3)."""
    mass: np.ndarray


@dataclass
class Part:
    """One task's share of a source. Each halo, and each tracer, is in exactly one part."""

    branches: Branches
    tracers: dict[int, Tracers] = field(default_factory=dict)
    """By snapshot number."""
    left_out: int = 0
    """Haloes that the source itself dropped for `Request.min_mass`."""


@dataclass(frozen=True)
class Request:
    """What ingest needs from each part."""

    min_mass: float
    """A source may drop haloes whose peak mass is below this, to save work. Never tracers."""
    snapshots: tuple[int, ...]
    """Those whose tracers are wanted."""
    scratch: Path
    """The folder that `Source.prepare` wrote to."""


class Source(ABC):
    """A small object that is sent to workers, and reads one part at a time there."""

    info: SourceInfo

    @abstractmethod
    def parts(self, block_size: int) -> list[Any]:
        """Small keys for `read`, each standing for roughly `block_size` haloes."""

    @abstractmethod
    def read(self, part: Any, request: Request) -> Part: ...

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """JSON values that change whenever the haloes would."""

    def preparations(self) -> list[Any]:
        """Small keys for `prepare`, which runs on each before any part is read."""
        return []

    def prepare(self, key: Any, scratch: Path) -> None:  # noqa: B027
        """Write look-up tables that many parts need."""
