"""Which features a network takes, and how a store's columns become its inputs."""

from collections.abc import Collection, Sequence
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


def choose_features(
    request: str | Sequence[str],
    available: list[str],
    kind: str,
    foreign: Collection[str] = (),
    masked: bool = False,
) -> list[str]:
    """The inputs of one galaxy type, for "paper", "paper-full", "all" or a list of names.

    "paper" leaves out what most boxes could not supply: the cosmic web, and `foreign` features.
    """
    papers = [name for name, feature in FEATURES.items() if kind in feature.types]
    if request == "paper":
        # A central is most of its host, so its own history stands in where the host's is lacking.
        stand_in = REQUIRED_GROUP if masked or "host_accretion_rate" not in available else None
        names = [
            name
            for name in available
            if name in papers or FEATURES[name].group == stand_in
            if name not in foreign and FEATURES[name].group != "web"
        ]
    elif request == "paper-full":
        if lacking := [name for name in papers if name not in available]:
            raise GalscaleError(
                f"--features paper-full needs {', '.join(lacking)}, which the training data "
                "lacks. Ingest trees with --cosmic-web FILE, or leave --features at paper."
            )
        names = papers
    elif request == "all":
        names = available
    else:
        asked = request.replace(",", " ").split() if isinstance(request, str) else list(request)
        if unknown := [name for name in asked if name not in available]:
            raise GalscaleError(
                f"--features names {', '.join(unknown)}, which the training data lacks. "
                f"Expected paper, paper-full, all, or some of {', '.join(available)}."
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


def optional_features(features: dict[str, list[str]]) -> list[str]:
    """Those of each type's inputs that may be masked: all but the mass history it rests on."""
    required = {REQUIRED_GROUP}
    if any("subhalo_accretion_rate" not in names for names in features.values()):
        required.add("host")
    return [
        name
        for name, feature in FEATURES.items()
        if feature.group not in required and any(name in names for names in features.values())
    ]


def mask_optional(
    inputs: dict[str, np.ndarray], labels: Labels, optional: list[str], ids: np.ndarray, seed: int
) -> None:
    """Impute optional features at random, in place, as if each halo's source lacked them."""

    def lacks(level: str, name: str = "") -> np.ndarray:
        return keyed_uniform(ids, f"mask {level} {name}", seed) < _MASK_CHANCES[level]

    for cube, names in labels.items():
        for place, name in enumerate(names):
            if name in optional:
                group = FEATURES[name].group
                masked = lacks("everything") | lacks("group", group) | lacks("feature", name)
                inputs[cube][masked, ..., place] = 0
