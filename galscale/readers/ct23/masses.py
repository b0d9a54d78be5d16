"""Mass histories at the ends of the bins, from whichever of the authors' datasets holds them.

The paper differences masses at each of 100 snapshots and keeps 33 times. Neither it nor the code
says how, so the rates may be bin means, which add up to the masses, or not. But vcirc is
√(mass / rhalf), so it holds the object's own mass in either case.
"""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.readers.ct23.files import ENDS, GRID, MASSES, ROUNDING
from galscale.timegrid import TNG_SCALE_FACTORS

_EXACT = 5e-4  # dex: more than rounding, and less than haloes differ in one snapshot's growth
_MASS_TOLERANCE = 0.3  # dex


def median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def spread(values: np.ndarray) -> float:
    return median(np.abs(values - median(values)))


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values) & (values > 0), values, np.nan).astype(float)


def accreted_mass(rate: np.ndarray) -> np.ndarray:
    """Msun by the end of each bin, were the rates bin means in Msun/Gyr."""
    return np.cumsum(np.nan_to_num(rate, posinf=0, neginf=0) * np.diff(GRID.edges), axis=1)


def mass_in_vcirc(data: Columns) -> np.ndarray:
    """Msun; NaN where there is none."""
    return _positive(data["vcirc"]) ** 2 * _positive(data["rhalf"])


def own_rate(kind: str) -> str:
    return list(MASSES[kind])[-1]


def final_error(mass: np.ndarray, log_final: np.ndarray) -> np.ndarray:
    """In dex."""
    return np.log10(_positive(mass[:, -1])) - log_final


@dataclass(frozen=True)
class Reading:
    """How the files were brought to 33 times, as their numbers show."""

    adding_up: frozenset[tuple[str, str]]
    """The types of galaxy, and rates, where the rates are bin means."""
    times: np.ndarray | None
    """Gyr that vcirc and rhalf stand for, unless those are the ends of the bins."""
    without_groups: bool
    """Whether the only history of centrals is their subhalo's."""

    @classmethod
    def of(cls, samples: dict[str, Columns], time: np.ndarray) -> "Reading":
        """From some rows of each type of galaxy, and the files' `time`."""
        adding_up = frozenset(
            (kind, rate)
            for kind, data in samples.items()
            for rate, final in MASSES[kind].items()
            if median(np.abs(final_error(accreted_mass(data[rate]), data[final]))) < _EXACT
        )
        is_final = {
            kind: spread(final_error(mass_in_vcirc(data), data[MASSES[kind][own_rate(kind)]]))
            < _EXACT
            for kind, data in samples.items()
        }
        # A satellite's vcirc can hold only one mass, so one that is not final is earlier.
        if is_final["satellite"]:
            has_groups = is_final["central"] or ("central", "Mhdot") in adding_up
            return cls(adding_up, None, not has_groups)
        if (np.abs(time - ENDS) <= ROUNDING).all():  # so the values are means of three snapshots
            time = GRID.cosmology.age(TNG_SCALE_FACTORS[2::3])
        return cls(adding_up, np.minimum(time, ENDS), False)

    def radius(self, data: Columns) -> np.ndarray:
        return self._at_ends(_positive(data["rhalf"])).astype(np.float32)

    def mass(self, kind: str, rate: str, data: Columns) -> np.ndarray | None:
        """The history behind a rate, if the rows hold it. NaN where it misses the final mass."""
        log_final = data[MASSES[kind][rate]].astype(float)
        if (kind, rate) in self.adding_up:
            mass = _positive(accreted_mass(data[rate]))
        elif rate == own_rate(kind):
            mass = self._at_ends(mass_in_vcirc(data))
            if self.times is not None:
                mass[:, -1] = 10**log_final
        else:
            return None
        error = final_error(mass, log_final)
        error[np.abs(error) > _MASS_TOLERANCE] = np.nan
        return (mass / 10 ** error[:, None]).astype(np.float32)

    def _at_ends(self, values: np.ndarray) -> np.ndarray:
        """Linear in the logarithm, as for trees with other snapshots. The last value stays."""
        if self.times is not None:
            weight = (ENDS - self.times)[:-1] / np.diff(self.times)
            values[:, :-1] *= np.nan_to_num(values[:, 1:] / values[:, :-1], nan=1) ** weight
        return values
