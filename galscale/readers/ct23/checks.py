"""Testing what is assumed of the authors' files against their own numbers.

Their documentation leaves units, bins and time order partly open. But most quantities are there
twice, as a history and as a summary of it, and a wrong reading makes the two disagree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.ct23.files import GRID, MASSES, Table, accreted_mass
from galscale.timegrid import bin_centres

_CRITICAL_DENSITY = 2.77537e11  # h² Msun / Mpc³
_COMPARABLE_HALOES = 40


@dataclass(frozen=True)
class _Check:
    assumption: str
    quantity: str
    values: np.ndarray
    """Their median is to lie within the limits."""
    high: float
    low: float = 0


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _halo_checks(kind: str, data: Columns) -> Iterator[_Check]:
    for rate, final in MASSES[kind].items():
        yield _Check(f"{final} is log Msun", final, data[final], 15.5, 9)
        mass = accreted_mass(data[rate])
        yield _Check(
            f"{rate} is each bin's mean rate in Msun/Gyr",
            f"|log ∫{rate} dt − {final}|",
            np.nan_to_num(np.abs(np.log10(mass[:, -1]) - data[final]), nan=np.inf),
            0.05,
        )
    radius = np.where(data["rhalf"] > 0, data["rhalf"], np.nan)
    # Any constant may stand in vcirc: galscale works it out anew.
    constant = np.log10(data["vcirc"] ** 2 * radius / mass)
    yield _Check(
        f"{rate} adds up to the mass in vcirc at every time",
        f"spread in log(vcirc² rhalf / ∫{rate} dt)",
        np.abs(constant - _median(constant)),
        0.05,
    )
    density = _CRITICAL_DENSITY * GRID.cosmology.hubble**2 * GRID.cosmology.omega_matter
    ends = np.array(GRID.scale_factors[1:])
    size = radius / np.cbrt(mass / (200 * density * 4 / 3 * np.pi))
    yield _Check(
        "rhalf is in comoving Mpc", "rhalf / R200m at z > 2", size[:, ends < 1 / 3], 2, 0.2
    )
    first = (mass > 0).argmax(axis=1)
    outside = np.maximum(
        GRID.edges[first] - data["formtime"], data["formtime"] - GRID.edges[first + 1]
    )
    yield _Check(
        "formtime is when the object's own branch starts, in Gyr",
        f"gap between formtime and the first bin of {rate}",
        np.maximum(outside, 0),
        0.3,
    )
    if kind == "satellite":
        yield from _infall_checks(data, np.nan_to_num(mass), ends)


def _infall_checks(data: Columns, mass: np.ndarray, ends: np.ndarray) -> Iterator[_Check]:
    half_formed = ends[(mass >= mass.max(axis=1, keepdims=True) / 2).argmax(axis=1)]
    ratio = data["a_max"] * half_formed / ends[mass.argmax(axis=1)]
    yield _Check("a_max is the paper's eq. 7", "a_max over that of mhdot", ratio, 1.25, 0.8)
    infall = np.abs(ends - (data["a_inf"] * half_formed)[:, None]).argmin(axis=1)
    at_infall = np.log10(mass / accreted_mass(data["Mhdot"]))[np.arange(len(mass)), infall]
    yield _Check(
        "a_inf and logMu are the paper's eq. 8 and 10",
        "|logMu − that of the accretion rates at a_inf|",
        np.abs(data["logMu"] - at_infall),
        0.3,
    )


def _galaxy_checks(data: Columns) -> Iterator[_Check]:
    formed = data["SFH"] * np.diff(GRID.edges)
    total = formed.sum(axis=1)
    yield _Check("logMS is log Msun", "logMS", data["logMS"], 12.5, 8)
    error = np.abs(np.log10(total) - data["logMS"])
    yield _Check("SFH is each bin's mean rate in Msun/Gyr", "|log ∫SFH dt − logMS|", error, 0.05)
    age = formed @ (GRID.edges[-1] - bin_centres(GRID.edges)) / total
    error = np.abs(age - data["mwsa"])
    yield _Check("SFH runs in the order of time", "|age of SFH − mwsa| in Gyr", error, 1)
    metallicity = (formed * np.nan_to_num(data["ZH"])).sum(axis=1) / total
    yield _Check("ZH is in units of the Sun's 0.0127", "mean of ZH", metallicity, 5, 0.1)
    error = np.abs(np.log10(metallicity) - data["logZS"])
    yield _Check("ZH runs in the order of SFH", "|log mean ZH − logZS|", error, 0.05)


def _resolution_checks(data: Columns) -> Iterator[_Check]:
    """Uncorrected, TNG300's centrals would have fewer stars than TNG100's of the same halo mass."""
    resolved = (np.abs(data["logMh"] - 12.5) < 0.5) & np.isfinite(data["logMS"])
    mass, stars, coarse = (v[resolved] for v in (data["logMh"], data["logMS"], data["simu"] == 300))
    if min(coarse.sum(), (~coarse).sum()) >= _COMPARABLE_HALOES:
        excess = stars - np.polynomial.Polynomial.fit(mass, stars, 2)(mass)
        yield _Check(
            "TNG300's galaxies are corrected for resolution",
            "logMS of TNG300 less that of TNG100, at 1e12 to 1e13 Msun,",
            excess[coarse] - np.median(excess[~coarse]),
            0.1,
            -0.1,
        )


def check_assumptions(table: Table, data: Columns) -> None:
    """Refuse a file whose rows `data` contradict how it would be read."""
    groups = [_halo_checks(table.kind, data), _galaxy_checks(data)]
    if table.kind == "central":
        groups.append(_resolution_checks(data))
    with np.errstate(all="ignore"):
        for check in (check for group in groups for check in group):
            if not check.low <= (median := _median(check.values)) <= check.high:
                raise GalscaleError(
                    f"{table.path} contradicts the assumption that {check.assumption}: the median "
                    f"{check.quantity} is {median:.3g}; expected {check.low:g} to {check.high:g}. "
                    "A model from it would be wrong. If `galscale download ct23` finds the file "
                    "intact, report this, and train on TNG's own trees."
                )
