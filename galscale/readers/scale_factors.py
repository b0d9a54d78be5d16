"""Text files that list a simulation's scale factors, such as SAGE's `*.a_list`."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from galscale.errors import GalscaleError

MAX_SNAPSHOTS = 10_000
_MAX_BYTES = 2**21
_LATEST = 2.0
_SEPARATORS = re.compile(r"""[\s,;|`"'\[\]]+""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([ed][-+]?\d+)?", re.IGNORECASE)
# Taken for a title, such a first line would shift every snapshot by one.
_BAD_VALUE = re.compile(r"[-+]?(\d?\.\d|nan$|inf$|n/?a$|null$|none$)")
_REMEDY = "List a = 1 / (1 + z) for every snapshot from number 0 on, one a line, earliest first."


def read_scale_factors(path: Path) -> tuple[float, ...]:
    """The scale factor of snapshot 0, 1, …, from a list or from a table with such a column."""
    names, table = _read_table(path)
    if len(table) == 1:
        table = table.T
    if not 2 <= len(table) <= MAX_SNAPSHOTS:
        raise GalscaleError(
            f"{path} lists {len(table):,} snapshots; expected 2 to {MAX_SNAPSHOTS:,}. {_REMEDY}"
        )
    names = names if len(names) == table.shape[1] else [""] * table.shape[1]
    # Only a heading tells redshifts from look-back times, or from scale factors in reverse.
    is_redshift = np.array([name.startswith(("z", "redsh")) for name in names])
    whole = (column for column in table.T[~is_redshift] if (column == np.round(column)).all())
    counters = [column for column in whole if len(set(column)) == len(column)]
    if counters and table.shape[1] > 1:
        table = table[np.argsort(counters[0])]
        _check_numbering(path, np.sort(counters[0]))
    found = [column for column in table.T[~is_redshift] if are_scale_factors(column)]
    if not found:
        converted = (1 / (1 + z) for z in table.T[is_redshift] if (z > -1).all())
        found = [column for column in converted if are_scale_factors(column)]
    if not found:
        values = table[:, -1]
        raise GalscaleError(
            f"{path} runs from {values[0]:g} to {values[-1]:g}; expected scale factors above 0 "
            f"and up to {_LATEST:g}, each larger than the one before. {_REMEDY} Or head a column "
            "of redshifts with the word redshift."
        )
    if any((column != found[0]).any() for column in found):
        raise GalscaleError(f"{path} has several columns that could be scale factors. {_REMEDY}")
    return tuple(found[0].tolist())


def are_scale_factors(values: np.ndarray) -> bool:
    return bool(((values > 0) & (values <= _LATEST)).all() and (np.diff(values) > 0).all())


def _check_numbering(path: Path, numbers: np.ndarray) -> None:
    if (numbers != np.arange(len(numbers))).any():
        raise GalscaleError(
            f"{path} numbers its {len(numbers)} snapshots from {numbers[0]:g} to {numbers[-1]:g}; "
            f"expected 0 to {len(numbers) - 1}, as trees do. {_REMEDY}"
        )


def _read_table(path: Path) -> tuple[list[str], np.ndarray]:
    """The headings of the columns, if each has one word above it, and the numbers (row, column)."""
    if not path.is_file():
        raise GalscaleError(f"The list of scale factors {path} does not exist.")
    if path.stat().st_size > _MAX_BYTES:
        raise GalscaleError(f"{path} is over 2 MB, too long for a list of snapshots. {_REMEDY}")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    # Scale factors are fractions, so where no number has a point, the commas are decimal.
    decimal_commas = not any(re.match(r"[^#a-zA-Z]*\.\d", line) for line in lines)
    names: list[str] = []
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0]
        text = re.sub(r"(?<=\d),(?=\d)", ".", text) if decimal_commas else text
        words = _words(text)
        if numbers := list(takewhile(_NUMBER.fullmatch, words)):  # any words after are notes
            if not rows:
                names = names[: len(numbers)] if len(names) == len(words) else []
            rows.append([float(word.replace("d", "e")) for word in numbers])
            if len(rows[-1]) == len(rows[0]) and np.isfinite(rows[-1]).all():
                continue
        elif not rows and not (words and _BAD_VALUE.match(words[0])):
            names = _words(line.replace("#", " ")) or names
            continue
        elif not words:
            continue
        raise GalscaleError(
            f"{path}, line {number}, is {line[:60]!r}; expected "
            f"{f'{len(rows[0])} number(s), as in the first row' if rows else 'numbers'}. {_REMEDY}"
        )
    if not rows:
        raise GalscaleError(f"{path} holds no numbers, or is not UTF-8 text. {_REMEDY}")
    return names, np.array(rows)


def _words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(text.lower()) if word]
