"""A model, the stores that it is tried on, and the galaxies that every trial shares."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns, joined, take
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.card import TEST, split_of
from galscale.model.folder import Model, load_model
from galscale.model.resolution import Correction
from galscale.pipeline.cuts import select_galaxies
from galscale.pipeline.sampling import Corrections, draw_sample
from galscale.pipeline.targets import by_type
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import GALAXY_TYPES, HISTORIES
from galscale.timegrid import TimeGrid

log = logging.getLogger("galscale")

Inputs = dict[str, list[str]]
"""The features of each galaxy type."""

_MOST_RUNS = 1000
_FEWEST_HELD_OUT = 30
_MASSES = {"central": ("log_host_mass", "log_subhalo_mass"), "satellite": ("log_subhalo_mass",)}


@dataclass(frozen=True)
class Study:
    model: Model
    data: TrainingSet
    runs: int
    seed: int
    epochs: int
    max_haloes: int

    @classmethod
    def of(
        cls,
        halos: PathLike | Sequence[PathLike],
        model: PathLike,
        runs: int,
        seed: int,
        epochs: int | None,
        max_haloes: int | None,
    ) -> "Study":
        """`epochs` and `max_haloes` are the model's unless they are given."""
        if not 2 <= runs <= _MOST_RUNS:
            raise GalscaleError(f"--runs is {runs}; expected 2 to {_MOST_RUNS}, to show a spread.")
        loaded, limits = load_model(model), []
        for name, value in (("epochs", epochs), ("max_haloes", max_haloes)):
            if value is not None and value < 1:
                raise GalscaleError(f"--{name.replace('_', '-')} is {value}; expected 1 or more.")
            limits.append(int(value or loaded.card.provenance["recipe"][name]))
        locations = halos if isinstance(halos, Sequence) and not isinstance(halos, str) else [halos]
        data = TrainingSet.of([Store.open(each, "halos") for each in locations])  # type: ignore
        return cls(loaded, data, int(runs), int(seed), *limits)

    @property
    def recipe(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("runs", "seed", "epochs", "max_haloes")}
        digests = [store.digest for store in self.data.stores]
        return settings | {"halo_files": digests, "model_files": self.model.digest}

    @property
    def synthetic(self) -> bool:
        return self.model.card.synthetic or any(box.synthetic for box in self.data.boxes)

    @property
    def grid(self) -> TimeGrid:
        return self.data.boxes[0].grid

    @property
    def edges(self) -> np.ndarray:
        return self.grid.edges

    @property
    def histories(self) -> list[str]:
        return [name for name in self.data.histories if name in self.model.card.histories]

    @property
    def inputs(self) -> Inputs:
        """Those of the model's that the stores have."""
        features, stored = self.model.card.features, self.data.features
        return {kind: [n for n in names if n in stored] for kind, names in features.items()}

    @property
    def facts(self) -> dict[str, Any]:
        return {"Haloes": ", ".join(map(str, self.data.stores)), "Model": self.model.name}

    def _corrections(self) -> Corrections:
        """The model's own, for those of the stores that it was trained on."""
        card, digests = self.model.card, self.recipe["halo_files"]
        return {
            digests.index(digest): {
                kind: Correction.from_json(content) for kind, content in each["corrections"].items()
            }
            for each in card.resolution_corrections
            if (digest := card.provenance["recipe"]["halo_files"][each["store_number"]]) in digests
        }

    def draw(self, scored: Sequence[str], shown: Collection[str], runner: Runner) -> Columns:
        """Galaxies of the types shown, sampled, split and cut as in training, with `log_mass`."""
        card, labels = self.model.card, self.data.labels
        sample = draw_sample(self.data, self._corrections(), self.max_haloes, card.seed, runner)
        for name in set(HISTORIES) - set(self.histories):
            sample.pop(name, None)
        sample["split"] = split_of(sample, card.seed)
        heavy = sample["stellar_mass"] >= card.provenance["recipe"]["min_stellar_mass"]
        inputs = {kind: self.inputs.get(kind, []) for kind in GALAXY_TYPES}
        kept = {}
        for kind, galaxies in select_galaxies(take(sample, heavy), labels, inputs).items():
            tested = (galaxies["split"] == TEST) & (galaxies["stellar_mass"] > 0)
            if kind in shown and tested.sum() >= _FEWEST_HELD_OUT:
                kept[kind] = galaxies | {"log_mass": _log_mass(kind, galaxies, labels["static"])}
            elif kind in shown:
                log.warning("%d held-out %ss with stars are too few to judge.", tested.sum(), kind)
        if not kept.keys() & scored:
            raise GalscaleError(
                f"There are too few {' or '.join(f'{kind}s' for kind in scored)}: a type needs "
                f"{_FEWEST_HELD_OUT} with stars in the test split, which is 25% of the hosts, and "
                "should have thousands. Give more haloes, or raise --max-haloes."
            )
        return joined(list(kept.values()))


def _log_mass(kind: str, galaxies: Columns, static: list[str]) -> np.ndarray:
    """The group's for a central and the subhalo's for a satellite, or the next best thing."""
    log_mass = np.log10(galaxies["peak_mass"], dtype=float)
    for name in reversed(_MASSES[kind]):
        if name in static:
            values = galaxies["static"][:, static.index(name)]
            log_mass = np.where(np.isfinite(values), values, log_mass)
    return log_mass


def of_kinds(galaxies: Columns, kinds: Sequence[str]) -> dict[str, Columns]:
    """Those types that have any galaxies."""
    return {k: take(galaxies, rows) for k, rows in by_type(galaxies) if k in kinds and len(rows)}


def held_out(galaxies: Columns) -> Columns:
    return take(galaxies, galaxies["split"] == TEST)
