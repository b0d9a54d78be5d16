"""Stores that are whole or do not open, runs that resume, and the cluster."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.buckets import Buckets, as_records
from galscale.engine.output import Output
from galscale.engine.passes import Runner
from tests.helpers import Crash, assert_same, crash_at, ingested, loaded, plain_arrays


@given(
    st.lists(st.lists(st.integers(0, 9), max_size=20), min_size=1, max_size=4),
    st.sets(st.integers(0, 12)),
)
def test_buckets_return_exactly_the_records_of_their_keys(tmp_path_factory, parts, wanted):
    buckets = Buckets(tmp_path_factory.mktemp("b"), "test", range(len(parts)))
    for part, keys in enumerate(parts):
        records = as_records({"part": np.full(len(keys), part), "row": np.arange(len(keys))})
        buckets.write(part, np.array(keys, int), records)
    expected = [
        (p, r) for p, keys in enumerate(parts) for r, key in enumerate(keys) if key in wanted
    ]
    keys = np.array(sorted(wanted), int)
    assert sorted(buckets.gather(keys, buckets.dtype()).tolist()) == expected
    assert buckets.totals(13)[keys].sum() == len(expected)
    assert buckets.gather(keys, buckets.dtype(), limit=len(expected) - 1) is None


@given(st.lists(st.lists(st.integers(0, 40), max_size=30), min_size=1, max_size=7), st.data())
def test_merged_buckets_hold_the_same_records_in_fewer_places(tmp_path_factory, parts, data):
    buckets = Buckets(tmp_path_factory.mktemp("b"), "test", range(len(parts)))
    for part, keys in enumerate(parts):
        columns = {"key": np.array(keys, int), "part": np.full(len(keys), part)}
        buckets.write(part, columns["key"], as_records(columns))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("galscale.buckets._FAN_IN", 3)
        merged = buckets.merged(np.array([buckets.merge(part) for part in buckets.parts]))
    keys = np.array(list(data.draw(st.sets(st.integers(0, 45)))), int)
    found = [sorted(each.gather(keys, each.dtype()).tolist()) for each in (buckets, merged)]
    assert found[0] == found[1]
    assert (buckets.totals(41) == merged.totals(41)).all()
    low, high = merged.bounds.T
    assert all(((low <= key) & (key < high)).sum() == -(-len(parts) // 3) for key in keys)


def test_merging_changes_no_halo(tmp_path, monkeypatch, serial):
    arrays = plain_arrays(300, box_size=20.0)
    plain = ingested(arrays, tmp_path, "plain")
    monkeypatch.setattr("galscale.pipeline.halo_store._MOST_PARTS", {"halos": 2, "tracers": 0})
    monkeypatch.setattr("galscale.buckets._FAN_IN", 3)
    assert_same(plain, ingested(arrays, tmp_path, "merged", block_size=60))


def test_plain_xarray_opens_a_finished_store_with_its_provenance(synthetic_galaxies):
    galaxies = xr.open_zarr(synthetic_galaxies)
    assert set(galaxies.coords) >= {"halo_id", "time", "time_start", "band", "line"}
    assert galaxies.stellar_mass.attrs["units"] == "Msun"
    record = galaxies.attrs["galscale"]
    assert (record["format_version"], record["version"]) == (1, galscale.__version__)
    assert record["recipe"]["model_digest"] == galscale.load_model("starter").digest
    assert not (synthetic_galaxies / ".galscale").exists()


@pytest.mark.parametrize("command", ["synth", "paint"])
def test_an_unfinished_store_does_not_open_and_resumes(
    command, synthetic_halos, synthetic_galaxies, tmp_path, monkeypatch, serial
):
    path = tmp_path / "store.zarr"

    def run(seed=0, block_size=1000):
        if command == "synth":
            return galscale.synth(path, count=3000, seed=41 + seed, block_size=block_size)
        return galscale.paint(
            synthetic_halos, path, model="starter", seed=seed, block_size=block_size
        )

    with monkeypatch.context() as patch:
        crash_at(patch, 1000)
        with pytest.raises(Crash):
            run()
    with pytest.raises(zarr.errors.GroupNotFoundError):
        xr.open_zarr(path)
    with pytest.raises(GalscaleError, match="unfinished"):
        galscale.open(path)
    with pytest.raises(GalscaleError, match=r"seed was \d+ and is now"):
        run(seed=1)
    with pytest.raises(GalscaleError, match="block_size was 1000 and is now 500"):
        run(block_size=500)
    written = crash_at(monkeypatch, None)
    assert_same(
        loaded(synthetic_halos if command == "synth" else synthetic_galaxies), loaded(run())
    )
    assert set(written) == {1000, 2000}
    written.clear()
    run(block_size=500)
    assert not written


def test_an_interrupted_overwrite_resumes(tmp_path, monkeypatch, serial):
    options = {"overwrite": True, "block_size": 100, "model": "starter", "seed": 1}
    np.savez(source := tmp_path / "source.npz", **plain_arrays(300))
    galscale.run(source, tmp_path, model="starter")
    with monkeypatch.context() as patch:
        patch.setattr("galscale.engine.output.Output.finish", crash_in_galaxies)
        with pytest.raises(Crash):
            galscale.run(source, tmp_path, **options)
    written = crash_at(monkeypatch, None)
    assert loaded(galscale.run(source, tmp_path, **options)).attrs["seed"] == 1
    assert not written


def crash_in_galaxies(output, attrs, finish=Output.finish, **_):
    if output.kind == "galaxies":
        raise Crash
    finish(output, attrs)


def test_a_store_with_a_damaged_manifest_is_refused_and_can_be_replaced(tmp_path):
    before = ingested(plain_arrays(), tmp_path)
    os.truncate(tmp_path / "halos.zarr" / "halo_id" / "manifest.json", 50)
    with pytest.raises(GalscaleError, match=r"truncated.*--overwrite"):
        galscale.ingest(tmp_path / "halos.npz", tmp_path / "halos.zarr")
    assert_same(before, ingested(plain_arrays(), tmp_path, overwrite=True))


def test_a_changed_source_is_not_taken_for_the_finished_run(tmp_path):
    ingested(plain_arrays(), tmp_path)
    with pytest.raises(GalscaleError, match="source files have changed"):
        ingested(plain_arrays(seed=1), tmp_path)
    assert ingested(plain_arrays(30), tmp_path, overwrite=True).sizes["halo"] == 30


def test_overwrite_with_bad_input_keeps_the_earlier_store(tmp_path):
    before = ingested(plain_arrays(), tmp_path, min_mass=np.float32(1e11), block_size=np.int64(99))
    with pytest.raises(GalscaleError, match="more than once"):
        ingested(plain_arrays() | {"halo_id": np.zeros(40, int)}, tmp_path, overwrite=True)
    assert_same(before, loaded(tmp_path / "halos.zarr"))


def test_overwrite_removes_only_what_galscale_wrote(tmp_path):
    ingested(plain_arrays(box_size=30.0), tmp_path)
    store = tmp_path / "halos.zarr"
    own = [store / "notes.txt", store / "plots" / "a.png", store / "position" / "notes.txt"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert "position" not in ingested(plain_arrays(), tmp_path, overwrite=True)
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert not (store / "position_history").exists()


@pytest.mark.parametrize("occupant", ["file", "folder", "zarr", "halos", "selection"])
def test_other_things_are_never_overwritten(
    occupant, synthetic_halos, synthetic_galaxies, tmp_path
):
    path = tmp_path / "out"
    if occupant == "file":
        path.write_text("mine")
    elif occupant == "selection":
        galscale.open(synthetic_galaxies).isel(halo=slice(9)).to_zarr(path, consolidated=False)
    elif occupant == "zarr":
        xr.Dataset({"sfr": ("halo", [1.0])}).to_zarr(path, consolidated=False)
    else:
        shutil.copytree(synthetic_halos / ("flags" if occupant == "folder" else ""), path)
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    with pytest.raises(GalscaleError, match="Choose another output path"):
        galscale.paint(synthetic_halos, path, model="starter", overwrite=True)
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("damage", ["flipped", "truncated", "emptied", "deleted", "newer"])
def test_a_damaged_store_is_refused(damage, synthetic_halos, tmp_path):
    store = shutil.copytree(synthetic_halos, tmp_path / "halos.zarr")
    chunk = store / "temporal" / "c.0.0.0"
    content = bytearray(chunk.read_bytes())
    content[1000] ^= 1
    if damage == "deleted":
        chunk.unlink()
    elif damage == "newer":
        root = json.loads((store / "zarr.json").read_text())
        root["attributes"]["galscale"]["format_version"] = 99
        (store / "zarr.json").write_text(json.dumps(root))
    else:
        chunk.write_bytes(content[: {"flipped": None, "truncated": 5000, "emptied": 0}[damage]])
    with pytest.raises(GalscaleError, match="version 99" if damage == "newer" else "temporal"):
        galscale.paint(store, tmp_path / "galaxies.zarr", model="starter")


def test_the_local_cluster_is_on_loopback_and_paints_without_tensorflow(
    synthetic_halos, synthetic_galaxies, tmp_path
):
    environment = dict(os.environ)
    with Runner(workers=2) as runner:
        options = {"cluster": runner.cluster, "block_size": 700}
        halos = galscale.synth(tmp_path / "h", count=3000, seed=41, **options)
        galaxies = galscale.paint(halos, tmp_path / "g", model="starter", **options)
        client = runner.cluster.client(1)
        loaded_modules = client.run(eval, "list(__import__('sys').modules)").values()
        assert [("numba" in m, "tensorflow" in m) for m in loaded_modules] == [(True, False)] * 2
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        with pytest.raises(GalscaleError, match="appears more than once"):
            ingested(plain_arrays() | {"halo_id": np.arange(40) % 39}, tmp_path, **options)
    assert dict(os.environ) == environment
    assert_same(loaded(synthetic_halos), loaded(halos))
    assert_same(loaded(synthetic_galaxies), loaded(galaxies))


def test_the_current_client_or_an_address_is_used(synthetic_halos, synthetic_galaxies, tmp_path):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        for name in ("current", "address"):
            before = cluster.scheduler.n_tasks
            address = cluster.scheduler_address if name == "address" else None
            with Client(cluster, set_as_default=name == "current"):
                options = {"block_size": 1000, "cluster": address}
                galscale.paint(synthetic_halos, tmp_path / name, model="starter", **options)
            assert cluster.scheduler.n_tasks >= before + 6
    for name in ("current", "address"):
        assert_same(loaded(synthetic_galaxies), loaded(tmp_path / name))


@pytest.mark.slow
def test_a_killed_script_resumes_and_needs_no_main_guard(
    synthetic_halos, synthetic_galaxies, tmp_path
):
    path, script = tmp_path / "galaxies.zarr", tmp_path / "script.py"
    script.write_text(
        f"import galscale\ngalscale.paint({str(synthetic_halos)!r}, {str(path)!r}, "
        "model='starter', block_size=20, workers=2)"
    )
    with subprocess.Popen([sys.executable, script], start_new_session=True) as process:
        while process.poll() is None and not any(path.glob(".galscale/*/done/draw/*")):
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (path / "zarr.json").exists()
    subprocess.run([sys.executable, script], check=True, timeout=200)
    assert_same(loaded(synthetic_galaxies), loaded(path))


@pytest.mark.parametrize(
    ("seconds", "count", "long", "run_here"),
    [
        (0.5, 10, False, 10),
        (3, 2, False, 2),
        (1.5, 10, False, 2),
        (3, 10, False, 1),
        (0, 64, False, 0),
        (0, 2, True, 0),
    ],
)
def test_a_cluster_starts_only_for_work_that_is_worth_it(
    monkeypatch, seconds, count, long, run_here
):
    done = []

    def start(_):
        raise Crash

    monkeypatch.setattr("galscale.engine.cluster.affordable_workers", lambda: 2)
    monkeypatch.setattr("galscale.engine.cluster.Cluster._start", start)
    clock = SimpleNamespace(monotonic=lambda: seconds * len(done))
    monkeypatch.setattr("galscale.engine.passes.time", clock)
    with Runner(progress=False) as runner, suppress(Crash):
        list(runner.map("test", done.append, range(count), long))
    assert done == list(range(run_here))


def test_a_cluster_takes_over_the_rest_of_a_pass(monkeypatch):
    monkeypatch.setattr("galscale.engine.passes._WARM_UP", -1)
    monkeypatch.setattr("galscale.engine.passes._WORTH_A_CLUSTER", -1)
    monkeypatch.setattr("galscale.engine.cluster.affordable_workers", lambda: 2)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    threads = LocalCluster(n_workers=1, processes=False, **local)
    monkeypatch.setattr("galscale.engine.cluster.Cluster._start", lambda _: threads)
    with threads, Runner(progress=False) as runner:
        found = dict(runner.map("test", lambda key: (key, threading.get_ident()), range(5)))
    assert [found[key] == threading.get_ident() for key in range(5)] == [True] + [False] * 4
