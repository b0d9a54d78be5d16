"""Short vectors for numba kernels, whose compiler leaves the same loops in scalars 3× slower.

LLVM maps a vector of any length to whatever registers the processor has. No index is checked.
numba's cache does not notice changes to this file: delete the `__pycache__` folders after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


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
        if number.type != kind.llvm.element:
            widen = element == types.float64
            number = (builder.fpext if widen else builder.fptrunc)(number, kind.llvm.element)
        single = builder.insert_element(kind.llvm(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), lanes)(None))

    return load, splat


@_instruction(lambda *_: types.void)
def store(builder: Any, array: Any, index: Any, values: Any) -> None:
    """Write a float32 vector at a flat index."""
    builder.store(values, _address(builder, array, index, values.type.count)[0], align=4)


def _define_operator(operation: Any, opcode: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Vector) and left == right else None

    @lower_builtin(operation, _Vector, _Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, opcode)(*values, flags=("contract",))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@_same_type
def sqrt(builder: Any, values: Any) -> Any:
    return _call(builder, "sqrt", values.type, values)


@_same_type
def minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_same_type
def maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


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
