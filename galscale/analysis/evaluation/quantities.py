"""What is measured of each galaxy, true or painted. One without stars has NaN for most of it."""

from itertools import pairwise

import numpy as np

from galscale.analysis.arithmetic import log10, ratio
from galscale.columns import Columns
from galscale.engine.passes import blocks
from galscale.light import LightTable
from galscale.pipeline.galaxies import light_sources, summarise_block
from galscale.schema import SOLAR_METALLICITY
from galscale.timegrid import mass_per_bin

BANDS = "ugriz"
COLOURS = tuple(f"{blue}-{red}" for blue, red in pairwise(BANDS))
QUENCHED_LOG_SSFR = -11

LABELS = {
    "log_mass": "log M* formed [M☉]",
    "age": "Age, weighted by mass [Gyr]",
    "log_ssfr": "log sSFR in the last Gyr [1/yr]",
    "fast_power": "log share of power in fast modes",
    "metallicity": "Stellar metallicity [Z☉]",
    "log_halpha": "log L(Hα) [L☉]",
    "sfr_history": "Star formation rate [M☉/yr]",
    "metallicity_history": "Metallicity of new stars [Z☉]",
    **{band: f"Absolute {band} [AB mag]" for band in BANDS},
    **{colour: f"{colour.replace('-', ' − ')} [mag]" for colour in COLOURS},
}

_RECENT = 1.0  # Gyr
_LEAST_SSFR, _LEAST_POWER = 1e-13, 1e-12
_SPECTRA_AT_ONCE = 4096


def amplitudes(history: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft(history))


def summaries(histories: Columns, edges: np.ndarray) -> Columns:
    """`log_mass`, `age`, `log_ssfr`, `fast_power` and, if there is any, `metallicity` (solar)."""
    sfr, totals = histories["sfr_history"], summarise_block(histories, edges)
    formed = totals["formed_mass"].astype(float)
    recent_share = np.clip((edges[1:] - edges[-1] + _RECENT) / np.diff(edges), 0, 1)
    recent_rate = mass_per_bin(sfr, edges) @ recent_share / (min(_RECENT, edges[-1]) * 1e9)
    power = amplitudes(sfr.astype(float)) ** 2
    fast = ratio(power[:, power.shape[1] // 2 :].sum(axis=1), power.sum(axis=1))
    found = {
        "log_mass": log10(formed),
        "age": np.where(formed > 0, totals["age"], np.nan),
        "log_ssfr": np.log10(np.maximum(ratio(recent_rate, formed), _LEAST_SSFR)),
        "fast_power": np.log10(np.maximum(fast, _LEAST_POWER)),
    }
    if "metallicity" in totals:
        metallicity = totals["metallicity"] / SOLAR_METALLICITY
        found["metallicity"] = np.where(formed > 0, metallicity, np.nan)
    return found


def quenched(galaxies: Columns) -> np.ndarray:
    """1 or 0, and NaN without stars."""
    log_ssfr = galaxies["log_ssfr"]
    return np.where(np.isnan(log_ssfr), np.nan, log_ssfr < QUENCHED_LOG_SSFR)


def photometry(histories: Columns, table: LightTable) -> Columns:
    """Each of `BANDS` and `COLOURS`, and `halpha` if the library has it."""
    light = table.observe(*light_sources(histories, SOLAR_METALLICITY))
    magnitude = np.where(np.isfinite(light.magnitude), light.magnitude, np.nan)
    found = dict(zip(BANDS, magnitude.T, strict=True))
    found |= dict(zip(COLOURS, -np.diff(magnitude).T, strict=True))
    if table.lines:
        halpha = light.line_luminosity[:, 0]
        found |= {"halpha": halpha, "log_halpha": log10(halpha)}
    return found


def spectra(galaxies: Columns, rows: np.ndarray, table: LightTable) -> np.ndarray:
    """(row, wavelength): Lsun/Hz."""
    sfr, metallicity, _ = light_sources(galaxies, SOLAR_METALLICITY)
    return table.spectrum(sfr[rows], metallicity[rows])


def luminosity(galaxies: Columns, rows: np.ndarray, table: LightTable) -> np.ndarray:
    """The integral of each spectrum over frequency, in arbitrary units."""
    assert table.spectra is not None
    bandwidths = -np.gradient(1 / table.spectra.wavelengths)
    pieces = blocks(len(rows), _SPECTRA_AT_ONCE)
    return np.concatenate([spectra(galaxies, rows[each], table) @ bandwidths for each in pieces])


def formation_time(mass_history: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Gyr: when each halo first had half of its final mass, linear between the bins' ends."""
    mass = np.pad(np.nan_to_num(mass_history), [(0, 0), (1, 0)])
    rows, half = np.arange(len(mass)), mass[:, -1] / 2
    after = np.maximum((mass >= half[:, None]).argmax(axis=1), 1)
    low, high = mass[rows, after - 1], mass[rows, after]
    return edges[after - 1] + ratio(half - low, high - low) * np.diff(edges)[after - 1]
