"""The figures of `importance`, drawn from one galaxy type's metrics."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.analysis import style
from galscale.analysis.importance.divergence import MASS_BINS
from galscale.analysis.importance.groups import UNSHUFFLED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTITIES = {
    "stellar_mass": "Stellar mass",
    "metallicity": "Metallicity",
    "mean_metallicity_history": "Mean metallicity history",
    "age": "Age",
}
CURVES = ("scatter", "median", "density")
_AXES = {
    "stellar_mass": r"log $M_*$ formed [M$_\odot$]",
    "metallicity": r"log $Z$ [mass fraction]",
    "mean_metallicity_history": r"log $\langle Z(t) \rangle$ [mass fraction]",
    "age": "log age [Gyr]",
}
_MASSES = {"central": r"log halo mass [M$_\odot$]", "satellite": r"log subhalo mass [M$_\odot$]"}
_GROUPS_IN_PANEL = len(style.DASHES) - 1
_BINS_IN_POINT = 8
_PANEL_WIDTH, _LONGEST_LABEL = 2.7, 32


def _label(text: str) -> str:
    return style.plain(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")


def scores(metrics: dict[str, Any], labels: dict[str, str], headings: dict[str, str]) -> Figure:
    quantities, groups = metrics["quantities"], metrics["groups"]
    height = 0.8 + 0.24 * len(groups)
    figure, panels = style.panels(
        len(headings) * len(quantities), len(quantities), height=height, width=_PANEL_WIDTH + 0.2
    )
    for number, axes in enumerate(panels):
        row, column = divmod(number, len(quantities))
        score, quantity = list(headings)[row], quantities[column]
        for place, (name, group) in enumerate(groups.items()):
            if (found := group[quantity].get(score)) is None or not np.isfinite(found["median"]):
                absence = "too few galaxies" if found else "the reference"
                axes.text(-2 * (score != "error"), place, absence, va="center", style="italic")
                continue
            runs = np.array(found["runs"])[np.isfinite(found["runs"])]
            if name == UNSHUFFLED:
                axes.axvspan(runs.min(), runs.max(), color=style.BAND)
            offsets = np.linspace(-0.25, 0.25, len(runs) + 2)[1:-1]
            axes.plot(runs, place + offsets, ".", color=style.COLOURS[2], markersize=4)
            axes.plot(found["quartiles"], [place, place], color="black")
            axes.plot(found["median"], place, "|", color="black", markersize=10, markeredgewidth=2)
        axes.set_yticks(
            range(len(groups)), [_label(labels[n]) if not column else "" for n in groups]
        )
        axes.set(xlabel=headings[score], ylim=(len(groups) - 0.4, -0.6))
        axes.locator_params(axis="x", nbins=4)
        if score == "error":
            axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
        else:
            axes.set_xlim(-2.1, max(0.1, axes.get_xlim()[1]))
        if not row:
            axes.set_title(QUANTITIES[quantity])
    return figure


def _curves(
    metrics: dict[str, Any],
    labels: dict[str, str],
    quantities: list[str],
    draw: Callable[[Axes, str], Callable[[dict[str, np.ndarray]], tuple]],
) -> Figure:
    """A column per quantity, and a row for as many groups as there are kinds of line.

    `draw` prepares a panel, and returns what turns a group's curves into points.
    """
    names = [name for name in metrics["groups"] if name != UNSHUFFLED]
    rows = np.array_split(np.arange(len(names)), -(-len(names) // _GROUPS_IN_PANEL))
    width = _PANEL_WIDTH + 1.8 / len(quantities)  # with room for the legend
    figure, panels = style.panels(
        len(rows) * len(quantities), len(quantities), height=2.5, width=width
    )
    for number, axes in enumerate(panels):
        row, column = divmod(number, len(quantities))
        quantity = quantities[column]
        points = draw(axes, quantity)
        x, y = points(metrics["true"][quantity])
        lines = axes.plot(x, y, color="0.75", linewidth=4, marker="o" * (len(x) == 1))
        look = style.marks if len(x) <= MASS_BINS // _BINS_IN_POINT else style.line
        shown = [UNSHUFFLED, *(names[place] for place in rows[row])]
        for series, name in enumerate(shown):
            curves = metrics["groups"][name][quantity]["curves"]
            lines += axes.plot(*points(curves), **look(series))
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", nbins=5)
        if not row:
            axes.set_title(QUANTITIES[quantity])
        if column == len(quantities) - 1:
            texts = ["true", *(_label(labels[name]) for name in shown)]
            axes.legend(lines, texts, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def scatters(metrics: dict[str, Any], labels: dict[str, str], kind: str) -> Figure:
    edges, occupancy = metrics["log_mass_edges"], metrics["occupancy"]

    def points(curves: dict[str, np.ndarray]) -> tuple:
        weights = (occupancy * np.isfinite(curves["scatter"])).reshape(-1, _BINS_IN_POINT)
        used = weights.any(axis=1)
        return tuple(
            np.average(each.reshape(weights.shape)[used], axis=1, weights=weights[used])
            for each in ((edges[1:] + edges[:-1]) / 2, np.nan_to_num(curves["scatter"]))
        )

    def draw(axes: Axes, _: str) -> Callable:
        axes.set(xlabel=_MASSES[kind], ylabel="scatter [dex]")
        return points

    shown = [q for q, true in metrics["true"].items() if np.isfinite(true["scatter"]).any()]
    return _curves(metrics, labels, shown, draw)


def distributions(metrics: dict[str, Any], labels: dict[str, str]) -> Figure:
    def draw(axes: Axes, quantity: str) -> Callable:
        axes.set(xlabel=_AXES[quantity], ylabel="density [1/dex]")
        return lambda curves: (metrics["true"][quantity]["grid"], curves["density"])

    shown = [q for q, true in metrics["true"].items() if np.isfinite(true["grid"]).all()]
    return _curves(metrics, labels, shown, draw)
