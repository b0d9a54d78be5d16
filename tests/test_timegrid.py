import numpy as np
import pytest
from astropy.cosmology import LambdaCDM
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from galscale import GalscaleError
from galscale.randomness import keyed_uniform
from galscale.timegrid import TNG_SCALE_FACTORS, Cosmology, TimeGrid


@given(st.floats(0.5, 0.9), st.floats(0.1, 0.9), st.floats(-0.1, 0.1), st.floats(0.01, 1.5))
def test_ages_equal_astropy_and_invert(hubble, matter, curvature, scale_factor):
    cosmology = Cosmology(hubble, matter, omega_curvature=curvature)
    expected = LambdaCDM(100 * hubble, matter, 1 - matter - curvature).age(1 / scale_factor - 1)
    assert cosmology.age(scale_factor) == pytest.approx(expected.value, rel=1e-6)
    assert cosmology.scale_factor(expected.value) == pytest.approx(scale_factor, rel=1e-6)


def test_standard_grid_has_the_published_bins():
    widths = np.diff(TimeGrid.standard().edges)
    assert len(widths) == 33
    assert (widths[-1], widths[-2:].sum()) == pytest.approx((0.475, 1.008), abs=5e-4)


def test_snapshot_times_equal_the_published_table(reference_data):
    table = np.loadtxt(reference_data / "tng" / "tng_snapshot_times.txt")
    np.testing.assert_allclose(TNG_SCALE_FACTORS, table[:, 2], rtol=1e-12)


def test_grid_ends_with_the_source():
    assert TimeGrid.standard(end=0.9995) == TimeGrid.standard()
    early = TimeGrid.standard(end=0.5)
    assert early.scale_factors[-1] == 0.5
    assert np.diff(early.edges).min() > 0.1
    assert not early.matches(TimeGrid.standard())


def test_hubble_in_km_per_second_is_refused():
    with pytest.raises(GalscaleError, match=r"hubble is 67\.7"):
        Cosmology(67.7, 0.3)


def test_keyed_numbers_are_uniform_and_independent():
    ids = 50000000000673577 + np.arange(20_000)
    keys = [("a", 0, 0), ("a", 1, 0), ("a", 0, 1), ("b", 0, 0), ("a", -1, 0)]
    draws = np.array([keyed_uniform(ids, *key) for key in keys])
    assert all(kstest(each, "uniform").pvalue > 1e-3 for each in draws)
    with_neighbours = np.corrcoef(np.vstack([draws, np.roll(draws[0], 1)]))
    assert np.abs(with_neighbours - np.eye(6)).max() < 0.03
    np.testing.assert_array_equal(keyed_uniform(ids[::-7], "a", 0, 0), draws[0, ::-7])
