"""Users' filter curves: text files with a column of wavelengths and one of transmission."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError
from galscale.light.filter_units import ANGSTROMS, header_unit

_MAX_BYTES = 20_000_000
_REMARK = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][-+]?\d+)?|nan|inf)%?", re.IGNORECASE)


def read_curve(path: Path, unit: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Rising wavelengths in Å, and the transmission at each."""
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise GalscaleError(
            f"{path} has {size:,} bytes; expected a filter curve of {_MAX_BYTES:,} at most. "
            "Sample it more coarsely."
        )
    header, table = _parse(path)
    wavelengths, transmission = _columns(path, table)
    peak = transmission.max()
    if peak <= 0 or transmission.min() < -0.05 * peak:
        raise GalscaleError(
            f"{path} has transmissions from {transmission.min():g} to {peak:g}; expected a linear "
            "response of 0 or more, and some of it above 0."
        )
    transmission = transmission.clip(0)  # measured wings scatter about 0
    centre = np.average(wavelengths, weights=transmission)
    wavelengths = wavelengths * ANGSTROMS[unit or header_unit(path, header, wavelengths, centre)]
    # A wavelength given twice is a step.
    wavelengths[:-1][np.diff(wavelengths) == 0] *= 1 - 1e-9
    return wavelengths, transmission


def _fields(line: str) -> list[str]:
    line = line.replace('"', "").replace("−", "-").strip(" \t,;|")
    # A comma separates only where nothing else does; elsewhere it is a decimal mark.
    fields = re.split(r"\s*[;|]\s*|\s*,\s+|\s+,?", line)
    return line.split(",") if len(fields) == 1 else fields


def _not_a_row(path: Path, number: int, line: str) -> GalscaleError:
    return GalscaleError(
        f"{path}, line {number}, is {line.strip()[:60]!r}; expected two finite numbers: a "
        "wavelength and a transmission. Keep only those columns, and start remarks with #."
    )


def _parse(path: Path) -> tuple[list[str], np.ndarray]:
    """The lines that are not data, and the rows (row, 2)."""
    header: list[str] = []
    rows: list[list[str]] = []
    text = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig", errors="replace"))
    doubtful = None  # the last line so far, if it may be a damaged row rather than a title
    for number, line in enumerate(text.splitlines(), 1):
        data = _REMARK.split(line)[0]
        fields = _fields(data)
        numeric = [bool(_NUMBER.fullmatch(field)) for field in fields]
        if fields == [""]:
            header.append(line)
        elif numeric == [True, True] and "n" not in data.lower():  # not nan or inf
            if doubtful:
                raise _not_a_row(path, *doubtful)
            rows.append(fields)
        elif rows:
            raise _not_a_row(path, number, line)
        else:
            header.append(line)
            words = [bool(_NUMBER.fullmatch(word)) for word in re.findall(r'[^\s,;|"]+', data)]
            like_a_row = any(words) and words.count(False) <= 2
            counts_rows = data.strip().isdigit()
            doubtful = (number, line) if like_a_row and not counts_rows else None
    if doubtful:
        raise _not_a_row(path, *doubtful)
    if len(rows) < 2:
        raise GalscaleError(
            f"{path} has {len(rows)} rows of two numbers; expected a filter curve, with a "
            "wavelength and a transmission on each of two or more lines. Save it as UTF-8 text."
        )
    numbers = " ".join(field for row in rows for field in row).lower()
    if "," in numbers and "." in numbers:
        raise GalscaleError(
            f"{path} has numbers with commas and numbers with points, so either could mark "
            "thousands. Write them with a decimal point only."
        )
    plain = numbers.translate(str.maketrans(",d", ".e", "%"))
    return header, np.array(plain.split(), float).reshape(-1, 2)


def _columns(path: Path, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wavelength and transmission, in whichever order and direction the file has them."""
    steps = np.diff(table, axis=0)
    ordered = (steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0)
    possible = ordered & (table > 0).all(axis=0)
    if possible.all():  # an edge filter; no transmission exceeds 100%
        possible = table.max(axis=0) > 100
    if possible.sum() != 1 or not np.isfinite(table).all():
        raise GalscaleError(
            f"{path} does not show which column is the wavelength; expected exactly one that is "
            "positive and only rises or only falls. Sort the rows by wavelength, keep one filter "
            "to a file, and let its transmission start and end at 0."
        )
    column = int(possible.argmax())
    table = table if table[0, column] < table[-1, column] else table[::-1]
    return table[:, column], table[:, 1 - column]
