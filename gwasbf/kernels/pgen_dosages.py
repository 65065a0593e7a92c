"""The dosages that follow the calls in a .pgen record. The helpers return as those of `pgen` do."""

from typing import Any

import numpy as np
from llvmlite import ir

from gwasbf.core.arrays import Bytes, Floats, Ints
from gwasbf.core.genotypes import coding_values
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.intrinsics import INDEX, count_ones, inlined
from gwasbf.kernels.packed import unpack_row
from gwasbf.kernels.pgen import (
    BROKEN,
    DOSAGES,
    FLAGGED_DOSAGES,
    LISTED_DOSAGES,
    PHASED,
    Records,
    sample_list,
)

_COPIES = tuple(coding_values("additive").astype(np.float32))
_ONE_COPY, _NO_DOSAGE = 16384, 65535
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
# For each bit of each byte: how many before it are set, or −1 if it is not.
_PLACES = (_BITS.cumsum(axis=1) * _BITS - 1).astype(np.int32)
_SHORTS, _INTS, _FLOATS = (
    ir.VectorType(kind, 8) for kind in (ir.IntType(16), ir.IntType(32), ir.FloatType())
)


@helper
def _after_phases(data: Bytes, at: int, end: int, dosages: Floats) -> int:
    """A flag, then a bit for each heterozygote. If flagged, another for each that is set."""
    heterozygotes = phased = 0
    for i in range(len(dosages)):
        heterozygotes += dosages[i] == 1
    stop = at + 1 + heterozygotes // 8
    if stop > end:
        return BROKEN
    for bit in range(1, 1 + heterozygotes * (data[at] & 1)):
        phased += data[at + (bit >> 3)] >> (bit & 7) & 1
    return stop + (phased + 7) // 8


def _eight_calls(builder: Any, calls: Any, number: Any) -> Any:
    pairs = builder.bitcast(calls, _SHORTS.element.as_pointer())
    codes = builder.zext(llvm.load_item(builder, pairs, number), _INTS.element)
    codes = builder.lshr(llvm.as_vector(builder, codes), _INTS(list(range(0, 16, 2))))
    copies = _FLOATS([*map(float, _COPIES)] * 2)
    return llvm.permuted(builder, copies, builder.and_(codes, _INTS([3] * 8)))


def _eight_values(builder: Any, values: Any, places: Any) -> Any:
    stored = builder.load(builder.bitcast(values, _SHORTS.as_pointer()), align=1)
    copies = builder.sitofp(builder.zext(stored, _INTS), _FLOATS)
    copies = builder.fmul(copies, _FLOATS([1 / _ONE_COPY] * 8))
    return llvm.permuted(builder, copies, builder.and_(places, _INTS([7] * 8)))


@inlined("int64")
def _spread(
    builder: Any, flags: Any, values: Any, places: Any, calls: Any, dosages: Any, count: Any
) -> Any:
    """For `count` bytes of flags: the next values where one is set, and the calls elsewhere.

    It returns 0 unless a dosage is above 2.
    """
    used, above = (cgutils.alloca_once_value(builder, zero) for zero in (INDEX(0), _INTS(None)))
    with cgutils.for_range(builder, count) as loop:
        flag = builder.zext(llvm.load_item(builder, flags, loop.index), INDEX)
        own = llvm.load_vector(builder, places, builder.mul(flag, INDEX(8)))
        taken = builder.load(used)
        found = builder.select(
            builder.icmp_signed("<", own, _INTS(None)),
            _eight_calls(builder, calls, loop.index),
            _eight_values(builder, builder.gep(values, [taken]), own),
        )
        llvm.store_vector(builder, dosages, builder.mul(loop.index, INDEX(8)), found)
        is_above = builder.sext(builder.fcmp_ordered(">", found, _FLOATS([2.0] * 8)), _INTS)
        builder.store(builder.or_(builder.load(above), is_above), above)
        builder.store(builder.add(taken, builder.mul(builder.ctpop(flag), INDEX(2))), used)
    lanes = builder.icmp_signed("<", builder.load(above), _INTS(None))
    return builder.zext(builder.bitcast(lanes, ir.IntType(8)), INDEX)


@helper
def _flagged(
    data: Bytes, at: int, end: int, calls: Bytes, codes: Bytes, dosages: Floats
) -> tuple[int, bool]:
    """A bit for each sample, then a dosage for each that is set."""
    n, whole, count = len(dosages), len(dosages) // 8, 0
    flags, at = data[at : at + (n + 7) // 8], at + (n + 7) // 8
    if at > end:
        return BROKEN, False
    words = flags[: whole - whole % 8].copy().view(np.uint64)
    for i in range(len(words)):
        count += count_ones(words[i])
    for i in range(8 * len(words), whole):
        count += count_ones(flags[i])
    if at + 2 * count > end:
        return BROKEN, False
    above = _spread(flags, data[at:], _PLACES, calls, dosages, whole)
    unpack_row(calls[2 * whole :], _COPIES, codes, dosages[8 * whole :])
    at += 2 * count
    for i in range(8 * whole, n):
        if flags[whole] >> (i & 7) & 1:
            dosages[i], at = (data[at] + 256 * data[at + 1]) / _ONE_COPY, at + 2
    return at, above > 0 or _exceeds_two(dosages[8 * whole :])


@helper
def _stored_dosages(
    data: Bytes, at: int, end: int, kind: int, samples: Ints, dosages: Floats
) -> int:
    """Over the calls, for every sample or for those of a list."""
    count = len(dosages)
    if kind == LISTED_DOSAGES:
        at, count, _ = sample_list(data, at, end, False, len(samples), samples)
    if at == BROKEN or at + 2 * count > end:
        return BROKEN
    values, unit = data[at : at + 2 * count], np.float32(1 / _ONE_COPY)
    for i in range(count):
        value: Any = np.int32(values[2 * i]) | np.int32(values[2 * i + 1]) << 8
        if kind == LISTED_DOSAGES:
            dosages[samples[i]] = np.float32(value) * unit
        else:
            dosages[i] = dosages[i] if value == _NO_DOSAGE else np.float32(value) * unit
    return at + 2 * count


@helper
def _exceeds_two(dosages: Floats) -> bool:
    count = np.int32(0)
    for i in range(len(dosages)):
        count = np.int32(count + (dosages[i] > np.float32(2)))
    return bool(count)


@kernel
def decode_dosages(records: Records, wanted: Ints, calls: Bytes, out: Floats, stops: Ints) -> int:
    """The stored dosages, and elsewhere the calls. Returns a row with a dosage above 2, or −1."""
    samples, codes = np.empty(records.n_samples, np.int64), np.empty(4 * calls.shape[1], np.uint8)
    for row, number in enumerate(wanted):
        kind, at, end = records.types[number] & DOSAGES, stops[row], records.bounds[number + 1]
        is_phased = records.types[number] & PHASED
        if is_phased or kind != FLAGGED_DOSAGES:
            unpack_row(calls[row], _COPIES, codes, out[row])
        if kind and is_phased and at != BROKEN:
            at = stops[row] = _after_phases(records.data, at, end, out[row])
        if not kind or at == BROKEN:
            continue
        if kind == FLAGGED_DOSAGES:
            at, above = _flagged(records.data, at, end, calls[row], codes, out[row])
        else:
            at = _stored_dosages(records.data, at, end, kind, samples, out[row])
            above = _exceeds_two(out[row])
        stops[row] = at
        if at != BROKEN and at <= end and above:
            return row
    return -1
