"""`observe` on catalogues, lazy datasets and files of arrays."""

import re
import shutil

import dask
import h5py
import numpy as np
import pytest
import xarray as xr

import galscale
from galscale.cli import main
from galscale.errors import GalscaleError
from galscale.pipeline.observe.blocks import ObserveBlock
from tests.light_helpers import EDGES, histories

SURVEY = {"bands": "hsc_g,twomass_J", "lines": "hbeta", "wavelengths": "4000:7000:50"}
SURVEY |= {"redshift": 0.1, "redshift_space": "z"}
ADDED = ("magnitude", "line_luminosity", "spectrum", "stellar_mass", "redshift_space_position")


@pytest.fixture
def catalogue(synthetic_galaxies, tmp_path, serial):
    return shutil.copytree(synthetic_galaxies, tmp_path / "galaxies.zarr")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def no_computing():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("a lazy call computed"))


def test_the_command_adds_what_the_lazy_call_gives(catalogue, tmp_path, capsys):
    before = galscale.open(catalogue).load()
    depths = np.linspace(0, 2, before.sizes["halo"])
    np.save(tmp_path / "tau.npy", depths)
    command = ["observe", str(catalogue), "--name", "far", "--dust", str(tmp_path / "tau.npy")]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in SURVEY.items()]
    assert main([*command, "--block-size", "1000"]) == 0
    printed = capsys.readouterr().out
    assert "PopStar" in printed and "K-correction only" in printed

    after = xr.open_zarr(catalogue).load()
    xr.testing.assert_equal(after[list(before.variables)], before)
    expected = galscale.observe(before, name="far", dust=depths, **SURVEY)
    assert set(expected.variables) == set(after.variables)
    for name in (*ADDED, "dust_depth", "flags"):
        xr.testing.assert_identical(after[f"far_{name}"], expected[f"far_{name}"])
    assert after.far_spectrum.dims == ("halo", "far_wavelength")
    assert after.attrs["observations"]["far"].items() >= expected.observations["far"].items()

    assert main(command) == 0
    np.save(tmp_path / "tau.npy", depths[::-1])
    assert main(command) == 1
    assert "dust_depth was" in capsys.readouterr().err
    with pytest.raises(GalscaleError, match="would replace"):
        galscale.observe(catalogue, name="far", dust="far_dust_depth", overwrite=True)
    galscale.observe(catalogue, name="far", lines="none", dust="metallicity", overwrite=True)
    replaced = galscale.open(catalogue)
    assert not {"far_spectrum", "far_line"} & set(replaced.variables)
    np.testing.assert_array_equal(replaced.far_dust_depth, before.metallicity)


