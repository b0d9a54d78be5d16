"""Reading a few columns out of wide rows of text.

Words are found 64 bytes at a time, as bit masks, so that the columns that are not wanted cost
next to nothing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from galscale.columns import Columns

_BAD_WIDTH, _BAD_NUMBER = 1, 2
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _E, _I, _N = b"\n #+-.0ein"
_LOWER_CASE = 32
_POWERS = 10.0 ** np.arange(309)
_POWERS[:23] = [float(10**n) for n in range(23)]  # exact, so that results round as strtod's do
_INVALID = -(2**63)
_WORD = ir.IntType(64)
_intrinsic: Any = intrinsic  # its own annotations count the typing context as an argument


class LineParser:
    """Parses the lines that are put in `buffer`, given the places of the wanted columns."""

    def __init__(self, width: int, integers: dict[str, int], reals: dict[str, int], size: int):
        self._text = np.zeros(size + 64, np.uint8)  # masks read beyond the last line
        self.buffer = self._text.data
        self._names = [*integers, *reals]
        self._places = [*integers.values(), *reals.values()]
        wanted = np.array([*sorted(self._places), 2**62])
        self._next_wanted = wanted[np.searchsorted(wanted, np.arange(width))]
        self._starts = np.zeros(width + 64, np.int64)
        self._most_rows = size // (2 * width) + 1
        self._make_room(len(integers), len(reals))

    def _make_room(self, integers: int, reals: int) -> None:
        """For many calls: the system hands out a few large arrays faster than many small ones."""
        self._integers = np.empty((integers, 8 * self._most_rows), np.int64)
        self._reals = np.empty((reals, 8 * self._most_rows), np.float32)
        self._filled = 0

    def parse(self, length: int, offset: int) -> Columns:
        """The buffer's first bytes, which end in a newline and lie at `offset` in their file."""
        if self._filled + self._most_rows > self._reals.shape[1]:
            self._make_room(len(self._integers), len(self._reals))
        first = self._filled
        integer_places, real_places = np.split(np.array(self._places), [len(self._integers)])
        outputs = integer_places, self._integers, real_places, self._reals
        self._filled, fault, start, detail = _parse(
            self._text, length, self._next_wanted, self._starts, *outputs, first
        )
        if not fault:
            columns = zip(self._names, (*self._integers, *self._reals), strict=True)
            return {name: values[first : self._filled] for name, values in columns}
        line = f"the line at byte {offset + start:,}"
        if fault == _BAD_WIDTH:
            raise ValueError(f"{line} has {detail} values; expected {len(self._next_wanted)}")
        number = self._places.index(detail)
        word = bytes(self.buffer[self._starts[detail] :][:40]).split()[0].decode("latin-1")
        kind = "a 64-bit integer" if number < len(self._integers) else "a number"
        raise ValueError(f"{line} has {word!a} as its {self._names[number]}; expected {kind}")


def _mask(comparison: str, byte: int) -> Any:
    """A function of (text, place), whose result has a bit for each of the next 64 bytes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        vector = ir.VectorType(ir.IntType(8), 64)
        address = builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())
        loaded = builder.load(address, typ=vector, align=1)
        passed = builder.icmp_unsigned(comparison, loaded, vector([byte] * 64))
        return builder.bitcast(passed, _WORD)

    return intrinsic(lambda _, text, place: (types.int64(text, types.int64), lower))


_printing, _newlines = _mask(">", _SPACE), _mask("==", _NEWLINE)


@_intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), lower


@_intrinsic
def _bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@_intrinsic
def _byte(_: Any, text: Any, place: Any) -> Any:
    """`text[place]` as an int64, without the test for a negative index."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.zext(builder.load(builder.gep(data, [values[1]])), _WORD)

    return types.int64(text, types.int64), lower


