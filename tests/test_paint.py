"""`paint`, and the calls on datasets that mirror it."""

import logging
import shutil
from functools import partial

import dask
import numpy as np
import pytest
import xarray as xr

import galscale
from galscale import Flag, GalscaleError
from galscale.timegrid import TNG_SCALE_FACTORS
from tests.helpers import assert_same, ingested, loaded, plain_arrays, saved

PAPER = "starter-paper"


def painted(halos, folder, name="galaxies.zarr", model="starter", **settings):
    return loaded(galscale.paint(halos, folder / name, model=model, **settings))


by_paper = partial(painted, model=PAPER)


@pytest.fixture(scope="module")
def paper_galaxies(synthetic_halos, tmp_path_factory):
    return galscale.paint(synthetic_halos, tmp_path_factory.mktemp("paper") / "g.zarr", model=PAPER)


@pytest.fixture(scope="module")
def paper_catalogue(paper_galaxies):
    return loaded(paper_galaxies)


@pytest.fixture(scope="module")
def catalogue(synthetic_galaxies):
    return loaded(synthetic_galaxies)


def test_summaries_come_from_the_final_histories(catalogue):
    mass = catalogue.sfr_history.astype(float) * (catalogue.time - catalogue.time_start) * 1e9
    lookback = catalogue.time[-1].item() - (catalogue.time + catalogue.time_start) / 2
    for name, values in {"age": lookback, "metallicity": catalogue.metallicity_history}.items():
        expected = (mass * values).sum("time") / mass.sum("time")
        np.testing.assert_allclose(catalogue[name], expected, rtol=1e-5)
    np.testing.assert_allclose(catalogue.formed_mass, mass.sum("time"), rtol=1e-5)
    np.testing.assert_array_equal(catalogue.sfr, catalogue.sfr_history[:, -1])
    surviving = catalogue.stellar_mass / catalogue.formed_mass
    assert 0.5 < surviving.min() < surviving.max() < 0.8


@pytest.mark.parametrize("model", ["starter", PAPER])
def test_block_size_changes_nothing(model, synthetic_halos, tmp_path, serial):
    assert_same(
        painted(synthetic_halos, tmp_path, "whole", model),
        painted(synthetic_halos, tmp_path, model=model, block_size=431),
    )


@pytest.mark.parametrize("model", ["starter", PAPER])
def test_row_order_changes_nothing(model, synthetic_halos, tmp_path):
    order = np.random.default_rng(0).permutation(3000)
    shuffled = saved(galscale.open(synthetic_halos).load().isel(halo=order), tmp_path / "h.zarr")
    assert_same(
        painted(synthetic_halos, tmp_path, "whole", model), painted(shuffled, tmp_path, model=model)
    )


def test_a_subset_with_borrowed_statistics_gets_the_same_galaxies(
    paper_catalogue, synthetic_halos, paper_galaxies, tmp_path
):
    subset = saved(loaded(synthetic_halos).isel(halo=slice(0, None, 7)), tmp_path / "h.zarr")
    expected = paper_catalogue.isel(halo=slice(0, None, 7))
    assert_same(expected, by_paper(subset, tmp_path, statistics_from=paper_galaxies), rtol=0)
    alone = by_paper(subset, tmp_path, "alone.zarr")
    assert not np.allclose(alone.formed_mass, expected.formed_mass, rtol=1e-3)
    predicted = galscale.predict(galscale.open(subset), PAPER)
    corrected = galscale.correct(predicted, PAPER, statistics_from=paper_galaxies)
    np.testing.assert_array_equal(corrected.sfr_history, expected.sfr_history)


def test_statistics_may_come_from_a_selection_in_memory(paper_catalogue, synthetic_halos, tmp_path):
    centrals = paper_catalogue.where(paper_catalogue.is_central, drop=True)
    filters = "late, early,quenched,negative"
    assert_same(
        paper_catalogue,
        by_paper(synthetic_halos, tmp_path, statistics_from=centrals, filters=filters),
    )


