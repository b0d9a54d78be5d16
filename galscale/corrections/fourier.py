"""New amplitudes and borrowed phases: eq. 1–8 of the corrections paper, as one inverse DFT."""

import numpy as np

from galscale.corrections.tables import Tables, unit_phases

_OWN_MODES = 2
_OWN_MEAN_BELOW = 9.5  # log M*


def add_variability(
    predicted: np.ndarray,
    amplitudes: np.ndarray | None,
    log_mass: np.ndarray,
    donor: np.ndarray,
    tables: Tables,
) -> np.ndarray:
    """Histories (halo, history, time) with the given amplitudes and their donors' phases.

    Histories from elsewhere have no `amplitudes` from the network. They keep their two slowest
    modes, and take the donor's others, scaled to their own mean.
    """
    count = predicted.shape[1]
    own = np.fft.rfft(predicted)[..., :_OWN_MODES]
    phases = tables.donor_phases[:, :count].take(donor, axis=0)
    phases[..., :_OWN_MODES] = unit_phases(own)
    if amplitudes is None:
        amplitudes = tables.donor_relative_amplitudes[donor, :count] * np.abs(own[..., :1])
        amplitudes[..., :_OWN_MODES] = np.abs(own)
    phases *= amplitudes
    light = log_mass < _OWN_MEAN_BELOW
    phases[light, :, 0] = own[light, :, 0]
    return np.fft.irfft(phases, predicted.shape[-1])