# `_nrt=False` leaves out reference counts, which would cost more than the parsing.
_kernel = njit(cache=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


@_kernel
def _digits(text: np.ndarray, place: int, value: int) -> tuple[int, int]:
    """`value` with the digits at `place` appended, and the place after them."""
    while True:
        digit = _byte(text, place) - _ZERO
        if digit < 0 or digit > 9:
            return value, place
        value, place = value * 10 + digit, place + 1


@_kernel
def _integer(text: np.ndarray, place: int) -> int:
    sign = _byte(text, place)
    first = place + ((sign == _MINUS) | (sign == _PLUS))
    value, place = _digits(text, first, 0)
    # 19 digits fit in 64 bits, so one that is too large comes out negative.
    if _byte(text, place) > _SPACE or not 0 < place - first <= 19 or value < 0:
        return _INVALID
    return -value if sign == _MINUS else value


@_kernel
def _long_mantissa(text: np.ndarray, first: int, stop: int) -> float:
    value = 0.0
    for place in range(first, stop):
        if _byte(text, place) != _POINT:
            value = value * 10 + (_byte(text, place) - _ZERO)
    return value


@_kernel
def _real(text: np.ndarray, place: int) -> tuple[float, bool]:
    """The number, and whether it is one. C's nan and inf both give NaN."""
    sign = _byte(text, place)
    first = place + ((sign == _MINUS) | (sign == _PLUS))
    mantissa, place = _digits(text, first, 0)
    digits, exponent = place - first, 0
    if _byte(text, place) == _POINT:
        point = place + 1
        mantissa, place = _digits(text, point, mantissa)
        digits, exponent = digits + place - point, point - place
    if not digits:
        initial = _byte(text, first) | _LOWER_CASE
        return np.nan, (initial == _N) | (initial == _I)
    value = float(mantissa) if digits <= 18 else _long_mantissa(text, first, place)
    if _byte(text, place) > _SPACE:
        power = _integer(text, place + 1)
        if _byte(text, place) | _LOWER_CASE != _E or power == _INVALID:
            return np.nan, False
        exponent += min(power, 1000)
    scale = _POWERS[min(abs(exponent), 308)]
    value = value / scale if exponent < 0 else value * scale
    return -value if sign == _MINUS else value, True


@_kernel
def _parse(
    text: np.ndarray,
    length: int,
    next_wanted: np.ndarray,
    starts: np.ndarray,
    integer_columns: np.ndarray,
    integers: np.ndarray,
    real_columns: np.ndarray,
    reals: np.ndarray,
    rows: int,
) -> tuple[int, int, int, int]:
    """Fill `integers` and `reals` (column, row), beyond their first `rows`, from whole lines.

    `next_wanted` has the first wanted column at or after each one of a row, and `starts` is room
    for 64 more than those. Blank lines and comments are skipped. Returns the rows filled, then
    any fault, the start of its line, and the width found or the column at fault.
    """
    width, line = len(next_wanted), 0
    while line < length:
        place, words, carry = line, 0, 0
        while True:
            printing, ends = _printing(text, place), _newlines(text, place)
            bits = printing & ~(printing << 1 | carry) & ((ends & -ends) - 1)
            carry, count = printing >> 63 & 1, _bit_count(bits)
            if words < width and (words == 0 or next_wanted[words] < words + count):
                # In fixed batches, because a loop of varying length defeats branch prediction.
                for batch in range(words, words + count, 12):
                    for word in range(12):
                        starts[np.uint64(batch + word)] = place + _lowest_bit(bits)
                        bits &= bits - 1
            words += count
            if ends:
                break
            place += 64
        if words and _byte(text, starts[0]) != _HASH:
            if words != width:
                return rows, _BAD_WIDTH, line, words
            for number in range(len(integer_columns)):
                column = integer_columns[number]
                integers[number, rows] = found = _integer(text, starts[column])
                if found == _INVALID:
                    return rows, _BAD_NUMBER, line, column
            for number in range(len(real_columns)):
                column = real_columns[number]
                reals[number, rows], valid = _real(text, starts[column])
                if not valid:
                    return rows, _BAD_NUMBER, line, column
            rows += 1
        line = place + _lowest_bit(ends) + 1
    return rows, 0, 0, 0
