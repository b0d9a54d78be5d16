"""The whole job, from GADGET-4's trees to magnitudes, with 50 tracers for each galaxy."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import galscale
from benchmarks.peers import kd_tree, trees
from benchmarks.speed.features.kernels import PAIR
from benchmarks.speed.features.models import work_per_halo
from benchmarks.speed.formats import gadget4
from benchmarks.speed.inputs import length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import WAYS, Job, Row, size_of
from benchmarks.speed.timing import run, timed
from galscale.engine.output import Output
from galscale.light import DEFAULT_BANDS
from galscale.workflow import EXAMPLE

TRACERS_PER_GALAXY = 50
COPIES = {"small": 50, "large": 2400}
SKILLED, PAPERS = "cKDTree, scikit-learn, tuned TensorFlow, DSPS", "the papers' recipe"
_SNAPSHOTS = range(3, 100, 3)
_GRISPY_STEP, _GRISPY_SAMPLE = 4, 200


def _mass_cut(folder):
    """In Msun of dark matter and in the files' units, between two of the example's haloes."""
    galscale.demo(folder / "demo", progress=False)  # this loads the kernels, too
    halos = galscale.open(folder / "demo" / "halos.zarr")
    peaks = np.sort(halos.peak_mass.values)[::-1]
    cut = float(peaks[len(peaks) // TRACERS_PER_GALAXY - 1 :][:2].mean())
    return cut, cut / halos.attrs["baryon_factor"] * 0.6774e-10


@contextmanager
def _recorded_passes():
    """The CPU seconds and the bytes written of each pass that runs in this process."""
    passes, run_pass = {}, Output.run

    def recorded(output, label, *arguments):
        markers, seconds = timed(run_pass, output, label, *arguments)
        written = sum(size for size, _ in markers.files().values())
        passes[label if output.kind == "halos" else f"paint {label}"] = seconds, written
        return markers

    with patch.object(Output, "run", recorded):
        yield passes


def _parts(row, passes, source, searching, painting):
    def part(name, label, **work):
        seconds, written = np.sum([each for key, each in passes.items() if label in key], axis=0)
        return Row(name, "", 0, Work(written=written, **work), {"python": seconds})

    catalogues, trees = size_of(*source.glob("fof_*")), size_of(source / "trees.hdf5")
    parts = [
        part("Copying the group catalogues", "catalogues", read=catalogues),
        part("Following branches, sorting tracers", "read", read=trees),
        part("Environment", "measure", read=passes["read"][1], multiply_adds=searching),
        part("Galaxies and light", "paint", multiply_adds=painting),
    ]
    rest = row.seconds["python"] - sum(each.seconds["python"] for each in parts)
    return [
        *parts,
        Row("`summary.png`, metadata, deleting scratch", "", 0, Work(), {"python": rest}),
    ]


def whole_job(inputs, size):
    """The peers pay for no imports, compiling, accretion features, corrections or writing."""
    from benchmarks.peers import light
    from benchmarks.peers import tuned_tensorflow as networks

    source, out = inputs.scratch / "run", inputs.scratch / "out"
    rows = gadget4.like_tng300(source, COPIES[size], inputs.seed)
    cut, cut_in_files = _mass_cut(inputs.scratch)
    job = Job("run", [source, out], {"model": "starter", "min_mass": cut}, out)
    with _recorded_passes() as passes:
        row = job.time_as(size, Row("`run`: trees to magnitudes", "", 0))
    row.count = count = length(out / "galaxies.zarr")
    row.input = f"{rows:,} rows, {count:,} galaxies"

    (histories, box_size, snapshots), reading = timed(
        trees.with_h5py, source, cut_in_files, _SNAPSHOTS
    )
    assert len(histories["SubhaloMass"]) == count
    snapshots = [(tracers, targets, box_size) for tracers, targets in snapshots if len(targets)]
    pairs, by_tree = timed(lambda: sum(kd_tree.with_kd_tree(*each)[1] for each in snapshots))
    painting = networks.painting_seconds(networks.tuned_seconds)
    painting += light.dsps_seconds("popstar", tuple(DEFAULT_BANDS))
    row.peers[SKILLED] = reading + by_tree + count * painting
    if light.has_fsps():
        sampled = snapshots[_GRISPY_STEP // 2 :: _GRISPY_STEP]
        grispy = np.mean([kd_tree.grispy_seconds(*each, _GRISPY_SAMPLE) for each in sampled])
        painting = networks.painting_seconds(networks.predict_seconds) + light.fsps_loop_seconds()
        row.peers[PAPERS] = reading + grispy * len(snapshots) + count * painting
    searching, painting = PAIR * pairs, count * work_per_halo("starter")
    row.work = Work(searching + painting, read=size_of(source), written=row.work.written)
    if size == "large":
        row.passes = _parts(row, passes, source, searching, painting)
    return row


def demo(inputs, size):
    """Its second run, and with a cluster that it has no need of: that is the cost of a start."""
    if size == "large":
        return None
    out = inputs.scratch / "demo"
    run("demo", out)
    row = Row("`demo`", "317 haloes", 317, Work(read=size_of(EXAMPLE)))
    return Job("demo", [out], {}, out).time(row, WAYS["large"], warm_up=True)


FEATURES = {"run": whole_job, "demo": demo}
