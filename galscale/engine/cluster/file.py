"""What a cluster file asks for, checked before anything is submitted."""

from __future__ import annotations

import inspect
import math
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from dask.utils import parse_bytes, parse_timedelta
from distributed import Scheduler

from galscale.engine.cluster.jobqueue import configured
from galscale.engine.cluster.keys import KINDS, canonical, read_keys
from galscale.engine.cluster.local import LOOPBACK
from galscale.errors import GalscaleError

MAX_JOBS = 10_000
_LEAST_MEMORY = 2e8  # less is a slip of the unit

_OWN_DIRECTIVES = {
    r"-t|--time(=|\s)": "Use the key walltime, from which the workers' lifetime follows",
    r"-a|--array": "Use the key jobs",
    r"-M|--clusters?(=|\s)": "Export SLURM_CLUSTERS, so that squeue and scancel look there too",
}


@dataclass(frozen=True)
class ClusterFile:
    """`options` go to dask-jobqueue's SLURMCluster. The other fields are acted on here."""

    options: dict[str, Any]
    jobs: int
    allocation: bool
    secure: bool
    shared_directory: Path
    log_directory: Path | None
    seconds: int | None

    @classmethod
    def read(cls, path: Path, workers: int | None = None) -> ClusterFile:
        try:
            return cls.of(read_keys(path), workers)
        except GalscaleError as error:
            raise GalscaleError(f"Cluster file {path}: {error}") from error

    @classmethod
    def of(cls, keys: dict[str, Any], workers: int | None = None) -> ClusterFile:
        defaults = {canonical(key): value for key, value in configured().items()}
        options: dict[str, Any] = {key: defaults[key] for key in defaults if key in KINDS} | keys
        jobs, asked = options.pop("jobs", None), options.pop("n_workers", None)
        if jobs and asked:
            raise GalscaleError("both jobs and n_workers are set; expected one of them.")
        workers = workers or asked
        if allocation := options.pop("allocation", False):
            # The allocation is one job, whose size and time are settled already.
            tasks = _allocated_tasks(workers)
            options |= {"cores": tasks, "processes": tasks, "memory": "1GB"}
            jobs, seconds = 1, None
        else:
            _check_size(options)
            _check_directives(options.get("job_extra_directives", []))
            jobs = math.ceil(workers / options["processes"]) if workers else jobs or 1
            seconds = walltime_seconds(str(options["walltime"]))
        if jobs > MAX_JOBS:
            raise GalscaleError(f"it asks for {jobs:,} jobs; expected {MAX_JOBS:,} at most.")
        secure = options.pop("security", True)
        _check_network(options, secure)
        logs = options.pop("log_directory", None)
        shared = _folder(options.pop("shared_temp_directory", "."))
        return cls(options, jobs, allocation, secure, shared, logs and _folder(logs), seconds)

    @property
    def workers(self) -> int:
        return self.jobs * self.options["processes"]

    @property
    def worker_memory(self) -> int | None:
        if self.allocation:
            return None
        return parse_bytes(self.options["memory"]) // self.options["processes"]


def walltime_seconds(text: str) -> int | None:
    """A time limit as sbatch reads it: rounded up to minutes, and None if there is no limit."""
    if text.lower() in ("infinite", "unlimited"):
        return None
    if not (form := re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})", text, re.ASCII)):
        raise GalscaleError(
            f"walltime is {text!r}; expected one of SLURM's forms, such as 90 (minutes), "
            "12:00:00 or 2-00 (days and hours)."
        )
    fields = [int(field) for field in form[2].split(":")]
    units = (3600, 60, 1) if form[1] or len(fields) == 3 else (60, 1)
    seconds = 86400 * int(form[1] or 0) + sum(map(int.__mul__, fields, units))
    return 60 * math.ceil(seconds / 60) or None


def _allocated_tasks(workers: int | None) -> int:
    if not (cores := os.environ.get("SLURM_JOB_CPUS_PER_NODE")):
        raise GalscaleError(
            "there is no SLURM allocation to run in; expected to be inside sbatch or salloc. "
            "To submit jobs from here, give --cluster a file with cores and memory."
        )
    nodes = re.findall(r"(\d+)(?:\(x(\d+)\))?", cores)  # such as 32(x4),16
    everything = sum(int(each) * int(times or 1) for each, times in nodes)
    tasks = int(os.environ.get("SLURM_NTASKS", everything))
    if workers and workers > tasks:
        raise GalscaleError(f"{workers} workers are asked for; the allocation has {tasks} tasks.")
    return workers or tasks


