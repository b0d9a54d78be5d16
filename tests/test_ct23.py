"""The authors' training set, as synthetic files in its layout. No real file has been seen."""

import numpy as np
import pytest

import galscale
from galscale import GalscaleError
from galscale.cli import main
from galscale.engine.store import Store
from galscale.pipeline.training_set import TrainingSet
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from galscale.timegrid import TNG_SCALE_FACTORS
from galscale.workflow import EXAMPLE
from tests.ct23_layout import as_two_runs, authors_datasets, resampled, write_authors_files
from tests.helpers import assert_same, loaded
from tests.quick_networks import leave_untrained

pytestmark = pytest.mark.usefixtures("serial")


@pytest.fixture(scope="module")
def original(synthetic_halos):
    return as_two_runs(loaded(synthetic_halos))


@pytest.fixture(scope="module")
def files(original, tmp_path_factory):
    return write_authors_files(original, tmp_path_factory.mktemp("synthetic_ct23") / "files")


@pytest.fixture(scope="module")
def store(files):
    return galscale.ingest(files, files.with_name("halos.zarr"), min_mass=0)


def features(halos):
    temporal = {name: halos.temporal.sel(feature=name).values for name in halos.feature.values}
    static = halos.static_feature.values
    return temporal | {name: halos.static.sel(static_feature=name).values for name in static}


def test_features_come_back_as_they_were_measured_from_trees(original, store):
    halos = loaded(store)
    np.testing.assert_array_equal(halos.halo_id, original.run * 10**9 + original.row)
    assert len(np.unique(original.row)) < len(original.row)
    assert (halos.attrs["synthetic"], halos.attrs["baryon_factor"]) == (True, 1)
    for name in ("sfr_history", "metallicity_history", "host_mass_history"):
        np.testing.assert_allclose(halos[name], original[name], rtol=1e-5)

    found, expected = features(halos), features(original)
    for kind in ("central", "satellite"):
        rows = halos.is_central.values == (kind == "central")
        for name, feature in galscale.schema.FEATURES.items():
            if kind in feature.types and feature.group != "web":
                ours, theirs = found[name][rows], expected[name][rows]
                # A rate is a difference of float32 masses.
                rounding = 1e-5 * np.nan_to_num(np.abs(theirs)).max(axis=-1, keepdims=True)
                close = np.isclose(ours, theirs, 1e-4, rounding, equal_nan=True)
                assert close.mean() > (0.99 if "beta" in name else 0.9999), (kind, name)
    centrals = halos.is_central.values
    assert np.isnan(found["subhalo_accretion_rate"][centrals]).all()
    kpc = 10 ** authors_datasets(original, "central")["d_skel"]
    np.testing.assert_allclose(10 ** found["log_filament_distance"][centrals], kpc / 1000, 1e-5)


def test_groups_are_found_from_the_history_that_they_share(original, store):
    halos = loaded(store)
    first_member = halos.halo_id.groupby(original.host_id.drop_vars("halo_id")).min()
    np.testing.assert_array_equal(halos.host_id, first_member.sel(host_id=original.host_id.values))
    assert (halos.host_id != halos.halo_id).sum() > 50


def test_time_order_spelling_and_blocks_make_no_difference(original, store, tmp_path):
    def change(kind, data):
        data = {n: v[..., ::-1] if v.ndim > 1 or n == "time" else v for n, v in data.items()}
        renamed = {"delta1": None, "delta_1": data["delta1"]} if kind == "central" else {}
        return data | renamed | {"ID": data["ID"].astype(float)}

    files = write_authors_files(original, tmp_path / "files", change)
    assert_same(
        loaded(galscale.ingest(files, tmp_path / "h", min_mass=0, block_size=300)), loaded(store)
    )


@pytest.mark.parametrize("rates", ["bin means", "of one snapshot", "means of three", "centred"])
def test_features_are_galscales_however_the_rates_were_taken(
    rates, original, store, tmp_path, caplog
):
    has_central = original.host_id.isin(original.halo_id[original.is_central]).values
    lost = original.host_id[~original.is_central & has_central][0]
    given = original.isel(halo=(original.halo_id != lost).values)
    files = write_authors_files(given, tmp_path / "files", resampled(given, rates))
    halos = loaded(galscale.ingest(files, tmp_path / "halos.zarr", min_mass=0))

    kept = (has_central & (original.host_id != lost)).values
    if rates == "bin means":
        kept = (original.halo_id != lost).values
    assert ("whose group's history" in caplog.text) == (rates != "bin means")
    expected = loaded(store).isel(halo=kept)
    np.testing.assert_array_equal(halos.halo_id, expected.halo_id)
    for name in ("subhalo_mass_history", "host_mass_history", "half_mass_radius_history"):
        np.testing.assert_allclose(halos[name], expected[name], rtol=1e-5)
    ours = [name not in halos.foreign_features for name in halos.static_feature.values]
    close = np.isclose(halos.static, expected.static, 1e-3, equal_nan=True)
    assert close[:, ours].mean() > 0.999
    assert halos.attrs["mass_definition"] == "subfind"


