"""Cluster files, job scripts, the care of jobs, and the local cluster. SLURM is imitated here."""

import asyncio
import importlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import dask.config
import psutil
import pytest
import yaml
from distributed import Security, default_client
from hypothesis import given
from hypothesis import strategies as st

from galscale.engine.cluster import Cluster, cluster
from galscale.engine.cluster import jobs as cluster_jobs
from galscale.engine.cluster.file import ClusterFile, walltime_seconds
from galscale.engine.cluster.local import PRELOAD
from galscale.engine.cluster.script import lifetime
from galscale.engine.cluster.slurm import preview
from galscale.errors import GalscaleError, Interrupted

# A shell's background jobs, such as this one may be, ignore Ctrl-C and pass that on.
AS_IN_A_TERMINAL = {
    "start_new_session": True,
    "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
}
SIZE = "cores: 4\nmemory: 8GB\n"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def assert_strangers_are_turned_away(client):
    """Neither the scheduler nor a worker talks without the key, and their HTTP ports are bare."""
    from distributed.comm import connect

    async def ask(address, security):
        comm = await connect(address, timeout=0.3, **security.get_connection_args("client"))
        await comm.write({"op": "identity"})
        answer = await comm.read()
        await comm.close()
        return answer["type"]

    stranger = Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file  # it trusts the cluster, but not vice versa
    info = client.scheduler_info()
    address, worker = next(iter(info["workers"].items()))
    for target, server in ((client.scheduler.address, info), (address, worker)):
        for wrong in ((target, stranger), (target.replace("tls:", "tcp:"), Security())):
            with pytest.raises(OSError):
                client.sync(ask, *wrong)
        page = f"http://127.0.0.1:{server['services']['dashboard']}/health"
        with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page)
        refusal.value.close()
    assert client.sync(ask, client.scheduler.address, client.security) == info["type"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, encoding="utf-8"):
        (path := tmp_path / "cluster.yaml").write_bytes(text.encode(encoding))
        return path

    return write


def test_a_file_describes_its_cluster_and_leaves_nothing(write, tmp_path):
    text = "jobs: 3\nwalltime: 12:00:00\naccount: 0123\nqueue: no\nlog_directory: logs"
    described = Cluster(None, write(SIZE + text))
    assert (described.cores(), described.worker_memory()) == (12, 2e9)
    script = described.job_script()
    assert {"#SBATCH -t 12:00:00", "#SBATCH -A 0123", "#SBATCH -p no"} < set(script.splitlines())
    assert all(part in script for part in ("--nthreads 1", "--nworkers 4", "--tls-key", "tls://"))
    assert [path.name for path in tmp_path.iterdir()] == ["cluster.yaml"]


@pytest.mark.parametrize(
    ("text", "workers", "cores"),
    [("", None, 4), ("jobs: 9", 8, 8), ("", 5, 8), ("n_workers: 12", None, 12)],
)
def test_workers_are_rounded_up_to_whole_jobs(write, text, workers, cores):
    assert Cluster(workers, write(SIZE + text)).cores() == cores


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SIZE + "job_name: a\njob_script_prologue: |\n  b\n  c\n", "utf-16"),
        (f"---\n{SIZE}\nJob-Name: a\nenv_extra: [b, c]\n".replace("\n", "\r\n"), "utf-8-sig"),
        (
            "jobqueue:\n  pbs: {cores: 1}\n  slurm:\n    name: a\n    cores: '4'\n    queue: null\n"
            "    memory: 8 GB\n    job-script-prologue: [b, c]\n    scheduler-options: {}",
            "utf-8",
        ),
    ],
)
def test_other_spellings_give_the_same_script(write, text, encoding):
    expected = Cluster(None, write(SIZE + "job_name: a\njob_script_prologue: [b, c]")).job_script()
    assert Cluster(None, write(text, encoding)).job_script() == expected


