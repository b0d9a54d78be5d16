"""The GADGET-4 reader, against its group catalogues read one halo at a time."""

import shutil

import numpy as np
import pytest

import galscale
from galscale import Flag, GalscaleError
from galscale.timegrid import PLANCK_2015
from galscale.workflow import EXAMPLE
from tests.helpers import MULTIFILE, assert_same, loaded
from tests.sublink_runs import edit, joined

H, DARK = 0.6774, 1 - 0.0486 / 0.3089


class Run:
    def __init__(self, folder, length_unit):
        trees = list(folder.rglob("trees*.hdf5"))
        names = ("SnapNum", "SubhaloNr", "TreeMainProgenitor", "TreeIndex")
        self.tree = {name: joined(trees, f"TreeHalos/{name}") for name in names}
        self.a = joined(trees[:1], "TreeTimes/Time")
        self.folder, self.length, self.cache = folder, length_unit / H, {}

    def column(self, snapshot, name):
        if (snapshot, name) not in self.cache:
            files = self.folder.rglob(f"fof_subhalo_tab_{snapshot:03d}*.hdf5")
            self.cache[snapshot, name] = joined(files, name)
        return self.cache[snapshot, name]

    def branch(self, halo_id):
        """Catalogue row by snapshot."""
        tree, branch = self.tree, {}
        (row,) = np.flatnonzero(
            (tree["SnapNum"] == len(self.a) - 1) & (tree["SubhaloNr"] == halo_id)
        )
        while True:
            branch[int(tree["SnapNum"][row])] = tree["SubhaloNr"][row]
            if tree["TreeMainProgenitor"][row] < 0:
                return dict(sorted(branch.items()))
            row += tree["TreeMainProgenitor"][row] - tree["TreeIndex"][row]

    def along(self, branch, name):
        return np.array([self.column(s, f"Subhalo/{name}")[row] for s, row in branch.items()])

    def group_along(self, branch, name):
        groups = zip(branch, self.along(branch, "SubhaloGroupNr"), strict=True)
        return np.array([self.column(s, f"Group/{name}")[group] for s, group in groups])

    def on_grid(self, branch, values, times):
        ages = PLANCK_2015.age(self.a[list(branch)])
        return np.exp(np.interp(times, ages, np.log(values))) * (times > ages[0] - 1e-6)


@pytest.fixture(scope="module", params=["one file", "many files"])
def box(request, tmp_path_factory):
    if request.param == "many files":
        run = Run(MULTIFILE, 1e-3)
    else:
        run = Run(request.getfixturevalue("reference_data") / "trees" / "gadget4_L20_n56", 1)
    return run, loaded(galscale.ingest(run.folder, tmp_path_factory.mktemp("g") / "halos.zarr"))


def test_final_haloes_equal_the_catalogue(box):
    run, halos = box
    last = len(run.a) - 1
    group = run.column(last, "Subhalo/SubhaloGroupNr")
    np.testing.assert_array_equal(halos.halo_id, np.arange(len(group)))
    np.testing.assert_array_equal(halos.host_id, run.column(last, "Group/GroupFirstSub")[group])
    np.testing.assert_array_equal(
        halos.is_central, run.column(last, "Subhalo/SubhaloRankInGr") == 0
    )
    for name, expected in {
        "subhalo_mass": run.column(last, "Subhalo/SubhaloMass") * 1e10 / H * DARK,
        "host_mass": run.column(last, "Group/GroupMass")[group] * 1e10 / H * DARK,
        "position": run.column(last, "Subhalo/SubhaloPos") * run.length,
        "velocity": run.column(last, "Subhalo/SubhaloVel"),
    }.items():
        np.testing.assert_allclose(halos[name], expected, rtol=1e-6, err_msg=name)
    assert halos.attrs["baryon_factor"] == pytest.approx(DARK)
    particle = halos.subhalo_mass[0].item() / run.column(last, "Subhalo/SubhaloLen")[0]
    assert 20 < halos.attrs["tracer_mass"] / particle < 33  # the finder's limits are 20 and 32


def test_histories_equal_the_catalogues(box):
    run, halos = box
    times = halos.time.values
    for row in range(halos.sizes["halo"]):
        halo = halos.isel(halo=row)
        own, host = run.branch(halo.halo_id.item()), run.branch(halo.host_id.item())
        mass = run.on_grid(own, run.along(own, "SubhaloMass") * 1e10 / H * DARK, times)
        host_mass = run.on_grid(host, run.group_along(host, "GroupMass") * 1e10 / H * DARK, times)
        comoving = run.along(own, "SubhaloHalfmassRad") * run.length / run.a[list(own)]
        radius = np.where(mass > 0, run.on_grid(own, comoving, times), np.nan)
        np.testing.assert_allclose(halo.subhalo_mass_history, mass, rtol=1e-5)
        np.testing.assert_allclose(halo.host_mass_history, host_mass, rtol=1e-5)
        np.testing.assert_allclose(halo.half_mass_radius_history, radius, rtol=1e-5)


