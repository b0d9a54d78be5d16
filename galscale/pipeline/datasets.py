"""The stages as functions of xarray Datasets. Each is lazy if its input is."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import xarray as xr

from galscale.columns import Columns
from galscale.corrections.normalisation import MASS_BINS
from galscale.engine.arrays import prefixed
from galscale.engine.files import PathLike
from galscale.engine.lazy import RowBlocks, variable
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.card import TEST, split_of
from galscale.model.folder import Model, load_model
from galscale.model.inputs import Labels
from galscale.pipeline import galaxies as steps
from galscale.pipeline.compatibility import catalogue_attributes, check_fit, model_attributes
from galscale.pipeline.conventions import standard, time_edges
from galscale.pipeline.description import describe
from galscale.pipeline.drawing import DrawSettings, draw_block
from galscale.pipeline.galaxies import AMPLITUDES, STATISTICS, CorrectionSettings
from galscale.pipeline.paint_settings import paint_settings, refuse_corrections
from galscale.pipeline.statistics import borrowed_statistics
from galscale.schema import FILTERS, GALAXY_TYPES, HISTORIES, SHARED_VARIABLES, SPREADS
from galscale.timegrid import TimeGrid

_SAME_TIMES = 0.1  # other cosmologies give the same bins other ages


def open(store: PathLike) -> xr.Dataset:
    """A finished halo store or catalogue, as a lazy dataset."""
    return Store.open(store).dataset()


def require(dataset: xr.Dataset, *names: str) -> None:
    if not isinstance(dataset, xr.Dataset):
        raise GalscaleError(f"Expected an xarray Dataset, as from galscale.open; got {dataset!r}.")
    if lacking := [name for name in names if name not in dataset.variables]:
        raise GalscaleError(f"The dataset lacks {', '.join(lacking)}; it needs {', '.join(names)}.")


def _light_of(dataset: xr.Dataset, name: str | None) -> list[str]:
    """What galscale computed, by the dataset's attributes. Other such names are the user's."""
    if name is None:
        settings = dataset.attrs.get("observation", {})
    elif (settings := dataset.attrs.get("observations", {}).get(name)) is None:
        return []
    dust = settings.get("dust")
    made = {
        ("stellar_mass", *["flags"] * bool(name)): True,
        ("magnitude", "band"): settings.get("bands", True),
        ("line_luminosity", "line"): settings.get("lines", True),
        ("spectrum", "wavelength"): settings.get("spectra"),
        steps.DEPTHS: dust and not dust["depths"],
        ("redshift_space_position",): settings.get("redshift_space"),
    }
    made[SPREADS["stellar_mass"], SPREADS["magnitude"]] = name is None
    return [prefixed(name or "", each) for names in made if made[names] for each in names]


def without_light(dataset: xr.Dataset, name: str | None, also: Iterable[str] = ()) -> xr.Dataset:
    """The dataset without its own light, or without the observation of this name.

    Labels stay while a variable of the user's lies along them.
    """
    names = {*_light_of(dataset, name), *also} & dataset.variables.keys()
    used = {dim for n, each in dataset.variables.items() if n not in names for dim in each.dims}
    bare = dataset.drop_vars(names - used)
    attrs = dict(dataset.attrs)
    if name is None:
        attrs.pop("observation", None)
    elif others := {n: each for n, each in attrs.pop("observations", {}).items() if n != name}:
        attrs["observations"] = others
    bare.attrs = attrs
    return bare


def _summarised(histories: Columns, edges: np.ndarray) -> Columns:
    return histories | steps.summarise_block(histories, edges)


def _predict(model: Model, labels: Labels, edges: np.ndarray, halos: Columns) -> Columns:
    return _summarised(steps.predict_block(halos, model, labels), edges)


def _draw(
    model: Model, labels: Labels, grid: TimeGrid, settings: DrawSettings, halos: Columns
) -> Columns:
    return _summarised(draw_block(halos, model, labels, grid, settings), grid.edges)


def predict(
    halos: xr.Dataset, model: PathLike, *, seed: int = 0, realisation: int = 0
) -> xr.Dataset:
    """The galaxies of any selection from a halo store.

    A generative model draws the very histories that `paint` would, for this seed and realisation.
    One of the paper's method gives smooth histories and Fourier amplitudes, for `correct`.
    Unlike `paint`, it keeps haloes below the model's completeness mass, and flags them.
    """
    needed = ("is_central", "peak_mass", "flags", "temporal", "static")
    require(halos, *needed, "feature", "static_feature", "time")
    trained, edges = load_model(model), time_edges(halos)
    labels = {
        "temporal": halos["feature"].to_numpy().tolist(),
        "static": halos["static_feature"].to_numpy().tolist(),
    }
    box = describe(halos.attrs, edges[1:], "The dataset")
    check_fit(trained, box, labels, "The dataset")
    bins, histories = len(edges) - 1, trained.card.histories
    shapes = steps.history_shapes(histories, bins) | {"flags": ()}
    settings = paint_settings(trained, seed=seed, realisation=realisation)
    if isinstance(settings, DrawSettings):
        require(halos, "halo_id")
        task, made = partial(_draw, trained, labels, box.grid, settings), asdict(settings)
    elif seed or realisation:
        raise GalscaleError(
            f"The model {trained.name} predicts without chance. Give `seed` and `realisation` to "
            "galscale.correct."
        )
    else:
        task, made = partial(_predict, trained, labels, edges), {"stage": "predicted"}
        shapes |= {AMPLITUDES[name]: (bins // 2 + 1,) for name in histories}
    rows = RowBlocks(halos, (*needed, "halo_id"))
    results = [rows.call(task, block) for block in rows.blocks]
    kept = [name for name in (*SHARED_VARIABLES, "time", "time_start") if name in halos.variables]
    galaxies = halos[kept].assign(rows.join(results, shapes))
    galaxies.attrs = catalogue_attributes(trained, halos.attrs, labels) | made
    return galaxies


def _modify(
    model: Model, edges: np.ndarray, settings: CorrectionSettings, smooth: Columns
) -> Columns:
    for name in smooth.keys() & {*HISTORIES, *AMPLITUDES.values()}:
        if not (valid := np.isfinite(smooth[name]) & (smooth[name] >= 0)).all():
            row, place = np.argwhere(~valid)[0]
            raise GalscaleError(
                f"{name} is {smooth[name][row, place]} for halo {smooth['halo_id'][row]}; "
                "expected finite values of 0 or more."
            )
    return smooth | steps.modify_block(smooth, model, edges, settings)


def _merge(sums: list[np.ndarray]) -> Columns:
    return steps.statistics_from_sums(np.sum(sums, axis=0))


def _normalise(model: Model, modified: Columns, statistics: Columns) -> Columns:
    return steps.normalise_block(modified, model, statistics)


def correct(
    histories: xr.Dataset,
    model: PathLike,
    *,
    seed: int = 0,
    realisation: int = 0,
    stage: str = "normalised",
    filters: str | Sequence[str] = FILTERS,
    statistics_from: xr.Dataset | PathLike | None = None,
) -> xr.Dataset:
    """Restore the variability of smooth histories: those of `predict`, or anyone's.

    It needs `sfr_history` on the model's time bins, `halo_id` and `is_central`, and corrects
    `metallicity_history` if that is there too. The settings are those of `paint`.
    """
    require(histories, "sfr_history", "halo_id", "is_central", "time")
    trained, edges = load_model(model), time_edges(histories)
    refuse_corrections(trained, "galscale.correct")
    settings = CorrectionSettings.checked(seed, realisation, stage, filters)
    names = _check_correctable(histories, edges, trained)
    borrowed = borrowed_statistics(statistics_from, trained, settings, names)
    if stage == "predicted":
        return histories
    attrs = model_attributes(trained) | asdict(settings) | {"filters": list(settings.filters)}
    converted = {n: (histories[n].dims, standard(n, histories[n])) for n in names}
    rows = RowBlocks(
        histories.assign(converted),
        ["halo_id", "is_central", "flags", *names, *AMPLITUDES.values()],
    )
    results = [rows.call(partial(_modify, trained, edges, settings), b) for b in rows.blocks]
    stale = [*AMPLITUDES.values(), "metallicity"]
    corrected = histories.drop_vars(stale, errors="ignore").assign_attrs(attrs)
    for name in (None, *histories.attrs.get("observations", ())):
        corrected = without_light(corrected, name)
    if stage == "normalised":
        statistics = borrowed or rows.call(_merge, [result["sums"] for result in results])
        results = [rows.call(partial(_normalise, trained), each, statistics) for each in results]
        shape = (len(GALAXY_TYPES), MASS_BINS, len(names), len(edges) - 1)
        for name, dims in zip(STATISTICS, (shape[:2], shape, shape), strict=True):
            corrected[name] = variable(name, rows.pick(statistics, name, dims))
        corrected["galaxy_type"] = variable("galaxy_type", GALAXY_TYPES)
        corrected["history"] = variable("history", names)
    results = [rows.call(_summarised, result, edges) for result in results]
    return corrected.assign(rows.join(results, steps.history_shapes(names, len(edges) - 1)))


def _check_correctable(histories: xr.Dataset, edges: np.ndarray, model: Model) -> list[str]:
    grid = model.card.grid
    if len(edges) != len(grid.edges) or not np.allclose(edges[1:], grid.edges[1:], _SAME_TIMES):
        raise GalscaleError(
            f"The histories have another time grid than the model: {len(edges) - 1} bins that end "
            f"from {edges[1]:.2f} to {edges[-1]:.2f} Gyr, against {grid}. Put them on the bins "
            "`galscale.load_model(model).card.grid.edges`."
        )
    drawn = histories.attrs.get("method") == "generative"
    if (stage := histories.attrs.get("stage", "drawn" if drawn else "predicted")) != "predicted":
        raise GalscaleError(
            f"The histories are already {stage}; expected smooth ones, as from galscale.predict "
            "or `paint --stage predicted` with a model of the paper's method."
        )
    names = [name for name in HISTORIES if name in histories]
    if len(names) > len(model.card.histories):
        raise GalscaleError(
            "The model was trained without metallicities. Drop metallicity_history, or use a "
            "model that has them."
        )
    return names


def held_out(halos: xr.Dataset, model: PathLike) -> xr.DataArray:
    """Which rows of a model's training store, or of its catalogue, are in the test split."""
    require(halos, "halo_id")
    ids = {name: halos[name] for name in ("halo_id", "host_id") if name in halos.variables}
    return xr.DataArray(split_of(ids, load_model(model).card.seed) == TEST, dims="halo")
