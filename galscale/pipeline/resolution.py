"""`resolution`: a pair of runs gives the corrections that `train --correct` applies to a third."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from galscale.columns import Columns, take
from galscale.engine.files import PathLike, as_path, write_json
from galscale.engine.markers import Summary, add_up
from galscale.engine.passes import Runner, RunOptions
from galscale.engine.store import Store
from galscale.errors import GalscaleError, refuse_changed
from galscale.light import build_table
from galscale.light.table import LightTable
from galscale.model.resolution import FEWEST_HALOES, Correction, binned_sums
from galscale.pipeline.resolution_file import VERSION_KEY, read_corrections
from galscale.pipeline.targets import FINAL_MASSES, by_type, log_final_mass, measure_targets
from galscale.pipeline.training_plan import resolution_plan
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import FORMAT_VERSION, GALAXY_TYPES

log = logging.getLogger("galscale")


@dataclass(frozen=True)
class _SumBlock:
    pair: TrainingSet
    masses: dict[str, str]
    table: LightTable

    def __call__(self, key: tuple[int, slice]) -> Summary:
        run, rows = key
        names = ["is_central", "peak_mass", *FINAL_MASSES, *self.pair.histories]
        columns = self.pair.stores[run].read(names, rows)
        # Different cuts would compare different haloes, above all among stripped satellites.
        cut = max(box.min_mass for box in self.pair.boxes)
        columns = take(columns, columns["peak_mass"] >= np.float32(cut))
        targets = measure_targets(columns, self.table, self.pair.boxes[0].grid.edges)
        return {
            f"{run} {kind} {name}": values
            for kind, members in by_type(columns)
            for name, values in binned_sums(
                log_final_mass(columns, self.masses[kind], members), take(targets, members)
            ).items()
        }


def _under(prefix: str, sums: Summary) -> Columns:
    return {name.removeprefix(prefix): v for name, v in sums.items() if name.startswith(prefix)}


def resolution(high: PathLike, low: PathLike, out: PathLike, **options: Unpack[RunOptions]) -> Path:
    """Fit ζ and ψ to two halo stores with galaxies, and save them as the JSON file `out`.

    `high` has the resolution to correct to, and `low` that of the run to be corrected.
    """
    runner, path = Runner(**options), as_path(out)
    pair = TrainingSet.of([Store.open(each, "halos") for each in (high, low)])
    _check_pair(pair)
    recipe = {"high_files": pair.stores[0].digest, "low_files": pair.stores[1].digest}
    if path.exists():
        if (earlier := read_corrections(path)) is None:
            raise GalscaleError(
                f"{path} holds something that `galscale resolution` did not write, and not even "
                "--overwrite removes that. Choose another output path."
            )
        if not runner.overwrite:
            refuse_changed(path, earlier.get("recipe", {}), recipe)
            log.info("%s is already finished.", path)
            return path

    if runner.dry_run:
        runner.show(resolution_plan(pair, runner.block_size))
        return path

    grid, groups = pair.boxes[0].grid, all("host_mass" in store.shapes for store in pair.stores)
    masses = {"central": "host_mass" if groups else "subhalo_mass", "satellite": "subhalo_mass"}
    task = _SumBlock(pair, masses, build_table("popstar", grid.edges))
    path.parent.mkdir(parents=True, exist_ok=True)
    with runner:
        sums = add_up(runner.map("means", task, pair.blocks(runner.block_size)))
    corrections = {}
    for kind in GALAXY_TYPES:
        runs = (_under(f"{run} {kind} ", sums) for run in range(2))
        if (correction := Correction.fit(masses[kind], *runs)) is None:
            log.warning(f"A run has under {FEWEST_HALOES} {kind}s: they get no correction.")
            continue
        corrections[kind], zeta = correction.to_json(), correction.ratios["stellar_mass"]
        log.info(f"ζ of the {kind}s' stellar mass is {zeta.min():.2f} to {zeta.max():.2f}.")
    if not corrections:
        raise GalscaleError(
            f"There are too few haloes to compare: both runs need {FEWEST_HALOES} of one type, "
            "and should have thousands."
        )
    content = {
        VERSION_KEY: FORMAT_VERSION,
        "high": pair.stores[0].name,
        "low": pair.stores[1].name,
        "recipe": recipe,
        "synthetic": any(box.synthetic for box in pair.boxes),
        "mass_definition": pair.boxes[0].mass_definition,
        "scale_factors": grid.scale_factors,
        "corrections": corrections,
    }
    write_json(path, content)
    log.info("Wrote %s.", path)
    return path


def _check_pair(pair: TrainingSet) -> None:
    (high, low), (fine, coarse) = pair.stores, pair.boxes
    if fine.mass_definition != coarse.mass_definition:
        raise GalscaleError(
            f"{high} has the mass definition {fine.mass_definition}, and {low} has "
            f"{coarse.mass_definition}. Ingest both from the same kind of trees."
        )
    if fine.tracer_mass and coarse.tracer_mass and fine.tracer_mass > 2 * coarse.tracer_mass:
        raise GalscaleError(
            f"{high} has subhaloes down to {fine.tracer_mass:.2g} Msun, and {low} down to "
            f"{coarse.tracer_mass:.2g}. Give the run of higher resolution first, and ingest both "
            "with the same --tracer-mass."
        )
