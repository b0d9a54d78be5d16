"""Star particles, cosmic-web distances and web-API folders, against sums by hand and real files."""

import shutil

import h5py
import numpy as np
import pytest

import galscale
from galscale import GalscaleError
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.readers.subfind.stars import STAR_COLUMNS, StarHistories
from galscale.readers.subfind.tables import JoinedTable
from galscale.source import Branches
from galscale.timegrid import PLANCK_2015, TimeGrid, mass_per_bin
from tests.helpers import MULTIFILE, assert_same, loaded
from tests.sublink_runs import H, edit, sample_run, write

pytestmark = pytest.mark.usefixtures("serial")

WEB = {"node": "node", "minimum": "minima", "filament": "skel"}
WEB |= {"saddle_1": "saddle_1", "saddle_2": "saddle_2"}


@pytest.fixture(scope="module")
def run():
    return sample_run(MULTIFILE).add_baryons()


@pytest.fixture(scope="module")
def tng(run, tmp_path_factory):
    folder = run.write_tng(tmp_path_factory.mktemp("tng"))
    run.write_snapshot(folder / "output")
    return folder


@pytest.fixture(scope="module")
def box(tng, tmp_path_factory):
    return loaded(galscale.ingest(tng, tmp_path_factory.mktemp("box") / "halos.zarr"))


@pytest.fixture
def ingest(tmp_path):
    store = tmp_path / "halos.zarr"
    return lambda source, **given: loaded(galscale.ingest(source, store, overwrite=True, **given))


@pytest.fixture
def copy(tng, tmp_path):
    return shutil.copytree(tng, tmp_path / "run")


def assert_has_the_stars(halos, run):
    edges = np.r_[0, halos.time]
    for row, halo in enumerate(halos.halo_id.values):
        sfr, metallicity = run.expected_stars(halo, edges, PLANCK_2015)
        np.testing.assert_allclose(halos.sfr_history.values[row], sfr, rtol=1e-5)
        found = halos.metallicity_history.values[row]
        np.testing.assert_allclose(found[sfr > 0], metallicity[sfr > 0], rtol=1e-5)


def test_histories_are_those_of_each_subhalos_own_stars_without_wind(box, run):
    assert len(run.stars[0]) > len(run.particles) / 8  # so that it spans chunks
    assert box.sizes["halo"] == 62 and not box.sfr_history[4].any()
    assert_has_the_stars(box, run)


@pytest.mark.slow
def test_batches_and_parts_change_nothing(box, tng, ingest, monkeypatch):
    monkeypatch.setattr("galscale.readers.subfind.stars.ROWS_AT_ONCE", 701)
    monkeypatch.setattr("galscale.readers.subfind.tables.ROWS_AT_ONCE", 11)
    monkeypatch.setattr("galscale.readers.subfind.tables._SLAB", 97)
    assert_same(box, ingest(tng, block_size=16))


@pytest.mark.slow
def test_stars_in_one_file_at_an_earlier_snapshot(ingest, tmp_path):
    run = sample_run(MULTIFILE).add_baryons(27)
    run.write_snapshot(run.write_tng(tmp_path / "run") / "output", 1, "snapshot_027.hdf5", 27)
    assert_has_the_stars(ingest(tmp_path / "run", snapshot=27), run)


@pytest.mark.slow
def test_a_snapshot_that_is_partly_there_is_refused_unless_stars_are_declined(copy, ingest):
    for chunk in (0, 7):
        (copy / "output" / "snapdir_032" / f"snap_032.{chunk}.hdf5").unlink()
    with pytest.raises(GalscaleError, match=r"snap_032.0.hdf5, snap_032.7.hdf5.*--no-stars"):
        ingest(copy)
    assert "sfr_history" not in ingest(copy, stars=False)
    shutil.rmtree(copy / "output" / "snapdir_032")
    assert not open_source(copy, None, ReadOptions()).info.has_star_particles
    with pytest.raises(GalscaleError, match=r"--stars needs .*snap_032\.K"):
        ingest(copy, stars=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["Header"].attrs.modify("Time", 0.9), "is at scale factor 0.9"),
        (lambda file: file.pop("PartType4/GFM_InitialMass"), "no PartType4/GFM_InitialMass"),
        (lambda file: file["PartType4/Masses"].__setitem__(..., 1e-4), "do not add up"),
        (lambda file: file["PartType4/GFM_Metallicity"].__setitem__(..., 2), "Metallicity of 2"),
    ],
)
@pytest.mark.slow
def test_the_wrong_snapshot_is_refused(copy, ingest, change, message):
    edit(copy, change, "snap_032.[02-8].hdf5")
    with pytest.raises(GalscaleError, match=message):
        ingest(copy)


