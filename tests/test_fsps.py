"""Against real FSPS: the Padova build and the data of ../shared/data/fsps. `.ci/fsps` runs them."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import galscale
from galscale.errors import GalscaleError
from galscale.light import DEFAULT_BANDS
from galscale.light.libraries import load_library
from galscale.light.lines import _USUAL, line_weights
from tests.light_helpers import LSUN, magnitudes_of

pytestmark = pytest.mark.slow

TO_IAU = 3.839e33 / LSUN
FSPS_COSMOLOGY = {"hubble": 0.72, "omega_matter": 0.27}
FSPS_BANDS = [band.removesuffix("0") for band in DEFAULT_BANDS]
NODE = 15


@pytest.fixture(scope="module", autouse=True)
def home():
    home = Path(os.environ.get("SPS_HOME", "unset"))
    if (
        not (find_spec("fsps") and (home / "nebular").is_dir())
        or (home / "ISOCHRONES/MIST").exists()
    ):
        stop = pytest.fail if os.environ.get("GALSCALE_REQUIRE_FSPS") else pytest.skip
        stop("needs python-fsps's Padova build and its test data in SPS_HOME; see .ci/fsps")
    return home


@pytest.fixture(scope="module")
def reference(reference_data):
    with np.load(reference_data / "fsps" / "reference.npz") as file:
        return dict(file)


@pytest.fixture(scope="module")
def observed(reference):
    names = ("sfr_history", "metallicity_history", "time_edges")
    rows = ({name: reference[name][row] for name in names} for row in range(12))
    each = [galscale.observe(row, library="fsps", spectra=True).drop_dims("time") for row in rows]
    return xr.concat(each, "halo")


@pytest.fixture(scope="module")
def population():
    import fsps

    return fsps.StellarPopulation(zcontinuous=0, zmet=NODE + 1, imf_type=1, add_neb_emission=True)


@pytest.fixture
def direct(population):
    """FSPS's own result for 1 Msun/yr over 3 Gyr, and the same history for galscale."""
    metallicity = population.zlegend[NODE]
    gas = np.log10(metallicity / population.solar_metallicity)
    before = {name: population.params[name] for name in population.params.all_params}

    def run(**parameters):
        for name, value in ({"sfh": 1, "const": 1, "gas_logz": gas} | parameters).items():
            population.params[name] = value
        magnitudes = population.get_mags(tage=3, bands=FSPS_BANDS) - 2.5 * np.log10(3e9)
        return magnitudes, population.emline_luminosity * 3e9 * TO_IAU

    history = {"sfr_history": [1, 1], "metallicity_history": metallicity, "time_edges": [0, 2, 3]}
    yield run, history | FSPS_COSMOLOGY
    for name, value in before.items():
        population.params[name] = value


def test_magnitudes_halpha_and_mass_match_the_reference(observed, reference):
    np.testing.assert_allclose(observed.magnitude, reference["magnitude"], atol=0.005)
    np.testing.assert_allclose(observed.stellar_mass, reference["stellar_mass"], rtol=0.005)
    halpha = observed.line_luminosity.sel(line="halpha")
    np.testing.assert_allclose(halpha, reference["halpha"] * TO_IAU, rtol=0.005, atol=1e-20)


def test_optical_spectra_match_the_reference_lines_and_all(observed, reference):
    np.testing.assert_allclose(observed.wavelength, reference["wavelength"])
    optical = (reference["wavelength"] > 3000) & (reference["wavelength"] < 10_000)
    expected = reference["spectrum"][:, optical] * TO_IAU
    np.testing.assert_allclose(observed.spectrum[:, optical], expected, rtol=0.01)


def test_sedpy_finds_the_same_magnitudes_in_the_spectra(observed):
    found = magnitudes_of(observed.wavelength, observed.spectrum, DEFAULT_BANDS)
    np.testing.assert_allclose(observed.magnitude, found, atol=0.003)


@pytest.mark.parametrize("per_galaxy", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"dust_type": 0}),
        ({"dust_slope": -1.3, "birth_cloud_age": 3.5}, {"dust_index": -1.3, "dust_tesc": 6.544}),
        ({"dust_curve": "calzetti"}, {"dust_type": 2}),
        ({"dust_curve": "cardelli"}, {"dust_type": 1}),
        ({"dust_curve": "kriek-conroy", "dust_slope": -0.3}, {"dust_type": 4, "dust_index": -0.3}),
    ],
)
def test_dust_matches_fsps(direct, population, ours, theirs, per_galaxy):
    run, history = direct
    magnitudes, lines = run(dust1=1.1, dust2=0.6, add_dust_emission=False, **theirs)
    dust = [0.6] if per_galaxy else 0.6
    light = galscale.observe(
        history, library="fsps", lines="all", dust=dust, birth_cloud_dust=1.1, **ours
    )
    np.testing.assert_allclose(light.magnitude[0], magnitudes, atol=0.02)
    usual = (population.emline_wavelengths > 1500) & (population.emline_wavelengths < 2e4)
    np.testing.assert_allclose(light.line_luminosity[0, usual], lines[usual], rtol=0.02, atol=1e-9)


