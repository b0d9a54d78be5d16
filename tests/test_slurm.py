"""Runs through a real SLURM, which `make test-slurm` starts."""

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import galscale
from galscale.engine.cluster import Cluster
from galscale.engine.passes import Runner
from galscale.errors import Interrupted
from tests.helpers import assert_same, loaded
from tests.test_cluster import AS_IN_A_TERMINAL, assert_strangers_are_turned_away, wait_for

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(
        "GALSCALE_TEST_SLURM" not in os.environ,  # never the machine's own queue
        reason="needs a private SLURM, which `make test-slurm` starts",
    ),
]

DEPLOY = Path(__file__).parents[1] / "deploy"
SHORT_LIVED = (
    "worker_extra_args: --lifetime 4s --lifetime-stagger 0s",
    "scheduler_options: {allowed_failures: 0}",  # the first death that counts ends the run
)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def jobs(states="pending,running,suspended"):
    return output("squeue", "--noheader", f"--states={states}", "--format=%i").split()


def workers():
    commands = psutil.process_iter(["cmdline"])
    return [each for each in commands if "distributed.cli.dask_worker" in str(each.info)]


def cluster_file(*lines, cores=1):
    Path("slurm.yaml").write_text("\n".join([f"cores: {cores}", "memory: 4GB", *lines]))
    return "slurm.yaml"


def watch(cluster, until):
    return wait_for(lambda: cluster.watch() or until())


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    wait_for(lambda: not jobs() and not workers(), 30)
    wait_for(lambda: not list(tmp_path.rglob(".galscale-cluster-*")), 10)


def test_a_cancelled_job_is_replaced_and_the_catalogue_is_the_local_one(
    synthetic_halos, synthetic_galaxies
):
    def cancel_one(scheduler):
        wait_for(lambda: scheduler.n_tasks >= 4)
        cancelled, other = jobs()
        output("scontrol", "suspend", other)  # it has blocks, so the run cannot end meanwhile
        try:
            output("scancel", cancelled)
            names = (f"{cancelled}-0", f"{other}-0")
            [replacement] = wait_for(lambda: set(scheduler.aliases) - set(names))
            assert not Path("galaxies.zarr/zarr.json").exists()
            assert set(jobs()) == {other, replacement.split("-")[0]}
        finally:
            output("scontrol", "resume", other)
        return replacement

    with Cluster(None, cluster_file("jobs: 2")) as cluster, ThreadPoolExecutor() as pool:
        client = cluster.client(1)
        client.wait_for_workers(2, timeout=90)
        cancelling = pool.submit(cancel_one, client.cluster.scheduler)
        options = {"model": "starter", "block_size": 75, "cluster": cluster}
        galaxies = galscale.paint(synthetic_halos, "galaxies.zarr", **options)
        done = client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
        assert dict(done.values())[cancelling.result()] > 0
    assert jobs() == []
    assert_same(loaded(synthetic_galaxies), loaded(galaxies))


def test_the_cluster_is_private_and_text_stays_text(tmp_path):
    name, shared = 'a "b" #c \\ $(touch d)', tmp_path / "it's 100%j; shared"
    lines = (f"job_name: '{name}'", f'shared_temp_directory: "{shared}"', "walltime: 12:00:00")
    with Cluster(2, cluster_file(*lines, "local_directory: a b;c", cores=2)) as cluster:
        client = cluster.client(1)
        client.wait_for_workers(2, timeout=90)
        assert output("squeue", "--noheader", "--format=%j|%l|%C") == f"{name}|12:00:00|2\n"
        assert list(client.nthreads().values()) == [1, 1]
        assert_strangers_are_turned_away(client)

        [folder] = shared.iterdir()
        assert folder.stat().st_mode & 0o777 == 0o700
        assert (folder / "key.pem").stat().st_mode & 0o777 == 0o600
        [log] = folder.glob("*.log")
        assert "Warning" not in log.read_text()
        listening = re.findall(r"(\S+):(\d+) +\S+ +users:\(\(\"py", output("ss", "-ltnp"))
        assert len(listening) >= 8
        open_ports = {port for host, port in listening if host != "127.0.0.1"}
        assert open_ports <= {address.split(":")[-1] for address in client.nthreads()}  # TLS

        def settings():
            import dask.config

            profile = dask.config.get("distributed.worker.profile.enabled")
            return profile, os.environ["MALLOC_TRIM_THRESHOLD_"], os.environ["OMP_NUM_THREADS"]

        assert set(client.run(settings).values()) == {(False, str(2**27), "1")}
    assert {path.name for path in tmp_path.iterdir()} == {"slurm.yaml", shared.name, "a b;c"}


