"""One simulation in five formats gives the same galaxies."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

import galscale
from tests.helpers import loaded

STATED = {"box_size": 20, "particle_mass": 3.9045e9, "hubble": 0.6774, "omega_matter": 0.3089}


def massive_centrals(source, folder, lightest, **settings):
    halos = galscale.ingest(source, folder / "halos.zarr", like="starter", **settings)
    galaxies = loaded(galscale.paint(halos, folder / "galaxies.zarr", model="starter"))
    assert all(np.isfinite(values).all() for values in galaxies.data_vars.values())
    return galaxies.isel(halo=(galaxies.is_central & (galaxies.subhalo_mass > lightest)).values)


@pytest.fixture(scope="module")
def gadget4(reference_data, tmp_path_factory):
    source = reference_data / "trees" / "gadget4_L20_n56"
    return massive_centrals(source, tmp_path_factory.mktemp("gadget4"), 1e12)


@pytest.mark.parametrize(
    ("name", "settings", "definition"),
    [
        ("sublink", {}, "subfind"),
        ("ctrees", {}, "rockstar_mvir"),
        ("uchuu", {}, "rockstar_mvir"),
        ("lhalotree", STATED, "subfind-bound"),
    ],
)
def test_centrals_agree_with_gadget4s(
    name, settings, definition, gadget4, reference_data, tmp_path, serial
):
    source = reference_data / "trees" / f"{name}_L20_n56"
    others = massive_centrals(source, tmp_path, 3e11, **settings)
    assert others.attrs["mass_definition"] == definition
    tree = cKDTree(others.position, boxsize=others.attrs["box_size"])
    distance, nearest = tree.query(gadget4.position)
    matched = distance < 0.15
    assert matched.sum() >= 0.9 * len(distance) > 25
    for variable, limit in (("subhalo_mass", 0.05), ("host_mass", 0.05), ("stellar_mass", 0.1)):
        offsets = np.log10(others[variable].values[nearest] / gadget4[variable].values)[matched]
        print(f"{name}, {variable}: {np.median(offsets):+.3f} dex")
        assert abs(np.median(offsets)) < limit
