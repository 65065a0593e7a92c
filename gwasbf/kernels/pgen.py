"""Biallelic .pgen records to packed calls or lists, after the format's specification.

pgenlib spreads every record over a byte for each sample. A rare variant's record lists only its
carriers, and is decoded here at about that cost. Each helper returns where it stopped reading, or
BROKEN if the record is too short or names a sample that does not exist.
"""

from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Bytes, Ints
from gwasbf.core.genotypes import NO_COPY, TWO_COPIES
from gwasbf.kernels.compiling import helper, kernel
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.packed import LOW_BITS

# A record's type. Its low three bits say how the calls are stored.
STORAGE, PLAIN, TWO_KINDS, LIKE_EARLIER, UNLIKE_EARLIER = 7, 0, 1, 2, 3
MULTIALLELIC, PHASED = 0x08, 0x10
DOSAGES, LISTED_DOSAGES, ALL_DOSAGES, FLAGGED_DOSAGES, PHASED_DOSAGES = 0x60, 0x20, 0x40, 0x60, 0x80
BROKEN = -1
SPARE_BYTES = 16  # after the last record, which may be read but are not used

_MOSTLY_REFERENCE, _ALL_REFERENCE, _MOSTLY_ALT = 4, 5, 6
_MOSTLY_HOMOZYGOUS = (_MOSTLY_REFERENCE, _MOSTLY_ALT)
_GROUP = 64  # listed samples that share one full sample number

_Room = tuple[Ints, Bytes]  # for a list of every sample, and their codes


class Records(NamedTuple):
    data: Bytes
    bounds: Ints  # of each record in `data`, and the end of the last
    types: Bytes
    bases: Ints  # the record whose calls each one's are told from, or its own number
    n_samples: int