def test_radii_are_comoving(box):
    """A halo's half-mass radius is about 0.4 of its comoving R200m, at any epoch."""
    halos = box[1].isel(halo=box[1].is_central.values)
    mean_density = 2.775e11 * H**2 * 0.3089 * DARK
    r200 = (halos.subhalo_mass_history / (200 * 4 / 3 * np.pi * mean_density)) ** (1 / 3)
    ratio = (halos.half_mass_radius_history / r200).isel(time=[10, 20, 32]).median("halo")
    assert ((ratio > 0.3) & (ratio < 0.6)).all()


def test_infall_equals_a_walk_along_both_branches(box):
    run, halos = box
    satellites = halos.isel(halo=~halos.is_central.values)
    assert satellites.sizes["halo"] in (7, 43)
    for row in range(satellites.sizes["halo"]):
        halo = satellites.isel(halo=row)
        own, host = run.branch(halo.halo_id.item()), run.branch(halo.host_id.item())
        group, host_group = (
            dict(zip(each, run.along(each, "SubhaloGroupNr"), strict=True)) for each in (own, host)
        )
        outside = [s for s in own if group[s] != host_group.get(s)]
        infall = outside[-1] if outside else min(own)
        mass = dict(zip(own, run.along(own, "SubhaloMass"), strict=True))
        peak = max(mass, key=mass.get)
        half = min(s for s in own if mass[s] >= mass[peak] / 2)
        expected = {"a_max": run.a[peak] / run.a[half], "a_infall": run.a[infall] / run.a[half]}
        if infall in host:
            then = {infall: host[infall]}
            speed = run.along({infall: own[infall]}, "SubhaloVel")
            speed = speed - run.group_along(then, "GroupVel") / run.a[infall]
            ratio = mass[infall] / run.group_along(then, "GroupMass")[0]
            expected["log_infall_mass_ratio"] = np.log10(ratio)
            expected["log_infall_velocity"] = np.log10(np.linalg.norm(speed))
        found = halo.static.sel(static_feature=list(expected))
        np.testing.assert_allclose(found, list(expected.values()), atol=1e-5)
        assert bool(halo["flags"] & Flag.NEVER_OUTSIDE_HOST) == (not outside)


@pytest.mark.parametrize("time", [12, 25, 32])
def test_environment_uses_every_subhalo_of_the_nearest_snapshot(box, time):
    run, halos = box
    snapshot = np.abs(PLANCK_2015.age(run.a) - halos.time.values[time]).argmin()
    size = halos.attrs["box_size"]
    position = run.column(snapshot, "Subhalo/SubhaloPos").astype(float) * run.length
    mass = run.column(snapshot, "Subhalo/SubhaloMass").astype(float)
    then = halos.isel(time=time, halo=halos.subhalo_mass_history.values[:, time] > 0)
    rows = np.array([run.branch(halo_id)[snapshot] for halo_id in then.halo_id.values])
    np.testing.assert_allclose(then.position_history, position[rows], rtol=1e-6)
    offset = (position - position[rows, None] + size / 2) % size - size / 2
    distance = np.linalg.norm(offset, axis=2)
    distance[np.arange(len(rows)), rows] = np.inf
    overdensity = (distance <= 3) @ mass / (36 * np.pi) / (mass.sum() / size**3)
    np.testing.assert_allclose(then.temporal.sel(feature="overdensity_3mpc"), overdensity, 1e-4)
    nearest = then.temporal.sel(feature="nearest_distance")
    np.testing.assert_allclose(nearest, distance.min(axis=1).clip(max=5), atol=1e-5)


def test_packaged_example_equals_the_full_run(reference_data, example_halos, tmp_path):
    full = galscale.ingest(reference_data / "trees" / "gadget4_L20_n56", tmp_path / "full.zarr")
    assert_same(loaded(full), loaded(example_halos), rtol=0)


def test_beta_of_massive_centrals_is_the_known_one(example_halos):
    halos = loaded(example_halos)
    massive = halos.isel(halo=(halos.is_central & (halos.host_mass > 1e12)).values)
    assert massive.static.sel(static_feature="host_beta").median() == pytest.approx(-1.53, abs=0.08)


@pytest.fixture(scope="module")
def multifile(tmp_path_factory):
    return loaded(galscale.ingest(MULTIFILE, tmp_path_factory.mktemp("m") / "halos.zarr"))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(MULTIFILE, tmp_path / "run")


def test_parts_change_nothing(multifile, tmp_path, serial, monkeypatch):
    monkeypatch.setattr("galscale.readers.subfind.gadget4._TREES_AT_ONCE", 7)
    store = galscale.ingest(MULTIFILE / "treedata" / "trees.1.hdf5", tmp_path / "h", block_size=9)
    assert_same(multifile, loaded(store))


