"""The packaged models on real trees and synthetic ones, and the paper's method on Illustris."""

import numpy as np
import pytest

import galscale
from benchmarks.accuracy import against_tng100, history_gain, illustris
from tests.helpers import MULTIFILE, ingested, loaded


@pytest.fixture(scope="module", params=["starter", "starter-paper"])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def example(example_halos, model, tmp_path_factory):
    return loaded(galscale.paint(example_halos, tmp_path_factory.mktemp("a") / "g", model=model))


def test_real_trees_give_physical_galaxies(example, model, tmp_path):
    for galaxies in (example, loaded(galscale.run(MULTIFILE, tmp_path, model=model))):
        assert all(np.isfinite(values).all() for values in galaxies.data_vars.values())
        assert (galaxies.sfr_history >= 0).all()
        # Within the cosmic baryon share, unless the branch was lost before its true peak.
        seen_whole = galaxies["flags"] & galscale.Flag.NEVER_OUTSIDE_HOST == 0
        assert (galaxies.formed_mass < 0.187 * galaxies.peak_mass)[seen_whole].all()
        assert 1e-3 < galaxies.metallicity.min() < galaxies.metallicity.max() < 0.04


def test_massive_centrals_are_redder(example):
    centrals = example.isel(halo=example.is_central.values)
    colour = centrals.magnitude.sel(band="sdss_g0") - centrals.magnitude.sel(band="sdss_r0")
    mass = centrals.subhalo_mass
    assert colour[mass > 3e12].median() > colour[mass < 1e12].median() + 0.15


def test_centrals_have_tng100s_stellar_masses(example, reference_data):
    for ours, tng in against_tng100(example, reference_data).values():
        assert abs(ours - tng) < 0.2


def test_the_starter_needs_only_the_subhalos_mass_history(example, example_halos, model, tmp_path):
    halos = loaded(example_halos)
    arrays = {
        name: halos[name].values for name in ("halo_id", "is_central", "subhalo_mass_history")
    }
    arrays |= {"redshift": 1 / np.array(halos.attrs["scale_factors"][1:]) - 1}
    ingested(arrays | {"hubble": 0.6774, "omega_matter": 0.3089}, tmp_path)
    bare = loaded(galscale.paint(tmp_path / "halos.zarr", tmp_path / "g", model=model))
    change = np.log10(bare.stellar_mass / example.stellar_mass)
    assert abs(change.median()) < 0.05
    assert np.abs(change).median() < 0.1


@pytest.mark.parametrize("is_central", [True, False])
def test_the_starter_uses_the_histories(is_central, synthetic_halos, model):
    errors = history_gain(loaded(synthetic_halos), is_central, model)
    assert (errors["network"] < 0.9 * errors["final mass"]).all()
    assert (errors["shuffled"] > errors["final mass"]).all()


@pytest.mark.slow
def test_the_papers_method_learns_real_galaxies(reference_data, tmp_path):
    metrics = illustris(reference_data, tmp_path)
    assert metrics["scored"]["finding"] == "training store" and not metrics["synthetic"]
    for kind in ("central", "satellite"):
        scores = metrics[kind]["scores"]
        power = {stage: each["distances"]["fast_power"]["value"] for stage, each in scores.items()}
        assert max(scores[s]["mass_error"]["value"] for s in ("modified", "normalised")) <= 0.15
        assert power["normalised"] <= power["predicted"] / 3
    assert "mass_metallicity" not in metrics["figures"] and "colours" in metrics["figures"]
