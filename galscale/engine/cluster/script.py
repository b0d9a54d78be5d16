"""The script that starts workers: dask-jobqueue's, with its text quoted and a lifetime added."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path

import dask.config

from galscale.engine.cluster.file import ClusterFile
from galscale.engine.cluster.jobqueue import SLURMJob
from galscale.engine.cluster.local import ALLOCATOR, LOOPBACK, PRELOAD, WORKER_SETTINGS

KEY, CERTIFICATE = "key.pem", "certificate.pem"

_NOT_FOR_JOBS = ("scheduler_options", "silence_logs")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), 1)


class _Job(SLURMJob):
    worker_process_threads = 1
    worker_process_memory = "0"  # SLURM enforces it, and a worker that Dask pauses would hang


def lifetime(walltime: int) -> tuple[int, int]:
    """Seconds after which workers retire, and by how many they may differ either way.

    The margin is for starting up and for the last block.
    """
    margin, stagger = min(max(walltime // 10, 20), 300), min(walltime // 20, 240)
    return walltime - margin - stagger, stagger


def log_path(file: ClusterFile, folder: Path, job: str) -> Path:
    return (file.log_directory or folder) / f"galscale-{job}.log"


def log_pattern(file: ClusterFile, folder: Path) -> str:
    """`log_path` for SLURM, which puts in the job's number."""
    path = log_path(file, folder, "%j")
    return f"{str(path.parent).replace('%', '%%')}/{path.name}"


def job_script(file: ClusterFile, scheduler: str, folder: Path) -> str:
    """The script of every job, or of every task of an allocation. `folder` holds the key."""
    options = {key: value for key, value in file.options.items() if key not in _NOT_FOR_JOBS}
    for key in options.keys() & {"job_name", "queue", "account"}:
        options[key] = _directive_word(str(options[key]))
    for key in options.keys() & {"local_directory", "interface", "worker_command"}:
        options[key] = _shell_word(options[key])
    python = options.get("python", sys.executable)
    words = [python] if Path(python).exists() else python.split()  # a container's command, say
    options |= {
        "python": " ".join(map(_shell_word, words)),
        "job_extra_directives": [
            f"--output={_directive_word(log_pattern(file, folder))}",
            *options.get("job_extra_directives", []),
        ],
        "job_script_prologue": [*_exports(), *options.get("job_script_prologue", [])],
        "worker_extra_args": [*_arguments(file, folder), *options.get("worker_extra_args", [])],
    }
    if file.allocation:
        options |= {"cores": 1, "processes": 1}
    # Every default has been merged in already, under its present name.
    unset = ("log-directory", "project", "extra", "job-extra", "env-extra", "header-skip")
    with dask.config.set({f"jobqueue.slurm.{key}": None for key in unset}):
        job = _Job(scheduler, name='"$SLURM_JOB_ID-$SLURM_PROCID"', **options)
    if file.allocation:
        job.job_header = "# srun runs this once for each task of the allocation."
    return job.job_script()


def _exports() -> list[str]:
    settings = {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): value
        for key, value in WORKER_SETTINGS.items()
    }
    groups = (_ONE_THREAD, ALLOCATOR, *({name: value} for name, value in settings.items()))
    return [
        "export " + " ".join(f"{name}={shlex.quote(str(value))}" for name, value in group.items())
        for group in groups
    ]


def _arguments(file: ClusterFile, folder: Path) -> list[str]:
    # With the preload, a Python that lacks galscale fails at once, and says so in the job's log.
    arguments = ["--preload", PRELOAD, "--preload-nanny", PRELOAD]
    arguments += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    if file.seconds:
        seconds, stagger = lifetime(file.seconds)
        arguments += ["--lifetime", f"{seconds}s", "--lifetime-stagger", f"{stagger}s"]
    if file.secure:
        for option, name in (("ca-file", CERTIFICATE), ("cert", CERTIFICATE), ("key", KEY)):
            arguments += [f"--tls-{option}", shlex.quote(str(folder / name))]
    return arguments


def _directive_word(text: str) -> str:
    if re.fullmatch(r"[\w%+,./:=@-]+", text):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _shell_word(text: str) -> str:
    """One word in which only variables, such as $TMPDIR, mean anything to the shell."""
    pieces = re.split(r"(\$\w+|\$\{\w+\})", re.sub(r"^~(?=/|$)", "${HOME}", text))
    return "".join(
        f'"{piece}"' if number % 2 else shlex.quote(piece)
        for number, piece in enumerate(pieces)
        if piece
    )
