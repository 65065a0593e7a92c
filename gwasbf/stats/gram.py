"""XᵀX over blocks of rows, at half the cost of a general product."""

from collections.abc import Iterable

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.stats.late_linalg import blas

# Above this many multiplications, products are made in single precision and summed in double.
# That halves the time, and moves an entry of K by about 1e-7.
DOUBLE_PRECISION_WORK = 5e10
_SINGLE_RUN = 8192  # rows summed in single precision before they join the total
_TILE = 256


def product_type(n_rows: int, n_columns: int) -> type:
    return np.float64 if n_rows * n_columns**2 <= DOUBLE_PRECISION_WORK else np.float32


def mirror_lower(matrix: Floats) -> None:
    """Copy the lower triangle over the upper, a cached tile at a time."""
    for start in range(0, len(matrix), _TILE):
        rows = slice(start, start + _TILE)
        matrix[rows, rows] = np.tril(matrix[rows, rows]) + np.tril(matrix[rows, rows], -1).T
        for below in range(start + _TILE, len(matrix), _TILE):
            matrix[rows, below : below + _TILE] = matrix[below : below + _TILE, rows].T


def add_gram(total: Floats, blocks: Iterable[Floats], weight: float = 1.0) -> Floats:
    """total += weight × Σ blockᵀ block, in place. `total` is symmetric, double and C-ordered."""
    single, pending = None, 0
    for block in blocks:
        if block.dtype == np.float64:
            blas.dsyrk(weight, block.T, beta=1, c=total.T, overwrite_c=1)
            continue
        single = np.zeros(total.shape, np.float32) if single is None else single
        blas.ssyrk(1, block.T, beta=float(pending > 0), c=single.T, overwrite_c=1)
        pending += len(block)
        if pending >= _SINGLE_RUN:
            _add_lower(total, single, weight)
            pending = 0
    if single is not None and pending:
        _add_lower(total, single, weight)
    mirror_lower(total)
    return total


def _add_lower(total: Floats, part: Floats, weight: float) -> None:
    for start in range(0, len(total), 32):
        strip = np.s_[start : start + 32, : start + 32]
        total[strip] += np.float64(weight) * part[strip]
