import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from astropy import constants
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sedpy import observate

import galscale
from galscale.errors import GalscaleError
from galscale.light import DEFAULT_BANDS, build_table, hydrogen, popstar
from galscale.light.cache import cached
from galscale.light.installed import data_path
from galscale.light.kernel import TILE, sum_bins
from galscale.light.mass_loss import surviving_fraction
from galscale.light.sums import BinSum
from galscale.timegrid import TimeGrid
from tests.light_helpers import (
    BINS,
    EDGES,
    LSUN,
    SPHERE_AT_10_PC,
    brute_force_masses,
    histories,
    magnitudes_of,
    random_histories,
)

FSPS_REFERENCE = Path(__file__).parents[2] / "shared" / "data" / "fsps" / "reference.npz"

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)
rates = arrays(float, (1, BINS), elements=st.just(0.0) | st.floats(1e-6, 1e4))
metallicities = arrays(float, (1, BINS), elements=st.floats(0, 0.08))


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # macOS ignores XDG
        yield


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(folder))
    return folder


@pytest.fixture(scope="module")
def table():
    return build_table("popstar", EDGES)


@pytest.fixture(scope="module")
def populations():
    return popstar.read()


def assert_same(light, other, rows=slice(None)):
    for field in dataclasses.fields(light):
        np.testing.assert_array_equal(getattr(light, field.name), getattr(other, field.name)[rows])


def sedpy_magnitudes(populations, masses, bands):
    wavelengths = np.geomspace(1000, 6e4, 80_000)
    per_hertz = np.interp(
        wavelengths, populations.wavelengths, np.tensordot(masses, populations.continuum)
    )
    spectrum = per_hertz * constants.c.to_value("Angstrom/s") / wavelengths**2
    line_luminosities = np.tensordot(masses, populations.line_luminosity)
    for centre, luminosity in zip(populations.line_wavelengths, line_luminosities, strict=True):
        profile = np.exp(-0.5 * ((wavelengths / centre - 1) / 1e-4) ** 2)
        spectrum += luminosity * profile / np.trapezoid(profile, wavelengths)
    flux = spectrum * LSUN / SPHERE_AT_10_PC
    return observate.getSED(wavelengths, flux, observate.load_filters(bands))


@pytest.mark.parametrize("edges", [EDGES, np.array([0, 1e-3, 2, 17.9, 18 - 5e-5, 18])])
def test_table_matches_brute_force_and_sedpy(populations, edges):
    # More quantities than one vector holds, with a narrow band and bands far from the optical.
    bands = [*DEFAULT_BANDS, "galex_FUV", "twomass_Ks", "wise_w1", "subaru_suprimecam_ia679"]
    lines = ["hbeta", "halpha"]
    sfr, metallicity = random_histories(4, len(edges) - 1)
    sfr[0, :-2], sfr[0, -1] = 0, 10  # a starburst, in which lines matter
    light = build_table("popstar", edges, bands, lines).observe(sfr, metallicity)
    for row in range(len(sfr)):
        masses = brute_force_masses(populations, edges, sfr[row], metallicity[row])
        expected = sedpy_magnitudes(populations, masses, bands)
        np.testing.assert_allclose(light.magnitude[row], expected, atol=2e-3)
        halpha, hbeta = np.tensordot(masses, populations.line_luminosity)[:2]
        np.testing.assert_allclose(light.line_luminosity[row], [hbeta, halpha], rtol=1e-4)
        surviving = np.sum(masses * populations.surviving_fraction)
        assert light.stellar_mass[row] == pytest.approx(surviving, rel=1e-4)


