"""The client that `galscale.cluster` returns."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from distributed import Client


class AttachedClient(Client):
    """A Dask client that takes its cluster with it when it closes."""

    source: Any = None
    """The SLURM jobs or tasks behind it, which can say why it has no workers."""

    resources: ExitStack | None = None

    def close(self, *arguments: Any, **options: Any) -> Any:
        resources, self.resources = self.resources, None
        with resources or ExitStack():
            return super().close(*arguments, **options)