def test_grispy_gives_the_same_store(multifile, tmp_path):
    assert_same(
        multifile, loaded(galscale.ingest(MULTIFILE, tmp_path / "h", search="grispy")), 1e-3
    )


def test_min_mass_cuts_haloes_and_not_tracers(multifile, tmp_path):
    heavy = loaded(galscale.ingest(MULTIFILE, tmp_path / "h", min_mass=1e12))
    assert_same(multifile.isel(halo=multifile.peak_mass.values >= 1e12), heavy)


def test_h_free_units_give_the_same_store(multifile, copy, tmp_path):
    def remove_h(file):
        parameters = file["Parameters"].attrs
        parameters["HubbleParam"], parameters["Hubble"] = 1.0, 0.1
        parameters["UnitLength_in_cm"] /= H
        parameters["UnitMass_in_g"] /= H

    edit(copy, remove_h)
    store = loaded(galscale.ingest(copy, tmp_path / "h"))
    assert store.attrs["hubble"] == H
    assert_same(multifile, store)


def test_a_run_with_gas_gives_its_dark_masses(multifile, copy, tmp_path):
    def add_gas(file):
        for name in ("Group/GroupMassType", "Subhalo/SubhaloMassType"):
            if name in file:
                total = file[name][:, 1]
                file[name][:, 0], file[name][:, 1] = total / 2, total / 2

    edit(copy, add_gas)
    store = loaded(galscale.ingest(copy, tmp_path / "h", min_mass=0))
    assert store.attrs["baryon_factor"] == 1
    for name in ("subhalo_mass_history", "host_mass_history"):
        np.testing.assert_allclose(store[name], multifile[name] / DARK / 2, rtol=1e-5)


def test_gravity_only_can_be_overridden_and_vmax_chosen(multifile, tmp_path):
    path = galscale.ingest(MULTIFILE, tmp_path / "h", gravity_only=False, circular_velocity="vmax")
    store = loaded(path)
    np.testing.assert_allclose(store.subhalo_mass, multifile.subhalo_mass / DARK, rtol=1e-6)
    vmax = Run(MULTIFILE, 1).column(32, "Subhalo/SubhaloVmax")
    np.testing.assert_allclose(store.temporal.sel(feature="circular_velocity")[:, -1], vmax)


@pytest.mark.parametrize("damage", ["missing", "truncated"])
@pytest.mark.parametrize(
    "file",
    [
        "treedata/trees.0.hdf5",
        "treedata/trees.2.hdf5",
        "groups_020/fof_subhalo_tab_020.0.hdf5",
        "groups_021/fof_subhalo_tab_021.1.hdf5",
    ],
)
def test_a_bad_file_is_named_and_nothing_is_left(copy, tmp_path, file, damage):
    path = copy / file
    content = path.read_bytes()
    path.unlink()
    if damage == "truncated":
        path.write_bytes(content[: len(content) // 2])
    with pytest.raises(GalscaleError, match=f"{path.name} is {damage}"):
        galscale.ingest(copy, tmp_path / "h")
    assert not (tmp_path / "h").exists()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("TreeHalos/TreeMainProgenitor", 0, "not earlier"),
        ("TreeHalos/TreeMainProgenitor", 10**6, "leaves its tree"),
        ("TreeHalos/TreeFirstHaloInFOFgroup", -1, "TreeFirstHaloInFOFgroup"),
        ("TreeHalos/SnapNum", 500, "snapshot number"),
        ("TreeHalos/GroupNr", 10**6, "does not have"),
        ("TreeTimes/Time", np.nan, "rising scale factors"),
        ("TreeTable/Length", 2**31 - 1, "does not add up"),
    ],
)
def test_damaged_trees_are_refused(copy, tmp_path, column, value, message):
    edit(copy, lambda file: file[column].__setitem__(0, value), "trees.0.hdf5")
    with pytest.raises(GalscaleError, match=message):
        galscale.ingest(copy, tmp_path / "h")


def test_catalogues_of_another_run_are_refused(copy, tmp_path):
    shutil.copy(EXAMPLE / "fof_subhalo_tab_020.hdf5", copy)
    with pytest.raises(GalscaleError, match="the trees expect"):
        galscale.ingest(copy, tmp_path / "h")


def test_an_earlier_snapshot_needs_no_later_catalogue_and_they_may_lie_apart(copy, tmp_path):
    (copy / "treedata").rename(tmp_path / "treedata")
    shutil.rmtree(copy / "groups_030")
    path = galscale.ingest(tmp_path / "treedata", tmp_path / "h", snapshot=28, catalogues=copy)
    mass = Run(MULTIFILE, 1).column(28, "Subhalo/SubhaloMass") * 1e10 / H * DARK
    np.testing.assert_allclose(loaded(path).subhalo_mass, mass, rtol=1e-6)
