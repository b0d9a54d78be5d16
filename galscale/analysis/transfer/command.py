"""The command: survey the box, compare it with the training haloes, and write the report."""

import logging
from pathlib import Path
from typing import Unpack

from galscale.analysis.report import Report
from galscale.analysis.transfer import page
from galscale.analysis.transfer.differences import differences, refusal
from galscale.analysis.transfer.satellites import lost_satellites
from galscale.analysis.transfer.shifts import Comparison
from galscale.analysis.transfer.trust import judge
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.model.folder import load_model
from galscale.model.reference import Profile
from galscale.pipeline.description import describe_store, feature_labels
from galscale.pipeline.survey import about, survey
from galscale.schema import GALAXY_TYPES

log = logging.getLogger("galscale")

_SECONDS_PER_HALO, _SECONDS_TO_DRAW = 1e-5, 10
_PROCESS_BYTES, _BYTES_PER_HALO = 3e8, 4e3


def transfer(
    halos: PathLike, *, model: PathLike, out: PathLike, **options: Unpack[RunOptions]
) -> Path:
    """Report how the store `halos` differs from a model's training haloes, in the folder `out`.

    The store needs no galaxies, and may be one that `paint` refuses.

    Parameters
    ----------
    model
        A model folder, or "starter" or "starter-paper".
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    trained.verify()
    profiles, box, labels = trained.profiles(), describe_store(store), feature_labels(store)
    recipe = {"halo_files": store.digest, "model_files": trained.digest}
    synthetic = trained.card.synthetic or box.synthetic
    title = "Does the model fit the box?"
    report = Report(
        "transfer", title, out, recipe=recipe, synthetic=synthetic, overwrite=runner.overwrite
    )
    if report.finished:
        return report.path
    if runner.dry_run:
        runner.show(_plan(len(store), runner.block_size))
        return report.path

    with runner:
        census, sample = survey(store, trained, runner)
    ours = Profile.of(about(store), census, sample)
    comparison = Comparison.of(ours, sample, profiles, trained.card)
    verdicts = {
        kind: judge(comparison, number, trained.card.completeness_mass)
        for number, kind in enumerate(GALAXY_TYPES)
        if census["haloes"][number].any()
    }
    with report:
        report.facts({"Box": store, "Haloes": len(store), "Model": trained.name})
        report.metrics["paint_refusal"] = refused = refusal(trained, store, list(verdicts))
        if refused:
            report.notice(f"`paint` would refuse this box. {refused}")
        page.trust(report, verdicts, comparison, trained.card.method)
        page.differences(report, differences(box, labels, ours, profiles, trained.card))
        page.features(report, comparison, list(verdicts), trained.card.grid)
        page.satellites(report, lost_satellites(ours, profiles, trained.card.completeness_mass))
    return report.path


def _plan(count: int, block_size: int) -> Plan:
    return Plan(
        bytes=2e6,
        files=12,
        scratch_bytes=0,
        worker_memory=_PROCESS_BYTES + _BYTES_PER_HALO * min(block_size, count),
        core_seconds=_SECONDS_PER_HALO * count + _SECONDS_TO_DRAW,
        subject=f"a report on {count:,} haloes",
    )