@pytest.fixture
def web(run, tmp_path):
    """Synthetic distances to a few points of each kind, one of which is a subhalo."""
    position = run.rows["SubhaloPos"][run.at(32)]
    points = np.random.default_rng(1).uniform(0, 12000, (5, 3, 1, 3))
    points[0, 0] = position[0]
    distances = np.linalg.norm(position - points, axis=-1).min(axis=1)
    columns = {f"d_{name}": values for name, values in zip(WEB.values(), distances, strict=True)}
    return tmp_path / "web.hdf5", columns | {"subhalo_ID": np.arange(62)}


@pytest.mark.parametrize("format", ["sublink", "gadget4", "tng-api"])
def test_cosmic_web_distances_become_features(format, web, tng, run, ingest, tmp_path):
    write(*web)
    source, options = {"sublink": tng, "gadget4": MULTIFILE}.get(format, tmp_path / "api"), {}
    if format == "tng-api":
        options = run.write_api(source, [0, 1, 17, 50])
    halos = ingest(source, cosmic_web=web[0], **options)
    for feature, name in WEB.items():
        mpc = np.maximum(web[1][f"d_{name}"][halos.halo_id] / 1e3 / H, 1e-3)
        found = halos.static.sel(static_feature=f"log_{feature}_distance")
        np.testing.assert_allclose(found, np.log10(mpc), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: {n: v[:-1] for n, v in c.items()}, r"has 61 rows.*\(62\)"),
        (lambda c: {n.replace("subhalo", "group"): v for n, v in c.items()}, "is for groups"),
        (lambda c: {n: v[::-1] for n, v in c.items()}, "not in order"),
        (lambda c: c | {"d_node": c["d_node"][::-1]}, "does not fit these haloes"),
        (lambda c: c | {"d_skel": c["d_skel"] * np.nan}, "not finite"),
        (lambda c: {n: v / 1e3 if n[0] == "d" else v for n, v in c.items()}, "kpc/h"),
    ],
)
def test_the_wrong_cosmic_web_is_refused(web, tng, ingest, change, message):
    write(web[0], change(web[1]))
    with pytest.raises(GalscaleError, match=message):
        ingest(tng, cosmic_web=web[0])


def test_a_cosmic_web_named_for_another_snapshot_is_refused(web, tng, ingest):
    write(path := web[0].with_name("subhalo_TNG100_S99_M8-5_STEL.hdf5"), web[1])
    with pytest.raises(GalscaleError, match="named for snapshot 99"):
        ingest(tng, cosmic_web=path)


def test_api_branches_give_the_boxs_store_without_its_environment(box, run, ingest, tmp_path):
    options = run.write_api(tmp_path / "api", range(20))
    halos = ingest(tmp_path / "api", block_size=6, **options)
    assert not halos.is_central.all() and "overdensity_1mpc" not in halos.feature
    part = box.isel(halo=slice(20)).sel(feature=halos.feature).drop_vars("position_history")
    assert_same(part, halos)
    size = open_source(tmp_path / "api", None, ReadOptions(**options)).size(0)
    assert (size.haloes, size.rows) == (20, sum(len(run.branch(r)) for r in run.at(32)[:20]))


def test_api_hosts_need_every_central(run, ingest, tmp_path, caplog):
    satellite = int(np.flatnonzero(run.rows["GroupFirstSub"][run.at(32)] == 0)[1])
    halos = ingest(tmp_path / "api", **run.write_api(tmp_path / "api", [satellite, 50]))
    assert "host_mass" not in halos and halos.host_id.values.tolist() == [0, 50]
    assert "sublink_mpb_0.hdf5 is missing" in caplog.text


def test_api_branches_end_early(run, ingest, tmp_path):
    options = run.write_api(tmp_path / "api", [0, 20])
    halos = ingest(tmp_path / "api", snapshot=25, stars=False, **options)
    rows = [
        r for halo in (0, 20) for r in run.branch(run.at(32)[halo]) if run.rows["SnapNum"][r] == 25
    ]
    np.testing.assert_array_equal(halos.halo_id, np.sort(run.rows["SubfindID"][rows]))


def _halve_stars(folder):
    with h5py.File(folder / "galaxy999.hdf5", "r+") as file:
        for name, values in list(file["PartType4"].items()):
            file["PartType4"][name + "_"] = values[::2]
            del file["PartType4"][name]
            file["PartType4"].move(name + "_", name)


def _set(name, value):
    return lambda folder: edit(folder, lambda f: f["Header"].attrs.create(name, value), "*999*")


