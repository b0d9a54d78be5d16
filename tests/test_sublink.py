"""The SubLink reader, against illustris_python and against the same haloes in GADGET-4's files."""

import shutil

import h5py
import numpy as np
import pytest

import galscale
from galscale import GalscaleError
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.readers.simulations import Simulation, stated
from galscale.readers.subfind import radii, sublink
from galscale.readers.subfind.catalogues import SUBHALO_COLUMNS
from galscale.readers.subfind.tng_api_files import read_branch
from galscale.readers.subfind.units import Units
from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS
from galscale.workflow import EXAMPLE
from tests.helpers import AGES, MULTIFILE, assert_same, loaded
from tests.sublink_runs import TREES, H, edit, joined, sample_run

pytestmark = pytest.mark.usefixtures("serial")


@pytest.fixture
def ingest(tmp_path):
    store = tmp_path / "halos.zarr"
    return lambda source, **given: loaded(galscale.ingest(source, store, overwrite=True, **given))


@pytest.fixture(scope="module")
def gadget(tmp_path_factory):
    return loaded(galscale.ingest(MULTIFILE, tmp_path_factory.mktemp("g") / "halos.zarr"))


@pytest.fixture(scope="module")
def tng(tmp_path_factory):
    return sample_run(MULTIFILE).write_tng(tmp_path_factory.mktemp("tng"))


@pytest.fixture
def copy(tng, tmp_path):
    return shutil.copytree(tng, tmp_path / "run")


@pytest.fixture
def run():
    return sample_run(MULTIFILE)


def assert_alike(first, second):
    """Positions that were rounded in another unit move the skews of close neighbours."""
    assert_same(first.drop_vars("temporal"), second.drop_vars("temporal"), 2e-5)
    np.testing.assert_allclose(first.temporal, second.temporal, rtol=1e-3, atol=2e-3)


@pytest.fixture(scope="module")
def real(reference_data, tmp_path_factory):
    folder = reference_data / "trees" / "sublink_L20_n56"
    halos = loaded(galscale.ingest(folder, tmp_path_factory.mktemp("s") / "halos.zarr"))
    return folder, halos, np.load(folder / "expected_mpb_illustris_python.npz")


def test_masses_equal_illustris_pythons_and_hosts_are_the_final_centrals(real):
    folder, halos, expected = real
    files = list((folder / "output" / "groups_099").iterdir())
    central = joined(files, "Group/GroupFirstSub")[joined(files, "Subhalo/SubhaloGrNr")]
    np.testing.assert_array_equal(halos.host_id, central)
    np.testing.assert_array_equal(halos.is_central, central == np.arange(317))
    for name, mass in (
        ("subhalo", expected["SubhaloMassDM"]),
        ("host", expected["GroupMassDM"][central]),
    ):
        mass = mass[:, 3::3] * 1e10 / H * halos.attrs["baryon_factor"]
        found = halos[f"{name}_mass_history"].values
        np.testing.assert_allclose(found[mass > 0], mass[mass > 0], rtol=1e-5)


def test_skipped_snapshots_are_interpolated_without_a_spike(real):
    _, halos, expected = real
    mass = expected["SubhaloMassDM"].astype(float) * 1e10 / H * halos.attrs["baryon_factor"]
    skips = np.argwhere((mass <= 0) & (np.cumsum(mass > 0, axis=1) > 0))
    skips = skips[skips[:, 1] % 3 == 0]
    assert len(skips) > 15
    for halo, snapshot in skips:
        sides, time = [snapshot - 1, snapshot + 1], snapshot // 3 - 1
        between = np.exp(np.interp(AGES[snapshot], AGES[sides], np.log(mass[halo, sides])))
        assert halos.subhalo_mass_history[halo, time] == pytest.approx(between, rel=1e-5)
        rate = halos.temporal.sel(feature="subhalo_accretion_rate")[halo, time + 1]
        if (later := mass[halo, snapshot + 3]) > 0:
            smooth = (later - between) / (AGES[snapshot + 3] - AGES[snapshot])
            assert rate == pytest.approx(smooth, abs=1e-4 * later)


def test_radii_from_gadget4s_catalogues_equal_its_own_readers(real, reference_data, ingest):
    _, halos, _ = real
    gadget = ingest(reference_data / "trees" / "gadget4_L20_n56", omega_baryon=0.0486)
    same = np.isclose(*(h.subhalo_mass_history / h.baryon_factor for h in (halos, gadget)), 1e-5, 0)
    assert same.mean() > 0.9
    found = (each.half_mass_radius_history.values[same] for each in (halos, gadget))
    np.testing.assert_allclose(*found, rtol=1e-5)