def test_a_copy_of_a_saved_selection_is_the_same_input(synthetic_halos, tmp_path):
    halos = loaded(synthetic_halos)
    first = painted(saved(halos.isel(halo=slice(20)), tmp_path / "h.zarr"), tmp_path)
    copy = shutil.copytree(tmp_path / "h.zarr", tmp_path / "copy", copy_function=shutil.copyfile)
    assert painted(copy, tmp_path).attrs == first.attrs
    with pytest.raises(GalscaleError, match="the halo files have changed"):
        painted(saved(halos.isel(halo=slice(1, 21)), tmp_path / "other.zarr"), tmp_path)


def test_a_root_that_is_other_json_is_refused(tmp_path):
    (tmp_path / "zarr.json").write_text("[1]")
    with pytest.raises(GalscaleError, match="not a galscale store"):
        galscale.open(tmp_path)


def test_a_saved_selection_with_a_missing_chunk_is_refused(synthetic_halos, tmp_path):
    store = saved(galscale.open(synthetic_halos).chunk(halo=1000), tmp_path / "h.zarr")
    (store / "temporal" / "c" / "1" / "0" / "0").unlink()
    with pytest.raises(GalscaleError, match="temporal has 2 of its 3 chunks"):
        painted(store, tmp_path)


def test_a_catalogue_records_the_cut_that_its_haloes_really_have(tmp_path, caplog):
    ingested(plain_arrays(), tmp_path, min_mass=1e12)
    assert painted(tmp_path / "halos.zarr", tmp_path, min_mass=1e11).attrs["min_mass"] == 1e12
    assert "no haloes below a peak mass of 1e+12" in caplog.text


def test_correct_keeps_no_stale_metallicity(synthetic_halos):
    smooth = galscale.predict(galscale.open(synthetic_halos), PAPER)
    assert "metallicity" not in galscale.correct(smooth.drop_vars("metallicity_history"), PAPER)


def test_ten_dwarfs_per_galaxy_leave_massive_galaxies_alone(tmp_path):
    arrays, dwarfs = plain_arrays(500), plain_arrays(5000, seed=1)
    mass = dwarfs["subhalo_mass_history"]
    dwarfs["subhalo_mass_history"] = mass / mass[:, -1:] * np.geomspace(5e10, 1e11, 5000)[:, None]
    dwarfs["halo_id"] = np.arange(5000)
    per_halo = ("halo_id", "is_central", "subhalo_mass_history")
    ingested(arrays, tmp_path, "few")
    ingested(
        arrays | {n: np.concatenate([arrays[n], dwarfs[n]]) for n in per_halo}, tmp_path, "all"
    )
    few, every = (
        by_paper(tmp_path / f"{n}.zarr", tmp_path, f"{n}_galaxies") for n in ("few", "all")
    )
    assert every.sizes["halo"] > 10 * few.sizes["halo"]
    means = [np.log10(each.formed_mass[each.peak_mass > 1e12]).mean() for each in (few, every)]
    assert abs(means[0] - means[1]) < 0.02


def test_seed_and_realisation_change_only_the_draw(catalogue, synthetic_halos, tmp_path):
    for name in ("seed", "realisation"):
        other = painted(synthetic_halos, tmp_path, name, **{name: 1})
        assert (other.sfr_history != catalogue.sfr_history).any("time").mean() > 0.9
        assert abs(np.log10(other.formed_mass / catalogue.formed_mass).mean()) < 0.015