def test_kernel_matches_float64_interpolation(table):
    sfr, metallicity = random_histories(3 * TILE + 5)
    log_z, log_grid = np.log(metallicity.astype(float)), np.log(table.photometry.metallicities)
    shares = np.array([np.interp(log_z, log_grid, hat) for hat in np.eye(len(log_grid))])
    expected = np.einsum("ht,zht,tzq->hq", sfr, shares, table.photometry.table)
    light = table.observe(sfr, metallicity)
    np.testing.assert_allclose(10 ** (-0.4 * light.magnitude), expected[:, :5], rtol=1e-5)
    np.testing.assert_allclose(light.line_luminosity[:, 0], expected[:, 5], rtol=1e-5)
    np.testing.assert_allclose(light.stellar_mass, expected[:, 6], rtol=1e-5)
    off_grid = (sfr > 0) & ((metallicity < 1e-4) | (metallicity > 0.05))
    np.testing.assert_array_equal(light.clipped, off_grid.any(axis=1))


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # in the docstrings of pst
def test_library_matches_its_own_loader(populations):
    from pst.SSP import PopStar

    with np.errstate(all="ignore"):  # pst scales an array before it has filled it
        theirs = PopStar(IMF="cha", nebular=True, verbose=False)
    np.testing.assert_array_equal(populations.metallicities, theirs.metallicities.value)
    np.testing.assert_allclose(populations.ages, theirs.ages.to_value("Gyr"))
    wavelengths = theirs.wavelength.to_value("Angstrom")
    own = np.isin(populations.wavelengths, wavelengths)
    np.testing.assert_array_equal(populations.wavelengths[own], wavelengths)
    per_hertz = theirs.L_lambda.astype(float) * theirs.wavelength**2 / constants.c
    per_hertz, escapes = per_hertz.to_value("Lsun / (Hz Msun)"), wavelengths > 913
    np.testing.assert_allclose(
        populations.continuum[..., own][..., escapes], per_hertz[..., escapes], rtol=1e-6
    )
    assert not populations.continuum[..., populations.wavelengths < 912].any()


def test_the_far_infrared_follows_power_laws_between_popstars_samples():
    old = histories(3) | {"sfr_history": np.eye(3, BINS)}  # so with no gas, whose slope differs
    light = galscale.observe(old, bands="wise_w3,wise_w4,spitzer_mips_24", spectra=True)
    sparse = light.spectrum.isel(
        wavelength=light.wavelength.isin([2e5, 4e5, 6e5]) | (light.wavelength < 1.003e5)
    )
    fine = np.geomspace(5e4, 5e5, 5000)
    logs = [
        np.interp(np.log(fine), np.log(sparse.wavelength), np.log(row + 1e-30))
        for row in sparse.values
    ]
    spectra = xr.DataArray(np.exp(logs), attrs=light.spectrum.attrs)
    expected = magnitudes_of(fine, spectra, light.band.values)
    np.testing.assert_allclose(light.magnitude, expected, atol=3e-3)


def test_hydrogen_lines_lie_at_their_vacuum_wavelengths():
    wavelengths = dict(zip(hydrogen.LINE_NAMES, hydrogen.LINE_WAVELENGTHS, strict=True))
    measured = {"halpha": 6564.61, "hbeta": 4862.68, "h7_2": 3971.20, "h4_3": 18756.1}
    for name, wavelength in measured.items():
        assert wavelengths[name] == pytest.approx(wavelength, rel=3e-5)


def test_halpha_follows_the_usual_calibration():
    light = build_table("popstar", [0, 0.1]).observe([[1.0]], [[0.02]])
    assert np.log10(float(light.line_luminosity[0, 0]) * LSUN) == pytest.approx(41.25, abs=0.04)


def test_surviving_mass_follows_an_independent_fit():
    ages = np.geomspace(0.1, 14, 20)
    behroozi = 1 - 0.05 * np.log(1 + ages / 1.4e-3)
    np.testing.assert_allclose(surviving_fraction(ages), behroozi, atol=0.025)


@pytest.mark.skipif(not FSPS_REFERENCE.exists(), reason="needs ../shared/data/fsps/reference.npz")
def test_close_to_fsps():
    with np.load(FSPS_REFERENCE) as file:
        fsps = dict(file)
    differences = []
    for row, label in enumerate(fsps["label"]):
        light = build_table("popstar", fsps["time_edges"][row]).observe(
            fsps["sfr_history"][[row]], fsps["metallicity_history"][[row]]
        )
        differences.append(light.magnitude[0] - fsps["magnitude"][row])
        # The libraries differ most for a single metal-poor burst.
        assert np.abs(differences[-1]).max() < (0.4 if "bin only" in label else 0.22), label
        assert light.stellar_mass[0] == pytest.approx(fsps["stellar_mass"][row], rel=0.03), label
        # FSPS gives old stars no lines, so only star-forming galaxies can be compared.
        if label in ("constant", "delayed tau=4", "last bin only"):
            assert light.line_luminosity[0, 0] == pytest.approx(fsps["halpha"][row], rel=0.15)
    assert np.median(np.abs(differences)) < 0.1


