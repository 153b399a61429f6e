"""`Lanes`: a Numba type for a SIMD vector of 32-bit integers, sixteen with AVX-512 and otherwise eight.

Numba widens all arithmetic to 64 bits, which leaves its own vectorised pixel loops several times slower.

Lanes support `+ - * & | ^ << >>`, `min`, `max`, `<` and `>=`. A comparison gives a mask: −1 (all bits set) in
each lane where it holds, and 0 elsewhere. A plain integer on either side of an operator is broadcast to every
lane. Nothing here checks bounds.

This module relies on Numba's internals. If they change, `backends/dispatch.py` falls back to PyTorch.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ...base.compiled import Function

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing.templates import Signature

    Values = Sequence[ir.Value]  # the arguments of a call, in LLVM's IR
    # An intrinsic is given its arguments' types. It returns its signature, and a function to emit its IR.
    Intrinsic = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value | None]]

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8
Lanes = Any  # for annotations: such a value exists only in compiled code

_PERMUTE_INSTRUCTIONS = {8: "llvm.x86.avx2.permd", 16: "llvm.x86.avx512.permvar.si.512"}
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_VECTOR = ir.VectorType(_INT32, LANES)

_intrinsic: Function = intrinsic  # retyped, since callers leave out the first parameter, `typing_context`


class _LanesType(types.Type):
    """The type that Numba infers for a vector."""

    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """The representation of a vector in LLVM."""

    def __init__(self, manager: object, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _as_vector(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, numba_type: types.Type
) -> ir.Value:
    """Emit the broadcast of an integer to every lane. Return a vector unchanged."""
    if numba_type == _lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.int32)
    in_first_lane = builder.insert_element(_VECTOR(None), scalar, _INT32(0))
    return builder.shuffle_vector(in_first_lane, in_first_lane, _VECTOR(None))


def _define_operator(
    function: Function, emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]
) -> None:
    """Teach Numba a binary operator on two vectors, or on a vector and an integer in either order."""

    def result_type(left: types.Type, right: types.Type) -> types.Type | None:
        return _lanes if _lanes in (left, right) else None

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        left = _as_vector(context, builder, args[0], signature.args[0])
        right = _as_vector(context, builder, args[1], signature.args[1])
        return emit(builder, left, right)

    type_callable(function)(lambda typing_context: result_type)
    lower_builtin(function, _LanesType, _LanesType)(codegen)
    lower_builtin(function, _LanesType, types.Integer)(codegen)
    lower_builtin(function, types.Integer, _LanesType)(codegen)


_define_operator(operator.add, ir.IRBuilder.add)
_define_operator(operator.sub, ir.IRBuilder.sub)
_define_operator(operator.mul, ir.IRBuilder.mul)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.lshift, ir.IRBuilder.shl)
_define_operator(operator.rshift, ir.IRBuilder.ashr)
_define_operator(operator.lt, lambda builder, a, b: builder.sext(builder.icmp_signed("<", a, b), _VECTOR))
_define_operator(operator.ge, lambda builder, a, b: builder.sext(builder.icmp_signed(">=", a, b), _VECTOR))
_define_operator(min, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))
_define_operator(max, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), b, a))


def _element_address(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Type, array: ir.Value, index: ir.Value
) -> ir.Value:
    """Emit the address of `array[index]`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _map_lanes(builder: ir.IRBuilder, indices: ir.Value, read: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """Emit a vector that holds `read(index)` for each lane's index."""
    result = _VECTOR(None)
    for lane in range(LANES):
        index = builder.extract_element(indices, _INT32(lane))
        result = builder.insert_element(result, read(index), _INT32(lane))
    return result


@_intrinsic
def lane_numbers(typing_context: object) -> Intrinsic:
    """Return the vector 0, 1, 2 and so on."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return _VECTOR(list(range(LANES)))

    return _lanes(), codegen


@_intrinsic
def broadcast(typing_context: object, value: types.Type) -> Intrinsic:
    """Return a vector with this integer in every lane."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return _as_vector(context, builder, args[0], signature.args[0])

    return _lanes(value), codegen


@_intrinsic
def load(typing_context: object, array: types.Type, start: types.Type) -> Intrinsic:
    """Return `array[start : start + LANES]` as a vector."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        address = _element_address(context, builder, signature.args[0], args[0], args[1])
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _lanes(array, types.intp), codegen


@_intrinsic
def store(typing_context: object, array: types.Type, start: types.Type, lanes: types.Type) -> Intrinsic:
    """Write a vector to `array[start : start + LANES]`."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        address = _element_address(context, builder, signature.args[0], args[0], args[1])
        builder.store(args[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.none(array, types.intp, _lanes), codegen


@_intrinsic
def gather(typing_context: object, array: types.Type, indices: types.Type) -> Intrinsic:
    """Return `array[indices]`, with one read for each lane. No index may be negative."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        def read(index: ir.Value) -> ir.Value:
            wide_index = builder.zext(index, _INT64)
            return builder.load(_element_address(context, builder, signature.args[0], args[0], wide_index))

        return _map_lanes(builder, args[1], read)

    return _lanes(array, _lanes), codegen


@_intrinsic
def permute(typing_context: object, lanes: types.Type, indices: types.Type) -> Intrinsic:
    """Return `lanes[indices]`, in one instruction. Every index must be from 0 to `LANES` − 1."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        if "+avx2" not in _CPU_FEATURES:
            return _map_lanes(builder, args[1], lambda index: builder.extract_element(args[0], index))
        # LLVM does not always find the instruction unaided.
        function_type = ir.FunctionType(_VECTOR, [_VECTOR, _VECTOR])
        instruction = get_or_insert_function(builder.module, function_type, _PERMUTE_INSTRUCTIONS[LANES])
        return builder.call(instruction, args)

    return _lanes(_lanes, _lanes), codegen


@_intrinsic
def fetch_and_increment(typing_context: object, counter: types.Type) -> Intrinsic:
    """Return `counter[0]` of an int64 array and add 1 to it, atomically: no two threads get the same."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        address = _element_address(context, builder, signature.args[0], args[0], _INT32(0))
        return builder.atomic_rmw("add", address, _INT64(1), "monotonic")

    return types.int64(counter), codegen