@pytest.mark.parametrize("values", ["at middles", "means of three"])
def test_values_from_within_the_bins_are_moved_to_their_ends(values, original, store, tmp_path):
    change = resampled(original, "means of three", values)
    files = write_authors_files(original, tmp_path / "files", change)
    halos, expected = loaded(galscale.ingest(files, tmp_path / "h", min_mass=0)), loaded(store)
    expected = expected.isel(halo=expected.halo_id.isin(halos.halo_id).values)
    np.testing.assert_allclose(halos.subhalo_mass, expected.subhalo_mass, rtol=1e-5)
    early = {"time": slice(4, 12)}  # when haloes grow by a tenth or so in one snapshot
    for name in ("subhalo_mass_history", "host_mass_history"):
        ratio = (halos[name] / expected[name].where(expected[name] > 0)).isel(early)
        assert ratio.median() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("rates", "definition"), [("bin means", "subfind"), ("of one snapshot", "subfind-scaled")]
)
def test_a_centrals_subhalo_never_passes_for_its_group(rates, definition, original, tmp_path):
    bound = original.assign(host_mass_history=original.subhalo_mass_history)

    def change(kind, data):
        changed = resampled(original, rates)(kind, data)
        return changed | {"vcirc": resampled(bound, rates)(kind, data)["vcirc"]}

    files = write_authors_files(original, tmp_path / "files", change)
    assert open_source(files, None, ReadOptions()).info.mass_definition == definition


def test_tng300s_summaries_may_be_from_before_its_correction(original, tmp_path):
    def change(kind, data):
        return {name: data[name] - 0.2 * (data["simu"] == 300) for name in ("logMS", "logZS")}

    files = write_authors_files(original, tmp_path / "files", change)
    assert open_source(files, None, ReadOptions()).info.format == "ct23"


@pytest.mark.parametrize(("name", "factor"), [("mhdot", 1e-9), ("vcirc", 0.6774**0.5)])
def test_wrong_units_are_refused_with_rates_of_one_snapshot(name, factor, original, tmp_path):
    def change(kind, data):
        data = resampled(original, "of one snapshot")(kind, data)
        return data | {name: data[name] * factor} if name in data else data

    with pytest.raises(GalscaleError, match=f"assumption that {name} is"):
        open_source(write_authors_files(original, tmp_path / "f", change), None, ReadOptions())


def scaled(name, factor):
    return lambda data: {name: data[name] * factor}


def backwards(name):
    return lambda data: {name: data[name][:, ::-1]}


def other_radii(factor):
    return lambda data: {"rhalf": data["rhalf"] * factor, "vcirc": data["vcirc"] / factor**0.5}


def uncorrected(data):
    factor = np.where(data["simu"] == 300, 0.7, 1)
    return {"SFH": data["SFH"] * factor[:, None], "logMS": data["logMS"] + np.log10(factor)}


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("central", scaled("Mhdot", 0.6774), "Mhdot is in Msun/Gyr.* is 0.677"),
        ("satellite", scaled("mhdot", 1e-9), "mhdot is in Msun/Gyr"),
        ("satellite", scaled("Mhdot", 1 / 0.6774), "Mhdot is in Msun/Gyr"),
        ("central", backwards("rhalf"), "vcirc is √"),
        ("central", scaled("rhalf", 0.6774), "vcirc is √"),
        ("central", other_radii(1000), "rhalf is in comoving Mpc"),
        ("satellite", other_radii(TNG_SCALE_FACTORS[3::3]), "rhalf is in comoving Mpc"),
        ("central", scaled("SFH", 0.6774), "SFH is in Msun/Gyr"),
        ("satellite", scaled("SFH", 1e-9), "SFH is in Msun/Gyr"),
        ("central", backwards("SFH"), "assumption that SFH"),
        ("central", scaled("ZH", 0.0127), "ZH is in units of the Sun's"),
        ("central", backwards("ZH"), "ZH runs in the order"),
        ("central", lambda data: {"formtime": 13.8 - data["formtime"]}, "formtime is when"),
        ("satellite", lambda data: {"a_max": 1 / data["a_max"]}, "a_max is the paper's"),
        ("satellite", scaled("logMu", -1), "logMu are the paper's"),
        ("central", uncorrected, "corrected for resolution"),
        ("central", lambda _: {"time": np.linspace(0.5, 13.8, 33)}, "time has 0.500 for bin 1"),
        ("satellite", lambda _: {"mhdot": None}, "satellite_nndata_train.h5 lacks mhdot"),
        ("central", lambda data: {"ZH": data["ZH"][:, 1:]}, r"ZH is float32 of shape \(\d+, 32\)"),
        ("central", scaled("simu", 0.5), "simu 50.0; expected"),
    ],
)
def test_files_that_contradict_an_assumption_are_refused(kind, change, message, original, tmp_path):
    write_authors_files(original, tmp_path / "files", lambda k, d: change(d) if k == kind else {})
    with pytest.raises(GalscaleError, match=message):
        galscale.ingest(tmp_path / "files", tmp_path / "halos.zarr")
    assert not (tmp_path / "halos.zarr").exists()


