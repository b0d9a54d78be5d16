"""What `importance` and `ablate` both do, from the checks of the folder to the finished report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from galscale.analysis.importance.costs import trials_plan
from galscale.analysis.importance.running import Measure, Outcome, run_trials
from galscale.analysis.importance.scratch import Scratch
from galscale.analysis.importance.study import Study
from galscale.analysis.importance.trial import Trial
from galscale.analysis.report import Report
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner


@dataclass(frozen=True)
class Experiment:
    command: str
    title: str
    recipe: dict[str, Any]
    trials: list[Trial]
    measure: Measure
    describe: Callable[[Report, dict[str, Outcome]], None]


def conduct(experiment: Experiment, study: Study, out: PathLike, runner: Runner) -> Path:
    report = Report(
        experiment.command,
        experiment.title,
        out,
        recipe=experiment.recipe,
        synthetic=study.synthetic,
        overwrite=runner.overwrite,
    )
    scratch = Scratch(report, experiment.recipe, runner.overwrite)
    if runner.dry_run:
        if not report.finished:
            runner.show(trials_plan(study, experiment.trials, runner))
    elif report.finished:
        scratch.tidy()
    else:
        with scratch.held() as checkpoints:
            outcomes = run_trials(study, experiment.trials, experiment.measure, checkpoints, runner)
            with report:
                for kind, outcome in outcomes.items():
                    if diverged := "; ".join(outcome.diverged):
                        report.notice(f"Runs that diverged for {kind}s are left out: {diverged}.")
                experiment.describe(report, outcomes)
    return report.path
