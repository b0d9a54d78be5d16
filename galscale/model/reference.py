"""A compact summary of the haloes that a model learnt from, to hold other boxes against."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.schema import FEATURES, GALAXY_TYPES

MASS_EDGES = 10 ** np.arange(6, 17, 0.2)
"""Samples are thinned in these same bins of peak mass, so each bin is a fair sample."""
MASS_BINS = len(MASS_EDGES) + 1
FINE_MASS_EDGES = 10 ** np.arange(6, 17, 0.02)
LEVELS = (0.05, 0.16, 0.33, 0.5, 0.67, 0.84, 0.95)
MEDIAN = LEVELS.index(0.5)
OUTCOMES = ("log_peak_mass", "log_formed_mass", "age")
"""Summarised beside the features. The last two are of the galaxies that the model gives."""
FEWEST = 10
"""A bin with fewer haloes says nothing."""

_MOST_EPOCHS = 11


def mass_bin(mass: np.ndarray) -> np.ndarray:
    """Bin n ends at MASS_EDGES[n]."""
    return np.searchsorted(MASS_EDGES, mass)


def epoch_bins(count: int) -> np.ndarray:
    """Which of `count` time bins are summarised: evenly many apart, ending with the last."""
    return np.arange(count - 1, -1, -int(np.ceil(count / _MOST_EPOCHS)))[::-1]


def comparable(name: str, values: np.ndarray, peak_mass: np.ndarray) -> np.ndarray:
    """A feature (halo, epoch) without its plain trend with mass, in `comparable_unit`.

    Two samples that fill a mass bin differently then still agree.
    """
    unit, peak = FEATURES[name].unit, peak_mass[:, None]
    if name.endswith("accretion_rate"):
        return values / peak
    if unit.startswith("log Msun"):
        return values - np.log10(peak)
    if name.startswith("overdensity"):
        return np.log10(1 + values)
    if unit in ("Mpc", "km/s"):
        scaled = values / np.cbrt(peak / 1e12) if FEATURES[name].group == "structure" else values
        return np.log10(scaled, out=np.full_like(scaled, np.nan), where=scaled > 0)
    return values


def comparable_unit(name: str) -> str:
    unit = FEATURES[name].unit
    if name.endswith("accretion_rate"):
        return "peak mass/Gyr"
    return "dex" if unit in ("Mpc", "km/s") or name.startswith(("log", "overdensity")) else unit


def independent(host_id: np.ndarray) -> float:
    """How many independent haloes a sample is worth, if those of one host go together."""
    sizes = np.unique(host_id, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def quantiles(values: np.ndarray) -> np.ndarray:
    """(epoch, level): sample values, of those that are there; NaN where there are too few."""
    count = np.isfinite(values).sum(axis=0)[:, None]
    ranks = (count * np.array(LEVELS)).astype(int)
    found = np.take_along_axis(np.sort(values, axis=0).T, ranks, axis=1)
    return np.where(count >= FEWEST, found, np.nan)


def shares_below(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(epoch, 1 + level): the share that is missing, then that or no larger than each knot."""
    missing = np.isnan(values).mean(axis=0)[:, None]
    return np.hstack([missing, missing + (values[..., None] <= knots).mean(axis=0)])


def members(sample: Columns) -> dict[tuple[int, int], np.ndarray]:
    """The rows of each galaxy type and mass bin that has enough of them."""
    cells = ~sample["is_central"] * MASS_BINS + mass_bin(sample["peak_mass"])
    filled = np.flatnonzero(np.bincount(cells) >= FEWEST).tolist()
    return {divmod(cell, MASS_BINS): np.flatnonzero(cells == cell) for cell in filled}


@dataclass(frozen=True)
class Profile:
    """One store's share of the summary."""

    about: dict[str, Any]
    """Its `name`, `resolution_limit`, `snapshot_spacing`, `min_mass`, and so on."""
    arrays: Columns
    """Its census, and by (type, mass bin): `count`, `independent`, `knots.NAME`, `shares.NAME`."""

    @classmethod
    def of(cls, about: dict[str, Any], census: Columns, sample: Columns) -> "Profile":
        """From a sample with (halo, epoch) arrays of comparable features, and of `OUTCOMES`."""
        cells = (len(GALAXY_TYPES), MASS_BINS)
        arrays, rows_of = (
            census | {n: np.zeros(cells) for n in ("count", "independent")},
            members(sample),
        )
        for cell, rows in rows_of.items():
            arrays["count"][cell] = len(rows)
            arrays["independent"][cell] = independent(sample["host_id"][rows])
        for name in (name for name in (*FEATURES, *OUTCOMES) if name in sample):
            shape = (*cells, sample[name].shape[1])
            knots = np.full((*shape, len(LEVELS)), np.nan, np.float32)
            shares = np.zeros((*shape, len(LEVELS) + 1), np.float16)
            for cell, rows in rows_of.items():
                knots[cell] = quantiles(sample[name][rows])
                shares[cell] = shares_below(sample[name][rows], knots[cell])
            arrays |= {f"knots.{name}": knots, f"shares.{name}": shares}
        return cls(about, arrays)


def to_bytes(profiles: Sequence[Profile]) -> bytes:
    arrays = {f"{n}.{k}": a for n, each in enumerate(profiles) for k, a in each.arrays.items()}
    arrays["about"] = np.array(json.dumps([each.about for each in profiles]))
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(content: bytes) -> list[Profile]:
    with np.load(io.BytesIO(content)) as arrays:
        return [
            Profile(about, {k.split(".", 1)[1]: arrays[k] for k in arrays if k.startswith(f"{n}.")})
            for n, about in enumerate(json.loads(arrays["about"].item()))
        ]
