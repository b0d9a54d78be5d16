"""One writer per output.

A file lock refuses a second run, and dies with its process. Some file systems do not carry locks
between nodes, and a killed driver's workers may live on. So a run also renames all that it writes
out of its own staging folder, and each new run removes the others': theirs then fail to write.
"""

import errno
import fcntl
import os
import shutil
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from galscale.errors import GalscaleError, Interrupted

WORK_FOLDER = ".galscale"
_ATTEMPTS, _PAUSE = 10, 0.1  # `holder` takes the lock for an instant


def _take(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except OSError as error:  # any other error means a file system without locks
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def holder(output: Path) -> str | None:
    """The run that is writing `output`, in words, if there is one."""
    with suppress(OSError), (output / WORK_FOLDER / "lock").open("rb") as file:
        if not _take(file, fcntl.LOCK_SH):
            return file.read().decode(errors="replace")
    return None


class Lock:
    """Holds the folder `output`, which it makes if need be, for the length of a `with` block.

    A full disk within the block becomes a refusal that says so.
    """

    def __init__(self, output: Path) -> None:
        self.output = output
        self.work = output / WORK_FOLDER
        """For markers, checkpoints and scratch files. It goes with the lock once it is empty."""
        self.staging = self.work / f"staging-{uuid.uuid4().hex}"
        """For `atomic`."""

    def __enter__(self) -> "Lock":
        self._made = not self.output.exists()
        self._file = self._acquire()
        try:
            for other in self.work.glob("staging-*"):
                _remove(other)
            self.staging.mkdir()
            with suppress(OSError):  # on a full disk
                os.ftruncate(self._file.fileno(), 0)
                self._file.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
        except BaseException:
            self._file.close()
            raise
        return self

    def _acquire(self) -> BinaryIO:
        path = self.work / "lock"
        for _ in range(_ATTEMPTS):
            self.work.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # its last holder removes the file and the folder
                file = path.open("ab", buffering=0)
                taken = _take(file, fcntl.LOCK_EX)
                if taken and os.fstat(file.fileno()).st_nlink and path.exists():
                    return file
                file.close()
            time.sleep(_PAUSE)
        raise GalscaleError(
            f"{self.output} is being written by another run ({holder(self.output)}). "
            "Wait for it, stop it, or choose another output path."
        )

    @property
    def held(self) -> bool:
        return self.staging.exists()

    def check(self) -> None:
        """Call this before removing anything."""
        if not self.held:
            raise Interrupted(f"Another run has taken {self.output} over, or it was removed.")

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._file:
            if isinstance(error, OSError):
                self.check()
            if self.held:
                _remove(self.staging)
                with suppress(OSError):
                    (self.work / "lock").unlink()
                    self.work.rmdir()
                    if self._made:
                        self.output.rmdir()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Interrupted(
                f"The disk or quota of {self.output} is full. Free some space and run the same "
                "command again: the work done so far is kept."
            ) from error


def _remove(staging: Path) -> None:
    # The rename stops its writers at once, however long the removal takes.
    with suppress(FileNotFoundError):
        shutil.rmtree(staging.rename(staging.with_name(f"staging-{uuid.uuid4().hex}")), True)
