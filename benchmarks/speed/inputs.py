"""Synthetic stores and models that several rows share. They are made once, and kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import galscale
from benchmarks.speed.rows import size_of
from galscale.engine.store import Store

HALOES = {"small": 3000, "medium": 100_000, "large": 1_000_000}
BOX = {"resolution": 3e10, "tracer_mass": 3e10}
EPOCHS = 3
"""Painting takes as long with any weights."""


def bytes_of(store, names):
    return size_of(*(store / name for name in names if (store / name).exists()))


@dataclass(frozen=True)
class Inputs:
    folder: Path
    seed: int

    @property
    def scratch(self):
        """Emptied after each row."""
        return self.folder / "scratch"

    def _kept(self, name, make):
        path = self.folder / f"seed-{self.seed}" / name
        if not (done := path.with_name(f"{name}.done")).exists():
            make(path)
            done.touch()
        return path

    def halos(self, size):
        settings = BOX | {"count": HALOES[size], "seed": self.seed, "progress": False}
        return self._kept(f"{size}.zarr", lambda path: galscale.synth(path, **settings))

    def model(self, method):
        settings = {"method": method, "epochs": EPOCHS, "progress": False}
        return self._kept(method, lambda p: galscale.train(self.halos("small"), p, **settings))

    def galaxies(self, size):
        settings = {"model": self.model("generative"), "min_mass": 5e10, "progress": False}
        return self._kept(
            f"{size}-galaxies.zarr", lambda p: galscale.paint(self.halos(size), p, **settings)
        )

    def random(self):
        return np.random.default_rng(self.seed)


def length(store):
    return len(Store.open(store))
