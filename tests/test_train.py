"""Selection, splits and the model folder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import galscale
from galscale import GalscaleError
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.model.card import TEST, TRAINING, VALIDATION, split_of
from galscale.model.inputs import by_cube, choose_features, mask_optional, optional_features
from galscale.model.selection import completeness_mass, keep_chances, light_at_infall, typical_beta
from galscale.pipeline.cuts import known_features
from galscale.pipeline.sampling import draw_sample
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import FEATURES
from tests.helpers import ingested, loaded, plain_arrays, saved


def test_the_papers_features_are_chosen():
    def counts(request, kind, *others):
        chosen = choose_features(request, list(FEATURES), kind, *others)
        return [len(names) for names in by_cube(chosen).values()]

    assert counts("paper-full", "central") == [8, 9]
    assert counts("paper", "central") == [8, 4]
    assert counts("paper-full", "satellite") == counts("paper", "satellite") == [7, 11]
    assert counts("paper", "satellite", ["skew_1mpc", "log_infall_velocity"]) == [6, 10]
    # With the others masked, a central needs a history of its own to fall back on.
    assert counts("paper", "central", [], True) == [9, 7]
    hostless = [name for name, feature in FEATURES.items() if feature.group == "mass"]
    assert choose_features("paper", hostless, "central") == hostless[:-1]


def test_splits_keep_groups_together_in_the_papers_shares():
    hosts = np.arange(60_000) // 3
    split = split_of({"halo_id": np.arange(60_000), "host_id": hosts}, seed=0)
    assert (split.reshape(-1, 3) == split[::3, None]).all()
    shares = [(split == each).mean() for each in (TRAINING, VALIDATION, TEST)]
    np.testing.assert_allclose(shares, [0.6, 0.15, 0.25], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_completeness_recovers_a_planted_cut_on_stars(seed):
    random = np.random.default_rng(seed)
    log_peak = 10.7 + random.exponential(0.5, 40_000)
    log_stars = 10 + 1.5 * (log_peak - 12) + random.normal(0, 0.25, 40_000)
    assert completeness_mass(10**log_peak, 10**log_stars) == 0
    kept = log_stars > 9.5
    found = np.log10(completeness_mass(10 ** log_peak[kept], 10 ** log_stars[kept]))
    assert 0.85 < norm.cdf((10 + 1.5 * (found - 12) - 9.5) / 0.25) < 0.99


def test_the_papers_cuts_drop_outliers_only():
    beta = np.append(np.random.default_rng(0).normal(-1.5, 0.2, 1000), [np.nan, 0, -3])
    assert np.flatnonzero(~typical_beta(beta)).tolist() == [1001, 1002]
    columns = {
        "halo_id": np.arange(3),
        "infall_time": np.array([1.5, 1.5, np.nan]),
        "sfr_history": np.array([[6.0, 6, 99], [7, 7, 0], [99, 99, 99]]),
        "host_mass_history": np.full((3, 3), 1e11),
    }
    assert light_at_infall(columns, np.arange(4.0)).tolist() == [True, False, True]


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=30), st.integers(1, 10**6))
def test_thinning_meets_its_limit_and_spares_rare_bins(counts, limit):
    counts = np.array(counts)
    chances = keep_chances(counts, limit)
    assert (chances * counts).sum() == pytest.approx(min(limit, counts.sum()))
    assert (chances[(counts > 0) & (counts <= limit / len(counts))] > 1 - 1e-9).all()


def test_the_sample_is_bounded_and_independent_of_blocks(synthetic_halos, serial):
    data = TrainingSet.of([Store.open(synthetic_halos)])
    samples = [draw_sample(data, {}, 800, 0, Runner(block_size=size)) for size in (3000, 701)]
    np.testing.assert_equal(*samples)
    assert len(samples[0]["halo_id"]) == pytest.approx(800, rel=0.1)
    assert (samples[0]["peak_mass"] > 1e13).sum() == (
        loaded(synthetic_halos).peak_mass > 1e13
    ).sum()


def test_masking_hides_optional_features_only():
    labels = by_cube(list(FEATURES))
    inputs = {"temporal": np.ones((5000, 3, 10)), "static": np.ones((5000, 16))}
    mask_optional(
        inputs, labels, optional_features({"satellite": list(FEATURES)}), np.arange(5000), seed=0
    )
    shown = np.hstack([inputs["temporal"].mean(axis=1), inputs["static"]])
    optional = np.array([feature.group != "mass" for feature in FEATURES.values()])
    assert shown[:, ~optional].all()
    np.testing.assert_allclose(shown[:, optional].mean(axis=0), 0.74, atol=0.03)
    assert (shown[:, optional] == 0).all(axis=1).mean() == pytest.approx(0.1, abs=0.02)


def test_a_feature_that_never_varies_is_left_out():
    static = np.array([[1, 2.6, np.nan], [2, 2.6, np.nan], [3, np.nan, np.nan]])
    names = ["host_beta", "start_time", "a_max"]
    assert known_features("central", {"static": static}, {"static": names}, names) == ["host_beta"]


def test_what_cannot_be_trained_is_refused(synthetic_halos, example_halos, tmp_path):
    stars = {"time_edges": np.linspace(0, 13.8, 11), "sfr_history": np.ones((12, 10))}
    ingested(plain_arrays(12) | stars, tmp_path, "tiny")
    halos = loaded(synthetic_halos)
    per_gyr = saved(halos.assign(sfr_history=halos.sfr_history * 1e3), tmp_path / "units.zarr")
    for stores, settings, message in [
        (per_gyr, {}, "more stars than their haloes had baryons.*Msun/yr"),
        (synthetic_halos, {"donors": 10}, "--donors is for"),
        (example_halos, {}, "no galaxies to train on"),
        (tmp_path / "tiny.zarr", {}, "too few galaxies"),
        ([synthetic_halos, tmp_path / "tiny.zarr"], {}, "another time grid"),
        ([synthetic_halos, synthetic_halos], {}, "given twice"),
        (synthetic_halos, {"features": "paper-full"}, "needs log_node_distance.*--cosmic-web"),
        (synthetic_halos, {"features": "spin"}, "names spin"),
        (synthetic_halos, {"features": "a_max"}, "leaves centrals with no input"),
        (synthetic_halos, {"method": "forest"}, "--method is 'forest'"),
        (synthetic_halos, {"epochs": 0}, "--epochs is 0"),
        (synthetic_halos, {"out": tmp_path, "overwrite": True}, "not a galscale model"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.train(stores, **{"out": tmp_path / "model"} | settings)
        assert not (tmp_path / "model").exists()


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_a_trained_model_paints_and_has_not_seen_its_test_split(synthetic_halos, tmp_path):
    halos = loaded(synthetic_halos)
    halos = halos.isel(halo=halos.is_central.values)
    test = split_of(halos.variables, seed=3) == TEST
    # Impossible galaxies in the test split would show in the transforms or the donors.
    halos["sfr_history"] = halos.sfr_history.where(~test[:, None], 1e6)
    store, path = saved(halos, tmp_path / "centrals.zarr"), tmp_path / "model"
    galscale.train(store, path, method="paper", seed=3, epochs=6)

    model = galscale.load_model(path)
    np.testing.assert_array_equal(galscale.held_out(halos, path), test)
    predictor = model.predictors["central"]
    assert predictor.corrections["donors"].max() < 1e4
    assert predictor.networks["history"].targets.inverse(np.full((1, 69), 9))[0, 0] < 1e4
    assert (model.card.synthetic, model.card.completeness_mass) == (True, 5e10)
    assert model.card.required_features == model.card.features["central"]
    assert {file.name for file in path.iterdir()} == {
        "model.json",
        "central.json",
        "central.npz",
        "reference.npz",
    }

    galaxies = loaded(galscale.paint(store, tmp_path / "galaxies.zarr", model=path))
    true = (halos.sfr_history * (halos.time - halos.time_start)).sum("time") * 1e9
    assert np.median(np.abs(np.log10(galaxies.formed_mass / true))[~test]) < 0.25

    with pytest.raises(GalscaleError, match="trained without any"):
        galscale.paint(synthetic_halos, tmp_path / "other.zarr", model=path)
    assert galscale.train(store, path, method="paper", seed=3, epochs=6) == path
    with pytest.raises(GalscaleError, match="seed was 3 and is now 4"):
        galscale.train(store, path, method="paper", seed=4, epochs=6)
    assert galscale.load_model(path).digest == model.digest
