"""A symmetric matrix made tridiagonal by a rotation, which is applied to some columns too.

LAPACK's reduction reads the whole matrix once for each of its columns, and so waits on memory. A
large matrix is first made banded by matrix products, and the band then fits in the cache
(Bischof et al. 2000).
"""

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.kernels.band_tridiagonal import BAND, chase_bulges, empty_band
from gwasbf.stats.late_linalg import blas, lapack

BANDED_FROM = 2500  # rows
ROWS_A_COLUMN = 16  # with fewer, rotating the columns along the band cancels the gain
_RUN = 4 * BAND  # columns that are reduced before the rest of the matrix moves up

Tridiagonal = tuple[Floats, Floats, Floats]  # the diagonal, the off-diagonal, and the columns


def tridiagonalize(matrix: Floats, columns: Floats) -> Tridiagonal:
    """Overwrites the matrix, which is C-ordered."""
    suits_band = len(matrix) >= max(BANDED_FROM, ROWS_A_COLUMN * columns.shape[1])
    return (through_band if suits_band else directly)(matrix, columns)


def directly(matrix: Floats, columns: Floats) -> Tridiagonal:
    n = len(matrix)
    work = int(lapack.dsytrd_lwork(n, lower=1)[0])
    reflectors, diagonal, off_diagonal, scales, _ = lapack.dsytrd(
        matrix.T, lower=1, lwork=work, overwrite_a=1
    )
    # Shifted up one row, the reflectors lie as a QR factor's do, with a last row of zeros.
    reflectors[0, 1:] = 0
    shifted = reflectors.ravel("F")[1 : 1 + n * (n - 1)].reshape((n, n - 1), order="F")
    lower_rows = np.roll(columns, -1, axis=0)
    rotated = lapack.dormqr("L", "T", shifted, scales, lower_rows, 64 * (n + columns.shape[1]))[0]
    return diagonal, off_diagonal, np.roll(rotated, 1, axis=0)


def through_band(matrix: Floats, columns: Floats) -> Tridiagonal:
    n, band, rest = len(matrix), empty_band(len(matrix)), matrix.T
    rows = np.zeros((columns.shape[1], len(band)))
    rows[:, :n] = columns.T
    for done in range(0, n, _RUN):
        for start in range(0, min(_RUN, len(rest)), BAND):
            if start + BAND < len(rest):
                _clear_below_band(rest, start, rows[:, done:n])
        for column in range(min(_RUN, len(rest))):
            entries = rest[column : column + BAND + 1, column]
            band[done + column, BAND : BAND + len(entries)] = entries
        rest = _without_first(rest, _RUN)
    chase_bulges(band, rows)
    return band[:n, BAND].copy(), band[: n - 1, BAND + 1].copy(), rows[:, :n].T


def _clear_below_band(lower: Floats, start: int, rows: Floats) -> None:
    """In BAND columns from `start`, by the reflections I − V T Vᵀ. They leave their R there."""
    below = start + BAND
    count = min(BAND, len(lower) - below)
    factored, t, _ = lapack.dgeqrt(count, lower[below:, start:below])
    lower[below : below + count, start:below] = factored[:count]
    v = np.zeros((len(lower), count), order="F")
    v[below:] = factored[:, :count]
    v[below : below + count] = np.tril(factored[:count, :count], -1) + np.eye(count)
    vt = blas.dtrmm(1, t, v, side=1)
    image = blas.dsymm(1, lower, vt, lower=1)
    image[:below] = 0
    image = blas.dgemm(-0.5, v, blas.dgemm(1, vt, image, trans_a=1), 1, image, overwrite_c=1)
    blas.dsyr2k(-1, v, image, 1, lower, lower=1, overwrite_c=1)
    rows -= blas.dgemm(1, v, blas.dgemm(1, vt, rows.T, trans_a=1)).T


def _without_first(lower: Floats, count: int) -> Floats:
    """The trailing triangle, moved to the start of the same memory: SciPy takes no submatrix."""
    size = max(len(lower) - count, 0)
    smaller = lower.ravel("F")[: size**2].reshape((size, size), order="F")
    for column in range(size):
        smaller[column:, column] = lower[count + column :, count + column]
    return smaller
