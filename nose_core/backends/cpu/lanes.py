"""`Lanes`: a Numba type for a SIMD vector of int32s or float32s, sixteen with AVX-512 and otherwise eight.

Numba widens all arithmetic to 64 bits, which leaves its own vectorised pixel loops several times slower.
Integer lanes support `+ - * & | ^ << >>`, `min`, `max`, `<` and `>=`. A comparison gives a mask: −1 (all bits
set) in each lane where it holds, and 0 elsewhere. Float lanes support `+ - *`, and convert integers that they
meet. A plain number on either side of an operator is broadcast to every lane. Nothing here checks bounds.

This module relies on Numba's internals. If they change, `backends/dispatch.py` falls back to PyTorch.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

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
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_Emit = Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]  # emits the IR of an operator on two vectors

_intrinsic: Function = intrinsic  # retyped, since callers leave out the first parameter, `typing_context`


class _LanesType(types.Type):
    """The type that Numba infers for a vector."""

    def __init__(self, dtype: types.Type) -> None:
        """Name the Numba type of a SIMD vector whose lanes are `dtype`, which is int32 or float32."""
        super().__init__(f"lanes({dtype})")
        self.dtype = dtype


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """The representation of a vector in LLVM."""

    def __init__(self, manager: object, numba_type: _LanesType) -> None:
        """Tell Numba to hold a value of `numba_type` as an LLVM vector of int32s or of floats."""
        super().__init__(manager, numba_type, _FLOAT_VECTOR if holds_floats(numba_type) else _VECTOR)


_lanes = _LanesType(types.int32)
_float_lanes = _LanesType(types.float32)


def holds_floats(numba_type: types.Type) -> bool:
    """Return whether a Numba type is a float, or an array or a SIMD vector of floats."""
    return isinstance(getattr(numba_type, "dtype", numba_type), types.Float)


def _lanes_for(*numba_types: types.Type) -> _LanesType:
    """Return the type of SIMD vector for these operands: one of floats if any of them holds floats."""
    return _float_lanes if any(map(holds_floats, numba_types)) else _lanes


def _as_vector(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, numba_type: types.Type, wanted: _LanesType
) -> ir.Value:
    """Emit LLVM IR that converts a value of `numba_type` to the `wanted` type of SIMD vector.

    A number is broadcast to every lane, and a vector of integers may become one of floats.
    """
    if numba_type == wanted:
        return value
    if numba_type == _lanes:
        return builder.sitofp(value, _FLOAT_VECTOR)
    scalar = context.cast(builder, value, numba_type, wanted.dtype)
    zeros = context.get_value_type(wanted)(None)
    in_first_lane = builder.insert_element(zeros, scalar, _INT32(0))
    return builder.shuffle_vector(in_first_lane, in_first_lane, _VECTOR(None))


def _define_operator(function: Function, emit: _Emit, emit_for_floats: _Emit | None = None) -> None:
    """Teach Numba a binary operator on two SIMD vectors, or on a vector and a number in either order.

    Args:
        function: The Python operator, such as `operator.add`.
        emit: A function that emits its LLVM IR, given the builder and two vectors of integers.
        emit_for_floats: The same for two vectors of floats, if the operator takes those.
    """
    emitters = {_lanes: emit, _float_lanes: emit_for_floats}

    def result_type(left: types.Type, right: types.Type) -> types.Type | None:
        """Tell Numba that the result is a SIMD vector if either operand is; None declines other types."""
        has_vector = isinstance(left, _LanesType) or isinstance(right, _LanesType)
        result = _lanes_for(left, right)
        return result if has_vector and emitters[result] else None

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the operator's LLVM IR, after converting both operands to the result's type of SIMD vector."""
        result = signature.return_type
        left = _as_vector(context, builder, args[0], signature.args[0], result)
        right = _as_vector(context, builder, args[1], signature.args[1], result)
        return cast(_Emit, emitters[result])(builder, left, right)

    type_callable(function)(lambda typing_context: result_type)
    lower_builtin(function, _LanesType, _LanesType)(codegen)
    lower_builtin(function, _LanesType, types.Number)(codegen)
    lower_builtin(function, types.Number, _LanesType)(codegen)


_define_operator(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.mul, ir.IRBuilder.fmul)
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
    """Emit LLVM IR for the address of `array[index]`, in a contiguous Numba array of type `array_type`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _map_lanes(
    builder: ir.IRBuilder, indices: ir.Value, read: Callable[[ir.Value], ir.Value], vector_type: ir.VectorType
) -> ir.Value:
    """Emit LLVM IR for a vector of `vector_type` that holds `read(index)` for each lane of `indices`."""
    result = vector_type(None)
    for lane in range(LANES):
        index = builder.extract_element(indices, _INT32(lane))
        result = builder.insert_element(result, read(index), _INT32(lane))
    return result


@_intrinsic
def lane_numbers(typing_context: object) -> Intrinsic:
    """Define the Numba intrinsic `lane_numbers()`, which returns the SIMD vector 0, 1, 2 and so on."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM constant for the SIMD vector 0, 1, …, `LANES` − 1."""
        return _VECTOR(list(range(LANES)))

    return _lanes(), codegen


