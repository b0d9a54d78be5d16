"""Saved tables, DSPS grids, and FSPS as seen from outside: here a synthetic stand-in for it."""

import sys

import h5py
import numpy as np
import pytest

import galscale
from galscale.cli import main
from galscale.errors import GalscaleError
from galscale.light import build_table
from galscale.light.libraries import load_library
from galscale.light.spectra import line_profiles
from tests.light_helpers import EDGES, histories

# The interface and the grids of python-fsps 0.5.0's stock MIST build, with synthetic light.
STAND_IN = """
import os, sys
import numpy as np
__version__ = "0.5.0"

class Parameters(dict):
    all_params = property(list)

class StellarPopulation:
    solar_metallicity = 0.0185
    zlegend = 0.0185 * 10 ** np.linspace(-2.5, 0.5, 13)
    ssp_ages = np.linspace(5, 10.3, 107)
    wavelengths = np.geomspace(91, 1e8, 1936)
    resolutions = np.full(1936, -500.0)
    emline_wavelengths = np.array([3727.118, 3730.1188, 6564.7229])
    libraries = (b"mist", b"c3k_lr ", b"DL07")

    def __init__(self, zcontinuous, cloudy_dust, **given):
        with open(os.environ["SPS_HOME"] + "/calls", "a") as calls:
            calls.write("x")
        if not os.path.exists(os.environ["SPS_HOME"] + "/ISOCHRONES"):
            print(" SPS_SETUP ERROR: zlegend.dat cannot be opened")
            sys.exit(0)
        self.params = Parameters(
            imf1=1.3, gas_logu=-2, gas_logz=0, dust1=0, dust2=0, dust_type=0, sigma_smooth=0,
            smooth_velocity=True, min_wave_smooth=1e3, max_wave_smooth=1e4, **given
        )

    def get_spectrum(self, zmet, tage):
        self.stellar_mass = np.full(107, 0.5 + 0.1 * self.params["imf_type"])
        self.emline_luminosity = np.tile([1, 2, 10 ** self.params["gas_logz"]], (107, 1))
        return self.wavelengths, np.full((107, 1936), 1e-15 * np.exp(-self.params["dust2"]))
"""


@pytest.fixture
def sps_home(tmp_path, monkeypatch):
    (tmp_path / "fsps").mkdir()
    (tmp_path / "fsps/__init__.py").write_text(STAND_IN)
    home = tmp_path / "home"
    (home / "data").mkdir(parents=True)
    (home / "ISOCHRONES").mkdir()
    lines = "3727.118,[O II] 3726\n3730.1188,[O II] 3729\n6564.7229,Ba-alpha 6563\n"
    (home / "data/emlines_info.dat").write_text(lines)
    monkeypatch.delitem(sys.modules, "fsps", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SPS_HOME", str(home))
    return home


def test_the_stock_grid_is_read_once_and_in_another_process(sps_home):
    history = {"sfr_history": [1], "metallicity_history": 0.0185 / 10, "time_edges": [0, 2]}
    light = galscale.observe(history, library="fsps", lines="oii3727,[O II] 3729,Halpha")
    # The gas has the stars' metallicity in this build's solar units, and Lsun is the IAU's.
    expected = np.array([3, 2, 0.1]) * 2e9 * 3.839 / 3.828
    np.testing.assert_allclose(light.line_luminosity[0], expected, rtol=1e-5)
    assert light.stellar_mass[0] == pytest.approx(0.6 * 2e9)
    description = "FSPS, by python-fsps 0.5.0 (mist isochrones, c3k_lr spectra, Chabrier IMF)"
    assert build_table("fsps", EDGES).description == description
    assert (sps_home / "calls").read_text() == "x"
    assert "fsps" not in sys.modules

    (sps_home / "ISOCHRONES/new.dat").write_text("other data")
    assert load_library("fsps").provenance == light.attrs["library"]
    assert (sps_home / "calls").read_text() == "xx"


def test_a_table_keeps_its_parameters_and_needs_no_fsps(sps_home, tmp_path, monkeypatch, capsys):
    table = str(tmp_path / "table.npz")
    command = ["library", "fsps", "--out", table, "--fsps", "imf_type=2", "--fsps", "dust2=.5"]
    assert main(command) == main(command) == 0
    assert main(["library", "popstar", "--out", table]) == 1
    assert "--overwrite" in capsys.readouterr().err
    direct = load_library("fsps", {"dust2": 0.5, "imf_type": 2.0})
    monkeypatch.delenv("SPS_HOME")
    saved = load_library(table)
    assert saved.provenance == direct.provenance
    assert saved.provenance["imf"] == "Kroupa"
    np.testing.assert_array_equal(saved.continuum, direct.continuum)
    with pytest.raises(GalscaleError, match="includes dust"):
        build_table(table, EDGES)
    with pytest.raises(GalscaleError, match="cannot change"):
        load_library(table, "imf_type=0")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("tau=2", "own star formation history"),
        ("logzsol=0", "every metallicity"),
        ("zred=1", "--redshift"),
        ("gas_logu=0", "-4 to -1"),
        ("imf_type", "NAME=VALUE"),
        ("dust2=1,dust2=2", "twice"),
        ("imf_typ=2", "no parameter imf_typ.*imf_type"),
        ("imf_type=1.5", "whole number"),
        ("imf1=2", "changes nothing"),
    ],
)
def test_parameters_that_cannot_work_are_refused(sps_home, parameters, message):
    with pytest.raises(GalscaleError, match=message):
        load_library("fsps", parameters)


