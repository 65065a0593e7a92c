"""The vectorised steps of a logistic pass, each over one tile of samples that fits in cache.

A tile has a row for each quantity and a column for each sample; a row is named by its offset.
The design's rows start at DESIGN: covariates, the SNP's terms, then zeros up to a multiple of four.
"""

import math
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.kernels.compiling import helper
from gwasbf.kernels.intrinsics import aligned_zeros
from gwasbf.kernels.logistic_lanes import (
    LANES,
    Address,
    Vector,
    broadcast,
    fused,
    if_known,
    if_less,
    load,
    magnitude,
    minus,
    nearest_whole,
    over,
    plus,
    power_of_two,
    prefetch,
    product_of,
    shifted,
    store,
    sum_of,
    times,
)

WIDTH = 160  # a multiple of 4 vectors; with 10 covariates, a tile fits a 32 KiB cache
ROW = WIDTH + 8  # an odd number of cache lines, so that rows don't compete for cache sets
# SIGN is 1 for a case and -1 for a control. CALLED is SIGN with 0 where the SNP has no call.
# As NumPy integers, since numba would compile a helper anew for each plain constant.
_OFFSETS: Any = np.arange(8) * ROW
SIGN, CALLED, WEIGHT, RESIDUAL, SPARE, NULL_WEIGHT, NULL_RESIDUAL, DESIGN = _OFFSETS
_SKIPPED = SIGN + WIDTH  # a spare cell, for the number of last columns that the steps leave out

LN2 = math.log(2)
EVEN_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -2))
ODD_SERIES = tuple(1 / math.factorial(power) for power in range(11, 0, -2))


