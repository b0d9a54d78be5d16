"""What `--dry-run` expects of ingest and paint. docs/performance.md has the measurements."""

import math

import numpy as np

from galscale.engine.arrays import CHUNK_ROWS, Shapes, footprint
from galscale.engine.plan import Plan
from galscale.engine.store import Store
from galscale.pipeline.sorting import TRACER_RECORD
from galscale.schema import STATIC_FEATURES, TEMPORAL_FEATURES, VARIABLES
from galscale.source import Size, SourceInfo

_IDLE_WORKER = 0.3e9
_INGEST_BYTES_PER_HALO, _PAINT_BYTES_PER_HALO = 9000, 2000  # of a block, in memory
_PAINT_SECONDS = {"generative": 12e-6, "paper": 25e-6}  # per halo, as are the next two
_DRAW_SECONDS, _MEASURE_SECONDS = 7e-6, 50e-6
_READ_SECONDS = {"synthetic": 1.0e-6, "consistent-trees": 0.5e-6}  # per row
_OTHER_READ_SECONDS = 0.15e-6
_SAMPLED_CHUNKS = 32

_HALO_VARIABLES = [
    *("halo_id", "is_central", "host_id", "subhalo_mass", "peak_mass", "host_mass", "flags"),
    *("position", "velocity", "infall_time", "subhalo_mass_history", "host_mass_history"),
    *("half_mass_radius_history", "position_history", "temporal", "static"),
]


def ingest_plan(info: SourceInfo, size: Size, bins: int, block_size: int) -> Plan:
    """For a source that has every feature: which ones it has shows only once it is read."""
    stars = ["sfr_history", "metallicity_history"] * bool(info.grid or info.has_star_particles)
    lengths = {"time": bins, "axis": 3, "feature": len(TEMPORAL_FEATURES)}
    lengths["static_feature"] = sum(each.group != "web" for each in STATIC_FEATURES.values())
    shapes = {
        name: tuple(lengths[dim] for dim in VARIABLES[name].dims[1:])
        for name in _HALO_VARIABLES + stars
    }
    count = max(size.haloes, 1)
    stored, files = footprint(count, shapes, block_size)
    tracers = size.rows * min(bins / len(info.scale_factors), 1) * bool(info.box_size)
    reading = _READ_SECONDS.get(info.format, _OTHER_READ_SECONDS)
    return Plan(
        bytes=stored,
        files=files,
        scratch_bytes=stored + 3 * TRACER_RECORD.itemsize * tracers,
        worker_memory=_IDLE_WORKER + _INGEST_BYTES_PER_HALO * min(block_size, count),
        core_seconds=size.rows * reading + count * _MEASURE_SECONDS,
        subject=f"{count:,} haloes in {math.ceil(count / block_size):,} blocks",
    )


def painting_adds(method: str) -> str:
    """For a store that is not made yet."""
    hours = _PAINT_SECONDS[method] * 1e6 / 3600
    return (
        f"Painting adds 0.35 GB and {hours:.2g} core-hours per million haloes, and about as many "
        "files again."
    )


def paint_plan(
    halos: Store, min_mass: float, shapes: Shapes, block_size: int, method: str, draws: int
) -> Plan:
    chunks = math.ceil(len(halos) / CHUNK_ROWS)
    starts = CHUNK_ROWS * np.unique(np.linspace(0, chunks - 1, _SAMPLED_CHUNKS, dtype=int))
    sample = [halos.read(["peak_mass"], slice(s, s + CHUNK_ROWS))["peak_mass"] for s in starts]
    count = max(round(len(halos) * (np.concatenate(sample) >= np.float32(min_mass)).mean()), 1)
    stored, files = footprint(count, shapes, block_size)
    return Plan(
        bytes=stored,
        files=files,
        scratch_bytes=stored * (method == "paper"),
        worker_memory=_IDLE_WORKER + _PAINT_BYTES_PER_HALO * min(block_size, count),
        core_seconds=count * (_PAINT_SECONDS[method] + draws * _DRAW_SECONDS),
        subject=f"{count:,} galaxies in {math.ceil(count / block_size):,} blocks",
    )
