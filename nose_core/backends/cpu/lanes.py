"""A Numba type for a vector of 32-bit integers: sixteen with AVX-512, and otherwise eight.

Numba widens all arithmetic to 64 bits, which leaves its own vectorised pixel loops several times slower.
Lanes take `+ - * & | ^ << >>`, `min`, `max`, and `<` and `>=`, which give −1 for true; a plain integer on
either side stands for a copy in each lane. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8
_PERMUTE = {8: "llvm.x86.avx2.permd", 16: "llvm.x86.avx512.permvar.si.512"}[LANES]
Lanes = Any  # for annotations

_intrinsic: Any = intrinsic  # whose first parameter, `typing`, callers leave out
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_INT, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.int32), _INT(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _define(function: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return _lanes if _lanes in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(
            builder,
            *(_as_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True)),
        )

    type_callable(function)(lambda context: result_type)
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Integer), (types.Integer, _LanesType)):
        lower_builtin(function, *kinds)(lower)


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(operator.lt, lambda builder, a, b: builder.sext(builder.icmp_signed("<", a, b), _VECTOR))
_define(operator.ge, lambda builder, a, b: builder.sext(builder.icmp_signed(">=", a, b), _VECTOR))
_define(min, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), b, a))


def _address(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, array).data, [index])


def _each_lane(builder: Any, indices: Any, read: Callable[[Any], Any]) -> Any:
    result = _VECTOR(None)
    for lane in map(_INT, range(LANES)):
        result = builder.insert_element(result, read(builder.extract_element(indices, lane)), lane)
    return result


@_intrinsic
def counting(typing: Any) -> Any:
    """0, 1, 2 and so on."""
    return _lanes(), lambda *_: _VECTOR(list(range(LANES)))


@_intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, *values)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _lanes(array, types.intp), build


@_intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, *values[:2])
        builder.store(values[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.none(array, types.intp, _lanes), build


@_intrinsic
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """`array[indices]`, none of which is negative."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def read(index: Any) -> Any:
            return builder.load(
                _address(context, builder, signature, values[0], builder.zext(index, ir.IntType(64)))
            )

        return _each_lane(builder, values[1], read)

    return _lanes(array, _lanes), build


@_intrinsic
def permute(typing: Any, lanes: Any, indices: Any) -> Any:
    """`lanes[indices]`, all in range, which is one instruction where a gather is a read for each lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if "+avx2" in _FEATURES:  # LLVM does not always find it unaided
            kind = ir.FunctionType(_VECTOR, [_VECTOR, _VECTOR])
            return builder.call(get_or_insert_function(builder.module, kind, _PERMUTE), values)
        return _each_lane(builder, values[1], lambda index: builder.extract_element(values[0], index))

    return _lanes(_lanes, _lanes), build


@_intrinsic
def take(typing: Any, counter: Any) -> Any:
    """The number in an int64 array, which then grows by one. No two threads get the same."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values[0], _INT(0))
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), build
