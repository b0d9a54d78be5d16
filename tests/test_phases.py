"""`phases` against planted answers, scipy and astropy."""

import json
from dataclasses import astuple

import numpy as np
import pytest
from astropy.stats import circcorrcoef
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

import galscale
from benchmarks.phases import BINS, EDGES, HEADLINE, WINDOW, bursty, curves_of, planted
from galscale import GalscaleError
from galscale.analysis.phases.coefficients import correlate, fourier_modes, phase_of
from galscale.analysis.phases.decoupling import find_decoupling, holm_threshold
from galscale.analysis.phases.groups import GROUPS, memberships
from galscale.analysis.phases.sample import Sampler, with_accretion
from galscale.cli import main
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.timegrid import TimeGrid
from tests.helpers import ingested, loaded, saved

EVERYONE = slice(1)
STARLESS = 20


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Synthetic centrals that are coupled above 4 Gyr, of which the first few have no stars."""
    histories = planted(np.random.default_rng(0), 1500, 4, coherence=0.7)
    histories["sfr_history"][:STARLESS] = 0
    arrays = {
        "halo_id": 50000000000673577 + np.arange(1500),
        "is_central": np.ones(1500, bool),
        "redshift": 1 / np.array(TimeGrid.standard().scale_factors[1:]) - 1,
        "subhalo_mass_history": np.cumsum(histories["accretion"] * np.diff(EDGES), axis=1),
        "sfr_history": histories["sfr_history"],
        "time_edges": EDGES,
        "hubble": 0.6774,
        "omega_matter": 0.3089,
    }
    folder = tmp_path_factory.mktemp("planted")
    ingested(arrays, folder, "a<b>&c", min_mass=0)
    return folder / "a<b>&c.zarr"


@pytest.fixture(scope="module")
def report(store):
    assert main(["phases", str(store), "--out", str(store.with_name("report")), "--quiet"]) == 0
    return store.with_name("report")


def metrics_of(report):
    return json.loads((report / "metrics.json").read_text())


def test_the_report_gives_the_planted_timescale(report):
    metrics = metrics_of(report)
    assert metrics["galaxies"]["true"]["central"]["all"] == 1500 - STARLESS
    (source,) = metrics["correlations"].values()
    assert (list(source), list(source["central"]["all"])) == (["central"], ["accretion_sfr"])
    found = source["central"]["all"]["accretion_sfr"]["locking"]["decoupling"]
    assert found["coupled_modes"] == 3
    assert found["shortest"] < 4 < found["longest"] < 5
    page = (report / "report.html").read_text()
    assert "a&lt;b&gt;&amp;c" in page
    assert "metallicity" not in page


def test_the_reported_coefficients_are_those_of_scipy_and_astropy(store, report):
    halos = loaded(store).isel(halo=slice(STARLESS, None))
    accretion = np.diff(halos.subhalo_mass_history.astype(float), prepend=0) / np.diff(EDGES)
    first, second = (np.angle(np.fft.fft(each)) for each in (accretion, halos.sfr_history.values))
    found = metrics_of(report)["correlations"]["true"]["central"]["all"]["accretion_sfr"]
    for row, mode in enumerate(range(1, 17)):
        a, b = first[:, mode].astype(float), second[:, mode].astype(float)
        ranked = [found["spearman"][name][row] for name in ("value", "p_value")]
        np.testing.assert_allclose(ranked, spearmanr(a, b), rtol=1e-3, atol=1e-6)
        assert found["circular"]["value"][row] == pytest.approx(circcorrcoef(a, b), abs=1e-4)


@pytest.mark.parametrize(("timescale", "delay"), [(9, 0), (6, 3.45), (2, 1), (1, 0.5)])
def test_a_planted_timescale_is_recovered_whatever_the_delay(timescale, delay):
    histories = planted(np.random.default_rng(1), 1500, timescale, delay=delay)
    found = curves_of(histories, groups=EVERYONE)[HEADLINE].decoupling
    assert found.coupled_modes == WINDOW // timescale
    assert found.shortest <= timescale <= found.longest


def test_lockings_error_is_its_scatter_between_samples():
    random, estimates = np.random.default_rng(2), []
    for _ in range(150):
        histories = planted(random, 300, 6)
        modes = (fourier_modes(each)[:, :1] for each in histories.values())
        estimates.append(correlate(*modes, random.normal(size=300))[1]["locking"][0])
    values, errors, _ = np.transpose(estimates)
    assert values.std() == pytest.approx(errors.mean(), rel=0.2)


def test_a_shared_trend_is_not_taken_for_fast_coupling():
    curves = curves_of(planted(np.random.default_rng(3), 3000, np.inf, trends=True), 0.05, EVERYONE)
    assert curves[HEADLINE._replace(coefficient="spearman")].decoupling.coupled_modes > 5
    assert curves[HEADLINE].decoupling.coupled_modes == 1
    assert not curves[HEADLINE].significant[4]  # the mode that follows halo mass


@pytest.mark.slow
def test_independent_histories_give_uniform_p_values_and_few_false_alarms():
    random = np.random.default_rng(4)
    trials = [curves_of(bursty(random, 150), 0.2, EVERYONE) for _ in range(40)]
    for coefficient in ("locking", "spearman", "circular"):
        own = [c.p_value for t in trials for key, c in t.items() if key.coefficient == coefficient]
        assert np.mean(np.array(own) < 0.05) == pytest.approx(0.05, abs=0.02)
    assert sum(any(c.significant.any() for c in trial.values()) for trial in trials) <= 13


def test_modes_without_a_phase_are_left_out():
    time = np.arange(32)
    wave = 3 + np.cos(2 * np.pi * 2 * time / 32 + 1) + np.cos(np.pi * time)
    modes = fourier_modes(np.array([wave, 0 * wave, 0 * wave + 7, wave * np.nan], np.float32))
    assert modes.shape == (4, 15)  # not the real modes 0 and 16
    assert np.argwhere(modes).tolist() == [[0, 1]]
    assert phase_of(modes[0, 1]) == pytest.approx(1, abs=1e-5)
    assert phase_of(np.array([-1 + 1e-9j, -1 - 1e-9j])).tolist() == [np.pi, np.pi]


def test_histories_of_one_shape_have_no_coefficient():
    random = np.random.default_rng(5)
    same = (random.uniform(1, 9, (200, 1)) * np.exp(-np.arange(BINS) / 5)).astype(np.float32)
    other = fourier_modes(random.random((200, BINS)))
    _, found = correlate(fourier_modes(same), other, random.normal(size=200))
    assert all(np.isnan(each).all() for each in found.values())


def test_groups_follow_their_stated_limits():
    edges = np.array([0, 10, 12.5, 13.0])
    sfr = np.array([[0.1, 0.1, 0.1], [5, 1, 1], [20, 3.8, 0], [20, 4.4, 0], [0, 0, 0]])
    assert [[*np.array([*GROUPS])[row]] for row in memberships(sfr, edges, 0)] == [
        ["all", "star_forming", "low_mass"],
        ["all", "quiescing", "intermediate_mass"],
        ["all", "quiescent", "high_mass"],
        ["all", "quiescing", "high_mass"],
        [],
    ]
    assert memberships(sfr, edges, 1e10)[:, 0].tolist() == [False, True, True, True, False]


@given(st.lists(st.floats(0, 0.1), max_size=8))
def test_holms_threshold_is_the_stepwise_rule(p_values):
    left = sorted(p_values)
    while left and left[0] * len(left) <= 0.05:
        left.pop(0)
    threshold = holm_threshold(np.array([*p_values, np.nan]), 0.05)
    assert sorted(p for p in p_values if p > threshold) == left


@given(
    st.lists(
        st.tuples(st.floats(-1, 1) | st.just(np.nan), st.floats(0, 0.2), st.booleans()), min_size=1
    )
)
def test_a_timescale_lies_in_its_range(modes):
    found = find_decoupling(*map(np.array, zip(*modes, strict=True)), window=12)
    if found.timescale:
        assert (found.shortest or 0) < found.timescale < (found.longest or np.inf)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.5, 0.11, 0, 0, 0.5], (2, 4.8, 4, 12)),
        ([0, 0, 0], (0, None, 12, None)),
        ([0.5, -0.5, 0.5], (3, None, None, 4)),
    ],
)
def test_decoupling_by_hand(values, expected):
    values = np.array(values)
    assert astuple(find_decoupling(values, values * 0 + 0.02, values != 0, 12)) == expected


@pytest.mark.usefixtures("serial")
def test_the_sample_is_bounded_and_ignores_blocks_and_order(store, tmp_path):
    reversed_store = saved(loaded(store).isel(halo=slice(None, None, -1)), tmp_path / "back.zarr")
    samples = []
    for path, block_size in ((store, None), (reversed_store, 400)):
        opened, runner = Store.open(path), Runner(block_size=block_size, progress=False)
        counts, sample = Sampler(opened, EDGES, 0, 0, seed=1)(200, runner)
        samples.append(with_accretion({"true": sample}, opened, EDGES, runner)["true"])
    np.testing.assert_equal(*samples)
    np.testing.assert_allclose(sample["members"].sum(axis=0), counts[0].clip(max=200), rtol=0.2)


@pytest.mark.slow
def test_a_corrected_catalogue_keeps_only_its_own_slowest_mode(synthetic_halos, tmp_path):
    galaxies = galscale.paint(synthetic_halos, tmp_path / "galaxies.zarr", model="starter-paper")
    metrics = metrics_of(galscale.phases(synthetic_halos, tmp_path / "report", galaxies=galaxies))
    true, painted = (
        metrics["correlations"][source]["central"]["all"] for source in ("true", "painted")
    )
    assert metrics["synthetic"]
    assert true["accretion_sfr"]["locking"]["decoupling"]["coupled_modes"] >= 2
    # The corrections take the faster phases from a donor, and both histories from the same one.
    assert painted["accretion_sfr"]["locking"]["decoupling"]["coupled_modes"] == 1
    assert painted["sfr_metallicity"]["locking"]["decoupling"]["coupled_modes"] > 8


@pytest.mark.slow
def test_catalogues_are_matched_to_their_haloes(synthetic_halos, synthetic_galaxies, tmp_path):
    halos, out = loaded(synthetic_halos), tmp_path / "report"
    with pytest.raises(GalscaleError, match=r"is a catalogue.*--galaxies"):
        galscale.phases(synthetic_galaxies, out)
    others = {
        "fewer": halos.isel(halo=slice(9, None)),
        "other": halos.assign(peak_mass=halos.peak_mass * 2),
    }
    for name, other in others.items():
        with pytest.raises(GalscaleError, match="painted from"):
            galscale.phases(saved(other, tmp_path / name), out, galaxies=synthetic_galaxies)
    assert not out.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"false_alarm": 5}, "--false-alarm is 5"),
        ({"max_galaxies": 3}, "--max-galaxies is 3"),
        ({"min_stellar_mass": 9}, "--min-stellar-mass is 9"),
        ({"min_stellar_mass": 1e15}, "0 centrals and 0 satellites.*Lower --min-stellar-mass"),
    ],
)
def test_refusals(store, tmp_path, settings, message):
    with pytest.raises(GalscaleError, match=message):
        galscale.phases(store, tmp_path / "report", **settings)
    assert not any(tmp_path.iterdir())


def test_haloes_without_galaxies_are_refused(store, tmp_path):
    bare = saved(loaded(store).drop_vars("sfr_history"), tmp_path / "bare.zarr")
    with pytest.raises(GalscaleError, match="has no galaxies"):
        galscale.phases(bare, tmp_path / "report")


def test_a_dry_run_writes_nothing_and_other_settings_replace_nothing(store, report, capsys):
    galscale.phases(store, report.with_name("dry"), dry_run=True)
    assert "1,500 haloes" in capsys.readouterr().out
    assert not report.with_name("dry").exists()
    with pytest.raises(GalscaleError, match=r"false_alarm was 0\.05"):
        galscale.phases(store, report, false_alarm=0.01)
