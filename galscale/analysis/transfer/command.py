"""The command: survey the box, compare it with the training haloes, and write the report."""

import logging
from collections.abc import Sequence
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
from galscale.errors import GalscaleError
from galscale.model.folder import load_model
from galscale.model.reference import Profile
from galscale.pipeline.description import describe_store, feature_labels
from galscale.pipeline.survey import about, profile, survey
from galscale.schema import GALAXY_TYPES

log = logging.getLogger("galscale")

_SECONDS_PER_HALO, _SECONDS_TO_DRAW = 1e-5, 10
_PROCESS_BYTES, _BYTES_PER_HALO = 3e8, 4e3


def transfer(
    halos: PathLike,
    *,
    model: PathLike,
    out: PathLike,
    reference: PathLike | Sequence[PathLike] = (),
    **options: Unpack[RunOptions],
) -> Path:
    """Report how the store `halos` differs from a model's training haloes, in the folder `out`.

    The store needs no galaxies, and may be one that `paint` refuses.

    Parameters
    ----------
    model
        A model folder, or "starter".
    reference
        The halo stores that the model was trained on, in place of its own summary of them.
    """
    runner, store, trained = Runner(**options), Store.open(halos, "halos"), load_model(model)
    several = isinstance(reference, Sequence) and not isinstance(reference, str)
    others = [Store.open(each, "halos") for each in (reference if several else [reference])]  # type: ignore
    trained.verify()
    profiles = [] if others else trained.profiles()
    if not others and not profiles:
        raise GalscaleError(
            f"The model {trained.name} keeps no summary of its training haloes. Give the halo "
            "stores that it was trained on with --reference, or train it again."
        )
    for other in others:
        if not (grid := describe_store(other).grid).matches(trained.card.grid):
            raise GalscaleError(
                f"--reference names {other}, which has {grid}; expected the model's "
                f"{trained.card.grid}. Give the stores that the model was trained on."
            )
    box, labels = describe_store(store), feature_labels(store)
    recipe = {
        "halo_files": store.digest,
        "model_files": trained.digest,
        "reference_files": [other.digest for other in others],
    }
    synthetic = trained.card.synthetic or any(describe_store(s).synthetic for s in (store, *others))
    title = "Does the model fit the box?"
    report = Report(
        "transfer", title, out, recipe=recipe, synthetic=synthetic, overwrite=runner.overwrite
    )
    if report.finished:
        return report.path
    if runner.dry_run:
        runner.show(_plan([store, *others], runner.block_size))
        return report.path

    with runner:
        census, sample = survey(store, trained, runner)
        profiles += [profile(other, trained, runner) for other in others]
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
        page.trust(report, verdicts, comparison)
        page.differences(report, differences(box, labels, ours, profiles, trained.card))
        page.features(report, comparison, list(verdicts), trained.card.grid)
        page.satellites(report, lost_satellites(ours, profiles, trained.card.completeness_mass))
    return report.path


def _plan(stores: list[Store], block_size: int) -> Plan:
    counts = [len(store) for store in stores]
    return Plan(
        bytes=2e6,
        files=12,
        scratch_bytes=0,
        worker_memory=_PROCESS_BYTES + _BYTES_PER_HALO * min(block_size, max(counts)),
        core_seconds=_SECONDS_PER_HALO * sum(counts) + _SECONDS_TO_DRAW,
        subject=f"a report on {counts[0]:,} haloes",
    )
