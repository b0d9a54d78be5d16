"""`paint` and `predict` with a generative model."""

import dask
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import Flag, GalscaleError
from galscale.pipeline.drawing import percentiles
from galscale.schema import SPREADS
from tests.helpers import assert_same, loaded, saved

BARYONS_PER_DARK = 0.0486 / (0.3089 - 0.0486)
SPREAD = {"model": "starter", "seed": 5, "realisation": 2, "draws": 7}


@pytest.fixture(scope="module")
def halos(synthetic_halos):
    return loaded(synthetic_halos)


@pytest.fixture(scope="module")
def spread(synthetic_halos, tmp_path_factory):
    return galscale.paint(synthetic_halos, tmp_path_factory.mktemp("draws") / "g.zarr", **SPREAD)


def test_any_galaxy_can_be_drawn_again_alone(halos, synthetic_galaxies):
    catalogue = loaded(synthetic_galaxies)
    for row in (0, 17, 2999):
        alone = galscale.predict(halos.isel(halo=[row]), "starter")
        for name in ("sfr_history", "metallicity_history"):
            np.testing.assert_array_equal(alone[name][0], catalogue[name][row])


@pytest.mark.parametrize("lazy", [True, False])
def test_predict_equals_paint(synthetic_halos, spread, lazy):
    halos = galscale.open(synthetic_halos).chunk(halo=700)

    def refuse(*_, **__):
        raise AssertionError("a lazy call computed")

    halos = halos if lazy else halos.load()
    with dask.config.set(scheduler=refuse):
        galaxies = galscale.observe(galscale.predict(halos, "starter", seed=5, realisation=2))
    assert dask.is_dask_collection(galaxies) == lazy
    painted = loaded(spread).drop_vars([*SPREADS.values(), "percentile"])
    assert_same(painted, galaxies.load().sortby("halo_id"))


def test_percentiles_are_those_of_the_single_realisations(halos, spread):
    each = [
        galscale.observe(galscale.predict(halos, "starter", seed=5, realisation=number))
        for number in range(2, 9)
    ]
    painted = loaded(spread)
    assert painted.percentile.values.tolist() == [16, 50, 84]
    for name, summary in SPREADS.items():
        expected = np.percentile([one[name] for one in each], [16, 50, 84], 0, method="weibull")
        np.testing.assert_allclose(painted[summary], np.moveaxis(expected, 0, -1), rtol=2e-5)


def test_blocks_and_cuts_change_no_percentile(synthetic_halos, spread, tmp_path, serial):
    cut = galscale.paint(synthetic_halos, tmp_path / "g", min_mass=3e12, block_size=37, **SPREAD)
    whole = loaded(spread)
    assert_same(whole.isel(halo=whole.peak_mass.values >= 3e12), loaded(cut), rtol=0)


@given(st.integers(6, 40))
def test_the_range_holds_68_per_cent_however_few_the_draws(count):
    draws = np.random.default_rng(count).random((count + 1, 20_000))
    low, _, high = percentiles(draws[1:]).T
    assert np.mean((low < draws[0]) & (draws[0] < high)) == pytest.approx(0.68, abs=0.012)


def test_starless_draws_give_infinite_magnitudes_and_no_nan():
    draws = np.array([[-20, -19, -18, -17, np.inf, np.inf, np.inf], [np.inf] * 7]).T
    np.testing.assert_allclose(percentiles(draws), [[-19.72, -17, np.inf], [np.inf] * 3])


def test_draws_without_an_age_are_left_out():
    draws = np.array([[np.nan, 3, 1, np.nan, 2, np.nan], [np.nan] * 6]).T
    np.testing.assert_allclose(percentiles(draws), [[1, 2, 3], [0, 0, 0]])


def test_the_truth_lies_in_the_range_as_often_as_it_should(halos, spread):
    true = (halos.sfr_history * (halos.time - halos.time_start)).sum("time").values * 1e9
    low, _, high = loaded(spread).formed_mass_percentiles.values.T
    assert np.mean((low <= true) & (true <= high)) == pytest.approx(0.68, abs=0.05)


