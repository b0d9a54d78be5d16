"""`transfer` on synthetic boxes, with differences that are planted or known."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp

import galscale
from galscale.analysis.report import Report
from galscale.analysis.transfer import figures
from galscale.cli import main
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.model.folder import PACKAGED, Model
from galscale.model.reference import Profile, quantiles, shares_below
from galscale.pipeline.survey import about, survey
from tests.helpers import ingested, loaded, plain_arrays, saved

pytestmark = pytest.mark.usefixtures("serial")


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return galscale.synth(tmp_path_factory.mktemp("fresh") / "halos.zarr", count=3000, seed=43)


@pytest.fixture
def measure(synthetic_halos, tmp_path, monkeypatch):
    """The metrics of a store or a dataset, as if trained on a box like `fresh`. Drawing is slow."""
    training = Store.open(synthetic_halos)

    def profiles(model):
        return [Profile.of(about(training), *survey(training, model, Runner(progress=False)))]

    monkeypatch.setattr(Model, "profiles", profiles)
    monkeypatch.setattr(Report, "figure", lambda *_: None)
    monkeypatch.setattr(figures, "by_cube", lambda *_: {})

    def metrics(halos, model="starter", **settings):
        if hasattr(halos, "sizes"):
            halos = saved(halos, tmp_path / "changed.zarr")
        out = tmp_path / "report"
        galscale.transfer(halos, model=model, out=out, overwrite=True, **settings)
        return json.loads((out / "metrics.json").read_text())

    return metrics


@given(st.floats(-2, 2), st.floats(0.5, 2), st.floats(0, 0.5))
def test_the_distance_from_a_summary_is_close_to_that_of_the_samples(shift, width, missing):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 1000, 1))
    ours = np.where(np.arange(1000)[:, None] < 1000 * missing, np.nan, shift + width * ours)
    knots = quantiles(theirs)
    distance = np.abs(shares_below(ours, knots) - shares_below(theirs, knots)).max()
    exact = ks_2samp(np.nan_to_num(ours[:, 0], nan=-99), theirs[:, 0], method="asymp").statistic
    assert exact - 0.06 <= distance <= exact + 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("model", PACKAGED)
def test_nothing_is_flagged_in_a_fresh_box_whatever_the_blocks(fresh, measure, model):
    metrics = measure(fresh, model)
    assert metrics["flagged_features"] == {"central": {}, "satellite": {}}
    assert metrics["notices"] == []
    assert not any(each["flagged"] for each in metrics["satellites"]["bins"])
    for kind in ("central", "satellite"):
        assert metrics["trust"][kind]["peak_mass_range"][0] == 5e10
        # The range ends where this small box has too few haloes to pass, and not at a failure.
        assert metrics["trust"][kind]["share"] > 0.8
        assert not any("shifted" in each["status"] for each in metrics["trust"][kind]["bins"])
    assert measure(fresh, model, block_size=1700) == metrics


def test_a_planted_shift_is_found_at_its_masses_and_times(fresh, measure):
    halos = loaded(fresh)
    chosen = (halos.feature == "half_mass_radius") & (halos.time > 7) & halos.is_central
    chosen &= (halos.peak_mass > 1e11) & (halos.peak_mass < 10**11.6)
    halos["temporal"] = halos.temporal.where(~chosen, 1.5 * halos.temporal)
    flagged = measure(halos)["flagged_features"]
    assert (list(flagged["central"]), flagged["satellite"]) == (["half_mass_radius"], {})
    found = flagged["central"]["half_mass_radius"]
    assert (found["shift"], found["unit"]) == (pytest.approx(np.log10(1.5), abs=0.02), "dex")
    assert found["log_peak_mass"] == [11, 11.6]
    assert 7 < found["time"][0] < 8.5
    assert found["time"][1] > 13


@pytest.mark.slow
def test_heavier_histories_at_low_masses_are_not_trusted(fresh, measure):
    halos = loaded(fresh)
    # The paper's networks do not see the peak mass, so these get the galaxies of heavier haloes.
    halos["peak_mass"] = halos.peak_mass.where(
        halos.peak_mass > 10**11.4, halos.peak_mass / 10**0.2
    )
    trust = measure(halos, "starter-paper")["trust"]["central"]
    assert trust["peak_mass_range"][0] == pytest.approx(10**11.4)
    statuses = {each["log_peak_mass"][0]: each["status"] for each in trust["bins"]}
    assert statuses[11.0] == "stellar mass has shifted"
    assert statuses[10.4] == "below the completeness mass"


@pytest.mark.slow
def test_draws_for_haloes_that_formed_later_are_not_trusted(fresh, measure):
    halos = loaded(fresh)
    light = halos.peak_mass < 10**11.4
    halos["temporal"] = halos.temporal.where(~light, halos.temporal.shift(time=6, fill_value=0))
    trust = measure(halos)["trust"]["central"]
    assert trust["peak_mass_range"][0] >= 0.99 * 10**11.4
    assert all(
        "shifted" in e["status"] for e in trust["bins"] if 10.7 < e["log_peak_mass"][0] < 11.3
    )


@pytest.mark.slow
def test_satellites_that_were_removed_are_counted(fresh, measure):
    halos = loaded(fresh)
    gone = ~halos.is_central & (halos.subhalo_mass < 5e10)
    share = gone[~halos.is_central & (halos.peak_mass > 10**10.8)].mean().item()
    lost = measure(halos.isel(halo=~gone.values).assign_attrs(resolution_limit=5e10))["satellites"]
    assert lost["stripped"] == pytest.approx(share, abs=0.06)
    assert lost["lost"] == pytest.approx(share, abs=2 * lost["error"])
    assert lost["bins"][0]["flagged"]


@pytest.mark.slow
def test_differences_are_named_in_a_box_that_paint_refuses(fresh, measure):
    changes = {"omega_baryon": 0.04, "mass_definition": "rockstar", "tracer_mass": 2e12}
    changes |= {"resolution_limit": 2e12, "snapshot_scale_factors": [0.1, 0.5, 1]}
    halos = loaded(fresh).assign_attrs(changes)
    metrics = measure(halos)
    assert "tracers above 2e+12" in metrics["paint_refusal"]
    assert {name for name, each in metrics["differences"].items() if each["differs"]} == {
        *("omega_baryon", "mass_definition", "tracer_mass"),
        *("resolution_limit", "snapshot_spacing"),
    }


@pytest.mark.slow
def test_a_bare_box_on_another_grid_gets_a_shorter_report(measure, tmp_path):
    stars = {"time_edges": np.linspace(0, 13.4, 11), "sfr_history": np.ones((400, 10))}
    stars |= {"is_central": np.ones(400, bool), "hubble": 0.6978}
    ingested(plain_arrays(400) | stars, tmp_path, "bare")
    metrics = measure(tmp_path / "bare.zarr")
    assert "another time grid" in metrics["paint_refusal"]
    assert metrics["differences"]["hubble"]["differs"]
    assert metrics["trust"]["central"]["peak_mass_range"] is None
    assert metrics["satellites"] is None
    assert "subhalo_accretion_rate" in metrics["shifts"]["central"]["features"]


@pytest.mark.slow
def test_the_command_reports_on_real_trees(example_halos, tmp_path, capsys):
    halos = shutil.copytree(example_halos, tmp_path / "<b>$x$.zarr")
    command = ["transfer", str(halos), "--model", "starter", "--out", str(tmp_path / "report")]
    assert main([*command, "--dry-run"]) == 0
    assert "Dry run" in capsys.readouterr().out
    assert not (tmp_path / "report").exists()
    assert main(command) == 0
    page = (tmp_path / "report" / "report.html").read_text()
    assert "&lt;b&gt;$x$.zarr" in page
    assert "Synthetic" in page
    assert (tmp_path / "report" / "figures" / "central_temporal.pdf").exists()
