"""The scores of `evaluate`, and what it measures, against SciPy and answers known beforehand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.evaluation import halves_auc
from galscale.analysis.evaluation import curves, scores
from galscale.analysis.evaluation.histories import phase_agreement
from galscale.analysis.evaluation.quantities import formation_time, quenched, summaries
from galscale.analysis.evaluation.ranges import inside

# Rounded, so that there are ties.
WEIGHTED = st.lists(
    st.tuples(st.integers(-20, 20), st.integers(-20, 20), st.integers(1, 3)),
    min_size=2,
    max_size=30,
).map(lambda rows: np.array(rows).T)


@given(WEIGHTED)
def test_weighted_scores_equal_those_of_repeated_values(table):
    first, second, weights = table[0] / 4, table[1] / 3, table[2].astype(np.uint8)
    one, other = np.repeat(first, weights), np.repeat(second, weights)
    gaps = np.append(first, np.nan), np.append(second, np.nan), [np.append(weights, 2)]
    (found,) = scores.distances(*gaps, gaps[2])
    expected = stats.wasserstein_distance(one, other) / one.std() if np.ptp(one) else np.nan
    assert found == pytest.approx(expected, nan_ok=True)
    assert scores.weighted_medians(gaps[0], gaps[2]) == [np.median(one)]
    area = roc_auc_score(np.repeat([0, 1], len(one)), np.append(one, other))
    assert scores.areas_under_curve(first, second, [weights]) == [pytest.approx(area)]


def gaussian_galaxies(count, seed):
    random = np.random.default_rng(seed)
    galaxies = {name: random.normal(size=count) for name in scores.SUMMARIES}
    return galaxies | {"sfr_history": random.normal(size=(count, 2))}


def test_a_planted_shift_and_its_error_are_recovered():
    true, other = gaussian_galaxies(2000, 0), gaussian_galaxies(2000, 1)
    other["log_mass"] += 1
    found = scores.Scorer(true, np.arange(2000))(other)
    assert found["mass_bias"]["value"] == pytest.approx(1, abs=0.1)
    # A median's error is √(π/2) σ/√n, and two unit Gaussians one apart have an AUC of Φ(1/√2).
    assert found["mass_bias"]["error"] == pytest.approx(np.sqrt(np.pi / 2000), rel=0.3)
    mean = found["mass_mean_bias"]
    assert mean["value"] == pytest.approx(np.mean(other["log_mass"] - true["log_mass"]))
    assert mean["error"] == pytest.approx(np.sqrt(2 / 2000), rel=0.3)
    assert found["distances"]["log_mass"]["value"] == pytest.approx(1, abs=0.08)
    assert found["auc"]["value"] == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.04)


def test_the_classifier_sees_halo_masses_and_the_metals_of_bins_with_stars():
    true, hosts = gaussian_galaxies(400, 0), np.arange(400)
    stars, same = true["sfr_history"] > 0, np.ones(400)
    true |= {"metallicity_history": np.ones((400, 2)), "metallicity": same}

    def auc(change, halo_masses=()):
        return scores.Scorer(true, hosts, 0, halo_masses)(true | change)["auc"]["value"]

    misplaced = {"log_mass": true["log_mass"][::-1]}
    assert auc(misplaced) < 0.6 < 0.85 < auc(misplaced, [true["log_mass"]])
    assert auc({"metallicity_history": 1.0 + stars}) > 0.85
    assert auc({"metallicity_history": 1.0 + ~stars}) == pytest.approx(0.5)


def test_a_range_holds_its_ends_and_a_galaxy_without_one_is_left_out():
    ranges = np.array(
        [[1, 2, 3], [1, 2, 3], [0, 0, 0], [0, 0, 0], [-20, -19, np.inf], [np.nan] * 3]
    )
    found = inside(np.array([2.5, 3.1, 0, 1e-9, np.inf, 2]), ranges)
    np.testing.assert_array_equal(found, [1, 0, 1, 0, 1, np.nan])


def test_galaxies_of_one_host_do_not_count_as_independent():
    true = gaussian_galaxies(200, 0)
    copies = {name: np.repeat(values, 16, axis=0) for name, values in true.items()}
    scorer = scores.Scorer(copies, np.repeat(np.arange(200), 16))
    assert scorer.median(copies["age"])["error"] > 0.6 * np.sqrt(np.pi / 2 / 200)


def test_the_truth_itself_scores_perfectly_and_the_floor_is_a_second_samples_distance():
    true = gaussian_galaxies(400, 0)
    scorer = scores.Scorer(true, np.arange(400))
    found = scorer(true)
    assert found["mass_error"]["value"] == 0 and found["auc"]["value"] == pytest.approx(0.5)
    pairs = np.random.default_rng(1).normal(size=(200, 2, 400))
    expected = np.mean([stats.wasserstein_distance(*pair) for pair in pairs])
    assert scorer.noise_floor["distances"]["age"]["value"] == pytest.approx(expected, rel=0.15)


def test_galaxies_that_a_model_leaves_without_stars_count_against_it():
    true = gaussian_galaxies(100, 0)
    other = true | {"log_mass": np.where(np.arange(100) < 90, np.nan, true["log_mass"])}
    found = scores.Scorer(true, np.arange(100))(other)
    assert found["mass_error"]["value"] == np.inf and found["auc"]["value"] > 0.85


def test_halves_of_real_data_are_told_apart_only_after_a_planted_change(reference_data):
    same, changed = halves_auc(reference_data, 0), halves_auc(reference_data, 0, change=2)
    assert abs(same["value"] - 0.5) < 2 * same["error"] < 0.05
    assert changed["value"] > 0.5 + 8 * changed["error"]


def test_summaries_of_simple_histories():
    edges = np.array([0, 2, 4, 6, 8, 9.5, 10])
    sfr = np.array([[3] * 6, [0, 1, 0, 0, 0, 0], [0] * 6, [0, 0, 0, 0, 2, 0]], np.float32)
    found = summaries({"sfr_history": sfr, "metallicity_history": 0 * sfr + 0.0254}, edges)
    expected = {
        "log_mass": np.log10([3e10, 2e9, np.nan, 3e9]),
        "age": [5, 7, np.nan, 1.25],
        "log_ssfr": np.log10([1e-10, 1e-13, np.nan, 1 / 3e9]),
        "fast_power": np.log10([1e-12, 0.5, np.nan, 0.5]),  # a spike has a flat spectrum
        "metallicity": [2, 2, np.nan, 2],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 1e-6, err_msg=name)
    np.testing.assert_array_equal(quenched(found), [0, 1, np.nan, 0])


def test_formation_time_is_the_first_crossing():
    mass = np.array([[1, 2, 3, 4], [0, 8, 1, 4], [8, 8, 8, 8], [0, 0, 0, 0]], float)
    np.testing.assert_allclose(formation_time(mass, np.arange(5.0)), [2, 1.25, 0.5, np.nan])


def test_phases_that_only_crowd_together_do_not_agree():
    random = np.random.default_rng(0)
    true, unrelated = random.vonmises(0, 3, (2, 4000, 1)) % (2 * np.pi)
    assert phase_agreement(true, true) == pytest.approx(1)
    assert phase_agreement(true, unrelated) == pytest.approx(0, abs=0.05)
    uniform = random.uniform(0, 2 * np.pi, (4000, 1))
    blurred = uniform + random.normal(0, 1, uniform.shape)
    assert phase_agreement(uniform, blurred) == pytest.approx(np.exp(-0.5), abs=0.03)


def test_binned_relations_equal_scipys():
    x, y = np.random.default_rng(0).random((2, 500))
    edges, many = curves.relation_edges(x), y > 0.7

    def binned(values, statistic):
        return stats.binned_statistic(x, values, statistic, edges).statistic

    np.testing.assert_allclose(curves.medians(x, y, edges).y, binned(y, "median"))
    np.testing.assert_allclose(curves.scatters(x, y, edges).y, binned(y, stats.tstd))
    share = curves.fractions(x, many, edges)
    test = stats.binomtest(int(binned(many, "sum")[0]), int(binned(many, "count")[0]))
    interval = test.proportion_ci(stats.chi2.cdf(1, 1), "wilson")
    np.testing.assert_allclose([share.low[0], share.high[0]], interval)


def test_stars_invented_and_stars_missed_count_alike():
    true = np.array([9, 9, np.nan, np.nan, 9, np.nan, 9] * 5)
    drawn = np.array([9.1, np.nan, 8, np.nan, 8.9, 8, np.nan] * 5)
    found = scores.Scorer({"log_mass": true}, np.arange(35)).mass(drawn)
    assert found["mass_bias"]["value"] == pytest.approx(0)
    assert found["mass_error"]["value"] == np.inf
