"""The four filters that keep modified histories physical (corrections paper, §3.3.1)."""

from collections.abc import Collection

import numpy as np

from galscale.timegrid import bin_centres

_EARLY_END, _EARLY_FACTOR = 2.8, 2.0  # Gyr
_LATE_START, _LATE_FLOOR = 10.8, 0.35
_RECENT = 1.008  # Gyr
_CANDIDATE_SSFR, _QUENCHED_SSFR = 0.2, 0.006  # per Gyr; the paper prints per year
_QUENCHED_PEAK_FRACTION = 0.01


def quenched_bins(sfr: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(halo, time): the unbroken run of quenched bins that ends each quenched history."""
    widths = np.diff(edges)
    recent = bin_centres(edges) > edges[-1] - _RECENT
    recent[-1] = True
    rate = np.einsum("ht,t->h", sfr[:, recent], widths[recent] / widths[recent].sum())
    formed = np.einsum("ht,t->h", sfr, widths)  # in such units that rate / formed is per Gyr
    # "Or equal" counts a history without stars as quenched, so that it gains none.
    walk_starts = sfr[:, -1] <= _QUENCHED_SSFR * formed
    rows = np.flatnonzero((rate <= _CANDIDATE_SSFR * formed) & walk_starts)
    candidates = sfr[rows]
    low_rate = _QUENCHED_PEAK_FRACTION * candidates.max(axis=1)
    confirmed = (rate[rows] <= low_rate) | (rate[rows] <= _QUENCHED_SSFR * formed[rows])
    quiet = candidates <= np.minimum(
        _QUENCHED_SSFR * np.cumsum(candidates * widths, axis=1), low_rate[:, None]
    )
    quenched = np.zeros(sfr.shape, bool)
    quenched[rows, ::-1] = np.logical_and.accumulate(quiet[:, ::-1] & confirmed[:, None], axis=1)
    return quenched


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
