"""Emission lines by name: a library's own labels, and the names that people use."""

import re
from difflib import get_close_matches

import numpy as np

from galscale.errors import GalscaleError

_SERIES = {"ly": 1, "lyman": 1, "h": 2, "ba": 2, "pa": 3, "br": 4, "pf": 5, "hu": 6}
_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon")
_SPELT_OUT = str.maketrans(dict(zip("αβγδε", _GREEK, strict=True)))
_MEMBERS = {name: step for step, greek in enumerate(_GREEK, 1) for name in (greek, greek[0])}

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


def _key(name: str) -> str:
    """The same for every spelling of one line."""
    name = name.strip().lower().translate(_SPELT_OUT)
    if re.fullmatch(r"h\d+_\d", name):
        return name
    series, members = "|".join(_SERIES), "|".join(_MEMBERS)
    # FSPS numbers the later members of a series from its start: Ba-5 is 7 → 2.
    match = re.fullmatch(rf"({series})[-_ ]?({members})([-_ ]\d.*)?", name) or re.fullmatch(
        rf"(?!h[-_ ])({series})[-_ ](\d)([-_ ]\d.*)", name
    )
    if match:
        lower = _SERIES[match[1]]
        return f"h{lower + int(_MEMBERS.get(match[2], match[2]))}_{lower}"
    return re.sub(r"(?<=\d)p(?=\d)|[^a-z0-9]", "", name)  # DSPS writes p for a decimal point


def _components(name: str, known: tuple[str, ...]) -> list[int]:
    """Indices into `known`; none if the library lacks the line."""
    if name in known:
        return [known.index(name)]
    keys = [_key(label) for label in known]
    wanted = [_key(label) for label in _USUAL.get(_key(name), [name])]
    return [keys.index(key) for key in wanted] if set(wanted) <= set(keys) else []


def has_line(name: str, known: tuple[str, ...]) -> bool:
    return bool(_components(name, known))


def line_weights(names: tuple[str, ...], known: tuple[str, ...]) -> np.ndarray:
    """(known, name): 1 where one of the library's lines is part of a named one."""
    weights = np.zeros((len(known), len(names)))
    for column, name in zip(weights.T, names, strict=True):
        if not known:
            raise GalscaleError(f"The library has no emission lines, so no {name!r}. Leave it out.")
        if not (components := _components(name, known)):
            choices = [*known, *(usual for usual in _USUAL if has_line(usual, known))]
            spelt = {re.sub(r"\W", "", choice.lower()): choice for choice in choices}
            similar = [spelt[key] for key in get_close_matches(_key(name), spelt, n=4)]
            only_hydrogen = all(re.fullmatch(r"h\d+_\d", _key(label)) for label in known)
            remedy = "For other elements' use --library fsps" if only_hydrogen else "Choose one"
            raise GalscaleError(
                f"line {name!r} is not in the library; expected one of its {len(known)} lines, "
                f"such as {', '.join(similar or known[:4])}. {remedy}, or take them all with "
                "--lines all."
            )
        column[components] = 1
    return weights
