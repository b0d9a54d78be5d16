import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm, rankdata
from sklearn.preprocessing import QuantileTransformer

from galscale.model.quantile import Transform

RANDOM = np.random.default_rng(3)


def fitted(values, kind="scalar"):
    table = np.asarray(values, np.float32).reshape(len(values), -1)
    return Transform.fit(table, ["x"] * table.shape[1], {"x": kind}), table


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.lognormal(25, 3, 20_000),
        RANDOM.standard_t(2, 20_000) * 1e11,
        RANDOM.normal(12, 0.01, 20_000),
    ],
)
def test_scores_equal_scikit_learn(values):
    transform, table = fitted(values)
    peer = QuantileTransformer(output_distribution="normal", subsample=None).fit(table)
    expected, scores = peer.transform(table), transform.forward(table).values
    bulk = np.abs(expected) < 2.5
    np.testing.assert_allclose(scores[bulk], expected[bulk], atol=0.02)


@given(arrays(np.float32, st.integers(1, 600), elements=st.floats(-(2.0**60), 2.0**60, width=32)))
def test_any_sample_maps_monotonically_and_keeps_its_extremes(values):
    transform, table = fitted(np.sort(values))
    mapped = transform.forward(table)
    assert not mapped.clipped.any()
    assert (np.diff(mapped.values[:, 0]) >= -1e-5).all()
    back = transform.inverse(np.linspace(-9, 9, 2001)[:, None])[:, 0]
    assert (back[0], back[-1]) == (values.min(), values.max())
    assert back.min() >= values.min()
    assert back.max() <= values.max()


@given(st.integers(0, 2**32 - 1), st.integers(2, 3000))
def test_the_kernel_equals_numpy_interpolation_and_inverts(seed, count):
    random = np.random.default_rng(seed)
    transform, table = fitted(random.normal(size=count) * random.lognormal(0, 3, count))
    values, _, scores, _ = transform.knots
    forward = transform.forward(table).values
    np.testing.assert_allclose(forward[:, 0], np.interp(table[:, 0], values, scores), atol=1e-5)
    exact = np.isin(table, values)
    np.testing.assert_allclose(transform.inverse(forward)[exact], table[exact], rtol=1e-6)


def test_ties_take_their_middle_rank_and_their_whole_range_maps_back():
    values = np.concatenate([np.zeros(300), RANDOM.uniform(1, 2, 400), [2] * 100, [3] * 200])
    transform, table = fitted(values)
    tied = np.isin(values, (0, 2, 3))
    middle = norm.ppf((rankdata(values) - 0.5) / len(values))
    np.testing.assert_allclose(transform.forward(table).values[tied, 0], middle[tied], atol=1e-6)
    scores = norm.ppf((np.arange(len(values)) + 0.5) / len(values))[:, None]
    np.testing.assert_array_equal(transform.inverse(scores)[tied, 0], values[tied])


def test_vector_shares_one_mapping_and_scalar_does_not():
    values = RANDOM.normal(size=(2000, 2)) + np.array([0, 10])
    vector, table = fitted(values, "vector")
    means = vector.forward(table).values.mean(axis=0)
    np.testing.assert_allclose(means, [-0.8, 0.8], atol=0.02)  # the means of half-normals
    np.testing.assert_allclose(fitted(values)[0].forward(table).values.mean(axis=0), 0, atol=0.01)


def test_outside_values_are_clipped_and_flagged_and_missing_ones_imputed():
    transform, _ = fitted([1, 2, np.nan, 3, 4])
    mapped = transform.forward(np.array([[0], [1], [np.nan], [4], [np.inf]]))
    end = norm.ppf(3.5 / 4)
    np.testing.assert_allclose(mapped.values[:, 0], [-end, -end, 0, end, end], rtol=1e-6)
    assert mapped.clipped.tolist() == [True, False, False, False, True]
    assert mapped.missing.tolist() == [1]
    absent = transform.forward(np.ones((3, 1)), np.array([0, 2]), np.array([-1]))
    assert (absent.values.tolist(), absent.missing.tolist()) == ([[0], [0]], [2])


def test_the_fit_does_not_depend_on_order():
    values = RANDOM.lognormal(size=5000)
    np.testing.assert_array_equal(fitted(values)[0].knots, fitted(values[::-1])[0].knots)


def test_standardisation_ignores_outliers_and_clips_at_five_sigma():
    transform, _ = fitted(np.append(RANDOM.normal(-1.5, 0.2, 20_000), [500] * 50), "standardised")
    mapped = transform.forward(np.array([[-1.5], [-1.1], [500], [-9]]))
    np.testing.assert_allclose(mapped.values[:, 0], [0, 2, 5, -5], atol=0.05)
    assert mapped.clipped.tolist() == [False, False, True, True]
