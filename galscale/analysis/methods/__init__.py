"""`methods`: a paragraph for a paper, from what a catalogue records of how it was made."""

import xarray as xr

from galscale.analysis.methods.galaxies import about_galaxies
from galscale.analysis.methods.haloes import about_haloes
from galscale.analysis.methods.light import Light, about_light, lights_of
from galscale.analysis.methods.prose import Prose
from galscale.analysis.methods.references import REFERENCES
from galscale.engine.files import PathLike
from galscale.engine.store import Store
from galscale.errors import GalscaleError, check_choice

_STYLES = ("text", "latex", "bibtex")
_KEEP_ATTRIBUTES = (
    "Expected a catalogue as galscale made it, or a selection from one that keeps its attributes."
)


def methods(
    galaxies: PathLike | xr.Dataset, *, name: str | None = None, style: str = "text"
) -> str:
    """Describe how a catalogue was made, citing what it used and nothing else.

    Parameters
    ----------
    name
        The one observation to describe. By default, all the light that the catalogue holds.
    style
        "text" for the paragraph and its references, "latex" for the paragraph with natbib's
        commands, or "bibtex" for the entries that those cite.
    """
    check_choice("--style", style := style.lower(), _STYLES)
    where = "The dataset"
    if not isinstance(galaxies, xr.Dataset):
        where, galaxies = str(galaxies), Store.open(galaxies).dataset()
    attrs, prose = galaxies.attrs, Prose(latex=style == "latex")
    if not attrs.keys() & {"source_format", "model", "library", "observations"}:
        raise GalscaleError(f"{where} does not record how it was made. {_KEEP_ATTRIBUTES}")
    version = prose.text(attrs.get("galscale", {}).get("version", ""))
    try:
        lights = _chosen(lights_of(galaxies), name, where)
        sentences = [f"The catalogue was made with {f'galscale {version}'.strip()}."]
        sentences += about_haloes(attrs, prose)
        if "model" in attrs or "sfr_history" in galaxies or lights:
            sentences += about_galaxies(galaxies, prose)
        sentences += about_light(lights, prose)
    except KeyError as error:
        raise GalscaleError(f"{where} lacks the attribute {error}. {_KEEP_ATTRIBUTES}") from error
    cited, paragraph = sorted(prose.cited), " ".join(sentences)
    if style == "bibtex":
        return "\n\n".join(REFERENCES[key].bibtex(key) for key in cited)
    if style == "latex" or not cited:
        return paragraph
    return "\n".join([paragraph, "", *(REFERENCES[key].line() for key in cited)])


def _chosen(lights: list[Light], name: str | None, where: str) -> list[Light]:
    if name is None:
        return lights
    if name not in (names := [light.name for light in lights if light.name]):
        expected = f"expected one of {', '.join(names)}" if names else "it has none"
        raise GalscaleError(
            f"{where} has no observation named {name!r}; {expected}. Leave --name out to describe "
            "all its light."
        )
    return [light for light in lights if light.name == name]
