"""Replacing, repairing and removing an observation loses nothing else."""

import shutil

import numpy as np
import pytest
import xarray as xr

import galscale
from galscale.cli import main
from galscale.errors import GalscaleError
from galscale.pipeline.observe import observation
from tests.light_helpers import histories

pytestmark = pytest.mark.usefixtures("serial")


@pytest.fixture
def file(tmp_path):
    np.savez(tmp_path / "histories.npz", **histories(9))
    return tmp_path / "histories.npz"


@pytest.fixture
def out(file):
    return galscale.observe(file, out=file.with_name("out.zarr"), name="a", block_size=5)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def names(path):
    return sorted(galscale.open(path).attrs.get("observations", ()))


def test_a_name_is_replaced_alone_until_the_file_changes(file, out, capsys):
    before = contents(out)
    galscale.observe(file, out=out, name="b", dry_run=True)
    assert "light for 9 galaxies" in capsys.readouterr().out and contents(out) == before
    galscale.observe(file, out=out, name="b")
    file.write_bytes(file.read_bytes())
    galscale.observe(file, out=out, name="b", dust=0.3, overwrite=True)
    assert names(out) == ["a", "b"] and "0.3" in galscale.open(out).b_magnitude.dust
    np.savez(file, **histories(4))
    for dry_run in (True, False):
        with pytest.raises(GalscaleError, match="galaxy files have changed"):
            galscale.observe(file, out=out, name="b", dry_run=dry_run)
    galscale.observe(file, out=out, name="b", overwrite=True)
    assert names(out) == ["b"] and galscale.open(out).sizes["halo"] == 4


def test_a_name_can_join_a_store_that_has_its_own_light(file, tmp_path):
    out = galscale.observe(file, out=tmp_path / "out.zarr")
    found = galscale.open(galscale.observe(file, out=out, name="a", overwrite=True))
    np.testing.assert_array_equal(found.a_magnitude, found.magnitude)


def test_bad_input_replaces_nothing(file, out, tmp_path):
    before, depths = contents(out), np.append(np.ones(8), np.nan)
    with pytest.raises(GalscaleError, match="row 8 has"):
        galscale.observe(out, name="a", dust=depths, overwrite=True)
    np.savez(file, **histories(9), changed=1)
    with pytest.raises(GalscaleError, match="row 8 has"):
        galscale.observe(file, out=out, name="a", dust=depths, overwrite=True)
    arrays = histories(9)
    arrays["sfr_history"][8, 3] = np.nan
    np.savez(file, **arrays)
    for settings in (
        {"out": out},
        {"out": out, "name": "a"},
        {"out": tmp_path / "new", "name": "a"},
    ):
        with pytest.raises(GalscaleError, match="row 8, bin 3"):
            galscale.observe(file, overwrite=True, **settings)
    assert contents(out) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("from_file", [False, True])
def test_galaxies_that_are_replaced_meanwhile_get_no_light(file, out, monkeypatch, from_file):
    load_library = observation.load_library

    def replace_first(*arguments):
        monkeypatch.undo()
        np.savez(file.with_name("other.npz"), **histories(4))
        galscale.observe(file.with_name("other.npz"), out=out, overwrite=True)
        return load_library(*arguments)

    monkeypatch.setattr(observation, "load_library", replace_first)
    with pytest.raises(GalscaleError, match=r"was replaced|files have changed"):
        galscale.observe(file if from_file else out, out=out if from_file else None, name="b")
    assert names(out) == []
    galscale.verify(out)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_copy_is_repaired_from_copied_depths(out, tmp_path):
    depths = np.linspace(0, 2, 9)
    np.save(tmp_path / "tau.npy", depths)
    packing = {"tau": {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1, "chunks": (5,)}}
    xr.Dataset({"tau": ("halo", depths)}).to_zarr(out, mode="a", encoding=packing)
    settings = {"name": "d", "dust": "tau", "birth_cloud_dust": tmp_path / "tau.npy"}
    galscale.observe(out, **settings)
    copy = shutil.copytree(out, tmp_path / "copy.zarr", copy_function=shutil.copyfile)
    np.save(tmp_path / "tau.npy", depths)
    (copy / "d_dust_depth/c.1").unlink()
    galscale.observe(copy, **settings)
    np.testing.assert_array_equal(galscale.open(copy).d_dust_depth, depths)


def test_an_observation_is_removed(file, out, capsys):
    before = contents(out)
    command = ["observe", str(out), "--name", "b", "--spectra"]
    assert main(command) == main([*command, "--remove", "--dry-run"]) == 0
    assert "b_spectrum" in capsys.readouterr().out and names(out) == ["a", "b"]
    assert main([*command, "--remove"]) == 0
    assert contents(out) == before
    for wrong in (
        command,
        [*command, "--dry-run"],
        command[:2],
        ["observe", str(file), *command[2:]],
    ):
        assert main([*wrong, "--remove"]) == 1
    assert "has no observation named 'b'; it has a" in capsys.readouterr().err
    galscale.observe(file, out=out, name="a", remove=True)
    assert names(out) == []
