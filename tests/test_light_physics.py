"""Spectra, dust and the observer's frame, through `galscale.observe`."""

import numpy as np
import pytest
from astropy.cosmology import LambdaCDM, wCDM
from hypothesis import given, settings
from hypothesis import strategies as st
from sedpy import attenuation

import galscale
from galscale.errors import GalscaleError
from galscale.light import DEFAULT_BANDS
from galscale.light.frame import Frame, luminosity_distance
from galscale.light.libraries import load_library
from galscale.schema import DUST_CURVES
from galscale.timegrid import PLANCK_2015, Cosmology
from tests.light_helpers import (
    BINS,
    EDGES,
    LIGHT_SPEED,
    LSUN,
    brute_force_masses,
    histories,
    magnitudes_of,
)

BANDS = [*DEFAULT_BANDS, "galex_FUV", "galex_NUV", "twomass_Ks", "wise_w1", "hsc_g"]


@pytest.fixture(scope="module")
def galaxies():
    arrays = histories(6)
    arrays["sfr_history"][0] = np.eye(BINS)[-1]  # a starburst, in which lines matter
    return arrays


def luminosity(wavelengths, spectra):
    return -np.trapezoid(np.asarray(spectra, float), LIGHT_SPEED / np.asarray(wavelengths))


def test_dusty_continuum_and_lines_match_brute_force(galaxies):
    library = load_library("popstar")
    light = galscale.observe(
        galaxies,
        spectra=True,
        spectrum_lines=False,
        dust=0.4,
        birth_cloud_dust=1.5,
        dust_curve="calzetti",
    )
    young = library.ages[:, None] < 0.0100001

    def dimmed(values, wavelengths):
        depth = attenuation.calzetti(wavelengths, 0.4) + young * 1.5 * 5500 / wavelengths
        return values * np.exp(-depth)

    for row in range(3):
        history = (galaxies[name][row] for name in ("sfr_history", "metallicity_history"))
        masses = brute_force_masses(library, EDGES, *history)
        expected = np.tensordot(masses, dimmed(library.continuum, library.wavelengths))
        np.testing.assert_allclose(light.spectrum[row], expected, rtol=2e-4, atol=1e-25)
        lines = np.tensordot(masses, dimmed(library.line_luminosity, library.line_wavelengths))
        assert light.line_luminosity[row, 0] == pytest.approx(lines[0], rel=2e-4)


def test_the_lines_in_a_spectrum_hold_their_luminosity(galaxies):
    light = galscale.observe(galaxies, spectra=True, lines="all")
    bare = galscale.observe(galaxies, spectra=True, spectrum_lines=False)
    found = luminosity(light.wavelength, light.spectrum - bare.spectrum)
    np.testing.assert_allclose(found[0], light.line_luminosity[0].sum(), rtol=1e-4)


@pytest.mark.parametrize(
    "view", [{}, {"dust": 0.5}, {"dust": np.linspace(0, 3, 6), "redshift": 0.3}]
)
def test_sedpy_finds_the_same_magnitudes_in_the_spectra(galaxies, view):
    light = galscale.observe(galaxies, spectra=True, **view)
    found = magnitudes_of(light.wavelength, light.spectrum, DEFAULT_BANDS)
    # Galaxies' own dust is approximate in bands, and exact in spectra.
    error = 0.005 if np.ndim(view.get("dust")) else 0.003
    np.testing.assert_allclose(light.magnitude, found, atol=error)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(2, 12_000), st.sampled_from([None, 0.7, [0.7] * 6]), st.sampled_from([None, 2]))
def test_rebinning_conserves_flux(galaxies, pixels, dust, redshift):
    view = {"dust": dust, "redshift": redshift, "bands": "none"}
    native = galscale.observe(galaxies, spectra=True, **view).isel(wavelength=slice(300, 900))
    edges = np.linspace(*native.wavelength.values[[0, -1]], pixels + 1)
    light = galscale.observe(galaxies, wavelengths=(edges[1:] + edges[:-1]) / 2, **view)
    found = light.spectrum.values @ -np.diff(LIGHT_SPEED / edges)
    np.testing.assert_allclose(found, luminosity(native.wavelength, native.spectrum), rtol=1e-5)


