"""A vector of numbers for Numba functions.

Numba vectorises a loop only when it sees fit, and never keeps a tile of sums in registers. A
`Vector` is several registers wide and has ordinary arithmetic, in which a scalar stands for itself
in every lane. LLVM maps it to whatever the processor has. Offsets are in elements of a contiguous
array and are not checked.

An int32 stands for a *pair* of int16. The product of two pairs is their dot product, which many
processors compute at two or three times the rate of float32.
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

from leansvm.kernels.jit import FEATURES, VECTOR_BITS, compiled

_INT32 = ir.IntType(32)
# Callers leave out the first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

#: A multiple of the lanes of every vector, on every processor.
PADDING = 64
#: The bytes of a cache line.
LINE = 64
# The instruction that multiplies pairs, and its lanes. LLVM fuses it with a sum where it can.
_PAIR_PRODUCT = (
    ("llvm.x86.avx512.pmaddw.d.512", 16)
    if "avx512bw" in FEATURES
    else ("llvm.x86.avx2.pmadd.wd", 8)
    if "avx2" in FEATURES
    else None
)
#: Whether pairs are worth using. They work everywhere.
PAIRS_ARE_QUICK = _PAIR_PRODUCT is not None


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BITS // dtype.bitwidth
        kinds = {types.int32: _INT32, types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        self.llvm = ir.VectorType(kinds[dtype], self.count)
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


def _picked(builder: Any, first: Any, second: Any, places: range) -> Any:
    """Some lanes of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(places))(list(places)))


def _summing(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: (
        getattr(builder, name)(a, b)
        if a.type.element == _INT32
        else _fusing(f"f{name}")(builder, a, b)
    )


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    if a.type.element != _INT32:
        return _fusing("fmul")(builder, a, b)
    count = a.type.count
    halves = ir.VectorType(ir.IntType(16), 2 * count)
    if _PAIR_PRODUCT is None:
        wide = ir.VectorType(_INT32, 2 * count)
        terms = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in (a, b)))
        return builder.add(
            *(_picked(builder, terms, terms, range(k, 2 * count, 2)) for k in (0, 1))
        )
    name, size = _PAIR_PRODUCT
    if count == size:
        shape = ir.FunctionType(a.type, [halves, halves])
        product = cgutils.get_or_insert_function(builder.module, shape, name)
        return builder.call(product, [builder.bitcast(each, halves) for each in (a, b)])
    first, second = (
        _multiply(builder, _picked(builder, a, a, half), _picked(builder, b, b, half))
        for half in (range(count // 2), range(count // 2, count))
    )
    return _picked(builder, first, second, range(count))


def _keeping(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""


def add_square(a: Any, b: Any) -> Any:
    """`a + b * b`."""


for _function, _emit in {
    operator.add: _summing("add"),
    operator.sub: _summing("sub"),
    operator.mul: _multiply,
    operator.truediv: _fusing("fdiv"),
    larger: _keeping(">"),
    smaller: _keeping("<"),
    add_square: lambda builder, a, b: _summing("add")(builder, a, _multiply(builder, b, b)),
}.items():
    _lanewise(_function, _emit)


def address(context: Any, builder: Any, array: Any, values: Any, llvm: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), llvm.as_pointer())


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of this array's elements a vector holds."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def item_bytes(typing: Any, array: Any) -> Any:
    """`array.itemsize`, but as a constant."""
    size = array.dtype.bitwidth // 8
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, size)


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """A vector of zeros in this array's precision."""
    vector = Vector(array.dtype)
    return vector(array), lambda *_: vector.llvm(None)


@intrinsic
def real(typing: Any, vector: Any) -> Any:
    """The same numbers as floats."""
    result = Vector(types.float32) if vector.dtype == types.int32 else vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[0] if result == vector else builder.sitofp(values[0], result.llvm)

    return result(vector), emit


@intrinsic
def depth(typing: Any, array: Any) -> Any:
    """How many *cells* an element of this array has: two for a pair, and else one."""
    count = 1 + (array.dtype == types.int32)
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def put(typing: Any, array: Any, cell: Any, value: Any) -> Any:
    """Store a number in a cell of the array. For a pair it has to be whole."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if array.dtype == types.int32:
            # Adding this constant leaves a whole number in the lowest bits.
            whole = builder.fadd(values[2], ir.DoubleType()(1.5 * 2**52))
            number = builder.trunc(builder.bitcast(whole, ir.IntType(64)), ir.IntType(16))
        else:
            number = context.cast(builder, values[2], types.float64, array.dtype)
        data = context.make_array(array)(context, builder, values[0]).data
        cells = builder.bitcast(data, number.type.as_pointer())
        builder.store(number, builder.gep(cells, [values[1]]))

    return types.void(array, types.intp, types.float64), emit


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """`array[offset]`, without the test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        llvm = context.get_data_type(array.dtype)
        return builder.load(address(context, builder, array, values, llvm))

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
        return builder.load(address(context, builder, array, values, vector.llvm), align=4)

    return vector(array, types.intp), emit


@intrinsic
def load_whole(typing: Any, array: Any, offset: Any) -> Any:
    """Load unsigned integers as a vector of float32."""
    vector = Vector(types.float32)
    stored = ir.VectorType(ir.IntType(array.dtype.bitwidth), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.load(address(context, builder, array, values, stored), align=1)
        return builder.uitofp(whole, vector.llvm)

    return vector(array, types.intp), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch an element into the cache. The offset may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, array, values, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [place.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [place, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.

    return types.void(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address(context, builder, array, values, vector.llvm), align=4)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def accumulate(typing: Any, array: Any, offset: Any, vector: Any, factor: Any) -> Any:
    """Add `factor * vector` to a float64 array, in float64."""
    wide = Vector(types.float64, vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, array, values, wide.llvm)
        term = values[2] if vector == wide else builder.fpext(values[2], wide.llvm)
        term = _fusing("fmul")(builder, term, _spread(context, builder, values[3], factor, wide))
        total = _fusing("fadd")(builder, builder.load(place, align=4), term)
        builder.store(total, place, align=4)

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


def _highest(builder: Any, vector: Any) -> Any:
    while count := vector.type.count // 2:
        halves = [_picked(builder, vector, vector, range(k, k + count)) for k in (0, count)]
        vector = _keeping(">")(builder, *halves)
    return builder.extract_element(vector, _INT32(0))


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """The largest of the lanes, in float64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, _highest(builder, values[0]), vector.dtype, types.float64)

    return types.float64(vector), emit


@intrinsic
def peak(typing: Any, vector: Any, tags: Any) -> Any:
    """The first lane with the largest value, plus that lane's entry in `tags`, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best = _spread(context, builder, _highest(builder, values[0]), vector.dtype, vector)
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
