"""Drawing a figure from its numbers. A panel with nothing to show is left out."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.analysis import style
from galscale.analysis.evaluation.curves import Curve
from galscale.analysis.evaluation.painters import DRAWN
from galscale.analysis.report import Report
from galscale.schema import STAGES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_LOOKS = {name: number for number, name in enumerate(("true", *STAGES))} | {
    DRAWN: len(STAGES)
}
_MOST_TICKS = 5
_FEW_POINTS = 4  # a line this short needs markers to be seen

# Inches.
_PAGE_WIDTH, _NARROWEST, _PANEL_WIDTH, _PANEL_HEIGHT = 11.5, 5.6, 3.6, 2.75
_X_LABEL = 0.25
_LEFT, _RIGHT, _BELOW, _ABOVE, _LEGEND, _BAR = 0.76, 0.16, 0.5, 0.28, 0.25, 0.7
_MOST_TICKS_ABREAST = 3


@dataclass(frozen=True)
class Lines:
    """The first curve's range is shaded, and that of `outlined` is drawn in thin lines."""

    title: str
    xlabel: str
    ylabel: str
    curves: dict[str, Curve]
    settings: dict[str, Any] = field(default_factory=dict)
    """For `Axes.set`."""
    steps: bool = False
    """Whether the curves are histograms, on equal bins."""
    outlined: str | None = None

    def is_empty(self) -> bool:
        first = next(iter(self.curves.values()), None)
        return first is None or not np.isfinite(first.y).any()

    def draw(self, axes: Axes, looks: dict[str, int]) -> None:
        for place, (name, curve) in enumerate(self.curves.items()):
            look = style.line(looks[name])
            if self.steps:
                half = (curve.x[1] - curve.x[0]) / 2
                x = np.append(curve.x - half, curve.x[-1] + half)
                axes.plot(np.repeat(x, 2), np.pad(np.repeat(curve.y, 2), 1), **look)
                continue
            marker = style.marks(looks[name])["marker"] if len(curve.x) < _FEW_POINTS else ""
            axes.plot(curve.x, curve.y, marker=marker, **look)
            if curve.low is None or curve.high is None:
                continue
            if place == 0:
                axes.fill_between(curve.x, curve.low, curve.high, color=style.BAND)
            elif name == self.outlined:
                axes.plot(curve.x, np.c_[curve.low, curve.high], linewidth=0.6, **look)


@dataclass(frozen=True)
class Map:
    """Values (x, y) on a grid. NaN is left white."""

    title: str
    xlabel: str
    ylabel: str
    x_edges: np.ndarray
    y_edges: np.ndarray
    values: np.ndarray
    limits: tuple[float, float]
    """Of the colour scale, which a figure's maps share."""
    meaning: str
    settings: dict[str, Any] = field(default_factory=dict)

    def is_empty(self) -> bool:
        return not np.isfinite(self.values).any()

    def draw(self, axes: Axes, looks: dict[str, int]) -> None:
        low, high = self.limits
        extent = (self.x_edges[0], self.x_edges[-1], self.y_edges[0], self.y_edges[-1])
        placing: Any = {"origin": "lower", "aspect": "auto", "interpolation": "none"}
        colours = f"{style.SEQUENTIAL}_r"
        axes.imshow(self.values.T, colours, vmin=low, vmax=high, extent=extent, **placing)


def density(
    labels: tuple[str, str, str], x: np.ndarray, y: np.ndarray, edges: list[np.ndarray]
) -> Map:
    """A histogram of points, as a share of its fullest cell. `labels` are the title, x and y."""
    known = np.isfinite(x) & np.isfinite(y)
    counts = np.histogram2d(x[known], y[known], edges)[0]
    shares = np.where(counts > 0, counts / max(counts.max(), 1), np.nan)
    return Map(*labels, edges[0], edges[1], shares, (0, 1), "Galaxies, over the fullest cell's")


def show(report: Report, name: str, rows: Iterable[Iterable[Lines | Map]], caption: str) -> None:
    """Add a figure to the page, and its curves to the metrics."""

    kept = [[panel for panel in row if not panel.is_empty()] for row in rows]
    if not (kept := [row for row in kept if row]):
        return
    if max(map(len, kept)) == 1:
        kept = [[row[0] for row in kept]]
    panels = [panel for row in kept for panel in row]
    lines = [panel for panel in panels if isinstance(panel, Lines)]
    looks = _looks([name for panel in lines for name in panel.curves])
    figure, grid = _grid([len(row) for row in kept], legend=len(looks) > 1, colour_bar=not lines)
    for panel, axes in zip(panels, grid, strict=False):
        panel.draw(axes, looks)
        axes.locator_params(nbins=_MOST_TICKS)
        if max(map(len, kept)) > 3:
            axes.locator_params("x", nbins=_MOST_TICKS_ABREAST)
        axes.set_title(panel.title, y=1)
        axes.set(xlabel=panel.xlabel, ylabel=panel.ylabel, **panel.settings)
    if isinstance(panels[0], Map):
        figure.colorbar(grid[0].images[0], cax=grid[-1], label=panels[0].meaning)
    elif len(looks) > 1:
        _legend(figure, looks)
    report.figure(name, figure, caption)
    if lines:
        report.metrics.setdefault("figures", {})[name] = [_numbers(panel) for panel in lines]


def _looks(names: list[str]) -> dict[str, int]:
    """The truth and the stages look the same in every figure. Others take what is left."""
    usual = {name: number for name, number in _USUAL_LOOKS.items() if name in names}
    free = (number for number in itertools.count() if number not in usual.values())
    return {name: usual[name] if name in usual else next(free) for name in dict.fromkeys(names)}


def _grid(lengths: list[int], legend: bool, colour_bar: bool) -> tuple[Figure, list[Axes]]:
    """Rows of these lengths, and last any colour bar.

    The margins are fixed, because fitting them would take longer than all of the drawing.
    """
    from matplotlib.figure import Figure

    pitch = float(np.clip(_PANEL_WIDTH * max(lengths), _NARROWEST, _PAGE_WIDTH)) / max(lengths)
    width = pitch * max(lengths) + _RIGHT + colour_bar * _BAR
    top = _PANEL_HEIGHT * len(lengths)
    figure = Figure(figsize=(width, top + legend * _LEGEND))
    size = (pitch - _LEFT, _PANEL_HEIGHT - _BELOW - _ABOVE)
    boxes = [
        (column * pitch + _LEFT, top - (row + 1) * _PANEL_HEIGHT + _BELOW, *size)
        for row, length in enumerate(lengths)
        for column in range(length)
    ]
    if colour_bar:
        boxes.append((pitch * max(lengths) + _RIGHT, _BELOW, _RIGHT, top - _BELOW - _ABOVE))
    inches = np.tile(figure.get_size_inches(), 2)
    grid = [figure.add_axes(tuple(box / inches)) for box in boxes]
    for axes in grid[: sum(lengths)]:
        axes.xaxis.set_label_coords(0.5, -_X_LABEL / size[1])
    return figure, grid


def _legend(figure: Figure, looks: dict[str, int]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style.line(number)) for number in looks.values()]
    spacing: Any = {"borderaxespad": 0.2, "columnspacing": 1, "handletextpad": 0.4}
    figure.legend(handles, list(looks), loc="upper center", ncols=len(looks), **spacing)


def _numbers(panel: Lines) -> dict[str, Any]:
    curves = {
        name: {key: values for key, values in vars(curve).items() if values is not None}
        for name, curve in panel.curves.items()
    }
    return {"title": panel.title, "x": panel.xlabel, "y": panel.ylabel, "curves": curves}
