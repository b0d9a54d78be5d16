"""`ingest` and `synth`: a source of haloes becomes a halo store, in one bucket sort on disk."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from galscale.buckets import Buckets
from galscale.engine.files import signature
from galscale.engine.output import Output
from galscale.engine.passes import Runner, RunOptions, Summary, add_up, blocks
from galscale.engine.store import PathLike, as_path
from galscale.errors import GalscaleError, check_choice, check_mass
from galscale.halos import environment
from galscale.halos.cells import CoarseGrid
from galscale.halos.features import CIRCULAR_VELOCITIES
from galscale.halos.histories import Sampling
from galscale.model.folder import load_model
from galscale.pipeline.assembly import AssembleBlock, Layout, Surroundings, plan_blocks
from galscale.pipeline.description import Description, labels
from galscale.pipeline.sorting import (
    BUCKET_BITS,
    SortedFiles,
    SortPart,
    refuse_duplicates,
    resolution_limit,
)
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.schema import DEFAULT_MIN_MASS, DEFAULT_TRACER_MASS
from galscale.source import Preparation, Request, Source
from galscale.timegrid import TimeGrid

log = logging.getLogger("galscale")

_IDS_AT_ONCE = 2**22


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


def ingest(
    source: PathLike,
    halos: PathLike,
    *,
    format: str | None = None,
    min_mass: float | None = None,
    tracer_mass: float | None = None,
    like: PathLike | None = None,
    search: str = "cells",
    circular_velocity: str | None = None,
    gravity_only: bool | None = None,
    snapshot: int | None = None,
    stars: bool | None = None,
    cosmic_web: PathLike | None = None,
    catalogues: PathLike | None = None,
    simulation: str | None = None,
    box_size: float | None = None,
    particle_mass: float | None = None,
    hubble: float | None = None,
    omega_matter: float | None = None,
    omega_baryon: float | None = None,
    scale_factors: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> Path:
    """Measure the haloes of merger trees or plain arrays, and write them to the store `halos`.

    Parameters
    ----------
    format
        Recognised from the layout by default.
    min_mass
        The smallest peak dark mass to keep, in Msun; 5e10 by default. Tracers are not cut by it.
    tracer_mass
        The smallest dark mass that counts as a neighbour, in Msun; 1e10 by default.
    like
        A model whose time grid, cuts and circular velocity replace the defaults.
    search
        "cells", or "grispy" for the papers' neighbour search.
    circular_velocity
        "proxy" for the papers' √(m / R½), or "vmax".
    gravity_only
        Whether masses include the baryons' share. By default the source says.
    snapshot
        The source's number for the snapshot at which the histories end; its last by default.
    stars
        Whether to read star particles, to train on. By default they are read if they are there.
    cosmic_web
        A DisPerSE catalogue of distances, for the five cosmic-web features.
    catalogues
        The folder of the group catalogues and snapshots, if it is not beside the trees.
    simulation
        The name of a public run, such as "TNG100-1", for files that do not describe themselves.
    box_size, particle_mass, hubble, omega_matter, omega_baryon, scale_factors
        The same for any other run: Mpc/h, Msun/h, h, Ωm, Ωb, and a text file that lists them.
    """
    files = {"scale_factors": scale_factors, "catalogues": catalogues, "cosmic_web": cosmic_web}
    reading = ReadOptions(
        snapshot=snapshot,
        stars=stars,
        simulation=simulation,
        box_size=box_size,
        particle_mass=particle_mass,
        hubble=hubble,
        omega_matter=omega_matter,
        omega_baryon=omega_baryon,
        **{name: as_path(file) for name, file in files.items() if file is not None},  # type: ignore
    )
    reader = open_source(as_path(source), format, reading)
    settings = IngestSettings()
    if like is not None:
        model = load_model(like).card
        settings = settings.given(
            min_mass=model.completeness_mass,
            tracer_mass=model.tracer_mass_range and model.tracer_mass_range[0],
            circular_velocity=model.circular_velocity,
            edge_scale_factors=model.grid.scale_factors,
        )
    settings = settings.given(
        min_mass=min_mass,
        tracer_mass=tracer_mass,
        circular_velocity=circular_velocity,
        search=search,
        gravity_only=gravity_only,
    )
    identity = {"source_files": signature(reader.files())}
    return _build(reader, halos, settings, options, identity, origin=str(reader.path))


def synth(
    halos: PathLike,
    *,
    count: int,
    seed: int = 0,
    min_mass: float = DEFAULT_MIN_MASS,
    tracer_mass: float = DEFAULT_TRACER_MASS,
    resolution: float = DEFAULT_TRACER_MASS,
    snapshots: int = 100,
    **options: Unpack[RunOptions],
) -> Path:
    """Make a synthetic periodic box of `count` haloes with galaxies, as the store `halos`.

    `resolution` is the smallest subhalo that its mock halo finder sees, in Msun. 100 `snapshots`
    are TNG's; any other number is spaced evenly in ln a.
    """
    from galscale.synthetic import SyntheticBox

    settings = IngestSettings(min_mass, tracer_mass)
    count = int(count) if float(count).is_integer() else count  # so that 1e6 will do
    box = SyntheticBox(count, seed, min_mass=min_mass, resolution=resolution, snapshots=snapshots)
    return _build(box, halos, settings, options, {}, origin="galscale synth")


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


def _build(
    source: Source,
    halos: PathLike,
    settings: IngestSettings,
    options: RunOptions,
    identity: dict[str, Any],
    origin: str,
) -> Path:
    info, runner = source.info, Runner(**options)
    sampling = Sampling.between(info.scale_factors, _time_grid(source, settings))
    grid = None
    if info.box_size is not None:
        environment.check_box(info.box_size)
        grid = CoarseGrid(info.box_size, environment.RADII[-1])
    gravity_only = info.gravity_only if settings.gravity_only is None else settings.gravity_only
    factor = info.cosmology.dark_fraction if gravity_only else 1.0

    path = as_path(halos)
    recipe = asdict(settings) | source.identity() | identity
    output = Output(path, "halos", recipe, block_size=runner.block_size, overwrite=runner.overwrite)
    if output.finished:
        return path
    if gravity_only:
        log.info("Gravity-only run: masses are multiplied by 1 − Ωb/Ωm = %.4f.", factor)

    parts = source.parts(runner.block_size)
    names = ("halos", "tracers", "ids")
    files = SortedFiles(*(Buckets(output.scratch, name, range(len(parts))) for name in names))
    snapshots = tuple(sorted(set(sampling.nearest.tolist()))) if grid else ()
    # The source's cut only saves work, so it errs on the side of keeping haloes.
    request = Request(
        settings.min_mass / factor * (1 - 1e-6), snapshots, sampling.grid, output.scratch
    )
    sort = SortPart(
        source=source,
        parts=parts,
        request=request,
        sampling=sampling,
        grid=grid,
        files=files,
        baryon_factor=factor,
        min_mass=settings.min_mass,
        tracer_mass=settings.tracer_mass,
        circular_velocity=settings.circular_velocity,
    )
    with runner, output.discarded_on_refusal():
        for step in source.preparations(runner.block_size):
            runner.run(output.markers(step.name), partial(_prepare, step, request), len(step.keys))
        totals = add_up(runner.run(output.markers("read"), sort, len(parts)))
        count = _report(totals, settings.min_mass, sampling)
        shares = math.ceil(count / _IDS_AT_ONCE)
        runner.run(output.markers("check"), partial(refuse_duplicates, files.ids, shares), shares)

        layout, bucket_totals = Layout(files.halos.dtype()), files.halos.totals(2**BUCKET_BITS)
        surroundings = tracer_mass = None
        if grid is not None and layout.has_environment:
            _check_box_is_filled(bucket_totals, grid.box_size)
            total_mass = totals["tracer_total_mass"]
            surroundings = Surroundings(grid, sampling.nearest, total_mass, settings.search)
            tracer_mass = max(settings.tracer_mass, resolution_limit(totals["tracer_histogram"]))
        names_of_features = {"feature": layout.temporal, "static_feature": layout.static}
        constants = labels(sampling.grid, layout.shapes) | names_of_features
        writer = output.allocate(count, layout.shapes, constants)
        planned = plan_blocks(bucket_totals, blocks(count, runner.block_size))
        assemble = AssembleBlock(planned, files, layout, surroundings, writer)
        runner.run(output.markers("measure"), assemble, len(planned))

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
    )
    nearest = sampling.scale_factors[sampling.nearest].tolist()
    output.finish(description.attributes() | {"nearest_snapshot_scale_factors": nearest})
    log.info("Wrote %s%s.", "a synthetic box to " if info.synthetic else "", path)
    return path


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
        log.info(f"Left out {absent:,} haloes with no dark matter at the last snapshot.")
    if truncated := int(totals["truncated"]):
        log.warning(
            f"The source starts at z = {1 / sampling.scale_factors[0] - 1:.2f}, after the first "
            f"time bin ends. {truncated:,} haloes were already there: their earlier growth is "
            "unknown, and they are flagged."
        )
    return count
