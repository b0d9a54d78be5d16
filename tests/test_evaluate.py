"""`evaluate`: which galaxies it scores, that they are paint's, and its report."""

import json
import re
import shutil

import numpy as np
import pytest

import galscale
from galscale import GalscaleError
from galscale.analysis.evaluation import ranges
from galscale.analysis.evaluation.comparison import compare, light_table
from galscale.analysis.evaluation.membership import Population, find_membership
from galscale.analysis.evaluation.sample import draw_sample
from galscale.analysis.report import SYNTHETIC, Report
from galscale.cli import main
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.model.card import TEST, TRAINING, split_of
from galscale.model.folder import PACKAGED
from galscale.schema import METHODS
from tests.helpers import loaded, saved
from tests.quick_networks import leave_untrained

pytestmark = pytest.mark.usefixtures("serial")

PAPER = "starter-paper"


@pytest.fixture(scope="module")
def halos(synthetic_halos):
    return loaded(synthetic_halos)


def identified(store, model="starter", split="auto", **options):
    model = galscale.load_model(model)
    population = Population(Store.open(store), model, model.card.completeness_mass)
    return population, find_membership(population, split, Runner(progress=False, **options))


def table_of(model):
    return light_table("popstar", galscale.load_model(model).card.grid.edges)


def sampled(store, model="starter", limit=10_000, split="auto", **options):
    runner = Runner(progress=False, **options)
    return draw_sample(
        *identified(store, model, split, **options), table_of(model), limit, 0, runner
    )


def compared(sample):
    return compare(sample, table_of(sample.population.model), 0)


def splits(halos):
    return split_of({name: halos[name].values for name in ("halo_id", "host_id")}, 0)


def test_the_stages_and_cases_are_paints_whatever_the_sample_and_blocks(
    synthetic_halos, halos, tmp_path
):
    sample, other = (sampled(synthetic_halos, PAPER, 600, block_size=n) for n in (700, 3000))
    assert (
        sample.membership.finding == "another store" and 500 < len(sample.true["sfr_history"]) < 700
    )
    np.testing.assert_array_equal(sample.haloes["halo_id"], other.haloes["halo_id"])
    unquenched = galscale.paint(
        synthetic_halos, tmp_path / "g", model=PAPER, filters="negative,early,late"
    )
    painted, unquenched = (
        loaded(galscale.paint(synthetic_halos, tmp_path / "p", model=PAPER)),
        loaded(unquenched),
    )
    for each in compared(sample):
        rows = np.searchsorted(halos.halo_id, each.haloes["halo_id"])
        np.testing.assert_array_equal(each.true["sfr_history"], halos.sfr_history[rows])
        for ours, theirs in (
            (each.stages["normalised"], painted),
            (each.cases["case III"], unquenched),
        ):
            np.testing.assert_allclose(ours["sfr_history"], theirs.sfr_history[rows], 1e-4, 1e-5)
            magnitude = theirs.magnitude.sel(band="sdss_r0")[rows]
            np.testing.assert_allclose(np.nan_to_num(ours["r"], nan=np.inf), magnitude, atol=1e-3)
        assert each.volume == pytest.approx(halos.attrs["box_size"] ** 3 * 600 / 3000)


def test_the_draws_and_their_ranges_are_paints(
    synthetic_halos, synthetic_galaxies, halos, tmp_path, monkeypatch
):
    monkeypatch.setattr("galscale.analysis.evaluation.sample.RANGED", 200)
    sample = sampled(synthetic_halos, limit=600, block_size=700)
    rows = np.searchsorted(halos.halo_id, sample.haloes["halo_id"])
    painted = loaded(synthetic_galaxies).isel(halo=rows)
    for name in ("sfr_history", "metallicity_history"):
        np.testing.assert_array_equal(sample.painted[name], painted[name])

    ranged = np.isfinite(sample.painted["age_percentiles"][:, 0])
    assert 150 < ranged.sum() < 250
    part = saved(halos.isel(halo=rows[ranged]), tmp_path / "part.zarr")
    many = galscale.paint(part, tmp_path / "g", model="starter", realisation=1, draws=64)
    many = galscale.open(many).load()
    for name in ("formed_mass_percentiles", "magnitude_percentiles"):
        np.testing.assert_allclose(sample.painted[name][ranged], many[name], 1e-5)


