"""A training run that is stopped, by any means, ends with the model of an undisturbed one."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.engine.cluster import Cluster
from galscale.engine.lock import Lock
from galscale.model.checkpoint import Checkpoint
from galscale.model.folder import CHECKPOINTS
from galscale.model.quantile import Transform
from tests.helpers import loaded, saved
from tests.quick_networks import WITHOUT_WIDENING, leave_untrained, shorten

pytestmark = [pytest.mark.usefixtures("serial"), pytest.mark.xdist_group("tensorflow")]

SETTINGS = {"method": "paper", "features": "log_host_mass,start_time", "epochs": 4}
FILES = {"model.json", "central.json", "central.npz", "reference.npz"}


@pytest.fixture(scope="module")
def store(synthetic_halos, tmp_path_factory):
    halos = loaded(synthetic_halos)
    path = tmp_path_factory.mktemp("resume") / "centrals.zarr"
    return saved(halos.isel(halo=halos.is_central.values), path)


@pytest.fixture(scope="module")
def undisturbed(store):
    """Whatever uses it trains the same, shorter networks."""
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch)
        yield galscale.train(store, store.with_name("model"), **SETTINGS)


def assert_same_model(folder, other):
    assert {file.name for file in folder.iterdir()} == FILES
    first, second = galscale.load_model(folder), galscale.load_model(other)
    first.verify()
    assert first.checksums == second.checksums
    assert first.card.provenance["central"] == second.card.provenance["central"]


def stop_after(monkeypatch, writes):
    """Ctrl-C once so many checkpoints are written. Returns their names."""
    written = []

    def write(checkpoint, arrays, write=Checkpoint.write):
        write(checkpoint, arrays)
        written.append(checkpoint.path.name.partition(".")[0])
        if len(written) == writes:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write)
    return written


@given(st.integers(0, 10**6), st.booleans())
def test_a_damaged_checkpoint_is_never_believed(tmp_path_factory, place, truncate):
    checkpoint = Checkpoint(tmp_path_factory.getbasetemp() / "checkpoint.npz")
    arrays = {
        "weights": np.arange(12.0).reshape(3, 4),
        "step": np.array(7),
        "none": np.ones((0, 2)),
    }
    checkpoint.write(arrays)
    np.testing.assert_equal(checkpoint.read(), arrays)
    content = bytearray(checkpoint.path.read_bytes())
    content[place // 8 % len(content)] ^= 1 << place % 8
    checkpoint.path.write_bytes(content[: place % len(content)] if truncate else content)
    if (found := checkpoint.read()) is not None:  # some bits of a zip file mean nothing
        np.testing.assert_equal(found, arrays)


def test_an_unfinished_model_says_so_and_admits_no_other_run(store, tmp_path, monkeypatch):
    stop_after(monkeypatch, 2)
    model = tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        galscale.train(store, model, **SETTINGS)
    with pytest.raises(GalscaleError, match="is an unfinished model"):
        galscale.load_model(model)
    assert galscale.info(model)["progress"]["epochs"] == {"central_history": 1}
    with pytest.raises(GalscaleError, match="Choose another output path"):
        galscale.synth(model, count=10)
    with pytest.raises(GalscaleError, match="epochs was 4 and is now 5"):
        galscale.train(store, model, **SETTINGS | {"epochs": 5})
    fewer = saved(loaded(store).isel(halo=slice(900)), tmp_path / "fewer.zarr")
    with pytest.raises(GalscaleError, match="the halo files have changed"):
        galscale.train(fewer, model, **SETTINGS)
    with Lock(model), pytest.raises(GalscaleError, match="being written by another run"):
        galscale.train(store, model, seed=1, overwrite=True)
    assert (model / CHECKPOINTS / "sample.checkpoint.npz").exists()


def test_a_dry_run_writes_nothing(store, tmp_path, capsys):
    galscale.train(store, tmp_path / "model", max_haloes=1000, dry_run=True)
    assert "a model from 1,000 haloes" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


def test_the_cluster_is_let_go_before_the_networks_are_trained(store, tmp_path, monkeypatch):
    cluster, users = Cluster(), []

    def learn(*_):
        users.append(cluster._users)
        raise KeyboardInterrupt

    monkeypatch.setattr("galscale.pipeline.learning.Learner.shown", learn)
    with pytest.raises(KeyboardInterrupt):
        galscale.train(store, tmp_path / "model", cluster=cluster)
    assert users == [0]


@pytest.mark.slow
def test_a_resumed_run_repeats_only_what_was_damaged(store, undisturbed, tmp_path, monkeypatch):
    written, model = stop_after(monkeypatch, 1 + 4 + 2), tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        galscale.train(store, model, **SETTINGS)
    for name in ("sample", "central_amplitude"):
        with (model / CHECKPOINTS / f"{name}.checkpoint.npz").open("r+b") as file:
            file.seek(9000)
            file.write(b"cosmic ray")
    galscale.train(store, model, **SETTINGS)
    assert written[7:] == ["sample", *["central_amplitude"] * 4]
    assert_same_model(model, undisturbed)


@pytest.mark.slow
def test_a_generative_run_resumes_to_the_same_model(store, tmp_path, monkeypatch):
    settings = SETTINGS | {"method": "generative"}
    whole = galscale.load_model(galscale.train(store, tmp_path / "whole", **settings))
    for writes in (3, 4):
        written = stop_after(monkeypatch, writes)
        with pytest.raises(KeyboardInterrupt):
            galscale.train(store, tmp_path / "model", **settings)
        monkeypatch.undo()
    assert written == ["mass", "mass", "history", "history"]
    resumed = galscale.load_model(galscale.train(store, tmp_path / "model", **settings))
    assert resumed.checksums == whole.checksums


@pytest.mark.slow
def test_early_stopping_counts_across_a_resumption(tmp_path, monkeypatch):
    from galscale.model.fitting import Examples, fit_network

    shorten(monkeypatch)
    inputs = np.random.default_rng(0).normal(size=(64, 1)).astype(np.float32)
    # What is learnt is the opposite of what is validated, so the best epoch is an early one.
    examples = [Examples({"static": inputs}, sign * inputs) for sign in (1, -1)]
    transform = Transform.fit(inputs, ["x"], {"x": "scalar"})
    checkpoint = Checkpoint(tmp_path / "network.npz")
    settings = {"epochs": 70, "seed": 0, "checkpoint": checkpoint, "on_epoch": len}
    written = stop_after(monkeypatch, 6)
    with pytest.raises(KeyboardInterrupt):
        fit_network(*examples, transform, **settings)
    network, losses = fit_network(*examples, transform, **settings)
    assert np.argmin(losses) < 5
    assert len(written) == len(losses) == np.argmin(losses) + 11
    error = network._runtime({"static": inputs}) + inputs
    assert np.mean(error**2) == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.slow
def test_one_model_or_the_other_is_whole_throughout_an_overwrite(
    store, undisturbed, tmp_path, monkeypatch
):
    model = shutil.copytree(undisturbed, tmp_path / "model")
    leave_untrained(monkeypatch)
    states, replace = [], Path.replace

    def snapshot(source, target):
        """What a kill just after this rename would leave."""
        replace(source, target)
        states.append(shutil.copytree(model, tmp_path / str(len(states))))

    other = SETTINGS | {"seed": 1, "epochs": 1}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot)
        galscale.train(store, model, overwrite=True, **other)
    seeds = []
    for state in states:
        galscale.load_model(state).verify()
        seeds.append(galscale.load_model(state).card.seed)
        # The command that made that model finds it finished, and tidies what is its own.
        galscale.train(store, state, **other if seeds[-1] else SETTINGS)
        if seeds[-1]:
            assert_same_model(state, model)
    assert seeds == sorted(seeds) and seeds.count(0) >= 5 and seeds.count(1) >= 3


@pytest.mark.slow
def test_a_killed_run_ends_like_an_undisturbed_one(store, undisturbed, tmp_path, monkeypatch):
    model, options = tmp_path / "model", [f"--{name}={value}" for name, value in SETTINGS.items()]
    script = f"{WITHOUT_WIDENING}; import galscale.cli; galscale.cli.main()"
    command = [sys.executable, "-c", script, "train", store, "--out", model, *options]
    with subprocess.Popen([*command, "--quiet"], stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(model.glob(f"{CHECKPOINTS}/central_history*")):
            time.sleep(0.01)
        os.kill(run.pid, signal.SIGKILL)
    assert not (model / "model.json").exists()
    written = stop_after(monkeypatch, None)
    galscale.train(store, model, **SETTINGS)
    assert "sample" not in written and written.count("central_history") < 4
    assert_same_model(model, undisturbed)
