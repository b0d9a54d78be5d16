"""What one core and the disk can do, from which the limits follow."""

import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import CORES, cpu_seconds

_SIDE, _BYTES = 1024, 2**28


@dataclass(frozen=True)
class Work:
    """The least that a job must do. A float64 multiply-add counts as two."""

    multiply_adds: float = 0
    copied: float = 0
    read: float = 0
    written: float = 0


@dataclass(frozen=True)
class Machine:
    """Rates are per second."""

    description: str
    multiply_adds: float
    copy: float
    cached_read: float
    cached_write: float
    disk_read: float
    disk_write: float

    @classmethod
    def measure(cls, folder):
        matrix, file = np.ones((_SIDE, _SIDE), np.float32), folder / "bandwidth"
        source, target = np.random.default_rng(0).integers(0, 256, (2, _BYTES), np.uint8)

        # Zen 3 copies five times slower to 16 bytes past a page's start, where large arrays begin.
        buffer = target[48:][: 2**20].data

        def read():
            with file.open("rb") as stream:
                while stream.readinto(buffer):
                    pass

        def write():
            file.unlink(missing_ok=True)
            source.tofile(file)

        cached_write, cached_read = cpu_seconds(write), cpu_seconds(read)
        os.sync()
        start = time.perf_counter()
        write()
        with file.open("rb") as stream:
            os.fsync(stream)
            written = time.perf_counter()
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        dropped = time.perf_counter()
        read()
        disk_read = time.perf_counter() - dropped
        file.unlink()
        name = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
        return cls(
            f"{len(CORES)} cores of {name or platform.machine()}, "
            f"Python {platform.python_version()}",
            _SIDE**3 / cpu_seconds(lambda: matrix @ matrix, 10),
            _BYTES / cpu_seconds(lambda: np.copyto(target, source)),
            *(_BYTES / each for each in (cached_read, cached_write, disk_read, written - start)),
        )

    def core_limit(self, work):
        """Seconds, if every file is in the page cache."""
        files = work.read / self.cached_read + work.written / self.cached_write
        return work.multiply_adds / self.multiply_adds + work.copied / self.copy + files

    def disk_limit(self, work):
        return work.read / self.disk_read + work.written / self.disk_write
