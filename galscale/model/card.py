"""A model's description: `model.json`."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from galscale.randomness import keyed_uniform
from galscale.schema import FEATURES
from galscale.timegrid import Cosmology, TimeGrid

TRAINING, VALIDATION, TEST = range(3)
_TEST_FRACTION, _VALIDATION_FRACTION = 0.25, 0.2


def split_of(columns: dict[str, Any], seed: int) -> np.ndarray:
    """Each halo's split, drawn per host so that a group is never on two sides."""
    draw = keyed_uniform(np.asarray(columns.get("host_id", columns["halo_id"])), "split", seed)
    validation_end = _TEST_FRACTION + _VALIDATION_FRACTION * (1 - _TEST_FRACTION)
    return np.select([draw < _TEST_FRACTION, draw < validation_end], [TEST, VALIDATION], TRAINING)


@dataclass(frozen=True)
class Card:
    method: str
    grid: TimeGrid
    histories: list[str]
    """Those that it predicts."""
    features: dict[str, list[str]]
    """The inputs of each galaxy type that it has networks for."""
    optional_features: list[str]
    """Those that were masked at random in training, and that a store may lack."""
    synthetic: bool
    """Whether any of its training data was synthetic."""
    seed: int
    completeness_mass: float
    tracer_mass_range: list[float] | None
    circular_velocity: str
    mass_definitions: list[str]
    satellite_definitions: list[str]
    imputed_fractions: dict[str, dict[str, float]]
    """By galaxy type and feature, in training."""
    provenance: dict[str, Any]
    foreign_features: list[str] = field(default_factory=list)
    """The inputs that were trained under definitions that are not galscale's."""
    resolution_corrections: list[dict[str, Any]] = field(default_factory=list)
    """For each training store that was corrected: its name as `store`, and the file's contents."""
    matched: dict[str, Any] | None = None
    """After `--match`: the box's name, resolution limit and snapshots, and the features dropped."""

    @property
    def is_generative(self) -> bool:
        return self.method == "generative"

    @property
    def all_features(self) -> list[str]:
        return [name for name in FEATURES if any(name in used for used in self.features.values())]

    @property
    def required_features(self) -> list[str]:
        return [name for name in self.all_features if name not in self.optional_features]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"required_features": self.required_features}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Card":
        grid = content["grid"]
        values = {name: content[name] for name in cls.__dataclass_fields__ if name in content}
        values["grid"] = TimeGrid(tuple(grid["scale_factors"]), Cosmology(**grid["cosmology"]))
        return cls(**values)
