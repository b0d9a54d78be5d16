"""One galaxy type's transforms and networks, applied to haloes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.model.exported import Exported
from galscale.model.inputs import Encoder
from galscale.model.quantile import Transform
from galscale.model.recognition import fingerprints

NETWORKS = ("history", "amplitude")


@dataclass(frozen=True)
class Network:
    exported: Exported
    targets: Transform

    @cached_property
    def _runtime(self) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
        from galscale.model.runtime import Runtime  # a driver need not load numba

        return Runtime(self.exported)

    def __call__(self, inputs: dict[str, np.ndarray], shape: tuple[int, int]) -> np.ndarray:
        """(halo, history, bin or mode), in physical units. Scalar outputs only guide training."""
        values = self.targets.inverse(self._runtime(inputs))
        return values[:, : shape[0] * shape[1]].reshape(len(values), *shape)


@dataclass(frozen=True)
class Predictor:
    encoder: Encoder
    networks: dict[str, Network]
    corrections: dict[str, np.ndarray]
    """The fields of `corrections.tables.Tables`."""

    @property
    def fingerprints(self) -> np.ndarray:
        return fingerprints(self.corrections["donors"][:, 0])
