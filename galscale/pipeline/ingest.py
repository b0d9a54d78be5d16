"""`ingest` and `synth`: a source of haloes becomes a halo store."""

from pathlib import Path
from typing import Unpack

from galscale.engine.files import PathLike, as_path, signature
from galscale.engine.passes import RunOptions
from galscale.model.folder import load_model
from galscale.pipeline.halo_store import IngestSettings, build_halo_store
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.schema import DEFAULT_MIN_MASS, DEFAULT_TRACER_MASS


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
    return build_halo_store(reader, halos, settings, options, identity, origin=str(reader.path))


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
    return build_halo_store(box, halos, settings, options, {}, origin="galscale synth")
