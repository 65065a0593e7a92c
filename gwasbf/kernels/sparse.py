"""Find the rare variants among packed calls, and list their carriers."""

import numpy as np

from gwasbf.core.arrays import Ints, Words
from gwasbf.core.genotypes import NO_COPY, TWO_COPIES, Block
from gwasbf.kernels.compiling import helper, kernel
from gwasbf.kernels.intrinsics import count_ones, lowest_one
from gwasbf.kernels.listed import SparseCalls, longest_list
from gwasbf.kernels.packed import LOW_BITS

_WORDS_AT_ONCE = 128


@helper
def unusual_bits(word: np.uint64, usual: int, mask: np.uint64) -> np.uint64:
    """The low bit of each call in the mask that has another code."""
    differing = word ^ LOW_BITS * np.uint64(usual)
    return (differing | differing >> np.uint64(1)) & mask


@helper
def _count_unusual(words: Words, usual: int, mask: Words, most: int) -> int:
    """It gives up beyond `most`, so that a common variant costs next to nothing."""
    count = 0
    for first in range(0, len(mask), _WORDS_AT_ONCE):
        some, kept = words[first : first + _WORDS_AT_ONCE], mask[first : first + _WORDS_AT_ONCE]
        for w in range(len(kept)):
            count += count_ones(unusual_bits(some[w], usual, kept[w]))
        if count > most:
            break
    return count


@kernel
def _find_usual(words: Words, mask: Words, most: int, usual: Ints, counts: Ints) -> None:
    for snp in range(len(words)):
        for code in (NO_COPY, TWO_COPIES):
            usual[snp], counts[snp] = code, _count_unusual(words[snp], code, mask, most)
            if counts[snp] <= most:
                break


@kernel
def _list_unusual(words: Words, mask: Words, found: SparseCalls) -> None:
    rows, usual, starts, samples, codes = found
    for snp in range(len(rows)):
        row, code, at = words[rows[snp]], usual[snp], starts[snp]
        for w in range(len(mask)):
            bits = unusual_bits(row[w], code, mask[w])
            while bits:
                bit = lowest_one(bits)
                samples[at], codes[at] = 32 * w + (bit >> 1), row[w] >> np.uint64(bit) & 3
                at += 1
                bits &= bits - np.uint64(1)


def _everyone(n_samples: int) -> Words:
    mask = np.full(-(-n_samples // 32), LOW_BITS)
    mask[-1] >>= np.uint64(2 * (-n_samples % 32))
    return mask


def sparse_calls(block: Block, share: float) -> SparseCalls:
    """The variants at which all but this share of the samples are one kind of homozygote.

    Whether a variant is among them depends on its own calls alone.
    """
    most = longest_list(block.n_samples, share)
    if not block.is_packed or most < 0:
        return SparseCalls.none()
    words, mask = block.data.view(np.uint64), _everyone(block.n_samples)
    usual, counts = np.empty((2, len(block)), np.int64)
    _find_usual(words, mask, most, usual, counts)
    rows = np.flatnonzero(counts <= most)
    starts = np.concatenate([[0], np.cumsum(counts[rows])])
    lists = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.uint8)
    found = SparseCalls(rows, usual[rows], starts, *lists)
    if len(rows):
        _list_unusual(words, mask, found)
    return found
