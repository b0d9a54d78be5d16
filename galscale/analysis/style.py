"""How the reports' figures look: no two series differ by colour alone.

figure, (left, right) = panels(2)
left.plot(x, y, label="true", **line(0))
right.errorbar(x, y, error, label="predicted", **marks(1))
"""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#000000", "#e08a1e", "#2a78c2", "#a3221c", "#3d9970", "#7a4fa3")
DASHES = ("-", ":", "-.", "--", (0, (6, 1.2, 1, 1.2, 1, 1.2)), (0, (9, 3)))
MARKERS = ("o", "^", "s", "D", "v", "X")
HATCHES = ("", "///", "...", "xxx", "\\\\\\", "---")
BAND = "#d9d9d9"
"""The grey of a shaded range."""

SEQUENTIAL = "cividis"
"""A colour map whose lightness only rises."""

_PANEL_WIDTH, _PANEL_HEIGHT = 3.5, 2.8
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "image.cmap": SEQUENTIAL,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "ps.fonttype": 42,  # the PDF backend reads this too, or it subsets each font twice
}


def styled() -> AbstractContextManager[None]:
    """The fonts and sizes, whatever the user's matplotlibrc says. `with Report` enters it."""
    import matplotlib.style

    return matplotlib.style.context(["default", _SETTINGS])


def line(series: int) -> dict[str, Any]:
    """Keywords for `plot` or `stairs`. Series 0, solid black, is the truth or the reference."""
    return {"color": COLOURS[series % len(COLOURS)], "linestyle": DASHES[series % len(DASHES)]}


def marks(series: int) -> dict[str, Any]:
    """The same with markers, for `plot` or `errorbar`."""
    return line(series) | {"marker": MARKERS[series % len(MARKERS)]}


def fill(series: int) -> dict[str, Any]:
    """Keywords for `bar`, `barh` or `fill_between`."""
    colour, hatch = COLOURS[series % len(COLOURS)], HATCHES[series % len(HATCHES)]
    return {"facecolor": (colour, 0.35), "edgecolor": colour, "hatch": hatch}


def panels(
    count: int, columns: int = 3, *, height: float = _PANEL_HEIGHT, width: float = _PANEL_WIDTH
) -> tuple[Figure, list[Axes]]:
    """A figure with exactly `count` panels, row by row. Sizes are inches per panel."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(width * columns, 4.5), height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[divmod(panel, columns)]) for panel in range(count)]


def plain(text: object) -> str:
    """A user's name or path, for a label: dollar signs in it do not start mathematics."""
    return str(text).replace("$", r"\$")
