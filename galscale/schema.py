"""The registry of variables, features and flags. It drives validation and store attributes."""

import enum
from dataclasses import dataclass, replace
from typing import Any

FORMAT_VERSION = 1
"""Of stores and of model folders."""

GALAXY_TYPES = ("central", "satellite")
HISTORIES = ("sfr_history", "metallicity_history")
FORMATS = (
    *("gadget4", "sublink", "tng-api", "consistent-trees", "consistent-trees-hdf5"),
    *("lhalotree", "lhalotree-hdf5", "ct23", "arrays"),
)
METHODS = ("generative", "paper")
FILTERS = ("negative", "early", "quenched", "late")
STAGES = ("predicted", "modified", "normalised")
PERCENTILES = (16, 50, 84)
AXES = ("x", "y", "z")
DUST_CURVES = ("powerlaw", "calzetti", "kriek-conroy", "cardelli", "smc", "lmc")
SOLAR_METALLICITY = 0.0127
DEFAULT_MIN_MASS = 5e10
DEFAULT_TRACER_MASS = 1e10

SCALING, MASKING = {"scale_factor", "add_offset"}, {"_FillValue", "missing_value"}
"""The attributes of the CF conventions that change what stored numbers mean."""


class Flag(enum.IntFlag):
    """Doubts about a halo or its galaxy: the bits of `flags`."""

    SHORT_BRANCH = 1
    """The main branch spans fewer than five bins."""
    TRUNCATED_BRANCH = 2
    """It was there at the source's first snapshot, which is later than the first bin's end."""
    NEVER_OUTSIDE_HOST = 4
    """A satellite whose first snapshot stands in for its infall."""
    BELOW_COMPLETENESS = 8
    """Its peak mass is below that at which the model's training set is complete."""
    CLIPPED_INPUT = 16
    """A feature lay outside the training range, or beyond 5σ."""
    CLIPPED_METALLICITY = 32
    """Some of its stars lay outside the metallicities of the stellar library."""
    FORMER_SUBHALO = 64
    """A central that was once inside a larger halo, in a source that goes by virial radii."""


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    dtype: str
    unit: str
    meaning: str


def _variable(dims: str, unit: str, meaning: str, dtype: str = "float32") -> Variable:
    return Variable(tuple(dims.split()), dtype, unit, meaning)


_STATISTIC = "galaxy_type mass_bin history time"

COORDINATES = {
    "halo_id": _variable("halo", "", "the source's id at the last snapshot", "int64"),
    "time": _variable("time", "Gyr", "cosmic time at the end of the bin", "float64"),
    "time_start": _variable("time", "Gyr", "cosmic time at the start of the bin", "float64"),
    "axis": _variable("axis", "", "Cartesian axis", "str"),
    "feature": _variable("feature", "", "name of the temporal feature", "str"),
    "static_feature": _variable("static_feature", "", "name of the static feature", "str"),
    "band": _variable("band", "", "sedpy's name for the filter, or its file's", "str"),
    "wavelength": _variable("wavelength", "Angstrom", "rest-frame vacuum wavelength", "float64"),
    "line": _variable("line", "", "name of the emission line", "str"),
    "galaxy_type": _variable("galaxy_type", "", "central or satellite", "str"),
    "history": _variable("history", "", "name of the history", "str"),
    "percentile": _variable("percentile", "", "percentile of a galaxy's draws", "int64"),
}

_IN_BOTH = {
    "is_central": _variable("halo", "", "whether it is the central of its group", "bool"),
    "host_id": _variable("halo", "", "halo_id of the central of its group", "int64"),
    "subhalo_mass": _variable("halo", "Msun", "dark mass of the subhalo"),
    "peak_mass": _variable("halo", "Msun", "largest dark mass that the subhalo ever had"),
    "host_mass": _variable("halo", "Msun", "dark mass of its group"),
    "flags": _variable("halo", "", "bits that mark doubts; 0 for none", "uint16"),
    "position": _variable("halo axis", "Mpc", "comoving position of the potential minimum"),
    "velocity": _variable("halo axis", "km/s", "peculiar velocity"),
}

_IN_HALO_STORES = {
    "infall_time": _variable("halo", "Gyr", "when a satellite was last outside its host"),
    "subhalo_mass_history": _variable("halo time", "Msun", "dark mass; 0 before it forms"),
    "host_mass_history": _variable("halo time", "Msun", "dark mass of its final central's group"),
    "half_mass_radius_history": _variable("halo time", "Mpc", "comoving dark half-mass radius"),
    "position_history": _variable("halo time axis", "Mpc", "position at the nearest snapshot"),
    "temporal": _variable("halo time feature", "", "features that change with time"),
    "static": _variable("halo static_feature", "", "features of the whole history"),
}

_IN_CATALOGUES = {
    "sfr_history": _variable("halo time", "Msun/yr", "mean star formation rate in the bin"),
    "metallicity_history": _variable("halo time", "", "metal mass fraction of the bin's stars"),
    "formed_mass": _variable("halo", "Msun", "mass of all the stars ever formed"),
    "stellar_mass": _variable("halo", "Msun", "mass of surviving stars and remnants"),
    "metallicity": _variable("halo", "", "metal mass fraction, weighted by mass formed"),
    "age": _variable("halo", "Gyr", "age of the stars, weighted by mass formed"),
    "sfr": _variable("halo", "Msun/yr", "mean star formation rate in the last bin"),
    "magnitude": _variable("halo band", "mag", "rest-frame absolute AB magnitude, without dust"),
    "line_luminosity": _variable("halo line", "Lsun", "luminosity of the line, without dust"),
    "modified_count": _variable(
        "galaxy_type mass_bin", "", "galaxies behind the normalisation", "int64"
    ),
    "modified_mean": _variable(_STATISTIC, "", "mean of the modified histories", "float64"),
    "modified_deviation": _variable(_STATISTIC, "", "their standard deviation", "float64"),
}

