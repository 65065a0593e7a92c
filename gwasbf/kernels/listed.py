"""Rare variants as lists of the few samples that differ from the rest, as a .pgen stores them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Bytes, Ints
from gwasbf.core.genotypes import Block, empty_calls
from gwasbf.kernels.compiling import helper, kernel

FEWEST_SAMPLES = 2048  # a pass over fewer costs no more than a list
LISTED_SHARE = 1 / 32  # in a product, a listed sample costs as much as some twenty in a row


def longest_list(n_samples: int, share: float = LISTED_SHARE) -> int:
    """Negative where no variant is listed."""
    return int(share * n_samples) if n_samples >= FEWEST_SAMPLES else -1


class SparseCalls(NamedTuple):
    """Of some variants, the calls that are not the usual one: carriers, and missing calls."""

    rows: Ints  # of the block, ascending
    usual: Ints  # each variant's code
    starts: Ints  # of each variant's run in the next two, and the end of the last
    samples: Ints  # ascending within a run
    codes: Bytes

    @classmethod
    def none(cls) -> "SparseCalls":
        empty = np.zeros(0, np.int64)
        return cls(empty, empty, np.zeros(1, np.int64), empty, empty.astype(np.uint8))

    @property
    def owners(self) -> Ints:
        """For each listed call, the number of its variant."""
        return np.repeat(np.arange(len(self.rows)), np.diff(self.starts))

    def between(self, first: int, stop: int) -> "SparseCalls":
        starts = self.starts[first : stop + 1]
        run = slice(starts[0], starts[-1])
        chosen = self.rows[first:stop], self.usual[first:stop]
        return SparseCalls(*chosen, starts - starts[0], self.samples[run], self.codes[run])

    def take(self, variants: Ints, rows: Ints) -> "SparseCalls":
        """Those with these numbers, as these rows of another block."""
        lengths = np.diff(self.starts)[variants]
        starts = np.append(0, np.cumsum(lengths))
        calls = np.arange(starts[-1]) + np.repeat(self.starts[variants] - starts[:-1], lengths)
        return SparseCalls(
            rows, self.usual[variants], starts, self.samples[calls], self.codes[calls]
        )


@helper
def spread_list(calls: SparseCalls, snp: int, row: Bytes) -> None:
    """Pack the variant with this number among the listed."""
    _, usual, starts, samples, codes = calls
    row[:] = 0x55 * usual[snp]
    for at in range(starts[snp], starts[snp + 1]):
        row[samples[at] >> 2] ^= (usual[snp] ^ codes[at]) << 2 * (samples[at] & 3)


@kernel
def _spread(calls: SparseCalls, out: Bytes) -> None:
    for snp, row in enumerate(calls.rows):
        spread_list(calls, snp, out[row])


@kernel
def count_listed(calls: SparseCalls, members: Bools, sizes: Ints, counts: Ints) -> None:
    """Set their rows of `counts`, which is codes × variants × groups."""
    rows, usual, starts, samples, codes = calls
    for snp in range(len(rows)):
        for group in range(len(members)):
            member, everyone = members[group], sizes[group] == members.shape[1]
            own, places = codes[starts[snp] : starts[snp + 1]], samples[starts[snp] :]
            listed = low = high = both = 0
            for at in range(len(own)):
                counted = 1 if everyone else int(member[places[at]])
                listed += counted
                low += counted & own[at]
                high += counted & own[at] >> 1
                both += counted & own[at] & own[at] >> 1
            for code, count in enumerate(
                (listed - low - high + both, low - both, high - both, both)
            ):
                counts[code, rows[snp], group] = count
            counts[usual[snp], rows[snp], group] += sizes[group] - listed


class ListedBlock(Block):
    """Hard calls, in which some rows are lists. They are packed only if `data` is asked for.

    No list is longer than `longest_list`. A row of `rest` may be as rare.
    """

    def __init__(self, listed: SparseCalls, rest: Block) -> None:
        object.__setattr__(self, "n_samples", rest.n_samples)
        self.listed, self.rest = listed, rest
        self.rest_rows = np.delete(np.arange(len(self)), listed.rows)

    @property
    def is_packed(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.listed.rows) + len(self.rest)

    @cached_property
    def data(self) -> Bytes:
        calls = empty_calls(len(self), self.n_samples)
        calls[self.rest_rows] = self.rest.data
        _spread(self.listed, calls)
        return calls

    def take(self, rows: np.ndarray | slice) -> Block:
        rows = np.arange(len(self))[rows]
        in_rest = np.isin(rows, self.rest_rows)
        variants = np.searchsorted(self.listed.rows, rows[~in_rest])
        rest = self.rest.take(np.searchsorted(self.rest_rows, rows[in_rest]))
        return ListedBlock(self.listed.take(variants, np.flatnonzero(~in_rest)), rest)

    def among(self, places: Ints, choose: Callable[[Block], Block]) -> Block:
        """`choose` keeps some samples in their order. `places` are their new numbers, or −1."""
        rows, usual, starts, samples, codes = self.listed
        kept = places[samples] >= 0
        starts = np.append(0, np.cumsum(kept))[starts]
        listed = SparseCalls(rows, usual, starts, places[samples[kept]], codes[kept])
        block = ListedBlock(listed, choose(self.rest))
        if not (long := np.diff(starts) > longest_list(block.n_samples)).any():
            return block
        packed = np.union1d(self.rest_rows, rows[long])
        rest = Block(block.n_samples, block.take(packed).data)
        return ListedBlock(listed.take(np.flatnonzero(~long), rows[~long]), rest)