def padded(n_columns: int) -> int:
    return -(-n_columns // 4) * 4


def new_tile(n_columns: int) -> Floats:
    """Zeros, in rows that start on cache lines."""
    return aligned_zeros((DESIGN + padded(n_columns) * ROW,))


@helper
def narrow(tile: Address, n_samples: int) -> None:
    """Spare the steps the zeros after so many samples. No sum changes."""
    tile[_SKIPPED] = max(WIDTH - n_samples, 0) // (4 * LANES) * (4 * LANES)


@helper
def _width(tile: Address) -> int:
    return WIDTH - int(tile[_SKIPPED])


@helper
def fill_row(tile: Address, row: int, source: Address, available: int) -> None:
    """Copy a tile's worth of values, with zeros after the last one."""
    if available >= WIDTH:
        for i in range(0, _width(tile), LANES):
            store(tile, row + i, load(source, i))
    else:
        for i in range(_width(tile)):
            tile[row + i] = source[i] if i < available else 0.0


@helper
def centre_term(tile: Address, row: int, centre: float) -> None:
    """A SNP's terms are missing together, so each one sets the same CALLED row."""
    for i in range(0, _width(tile), LANES):
        value = load(tile, row + i)
        store(tile, row + i, if_known(value, minus(value, centre), 0.0))
        store(tile, CALLED + i, if_known(value, load(tile, SIGN + i), 0.0))


@helper
def copy_called(tile: Address, target: int, source: int) -> None:
    for i in range(0, _width(tile), LANES):
        store(tile, target + i, times(load(tile, source + i), magnitude(load(tile, CALLED + i))))


@helper
def multiply(tile: Address, target: int, left: int, right: int) -> None:
    for i in range(0, _width(tile), LANES):
        store(tile, target + i, times(load(tile, left + i), load(tile, right + i)))


@helper
def _combine(tile: Address, i: int, coefficients: Address, count: int) -> tuple[Vector, ...]:
    """Four vectors, from sample i on, of the first design rows times their coefficients."""
    a = b = c = d = broadcast(0.0)
    for j in range(count):
        offset, factor = DESIGN + j * ROW + i, coefficients[j]
        a = fused(factor, load(tile, offset), a)
        b = fused(factor, load(tile, offset + LANES), b)
        c = fused(factor, load(tile, offset + 2 * LANES), c)
        d = fused(factor, load(tile, offset + 3 * LANES), d)
    return a, b, c, d


@helper
def _exp(exponent: Vector) -> Vector:
    """For exponents from -700 to 0, to 1e-13. libm's exp takes one number at a time."""
    twos = nearest_whole(times(exponent, 1 / LN2))
    rest = fused(twos, -LN2, exponent)
    square = times(rest, rest)
    even, odd = broadcast(EVEN_SERIES[0]), broadcast(ODD_SERIES[0])
    for j in range(1, len(EVEN_SERIES)):
        even, odd = fused(even, square, EVEN_SERIES[j]), fused(odd, square, ODD_SERIES[j])
    return times(fused(odd, rest, even), power_of_two(twos))


@helper
def weigh(tile: Address, coefficients: Address, count: int, upcoming: Address) -> float:
    """Set WEIGHT and RESIDUAL, and return the log likelihood, at the cost of one logarithm.

    The memory bus is idle here, so it fetches the `upcoming` values meanwhile.
    """
    total, product = broadcast(0.0), broadcast(1.0)
    for first in range(0, _width(tile), 4 * LANES):
        i = first
        for log_odds in _combine(tile, first, coefficients, count):
            margin = times(log_odds, load(tile, CALLED + i))
            size = magnitude(margin)
            total = plus(total, minus(margin, size))
            store(tile, RESIDUAL + i, margin)
            store(tile, WEIGHT + i, minus(0.0, if_less(size, 700.0, size, 700.0)))
            i += LANES
    # Three short loops: the processor overlaps their iterations better than one long loop's.
    for i in range(0, _width(tile), LANES):
        prefetch(upcoming, i)
        store(tile, WEIGHT + i, _exp(load(tile, WEIGHT + i)))
    for i in range(0, _width(tile), LANES):
        sign = load(tile, CALLED + i)
        odds = times(load(tile, WEIGHT + i), magnitude(sign))
        product = fused(product, odds, product)
        likelier = over(1.0, plus(1.0, odds))
        rarer = times(odds, likelier)
        miss = if_less(0.0, load(tile, RESIDUAL + i), rarer, likelier)
        store(tile, WEIGHT + i, times(likelier, rarer))
        store(tile, RESIDUAL + i, times(miss, sign))
    return sum_of(total) / 2 - math.log(product_of(product))


@helper
def _load_four(tile: Address, offset: int) -> tuple[Vector, ...]:
    return (
        load(tile, offset),
        load(tile, offset + ROW),
        load(tile, offset + 2 * ROW),
        load(tile, offset + 3 * ROW),
    )


@helper
def _fuse_four(factor: Vector, four: tuple[Vector, ...], sums: tuple[Vector, ...]) -> tuple:
    return (
        fused(factor, four[0], sums[0]),
        fused(factor, four[1], sums[1]),
        fused(factor, four[2], sums[2]),
        fused(factor, four[3], sums[3]),
    )


@helper
def _add_four(sums: Address, first: int, four: tuple[Vector, ...]) -> None:
    for j in range(4):
        sums[first + j] += sum_of(four[j])


@helper
def add_products(tile: Address, row: int, sums: Address, wide: int) -> None:
    """Add the product of one row with each design row."""
    zero = broadcast(0.0)
    for j in range(0, wide, 4):
        even = odd = (zero, zero, zero, zero)
        for i in range(0, _width(tile), 2 * LANES):
            offset = DESIGN + j * ROW + i
            even = _fuse_four(load(tile, row + i), _load_four(tile, offset), even)
            odd = _fuse_four(load(tile, row + i + LANES), _load_four(tile, offset + LANES), odd)
        _add_four(sums, j, _fuse_four(broadcast(1.0), even, odd))


@helper
def add_gram(tile: Address, gram: Address, wide: int) -> None:
    """Add the lower triangle of the design's weighted Gram matrix, 4 × 4 sums at a time."""
    zero = broadcast(0.0)
    for j in range(0, wide, 4):
        for m in range(0, j + 1, 4):
            a = b = c = d = (zero, zero, zero, zero)
            for i in range(0, _width(tile), LANES):
                weight = load(tile, WEIGHT + i)
                left = _load_four(tile, DESIGN + j * ROW + i)
                right = _load_four(tile, DESIGN + m * ROW + i)
                a = _fuse_four(times(weight, left[0]), right, a)
                b = _fuse_four(times(weight, left[1]), right, b)
                c = _fuse_four(times(weight, left[2]), right, c)
                d = _fuse_four(times(weight, left[3]), right, d)
            _add_four(gram, j * wide + m, a)
            _add_four(gram, (j + 1) * wide + m, b)
            _add_four(gram, (j + 2) * wide + m, c)
            _add_four(gram, (j + 3) * wide + m, d)


@helper
def reweigh(tile: Address, whitener: Address, size: int, sandwich: bool) -> None:
    """Adjust WEIGHT and RESIDUAL by each sample's leverage, for HC3 or for Firth's penalty."""
    for first in range(0, _width(tile), 4 * LANES):
        a = b = c = d = broadcast(0.0)
        for j in range(size):
            z = _combine(tile, first, shifted(whitener, j * size), j + 1)
            a, b = fused(z[0], z[0], a), fused(z[1], z[1], b)
            c, d = fused(z[2], z[2], c), fused(z[3], z[3], d)
        i = first
        for length in (a, b, c, d):
            weight, residual = load(tile, WEIGHT + i), load(tile, RESIDUAL + i)
            leverage = times(weight, length)
            if sandwich:
                left_out = over(residual, minus(1.0, leverage))
                store(tile, WEIGHT + i, times(left_out, left_out))
            else:
                towards_half = fused(load(tile, CALLED + i), -0.5, residual)
                store(tile, WEIGHT + i, fused(weight, leverage, weight))
                store(tile, RESIDUAL + i, fused(leverage, towards_half, residual))
            i += LANES
