"""The block functions of a generative model. `paint`, `predict` and the reports all run these."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns, joined
from galscale.errors import GalscaleError
from galscale.halos.histories import fill_starless_bins
from galscale.light import LightTable
from galscale.model.folder import Model
from galscale.model.inputs import Encoded, Labels
from galscale.pipeline import galaxies as steps
from galscale.schema import PERCENTILES, SPREADS
from galscale.timegrid import TimeGrid

FEWEST_DRAWS, MOST_DRAWS = 6, 1000
"""Of five draws, even the least and the greatest enclose less than 68%."""
_GALAXIES_AT_ONCE = 16_384


@dataclass(frozen=True)
class DrawSettings:
    seed: int
    realisation: int
    draws: int = 0

    def __post_init__(self) -> None:
        if self.draws and not FEWEST_DRAWS <= self.draws <= MOST_DRAWS:
            raise GalscaleError(
                f"--draws is {self.draws}; expected {FEWEST_DRAWS} to {MOST_DRAWS}. Fewer give no "
                "16–84% range. For one more catalogue, use another --realisation."
            )


def _filled(histories: Columns) -> Columns:
    if "metallicity_history" not in histories:
        return histories
    filled = fill_starless_bins(histories["metallicity_history"], histories["sfr_history"])
    return histories | {"metallicity_history": filled}


def draw_block(
    halos: Columns, model: Model, labels: Labels, grid: TimeGrid, settings: DrawSettings
) -> Columns:
    """One realisation's histories, `flags`, and counts of `imputed` (type, feature)."""
    shape = len(halos["halo_id"]), len(grid)
    result = {name: np.empty(shape, np.float32) for name in model.card.histories}
    realisation = range(settings.realisation, settings.realisation + 1)

    def draw(kind: str, rows: np.ndarray, encoded: Encoded) -> None:
        sampler, ids = model.generators[kind].sampler, halos["halo_id"][rows]
        drawn = sampler(encoded.inputs, ids, grid, settings.seed, realisation)
        for name, values in _filled(drawn).items():
            result[name][rows] = values

    return result | steps.each_batch(halos, model, labels, draw)


def spread_shapes(shapes: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """Of `spread_block`'s results, from those of a catalogue's other variables."""
    return {SPREADS[n]: (*shapes[n], len(PERCENTILES)) for n in SPREADS if n in shapes}


def spread_block(
    halos: Columns,
    model: Model,
    labels: Labels,
    grid: TimeGrid,
    settings: DrawSettings,
    table: LightTable,
    assumed_metallicity: float | None,
) -> Columns:
    """Each galaxy's percentiles over `draws` realisations, from `realisation` on."""
    realisations = range(settings.realisation, settings.realisation + settings.draws)
    pieces, places = [], []

    def spread(kind: str, rows: np.ndarray, encoded: Encoded) -> None:
        sampler, ids = model.generators[kind].sampler, halos["halo_id"][rows]
        drawn = sampler(encoded.inputs, ids, grid, settings.seed, realisations)
        found = steps.summarise_block(drawn, grid.edges)
        found |= steps.observe_block(drawn, table, assumed_metallicity)
        for name in found.keys() & {"age", "metallicity"}:
            found[name][found["formed_mass"] == 0] = np.nan
        found = {n: v.reshape(settings.draws, -1, *v.shape[1:]) for n, v in found.items()}
        pieces.append({SPREADS[n]: percentiles(found[n]) for n in SPREADS if n in found})
        places.append(rows)

    steps.each_batch(halos, model, labels, spread, _GALAXIES_AT_ONCE // settings.draws // 16 * 16)
    order = np.argsort(np.concatenate(places))
    return {name: values[order] for name, values in joined(pieces).items()}


def percentiles(draws: np.ndarray) -> np.ndarray:
    """Over the first axis, as a new last one, without the draws that are NaN; 0 if all are.

    The k-th of n draws stands at k / (n + 1), so that one more draw falls between two percentiles
    as often as it should. NumPy's own gives NaN for the infinite magnitude of a starless draw.
    """
    ordered = np.sort(np.moveaxis(draws, 0, -1))
    count = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True), 1)
    places = np.clip(np.array(PERCENTILES) / 100 * (count + 1) - 1, 0, count - 1)
    low, high = (
        np.take_along_axis(ordered, f(places).astype(int), -1) for f in (np.floor, np.ceil)
    )
    step = np.subtract(high, low, out=np.zeros_like(low), where=high > low)
    return np.where(np.isnan(low), 0, low + step * (places % 1).astype(low.dtype))
