"""The report's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.analysis import style
from galscale.analysis.transfer.satellites import Losses
from galscale.analysis.transfer.shifts import LOG_EDGES, Comparison, FeatureShift
from galscale.analysis.transfer.trust import TOLERANCES, Verdict
from galscale.schema import GALAXY_TYPES, TEMPORAL_FEATURES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MASS = r"$\log_{10}$ peak halo mass [M$_\odot$]"
_OUTCOMES = {"log_formed_mass": "Shift in stellar mass [dex]", "age": "Shift in age [Gyr]"}
_CENTRES = (LOG_EDGES[1:] + LOG_EDGES[:-1]) / 2
_DARK_BELOW = 0.55  # of the colour map


def outcomes(verdicts: dict[str, Verdict], comparison: Comparison) -> Figure | None:
    shifts = {
        (name, kind): comparison.outcome(name, GALAXY_TYPES.index(kind))
        for name in TOLERANCES
        for kind in verdicts
    }
    shifts = {key: each for key, each in shifts.items() if np.isfinite(each[0]).any()}
    if not shifts:
        return None
    figure, panels = style.panels(len(shifts), max(len(shifts) // 2, 1), width=4.2)
    for axes, ((name, kind), (shift, error)) in zip(panels, shifts.items(), strict=True):
        axes.axhspan(-TOLERANCES[name], TOLERANCES[name], color=style.BAND, label="tolerance")
        if trusted := verdicts[kind].trusted:
            span = np.log10(trusted)
            axes.axvspan(*span, label="trusted", fill=False, hatch="//", color="0.7", linewidth=1)
        axes.axhline(0, color="0.4", linewidth=0.6)
        known = np.isfinite(shift)
        axes.errorbar(_CENTRES[known], shift[known], error[known], **style.marks(0))
        axes.set(xlabel=_MASS, ylabel=_OUTCOMES[name], title=f"{kind.capitalize()}s")
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=2)
    return figure


def _map(axes: Axes, edges: np.ndarray, shift: FeatureShift, bins: slice) -> Any:
    """Distances by mass and one other axis, with a mark on each flagged cell."""
    distance, masses = shift.distance[bins].T, LOG_EDGES[bins.start : bins.stop + 1]
    mesh = axes.pcolormesh(masses, edges, distance, vmin=0, vmax=1, rasterized=True)
    # Where haloes have gone missing, the median of the rest may have moved either way.
    gone = np.abs(shift.missing) > shift.distance / 2
    moved = ~gone & (np.abs(shift.shift) > 0)
    marks = {"^": moved & (shift.shift > 0), "v": moved & (shift.shift < 0), "o": ~moved}
    for marker, chosen in marks.items():
        rows, columns = np.nonzero((shift.flagged & chosen)[bins].T)
        colours = np.where(distance[rows, columns] < _DARK_BELOW, "white", "black").tolist()
        heights = (edges[rows] + edges[rows + 1]) / 2
        axes.scatter(_CENTRES[bins][columns], heights, 11, colours, marker=marker, linewidths=0)
    axes.set_xlabel(_MASS)
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    return mesh


def _filled(shifts: dict[str, FeatureShift]) -> slice:
    known = np.flatnonzero(np.isfinite(next(iter(shifts.values())).distance[:, 0]))
    return slice(known[0], known[-1] + 1)


def temporal(shifts: dict[str, FeatureShift], ages: np.ndarray) -> Figure:
    """`ages` are those of the epochs."""
    figure, panels = style.panels(
        len(shifts), 4 if len(shifts) in (4, 7, 8) else 3, height=2.4, width=3
    )
    edges = np.concatenate([[0], (ages[1:] + ages[:-1]) / 2, ages[-1:]])
    for axes, (name, shift) in zip(panels, shifts.items(), strict=True):
        mesh = _map(axes, edges, shift, _filled(shifts))
        axes.set(title=name, ylabel="Cosmic time [Gyr]")
    figure.colorbar(mesh, ax=panels, label="Distance from training", aspect=30, shrink=0.9)
    return figure


def static(shifts: dict[str, FeatureShift]) -> Figure:
    figure, (axes,) = style.panels(1, height=1.4 + 0.24 * len(shifts), width=6.5)
    arrays = zip(*(vars(each).values() for each in shifts.values()), strict=True)
    stacked = FeatureShift(*map(np.hstack, arrays))
    mesh = _map(axes, np.arange(len(shifts) + 1), stacked, _filled(shifts))
    axes.set_yticks(np.arange(len(shifts)) + 0.5, list(shifts))
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    figure.colorbar(mesh, ax=axes, label="Distance from training")
    return figure


def by_cube(shifts: dict[str, FeatureShift], ages: np.ndarray) -> dict[str, Figure]:
    """The figures that there is something to draw in."""
    known = {name: each for name, each in shifts.items() if np.isfinite(each.distance).any()}
    changing = {name: each for name, each in known.items() if name in TEMPORAL_FEATURES}
    fixed = {name: each for name, each in known.items() if name not in changing}
    drawn = {"temporal": temporal(changing, ages)} if changing else {}
    return drawn | ({"static": static(fixed)} if fixed else {})


def satellites(losses: Losses) -> Figure:
    figure, (axes,) = style.panels(1, width=5.2, height=3.2)
    masses, counted = _CENTRES[losses.bins], np.isfinite(losses.lost[:-1])
    axes.axhline(0, color="0.4", linewidth=0.6)
    if counted.any():
        lost, error = losses.lost[:-1][counted], losses.error[:-1][counted]
        axes.errorbar(
            masses[counted], lost, error, label="missing from its hosts", **style.marks(0)
        )
    axes.plot(masses, losses.stripped[:-1], label="stripped below its limit", **style.marks(1))
    axes.set(xlabel=_MASS, ylabel="Share of satellites that the box lacks")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