@pytest.mark.parametrize("shift", [0, 1])
def test_the_models_own_galaxies_are_in_range_as_often_as_they_should(
    halos, tmp_path, shift, monkeypatch
):
    monkeypatch.setattr(ranges, "show", lambda *_: None)
    part = halos.isel(halo=np.flatnonzero(halos.is_central)[:1000])
    own = galscale.predict(part, "starter", seed=5)
    part = part.assign(
        sfr_history=own.sfr_history * 10**shift, metallicity_history=own.metallicity_history
    )
    report = Report("evaluate", "", tmp_path / "out", recipe={}, synthetic=True)
    ranges.write(report, compared(sampled(saved(part, tmp_path / "own.zarr"), split="all")))
    found = report.metrics["central"]["draws"]
    assert found["mass_mean_bias"]["value"] == pytest.approx(-shift, abs=0.02)
    for name, shares in found["coverage"].items():
        expected = 0 if shift and name in ("formed_mass", "r") else shares["drawn"]["value"]
        assert (shift and name == "sfr") or shares["true"]["value"] == pytest.approx(
            expected, abs=0.07
        )
        assert name == "sfr" or shares["drawn"]["value"] == pytest.approx(0.68, abs=0.05)


@pytest.mark.parametrize(
    ("split", "finding", "scored", "includes"),
    [
        (TRAINING, "shared galaxies", "held-out", False),
        (TEST, "renumbered", "all but known", None),
    ],
)
def test_a_training_galaxy_gives_a_store_away(halos, tmp_path, split, finding, scored, includes):
    part = halos.isel(halo=slice(200)).copy(deep=True)
    row = np.flatnonzero(splits(part) == split)[0]
    donor = galscale.load_model(PAPER).predictors["central"].corrections["donors"][-1, 0]
    part.sfr_history[row] = np.nextafter(donor, 2 * donor)
    sample = sampled(store := saved(part, tmp_path / "part.zarr"), PAPER)
    found = sample.membership
    assert (found.finding, found.scored, found.includes_training) == (finding, scored, includes)
    kept = splits(part) == TEST if scored == "held-out" else np.arange(200) != row
    assert set(sample.haloes["halo_id"]) == set(part.halo_id.values[kept])
    assert "include training galaxies" in identified(store, PAPER, "all")[1].explanation


