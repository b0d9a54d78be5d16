"""The reports. Their limits count the reading and any painting, and not the figures."""

from functools import partial

from benchmarks.speed.features.models import PAINTED, TRAINING_WAYS, work_per_halo
from benchmarks.speed.inputs import EPOCHS, bytes_of, length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import Job, Row
from galscale.schema import HISTORIES

# Figures take seconds, however few the galaxies.
_WAYS = {"small": ["command"], "large": ["python", "cluster"]}


def report(command, method, inputs, size, ways=_WAYS, **options):
    halos, out = inputs.halos("medium" if size == "large" else size), inputs.scratch / "report"
    count, name = length(halos), f"`{command}{' --quick' * ('quick' in options)}`"
    if method:
        options["model"] = inputs.model(method)
    painted = count * work_per_halo(options["model"]) if command == "evaluate" else 0
    work = Work(painted, read=bytes_of(halos, (*PAINTED, *HISTORIES)))
    job = Job(command, [halos], options | {"out": out}, out)
    return job.time(Row(name, f"{count:,} haloes", count, work), ways[size])


FEATURES = {
    "evaluate": partial(report, "evaluate", "generative", split="all"),
    "phases": partial(report, "phases", None),
    "transfer": partial(report, "transfer", "generative"),
    "importance": partial(report, "importance", "paper", quick=True, runs=2, max_haloes=10_000),
    "ablate": partial(
        report, "ablate", "paper", ways=TRAINING_WAYS, runs=2, epochs=EPOCHS, max_haloes=10_000
    ),
}
