"""`importance` and `ablate` from end to end. The quick mode tries the machinery that they share."""

import json
import re

import numpy as np
import pytest

import galscale
from benchmarks.accuracy import best_guess, formed_mass_and_age
from galscale import GalscaleError
from galscale.analysis.importance.networks import Attempt
from galscale.cli import main
from galscale.engine.lock import Lock
from galscale.model.checkpoint import Checkpoint
from galscale.model.folder import PACKAGED
from galscale.model.runtime import Runtime
from galscale.schema import METHODS
from tests.helpers import Crash, damage, loaded, saved
from tests.planted_galaxies import planted
from tests.quick_networks import shorten

pytestmark = [pytest.mark.usefixtures("serial"), pytest.mark.xdist_group("tensorflow")]

QUICK = {"model": "starter", "quick": True, "runs": 2, "groups": "1,4", "max_haloes": 800}
FEATURES = "host_beta,log_host_mass,log_max_host_rate"


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(autouse=True)
def undrawn(monkeypatch, request):
    if "drawn" not in request.node.name:
        monkeypatch.setattr("galscale.analysis.importance.shuffling_report._draw", lambda *_: None)


def crash_after(monkeypatch, writes):
    """Fail once so many checkpoints are written. Returns their paths."""
    written = []

    def write(checkpoint, arrays, write=Checkpoint.write):
        write(checkpoint, arrays)
        written.append(checkpoint.path)
        if len(written) == writes:
            raise Crash

    monkeypatch.setattr(Checkpoint, "write", write)
    return written


def test_a_short_report_is_drawn_with_its_names_escaped(synthetic_halos, tmp_path):
    halos = loaded(synthetic_halos).drop_vars("metallicity_history")
    store = saved(halos.isel(halo=halos.is_central.values), tmp_path / "<i>.zarr")
    options = ["--model", "starter", "--quick", "--runs", "2", "--groups", "<b>$_$=host_beta"]
    out = tmp_path / "out"
    assert main(["importance", str(store), "--out", str(out), *options, "--groups", "1"]) == 0
    page, found = (out / "report.html").read_text(), metrics(out)
    assert "&lt;b&gt;$_$" in page and "&lt;i&gt;.zarr" in page and "<b>$" not in page
    assert "Nothing was retrained" in page and "Metallicity" not in page
    assert found["synthetic"] and not found["retrained"] and "satellite" not in found
    assert found["central"]["quantities"] == ["stellar_mass", "age"]
    assert len(list(out.glob("figures/*.png"))) == 3
    assert not (out / ".report" / "scratch").exists()


@pytest.mark.parametrize("model", PACKAGED)
def test_the_quick_reference_is_the_models_best_guess(synthetic_halos, tmp_path, model):
    settings = QUICK | {"model": model, "max_haloes": 1e4}
    found = metrics(galscale.importance(synthetic_halos, tmp_path, **settings))
    halos = loaded(synthetic_halos)
    halos = halos.isel(halo=(galscale.held_out(halos, model) & halos.is_central).values)
    errors = best_guess(halos, model)[0] - formed_mass_and_age(halos)[0]
    groups = found["central"]["groups"]
    unshuffled, growth, neighbours = (g["stellar_mass"]["error"]["median"] for g in groups.values())
    # Training's cut on β leaves a few out.
    assert 0.95 * len(errors) < found["central"]["galaxies"] <= len(errors)
    assert unshuffled == pytest.approx(
        np.median(np.abs(errors)), rel=0.03 if model == "starter-paper" else 0.1
    )
    assert growth > 1.5 * neighbours


def test_a_stopped_run_goes_on_to_the_same_result(synthetic_halos, tmp_path, monkeypatch):
    whole = galscale.importance(synthetic_halos, tmp_path / "whole", **QUICK, block_size=1100)
    written, out = crash_after(monkeypatch, 5), tmp_path / "out"
    with pytest.raises(Crash):
        galscale.importance(synthetic_halos, out, **QUICK)
    with pytest.raises(GalscaleError, match="seed was 0 and is now 1"):
        galscale.importance(synthetic_halos, out, **QUICK, seed=1)
    with Lock(out / ".report" / "scratch"), pytest.raises(GalscaleError, match="another run"):
        galscale.importance(synthetic_halos, out, **QUICK)
    damage(written[2], "flipped")
    galscale.importance(synthetic_halos, out, **QUICK)
    assert len(written) == 1 + 2 * 5 + 1  # the sample, each type's runs, and the damaged one
    assert metrics(out) == metrics(whole)
    assert [path.name for path in (out / ".report").iterdir()] == ["ledger.json"]

    galscale.importance(synthetic_halos, out, **QUICK)
    assert len(written) == 12
    with pytest.raises(GalscaleError, match="runs was 2 and is now 3"):
        galscale.importance(synthetic_halos, out, **QUICK | {"runs": 3})


