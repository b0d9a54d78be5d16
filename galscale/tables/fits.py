"""FITS binary tables. astropy writes the headers, but could not stream the rows."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits
from astropy.units import Unit, UnitsError

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.tables.layout import Column, Names, Table
from galscale.version import __version__

_RECORD = 2880
_MAX_COLUMNS, _MAX_NAME, _MAX_KEYWORD = 999, 68, 40
_BYTES_AT_ONCE = 2**19  # they stay in the processor's cache while each column is put in
_CREATOR = "galscale export"
# Readers take these for the end of the text, a continuation, padding, and a record such as "a: 1".
_MISREAD = re.compile(r"'(?!\w)|&| $|:(?= *[-+.\d][-+.\ddeDE ]*$)")
_CODES = {"b1": "L", "u1": "B", "f4": "E", "f8": "D"} | {
    kind + size: code for kind in "iu" for size, code in zip("248", "IJK", strict=True)
}


def check(table: Table) -> None:
    if len(table.columns) > _MAX_COLUMNS:
        raise GalscaleError(
            f"That is {len(table.columns):,} columns, and FITS holds {_MAX_COLUMNS}. Choose fewer "
            "with --columns, or write Parquet or HDF5."
        )
    for column in table.columns:
        if len(column.name) > _MAX_NAME:
            raise GalscaleError(
                f"The name {column.name} is longer than the {_MAX_NAME} characters that FITS "
                "allows. Leave it out with --columns, or write Parquet or HDF5."
            )


def is_export(path: Path) -> bool:
    with path.open("rb") as stream:
        return fits.Card("CREATOR", _CREATOR).image.encode() in stream.read(_RECORD)


def _card(keyword: str, value: Any) -> fits.Card:
    """Text becomes printable ASCII with Python's escapes, and what is not a number, JSON."""
    if isinstance(value, int) and abs(value) < 2**63:
        return fits.Card(keyword, value)
    if isinstance(value, float) and math.isfinite(value):
        # astropy would round it to 20 characters.
        return fits.Card.fromstring(f"{keyword} = {repr(value).upper()}")
    text = value if isinstance(value, str) else json.dumps(value)
    text = text.encode("unicode_escape").decode()
    text = _MISREAD.sub(lambda mark: f"\\x{ord(mark[0]):02x}", text)
    card = fits.Card(keyword, text)
    # A doubled apostrophe may be cut in two where text continues on another card.
    return (
        card if len(card.image) == card.length else fits.Card(keyword, text.replace("'", r"\x27"))
    )


def _unit(unit: str) -> str:
    """Nothing where FITS has no spelling, as for "log Msun": readers would warn of it."""
    try:
        return Unit(unit).to_string("fits")
    except (ValueError, TypeError, UnitsError):
        return ""


def _offset(dtype: np.dtype) -> int:
    """FITS stores wide unsigned integers as signed ones, less this."""
    return 2 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize > 1 else 0


def _header(name: str, columns: Sequence[Column]) -> fits.Header:
    header = fits.BinTableHDU(name=name[:_MAX_NAME]).header
    header.update(NAXIS1=sum(column.cell_bytes for column in columns), TFIELDS=len(columns))
    for number, column in enumerate(columns, 1):
        unit, code = _unit(column.unit), _CODES[column.dtype.str[1:]]
        cards = {
            "TTYPE": column.name,
            "TFORM": f"{math.prod(column.shape)}{code}" if column.shape else code,
            "TUNIT": unit,
            "TDIM": column.shape and f"({','.join(map(str, column.shape[::-1]))})",
            "TZERO": _offset(column.dtype),
        }
        header.extend((f"{key}{number}", value) for key, value in cards.items() if value)
        note = f" [{column.unit}]" if column.unit and not unit else ""
        header.append(_card(f"TCOMM{number}", column.meaning + note))
    return header


def _stored(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool:
        return np.where(values, np.uint8(ord("T")), np.uint8(ord("F")))
    offset = _offset(values.dtype)
    return values ^ values.dtype.type(offset) if offset else values


def _write_table(
    stream: BinaryIO, header: fits.Header, columns: Sequence[Column], blocks: Iterable[Columns]
) -> None:
    start, count = stream.tell(), 0
    stream.write(header.tostring().encode())
    kinds = {c.name: "u1" if c.dtype == bool else c.dtype.newbyteorder(">") for c in columns}
    record = np.dtype([(column.name, kinds[column.name], column.shape) for column in columns])
    buffer = np.empty(max(_BYTES_AT_ONCE // record.itemsize, 64), record)
    for block in blocks:
        block = {name: _stored(values) for name, values in block.items()}
        size = len(block[columns[0].name])
        for first in range(0, size, len(buffer)):
            rows = buffer[: size - first]
            for name, values in block.items():
                rows[name] = values[first : first + len(rows)]
            stream.write(rows.view(np.uint8).data)
        count += size
    stream.write(bytes(-stream.tell() % _RECORD))
    header["NAXIS2"] = count
    stream.seek(start)
    stream.write(header.tostring().encode())
    stream.seek(0, 2)


def write(path: Path, table: Table, blocks: Iterable[Columns]) -> None:
    primary = fits.PrimaryHDU().header
    primary.update(CREATOR=_CREATOR, VERSION=__version__)
    header, keywords = _header("CATALOGUE", table.columns), Names()
    header["LONGSTRN"] = "OGIP 1.0"
    for name, value in table.attrs.items():
        # Under a prefix, no attribute can pass for one of FITS's own keywords.
        keyword = keywords.new(name[:_MAX_KEYWORD]).upper()
        header.append(_card(f"HIERARCH GALSCALE {keyword}", value))
    with path.open("wb") as stream:
        stream.write(primary.tostring().encode())
        _write_table(stream, header, table.columns, blocks)
        extensions = Names("catalogue", "description")
        for dim in dict.fromkeys(each.dim for each in table.coordinates):
            along = [each for each in table.coordinates if each.dim == dim]
            columns = [each.column for each in along]
            values = {each.column.name: each.values for each in along}
            _write_table(stream, _header(extensions.new(dim), columns), columns, [values])
        text = json.dumps(table.description()).encode()
        description = fits.ImageHDU(np.frombuffer(text, np.uint8), name="DESCRIPTION")
        stream.write(description.header.tostring().encode() + text + bytes(-len(text) % _RECORD))
