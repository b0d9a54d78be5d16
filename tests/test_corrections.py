"""The corrections, against the paper's equations written out one galaxy at a time."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.corrections.filters import quenched_bins
from galscale.corrections.tables import Tables
from galscale.randomness import keyed_uniform
from galscale.schema import FILTERS, HISTORIES
from galscale.timegrid import TimeGrid

EDGES = TimeGrid.standard().edges
CENTRES, WIDTHS = (EDGES[1:] + EDGES[:-1]) / 2, np.diff(EDGES)


def amplitude_and_phase(history):
    """H = A exp(-iθ)."""
    transform = np.fft.rfft(history)
    return np.abs(transform), -np.angle(transform)


def stochastic_term(predicted, network_amplitude, donor, log_mass):
    a_pred, theta_pred = amplitude_and_phase(predicted)
    theta_true = np.where(np.arange(17) < 2, theta_pred, amplitude_and_phase(donor)[1])  # eq. 7
    a_true = np.where((np.arange(17) == 0) & (log_mass < 9.5), a_pred, network_amplitude)  # eq. 8
    cosines = a_true * np.cos(theta_true) - a_pred * np.cos(theta_pred)
    sines = a_true * np.sin(theta_true) - a_pred * np.sin(theta_pred)
    a_stoc, theta_stoc = np.hypot(cosines, sines), np.arctan2(sines, cosines)  # eq. 5
    return np.fft.irfft(a_stoc * np.exp(-1j * theta_stoc), 33)  # eq. 6


def quenched(sfr):
    formed, bins = np.cumsum(sfr * WIDTHS), np.zeros(33, bool)
    recent = (sfr[-2:] * WIDTHS[-2:]).sum() / WIDTHS[-2:].sum()
    if recent / formed[-1] < 0.2 and (recent < sfr.max() / 100 or recent / formed[-1] < 0.006):
        for time in reversed(range(33)):
            if sfr[time] > 0.006 * formed[time] or sfr[time] > sfr.max() / 100:
                break
            bins[time] = True
    return bins


def filtered(modified, predicted, quiet, is_central, filters):
    for time, (value, smooth) in enumerate(zip(modified, predicted, strict=True)):
        if value < 0:
            value = smooth if "negative" in filters else 0
        if "early" in filters and CENTRES[time] < 2.8:
            value = min(max(value, smooth / 2), 2 * smooth)
        if "quenched" in filters and quiet[time]:
            value = smooth
        if "late" in filters and is_central and CENTRES[time] > 10.8:
            value = max(value, 0.35 * smooth)
        yield value


@pytest.fixture(scope="module")
def predicted(synthetic_halos):
    return galscale.predict(galscale.open(synthetic_halos).load(), "starter-paper")


def by_type(dataset):
    for kind, predictor in galscale.load_model("starter-paper").predictors.items():
        rows = np.flatnonzero(dataset.is_central == (kind == "central"))
        yield kind, rows, predictor.corrections


def stacked(dataset, names=HISTORIES):
    return np.stack([dataset[name].values.astype(float) for name in names], axis=1)


def assert_nearly_all_close(found, expected):
    """But for the rare value that float32 puts on the other side of 0, where filters switch."""
    error = np.abs(found - expected) / expected.max(axis=-1, keepdims=True)
    assert (error > 1e-4).mean() < 1e-4


@pytest.mark.parametrize("filters", [FILTERS, (), ("negative", "late"), ("early", "quenched")])
def test_modified_histories_follow_equations_1_to_8(predicted, filters):
    settings = {"stage": "modified", "filters": filters, "seed": 5, "realisation": 2}
    found = stacked(galscale.correct(predicted, "starter-paper", **settings))
    smooth = stacked(predicted)
    amplitudes = stacked(predicted, ["sfr_amplitude", "metallicity_amplitude"])
    uniform, expected = keyed_uniform(predicted.halo_id.values, "donor", 5, 2), np.empty_like(found)
    for kind, rows, tables in by_type(predicted):
        donor_bins = np.repeat(np.arange(15), tables["donor_counts"])
        for row in rows:
            log_mass = np.log10(smooth[row, 0] @ WIDTHS * 1e9)
            pool = np.flatnonzero(donor_bins == (log_mass >= tables["donor_edges"]).sum())
            donor = tables["donors"][pool[int(uniform[row] * len(pool))]].astype(float)
            for h, history in enumerate(smooth[row]):
                modified = history + stochastic_term(
                    history, amplitudes[row, h], donor[h], log_mass
                )
                quiet = quenched(smooth[row, 0])
                expected[row, h] = list(
                    filtered(modified, history, quiet, kind == "central", filters)
                )
    assert_nearly_all_close(found, expected)
    assert np.abs(found / smooth.max(axis=-1, keepdims=True) - 1).std() > 0.1


def test_normalised_histories_follow_equation_9(predicted):
    modified = stacked(galscale.correct(predicted, "starter-paper", stage="modified"))
    smooth, expected, changed = stacked(predicted)[:, 0], modified.copy(), 0
    for _, rows, tables in by_type(predicted):
        bins = np.digitize(np.log10(smooth[rows] @ WIDTHS * 1e9), tables["mass_edges"]) - 1
        for number in range(16):
            members = rows[bins == number]
            if min(len(members), tables["training_count"][number]) < 10:
                continue
            mean, sigma = modified[members].mean(axis=0), modified[members].std(axis=0)
            wanted = np.where(sigma > 1e-5 * mean, tables["training_deviation"][number], 1)
            scaled = (modified[members] - mean) * wanted / np.where(sigma > 1e-5 * mean, sigma, 1)
            kept = (scaled + mean < 0) | np.array([quenched(h) for h in smooth[members]])[:, None]
            expected[members] = np.where(kept, modified[members], scaled + mean)
            changed += len(members)
    assert changed > 2500
    assert_nearly_all_close(stacked(galscale.correct(predicted, "starter-paper")), expected)


@given(st.integers(0, 2**32 - 1))
def test_quenched_bins_equal_the_walk(seed):
    random = np.random.default_rng(seed)
    decline = np.exp(
        -np.maximum(CENTRES - random.uniform(2, 13, (20, 1)), 0) * random.uniform(0, 4)
    )
    sfr = decline * random.lognormal(0, 1, (20, 33))
    np.testing.assert_array_equal(quenched_bins(sfr, EDGES), [quenched(each) for each in sfr])


def test_an_empty_donor_bin_borrows_from_the_nearest():
    masses = 10 ** np.linspace(-2, 2, 300, dtype=np.float32)[:, None, None]
    predicted = masses * np.ones((1, 1, 33), np.float32)
    true = np.where(masses < 0.1, 0, predicted)  # the lightest have no stars, and so no phases
    tables = Tables.fit(true, predicted, EDGES, np.arange(300), donors=8)
    assert tables.donor_counts.tolist() == [0, 0, 0, 5] + [8] * 11
    drawn = tables.draw(np.array([-np.inf, 5.0, 20.0]), np.array([0, 0.999, 0.999]))
    assert drawn.tolist() == [0, 4, len(tables.donors) - 1]


def own_histories(count=400):
    rates = np.geomspace(1, 30, count)[:, None] * CENTRES * np.exp(-CENTRES / 4)
    rates[0] = 0
    return xr.Dataset(
        {"sfr_history": (("time", "halo"), rates.T), "is_central": ("halo", np.ones(count, bool))},
        coords={"halo_id": ("halo", np.arange(count)), "time": EDGES[1:]},
    )


def test_anyones_smooth_histories_gain_variability_and_keep_their_mass():
    smooth = own_histories()
    corrected = galscale.correct(smooth, "starter-paper", stage="modified")
    before, after = smooth.sfr_history.values.T[1:], corrected.sfr_history.values[1:]
    fast = [np.abs(np.fft.rfft(each)[:, 8:]).sum(axis=1) for each in (before, after)]
    assert np.median(fast[1] / fast[0]) > 3
    assert np.median(corrected.formed_mass[1:] / (before @ WIDTHS * 1e9)) == pytest.approx(
        1, abs=0.1
    )
    assert not galscale.correct(smooth, "starter-paper").sfr_history[0].any()


def test_histories_that_cannot_be_corrected_are_refused():
    smooth = own_histories()
    for histories, message in [
        (smooth.isel(time=slice(20)), "another time grid"),
        (smooth.drop_vars("halo_id"), "lacks halo_id"),
        (smooth.assign(sfr_history=-smooth.sfr_history), "finite values of 0 or more"),
        (galscale.correct(smooth, "starter-paper"), "already normalised"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.correct(histories, "starter-paper")
