"""Bit counts and vector arithmetic in portable LLVM, which lowers them for the processor.

A function that takes a `builder` runs while a kernel compiles, and emits its instructions. An
offset counts elements, and a vector may be wider than a register: LLVM then splits it.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from gwasbf.core.arrays import Floats
from gwasbf.kernels.compiling import cgutils, intrinsic, numba, processor_features

HAS_AVX512 = "+avx512f" in processor_features()
CACHE_LINE = 64  # bytes
LANES = 8  # doubles in a vector
PANEL = 16  # matrix columns that are stored side by side
# Those that are summed at once. AVX2 has too few registers for a whole panel, and one sum that
# spills to the stack more than halves the speed.
SPAN = PANEL if HAS_AVX512 else LANES
# The layouts for a panel whose last columns are unused: their numbers of columns.
WIDTHS = (LANES, PANEL) if HAS_AVX512 else (LANES, 12, PANEL)
INDEX = ir.IntType(64)
_AHEAD = 24  # listed samples whose rows are fetched early


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> Floats:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % CACHE_LINE)


def inlined(result: str | Callable[[], Any] = "void") -> Callable[[Callable[..., Any]], Any]:
    """Lets kernels call `build(builder, *arguments)`, without the builder.

    An array arrives as the address of its first element, and an integer with 64 bits.
    `result` is the name of one of numba's types, or makes a type.
    """

    def decorate(build: Callable[..., Any]) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            for i, kind in enumerate(signature.args[0]):
                if isinstance(kind, numba.types.Array):
                    values[i] = context.make_array(kind)(context, builder, values[i]).data
            value = build(builder, *values)
            return context.get_dummy_value() if result == "void" else value

        def typed(typing: Any, *given: Any) -> Any:
            types = numba.types
            returned = getattr(types, result) if isinstance(result, str) else result()
            kinds = [types.int64 if isinstance(kind, types.Integer) else kind for kind in given]
            return returned(types.StarArgTuple.from_types(kinds)), emit

        return intrinsic(typed)

    return decorate


@inlined("int64")
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@inlined("int64")
def lowest_one(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return builder.cttz(word, cgutils.false_bit)


@inlined("int64")
def leading_zeros(builder: Any, word: Any) -> Any:
    return builder.ctlz(word, cgutils.false_bit)


@inlined()
def store_word(builder: Any, address: Any, word: Any) -> None:
    """Write eight bytes at any address."""
    builder.store(word, builder.inttoptr(address, INDEX.as_pointer()), align=1)


def load_item(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(builder.gep(data, [offset]))


def emit_prefetch(builder: Any, start: Any, offset: Any) -> None:
    """A hint to bring data into the second-level cache. Any address is safe."""
    pointer, flag = builder.bitcast(builder.gep(start, [offset]), cgutils.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, flag(0), flag(2), flag(1)])


def listed_row(builder: Any, panel: Any, samples: Any, at: Any, last: Any) -> Any:
    """The address of the row of samples[at]. A later one's, up to the `last`, is fetched early."""

    def row_of(place: Any) -> Any:
        return builder.gep(panel, [builder.mul(load_item(builder, samples, place), INDEX(PANEL))])

    ahead = builder.add(at, INDEX(_AHEAD))
    coming = row_of(builder.select(builder.icmp_signed("<", ahead, last), ahead, last))
    for line in range(0, PANEL, LANES):
        emit_prefetch(builder, coming, INDEX(line))
    return row_of(at)


def item_bytes(data: Any) -> int:
    return 4 if data.type.pointee in (ir.FloatType(), ir.IntType(32)) else 8


def vector_at(builder: Any, data: Any, offset: Any, count: int) -> Any:
    pointer = ir.VectorType(data.type.pointee, count).as_pointer()
    return builder.bitcast(builder.gep(data, [offset]), pointer)


def load_vector(builder: Any, data: Any, offset: Any, count: int = LANES) -> Any:
    return builder.load(vector_at(builder, data, offset, count), align=item_bytes(data))


def store_vector(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    pointer = vector_at(builder, data, offset, vector.type.count)
    builder.store(vector, pointer, align=item_bytes(data))


def as_vector(builder: Any, value: Any, count: int = LANES) -> Any:
    """A number is repeated in every lane, and a vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(value.type, count)(None), value, INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), count)(None))


def call_llvm(name: str, builder: Any, *vectors: Any) -> Any:
    """One of LLVM's own functions of floats, such as `fabs`, in every lane."""
    kind = vectors[0].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def permuted(builder: Any, floats: Any, places: Any) -> Any:
    """floats[places], of eight each. LLVM has no portable form that becomes one instruction."""
    if "+avx2" in processor_features():
        signature = ir.FunctionType(floats.type, [floats.type, places.type])
        permute = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.permps")
        return builder.call(permute, [floats, places])
    found = floats.type(None)
    for lane in map(INDEX, range(floats.type.count)):
        value = builder.extract_element(floats, builder.extract_element(places, lane))
        found = builder.insert_element(found, value, lane)
    return found


def add_product(builder: Any, total: Any, factor: Any, vector: Any) -> None:
    """total += factor × vector, where `total` is a variable that LLVM keeps in registers."""
    factors = as_vector(builder, factor, vector.type.count)
    builder.store(call_llvm("fmuladd", builder, factors, vector, builder.load(total)), total)


def each_width(builder: Any, used: Any, widths: tuple[int, ...] = WIDTHS) -> Iterator[int]:
    """A branch for each width. The narrowest that holds the `used` columns is taken."""
    for narrower, width in zip((0, *widths), (*widths[:-1], 2**62), strict=False):
        above = builder.icmp_signed(">", used, INDEX(narrower))
        with builder.if_then(builder.and_(above, builder.icmp_signed("<=", used, INDEX(width)))):
            yield min(width, PANEL)


def panel_sums(
    builder: Any, data: Any, offsets: list[Any], count: Any, width: int, span: int = SPAN
) -> Iterator[tuple[Callable[[Any], list[Any]], Any, list[list[Any]]]]:
    """Loops of `count` steps that add to the panel at each offset, held in registers meanwhile.

    There is a loop for each span of columns. For its body this yields what loads that span from a
    row's address, the step's number, and for each panel the variables that `add_product` takes.
    """
    span = span if width == PANEL else width
    lanes = math.gcd(span, LANES)
    for first in range(0, width, span):
        columns = [INDEX(column) for column in range(first, first + span, lanes)]

        def load(row: Any, columns: list[Any] = columns) -> list[Any]:
            return [load_vector(builder, row, column, lanes) for column in columns]

        rows = [builder.gep(data, [offset]) for offset in offsets]
        totals = [[cgutils.alloca_once_value(builder, each) for each in load(row)] for row in rows]
        with cgutils.for_range(builder, count) as loop:
            yield load, loop.index, totals
        for row, variables in zip(rows, totals, strict=True):
            for column, total in zip(columns, variables, strict=True):
                store_vector(builder, row, column, builder.load(total))