def test_wavelength_grids_from_text(galaxies):
    linear = galscale.observe(galaxies, wavelengths="4000:4010:2.5").wavelength
    np.testing.assert_allclose(linear, [4000, 4002.5, 4005, 4007.5, 4010])
    logarithmic = galscale.observe(galaxies, wavelengths="1e3:1e4:0.25:log").wavelength
    np.testing.assert_allclose(logarithmic, np.geomspace(1e3, 1e4, 5))


@pytest.mark.slow
@settings(max_examples=15)
@given(st.floats(0, 4), st.floats(0, 6), st.sampled_from(DUST_CURVES), st.sampled_from([None, 1.5]))
def test_own_depths_give_what_a_shared_one_does(galaxies, diffuse, birth, curve, redshift):
    bands = [band for band in BANDS if not (redshift and "galex" in band)]
    view = {"bands": bands, "dust_curve": curve, "redshift": redshift, "spectra": True}
    shared = galscale.observe(galaxies, dust=diffuse, birth_cloud_dust=birth, **view)
    clear = galscale.observe(galaxies, bands=bands, redshift=redshift).magnitude.values
    own = galscale.observe(galaxies, dust=[diffuse] * 6, birth_cloud_dust=birth, **view)
    for taken, error in ((5, 0.005), (10, 0.015)):
        visible = shared.magnitude.values < clear + taken
        found, expected = own.magnitude.values[visible], shared.magnitude.values[visible]
        np.testing.assert_allclose(found, expected, atol=error)
    for name in ("line_luminosity", "stellar_mass", "spectrum"):
        np.testing.assert_allclose(own[name], shared[name], rtol=1e-4, atol=1e-20)


def test_each_galaxy_gets_its_own_depth_whatever_its_row():
    galaxies, depths = histories(700), np.linspace(0, 10, 700)
    view = {"bands": BANDS, "birth_cloud_dust": 0, "spectra": True}
    light = galscale.observe(galaxies, dust=depths, **view)
    clear = galscale.observe(galaxies).line_luminosity[:, 0]
    expected = clear * np.exp(-depths * (6564.7 / 5500) ** -0.7)
    np.testing.assert_allclose(light.line_luminosity[:, 0], expected, rtol=2e-4)
    assert not np.isnan(light.magnitude).any()
    backwards = {n: a[::-1] if a.ndim == 2 else a for n, a in galaxies.items()}
    other = galscale.observe(backwards, dust=depths[::-1], **view)
    np.testing.assert_array_equal(other.magnitude[::-1], light.magnitude)
    np.testing.assert_array_equal(other.spectrum[::-1], light.spectrum)


@pytest.mark.parametrize("dust", [0.6, [0.6] * 6])
def test_splitting_a_bin_changes_nothing(galaxies, dust):
    edges = np.sort([*EDGES, 2.0, 13.789, 13.7999])
    columns = np.searchsorted(EDGES, edges[:-1], "right") - 1
    split = {n: a[:, columns] for n, a in galaxies.items() if a.ndim == 2} | {"time_edges": edges}
    whole, parts = (galscale.observe(each, dust=dust, spectra=True) for each in (galaxies, split))
    np.testing.assert_allclose(parts.magnitude, whole.magnitude, atol=1e-5)
    np.testing.assert_allclose(parts.spectrum, whole.spectrum, rtol=1e-5, atol=1e-25)


@pytest.mark.parametrize("dust", [None, [1.0]])
def test_an_empty_history_is_dark(dust):
    empty = {"sfr_history": np.zeros(BINS), "metallicity_history": np.nan, "time_edges": EDGES}
    light = galscale.observe(empty, bands=BANDS, dust=dust, spectra=True, redshift=0.5)
    assert (light.magnitude == np.inf).all()
    assert not (light.spectrum.any() or light.line_luminosity.any())


@given(st.floats(1e-3, 30), st.floats(0.1, 1), st.floats(-0.1, 0.2))
def test_distances_match_astropy(redshift, matter, curvature):
    # By quadrature: the closed form of LambdaCDM fails for a negative cosmological constant.
    expected = wCDM(70, matter, 1 - matter - curvature).luminosity_distance(redshift).value
    found = luminosity_distance(redshift, Cosmology(0.7, matter, None, curvature))
    assert found == pytest.approx(expected, rel=1e-6)


