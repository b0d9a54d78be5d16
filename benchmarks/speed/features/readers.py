"""`ingest` of each format, and `synth`. The peers only read main branches."""

import numpy as np

import galscale
from benchmarks.peers import trees
from benchmarks.speed.formats import consistent_trees, gadget4, lhalotree, sublink
from benchmarks.speed.inputs import BOX, HALOES, length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import Job, Row, size_of
from benchmarks.speed.timing import cpu_seconds, timed
from tests import ct23_layout
from tests.helpers import plain_arrays

PER_SIDE = {"small": 1, "large": 6}


def _ingest(inputs, size, name, source, count, unit="rows", **options):
    store = inputs.scratch / "halos.zarr"
    row = Row(f"`ingest`, {name}", f"{count:,} {unit}", count, Work(read=size_of(source)))
    return Job("ingest", [source, store], options, store).time_as(size, row)


def _overdensities(store):
    return np.sort(galscale.open(store).temporal.sel(feature="overdensity_3mpc")[:, -1].values)


def _tiled(inputs, size, name, file, tile, per_side=PER_SIDE):
    """`tile(path, per_side)` writes a source, and returns its rows and any options."""

    def written(folder, side):
        (inputs.scratch / folder).mkdir()
        return inputs.scratch / folder / file, *tile(inputs.scratch / folder / file, side)

    source, count, options = written(size, side := per_side[size])  # peers cache by path
    row = _ingest(inputs, size, name, source, count, **options)
    # A periodic box tiled with itself has the same environments.
    one, _, options = written("one", 1)
    small = galscale.ingest(one, inputs.scratch / "one.zarr", progress=False, **options)
    large = _overdensities(inputs.scratch / "halos.zarr")[side**3 // 2 :: side**3]
    np.testing.assert_allclose(large, _overdensities(small), rtol=1e-4)
    return row, source


def from_gadget4(inputs, size):
    row, source = _tiled(inputs, size, "GADGET-4", "run", lambda *a: (gadget4.tiled(*a), {}))
    row.peers["h5py + NumPy"] = timed(trees.with_h5py, source, 0, range(3, 100, 3))[1]
    return row


def from_sublink(inputs, size):
    row, source = _tiled(inputs, size, "SubLink", "run", lambda *a: (sublink.tile(*a)[0], {}))
    halos = galscale.open(inputs.scratch / "halos.zarr")
    sample = inputs.random().choice(halos.sizes["halo"], 200, replace=False)
    trees.with_illustris_python(source, sample[:1], sublink.FIELDS)
    branches, seconds = timed(trees.with_illustris_python, source, sample, sublink.FIELDS)
    masses = halos.subhalo_mass.values[np.argsort(halos.halo_id.values)][sample]
    expected = [branch["SubhaloMassType"][0, 1] for branch in branches]
    np.testing.assert_allclose(masses / halos.attrs["baryon_factor"] * 0.6774e-10, expected, 1e-5)
    row.peers["illustris_python"] = seconds / len(sample) * halos.sizes["halo"]
    return row


def _consistent(inputs, size, name, sample, tile):
    per_side = PER_SIDE | {"large": 5}
    row, _ = _tiled(inputs, size, name, sample.name, lambda *a: (tile(*a), {}), per_side)
    seconds = cpu_seconds(lambda: trees.with_ytree(sample, consistent_trees.FIELDS), 1)
    row.peers["ytree"] = seconds * per_side[size] ** 3
    return row


def from_text(inputs, size):
    name = "Consistent-Trees text"
    return _consistent(inputs, size, name, consistent_trees.TEXT, consistent_trees.tile_text)


def from_forests(inputs, size):
    name = "Consistent-Trees HDF5"
    return _consistent(inputs, size, name, consistent_trees.HDF5, consistent_trees.tile_hdf5)


def from_lhalotree(inputs, size):
    row, _ = _tiled(inputs, size, "LHaloTree", "run", lambda *a: lhalotree.tile(*a, False))
    seconds = cpu_seconds(lambda: trees.with_ytree(**lhalotree.FOR_YTREE), 1)
    row.peers["ytree"] = seconds * PER_SIDE[size] ** 3
    return row


def from_lhalotree_hdf5(inputs, size):
    return _tiled(inputs, size, "LHaloTree HDF5", "run", lambda *a: lhalotree.tile(*a, True))[0]


def from_api(inputs, size):
    count, source = {"small": 20, "large": 317}[size], inputs.scratch / "api"
    options = sublink.write_api(source, count)[1]
    return _ingest(inputs, size, "TNG web API", source, count, "files", **options)


def from_ct23(inputs, size):
    halos = galscale.open(inputs.halos("medium" if size == "large" else size)).load()
    halos = ct23_layout.as_two_runs(halos)
    source = ct23_layout.write_authors_files(halos, inputs.scratch / "files")
    return _ingest(inputs, size, "ct23", source, halos.sizes["halo"], "haloes", min_mass=0)


def from_arrays(inputs, size):
    count, source = HALOES["medium" if size == "large" else size], inputs.scratch / "arrays.npz"
    np.savez(source, **plain_arrays(count, inputs.seed))
    return _ingest(inputs, size, "plain arrays", source, count, "haloes")


def synth(inputs, size):
    count, store = {"small": HALOES["small"], "large": 50_000}[size], inputs.scratch / "halos.zarr"
    job = Job("synth", [store], BOX | {"count": count, "seed": inputs.seed}, store)
    row = job.time_as(size, Row("`synth`", f"{count:,} haloes", count))
    assert length(store) == count
    return row


FEATURES = {
    "gadget4": from_gadget4,
    "sublink": from_sublink,
    "tng-api": from_api,
    "consistent-trees": from_text,
    "consistent-trees-hdf5": from_forests,
    "lhalotree": from_lhalotree,
    "lhalotree-hdf5": from_lhalotree_hdf5,
    "ct23": from_ct23,
    "arrays": from_arrays,
    "synth": synth,
}
