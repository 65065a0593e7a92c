"""Packed calls times panels, with one look-up for four samples (Arlazarov et al. 1970).

Two samples have 9 pairs of genotypes, and four have 81. Their products with a panel's rows are
made once, for all the variants. The larger tables repay their making only over many variants. An
entry of theirs is the sum of two small entries, so either way gives a variant the same bits.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints, Words
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.intrinsics import INDEX, LANES, PANEL, aligned_zeros, inlined
from gwasbf.kernels.packed import LOW_BITS

FOURS_FROM = 200  # variants
MOST_TOGETHER = 1000  # variants, whose sums and calls stay in the second-level cache
_LEVELS, _PAIRS = 3, 9
_WORDS = 16  # of each variant, that are fetched at once
# A byte numbers two pairs, one in each half. The size is odd, or tables would share cache sets.
_FOURS = 16 * (_PAIRS - 1) + _PAIRS
_LOW_CALLS = np.uint64(0x3333333333333333)


class _Rows:
    """Emits the loads and stores of rows of `width` doubles, as lists of vectors."""

    def __init__(self, builder: Any, width: int) -> None:
        self._builder, self._width, self._lanes = builder, width, math.gcd(width, LANES)
        self._columns = [INDEX(column) for column in range(0, width, self._lanes)]

    def at(self, table: Any, number: Any, stride: int | None = None) -> Any:
        number = INDEX(number) if isinstance(number, int) else number
        return self._builder.gep(table, [self._builder.mul(number, INDEX(stride or self._width))])

    def load(self, row: Any) -> list[Any]:
        return [llvm.load_vector(self._builder, row, at, self._lanes) for at in self._columns]

    def store(self, row: Any, vectors: list[Any]) -> None:
        for column, vector in zip(self._columns, vectors, strict=True):
            llvm.store_vector(self._builder, row, column, vector)

    def times(self, vectors: list[Any], factor: Any) -> list[Any]:
        factors = llvm.as_vector(self._builder, factor, self._lanes)
        return [self._builder.fmul(vector, factors) for vector in vectors]

    def plus(self, first: list[Any], second: list[Any]) -> list[Any]:
        return list(map(self._builder.fadd, first, second))

    def each(self, count: Any) -> Iterator[Any]:
        with cgutils.for_range(self._builder, count) as loop:
            yield loop.index


def _in_each_width(emit: Callable[..., None]) -> Any:
    """The first argument is the number of the panel's columns that are used."""

    @inlined()
    def chosen(builder: Any, used: Any, *arguments: Any) -> None:
        for width in llvm.each_width(builder, used):
            emit(builder, _Rows(builder, width), *arguments)

    return chosen


