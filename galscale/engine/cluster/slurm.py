"""A scheduler in this process, whose workers are SLURM jobs or the tasks of an allocation."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask.config
from distributed import Security

from galscale.engine.cluster.file import ClusterFile
from galscale.engine.cluster.jobqueue import SLURMCluster
from galscale.engine.cluster.jobs import Jobs, explain_log, unfiltered_environment
from galscale.engine.cluster.local import NO_SCHEDULER_PAGES
from galscale.engine.cluster.scheduler import ForgivingScheduler
from galscale.engine.cluster.script import CERTIFICATE, KEY, job_script, log_path
from galscale.errors import Interrupted

log = logging.getLogger("galscale")

_PREFIX = ".galscale-cluster-"

# Each line of input lists the jobs that are alive. The input ends when the driver closes it or
# dies, in whatever way. Jobs may still be writing their logs during the first removal.
_CLEANER = 'jobs=$(tail -n 1); [ -z "$jobs" ] || scancel --quiet $jobs; ' + (
    'rm -rf "$1" 2>/dev/null || { sleep 5; rm -rf "$1"; }'
)


def preview(file: ClusterFile) -> str:
    """The job script, with stand-ins for what is settled only when the scheduler starts."""
    scheduler = f"{file.options['protocol']}://SCHEDULER:PORT"
    return job_script(file, scheduler, file.shared_directory / f"{_PREFIX}XXXXXXXX")


def start_slurm(file: ClusterFile, resources: ExitStack) -> tuple[SLURMCluster, Jobs | Step]:
    """The cluster, and the source of its workers. Both last as long as `resources`."""
    for command in ("srun",) if file.allocation else ("sbatch", "squeue", "scancel"):
        if not shutil.which(command):
            raise Interrupted(
                f"There is no {command} on the PATH; a cluster file needs SLURM. Run this on a "
                "login node, or leave --cluster out to use this machine."
            )
    folder = _private_folder(file)
    cleaner = subprocess.Popen(
        ["sh", "-c", _CLEANER, "galscale-cleaner", folder],
        stdin=subprocess.PIPE,
        bufsize=0,
        env=unfiltered_environment(),
        start_new_session=True,
    )
    resources.enter_context(cleaner)
    cluster = resources.enter_context(_scheduler(file, folder))
    scheduler = cluster.scheduler
    address = scheduler.contact_address or scheduler.address
    script = job_script(file, address, folder)
    source: Jobs | Step
    if file.allocation:
        log.info("Starting %d workers in this allocation.", file.workers)
        source = Step(file, script, folder, address)
    else:
        each = file.options["processes"]
        log.info("Submitting SLURM jobs: %d, with %d worker(s) each.", file.jobs, each)
        source = Jobs(
            script,
            file.jobs,
            scheduler=address,
            connected=lambda: {str(name).split("-")[0] for name in list(scheduler.aliases)},
            log_of=partial(log_path, file, folder),
            report=_writer(cleaner),
        )
    resources.callback(source.stop)
    source.start()
    return cluster, source


def _writer(cleaner: subprocess.Popen[bytes]) -> Callable[[list[str]], None]:
    def write(jobs: list[str]) -> None:
        assert cleaner.stdin
        cleaner.stdin.write(f"{' '.join(jobs)}\n".encode())

    return write


def _private_folder(file: ClusterFile) -> Path:
    try:
        for folder in filter(None, (file.log_directory, file.shared_directory)):
            folder.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=file.shared_directory))
    except OSError as error:
        raise Interrupted(
            f"The cluster's key and logs cannot be written ({error}). Set shared_temp_directory "
            "and log_directory in the cluster file to folders that the compute nodes see."
        ) from error


def _scheduler(file: ClusterFile, folder: Path) -> SLURMCluster:
    security = None
    if file.secure:
        made = Security.temporary()
        for name, text in ((KEY, made.tls_worker_key), (CERTIFICATE, made.tls_worker_cert)):
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        files = {"key": str(folder / KEY), "cert": str(folder / CERTIFICATE)}
        roles = ("client", "scheduler", "worker")
        paths = {f"tls_{role}_{part}": path for role in roles for part, path in files.items()}
        security = Security(require_encryption=True, tls_ca_file=files["cert"], **paths)
    else:
        log.warning("security is false: anyone who can reach this machine can run code as you.")
    options: dict[str, Any] = {"silence_logs": "critical"} | file.options
    pages = {} if options["scheduler_options"]["dashboard"] else NO_SCHEDULER_PAGES
    try:
        with dask.config.set(pages):
            return SLURMCluster(security=security, scheduler_cls=ForgivingScheduler, **options)
    except (RuntimeError, ValueError) as error:
        raise Interrupted(
            f"The scheduler did not start ({error}). Check interface and scheduler_options in "
            "the cluster file."
        ) from error


class Step:
    """One worker for each task of the allocation that this process runs in."""

    def __init__(self, file: ClusterFile, script: str, folder: Path, scheduler: str) -> None:
        self._file, self._script, self._folder, self._scheduler = file, script, folder, scheduler
        self._log = log_path(file, folder, os.environ["SLURM_JOB_ID"])
        self._srun: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        (script := self._folder / "worker.sh").write_text(self._script, "utf-8")
        # The other workers go on when a task or a node is lost.
        options = ["--overlap", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        if cores := os.environ.get("SLURM_CPUS_PER_TASK"):  # some versions do not pass it on
            options.append(f"--cpus-per-task={cores}")
        with self._log.open("ab") as stream:
            self._srun = subprocess.Popen(
                ["srun", f"--ntasks={self._file.workers}", *options, "bash", script],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )

    def stop(self) -> None:
        if self._srun:
            self._srun.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._srun.wait(30)

    def check(self) -> None:
        if self._srun and self._srun.poll() is not None:
            details = explain_log(self._log, self._scheduler)
            raise Interrupted(f"srun ended, and with it the allocation's workers. {details}")

    def explain(self) -> str:
        return f"srun is running. {explain_log(self._log, self._scheduler)}"
