"""Signals between threads that run compiled code, by way of a float64 array.

They take a tenth of a microsecond, where waking a thread takes tens.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from leansvm.kernels.jit import FEATURES
from leansvm.kernels.simd import address, intrinsic

_BITS = ir.IntType(64)


@intrinsic
def post(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store a value. A thread that sees it by `glance` sees all that was stored before."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, array, values, _BITS)
        builder.store_atomic(builder.bitcast(values[2], _BITS), place, "release", 8)

    return types.void(array, types.intp, types.float64), emit


@intrinsic
def glance(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = address(context, builder, array, values, _BITS)
        return builder.bitcast(builder.load_atomic(place, "acquire", 8, typ=_BITS), ir.DoubleType())

    return types.float64(array, types.intp), emit


@intrinsic
def claim(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Raise an element to a positive value. Only the one thread that does raise it gets True."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, bits = (
            address(context, builder, array, values, _BITS),
            builder.bitcast(values[2], _BITS),
        )
        return builder.icmp_signed("<", builder.atomic_rmw("max", place, bits, "acq_rel"), bits)

    return types.boolean(array, types.intp, types.float64), emit


@intrinsic
def pause(typing: Any) -> Any:
    """Leave the core to its other thread for a moment."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if "sse2" in FEATURES:
            shape = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.sse2.pause"), []
            )

    return types.void(), emit
