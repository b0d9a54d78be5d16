"""Ξ, the shuffle groups and the noise, each against something independent."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from galscale import GalscaleError
from galscale.analysis.arithmetic import log10
from galscale.analysis.importance.divergence import (
    compare,
    mass_bins,
    measure_relations,
    stands_out,
    xi,
)
from galscale.analysis.importance.estimates import totals
from galscale.analysis.importance.groups import choose_groups
from galscale.analysis.importance.noise import replace_with_noise
from galscale.model.generative.inputs import GrowthEncoder
from galscale.model.inputs import Encoder, choose_features
from galscale.schema import FEATURES, GALAXY_TYPES, HISTORIES

EDGES = np.array([0.0, 1, 3, 7])
PAPERS = {kind: choose_features("paper-full", list(FEATURES), kind) for kind in GALAXY_TYPES}
TABLE_1 = {
    "host_accretion_rate": "1",
    "subhalo_accretion_rate": "1a",
    **dict.fromkeys(("overdensity_1mpc", "overdensity_3mpc", "overdensity_5mpc"), "2"),
    **dict.fromkeys(("circular_velocity", "half_mass_radius"), "3"),
    **dict.fromkeys(("skew_1mpc", "skew_3mpc", "nearest_distance"), "4"),
    "host_beta": "1",
    "subhalo_beta": "1a",
    "a_infall": "1a 2 4",
    "a_max": "1a",
    "log_infall_mass_ratio": "1 1a",
    "log_infall_velocity": "2",
    **{f"log_{n}_distance": "2" for n in ("node", "minimum", "saddle_1", "saddle_2", "filament")},
    "start_time": "1 1a 2 3 4",
    **dict.fromkeys(("log_host_mass", "log_max_host_rate"), "1"),
    **dict.fromkeys(("log_subhalo_mass", "log_max_subhalo_rate"), "1a"),
}


def equation_29(shuffled, fiducial, halo_mass, statistic):
    """One galaxy and one bin at a time."""
    limits = np.geomspace(min(halo_mass), max(halo_mass), 81)
    limits[-1] = math.inf
    total = weights = 0
    for low, high in itertools.pairwise(limits):
        members = [n for n, mass in enumerate(halo_mass) if low <= mass < high]
        if len(members) < 3:
            continue
        x, zero = (statistic([math.log10(v[n]) for n in members]) for v in (shuffled, fiducial))
        if x != zero and (local := math.log10(abs(1 - x / zero))) >= -2:
            total, weights = total + len(members) * local, weights + len(members)
    return total / weights if weights else -2


def totals_of(histories):
    return totals(dict(zip(HISTORIES, histories.swapaxes(0, 1), strict=True)), EDGES)


def scatter(values):
    return (np.percentile(values, 85) - np.percentile(values, 15)) / 2


@pytest.mark.parametrize(("seed", "change"), [(0, 0.3), (1, 0.03), (2, 0.004)])
def test_xi_is_equation_29(seed, change):
    random = np.random.default_rng(seed)
    log_mass = 11 + random.exponential(0.5, 700)
    fiducial = random.lognormal([[0], [-4]], 0.5, (700, 2, 3))
    shuffled = fiducial * random.lognormal(change, change, fiducial.shape)
    runs = [
        {0: measure_relations(totals_of(h), totals_of(fiducial), log_mass)}
        for h in (shuffled, fiducial)
    ]
    occupancy = np.bincount(mass_bins(log_mass)[1], minlength=80)
    quantities = {
        "stellar_mass": lambda h: h[:, 0] @ np.diff(EDGES) * 1e9,
        "metallicity": lambda h: np.average(h[:, 1], axis=1, weights=h[:, 0] * np.diff(EDGES)),
        "mean_metallicity_history": lambda h: h[:, 1].sum(axis=1) / 3,
    }
    for name, of in quantities.items():
        found = compare(*runs, name, occupancy)
        for score, statistic in (("xi_scatter", scatter), ("xi_median", np.median)):
            expected = equation_29(of(shuffled), of(fiducial), 10**log_mass, statistic)
            assert found[score]["median"] == pytest.approx(expected, abs=1e-4)
        assert found["xi_scatter"]["median"] > -2


@given(st.floats(0.011, 0.99), st.sampled_from([-1, 1]), st.integers(0, 100))
def test_xi_of_a_uniform_change_is_its_log10(change, sign, seed):
    fiducial, occupancy = np.random.default_rng(seed).uniform(0.1, 9, (2, 80))
    fiducial[seed % 80] = np.nan
    found = xi(fiducial * (1 + sign * change), fiducial, occupancy)
    assert found == pytest.approx(math.log10(change), abs=1e-9)


def test_xi_without_a_change_or_without_galaxies():
    ones = np.ones(80)
    assert xi(ones, ones, ones) == xi(1.005 * ones, ones, ones) == -2
    assert math.isnan(xi(ones, 0 * ones, ones))
    assert math.isnan(xi(np.nan * ones, ones, ones))


def test_a_group_that_does_nothing_seldom_tops_the_floor():
    random, marked = np.random.default_rng(0), {1.0: 0, 1.3: 0}

    def runs(scale):
        curves = scale * random.lognormal(0, 0.05, (10, 80))
        return {n: {"q.scatter": c, "q.median": c, "q.error": 0} for n, c in enumerate(curves)}

    for _ in range(8):
        unshuffled = runs(1)
        floor = compare(unshuffled, unshuffled, "q", np.ones(80))["xi_scatter"]
        for scale in marked:
            group = compare(runs(scale), unshuffled, "q", np.ones(80))["xi_scatter"]
            marked[scale] += stands_out(group, floor)
    assert marked == {1.0: 0, 1.3: 8}


def test_starless_galaxies_have_no_logarithms():
    histories = np.ones((2, 2, 3))
    histories[0, 0] = 0
    for values in totals_of(histories).values():
        assert np.isfinite(log10(values)).tolist() == [False, True]


def members(request, inputs=PAPERS):
    chosen = choose_groups(request, inputs)
    return {kind: {g.name: set(g.features) for g in groups} for kind, groups in chosen.items()}


def test_the_groups_are_those_of_table_1():
    found = members("table")
    assert [list(groups) for groups in found.values()] == [list("1234"), ["1", "1a", *"234"]]
    for kind, groups in found.items():
        for name, features in groups.items():
            assert features == {f for f in PAPERS[kind] if name in TABLE_1[f].split()}


def test_the_papers_subgroups_divide_their_groups():
    central, satellite = members("paper").values()
    assert satellite["infall"] == {"a_infall", "a_max", "log_infall_mass_ratio"}
    assert satellite["1a"] - satellite["infall"] == satellite["subhalo"]
    assert len(central["web"]) == 5
    assert central["2"] - central["web"] == central["overdensity"]


def test_a_model_has_only_the_groups_that_it_has_features_for():
    inputs = {"central": ["subhalo_accretion_rate", "overdensity_1mpc", "start_time"]}
    assert list(members("paper", inputs)["central"]) == ["1", "2"]


@pytest.mark.parametrize(
    "request_",
    [
        ["mine=a_max,skew_1mpc"],
        " mine = Skew_1Mpc; A_MAX, ",
        {"mine": ["a_max", "skew_1mpc"]},
        {"mine": "a_max skew_1mpc"},
    ],
)
def test_a_group_of_the_users(request_):
    assert members(request_) == {"satellite": {"mine": {"a_max", "skew_1mpc"}}}


def test_names_and_features_in_one_list():
    found = members(["1A, host_beta", 3, "3"])
    assert list(found["central"]) == ["host_beta", "3"]
    assert list(found["satellite"]) == ["1a", "host_beta", "3"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ("5", "names '5'.*some of paper, table, 1, 1a"),
        ("", "names ''"),
        ("mine=skew", "names skew; expected.*skew_1mpc"),
        ("mine=", "expected a name of your own"),
        ("2=a_max", "expected a name of your own"),
        ("Unshuffled=a_max", "expected a name of your own"),
        (["x=a_max", "x=a_infall"], "two groups called x"),
    ],
)
def test_bad_groups_are_refused(request_, message):
    with pytest.raises(GalscaleError, match=message):
        choose_groups(request_, PAPERS)


def test_noise_replaces_only_its_features_and_follows_the_haloes():
    labels = {"temporal": ["skew_1mpc", "skew_3mpc"], "static": ["host_beta", "start_time"]}

    def noisy(keys, run):
        inputs = {"temporal": np.zeros((len(keys), 5, 2)), "static": np.zeros((len(keys), 2))}
        replace_with_noise(inputs, Encoder(labels, {}), ("skew_3mpc", "host_beta"), keys, 0, run)
        assert not inputs["temporal"][..., 0].any() and not inputs["static"][:, 1].any()
        return np.column_stack([inputs["temporal"][..., 1], inputs["static"][:, 0]])

    keys = 50000000000673577 + np.arange(4000)
    noise = np.hstack([noisy(keys, 0), noisy(keys, 1)])
    assert kstest(noise.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(np.cov(noise.T), np.eye(12), atol=0.08)
    np.testing.assert_array_equal(noisy(keys[::-3], 0), noise[::-3, :6])


@pytest.mark.parametrize("feature", ["subhalo_accretion_rate", "host_accretion_rate"])
def test_the_growth_is_replaced_with_the_rate_that_it_is_made_from(feature):
    rates = ["host_accretion_rate", "subhalo_accretion_rate"]
    encoder = GrowthEncoder({"temporal": rates}, {}, rates, np.diff(EDGES), np.ones(4))
    growth = np.random.default_rng(0).normal([-2, -1, 0.5], [0.5, 0.3, 0.1], (2000, 3))
    inputs = {"temporal": np.zeros((2000, 3, 2)), "growth": growth.copy()}
    replace_with_noise(inputs, encoder, (feature,), np.arange(2000), 0)
    kept = np.corrcoef(growth, inputs["growth"], rowvar=False).diagonal(3)
    np.testing.assert_allclose(kept, feature == "host_accretion_rate", atol=0.08)
    np.testing.assert_allclose(inputs["growth"].mean(axis=0), growth.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(inputs["growth"].std(axis=0), growth.std(axis=0), rtol=0.06)
