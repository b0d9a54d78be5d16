"""Row selections such as `stellar_mass > 1e10 and is_central`.

The text is parsed as Python but never run: only the few kinds of node below are evaluated.
"""

import ast
import operator
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.tables.layout import Column, no_such_column

_MAX_LENGTH = 2_000_000
_INT64 = 2**63
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_BITWISE = {ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or}
_FUNCTIONS = {f.__name__: f for f in (np.log10, np.sqrt, np.isnan, np.isfinite)} | {"abs": np.abs}
_ALLOWED = (
    "Use columns, numbers, comparisons (== for equality), in, and, or, not, arithmetic and "
    f"{', '.join(_FUNCTIONS)}."
)
_PRECEDENCE = "& and | bind before comparisons. Join conditions with `and` and `or`."


def _kind(value: Any) -> str:
    """b, i or f."""
    return np.asarray(value).dtype.kind.replace("u", "i")


class Selection:
    def __init__(self, text: str, columns: Sequence[Column]) -> None:
        """Any mistake in `text` is refused here."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _MAX_LENGTH:
            raise GalscaleError(
                f'--where must be a condition, such as "stellar_mass > 1e10", of at most '
                f"{_MAX_LENGTH:,} characters."
            )
        self.text = " ".join(text.split())
        self._known = {column.name: column for column in columns}
        self._constants: dict[ast.expr, Any] = {}
        self.columns: dict[str, Column] = {}
        """Those that it names."""
        try:
            self._bytes = self.text.encode()
            self._tree = ast.parse(self.text, mode="eval").body
            self.mask({}, 0)
        except (SyntaxError, ValueError) as error:
            self._refuse(None, f"It cannot be read ({error.args[0]}). {_ALLOWED}")
        except (RecursionError, MemoryError):
            self._refuse(None, "It is nested too deeply. For many values, use `in (a, b, …)`.")

    def mask(self, arrays: Columns, count: int) -> np.ndarray:
        """Which of `count` rows pass, given the arrays behind `columns`."""
        with np.errstate(all="ignore"):  # log10(0) and 0/0 compare as -inf and NaN do
            return np.broadcast_to(self._truth(self._tree, arrays), count)

    def _source(self, node: ast.expr) -> str:
        return self._bytes[node.col_offset : node.end_col_offset].decode()

    def _refuse(self, node: ast.expr | None, reason: str) -> NoReturn:
        text = self.text if node is None else self._source(node)
        raise GalscaleError(f"--where has {text[:80]!r}. {reason}") from None

    def _truth(self, node: ast.expr, arrays: Columns) -> np.ndarray:
        if _kind(value := self._value(node, arrays)) == "f":
            self._refuse(node, "That is a number; expected a condition, such as one with >.")
        return np.asarray(value, bool)

    def _value(self, node: ast.expr, arrays: Columns) -> Any:
        match node:
            case ast.Constant(bool() | int() | float()):
                return self._number(node)
            case ast.Name(name) if name.lower() in ("true", "false"):
                return name.lower() == "true"
            case ast.Name(name):
                column = self._column(node, name)
                return column.of(arrays) if arrays else np.empty(0, column.dtype)
            case ast.BoolOp(op, values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(join, (self._truth(value, arrays) for value in values))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._truth(operand, arrays)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                value = self._value(operand, arrays)
                value = value if _kind(value) == "f" else self._whole(node, value)
                return -value if isinstance(op, ast.USub) else value
            case ast.UnaryOp(ast.Invert(), operand):
                if _kind(value := self._value(operand, arrays)) == "f":
                    self._refuse(node, "~ binds before comparisons. Use `not`.")
                return np.invert(value)
            case ast.Compare():
                return self._compare(node, arrays)
            case ast.BinOp(left, op, right) if type(op) in _BITWISE:
                sides = self._value(left, arrays), self._value(right, arrays)
                if (kinds := {_kind(side) for side in sides}) not in ({"b"}, {"i"}):
                    self._refuse(node, _PRECEDENCE)
                whole = (self._whole(node, side) for side in sides)
                return _BITWISE[type(op)](*(sides if kinds == {"b"} else whole))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._arithmetic(node, self._value(left, arrays), self._value(right, arrays))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                value = self._value(argument, arrays)
                return _FUNCTIONS[name](value if name == "abs" else np.asarray(value, float))
        self._refuse(node, _ALLOWED)

    def _column(self, node: ast.expr, name: str) -> Column:
        if name not in self._known:
            self._refuse(node, no_such_column(name, list(self._known.values())))
        column = self.columns[name] = self._known[name]
        if column.shape or column.dtype.kind not in "biuf":
            self._refuse(node, "That column is not one number for each halo.")
        return column

    def _number(self, node: ast.Constant) -> Any:
        """Whole numbers stay exact however they are written, so that ids never become floats."""
        value: Any = node.value
        if abs(value) >= 2**64:
            return float(Decimal(value))
        if isinstance(value, float) and value:
            exact = Decimal(self._source(node))
            if exact == exact.to_integral_value():
                return int(exact)
            if value >= 2**52:
                self._refuse(node, "So large a number cannot have a fraction. Round it.")
        return value

    def _whole(self, node: ast.expr, value: Any) -> np.ndarray:
        value = np.asarray(value)
        if value.dtype == np.uint64 and (value >= _INT64).any():
            self._refuse(node, "That does not fit a signed 64-bit integer.")
        return value.astype(np.int64, copy=False)

    def _arithmetic(self, node: ast.BinOp, left: Any, right: Any) -> Any:
        function = _ARITHMETIC[type(node.op)]
        rounded = function(np.asarray(left, float), np.asarray(right, float))
        if "f" in (_kind(left), _kind(right)) or function is np.divide:
            return rounded
        if function is np.power and (np.ndim(right) or right < 0):
            return rounded
        if (abs(rounded) < _INT64).all():
            return function(self._whole(node, left), self._whole(node, right))
        if np.ndim(rounded):
            self._refuse(node, "That overflows 64-bit integers, or divides by zero. Use /.")
        return rounded

    def _compare(self, node: ast.Compare, arrays: Columns) -> np.ndarray:
        # `a > 1 & b < 2` is Python for `a > (1 & b) < 2`.
        if any(type(getattr(middle, "op", None)) in _BITWISE for middle in node.comparators[:-1]):
            self._refuse(node, _PRECEDENCE)
        results = []
        for op, (left, right) in zip(
            node.ops, pairwise([node.left, *node.comparators]), strict=True
        ):
            value = self._value(left, arrays)
            if isinstance(op, ast.In | ast.NotIn):
                results.append(self._among(value, right) ^ isinstance(op, ast.NotIn))
            elif type(op) in _COMPARISONS:
                sides = value, self._value(right, arrays)
                numbers = (self._whole(node, s) if _kind(s) == "b" else s for s in sides)
                results.append(_COMPARISONS[type(op)](*numbers))
            else:
                self._refuse(node, _ALLOWED)
        return np.asarray(reduce(np.logical_and, results))

    def _among(self, value: Any, node: ast.expr) -> np.ndarray:
        if node not in self._constants:
            items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
            numbers = [self._value(item, {}) for item in items]
            if any(np.ndim(number) for number in numbers):
                self._refuse(node, "Expected a list of numbers after `in`.")
            if _kind(value) == "f":
                self._constants[node] = np.array(numbers, np.asarray(value).dtype)
            else:
                whole = [int(n) for n in numbers if float(n).is_integer()]
                self._constants[node] = self._whole(node, [n for n in whole if abs(n) < _INT64])
        return np.isin(
            value if _kind(value) == "f" else self._whole(node, value), self._constants[node]
        )
