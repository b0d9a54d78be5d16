"""One observation of galaxies: its settings, its block functions and what its arrays mean."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.engine.files import as_json, digest
from galscale.errors import GalscaleError, check_choice
from galscale.light.bands import find_bands
from galscale.light.build import tabulate
from galscale.light.frame import Frame, RedshiftSpace
from galscale.light.libraries import load_library
from galscale.pipeline import galaxies as steps
from galscale.pipeline.conventions import axis_names
from galscale.pipeline.observe.attributes import K_CORRECTION, array_attributes
from galscale.pipeline.observe.request import Request, cosmology_of, dust_of, frame_of, spectra_of
from galscale.schema import AXES, HISTORIES
from galscale.timegrid import SAME_EPOCH

log = logging.getLogger("galscale")

_HIGHEST_METALLICITY = 0.5


class Observation:
    """A request, checked and tabulated for galaxies with these time bins and attributes.

    `axes` label the columns of their positions, if those may be other than x, y and z.
    """

    def __init__(
        self, request: Request, edges: np.ndarray, attrs: Mapping[str, Any], axes: Any = None
    ) -> None:
        (dust, self.depths), spectra = dust_of(request), spectra_of(request)
        distant = request.distant
        cosmology = cosmology_of(attrs, distant)
        end = float(cosmology.scale_factor(edges[-1])) if distant else 1
        epoch = round(1 / max(end, 1e-9) - 1, 6) + 0.0
        frame, bands = frame_of(request, cosmology, epoch), find_bands(request.bands)
        self.shift = None
        if request.redshift_space is not None:
            self._axes = AXES if axes is None else axis_names(axes)
            check_choice("--redshift-space", request.redshift_space, self._axes)
            axis = self._axes.index(request.redshift_space)
            self.shift = RedshiftSpace(axis, epoch, cosmology, attrs.get("box_size"))

        populations = load_library(request.library, request.fsps)
        self.table = table = tabulate(
            populations, edges, bands, request.lines, dust=dust, frame=frame, spectra=spectra
        )
        self.assumed_metallicity = attrs.get("assumed_metallicity")
        self._painted = "model" in attrs
        curves = [np.append(band.wavelengths, band.transmission).tolist() for band in bands]
        settings = {
            "library": table.provenance,
            "bands": table.bands,
            "filter_curves": digest(curves),
            "lines": table.lines,
            "spectra": spectra and {"lines": spectra.lines} | _pixels(spectra.wavelengths),
            "dust": dust and asdict(dust),
            "frame": _frame_name(frame, epoch),
            "redshift": frame.redshift or None,
            "igm": "Madau 1995" if frame.igm else None,
            "epoch": epoch if distant else None,
            "cosmology": asdict(cosmology) if distant else None,
            "redshift_space": request.redshift_space,
        }
        self.settings: dict[str, Any] = as_json(settings)
        """All that decides the results, but for the galaxies and their own optical depths."""
        self.attributes = array_attributes(self.settings)
        if settings["frame"] == K_CORRECTION:
            log.warning(
                f"The histories end at z = {max(epoch, 0):.3g}, not {frame.redshift:g}. This is a "
                "K-correction only: the same galaxies, moved but not made younger or older."
            )

    @property
    def required(self) -> list[str]:
        """The variables that the galaxies must have."""
        histories = HISTORIES[: 1 + (self.assumed_metallicity is None)]
        return [*histories, *(["position", "velocity"] if self.shift else [])]

    @property
    def inputs(self) -> list[str]:
        """Those that the block functions take if they are there, beside the `depths`."""
        return list(dict.fromkeys([*HISTORIES, "flags", *self.required]))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the results, after the halo axis."""
        shapes = {n: shape for n, shape in steps.light_shapes(self.table).items() if all(shape)}
        if self.table.spectra:
            shapes["spectrum"] = self.table.spectra.wavelengths.shape
        if self.shift:
            shapes["redshift_space_position"] = (len(self._axes),)
        return shapes | dict.fromkeys(self.depths, ())

    @property
    def labels(self) -> dict[str, Any]:
        wavelengths = self.table.spectra.wavelengths if self.table.spectra else ()
        labels = {"band": self.table.bands, "line": self.table.lines, "wavelength": wavelengths}
        return {name: values for name, values in labels.items() if len(values)}

    def light(self, galaxies: Columns, first_row: int) -> Columns:
        """All the results but the spectra."""
        self._check(galaxies, first_row)
        results = steps.observe_block(galaxies, self.table, self.assumed_metallicity, first_row)
        if self.shift:
            positions = self.shift(galaxies["position"], galaxies["velocity"])
            results["redshift_space_position"] = positions
        return results | {name: galaxies[name] for name in self.depths}

    def spectrum(self, galaxies: Columns, first_row: int) -> Columns:
        self._check(galaxies, first_row)
        sfr, metallicity, depths = steps.light_sources(galaxies, self.assumed_metallicity)
        return {"spectrum": self.table.spectrum(sfr, metallicity, depths, first_row)}

    def _check(self, galaxies: Columns, first_row: int) -> None:
        if not self._painted and "metallicity_history" in galaxies:
            _check_metallicities(galaxies, first_row)

    def __getstate__(self) -> dict[str, Any]:
        # Tasks get their own rows of the depths, and have no use for a whole catalogue's.
        return vars(self) | {"depths": dict.fromkeys(self.depths)}


def _pixels(wavelengths: np.ndarray | None) -> dict[str, Any]:
    if wavelengths is None:
        return {"wavelengths": "the library's"}
    span = f"{len(wavelengths)} from {wavelengths[0]:g} to {wavelengths[-1]:g}"
    return {"wavelengths": span, "digest": digest(wavelengths.astype(np.float32).tolist())}


def _frame_name(frame: Frame, epoch: float) -> str:
    if not frame.redshift:
        return "rest"
    return "observer" if abs((1 + frame.redshift) / (1 + epoch) - 1) < SAME_EPOCH else K_CORRECTION


def _check_metallicities(galaxies: Columns, first_row: int) -> None:
    """Logarithms and solar units would otherwise be clipped to the library's range."""
    metallicity = galaxies["metallicity_history"]
    wrong = ((metallicity < 0) | (metallicity > _HIGHEST_METALLICITY)) & (
        galaxies["sfr_history"] > 0
    )
    if wrong.any():
        row, time = np.argwhere(wrong)[0]
        raise GalscaleError(
            f"row {first_row + row}, bin {time} has metallicity_history "
            f"{metallicity[row, time]:g}; expected a mass fraction, such as 0.0127. Convert "
            "logarithms and solar units."
        )
