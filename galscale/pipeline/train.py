"""`train`: halo stores with galaxies become a model folder."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from galscale.columns import Columns, take
from galscale.engine.files import PathLike, as_json, as_path, digest
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.store import Store
from galscale.errors import GalscaleError, check_choice, check_mass
from galscale.model.card import Card, split_of
from galscale.model.checkpoint import Checkpoint
from galscale.model.inputs import choose_features, optional_features
from galscale.pipeline.census import take_census
from galscale.pipeline.cuts import completeness, known_features, select_galaxies
from galscale.pipeline.generative_learning import learn_generative
from galscale.pipeline.learning import Learned, Learner
from galscale.pipeline.matching import Match
from galscale.pipeline.model_output import ModelOutput
from galscale.pipeline.resolution_file import load_corrections
from galscale.pipeline.sampling import Corrections, draw_sample
from galscale.pipeline.survey import training_profiles
from galscale.pipeline.training_plan import training_plan
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import FEATURES, GALAXY_TYPES, METHODS
from galscale.version import __version__

log = logging.getLogger("galscale")

_CENSUS = "census."
_DONORS = 4096

ToCorrect = Mapping[Any, PathLike] | Sequence[tuple[PathLike, PathLike]]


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
    """0 for a generative model."""

    def __post_init__(self) -> None:
        check_choice("--method", self.method, METHODS)
        check_mass("--min-stellar-mass", self.min_stellar_mass)
        for name in ("max_haloes", "epochs", *["donors"] * (self.method == "paper")):
            if (value := getattr(self, name)) < 1:
                raise GalscaleError(f"--{name.replace('_', '-')} is {value}; expected 1 or more.")


def train(
    halos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    method: str = "generative",
    seed: int = 0,
    features: str | Sequence[str] = "paper",
    mask_optional: bool = False,
    correct: ToCorrect = (),
    match: PathLike | None = None,
    min_stellar_mass: float = 0,
    max_haloes: int = 200_000,
    epochs: int = 70,
    donors: int | None = None,
    **options: Unpack[RunOptions],
) -> Path:
    """Train a model on one or more halo stores that have galaxies, and save it as `out`.

    An interrupted run goes on from its last epoch when it is called again.

    Parameters
    ----------
    method
        "generative" learns the distribution of the histories, and "paper" the papers' smooth
        histories and Fourier corrections.
    seed
        Decides the splits, the sample, the first weights and the order of batches.
    features
        "paper": those of the paper's inputs that every store has and other boxes can have too.
        "paper-full": exactly the paper's, with the cosmic web. Or "all", or a list of names.
    mask_optional
        Hide features at random, so that the model needs only the subhalo's mass history.
    correct
        For each store whose resolution is to be corrected, the file from `resolution`.
    match
        The halo store that the model is meant for. The training haloes are degraded to its
        resolution and snapshots, and only the features that it has too are kept.
    min_stellar_mass
        The paper's cut on surviving stellar mass (1e9 Msun there); none by default.
    max_haloes
        Larger stores are sampled down to about this many, keeping the rare massive haloes.
    donors
        The most training galaxies that the paper's method keeps as donors, per mass bin and type;
        4096 by default.
    """
    runner, path = Runner(**options), as_path(out)
    if donors is None:
        donors = _DONORS if method == "paper" else 0
    elif method != "paper":
        raise GalscaleError("--donors is for the Fourier corrections of --method paper.")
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
    data = TrainingSet.of(stores)
    matched = None if match is None else Match.between(data, match)
    inputs = {kind: _inputs(kind, settings, data, matched) for kind in GALAXY_TYPES}
    corrections, records = _corrections(correct, data)
    recipe = asdict(settings) | {
        "halo_files": [store.digest for store in stores],
        "correction_files": digest(records) if records else None,
        "match_files": digest(matched.record()) if matched else None,
    }
    output = ModelOutput(path, as_json(recipe), runner.overwrite)
    if runner.dry_run:
        if output.finished:
            log.info("%s is already finished.", path)
        else:
            runner.show(training_plan(data, method, max_haloes, epochs, donors, runner.block_size))
        return path

    with output.held():
        if output.finished:
            log.info("%s is already finished.", path)
            return path
        if matched:
            matched.report(data)
        sample, counts = _sample(
            data, corrections, settings, runner, output.checkpoint("sample"), matched
        )
        by_type = select_galaxies(sample, data.labels, inputs)
        complete = completeness(sample, data, matched.resolution_limit if matched else 0)
        del sample
        inputs = {k: known_features(k, each, data.labels, inputs[k]) for k, each in by_type.items()}
        learn = Learner(
            labels=data.labels,
            grid=data.boxes[0].grid,
            seed=settings.seed,
            epochs=settings.epochs,
            donors=settings.donors,
            optional=optional_features(inputs) if mask_optional else [],
            checkpoint=output.checkpoint,
            runner=runner,
        )
        if method == "paper":
            learned = {k: learn(k, each, inputs[k], bool(matched)) for k, each in by_type.items()}
        else:
            learned = learn_generative(learn, by_type, inputs)
        card = _card(settings, data, inputs, learn.optional, complete, learned, records)
        card = replace(card, matched=matched.record() if matched else None)
        parts = {kind: each.part for kind, each in learned.items()}
        output.save(card, parts, training_profiles(data, by_type, counts, card, parts))
    _report(path, card)
    return path


def _inputs(
    kind: str, settings: TrainSettings, data: TrainingSet, match: Match | None
) -> list[str]:
    dropped = match.dropped_features if match else {}
    # "paper" finds stand-ins for what is lacking; a list must be of what the stores have.
    offered = [n for n in data.features if n not in dropped or settings.features != "paper"]
    chosen = choose_features(settings.features, offered, kind, data.foreign, settings.mask_optional)
    if not (shared := [name for name in chosen if name not in dropped]):
        raise GalscaleError(
            f"--match leaves {kind}s none of {', '.join(chosen)}, as {dropped[chosen[0]]}. "
            "Add to --features one that both have."
        )
    return shared


def _corrections(correct: ToCorrect, data: TrainingSet) -> tuple[Corrections, list[dict[str, Any]]]:
    """Those of each store that has any, and what the model is to record of them."""
    digests, files = [store.digest for store in data.stores], {}
    for location, file in correct.items() if isinstance(correct, Mapping) else correct:
        store = Store.open(location, "halos")
        if store.digest not in digests or digests.index(store.digest) in files:
            raise GalscaleError(
                f"--correct names {store}; expected one of the stores to train on, each at most "
                f"once: {', '.join(map(str, data.stores))}."
            )
        files[digests.index(store.digest)] = file
    corrections, records = {}, []
    for number, file in sorted(files.items()):
        corrections[number], content = load_corrections(file, data, number)
        records.append({"store": data.stores[number].name, "store_number": number} | content)
    return corrections, records


def _sample(
    data: TrainingSet,
    corrections: Corrections,
    settings: TrainSettings,
    runner: Runner,
    checkpoint: Checkpoint,
    match: Match | None,
) -> tuple[Columns, Columns]:
    """The haloes to learn from, and the stores' censuses, stacked."""
    if (sample := checkpoint.read()) is None:
        # Nothing later needs the cluster: it is let go here, and a resumed run asks for none.
        with runner:
            limit, seed = settings.max_haloes, settings.seed
            sample = draw_sample(data, corrections, limit, seed, runner, match)
            each = [take_census(store, runner) for store in data.stores]
        sample |= {_CENSUS + name: np.stack([one[name] for one in each]) for name in each[0]}
        checkpoint.write(sample)
    counts = {n.removeprefix(_CENSUS): sample.pop(n) for n in list(sample) if n.startswith(_CENSUS)}
    sample["split"] = split_of(sample, settings.seed)
    heavy = sample["stellar_mass"] >= settings.min_stellar_mass
    return (sample if heavy.all() else take(sample, heavy)), counts


