"""Paint galaxies onto the haloes of dark-matter simulations of any size."""

import importlib
from typing import TYPE_CHECKING, Any

from galscale.errors import GalscaleError
from galscale.schema import Flag
from galscale.version import __version__

if TYPE_CHECKING:
    from galscale.analysis.evaluation import evaluate
    from galscale.analysis.importance import ablate, importance
    from galscale.analysis.methods import methods
    from galscale.analysis.phases import phases
    from galscale.analysis.transfer import transfer
    from galscale.engine.cluster import cluster
    from galscale.model.folder import load_model
    from galscale.pipeline.datasets import correct, held_out, open, predict
    from galscale.pipeline.download import download
    from galscale.pipeline.export import export
    from galscale.pipeline.ingest import ingest, synth
    from galscale.pipeline.inspection import info, verify
    from galscale.pipeline.library import library
    from galscale.pipeline.observe import observe
    from galscale.pipeline.paint import paint
    from galscale.pipeline.resolution import resolution
    from galscale.pipeline.snapshot import measure_environment
    from galscale.pipeline.train import train
    from galscale.workflow import demo, run

# Imported on first use, so that `galscale --help` does not wait for the scientific stack.
_MODULES = {
    "evaluate": "analysis.evaluation",
    "importance": "analysis.importance",
    "ablate": "analysis.importance",
    "transfer": "analysis.transfer",
    "phases": "analysis.phases",
    "methods": "analysis.methods",
    "cluster": "engine.cluster",
    "load_model": "model.folder",
    **dict.fromkeys(("correct", "held_out", "open", "predict"), "pipeline.datasets"),
    **dict.fromkeys(("ingest", "synth"), "pipeline.ingest"),
    "library": "pipeline.library",
    "observe": "pipeline.observe",
    **dict.fromkeys(("info", "verify"), "pipeline.inspection"),
    "download": "pipeline.download",
    "export": "pipeline.export",
    "paint": "pipeline.paint",
    "resolution": "pipeline.resolution",
    "measure_environment": "pipeline.snapshot",
    "train": "pipeline.train",
    **dict.fromkeys(("demo", "run"), "workflow"),
}

__all__ = [
    "Flag",
    "GalscaleError",
    "__version__",
    "ablate",
    "cluster",
    "correct",
    "demo",
    "download",
    "evaluate",
    "export",
    "held_out",
    "importance",
    "info",
    "ingest",
    "library",
    "load_model",
    "measure_environment",
    "methods",
    "observe",
    "open",
    "paint",
    "phases",
    "predict",
    "resolution",
    "run",
    "synth",
    "train",
    "transfer",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'galscale' has no attribute {name!r}")
    return getattr(importlib.import_module(f"galscale.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