@pytest.mark.parametrize("stage", ["predicted", "modified", "normalised"])
@pytest.mark.parametrize("lazy", [True, False])
def test_calls_on_datasets_equal_paint(synthetic_halos, tmp_path, stage, lazy):
    halos = galscale.open(synthetic_halos).chunk(halo=700)
    halos = halos if lazy else halos.load()

    def refuse(*_, **__):
        raise AssertionError("a lazy call computed")

    with dask.config.set(scheduler=refuse):
        predicted = galscale.predict(halos, PAPER)
        galaxies = galscale.observe(galscale.correct(predicted, PAPER, stage=stage))
    assert dask.is_dask_collection(galaxies) == lazy
    galaxies = galaxies.drop_vars(["sfr_amplitude", "metallicity_amplitude"], errors="ignore")
    assert_same(by_paper(synthetic_halos, tmp_path, stage=stage), galaxies.load().sortby("halo_id"))


def test_observe_needs_only_histories_and_times(catalogue):
    bare = xr.Dataset(
        {
            n: (("halo", "time"), catalogue[n].values)
            for n in ("sfr_history", "metallicity_history")
        },
        coords={"time": catalogue.time.values},
    )
    observed = galscale.observe(bare, library="popstar", bands=["sdss_r0", "galex_NUV"])
    expected = catalogue.magnitude.sel(band="sdss_r0")
    np.testing.assert_allclose(observed.magnitude.sel(band="sdss_r0"), expected, rtol=1e-6)
    with pytest.raises(GalscaleError, match="lacks metallicity_history"):
        galscale.observe(bare.drop_vars("metallicity_history"))
    with pytest.raises(GalscaleError, match="ascending"):
        galscale.observe(bare.isel(time=slice(None, None, -1)))


def test_empty_selections_give_empty_results(synthetic_halos):
    nothing = galscale.open(synthetic_halos).isel(halo=[]).load()
    galaxies = galscale.observe(galscale.correct(galscale.predict(nothing, PAPER), PAPER))
    assert galaxies.magnitude.shape == (0, 5)


@pytest.mark.parametrize("model", ["starter", PAPER])
def test_haloes_below_completeness_are_left_out_or_flagged(model, tmp_path, caplog, serial):
    halos = galscale.synth(tmp_path / "h.zarr", count=1500, min_mass=2e10, resolution=4e9)
    light = loaded(halos).peak_mass.values < 5e10
    with caplog.at_level(logging.WARNING):
        default = painted(halos, tmp_path, model=model, block_size=200)
    assert f"Left out {light.sum():,} of 1,500" in caplog.text
    everything = painted(halos, tmp_path, "everything.zarr", model=model, min_mass=0)
    np.testing.assert_array_equal(everything["flags"] & Flag.BELOW_COMPLETENESS > 0, light)
    assert_same(default, everything.isel(halo=~light))
    with pytest.raises(GalscaleError, match="None of the 1,500 haloes"):
        painted(halos, tmp_path, "none.zarr", model=model, min_mass=1e16)


def test_differences_and_imputed_shares_are_recorded(tmp_path):
    ingested(plain_arrays() | {"omega_matter": 0.25}, tmp_path)
    attrs = painted(tmp_path / "halos.zarr", tmp_path).attrs
    assert "omega_matter is 0.25 here and was 0.3089" in attrs["differences_from_training"][0]
    assert attrs["imputed_fractions"]["central"]["skew_3mpc"] == 1
    assert attrs["imputed_fractions"]["central"]["log_subhalo_mass"] == 0


