"""The four filters that keep modified histories physical (corrections paper, §3.3.1)."""

from collections.abc import Collection

import numpy as np

from galscale.timegrid import YEARS_PER_GYR, bin_centres, mass_per_bin

_EARLY_END, _EARLY_FACTOR = 2.8, 2.0  # Gyr
_LATE_START, _LATE_FLOOR = 10.8, 0.35
_RECENT = 1.008  # Gyr
_CANDIDATE_SSFR, _QUENCHED_SSFR = 0.2, 0.006  # per Gyr; the paper prints per year
_QUENCHED_PEAK_FRACTION = 0.01


def quenched_bins(sfr: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(halo, time): the unbroken run of quenched bins that ends each quenched history."""
    formed = np.cumsum(mass_per_bin(sfr, edges), axis=1) / YEARS_PER_GYR  # so rate/formed is 1/Gyr
    low_rate = _QUENCHED_PEAK_FRACTION * sfr.max(axis=1)
    recent = bin_centres(edges) > edges[-1] - _RECENT
    recent[-1] = True
    rate = np.average(sfr[:, recent], axis=1, weights=np.diff(edges)[recent]) if len(sfr) else 0
    # "Or equal" counts a history without stars as quenched, so that it gains none.
    candidate = rate <= _CANDIDATE_SSFR * formed[:, -1]
    confirmed = candidate & ((rate <= low_rate) | (rate <= _QUENCHED_SSFR * formed[:, -1]))
    quiet = (sfr <= _QUENCHED_SSFR * formed) & (sfr <= low_rate[:, None]) & confirmed[:, None]
    return np.logical_and.accumulate(quiet[:, ::-1], axis=1)[:, ::-1]


def apply_filters(
    modified: np.ndarray,
    predicted: np.ndarray,
    edges: np.ndarray,
    *,
    is_central: bool,
    filters: Collection[str],
) -> np.ndarray:
    """Filter histories (halo, history, time) in place, and return the bins left as quenched."""
    early, late = np.searchsorted(bin_centres(edges), [_EARLY_END, _LATE_START])
    # A negative rate has no meaning and no light, so even without the filter it becomes 0.
    np.copyto(modified, predicted if "negative" in filters else 0, where=modified < 0)
    if "early" in filters:
        values, smooth = modified[..., :early], predicted[..., :early]
        np.clip(values, smooth / _EARLY_FACTOR, smooth * _EARLY_FACTOR, out=values)
    quenched = np.zeros(predicted[:, 0].shape, bool)
    if "quenched" in filters:
        quenched = quenched_bins(predicted[:, 0], edges)
        np.copyto(modified, predicted, where=quenched[:, None])
    if "late" in filters and is_central:
        values = modified[..., late:]
        np.maximum(values, _LATE_FLOOR * predicted[..., late:], out=values)
    return quenched
