"""The unit of a filter file's wavelengths. Only a title of that column says it; a remark cannot."""

import re
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError

ANGSTROMS = {"angstrom": 1.0, "nm": 10.0, "um": 1e4}
_SPELLINGS = {
    "angstrom": r"[aå]ngstr[oö]e?ms?|ang|aa|å|(?<=[(\[_])a",
    "nm": r"nm|nanomet(?:er|re)s?",
    "um": r"[uµμ]m|microns?|micromet(?:er|re)s?",
    "other": r"[kmgt]?hz|k?ev|[cm]m|(?<=[(\[_])m|met(?:er|re)s?|wavenumbers?",
}
_ANY_UNIT = "|".join(f"(?P<{unit}>{spelling})" for unit, spelling in _SPELLINGS.items())
_UNIT = re.compile(rf"(?:(?P<value>\d+(?:\.\d+)?) ?|(?<![^\W_]))(?:{_ANY_UNIT})(?![^\W_])")
_COLUMN_NUMBER = re.compile(
    r"\bcol(?:umn)?\.? ?[12]\b|^\W*[12][\s.:)]+(?=[^\W\d])|\b0 ?- ?1(?:00)?\b"
)
_WAVELENGTH = (
    r"(?:wave(?:len(?:gth)?)?s?|lam(?:bda)?|wl|w|λ|freq(?:uency)?|energy)(?:units?)?|units?"
)
# All else that may come before the unit in a title. "Central" or "effective" makes it a remark.
_BESIDE = (
    r"the|all|is|are|in|of|and|given|name|first|second|columns?|format|vac(?:uum)?|air|"
    r"t|trans(?:mission|mittance)?|throughput|resp(?:onse)?|efficiency|percent|fraction"
)
_ABOUT_COLUMNS = re.compile(r"wave|lam|freq|energy|unit|wl|λ|trans|resp|through")
# A file that names no unit is in Å, as sedpy's and the SVO's are, unless its centre is below this:
# there, the same numbers in nm or µm are common filters too.
_SURELY_ANGSTROMS = 3000


def split_unit(band: str) -> tuple[str, str | None]:
    """The path and the unit of PATH or PATH:UNIT."""
    path, _, suffix = band.rpartition(":")
    named = _UNIT.search(f"({suffix.lower()})") if path and suffix.isalpha() else None
    return (path, named.lastgroup) if named and named.lastgroup in ANGSTROMS else (band, None)


def _is_title(line: str, unit: re.Match[str]) -> bool:
    before, after = line[: unit.start()], line[unit.end() :]
    if unit["value"] or re.search(r"(?<![\w.+-])[-+]?\.?\d[\d.,e+-]*(?![\w.+-])", after):
        return False  # it gives a value
    words = re.findall(r"[^\W_]+", before)
    if not any(re.fullmatch(_WAVELENGTH, word) for word in words):
        words += re.findall(r"[^\W_]+", _UNIT.sub("", after))
    return all(re.fullmatch(f"{_WAVELENGTH}|{_BESIDE}", word) for word in words)


def _casts_doubt(line: str, unit: re.Match[str], wavelengths: np.ndarray) -> bool:
    """Whether a remark suggests that the wavelengths are not in Å."""
    if unit["angstrom"]:
        return False
    if unit["value"]:  # "width 10 nm" says nothing, unless the rows have such numbers
        return bool(wavelengths[0] <= float(unit["value"]) <= wavelengths[-1])
    return not unit["other"] or bool(_ABOUT_COLUMNS.search(line)) or len(line.split()) <= 3


def header_unit(path: Path, header: list[str], wavelengths: np.ndarray, centre: float) -> str:
    """From the lines that are not rows, and the rising `wavelengths` as the file has them."""
    stated: set[str | None] = set()
    remark = None
    for text in header:
        line = _COLUMN_NUMBER.sub(" ", text.lower())
        units = list(_UNIT.finditer(line))
        if units and _is_title(line, units[0]):
            stated |= {unit.lastgroup for unit in units if not unit["value"]}
        elif any(_casts_doubt(line, unit, wavelengths) for unit in units):
            remark = remark or text.strip()[:60]
    if len(stated) == 1 and (only := next(iter(stated))) in ANGSTROMS:
        return str(only)
    if stated:
        found = "names several units, or one other than Å, nm and µm"
    elif remark:
        found = f"names a unit only in the remark {remark!r}, which may not be the rows'"
    elif centre < _SURELY_ANGSTROMS:
        found = "names no unit"
    else:
        return "angstrom"
    raise GalscaleError(
        f"{path} is centred on {centre:.4g} and {found}. Say which its wavelengths are in: "
        f"{path}:angstrom, {path}:nm or {path}:um."
    )
