"""Replacing a network's inputs by Gaussian noise that follows the haloes."""

import numpy as np

from galscale.columns import Columns
from galscale.model.generative.inputs import GrowthEncoder
from galscale.model.inputs import Encoder
from galscale.randomness import keyed_uniform


def replace_with_noise(
    inputs: Columns, encoder: Encoder, features: tuple[str, ...], keys: np.ndarray, *seeds: int
) -> None:
    """In place: the features, and what the encoder derived from them."""
    from scipy.special import ndtri

    def fill(name: str, values: np.ndarray) -> None:
        for time, row in enumerate(np.atleast_2d(values.T)):
            uniform = keyed_uniform(keys, f"noise {name}", *seeds, time)
            row[:] = ndtri(np.maximum(uniform, 2.0**-54))

    for cube, names in encoder.labels.items():
        for name in set(names) & set(features):
            fill(name, inputs[cube][..., names.index(name)])
    if isinstance(encoder, GrowthEncoder) and encoder.growth_source in features:
        # Unlike the others it is no Gaussian score, so it keeps each bin's mean and deviation.
        growth = inputs["growth"]
        mean, deviation = growth.mean(axis=0, dtype=float), growth.std(axis=0, dtype=float)
        fill("growth", growth)
        growth[:] = mean + deviation * growth
