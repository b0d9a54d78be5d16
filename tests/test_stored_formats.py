"""Stores and models of each released format keep opening, whole. Never remake these files."""

import json
from pathlib import Path

import numpy as np
import pytest

import galscale
from tests.helpers import loaded

FORMAT_1 = Path(__file__).parent / "data" / "format_1"


def test_a_format_1_catalogue_opens():
    galaxies = loaded(FORMAT_1 / "galaxies.zarr")
    formed = (galaxies.sfr_history * (galaxies.time - galaxies.time_start)).sum("time") * 1e9
    np.testing.assert_allclose(galaxies.formed_mass, formed, rtol=1e-5)
    assert all(np.isfinite(values).all() for values in galaxies.data_vars.values())


def test_a_format_1_halo_store_paints(tmp_path):
    painted = galscale.paint(FORMAT_1 / "halos.zarr", tmp_path / "galaxies.zarr", model="starter")
    ratio = loaded(painted).stellar_mass / loaded(FORMAT_1 / "galaxies.zarr").stellar_mass
    assert abs(np.log10(ratio).median()) < 0.2


def test_format_1_stores_are_whole_with_their_observation():
    for name in ("halos.zarr", "galaxies.zarr"):
        galscale.verify(FORMAT_1 / name)
        assert galscale.info(FORMAT_1 / name)["status"] == "finished"
    galaxies = loaded(FORMAT_1 / "galaxies.zarr")
    assert (galaxies.dusty_magnitude.values > galaxies.magnitude.values).all()


@pytest.mark.parametrize("name", ["generative_model", "paper_model"])
def test_a_format_1_model_gives_the_galaxies_that_it_gave(name):
    """Both are trained on synthetic data. Another processor may tip a rare draw the other way."""
    galscale.load_model(FORMAT_1 / name).verify()
    galaxies = galscale.predict(loaded(FORMAT_1 / "halos.zarr"), FORMAT_1 / name)
    for variable, stored in json.loads((FORMAT_1 / "predictions.json").read_text())[name].items():
        assert np.isclose(galaxies[variable], stored, rtol=1e-3, atol=0).mean() > 0.8
