"""SIMD operations on vectors of float32, for use inside compiled loops.

The compiler vectorises simple loops by itself, but it will not keep a tile of a matrix product in
registers. These few operations let a loop do so, and LLVM lowers them for any processor.

Arrays are indexed as if flat. One that is not C-contiguous, or has the wrong element type, raises
a TypingError at compile time. Bounds are checked only under NUMBA_BOUNDSCHECK=1, which raises an
IndexError for any lane outside the array.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from mi_dask.numeric import Array, compiled

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN

# Two registers of x86, so that six vectors keep its multipliers busy and still fit.
LANES = 32 if "+avx512f" in _FEATURES else 16
# Arrays are padded to this many columns, which suits either, so machines can share them.
PADDING = 32
# The largest norm that two int16 vectors can have, for their dot product to fit an int32.
SHORT_LENGTH = np.float32(32_000)

_EXTENSION, _INSTRUCTION = {
    32: ("+avx512bw", "x86.avx512.pmaddw.d.512"),
    16: ("+avx2", "x86.avx2.pmadd.wd"),
}[LANES]

_LINE = 64  # bytes
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_INTS = ir.VectorType(_INT32, LANES)
_BITS = ir.IntType(LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


_VECTOR = _VectorType()


def padded(columns: int) -> int:
    """Return `columns` rounded up to a multiple of PADDING."""
    return columns + -columns % PADDING


def pad_columns(values: Array) -> Array:
    """Return an aligned float32 copy, with its last axis zero-padded to a multiple of PADDING."""
    wide = aligned_zeros((*values.shape[:-1], padded(values.shape[-1])))
    wide[..., : values.shape[-1]] = values
    return wide


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Return float32 zeros that start on a cache line.

    A vector that straddles two lines takes twice as long to load.
    """
    size = math.prod(shape)
    buffer = np.zeros(size + _LINE // 4, np.float32)
    return buffer[-buffer.ctypes.data % _LINE // 4 :][:size].reshape(shape)


@compiled
def scratch(rows: int, width: int) -> Array:
    """Return `aligned_zeros((rows, width))` inside a compiled loop.

    Numba's own arrays are less strictly aligned.
    """
    buffer = np.zeros(rows * width + _LINE // 4, np.float32)
    skipped = -np.int64(buffer.ctypes.data) % _LINE // 4
    return buffer[skipped : skipped + rows * width].reshape(rows, width)


def _operation(result: Any, *arguments: Any, accessed: int = 0) -> Callable[..., Any]:
    """Return a decorator that makes a numba intrinsic of a function that emits LLVM code.

    Only the first argument can be an array: the function gets the address of its data, and then a
    flat index. `accessed` is the number of elements that it reads or writes from that index on.
    """
    dtype = getattr(arguments[0], "dtype", None)

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if dtype is None:
                return emit(builder, *values)
            array = context.make_array(signature.args[0])(context, builder, values[0])
            for offset in (0, accessed - 1) if accessed and context.enable_boundscheck else ():
                index = builder.add(values[1], cgutils.intp_t(offset))
                cgutils.do_boundscheck(context, builder, index, array.nitems)
            return emit(builder, array.data, *values[1:])

        def typed(given: Any) -> Any:
            is_contiguous = isinstance(given, types.Array) and given.layout == "C"
            if dtype and not (is_contiguous and given.dtype == dtype):
                raise TypingError(f"{emit.__name__} needs C-contiguous {dtype}, not {given}")
            return result(given if dtype else arguments[0], *arguments[1:]), generate

        # Numba reads the number of arguments from the signature.
        by_count = lambda _, a: typed(a), lambda _, a, b: typed(a), lambda _, a, b, c: typed(a)
        return intrinsic(by_count[len(arguments) - 1])

    return declare


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, **options)


def _address(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


def _repeat(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, kind(ir.Undefined), _INTS(None))


@_operation(_VECTOR, types.float32[::1], types.intp, accessed=LANES)
def load(builder: Any, data: Any, index: Any) -> Any:
    """Return the LANES values of a float32 array from a flat index on."""
    return builder.load(_address(builder, data, index), align=4)


@_operation(types.void, types.float32[::1], types.intp, _VECTOR, accessed=LANES)
def store(builder: Any, data: Any, index: Any, vector: Any) -> None:
    """Write the vector to a float32 array from a flat index on."""
    builder.store(vector, _address(builder, data, index), align=4)


@_operation(types.float32, types.float32[::1], types.intp, accessed=1)
def element(builder: Any, data: Any, index: Any) -> Any:
    """Return the value at a flat index, without numba's test for a negative index."""
    return builder.load(builder.gep(data, [index]))


@_operation(types.void, types.float32[::1], types.intp)
def prefetch(builder: Any, data: Any, index: Any) -> None:
    """Ask for the cache line at a flat index, which may safely lie outside the array."""
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


@_operation(_VECTOR, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """Return a vector with the value in every lane."""
    return _repeat(builder, value, _FLOATS)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, fused where the processor can."""
    return _call(builder, f"fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@_operation(_VECTOR, _VECTOR)
def magnitude(builder: Any, vector: Any) -> Any:
    """Return the absolute value of each lane."""
    return _call(builder, f"fabs.v{LANES}f32", _FLOATS, vector)


@_operation(_VECTOR, _VECTOR, types.int32)
def first(builder: Any, vector: Any, count: Any) -> Any:
    """Keep the first `count` lanes, and zero the others."""
    kept = builder.icmp_signed("<", _INTS(list(range(LANES))), _repeat(builder, count, _INTS))
    return builder.select(kept, vector, _FLOATS(None))


@_operation(_VECTOR, _VECTOR, _VECTOR)
def least(builder: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def zero_above(builder: Any, vector: Any, limit: Any) -> Any:
    """Zero the lanes that exceed those of `limit`."""
    return builder.select(builder.fcmp_ordered(">", vector, limit), _FLOATS(None), vector)


@_operation(types.float32, _VECTOR)
def largest(builder: Any, vector: Any) -> Any:
    """Return the maximum over the lanes."""
    name = f"vector.reduce.fmax.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), vector, fastmath=("nnan", "nsz"))


@_operation(types.float32, _VECTOR)
def total(builder: Any, vector: Any) -> Any:
    """Return the sum over the lanes."""
    name = f"vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), ir.FloatType()(0), vector, fastmath=("reassoc",))


@_operation(types.int64, _VECTOR, _VECTOR)
def at_least(builder: Any, a: Any, b: Any) -> Any:
    """Return a bit mask of the lanes in which ``a >= b``."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), _BITS), ir.IntType(64))


@_operation(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""
    return builder.cttz(bits, cgutils.false_bit)


@_operation(types.int64, types.int64)
def bit_count(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.void, types.int16[::1], types.intp, _VECTOR, accessed=LANES)
def store_shorts(builder: Any, data: Any, index: Any, vector: Any) -> None:
    """Round the vector, and write it to an int16 array from a flat index on."""
    rounded = _call(builder, f"rint.v{LANES}f32", _FLOATS, vector)
    shorts = builder.trunc(builder.fptosi(rounded, _INTS), ir.VectorType(_INT16, LANES))
    builder.store(shorts, builder.bitcast(builder.gep(data, [index]), shorts.type.as_pointer()), 2)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def multiply_add_shorts(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Add the products of pairs of int16 to int32 sums, as x86's pmaddwd does.

    A lane of `a` or `b` holds the bits of two int16, and a lane of `sums` those of an int32. On x86
    this does twice the work of `multiply_add` in the same time.
    """
    a, b, sums = (builder.bitcast(vector, _INTS) for vector in (a, b, sums))
    if _EXTENSION in _FEATURES:
        shorts, half = ir.VectorType(_INT16, LANES), ir.VectorType(_INT32, LANES // 2)
        registers = []
        for start in (0, LANES // 2):
            lanes = half(list(range(start, start + LANES // 2)))
            own = (builder.bitcast(builder.shuffle_vector(v, v, lanes), shorts) for v in (a, b))
            registers.append(_call(builder, _INSTRUCTION, half, *own))
        products = builder.shuffle_vector(*registers, _INTS(list(range(LANES))))
    else:
        bits = _INTS([16] * LANES)
        lows = (builder.ashr(builder.shl(vector, bits), bits) for vector in (a, b))
        highs = (builder.ashr(vector, bits) for vector in (a, b))
        products = builder.add(builder.mul(*lows), builder.mul(*highs))
    return builder.bitcast(builder.add(sums, products), _FLOATS)


@_operation(_VECTOR, _VECTOR)
def as_floats(builder: Any, sums: Any) -> Any:
    """Convert the int32 sums of `multiply_add_shorts` to float32."""
    return builder.sitofp(builder.bitcast(sums, _INTS), _FLOATS)


def _arithmetic(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _operation(_VECTOR, _VECTOR, _VECTOR)(
        lambda builder, a, b: getattr(builder, instruction)(a, b)
    )
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
