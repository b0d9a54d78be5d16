"""Light from DSPS's weights times a table, and from the papers' loop over FSPS, per galaxy."""

import os
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from dsps.sed.ssp_weights import calc_ssp_weights_sfh_table_met_table

from benchmarks.speed.timing import cpu_seconds
from galscale.light.bands import band_weights, find_bands
from galscale.light.build import tabulate
from galscale.light.dust import Dust
from galscale.light.frame import Frame
from galscale.light.libraries import load_library
from galscale.light.spectra import Spectra, line_profiles
from galscale.timegrid import TimeGrid, bin_centres, mass_per_bin

NAME = "DSPS weights × table"
EDGES = TimeGrid.standard().edges
SAMPLE, BATCHES = 2048, (32, 256)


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


@cache
def dsps_seconds(library, bands, own_dust=False):
    """In the batches that suit it best. Without `bands`, it makes spectra."""
    library, dust, inputs = (
        load_library(library),
        Dust(None) if own_dust else None,
        galaxies(SAMPLE),
    )
    few = [array[: BATCHES[0]] for array in inputs]
    if bands:
        bands = find_bands(bands)
        samples = np.concatenate([library.continuum, library.line_luminosity], axis=-1)
        per_msun = samples @ band_weights(library, bands, Frame())
        wavelengths = np.array([np.average(b.wavelengths, weights=b.transmission) for b in bands])
        table = tabulate(library, EDGES, bands, dust=dust)
        ours, compared = 10 ** (-0.4 * table.observe(*few[: 2 + own_dust]).magnitude), ...
    else:
        wavelengths = library.wavelengths
        per_msun = library.continuum + library.line_luminosity @ line_profiles(library)
        table = tabulate(library, EDGES, [], dust=dust, spectra=Spectra())
        ours = table.spectrum(*few[: 2 + own_dust])
        compared = (wavelengths > 3000) & (wavelengths < 10_000)
    peer = dsps_flux(library, per_msun, wavelengths, dust)
    # DSPS bins ages and metallicities where the table interpolates.
    difference = 2.5 * np.log10(peer(*few)[:, compared] / ours[:, compared])
    assert np.median(np.abs(difference)) < 0.05, "The magnitudes are not DSPS's."
    return min(seconds_each(peer, inputs, batch, repeats=2) for batch in BATCHES)


def has_fsps():
    return "SPS_HOME" in os.environ


@cache
def fsps_loop_seconds():
    """The papers' way: one call of FSPS for each bin of each galaxy, with its populations warm."""
    import fsps

    population = fsps.StellarPopulation(zcontinuous=1, imf_type=1, add_neb_emission=True)
    ages, (sfr, metallicity, _) = EDGES[-1] - bin_centres(EDGES), galaxies(2)

    def galaxy(masses, metallicities):
        spectrum = 0
        for mass, age, z in zip(masses[0], ages, metallicities[0], strict=True):
            log_z = np.log10(z / population.solar_metallicity)
            population.params["logzsol"] = population.params["gas_logz"] = log_z
            spectrum += mass * population.get_spectrum(tage=age)[1]

    return seconds_each(galaxy, [mass_per_bin(sfr, EDGES), metallicity], batch=1, repeats=1)
