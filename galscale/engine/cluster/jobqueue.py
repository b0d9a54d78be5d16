"""dask-jobqueue, imported without its handler for Ctrl-C, which exits silently with status 0."""

from unittest.mock import patch

import dask.config
import distributed  # noqa: F401 (first, so that only dask-jobqueue meets the patch)

with patch("signal.signal"):
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob

__all__ = ["SLURMCluster", "SLURMJob", "configured"]


def configured() -> dict[str, object]:
    """What Dask's configuration sets for SLURM: the site's, the user's and the defaults."""
    return {key: value for key, value in dask.config.get("jobqueue.slurm").items() if value}
