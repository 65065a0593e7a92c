"""Biallelic .pgen records to packed calls or dosages, after the format's specification.

pgenlib spreads every record over a byte for each sample. A rare variant's record lists only its
carriers, and is decoded here at about that cost. Each helper returns where it stopped reading, or
BROKEN if the record is too short or names a sample that does not exist.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from gwasbf.core.arrays import Bytes, Floats, Ints
from gwasbf.core.genotypes import NO_CALL, NO_COPY, ONE_COPY, TWO_COPIES, coding_values
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.intrinsics import INDEX, count_ones, inlined
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.packed import LOW_BITS, unpack_row

# A record's type. Its low three bits say how the calls are stored.
STORAGE, PLAIN, TWO_KINDS, LIKE_EARLIER, UNLIKE_EARLIER = 7, 0, 1, 2, 3
MULTIALLELIC, PHASED = 0x08, 0x10
DOSAGES, LISTED_DOSAGES, ALL_DOSAGES, FLAGGED_DOSAGES, PHASED_DOSAGES = 0x60, 0x20, 0x40, 0x60, 0x80
BROKEN = -1
SPARE_BYTES = 16  # after the last record, which may be read but are not used

_CODES = NO_COPY | ONE_COPY << 2 | TWO_COPIES << 4 | NO_CALL << 6  # ours, by the file's
_COPIES = tuple(coding_values("additive").astype(np.float32))
_MOSTLY_REFERENCE, _ALL_REFERENCE, _MOSTLY_ALT = 4, 5, 6
_MOSTLY_HOMOZYGOUS = (_MOSTLY_REFERENCE, _MOSTLY_ALT)
_GROUP = 64  # listed samples that share one full sample number
_CROWDED = 48  # samples for each that is listed: with fewer, nearly every step takes one byte
_ONE_COPY, _NO_DOSAGE = 16384, 65535
_LANES = [1 << lane for lane in range(8)]
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_BITS_BELOW = (_BITS.cumsum(axis=1) - _BITS).astype(np.int32)  # of each byte, those that are set


class Records(NamedTuple):
    data: Bytes
    bounds: Ints  # of each record in `data`, and the end of the last
    types: Bytes
    bases: Ints  # the record whose calls each one's are told from, or its own number
    n_samples: int


@helper
def _code(stored: Any) -> int:
    """From its low two bits. To index a tuple would be a branch, and often mispredicted."""
    return _CODES >> 2 * (np.int64(stored) & 3) & 3  # type: ignore[return-value]


@helper
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while 0 <= at < end and shift < 35:
        value |= (np.int64(data[at]) & 127) << shift  # type: ignore[assignment]
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at
    return 0, BROKEN


@helper
def _sample_list(
    data: Bytes, at: int, end: int, has_codes: bool, samples: Ints
) -> tuple[int, int, int]:
    """Fill `samples`, which has room for all. Also returns their number and their codes' place."""
    count, firsts = _varint(data, at, end)
    if not count:
        return firsts, 0, 0
    n, groups = len(samples), -(-count // _GROUP)
    width = 1 + (n >= 1 << 8) + (n >= 1 << 16) + (n >= 1 << 24)
    codes = firsts + groups * (width + 1) - 1
    at = codes + has_codes * ((count + 3) // 4)
    if count > n or at > end:
        return BROKEN, 0, 0
    is_crowded = _CROWDED * count > n
    for group in range(groups):
        sample: Any = 0
        for byte in range(width):
            sample += np.int64(data[firsts + group * width + byte]) << 8 * byte
        samples[group * _GROUP] = sample
        for i in range(group * _GROUP + 1, min(group * _GROUP + _GROUP, count)):
            if at >= end:
                return BROKEN, 0, 0
            if is_crowded and data[np.uint64(at)] < 128:
                sample, at = sample + np.int64(data[np.uint64(at)]), at + 1
                samples[np.uint64(i)] = sample
                continue
            # Elsewhere steps of one byte and of two are mixed at random, so they share a branch.
            low, high = np.int64(data[np.uint64(at)]), np.int64(data[np.uint64(at + 1)])
            step: Any = low & 127 | (high & -(low >> 7)) << 7
            if step < 1 << 14:
                at += 1 + (low >> 7)  # type: ignore[assignment]
            else:
                step, at = _varint(data, at, end)
                if at == BROKEN:
                    return BROKEN, 0, 0
            sample += step
            samples[np.uint64(i)] = sample
        if at > end or sample >= n:
            return BROKEN, 0, 0
    return at, count, codes


@helper
def _patch(data: Bytes, at: int, end: int, samples: Ints, calls: Bytes) -> int:
    at, count, codes = _sample_list(data, at, end, True, samples)
    for i in range(count):
        code = _code(data[np.uint64(codes + (i >> 2))] >> 2 * (i & 3))
        byte, shift = np.uint64(samples[i] >> 2), 2 * (samples[i] & 3)
        calls[byte] = calls[byte] & ~(3 << shift) | code << shift
    return at


@helper
def _two_kinds(data: Bytes, at: int, end: int, n: int, calls: Bytes) -> int:
    """A byte that names the two commonest codes, and a bit for each sample."""
    stop = at + 1 + (n + 7) // 8
    if stop > end or (data[at] >> 2) + (data[at] & 3) > 3:
        return BROKEN
    low, high = _code(data[at] >> 2), _code((data[at] >> 2) + (data[at] & 3))
    bits, eights = data[at + 1 : stop], calls.view(np.uint16)
    for i in range(len(bits)):
        spread = (np.uint32(bits[i]) | np.uint32(bits[i]) << 4) & 0x0F0F
        spread = (spread | spread << 2) & 0x3333
        eights[i] = low * 0x5555 ^ ((spread | spread << 1) & 0x5555) * (low ^ high)
    return stop


@helper
def _own_calls(records: Records, number: int, samples: Ints, calls: Bytes) -> int:
    data, n, storage = records.data, records.n_samples, records.types[number] & STORAGE
    at, end = records.bounds[number], records.bounds[number + 1]
    if storage == PLAIN:
        stop = at + (n + 3) // 4
        if stop > end:
            return BROKEN
        stored = data[at:stop]
        for i in range(len(stored)):
            calls[i] = ~(stored[i] ^ stored[i] >> 1 & 0x55)
        return stop
    if storage == TWO_KINDS:
        at = _two_kinds(data, at, end, n, calls)
    elif storage > UNLIKE_EARLIER:
        calls[:] = 0x55 * (NO_COPY if storage == _ALL_REFERENCE else _code(storage))
        if storage == _ALL_REFERENCE:
            return at
    else:
        return BROKEN
    return _patch(data, at, end, samples, calls)


@helper
def _calls(records: Records, number: int, base: Bytes, samples: Ints, calls: Bytes) -> int:
    if records.bases[number] == number:
        return _own_calls(records, number, samples, calls)
    words, earlier = calls.view(np.uint64), base.view(np.uint64)
    for w in range(len(words)):
        words[w] = earlier[w]
    at = _patch(records.data, records.bounds[number], records.bounds[number + 1], samples, calls)
    if records.types[number] & STORAGE == UNLIKE_EARLIER:
        for w in range(len(words)):
            words[w] ^= (~(words[w] ^ words[w] >> np.uint64(1)) & LOW_BITS) * np.uint64(3)
    return at


@kernel
def decode_calls(records: Records, wanted: Ints, out: Bytes, stops: Ints) -> None:
    """`stops` gets where each record's calls end."""
    samples, base, held = (
        np.empty(records.n_samples, np.int64),
        np.zeros(out.shape[1], np.uint8),
        -1,
    )
    for row, number in enumerate(wanted):
        if records.bases[number] != number and records.bases[number] != held:
            held = records.bases[number]
            if _own_calls(records, held, samples, base) == BROKEN:
                stops[row:] = BROKEN
                return
        stops[row] = _calls(records, number, base, samples, out[row])


@kernel
def _list_lengths(records: Records, wanted: Ints, lengths: Ints) -> None:
    """Of the records that list what is not one homozygote. Any other keeps its length."""
    for row, number in enumerate(wanted):
        storage, at = records.types[number] & STORAGE, records.bounds[number]
        if storage == _ALL_REFERENCE:
            lengths[row] = 0
        elif storage in _MOSTLY_HOMOZYGOUS:
            lengths[row] = _varint(records.data, at, records.bounds[number + 1])[0]


@kernel
def _decode_lists(records: Records, wanted: Ints, out: SparseCalls, stops: Ints) -> None:
    data, listed = records.data, np.empty(records.n_samples, np.int64)
    for snp, row in enumerate(out.rows):
        number, first = wanted[row], out.starts[snp]
        at, count, codes = records.bounds[number], 0, 0
        if records.types[number] & STORAGE != _ALL_REFERENCE:
            at, count, codes = _sample_list(data, at, records.bounds[number + 1], True, listed)
        out.usual[snp] = TWO_COPIES if records.types[number] & STORAGE == _MOSTLY_ALT else NO_COPY
        samples, ours, repeats = out.samples[first:], out.codes[first:], 0
        for i in range(count):
            samples[i] = listed[i]
        for i in range(count):
            ours[i] = _code(data[np.uint64(codes + (i >> 2))] >> 2 * (i & 3))
        for i in range(count - 1):
            repeats += listed[i + 1] <= listed[i]
        stops[row] = BROKEN if repeats else at


def decode_lists(records: Records, wanted: Ints, most: Ints, stops: Ints) -> SparseCalls:
    """The wanted records that are lists, each of at most so many samples. Sets their `stops`."""
    lengths = np.maximum(most, 0) + 1
    _list_lengths(records, wanted, lengths)
    rows = np.flatnonzero(lengths <= most)
    starts = np.append(0, np.cumsum(lengths[rows]))
    lists = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.uint8)
    found = SparseCalls(rows, np.empty(len(rows), np.int64), starts, *lists)
    _decode_lists(records, wanted, found, stops)
    return found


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


@inlined()
def _spread(builder: Any, flags: Any, values: Any, below: Any, dosages: Any, count: Any) -> None:
    """For `count` bytes of flags, put the next values over the dosages of those that are set."""
    shorts, ints = (ir.VectorType(ir.IntType(bits), 8) for bits in (16, 32))
    floats, used = ir.VectorType(ir.FloatType(), 8), cgutils.alloca_once_value(builder, INDEX(0))
    with cgutils.for_range(builder, count) as loop:
        byte, taken = llvm.load_item(builder, flags, loop.index), builder.load(used)
        flag, at = builder.zext(byte, INDEX), builder.mul(loop.index, INDEX(8))
        pointer = builder.bitcast(builder.gep(values, [taken]), shorts.as_pointer())
        packed = builder.sitofp(builder.zext(builder.load(pointer, align=1), ints), floats)
        packed = builder.fmul(packed, floats([1 / _ONE_COPY] * 8))
        row = builder.bitcast(builder.gep(below, [builder.mul(flag, INDEX(8))]), ints.as_pointer())
        spread = llvm.permuted(builder, packed, builder.load(row, align=4))
        bits = builder.and_(llvm.as_vector(builder, builder.zext(byte, ints.element)), ints(_LANES))
        is_set = builder.icmp_unsigned("!=", bits, ints(None))
        calls = llvm.load_vector(builder, dosages, at)
        llvm.store_vector(builder, dosages, at, builder.select(is_set, spread, calls))
        builder.store(builder.add(taken, builder.mul(builder.ctpop(flag), INDEX(2))), used)


@helper
def _flagged(data: Bytes, at: int, end: int, dosages: Floats) -> int:
    """A bit for each sample, then a dosage for each that is set."""
    n, whole, count = len(dosages), len(dosages) // 8, 0
    flags, at = data[at : at + (n + 7) // 8], at + (n + 7) // 8
    if at > end:
        return BROKEN
    for i in range(whole):
        count += count_ones(flags[i])
    if at + 2 * count > end:
        return BROKEN
    _spread(flags, data[at:], _BITS_BELOW, dosages, whole)
    at += 2 * count
    for i in range(8 * whole, n):
        if flags[whole] >> (i & 7) & 1:
            dosages[i], at = (data[at] + 256 * data[at + 1]) / _ONE_COPY, at + 2
    return at


@helper
def _stored_dosages(
    data: Bytes, at: int, end: int, kind: int, samples: Ints, dosages: Floats
) -> int:
    if kind == FLAGGED_DOSAGES:
        return _flagged(data, at, end, dosages)
    count = len(dosages)
    if kind == LISTED_DOSAGES:
        at, count, _ = _sample_list(data, at, end, False, samples)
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
        unpack_row(calls[row], _COPIES, codes, out[row])
        kind, at, end = records.types[number], stops[row], records.bounds[number + 1]
        if not kind & DOSAGES:
            continue
        if kind & PHASED and at != BROKEN:
            at = _after_phases(records.data, at, end, out[row])
        if at != BROKEN:
            at = _stored_dosages(records.data, at, end, kind & DOSAGES, samples, out[row])
        stops[row] = at
        if at != BROKEN and at <= end and _exceeds_two(out[row]):
            return row
    return -1
