"""summary.png: a first look at a catalogue."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from galscale.atomic import atomic
from galscale.columns import Columns, joined, take
from galscale.engine.passes import Runner, blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.randomness import keyed_uniform
from galscale.schema import SOLAR_METALLICITY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 20_000
_AUTHOR = "galscale"
_SHOWN = ("is_central", "peak_mass", "stellar_mass", "metallicity", "magnitude", "sfr_history")
_TYPES = (("centrals", True, "o", "#1f5fa8"), ("satellites", False, "^", "#f0932b"))
_STELLAR_MASS = r"Stellar mass [$M_\odot$]"


def check_figure_path(path: Path) -> None:
    """Refuse to draw over a file that is not an earlier figure of galscale's."""
    if path.exists():
        with path.open("rb") as stream:
            if f"Software\0{_AUTHOR}".encode() not in stream.read(256):
                raise GalscaleError(
                    f"{path} was not written by galscale, and not even --overwrite replaces it. "
                    "Move it, or choose another output folder."
                )


def _sample(store: Store, rows: slice) -> Columns:
    columns = store.read(("halo_id", *_SHOWN), rows)
    chosen = keyed_uniform(columns["halo_id"], "summary") < _POINTS / len(store)
    chosen &= columns["stellar_mass"] > 0
    return take(columns, chosen)


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, is_central: np.ndarray) -> None:
    size = np.clip(6000 / max(len(x), 1), 1, 16)
    for label, central, marker, colour in _TYPES:
        if (rows := is_central == central).any():
            style: Any = {"marker": marker, "color": colour, "alpha": 0.7, "linewidths": 0}
            axes.scatter(x[rows], y[rows], size, label=label, **style)


def _histories(axes: Axes, galaxies: Columns, edges: np.ndarray) -> None:
    mass = galaxies["stellar_mass"]
    if len(mass):
        targets = np.geomspace(mass.max(), np.percentile(mass, 25), 4)
        rows = dict.fromkeys(np.abs(np.log(mass / targets[:, None])).argmin(axis=1))
        styles = zip(
            ("black", "#b5322e", "#1f5fa8", "#f0932b"), ("-", "--", "-.", "-"), strict=True
        )
        for row, (colour, dashes) in zip(rows, styles, strict=False):
            label = rf"$10^{{{np.log10(mass[row]):.1f}}}\,M_\odot$"
            sfr = galaxies["sfr_history"][row]
            axes.stairs(sfr, edges, baseline=None, label=label, color=colour, linestyle=dashes)
        peaks = galaxies["sfr_history"][list(rows)].max(axis=1)
        axes.set(yscale="log", ylim=(peaks.min() / 50, peaks.max() * 12))
        axes.legend(frameon=False, ncols=2, loc="upper right")
    axes.set(title="Sample histories", xlabel="Cosmic time [Gyr]", xlim=(edges[0], edges[-1]))
    axes.set_ylabel(r"Star formation rate [$M_\odot$/yr]")


def _title(store: Store) -> str:
    title = f"{len(store):,} galaxies"
    if store.attrs["synthetic"]:
        title += " in a synthetic box"
    if len(store) > _POINTS:
        title += f" (about {_POINTS:,} shown)"
    title += f", model {Path(store.attrs['model']).name}"
    if store.attrs["model_trained_on_synthetic_data"]:
        title += ": trained on synthetic data, not for science"
    return title


def draw_summary(catalogue: Path, path: Path, runner: Runner) -> None:
    """Stellar against halo mass, metallicity, colour and histories, for a random sample."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    store = Store.open(catalogue, "galaxies")
    rows = blocks(len(store), runner.block_size)
    galaxies = joined(list(runner.map("draw", partial(_sample, store), rows)))
    order = np.argsort(galaxies["halo_id"])
    galaxies = take(galaxies, order)
    mass, is_central = galaxies["stellar_mass"], galaxies["is_central"]
    magnitude = dict(zip(store.labels("band"), galaxies["magnitude"].T, strict=True))

    figure = Figure(figsize=(10, 7.5))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.08, top=0.9, hspace=0.34, wspace=0.22)
    figure.suptitle(_title(store), parse_math=False, fontsize=11)
    halo, metals, colours, histories = figure.subplots(2, 2).flat
    _scatter(halo, galaxies["peak_mass"], mass, is_central)
    if len(mass):  # only here is that corner always empty
        for marker in halo.legend(frameon=False, loc="upper left").legend_handles:
            marker.set(sizes=[20])  # type: ignore[union-attr]
    halo.set(title="Stellar and halo mass", xscale="log", yscale="log")
    halo.set(xlabel=r"Peak dark mass [$M_\odot$]", ylabel=_STELLAR_MASS)
    if "metallicity" in galaxies:
        _scatter(metals, mass, galaxies["metallicity"] / SOLAR_METALLICITY, is_central)
        metals.set(title="Mass and metallicity", ylabel=r"Stellar metallicity [$Z_\odot$]")
    else:
        _scatter(metals, mass, galaxies["sfr_history"][:, -1], is_central)
        metals.set(title="Star formation today", ylabel=r"Star formation rate [$M_\odot$/yr]")
        metals.set_yscale("symlog", linthresh=0.1)
    _scatter(colours, mass, magnitude["sdss_g0"] - magnitude["sdss_r0"], is_central)
    colours.set(title="Colour, in the rest frame and without dust", ylabel="g − r [mag]")
    for axes in (metals, colours):
        axes.set(xscale="log", xlabel=_STELLAR_MASS)
    times = store.read(("time_start", "time"))
    _histories(histories, galaxies, np.append(times["time_start"][0], times["time"]))
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() == "log":  # eight minor ticks a decade take a third of the time
            axis.set_minor_locator(LogLocator(subs=(2, 5)))
    with atomic(path) as stream:
        figure.savefig(
            stream, format="png", dpi=110, metadata={"Software": _AUTHOR, "Title": _title(store)}
        )