def test_stores_that_do_not_fit_the_model_are_refused(
    synthetic_halos, synthetic_galaxies, tmp_path
):
    halos = loaded(synthetic_halos).isel(halo=slice(50))
    ingested(plain_arrays() | {"time_edges": np.linspace(0, 13.8, 11)}, tmp_path, "grid")
    early = plain_arrays() | {"redshift": 2 / TNG_SCALE_FACTORS - 1}
    ingested(early, tmp_path, "early")
    cases = [
        (tmp_path / "grid.zarr", "another time grid.*10 bins.*--like starter"),
        (tmp_path / "early.zarr", "another time grid.*z = 1.00.*a model trained at it"),
        (synthetic_galaxies, "holds galaxies; expected a store of halos"),
        (tmp_path, "not a galscale store. Did you mean"),
        (halos.isel(static_feature=[0]), "requires: subhalo_beta, start_time"),
        (halos.isel(time=slice(5)), "has 5 of its 33 time bins"),
        (halos.isel(time=slice(None, None, -1)), "out of order"),
        (halos.transpose("halo", "feature", ...), "temporal has dimensions"),
        (halos.isel(halo=3), "halo_id has dimensions"),
        (halos.drop_vars("peak_mass"), "lacks peak_mass"),
        (halos.assign_attrs(tracer_mass=1e9), "tracers above 1e.09.*--like starter"),
        (halos.assign_attrs(tracer_mass=2e12), "train a model on stores made with --tracer-mass"),
        (halos.assign_attrs(circular_velocity="vmax"), "circular velocity 'vmax'"),
    ]
    for number, (store, message) in enumerate(cases):
        path = saved(store, tmp_path / str(number)) if isinstance(store, xr.Dataset) else store
        with pytest.raises(GalscaleError, match=message):
            painted(path, tmp_path)
        assert not (tmp_path / "galaxies.zarr").exists()


def test_bad_settings_are_refused(synthetic_halos, paper_galaxies, tmp_path):
    for settings, message in [
        ({"stage": "normalized"}, "--stage is 'normalized'"),
        ({"filters": ["early", "lat"]}, "filter is 'lat'"),
        ({"min_mass": 11}, "expected Msun"),
        ({"library": "bc03"}, "bc03"),
        ({"model": tmp_path}, "not a model"),
        ({"block_size": 0}, "--block-size is 0"),
        ({"statistics_from": paper_galaxies, "filters": []}, "same model and filters"),
        ({"statistics_from": paper_galaxies, "stage": "modified"}, "has no use"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            by_paper(synthetic_halos, tmp_path, **settings)


def test_a_model_folder_is_portable_and_checked(catalogue, synthetic_halos, tmp_path):
    folder = shutil.copytree(galscale.workflow.EXAMPLE.with_name("starter"), tmp_path / "moved")
    assert_same(catalogue, painted(synthetic_halos, tmp_path, model=folder), rtol=0)
    (folder / "satellite.npz").write_bytes((folder / "satellite.npz").read_bytes()[:-1])
    with pytest.raises(GalscaleError, match=r"satellite\.npz is truncated"):
        painted(synthetic_halos, tmp_path, "other", model=folder)
    card = folder / "model.json"
    card.write_text(card.read_text().replace('format_version": 1', 'format_version": 99'))
    with pytest.raises(GalscaleError, match="format version 99"):
        painted(synthetic_halos, tmp_path, "other", model=folder)


def test_a_folder_named_starter_is_not_passed_over(tmp_path, monkeypatch):
    shutil.copytree(galscale.workflow.EXAMPLE.with_name("starter"), tmp_path / "starter")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GalscaleError, match="both the packaged model and"):
        galscale.load_model("starter")
    assert galscale.load_model("./starter").name == str(tmp_path / "starter")


def test_measure_environment_takes_row_numbers():
    positions, masses = [[0.1, 0, 0], [19.7, 0, 0], [10, 10, 10]], [1e12, 3e12, 4e12]
    for search in ("cells", "grispy"):
        found = galscale.measure_environment(positions, masses, [2, 0], box_size=20, search=search)
        np.testing.assert_allclose(found.nearest_distance, [5, 0.4], rtol=1e-5)
        np.testing.assert_allclose(found.overdensity_1mpc, [0, 3e12 / (4 / 3 * np.pi) / 1e9], 1e-5)
    large = galscale.measure_environment(positions, masses, (0,), box_size=np.int32(2000))
    assert large.overdensity_5mpc == 0
    with pytest.raises(GalscaleError, match="row numbers below 3"):
        galscale.measure_environment(positions, masses, [3], box_size=20)
