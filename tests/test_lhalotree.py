"""LHaloTree, binary and HDF5."""

import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from scipy.spatial import cKDTree

import galscale
from galscale import GalscaleError
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.source import Request
from galscale.timegrid import PLANCK_2015, TimeGrid
from tests.helpers import assert_same, loaded
from tests.lhalotree_files import (
    BINARY_RUN,
    PARTICLE_MASS,
    RECORD,
    RUN,
    example_trees,
    write_binary,
    write_hdf5,
)

pytestmark = pytest.mark.usefixtures("serial")
TO_DARK_MSUN = PLANCK_2015.dark_fraction / 0.6774


@pytest.fixture(scope="module")
def trees():
    return example_trees()


@pytest.fixture(scope="module")
def binary(trees, tmp_path_factory):
    return write_binary(tmp_path_factory.mktemp("binary"), trees[::2], [], trees[1::2])


@pytest.fixture(scope="module")
def hdf5(trees, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    write_hdf5(run / "postprocessing/trees/LHaloTree", trees[::2], [], trees[1::2])
    return run


@pytest.fixture(scope="module")
def binary_halos(binary):
    return galscale.ingest(binary, binary.with_name("binary.zarr"), **BINARY_RUN)


def ingested(source, folder, **settings):
    return loaded(galscale.ingest(source, folder / "halos.zarr", overwrite=True, **settings))


def opened(source, format=None, **options):
    return open_source(source, format, ReadOptions(**options))


def read(source, **options):
    reader = opened(source, **options)
    request = Request(0, (50,), TimeGrid.standard(), source)
    return [reader.read(part, request).branches for part in reader.parts(10**5)]


def matched(halos, others):
    distance, rows = cKDTree(halos.position).query(others.position)
    assert distance.max() < 1e-4
    return halos.isel(halo=rows)


def test_hdf5_gives_gadget4s_haloes_ids_and_environment(hdf5, example_halos, tmp_path):
    halos, expected = ingested(hdf5, tmp_path, block_size=100, **RUN), loaded(example_halos)
    for name in ("halo_id", "host_id", "is_central", "infall_time"):
        np.testing.assert_array_equal(halos[name], expected[name])
    for name in ("subhalo_mass_history", "half_mass_radius_history", "position_history"):
        np.testing.assert_allclose(halos[name], expected[name], 1e-4)
    density = {"feature": "overdensity_3mpc"}
    np.testing.assert_allclose(halos.temporal.sel(density), expected.temporal.sel(density), 1e-4)
    # A group's velocity is taken from its members here, and from the catalogue there.
    speeds = [h.static.sel(static_feature="log_infall_velocity") for h in (halos, expected)]
    assert np.nanmedian(abs(speeds[0] - speeds[1])) < 0.01
    assert halos.attrs["mass_definition"] == "subfind-bound"


def test_binary_lacks_radii_and_is_still_painted(binary_halos, example_halos, tmp_path):
    expected = loaded(example_halos)
    halos = matched(loaded(binary_halos), expected)
    assert "half_mass_radius_history" not in halos
    assert "circular_velocity" not in halos.feature
    np.testing.assert_allclose(halos.subhalo_mass_history, expected.subhalo_mass_history, 1e-4)
    galaxies = loaded(galscale.paint(binary_halos, tmp_path / "galaxies.zarr", model="starter"))
    assert (galaxies.stellar_mass > 0).all()


def test_binary_ids_name_the_record_for_any_block_size(binary, binary_halos, trees, tmp_path):
    halos = ingested(binary / "trees_099.2", tmp_path, block_size=60, **BINARY_RUN)
    assert_same(halos, loaded(binary_halos))
    files = {0: np.concatenate(trees[::2]), 2: np.concatenate(trees[1::2])}
    found = [files[n // 10**10][n % 10**10]["SubhaloPos"] for n in halos.halo_id.values.tolist()]
    np.testing.assert_allclose(halos.position * 0.6774, found, 1e-5)


def test_snapshot_ends_the_histories(binary, trees, tmp_path):
    halos = ingested(binary, tmp_path, snapshot=51, min_mass=0, **BINARY_RUN)
    records = np.concatenate(trees)
    lengths = np.sort(records["SubhaloLen"][records["SnapNum"] == 51])
    expected = lengths * PARTICLE_MASS * TO_DARK_MSUN
    np.testing.assert_allclose(np.sort(halos.subhalo_mass), expected, 1e-5)


def test_a_group_has_its_members_mass(trees, tmp_path):
    tree = trees[0]
    [branches] = read(write_binary(tmp_path, [tree]), **BINARY_RUN | {"box_size": 0})
    members = tree["SubhaloLen"][tree["FirstHaloInFOFGroup"] == 0]
    assert len(members) > 1
    expected = members.sum() * PARTICLE_MASS / 0.6774
    np.testing.assert_allclose(branches.host_mass[branches.host_id == 0, -1], expected, 1e-5)


def test_a_hydrodynamical_runs_masses_are_its_dark_matters(trees, tmp_path):
    options = RUN | {"box_size": 0}
    dark, full = (write_hdf5(tmp_path / str(gas), trees[:3], gas=gas) for gas in (0, 0.2))
    assert [opened(run, **options).info.gravity_only for run in (dark, full)] == [True, False]
    for name in ("subhalo_mass", "host_mass"):
        masses = [getattr(read(run, **options)[0], name) for run in (dark, full)]
        np.testing.assert_allclose(*masses, 1e-5)


def test_sages_file_equals_a_walk_along_its_links(reference_data, tmp_path):
    path = reference_data / "trees/lhalotree_L20_n56/trees_099.0"
    [branches] = read(path, **BINARY_RUN)
    lengths = np.fromfile(path, "<i4", 442, offset=8)
    records = np.fromfile(path, RECORD, offset=8 + 4 * 442)
    start = np.repeat(np.cumsum(lengths) - lengths, lengths)

    bound = Counter()
    for first, record in zip(start, records, strict=True):
        bound[first + record["FirstHaloInFOFGroup"]] += int(record["SubhaloLen"])

    def walk(row):
        while True:
            yield records[row], start[row] + records[row]["FirstHaloInFOFGroup"]
            if records[row]["FirstProgenitor"] < 0:
                return
            row = start[row] + records[row]["FirstProgenitor"]

    assert sorted(branches.halo_id) == np.flatnonzero(records["SnapNum"] == 99).tolist()
    for n, (halo, host) in enumerate(zip(branches.halo_id, branches.host_id, strict=True)):
        own, group = np.full((2, 100), np.nan)
        for record, _ in walk(halo):
            own[record["SnapNum"]] = record["SubhaloLen"] * PARTICLE_MASS / 0.6774
        for record, central in walk(host):
            group[record["SnapNum"]] = bound[central] * PARTICLE_MASS / 0.6774
        np.testing.assert_allclose(branches.subhalo_mass[n], own, 1e-5)
        np.testing.assert_allclose(branches.host_mass[n, group > 0], group[group > 0], 1e-5)
        np.testing.assert_array_equal(branches.host_mass[n] > 0, group >= 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"box_size": 20 / 0.6774}, "reach only"),
        ({"box_size": 20 * 0.6774}, "outside a box"),
        ({"particle_mass": PARTICLE_MASS / 0.6774}, "imply about 4e"),
        ({"particle_mass": PARTICLE_MASS / 8}, "imply about 4e"),
        ({"particle_mass": None, "hubble": None}, "--particle-mass.*\n.*--hubble"),
        ({"snapshot": 100}, "expected 1 to 99"),
        (dict.fromkeys(BINARY_RUN) | {"simulation": "Millennium"}, "scale factor"),
    ],
)
def test_what_the_user_states_is_held_against_the_data(changes, message, binary):
    with pytest.raises(GalscaleError, match=message):
        opened(binary, **BINARY_RUN | changes)


