"""Bands and spectra per galaxy, against DSPS's weights times a table, and the papers' FSPS loop.

Usage: light.py [GALAXIES]. The library is FSPS where it is installed and SPS_HOME is set, and
otherwise PopStar.
"""

import os
import sys
from importlib.util import find_spec

from timing import cpu_seconds, report

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from dsps.sed.ssp_weights import calc_ssp_weights_sfh_table_met_table
from sedpy.observate import list_available_filters

from galscale.light import DEFAULT_BANDS
from galscale.light.bands import band_weights, find_bands
from galscale.light.build import tabulate
from galscale.light.dust import Dust
from galscale.light.frame import Frame
from galscale.light.libraries import load_library
from galscale.light.spectra import Spectra, line_profiles
from galscale.timegrid import TimeGrid, bin_centres, mass_per_bin

EDGES = TimeGrid.standard().edges
HAS_FSPS = bool(find_spec("fsps") and os.environ.get("SPS_HOME"))
SURVEYS = ("sdss", "galex", "twomass", "decam", "hsc", "lsst", "vista", "bessell", "euclid", "wfc3")
DUSTS = {"": None, ", shared dust": Dust((0.3, 0.6)), ", each galaxy's own dust": Dust(None)}
PEER_SAMPLE, PEER_BATCHES = 2048, (32, 256, 2048)
SPECTRA_AT_ONCE = 4096  # as in a lazy chunk


def galaxies(count):
    """Synthetic, and smooth, so that DSPS, which reads them as samples, sees the same galaxies."""
    random = np.random.default_rng(0)
    time = bin_centres(EDGES)
    timescale = random.uniform(2, 8, (count, 1))
    sfr = 10 ** random.uniform(-1, 1, (count, 1)) * time * np.exp(-time / timescale)
    metallicity = 10 ** random.uniform(-2.5, -1.6, (count, 1)) * (time / time[-1]) ** 0.5
    return [a.astype(np.float32) for a in (sfr, metallicity, random.uniform(0, 1, (count, 2)))]


def dsps_flux(library, per_msun, wavelengths, dust):
    """A compiled function of a batch of galaxies: DSPS's weights × `per_msun` (Z, age, quantity).

    Dust dims each quantity at one wavelength, as DSPS does. If shared, it goes into the table.
    """
    # DSPS samples a history at points, which must reach the time of observation.
    times = np.append(bin_centres(EDGES), EDGES[-1])
    log_grid, log_ages = np.log10(library.metallicities), np.log10(library.ages)
    own, young = dust is not None and dust.depths is None, Dust(None).is_young(library.ages)
    curves = Dust(None).curves(wavelengths).astype(np.float32)
    if dust and not own:
        diffuse, birth = np.array(dust.depths)[:, None] * curves
        per_msun = per_msun * np.exp(-diffuse - young[:, None] * birth)
    per_msun = np.where(per_msun > 1e-25, per_msun, 0).astype(np.float32)  # no subnormals
    ages = [slice(young.sum(), None), slice(young.sum())] if own else [slice(None)]
    tables = [per_msun[:, some].reshape(-1, per_msun.shape[-1]) for some in ages]

    # XLA's matrix product is the faster for a few columns, and BLAS's for many.
    blas = per_msun.shape[-1] > 100

    def weights(sfr, metallicity):
        sfr, metallicity = (jnp.append(history, history[-1]) for history in (sfr, metallicity))
        return calc_ssp_weights_sfh_table_met_table(
            times, sfr, jnp.log10(metallicity), 0.1, log_grid, log_ages, EDGES[-1]
        ).weights

    @jax.jit
    def masses(sfr, metallicity):
        shares = jax.vmap(weights)(sfr, metallicity)
        formed = (
            jnp.where(shares > 1e-12, shares, 0) * mass_per_bin(sfr, EDGES).sum(1)[:, None, None]
        )
        return [formed[..., some].reshape(len(sfr), -1) for some in ages]

    def flux(tables, sfr, metallicity, depths):
        xp = np if blas else jnp
        parts = [xp.asarray(m) @ t for m, t in zip(masses(sfr, metallicity), tables, strict=True)]
        if not own:
            return parts[0]
        diffuse, birth = (xp.exp(depths[:, i, None] * -curves[i]) for i in range(2))
        return diffuse * (parts[0] + birth * parts[1])

    compiled = flux if blas else jax.jit(flux)
    tables = tables if blas else [jnp.array(table) for table in tables]
    return lambda *batch: np.asarray(compiled(tables, *batch))


def seconds_each(function, inputs, batch, repeats):
    def work():
        for start in range(0, len(inputs[0]), batch):
            function(*(array[start : start + batch] for array in inputs))

    return cpu_seconds(work, repeats) / len(inputs[0])


