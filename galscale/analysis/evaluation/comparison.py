"""The true galaxies of one type beside the model's, which every section of the report reads."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from galscale.analysis.evaluation.quantities import photometry, summaries
from galscale.analysis.evaluation.sample import Sample
from galscale.analysis.evaluation.scores import Scorer
from galscale.columns import Columns, take
from galscale.engine.manifest import MAIN, read_manifest
from galscale.errors import GalscaleError
from galscale.light import DEFAULT_BANDS, LightTable
from galscale.light.bands import find_bands
from galscale.light.build import tabulate
from galscale.light.libraries import load_library
from galscale.light.spectra import Spectra
from galscale.pipeline.targets import by_type, log_final_mass

FEWEST_GALAXIES = 20
"""With stars, for a type to be scored."""

FEWEST_IN_BIN = 10
STELLAR_MASS_EDGES = (-np.inf, 10, 11, np.inf)
HALO_MASS_EDGES = {"central": (-np.inf, 12, 13, np.inf), "satellite": (-np.inf, 11, 12, np.inf)}
_WAVELENGTHS = np.geomspace(1000, 25_000, 192)


@dataclass(frozen=True)
class Comparison:
    """Every set of columns has the same haloes in the same random order."""

    kind: str
    haloes: Columns
    halo_mass_name: str
    """What `haloes["log_mass"]` is the dark mass of: "group" or "subhalo"."""
    true: Columns
    stages: dict[str, Columns]
    """The model's galaxies. The last are the ones that a catalogue gets."""
    cases: dict[str, Columns]
    """Those with parts of the method switched off."""
    painted: Columns
    """With the amplitude network's output, or the percentiles of many draws."""
    volume: float | None
    """The Mpc³ that the sample stands for, if it is from a whole box."""
    table: LightTable
    seed: int

    @property
    def edges(self) -> np.ndarray:
        return self.table.time_edges

    @property
    def series(self) -> dict[str, Columns]:
        return {"true": self.true, **self.stages}

    @property
    def first_stage(self) -> str:
        return next(iter(self.stages))

    @property
    def last_stage(self) -> str:
        return list(self.stages)[-1]

    @property
    def ranges(self) -> str:
        """For a caption."""
        return (
            "The 15th to 85th percentiles are shaded for the true galaxies, and thin lines for the "
            f"{self.last_stage} ones."
        )

    @property
    def title(self) -> str:
        return f"{self.kind.capitalize()}s"

    @property
    def halo_mass_label(self) -> str:
        return f"log dark mass of the {self.halo_mass_name} [M☉]"

    @cached_property
    def scorer(self) -> Scorer:
        haloes = self.haloes
        masses = [haloes[name] for name in ("subhalo_mass", "peak_mass")]
        return Scorer(self.true, haloes.get("host_id", haloes["halo_id"]), self.seed, masses)


def mass_bins(log_mass: np.ndarray, edges: tuple[float, ...], name: str) -> dict[str, np.ndarray]:
    """The rows of each bin, by a label such as "10 ≤ log M* < 11"."""
    bins = {}
    for low, high in pairwise(edges):
        label = f"{name} ≥ {low:g}" if np.isinf(high) else f"{name} < {high:g}"
        prefix = f"{low:g} ≤ " if np.isfinite([low, high]).all() else ""
        bins[prefix + label] = np.flatnonzero((log_mass >= low) & (log_mass < high))
    return bins


def stellar_mass_bins(galaxies: Columns) -> dict[str, np.ndarray]:
    return mass_bins(galaxies["log_mass"], STELLAR_MASS_EDGES, "log M*")


def light_table(library: str, edges: np.ndarray) -> LightTable:
    """Five bands, Hα, and coarse spectra without lines."""
    populations = load_library(library)
    shortest, longest = populations.wavelengths[[0, -1]]
    pixels = _WAVELENGTHS[(1.02 * shortest < _WAVELENGTHS) & (longest > 1.02 * _WAVELENGTHS)]
    spectra = Spectra(pixels, lines=populations.lines_in_continuum)
    return tabulate(populations, edges, find_bands(DEFAULT_BANDS), spectra=spectra)


def compare(sample: Sample, table: LightTable, seed: int) -> list[Comparison]:
    """One for each galaxy type that has enough galaxies."""
    comparisons = [
        _comparison(sample, kind, rows, table, seed)
        for kind, rows in (by_type(sample.haloes) if sample.haloes else ())
        if sample.true["sfr_history"][rows].any(axis=1).sum() >= FEWEST_GALAXIES
    ]
    if not comparisons:
        raise GalscaleError(
            f"{sample.population.store} has {len(sample.haloes.get('halo_id', ()))} galaxies to "
            f"score; expected {FEWEST_GALAXIES} with stars of one type, and better thousands. "
            f"{sample.membership.explanation} Give a larger store, or a lower --min-mass."
        )
    return comparisons


def _comparison(
    sample: Sample, kind: str, rows: np.ndarray, table: LightTable, seed: int
) -> Comparison:
    haloes, painted = take(sample.haloes, rows), take(sample.painted, rows)

    def measured(histories: Columns) -> Columns:
        return histories | summaries(histories, table.time_edges) | photometry(histories, table)

    stages, cases = (
        {name: measured(histories) for name, histories in sets.items()}
        for sets in sample.painter.sets(painted, sample.sums)
    )
    grouped = kind == "central" and "host_mass" in haloes
    mass = "host_mass" if grouped else "subhalo_mass"
    return Comparison(
        kind=kind,
        haloes=haloes | {"log_mass": log_final_mass(haloes, mass, np.arange(len(rows)))},
        halo_mass_name="group" if grouped else "subhalo",
        true=measured(take(sample.true, rows)),
        stages=stages,
        cases=cases,
        painted=painted,
        volume=_volume(sample),
        table=table,
        seed=seed,
    )


def _volume(sample: Sample) -> float | None:
    store, membership = sample.population.store, sample.membership
    # A saved selection keeps the box's size, but not its number densities.
    if not store.attrs["box_size"] or MAIN not in read_manifest(store.path):
        return None
    return store.attrs["box_size"] ** 3 * sample.chance * membership.candidates / membership.painted
