"""Biallelic .pgen records to packed calls or lists, after the format's specification.

pgenlib spreads every record over a byte for each sample. A rare variant's record lists only its
carriers, and is decoded here at about that cost. Each helper returns where it stopped reading, or
BROKEN if the record is too short or names a sample that does not exist.
"""

from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Bytes, Ints
from gwasbf.core.genotypes import NO_CALL, NO_COPY, ONE_COPY, TWO_COPIES
from gwasbf.kernels.compiling import helper, kernel
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.packed import LOW_BITS

# A record's type. Its low three bits say how the calls are stored.
STORAGE, PLAIN, TWO_KINDS, LIKE_EARLIER, UNLIKE_EARLIER = 7, 0, 1, 2, 3
MULTIALLELIC, PHASED = 0x08, 0x10
DOSAGES, LISTED_DOSAGES, ALL_DOSAGES, FLAGGED_DOSAGES, PHASED_DOSAGES = 0x60, 0x20, 0x40, 0x60, 0x80
BROKEN = -1
SPARE_BYTES = 16  # after the last record, which may be read but are not used

_CODES = NO_COPY | ONE_COPY << 2 | TWO_COPIES << 4 | NO_CALL << 6  # ours, by the file's
_MOSTLY_REFERENCE, _ALL_REFERENCE, _MOSTLY_ALT = 4, 5, 6
_MOSTLY_HOMOZYGOUS = (_MOSTLY_REFERENCE, _MOSTLY_ALT)
_GROUP = 64  # listed samples that share one full sample number
_CROWDED = 48  # samples for each that is listed: with fewer, nearly every step takes one byte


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
def sample_list(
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
    at, count, codes = sample_list(data, at, end, True, samples)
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
            at, count, codes = sample_list(data, at, records.bounds[number + 1], True, listed)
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
