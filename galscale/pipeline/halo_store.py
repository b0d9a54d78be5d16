"""The passes that turn a source into a halo store, in one bucket sort on disk."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from galscale.buckets import Buckets
from galscale.engine.files import PathLike, as_path
from galscale.engine.markers import Markers, Summary, add_up
from galscale.engine.output import Output
from galscale.engine.passes import Runner, RunOptions
from galscale.errors import GalscaleError, check_choice, check_mass
from galscale.halos import environment
from galscale.halos.cells import CoarseGrid
from galscale.halos.features import CIRCULAR_VELOCITIES
from galscale.halos.histories import Sampling
from galscale.pipeline.assembly import (
    TRACER_BUDGET,
    AssembleBlock,
    Layout,
    Surroundings,
    plan_blocks,
)
from galscale.pipeline.costs import ingest_plan
from galscale.pipeline.description import Description, labels
from galscale.pipeline.sorting import (
    BUCKET_BITS,
    SortedFiles,
    SortPart,
    refuse_duplicates,
    resolution_limit,
)
from galscale.schema import DEFAULT_MIN_MASS, DEFAULT_TRACER_MASS
from galscale.source import Preparation, Request, Source
from galscale.timegrid import TimeGrid

log = logging.getLogger("galscale")

_IDS_AT_ONCE = 2**22
_PARTS_PER_BLOCK = 3  # a halo takes three times the memory while it has all its snapshots

# Where a block must look in more parts than this, merging them first costs less. It looks for
# its haloes once, and for its tracers at every time.
_MOST_PARTS = {"halos": 1024, "tracers": 32}
_TRACERS_PER_OPENING = 4096  # merging so many takes as long as looking in one more part


@dataclass(frozen=True)
class IngestSettings:
    min_mass: float = DEFAULT_MIN_MASS
    tracer_mass: float = DEFAULT_TRACER_MASS
    circular_velocity: str = "proxy"
    search: str = "cells"
    gravity_only: bool | None = None
    edge_scale_factors: tuple[float, ...] | None = None
    """Of the time grid's edges, where a model sets them."""

    def __post_init__(self) -> None:
        check_mass("--min-mass", self.min_mass)
        check_mass("--tracer-mass", self.tracer_mass)
        check_choice("--circular-velocity", self.circular_velocity, CIRCULAR_VELOCITIES)
        environment.check_search(self.search)

    def given(self, **settings: Any) -> "IngestSettings":
        return replace(self, **{name: v for name, v in settings.items() if v is not None})


def _time_grid(source: Source, settings: IngestSettings) -> TimeGrid:
    info = source.info
    if settings.edge_scale_factors is None:
        return info.grid or TimeGrid.standard(info.cosmology, info.scale_factors[-1])
    grid = TimeGrid(settings.edge_scale_factors, info.cosmology)
    if info.grid is not None and not info.grid.matches(grid):
        raise GalscaleError(
            f"The source's time_edges give {info.grid}, and the model has {grid}. Use a model "
            "trained on that grid, or leave time_edges and the stars' histories out of the source."
        )
    return info.grid or grid


def _prepare(preparation: Preparation, request: Request, number: int) -> Summary:
    preparation.task(preparation.keys[number], request)
    return {}


def _merge(buckets: Buckets, part: int) -> Summary:
    return {"bounds": buckets.merge(part)}


def _merged(buckets: Buckets, output: Output) -> Buckets:
    markers = output.run(f"merge {buckets.name}", partial(_merge, buckets), len(buckets.parts))
    return buckets.merged(np.array([marker["bounds"] for marker in markers]))


def build_halo_store(
    source: Source,
    halos: PathLike,
    settings: IngestSettings,
    options: RunOptions,
    identity: dict[str, Any],
    origin: str,
) -> Path:
    info, runner, path = source.info, Runner(**options), as_path(halos)
    sampling = Sampling.between(info.scale_factors, _time_grid(source, settings))
    grid = None
    if info.box_size is not None:
        environment.check_box(info.box_size)
        grid = CoarseGrid(info.box_size, environment.RADII[-1])
    gravity_only = info.gravity_only if settings.gravity_only is None else settings.gravity_only
    factor = info.cosmology.dark_fraction if gravity_only else 1.0
    # The source's cut only saves work, so it errs on the side of keeping haloes.
    source_cut = settings.min_mass / factor * (1 - 1e-6)

    output = Output(path, "halos", asdict(settings) | source.identity() | identity, runner)
    if runner.dry_run:
        size = source.size(source_cut)
        runner.show(ingest_plan(info, size, len(sampling.grid), output.block_size))
        return path
    with runner, output:
        if output.finished:
            return path
        if gravity_only:
            log.info("Gravity-only run: masses are multiplied by 1 − Ωb/Ωm = %.4f.", factor)
        snapshots = tuple(sorted(set(sampling.nearest.tolist()))) if grid else ()
        request = Request(source_cut, snapshots, sampling.grid, output.scratch)
        part_size = math.ceil(output.block_size / _PARTS_PER_BLOCK)
        for step in source.preparations(part_size):
            output.run(step.name, partial(_prepare, step, request), len(step.keys))
        parts = source.parts(part_size)
        names = ("halos", "tracers", "ids")
        sort = SortPart(
            source=source,
            parts=parts,
            request=request,
            sampling=sampling,
            grid=grid,
            files=SortedFiles(*(Buckets(output.scratch, n, range(len(parts))) for n in names)),
            baryon_factor=factor,
            min_mass=settings.min_mass,
            tracer_mass=settings.tracer_mass,
            circular_velocity=settings.circular_velocity,
        )
        markers = output.run("read", sort, len(parts))
        limit, tracer_mass = _assemble(output, sort, markers, settings.search)
        description = Description(
            grid=sampling.grid,
            source=origin,
            source_format=info.format,
            synthetic=info.synthetic,
            box_size=info.box_size,
            baryon_factor=factor,
            mass_definition=info.mass_definition,
            satellite_definition=info.satellite_definition,
            circular_velocity=settings.circular_velocity,
            min_mass=settings.min_mass,
            tracer_mass=tracer_mass,
            foreign_features=info.foreign_features,
            resolution_limit=limit,
            snapshot_scale_factors=sampling.scale_factors.tolist(),
        )
        nearest = sampling.scale_factors[sampling.nearest].tolist()
        output.finish(description.attributes() | {"nearest_snapshot_scale_factors": nearest})
    log.info("Wrote %s%s.", "a synthetic box to " if info.synthetic else "", path)
    return path