@quick
@given(rates, metallicities, st.integers(0, BINS - 1), st.floats(1e-6, 1 - 1e-6))
def test_splitting_a_bin_changes_nothing(table, sfr, metallicity, which, fraction):
    edges = np.insert(EDGES, which + 1, EDGES[which] + fraction * np.diff(EDGES)[which])
    columns = np.insert(np.arange(BINS), which, which)
    split = build_table("popstar", edges).observe(sfr[:, columns], metallicity[:, columns])
    whole = table.observe(sfr, metallicity)
    np.testing.assert_allclose(split.magnitude, whole.magnitude, atol=1e-5)
    np.testing.assert_allclose(split.line_luminosity, whole.line_luminosity, rtol=1e-5)
    np.testing.assert_allclose(split.stellar_mass, whole.stellar_mass, rtol=1e-5)


@quick
@given(rates, rates, metallicities)
def test_light_adds(table, sfr, other_sfr, metallicity):
    light = table.observe(np.vstack([sfr, other_sfr, sfr + other_sfr]), metallicity.repeat(3, 0))
    for values in (10 ** (-0.4 * light.magnitude), light.line_luminosity, light.stellar_mass):
        np.testing.assert_allclose(values[0] + values[1], values[2], rtol=2e-5)


@quick
@given(rates, metallicities, st.floats(width=32))
def test_metallicity_without_stars_is_ignored(table, sfr, metallicity, filler):
    filled = np.where(sfr > 0, metallicity, filler)
    assert_same(table.observe(sfr, filled), table.observe(sfr, metallicity))


@pytest.mark.parametrize(("z", "edge"), [(0, 1e-4), (-1e-3, 1e-4), (9e-5, 1e-4), (0.2, 0.05)])
def test_metallicity_off_the_grid_is_clipped_and_flagged(table, z, edge):
    light = table.observe(np.ones((2, BINS)), np.repeat([[z], [edge]], BINS, axis=1))
    assert light.clipped.tolist() == [True, False]
    np.testing.assert_array_equal(light.magnitude[0], light.magnitude[1])


def test_empty_history_is_dark(table):
    light = table.observe(np.zeros((1, BINS)), np.full((1, BINS), np.nan))
    assert light.magnitude.tolist() == [[np.inf] * 5]
    assert not (light.line_luminosity.any() or light.stellar_mass.any() or light.clipped.any())


def test_no_rows_bands_or_lines(table):
    light = table.observe(*random_histories(0))
    assert [(array.shape, array.dtype) for array in dataclasses.astuple(light)] == [
        ((0, 5), np.float32),
        ((0, 1), np.float32),
        ((0,), np.float32),
        ((0,), bool),
    ]
    histories = random_histories(3)
    bare = build_table("popstar", EDGES, bands=(), lines=()).observe(*histories)
    assert bare.magnitude.shape == bare.line_luminosity.shape == (3, 0)
    np.testing.assert_allclose(bare.stellar_mass, table.observe(*histories).stellar_mass, rtol=1e-6)


def test_a_galaxy_does_not_depend_on_the_other_rows():
    table = build_table("popstar", TimeGrid.standard().edges)
    sfr, metallicity = random_histories(2 * TILE + 3, 33)
    together = table.observe(sfr, metallicity)
    for rows in [*([row] for row in range(len(sfr))), slice(5, None), slice(None, None, -1)]:
        assert_same(table.observe(sfr[rows], metallicity[rows]), together, rows)


def test_any_array_layout_uses_one_compiled_kernel(table):
    histories = random_histories(9)
    expected = table.observe(*histories)
    for convert in (
        np.asfortranarray,
        np.ndarray.tolist,
        lambda array: array.astype(">f8"),
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: array.repeat(2, axis=1)[:, ::2],
    ):
        assert_same(table.observe(*map(convert, histories)), expected)
    assert len(sum_bins.signatures) == 1
    assert histories[0].flags.writeable