def _check_size(options: dict[str, Any]) -> None:
    if missing := [key for key in ("cores", "memory") if key not in options]:
        raise GalscaleError(
            f"it sets no {' and no '.join(missing)}; expected the size of one job, such as "
            "`cores: 8` and `memory: 16GB`."
        )
    cores, memory = options["cores"], options["memory"]
    if (processes := options.setdefault("processes", cores)) > cores:
        raise GalscaleError(f"processes is {processes}; expected at most cores, which is {cores}.")
    try:
        enough = parse_bytes(memory) >= _LEAST_MEMORY * processes
    except (ValueError, OverflowError):
        enough = False
    if not enough:
        raise GalscaleError(
            f"memory is {memory!r}; expected a whole job's, with its unit, such as "
            f"{2 * processes}GB for {processes} workers."
        )


def _check_directives(directives: list[str]) -> None:
    for directive in directives:
        if not directive.strip().startswith("-"):
            raise GalscaleError(
                f"job_extra_directives has {directive!r}; expected an option of sbatch, such as "
                "--qos=long. Commands go in job_script_prologue."
            )
        for pattern, remedy in _OWN_DIRECTIVES.items():
            if re.match(pattern, directive.strip()):
                raise GalscaleError(f"job_extra_directives has {directive!r}. {remedy}.")


def _check_network(options: dict[str, Any], secure: bool) -> None:
    protocol = "tls" if secure else "tcp"
    if (found := options.get("protocol", protocol)).removesuffix("://") != protocol:
        raise GalscaleError(
            f"protocol is {found!r}; expected {protocol}. Leave it out: the key security decides."
        )
    # With "://", workers would advertise the address that faces the internet, not the scheduler.
    options["protocol"] = protocol
    try:
        options["death_timeout"] = math.ceil(parse_timedelta(options["death_timeout"]))
    except (KeyError, ValueError, IndexError) as error:
        found = options.get("death_timeout")
        raise GalscaleError(f"death_timeout is {found!r}; expected seconds.") from error

    scheduler = options["scheduler_options"] = dict(options.get("scheduler_options", {}))
    known = set(inspect.signature(Scheduler).parameters) - {"security", "protocol", "kwargs"}
    if unknown := sorted(set(scheduler) - known):
        raise GalscaleError(
            f"scheduler_options has {unknown[0]!r}; expected options of Dask's Scheduler, such as "
            "interface, host, port and dashboard_address."
        )
    interface = scheduler.get("interface", options.get("interface"))
    if "host" not in scheduler and not interface:
        # Dask would advertise the address that faces the internet, and listen on all of them.
        scheduler["host"] = socket.gethostname()
    elif "host" not in scheduler and interface not in (here := psutil.net_if_addrs()):
        raise GalscaleError(
            f"interface is {interface!r}; this machine has {', '.join(here)}. If only the compute "
            "nodes have it, name this machine's with `scheduler_options: {interface: NAME}`."
        )
    dashboard = scheduler.get("dashboard_address")
    scheduler.setdefault("dashboard", dashboard is not None)
    host, _, port = str(dashboard or 0).rpartition(":")
    if not port.isdecimal():
        raise GalscaleError(f"dashboard_address is {dashboard!r}; expected a port, such as 8787.")
    scheduler["dashboard_address"] = f"{host or LOOPBACK}:{port}"


def _folder(text: str) -> Path:
    expanded = os.path.expandvars(text)
    folder = Path(expanded).expanduser().absolute()
    if "$" in expanded:
        raise GalscaleError(f"the folder {text!r} has a variable that is not set on this machine.")
    if "\\" in str(folder) or not str(folder).isprintable():
        raise GalscaleError(
            f"the folder {str(folder)!r} has a backslash or a control character, which SLURM "
            "cannot take. Set shared_temp_directory and log_directory to other folders."
        )
    return folder
