"""What the trials would cost, for a dry run. The times are rough."""

from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import (
    AS_TRAINED,
    DENSE,
    FULL,
    GENERATIVE,
    SEMI_RECURRENT,
    Trial,
)
from galscale.engine.passes import Runner
from galscale.engine.plan import Plan
from galscale.schema import GALAXY_TYPES

_TRAINING_SHARE = 0.6
# For a halo: in one epoch, or once if nothing is trained.
_SECONDS = {AS_TRAINED: 1e-5, FULL: 2e-4, DENSE: 1.5e-5, SEMI_RECURRENT: 4e-5, GENERATIVE: 1e-4}
_SECONDS_TO_START, _SECONDS_TO_COMPILE, _SECONDS_PER_EPOCH = 6, 8, 0.1
_PROCESS_BYTES, _TENSORFLOW_BYTES, _SAMPLE_COPIES = 3e8, 9e8, 4
_STATE_BYTES, _RESULT_BYTES, _REPORT_BYTES, _REPORT_FILES = 1.5e6, 2e4, 4e6, 15


def trials_plan(study: Study, trials: list[Trial], runner: Runner) -> Plan:
    """If no network stops early, and all the haloes are of the type that costs most."""
    labels, bins = study.data.labels, len(study.edges) - 1
    count = min(study.max_haloes, sum(map(len, study.data.stores)))
    row_bytes = 4 * (
        bins * (len(labels["temporal"]) + len(study.histories)) + len(labels["static"])
    )
    trained = [trial for trial in trials if trial.network != AS_TRAINED]
    passes = _TRAINING_SHARE * study.epochs if trained else 1
    per_halo = max(
        sum(_SECONDS[t.network] for t in trials for each in t.types if each.kind == kind)
        for kind in GALAXY_TYPES
    )
    workers = min(runner.cluster.cores() or 1, len(trained))
    builds = len({(trial.types[0].kind, trial.network) for trial in trained})
    starting = workers * (_SECONDS_TO_START + builds * _SECONDS_TO_COMPILE)
    work = f"{len(trained):,} trainings" if trained else f"{len(trials):,} predictions"
    return Plan(
        bytes=_REPORT_BYTES,
        files=_REPORT_FILES,
        scratch_bytes=count * row_bytes + workers * _STATE_BYTES + len(trials) * _RESULT_BYTES,
        worker_memory=_PROCESS_BYTES
        + _TENSORFLOW_BYTES * bool(trained)
        + _SAMPLE_COPIES * count * row_bytes,
        core_seconds=count * passes * per_halo
        + len(trained) * study.epochs * _SECONDS_PER_EPOCH
        + starting,
        subject=f"a report from {work} on {count:,} haloes, each a task",
    )