@pytest.mark.parametrize(("model", "trainings"), [("starter", 80), ("starter-paper", 130)])
def test_a_dry_run_counts_the_trainings(synthetic_halos, tmp_path, capsys, model, trainings):
    for command, count in ((galscale.importance, trainings), (galscale.ablate, 40)):
        command(synthetic_halos, tmp_path / "out", model=model, dry_run=True)
        assert re.search(f"{count} trainings on 3,000 .*Core-hours", capsys.readouterr().out, re.S)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runs": 1}, "--runs is 1"),
        ({"epochs": 3}, "--quick trains nothing"),
        ({"max_haloes": 0}, "--max-haloes is 0"),
        ({"max_haloes": 90}, "too few"),
        ({"groups": "web"}, "names 'web'"),
    ],
)
def test_a_refusal_leaves_nothing(synthetic_halos, tmp_path, settings, message):
    with pytest.raises(GalscaleError, match=message):
        galscale.importance(synthetic_halos, tmp_path / "out", **QUICK | settings)
    assert not any(tmp_path.iterdir())


def test_haloes_without_galaxies_are_refused(example_halos, tmp_path):
    with pytest.raises(GalscaleError, match="has no galaxies"):
        galscale.ablate(example_halos, tmp_path, model="starter")


@pytest.fixture(scope="module", params=METHODS)
def plant(synthetic_halos, tmp_path_factory, request):
    """A store whose galaxies follow β alone, and a model of it with shorter networks."""
    folder = tmp_path_factory.mktemp("planted")
    store = saved(planted(loaded(synthetic_halos), "host_beta"), folder / "halos.zarr")
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch)
        settings = {"method": request.param, "features": FEATURES, "epochs": 6}
        yield store, galscale.train(store, folder / "model", **settings)


@pytest.mark.slow
@pytest.mark.parametrize("quick", [False, True])
def test_the_planted_feature_is_singled_out(plant, tmp_path, quick):
    settings = {"groups": ["host_beta", "rest=log_host_mass,log_max_host_rate"], "runs": 3}
    out = galscale.importance(plant[0], tmp_path, model=plant[1], quick=quick, **settings)
    groups = metrics(out)["central"]["groups"]
    # Noise spreads a trained model's galaxies as widely as the feature did, which Ξ need not see.
    by_scatter = not (quick and galscale.load_model(plant[1]).card.is_generative)
    for quantity in ("stellar_mass", "metallicity", "mean_metallicity_history"):
        beta, rest = (groups[name][quantity] for name in ("host_beta", "rest"))
        assert beta["error"]["median"] > (3 if by_scatter else 1.5) * rest["error"]["median"]
        if by_scatter:
            assert min(beta["xi_scatter"]["runs"]) > max(rest["xi_scatter"]["runs"]) + 0.2
            assert quick or beta["xi_scatter"]["above_floor"]
    finding = "for stellar mass, host_beta; for metallicity, host_beta"
    assert not by_scatter or finding in (out / "report.html").read_text()


@pytest.mark.slow
def test_one_generative_training_serves_both_types(synthetic_halos, tmp_path, monkeypatch):
    from galscale.model.generative import fitting

    shown, sampler = [], galscale.load_model("starter").generators["central"].sampler

    def fit(inputs, *_, **__):
        shown.append(inputs[0])
        return sampler, {"history": [0.0]}

    monkeypatch.setattr(fitting, "fit_sampler", fit)
    settings = {"model": "starter", "groups": "1a", "runs": 2, "max_haloes": 1500}
    found = metrics(galscale.importance(synthetic_halos, tmp_path, **settings))
    assert list(found["satellite"]["groups"]) == ["unshuffled", "1a"] and "central" not in found
    plain, _, noisy, _ = shown
    changed = (plain["growth"] != noisy["growth"]).any(axis=1)
    assert 0.1 < changed.mean() < 0.9
    np.testing.assert_array_equal(changed, plain["basics"][:, 1] == 0)  # the satellites