def test_an_interrupted_run_leaves_the_catalogue_whole_and_resumes(catalogue, monkeypatch):
    before, done, observe_block = galscale.open(catalogue).load(), [], ObserveBlock.__call__
    depths = np.linspace(0, 1, before.sizes["halo"])

    def interrupted(self, number):
        done.append(number)
        if len(done) == 3:
            raise KeyboardInterrupt
        return observe_block(self, number)

    monkeypatch.setattr(ObserveBlock, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        galscale.observe(catalogue, name="n", dust=depths, block_size=800)
    xr.testing.assert_identical(galscale.open(catalogue).load(), before)
    galscale.observe(catalogue, name="n", dust=depths)
    assert done == [0, 1, 2, 2, 3]
    expected = galscale.observe(before, dust=depths).magnitude
    np.testing.assert_array_equal(galscale.open(catalogue).n_magnitude, expected)


def test_dry_runs_and_refusals_write_nothing(catalogue, capsys):
    before, count = contents(catalogue), galscale.open(catalogue).sizes["halo"]
    galscale.observe(catalogue, name="n", wavelengths="3000:9000:0.1", dry_run=True)
    blocks = int(re.search(r"in (\d+) blocks", capsys.readouterr().out)[1])
    assert 50e6 < count / blocks * 60_001 * 4 < 140e6  # wide rows make short blocks
    for settings, message in [
        ({}, "Give --name"),
        ({"name": "n", "out": catalogue.with_name("x")}, "no --out"),
        ({"name": "a b"}, "--name is"),
        ({"name": "n", "dust": "sfr_history"}, "has shape"),
        ({"name": "n", "dust": np.arange(count) / 150, "block_size": 1000}, "row 1501 has"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.observe(catalogue, **settings)
    assert contents(catalogue) == before


def test_any_selection_stays_lazy(synthetic_galaxies):
    galaxies = galscale.open(synthetic_galaxies).chunk(halo=1000)
    galaxies["tau"] = (galaxies.sfr**0.3).clip(0, 3)
    expected = galscale.observe(galaxies.compute(), dust="tau", **SURVEY)
    for rows in (slice(None), slice(5, None, 7), [2000, 3, 4], 17, []):
        chosen = galaxies.isel(halo=rows)
        with no_computing():
            light = galscale.observe(chosen, dust=chosen.tau if rows != 17 else "tau", **SURVEY)
        for name in ADDED:
            assert light[name].chunks is not None
            np.testing.assert_array_equal(light[name], expected[name].isel(halo=rows))


def test_lazy_spectra_come_in_small_chunks(synthetic_galaxies):
    with no_computing():
        light = galscale.observe(galscale.open(synthetic_galaxies), wavelengths="3000:9000:0.1")
    assert max(light.spectrum.chunks[0]) * light.sizes["wavelength"] <= 2**23
    assert len(light.magnitude.chunks[0]) == 1


def test_earlier_light_goes_when_it_is_stale(synthetic_halos):
    smooth = galscale.predict(galscale.open(synthetic_halos).isel(halo=slice(50)), "starter-paper")
    light = galscale.observe(galscale.observe(smooth, spectra=True), name="n", spectra=True)
    assert "spectrum" not in galscale.observe(light)
    assert "n_spectrum" not in galscale.observe(light, name="n")
    corrected = galscale.correct(light, "starter-paper", stage="modified")
    assert not {"spectrum", "n_magnitude", "n_flags", "n_band"} & set(corrected.variables)
    assert not {"observation", "observations"} & set(corrected.attrs)


@pytest.mark.parametrize(("suffix", "name"), [("npz", "n"), ("h5", None), ("nc", None)])
def test_a_file_of_histories_becomes_a_catalogue(tmp_path, serial, suffix, name):
    arrays = histories(50) | {"tau": np.linspace(0, 1, 50), "hubble": 0.7, "omega_matter": 0.3}
    arrays["metallicity_history"][arrays["sfr_history"] == 0] = np.nan
    ids = 50000000000673577 + np.arange(50) if name else np.arange(50)
    arrays |= {"halo_id": ids} if name else {}
    file = tmp_path / f"histories.{suffix}"
    if suffix == "npz":
        np.savez(file, **arrays)
    elif suffix == "h5":
        with h5py.File(file, "w") as opened:
            opened.update(arrays)
    else:
        dims = {0: (), 1: ("halo",), 2: ("halo", "time")}
        variables = {n: (dims[np.ndim(a)], a) for n, a in arrays.items()}
        xr.Dataset(variables | {"time_edges": ("edge", EDGES)}).to_netcdf(file)
    command = ["observe", str(file), "--dust", "tau", "--redshift", "0.2", "--block-size", "20"]
    command += ["--name", name] if name else []
    assert main(command) == 1
    command += ["--out", str(tmp_path / "out.zarr")]
    assert main([*command, "--dry-run"]) == 0 and not (tmp_path / "out.zarr").exists()
    assert main(command) == main(command) == 0

    found = galscale.open(tmp_path / "out.zarr").load()
    expected = galscale.observe(arrays, dust="tau", redshift=0.2).magnitude
    np.testing.assert_array_equal(found["n_magnitude" if name else "magnitude"], expected)
    np.testing.assert_array_equal(found.halo_id, ids)
    assert np.isfinite(found.metallicity).all()
    galscale.observe(tmp_path / "out.zarr", name="more", dust=arrays["tau"], redshift=0.2)
    np.testing.assert_array_equal(galscale.open(tmp_path / "out.zarr").more_magnitude, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time_edges": EDGES[1:]}, r"sfr_history of shape \(4, 7\); expected \(4, 6\)"),
        ({"time_edges": EDGES[::-1]}, "later than the one before"),
        ({"metallicity_history": None}, "lacks metallicity_history"),
        ({"metallicity_history": np.ones((4, 7))}, "mass fraction"),
        ({"metallicity_history": np.full((4, 7), -2.0)}, "mass fraction"),
        ({"halo_id": np.ones(4)}, "save integers"),
        ({"hubble": np.ones(2)}, "expected one"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, serial, change, message):
    arrays = {n: a for n, a in (histories(4) | change).items() if a is not None}
    np.savez(tmp_path / "histories.npz", **arrays)
    with pytest.raises(GalscaleError, match=message):
        galscale.observe(arrays)
    with pytest.raises(GalscaleError, match=message):
        galscale.observe(tmp_path / "histories.npz", out=tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


def test_each_observation_opens_in_its_own_blocks_and_is_repaired_alone(catalogue):
    def run(name, **options):
        galscale.observe(catalogue, name=name, bands="galex_NUV", **options)

    run("a", block_size=700)
    run("b")
    before = galscale.open(catalogue)
    assert (before.a_magnitude.chunks[0][0], before.b_magnitude.chunks[0][0]) == (700, 3000)
    before = before.load()
    for file in ("a_magnitude/c.2.0", "b_magnitude/c.0.0"):
        (catalogue / file).unlink()
    with pytest.raises(GalscaleError, match=r"(?s)observe --name a.*observe --name b"):
        galscale.verify(catalogue)
    run("a")
    run("b")
    xr.testing.assert_identical(galscale.open(catalogue).load(), before)
