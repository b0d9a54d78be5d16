"""`ablate`: the reduced dense and semi-recurrent networks (Chittenden & Tojeiro 2023, §4.4)."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from galscale.analysis.importance.ablation_report import describe_ablation, measure_means
from galscale.analysis.importance.conduct import Experiment, conduct
from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import DENSE, SEMI_RECURRENT, Shown, Trial
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner, RunOptions
from galscale.errors import GalscaleError

_HOST = ("host_accretion_rate", "start_time", "log_host_mass", "log_max_host_rate")
_SUBHALO = ("subhalo_accretion_rate", "start_time", "log_subhalo_mass", "log_max_subhalo_rate")
_CHOICES = {"central": (_HOST, _SUBHALO), "satellite": (_SUBHALO,)}


def ablate(
    halos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: PathLike,
    runs: int = 10,
    seed: int = 0,
    epochs: int | None = None,
    max_haloes: int | None = None,
    **options: Unpack[RunOptions],
) -> Path:
    """Report how a dense and a semi-recurrent network differ on the same four features.

    Both are the paper's. The model, of either method, gives only the galaxy types, the splits and
    the cuts. The rest is as for `importance`.
    """
    runner, study = Runner(**options), Study.of(halos, model, runs, seed, epochs, max_haloes)
    inputs = {kind: _inputs(kind, study.data.features) for kind in study.model.card.features}
    trials = [
        Trial(network, run, network, (Shown(kind, features),))
        for kind, features in inputs.items()
        for network in (DENSE, SEMI_RECURRENT)
        for run in range(study.runs)
    ]
    describe = partial(describe_ablation, study, inputs)
    title = "Dense against semi-recurrent networks"
    experiment = Experiment("ablate", title, study.recipe, trials, measure_means, describe)
    return conduct(experiment, study, out, runner)


def _inputs(kind: str, stored: list[str]) -> tuple[str, ...]:
    for features in _CHOICES[kind]:
        if not (lacking := [name for name in features if name not in stored]):
            return features
    raise GalscaleError(
        f"The haloes lack {', '.join(lacking)}, which the {kind}s' reduced networks take. Give "
        "stores with all the features that `ingest` wrote."
    )