@_intrinsic
def broadcast(typing_context: object, value: types.Type) -> Intrinsic:
    """Define the Numba intrinsic `broadcast(value)`, which puts a number in every lane of a SIMD vector."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM IR of `broadcast(value)`: a SIMD vector with the number `args[0]` in every lane."""
        return _as_vector(context, builder, args[0], signature.args[0], signature.return_type)

    return _lanes_for(value)(value), codegen


@_intrinsic
def zeros_like(typing_context: object, array: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that returns a SIMD vector of zeros, of the type that `array` holds."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM constant for a SIMD vector of zeros."""
        return context.get_value_type(signature.return_type)(None)

    return _lanes_for(array)(array), codegen


@_intrinsic
def where(typing_context: object, mask: types.Type, if_true: types.Type, if_false: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that chooses lane by lane, as `np.where` does, by a mask of −1s and 0s."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM IR that selects between two SIMD vectors; `args` is (mask, if_true, if_false)."""
        first = _as_vector(context, builder, args[1], signature.args[1], signature.return_type)
        second = _as_vector(context, builder, args[2], signature.args[2], signature.return_type)
        is_set = builder.icmp_signed("<", args[0], _VECTOR(None))
        return builder.select(is_set, first, second)

    return _lanes_for(if_true, if_false)(_lanes, if_true, if_false), codegen


@_intrinsic
def load(typing_context: object, array: types.Type, start: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that returns `array[start : start + LANES]` as a SIMD vector."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM IR that loads a SIMD vector from `array[start:]`; `args` is (array, start)."""
        address = _element_address(context, builder, signature.args[0], args[0], args[1])
        vector_type = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=4)

    return _lanes_for(array)(array, types.intp), codegen


@_intrinsic
def store(typing_context: object, array: types.Type, start: types.Type, lanes: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that writes the SIMD vector `lanes` to `array[start : start + LANES]`."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        """Emit the LLVM IR that stores a SIMD vector at `array[start:]`; `args` is (array, start, vector)."""
        address = _element_address(context, builder, signature.args[0], args[0], args[1])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return types.none(array, types.intp, _lanes_for(array)), codegen


@_intrinsic
def gather(typing_context: object, array: types.Type, indices: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that returns `array[indices]`, for a SIMD vector of indices ≥ 0."""

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM IR of `array[indices]`, with one load for each lane; `args` is (array, indices)."""

        def read(index: ir.Value) -> ir.Value:
            """Emit the LLVM IR that loads element `index`, an unsigned int32, of the array `args[0]`."""
            wide_index = builder.zext(index, _INT64)
            return builder.load(_element_address(context, builder, signature.args[0], args[0], wide_index))

        return _map_lanes(builder, args[1], read, context.get_value_type(signature.return_type))

    return _lanes_for(array)(array, _lanes), codegen


@_intrinsic
def permute(typing_context: object, lanes: types.Type, indices: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that returns `lanes[indices]`, a shuffle of one SIMD vector by another.

    With AVX2 it is one instruction. Every index must be from 0 to `LANES` − 1.
    """

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit the LLVM IR of the shuffle `vector[indices]`; `args` is (vector, indices)."""
        vector, indices = args
        if "+avx2" not in _CPU_FEATURES:
            return _map_lanes(builder, indices, partial(builder.extract_element, vector), vector.type)
        # LLVM does not always find the instruction unaided. It moves floats too, as their bits.
        function_type = ir.FunctionType(_VECTOR, [_VECTOR, _VECTOR])
        instruction = get_or_insert_function(builder.module, function_type, _PERMUTE_INSTRUCTIONS[LANES])
        bits = builder.call(instruction, [builder.bitcast(vector, _VECTOR), indices])
        return builder.bitcast(bits, vector.type)

    return lanes(lanes, _lanes), codegen


@_intrinsic
def fetch_and_increment(typing_context: object, counter: types.Type) -> Intrinsic:
    """Define the Numba intrinsic that returns `counter[0]` of an int64 array and adds 1 to it.

    It is atomic, so no two threads get the same number.
    """

    def codegen(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        """Emit LLVM IR that atomically adds 1 to element 0 of the array `args[0]`; give the old value."""
        address = _element_address(context, builder, signature.args[0], args[0], _INT32(0))
        return builder.atomic_rmw("add", address, _INT64(1), "monotonic")

    return types.int64(counter), codegen
