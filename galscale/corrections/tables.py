"""What the corrections keep of one galaxy type's training set.

Both sets of mass bins are fixed here. The paper takes them from the sample being painted, which
lets a box's dwarf haloes change its massive galaxies.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galscale.corrections.normalisation import MASS_BINS, Moments
from galscale.timegrid import mass_per_bin

DONOR_BINS = 15


def log_formed_mass(histories: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Of histories (halo, history, time), whose first is the star formation rate."""
    with np.errstate(divide="ignore"):
        return np.log10(mass_per_bin(histories[:, 0], edges).sum(axis=1, dtype=float))


def unit_phases(spectrum: np.ndarray) -> np.ndarray:
    """exp(iθ), with θ = 0 for a mode that has no amplitude."""
    size = np.abs(spectrum)
    return np.divide(spectrum, size, out=np.ones_like(spectrum), where=size > 1e-30)


def _mass_bin(log_mass: np.ndarray, edges: np.ndarray) -> np.ndarray:
    inside = (log_mass >= edges[0]) & (log_mass <= edges[-1])
    return np.where(inside, np.searchsorted(edges[1:-1], log_mass, side="right"), -1)


@dataclass(frozen=True)
class Tables:
    donor_edges: np.ndarray
    """The 14 values of predicted log M* that part the percentile bins."""
    donor_counts: np.ndarray
    donors: np.ndarray
    """True histories (donor, history, time), in order of bin."""
    mass_edges: np.ndarray
    training_count: np.ndarray
    training_deviation: np.ndarray
    """Of the true histories: (mass bin, history, time)."""

    @classmethod
    def fit(
        cls,
        true: np.ndarray,
        predicted: np.ndarray,
        edges: np.ndarray,
        priority: np.ndarray,
        donors: int,
    ) -> "Tables":
        """From training galaxies. Each bin keeps up to `donors`, those of lowest `priority`."""
        log_mass = log_formed_mass(predicted, edges)
        known = log_mass[np.isfinite(log_mass)] if np.isfinite(log_mass).any() else np.zeros(1)
        donor_edges = np.quantile(known, np.arange(1, DONOR_BINS) / DONOR_BINS)
        donor_bin = np.searchsorted(donor_edges, log_mass, side="right")
        candidates = np.argsort(priority)
        candidates = candidates[true[candidates, 0].any(axis=1)]  # no stars, no phases
        chosen = [candidates[donor_bin[candidates] == b][:donors] for b in range(DONOR_BINS)]
        mass_edges = np.linspace(known.min(), known.max(), MASS_BINS + 1)
        moments = Moments.of(true, _mass_bin(log_mass, mass_edges))
        counts = np.array([len(rows) for rows in chosen])
        histories = true[np.concatenate(chosen)]
        return cls(donor_edges, counts, histories, mass_edges, moments.count, moments.deviation)

    def mass_bin(self, log_mass: np.ndarray) -> np.ndarray:
        """The normalisation's bin, or -1 outside them."""
        return _mass_bin(log_mass, self.mass_edges)

    def draw(self, log_mass: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Each galaxy's donor, from its own bin or the nearest that has any."""
        filled = np.flatnonzero(self.donor_counts)
        nearest = filled[np.abs(np.arange(DONOR_BINS)[:, None] - filled).argmin(axis=1)]
        bins = nearest[np.searchsorted(self.donor_edges, log_mass, side="right")]
        first = np.cumsum(self.donor_counts) - self.donor_counts
        return first[bins] + (uniform * self.donor_counts[bins]).astype(int)

    @cached_property
    def donor_phases(self) -> np.ndarray:
        return unit_phases(np.fft.rfft(self.donors))

    @cached_property
    def donor_relative_amplitudes(self) -> np.ndarray:
        """Over that of mode 0."""
        amplitudes = np.abs(np.fft.rfft(self.donors))
        mean = amplitudes[..., :1]
        return np.divide(amplitudes, mean, out=np.zeros_like(amplitudes), where=mean > 0)
