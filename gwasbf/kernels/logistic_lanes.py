"""A vector of doubles for compiled code, and unchecked access to memory.

These are LLVM's portable vectors, which it lowers for whatever processor it finds. Left to find
the vectors itself, LLVM guards each short loop against overlap, and takes twice as long.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import ir

from gwasbf.kernels.compiling import extending, intrinsic, numba, processor_features
from gwasbf.kernels.intrinsics import (
    HAS_AVX512,
    as_vector,
    call_llvm,
    emit_prefetch,
    inlined,
    load_vector,
    store_vector,
)

LANES = 8 if HAS_AVX512 else 4 if "+avx" in processor_features() else 2

Address = Any  # of a double
Vector = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_HALF_WORDS, _WORDS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))


@cache
def _vector_type() -> Any:
    kind = type("Lanes", (numba.types.Type,), {"__module__": __name__})
    extending.register_model(kind)(partial(extending.models.PrimitiveModel, be_type=_DOUBLES))
    return kind("LogisticLanes")


def _address_type() -> Any:
    return numba.types.CPointer(numba.float64)


def _lane_wise(build: Callable[..., Any], result: Any = _vector_type) -> Any:
    """An operation on vectors, in which a float stands for a vector full of it."""

    @inlined(result)
    def operation(builder: Any, *values: Any) -> Any:
        return build(builder, *(as_vector(builder, value, LANES) for value in values))

    return operation


def _fold(combine: Callable[..., Any]) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        for halving in range(1, LANES.bit_length()):
            partners = _HALF_WORDS([lane ^ (LANES >> halving) for lane in range(LANES)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _lane_wise(build, "float64")


def _power_of_two(builder: Any, exponent: Any) -> Any:
    whole = builder.sext(builder.fptosi(exponent, _HALF_WORDS), _WORDS)
    biased = builder.add(whole, _WORDS([1023] * LANES))
    return builder.bitcast(builder.shl(biased, _WORDS([52] * LANES)), _DOUBLES)


def _has_nan(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered("uno", vector, vector), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _if_known(builder: Any, value: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("ord", value, value), then, otherwise)


load = inlined(_vector_type)(partial(load_vector, count=LANES))  # (start, offset)
store = inlined()(store_vector)  # (start, offset, vector)
broadcast = _lane_wise(lambda builder, value: value)
fused = _lane_wise(partial(call_llvm, "fmuladd"))  # a × b + c
magnitude = _lane_wise(partial(call_llvm, "fabs"))
nearest_whole = _lane_wise(partial(call_llvm, "rint"))
power_of_two = _lane_wise(_power_of_two)  # of whole numbers from -1022 to 1023
if_less = _lane_wise(_if_less)
if_known = _lane_wise(_if_known)  # that is, not NaN
has_nan = _lane_wise(_has_nan, "boolean")
sum_of = _fold(ir.IRBuilder.fadd)
product_of = _fold(ir.IRBuilder.fmul)
least_of = _fold(lambda builder, a, b: _if_less(builder, a, b, a, b))
greatest_of = _fold(lambda builder, a, b: _if_less(builder, a, b, b, a))
plus = _lane_wise(ir.IRBuilder.fadd)
minus = _lane_wise(ir.IRBuilder.fsub)
times = _lane_wise(ir.IRBuilder.fmul)
over = _lane_wise(ir.IRBuilder.fdiv)


@intrinsic
def address(typing: Any, array: Any, offset: Any) -> Any:
    """Of an element of a C-contiguous array, counted flat. The caller keeps the array alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.gep(data, [arguments[1]])

    fits = array.layout == "C" and array.dtype == numba.float64
    return (_address_type()(array, numba.intp), emit) if fits else None


@inlined(_address_type)
def shifted(builder: Any, start: Any, offset: Any) -> Any:
    return builder.gep(start, [offset])


prefetch = inlined()(emit_prefetch)
