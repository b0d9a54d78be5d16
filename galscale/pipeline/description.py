"""What a store's attributes say about the simulation that it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.inputs import Labels
from galscale.schema import AXES, VARIABLES
from galscale.timegrid import Cosmology, TimeGrid


@dataclass(frozen=True)
class Description:
    grid: TimeGrid
    source: str
    source_format: str
    synthetic: bool
    """Whether the haloes are synthetic."""
    box_size: float | None
    baryon_factor: float
    mass_definition: str
    satellite_definition: str
    circular_velocity: str
    min_mass: float
    tracer_mass: float | None
    """The effective cut: the one asked for, or the box's resolution limit if that is higher."""
    foreign_features: Sequence[str]
    """Those that came finished with the source, under definitions that are not galscale's."""
    resolution_limit: float
    """The mass of the smallest subhaloes that the source has."""
    snapshot_scale_factors: Sequence[float]
    """Those of all the source's snapshots."""

    def attributes(self) -> dict[str, Any]:
        attrs = {name: value for name, value in vars(self).items() if name != "grid"}
        grid = {"scale_factors": list(self.grid.scale_factors)}
        return attrs | asdict(self.grid.cosmology) | grid

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> "Description":
        try:
            cosmology = Cosmology(*(attrs[field.name] for field in fields(Cosmology)))
            grid = TimeGrid(tuple(attrs["scale_factors"]), cosmology)
            return cls(grid, *(attrs[field.name] for field in fields(cls)[1:]))
        except KeyError as error:
            raise GalscaleError(
                f"The haloes lack the attribute {error}. Expected a store from `ingest` or "
                "`synth`, or a selection from one that keeps its attributes."
            ) from error


def describe(attrs: Mapping[str, Any], times: np.ndarray, where: str) -> Description:
    """The description of haloes whose bins end at `times`, if those are still all in order."""
    description = Description.of(attrs)
    ends = description.grid.edges[1:]
    if times.shape != ends.shape or not np.allclose(times, ends):
        raise GalscaleError(
            f"{where} has {times.size} of its {len(ends)} time bins, or has them out of order. "
            "A model needs whole histories: select haloes, not times."
        )
    return description


def describe_store(store: Store) -> Description:
    store.require("is_central", "peak_mass", "flags", "temporal", "static", "time")
    return describe(store.attrs, store.read(["time"])["time"], str(store))


def feature_labels(store: Store) -> Labels:
    store.require("feature", "static_feature")
    return {"temporal": store.labels("feature"), "static": store.labels("static_feature")}


def labels(grid: TimeGrid, variables: Iterable[str]) -> dict[str, Any]:
    """The coordinates of time, and of the axes if any of the variables has them."""
    coordinates: dict[str, Any] = {"time": grid.edges[1:], "time_start": grid.edges[:-1]}
    if any("axis" in VARIABLES[name].dims for name in variables):
        coordinates["axis"] = list(AXES)
    return coordinates