@helper
def _recoded(stored: Any) -> Any:
    """Four calls in our codes. The file's are 0, 1 and 2 for ALT copies, and 3 for no call."""
    return (stored ^ stored >> 1 & 0x55) ^ 0xFF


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
    data: Bytes, at: int, end: int, has_codes: bool, n: int, samples: Ints
) -> tuple[int, int, int]:
    """Fill `samples` with some of `n`. Also returns their number and their codes' place."""
    count, firsts = _varint(data, at, end)
    if not count:
        return firsts, 0, 0
    groups = -(-count // _GROUP)
    width = 1 + (n >= 1 << 8) + (n >= 1 << 16) + (n >= 1 << 24)
    extra = firsts + groups * width  # of each group but the last, its bytes beyond one a step
    codes = extra + groups - 1
    at = codes + has_codes * ((count + 3) // 4)
    if count > n or at > end:
        return BROKEN, 0, 0
    for group in range(groups):
        sample: Any = 0
        for byte in range(width):
            sample += np.int64(data[firsts + group * width + byte]) << 8 * byte
        i, stop = group * _GROUP + 1, min(group * _GROUP + _GROUP, count)
        samples[i - 1] = sample
        shift = too_long = 0
        # A group of one-byte steps is a plain running sum.
        if stop < count and not data[extra + group] and at + _GROUP - 1 <= end:
            for step in range(_GROUP - 1):
                sample += np.int64(data[np.uint64(at + step)])
                samples[np.uint64(i + step)] = sample
                too_long |= data[np.uint64(at + step)] & 128
            i, at = stop, at + _GROUP - 1
        # Steps of one byte and of two are mixed at random, so no branch may tell them apart.
        while i < stop and at < end:
            signed: Any = np.int64(np.int8(data[np.uint64(at)]))
            goes_on = signed >> 7  # −1 if the step has another byte, or else 0
            sample += (signed & 127) << (shift & 63)
            samples[np.uint64(i)] = sample
            shift = shift + 7 & goes_on
            i, at = i + 1 + goes_on, at + 1
            too_long |= shift >> 5  # a step has at most five bytes
        if i < stop or too_long or sample >= n:
            return BROKEN, 0, 0
    return at, count, codes


@helper
def _listed_codes(data: Bytes, at: int, count: int, codes: Bytes) -> None:
    """`codes` has room for up to three more."""
    stored, fours = data[at : at + (count + 3) // 4], codes[: count + 3 & ~3].view(np.uint32)
    for i in range(len(stored)):
        byte = np.uint32(_recoded(stored[i]))
        fours[i] = (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303


@helper
def _patch(data: Bytes, at: int, end: int, room: _Room, calls: Bytes) -> int:
    samples, codes = room
    at, count, at_codes = sample_list(data, at, end, True, len(samples), samples)
    _listed_codes(data, at_codes, count, codes)
    for i in range(count):
        byte, shift = np.uint64(samples[i] >> 2), 2 * (samples[i] & 3)
        calls[byte] = calls[byte] & ~(3 << shift) | codes[i] << shift
    return at


@helper
def _spaced(bits: Any) -> Any:
    """32 bits, as the low bits of as many calls."""
    bits = (bits | bits << np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    bits = (bits | bits << np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    bits = (bits | bits << np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    bits = (bits | bits << np.uint64(2)) & np.uint64(0x3333333333333333)
    return (bits | bits << np.uint64(1)) & LOW_BITS


@helper
def _two_kinds(data: Bytes, at: int, end: int, n: int, calls: Bytes) -> int:
    """A byte that names the two commonest codes, and a bit for each sample."""
    stop = at + 1 + (n + 7) // 8
    if stop > end or (data[at] >> 2) + (data[at] & 3) > 3:
        return BROKEN
    low, high = _recoded(data[at] >> 2) & 3, _recoded((data[at] >> 2) + (data[at] & 3)) & 3
    lows, flips = LOW_BITS * np.uint64(low), np.uint64(low ^ high)
    words = calls.view(np.uint64)
    bits = data[at + 1 : at + 1 + 4 * len(words)].copy().view(np.uint32)
    for w in range(len(words)):
        words[w] = lows ^ _spaced(np.uint64(bits[w])) * flips
    return stop


@helper
def _own_calls(records: Records, number: int, room: _Room, calls: Bytes) -> int:
    data, n, storage = records.data, records.n_samples, records.types[number] & STORAGE
    at, end = records.bounds[number], records.bounds[number + 1]
    if storage == PLAIN:
        stop = at + (n + 3) // 4
        if stop > end:
            return BROKEN
        stored = data[at:stop]
        for i in range(len(stored)):
            calls[i] = _recoded(stored[i])
        return stop
    if storage == TWO_KINDS:
        at = _two_kinds(data, at, end, n, calls)
    elif storage > UNLIKE_EARLIER:
        calls[:] = 0x55 * (NO_COPY if storage == _ALL_REFERENCE else _recoded(storage & 3) & 3)
        if storage == _ALL_REFERENCE:
            return at
    else:
        return BROKEN
    return _patch(data, at, end, room, calls)


@helper
def _calls(records: Records, number: int, base: Bytes, room: _Room, calls: Bytes) -> int:
    if records.bases[number] == number:
        return _own_calls(records, number, room, calls)
    words, earlier = calls.view(np.uint64), base.view(np.uint64)
    for w in range(len(words)):
        words[w] = earlier[w]
    at = _patch(records.data, records.bounds[number], records.bounds[number + 1], room, calls)
    if records.types[number] & STORAGE == UNLIKE_EARLIER:
        for w in range(len(words)):
            words[w] ^= (~(words[w] ^ words[w] >> np.uint64(1)) & LOW_BITS) * np.uint64(3)
    return at


@kernel
def decode_calls(records: Records, wanted: Ints, out: Bytes, stops: Ints) -> None:
    """`stops` gets where each record's calls end."""
    room = np.empty(records.n_samples, np.int64), np.empty(4 * out.shape[1], np.uint8)
    base, held = np.zeros(out.shape[1], np.uint8), -1
    for row, number in enumerate(wanted):
        if records.bases[number] != number and records.bases[number] != held:
            held = records.bases[number]
            if _own_calls(records, held, room, base) == BROKEN:
                stops[row:] = BROKEN
                return
        stops[row] = _calls(records, number, base, room, out[row])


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
    (data, bounds, types, _, n), (rows, usual, starts, samples, codes) = records, out
    for snp, row in enumerate(rows):
        number, listed = wanted[row], samples[starts[snp] :]
        at, count, at_codes, repeats = bounds[number], 0, 0, 0
        if types[number] & STORAGE != _ALL_REFERENCE:
            at, count, at_codes = sample_list(data, at, bounds[number + 1], True, n, listed)
        usual[snp] = TWO_COPIES if types[number] & STORAGE == _MOSTLY_ALT else NO_COPY
        _listed_codes(data, at_codes, count, codes[starts[snp] :])
        for i in range(count - 1):
            repeats += listed[i + 1] <= listed[i]
        stops[row] = BROKEN if repeats else at


def decode_lists(records: Records, wanted: Ints, most: Ints, stops: Ints) -> SparseCalls:
    """The wanted records that are lists, each of at most so many samples. Sets their `stops`."""
    lengths = np.maximum(most, 0) + 1
    _list_lengths(records, wanted, lengths)
    rows = np.flatnonzero(lengths <= most)
    starts = np.append(0, np.cumsum(lengths[rows]))
    lists = np.empty(starts[-1], np.int64), np.empty(starts[-1] + 3, np.uint8)
    found = SparseCalls(rows, np.empty(len(rows), np.int64), starts, *lists)
    _decode_lists(records, wanted, found, stops)
    return found._replace(codes=found.codes[:-3])