def test_the_observed_flux_is_the_luminosity_over_the_sphere(galaxies):
    rest = galscale.observe(galaxies, spectra=True)
    far = galaxies | {"hubble": 0.7, "omega_matter": 0.3}
    seen = galscale.observe(far, spectra=True, redshift=2, igm=False)
    sphere = 4 * np.pi * LambdaCDM(70, 0.3, 0.7).luminosity_distance(2).cgs.value ** 2
    np.testing.assert_allclose(
        luminosity(seen.wavelength, seen.spectrum) * 1e-23 * sphere,
        luminosity(rest.wavelength, rest.spectrum) * LSUN,
        rtol=1e-5,
    )
    np.testing.assert_array_equal(seen.line_luminosity, rest.line_luminosity)


def test_the_forest_has_its_measured_depth():
    red, forest, ionising = Frame.observer(3.2, PLANCK_2015).transmission(
        np.array([800, 1215.67 * 4 / 4.2, 1220])
    )[::-1]
    assert red == 1
    assert forest == pytest.approx(0.68, abs=0.06)  # Becker et al. 2013, at z = 3
    assert ionising < 0.2


def test_arrays_say_what_they_are(galaxies, caplog):
    early = galaxies | {"time_edges": EDGES / EDGES[-1] * PLANCK_2015.age(0.5)}
    rest = galscale.observe(early, spectra=True)
    assert rest.magnitude.attrs["long_name"] == "rest-frame absolute AB magnitude, without dust"
    assert (rest.spectrum.attrs["frame"], rest.spectrum.attrs["dust"]) == ("rest", "none")
    for redshift in (1, "epoch"):
        seen = galscale.observe(early, redshift=redshift, dust=0.2)
        assert seen.magnitude.attrs["long_name"] == "apparent AB magnitude at z = 1, with dust"
        assert "with dust" in seen.line_luminosity.attrs["long_name"]
    assert "K-correction" not in caplog.text
    moved = galscale.observe(early, redshift=0.9, spectra=True)
    for text in (moved.magnitude.long_name, moved.spectrum.frame, caplog.text):
        assert "K-correction only" in text


def test_redshift_space_is_periodic():
    edges = EDGES / EDGES[-1] * PLANCK_2015.age(0.5)
    position = np.array([[5, 5, 50], [5, 99, 99], [5, 1e-9, 5]], np.float32)
    velocity = np.array([[9, 300, 9], [9, 300, 9], [9, -1e-5, 9]], np.float32)
    box = {"position": position, "velocity": velocity, "box_size": 100}
    light = galscale.observe(histories(3, edges) | box, redshift_space="y")
    step = 300 * 2 / LambdaCDM(67.74, 0.3089, 0.6911).H(1).value
    position[:, 1] = 5 + step, step - 1, 0
    np.testing.assert_allclose(light.redshift_space_position, position, rtol=1e-5)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"bands": "galex_FUV", "redshift": 20}, "galex_FUV.*within the library's"),
        ({"wavelengths": "0.4:0.9:0.01"}, "within the library's"),
        ({"wavelengths": "9000:4000:1"}, "START:STOP:STEP"),
        ({"wavelengths": "4000:9000:1e-9"}, "200,000"),
        ({"wavelengths": "absent.npy"}, "absent.npy cannot be read"),
        ({"wavelengths": [5000, 4000]}, "rising"),
        ({"spectrum_lines": False}, "Add --spectra"),
        ({"dust": -1}, "0 or more"),
        ({"dust": [1, 2]}, r"expected \(6,\)"),
        ({"dust": [0, 0, 0, np.nan, 0, 0]}, "row 3 has a diffuse optical depth of nan"),
        ({"dust": 0, "birth_cloud_dust": [11] * 6}, "birth-cloud.*0 to 10"),
        ({"dust": "calzetti"}, "expected a number"),
        ({"dust": True}, "type bool"),
        ({"dust_curve": "smc"}, "there is no dust"),
        ({"dust": 1, "dust_slope": 0.7}, "more negative"),
        ({"dust": 1, "dust_curve": "smc", "dust_slope": -1}, "fixed slope"),
        ({"dust": 1, "birth_cloud_age": 1e7}, "Myr"),
        ({"redshift": 0}, "above 0"),
        ({"redshift": "epoch"}, "z = 0"),
        ({"redshift": np.ones(6)}, "one number"),
        ({"igm": False}, "Add --redshift"),
        ({"redshift_space": "z"}, "lacks position"),
        ({"lines": "oiii5007"}, "--library fsps"),
        ({"band": "sdss_r0"}, "Check the spelling"),
    ],
)
def test_bad_requests_are_refused(galaxies, request_, message):
    with pytest.raises(GalscaleError, match=message):
        galscale.observe(galaxies, **request_)
