"""From a stellar library, time bins and what is to be observed, to a light table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.ages import age_weights, checked_edges
from galscale.light.bands import DEFAULT_BANDS, Band, band_weights, find_bands
from galscale.light.dust import Dust
from galscale.light.dust_terms import split_into_terms
from galscale.light.frame import Frame
from galscale.light.lanes import LANES
from galscale.light.libraries import Library, load_library
from galscale.light.lines import line_names, line_weights
from galscale.light.populations import Populations
from galscale.light.spectra import Spectra, distinct, line_profiles, rebinning
from galscale.light.sums import BinSum, DustySum, Terms
from galscale.light.table import LightTable, SpectrumTable

# With more pixels than this, a table is too large to be worth it, and each galaxy is rebinned.
_MOST_TABULATED_PIXELS = 8192
_REST_FRAME = Frame()


def build_table(
    library: Library,
    time_edges: np.ndarray,
    bands: Any = DEFAULT_BANDS,
    lines: str | Sequence[str] | None = None,
) -> LightTable:
    """The table of a catalogue's own light: in the rest frame, and without dust.

    `library` is "popstar", "fsps", or the path of a saved table or of a DSPS grid.
    """
    populations = load_library(library)
    if populations.dusty:
        raise GalscaleError(
            f"The library {library} includes dust; a catalogue's own light has none. Paint with "
            "another library, and then add this one's light with `galscale observe`."
        )
    return tabulate(populations, time_edges, find_bands(bands), lines)


def tabulate(
    populations: Populations,
    time_edges: np.ndarray,
    bands: list[Band],
    lines: str | Sequence[str] | None = None,
    *,
    dust: Dust | None = None,
    frame: Frame = _REST_FRAME,
    spectra: Spectra | None = None,
) -> LightTable:
    """Integrate populations over the bins between `time_edges` (Gyr), as seen at the last edge.

    `lines` are names, or "all". By default they are Hα, if the library has it.
    """
    if dust and populations.dusty:
        raise GalscaleError(
            "The library includes FSPS's dust already, and --dust would add more. Use one of them."
        )
    edges, names = checked_edges(time_edges), line_names(lines, populations)
    integration = _Integration(populations, age_weights(edges, populations.ages), dust)
    return LightTable(
        bands=tuple(band.name for band in bands),
        lines=names,
        provenance=populations.provenance,
        time_edges=edges,
        photometry=_photometry(integration, bands, names, frame),
        spectra=_spectra(integration, spectra, frame) if spectra else None,
    )


@dataclass(frozen=True)
class _Integration:
    populations: Populations
    masses: np.ndarray
    """(time, age), from `age_weights`."""
    dust: Dust | None

    @property
    def per_galaxy(self) -> bool:
        return self.dust is not None and self.dust.depths is None

    def curves(self, wavelengths: np.ndarray) -> np.ndarray:
        return self.dust.curves(wavelengths) if self.dust else np.zeros((2, len(wavelengths)))

    def _parts(self, curves: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The ages of the old stars and of the young, each with the curves that dim them."""
        ages = self.populations.ages
        young = self.dust.is_young(ages) if self.dust else np.zeros(len(ages), bool)
        return [(~young, curves * [[1], [0]]), (young, curves)]

    def _sum(self, masses: np.ndarray, per_msun: np.ndarray) -> BinSum:
        return BinSum(self.populations.metallicities, (masses @ per_msun).swapaxes(0, 1))

    def fixed(self, samples: np.ndarray, curves: np.ndarray, weights: Any) -> BinSum:
        """Of `samples` (metallicity, age, sample) @ `weights`, under dust that all share."""
        if self.dust and self.dust.depths:
            for ages, dimming in self._parts(curves):
                samples[:, ages] *= np.exp(-(self.dust.depths @ dimming))
        per_msun = samples.reshape(-1, samples.shape[-1]) @ weights
        return self._sum(self.masses, per_msun.reshape(*samples.shape[:2], -1))

    def varying(
        self, samples: np.ndarray, curves: np.ndarray, quantities: int, split: Callable[..., Any]
    ) -> DustySum:
        """`split(samples, curves)` gives the terms per Msun, their curves and their targets."""
        parts: list[Terms] = []
        for ages, dimming in self._parts(curves):
            masses = self.masses[:, ages]
            if parts:  # young stars are in the last bins only
                masses = masses[masses.any(axis=1).argmax() :]
            if ages.any():
                per_msun, *layout = split(samples[:, ages], dimming)
                parts.append(Terms(self._sum(masses, per_msun), *layout))
        return DustySum(tuple(parts), quantities)


