"""The figures, tables and metrics of the report on phases."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from galscale.analysis import style
from galscale.analysis.phases.coefficients import FEWEST_GALAXIES
from galscale.analysis.phases.curves import Curve, Key
from galscale.analysis.phases.decoupling import COUPLED, Decoupling
from galscale.analysis.phases.groups import GROUPS, LIMITS_IN_WORDS
from galscale.analysis.report import Report
from galscale.engine.store import Store

_PAIRS = {
    "accretion_sfr": "accretion and star formation",
    "sfr_metallicity": "star formation and metallicity",
    "accretion_metallicity": "accretion and metallicity",
}
_COEFFICIENTS = {
    "locking": ("Phase locking, without trends", "Phase locking"),
    "spearman": ("Spearman's coefficient", "Spearman's coefficient of the phases as they are"),
    "circular": ("Circular coefficient", "The circular coefficient of the phases as they are"),
}
_MARKS = f"Filled symbols are significant, bars are 1σ, and the grey band ends at {COUPLED:g}."
_WRAPPING = (
    "Phases wrap at ±π. Where they gather near there, or one history lags the other, a close "
    "coupling can give a small or negative Spearman's coefficient."
)

Curves = Mapping[Key, Curve]


def in_words(found: Decoupling) -> str:
    """The timescale in Gyr, with its range."""
    if found.timescale is not None:
        longest = "no limit" if found.longest is None else f"{found.longest:.3g}"
        shortest = "unresolved" if found.shortest is None else f"{found.shortest:.3g}"
        return f"{found.timescale:.3g} ({shortest} to {longest})"
    if found.coupled_modes:
        return "coupled throughout" + (f" (< {found.longest:.3g})" if found.longest else "")
    return "none found" + (f" (> {found.shortest:.3g})" if found.shortest else " (too few to tell)")


def nested(curves: Curves) -> dict[str, Any]:
    """By source, type, group, pair and coefficient."""
    tree: dict[str, Any] = {}
    for (*path, coefficient), curve in curves.items():
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
        branch[coefficient] = asdict(curve)
    return tree


def facts_of(sources: dict[str, Store], counts: dict[str, np.ndarray]) -> dict[str, object]:
    facts: dict[str, object] = {}
    if painted := sources.get("painted"):
        facts["Catalogue"] = painted.path
        facts["Model"] = f"{painted.attrs.get('model')} ({painted.attrs.get('stage', 'one draw')})"
    for name, source in sources.items():
        centrals, satellites = counts[name][:, 0]
        facts[f"{name.capitalize()} galaxies"] = (
            f"{centrals:,} centrals and {satellites:,} satellites; "
            f"{len(source) - centrals - satellites:,} left out as starless or below a mass cut"
        )
    return facts


def about_periods(edges: np.ndarray) -> str:
    widths = np.diff(edges)
    low, high = widths.min() / widths.mean(), widths.max() / widths.mean()
    return (
        f"The Fourier transform runs over the {len(widths)} time bins as they are, so periods are "
        f"nominal: {widths.sum():.3g} Gyr over the mode's number. The bins are {widths.min():.2f} "
        f"to {widths.max():.2f} Gyr wide, so at any one epoch a mode's true period is {low:.2g} to "
        f"{high:.2g} times that. A galaxy is left out of a mode in which it has no amplitude."
    )


def write_page(report: Report, curves: Curves, periods: np.ndarray, false_alarm: float) -> None:
    report.section("Where halo and galaxy decouple")
    report.paragraph(
        "Phase locking is 1 if two histories keep one difference of phase in all galaxies, and "
        "near 0 if they are independent. It is measured on what is left of a mode after a fit to "
        "halo mass and to the slower modes, so a shared trend does not pass for fast coupling. A "
        f"mode is coupled if its coefficient is significant and at least {COUPLED:g}. The "
        "decoupling timescale lies between the last coupled mode and the next, and its range "
        "allows 2σ on each coefficient."
    )
    tests = sum(np.isfinite(curve.p_value).sum() for curve in curves.values())
    report.paragraph(
        f"Significance allows for all {tests:,} tests on this page, by Holm's method: with "
        f"independent histories, the chance that any is marked is at most {false_alarm:g}."
    )
    overall = {k: c for k, c in curves.items() if (k.group, k.coefficient) == ("all", "locking")}
    caption = f"Phase locking of all the galaxies of each type. {_MARKS}"
    _figure(report, "locking", overall, "source", periods, caption)
    _table(report, curves, "all", "Decoupling timescales, for all the galaxies of each type.")
    for source in dict.fromkeys(key.source for key in curves):
        own = {k: c for k, c in curves.items() if k.source == source and k.group != "all"}
        report.section(f"{source.capitalize()} galaxies, by group")
        report.paragraph(f"{LIMITS_IN_WORDS} A group of under {FEWEST_GALAXIES} is left out.")
        report.paragraph(_WRAPPING)
        for name, (_, meaning) in _COEFFICIENTS.items():
            shown = {key: curve for key, curve in own.items() if key.coefficient == name}
            _figure(report, f"{source}_{name}", shown, "group", periods, f"{meaning}. {_MARKS}")
        _table(report, own, None, "Decoupling timescales by group.")


def _table(report: Report, curves: Curves, group: str | None, caption: str) -> None:
    rows: list[list[Any]] = []
    for key in dict.fromkeys(key._replace(coefficient="") for key in curves):
        if group in (None, key.group):
            both = [curves.get(key._replace(coefficient=name)) for name in ("locking", "spearman")]
            count = max((each.galaxies.max() for each in both if each), default=None)
            which = f"{key.kind}s, {key.source if group else GROUPS[key.group]}"
            found = [each and in_words(each.decoupling) for each in both]
            rows.append([_PAIRS[key.pair], which, count, *found])
    rows.sort(key=lambda row: [*_PAIRS.values()].index(row[0]))
    header = ["Histories", "Galaxies", "Sampled", "By locking [Gyr]", "By Spearman's [Gyr]"]
    report.table(header, rows, f"{caption} Spearman's, as in the paper, includes shared trends.")


def _figure(
    report: Report, name: str, curves: Curves, series: str, periods: np.ndarray, caption: str
) -> None:
    """A panel for each type and pair, and a line for each value of the key's field `series`."""
    if not (places := list(dict.fromkeys((key.kind, key.pair) for key in curves))):
        return
    pairs = len({pair for _, pair in places})
    figure, panels = style.panels(len(places), max(pairs, 2), height=3.2 if pairs == 1 else 2.9)
    order = ["true", "painted"] if series == "source" else [*GROUPS][1:]
    ticks = [t for t in (0.1, 0.2, 0.5, 1, 2, 3, 6, 12) if periods[-1] <= t <= periods[0]]
    handles = {}
    for key, curve in curves.items():
        axes = panels[places.index((key.kind, key.pair))]
        number = order.index(getattr(key, series))
        look: dict[str, Any] = style.marks(number) | {"lw": 1, "ms": 5, "mew": 0.6}
        axes.vlines(
            periods, curve.value - curve.error, curve.value + curve.error, look["color"], lw=0.5
        )
        axes.plot(periods, curve.value, markerfacecolor="white", **look)
        (handles[number],) = axes.plot(
            periods, np.where(curve.significant, curve.value, np.nan), **look
        )
    coefficient = next(iter(curves)).coefficient
    for axes, (kind, pair) in zip(panels, places, strict=True):
        axes.axhspan(0 if coefficient == "locking" else -COUPLED, COUPLED, color=style.BAND, lw=0)
        axes.set_title(f"{kind.capitalize()}s: {_PAIRS[pair]}")
        axes.set(xscale="log", xlabel="Nominal period [Gyr]", ylabel=_COEFFICIENTS[coefficient][0])
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.set_xlim(periods[0] * 1.1, periods[-1] / 1.1)
        if panels[0] is not axes:
            axes.sharey(panels[0])
    extremes = [(c.value - c.error, c.value + c.error) for c in curves.values()]
    low, high = np.nanmin(extremes), np.nanmax(extremes)
    floor = 0 if coefficient == "locking" else min(low, -COUPLED) - 0.04
    panels[0].set_ylim(floor, max(high, COUPLED) + 0.04)
    figure.legend(
        [handles[number] for number in sorted(handles)],
        [GROUPS.get(order[number], order[number]) for number in sorted(handles)],
        loc="outside upper center",
        ncols=3 if pairs == 1 else 6,
    )
    report.figure(name, figure, caption)