@pytest.mark.parametrize("without", [(), ("SubhaloHalfmassRad",)])
def test_physical_radii_are_made_comoving(run, gadget, ingest, tmp_path, caplog, without):
    run.rows["SubhaloHalfmassRadType"] *= run.a[run.rows["SnapNum"], None]
    with caplog.at_level("INFO", "galscale"):
        assert_alike(gadget, ingest(run.write_tng(tmp_path / "run", without=without)))
    assert "radii are physical" in caplog.text


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("api_TNG100-1/sublink_mpb_565261", "TNG100-1"),
        ("api_Illustris-3/sublink_mpb_1030", "Illustris-3"),
    ],
)
def test_real_arepo_radii_are_never_taken_for_physical(reference_data, file, name):
    known = stated(ReadOptions(simulation=name), reference_data, (), Simulation())
    rows = read_branch(reference_data / "tng" / f"{file}.hdf5", SUBHALO_COLUMNS)
    Units.usual(known.hubble).convert(rows, file)
    scale_factor = np.array(known.scale_factors)[rows["snapshot"]]

    def are_physical(**changed):
        return radii.are_physical(rows | changed, scale_factor, known.cosmology)

    assert not are_physical()
    assert not are_physical(vmax=rows["vmax"] * np.sqrt(scale_factor))  # one sign is not enough
    assert are_physical(radius=rows["radius"] * scale_factor)


@pytest.mark.parametrize("source", [".", "output", TREES, f"{TREES}/tree_extended.1.hdf5"])
def test_any_part_of_the_run_will_do_as_the_source(tng, source):
    reader = open_source(tng / source, None, ReadOptions())
    assert (reader.info.format, len(reader.info.scale_factors)) == ("sublink", 33)
    assert (reader.size(0).rows, reader.size(0).haloes) == (1114, 62)
    assert 0 < reader.size(1e12).haloes < 31


def test_the_store_equals_gadget4s_whatever_the_parts(tng, gadget, ingest):
    assert joined((tng / TREES).iterdir(), "SubhaloID").max() > 2**53
    assert_alike(gadget, ingest(tng, block_size=16))


def test_the_central_is_subfinds_and_not_sublinks(run, gadget, ingest, tmp_path):
    head = run.rows["FirstSubhaloInFOFGroupID"]
    last_member = np.zeros_like(head)
    np.maximum.at(last_member, head, np.arange(len(head)))
    assert (last_member[head] != head).sum() > 20
    run.rows["FirstSubhaloInFOFGroupID"] = last_member[head]
    assert_alike(gadget, ingest(run.write_tng(tmp_path / "run")))


@pytest.mark.slow
def test_illustris_takes_its_groups_from_the_catalogues(run, gadget, ingest, tmp_path):
    run.write_trees(tmp_path / "run" / "trees" / "SubLink", without=("Group", "SubhaloVmax"))
    for n in range(8, 33):
        run.write_catalogue(tmp_path / "run", n, name=f"groups_{n:03d}/groups_{n:03d}.{{}}.hdf5")
    assert_alike(gadget.drop_vars("flags"), ingest(tmp_path / "run").drop_vars("flags"))
    shutil.rmtree(tmp_path / "run" / "groups_020")
    with pytest.raises(GalscaleError, match=r"groups_020/groups_020.0.hdf5 is missing.*GroupVel"):
        ingest(tmp_path / "run")


@pytest.mark.slow
def test_camels_with_other_units_and_renumbered_files(run, gadget, ingest, tmp_path):
    run.header |= {"UnitLength_in_cm": 3.085678e24, "UnitMass_in_g": 1.989e33}
    run.header["BoxSize"] /= 1e3
    del run.header["OmegaBaryon"]
    for name in ("SubhaloPos", "SubhaloHalfmassRadType"):
        run.rows[name] = run.rows[name] / 1e3
    for name in ("Mass", "SubhaloMassType", "GroupMassType"):
        run.rows[name] = run.rows[name] * 1e10
    run.write_trees(tmp_path / "SubLink" / "LH_0", files=1)
    for n in range(33):
        run.write_catalogue(tmp_path / "LH_0", n, name=f"groups_{26 + 2 * n:03d}.hdf5")
    with pytest.raises(GalscaleError, match="--catalogues"):
        ingest(tmp_path / "SubLink" / "LH_0")
    halos = ingest(tmp_path / "SubLink" / "LH_0", catalogues=tmp_path / "LH_0", omega_baryon=0.0486)
    assert_alike(gadget, halos)


