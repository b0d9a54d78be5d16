"""Whether a model was trained on a store's galaxies, and so which of them may be scored.

A whole store is known by its digest. A selection, or the same source ingested again, is known by
the model's fingerprints, which are of the histories of a random share of its training galaxies.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.columns import Columns, take
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.card import TEST, TRAINING, split_of
from galscale.model.folder import Model
from galscale.model.recognition import fingerprints
from galscale.model.resolution import Correction
from galscale.pipeline.targets import FINAL_MASSES, correct_targets
from galscale.schema import GALAXY_TYPES

SPLITS = ("auto", "held-out", "all")
IDENTITY = ("halo_id", "host_id", "is_central", "peak_mass", *FINAL_MASSES)

_NEGLIGIBLE_SHARE = 0.05
_UNSEEN_AT_95_PERCENT = 3  # the largest Poisson mean that gives 0 one time in twenty

_FINDINGS = {
    "training store": "The model was trained on this store.",
    "shared galaxies": "This store has galaxies that the model was trained on: it is a selection "
    "from a training store, or was made from the same source.",
    "renumbered": "This store has galaxies that the model was trained on, but their halo_id or "
    "host_id has changed, so the held-out split cannot be found.",
    "held-out selection": "All of this store's galaxies fall in the held-out split, as in a "
    "selection made with galscale.held_out.",
    "another store": "This is not one of the model's training stores, and has none of the "
    "training galaxies that the model can recognise.",
    "unknown": "It is not possible to tell whether the model was trained on this store's galaxies: "
    "the model recognises none of them, but they are too few to rule it out.",
}


@dataclass(frozen=True)
class Population:
    """The haloes of a store that a model would paint."""

    store: Store
    model: Model
    min_mass: float

    def painted(self, columns: Columns) -> np.ndarray:
        return self._known_type(columns) & (columns["peak_mass"] >= np.float32(self.min_mass))

    def _known_type(self, columns: Columns) -> np.ndarray:
        return _of_types(columns, list(self.model.card.features))

    def in_split(self, columns: Columns, split: int) -> np.ndarray:
        return split_of(columns, self.model.card.seed) == split

    @cached_property
    def corrections(self) -> list[dict[str, Correction]]:
        """What training may have done to this store's galaxies. The first is nothing."""
        records = self.model.card.resolution_corrections
        return [{}] + [
            {kind: Correction.from_json(each) for kind, each in record["corrections"].items()}
            for record in records
        ]

    def is_known(self, columns: Columns, correction: int) -> np.ndarray:
        sfr = columns["sfr_history"].copy()
        if by_type := self.corrections[correction]:
            rows = _of_types(columns, list(by_type))
            targets = correct_targets({"sfr_history": sfr[rows]}, take(columns, rows), by_type)
            sfr[rows] = targets["sfr_history"]
        return np.isin(fingerprints(sfr), self.model.fingerprints)

    def census(self, rows: slice) -> Summary:
        columns = self.store.read([*IDENTITY, "sfr_history"], rows)
        painted, training = self.painted(columns), self.in_split(columns, TRAINING)
        held_out = self.in_split(columns, TEST)
        known = np.array([self.is_known(columns, n) for n in range(len(self.corrections))])
        members = {
            "painted": painted,
            "held_out": held_out,
            "training": training,
            "painted_held_out": painted & held_out,
            "other_type": ~self._known_type(columns),
            "known": known,
            "painted_known": known & painted,
            "misplaced_known": known & ~training,
        }
        return {name: each.sum(axis=-1) for name, each in members.items()}


def _of_types(columns: Columns, kinds: list[str]) -> np.ndarray:
    return np.where(columns["is_central"], *(kind in kinds for kind in GALAXY_TYPES))


@dataclass(frozen=True)
class Membership:
    finding: str
    scored: str
    """Which galaxies: "held-out", "all", or "all but known"."""
    correction: int
    """Which of `Population.corrections` the truth takes."""
    painted: int
    candidates: int
    """How many of the painted haloes may be scored."""
    other_type: int
    """How many haloes are of a type that the model has no network for."""

    @property
    def includes_training(self) -> bool | None:
        """Whether training galaxies are scored, or None if that is not known."""
        if self.finding == "renumbered":
            return None if self.scored == "all but known" else True
        if self.scored == "held-out" or self.finding in ("another store", "held-out selection"):
            return False
        return None if self.finding == "unknown" else True

    @property
    def explanation(self) -> str:
        scored = {
            "held-out": "Only the held-out split is scored",
            "all": "No split is left out",
            "all but known": "Those that the model recognises are left out",
        }[self.scored]
        caveat = {
            False: ".",
            True: ", so the scores include training galaxies and flatter the model.",
            None: ", and the scores may include training galaxies, which flatter the model.",
        }[self.includes_training]
        return f"{_FINDINGS[self.finding]} {scored}{caveat}"

    def allows(self, columns: Columns, population: Population) -> np.ndarray:
        if self.scored == "held-out":
            return population.in_split(columns, TEST)
        if self.scored == "all but known":
            return ~population.is_known(columns, self.correction)
        return np.ones(len(columns["halo_id"]), bool)


def find_membership(population: Population, split: str, runner: Runner) -> Membership:
    store, card = population.store, population.model.card
    counts = add_up(
        runner.map("identify", population.census, blocks(len(store), runner.block_size))
    )
    if not counts.get("painted"):
        raise GalscaleError(
            f"{store} has no {' or '.join(card.features)} with a peak mass of "
            f"{population.min_mass:.3g} Msun or more. Lower --min-mass, which is the model's "
            "completeness mass by default."
        )
    finding, correction = _identify(population, counts)
    scored = split
    if split == "auto":
        # The held-out split is a fair sample of any store, so it also serves where we cannot tell.
        choices = {"another store": "all", "renumbered": "all but known"}
        scored = choices.get(finding, "held-out")
    candidates = {
        "held-out": counts["painted_held_out"],
        "all": counts["painted"],
        "all but known": counts["painted"] - counts["painted_known"][correction],
    }[scored]
    painted, other_type = int(counts["painted"]), int(counts["other_type"])
    return Membership(finding, scored, correction, painted, int(candidates), other_type)


def _identify(population: Population, counts: Summary) -> tuple[str, int]:
    """One of `_FINDINGS`, and the correction that training gave to these galaxies."""
    store, card = population.store, population.model.card
    digests = card.provenance["recipe"]["halo_files"]
    if (digest := store.digest) in digests:
        corrected = [digests[record["store_number"]] for record in card.resolution_corrections]
        return "training store", corrected.index(digest) + 1 if digest in corrected else 0
    if counts["known"][correction := int(counts["known"].argmax())]:
        misplaced = counts["misplaced_known"][correction]
        return "renumbered" if misplaced else "shared galaxies", correction
    if counts["held_out"] == len(store):
        return "held-out selection", 0
    if not counts["training"]:  # selected by split, and the validation split has no fingerprints
        return "unknown", 0
    trained = sum(card.provenance[kind]["galaxies"]["training"] for kind in card.features)
    unseen = _UNSEEN_AT_95_PERCENT * trained / max(len(population.model.fingerprints), 1)
    all_synthetic = set(card.provenance["source_formats"]) == {"synthetic"}
    unlike = not card.synthetic if store.attrs["synthetic"] else all_synthetic
    return "another store" if unlike or unseen <= _NEGLIGIBLE_SHARE * len(store) else "unknown", 0
