"""Which features a network takes, and how a store's columns become its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galscale.errors import GalscaleError
from galscale.model.quantile import Transform
from galscale.randomness import keyed_uniform
from galscale.schema import FEATURES, STATIC_FEATURES, TEMPORAL_FEATURES

Labels = dict[str, list[str]]
"""The feature names of the cubes "temporal" and "static"."""

REQUIRED_GROUP = "mass"
_SATELLITES_ONLY = ("a_infall", "a_max", "log_infall_mass_ratio", "log_infall_velocity")
_MASK_CHANCES = {"everything": 0.1, "group": 0.15, "feature": 0.03}


def choose_features(request: str | Sequence[str], available: list[str], kind: str) -> list[str]:
    """The inputs of one galaxy type, for "paper", "all" or a list of names."""
    if request == "paper":
        # A central is most of its host, so its own history stands in where the host's is lacking.
        stand_in = None if "host_accretion_rate" in available else REQUIRED_GROUP
        names = [n for n in available if kind in FEATURES[n].types or FEATURES[n].group == stand_in]
    elif request == "all":
        names = available
    else:
        asked = request.replace(",", " ").split() if isinstance(request, str) else list(request)
        if unknown := [name for name in asked if name not in available]:
            raise GalscaleError(
                f"--features names {', '.join(unknown)}, which the training data lacks. "
                f"Expected paper, all, or some of {', '.join(available)}."
            )
        names = [name for name in available if name in asked]
    names = [name for name in names if kind == "satellite" or name not in _SATELLITES_ONLY]
    if not names:
        raise GalscaleError(f"--features leaves {kind}s with no input. Add one that they have.")
    return names


def by_cube(features: list[str]) -> Labels:
    cubes = {"temporal": TEMPORAL_FEATURES, "static": STATIC_FEATURES}
    labels = {cube: [name for name in features if name in known] for cube, known in cubes.items()}
    return {cube: names for cube, names in labels.items() if names}


@dataclass(frozen=True)
class Encoded:
    inputs: dict[str, np.ndarray]
    clipped: np.ndarray
    imputed: dict[str, float]
    """By feature: the number of haloes, counting each by the share of its values that is NaN."""


def _as_table(cube: np.ndarray) -> np.ndarray:
    return cube.reshape(len(cube), int(np.prod(cube.shape[1:])))


def _table_columns(cube: np.ndarray, stored: list[str], wanted: list[str]) -> np.ndarray:
    """(time, feature), or (feature): where each wanted value is in a row, or -1."""
    places = np.arange(np.prod(cube.shape[1:])).reshape(cube.shape[1:])
    absent = np.full(places.shape[:-1], -1)
    found = [places[..., stored.index(name)] if name in stored else absent for name in wanted]
    return np.stack(found, axis=-1)


@dataclass(frozen=True)
class Encoder:
    labels: Labels
    transforms: dict[str, Transform]

    @classmethod
    def fit(cls, cubes: dict[str, np.ndarray], stored: Labels, features: list[str]) -> "Encoder":
        labels, transforms = by_cube(features), {}
        kinds = {name: FEATURES[name].transform for name in features}
        for cube, wanted in labels.items():
            columns = _table_columns(cubes[cube], stored[cube], wanted).ravel()
            names = wanted * (len(columns) // len(wanted))
            transforms[cube] = Transform.fit(_as_table(cubes[cube])[:, columns], names, kinds)
        return cls(labels, transforms)

    def __call__(self, cubes: dict[str, np.ndarray], stored: Labels, rows: np.ndarray) -> Encoded:
        encoded = Encoded({}, np.zeros(len(rows), bool), {})
        for cube, wanted in self.labels.items():
            columns = _table_columns(cubes[cube], stored[cube], wanted)
            mapped = self.transforms[cube].forward(_as_table(cubes[cube]), rows, columns.ravel())
            encoded.inputs[cube] = mapped.values.reshape(len(rows), *columns.shape)
            encoded.clipped[mapped.clipped] = True
            imputed = mapped.missing.reshape(-1, len(wanted)).mean(axis=0)
            encoded.imputed.update(zip(wanted, imputed.tolist(), strict=True))
        return encoded


def mask_optional(
    inputs: dict[str, np.ndarray], labels: Labels, ids: np.ndarray, seed: int
) -> None:
    """Impute optional features at random, in place, as if each halo's source lacked them."""

    def lacks(level: str, name: str = "") -> np.ndarray:
        return keyed_uniform(ids, f"mask {level} {name}", seed) < _MASK_CHANCES[level]

    for cube, names in labels.items():
        for place, name in enumerate(names):
            if (group := FEATURES[name].group) != REQUIRED_GROUP:
                masked = lacks("everything") | lacks("group", group) | lacks("feature", name)
                inputs[cube][masked, ..., place] = 0
