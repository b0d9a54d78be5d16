"""Testing what is assumed of the authors' files against their own numbers.

Their documentation leaves units, bins and time order partly open. But most quantities are there
twice, as a history and as a summary of it, and a wrong reading makes the two disagree. The limits
leave room for any way of bringing 100 snapshots to 33 times, and none for a factor of h.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns, take
from galscale.errors import GalscaleError
from galscale.readers.ct23.files import ENDS, GRID, MASSES, Table
from galscale.readers.ct23.masses import (
    accreted_mass,
    final_error,
    mass_in_vcirc,
    median,
    own_rate,
    spread,
)
from galscale.readers.sizes import radius_200m
from galscale.timegrid import bin_centres

_COMPARABLE_HALOES = 40


@dataclass(frozen=True)
class _Check:
    assumption: str
    quantity: str
    values: np.ndarray
    """Their median is to lie within the limits."""
    high: float
    low: float = 0


def _halo_checks(kind: str, data: Columns) -> Iterator[_Check]:
    for final in MASSES[kind].values():
        yield _Check(f"{final} is log Msun", final, data[final], 15.5, 9)
    mass, final = mass_in_vcirc(data), MASSES[kind][own_rate(kind)]
    yield _Check(
        "vcirc is √(mass / rhalf), in Msun and Mpc",
        f"log(vcirc² rhalf) − {final} at the last time",
        np.nan_to_num(final_error(mass, data[final]), nan=-np.inf),
        0.12,
        -0.12,
    )
    ends = np.array(GRID.scale_factors[1:])
    size = data["rhalf"] / radius_200m(mass, GRID.cosmology)
    yield _Check(
        "rhalf is in comoving Mpc", "rhalf / R200m at z > 2", size[:, ends < 1 / 3], 2, 0.2
    )
    mass = np.nan_to_num(mass)
    yield from _rate_checks(kind, data, mass)
    first = (mass > 0).argmax(axis=1)
    outside = np.maximum(
        GRID.edges[first] - data["formtime"], data["formtime"] - GRID.edges[first + 1]
    )
    yield _Check(
        "formtime is when the object's own branch starts, in Gyr",
        "gap between formtime and the first bin of vcirc",
        np.maximum(outside, 0),
        0.3,
    )
    if kind == "satellite":
        yield from _infall_checks(data, mass, ends)


def _rate_checks(kind: str, data: Columns, mass: np.ndarray) -> Iterator[_Check]:
    """Rates of single snapshots add up only on the whole: the more scatter, the more room."""
    shares = {"Mhdot": accreted_mass(data["Mhdot"])[:, -1] / 10.0 ** data["logMh"]}
    if kind == "satellite":  # at its peak, since what stripping leaves is a small difference
        peak = np.arange(len(mass)), mass.argmax(axis=1)
        shares["mhdot"] = accreted_mass(data["mhdot"])[peak] / mass[peak]
    for rate, share in shares.items():
        room = 0.15 + min(spread(share), 0.35)
        yield _Check(f"{rate} is in Msun/Gyr", f"∫{rate} dt / mass", share, 1 + room, 1 - room)


def _infall_checks(data: Columns, mass: np.ndarray, ends: np.ndarray) -> Iterator[_Check]:
    half_formed = ends[(mass >= mass.max(axis=1, keepdims=True) / 2).argmax(axis=1)]
    ratio = data["a_max"] * half_formed / ends[mass.argmax(axis=1)]
    yield _Check("a_max is the paper's eq. 7", "a_max over that of vcirc", ratio, 1.25, 0.8)
    infall = np.abs(ends - (data["a_inf"] * half_formed)[:, None]).argmin(axis=1)
    at_infall = np.log10(mass / accreted_mass(data["Mhdot"]))[np.arange(len(mass)), infall]
    yield _Check(
        "a_inf and logMu are the paper's eq. 8 and 10",
        "logMu less that of the histories at a_inf",
        data["logMu"] - at_infall,
        0.3,
        -0.3,
    )


def _galaxy_checks(data: Columns) -> Iterator[_Check]:
    widths = np.diff(GRID.edges)
    formed = data["SFH"] * widths
    total = formed.sum(axis=1)
    yield _Check("logMS is log Msun", "logMS", data["logMS"], 12.5, 8)
    error = np.log10(total) - data["logMS"]
    yield _Check("SFH is in Msun/Gyr", "log ∫SFH dt − logMS", error, 0.1, -0.1)
    # The paper's age weights the bins by their stars, and the authors' code by their rates.
    papers = formed @ (ENDS[-1] - bin_centres(GRID.edges)) / total
    codes = data["SFH"] @ (ENDS[-1] - ENDS) / data["SFH"].sum(axis=1)
    error = np.minimum(np.abs(papers - data["mwsa"]), np.abs(codes - data["mwsa"]))
    yield _Check("SFH runs in the order of time", "|age of SFH − mwsa| in Gyr", error, 1)
    metallicity = (formed * np.nan_to_num(data["ZH"])).sum(axis=1) / total
    yield _Check("ZH is in units of the Sun's 0.0127", "mean of ZH", metallicity, 5, 0.1)
    error = np.abs(np.log10(metallicity) - data["logZS"])
    yield _Check("ZH runs in the order of SFH", "|log mean ZH − logZS|", error, 0.05)


def _resolution_checks(data: Columns) -> Iterator[_Check]:
    """Uncorrected, TNG300's centrals would have fewer stars than TNG100's of the same halo mass."""
    formed = np.log10(data["SFH"] @ np.diff(GRID.edges))
    resolved = (np.abs(data["logMh"] - 12.5) < 0.5) & np.isfinite(formed)
    mass, stars, coarse = (v[resolved] for v in (data["logMh"], formed, data["simu"] == 300))
    if min(coarse.sum(), (~coarse).sum()) >= _COMPARABLE_HALOES:
        excess = stars - np.polynomial.Polynomial.fit(mass, stars, 2)(mass)
        yield _Check(
            "TNG300's galaxies are corrected for resolution",
            "log ∫SFH dt of TNG300 less that of TNG100, at 1e12 to 1e13 Msun,",
            excess[coarse] - np.median(excess[~coarse]),
            0.2,  # the authors' ψ is never below 1, so it may overshoot
            -0.1,
        )


def check_assumptions(table: Table, data: Columns) -> None:
    """Refuse a file whose rows `data` contradict how it would be read."""
    # TNG300's summaries may be from before its histories were corrected.
    fine = data["simu"] == 100
    galaxies = take(data, fine) if fine.sum() >= _COMPARABLE_HALOES else data
    groups = [_halo_checks(table.kind, data), _galaxy_checks(galaxies)]
    if table.kind == "central":
        groups.append(_resolution_checks(data))
    with np.errstate(all="ignore"):
        for check in (check for group in groups for check in group):
            if not check.low <= (found := median(check.values)) <= check.high:
                raise GalscaleError(
                    f"{table.path} contradicts the assumption that {check.assumption}: the median "
                    f"{check.quantity} is {found:.3g}; expected {check.low:.3g} to "
                    f"{check.high:.3g}. A model from it would be wrong. If `galscale download "
                    "ct23` finds the file intact, report this, and train on TNG's own trees."
                )