def test_trees_and_the_last_catalogue_are_enough_at_tngs_times(example_halos, ingest, tmp_path):
    run = sample_run(EXAMPLE)
    assert_alike(loaded(example_halos), ingest(run.write_tng(tmp_path / "run", [99])))


@pytest.mark.parametrize("other", ["cosmology", "catalogue", "velocities"])
@pytest.mark.slow
def test_tngs_times_are_not_assumed_for_another_run(other, ingest, tmp_path):
    run = sample_run(EXAMPLE)
    run.a = TNG_SCALE_FACTORS**1.5
    if other == "cosmology":
        run.header["HubbleParam"] = 0.7
    if other == "velocities":
        run.rows["GroupVel"] *= np.sqrt(TNG_SCALE_FACTORS)[run.rows["SnapNum"], None]
    run.write_tng(tmp_path / "run", [50, 99] if other == "catalogue" else [99])
    with pytest.raises(GalscaleError, match=r"tab_012.0.hdf5.*tab_098.0.hdf5.*--scale-factors"):
        ingest(tmp_path / "run")


@pytest.mark.slow
def test_scale_factors_stand_in_for_catalogues(run, gadget, ingest, tmp_path):
    folder, times = run.write_tng(tmp_path / "run", [20, 32]), tmp_path / "times.txt"
    np.savetxt(times, run.a)
    assert_alike(gadget, ingest(folder, scale_factors=times))
    np.savetxt(times, run.a**1.1)
    with pytest.raises(GalscaleError, match="Snapshot 20 is listed at"):
        ingest(folder, scale_factors=times)


def pass_over(run, dropped):
    rows, link, kept = run.rows, run.rows["FirstProgenitorID"], ~dropped
    link[:] = np.where((link >= 0) & ~kept[link], link[link], link)
    new_row = np.cumsum(kept) - 1
    for name in ("FirstProgenitorID", "FirstSubhaloInFOFGroupID"):
        rows[name] = np.where(rows[name] < 0, -1, new_row[rows[name]])
    run.rows = {name: values[kept] for name, values in rows.items()}
    return run


def test_a_snapshot_that_the_trees_pass_over_gives_no_empty_environment(run, ingest, tmp_path):
    halos = ingest(pass_over(run, run.rows["SnapNum"] == 29).write_tng(tmp_path / "run"))
    assert (halos.temporal.sel(feature="overdensity_5mpc")[0, 8:] > 0).all()


def test_no_snapshot_is_dropped_for_being_absent_from_the_sample(tng, gadget, ingest, monkeypatch):
    """In a large run the sample is a few branches, which may all skip one."""
    monkeypatch.setattr(sublink, "_SAMPLE", 32)
    monkeypatch.setattr("galscale.readers.subfind.sublink_times._PLENTY", 1)
    reader = open_source(tng, None, ReadOptions())
    seen = np.unique(reader._sample()["snapshot"])
    assert (np.diff(seen) > 1).any()
    assert len(reader.info.scale_factors) == 33
    assert_alike(gadget, ingest(tng))


def test_the_last_snapshot_is_found_beyond_the_first_rows(run, tmp_path, monkeypatch):
    tree, snapshot = run.rows["tree"], run.rows["SnapNum"]
    pass_over(run, (tree == 0) & (snapshot == 32)).write_trees(tmp_path / TREES)
    whole = sample_run(MULTIFILE)
    for number in range(33):
        whole.write_catalogue(tmp_path / "output", number)
    monkeypatch.setattr(sublink, "_SAMPLE", 128)
    assert (run.rows["SnapNum"][:128] < 32).all()
    assert open_source(tmp_path, None, ReadOptions()).info.scale_factors[-1] == whole.a[32]