def test_table_travels_to_workers(table):
    histories = random_histories(3)
    message = pickle.dumps(table)
    assert len(message) < 10_000
    assert_same(pickle.loads(message).observe(*histories), table.observe(*histories))
    assert json.loads(json.dumps(table.provenance)) == table.provenance
    assert table.provenance["library"] == "popstar"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"library": "bc03"}, "library 'bc03' is unknown.*popstar"),
        ({"bands": ["sdss_u"]}, "band 'sdss_u' is unknown.*sdss_u0"),
        ({"bands": ["herschel_spire_500"]}, "herschel_spire_500.*within the library's"),
        ({"bands": ["sdss_r0", "sdss_r0"]}, "'sdss_r0' 2 times"),
        ({"lines": "oiii"}, "line 'oiii' is not in the library.*halpha"),
        ({"time_edges": [13.8]}, r"shape \(1,\)"),
        ({"time_edges": [[0, 1], [1, 2]]}, r"shape \(2, 2\)"),
        ({"time_edges": [0, 2, 2]}, r"time_edges\[2\] is 2"),
        ({"time_edges": [-1, 2]}, r"time_edges\[0\] is -1"),
        ({"time_edges": [0, np.nan, 3]}, r"time_edges\[1\] is nan"),
        ({"time_edges": [0, 13800]}, "spans 13800 Gyr"),
        ({"time_edges": ["early", "late"]}, "expected numbers"),
    ],
)
def test_bad_requests_are_refused(change, message):
    with pytest.raises(GalscaleError, match=message):
        build_table(**{"library": "popstar", "time_edges": EDGES, **change})


@pytest.mark.parametrize(("rate", "z"), [(-1, 0.01), (np.nan, 0.01), (np.inf, 0.01), (1, np.nan)])
def test_unusable_values_are_refused(table, rate, z):
    sfr, metallicity = np.ones((TILE + 9, BINS)), np.full((TILE + 9, BINS), 0.01)
    sfr[TILE + 2, 3], metallicity[TILE + 2, 3] = rate, z
    with pytest.raises(GalscaleError, match=f"row {TILE + 2}, bin 3 has sfr_history {rate}"):
        table.observe(sfr, metallicity)


@pytest.mark.parametrize("shapes", [[(BINS,)] * 2, [(2, BINS + 1)] * 2, [(2, BINS), (1, BINS)]])
def test_wrong_shapes_are_refused(table, shapes):
    with pytest.raises(GalscaleError, match=rf"expected \(halo, {BINS}\)"):
        table.observe(*map(np.ones, shapes))


def test_inconsistent_table_is_refused(table):
    with pytest.raises(GalscaleError, match="per_unit_rate has shape"):
        BinSum(table.photometry.metallicities[:3], table.photometry.table)


def test_missing_data_names_the_package_to_install():
    with pytest.raises(GalscaleError, match="force-reinstall astro-sedpy"):
        data_path("sedpy", "astro-sedpy", "data/absent")


def test_cached_table_needs_no_heavy_import(table):
    script = """
import sys
from galscale.light import build_table
build_table("popstar", [0, 5, 10])
print(sorted({"astropy", "numba", "pst", "scipy", "sedpy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_cache_is_keyed_by_settings_and_file_contents(cache_folder, tmp_path):
    source, counter = tmp_path / "curve", iter(range(10))

    def fetch(settings, contents):
        source.write_text(contents)
        return cached(lambda: {"n": np.array(next(counter))}, settings=settings, files=[source])[
            "n"
        ]

    requests = [("a", "x"), ("a", "x"), ("b", "x"), ("a", "y"), ("a", "x")]
    assert [fetch(*request) for request in requests] == [0, 0, 1, 2, 0]
    assert [file.suffix for file in cache_folder.iterdir()] == [".npz"] * 3


def test_damaged_cache_is_replaced(cache_folder):
    values = np.arange(4.0)
    cached(lambda: {"values": values}, settings=0, files=[])
    (path,) = cache_folder.iterdir()
    whole = path.read_bytes()
    flipped = (whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 3))
    for damaged in (*flipped, whole[:100], b""):
        path.write_bytes(damaged)
        found = cached(lambda: {"values": values}, settings=0, files=[])
        assert list(found) == ["values"]
        np.testing.assert_array_equal(found["values"], values)
    cached(lambda: pytest.fail("the file was not repaired"), settings=0, files=[])


def test_unwritable_cache_does_not_stop_a_run(table, cache_folder):
    cache_folder.write_text("a file where the folder should be")
    rebuilt = build_table("popstar", EDGES)
    np.testing.assert_array_equal(rebuilt.photometry.table, table.photometry.table)
