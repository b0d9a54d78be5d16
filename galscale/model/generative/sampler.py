"""The trained generative networks as plain arrays, and drawing galaxies from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.columns import Columns
from galscale.model.exported import packed
from galscale.model.generative.inputs import GrowthEncoder, halo_rows, per_bin
from galscale.model.generative.scheme import Scales, mean_metallicity, metal_level
from galscale.randomness import keyed_bits
from galscale.timegrid import YEARS_PER_GYR, TimeGrid

LAYERS = (
    *("mass.first", "mass.second", "mass.readout"),
    *("history.first", "history.second", "history.context", "history.start"),
    *("history.gru", "history.state", "history.head", "history.readout"),
)
"""The affine maps, in the order in which the kernel numbers them."""


@dataclass(frozen=True)
class Drawn:
    counts: np.ndarray
    """(halo, time): particles."""
    metallicity: np.ndarray
    """(halo, time), where there are any."""
    mean_metallicity: np.ndarray
    """As it was drawn. The bins were told of it, and their mean comes close."""
    outputs: np.ndarray
    """If traced, (halo, time + 1, output): the history network's, and last the mass network's."""


@dataclass(frozen=True)
class Sampler:
    weights: Columns
    """Keras's own, as "network.layer.variable"."""
    scales: Scales

    @cached_property
    def _layers(self) -> tuple[np.ndarray, np.ndarray]:
        """All the packed weights, and each layer's offset among them, inputs and units."""
        weights = dict(self.weights)
        weights["history.state.kernel"] = weights["history.gru.recurrent_kernel"]
        weights["history.gru.bias"], weights["history.state.bias"] = weights["history.gru.bias"]
        kernels = [weights[f"{name}.kernel"] for name in LAYERS]
        each = [packed(k, weights[f"{name}.bias"]) for name, k in zip(LAYERS, kernels, strict=True)]
        offsets = np.cumsum([0, *map(len, each[:-1])])
        return np.concatenate(each), np.column_stack([offsets, [k.shape for k in kernels]])

    def draw(self, inputs: Columns, keys: np.ndarray, grid: TimeGrid, trace: bool = False) -> Drawn:
        """A galaxy for each of `keys` (draw, halo), which are random bits; draw by draw."""
        from galscale.model.generative.kernel import draw_galaxies  # a driver need not load numba

        halos, biases = halo_rows(inputs), self.weights["history.readout_bins.bias"]
        budget = self.scales.budget(inputs["peak_mass"], grid).astype(np.float32)
        counts, metallicity = np.empty((2, *keys.shape, len(grid)), np.float32)
        means = np.empty(keys.shape, np.float32)
        outputs = np.zeros((*keys.shape, (len(grid) + 1) * trace, biases.shape[1]), np.float32)
        draw_galaxies(
            *self._layers,
            self.weights["history.head_bins.bias"],
            biases,
            self.scales.calendar(grid.edges),
            metal_level(self.scales.metallicity_range).astype(np.float32),
            per_bin(inputs),
            halos,
            budget,
            keys,
            counts,
            metallicity,
            means,
            outputs,
        )
        return Drawn(
            *(a.reshape(keys.size, *a.shape[2:]) for a in (counts, metallicity, means, outputs))
        )

    def __call__(
        self, inputs: Columns, ids: np.ndarray, grid: TimeGrid, seed: int, realisations: range
    ) -> Columns:
        """The histories, one realisation after another. Starless bins' metals mean nothing."""
        keys = np.stack([keyed_bits(ids, "galaxy", seed, each) for each in realisations])
        rates = self.scales.particle_mass / YEARS_PER_GYR / np.diff(grid.edges)
        drawn = self.draw(inputs, keys, grid)
        histories = {"sfr_history": (drawn.counts * rates).astype(np.float32)}
        if self.has_metals:
            # The chain's small errors add up, and would widen the mass–metallicity relation.
            reached = mean_metallicity(drawn.counts, drawn.metallicity)
            factor = drawn.mean_metallicity / np.where(reached > 0, reached, np.float32(1))
            limits = self.scales.metallicity_range.tolist()
            histories["metallicity_history"] = np.clip(drawn.metallicity * factor[:, None], *limits)
        return histories

    @property
    def has_metals(self) -> bool:
        return bool(len(self.scales.metallicity_range))


@dataclass(frozen=True)
class Generator:
    """One galaxy type's part of a generative model. The types share the sampler."""

    encoder: GrowthEncoder
    sampler: Sampler
    fingerprints: np.ndarray
    """Of some training galaxies' histories, by which `evaluate` knows a training store."""