def test_dasks_own_configuration_gives_the_defaults(write):
    site = {"account": "site", "queue": "site", "log-directory": "logs", "job-extra": ["--qos=a"]}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        script = Cluster(None, write(SIZE + "queue: mine")).job_script()
    assert all(part in script for part in ("-A site", "-p mine", "/logs/galscale-", "--qos=a"))
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no keys"),
        ("cores: [", "not valid YAML.*line 1"),
        ("- " * 2000, "not valid YAML"),
        ("#" * 2**21, "2,097,152 bytes"),
        ("cores: 4", "no memory"),
        ("cores: 4\nmemory: 16", "memory is '16'.*8GB"),
        ("cores: 4\nmemory: plenty", "memory is 'plenty'"),
        ("cores: 2.5", r"cores \(line 1\) is '2.5'; expected a whole number"),
        ("jobqueue: {pbs: {cores: 1}}", "has pbs; expected slurm"),
        (SIZE + "waltime: 5", "'waltime' is unknown; expected walltime"),
        (SIZE + "cores: 2", "line 3 sets cores a second time"),
        (SIZE + "walltime: 2h", "walltime is '2h'"),
        (SIZE + "processes: 5", "at most cores"),
        (SIZE + "jobs: 0", "above 0"),
        (SIZE + "jobs: 20000", "10,000 at most"),
        (SIZE + "jobs: 2\nn_workers: 2", "one of them"),
        (SIZE + 'job_name: "a\\nb"', "one line of text"),
        (SIZE + 'queue: "a\\rb"', "one line of text"),
        (SIZE + 'job_extra_directives: ["--qos=a\\nb"]', "'b'; expected an option"),
        (SIZE + "job_extra_directives: [--time=5]", "Use the key walltime"),
        (SIZE + "job_script_prologue:\n- echo a: b", "quote those"),
        (SIZE + "protocol: tcp://", "security decides"),
        (SIZE + "death_timeout: soon", "expected seconds"),
        (SIZE + "interface: ib9", "'ib9'; this machine has"),
        (SIZE + "scheduler_options: {dashbord: 1}", "'dashbord'"),
        (SIZE + "log_directory: $NOT_SET/logs", "not set"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_files_are_refused(write, text, message):
    with pytest.raises(GalscaleError, match=f"cluster.yaml: .*{message}"):
        Cluster(None, write(text))


def test_bad_addresses_are_refused(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_CPUS_PER_NODE", raising=False)
    for workers, address, message in (
        (None, "slurm.yml", "no file"),
        (None, 3, "expected a path"),
        (None, "allocation", "no SLURM allocation"),
        (2, "tcp://127.0.0.1:8786", "cannot resize"),
    ):
        with pytest.raises(GalscaleError, match=message):
            Cluster(workers, address)


def test_an_allocation_has_a_worker_for_each_task_or_else_core(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "32(x4),16")
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    assert Cluster(None, "allocation").cores() == 144
    monkeypatch.setenv("SLURM_NTASKS", "10")
    assert [Cluster(workers, "allocation").cores() for workers in (None, 3)] == [10, 3]
    assert not re.search("SBATCH|--lifetime|--nworkers", Cluster(None, "allocation").job_script())
    with pytest.raises(GalscaleError, match="has 10 tasks"):
        Cluster(11, "allocation")


def test_walltimes_are_read_as_sbatch_reads_them():
    minutes = {"90": 90, "12:00": 12, "0:01": 1, "1:30:00": 90, "2-1": 2940, "1-0:5": 1445}
    minutes |= {"1-00:00:01": 1441}
    assert {text: walltime_seconds(text) / 60 for text in minutes} == minutes
    assert walltime_seconds("UNLIMITED") is walltime_seconds("0") is None


@given(st.integers(1, 100_000))
def test_workers_retire_late_in_their_job_but_before_its_end(minutes):
    seconds, stagger = lifetime(60 * minutes)
    assert 30 * minutes < seconds - stagger < seconds + stagger <= 60 * minutes - 20


@given(st.text(st.sampled_from("ab '\"`;&|<>()*#%!{}é"), min_size=1))
def test_paths_reach_the_worker_as_they_were_typed(text):
    keys = {"cores": 1, "memory": "2GB", "python": "printf %s\\n", "job_name": text}
    keys |= {"local_directory": f"$PLACE/{text}", "shared_temp_directory": f"/{text}"}
    script = preview(ClusterFile.of(keys))
    run = subprocess.run(["bash", "-c", script], env={"PLACE": "/x y"}, capture_output=True)
    words = run.stdout.decode().splitlines()
    assert (run.returncode, run.stderr) == (0, b"")
    assert words[words.index("--local-directory") + 1] == f"/x y/{text}"
    assert Path(words[words.index("--tls-key") + 1]).parents[1] == Path(f"/{text}")


@pytest.mark.parametrize("given", [None, 8787, ":8787"])
def test_the_dashboard_is_off_unless_asked_for_and_is_on_loopback(write, given):
    text = yaml.safe_dump({"scheduler-options": {"dashboard-address": given}})
    options = ClusterFile.read(write(SIZE + text)).options["scheduler_options"]
    assert options["dashboard"] == bool(given)
    assert options["dashboard_address"] == f"127.0.0.1:{8787 if given else 0}"


def test_a_machine_without_slurm_is_told_so(write, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with Cluster(None, write(SIZE)) as lacking, pytest.raises(Interrupted, match="no sbatch"):
        lacking.client(1)


class Queue:
    """An imitation of sbatch and squeue, for states that a real SLURM is hard to bring into."""

    def __init__(self, monkeypatch, wanted):
        self.states, self.connected, self.to_cancel = {}, set(), []
        self.limit, self.down, self.looks = 99, False, 0
        monkeypatch.setattr(cluster_jobs, "slurm", self.answer)
        monkeypatch.setattr(cluster_jobs, "_SOONEST", 0)
        monkeypatch.setattr(cluster_jobs, "_TICK", 0.005)
        self.jobs = cluster_jobs.Jobs(
            "script",
            wanted,
            scheduler="tls://here",
            connected=lambda: set(self.connected),
            log_of=Path,
            report=self.to_cancel.append,
        )

    def answer(self, command, *_, script=""):
        self.looks += command == "squeue"
        if self.down or (command == "sbatch" and len(self.states) >= self.limit):
            return subprocess.CompletedProcess(command, 1, "", "over the limit")
        if command == "sbatch":
            self.states[job := str(len(self.states) + 1)] = "PENDING"
            return subprocess.CompletedProcess(command, 0, f"Welcome, user 7\n{job};site\n", "")
        rows = "".join(f"{job}|{state}|Priority\n" for job, state in self.states.items())
        return subprocess.CompletedProcess(command, 0, rows, "")

    def settle(self):
        before = self.looks
        wait_for(lambda: self.looks > before + 5, 10)


@pytest.fixture
def queue(monkeypatch):
    queue = Queue(monkeypatch, wanted=4)
    yield queue
    queue.jobs.stop()


def test_a_limit_on_submissions_is_worked_within(queue, caplog):
    queue.limit = 2
    queue.jobs.start()
    queue.settle()
    queue.jobs.check()
    assert caplog.text.count("Going on with 2 jobs") == 1
    assert "2 PENDING (Priority)" in queue.jobs.explain()
    queue.limit = 99
    wait_for(lambda: queue.to_cancel[-1] == ["1", "2", "3", "4"], 10)


def test_jobs_are_not_given_up_while_the_controller_is_down(queue):
    queue.jobs.start()
    queue.settle()
    queue.down = True
    queue.settle()
    queue.jobs.check()
    assert "squeue says" in queue.jobs.explain()
    queue.down = False
    queue.settle()
    assert queue.to_cancel[-1] == list(queue.states) == ["1", "2", "3", "4"]


def test_a_bad_node_neither_floods_the_queue_nor_ends_a_run_that_has_workers(queue):
    queue.jobs.start()
    queue.settle()
    queue.connected = {"1"}
    queue.settle()
    queue.states = {"1": "RUNNING"} | dict.fromkeys("234", "FAILED")
    queue.settle()
    queue.jobs.check()
    assert len(queue.states) == 4
    # Once the last good job has expired, one more round is tried before giving up.
    queue.states, queue.connected = queue.states | {"1": "TIMEOUT"}, set()
    wait_for(lambda: len(queue.states) == 8, 10)
    queue.jobs.check()
    queue.states = dict.fromkeys(queue.states, "FAILED")
    wait_for(lambda: not queue.to_cancel[-1], 10)
    with pytest.raises(Interrupted, match=r"4 SLURM jobs in a row.*left no log"):
        queue.jobs.check()


def test_an_attached_cluster_is_private_can_be_named_in_every_way_and_closes(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("galscale.engine.cluster.PATIENCE", 0)
    with cluster(workers=1) as client:
        assert default_client() is client
        assert_strangers_are_turned_away(client)
        [process] = client.run(os.getpid).values()
        (file := tmp_path / "scheduler.json").write_text(json.dumps(client.scheduler_info()))
        with Cluster(None, file) as keyless, pytest.raises(Interrupted, match="certificate"):
            keyless.client(1)
        key, certificate = client.security.tls_client_key, client.security.tls_client_cert
        tls = {"ca-file": certificate, "client": {"cert": certificate, "key": key}}
        with dask.config.set({f"distributed.comm.tls.{name}": tls[name] for name in tls}):
            for address in (None, client, file, client.scheduler.address):
                with Cluster(None, address) as running:
                    assert running.client(1).submit(os.getpid).result() == process
                    assert running.cores() is running.job_script() is None
                    running.watch()
        assert not caplog.text.count("no workers")
        with Cluster(None, client) as running:
            running.client(1).retire_workers(list(client.nthreads()))
            wait_for(lambda: running.watch() or "no workers" in caplog.text, 10)
    with pytest.raises(Interrupted, match="closed"):
        Cluster(None, client).client(1)
    assert "LISTEN" not in {each.status for each in psutil.Process().net_connections()}


def test_a_broken_tls_connection_leaves_the_others_working():
    from tornado.iostream import IOStream, StreamClosedError

    importlib.import_module(PRELOAD)
    security = Security.temporary()

    async def pair():
        near, far = await asyncio.gather(
            *(
                IOStream(end).start_tls(serves, settings("worker")["ssl_context"])
                for end, serves, settings in zip(
                    socket.socketpair(),
                    (False, True),
                    (security.get_connection_args, security.get_listen_args),
                    strict=True,
                )
            )
        )
        await far.write(b"a")
        await near.read_bytes(1)
        return near, far

    async def talk():
        (broken, lost), (near, far) = await pair(), await pair()
        lost.close()
        with pytest.raises(StreamClosedError):
            await broken.write(b"b")
        reading = near.read_bytes(1)
        await far.write(b"c")
        assert await reading == b"c"
        near.close()
        far.close()

    asyncio.run(talk())


def test_ctrl_c_is_heard_while_the_local_cluster_starts():
    script = (
        "import galscale.engine.cluster.file\n"  # dask-jobqueue has plans of its own for Ctrl-C
        "from galscale.engine.cluster import Cluster\n"
        "try:\n"
        "    with Cluster(1) as cluster: cluster.client(1); print('started')\n"
        "except KeyboardInterrupt: print('interrupted')"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen([sys.executable, "-c", script], **AS_IN_A_TERMINAL, **pipes) as driver:
        wait_for(lambda: len(driver.children()) > 1)  # Python's resource tracker, and the worker
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.communicate(timeout=60)[0] == "interrupted\n"
