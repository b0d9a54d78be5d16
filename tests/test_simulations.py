"""Presets, options and lists of scale factors, for files that do not describe themselves."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galscale import GalscaleError
from galscale.readers.options import ReadOptions
from galscale.readers.presets import preset
from galscale.readers.scale_factors import read_scale_factors
from galscale.readers.simulations import Simulation, stated

TIMES = (0.125, 0.25, 0.5, 1.0)


def state(found=None, needs=(), **options):
    return stated(ReadOptions(**options), Path("trees"), needs, found)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("tng50-1", 3.0737e5),
        ("TNG100", 5.0557e6),
        ("L75n910TNG", 4.0446e7),
        ("TNG300_1_dark", 4.72716e7),
        ("L205n625TNG_DM", 3.02538e9),
        ("Illustris-1", 6.26e6 * 0.704),
        ("MILLENNIUM", 8.60657e8),
        ("mini-millennium", 8.60657e8),
    ],
)
def test_presets_have_the_published_particle_masses(name, published):
    assert state(simulation=name).particle_mass == pytest.approx(published, rel=1e-3)


def test_millennium_has_its_published_redshifts():
    redshift = 1 / np.array(preset("Millennium").scale_factors) - 1
    np.testing.assert_allclose(redshift[[0, 4, 21, 63]], [127, 19.9157, 4.88845, 0], 2e-5)


def test_presets_agree_with_real_files(reference_data):
    with h5py.File(reference_data / "tng/api_TNG50-1/cutout_27.hdf5") as file:
        header = dict(file["Header"].attrs)
    run = state(Simulation(name=header["SimulationName"]))
    assert (run.name, run.box_size) == ("TNG50-1", header["BoxSize"] / 1000)
    assert run.scale_factors[header["SnapshotNumber"]] == pytest.approx(header["Time"])
    redshift = np.load(reference_data / "illustris1/galaxies.npz")["redshift"]
    np.testing.assert_allclose(preset("Illustris-1").scale_factors[63:], 1 / (1 + redshift), 1e-6)
    table = read_scale_factors(reference_data / "tng/tng_snapshot_times.txt")
    np.testing.assert_allclose(table, run.scale_factors)


def test_every_missing_option_is_named_at_once():
    with pytest.raises(GalscaleError) as refusal:
        state(Simulation(hubble=0.7), ("hubble", "box_size", "scale_factors"))
    named = re.findall(r"--[a-z-]+", str(refusal.value))
    assert named == ["--box-size", "--scale-factors", "--simulation"]


def test_the_files_outrank_a_rounded_option():
    assert state(Simulation(hubble=0.6774), hubble=0.68, simulation="TNG50-2").hubble == 0.6774


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (None, {"simulation": "TNG100-1", "box_size": 110.7}, "110.7 according to the options"),
        (Simulation(hubble=0.704), {"simulation": "TNG100"}, "0.704 according to the files"),
        (Simulation(name="L35n2160TNG"), {"simulation": "TNG100"}, "is from TNG50-1"),
        (Simulation(gravity_only=True), {"simulation": "TNG100"}, "gravity-only according"),
        (Simulation(scale_factors=TIMES), {"simulation": "TNG100"}, "snapshot 0 has"),
        (None, {"simulation": "TNG200"}, "expected TNG50-1"),
        (None, {"box_size": 75000}, "Mpc/h"),
        (None, {"particle_mass": 0.086}, "Msun/h"),
        (None, {"hubble": 67.7}, "100 km/s/Mpc"),
        (None, {"hubble": 0.7, "omega_matter": 0.04, "omega_baryon": 0.3}, "omega_baryon"),
    ],
)
def test_contradictions_and_wrong_units_are_refused(found, options, message):
    with pytest.raises(GalscaleError, match=message):
        state(found, **options)


def listed(text, folder):
    (folder / "box.a_list").write_bytes(text.encode())
    return read_scale_factors(folder / "box.a_list")


@pytest.mark.parametrize(
    "text",
    [
        "0.125\n0.25\n0.5\n1",
        '\ufeffOutputs of run 2\r\n\r\n"0.125"\r\n.25 # early\r\n5D-1\r\n1.0;\r\n',
        "[0.125, 0.25, 0.5, 1.0]",
        "0,125\n0,25\n0,5\n1",
        "snap;a\n3;1\n2;0,5\n1;0,25\n0;0,125",
        "0,0.125,7\n1,0.25,3\n2,0.5,1\n3,1.0,0",
        "0.125 1\n0.25 1\n0.5 1\n1.0 1",
        "# Redshift\n7\n3\n1\n0",
        "z a\n7 0.125\n3 0.25\n1 0.5\n0 1",
    ],
)
def test_lists_are_read_as_people_save_them(text, tmp_path):
    assert listed(text, tmp_path) == TIMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7\n3\n1\n0", "word redshift"),
        ("0\n0.5\n1", "word redshift"),
        ("z\n0.1\n0.5\n1", "runs from 0.1 to 1"),
        ("1\n0.5\n0.25", "each larger"),
        ("16 0.25\n17 0.5\n18 1.0", "from 16 to 18"),
        ("0 0.25\n2 0.5\n3 1.0", "expected 0 to 2"),
        ("3\n0.25\n0.5\n1", "runs from 3"),
        ("0.12x5\n0.5\n1", "line 1"),
        ("nan\n0.5\n1", "line 1"),
        ("0.125\nn/a\n1", "line 2"),
        ("0.1 0.2\n0.3 0.4", "several columns"),
        ("", "no numbers"),
    ],
)
def test_doubtful_lists_are_refused(text, message, tmp_path):
    with pytest.raises(GalscaleError, match=message):
        listed(text, tmp_path)


@given(st.text("0129.,;e-z# \n", max_size=30))
def test_any_text_gives_scale_factors_or_a_refusal(tmp_path_factory, text):
    try:
        values = listed(text, tmp_path_factory.getbasetemp())
    except GalscaleError:
        return
    assert 0 < values[0] < values[-1] <= 2
    assert sorted(set(values)) == list(values)