def test_workers_that_retire_are_replaced_and_are_not_held_against_their_blocks():
    def task(key):
        time.sleep(0.4)
        return key, os.environ["SLURM_JOB_ID"]

    with Runner(cluster=cluster_file(*SHORT_LIVED), progress=False) as runner:
        results = dict(runner.map("wait", task, range(14)))
    assert set(results) == set(range(14))
    assert len(set(results.values())) > 1


def test_queued_jobs_are_waited_for_with_their_reason(monkeypatch, caplog):
    monkeypatch.setattr("galscale.engine.cluster.PATIENCE", 2)
    with Cluster(None, cluster_file("jobs: 2", "queue: closed")) as cluster:
        cluster.client(1)
        watch(cluster, lambda: "2 PENDING (PartitionDown)" in caplog.text)
        assert "no workers" in caplog.text
        assert len(jobs()) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("queue: nowhere", "refused a job.*invalid partition"),
        ("python: /missing/python", "in a row.*/missing/python: No such file.*Set python"),
        ("worker_extra_args: --interface ib9", "in a row.*ib9.*Set interface"),
    ],
)
def test_jobs_that_cannot_work_end_the_run_and_say_why(line, message):
    with Cluster(None, cluster_file(line, "jobs: 3")) as cluster:
        cluster.client(1)
        with pytest.raises(Interrupted, match=re.compile(message, re.DOTALL)):
            watch(cluster, lambda: False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_jobs_and_key_go_with_the_driver(synthetic_halos, number):
    # The third job finds no room, and stays in the queue.
    file = cluster_file("jobs: 3", "job_cpu: 4", "log_directory: logs")
    command = ["paint", synthetic_halos, "out.zarr", "--model", "starter", "--block-size", "10"]
    with subprocess.Popen(
        [sys.executable, "-m", "galscale", *command, "--cluster", file],
        stderr=subprocess.PIPE,
        text=True,
        **AS_IN_A_TERMINAL,
    ) as driver:
        wait_for(lambda: any("Registered" in log.read_text() for log in Path().glob("logs/*")))
        assert len(jobs("pending")) == 1
        os.killpg(driver.pid, number)
        errors = driver.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    assert driver.returncode == (130 if number == signal.SIGINT else -number)


def test_the_allocation_recipe_uses_both_nodes(synthetic_halos, synthetic_galaxies, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    before = set(jobs("all"))
    command = ["paint", synthetic_halos, "out.zarr", "--model", "starter", "--block-size", "500"]
    output("sbatch", "--ntasks-per-node=1", DEPLOY / "allocation.sbatch", *command)
    wait_for(lambda: len(workers()) == 2)
    assert {each.environ()["SLURMD_NODENAME"] for each in workers()} == {"node1", "node2"}
    assert all("--tls-key" in each.cmdline() for each in workers())
    wait_for(lambda: not jobs())
    assert set(jobs("all")) - before == set(jobs("completed")) - before
    assert len(set(jobs("all")) - before) == 1
    assert_same(loaded(synthetic_galaxies), loaded("out.zarr"))


def test_the_notebook_recipe_works_with_the_cluster_file(synthetic_galaxies):
    text = (DEPLOY / "slurm.yaml").read_text()
    Path("small.yaml").write_text(re.sub(r"(?m)^(jobs|cores): \d+", r"\1: 1", text))
    printed = output(sys.executable, DEPLOY / "attach.py", "small.yaml", synthetic_galaxies)
    assert f"{float(loaded(synthetic_galaxies).stellar_mass.sum()):.4g} Msun" in printed


def test_a_task_that_outlasts_every_worker_ends_the_run(caplog):
    runner = Runner(cluster=cluster_file(*SHORT_LIVED), progress=False)
    with runner, pytest.raises(Interrupted):
        list(runner.map("wait", time.sleep, [60]))
    assert "Raise walltime" in caplog.text
