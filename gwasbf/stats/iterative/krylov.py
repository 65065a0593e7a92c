"""Krylov methods for a GRM K that is known only by its products. Vectors are columns."""

from collections.abc import Callable

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.stats.late_linalg import linalg

Times = Callable[[Floats], Floats]

MOST_STEPS = 1000
# For a K with mean diagonal 1. Rounding moves an eigenvalue of 0 by less than this.
RESOLUTION = 1e-5


def dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


class Lanczos:
    """The recurrence of Lanczos 1950 for each starting vector z, side by side.

    After s steps it gives the s-point Gauss rule for zᵀf(K)z, whatever f. The vectors lose their
    orthogonality, which repeats some nodes but splits their weights rightly, so none are kept.
    """

    def __init__(self, times: Times, starts: Floats) -> None:
        self._times, self.squares = times, dots(starts, starts)
        self._current: Floats = starts / np.sqrt(self.squares)
        self._previous: Floats = np.zeros(starts.shape)
        self._diagonal: list[Floats] = []
        self._off_diagonal: list[Floats] = [np.zeros(len(self.squares))]

    def _step(self) -> None:
        image = self._times(self._current)
        image -= self._off_diagonal[-1] * self._previous
        diagonal = dots(image, self._current)
        image -= diagonal * self._current
        off_diagonal = np.sqrt(dots(image, image))
        off_diagonal[off_diagonal < RESOLUTION] = (
            0  # z's whole span is found, and its rule is exact
        )
        image /= np.where(off_diagonal > 0, off_diagonal, np.inf)
        self._previous, self._current = self._current, image
        self._diagonal.append(diagonal)
        self._off_diagonal.append(off_diagonal)

    def rule(self, column: int, steps: int) -> tuple[Floats, Floats]:
        """Nodes, and weights that sum to 1."""
        while len(self._diagonal) < steps:
            self._step()
        diagonal, off_diagonal = (
            np.array(rows[:steps])[:, column] for rows in (self._diagonal, self._off_diagonal)
        )
        nodes, vectors = linalg.eigh_tridiagonal(diagonal, off_diagonal[1:], lapack_driver="stev")
        return np.maximum(nodes, RESOLUTION), vectors[0] ** 2


class BlockLanczos:
    """One recurrence for orthonormal vectors W, which gives a rule for the matrix Wᵀf(K)W."""

    def __init__(self, times: Times, start: Floats) -> None:
        self._times, self._current, self._behind = times, start, np.zeros(start.shape)
        self._blocks: list[tuple[Floats, Floats]] = []  # on the diagonal, and below it

    def _step(self) -> None:
        image = self._times(self._current) - self._behind
        diagonal = self._current.T @ image
        left, sizes, right = np.linalg.svd(image - self._current @ diagonal, full_matrices=False)
        kept = sizes > 100 * RESOLUTION  # an eigenvector among the covariates leaves nothing
        below = sizes[kept, None] * right[kept]
        self._behind, self._current = self._current @ below.T, left[:, kept]
        self._blocks.append((diagonal, below))

    def rule(self, steps: int) -> tuple[Floats, Floats]:
        """Nodes, and A such that Wᵀf(K)W is about A diag(f(nodes)) Aᵀ."""
        while len(self._blocks) < steps and self._current.shape[1]:
            self._step()
        blocks = self._blocks[:steps]
        matrix, start = linalg.block_diag(*(diagonal for diagonal, _ in blocks)), 0
        for diagonal, below in blocks[:-1]:
            stop = start + len(diagonal)
            matrix[stop : stop + len(below), start:stop] = below
            start = stop
        nodes, vectors = np.linalg.eigh(matrix)
        return np.maximum(nodes, RESOLUTION), vectors[: len(blocks[0][0])]


def conjugate_gradients(
    times: Callable[[Floats, Ints], Floats], targets: Floats, h2: Floats, tolerance: float | Floats
) -> Floats:
    """Solves [h²K + (1 − h²)I] x = target, for each column with its own h² and its own K.

    The method is that of Hestenes and Stiefel 1952. `times` is told which columns it is given,
    since those that have converged drop out.
    """
    solved, live = np.empty(targets.shape), np.arange(targets.shape[1])
    guess, residual, direction = np.zeros_like(targets, order="C"), targets.copy(), targets.copy()
    size = dots(residual, residual)
    enough = tolerance**2 * size
    for _ in range(MOST_STEPS):
        if (done := size <= enough[live]).any():
            solved[:, live[done]] = guess[:, done]
            live, size = live[~done], size[~done]
            guess, residual = guess.compress(~done, axis=1), residual.compress(~done, axis=1)
            direction = direction.compress(~done, axis=1)
        if not len(live):
            return solved
        image = times(direction, live)
        image *= h2[live]
        image += (1 - h2[live]) * direction
        step = size / dots(direction, image)
        guess += step * direction
        residual -= step * image
        size, before = dots(residual, residual), size
        direction *= size / before
        direction += residual
    raise GwasbfError(
        f"conjugate gradients did not converge in {MOST_STEPS:,} steps, with h² = "
        f"{h2[live].max():.5g}; use --solver exact"
    )


def leading_span(times: Times, start: Floats, passes: int) -> Floats:
    """Orthonormal columns that span K's powers of `start`. Fewer, if K has a lower rank."""
    for _ in range(passes):
        start = times(start)
        squares, axes = np.linalg.eigh(start.T @ start)
        kept = squares > 1e-10 * squares[-1]
        start = start @ (axes[:, kept] / np.sqrt(squares[kept]))
    return start
