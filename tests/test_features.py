"""Features of main branches, against analytic cases and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galscale import Flag
from galscale.halos.accretion import accretion_rate, beta
from galscale.halos.cells import CoarseGrid
from galscale.halos.features import measure_branches
from galscale.halos.histories import Sampling, fill_starless_bins
from galscale.source import Branches
from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS, TimeGrid, bin_centres
from tests.helpers import AGES

GRID = TimeGrid.standard()
SEEDS = st.integers(0, 2**32 - 1)


def measure(mass, scale_factors=TNG_SCALE_FACTORS, **more):
    mass = np.array(mass, np.float32, ndmin=2)
    branches = Branches(np.arange(len(mass)), np.arange(len(mass)) == 0, mass, **more)
    return measure_branches(branches, Sampling.between(tuple(scale_factors), GRID), "proxy")


@given(SEEDS, st.integers(2, 150))
def test_interpolation_equals_numpy_across_any_snapshots_and_gaps(seed, count):
    random = np.random.default_rng(seed)
    scale_factors = np.append(np.sort(random.uniform(0.05, 0.99, count - 1)), 1)
    mass = random.lognormal(27, 1, count)
    mass[:-1][random.random(count - 1) < 0.3] = np.nan
    ages, known = PLANCK_2015.age(scale_factors), ~np.isnan(mass)
    expected = np.exp(np.interp(GRID.edges[1:], ages[known], np.log(mass[known]), left=-np.inf))
    snapped = np.abs(scale_factors / np.array(GRID.scale_factors)[1:-1, None] - 1).min(1) < 2e-4
    history = measure(mass, scale_factors).variables["subhalo_mass_history"][0]
    compared = np.append(~snapped, True)
    np.testing.assert_allclose(history[compared], expected[compared], rtol=1e-4)


def test_a_skipped_snapshot_gives_no_spike():
    mass = np.tile(1e11 * np.exp(0.2 * AGES), (2, 1))
    mass[1, [50, 51, 60]] = np.nan
    rates = measure(mass).features["subhalo_accretion_rate"]
    np.testing.assert_allclose(rates[1], rates[0], rtol=1e-4)


@given(SEEDS)
def test_beta_equals_a_polynomial_fit(seed):
    random = np.random.default_rng(seed)
    mass = (1e11 * np.cumprod(random.lognormal(0.05, 0.1, (1, 33)), axis=1)).astype(np.float32)
    mass[:, : random.integers(0, 32)] = 0
    rate = accretion_rate(mass, GRID.edges)
    use = rate[0] > 0
    x, y = np.log(bin_centres(GRID.edges)[use]), np.log(rate[0, use] / mass[0, use])
    expected = np.polyfit(x, y, 1)[0] if use.sum() >= 5 else np.nan
    np.testing.assert_allclose(beta(rate, mass, GRID.edges), expected, rtol=1e-4, atol=1e-4)


def test_linear_growth_has_its_analytic_features():
    mass = np.where(np.arange(100) >= 30, 1e11 * AGES, np.nan)
    radius, host = np.full((2, 100), 0.05, np.float32), np.float32([4 * mass] * 2)
    features = measure([mass, mass], half_mass_radius=radius, host_mass=host).features
    assert np.isnan(features["subhalo_accretion_rate"][:, :9]).all()
    np.testing.assert_allclose(features["subhalo_accretion_rate"][:, 10:], 1e11, rtol=1e-4)
    np.testing.assert_allclose(features["start_time"], AGES[30])
    first_rate = mass[30] / (AGES[30] - AGES[27])
    np.testing.assert_allclose(features["log_max_subhalo_rate"], np.log10(first_rate), rtol=1e-6)
    # The central feels its group's mass, and the satellite only its own.
    own = np.sqrt(4.30091e-9 * mass[-1] / 0.05)
    np.testing.assert_allclose(features["circular_velocity"][:, -1], [2 * own, own], rtol=1e-5)
    assert np.isnan(features["circular_velocity"][:, :9]).all()


def test_short_and_truncated_branches_are_flagged():
    flags = measure([AGES, np.where(AGES > 12.5, AGES, np.nan)]).variables["flags"]
    assert flags.tolist() == [0, Flag.SHORT_BRANCH]
    late = measure([AGES[30:], [np.nan, *AGES[31:]]], TNG_SCALE_FACTORS[30:]).variables["flags"]
    assert late.tolist() == [Flag.TRUNCATED_BRANCH, 0]


def test_starless_bins_take_the_earlier_metallicity():
    sfr = np.array([[0, 1, 0, 0, 2, 0], [0] * 6])
    metallicity = np.array([[np.nan, 0.1, 0, 0.4, 0.2, 0], [np.nan] * 6])
    assert fill_starless_bins(metallicity, sfr).tolist() == [[0.1] * 4 + [0.2] * 2, [0] * 6]


@pytest.mark.parametrize("box_size", [10.02, 16, 21, 100, 3000])
def test_coarse_cells_cover_everything_within_reach(box_size):
    random, grid = np.random.default_rng(1), CoarseGrid(box_size, 5)
    for centre in [(0, 0, 0), (box_size, 0, box_size / 2), *random.uniform(0, box_size, (20, 3))]:
        near = centre + random.uniform(-5, 5, (200, 3))
        assert np.isin(grid.cell(near), grid.around(grid.cell(np.array([centre])))).all()