def _photometry(
    integration: _Integration, bands: list[Band], lines: tuple[str, ...], frame: Frame
) -> BinSum | DustySum:
    """Every quantity is a weighted sum of samples: wavelengths, then lines, then surviving mass."""
    library = integration.populations
    wavelengths = np.append(library.wavelengths, library.line_wavelengths)
    weights = np.zeros((len(wavelengths) + 1, len(bands) + len(lines) + 1))
    weights[:-1, : len(bands)] = band_weights(library, bands, frame)
    weights[len(library.wavelengths) : -1, len(bands) : -1] = line_weights(
        lines, library.line_names, library.line_wavelengths
    )
    weights[-1, -1] = 1
    sampled = [library.continuum, library.line_luminosity, library.surviving_fraction[..., None]]
    samples = np.concatenate(sampled, axis=-1, dtype=float)
    curves = np.pad(integration.curves(wavelengths), [(0, 0), (0, 1)])
    if not integration.per_galaxy:
        return integration.fixed(samples, curves, weights)

    def split(samples: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, ...]:
        term_weights, *layout = split_into_terms(samples, weights, curves)
        return samples @ term_weights, *layout

    import scipy.linalg  # noqa: F401 (the limit reaches only libraries that are loaded)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # on a busy machine, threads slow these small fits many times over
        return integration.varying(samples, curves, weights.shape[1], split)


def _spectra(integration: _Integration, spectra: Spectra, frame: Frame) -> SpectrumTable:
    from scipy.sparse import eye_array  # slow to import

    library = integration.populations
    if library.lines_in_continuum and not spectra.lines:
        raise GalscaleError(
            "A DSPS grid's spectra hold whatever lines its maker put in, which cannot be taken "
            "out. Leave out --no-spectrum-lines, or use another library."
        )
    samples = library.continuum.astype(float)
    if spectra.lines:
        samples += library.line_luminosity @ line_profiles(library)
    if frame.redshift:
        samples *= frame.transmission(library.wavelengths) * frame.janskys
    curves = integration.curves(library.wavelengths)
    pixels, matrix = distinct(library.wavelengths) * (1 + frame.redshift), None
    if spectra.wavelengths is not None:
        pixels, matrix = spectra.wavelengths, rebinning(pixels, spectra.wavelengths)
        used = np.flatnonzero(np.diff(matrix.indptr))
        samples, curves, matrix = samples[..., used], curves[:, used], matrix[used]
    count = samples.shape[-1]

    def split(samples: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, ...]:
        padding = (0, -count % LANES)
        padded = np.pad(samples, [(0, 0), (0, 0), padding]), np.pad(curves, [(0, 0), padding])
        return *padded, np.arange(0, count, LANES)

    sums: BinSum | DustySum
    if integration.per_galaxy:
        sums = integration.varying(samples, curves, count, split)
    elif matrix is not None and len(pixels) <= _MOST_TABULATED_PIXELS:
        sums, matrix = integration.fixed(samples, curves, matrix), None
    else:
        sums = integration.fixed(samples, curves, eye_array(count))
    return SpectrumTable(pixels, sums, None if matrix is None else matrix.astype(np.float32))
