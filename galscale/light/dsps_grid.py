"""Grids of stellar populations in the HDF5 layout of DSPS (Hearin et al. 2023)."""

from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.mass_loss import surviving_fraction
from galscale.light.populations import Populations

_REQUIRED = ("ssp_lgmet", "ssp_lg_age_gyr", "ssp_wave", "ssp_flux")
_LINES = ("ssp_emline_name", "ssp_emline_wave", "ssp_emline_luminosity")
_LAYOUT = (
    "A DSPS grid has ssp_lgmet (log10 of the mass fraction), ssp_lg_age_gyr, ssp_wave (Å) and "
    "ssp_flux (metallicity, age, wavelength; Lsun/Hz per Msun formed)."
)


def read_grid(path: Path) -> Populations:
    import h5py  # slow to import

    from galscale.hdf5 import open_suspect

    if not h5py.is_hdf5(path):
        raise GalscaleError(
            f"{path} is damaged, or neither a table from `galscale library` nor a DSPS grid in "
            "HDF5. Copy it again."
        )
    with open_suspect(path, "a DSPS grid") as file:
        lines = _LINES if _LINES[0] in file else ()
        if lacking := [name for name in (*_REQUIRED, *lines) if name not in file]:
            raise GalscaleError(f"{path} lacks {', '.join(lacking)}. {_LAYOUT}")
        log_z, log_age, wavelengths, flux = (np.array(file[n], float) for n in _REQUIRED)
        names = tuple(file[lines[0]].asstr("utf-8")[...]) if lines else ()
        none = np.empty(0), np.empty((log_z.size, log_age.size, 0))
        centres, luminosity = [np.array(file[name], float) for name in lines[1:]] or none
    with np.errstate(all="ignore"):  # other units overflow, and are refused below
        metallicities, ages = 10**log_z, 10**log_age
        surviving = np.tile(surviving_fraction(ages).ravel(), (log_z.size, 1))
    populations = Populations(
        metallicities=metallicities,
        ages=ages,
        wavelengths=wavelengths,
        continuum=flux,
        line_names=names,
        line_wavelengths=centres,
        line_widths=np.zeros(len(names)),
        line_luminosity=luminosity,
        surviving_fraction=surviving.clip(0),
        provenance={
            "library": "dsps",
            "description": f"the DSPS grid {path.name}",
            # DSPS takes its spectra from FSPS as they come, with any lines drawn in.
            "lines_in_continuum": True,
            "settings": {"surviving_mass": "Chabrier fit of DSPS (Hearin et al. 2023)"},
        },
    )
    return populations.checked(str(path), _LAYOUT)