@pytest.mark.parametrize(("redshift", "dust"), [(0.1, 0), (1, 0.5), (2.5, 0), (3, 0.3), (4.5, 0)])
def test_apparent_magnitudes_match_fsps(direct, redshift, dust):
    run, history = direct
    expected = run(zred=redshift, add_igm_absorption=True, dust1=dust, dust2=dust)[0]
    light = galscale.observe(history, library="fsps", redshift=redshift, dust=dust)
    seen = expected < expected.min() + 8  # beyond the Lyman limit there is no light to compare
    assert seen.sum() >= 4
    np.testing.assert_allclose(light.magnitude[0, seen], expected[seen], atol=0.02)


def test_parameters_reach_fsps(direct, population):
    run, history = direct
    parameters = {"imf_type": 2, "imf3": 2.0, "gas_logu": -3, "dust2": 0.4, "sigma_smooth": 2000}
    magnitudes, lines = run(**parameters)
    light = galscale.observe(history, library="fsps", fsps=parameters, lines="all", spectra=True)
    np.testing.assert_allclose(light.magnitude[0], magnitudes, atol=0.005)
    np.testing.assert_allclose(light.line_luminosity[0], lines, rtol=0.005, atol=1e-9)
    wavelengths, spectrum = population.get_spectrum(tage=3)
    optical = (wavelengths > 4000) & (wavelengths < 9000)
    np.testing.assert_allclose(light.spectrum[0, optical], spectrum[optical] * 3e9, rtol=0.05)
    assert light.magnitude.attrs["dust"] == "the library's own"
    assert light.attrs["library"]["settings"].items() >= parameters.items()
    with pytest.raises(GalscaleError, match="dust already"):
        galscale.observe(history, library="fsps", fsps=parameters, dust=0.1)


def test_a_parameter_without_effect_is_refused():
    with pytest.raises(GalscaleError, match=r"imf1=1\.8 changes nothing"):
        load_library("fsps", "imf1=1.8")


def test_every_line_answers_to_its_label_and_its_usual_names():
    library = load_library("fsps")
    known = library.line_names
    spelt_as_in_dsps = [name.translate(str.maketrans(".- ", "p__", "[]")).lower() for name in known]
    lines = (known, library.line_wavelengths)
    np.testing.assert_array_equal(line_weights(spelt_as_in_dsps, *lines), np.eye(166))
    assert line_weights(tuple(_USUAL), *lines).any(axis=0).all()
    vacuum = {"Hα": 6564.6, "hb": 4862.7, "lyalpha": 1215.7, "h7_2": 3971.2, "paalpha": 18756}
    vacuum |= {"[OIII]5007": 5008.2, "nii6583": 6585.3, "brgamma": 21661, "h9_3": 9231.5}
    found = library.line_wavelengths @ line_weights(tuple(vacuum), *lines)
    np.testing.assert_allclose(found, list(vacuum.values()), rtol=1e-4)


def test_data_of_another_build_is_a_message(home, tmp_path, monkeypatch):
    shutil.copytree(home / "data", tmp_path / "data")
    monkeypatch.setenv("SPS_HOME", str(tmp_path))
    with pytest.raises(GalscaleError, match=r"zlegend\.dat cannot be opened.*set SPS_HOME"):
        load_library("fsps")


def test_a_saved_table_paints_as_fsps_does(example_halos, tmp_path, monkeypatch):
    direct = galscale.paint(example_halos, tmp_path / "a.zarr", model="starter", library="fsps")
    table = galscale.library("fsps", out=tmp_path / "fsps.npz")
    monkeypatch.delenv("SPS_HOME")
    saved = galscale.paint(example_halos, tmp_path / "b.zarr", model="starter", library=str(table))
    direct, saved = galscale.open(direct), galscale.open(saved)
    np.testing.assert_array_equal(direct.magnitude, saved.magnitude)
    assert direct.attrs["library"] == saved.attrs["library"]
    assert saved.attrs["library"]["isochrones"] == "pdva"