@pytest.mark.slow
def test_retraining_goes_on_from_its_last_epoch(plant, tmp_path, monkeypatch):
    settings = {"model": plant[1], "groups": "host_beta", "runs": 2, "epochs": 2}
    whole = galscale.importance(plant[0], tmp_path / "whole", **settings)
    each = 2 * (1 + galscale.load_model(plant[1]).card.is_generative) + 1  # epochs, and the result
    written = crash_after(monkeypatch, 1 + each + 1)  # the sample, a run, and one more epoch
    with pytest.raises(Crash):
        galscale.importance(plant[0], tmp_path / "out", **settings)
    resumed = galscale.importance(plant[0], tmp_path / "out", **settings)
    assert len(written) == 1 + 4 * each
    assert metrics(resumed) == metrics(whole)


@pytest.mark.slow
def test_a_diverged_run_is_named_and_left_out(plant, tmp_path, monkeypatch):
    def network(self, inputs, real=Attempt._network):
        fitted, losses = real(self, inputs)
        diverged = (self.trial.variant, self.trial.run) == ("host_beta", 1)
        return fitted, {"history": [np.inf]} if diverged else losses

    monkeypatch.setattr(Attempt, "_network", network)
    settings = {"model": plant[1], "groups": "host_beta", "runs": 3, "epochs": 1}
    found = metrics(galscale.importance(plant[0], tmp_path, **settings))
    assert "host_beta, run 1" in found["notices"][0]
    assert len(found["central"]["groups"]["host_beta"]["age"]["error"]["runs"]) == 2


@pytest.mark.slow
def test_a_shared_trainer_forgets_its_earlier_fits(tmp_path, monkeypatch):
    from galscale.model.fitting import Examples, LeastSquares, Trainer
    from galscale.model.network import build_reduced

    monkeypatch.setattr("galscale.model.network._REDUCED_TRUNK", 1)
    monkeypatch.setattr("galscale.model.fitting._trainers", {})
    inputs = np.random.default_rng(0).normal(size=(96, 4)).astype(np.float32)
    examples, trainers = Examples({"static": inputs}, inputs[:, :2]), []

    def fit(seed):
        trainers.append(Trainer.shared(build_reduced(examples.shapes, 2, seed), LeastSquares()))
        checkpoint = Checkpoint(tmp_path / str(len(trainers)))
        return trainers[-1].fit(examples, examples, epochs=3, seed=seed, checkpoint=checkpoint)[1]

    first, other, again = fit(1), fit(2), fit(1)
    assert first == again != other
    assert trainers[0] is trainers[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shapes", "widths"),
    [
        ({"static": (36,)}, [33] + [36] * 15),
        ({"temporal": (33, 1), "static": (3,)}, [3] * 5 + [33] * 7 + [36] * 15),
    ],
)
def test_the_reduced_networks_have_the_papers_layers(shapes, widths):
    from galscale.model.network import build_reduced, describe_network

    network, random = build_reduced(shapes, 33), np.random.default_rng(0)
    assert sorted(layer.units for layer in network.layers if hasattr(layer, "units")) == widths
    inputs = {n: random.normal(size=(20, *s)).astype(np.float32) for n, s in shapes.items()}
    expected = network(inputs).numpy()
    assert expected.std() > 0.01
    np.testing.assert_allclose(Runtime(describe_network(network))(inputs), expected, atol=1e-4)


@pytest.mark.slow
def test_both_reduced_networks_learn_the_mean_histories(
    synthetic_halos, plant, tmp_path, monkeypatch
):
    monkeypatch.setattr("galscale.model.network._REDUCED_BRANCH", 1)
    monkeypatch.setattr("galscale.model.network._REDUCED_TRUNK", 2)
    out = galscale.ablate(synthetic_halos, tmp_path, model=plant[1], runs=2, epochs=8)
    found = metrics(out)["central"]
    true = np.array(found["true_mean_history"])
    assert true.shape == (6, 33) and true[-1].sum() > 30 * true[0].sum()
    variances = []
    for network in found["networks"].values():
        low, median, high = np.array(network["mean_history_quartiles"])
        np.testing.assert_allclose(median.sum(axis=1), true.sum(axis=1), rtol=0.6)
        assert network["mass_error"]["median"] < 0.25
        variances.append(2 * (high - low) ** 2)  # of two runs
    assert found["variance_ratio"] == pytest.approx(np.median(variances[0] / variances[1]))
    assert len(list(out.glob("figures/*.png"))) == 2
    said = "this model is generative" in (out / "report.html").read_text()
    assert said == galscale.load_model(plant[1]).card.is_generative
