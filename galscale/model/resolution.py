"""The resolution corrections ζ and ψ (Chittenden & Tojeiro 2023, §3.3, eq. 13–16).

Each is the ratio of a mean in a high-resolution run to that in a low-resolution one, at a fixed
final halo mass: ζ of a galaxy's stellar mass or metallicity, and ψ of each bin of a history.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.schema import HISTORIES

SCALARS = ("stellar_mass", "metallicity")
FEWEST_HALOES = 20
"""In each run, for a mass bin to stand alone."""

_LOG_MASS_EDGES = np.arange(6, 17, 0.2)
_FEWEST_WITH_STARS = 10
_CLUSTERS = np.linspace(13, 14, 101)


def binned_sums(log_mass: np.ndarray, galaxies: Columns) -> Columns:
    """Sums (mass bin, column) for one galaxy type, which add up over blocks of haloes."""
    bins = np.searchsorted(_LOG_MASS_EDGES, log_mass)

    def total(values: np.ndarray) -> np.ndarray:
        columns = values.T if values.ndim > 1 else [values]
        return np.stack([np.bincount(bins, c, len(_LOG_MASS_EDGES) + 1) for c in columns], axis=1)

    sums = {"haloes": total(np.ones(len(bins))), "log_mass": total(log_mass)}
    for name in galaxies.keys() & {*SCALARS, *HISTORIES}:
        stars = galaxies["sfr_history" if name in HISTORIES else "stellar_mass"] > 0
        sums |= {name: total(galaxies[name] * stars), f"{name} with stars": total(stars)}
    return sums


def _merged_bins(high: np.ndarray, low: np.ndarray) -> list[int]:
    """Where each run of bins starts that has enough haloes in both. The last takes the rest."""
    starts = [0]
    for end in range(1, len(high) + 1):
        if min(high[starts[-1] : end].sum(), low[starts[-1] : end].sum()) >= FEWEST_HALOES:
            starts.append(end)
    return starts[:-1]


def _ratios(name: str, high: Columns, low: Columns, log_mass: np.ndarray) -> np.ndarray:
    """(mass bin, column). A bin with too few stars follows its neighbours in mass, or else is 1."""
    counted = f"{name} with stars"
    # A halo without stars has a mass and a rate of 0, but no metallicity at all.
    over = counted if name.startswith("metallicity") else "haloes"
    known = np.minimum(high[counted], low[counted]) >= _FEWEST_WITH_STARS
    known &= np.minimum(high[name], low[name]) > 0
    ratios = np.ones(known.shape)
    np.divide(high[name] * low[over], low[name] * high[over], out=ratios, where=known)
    for column, rows in zip(ratios.T, known.T, strict=True):
        if rows.any():
            column[:] = np.exp(np.interp(log_mass, log_mass[rows], np.log(column[rows])))
    return ratios if name in HISTORIES else ratios[:, 0]


@dataclass(frozen=True)
class Correction:
    """Of one galaxy type."""

    mass: str
    """The variable of a halo store that it is a function of."""
    log_mass: np.ndarray
    """The mean of each mass bin."""
    ratios: Columns
    """ζ (mass bin) for each of `SCALARS`, and ψ (mass bin, time) for each history."""

    @classmethod
    def fit(cls, mass: str, high: Columns, low: Columns) -> "Correction | None":
        """From the `binned_sums` of two runs; None if they have too few haloes."""
        if not (starts := _merged_bins(high["haloes"], low["haloes"])):
            return None
        high, low = ({n: np.add.reduceat(v, starts) for n, v in run.items()} for run in (high, low))
        log_mass = ((high["log_mass"] + low["log_mass"]) / (high["haloes"] + low["haloes"]))[:, 0]
        names = [name for name in (*SCALARS, *HISTORIES) if name in high and name in low]
        return cls(mass, log_mass, {name: _ratios(name, high, low, log_mass) for name in names})

    def __call__(self, name: str, log_mass: np.ndarray) -> np.ndarray:
        """ζ (halo) or ψ (halo, time), by the name of what it multiplies."""
        if name in HISTORIES:
            return self._spline(name, log_mass)
        # Clusters are too few to have a mean of their own.
        clusters = self._spline(name, _CLUSTERS).mean()
        return np.where(log_mass >= _CLUSTERS[-1], clusters, self._spline(name, log_mass))

    def _spline(self, name: str, log_mass: np.ndarray) -> np.ndarray:
        """Cubic in the logarithms, so never negative. It leaves neither measured range."""
        from scipy.interpolate import CubicSpline  # slow to import

        ratios = self.ratios[name]
        if len(ratios) == 1:
            return np.repeat(ratios, len(log_mass), axis=0)
        spline = CubicSpline(self.log_mass, np.log(ratios), bc_type="natural")
        values = np.exp(spline(np.clip(log_mass, self.log_mass[0], self.log_mass[-1])))
        return np.clip(values, ratios.min(axis=0), ratios.max(axis=0))

    def check(self, bins: int) -> None:
        """Raise a ValueError or KeyError unless it is complete, for histories of `bins` bins."""
        names = ["stellar_mass", "sfr_history"]
        if "metallicity_history" in self.ratios:
            names += ["metallicity", "metallicity_history"]
        for name in names:
            ratios = self.ratios[name]
            shape = (len(self.log_mass), bins) if name in HISTORIES else (len(self.log_mass),)
            if ratios.shape != shape or not (np.isfinite(ratios) & (ratios > 0)).all():
                raise ValueError(name)
            self(name, self.log_mass)

    def to_json(self) -> dict[str, Any]:
        ratios = {name: values.round(6).tolist() for name, values in self.ratios.items()}
        return {"mass": self.mass, "log_mass": self.log_mass.round(6).tolist(), "ratios": ratios}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Correction":
        ratios = {name: np.array(values, float) for name, values in content["ratios"].items()}
        return cls(content["mass"], np.array(content["log_mass"], float), ratios)