def _change(name, factor):
    return lambda folder: edit(
        folder, lambda f: f[name].write_direct(f[name][...] * factor), "*_2.*"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "galaxy999.hdf5").unlink(), "cutout_1.hdf5 is missing"),
        (_set("CutoutType", "halo"), "cutout_1.hdf5 is missing"),
        (_set("SnapshotNumber", 31), "cutout_1.hdf5 is missing"),
        (_set("SimulationName", "another"), "is from another"),
        (_halve_stars, "750 star particles, and subhalo 1 has 1,500"),
        (lambda f: shutil.copy(f / "sublink_mpb_1.hdf5", f / "sublink_mpb_1 (1).hdf5"), "both of"),
        (_change("SubhaloMassType", 8), "another particle mass"),
        (_change("SnapNum", 2), "of snapshot 64; expected 32"),
        (_change("SnapNum", 0), "not one main branch"),
    ],
)
def test_api_files_that_do_not_match_are_refused(run, ingest, tmp_path, change, message):
    options = run.write_api(tmp_path / "api", range(3))
    change(tmp_path / "api")
    with pytest.raises(GalscaleError, match=message):
        ingest(tmp_path / "api", **options)


def formed(sfr, metallicity, edges):
    mass = mass_per_bin(sfr, edges)
    return mass.sum(), (mass * metallicity).sum() / mass.sum()


def test_the_real_tng100_galaxy_has_its_published_stars(reference_data, ingest):
    halos = ingest(reference_data / "tng" / "api_TNG100-1")
    assert (halos.halo_id.item(), halos.is_central.item()) == (565261, False)
    assert halos.subhalo_mass.item() == pytest.approx(9300 * 5.05574296e6 / H, rel=1e-5)
    found = formed(halos.sfr_history.values, halos.metallicity_history.values, np.r_[0, halos.time])
    assert found == pytest.approx((8.8566e8, 0.0071126), rel=1e-5)


def test_real_cutouts_are_binned_without_their_wind(reference_data):
    def binned(name, count):
        table = JoinedTable("PartType4", (reference_data / "tng" / name,), (count,))
        grid, stars = TimeGrid.standard(), table.read(STAR_COLUMNS, 0, count)
        histories = StarHistories(1, grid)
        histories.add(np.zeros(count, int), stars, name)
        found = histories.added_to(Branches(*np.zeros((3, 1))), 1e10 / H)
        return stars, formed(found.sfr_history, found.metallicity_history, grid.edges)

    _, found = binned("api_TNG100-1/tng100_subhalo_155.hdf5", 6670)
    assert found == pytest.approx((1.06567e10, 0.0143263), rel=1e-5)
    stars, (mass, _) = binned("stars/SimSpin_example_IllustrisTNG.hdf5", 2000)
    without_wind = stars["mass"][np.argsort(stars["birth"])[4:]].sum()
    assert mass == pytest.approx(without_wind * 1e10 / H, rel=1e-6)


def test_real_tng_radii_are_comoving(reference_data, ingest):
    """About 0.4 of the comoving R200m; physical ones would be a times that."""
    halo = ingest(reference_data / "tng" / "api_TNG100-1").isel(halo=0, time=slice(3, 12))
    mean_density = 2.775e11 * H**2 * (0.3089 - 0.0486)
    r200 = (halo.subhalo_mass_history / (200 * 4 / 3 * np.pi * mean_density)) ** (1 / 3)
    assert 0.35 < (halo.half_mass_radius_history / r200).median() < 0.65


def test_the_real_illustris_branch_is_read_once_its_run_is_named(reference_data, ingest):
    halos = ingest(reference_data / "tng" / "api_Illustris-3", simulation="Illustris-3")
    assert (halos.halo_id.item(), halos.is_central.item()) == (1030, True)
    assert halos.subhalo_mass.item() == pytest.approx(17620.2 * 1e10 / 0.704, rel=1e-5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("api_Illustris-3", "--simulation"),
        ("api_Illustris-3/lhalotree_mpb_1030.hdf5", "Give .*sublink_mpb_1030.hdf5"),
        ("api_TNG100-1/stars_565261.hdf5", "Give .*sublink_mpb_565261.hdf5"),
        ("api_TNG100-1/tng100_subhalo_155.hdf5", "sublink_mpb_155.hdf5 is missing"),
        ("api_TNG50-1", "sublink_mpb_27.hdf5 is missing"),
        ("stars", "sublink_mpb_9.hdf5 is missing"),
        ("TNG100-1", "(?s)tree_extended.*447 files are missing.*tab_099.0.hdf5"),
        ("TNG100-2/groups_099", "(?s)tree_extended.*54 files are missing.*tab_099.2.hdf5"),
    ],
)
def test_other_real_fragments_are_refused_by_what_they_lack(
    reference_data, ingest, source, message
):
    with pytest.raises(GalscaleError, match=message):
        ingest(reference_data / "tng" / source)
