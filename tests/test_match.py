"""`train --match`: degraded haloes against those that ingest makes of a coarser source."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.halos.response import MASS, RADIUS, Response
from galscale.model.calibration import CalibratedNetwork
from galscale.model.predictor import Network
from galscale.pipeline.matching import Match
from galscale.pipeline.sampling import draw_sample
from galscale.pipeline.training_set import TrainingSet
from galscale.schema import METHODS
from galscale.timegrid import TNG_SCALE_FACTORS, TimeGrid
from tests.helpers import AGES, ingested, loaded, plain_arrays
from tests.quick_networks import leave_untrained

pytestmark = pytest.mark.usefixtures("serial")


def sample_of(store, match=None, block_size=None, limit=10**6, **exact):
    data = TrainingSet.of([Store.open(store)])
    match = match and replace(Match.between(data, match), **exact)
    return draw_sample(data, {}, limit, 0, Runner(block_size=block_size), match), data.labels


def smooth_source(limit, every=1):
    """Power laws, of which the satellites are stripped later, as a box of this limit has them."""
    random, arrays = np.random.default_rng(0), plain_arrays(300)
    mass = 10 ** random.uniform(11, 13, (300, 1)) * (AGES / AGES[-1]) ** 2
    infall = random.choice(AGES[60:97:3], (300, 1))
    stripped = np.minimum(infall / AGES, 1) ** 5
    mass = np.where(arrays["is_central"][:, None], mass, mass * stripped)[:, ::-every][:, ::-1]
    mass = np.where(mass >= limit, mass, np.nan).astype(np.float32)
    return arrays | {
        "redshift": arrays["redshift"][::-every][::-1],
        "subhalo_mass_history": mass,
        "half_mass_radius_history": 0.1 * np.cbrt(mass / 1e12),
    }


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    path = tmp_path_factory.mktemp("coarse") / "halos.zarr"
    return galscale.synth(path, count=1500, seed=42, resolution=1e11, snapshots=40)


def test_stores_record_their_limit_and_snapshots(synthetic_halos, coarse, tmp_path):
    for store, limit, count in ((synthetic_halos, 1e10, 100), (coarse, 1e11, 40)):
        attrs = Store.open(store).attrs
        assert attrs["resolution_limit"] == pytest.approx(limit, rel=0.1)
        assert len(attrs["snapshot_scale_factors"]) == count
    without_tracers = ingested(smooth_source(2e10), tmp_path)
    assert without_tracers.attrs["resolution_limit"] == pytest.approx(2e10, rel=0.1)
    np.testing.assert_allclose(without_tracers.attrs["snapshot_scale_factors"], TNG_SCALE_FACTORS)


@pytest.mark.parametrize("every", [1, 7])
def test_degrading_gives_what_ingest_measures_in_the_coarser_source(every, tmp_path):
    stars = {"time_edges": TimeGrid.standard().edges, "sfr_history": np.ones((300, 33))}
    ingested(smooth_source(1e9) | stars, tmp_path, "fine")
    wanted = ingested(smooth_source(1e11, every), tmp_path, "coarse")
    exact = {"resolution_limit": 1e11, "responses": [{}]}  # the source's finder has no noise
    sample, labels = sample_of(tmp_path / "fine.zarr", tmp_path / "coarse.zarr", **exact)
    assert wanted.sizes["halo"] < 290
    np.testing.assert_array_equal(sample["halo_id"], wanted.halo_id)
    np.testing.assert_allclose(sample["peak_mass"], wanted.peak_mass, rtol=0.06)
    for cube, dimension in (("temporal", "feature"), ("static", "static_feature")):
        for place, name in enumerate(labels[cube]):
            ours, theirs = sample[cube][..., place], wanted[cube].sel({dimension: name}).values
            same = np.isclose(ours, theirs, rtol=0.05, equal_nan=True)
            assert same.mean() > 0.93, name


@pytest.mark.slow
def test_matching_a_box_like_its_own_changes_nothing(synthetic_halos):
    matched, plain = sample_of(synthetic_halos, synthetic_halos), sample_of(synthetic_halos)
    np.testing.assert_equal(matched, plain)


@pytest.mark.slow
def test_the_degraded_sample_is_like_the_coarse_box(synthetic_halos, coarse):
    def starts(sample, labels):
        middling = sample["is_central"] & (abs(np.log10(sample["peak_mass"]) - 11.6) < 0.3)
        return np.median(sample["static"][middling, labels["static"].index("start_time")])

    degraded, wanted = sample_of(synthetic_halos, coarse), starts(*sample_of(coarse))
    assert starts(*degraded) == pytest.approx(wanted, rel=0.2)
    assert starts(*sample_of(synthetic_halos)) < wanted / 2
    assert degraded[0]["peak_mass"].min() >= 0.99e11
    thinned = [sample_of(synthetic_halos, coarse, size, 600) for size in (3000, 1700)]
    np.testing.assert_equal(*thinned)
    assert len(thinned[0][0]["halo_id"]) == pytest.approx(600, rel=0.1)


def test_planted_noise_and_sizes_are_measured_and_added():
    random, count = np.random.default_rng(0), 3000
    mass = 10 ** random.uniform(11, 12, (count, 1)) * np.linspace(0.5, 1, 33)
    fine = {MASS: mass * random.lognormal(0, 0.03, mass.shape)}
    coarse = {MASS: mass * random.lognormal(0, 0.05, mass.shape)}
    fine[RADIUS], coarse[RADIUS] = np.cbrt(fine[MASS]), 1.2 * np.cbrt(coarse[MASS])
    halos = fine | {"halo_id": np.arange(count), "is_central": np.ones(count, bool)}
    seen = Response.between(fine, coarse)(halos, seed=0)
    assert np.log(seen[MASS] / mass).std() == pytest.approx(0.05, rel=0.05)
    np.testing.assert_allclose(seen[RADIUS] / np.cbrt(seen[MASS]), 1.2, rtol=1e-3)


@given(st.floats(-0.15, 0.15), st.floats(-0.02, 0.02))
def test_calibration_removes_a_planted_bias(offset, slope):
    log_rate = np.linspace(-1, 1, 2400)[:, None, None]
    true = 10**log_rate * np.ones((2, 5))
    predicted = true * 10 ** (offset + slope * log_rate)
    network = CalibratedNetwork.fit(Network(None, None), predicted, true, np.full(5, 1e9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Network, "__call__", lambda *_: predicted.copy())
        found = network({}, (2, 5))
    np.testing.assert_allclose(found[:, 0], true[:, 0], rtol=0.003)
    np.testing.assert_array_equal(found[:, 1], predicted[:, 1])


def test_features_that_the_box_lacks_or_measures_otherwise_go(synthetic_halos, coarse, tmp_path):
    data = TrainingSet.of([Store.open(synthetic_halos)])
    dropped = Match.between(data, coarse).dropped_features
    assert set(dropped) == {n for n in data.features if n.startswith(("overd", "skew", "near"))}
    assert "--tracer-mass 1" in dropped["skew_1mpc"]
    ingested(plain_arrays(), tmp_path, "bare")
    dropped = Match.between(data, tmp_path / "bare.zarr").dropped_features
    assert {"host_beta", "half_mass_radius"} < set(dropped)
    assert "subhalo_beta" not in dropped


def test_what_cannot_be_matched_is_refused(synthetic_halos, synthetic_galaxies, coarse, tmp_path):
    stars = {"time_edges": np.linspace(0, 13.8, 11), "sfr_history": np.ones((12, 10))}
    ingested(plain_arrays(12) | stars, tmp_path, "other")
    for settings, message in [
        ({"match": tmp_path / "other.zarr"}, "--match names .* 10 bins"),
        ({"match": synthetic_galaxies}, "expected a store of halos"),
        ({"match": coarse, "features": "skew_1mpc"}, "none of skew_1mpc, as the tracer cuts"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.train(synthetic_halos, tmp_path / "model", **settings)
        assert not (tmp_path / "model").exists()


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
@pytest.mark.parametrize("method", METHODS)
def test_a_matched_model_paints_its_box(synthetic_halos, coarse, tmp_path, monkeypatch, method):
    leave_untrained(monkeypatch)
    path = galscale.train(
        synthetic_halos, tmp_path / "model", method=method, match=coarse, epochs=1
    )
    model = galscale.load_model(path)
    assert model.card.matched["resolution_limit"] == pytest.approx(1e11, rel=0.1)
    if method == "paper":
        assert isinstance(model.predictors["central"].networks["history"], CalibratedNetwork)
    galaxies = loaded(galscale.paint(coarse, tmp_path / "galaxies.zarr", model=path))
    assert galaxies.sizes["halo"] == 1500
    (profile,) = model.profiles()
    assert profile.about["census_limit"] < profile.about["resolution_limit"] / 9
    galscale.transfer(coarse, model=path, out=tmp_path / "report")
    with pytest.raises(GalscaleError, match="the match files have changed"):
        galscale.train(synthetic_halos, path, method=method, epochs=1)