@given(st.floats(-12, 12), st.floats(-8, 8), st.sampled_from([1, -1, np.nan, np.inf]))
def test_haloes_far_outside_training_stay_within_their_baryons(halos, features, mass, factor):
    wild = halos.isel(halo=slice(64)).copy(deep=True)
    for cube in ("temporal", "static"):
        wild[cube] = wild[cube] * np.float32(factor * 10**features)
    wild["peak_mass"] = wild.peak_mass * np.float32(10**mass)
    galaxies = galscale.predict(wild, "starter")
    assert all(np.isfinite(galaxies[name]).all() for name in ("metallicity_history", "age", "sfr"))
    assert (galaxies.formed_mass <= BARYONS_PER_DARK * wild.peak_mass).all()
    if factor == 1 and features > 3:
        assert (galaxies["flags"] & Flag.CLIPPED_INPUT).all()


def test_the_budget_is_that_of_the_painted_box(halos):
    poor = halos.assign_attrs(omega_baryon=0.002)
    galaxies = galscale.predict(poor, "starter")
    assert (galaxies.formed_mass <= poor.peak_mass * 0.002 / (0.3089 - 0.002)).all()


def test_percentiles_are_exported(spread, tmp_path):
    painted = galscale.open(spread).load()
    table = pd.read_parquet(galscale.export(spread, tmp_path / "g.parquet"))
    np.testing.assert_array_equal(table.age_percentiles_84, painted.age_percentiles[:, 2])
    median = painted.magnitude_percentiles.sel(band="sdss_r0", percentile=50)
    np.testing.assert_array_equal(table.magnitude_percentiles_sdss_r0_50, median)
    with h5py.File(galscale.export(spread, tmp_path / "g.hdf5")) as file:
        np.testing.assert_array_equal(file["sfr_percentiles_16"], painted.sfr_percentiles[:, 0])


def test_new_light_leaves_no_percentiles_of_the_old(spread):
    observed = galscale.observe(galscale.open(spread), bands=["galex_NUV"])
    assert observed.band.values.tolist() == ["galex_NUV"]
    left = {name for name in SPREADS if SPREADS[name] in observed}
    assert left == {"formed_mass", "metallicity", "age", "sfr"}


def test_each_method_refuses_the_other_s_settings(
    halos, synthetic_halos, synthetic_galaxies, tmp_path
):
    for settings, message in [
        ({"stage": "modified"}, "--stage is for the paper's Fourier corrections"),
        ({"filters": "none"}, "--filters is for the paper's"),
        ({"statistics_from": synthetic_galaxies}, "--statistics-from is for the paper's"),
        ({"draws": 5}, "--draws is 5; expected 6 to 1000"),
        ({"draws": 10**9}, "expected 6 to 1000"),
        ({"draws": 8, "model": "starter-paper"}, "--draws needs a generative model"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.paint(synthetic_halos, tmp_path / "g", **{"model": "starter"} | settings)
    assert not (tmp_path / "g").exists()
    drawn = galscale.predict(halos, "starter")
    with pytest.raises(GalscaleError, match=r"drawn with their bursts.*starter-paper"):
        galscale.correct(drawn, "starter")
    with pytest.raises(GalscaleError, match="already drawn"):
        galscale.correct(drawn, "starter-paper")
    with pytest.raises(GalscaleError, match="predicts without chance"):
        galscale.predict(halos, "starter-paper", seed=1)


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_training_learns_starless_haloes_and_never_sees_its_test_split(halos, tmp_path):
    from galscale.model.card import TEST, split_of

    test, dark = split_of(halos.variables, seed=3) == TEST, halos.peak_mass.values < 7e10
    planted = halos.drop_vars("metallicity_history")
    planted["sfr_history"] = halos.sfr_history.where(~dark[:, None], 0)
    planted["sfr_history"] = planted.sfr_history.where(~test[:, None], 0.1)
    store = saved(planted, tmp_path / "planted.zarr")
    features = "subhalo_accretion_rate,log_subhalo_mass,a_infall"
    model = galscale.train(store, tmp_path / "model", seed=3, epochs=30, features=features)
    assert galscale.load_model(model).card.features["central"] == features.split(",")[:2]
    names = {file.name for file in model.iterdir()}
    assert names == {"model.json", "central.npz", "satellite.npz", "reference.npz"}
    drawn = galscale.predict(halos, model)
    assert "metallicity_history" not in drawn
    peak, starless = halos.peak_mass.values, drawn.formed_mass.values == 0
    assert starless[peak < 6e10].mean() > 0.85 and starless[peak > 1e11].mean() < 0.03
    true = (halos.sfr_history * (halos.time - halos.time_start)).sum("time").values * 1e9
    scored = test & ~dark & ~starless
    assert np.median(np.abs(np.log10(drawn.formed_mass.values[scored] / true[scored]))) < 0.15
