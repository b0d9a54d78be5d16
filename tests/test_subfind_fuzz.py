"""Damaged files of SubLink, GADGET-4 and the web API give a sound store or a refusal."""

import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

import galscale
from galscale import GalscaleError
from tests.helpers import MULTIFILE, loaded
from tests.sublink_runs import sample_run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("serial")]

INTEGERS = (-(2**62), -2, -1, 0, 1, 7, 999, 2**15 - 1, 2**31 - 1, 2**62)
FLOATS = (np.nan, np.inf, -np.inf, -1.0, 0.0, 1e-38, 3e38)
FILES = {
    "sublink": ("tree_ext*", "tree_ext*", "*tab_032*", "*tab_020*", "snap_*.hdf5"),
    "tng-api": ("sublink*", "sublink*", "galaxy*"),
    "gadget4": ("trees*", "trees*", "*tab_032*", "*tab_020*"),
}


@pytest.fixture(scope="module", params=FILES)
def source(request, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("whole") / "run", {}
    run = sample_run(MULTIFILE).add_baryons()
    if request.param == "sublink":
        run.write_snapshot(run.write_tng(folder, without=("GroupVel",)) / "output", 3)
    elif request.param == "tng-api":
        options = run.write_api(folder, range(4))
    else:
        shutil.copytree(MULTIFILE, folder)
    return folder, FILES[request.param], options


def pick(random, choices):
    return choices[random.integers(len(choices))]


def damage(path, random):
    kind = pick(
        random, ["cut", "value", "value", "cycle", "attribute", "attribute", "shape", "gone"]
    )
    if kind == "cut":
        path.write_bytes(path.read_bytes()[: random.integers(path.stat().st_size)])
        return
    with h5py.File(path, "r+") as file:
        names = []
        file.visititems(lambda n, item: names.append(n) if isinstance(item, h5py.Dataset) else None)
        if kind == "attribute" and "Header" in file:
            attributes = file[pick(random, sorted({"Header", "Parameters"} & file.keys()))].attrs
            stems = ("N", "Time", "Box", "Hubble", "Omega", "Unit", "Last", "Cutout", "S")
            name = pick(random, [name for name in attributes if name.startswith(stems)])
            attributes[name] = pick(random, [*INTEGERS, *FLOATS, "text", [1, 2]])
        elif kind == "cycle" and "SubhaloID" in file:
            ids = file["SubhaloID"][...]
            file["FirstProgenitorID"][...] = np.roll(ids, random.integers(-1, 2))
        elif names:
            name = pick(random, names)
            values = file[name][...]
            del file[name]
            if kind == "shape" and random.random() < 0.5:
                file.create_dataset(name, (2**40, *values.shape[1:]), values.dtype, chunks=True)
            elif kind == "shape":
                file[name] = pick(random, [values[1:], values[:0], values[:, None], 3, "text"])
            elif kind != "gone":
                absurd = np.array(pick(random, FLOATS if values.dtype.kind == "f" else INTEGERS))
                values[pick(random, [0, -1, slice(None)])] = absurd.astype(values.dtype)
                file[name] = values


def attempt(source, seed, store):
    """Whether it was refused."""
    folder, patterns, options = source
    random = np.random.default_rng(seed)
    path = pick(random, sorted(folder.rglob(pick(random, patterns))))
    whole = path.read_bytes()
    try:
        damage(path, random)
        halos = loaded(galscale.ingest(folder, store, overwrite=True, progress=False, **options))
    except GalscaleError:
        return True
    finally:
        path.write_bytes(whole)
    assert np.isfinite(halos.subhalo_mass_history).all(), seed
    assert not np.isinf(halos.temporal).any() and not np.isinf(halos.static).any(), seed
    return False


def test_damage_is_refused_or_harmless_in_little_memory(source, tmp_path):
    galscale.ingest(source[0], tmp_path / "halos.zarr", **source[2])  # compiles
    tracemalloc.start()
    try:
        refused = [attempt(source, seed, tmp_path / "halos.zarr") for seed in (*range(16), 69)]
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
    assert sum(refused) > 2
