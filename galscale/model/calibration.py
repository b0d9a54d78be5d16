"""A history network whose galaxies are scaled to the right stellar mass.

A network predicts each bin's median rate. The less a halo's history says, the wider the rates
scatter, and the further their medians add up short of the median galaxy.
"""

from dataclasses import dataclass

import numpy as np

from galscale.model.predictor import Network

_MOST_BINS, _FEWEST_GALAXIES = 24, 100
_LARGEST_OFFSET = 0.2  # dex; where most haloes are starless, the median residual is infinite


def _log_mass(histories: np.ndarray, years: np.ndarray) -> np.ndarray:
    return np.log10(1 + np.einsum("ht,t->h", histories[:, 0], years, dtype=float))


@dataclass(frozen=True)
class CalibratedNetwork(Network):
    calibration: dict[str, np.ndarray]
    """The `years` in each bin, and the `offsets` in dex at some predicted `log_masses`."""

    @classmethod
    def fit(
        cls, network: Network, predicted: np.ndarray, true: np.ndarray, years: np.ndarray
    ) -> "CalibratedNetwork":
        """From histories (halo, history, time): the median residual in bins of predicted mass."""
        ours, theirs = _log_mass(predicted, years), _log_mass(true, years)
        count = int(np.clip(len(ours) // _FEWEST_GALAXIES, 1, _MOST_BINS))
        bins = np.array_split(np.argsort(ours), count)
        offsets = np.array([np.median(theirs[rows] - ours[rows]) for rows in bins])
        calibration = {
            "years": years,
            "log_masses": np.array([np.median(ours[rows]) for rows in bins]),
            "offsets": np.clip(offsets, -_LARGEST_OFFSET, _LARGEST_OFFSET),
        }
        return cls(network.exported, network.targets, calibration)

    def __call__(self, inputs: dict[str, np.ndarray], shape: tuple[int, int]) -> np.ndarray:
        histories, table = super().__call__(inputs, shape), self.calibration
        log_mass = _log_mass(histories, table["years"])
        histories[:, 0] *= 10 ** np.interp(log_mass, table["log_masses"], table["offsets"])[:, None]
        return histories
