"""Synthetic histories, and light computed from them the slow way."""

import numpy as np
from astropy import constants, units
from sedpy import observate

EDGES = np.array([0.3, 1.0, 4.0, 9.5, 13.0, 13.7, 13.795, 13.8])
BINS = len(EDGES) - 1
LSUN = constants.L_sun.cgs.value
SPHERE_AT_10_PC = 4 * np.pi * (10 * units.pc).cgs.value ** 2
LIGHT_SPEED = constants.c.to_value("Angstrom/s")


def random_histories(count, bins=BINS):
    random = np.random.default_rng(1)
    sfr = 10 ** random.uniform(-2, 2, (count, bins)) * (random.random((count, bins)) < 0.7)
    metallicity = 10 ** random.uniform(-4.2, -1.2, (count, bins))
    return sfr.astype(np.float32), metallicity.astype(np.float32)


def histories(count, edges=EDGES):
    sfr, metallicity = random_histories(count, len(edges) - 1)
    return {"sfr_history": sfr, "metallicity_history": metallicity, "time_edges": edges}


def brute_force_masses(populations, edges, sfr, metallicity):
    """Msun at each (metallicity, age) of the library, from thousands of small bursts a bin."""

    def shares(values, grid):
        return np.array([np.interp(np.log(values), np.log(grid), hat) for hat in np.eye(len(grid))])

    masses = 0
    for start, end, rate, z in zip(edges[:-1], edges[1:], sfr, metallicity, strict=True):
        steps = np.geomspace(max(edges[-1] - end, 1e-9), edges[-1] - start, 4000)
        by_age = shares((steps[1:] + steps[:-1]) / 2, populations.ages) @ np.diff(steps) * 1e9
        masses += float(rate) * np.outer(shares(float(z), populations.metallicities), by_age)
    return masses


def magnitudes_of(wavelengths, spectra, bands):
    """By sedpy, from a DataArray in Jy, or in Lsun/Hz at 10 pc."""
    scale = {"Jy": 1e-23, "Lsun/Hz": LSUN / SPHERE_AT_10_PC}[spectra.attrs["units"]]
    wavelengths = np.asarray(wavelengths)
    flux = spectra.values.astype(float) * scale * LIGHT_SPEED / wavelengths**2
    return observate.getSED(wavelengths, flux, observate.load_filters(list(bands)))
