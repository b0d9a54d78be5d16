"""`train`: halo stores with galaxies become a model folder."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from galscale.columns import Columns, take
from galscale.engine.files import as_json, signature
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.store import PathLike, Store, as_path
from galscale.errors import GalscaleError, check_choice, check_mass, refuse_changed
from galscale.light import build_table
from galscale.model.card import TEST, TRAINING, VALIDATION, Card, split_of
from galscale.model.folder import existing_card, load_model, save_model
from galscale.model.inputs import REQUIRED_GROUP, Labels, choose_features
from galscale.model.selection import completeness_mass, typical_beta
from galscale.pipeline.description import Description, describe_store, feature_labels
from galscale.pipeline.galaxies import observe_block
from galscale.pipeline.learning import Learned, Learner
from galscale.pipeline.sampling import draw_sample
from galscale.schema import FEATURES, GALAXY_TYPES, HISTORIES, METHODS, SOLAR_METALLICITY
from galscale.version import __version__

log = logging.getLogger("galscale")

_FEWEST_GALAXIES = 16


@dataclass(frozen=True)
class TrainSettings:
    method: str
    seed: int
    features: str | list[str]
    mask_optional: bool
    min_stellar_mass: float
    max_haloes: int
    epochs: int
    donors: int

    def __post_init__(self) -> None:
        check_choice("--method", self.method, METHODS)
        check_mass("--min-stellar-mass", self.min_stellar_mass)
        for name in ("max_haloes", "epochs", "donors"):
            if (value := getattr(self, name)) < 1:
                raise GalscaleError(f"--{name.replace('_', '-')} is {value}; expected 1 or more.")


def train(
    halos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    method: str = "paper",
    seed: int = 0,
    features: str | Sequence[str] = "paper",
    mask_optional: bool = False,
    min_stellar_mass: float = 0,
    max_haloes: int = 200_000,
    epochs: int = 70,
    donors: int = 4096,
    **options: Unpack[RunOptions],
) -> Path:
    """Train a model on one or more halo stores that have galaxies, and save it as `out`.

    Parameters
    ----------
    seed
        Decides the splits, the sample, the first weights and the order of batches.
    features
        "paper" or "all", as far as every store has them, or a list of names.
    mask_optional
        Hide features at random, so that the model needs only the subhalo's mass history.
    min_stellar_mass
        The paper's cut on surviving stellar mass (1e9 Msun there); none by default.
    max_haloes
        Larger stores are sampled down to about this many, keeping the rare massive haloes.
    donors
        The most training galaxies that the model keeps as donors, per mass bin and type.
    """
    runner, path = Runner(**options), as_path(out)
    chosen = features if isinstance(features, str) else list(features)
    settings = TrainSettings(
        method,
        int(seed),
        chosen,
        mask_optional,
        min_stellar_mass,
        *map(int, (max_haloes, epochs, donors)),
    )
    several = isinstance(halos, Sequence) and not isinstance(halos, str)
    stores = [Store.open(each, "halos") for each in (halos if several else [halos])]  # type: ignore
    boxes = _check_stores(stores)
    labels, histories = _in_common(stores)
    available = [name for names in labels.values() for name in names]
    inputs = {kind: choose_features(chosen, available, kind) for kind in GALAXY_TYPES}
    recipe = as_json(asdict(settings)) | {"halo_files": signature(store.path for store in stores)}
    if (earlier := existing_card(path)) is not None and not runner.overwrite:
        refuse_changed(path, earlier.provenance["recipe"], recipe)
        load_model(path).verify()
        log.info("%s is already finished.", path)
        return path

    edges = boxes[0].grid.edges
    with runner:
        sample = draw_sample(stores, labels, histories, max_haloes, settings.seed, runner)
    light = observe_block(sample, build_table("popstar", edges), SOLAR_METALLICITY)
    sample |= {"stellar_mass": light["stellar_mass"], "split": split_of(sample, settings.seed)}
    sample = take(sample, sample["stellar_mass"] >= min_stellar_mass)
    by_type = _select(sample, labels, inputs)
    complete = _completeness(sample, boxes)
    del sample

    learn = Learner(
        labels, edges, settings.seed, settings.epochs, settings.donors, mask_optional, runner
    )
    learned = {kind: learn(kind, galaxies, inputs[kind]) for kind, galaxies in by_type.items()}
    card = _card(settings, boxes, histories, {k: inputs[k] for k in learned}, complete, learned)
    card.provenance.update(recipe=recipe, stores=[store.path.name for store in stores])
    save_model(path, card, {kind: each.predictor for kind, each in learned.items()})
    _report(path, card)
    return path


def _check_stores(stores: list[Store]) -> list[Description]:
    if not stores:
        raise GalscaleError("No halo store was given to train on.")
    boxes = [describe_store(store) for store in stores]
    for store, box in zip(stores, boxes, strict=True):
        if "sfr_history" not in store.shapes:
            raise GalscaleError(
                f"{store.path} has no galaxies to train on. Ingest a source that has sfr_history, "
                "or make a synthetic box with `galscale synth`."
            )
        if not box.grid.matches(boxes[0].grid):
            raise GalscaleError(
                f"{store.path} has another time grid than {stores[0].path}: {box.grid}, against "
                f"{boxes[0].grid}. Train on stores that share one."
            )
        if box.circular_velocity != boxes[0].circular_velocity:
            raise GalscaleError(
                f"{store.path} and {stores[0].path} were ingested with different values of "
                "--circular-velocity. Ingest both with the same."
            )
    return boxes


def _in_common(stores: list[Store]) -> tuple[Labels, list[str]]:
    """The features and histories that every store has."""
    each = [feature_labels(store) for store in stores]
    labels = {
        cube: [name for name in FEATURES if all(name in stored[cube] for stored in each)]
        for cube in each[0]
    }
    return labels, [name for name in HISTORIES if all(name in store.shapes for store in stores)]


def _select(sample: Columns, labels: Labels, inputs: dict[str, list[str]]) -> dict[str, Columns]:
    """The galaxies of each type that the paper's cuts keep, for types that have enough."""
    by_type = {}
    for kind in GALAXY_TYPES:
        members = np.flatnonzero(sample["is_central"] == (kind == "central"))
        kept = sample["light_at_infall"][members]
        for name in {"host_beta", "subhalo_beta"}.intersection(inputs[kind]):
            kept &= typical_beta(sample["static"][members, labels["static"].index(name)])
        galaxies = take(sample, members[kept])
        with_stars = galaxies["split"][galaxies["stellar_mass"] > 0]
        if (with_stars == TRAINING).sum() >= _FEWEST_GALAXIES and VALIDATION in with_stars:
            by_type[kind] = galaxies
            log.info(
                f"{kept.sum():,} {kind}s, without {(~kept).sum():,} outliers in β or at infall."
            )
        else:
            log.warning(f"{kept.sum():,} {kind}s are too few to train on: the model has none.")
    if not by_type:
        raise GalscaleError(
            f"There are too few galaxies to train on: a type needs {_FEWEST_GALAXIES} with stars "
            "in the training split, which is 60% of the hosts, and should have thousands."
        )
    return by_type


