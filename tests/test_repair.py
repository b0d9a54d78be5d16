"""verify, repair, the lock, and resuming over damaged work."""

import errno
import fcntl
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import zarr

import galscale
from galscale import GalscaleError
from galscale.engine.arrays import BlockWriter
from galscale.engine.lock import Lock
from galscale.engine.publishing import remove_addition
from galscale.engine.store import Store
from galscale.pipeline.paint_passes import PredictBlock
from tests.helpers import Crash, contents, crash_at, damage

pytestmark = pytest.mark.usefixtures("serial")
PAINT = {"model": "starter-paper", "min_mass": 8e10, "block_size": 500}


@pytest.fixture(scope="module")
def whole(synthetic_halos, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("galscale.engine.cluster.Cluster.client", lambda *_: None)
        return galscale.paint(synthetic_halos, tmp_path_factory.mktemp("whole") / "g", **PAINT)


@pytest.fixture
def store(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "g")


def written_times(store):
    return {file: file.stat().st_mtime_ns for file in store.glob("*/c.*")}


@pytest.mark.parametrize(
    ("file", "fault"),
    [
        ("sfr_history/c.1.0", "missing"),
        ("halo_id/c.0", "truncated"),
        ("magnitude/c.3.0", "corrupt"),
        ("modified_mean/c.0.0.0.0", "corrupt"),
        ("band/c.0", "missing"),
        ("age/zarr.json", "corrupt"),
        ("zarr.json", "missing"),
        ("zarr.json", "truncated"),
        ("zarr.json", "corrupt"),
    ],
)
def test_verify_names_the_damage_and_a_second_run_repairs_just_that(
    file, fault, synthetic_halos, whole, store, monkeypatch
):
    galscale.verify(store)
    damage(store / file, fault)
    named = "corrupt" if (file, fault) == ("zarr.json", "truncated") else fault
    with pytest.raises(GalscaleError, match=f" {file} is {named}\n"):
        galscale.verify(store)
    before, predicted, predict = written_times(store), [], PredictBlock.__call__
    monkeypatch.setattr(PredictBlock, "__call__", lambda s, n: predicted.append(n) or predict(s, n))
    galscale.paint(synthetic_halos, store, **PAINT | {"block_size": None})
    assert contents(store, exact=True) == contents(whole, exact=True)
    rewritten = {name for name, time in written_times(store).items() if before.get(name) != time}
    assert rewritten == ({store / file} if "/c." in file else set())
    assert len(predicted) <= 3


def test_a_sound_chunk_in_the_wrong_place_is_corrupt(store):
    shutil.copy(store / "age/c.0", store / "age/c.1")
    with pytest.raises(GalscaleError, match=r"age/c\.1 is corrupt"):
        galscale.verify(store)


def test_a_whole_array_of_a_halo_store_is_repaired_and_its_catalogue_stays_valid(
    synthetic_halos, store, tmp_path
):
    halos = shutil.copytree(synthetic_halos, tmp_path / "h")
    shutil.rmtree(halos / "temporal")
    with pytest.raises(GalscaleError, match=r"temporal/c.0.0.0 is missing.*repairs"):
        galscale.open(halos)
    galscale.synth(halos, count=3000, seed=41)
    assert contents(halos, exact=True) == contents(synthetic_halos, exact=True)
    before = written_times(store)
    galscale.paint(halos, store, **PAINT)
    assert written_times(store) == before


def test_a_store_does_not_open_during_a_repair_which_resumes(
    synthetic_halos, whole, store, monkeypatch
):
    for block in (0, 2):
        damage(store / f"age/c.{block}", "corrupt")
    with monkeypatch.context() as patch:
        crash_at(patch, 0)
        with pytest.raises(Crash):
            galscale.paint(synthetic_halos, store, **PAINT)
    with pytest.raises(zarr.errors.GroupNotFoundError):
        xr.open_zarr(store)
    with pytest.raises(GalscaleError, match="seed was 0"):
        galscale.paint(synthetic_halos, store, **PAINT, seed=1)
    galscale.paint(synthetic_halos, store, **PAINT)
    assert contents(store, exact=True) == contents(whole, exact=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("listed", [True, False])
def test_a_repair_keeps_what_the_user_added(listed, synthetic_halos, store):
    rows = galscale.open(store).sizes["halo"]
    xr.Dataset({"mine": ("halo", np.arange(rows))}).to_zarr(store, mode="a", consolidated=listed)
    zarr.open_group(store).attrs["note"] = "mine"
    galscale.verify(store)
    with pytest.raises(GalscaleError, match="galscale did not write: mine"):
        galscale.paint(synthetic_halos, store, **PAINT, seed=3, overwrite=True)
    assert galscale.open(store).attrs["seed"] == 0 and "halo_id" in galscale.open(store).coords
    damage(store / "age/c.1", "missing")
    galaxies = galscale.open(galscale.paint(synthetic_halos, store, **PAINT))
    assert (galaxies.attrs["note"], int(galaxies.mine[-1])) == ("mine", rows - 1)
    assert "halo_id" in galaxies.coords
    galscale.verify(store)


@pytest.mark.parametrize("fault", ["missing", "truncated", "corrupt"])
@pytest.mark.parametrize(
    "pattern",
    ["age/c.0", ".galscale/*/scratch/galaxies.4.npz", ".galscale/*/done/predict/1"],
)
def test_resuming_redoes_work_that_was_damaged_meanwhile(
    pattern, fault, synthetic_halos, whole, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        crash_at(patch, 500)
        with pytest.raises(Crash):
            galscale.paint(synthetic_halos, tmp_path, **PAINT)
    (file,) = tmp_path.glob(pattern)
    damage(file, fault)
    galscale.paint(synthetic_halos, tmp_path, **PAINT | {"block_size": None})
    assert contents(tmp_path) == contents(whole)


def test_a_run_whose_state_a_crash_emptied_starts_afresh(
    synthetic_halos, whole, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        crash_at(patch, 500)
        with pytest.raises(Crash):
            galscale.paint(synthetic_halos, tmp_path, **PAINT)
    (tmp_path / ".galscale" / "state-.json").write_text("")
    galscale.paint(synthetic_halos, tmp_path, **PAINT)
    assert contents(tmp_path) == contents(whole)


def test_a_damaged_input_costs_none_of_the_work_done(whole, tmp_path, monkeypatch):
    halos = galscale.synth(tmp_path / "h", count=3000, seed=41, block_size=500)
    damage(halos / "temporal/c.4.0.0", "corrupt")
    with pytest.raises(GalscaleError, match="temporal is damaged"):
        galscale.paint(halos, tmp_path / "g", **PAINT)
    assert galscale.info(tmp_path / "g")["progress"]["passes"] == {"predict": "4 of 6 blocks"}
    galscale.synth(halos, count=3000, seed=41)
    galscale.verify(galscale.paint(halos, tmp_path / "g", **PAINT))


def test_a_generative_catalogue_resumes_and_is_repaired(synthetic_halos, tmp_path, monkeypatch):
    settings, store = PAINT | {"model": "starter", "draws": 6}, tmp_path / "g"
    whole = galscale.paint(synthetic_halos, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch:
        crash_at(patch, 500)
        with pytest.raises(Crash):
            galscale.paint(synthetic_halos, store, **settings)
    assert contents(galscale.paint(synthetic_halos, store, **settings)) == contents(whole)
    damage(store / "age_percentiles/c.2.0", "corrupt")
    assert contents(galscale.paint(synthetic_halos, store, **settings)) == contents(whole)


@pytest.mark.parametrize("model", ["starter", "starter-paper"])
def test_a_repair_that_cannot_read_its_input_leaves_the_catalogue_open(
    model, synthetic_halos, tmp_path
):
    settings = PAINT | {"model": model}
    store = galscale.paint(synthetic_halos, tmp_path / "g", **settings)
    halos = shutil.copytree(synthetic_halos, tmp_path / "h")
    damage(halos / "static/c.0.0", "corrupt")
    damage(store / "age/c.1", "corrupt")
    with pytest.raises(GalscaleError, match="static is damaged"):
        galscale.paint(halos, store, **settings)
    assert (galscale.open(store).stellar_mass > 0).all()


def test_an_input_that_is_replaced_meanwhile_is_noticed(tmp_path):
    store = Store.open(galscale.synth(tmp_path, count=20))
    store.check_unchanged()
    galscale.synth(tmp_path, count=20, seed=1, overwrite=True)
    with pytest.raises(GalscaleError, match="was replaced"):
        store.check_unchanged()


def test_a_selections_packed_arrays_and_observations_are_kept(store, tmp_path):
    galscale.observe(store, name="uv", bands="galex_NUV")
    with pytest.raises(GalscaleError, match="the store has uv"):
        galscale.observe(store, name="UV")
    part = galscale.open(store).isel(halo=slice(3)).assign(tau=("halo", [0.3, np.nan, 1.2]))
    packing = {"tau": {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -999}}
    part.to_zarr(path := tmp_path / "part", consolidated=False, encoding=packing)
    np.testing.assert_allclose(Store.open(path).read(["tau"])["tau"], part.tau)
    galscale.observe(path, name="ir", bands="twomass_J")
    assert galscale.open(path).attrs["observations"].keys() == {"uv", "ir"}
    remove_addition(path, "ir")
    xr.testing.assert_allclose(galscale.open(path), part)
    assert galscale.open(path).attrs["observations"].keys() == {"uv"}


def test_a_full_disk_is_named_and_the_run_goes_on(synthetic_halos, whole, tmp_path, monkeypatch):
    def write(writer, rows, columns, write=BlockWriter.write):
        if rows.start == 1000:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(writer, rows, columns)

    with monkeypatch.context() as patch:
        patch.setattr(BlockWriter, "write", write)
        with pytest.raises(GalscaleError, match=r"disk or quota .* is full"):
            galscale.paint(synthetic_halos, tmp_path, **PAINT)
    written = crash_at(monkeypatch, None)
    galscale.paint(synthetic_halos, tmp_path, **PAINT)
    assert min(written) == 1000
    assert contents(tmp_path) == contents(whole)


def test_a_live_run_locks_its_output_and_a_dead_one_does_not(synthetic_halos, whole, tmp_path):
    code = "import sys, pathlib, galscale.engine.lock as l\n"
    code += "with l.Lock(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(GalscaleError, match=f"another run .process {other.pid} on"):
            galscale.paint(synthetic_halos, tmp_path, **PAINT, overwrite=True)
        assert str(other.pid) in galscale.info(tmp_path)["being_written_by"]
        other.kill()
    galscale.paint(synthetic_halos, tmp_path, **PAINT)
    assert contents(tmp_path) == contents(whole)


def test_where_locks_do_not_work_the_later_run_shuts_the_earlier_out(
    synthetic_halos, whole, tmp_path, monkeypatch
):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def overtaken(writer, rows, columns, write=BlockWriter.write):
        if rows.start == 500:
            monkeypatch.setattr(BlockWriter, "write", write)
            galscale.paint(synthetic_halos, tmp_path, **PAINT, overwrite=True)
        write(writer, rows, columns)

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(BlockWriter, "write", overtaken)
    with pytest.raises(GalscaleError, match="Another run has taken"):
        galscale.paint(synthetic_halos, tmp_path, **PAINT, seed=5)
    assert contents(tmp_path) == contents(whole)


def test_a_lock_holds_within_one_process_and_leaves_nothing(tmp_path):
    with Lock(tmp_path / "out"), pytest.raises(GalscaleError, match="another run"):
        Lock(tmp_path / "out").__enter__()
    assert not any(tmp_path.iterdir())
