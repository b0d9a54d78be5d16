"""The fault campaign: break runs at random, run them again, and compare every byte.

python -m benchmarks.faults [KILLS [SEED]]

A full disk is a small tmpfs, which only root can mount. It is left out, and said so, otherwise.
"""

import contextlib
import io
import itertools
import logging
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil

import galscale
from galscale.cli import main
from galscale.engine.cluster import Cluster
from galscale.engine.workspace import Workspace, workspaces
from galscale.workflow import EXAMPLE
from tests.helpers import contents, damage

_PATIENCE = 600
_ATTEMPTS = 20  # a run may end before the signal comes


@dataclass
class Job:
    """A command, with OUT for its output, and what it writes when nothing disturbs it."""

    words: list
    folder: Path
    start_from: Path | None = None

    def __post_init__(self):
        self.name, self.reference = self.words[0], self.fresh(self.folder / self.words[0])
        with patch.object(Workspace, "save", self._noting_passes()):
            assert self.run(self.reference) == 0
        self.expected = contents(self.reference)

    def _noting_passes(self):
        save, self.passes = Workspace.save, {}
        return lambda workspace, *rest: (
            self.passes.update(workspace.passes) or save(workspace, *rest)
        )

    def fresh(self, out):
        shutil.rmtree(out, ignore_errors=True)
        return shutil.copytree(self.start_from, out) if self.start_from else out

    def arguments(self, out):
        return [str(out if word == "OUT" else word) for word in (*self.words, "--quiet")]

    def run(self, out):
        """In this process, so that it starts while a killed driver's workers are still alive."""
        with (
            patch.object(Cluster, "client", lambda *_: None),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            return main(self.arguments(out))

    def start(self, out):
        command = [sys.executable, "-m", "galscale", *self.arguments(out), "--workers", "2"]
        return psutil.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background jobs ignore Ctrl-C, and so would their children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def check(self, out):
        found = contents(out)
        different = [n for n in found | self.expected if found.get(n) != self.expected.get(n)]
        assert not different, f"{self.name} differs in {different[:5]}"


def make_jobs(folder, names=("ingest", "synth", "paint", "observe")):
    synth = Job(["synth", "OUT", "--count", 6000, "--block-size", 500], folder)
    painting = ["paint", synth.reference, "OUT", "--model", "starter", "--block-size", 300]
    jobs = {"synth": synth, "paint": Job(painting, folder)}
    if "ingest" in names:
        jobs["ingest"] = Job(["ingest", EXAMPLE, "OUT", "--block-size", 90], folder)
    if "observe" in names:
        words = ["observe", "OUT", "--name", "more", "--bands", "galex_NUV", "--block-size", 300]
        jobs["observe"] = Job(words, folder, jobs["paint"].reference)
    return [jobs[name] for name in names]


def wait_for(process, out, label, blocks):
    """Until so many blocks of a pass are done. False if the run ends first."""
    while process.poll() is None:
        for workspace in workspaces(out).values():
            with contextlib.suppress(FileNotFoundError):
                if workspace.progress(out).get(label, (-1,))[0] >= blocks:
                    return True
        time.sleep(0.002)
    return False


def disturb(job, label, fault, generator):
    """Send a signal at a random moment of a pass. False if the run was over by then."""
    out = job.fresh(job.folder / "disturbed")
    process, children = job.start(out), []
    try:
        if not wait_for(process, out, label, generator.randint(0, job.passes[label])):
            return False
        time.sleep(generator.uniform(0, 0.01))
        children = process.children(recursive=True)
        if fault == "worker":
            workers = [each for each in children if "spawn_main" in " ".join(each.cmdline())]
            if not workers:
                return False
            generator.choice(workers).kill()
            assert process.wait(_PATIENCE) == 0, process.stderr.read()
        else:
            process.send_signal(signal.SIGKILL if fault == "driver" else signal.SIGINT)
            if process.wait(_PATIENCE) == 0:
                return False
            if job.start_from:
                galscale.open(out).load()  # the catalogue stays whole
            assert job.run(out) == 0
    except psutil.NoSuchProcess:
        return False
    finally:
        for each in (process, *children):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.communicate()
    job.check(out)
    return True


def spoil(job, fault, generator):
    """Damage a chunk of the finished output."""
    out = job.folder / "disturbed"
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(job.reference, out)
    chunks = sorted(out.glob("more_*/c.*" if job.start_from else "*/c.*"))
    damage(generator.choice(chunks), fault)
    with contextlib.redirect_stderr(io.StringIO()):
        assert main(["verify", str(out), "--quiet"]) == 1
    assert job.run(out) == 0
    job.check(out)


def fill_disk(job, generator):
    """Run on a disk that is too small, then enlarge it. False if none can be mounted."""
    disk = job.folder / "disk"
    disk.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode:
        return False
    try:
        out = job.fresh(disk / "out")
        used = shutil.disk_usage(disk).used
        needed = sum(map(len, job.expected.values())) - sum(
            map(len, contents(out).values() if job.start_from else ())
        )
        size = used + int(needed * generator.uniform(0.3, 1))
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
        process = job.start(out)
        message = process.communicate(timeout=_PATIENCE)[1]
        assert process.returncode == 1 and "is full" in message, message
        subprocess.run(["mount", "-o", "remount,size=1g", disk], check=True)
        assert job.run(out) == 0
        job.check(out)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    return True


def kill_training(halos, folder, generator):
    """Kill `train` again and again as it goes on, and return how often. It must end the same."""
    words = [sys.executable, "-m", "galscale", "train", halos, "--epochs", "6", "--quiet", "--out"]
    subprocess.run([*words, folder / "model"], check=True, capture_output=True)
    out, kills = folder / "killed", 0

    def checkpoints():
        with contextlib.suppress(FileNotFoundError):
            return {f.name: f.stat().st_mtime_ns for f in out.glob(".galscale/*/*.npz")}

    while True:
        with psutil.Popen([*words, out], stderr=subprocess.DEVNULL) as process:
            for _ in range(generator.randint(1, 5)):
                before = checkpoints()
                while process.poll() is None and checkpoints() == before:
                    time.sleep(0.01)
            with contextlib.suppress(psutil.TimeoutExpired):
                assert process.wait(generator.uniform(0, 0.5)) == 0
                break
            process.kill()
            kills += 1
    models = [galscale.load_model(each) for each in (folder / "model", out)]
    models[1].verify()
    assert models[0].checksums == models[1].checksums
    return kills


def campaign(jobs, kills, seed):
    """The number of faults of each kind that were survived. Any other outcome raises."""
    generator, survived = random.Random(seed), Counter()
    moments = [(job, label) for job in jobs for label in job.passes]
    targets = [(*moment, fault) for fault in ("driver", "worker") for moment in moments]
    generator.shuffle(targets)
    for job, label, fault in itertools.islice(itertools.cycle(targets), kills):
        assert any(disturb(job, label, fault, generator) for _ in range(_ATTEMPTS))
        survived[f"SIGKILL of a {fault}"] += 1
        print(f"{job.name}, {label} pass: killed a {fault}; identical", flush=True)
    for job in jobs:
        labels = generator.choices(list(job.passes), k=_ATTEMPTS)
        assert any(disturb(job, label, "Ctrl-C", generator) for label in labels)
        survived["Ctrl-C"] += 1
        for fault in ("missing", "corrupt"):
            spoil(job, fault, generator)
            survived[f"{fault} chunk"] += 1
        survived["full disk"] += fill_disk(job, generator)
    return survived


if __name__ == "__main__":
    logging.getLogger("galscale").disabled = True
    kills, seed = (int(word) for word in [*sys.argv[1:], *["60", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as name:
        jobs = make_jobs(Path(name))
        survived = campaign(jobs, kills, seed)
        halos = next(job.reference for job in jobs if job.name == "synth")
        survived["SIGKILL of train"] = kill_training(halos, Path(name), random.Random(seed))
    for fault, count in survived.items():
        print(f"{fault}: {count} times, each with identical output" if count else f"No {fault}.")
