"""Taking the normalisation's statistics from another catalogue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from galscale.columns import Columns
from galscale.engine.files import PathLike
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.folder import Model
from galscale.pipeline.drawing import DrawSettings
from galscale.pipeline.galaxies import STATISTICS, CorrectionSettings

if TYPE_CHECKING:
    import xarray as xr


def borrowed_statistics(
    catalogue: xr.Dataset | PathLike | None,
    model: Model,
    settings: CorrectionSettings | DrawSettings,
    histories: list[str],
) -> Columns:
    """Those of `catalogue`, if there is one, and if its histories were made the same way."""
    if catalogue is None or isinstance(settings, DrawSettings):
        return {}
    import xarray as xr

    from galscale.engine.lazy import registered_values

    if settings.stage != "normalised":
        raise GalscaleError(f"--statistics-from has no use with --stage {settings.stage}.")
    where = "The catalogue of statistics_from"
    if not isinstance(catalogue, xr.Dataset):
        where, catalogue = str(catalogue), Store.open(catalogue, "galaxies").dataset()
    stored = catalogue["history"].to_numpy() if "history" in catalogue.coords else ()
    if not all(name in catalogue for name in STATISTICS) or not set(histories) <= set(stored):
        raise GalscaleError(
            f"{where} lacks the normalisation's statistics. Expected a catalogue painted with "
            "--stage normalised."
        )
    for name, value in (("model_digest", model.digest), ("filters", list(settings.filters))):
        if catalogue.attrs.get(name) != value:
            raise GalscaleError(
                f"{where} was painted with {name} {catalogue.attrs.get(name)}, and this run has "
                f"{value}. Take statistics from a catalogue with the same model and filters."
            )
    statistics = catalogue[list(STATISTICS)].sel(history=histories)
    if "halo" in statistics.dims:  # as `where` leaves them
        statistics = statistics.max("halo")
    statistics = statistics.compute(scheduler="synchronous")
    return {name: registered_values(statistics, name) for name in STATISTICS}
