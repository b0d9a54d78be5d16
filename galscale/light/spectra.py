"""Spectra: lines drawn onto a library's wavelengths, and rebinning that conserves flux."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.populations import SPEED_OF_LIGHT, Populations
from galscale.units import in_unit

_MAX_PIXELS = 200_000


@dataclass(frozen=True, eq=False)
class Spectra:
    """Which spectra to make."""

    wavelengths: np.ndarray | None = None
    """The centres of pixels in Å, in the frame of the observation; by default the library's."""
    lines: bool = True


def checked_wavelengths(wavelengths: Any) -> np.ndarray:
    """The centres of pixels, from numbers, an .npy file or the text START:STOP:STEP[:log]."""
    try:
        if isinstance(wavelengths, str | Path) and str(wavelengths).endswith(".npy"):
            wavelengths = np.load(Path(wavelengths).expanduser())
        centres = _grid(wavelengths) if isinstance(wavelengths, str) else _angstroms(wavelengths)
    except OSError as error:
        raise GalscaleError(f"--wavelengths {wavelengths} cannot be read ({error}).") from error
    except (TypeError, ValueError, EOFError):
        centres = np.empty(0)
    sound = centres.ndim == 1 and 2 <= len(centres) <= _MAX_PIXELS and np.isfinite(centres).all()
    if not (sound and (np.diff(centres) > 0).all() and _edges(centres)[0] > 0):
        shown = repr(wavelengths) if isinstance(wavelengths, str) else f"{centres.size} values"
        raise GalscaleError(
            f"--wavelengths is {shown}; expected 2 to {_MAX_PIXELS:,} positive, rising pixel "
            "centres in Å. Give START:STOP:STEP, such as 3600:9800:2, or 3600:9800:1e-4:log for "
            "steps in log10; or an .npy file; or, in Python, an array."
        )
    return centres


def _angstroms(values: Any) -> np.ndarray:
    return np.array(in_unit("--wavelengths", values, "Angstrom"), float)


def _grid(text: str) -> np.ndarray:
    start, stop, step = map(float, text.removesuffix(":log").split(":"))
    logarithmic = text.endswith(":log")
    if not (0 < start < stop < np.inf and step > 0):
        raise ValueError(text)
    span = np.log10(stop / start) if logarithmic else stop - start
    offsets = step * np.arange(int(min(span / step + 1e-9, _MAX_PIXELS)) + 1)
    return start * 10**offsets if logarithmic else start + offsets


def _edges(centres: np.ndarray) -> np.ndarray:
    """Midway between the centres, and as far again beyond the outer ones."""
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([2 * centres[:1] - middles[0], middles, 2 * centres[-1:] - middles[-1]])


def distinct(wavelengths: np.ndarray) -> np.ndarray:
    """Fit for labels: a library may sample an edge twice, once for each side."""
    return np.where(np.append(np.diff(wavelengths) == 0, False), 1 - 1e-6, 1) * wavelengths


def shared_between_samples(points: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear interpolation: the indices into `axis` around each point, and their shares."""
    position = np.interp(points, axis, np.arange(len(axis)))
    below = np.minimum(position.astype(int), len(axis) - 2)
    return np.array([below, below + 1]), np.array([1 - (position - below), position - below])


def trapezium_weights(axis: np.ndarray) -> np.ndarray:
    """The length of a rising axis that each sample stands for."""
    steps = np.diff(axis)
    return (np.append(steps, 0) + np.append(0, steps)) / 2


def line_profiles(populations: Populations) -> np.ndarray:
    """(line, wavelength): the Lsun/Hz to add to the continuum, per Lsun of each line.

    They are Gaussians. A line without a width is shared between the two samples around it.
    """
    axis, centres = populations.wavelengths, populations.line_wavelengths
    profiles = np.zeros((len(centres), len(axis)))
    bandwidths = trapezium_weights(-SPEED_OF_LIGHT / axis)  # Hz
    drawn = (centres > axis[0]) & (centres < axis[-1]) & (not populations.lines_in_continuum)
    for line in np.flatnonzero(drawn):
        if width := populations.line_widths[line]:
            offset = (axis - centres[line]) / width
            profiles[line] = np.where(np.abs(offset) < 6, np.exp(-0.5 * offset**2), 0)
        else:
            samples, shares = shared_between_samples(centres[line], axis)
            profiles[line, samples] = shares / bandwidths[samples]
        profiles[line] /= profiles[line] @ bandwidths
    return profiles


def rebinning(axis: np.ndarray, centres: np.ndarray) -> Any:
    """Sparse (sample, pixel): each pixel's mean over frequency, of a spectrum that is linear in
    frequency between the wavelengths `axis`."""
    from scipy.sparse import csr_array  # slow to import

    edges = _edges(centres)
    if edges[0] < axis[0] or edges[-1] > axis[-1]:
        raise GalscaleError(
            f"--wavelengths has pixels from {edges[0]:.5g} to {edges[-1]:.5g} Å; expected them "
            f"within the library's {axis[0]:.5g} to {axis[-1]:.5g} Å in this frame. Narrow them."
        )
    # Minus the frequency rises with wavelength. Each piece lies in one pixel, between two samples.
    axis, edges = -1 / axis, -1 / edges
    cuts = np.union1d(edges, axis[(axis > edges[0]) & (axis < edges[-1])])
    pixels = np.searchsorted(edges, cuts[:-1], "right") - 1
    samples, shares = shared_between_samples((cuts[1:] + cuts[:-1]) / 2, axis)
    weights = shares * np.diff(cuts) / np.diff(edges)[pixels]
    places = (samples.ravel(), np.tile(pixels, 2))
    return csr_array((weights.ravel(), places), (len(axis), len(centres)))