@pytest.mark.parametrize("count", [99, 101])
def test_a_list_of_the_wrong_length_is_refused(count, binary, tmp_path):
    np.savetxt(tmp_path / "list", np.linspace(0.05, 1, count))
    with pytest.raises(GalscaleError, match="end at snapshot 99"):
        opened(binary, scale_factors=tmp_path / "list", **BINARY_RUN)


def test_missing_files_are_refused_unless_there_is_to_be_no_box(binary, hdf5, tmp_path):
    for whole, name, run in ((binary, "*.0", BINARY_RUN), (hdf5, "*.2.hdf5", RUN)):
        source = shutil.copytree(whole, tmp_path / whole.name)
        next(source.rglob(name)).unlink()
        with pytest.raises(GalscaleError, match="1 of the 3 tree files"):
            opened(source, **run)
        halos = ingested(source, tmp_path, **run | {"box_size": 0})
        assert "overdensity_1mpc" not in halos.feature


def test_missing_last_files_show_in_the_data(trees, tmp_path):
    kept = [tree for tree in trees if (tree["SubhaloPos"][0] < 10).any()]
    with pytest.raises(GalscaleError, match="1 of the box's 8 cells"):
        opened(write_binary(tmp_path / "octants", kept * 2), **BINARY_RUN)
    light = sorted(trees, key=len)[:-100]
    with pytest.raises(GalscaleError, match="of the box's matter"):
        opened(write_binary(tmp_path / "light", light), **BINARY_RUN)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("FirstProgenitor", 0, "not earlier"),
        ("FirstProgenitor", 10**9, "leaves its tree"),
        ("FirstHaloInFOFGroup", 1, "another group or snapshot"),
        ("SubhaloLen", -5, "mass is"),
        ("SubhaloVel", np.nan, "velocity is nan"),
    ],
)
@pytest.mark.parametrize("write", [write_binary, write_hdf5])
def test_damaged_rows_are_refused(write, field, value, message, trees, tmp_path):
    tree = trees[0].copy()
    tree[field][-1] = value
    with pytest.raises(GalscaleError, match=message):
        read(write(tmp_path, [tree]), **BINARY_RUN | {"box_size": 0})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NhalosPerFile", 2**40, "cannot hold"),
        ("NtreesPerFile", 1, "do not add up"),
        ("NumberOfOutputFiles", 2**31 - 1, "says that there are"),
        ("Tree1/SubhaloVel", np.zeros((10**4, 3)), "Tree1/SubhaloVel has shape"),
        ("Tree1/SnapNum", None, "lacks"),
        ("Tree0/SubhaloVMax", None, "lack SubhaloVMax"),
    ],
)
def test_damaged_hdf5_is_refused(name, value, message, trees, tmp_path):
    with h5py.File(write_hdf5(tmp_path, trees[5:8]) / "trees_sf1_099.0.hdf5", "r+") as file:
        holder = file if "/" in name else file["Header"].attrs
        del holder[name]
        if value is not None:
            holder[name] = value
    with pytest.raises(GalscaleError, match=message):
        read(tmp_path, **RUN | {"box_size": 0})


@pytest.mark.parametrize(
    ("write", "format"), [(write_binary, "lhalotree"), (write_hdf5, "lhalotree-hdf5")]
)
@pytest.mark.slow
def test_fuzzed_files_are_read_or_refused(write, format, trees, tmp_path):
    [path] = write(tmp_path, trees[20:23]).glob("trees*")
    clean, random, refusals = path.read_bytes(), np.random.default_rng(1), 0
    for trial in range(100):
        words = np.frombuffer(clean[: len(clean) // 4 * 4], "<i4").copy()
        places = random.integers(0, 5 if trial % 4 == 1 else len(words), 6)
        words[places] = random.choice([0, 1, -1, -(2**31), 2**31 - 1, 2**30], 6)
        truncated = trial % 4 == 0
        path.write_bytes(clean[: random.integers(len(clean))] if truncated else words.tobytes())
        try:
            parts = read(tmp_path, format=format, **BINARY_RUN | {"box_size": 0})
        except GalscaleError:
            refusals += 1
        else:
            assert not truncated
            assert not any(np.isinf(part.host_mass).any() for part in parts)
    assert refusals > 40
