"""Conversions between packed calls and numbers, and the choice of samples within a block."""

from typing import Any

import numpy as np

from gwasbf.core.arrays import Bools, Bytes, Floats, Ints, Words
from gwasbf.core.genotypes import (
    NO_CALL,
    NO_COPY,
    ONE_COPY,
    TWO_COPIES,
    Block,
    coding_values,
    empty_calls,
)
from gwasbf.kernels.compiling import helper, kernel
from gwasbf.kernels.listed import ListedBlock

HARD_CALL_DISTANCE = 0.1  # as in plink2: a dosage further from 0, 1 or 2 has no hard call
_DOSAGES_AT_ONCE = 512
LOW_BITS = np.uint64(0x5555555555555555)


@kernel
def _pack(dosages: Floats, rows: Ints, distance: float, calls: Bytes) -> None:
    codes = np.full(4 * calls.shape[1], NO_CALL, np.uint8)
    fours = codes.view(np.uint32)
    reach = np.float32(distance)
    for snp in rows:
        row, packed = dosages[snp], calls[snp]
        for i in range(len(row)):
            code = TWO_COPIES if abs(row[i] - np.float32(2)) <= reach else NO_CALL
            code = ONE_COPY if abs(row[i] - np.float32(1)) <= reach else code
            codes[i] = NO_COPY if abs(row[i]) <= reach else code
        for i in range(len(packed)):
            four = fours[i]
            packed[i] = (four | four >> 6 | four >> 12 | four >> 18) & 255


def pack(
    dosages: Floats, distance: float = HARD_CALL_DISTANCE, wanted: Bools | None = None
) -> Bytes:
    """Hard calls: missing where a dosage is NaN, or over `distance` from a whole number.

    Only the `wanted` rows are set.
    """
    calls = empty_calls(*dosages.shape)
    rows = np.arange(len(calls)) if wanted is None else np.flatnonzero(wanted)
    _pack(np.ascontiguousarray(dosages, np.float32), rows, float(distance), calls)
    return calls


@kernel
def _mark_whole(dosages: Floats, whole: Bools) -> None:
    for snp in range(len(dosages)):
        fractions = 0
        for first in range(0, dosages.shape[1], _DOSAGES_AT_ONCE):
            some = dosages[snp, first : first + _DOSAGES_AT_ONCE]
            for i in range(len(some)):
                fractions += some[i] > np.floor(some[i])
            if fractions:
                break
        whole[snp] = not fractions


def whole_rows(dosages: Floats) -> Bools:
    """The variants whose dosages are all hard calls."""
    whole = np.empty(len(dosages), np.bool_)
    _mark_whole(dosages, whole)
    return whole


def block_of(dosages: Floats) -> Block:
    """A block of these dosages (0 to 2, or NaN), packed if they are all hard calls."""
    dosages = np.ascontiguousarray(dosages, np.float32)
    return Block(dosages.shape[1], pack(dosages) if whole_rows(dosages).all() else dosages)


def hard_calls(block: Block) -> Block:
    return block if block.is_packed else Block(block.n_samples, pack(block.data))


@helper
def unpack_row(packed: Bytes, values: Any, codes: Bytes, row: Floats) -> None:
    """`values` has a number for each code, and `codes` has room for each call."""
    fours = codes.view(np.uint32)
    for i in range(len(packed)):
        byte = np.uint32(packed[i])
        fours[i] = (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303
    first, second, third, fourth = values
    for i in range(len(row)):
        low = second if codes[i] & 1 else first
        high = fourth if codes[i] & 1 else third
        row[i] = high if codes[i] & 2 else low


@kernel
def _unpack(calls: Bytes, values: Floats, out: Floats) -> None:
    codes = np.empty(4 * calls.shape[1], np.uint8)
    for snp in range(len(calls)):
        unpack_row(calls[snp], values[snp], codes, out[snp])


def unpack(block: Block, values: Floats, dtype: type = np.float64) -> Floats:
    """Variants × samples from packed calls. `values` is per code, or per variant and code."""
    out: Floats = np.empty((len(block), block.n_samples), dtype)
    _unpack(block.data, np.broadcast_to(values, (len(block), 4)).astype(dtype, "C"), out)
    return out


def dense(block: Block, coding: str = "additive", dtype: type = np.float64) -> Floats:
    """A new variants × samples array, NaN where missing. Other codings use hard calls."""
    if coding == "additive" and not block.is_packed:
        return block.data.astype(dtype)
    return unpack(hard_calls(block), coding_values(coding), dtype)


def centre_calls(terms: Floats) -> Floats:
    """In place: centred on the last axis, with a missing call at the mean."""
    absent = np.isnan(terms)
    terms[absent] = 0
    terms -= (terms.sum(axis=-1) / np.maximum(terms.shape[-1] - absent.sum(axis=-1), 1))[..., None]
    terms[absent] = 0
    return terms


def sample_masks(members: Bools) -> Words:
    """For each row of `members`, words that have the low bit of each member's call set."""
    codes = np.zeros((len(members), 32 * -(-members.shape[1] // 32), 2), np.bool_)
    codes[:, : members.shape[1], 0] = members
    return np.packbits(codes.reshape(len(members), -1), axis=1, bitorder="little").view(np.uint64)


@kernel
def _copy_runs(words: Words, runs: Words, out: Words) -> None:
    for snp in range(len(words)):
        source, target = words[snp], out[snp]
        target[:] = 0
        for run in range(len(runs)):
            from_word, from_bit, mask, to_word, to_bit = runs[run]
            target[to_word] |= (source[from_word] >> from_bit & mask) << to_bit


@kernel
def _copy_columns(dosages: Floats, columns: Ints, out: Floats) -> None:
    for snp in range(len(dosages)):
        source, target = dosages[snp], out[snp]
        for i in range(len(columns)):
            target[i] = source[columns[i]]


class SampleChoice:
    """Takes chosen samples, in a chosen order, out of blocks.

    Neighbours move together, so that dropping a few samples costs little more than a copy.
    """

    def __init__(self, columns: Ints, n_samples: int) -> None:
        self.columns = columns
        self._everyone = np.array_equal(columns, np.arange(n_samples))
        targets = np.arange(len(columns))
        self._places = None
        if (np.diff(columns) > 0).all():
            self._places = np.full(n_samples, -1)
            self._places[columns] = targets
        breaks = (np.diff(columns, prepend=-2) != 1) | (columns % 32 == 0) | (targets % 32 == 0)
        starts = np.flatnonzero(breaks)
        spare_bits = (64 - 2 * np.diff(starts, append=len(columns))).astype(np.uint64)
        source, target = columns[starts].astype(np.uint64), starts.astype(np.uint64)
        masks = ~np.uint64(0) >> spare_bits
        self._runs = np.column_stack(
            [source // 32, source % 32 * 2, masks, target // 32, target % 32 * 2]
        )

    def __call__(self, block: Block) -> Block:
        if self._everyone:
            return block
        if isinstance(block, ListedBlock) and self._places is not None:
            return block.among(self._places, self)
        if not block.is_packed:
            dosages = np.empty((len(block), len(self.columns)), np.float32)
            _copy_columns(block.data, self.columns.astype(np.uint32), dosages)
            return Block(len(self.columns), dosages)
        calls = empty_calls(len(block), len(self.columns))
        _copy_runs(block.data.view(np.uint64), self._runs, calls.view(np.uint64))
        return Block(len(self.columns), calls)