def _assemble(
    output: Output, sort: SortPart, markers: Markers, search: str
) -> tuple[float, float | None]:
    """Write the sorted haloes; return the resolution limit and the effective tracer cut."""
    files, sampling, grid = sort.files, sort.sampling, sort.grid
    totals = add_up(markers)
    count = _report(totals, sort.min_mass, sampling)
    shares = math.ceil(count / _IDS_AT_ONCE)
    output.run("check", partial(refuse_duplicates, files.ids, shares), shares)

    if len(sort.parts) > _MOST_PARTS["halos"]:
        files = replace(files, halos=_merged(files.halos, output))
    layout, bucket_totals = Layout(files.halos.dtype()), files.halos.totals(2**BUCKET_BITS)
    surroundings = tracer_mass = None
    limit = resolution_limit(totals["lowest_mass_histogram"])
    if grid is not None and layout.has_environment:
        _check_box_is_filled(bucket_totals, grid.box_size)
        regions: Any = np.array([marker["regions"] for marker in markers])
        occupied = np.bitwise_count(np.bitwise_or.reduce(regions)).sum()
        looked_in = np.bitwise_count(regions).sum() / max(occupied, 1)
        looks = len(sampling.grid) * math.ceil(count / output.block_size)
        per_look = min(totals["tracer_histogram"].sum() / looks, TRACER_BUDGET / 2)
        if looked_in > max(_MOST_PARTS["tracers"], per_look / _TRACERS_PER_OPENING):
            files, regions = replace(files, tracers=_merged(files.tracers, output)), None
        total_mass = totals["tracer_total_mass"]
        surroundings = Surroundings(grid, sampling.nearest, total_mass, search, regions)
        tracer_limit = resolution_limit(totals["tracer_histogram"])
        tracer_mass = max(sort.tracer_mass, tracer_limit)
        # Tracers may be no more than the haloes themselves, which were cut by mass.
        limit = min(limit, tracer_limit) if totals["tracer_histogram"].any() else limit
    names_of_features = {"feature": layout.temporal, "static_feature": layout.static}
    constants = labels(sampling.grid, layout.shapes) | names_of_features
    writer = output.allocate(count, layout.shapes, constants)
    planned = plan_blocks(bucket_totals, output.blocks)
    output.fill("measure", AssembleBlock(planned, files, layout, surroundings, writer))
    return limit, tracer_mass


def _check_box_is_filled(bucket_totals: np.ndarray, box_size: float) -> None:
    """Overdensities rest on the box's mean density, which a wrong size would make absurd."""
    if bucket_totals.sum() >= 20 and np.count_nonzero(bucket_totals) <= 8 and box_size > 1000:
        raise GalscaleError(
            f"All haloes lie in one speck of a box of {box_size:g} Mpc. Give the box size and the "
            "positions in the same unit, and all the haloes of the box."
        )


def _report(totals: Summary, min_mass: float, sampling: Sampling) -> int:
    count, centrals, light = (int(totals[name]) for name in ("halos", "centrals", "light"))
    if not count:
        raise GalscaleError(
            f"None of the source's {light:,} haloes at its last snapshot has a peak mass of "
            f"{min_mass:.3g} Msun or more. Check that masses are in Msun, or lower --min-mass."
        )
    log.info(f"{count:,} haloes: {centrals:,} centrals and {count - centrals:,} satellites.")
    if light:
        log.info(f"Left out {light:,} haloes with a peak mass below {min_mass:.3g} Msun.")
    if absent := int(totals["absent"]):
        log.info(
            f"Left out {absent:,} haloes that end with no dark matter, or that the finder marks "
            "as not cosmological."
        )
    if truncated := int(totals["truncated"]):
        log.warning(
            f"The source starts at z = {1 / sampling.scale_factors[0] - 1:.2f}, after the first "
            f"time bin ends. {truncated:,} haloes were already there: their earlier growth is "
            "unknown, and they are flagged."
        )
    return count