@_in_each_width
def _make_pairs(builder: Any, rows: _Rows, panel: Any, levels: Any, pairs: Any) -> None:
    """For a word's 32 samples."""
    for pair in rows.each(INDEX(16)):
        samples = rows.at(panel, pair, 2 * PANEL)
        for line in range(32 * PANEL, 34 * PANEL, LANES):  # the next word's
            llvm.emit_prefetch(builder, samples, INDEX(line))
        table = rows.at(pairs, builder.mul(pair, INDEX(_PAIRS)))
        first, second = (
            [
                rows.times(row, llvm.load_item(builder, levels, INDEX(level)))
                for level in range(_LEVELS)
            ]
            for row in (rows.load(rows.at(samples, sample, PANEL)) for sample in range(2))
        )
        for entry in range(_PAIRS):
            total = rows.plus(first[entry % _LEVELS], second[entry // _LEVELS])
            rows.store(rows.at(table, entry), total)


@_in_each_width
def _make_fours(builder: Any, rows: _Rows, pairs: Any, fours: Any) -> None:
    for byte in rows.each(INDEX(8)):
        two = rows.at(pairs, builder.mul(byte, INDEX(2 * _PAIRS)))
        table = rows.at(fours, builder.mul(byte, INDEX(_FOURS)))
        for high in rows.each(INDEX(_PAIRS)):
            second = rows.load(rows.at(rows.at(two, _PAIRS), high))
            run = rows.at(table, builder.mul(high, INDEX(16)))
            for low in range(_PAIRS):
                rows.store(rows.at(run, low), rows.plus(rows.load(rows.at(two, low)), second))


def _adding(look_up: Callable[..., list[Any]]) -> Any:
    """Adds to each variant's sums the entries of its word's eight bytes."""

    @_in_each_width
    def add(builder: Any, rows: _Rows, numbers: Any, count: Any, tables: Any, sums: Any) -> None:
        for variant in rows.each(count):
            own, target = rows.at(numbers, variant, 8), rows.at(sums, variant, PANEL)
            total = rows.load(target)
            for byte in range(8):
                number = builder.zext(llvm.load_item(builder, own, INDEX(byte)), INDEX)
                total = rows.plus(total, look_up(builder, rows, tables, byte, number))
            rows.store(target, total)

    return add


@_adding
def _add_fours(builder: Any, rows: _Rows, fours: Any, byte: int, number: Any) -> list[Any]:
    return rows.load(rows.at(rows.at(fours, byte * _FOURS), number))


@_adding
def _add_pairs(builder: Any, rows: _Rows, pairs: Any, byte: int, number: Any) -> list[Any]:
    halves = builder.and_(number, INDEX(15)), builder.lshr(number, INDEX(4))
    tables = (rows.at(pairs, (2 * byte + half) * _PAIRS) for half in range(2))
    return rows.plus(*map(rows.load, map(rows.at, tables, halves)))


@inlined()
def _fetch(builder: Any, words: Any, count: Any, column: Any, stride: Any) -> None:
    """Copy the first words to a column, and hint at those that come next."""
    for line in range(_WORDS, 2 * _WORDS, LANES):
        llvm.emit_prefetch(builder, words, INDEX(line))
    with cgutils.for_range(builder, count) as loop:
        place = builder.gep(column, [builder.mul(loop.index, stride)])
        builder.store(llvm.load_item(builder, words, loop.index), place)


@helper
def _number_pairs(words: Words, of_code: Words) -> None:
    """In place of two calls, the number of their pair. `of_code` has each level in every call."""
    a, b, c, d = of_code[0], of_code[1], of_code[2], of_code[3]
    for i in range(len(words)):
        low, high = words[i] & LOW_BITS, words[i] >> np.uint64(1) & LOW_BITS
        low, high = low | low << np.uint64(1), high | high << np.uint64(1)
        levels = (a & ~low | b & low) & ~high | (c & ~low | d & low) & high
        second = levels >> np.uint64(2) & _LOW_CALLS
        words[i] = (levels & _LOW_CALLS) + second + (second << np.uint64(1))


@kernel
def _multiply(
    words: Words,
    rows: Ints,
    coding: tuple[Floats, Words],
    panels: Floats,
    used: int,
    work: tuple[Words, Any, Floats, Floats],
    sums: Floats,
) -> None:
    (levels, of_code), (held, numbers, pairs, fours), count = coding, work, len(rows)
    for first in range(0, words.shape[1], _WORDS):
        fetched = min(_WORDS, words.shape[1] - first)
        for variant in range(count):
            _fetch(words[rows[variant], first:], fetched, held[variant:], count)
        _number_pairs(held, of_code)
        for panel in range(len(panels)):
            left = used - panel * PANEL
            for word in range(fetched):
                own = numbers[8 * count * word :]
                _make_pairs(left, panels[panel, 32 * (first + word) :], levels, pairs)
                if count < FOURS_FROM:
                    _add_pairs(left, own, count, pairs, sums[panel])
                else:
                    _make_fours(left, pairs, fours)
                    _add_fours(left, own, count, fours, sums[panel])


def tabled_products(words: Words, rows: Ints, values: Floats, panels: Floats, used: int) -> Floats:
    """Panels × these rows × PANEL. The four codes have at most three `values` between them."""
    if not len(rows):
        return np.empty((len(panels), 0, PANEL))
    distinct = sorted(set(values.tolist()))
    levels = np.array(distinct + [0.0] * (_LEVELS - len(distinct))).reshape(_LEVELS)
    of_code = np.array([distinct.index(value) for value in values], np.uint64) * LOW_BITS
    tables = aligned_zeros((16 * _PAIRS * PANEL,)), aligned_zeros((8 * _FOURS * PANEL,))
    parts = []
    for some in np.array_split(rows, -(-len(rows) // MOST_TOGETHER)):
        held = np.zeros(_WORDS * len(some), np.uint64)
        parts.append(aligned_zeros((len(panels), len(some), PANEL)))
        work = held, held.view(np.uint8), *tables
        _multiply(words, some, (levels, of_code), panels, used, work, parts[-1])
    return np.concatenate(parts, axis=1)