def _completeness(sample: Columns, boxes: list[Description]) -> float:
    """The lowest peak mass at which some store is complete in both galaxy types."""
    limits = []
    seen = sample["split"] != TEST
    for number in np.unique(sample["store"][seen]):
        box, rows = boxes[number], seen & (sample["store"] == number)
        peak, stars, central = (
            sample[n][rows] for n in ("peak_mass", "stellar_mass", "is_central")
        )
        # A set that starts well above the store's cut was selected, or resolved, higher up.
        floor = box.min_mass if peak.min() < 1.25 * box.min_mass else float(peak.min())
        limits.append(
            max(floor, *(completeness_mass(peak[m], stars[m]) for m in (central, ~central)))
        )
    return min(limits)


def _card(
    settings: TrainSettings,
    boxes: list[Description],
    histories: list[str],
    features: dict[str, list[str]],
    complete: float,
    learned: dict[str, Learned],
) -> Card:
    used = [name for name in FEATURES if any(name in names for names in features.values())]
    environment = any(FEATURES[name].group == "environment" for name in used)
    cuts = [box.tracer_mass for box in boxes if box.tracer_mass is not None]
    optional = [name for name in used if FEATURES[name].group != REQUIRED_GROUP]
    provenance: dict[str, Any] = {
        "version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "source_formats": [box.source_format for box in boxes],
    }
    return Card(
        method=settings.method,
        grid=boxes[0].grid,
        histories=histories,
        features=features,
        optional_features=optional if settings.mask_optional else [],
        synthetic=any(box.synthetic for box in boxes),
        seed=settings.seed,
        completeness_mass=complete,
        tracer_mass_range=[min(cuts), max(cuts)] if environment else None,
        circular_velocity=boxes[0].circular_velocity,
        mass_definitions=sorted({box.mass_definition for box in boxes}),
        satellite_definitions=sorted({box.satellite_definition for box in boxes}),
        imputed_fractions={kind: each.imputed for kind, each in learned.items()},
        provenance=provenance | {kind: each.record for kind, each in learned.items()},
    )


def _report(path: Path, card: Card) -> None:
    for kind in card.features:
        if (error := card.provenance[kind]["test_median_mass_error"]) is not None:
            log.info(f"Held-out {kind}s: median |Δ log M*| = {error:.3f} dex before corrections.")
    log.info(
        f"The training set is complete above a peak mass of {card.completeness_mass:.3g} Msun."
    )
    log.info("Wrote %s%s.", path, ", a model trained on synthetic data" if card.synthetic else "")