def test_a_few_broken_rows_are_left_out_with_a_warning(original, store, tmp_path, caplog):
    def change(kind, data):
        data["Mhdot"][1] *= 5
        data["SFH"][2, 7] = np.nan
        return data

    files = write_authors_files(original, tmp_path / "files", change)
    halos = loaded(galscale.ingest(files, tmp_path / "halos.zarr", min_mass=0))
    assert halos.sizes["halo"] == original.sizes["halo"] - 4
    assert "of central_nndata_train.h5 is left out" in caplog.text


def test_a_partial_download_is_refused(original, files, tmp_path):
    assert open_source(files, None, ReadOptions()).size(0).haloes == original.sizes["halo"]
    folder = write_authors_files(original, tmp_path / "files")
    file = folder / "satellite_nndata_test.h5"
    with pytest.raises(GalscaleError, match="Give their folder"):
        galscale.ingest(file, tmp_path / "halos.zarr")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(GalscaleError, match="truncated"):
        galscale.ingest(folder, tmp_path / "halos.zarr")
    file.unlink()
    with pytest.raises(GalscaleError, match=f"lacks {file.name}. Run `galscale download"):
        galscale.ingest(folder, tmp_path / "halos.zarr")


def test_the_authors_definitions_never_pass_for_ours(store, synthetic_halos, tmp_path):
    with pytest.raises(GalscaleError, match=r"overdensity_1mpc.* as the papers' authors measured"):
        galscale.paint(store, tmp_path / "galaxies.zarr", model="starter")
    mixed = TrainingSet.of([Store.open(store), Store.open(synthetic_halos)])
    assert "half_mass_radius" in mixed.features
    assert not {"skew_1mpc", "overdensity_3mpc", "log_infall_velocity"} & set(mixed.features)


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_its_model_paints_the_gadget4_box(original, store, example_halos, tmp_path):
    model, out = str(tmp_path / "model"), tmp_path / "out"
    assert main(["train", str(store), "--out", model, "--epochs", "30"]) == 0
    assert main(["run", str(EXAMPLE), str(out), "--model", model]) == 0
    card, galaxies = galscale.load_model(model).card, loaded(out / "galaxies.zarr")
    assert (card.synthetic, card.foreign_features, card.tracer_mass_range) == (True, [], None)
    assert 1e11 < card.completeness_mass < 1e12
    assert set(galaxies.is_central.values) == {True, False}
    assert np.isfinite(galaxies.magnitude).all()
    # The starter learnt the same synthetic galaxies from trees, with none of this reader.
    starter = loaded(galscale.paint(example_halos, tmp_path / "starter.zarr", model="starter"))
    starter = starter.isel(halo=np.isin(starter.halo_id, galaxies.halo_id))
    resolved = np.log10(galaxies.formed_mass / starter.formed_mass)[galaxies.peak_mass > 1e12]
    assert abs(resolved.median()) < 0.3  # from 700 galaxies, and in a far coarser box
    # A halo gets the same galaxy from its tree as from the authors' files, but that a tree shows
    # peaks of mass between the bins' ends.
    renamed = loaded(store).assign_coords(halo_id=original.halo_id.variable)
    same_peak = original.assign(peak_mass=renamed.peak_mass.variable)
    theirs, ours, unpeaked = (
        np.log10(galscale.predict(each, model).formed_mass.values)
        for each in (renamed, original, same_peak)
    )
    assert np.percentile(np.abs(unpeaked - theirs), 95) < 1e-3
    assert abs(np.mean(ours - theirs)) < 0.02


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_a_model_of_all_its_features_paints_only_that_set(
    store, example_halos, tmp_path, monkeypatch
):
    leave_untrained(monkeypatch)
    model = galscale.train(
        store, tmp_path / "model", method="paper", features="paper-full", epochs=1
    )
    predictors = galscale.load_model(model).predictors
    counts = [[len(names) for names in p.encoder.labels.values()] for p in predictors.values()]
    assert counts == [[8, 9], [7, 11]]
    assert np.isfinite(loaded(galscale.paint(store, tmp_path / "own", model=model)).age).all()
    with pytest.raises(GalscaleError, match="train with --features paper"):
        galscale.paint(example_halos, tmp_path / "other", model=model)
