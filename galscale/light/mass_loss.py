"""The mass that survives as a population ages, for a library that does not give it."""

import numpy as np

from galscale.timegrid import YEARS_PER_GYR


def surviving_fraction(ages: np.ndarray) -> np.ndarray:
    """The fraction of the mass formed that is in stars and remnants, at ages in Gyr.

    This is the Chabrier fit of DSPS (Hearin et al. 2023), with the coefficients of
    `dsps.imf.surviving_mstar` 0.4.8. It does not depend on metallicity.
    """
    log_years = np.log10(ages * YEARS_PER_GYR)

    def step(start: float, end: float | np.ndarray, centre: float, rate: float) -> np.ndarray:
        return start + (end - start) / (1 + np.exp(-rate * (log_years - centre)))

    slope = step(0.145, 0.08, centre=8.0, rate=10**-0.5)
    returned_after_first_supernovae = 0.225 + slope * (log_years - 8.0)
    return 1 - step(0.005, returned_after_first_supernovae, centre=6.5, rate=10**0.7)
