"""Emission lines by name: a library's own labels, and the names that people use."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.hydrogen import vacuum_wavelength
from galscale.light.names import check_distinct, listed
from galscale.light.populations import Populations

_SERIES = {"ly": 1, "lyman": 1, "h": 2, "ba": 2, "pa": 3, "br": 4, "pf": 5, "hu": 6}
_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon")
_SPELT_OUT = str.maketrans(dict(zip("αβγδε", _GREEK, strict=True)))
# No "e" for epsilon: He is helium.
_MEMBERS = {name: step for names in (_GREEK, "abgd") for step, name in enumerate(names, 1)}

_TRANSITION = r"h\d+_\d"
_WAVELENGTH = r"(?P<whole>\d+)(?:[.p](?P<decimals>\d+))? ?(?P<unit>a|å|nm|[uµμ]?m)?"
_HYDROGEN = re.compile(
    rf"(?P<series>{'|'.join(_SERIES)})"
    rf"(?:[-_ ]?(?P<member>{'|'.join(_MEMBERS)})[-_ ]*|[-_ ](?P<number>\d\d?)[-_ ]+)"
    rf"(?:{_WAVELENGTH})?"
)
_CLOUDY = re.compile(rf"(?P<element>[a-z]{{1,2}})[_ ]+(?P<stage>[1-9])[_ ]+{_WAVELENGTH}")
_SPECIES = re.compile(r"\[?([a-z]{1,2})[-_ ]+([ivx]+)(?![a-z])")
_STAGES = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_AIR = 1.00028
_SAME_WAVELENGTH = 1e-4

# Usual names that differ from FSPS's labels by more than punctuation. Doublets are summed.
_USUAL = {
    "civ1549": ("C IV 1548", "C IV 1551"),
    "ciii1909": ("[C III] 1907", "C III] 1910"),
    "mgii2796": ("Mg II] 2795.53A",),
    "mgii2803": ("Mg II] 2802.71A",),
    "mgii2800": ("Mg II] 2795.53A", "Mg II] 2802.71A"),
    "oii3727": ("[O II] 3726", "[O II] 3729"),
    "heii4686": ("He II 4685.64A",),
    "hei5876": ("He I 5875.64A",),
    "nii6583": ("[N II] 6584",),
    "sii6717": ("[S II] 6716",),
    "siii9531": ("[S III] 9532",),
    "hei10830": ("He I 1.08303um",),
    "oiii88": ("O III 88.3323um",),
    "cii158": ("C II 157.636um",),
}


def _agrees(named: re.Match[str], vacuum: float) -> bool:
    """Whether a name's wavelength is this one (Å), in air or vacuum, to its last digit."""
    decimals = named["decimals"] or ""
    stated, digit = float(f"{named['whole']}.{decimals}"), 10.0 ** -len(decimals)
    slack = min(digit, 0.01 * stated) + _SAME_WAVELENGTH * stated
    # Cloudy's m is a micron.
    scales = {None: (1, 10, 1e4), "a": (1,), "å": (1,), "nm": (10,)}.get(named["unit"], (1e4,))
    return any(abs(vacuum / air / scale - stated) < slack for air in (1, _AIR) for scale in scales)


def _transition(name: str) -> str | None:
    """Of a hydrogen line, such as h3_2, unless the name's wavelength is another line's."""
    if not (named := _HYDROGEN.fullmatch(name)) or (named["number"] and not named["whole"]):
        return None
    lower = _SERIES[named["series"]]
    if named["member"]:
        uppers = [lower + _MEMBERS[named["member"]]]
    else:  # FSPS counts from the start of the series, so its Ba-5 is 7 → 2; others give the level
        uppers = [upper for upper in int(named["number"]) + np.array([lower, 0]) if upper > lower]
    for upper in map(int, uppers):
        if not named["whole"] or _agrees(named, vacuum_wavelength(upper, lower)):
            return f"h{upper}_{lower}"
    return None


def _plain(name: str) -> str:
    return name.strip().lower().translate(_SPELT_OUT)


def _key(name: str) -> str:
    """The same for every spelling of one line."""
    if re.fullmatch(_TRANSITION, name := _plain(name)):
        return name
    pointed = re.sub(r"(?<=\d)p(?=\d)", ".", name)  # DSPS writes p for a decimal point
    return _transition(name) or re.sub(r"[^a-z0-9.]", "", pointed)


def _species(name: str) -> tuple[str, ...] | None:
    """The element and its stage of ionisation, if the name keeps them apart."""
    if re.fullmatch(_TRANSITION, _key(name)):
        return "h", "i"
    return found.groups() if (found := _SPECIES.match(_plain(name))) else None


def _components(name: str, known: tuple[str, ...], wavelengths: np.ndarray) -> list[int]:
    """Indices into `known`; none if the library lacks the line."""
    if name in known:
        return [known.index(name)]
    keys = [_key(label) for label in known]
    wanted = [_key(label) for label in _USUAL.get(_key(name), [name])]
    if set(wanted) <= set(keys):
        found = [keys.index(key) for key in wanted]
        # Si II and S III have the same letters.
        return found if len({_species(name), _species(known[found[0]])} - {None}) < 2 else []
    if (named := _CLOUDY.fullmatch(_plain(name))) and named["decimals"]:
        species = (named["element"], _STAGES[int(named["stage"]) - 1])
        found = [n for n, label in enumerate(known) if _species(label) == species]
        found = [n for n in found if _agrees(named, wavelengths[n])]
        return found if len(found) == 1 else []
    return []


def has_line(name: str, known: tuple[str, ...], wavelengths: np.ndarray) -> bool:
    return bool(_components(name, known, wavelengths))


def line_names(lines: str | Sequence[str] | None, library: Populations) -> tuple[str, ...]:
    """Those asked for, or "all". By default Hα, if the library has it."""
    known = library.line_names
    if lines is None:
        return ("halpha",) if has_line("halpha", known, library.line_wavelengths) else ()
    names = [str(name) for name in listed(lines)]
    check_distinct("lines", names)
    return known if [name.lower() for name in names] == ["all"] and known else tuple(names)


def line_weights(
    names: tuple[str, ...], known: tuple[str, ...], wavelengths: np.ndarray
) -> np.ndarray:
    """(known, name): 1 where one of the library's lines, at `wavelengths`, is part of a name."""
    weights = np.zeros((len(known), len(names)))
    for column, name in zip(weights.T, names, strict=True):
        if not known:
            raise GalscaleError(f"The library has no emission lines, so no {name!r}. Leave it out.")
        if not (components := _components(name, known, wavelengths)):
            choices = [*known, *(usual for usual in _USUAL if has_line(usual, known, wavelengths))]
            spelt = {re.sub(r"\W", "", choice.lower()): choice for choice in choices}
            similar = [spelt[key] for key in get_close_matches(_key(name), spelt, n=4)]
            only_hydrogen = all(re.fullmatch(_TRANSITION, _key(label)) for label in known)
            remedy = "For other elements' use --library fsps" if only_hydrogen else "Choose one"
            raise GalscaleError(
                f"line {name!r} is not in the library; expected one of its {len(known)} lines, "
                f"such as {', '.join(similar or known[:4])}. {remedy}, or take them all with "
                "--lines all."
            )
        column[components] = 1
    return weights
