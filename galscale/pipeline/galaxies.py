"""The block functions from haloes to galaxies. `paint` and the lazy calls both run these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.corrections.filters import apply_filters
from galscale.corrections.fourier import add_variability
from galscale.corrections.normalisation import MASS_BINS, Moments, normalise, power_sums
from galscale.corrections.tables import Tables, log_formed_mass
from galscale.errors import GalscaleError, check_choice
from galscale.light import LightTable
from galscale.model.folder import Model
from galscale.model.inputs import Encoded, Labels
from galscale.randomness import keyed_uniform
from galscale.schema import FEATURES, FILTERS, GALAXY_TYPES, HISTORIES, STAGES, Flag
from galscale.timegrid import bin_centres, mass_per_bin

AMPLITUDES = dict(zip(HISTORIES, ("sfr_amplitude", "metallicity_amplitude"), strict=True))
DEPTHS = ("dust_depth", "birth_cloud_depth")
STATISTICS = ("modified_count", "modified_mean", "modified_deviation")

# Working on this many rows at a time keeps temporaries in cache.
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class CorrectionSettings:
    seed: int
    realisation: int
    stage: str
    filters: tuple[str, ...]

    @classmethod
    def checked(
        cls, seed: int, realisation: int, stage: str, filters: str | Sequence[str]
    ) -> "CorrectionSettings":
        """`filters` may be "none", or names between commas."""
        check_choice("--stage", stage, STAGES)
        names = filters.replace(",", " ").split() if isinstance(filters, str) else list(filters)
        for name in [] if names == ["none"] else names:
            check_choice("A filter", name, FILTERS)
        return cls(int(seed), int(realisation), stage, tuple(f for f in FILTERS if f in names))


def _batches(
    is_central: np.ndarray, model: Model, size: int = _ROWS_AT_ONCE
) -> Iterator[tuple[str, np.ndarray]]:
    """The rows of each galaxy type, a few at a time."""
    for kind, members in zip(GALAXY_TYPES, (is_central, ~is_central), strict=True):
        rows = np.flatnonzero(members)
        if len(rows) and kind not in model.card.features:
            raise GalscaleError(
                f"The haloes include {kind}s, and the model {model.name} was trained without "
                f"any. Train on data that has {kind}s, or save a selection of the others: "
                "galscale.open(HALOS).isel(halo=MASK).to_zarr(PATH)."
            )
        for start in range(0, len(rows), size):
            yield kind, rows[start : start + size]


@lru_cache(maxsize=8)
def _tables(model: Model, kind: str) -> Tables:
    return Tables(**model.predictors[kind].corrections)


def _stacked(columns: Columns, names: list[str], rows: np.ndarray) -> np.ndarray:
    return np.stack([columns[name][rows] for name in names], axis=1)


def _scatter(columns: Columns, names: list[str], rows: np.ndarray, stacked: np.ndarray) -> None:
    for place, name in enumerate(names):
        columns[name][rows] = stacked[:, place]


def _with_flag(flags: np.ndarray, flag: Flag, where: np.ndarray) -> np.ndarray:
    return flags & ~np.uint16(flag) | np.uint16(flag) * where


def each_batch(
    halos: Columns,
    model: Model,
    labels: Labels,
    use: Callable[[str, np.ndarray, Encoded], None],
    size: int = _ROWS_AT_ONCE,
) -> Columns:
    """Encode the haloes for `use(type, rows, encoded)`. Returns `flags` and `imputed`."""
    clipped = np.empty(len(halos["is_central"]), bool)
    imputed = np.zeros((len(GALAXY_TYPES), len(FEATURES)))
    for kind, rows in _batches(halos["is_central"], model, size):
        use(kind, rows, encoded := model.parts[kind].encoder(halos, labels, rows))
        clipped[rows] = encoded.clipped
        imputed[GALAXY_TYPES.index(kind)] += [encoded.imputed.get(name, 0) for name in FEATURES]
    incomplete = halos["peak_mass"] < np.float32(model.card.completeness_mass)
    flags = _with_flag(halos["flags"], Flag.BELOW_COMPLETENESS, incomplete)
    return {"flags": _with_flag(flags, Flag.CLIPPED_INPUT, clipped), "imputed": imputed}


def predict_block(halos: Columns, model: Model, labels: Labels, amplitudes: bool = True) -> Columns:
    """The networks' histories and amplitudes, `flags`, and counts of `imputed` (type, feature)."""
    count, bins, card = len(halos["is_central"]), len(model.card.grid), model.card
    outputs = {"history": (card.histories, bins)}
    if amplitudes:
        outputs["amplitude"] = ([AMPLITUDES[name] for name in card.histories], bins // 2 + 1)
    result = {
        name: np.empty((count, width), np.float32)
        for names, width in outputs.values()
        for name in names
    }

    def predict(kind: str, rows: np.ndarray, encoded: Encoded) -> None:
        for network, (names, width) in outputs.items():
            values = model.predictors[kind].networks[network](encoded.inputs, (len(names), width))
            _scatter(result, names, rows, values)

    return result | each_batch(halos, model, labels, predict)


def modify_block(
    galaxies: Columns, model: Model, edges: np.ndarray, settings: CorrectionSettings
) -> Columns:
    """The modified histories; each galaxy's `mass_bin` and `quenched` bins; and their `sums`."""
    names = [name for name in HISTORIES if name in galaxies]
    amplitudes = [AMPLITUDES[name] for name in names if AMPLITUDES[name] in galaxies]
    shape = galaxies["sfr_history"].shape
    result: Columns = {name: np.empty(shape, np.float32) for name in names} | {
        "mass_bin": np.empty(shape[0], np.int8),
        "quenched": np.empty(shape, bool),
        "sums": np.zeros((len(GALAXY_TYPES), 3, MASS_BINS, len(names), shape[1])),
    }
    uniform = keyed_uniform(galaxies["halo_id"], "donor", settings.seed, settings.realisation)
    counted = galaxies.get("flags", np.zeros(shape[0], np.uint16)) & Flag.BELOW_COMPLETENESS == 0
    for kind, rows in _batches(galaxies["is_central"], model):
        tables, predicted = _tables(model, kind), _stacked(galaxies, names, rows)
        log_mass = log_formed_mass(predicted, edges)
        wanted = _stacked(galaxies, amplitudes, rows) if len(amplitudes) == len(names) else None
        donor = tables.draw(log_mass, uniform[rows])
        modified = add_variability(predicted, wanted, log_mass, donor, tables)
        result["quenched"][rows] = apply_filters(
            modified, predicted, edges, is_central=kind == "central", filters=settings.filters
        )
        result["mass_bin"][rows] = mass_bin = tables.mass_bin(log_mass)
        sums = power_sums(modified, np.where(counted[rows], mass_bin, -1))
        result["sums"][GALAXY_TYPES.index(kind)] += sums
        _scatter(result, names, rows, modified)
    return result


def statistics_from_sums(sums: np.ndarray) -> Columns:
    moments = Moments.from_sums(sums.swapaxes(0, 1))
    return dict(zip(STATISTICS, (moments.count, moments.mean, moments.deviation), strict=True))


def normalise_block(galaxies: Columns, model: Model, statistics: Columns) -> Columns:
    """The normalised histories, from `modify_block`'s columns and the catalogue's statistics."""
    names = [name for name in HISTORIES if name in galaxies]
    result = {name: np.empty_like(galaxies[name]) for name in names}
    for kind, rows in _batches(galaxies["is_central"], model):
        tables = _tables(model, kind)
        normalised = normalise(
            _stacked(galaxies, names, rows),
            galaxies["mass_bin"][rows],
            galaxies["quenched"][rows],
            Moments(*(statistics[name][GALAXY_TYPES.index(kind)] for name in STATISTICS)),
            tables.training_count,
            tables.training_deviation,
        )
        _scatter(result, names, rows, normalised)
    return result


def history_shapes(histories: list[str], bins: int) -> dict[str, tuple[int, ...]]:
    """Of the histories and of `summarise_block`'s results, after the halo axis."""
    summaries = ["formed_mass", "age", "sfr"] + ["metallicity"] * (
        "metallicity_history" in histories
    )
    return dict.fromkeys(histories, (bins,)) | dict.fromkeys(summaries, ())


def light_shapes(table: LightTable) -> dict[str, tuple[int, ...]]:
    """Of `observe_block`'s results, after the halo axis."""
    return {
        "stellar_mass": (),
        "magnitude": (len(table.bands),),
        "line_luminosity": (len(table.lines),),
        "flags": (),
    }


def summarise_block(galaxies: Columns, edges: np.ndarray) -> Columns:
    """Eq. 11–12 of the network paper. A galaxy without stars has age and metallicity 0."""
    mass = mass_per_bin(galaxies["sfr_history"], edges)
    formed = mass.sum(axis=1)

    def weighted(values: np.ndarray) -> np.ndarray:
        total = np.einsum("ht,ht->h", mass, np.broadcast_to(values, mass.shape))
        return np.divide(total, formed, out=np.zeros_like(formed), where=formed > 0)

    lookback = (edges[-1] - bin_centres(edges)).astype(np.float32)
    result = {"formed_mass": formed, "age": weighted(lookback)}
    if "metallicity_history" in galaxies:
        result["metallicity"] = weighted(galaxies["metallicity_history"])
    return result | {"sfr": galaxies["sfr_history"][:, -1]}


def light_sources(galaxies: Columns, assumed_metallicity: float | None) -> tuple[Any, ...]:
    """What a light table takes: the histories, and the optical depths if the galaxies have any."""
    sfr = galaxies["sfr_history"]
    metallicity = galaxies.get("metallicity_history")
    if metallicity is None:
        metallicity = np.full_like(sfr, assumed_metallicity)
    depths = [galaxies[name] for name in DEPTHS if name in galaxies]
    return sfr, metallicity, np.column_stack(depths) if depths else None


def observe_block(
    galaxies: Columns, table: LightTable, assumed_metallicity: float | None, first_row: int = 0
) -> Columns:
    """Magnitudes, lines, surviving mass and `flags`. Messages count rows from `first_row`."""
    sfr, metallicity, depths = light_sources(galaxies, assumed_metallicity)
    light = table.observe(sfr, metallicity, depths, first_row)
    flags = galaxies.get("flags", np.zeros(len(sfr), np.uint16))
    return {
        "magnitude": light.magnitude,
        "line_luminosity": light.line_luminosity,
        "stellar_mass": light.stellar_mass,
        "flags": _with_flag(flags, Flag.CLIPPED_METALLICITY, light.clipped),
    }