def _card(
    settings: TrainSettings,
    data: TrainingSet,
    features: dict[str, list[str]],
    optional: list[str],
    complete: float,
    learned: dict[str, Learned],
    corrections: list[dict[str, Any]],
) -> Card:
    boxes, used = data.boxes, {name for names in features.values() for name in names}
    environment = any(FEATURES[name].group == "environment" for name in used - set(data.foreign))
    cuts = [box.tracer_mass for box in boxes if box.tracer_mass is not None]
    provenance: dict[str, Any] = {
        "version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "source_formats": [box.source_format for box in boxes],
        "stores": [store.name for store in data.stores],
    }
    return Card(
        method=settings.method,
        grid=boxes[0].grid,
        histories=data.histories,
        features=features,
        optional_features=optional,
        synthetic=any(box.synthetic for box in boxes)
        or any(each.get("synthetic") for each in corrections),
        seed=settings.seed,
        completeness_mass=complete,
        tracer_mass_range=[min(cuts), max(cuts)] if environment else None,
        circular_velocity=boxes[0].circular_velocity,
        mass_definitions=sorted({box.mass_definition for box in boxes}),
        satellite_definitions=sorted({box.satellite_definition for box in boxes}),
        imputed_fractions={kind: each.imputed for kind, each in learned.items()},
        provenance=provenance | {kind: each.record for kind, each in learned.items()},
        foreign_features=[name for name in data.foreign if name in used],
        resolution_corrections=corrections,
    )


def _report(path: Path, card: Card) -> None:
    of = "for the median of the draws" if card.is_generative else "before corrections"
    for kind in card.features:
        if (error := card.provenance[kind]["test_median_mass_error"]) is not None:
            log.info(f"Held-out {kind}s: median |Δ log M*| = {error:.3f} dex {of}.")
    log.info(
        f"The training set is complete above a peak mass of {card.completeness_mass:.3g} Msun."
    )
    if card.foreign_features:
        log.warning(
            "The model takes %s as the papers' authors measured them, so it paints no other box.",
            ", ".join(card.foreign_features),
        )
    log.info("Wrote %s%s.", path, ", a model trained on synthetic data" if card.synthetic else "")