class Contest:
    def __init__(self, library, count):
        self.library, self.inputs, self.faults = library, galaxies(count), []
        self.batches = {}

    def run(self, stage, ours, batch, table, wavelengths, dust, target):
        """Returns our seconds per galaxy, and our results and DSPS's for a few galaxies."""
        inputs = self.inputs if dust and dust.depths is None else self.inputs[:2]
        our_seconds = seconds_each(ours, [a[: 4 * batch] for a in inputs], batch, repeats=3)
        peer = dsps_flux(self.library, table, wavelengths, dust)
        sample = [array[:PEER_SAMPLE] for array in self.inputs]
        # DSPS gets the batch size that suits it best, found once for each width.
        sizes = self.batches.get(table.shape, PEER_BATCHES)
        theirs, best = min((seconds_each(peer, sample, size, repeats=2), size) for size in sizes)
        self.batches[table.shape] = [best]
        report(stage, our_seconds, "DSPS weights × table", theirs, target, "galaxy")
        if theirs / our_seconds < target:
            self.faults.append(f"{stage}: less than {target}× as fast as DSPS.")
        return our_seconds, ours(*(a[:best] for a in inputs)), peer(*(a[:best] for a in sample))

    def compare(self, stage, magnitudes, flux):
        # DSPS bins ages and metallicities where the table interpolates.
        difference = np.median(np.abs(magnitudes + 2.5 * np.log10(flux)))
        if not difference < 0.05:
            self.faults.append(f"{stage}: a median of {difference:.3f} mag from DSPS.")

    def bands(self, names, target):
        """Returns our seconds per galaxy without dust."""
        library, bands, seconds = self.library, find_bands(names), []
        samples = np.concatenate([library.continuum, library.line_luminosity], axis=-1)
        per_msun = samples @ band_weights(library, bands, Frame())
        centres = np.array([np.average(b.wavelengths, weights=b.transmission) for b in bands])
        for label, dust in DUSTS.items():
            stage, table = f"{len(bands)} bands{label}", tabulate(library, EDGES, bands, dust=dust)
            ours, light, flux = self.run(
                stage, table.observe, 65_536, per_msun, centres, dust, target
            )
            self.compare(stage, light.magnitude, flux)
            seconds.append(ours)
        return seconds[0]

    def spectra(self, target):
        library = self.library
        per_msun = library.continuum + library.line_luminosity @ line_profiles(library)
        optical = (library.wavelengths > 3000) & (library.wavelengths < 10_000)
        for label, dust in DUSTS.items():
            stage = f"{len(optical):,}-point spectrum{label}"
            table = tabulate(library, EDGES, [], dust=dust, spectra=Spectra())
            _, spectra, flux = self.run(
                stage, table.spectrum, SPECTRA_AT_ONCE, per_msun, library.wavelengths, dust, target
            )
            self.compare(stage, -2.5 * np.log10(spectra[:, optical]), flux[:, optical])


def fsps_loop_seconds(sfr, metallicity):
    """The papers' way: one call of FSPS for each bin of each galaxy, with its populations warm."""
    import fsps

    population = fsps.StellarPopulation(zcontinuous=1, imf_type=1, add_neb_emission=True)
    ages = EDGES[-1] - bin_centres(EDGES)

    def galaxy(masses, metallicities):
        spectrum = 0
        for mass, age, z in zip(masses[0], ages, metallicities[0], strict=True):
            log_z = np.log10(z / population.solar_metallicity)
            population.params["logzsol"] = population.params["gas_logz"] = log_z
            spectrum += mass * population.get_spectrum(tage=age)[1]

    return seconds_each(galaxy, [mass_per_bin(sfr, EDGES), metallicity], batch=1, repeats=1)


def main(count):
    library = load_library("fsps" if HAS_FSPS else "popstar")
    print(f"Library: {library.provenance['description']}")
    contest = Contest(library, max(count, PEER_SAMPLE))
    five_bands = contest.bands(DEFAULT_BANDS, target=50)
    contest.bands([n for n in sorted(list_available_filters()) if n.startswith(SURVEYS)][:50], 20)
    contest.spectra(target=8)
    if HAS_FSPS:
        loop = fsps_loop_seconds(*(array[:2] for array in contest.inputs[:2]))
        ratio = f"{loop / five_bands:.2g} times as long as 5 bands"
        print(f"The papers' FSPS loop: {loop * 1e3:.0f} ms per galaxy, {ratio}")
    else:
        print("FSPS is not installed, or SPS_HOME is not set: the papers' loop is not timed.")
    sys.exit("\n".join(contest.faults) or None)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 131_072)
