"""From arrays with named dimensions to the columns of a flat table."""

import difflib
import fnmatch
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.schema import FEATURES

ROW = "halo"

_FEATURE_AXES = ("feature", "static_feature")
_ENCODING = ("_FillValue", "coordinates", "dtype")  # xarray's notes to itself


@dataclass(frozen=True)
class Array:
    dims: tuple[str, ...]
    """`ROW` is first, if it is there."""
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: Mapping[str, Any]


@dataclass(frozen=True)
class Column:
    """An array, or its values at one label of each labelled axis."""

    name: str
    array: str
    index: tuple[int | slice, ...]
    """Into the array's axes after the first."""
    dims: tuple[str, ...]
    """The axes left in each cell, such as time."""
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: dict[str, Any]

    @property
    def unit(self) -> str:
        return str(self.attrs.get("units", ""))

    @property
    def meaning(self) -> str:
        return str(self.attrs.get("long_name", ""))

    @property
    def cell_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def of(self, arrays: Columns) -> np.ndarray:
        return arrays[self.array][(slice(None), *self.index)].astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Coordinate:
    """Values along an axis of the cells, such as the times of a history."""

    dim: str
    column: Column
    values: np.ndarray


@dataclass(frozen=True)
class Table:
    """All that a writer needs but the rows."""

    columns: list[Column]
    coordinates: list[Coordinate]
    attrs: dict[str, Any]
    """JSON values."""
    rows: int | None
    """None if a selection decides."""

    def description(self) -> dict[str, Any]:
        """Every format keeps this whole, as JSON, beside what its own conventions can hold."""
        coordinates = {
            each.column.name: each.column.attrs | {"dim": each.dim, "values": each.values.tolist()}
            for each in self.coordinates
        }
        columns = {column.name: column.attrs for column in self.columns}
        return {"attributes": self.attrs, "columns": columns, "coordinates": coordinates}


class Names:
    """Gives out names that are safe in every format, and distinct.

    By default they differ in more than letter case, which FITS ignores.
    """

    def __init__(self, *taken: str, fold: Callable[[str], str] = str.lower) -> None:
        self._fold, self._taken = fold, set(map(fold, taken))

    def new(self, text: str) -> str:
        plain = re.sub(r"_*[^A-Za-z0-9_]+_*", "_", text).strip("_") or "unnamed"
        choices = itertools.chain([plain], (f"{plain}_{n}" for n in itertools.count(2)))
        name = next(choice for choice in choices if self._fold(choice) not in self._taken)
        self._taken.add(self._fold(name))
        return name


def _spelt_out(text: str) -> str:
    """With names for Greek letters, and without accents: Hβ becomes Hbeta."""

    def spelt(letter: str) -> str:
        greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
        if greek is None:
            return "" if unicodedata.combining(letter) else letter
        name = greek[2].lower().replace("lamda", "lambda")
        return name if greek[1] == "SMALL" else name.title()

    return "".join(map(spelt, unicodedata.normalize("NFKD", text)))


def without_case_clashes(columns: list[Column]) -> list[Column]:
    """The columns of one table. Of those that differ only in letter case, the later get numbers."""
    first = {column.name.lower(): column for column in reversed(columns)}
    names = Names(*first)
    return [
        column
        if first[column.name.lower()] is column
        else replace(column, name=names.new(column.name))
        for column in columns
    ]


def as_columns(arrays: Mapping[str, Array], labels: Mapping[str, Sequence[str]]) -> list[Column]:
    """The arrays by row, split along the axes that have `labels`."""
    names, columns = Names("coordinates", fold=str), []
    # A whole array has the first claim to its name, and first of all one that needs no respelling.
    whole = [name for name, array in arrays.items() if not labels.keys() & set(array.dims[1:])]
    whole.sort(key=lambda name: not (name.isascii() and name.isidentifier()))
    plain = {name: names.new(_spelt_out(name)) for name in whole}
    for name, array in arrays.items():
        axes = array.dims[1:]
        choices: list[Any] = [range(len(labels[d])) if d in labels else [slice(None)] for d in axes]
        kept = [n for n, dim in enumerate(array.dims) if n and dim not in labels]
        dims, shape = tuple(array.dims[n] for n in kept), tuple(array.shape[n] for n in kept)
        for index in itertools.product(*choices):
            at = {dim: labels[dim][n] for dim, n in zip(axes, index, strict=True) if dim in labels}
            title = plain.get(name) or names.new(_spelt_out("_".join([name, *at.values()])))
            attrs = _attributes(array, at) | ({"dims": list(dims)} if dims else {})
            columns.append(Column(title, name, index, dims, shape, _portable(array.dtype), attrs))
    return columns


def _portable(dtype: np.dtype) -> np.dtype:
    """FITS has no signed bytes and no half floats."""
    return np.dtype({"i1": "i2", "f2": "f4"}.get(dtype.str[1:], dtype.newbyteorder("=")))


def _attributes(array: Array, at: dict[str, str]) -> dict[str, Any]:
    attrs = {name: value for name, value in array.attrs.items() if name not in _ENCODING}
    if at:
        meaning = f"{attrs.get('long_name', '')} ({', '.join(at.values())})".lstrip()
        attrs |= {"long_name": meaning, "labels": at}
    for dim, label in at.items():
        # The features in one cube differ in unit, so its attributes cannot say.
        if dim in _FEATURE_AXES and label in FEATURES and FEATURES[label].unit:
            attrs["units"] = FEATURES[label].unit
    return attrs


def choose(columns: list[Column], wanted: str | Iterable[str] | None) -> list[Column]:
    """By names of columns or arrays, patterns, "default" or "all". `halo_id` always comes."""
    words = ["default"] if wanted is None else [wanted] if isinstance(wanted, str) else wanted
    words = [word for text in words for word in re.split(r"[\s,;]+", str(text)) if word]
    if not words:
        raise GalscaleError("--columns is empty; expected names, such as stellar_mass,magnitude.")
    chosen = {column.name: column for word in words for column in _matching(columns, word)}
    ids = [column for column in columns if column.name == "halo_id" and "halo_id" not in chosen]
    for column in chosen.values():
        if column.dtype.kind not in "biuf" or column.dtype.itemsize > 8 or 0 in column.shape:
            raise GalscaleError(
                f"{column.array} has type {column.dtype} and cells of shape {column.shape}; only "
                "numbers and booleans can be exported. Leave it out with --columns."
            )
    return without_case_clashes([*ids, *chosen.values()])


def _matching(columns: list[Column], word: str) -> list[Column]:
    if word in ("default", "all"):
        return [column for column in columns if word == "all" or not column.shape]
    found = [column for column in columns if word in (column.name, column.array)]
    found = found or [
        column
        for column in columns
        if any(fnmatch.fnmatchcase(name, word) for name in (column.name, column.array))
    ]
    if not found:
        raise GalscaleError(f"--columns has {word!r}. {no_such_column(word, columns)}")
    return found


def no_such_column(name: str, columns: Sequence[Column]) -> str:
    names = dict.fromkeys(each for column in columns for each in (column.name, column.array))
    close = [each for each in names if each.lower() == name.lower()]
    close = close or difflib.get_close_matches(name.lower(), [c.name for c in columns], 5)
    arrays = dict.fromkeys(column.array for column in columns)
    guess = f"Did you mean {' or '.join(close)}? " if close else ""
    return f"There is no such column. {guess}The arrays are {', '.join(arrays)}."
