"""Running one trial per task, on the cluster, each resumable by epoch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galscale.analysis.importance.estimates import totals
from galscale.analysis.importance.networks import Attempt
from galscale.analysis.importance.scratch import Checkpoints
from galscale.analysis.importance.study import Study, held_out, of_kinds
from galscale.analysis.importance.trial import AS_TRAINED, Trial
from galscale.columns import Columns
from galscale.engine.passes import Runner
from galscale.errors import Damaged, GalscaleError

_GALAXIES = "galaxies"

Measure = Callable[[Columns, Columns, np.ndarray], Columns]
"""A small summary, from a network's estimates, the true `totals` and the log halo masses."""


@dataclass(frozen=True)
class Outcome:
    """Of one galaxy type."""

    galaxies: Columns
    """Those that were held out."""
    variants: dict[str, dict[int, Columns]]
    """What was measured of each run, by its number."""
    diverged: list[str]


@dataclass(frozen=True)
class _Try:
    study: Study
    checkpoints: Checkpoints
    measure: Measure

    def __call__(self, trial: Trial) -> tuple[Trial, Columns]:
        # A task that is sent again, after its worker died, may have finished.
        if (measured := self.checkpoints(trial.key).read()) is None:
            measured = self._measured(trial)
            self.checkpoints(trial.key).write(measured)
        for epoch in self.checkpoints.folder.glob(f"{trial.key}-*.npz"):
            epoch.unlink(missing_ok=True)
        return trial, measured

    def _measured(self, trial: Trial) -> Columns:
        """As "type:name"."""
        if (sample := self.checkpoints(_GALAXIES).read()) is None:
            raise Damaged("The run's sample is damaged or gone. Run the same command again.")
        galaxies, measured = of_kinds(sample, [each.kind for each in trial.types]), Columns()
        del sample
        attempt = Attempt(
            self.study, trial, galaxies, lambda name: self.checkpoints(f"{trial.key}-{name}")
        )
        for kind, estimated in attempt().items():
            tested = held_out(galaxies[kind])
            found = self.measure(estimated, totals(tested, self.study.edges), tested["log_mass"])
            measured |= {f"{kind}:{name}": values for name, values in found.items()}
        return measured


def run_trials(
    study: Study, trials: list[Trial], measure: Measure, checkpoints: Checkpoints, runner: Runner
) -> dict[str, Outcome]:
    """Do those that are not done, for the galaxy types that have enough galaxies."""
    shown = {each.kind for trial in trials for each in trial.types}
    scored = list(dict.fromkeys(kind for trial in trials for kind in trial.scored))
    retrained = any(trial.network != AS_TRAINED for trial in trials)
    with runner:
        if (galaxies := checkpoints(_GALAXIES).read()) is None:
            galaxies = study.draw(scored, shown, runner)
            checkpoints(_GALAXIES).write(galaxies if retrained else held_out(galaxies))
        outcomes = {k: Outcome(g, {}, []) for k, g in of_kinds(held_out(galaxies), scored).items()}
        del galaxies
        possible = [trial for trial in trials if outcomes.keys() & trial.scored]
        done = {trial: checkpoints(trial.key).read() for trial in possible}
        missing = [trial for trial, measured in done.items() if measured is None]
        done.update(runner.map("runs", _Try(study, checkpoints, measure), missing, long=True))

    for trial, measured in done.items():
        for kind in outcomes.keys() & trial.scored:
            runs, prefix = outcomes[kind].variants.setdefault(trial.variant, {}), f"{kind}:"
            if measured:
                own = [name for name in measured if name.startswith(prefix)]
                runs[trial.run] = {name.removeprefix(prefix): measured[name] for name in own}
            else:
                outcomes[kind].diverged.append(f"{trial.variant}, run {trial.run}")
    for kind, outcome in outcomes.items():
        for variant, runs in outcome.variants.items():
            if outcome.diverged and len(runs) < 2:
                raise GalscaleError(
                    f"The {kind}s' network diverged in {study.runs - len(runs)} of {study.runs} "
                    f"runs of {variant}. Try another --seed, with --overwrite."
                )
    return outcomes
