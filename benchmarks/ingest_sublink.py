"""`ingest` of SubLink trees against a loop of illustris_python, and its memory as they grow.

python benchmarks/ingest_sublink.py [COPIES_PER_SIDE]

The trees are the example box in SubLink's layout, tiled into a large one. The loop only reads the
main branches; `ingest` also measures their features and environments, and writes the store.
"""

from commands import run  # isort: skip
from timing import cpu_seconds, report  # isort: skip

import sys
import tempfile
from pathlib import Path

import h5py
import illustris_python
import numpy as np

import galscale
from galscale.workflow import EXAMPLE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sublink_runs import TREES, sample_run, write

FILES = 8
FIELDS = [
    *("SnapNum", "SubfindID", "SubhaloGrNr", "SubhaloMassType", "SubhaloHalfmassRadType"),
    *("SubhaloPos", "SubhaloVel", "SubhaloVmax", "GroupFirstSub", "GroupMassType", "GroupVel"),
]
# Both sizes must fill several blocks, or the comparison would be of a block with part of one.
SMALL_BLOCKS = 4096


def tile(folder, shape):
    """The box, copied `shape` times along the axes of a cube. Returns the rows and the haloes."""
    box, copies = sample_run(EXAMPLE), int(np.prod(shape))
    small, final = box.tree_columns()[0], box.at(99)
    rows, side = len(small["SnapNum"]), box.header["BoxSize"]
    small = {name: small[name] for name in small if name in (*FIELDS, "Mass") or name[-2:] == "ID"}
    leaves = np.flatnonzero(small["FirstProgenitorID"] < 0)
    leaf = small["SubhaloID"][leaves[np.searchsorted(leaves, np.arange(rows))]]
    small["MainLeafProgenitorID"] = small["LastProgenitorID"] = leaf
    strides = {name: 10**11 for name in small if name[-2:] == "ID"}
    for name in ("SubfindID", "SubhaloGrNr", "GroupFirstSub"):
        strides[name] = np.zeros(100, np.int32)
        np.maximum.at(
            strides[name], small["SnapNum"], small[name.replace("GroupFirstSub", "SubfindID")] + 1
        )
        strides[name] = strides[name][small["SnapNum"]]

    def copied(number):
        shift = np.float32(side * np.array(np.unravel_index(number, shape)))
        moved = {n: np.where(small[n] < 0, -1, small[n] + number * s) for n, s in strides.items()}
        return small | moved | {"SubhaloPos": small["SubhaloPos"] + shift}

    ends = []
    (folder / TREES).mkdir(parents=True)
    for file, numbers in enumerate(np.array_split(np.arange(copies), min(FILES, copies))):
        with h5py.File(folder / TREES / f"tree_extended.{file}.hdf5", "w") as trees:
            for name, values in small.items():
                trees.create_dataset(name, (rows * len(numbers), *values.shape[1:]), values.dtype)
            for place, number in enumerate(numbers.tolist()):
                columns = copied(number)
                for name, values in columns.items():
                    trees[name][place * rows : (place + 1) * rows] = values
                ends.append({name: values[final] for name, values in columns.items()})
    box.rows = {name: np.concatenate([end[name] for end in ends]) for name in small}
    box.header["BoxSize"] = side * max(shape)
    box.write_catalogue(folder / "output", 99)
    offsets = {name: box.rows[name] for name in ("SubhaloID", "LastProgenitorID")}
    offsets["RowNum"] = (final + rows * np.arange(copies)[:, None]).ravel()
    offsets = {f"Subhalo/SubLink/{name}": values for name, values in offsets.items()}
    write(
        folder / "postprocessing/offsets/offsets_099.hdf5", offsets | {"FileOffsets/Subhalo": [0]}
    )
    return copies * rows, copies * len(final)


def loop(folder, haloes):
    load = illustris_python.sublink.loadTree
    return [load(str(folder / "output"), 99, halo, FIELDS, onlyMPB=True) for halo in haloes]


def overdensities(halos):
    return np.sort(halos.temporal.sel(feature="overdensity_3mpc")[:, -1].values)


per_side = int(sys.argv[1]) if len(sys.argv) > 1 else 8
with tempfile.TemporaryDirectory() as scratch:
    folder, tenth = Path(scratch) / "large", Path(scratch) / "tenth"
    rows, haloes = tile(folder, (per_side,) * 3)
    galscale.ingest(EXAMPLE, folder / "small.zarr", progress=False)  # also fills numba's cache
    seconds, memory = run("ingest", folder, folder / "large.zarr")
    sample = np.random.default_rng(0).choice(haloes, 300, replace=False)
    peer = cpu_seconds(lambda: loop(folder, sample)) / len(sample) * haloes

    large, small = (galscale.open(folder / f"{name}.zarr") for name in ("large", "small"))
    masses = [branch["SubhaloMassType"][0, 1] for branch in loop(folder, sample)]
    found = large.subhalo_mass.values[np.argsort(large.halo_id.values)][sample]
    np.testing.assert_allclose(found / large.attrs["baryon_factor"] * 0.6774e-10, masses, rtol=1e-5)
    # A periodic box tiled with itself has the same environments.
    middle = slice(per_side**3 // 2, None, per_side**3)
    np.testing.assert_allclose(overdensities(large)[middle], overdensities(small), rtol=1e-4)
    report("SubLink ingest", seconds / rows, "illustris_python", peer / rows, 10, "row")
    print(f"{rows:,} rows, {haloes:,} haloes: {seconds:.1f} s, {memory / 1e9:.2f} GB", flush=True)

    side = round((per_side**3 / 10) ** (1 / 3))
    few = tile(tenth, (side, side, max(int(per_side**3 / 10 / side**2), 1)))[0]
    low, high = (
        run("ingest", each, each / "blocks.zarr", "--block-size", SMALL_BLOCKS)[1]
        for each in (tenth, folder)
    )
    print(
        f"peak memory with --block-size {SMALL_BLOCKS}: {low / 1e9:.2f} GB for {few:,} rows, "
        f"{high / 1e9:.2f} GB for {rows:,} ({high / low - 1:+.0%})"
    )
