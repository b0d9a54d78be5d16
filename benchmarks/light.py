"""Five SDSS bands per galaxy, against DSPS's weights times a precomputed band table."""

import os
import subprocess
import sys
import tempfile

from timing import cpu_seconds, report

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from dsps.sed.ssp_weights import calc_ssp_weights_sfh_table_met_table

from galscale.light import DEFAULT_BANDS, build_table, popstar
from galscale.light.bands import band_flux, filter_path, read_band
from galscale.timegrid import TimeGrid, bin_centres, mass_per_bin

TARGET = 50
EDGES = TimeGrid.standard().edges

START_UP = """
import time
from galscale.light import build_table
start = time.process_time()
table = build_table("popstar", [0, 13.8])
built = time.process_time()
import numba
imported = time.process_time()
table.observe([[1.0]], [[0.01]])
print(built - start, time.process_time() - imported)
"""


def histories(count):
    """Smooth, so that DSPS, which reads them as samples, sees the same galaxies. No empty bins."""
    random = np.random.default_rng(0)
    time = bin_centres(EDGES)
    timescale = random.uniform(2, 8, (count, 1))
    sfr = 10 ** random.uniform(-1, 1, (count, 1)) * time * np.exp(-time / timescale)
    metallicity = 10 ** random.uniform(-2.5, -1.5, (count, 1)) * (time / time[-1]) ** 0.5
    return sfr.astype(np.float32), metallicity.astype(np.float32)


def dsps_magnitudes():
    """A compiled function of a batch of histories, on the same library and filters."""
    populations = popstar.read()
    flux = np.stack(
        [band_flux(populations, read_band(filter_path(name))) for name in DEFAULT_BANDS], axis=-1
    )
    # DSPS samples a history at points, which must reach the time of observation.
    times = np.append(bin_centres(EDGES), EDGES[-1])
    log_grid, log_ages = np.log10(populations.metallicities), np.log10(populations.ages)

    def weights(sfr, metallicity):
        sfr, metallicity = (jnp.append(history, history[-1]) for history in (sfr, metallicity))
        return calc_ssp_weights_sfh_table_met_table(
            times, sfr, jnp.log10(metallicity), 0.2, log_grid, log_ages, EDGES[-1]
        ).weights.ravel()

    @jax.jit
    def magnitudes(sfr, metallicity):
        per_msun = jax.vmap(weights)(sfr, metallicity) @ flux.reshape(-1, len(DEFAULT_BANDS))
        return -2.5 * jnp.log10(per_msun * mass_per_bin(sfr, EDGES).sum(axis=1, keepdims=True))

    return lambda sfr, metallicity: np.asarray(magnitudes(sfr, metallicity))


def dsps_seconds(peer, sfr, metallicity, batch):
    starts = range(0, len(sfr), batch)
    return cpu_seconds(
        lambda: [peer(sfr[i : i + batch], metallicity[i : i + batch]) for i in starts]
    ) / len(sfr)


def print_start_up():
    """The first `observe` includes numba's own start-up, which any other kernel shares."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "XDG_CACHE_HOME": folder, "NUMBA_CACHE_DIR": folder}
        for state in ("cold", "cached"):
            output = subprocess.check_output([sys.executable, "-c", START_UP], env=environment)
            build, observe = map(float, output.split())
            print(f"{state}: build_table {build:.3f} s, first observe {observe:.2f} s")


def main():
    sfr, metallicity = histories(131_072)
    table = build_table("popstar", EDGES)
    ours = cpu_seconds(lambda: table.observe(sfr, metallicity), repeats=5) / len(sfr)

    peer = dsps_magnitudes()
    sample = sfr[:4096], metallicity[:4096]
    # DSPS gets the batch size that suits it best.
    theirs = min(dsps_seconds(peer, *sample, batch) for batch in (64, 512, 4096))
    report("Five bands", ours, "DSPS weights × band table", theirs, TARGET, "galaxy")

    difference = np.abs(table.observe(*sample).magnitude - peer(*sample))
    print(f"against DSPS: median {np.median(difference):.3f} mag, largest {difference.max():.3f}")
    print_start_up()
    # DSPS bins metallicity where the table interpolates, and the library's grid is coarse.
    if not (np.median(difference) < 0.03 and difference.max() < 0.25):
        sys.exit("The magnitudes disagree with DSPS's.")
    if theirs / ours < TARGET:
        sys.exit(f"The table is less than {TARGET}× as fast as DSPS.")


if __name__ == "__main__":
    main()
