"""What a source of haloes hands to ingest. Every reader, and the synthetic box, is a `Source`.

Units are galscale's: Msun, comoving Mpc, km/s, with no little h. Masses are as the source has
them: ingest removes a gravity-only run's baryon share itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from galscale.columns import Columns, take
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
    """The bins of the star formation histories, if the source has fixed them."""
    synthetic: bool = False
    has_star_particles: bool = False
    """Whether it makes star formation histories on any `Request.grid`."""
    foreign_features: tuple[str, ...] = ()
    """Those of `Branches.features` whose definitions are not galscale's."""


@dataclass(frozen=True)
class Size:
    """Estimates, for a dry run."""

    rows: int
    """Subhaloes, over all snapshots."""
    haloes: int
    """Those at the last snapshot that pass the mass cut."""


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
    """Msun/yr (halo, time), on `Request.grid`."""
    metallicity_history: np.ndarray | None = None
    """Mass fraction (halo, time). Values in bins without stars are ignored."""
    flags: np.ndarray | None = None
    """Bits of `schema.Flag` that only the source can know."""
    features: Columns = field(default_factory=dict)
    """Finished features, (halo) or (halo, time). They replace any that ingest would measure."""

    def take(self, rows: np.ndarray) -> "Branches":
        arrays: dict[str, Any] = {n: v for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, features=take(self.features, rows), **take(arrays, rows))  # type: ignore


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
    grid: TimeGrid
    """The bins of the store."""
    scratch: Path
    """The folder that preparations write to, always through `atomic`."""


@dataclass(frozen=True)
class Preparation:
    """A pass that writes look-up tables for many parts to `Request.scratch`."""

    name: str
    """One word, for the progress bar."""
    task: Callable[[Any, Request], None]
    """Given the same key, it always writes the same bytes."""
    keys: Sequence[Any]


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

    @abstractmethod
    def size(self, min_mass: float) -> Size:
        """From headers or a small sample, in a second or so, without writing anything."""

    def preparations(self, block_size: int) -> list[Preparation]:
        """Passes that run, one after the other, before any part is read."""
        return []