_PREDICTED = {
    "sfr_amplitude": _variable("halo mode", "Msun/yr", "predicted DFT amplitude of sfr_history"),
    "metallicity_amplitude": _variable("halo mode", "", "the same, of metallicity_history"),
}

_OBSERVED = {
    "spectrum": _variable("halo wavelength", "Lsun/Hz", "rest-frame spectrum, without dust"),
    "dust_depth": _variable("halo", "", "V-band optical depth of the diffuse dust"),
    "birth_cloud_depth": _variable("halo", "", "V-band optical depth of the birth clouds"),
    "redshift_space_position": _variable("halo axis", "Mpc", "position inferred from redshift"),
}

SPREADS = {
    name: f"{name}_percentiles"
    for name in ("formed_mass", "stellar_mass", "metallicity", "age", "sfr", "magnitude")
}
"""What `paint --draws` adds, for each variable that it summarises."""

_FROM_DRAWS = {
    spread: replace(
        _IN_CATALOGUES[name],
        dims=(*_IN_CATALOGUES[name].dims, "percentile"),
        meaning=f"percentiles of {name} over the draws",
    )
    for name, spread in SPREADS.items()
}

VARIABLE_GROUPS = {
    "coordinates": COORDINATES,
    "both": _IN_BOTH,
    "halos": _IN_HALO_STORES,
    "galaxies": _IN_CATALOGUES,
    "draws": _FROM_DRAWS,
    "predicted": _PREDICTED,
    "observed": _OBSERVED,
}
"""By where they are found. `make reference` writes each as a table in docs/stores.md."""

VARIABLES = {name: each for group in VARIABLE_GROUPS.values() for name, each in group.items()}

SHARED_VARIABLES = ("halo_id", *_IN_BOTH)
"""What a catalogue takes over from its halo store."""

LIGHT_VARIABLES = (
    *("magnitude", "band", "line_luminosity", "line", "spectrum", "wavelength", "stellar_mass"),
    *("dust_depth", "birth_cloud_depth", "redshift_space_position"),
)
"""What an observation may hold, beside `flags`."""


def attributes(name: str) -> dict[str, Any]:
    """The CF attributes of a variable."""
    variable = VARIABLES[name]
    attrs: dict[str, Any] = {"long_name": variable.meaning}
    if variable.unit:
        attrs["units"] = variable.unit
    if name == "flags":
        attrs["flag_masks"] = [flag.value for flag in Flag]
        attrs["flag_meanings"] = " ".join(str(flag.name).lower() for flag in Flag)
    return attrs


@dataclass(frozen=True)
class Feature:
    unit: str
    transform: str
    """vector: one quantile map for all times; scalar: one per time; standardised: median and σ."""
    group: str
    """What a source must have for it. A group is present or absent as a whole."""
    types: tuple[str, ...] = GALAXY_TYPES
    """The galaxy types whose network takes it in the paper."""


_CENTRAL, _SATELLITE = ("central",), ("satellite",)

TEMPORAL_FEATURES = {
    "host_accretion_rate": Feature("Msun/Gyr", "vector", "host"),
    "subhalo_accretion_rate": Feature("Msun/Gyr", "vector", "mass", _SATELLITE),
    "overdensity_1mpc": Feature("", "scalar", "environment"),
    "overdensity_3mpc": Feature("", "scalar", "environment", _CENTRAL),
    "overdensity_5mpc": Feature("", "scalar", "environment", _CENTRAL),
    "skew_1mpc": Feature("", "vector", "environment", _SATELLITE),
    "skew_3mpc": Feature("", "vector", "environment", _CENTRAL),
    "nearest_distance": Feature("Mpc", "vector", "environment"),
    "circular_velocity": Feature("km/s", "vector", "structure"),
    "half_mass_radius": Feature("Mpc", "vector", "structure"),
}

STATIC_FEATURES = {
    "host_beta": Feature("", "standardised", "host"),
    "subhalo_beta": Feature("", "standardised", "mass", _SATELLITE),
    "start_time": Feature("Gyr", "scalar", "mass"),
    "log_host_mass": Feature("log Msun", "scalar", "host"),
    "log_subhalo_mass": Feature("log Msun", "scalar", "mass", _SATELLITE),
    "log_max_host_rate": Feature("log Msun/Gyr", "scalar", "host"),
    "log_max_subhalo_rate": Feature("log Msun/Gyr", "scalar", "mass", _SATELLITE),
    "a_infall": Feature("", "standardised", "infall", _SATELLITE),
    "a_max": Feature("", "standardised", "mass", _SATELLITE),
    "log_infall_mass_ratio": Feature("", "standardised", "infall", _SATELLITE),
    "log_infall_velocity": Feature("log km/s", "standardised", "infall", _SATELLITE),
    "log_node_distance": Feature("log Mpc", "scalar", "web", _CENTRAL),
    "log_minimum_distance": Feature("log Mpc", "scalar", "web", _CENTRAL),
    "log_saddle_1_distance": Feature("log Mpc", "scalar", "web", _CENTRAL),
    "log_saddle_2_distance": Feature("log Mpc", "scalar", "web", _CENTRAL),
    "log_filament_distance": Feature("log Mpc", "scalar", "web", _CENTRAL),
}

FEATURES = TEMPORAL_FEATURES | STATIC_FEATURES
