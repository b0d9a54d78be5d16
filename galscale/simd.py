"""Short vectors for numba kernels, whose compiler leaves the same loops in scalars 3× slower.

LLVM maps a vector of any length to whatever registers the processor has. No index is checked.
numba's cache does not notice changes to this file: delete the `__pycache__` folders after one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

_LN2 = math.log(2)


class _Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"vector({element} x {lanes})")

    @property
    def llvm(self) -> Any:
        double = self.element == types.float64
        return ir.VectorType(ir.DoubleType() if double else ir.FloatType(), self.lanes)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _instruction(result: Callable[..., Any]) -> Callable[[Any], Any]:
    """Make `emit(builder, *values)` callable from numba. `result` maps its types to its result's.

    An array arrives as a pointer to its data.
    """

    def register(emit: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *unpacked)

        def typed(_: Any, *arguments: Any) -> Any:
            return result(*arguments)(*arguments), lower

        typed.__wrapped__ = emit  # type: ignore[attr-defined]
        typed.__name__ = typed.__qualname__ = emit.__name__
        return intrinsic(typed)

    return register


_same_type = _instruction(lambda first, *_: first)
_reduction = _instruction(lambda vector: vector.element)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    vector = values[-1].type
    signature = ir.FunctionType(result, [value.type for value in values])
    symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = get_or_insert_function(builder.module, signature, symbol)
    return builder.call(function, values, fastmath=("nnan", "nsz", "reassoc"))


def _address(builder: Any, array: Any, index: Any, lanes: int) -> tuple[Any, Any]:
    floats = ir.VectorType(ir.FloatType(), lanes)
    return builder.bitcast(builder.gep(array, [index]), floats.as_pointer()), floats


def _splat(builder: Any, number: Any, kind: _Vector) -> Any:
    if number.type != kind.llvm.element:
        widen = kind.element == types.float64
        number = (builder.fpext if widen else builder.fptrunc)(number, kind.llvm.element)
    single = builder.insert_element(kind.llvm(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), kind.lanes)(None))


def vectors(element: Any, lanes: int) -> tuple[Any, Any]:
    """For one vector type: `load(float32_array, flat_index)` and `splat(number)`."""
    kind = _Vector(element, lanes)

    @_instruction(lambda *_: kind)
    def load(builder: Any, array: Any, index: Any) -> Any:
        address, floats = _address(builder, array, index, lanes)
        values = builder.load(address, typ=floats, align=4)
        return values if floats == kind.llvm else builder.fpext(values, kind.llvm)

    @_instruction(lambda _: kind)
    def splat(builder: Any, number: Any) -> Any:
        return _splat(builder, number, kind)

    return load, splat


@_instruction(lambda *_: types.void)
def store(builder: Any, array: Any, index: Any, values: Any) -> None:
    """Write a float32 vector at a flat index."""
    builder.store(values, _address(builder, array, index, values.type.count)[0], align=4)


def _define(function: Any, emit: Callable[..., Any]) -> None:
    """Make an operator or a ufunc work on two vectors, or on a vector and a number."""

    @type_callable(function)
    def result_type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            kinds = {each for each in (left, right) if not isinstance(each, types.Float)}
            return next(iter(kinds)) if [type(each) for each in kinds] == [_Vector] else None

        return typer

    @lower_builtin(function, _Vector, _Vector)
    @lower_builtin(function, _Vector, types.Float)
    @lower_builtin(function, types.Float, _Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        return emit(
            builder, *(v if v.type == kind.llvm else _splat(builder, v, kind) for v in values)
        )


def _arithmetic(opcode: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, opcode)(*values, flags=("contract",))


def _extreme(relation: str) -> Callable[..., Any]:
    return lambda builder, *values: builder.select(builder.fcmp_ordered(relation, *values), *values)


_define(operator.add, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(np.minimum, _extreme("<"))
_define(np.maximum, _extreme(">"))


@_same_type
def _floor(builder: Any, values: Any) -> Any:
    return _call(builder, "floor", values.type, values)


def _integers(values: Any) -> Any:
    return ir.VectorType(ir.IntType(32), values.type.count)


@_same_type
def _power_of_two(builder: Any, exponents: Any) -> Any:
    """In float32, for whole numbers from -126 to 127."""
    integers = _integers(exponents)
    biased = builder.add(builder.fptosi(exponents, integers), integers(127))
    return builder.bitcast(builder.shl(biased, integers(23)), exponents.type)


@_same_type
def _exponent(builder: Any, values: Any) -> Any:
    """floor(log2), of positive float32 values."""
    integers = _integers(values)
    biased = builder.lshr(builder.bitcast(values, integers), integers(23))
    return builder.sitofp(builder.sub(biased, integers(127)), values.type)


def _exp(x: Any) -> Any:
    """In float32, to 3e-6, and finite however large x is."""
    x = np.minimum(np.maximum(x * (1 / _LN2), -100.0), 100.0)
    whole = _floor(x + 0.5)
    y = (x - whole) * _LN2
    series = 1.0 + y * (1.0 + y * (0.5 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    return series * _power_of_two(whole)


def _log(x: Any) -> Any:
    """In float32, to 1e-7, for positive x."""
    whole = _exponent(x * 2**0.5)
    near_one = x * _power_of_two(0.0 - whole)
    y = (near_one - 1.0) / (near_one + 1.0)
    square = y * y
    return whole * _LN2 + y * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


def _overload(ufunc: Any, function: Any) -> None:
    overload(ufunc, strict=False)(lambda x: function if isinstance(x, _Vector) else None)


_overload(np.floor, lambda x: _floor(x))
_overload(np.exp, _exp)
_overload(np.log, _log)


@_same_type
def if_less(builder: Any, left: Any, right: Any, value: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), value, otherwise)


@_same_type
def sqrt(builder: Any, values: Any) -> Any:
    return _call(builder, "sqrt", values.type, values)


@_same_type
def if_within(builder: Any, value: Any, distance: Any, limit: Any) -> Any:
    """`value` where `distance <= limit`, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered("<=", distance, limit), value, value.type(None))


@_reduction
def add_lanes(builder: Any, values: Any) -> Any:
    element = values.type.element
    return _call(builder, "vector.reduce.fadd", element, element(0), values)


@_reduction
def least(builder: Any, values: Any) -> Any:
    return _call(builder, "vector.reduce.fmin", values.type.element, values)


@_reduction
def greatest(builder: Any, values: Any) -> Any:
    return _call(builder, "vector.reduce.fmax", values.type.element, values)
