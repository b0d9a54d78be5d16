"""`importance`: the shuffle groups of Chittenden & Tojeiro (2023, §6)."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from galscale.analysis.importance.conduct import Experiment, conduct
from galscale.analysis.importance.divergence import measure_relations
from galscale.analysis.importance.groups import UNSHUFFLED, Group, GroupRequest, choose_groups
from galscale.analysis.importance.shuffling_report import describe_shuffles
from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import AS_TRAINED, FULL, GENERATIVE, Shown, Trial
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner, RunOptions
from galscale.errors import GalscaleError
from galscale.pipeline.compatibility import check_fit


def importance(
    halos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: PathLike,
    groups: GroupRequest = "paper",
    quick: bool = False,
    runs: int = 10,
    seed: int = 0,
    epochs: int | None = None,
    max_haloes: int | None = None,
    **options: Unpack[RunOptions],
) -> Path:
    """Report how the galaxies change when a group of a model's features is replaced by noise.

    The networks are those of the model's own method. Each run is a task. An interrupted call goes
    on from each one's last epoch.

    Parameters
    ----------
    halos
        Stores with galaxies: usually those that the model was trained on.
    groups
        "paper": the groups of its Table 1, and its subgroups. "table": only the groups. Or some
        of their names, single features, "NAME=FEATURE,FEATURE", or a mapping to lists of features.
    quick
        Replace the features in the model as it is, and train nothing.
    runs
        For each group, and for the unshuffled features.
    seed
        Decides the noise, the first weights and the order of batches. The splits are the model's.
    epochs, max_haloes
        As for `train`; the model's by default.
    """
    runner = Runner(**options)
    if quick and epochs is not None:
        raise GalscaleError(f"--epochs is {epochs}, but --quick trains nothing. Leave one out.")
    study = Study.of(halos, model, runs, seed, epochs, max_haloes)
    _check_features(study, quick)
    chosen = choose_groups(groups, study.inputs)
    listed = {kind: {g.name: g.features for g in members} for kind, members in chosen.items()}
    experiment = Experiment(
        "importance",
        "Feature importance" + ", without retraining" * bool(quick),
        study.recipe | {"quick": bool(quick), "groups": listed},
        list(_trials(study, chosen, quick)),
        measure_relations,
        partial(describe_shuffles, study, chosen, quick),
    )
    return conduct(experiment, study, out, runner)


def _trials(study: Study, chosen: dict[str, list[Group]], quick: bool) -> Iterator[Trial]:
    generative, inputs = study.model.card.is_generative, study.inputs
    network = AS_TRAINED if quick else GENERATIVE if generative else FULL
    noisy = {kind: {UNSHUFFLED: ()} | {g.name: g.features for g in chosen[kind]} for kind in chosen}
    # The types share the generative networks, so one training serves both.
    for kinds in [list(inputs)] if network == GENERATIVE else [[kind] for kind in chosen]:
        variants = {kind: noisy.get(kind, {}) for kind in kinds}
        for name in dict.fromkeys(name for each in variants.values() for name in each):
            types = tuple(
                Shown(kind, tuple(inputs[kind]), each.get(name, ()), scored=name in each)
                for kind, each in variants.items()
            )
            runs = 1 if quick and name == UNSHUFFLED else study.runs
            yield from (Trial(name, run, network, types) for run in range(runs))


def _check_features(study: Study, quick: bool) -> None:
    """A network that is trained afresh needs only the features; the model's must fit as well."""
    data = study.data
    if lacking := [n for n in study.model.card.required_features if n not in data.features]:
        raise GalscaleError(
            f"The haloes lack features that the model requires: {', '.join(lacking)}. Give the "
            "stores that it was trained on, or train a model on these."
        )
    for store, box in zip(data.stores, data.boxes, strict=True) if quick else ():
        check_fit(study.model, box, data.labels, str(store))
