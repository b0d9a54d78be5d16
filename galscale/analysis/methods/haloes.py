"""Sentences on the simulation, its trees, and what was measured on them."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from galscale.analysis.methods.prose import Prose, listed
from galscale.schema import FEATURES
from galscale.timegrid import SAME_EPOCH

Attributes = Mapping[str, Any]

_TREES = {
    "gadget4": ("GADGET-4", "Springel2021"),
    "sublink": ("SubLink", "RodriguezGomez2015"),
    "tng-api": ("SubLink", "RodriguezGomez2015"),
    "consistent-trees": ("Consistent-Trees", "Behroozi2013b"),
    "consistent-trees-hdf5": ("Consistent-Trees", "Behroozi2013b"),
    "lhalotree": ("LHaloTree", "Springel2005"),
    "lhalotree-hdf5": ("LHaloTree", "Springel2005"),
}
_MASSES = {
    "subfind": "bound dark-matter masses for subhaloes and friends-of-friends ones for hosts",
    "subfind-bound": "bound dark-matter masses, summed over a group's members for hosts",
    "rockstar_mvir": "virial masses",
}
_SATELLITES = {
    "fof": "the members of a friends-of-friends group other than its central",
    "virial_radius": "the haloes inside a larger one's virial radius",
}
_FEATURES = {
    "accretion_rate": "accretion history",
    "beta": "slope of specific accretion",
    "start_time": "starting time",
    "host_mass": "final mass",
    "subhalo_mass": "final mass",
    "log_max": "peak accretion rate",
    "overdensity": "overdensity",
    "skew": "radial skew",
    "nearest_distance": "distance to the nearest neighbour",
    "half_mass_radius": "half-mass radius",
    "a_infall": "time of infall",
    "a_max": "time of peak mass",
    "infall_mass_ratio": "mass ratio at infall",
    "infall_velocity": "velocity at infall",
}
"""By a part of their names."""


def tng_training_set(prose: Prose) -> str:
    return (
        f"the training set of {prose.authors('Chittenden2023')}, from IllustrisTNG "
        f"{prose.cite('Nelson2019')}"
    )


def _origin(attrs: Attributes, prose: Prose) -> str:
    format, name = attrs["source_format"], prose.name(PurePath(attrs.get("source", "")).name)
    if attrs.get("synthetic"):
        return "The haloes are synthetic data, and do not come from a simulation"
    if format == "ct23":
        return f"The haloes are those of {tng_training_set(prose)}"
    if format not in _TREES:
        return f"The haloes' main branches were read from {name}"
    trees, key = _TREES[format]
    rockstar = attrs["mass_definition"] == "rockstar_mvir"
    finder, credit = ("Rockstar", "Behroozi2013a") if rockstar else ("Subfind", "Springel2001")
    if format == "tng-api":
        name = f"the IllustrisTNG project's web API {prose.cite('Nelson2019')}"
    return (
        f"The haloes were found by {finder} {prose.cite(credit)}, and their main branches were "
        f"read from {name}, in the {trees} format {prose.cite(key)}"
    )


def about_haloes(attrs: Attributes, prose: Prose) -> Iterator[str]:
    if "mass_definition" not in attrs:  # histories that came without haloes
        return
    yield f"{_origin(attrs, prose)}."
    size = attrs["box_size"]
    box = f"The periodic box is {size:.4g} comoving Mpc wide, with" if size else "The cosmology has"
    hubble, matter = prose.equals("h", attrs["hubble"]), prose.equals("Ωm", attrs["omega_matter"])
    yield f"{box} {hubble} and {matter}."
    if masses := _MASSES.get(attrs["mass_definition"]):
        yield f"Halo masses are {masses}."
    if satellites := _SATELLITES.get(attrs["satellite_definition"]):
        yield f"Satellites are {satellites}."
    if (factor := attrs["baryon_factor"]) != 1:
        multiplier = prose.equals("1 − Ωb/Ωm", factor)
        planck = "" if attrs["omega_baryon"] else ", a default in the absence of its baryon density"
        yield f"As the run has gravity only, masses were multiplied by {multiplier}{planck}."
    bins, last = len(attrs["scale_factors"]) - 1, 1 / attrs["scale_factors"][-1] - 1
    end = prose.equals("z", round(last, 2) if last > SAME_EPOCH else 0)
    cut = attrs["min_mass"]
    kept = f"Haloes with a peak mass of at least {prose.mass(cut)} were kept, and their" * (cut > 0)
    yield f"{kept or 'The'} histories were put on {bins} time bins that end at {end}."


def _feature_in_words(name: str, attrs: Attributes, prose: Prose) -> str:
    if FEATURES[name].group == "web":
        return f"distances to the cosmic web of DisPerSE {prose.cite('Sousbie2011')}"
    if name == "circular_velocity":
        proxy = attrs["circular_velocity"] == "proxy"
        return "half-mass circular velocity" if proxy else "maximum circular velocity"
    return next(words for part, words in _FEATURES.items() if part in name)


def about_features(attrs: Attributes, prose: Prose) -> Iterator[str]:
    """Of the model's inputs, only those that these haloes had."""
    by_type = attrs.get("imputed_fractions", {}).values()
    if not (used := [name for name in FEATURES if any(each.get(name, 1) < 1 for each in by_type)]):
        return
    yield f"The inputs were {listed(_feature_in_words(name, attrs, prose) for name in used)}."
    measured = set(used) - set(attrs.get("foreign_features", ()))
    if any(FEATURES[name].group == "environment" for name in measured):
        cut, search = attrs["tracer_mass"], ""
        if attrs.get("neighbour_search") == "grispy":
            search = f", found with GriSPy {prose.cite('Chalela2021')}"
        neighbours = f"neighbours above {prose.mass(cut)}" if cut else "all neighbours"
        yield f"Environment was measured on {neighbours}{search}."
