"""The rule for the range of peak mass in which a model's galaxies can be trusted."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from galscale.analysis.transfer.shifts import LOG_EDGES, Comparison
from galscale.model.reference import FEWEST

TOLERANCES = {"log_formed_mass": 0.05, "age": 0.3}
"""In dex and Gyr."""
SIGMAS = 3

PASSED, UNDECIDED = "passed", "undecided"
_UNTRAINED, _INCOMPLETE = "too few training haloes", "below the completeness mass"
_FAILURES = {"log_formed_mass": "stellar mass has shifted", "age": "age has shifted"}

RULE = (
    "These galaxies are compared with those that the training haloes of the same type and peak "
    "mass get in the same way. A mass bin fails if the median "
    f"stellar mass moves by over {TOLERANCES['log_formed_mass']} dex or the median age by over "
    f"{TOLERANCES['age']} Gyr, and by over {SIGMAS} standard errors; or if it had under {FEWEST} "
    "training haloes. It passes if both are within those tolerances, and is otherwise undecided, "
    "mostly for want of haloes. The trusted range is the longest run of bins with no failure, from "
    "its first bin that passes to its last."
)


@dataclass(frozen=True)
class Verdict:
    """On one galaxy type."""

    bins: dict[int, str]
    """Of each mass bin from the box's first to its last: `PASSED`, or why not."""
    trusted: tuple[float, float] | None
    """Peak masses, in Msun."""
    share: float
    """Of the box's haloes of this type, in the bins of that range."""


def judge(comparison: Comparison, kind: int, completeness_mass: float) -> Verdict:
    haloes = comparison.box.arrays["haloes"][kind]
    outcomes = {name: comparison.outcome(name, kind) for name in TOLERANCES}

    def status(number: int) -> str:
        if 10 ** LOG_EDGES[number + 1] <= completeness_mass:
            return _INCOMPLETE
        if not comparison.training["count"][kind, number]:
            return _UNTRAINED
        for name, (shift, error) in outcomes.items():
            if abs(shift[number]) > max(TOLERANCES[name], SIGMAS * error[number]):
                return _FAILURES[name]
        sizes = [abs(shift[number]) / TOLERANCES[name] for name, (shift, _) in outcomes.items()]
        return PASSED if all(size <= 1 for size in sizes) else UNDECIDED

    first, last = np.flatnonzero(haloes)[[0, -1]].tolist()
    bins = {number: status(number) for number in range(first, last + 1)}
    runs = []
    for _, run in groupby(bins, key=lambda number: bins[number] in (PASSED, UNDECIDED)):
        numbers = list(run)
        if passed := [number for number in numbers if bins[number] == PASSED]:
            runs.append((passed[0], passed[-1] + 1))
    if not runs:
        return Verdict(bins, None, 0.0)
    start, stop = max(runs, key=lambda run: (run[1] - run[0], run[0]))
    low = max(10 ** LOG_EDGES[start], completeness_mass, comparison.box.about["min_mass"])
    share = haloes[start:stop].sum() / haloes.sum()
    return Verdict(bins, (float(low), float(10 ** LOG_EDGES[stop])), float(share))
