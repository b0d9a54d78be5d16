"""Sentences on each set of light in a catalogue: its library, bands, dust and frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from galscale.analysis.methods.haloes import Attributes
from galscale.analysis.methods.prose import Prose, listed
from galscale.engine.arrays import prefixed
from galscale.engine.files import digest
from galscale.light.bands import find_band
from galscale.pipeline.observe.attributes import K_CORRECTION

_IMFS = {"Chabrier": "Chabrier2003", "Kroupa": "Kroupa2001", "Salpeter": "Salpeter1955"}
_CURVES = {
    "calzetti": ("the starburst curve", "Calzetti2000"),
    "kriek-conroy": ("a tilted starburst curve with an ultraviolet bump", "Kriek2013"),
    "cardelli": ("the Milky Way curve", "Cardelli1989", "ODonnell1994"),
    "smc": ("the curve of the Small Magellanic Cloud", "Pei1992"),
    "lmc": ("the curve of the Large Magellanic Cloud", "Pei1992"),
}
_PRODUCTS = {
    "magnitude": "AB magnitudes",
    "line_luminosity": "line luminosities",
    "spectrum": "spectra",
    "stellar_mass": "surviving stellar masses",
}
_SAID_ALREADY = {"imf_type", "add_neb_emission", "gas_logu"}


@dataclass(frozen=True)
class Light:
    """A catalogue's own light, if `name` is empty, or an observation's."""

    galaxies: xr.Dataset
    name: str
    settings: Attributes

    def has(self, variable: str) -> bool:
        """A selection may have dropped it."""
        return prefixed(self.name, variable) in self.galaxies.variables

    @property
    def products(self) -> list[str]:
        return [words for variable, words in _PRODUCTS.items() if self.has(variable)]

    @property
    def shines(self) -> bool:
        return any(map(self.has, ("magnitude", "line_luminosity", "spectrum")))

    @property
    def bands(self) -> list[str]:
        if not (self.has("magnitude") and self.has("band")):
            return []
        return np.atleast_1d(self.galaxies[prefixed(self.name, "band")].to_numpy()).tolist()


def lights_of(galaxies: xr.Dataset) -> list[Light]:
    attrs = galaxies.attrs
    own = {"": attrs.get("observation", {"library": attrs.get("library")})}
    lights = [Light(galaxies, *each) for each in (own | attrs.get("observations", {})).items()]
    return [light for light in lights if light.settings["library"] and light.products]


def about_light(lights: list[Light], prose: Prose) -> Iterator[str]:
    described = None
    for light in lights:
        products, library = listed(light.products), light.settings["library"]
        subject = products[0].upper() + products[1:]
        if light.name:
            subject = f"For {prose.name(light.name)}, {products}"
        if (now := (library, light.shines, light.has("stellar_mass"))) == described:
            yield f"{subject} were computed from the same populations."
        else:
            yield f"{subject} were computed from {_library(library, prose)}."
            yield from _about_library(light, prose)
        described = now
        if light.shines:
            yield from _about_bands(light, prose)
            yield _about_dust(light.settings, prose)
            yield _about_frame(light.settings, prose)
        if light.has("redshift_space_position"):
            axis = prose.text(light.settings["redshift_space"])
            yield f"Positions were moved into redshift space along the {axis} axis."
    if lights and (metallicity := lights[0].galaxies.attrs.get("assumed_metallicity")):
        yield f"All stars were given the metallicity {prose.equals('Z', metallicity)}."


def _library(library: Attributes, prose: Prose) -> str:
    if library["library"] == "dsps":
        grid = prose.name(library["description"].removeprefix("the DSPS grid "))
        return f"the stellar populations {grid}, in the layout of DSPS {prose.cite('Hearin2023')}"
    if library["library"] not in ("popstar", "fsps"):
        return prose.text(library["description"])
    imf = library["imf"].split(",")[0]
    imf = prose.authors(_IMFS[imf]) if imf in _IMFS else prose.text(imf.removesuffix("'s"))
    if library["library"] == "popstar":
        return f"PopStar {prose.cite('Molla2009')}, with the {imf} initial mass function"
    isochrones, spectra = (prose.name(library[part]) for part in ("isochrones", "spectra"))
    if library["isochrones"] == "mist":
        isochrones = f"MIST {prose.cite('Choi2016')}"
    return (
        f"FSPS {prose.cite('Conroy2009', 'Conroy2010')}, through python-fsps "
        f"{prose.text(library['package_version'])}, with the isochrones {isochrones}, the spectra "
        f"{spectra} and the {imf} initial mass function"
    )


def _about_library(light: Light, prose: Prose) -> Iterator[str]:
    library = light.settings["library"]
    settings = library.get("settings", {})
    if library["library"] == "popstar" and light.shines:
        yield (
            "The light includes nebular continuum, and hydrogen lines from case B recombination "
            f"{prose.cite('Storey1995')}."
        )
    if "surviving_mass" in settings and light.has("stellar_mass"):
        yield f"Mass loss follows the fit of DSPS {prose.cite('Hearin2023')}."
    if library["library"] != "fsps":
        return
    if settings["add_neb_emission"] and light.shines:
        ionisation = prose.equals("log U", settings["gas_logu"])
        yield f"Nebular emission follows {prose.authors('Byler2017')}, with {ionisation}."
    chosen = {
        n: v for n, v in settings.items() if n not in _SAID_ALREADY and not isinstance(v, str)
    }
    if chosen:
        yield f"FSPS was also given {listed(prose.name(f'{n}={v:g}') for n, v in chosen.items())}."


def _about_bands(light: Light, prose: Prose) -> Iterator[str]:
    from sedpy.observate import list_available_filters  # slow to import

    known, recorded = set(list_available_filters()), light.settings.get("bands", ())
    if recorded and known.issuperset(recorded):
        # A user's file may be named like one of sedpy's curves. Then the source is not known.
        curves = [
            np.append(b.wavelengths, b.transmission).tolist() for b in map(find_band, recorded)
        ]
        if light.bands and digest(curves) != light.settings["filter_curves"]:
            yield f"The bands are {listed(map(prose.name, light.bands))}."
            return
    if names := [prose.name(band) for band in light.bands if band in known]:
        yield f"Filter curves were taken from sedpy {prose.cite('Johnson2021')}: {listed(names)}."
    if names := [prose.name(band) for band in light.bands if band not in known]:
        yield f"Filter curves were supplied separately for {listed(names)}."


def _about_dust(settings: Attributes, prose: Prose) -> str:
    if not (dust := settings.get("dust")):
        own = settings["library"].get("dusty")
        return "Dust is that of FSPS, with those parameters." if own else "No dust was applied."
    depths = dust["depths"] or [settings.get(n) for n in ("dust_depth", "birth_cloud_depth")]
    diffuse, birth = (
        f"a V-band optical depth of {depth:g}"
        if isinstance(depth, float | int)
        else "an optical depth given for each galaxy"
        for depth in depths
    )
    parts = []
    if depths[0] != 0:
        parts.append(f"diffuse dust with {diffuse} and {_curve(dust, prose)}")
    if depths[1] != 0:
        parts.append(
            f"birth clouds {prose.cite('Charlot2000')} that last {dust['birth_cloud_age']:g} Myr, "
            f"with {birth}"
        )
    return (
        f"The light is attenuated by {', and by '.join(parts)}."
        if parts
        else "No dust was applied."
    )


def _curve(dust: Attributes, prose: Prose) -> str:
    if dust["curve"] == "powerlaw":
        return f"a power law of slope {prose.number(dust['slope'])}"
    words, *keys = _CURVES[dust["curve"]]
    slope = "" if dust["slope"] is None else f" at {prose.equals('δ', dust['slope'])}"
    return f"{words} {prose.cite(*keys)}{slope}, as in sedpy {prose.cite('Johnson2021')}"


def _about_frame(settings: Attributes, prose: Prose) -> str:
    if not (redshift := settings.get("redshift")):
        return "The light is in the rest frame."
    moved = " by a K-correction only, with no evolution," * (settings["frame"] == K_CORRECTION)
    absorption = "without intergalactic absorption"
    if settings["igm"]:
        absorption = f"with the intergalactic absorption of {prose.authors('Madau1995')}"
    return f"The galaxies are seen at {prose.equals('z', redshift)}{moved or ','} {absorption}."