@pytest.mark.slow
def test_snapshot_ends_the_histories_early(tng, run, ingest):
    halos, rows = ingest(tng, snapshot=25), run.at(25)
    assert halos.time[-1] == pytest.approx(PLANCK_2015.age(run.a[25]), rel=5e-3)
    np.testing.assert_array_equal(halos.host_id, run.rows["GroupFirstSub"][rows])
    mass = run.rows["Mass"][rows] * 1e10 / H * halos.attrs["baryon_factor"]
    np.testing.assert_allclose(halos.subhalo_mass, mass, rtol=1e-6)
    assert_alike(halos, ingest(MULTIFILE, snapshot=25))
    with pytest.raises(GalscaleError, match="--snapshot is 33; expected 1 to 32"):
        ingest(tng, snapshot=33)


def test_flagged_and_dark_matter_free_subhaloes_get_no_galaxy(run, gadget, ingest, tmp_path):
    final = run.add_baryons().at(32)
    run.rows["SubhaloFlag"] = ~np.isin(np.arange(len(run.rows["Mass"])), final[[2, 30]])
    run.rows["SubhaloMassType"][final[40], 1] = run.rows["SubhaloHalfmassRadType"][final[40], 1] = 0
    halos = ingest(run.write_tng(tmp_path / "run", without=("SubhaloFlag",)), min_mass=0)
    assert set(range(62)) - set(halos.halo_id.values) == {2, 30, 40}
    assert halos.attrs["baryon_factor"] == 1
    mass = gadget.subhalo_mass.sel(halo=gadget.halo_id.isin(halos.halo_id))
    np.testing.assert_allclose(halos.subhalo_mass * gadget.attrs["baryon_factor"], mass, 1e-6)


@pytest.mark.slow
def test_sublink_gal_has_the_neighbours_that_its_trees_lack(run, ingest, tmp_path):
    run.add_baryons()
    whole = ingest(run.write_tng(tmp_path / "run"))
    tree = run.rows["tree"]
    starless = np.isin(tree, np.unique(tree[run.at(32)[20:]])) & ~np.isin(
        tree, tree[run.at(32)[:20]]
    )
    run.rows["SubhaloMassType"][starless, 4] = 0
    run.rows["Mass"] = run.rows["SubhaloMassType"][:, 0]
    shutil.rmtree(tmp_path / "run")
    halos = ingest(run.write_tng(tmp_path / "run", keep=~starless), block_size=12)
    assert 20 <= halos.sizes["halo"] < 40
    assert_alike(whole.isel(halo=halos.halo_id.values), halos)


@pytest.mark.parametrize(
    "file",
    [
        *(f"{TREES}/tree_extended.{number}.hdf5" for number in range(3)),
        "output/groups_032/fof_subhalo_tab_032.0.hdf5",
        "output/groups_032/fof_subhalo_tab_032.1.hdf5",
        "output/groups_020/fof_subhalo_tab_020.0.hdf5",
    ],
)
def test_a_missing_file_is_named_and_nothing_is_left(copy, tmp_path, file):
    (copy / file).unlink()
    with pytest.raises(GalscaleError, match=f"{file} is missing"):
        galscale.ingest(copy, tmp_path / "h")
    assert not (tmp_path / "h").exists()


def test_catalogues_alone_are_refused_for_want_of_trees(copy, ingest):
    with pytest.raises(GalscaleError, match=f"Give the trees: .*{TREES}"):
        ingest(copy / "output" / "groups_032")
    shutil.rmtree(copy / "postprocessing")
    with pytest.raises(GalscaleError, match=r"tree_extended\.K\.hdf5 .* is missing"):
        ingest(copy)


def test_catalogues_of_another_run_are_refused(copy, ingest):
    def lighten(file):
        if "Subhalo" in file:
            file["Subhalo/SubhaloMassType"][...] *= 0.84

    edit(copy, lighten, "*tab_032*")
    with pytest.raises(GalscaleError, match="has a dark mass of"):
        ingest(copy)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("FirstProgenitorID", 0, "not earlier"),
        ("FirstProgenitorID", 10**16 + 1, "FirstProgenitorID of 0"),
        ("FirstSubhaloInFOFGroupID", -1, "FirstSubhaloInFOFGroupID of 0"),
        ("SnapNum", -3, "SnapNum is -3"),
        ("SubfindID", 10**9, "in no tree"),
        ("SubhaloPos", np.nan, "a position comes to nan"),
    ],
)
def test_damaged_trees_are_refused(copy, ingest, column, value, message):
    with h5py.File(copy / TREES / "tree_extended.0.hdf5", "r+") as file:
        file[column][0] = value
    with pytest.raises(GalscaleError, match=message):
        ingest(copy)
