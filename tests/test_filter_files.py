import numpy as np
import pytest
from sedpy import observate

import galscale
from galscale.errors import GalscaleError
from galscale.light.bands import find_band
from tests.light_helpers import histories

CURVE = [(4000.5, 0.0), (4500, 0.25), (5000, 0.5), (5500, 0.125), (6000, 0.0)]


def text(row="{} {}", header="", scale=1, rows=CURVE):
    return header + "".join(row.format(w / scale, t) + "\n" for w, t in rows)


def read(tmp_path, contents, suffix=""):
    (tmp_path / "mine.dat").write_bytes(contents.encode())
    return find_band(f"{tmp_path / 'mine.dat'}{suffix}")


@pytest.mark.parametrize(
    "contents",
    [
        text(),
        "\ufeff" + text("{},{}", "wavelength,throughput\n").replace("\n", "\r\n"),
        text('"{}";"{}";', "My filter, as measured in 2024\n\n").replace(".", ","),
        text("{}\t{}").replace(".", ","),
        text("  {:e} , {}  # a remark", "5\n") + "\n,\n",
        text("{1} {0}"),
        text(rows=CURVE[::-1]),
        text(header="# Wavelength (nm)  T\n", scale=10),
        text(header="lambda_um,T\n", scale=1e4, row="{},{}"),
        text(header="# [µm] -\n", scale=1e4),
        text(header="# A filter whose central wavelength is 500 nm\n"),
        text(header="# airmass 1.3, PWV 1.0mm; width 10nm\n"),
        text(header="# Central wavelength (nm): 500\n# Wavelength (A)  T\n"),
        text(header="# Measured in NM\n# Wavelength(nm)  Throughput(0-1)\n", scale=10),
        text(header="Microns Throughput\n", scale=1e4),
        text(header="# wavelength (column 1) in nm, and F090W (column 2)\n", scale=10),
        text(header="# - {name: wavelength, unit: nm, datatype: float64}\nw r\n", scale=10),
    ],
)
def test_forms_of_one_curve_read_alike(tmp_path, contents):
    band = read(tmp_path, contents)
    assert band.name == "mine"
    np.testing.assert_allclose(np.column_stack([band.wavelengths, band.transmission]), CURVE)


def test_a_unit_can_follow_the_path(tmp_path):
    for suffix, scale in ((":nm", 10), (":um", 1e4), (":angstrom", 1), (":A", 1)):
        assert read(tmp_path, text(scale=scale), suffix).wavelengths[-1] == pytest.approx(6000)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (text(scale=10), "names no unit.*mine.dat:nm"),
        (text(scale=2), "names no unit"),  # the K band in nm, or the ultraviolet in Å
        (text(header="freq (GHz) response\n"), "other than Å"),
        (text(header="# wavelength in nm or Angstrom\n"), "several units"),
        (text(header="# Central wavelength (nm): 500\n"), "only in the remark '# Central"),
        (text(header="# Wavelength (nm): 500\n"), "remark"),
        (text(header="# lambda_eff [um] = 0.5\n"), "remark"),
        (text(header="# Transmission measured at Apache Point, NM\n"), "remark"),
        (text(header="# An L band, centred on 5000 nm\n"), "remark"),
        (text("7 {} {}"), "line 5.*two finite numbers"),
        ("w,T\n#REF!,0\n" + text("{},{}"), "line 2"),
        ("w,T\n,0\n" + text("{},{}"), "line 2"),
        (text() + "6500 n/a\n", "line 6"),
        (text() + "6500 nan\n", "line 6"),
        (text() + text(), "which column"),
        ("200 300\n400 500\n", "which column"),
        ("4,000\t0.5\n5,000\t0.5\n", "thousands"),
        ("4000 0\n5000 0\n", "some of it above 0"),
        ("4000 -3\n5000 1\n6000 -3\n", "linear"),
        ("", "0 rows"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, contents, message):
    with pytest.raises(GalscaleError, match=message):
        read(tmp_path, contents)


@pytest.mark.parametrize("name", ["panstarrs_g", "twomass_Ks", "bass_g", "gaia_bp", "hsc_g"])
def test_sedpys_own_files_are_read_rightly_or_refused(name):
    path = observate.Filter(name).filename
    try:
        band = find_band(path)
    except GalscaleError as error:
        assert f"{path}:angstrom" in str(error)
        band = find_band(f"{path}:angstrom")
    np.testing.assert_allclose(band.wavelengths[[0, -1]], find_band(name).wavelengths[[0, -1]])


def test_a_file_and_a_sedpy_filter_give_the_magnitudes_of_the_name(tmp_path):
    curve = observate.Filter("twomass_J")
    rows = np.column_stack([curve.wavelength / 10, 100 * curve.transmission])[::-1]
    np.savetxt(tmp_path / "j.csv", rows, delimiter=",", header="wavelength [nm],percent")
    named = galscale.observe(histories(5), bands=f"twomass_J,{tmp_path / 'j.csv'}").magnitude
    assert named.band.values.tolist() == ["twomass_J", "j"]
    np.testing.assert_allclose(named[:, 0], named[:, 1], atol=1e-4)
    given = galscale.observe(histories(5), bands=[curve]).magnitude
    np.testing.assert_allclose(given[:, 0], named[:, 0], atol=1e-4)


@pytest.mark.parametrize("rows", ["4000 1\n5000 1\n", "4000 0\n4000 1\n5000 1\n5000 0\n"])
def test_a_top_hat_gives_the_mean_of_the_spectrum(tmp_path, rows):
    (tmp_path / "hat.txt").write_text(rows)
    pixels = np.arange(4000.5, 5000)
    light = galscale.observe(histories(4), bands=tmp_path / "hat.txt", wavelengths=pixels)
    mean = np.average(light.spectrum, axis=1, weights=1 / pixels)
    np.testing.assert_allclose(light.magnitude[:, 0], -2.5 * np.log10(mean) - 32.363, atol=2e-3)
