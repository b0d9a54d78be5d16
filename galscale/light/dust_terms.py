"""Bands as a few terms each, so that dust can differ between galaxies at little cost.

Dust reddens the light within a band, so no one factor dims it rightly. But its transmission
anywhere in the band is a fixed mixture of that at a few chosen wavelengths, whatever the optical
depths (an interpolative decomposition). A band then has one term for each of those wavelengths.
"""

import numpy as np

from galscale.light.dust import MAX_DEPTH
from galscale.light.lanes import LANES

# Terms are added until every population is right at every trial depth, and so every galaxy is. The
# error allowed is 0.002 mag without dust, and grows 2.5 times with each 5 mag that dust takes.
_TOLERANCE, _GROWTH, _FLOOR = 2e-3, 0.2, 1e-8

_OLD_TRIALS = np.column_stack([MAX_DEPTH * np.linspace(0, 1, 25) ** 1.5, np.zeros(25)])
_YOUNG_TRIALS = MAX_DEPTH * (np.indices((9, 9)).reshape(2, -1).T / 8) ** 2


def split_into_terms(
    samples: np.ndarray, weights: np.ndarray, curves: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms of the quantities `samples` (..., sample) @ `weights` (sample, quantity).

    `curves` is (2, sample). Returns the terms' weights, curves and targets, as `Terms` has them.
    """
    populations = samples.reshape(-1, samples.shape[-1])
    trials = _YOUNG_TRIALS if curves[1].any() else _OLD_TRIALS
    term_weights, term_curves, targets = [], [], []
    for first in range(0, weights.shape[1], LANES):
        runs: list[tuple[np.ndarray, np.ndarray]] = []
        for lane, column in enumerate(weights.T[first : first + LANES]):
            used = np.flatnonzero(column)
            chosen, mixtures = _decompose(
                populations[:, used] * column[used], np.exp(-trials @ curves[:, used])
            )
            for rank, (sample, mixture) in enumerate(zip(used[chosen], mixtures, strict=True)):
                if rank == len(runs):
                    runs.append((np.zeros((len(weights), LANES)), np.zeros((2, LANES))))
                runs[rank][0][used, lane] = mixture * column[used]
                runs[rank][1][:, lane] = curves[:, sample]
        term_weights += [run[0] for run in runs]
        term_curves += [run[1] for run in runs]
        targets += [first] * len(runs)
    return np.hstack(term_weights), np.hstack(term_curves), np.array(targets)


def _decompose(flux: np.ndarray, transmission: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen samples, and their shares (chosen, sample) in every sample's transmission.

    `flux` is (population, sample), and `transmission` (trial, sample), the first without dust.
    """
    from scipy.linalg import qr  # slow to import

    count = flux.shape[1]
    flux = flux[flux.any(axis=1)]
    if count > 2 and len(flux):
        flux = flux / flux.sum(axis=1, keepdims=True)
        exact, typical = flux @ transmission.T, flux.mean(axis=0)
        allowed = _TOLERANCE * exact ** (1 - _GROWTH) + _FLOOR
        scaled = transmission * (_TOLERANCE / allowed.min(axis=0))[:, None]
        order = qr(scaled * typical**0.25, mode="r", pivoting=True)[1]
        scaled[0] *= 1e3  # a galaxy without dust should come out as it does without the option
        for rank in range(1, min(scaled.shape)):
            chosen = order[:rank]
            mixtures = np.linalg.lstsq(scaled[:, chosen], scaled)[0]
            if (np.abs(flux @ mixtures.T @ transmission[:, chosen].T - exact) <= allowed).all():
                return chosen, mixtures
    return np.arange(count), np.eye(count)