def test_a_store_too_small_to_tell_gets_the_held_out_split(halos, tmp_path):
    found = identified(saved(halos.isel(halo=slice(200)), tmp_path / "small.zarr"), PAPER)[1]
    assert found.scored == "held-out" and "not possible to tell" in found.explanation


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"split": "test"}, "--split is 'test'"),
        ({"min_mass": 11}, "--min-mass is 11"),
        ({"min_mass": 1e17}, "no central or satellite with a peak mass"),
        ({"min_mass": 1e14}, "expected 20 with stars"),
        ({"max_galaxies": 10**9}, "--max-galaxies is 1000000000"),
        ({"library": "bc03"}, "library 'bc03' is unknown"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(synthetic_halos, tmp_path, keywords, message):
    with pytest.raises(GalscaleError, match=message):
        galscale.evaluate(synthetic_halos, model="starter", out=tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()


def test_a_box_without_galaxies_and_a_dry_run(example_halos, synthetic_halos, tmp_path, capsys):
    options = ["--model", "starter", "--out", str(tmp_path / "out")]
    assert main(["evaluate", str(example_halos), *options]) == 1
    assert "galscale transfer" in capsys.readouterr().err
    assert main(["evaluate", str(synthetic_halos), *options, "--dry-run"]) == 0
    assert "3,000 galaxies" in capsys.readouterr().out and not (tmp_path / "out").exists()


def read(report):
    metrics = json.loads((report / "metrics.json").read_text(), parse_constant=pytest.fail)
    return (report / "report.html").read_text(), metrics


@pytest.fixture
def figures(monkeypatch):
    """Checks each figure's panels, and spares the time to render all but the first."""
    names, render = [], Report.figure

    def check(report, name, figure, caption):
        for axes in figure.axes:
            assert axes.get_ylabel() and axes.has_data()
        if not names:
            render(report, name, figure, caption)
        names.append(name)

    monkeypatch.setattr(Report, "figure", check)
    return names


@pytest.mark.slow
@pytest.mark.parametrize("model", PACKAGED)
def test_a_short_report_with_escaped_names(halos, tmp_path, figures, model):
    centrals = halos.isel(halo=halos.is_central.values).drop_vars("metallicity_history")
    store = saved(centrals, tmp_path / "<img src=x> $\\bad$ &.zarr")
    out = galscale.evaluate(store, model=model, out=tmp_path / "out", max_galaxies=300)
    page, metrics = read(out)
    assert "<img src=x>" not in page and "&lt;img src=x&gt; $\\bad$ &amp;.zarr" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="(.{9})', page))
    assert "Satellites" not in page and "Metallicity" not in page and "satellite" not in metrics
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"<[^>]*>", "", page))
    assert SYNTHETIC in page and metrics["synthetic"]
    assert page.count("<img") == len(list(out.glob("figures/*.pdf"))) == 1
    assert len(figures) >= 15 and not any("metal" in name for name in figures)
    for word in ("Ablations", "normalisation", "modified"):
        assert (word in page) == (model == PAPER)
    assert ("drawn" in page) == ("coverage" in figures) == (model != PAPER)
    assert "r" not in metrics["central"].get("draws", {}).get("coverage", {})
    with pytest.raises(GalscaleError, match="max_galaxies was 300"):
        galscale.evaluate(store, model=model, out=out)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_model_is_scored_on_the_corrected_galaxies_that_it_did_not_see(
    synthetic_halos, halos, tmp_path, monkeypatch, figures, method
):
    leave_untrained(monkeypatch)
    low = saved(halos.assign(sfr_history=halos.sfr_history / 2), tmp_path / "low.zarr")
    file = galscale.resolution(synthetic_halos, low, tmp_path / "zeta.json")
    model = galscale.train(
        low, tmp_path / "model", method=method, correct={low: file}, epochs=1, min_stellar_mass=1e8
    )
    _, metrics = read(galscale.evaluate(low, model=model, out=tmp_path / "out"))
    assert metrics["scored"]["finding"] == "training store"
    assert {"resolution_1", "mass_metallicity", "infall"} <= set(figures)

    whole = sampled(low, model)
    rows = np.searchsorted(halos.halo_id, whole.haloes["halo_id"])
    assert (splits(halos)[rows] == TEST).all()
    formed = halos.sfr_history.values @ np.diff(whole.painter.grid.edges) * 1e9
    np.testing.assert_allclose(
        whole.true["sfr_history"].sum(1), halos.sfr_history[rows].sum("time"), 0.02
    )
    assert formed[rows].min() > 1e8
    central = halos.is_central.values[rows] & (halos.host_mass.values[rows] < 1e12)
    mean = metrics["central"]["table_1"][0]
    assert mean["true"] == pytest.approx(np.log10(formed[rows][central]).mean(), abs=0.005)
    assert mean["tng"] == {"true": 9.93, "predicted": 9.87, "normalised": 9.91}

    source = loaded(low)
    copy = shutil.copytree(low, tmp_path / "copy.zarr", copy_function=shutil.copyfile)
    part = saved(source.isel(halo=slice(None, None, -20)), tmp_path / "part.zarr")
    for store, finding in ((copy, "training store"), (part, "shared galaxies")):
        found = identified(store, model)[1]
        assert (found.finding, found.scored, found.correction) == (finding, "held-out", 1)
    held = saved(source.isel(halo=galscale.held_out(source, model).values), tmp_path / "held.zarr")
    assert identified(held, model)[1].finding == "held-out selection"
    fresh = identified(galscale.synth(tmp_path / "fresh.zarr", count=300, seed=5), model)[1]
    assert (fresh.finding, fresh.scored, fresh.correction) == ("another store", "all", 0)


@pytest.mark.slow
@pytest.mark.parametrize("count", [25, 150])
@pytest.mark.parametrize("model", PACKAGED)
def test_tiny_stores_with_starless_and_dead_galaxies(halos, tmp_path, count, model, figures):
    part = halos.isel(halo=np.flatnonzero(halos.is_central == (count == 25))[:count]).copy(
        deep=True
    )
    part.sfr_history[:3], part.sfr_history[:, -5:] = 0, 0
    store = saved(part.drop_vars(["host_mass", "host_mass_history"]), tmp_path / "tiny.zarr")
    page, metrics = read(galscale.evaluate(store, model=model, out=tmp_path / "o", split="all"))
    found = metrics["central" if count == 25 else "satellite"]
    assert found["starless"]["true"] >= 3 / count and found["quenched_fraction"]["true"] == 1
    assert ("may include training galaxies" in page) == (metrics["scored"]["finding"] == "unknown")
    assert model != PAPER or metrics["scored"]["finding"] == "unknown"
    assert "residuals" not in figures and "summaries" in figures
