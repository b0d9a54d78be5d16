"""`phases`: on which timescales do a halo's accretion and its galaxy's histories keep in step?"""

import logging
from pathlib import Path
from typing import Unpack

import numpy as np

from galscale.analysis.phases.coefficients import FEWEST_GALAXIES, mode_numbers
from galscale.analysis.phases.curves import PAIRS, measure_curves
from galscale.analysis.phases.decoupling import COUPLED
from galscale.analysis.phases.groups import GROUPS, LIMITS
from galscale.analysis.phases.page import about_periods, facts_of, in_words, nested, write_page
from galscale.analysis.phases.sample import Sampler, with_accretion
from galscale.analysis.phases.stores import open_stores
from galscale.analysis.report import Report
from galscale.engine.files import PathLike
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.errors import GalscaleError, check_mass
from galscale.schema import GALAXY_TYPES

log = logging.getLogger("galscale")

_FEWEST_SAMPLED, _MOST_SAMPLED = 100, 200_000


def phases(
    halos: PathLike,
    out: PathLike,
    *,
    galaxies: PathLike | None = None,
    min_stellar_mass: float = 0,
    max_galaxies: int = 10_000,
    false_alarm: float = 0.05,
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> Path:
    """Correlate the Fourier phases of accretion, star formation and metallicity, as a report.

    Parameters
    ----------
    galaxies
        A catalogue that was painted from `halos`, to analyse beside any galaxies that those have.
    min_stellar_mass
        The least mass formed that counts, in Msun. Galaxies without stars never do.
    max_galaxies
        Each larger group is sampled down to about this many.
    false_alarm
        The chance that the report marks anything as significant, for independent histories.
    seed
        With the haloes' ids, it decides the sample.
    """
    runner = Runner(**options)
    _check_settings(min_stellar_mass, max_galaxies, false_alarm)
    store, edges, sources = open_stores(halos, galaxies)
    recipe = {
        "halo_files": store.digest,
        "galaxy_files": sources["painted"].digest if "painted" in sources else None,
        "min_stellar_mass": float(min_stellar_mass),
        "max_galaxies": int(max_galaxies),
        "false_alarm": float(false_alarm),
        "seed": int(seed),
    }
    marks = ("synthetic", "model_trained_on_synthetic_data")
    synthetic = any(each.attrs.get(mark) for each in sources.values() for mark in marks)
    report = Report(
        "phases", "Phases", out, recipe=recipe, synthetic=synthetic, overwrite=runner.overwrite
    )
    if report.finished:
        return report.path
    if runner.dry_run:
        runner.show(_plan(store, sources, len(edges) - 1, max_galaxies, runner.block_size))
        return report.path

    # Haloes that `paint` left out are left out of the true galaxies too, so that the two compare.
    cut = sources["painted"].attrs.get("min_mass", 0) if "painted" in sources else 0
    counts, samples = {}, {}
    with runner:
        for name, source in sources.items():
            sampler = Sampler(source, edges, cut, min_stellar_mass, int(seed))
            counts[name], samples[name] = sampler(max_galaxies, runner)
            _check_enough(source, counts[name][:, 0], min_stellar_mass)
        samples = with_accretion(samples, store, edges, runner)
    window = edges[-1] - edges[0]
    if not (curves := measure_curves(samples, window, false_alarm)):
        raise GalscaleError(
            f"The histories of {store} have no phases to compare: they are constant, or all of "
            "one shape. Check sfr_history and subhalo_mass_history."
        )

    modes = mode_numbers(len(edges) - 1)
    with report:
        report.facts({"Haloes": store.path} | facts_of(sources, counts))
        report.paragraph(about_periods(edges))
        write_page(report, curves, window / modes, false_alarm)
        report.metrics = {
            "modes": modes,
            "periods_gyr": window / modes,
            "limits": LIMITS | {"coupled": COUPLED, "min_peak_mass": cut},
            "galaxies": {name: _by_group(each) for name, each in counts.items()},
            "correlations": nested(curves),
        }
    for key, curve in curves.items():
        if (key.group, key.pair, key.coefficient) == ("all", "accretion_sfr", "locking"):
            found = in_words(curve.decoupling)
            log.info(f"Decoupling from accretion, {key.source} {key.kind}s, in Gyr: {found}.")
    return report.path


def _check_settings(min_stellar_mass: float, max_galaxies: int, false_alarm: float) -> None:
    check_mass("--min-stellar-mass", min_stellar_mass)
    if not _FEWEST_SAMPLED <= max_galaxies <= _MOST_SAMPLED:
        raise GalscaleError(
            f"--max-galaxies is {max_galaxies}; expected {_FEWEST_SAMPLED} to {_MOST_SAMPLED:,}."
        )
    if not 0 < false_alarm <= 0.5:
        raise GalscaleError(
            f"--false-alarm is {false_alarm:g}; expected a probability above 0 and up to 0.5, "
            "such as 0.05."
        )


def _check_enough(store: Store, counts: np.ndarray, min_stellar_mass: float) -> None:
    if counts.max() < FEWEST_GALAXIES:
        remedy = "Lower --min-stellar-mass, or use" if min_stellar_mass else "Use"
        raise GalscaleError(
            f"{store} has {counts[0]} centrals and {counts[1]} satellites with enough stars; "
            f"expected {FEWEST_GALAXIES} of one type, and better thousands. {remedy} a larger box."
        )


def _by_group(counts: np.ndarray) -> dict[str, dict[str, int]]:
    rows = zip(GALAXY_TYPES, counts, strict=True)
    return {kind: dict(zip(GROUPS, row, strict=True)) for kind, row in rows}


def _plan(halos: Store, sources: dict[str, Store], bins: int, limit: int, block_size: int) -> Plan:
    rows = len(halos) + 2 * sum(map(len, sources.values()))
    # A galaxy is in three groups of its type.
    sampled = sum(
        min(3 * len(s), len(GALAXY_TYPES) * len(GROUPS) * limit) for s in sources.values()
    )
    figures = 1 + 3 * len(sources)
    return Plan(
        bytes=6e5 * figures,
        files=2 * figures + 3,
        scratch_bytes=0,
        worker_memory=3e8 + 40 * bins * min(block_size, len(halos)),
        core_seconds=figures + bins * (3e-8 * rows + 5e-7 * len(PAIRS) * sampled),
        subject=f"a report on the phases of {len(halos):,} haloes",
    )
