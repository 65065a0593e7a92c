"""What the listed samples of rare variants add to a logistic pass, beyond the usual call."""

from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.kernels import logistic_tiles as tiles
from gwasbf.kernels.compiling import kernel
from gwasbf.kernels.logistic import Pass, Sums, add_sums, run_pass
from gwasbf.kernels.logistic_lanes import address
from gwasbf.kernels.logistic_tiles import DESIGN, ROW, SIGN, WIDTH


class ListedDesign(NamedTuple):
    """A `Design` in which each SNP has its own run of samples."""

    basis: Floats  # covariates × listed samples
    signs: Floats
    terms: Floats  # terms × listed samples
    centres: Floats  # SNPs × terms
    starts: Ints


@kernel
def _accumulate(
    design: ListedDesign,
    snps: Ints,
    coefficients: Floats,
    whiteners: Floats,
    kind: int,
    memory: Floats,
    sums: Sums,
) -> None:
    basis, signs, terms, centres, starts = design
    (k, n), size, value = basis.shape, coefficients.shape[1], sums.value
    tile = address(memory, 0)
    for model, snp in enumerate(snps):
        for first in range(starts[snp], starts[snp + 1], WIDTH):
            left = starts[snp + 1] - first
            tiles.narrow(tile, left)
            tiles.fill_row(tile, SIGN, address(signs, first), left)
            for column in range(k):
                tiles.fill_row(
                    tile, DESIGN + column * ROW, address(basis, column * n + first), left
                )
            for term in range(size - k):
                row = DESIGN + (k + term) * ROW
                tiles.fill_row(tile, row, address(terms, term * n + first), left)
                tiles.centre_term(tile, row, centres[snp, term])
            value[model] += tiles.weigh(tile, address(coefficients, model * size), size, tile)
            add_sums(tile, kind, whiteners, model, k, size, sums)


def accumulate_listed(
    design: ListedDesign, snps: Ints, coefficients: Floats, kind: Pass, whiteners: Floats | None
) -> Sums:
    kind = Pass.BORDER if kind == Pass.AT_NULL else kind
    return run_pass(_accumulate, design, snps, coefficients, kind, whiteners)


@kernel
def _rows_times(rows: Floats, matrix: Floats, out: Floats) -> None:
    whole = len(matrix) // 4 * 4
    for i in range(len(rows)):
        target = out[i]
        for j in range(0, whole, 4):  # four rows for each store, in the order of one at a time
            a, b, c, d = rows[i, j], rows[i, j + 1], rows[i, j + 2], rows[i, j + 3]
            for m in range(len(target)):
                total = target[m] + a * matrix[j, m] + b * matrix[j + 1, m]
                target[m] = total + c * matrix[j + 2, m] + d * matrix[j + 3, m]
        for j in range(whole, len(matrix)):
            for m in range(len(target)):
                target[m] += rows[i, j] * matrix[j, m]


def rows_times(rows: Floats, matrix: Floats) -> Floats:
    """rows @ matrix. Unlike BLAS, it gives a row the same bits among any others."""
    out = np.zeros((len(rows), matrix.shape[1]))
    _rows_times(np.ascontiguousarray(rows), np.ascontiguousarray(matrix), out)
    return out
