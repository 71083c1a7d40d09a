"""A vector of floats for Numba functions.

Numba vectorises a loop only when it sees fit, and never keeps a tile of sums in registers. A
`Vector` is several registers wide and has ordinary arithmetic, in which a scalar stands for itself
in every lane. LLVM maps it to whatever the processor has. Offsets are in elements of a contiguous
array and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from leansvm.kernels.jit import VECTOR_BITS, compiled

_INT32 = ir.IntType(32)
# Callers leave out the first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

#: A multiple of the lanes of every vector, on every processor.
PADDING = 64
#: The bytes of a cache line.
LINE = 64


class Vector(types.Type):
    def __init__(self, dtype: types.Float, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BITS // dtype.bitwidth
        self.llvm = ir.VectorType(
            ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.count
        )
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(vector.llvm(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


def _lanewise(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let `function` take two operands, at least one a vector."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: next((each for each in (a, b) if isinstance(each, Vector)), None)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [_spread(context, builder, *pair, signature.return_type) for pair in pairs]


def _fusing(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _keeping(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""


def add_square(a: Any, b: Any) -> Any:
    """`a + b * b`."""


for _function, _emit in {
    operator.add: _fusing("fadd"),
    operator.sub: _fusing("fsub"),
    operator.mul: _fusing("fmul"),
    operator.truediv: _fusing("fdiv"),
    larger: _keeping(">"),
    smaller: _keeping("<"),
    add_square: lambda builder, a, b: _fusing("fadd")(builder, a, _fusing("fmul")(builder, b, b)),
}.items():
    _lanewise(_function, _emit)


def _address(context: Any, builder: Any, array: Any, values: Any, llvm: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), llvm.as_pointer())


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of this array's elements a vector holds."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """A vector of zeros in this array's precision."""
    vector = Vector(array.dtype)
    return vector(array), lambda *_: vector.llvm(None)


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """`array[offset]`, without the test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        llvm = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, array, values, llvm))

    return array.dtype(array, types.intp), emit


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` for scalars, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, values: builder.fma(*values)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, vector.llvm), align=4)

    return vector(array, types.intp), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch an element into the cache. The offset may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.

    return types.void(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, vector.llvm), align=4)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def accumulate(typing: Any, array: Any, offset: Any, vector: Any, factor: Any) -> Any:
    """Add `factor * vector` to a float64 array, in float64."""
    wide = Vector(types.float64, vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values, wide.llvm)
        term = values[2] if vector == wide else builder.fpext(values[2], wide.llvm)
        term = _fusing("fmul")(builder, term, _spread(context, builder, values[3], factor, wide))
        total = _fusing("fadd")(builder, builder.load(address, align=4), term)
        builder.store(total, address, align=4)

    return types.void(array, types.intp, vector, factor), emit


@intrinsic
def where_larger(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a > b`, and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    return a(a, b, then, otherwise), emit


@intrinsic
def exceeds(typing: Any, vector: Any, limit: Any) -> Any:
    """Whether any lane is above the limit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(
            ">", values[0], _spread(context, builder, values[1], limit, vector)
        )
        mask = ir.IntType(vector.count)
        return builder.icmp_unsigned("!=", builder.bitcast(above, mask), mask(0))

    return types.boolean(vector, limit), emit


@intrinsic
def peak(typing: Any, vector: Any, tags: Any) -> Any:
    """The first lane with the largest value, plus that lane's entry in `tags`, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best, count = values[0], vector.count
        while count > 1:
            count //= 2
            halves = [
                builder.shuffle_vector(best, best, ir.VectorType(_INT32, count)(list(half)))
                for half in (range(count), range(count, 2 * count))
            ]
            best = _keeping(">")(builder, *halves)
        best = builder.extract_element(best, _INT32(0))
        best = _spread(context, builder, best, vector.dtype, vector)
        hits = builder.bitcast(
            builder.fcmp_unordered("==", values[0], best), ir.IntType(vector.count)
        )
        lane = builder.zext(builder.cttz(hits, cgutils.true_bit), ir.IntType(64))
        tag = builder.fptosi(builder.extract_element(values[1], lane), ir.IntType(64))
        return builder.add(lane, tag)

    return types.int64(vector, tags), emit


@intrinsic
def exp2(typing: Any, vector: Any) -> Any:
    """2 to the power of each lane, for powers within +-100, to the precision of the type."""
    fraction_bits, degree = (23, 6) if vector.dtype.bitwidth == 32 else (52, 12)
    integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding this constant rounds to a whole number, and leaves that in the lowest bits.
        constant = vector.llvm(1.5 * 2**fraction_bits)
        whole = builder.fadd(values[0], constant)
        rest = builder.fsub(values[0], builder.fsub(whole, constant))
        terms = [vector.llvm(math.log(2) ** n / math.factorial(n)) for n in range(degree + 1)]
        series = terms.pop()
        for term in reversed(terms):
            series = _fusing("fadd")(builder, _fusing("fmul")(builder, series, rest), term)
        exponent = builder.shl(builder.bitcast(whole, integers), integers(fraction_bits))
        return builder.bitcast(
            builder.add(builder.bitcast(series, integers), exponent), vector.llvm
        )

    return vector(vector), emit


@compiled
def line_start(array: np.ndarray) -> int:
    """The place of an array's first element that starts a cache line."""
    return -np.int64(array.ctypes.data) % LINE // array.itemsize  # type: ignore[return-value]


@compiled
def aligned(size: int, like: np.ndarray) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no load straddles two."""
    spare = np.empty(size + LINE // like.itemsize, like.dtype)
    return spare[line_start(spare) :][:size]
