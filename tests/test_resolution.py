"""ζ and ψ, on synthetic runs with a planted bias."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.cli import main
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.model.resolution import Correction, binned_sums
from galscale.pipeline.resolution_file import load_corrections
from galscale.pipeline.sampling import draw_sample
from galscale.pipeline.training_set import TrainingSet
from tests.helpers import ingested, loaded, plain_arrays, saved
from tests.quick_networks import leave_untrained

pytestmark = pytest.mark.usefixtures("serial")


def planted(name, log_mass, time, is_central):
    """What the low resolution loses: most at low mass and early times, and more for satellites."""
    depth = np.where(is_central, 0.25, 0.4) * (0.5 if name == "metallicity_history" else 1)
    return 10 ** np.outer(depth / (1 + np.exp(log_mass - 12)), 0.5 + np.exp(-time / 4))


def degraded(halos):
    log_mass = np.log10(np.where(halos.is_central, halos.host_mass, halos.subhalo_mass))
    where = (log_mass, halos.time.values, halos.is_central.values)
    names = ("sfr_history", "metallicity_history")
    return halos.assign({name: halos[name] / planted(name, *where) for name in names})


@pytest.fixture(scope="module")
def runs(synthetic_halos, tmp_path_factory):
    """Like TNG100-1 and -2, a pair with the same haloes; and a third box, with its truth."""
    folder = tmp_path_factory.mktemp("resolution")
    truth = galscale.synth(folder / "truth.zarr", count=1500, seed=7)
    low = saved(degraded(loaded(synthetic_halos)), folder / "low.zarr")
    third = saved(degraded(loaded(truth)), folder / "third.zarr")
    file = galscale.resolution(synthetic_halos, low, folder / "new" / "zeta.json")
    return {"high": synthetic_halos, "low": low, "truth": truth, "third": third, "file": file}


def sample_of(stores, file=None):
    data = TrainingSet.of([Store.open(store) for store in stores])
    last = len(stores) - 1
    corrections = {last: load_corrections(file, data, last)[0]} if file else {}
    return draw_sample(data, corrections, 10**6, 0, Runner())


def test_a_third_run_is_corrected_back_to_the_truth(runs):
    pair = [runs["high"], runs["third"]]
    truth, biased = sample_of([runs["high"], runs["truth"]]), sample_of(pair)
    corrected, third = sample_of(pair, runs["file"]), truth["store"] == 1
    for name in ("sfr_history", "metallicity_history", "stellar_mass", "metallicity"):
        np.testing.assert_array_equal(corrected[name][~third], truth[name][~third])
        for kind in (True, False):
            rows = third & (truth["is_central"] == kind)
            stars = truth["sfr_history" if "history" in name else "stellar_mass"][rows] > 0
            before, after = (
                np.abs(np.log10(each[name][rows][stars] / truth[name][rows][stars]))
                for each in (biased, corrected)
            )
            assert np.median(before) > 0.05
            assert np.median(after) < (0.002 if "history" in name else 0.015)
            assert np.percentile(after, 95) < 0.05


def galaxies(log_mass, bias, random):
    sfr = 10 ** (0.5 * (log_mass[:, None] - 12)) * random.lognormal(0, 0.5, (len(log_mass), 4))
    sfr *= random.random(sfr.shape) < [0, 0.3, 1, 1]
    sfr /= bias(log_mass)[:, None]
    return binned_sums(log_mass, {"sfr_history": sfr, "stellar_mass": sfr.sum(axis=1)})


def test_independent_runs_give_the_bias_and_clusters_take_the_groups_mean():
    random = np.random.default_rng(0)
    high, low = (
        galaxies(random.uniform(11, 15, 400_000), bias, random)
        for bias in (np.ones_like, lambda log_mass: 1 + (log_mass - 14) ** 2 / 4)
    )
    correction, log_mass = Correction.fit("host_mass", high, low), np.linspace(11.1, 13.9, 30)
    expected = 1 + (log_mass - 14) ** 2 / 4
    np.testing.assert_allclose(correction("stellar_mass", log_mass), expected, rtol=0.02)
    psi = correction("sfr_history", log_mass)
    np.testing.assert_allclose(psi[:, 1:], np.tile(expected, (3, 1)).T, rtol=0.06)
    assert (psi[:, 0] == 1).all()  # no stars in either run
    np.testing.assert_allclose(correction("stellar_mass", np.array([14.1, 16])), 13 / 12, 0.01)


@given(st.integers(0, 300), st.integers(0, 300), st.floats(0, 1), st.integers(0, 99))
def test_sparse_and_starless_bins_give_usable_factors(high, low, starless, seed):
    random = np.random.default_rng(seed)

    def bias(log_mass):
        return np.where(log_mass < 10 + 5 * starless, np.inf, 2)

    runs = [galaxies(10 + random.exponential(1, high), np.ones_like, random)]
    runs.append(galaxies(10 + random.exponential(1, low), bias, random))
    correction = Correction.fit("host_mass", *runs)
    assert (correction is None) == (min(high, low) < 20)
    for name in correction.ratios if correction else ():
        factors = correction(name, np.linspace(5, 18, 50))
        assert (np.isfinite(factors) & (factors > 0)).all()


def test_the_file_is_not_replaced_by_accident(runs, tmp_path, capsys):
    high, low, file = (str(runs[name]) for name in ("high", "low", "file"))
    before = runs["file"].read_bytes()
    assert main(["resolution", high, low, "--out", file]) == 0
    assert main(["resolution", high, str(runs["third"]), "--out", file]) == 1
    assert "the low files have changed" in capsys.readouterr().err
    assert runs["file"].read_bytes() == before
    (tmp_path / "mine.json").write_text("[1]")
    with pytest.raises(GalscaleError, match="did not write"):
        galscale.resolution(high, low, tmp_path / "mine.json", overwrite=True)
    galscale.resolution(high, low, tmp_path / "dry.json", dry_run=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["[1]"]


def test_corrections_that_do_not_suit_are_refused(runs, tmp_path):
    content = json.loads(runs["file"].read_text())
    (tmp_path / "other.json").write_text(json.dumps(content | {"mass_definition": "virial"}))
    content["corrections"]["central"]["ratios"]["sfr_history"][0][0] = 0
    (tmp_path / "zero.json").write_text(json.dumps(content))
    (tmp_path / "cut.json").write_text(json.dumps(content)[:999])
    stars = {"time_edges": np.linspace(0, 13.8, 11), "sfr_history": np.ones((12, 10))}
    ingested(plain_arrays(12) | stars, tmp_path, "tiny")
    third, tiny = runs["third"], tmp_path / "tiny.zarr"
    for store, correct, message in [
        (third, {runs["low"]: runs["file"]}, "expected one of the stores to train on"),
        (third, [(third, runs["file"])] * 2, "at most once"),
        (third, {third: tmp_path / "none.json"}, "does not exist"),
        (third, {third: tmp_path / "cut.json"}, "damaged"),
        (third, {third: tmp_path / "zero.json"}, "damaged"),
        (third, {third: tmp_path / "other.json"}, "mass definition virial"),
        (tiny, {tiny: runs["file"]}, "has 33 bins"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.train(store, tmp_path / "model", correct=correct)


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_train_corrects_before_it_selects_and_records_it(runs, tmp_path, monkeypatch):
    leave_untrained(monkeypatch)
    third, model = str(runs["third"]), str(tmp_path / "model")
    options = ["--min-stellar-mass", "1e9", "--epochs", "1", "--features", "log_host_mass"]
    assert (
        main(["train", third, "--correct", third, str(runs["file"]), "--out", model, *options]) == 0
    )
    card = galscale.load_model(model).card
    kept = sum(card.provenance["central"]["galaxies"].values())
    true, biased = (
        ((sample["stellar_mass"] > 1e9) & sample["is_central"]).sum()
        for sample in (sample_of([runs["truth"]]), sample_of([third]))
    )
    assert abs(kept - true) < (true - biased) / 5
    (record,) = card.resolution_corrections
    assert record["store"] == "third.zarr"
    assert record["corrections"] == json.loads(runs["file"].read_text())["corrections"]