def test_a_missing_or_mismatched_home_says_what_to_do(sps_home, monkeypatch):
    load_library("fsps")  # a cached table must not hide any of these
    (sps_home / "data/emlines_info.dat").write_text("6564.7,H alpha 6563\n")
    with pytest.raises(GalscaleError, match=r"different versions.*set SPS_HOME"):
        load_library("fsps")
    (sps_home / "ISOCHRONES").rmdir()
    with pytest.raises(GalscaleError, match=r"zlegend\.dat cannot be opened.*set SPS_HOME"):
        load_library("fsps")
    monkeypatch.setenv("SPS_HOME", str(sps_home / "data"))
    with pytest.raises(GalscaleError, match=r"has no data/emlines_info.*set SPS_HOME"):
        load_library("fsps")
    monkeypatch.delenv("SPS_HOME")
    with pytest.raises(GalscaleError, match=r"SPS_HOME is not set.*--library FILE"):
        load_library("fsps")
    monkeypatch.setitem(sys.modules, "fsps", None)
    with pytest.raises(GalscaleError, match="pip install fsps"):
        load_library("fsps")


def test_a_damaged_table_is_refused_and_other_files_are_kept(tmp_path):
    table = galscale.library("popstar", out=tmp_path / "table")
    np.testing.assert_array_equal(
        galscale.observe(histories(3), library=table).magnitude,
        galscale.observe(histories(3)).magnitude,
    )
    whole = table.read_bytes()
    for damaged in (whole[:-50], whole[:9999] + bytes([whole[9999] ^ 1]) + whole[10_000:], b"mine"):
        table.write_bytes(damaged)
        with pytest.raises(GalscaleError, match=r"damaged.*`galscale library`"):
            load_library(table)
    with pytest.raises(GalscaleError, match="not even --overwrite"):
        galscale.library("popstar", out=table, overwrite=True)
    assert table.read_bytes() == b"mine"


def dsps_grid(path, lines=True, **changes):
    """PopStar as DSPS would hold it, with the lines drawn into the spectra."""
    library = load_library("popstar")
    arrays = {
        "ssp_lgmet": np.log10(library.metallicities),
        "ssp_lg_age_gyr": np.log10(library.ages),
        "ssp_wave": library.wavelengths,
        "ssp_flux": library.continuum + library.line_luminosity @ line_profiles(library),
    }
    if lines:
        arrays["ssp_emline_name"] = np.array([b"Ba_alpha_6563", b"Ba_beta_4861"])
        arrays["ssp_emline_wave"] = library.line_wavelengths[:2]
        arrays["ssp_emline_luminosity"] = library.line_luminosity[..., :2]
    with h5py.File(path, "w") as file:
        file.update({n: a for n, a in (arrays | changes).items() if a is not None})
    return path


def test_a_dsps_grid_counts_its_lines_once(tmp_path):
    galaxies = histories(6)
    galaxies["sfr_history"][0] = np.eye(7)[-1]
    settings = {"lines": "halpha,hbeta", "spectra": True}
    expected = galscale.observe(galaxies, **settings)
    found = galscale.observe(galaxies, library=dsps_grid(tmp_path / "grid.h5"), **settings)
    np.testing.assert_allclose(found.magnitude, expected.magnitude, atol=2e-3)
    for name in ("line_luminosity", "spectrum", "stellar_mass"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5)
    assert found.attrs["library"]["digest"] != expected.attrs["library"]["digest"]
    with pytest.raises(GalscaleError, match="cannot be taken out"):
        galscale.observe(galaxies, library=tmp_path / "grid.h5", spectra=True, spectrum_lines=False)


def test_a_grid_is_read_where_files_are_opened_without_locks(tmp_path):
    path = dsps_grid(tmp_path / "grid.h5")
    with h5py.File(path, locking=False) as file:
        np.testing.assert_array_equal(load_library(path).continuum, file["ssp_flux"])


def test_a_grid_without_lines_paints(example_halos, tmp_path):
    grid = str(dsps_grid(tmp_path / "grid.h5", lines=False))
    painted = galscale.paint(example_halos, tmp_path / "g.zarr", model="starter", library=grid)
    galaxies = galscale.open(painted).load()
    assert galaxies.sizes.get("line", 0) == 0
    np.testing.assert_allclose(galaxies.magnitude, galscale.observe(galaxies).magnitude, atol=2e-3)
    with pytest.raises(GalscaleError, match="no emission lines"):
        galscale.observe(galaxies, library=grid, lines="halpha")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ssp_wave": None}, "lacks ssp_wave"),
        ({"ssp_lgmet": np.linspace(-2, 0.3, 6)}, "metallicities.*mass fractions"),
        ({"ssp_lg_age_gyr": np.linspace(5, 10, 106)}, "ages.*in Gyr"),
        ({"ssp_flux": np.ones((106, 6, 1229))}, "shape"),
        ({"ssp_flux": np.full((6, 106, 1229), 1e20)}, "Lsun/Hz"),
    ],
)
def test_a_grid_in_other_units_is_refused(tmp_path, change, message):
    with pytest.raises(GalscaleError, match=message):
        load_library(dsps_grid(tmp_path / "grid.h5", **change))
