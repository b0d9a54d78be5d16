"""A row of the table, and timing one of galscale's commands in each way that it can be run."""

import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import galscale
from benchmarks.speed.machine import Work
from benchmarks.speed.timing import CORES, run, timed

SIZES = ("small", "large")
WAYS = {"small": ("python", "command"), "large": ("python", "command", "cluster")}
"""A small input is one block, which a cluster cannot share out."""

_QUICK = 1.0  # seconds, below which a call is timed again


@dataclass
class Row:
    feature: str
    input: str
    count: int
    """Of what the input is measured in."""
    work: Work = field(default_factory=Work)
    seconds: dict[str, float] = field(default_factory=dict)
    """By way."""
    peers: dict[str, float] = field(default_factory=dict)
    """Their seconds for the same input."""
    memory: int = 0
    passes: list["Row"] = field(default_factory=list)

    @classmethod
    def of(cls, fields):
        """The inverse of `asdict`."""
        passes = [cls.of(each) for each in fields["passes"]]
        return cls(**fields | {"work": Work(**fields["work"]), "passes": passes})


def files_in(path):
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def size_of(*paths):
    return sum(file.stat().st_size for path in paths for file in files_in(path))


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def into_page_cache(paths):
    for file in (file for path in paths for file in files_in(path)):
        with file.open("rb", buffering=0) as stream:
            while stream.read(2**20):
                pass


@dataclass
class Job:
    """Every option of a command is a keyword of its function."""

    command: str
    arguments: list[Path]
    """The first is its input."""
    options: dict = field(default_factory=dict)
    output: Path | None = None

    def clear(self):
        if self.output:
            remove(self.output)

    def written(self):
        return size_of(self.output) if self.output else 0

    def call(self):
        return getattr(galscale, self.command)(*self.arguments, **self.options, progress=False)

    def words(self):
        words = [self.command, *self.arguments, "--quiet"]
        for name, value in self.options.items():
            flag = "--" + name.replace("_", "-")
            words += [flag] if value is True else [flag, value]
        return words

    def _in_python(self):
        self.clear()
        return timed(self.call)[1]

    def time(self, row, ways, warm_up=False):
        """The row, with the time of each way and the bytes written. The last output stays."""
        os.sync()  # or writing the input to disk would compete with the job
        for way in ways:
            into_page_cache(self.arguments[:1])
            if way == "python":
                seconds = self._in_python()
                row.seconds[way] = self._in_python() if warm_up or seconds < _QUICK else seconds
                continue
            self.clear()
            workers = ["--workers", len(CORES)] * (way == "cluster")
            measured = run(*self.words(), *workers, every_core=way == "cluster")
            row.seconds[way] = measured.seconds
            row.memory = max(row.memory, measured.driver, measured.worker)
        row.work = replace(row.work, written=self.written())
        return row

    def time_as(self, size, row):
        """The usual ways for that size. The small input also pays for imports and kernels."""
        return self.time(row, WAYS[size], warm_up=size == "small")
