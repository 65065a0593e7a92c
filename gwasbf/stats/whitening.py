"""Ways to whiten V = h²K + (1 − h²)I, for a GRM K. All act on rows over the samples."""

import functools
import threading
from typing import Any, Protocol

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.stats.late_linalg import lapack, linalg
from gwasbf.stats.reduction import eigendecompose

_STEP = 256


def cross_products(terms: Floats, weights: Floats | None = None) -> Floats:
    """Terms × terms × variants (× the columns of `weights`), summed over the last axis."""
    if weights is None:
        return np.einsum("avi,bvi->abv", terms, terms)
    return np.array([[(a * b) @ weights for b in terms] for a in terms])


class Root:
    """The cheap matrix S that whitens rows once they are rotated. Here it is diagonal."""

    def __init__(self, weights: Floats) -> None:
        self.weights, self.scale = weights, np.sqrt(weights)

    def times(self, rows: Floats) -> Floats:
        return rows * self.scale

    def transposed_times(self, rows: Floats) -> Floats:
        return rows * self.scale

    def cross_products(self, terms: Floats) -> Floats:
        """Of the terms after `times`."""
        return cross_products(terms, self.weights)


class DowndatedRoot(Root):
    """For the covariance D − EᵀE, with D diagonal and few rows in E.

    With B = E/√D, S is (I − BᵀB)^(−½)/√D. The bracket differs from I only along the eigenvectors
    of the small BBᵀ, as in Woodbury's identity (Hager 1989).
    """

    def __init__(self, diagonal: Floats, rows: Floats, least: float) -> None:
        """`least` is a bound on the covariance's eigenvalues, which rounding must not cross."""
        super().__init__(1 / diagonal)
        rows = rows * self.scale
        taken, turn = np.linalg.eigh(rows @ rows.T)
        self._axes = turn.T @ rows  # orthogonal, with the squared lengths `taken`
        self._left = np.sqrt(np.maximum(1 - taken, least / diagonal.max()))
        self._gain = 1 / (self._left * (1 + self._left))

    def _stretched(self, rows: Floats, gain: Floats) -> Floats:
        return rows + (rows @ self._axes.T * gain) @ self._axes

    def times(self, rows: Floats) -> Floats:
        return self._stretched(rows * self.scale, self._gain)

    def transposed_times(self, rows: Floats) -> Floats:
        return self._stretched(rows, self._gain) * self.scale

    def cross_products(self, terms: Floats) -> Floats:
        return cross_products(self.times(terms))

    def colour(self, rows: Floats) -> Floats:
        """The inverse of `times`."""
        return self._stretched(rows, -1 / (1 + self._left)) / self.scale

    def excess(self) -> Floats:
        """Rows whose Gram matrix is SᵀS less D⁻¹."""
        return self._axes * self.scale / self._left[:, None]


class Rotation(Protocol):
    """A matrix R with V⁻¹ = (SR)ᵀSR, for the `Root` S."""

    def root(self, h2: float) -> Root: ...

    def rotate(self, rows: Floats) -> Floats:
        """R times each row."""
        ...

    def rotate_back(self, rows: Floats) -> Floats:
        """Rᵀ times each row."""
        ...

    def precision_diagonal(self, h2: float) -> Floats:
        """The diagonal of V⁻¹."""
        ...

    def colour(self, rows: Floats, h2: float) -> Floats:
        """Rows with covariance V, from rows of independent standard normals."""
        ...


class Spectral:
    """K's eigenvectors: slow to find, but they serve every h²."""

    def __init__(self, eigenvalues: Floats, vectors: Floats) -> None:
        self.eigenvalues, self.vectors = eigenvalues, vectors

    @classmethod
    def of(cls, kernel: Floats) -> "Spectral":
        """Overwrites the kernel."""
        return cls(*eigendecompose(kernel))

    def weights(self, h2: float) -> Floats:
        return 1 / (h2 * self.eigenvalues + (1 - h2))

    def root(self, h2: float) -> Root:
        return Root(self.weights(h2))

    @functools.cached_property
    def by_sample(self) -> Floats:
        """The eigenvectors, with each sample's entries together."""
        return np.ascontiguousarray(self.vectors)

    @functools.cached_property
    def intercept(self) -> Floats:
        """The constant row of length 1, rotated."""
        return self.vectors.sum(axis=0) / np.sqrt(len(self.vectors))

    def rotate(self, rows: Floats) -> Floats:
        return rows @ self.vectors

    def rotate_back(self, rows: Floats) -> Floats:
        return rows @ self.vectors.T

    def precision_diagonal(self, h2: float) -> Floats:
        return np.einsum("ij,ij,j->i", self.vectors, self.vectors, self.weights(h2))

    def colour(self, rows: Floats, h2: float) -> Floats:
        # The symmetric root, which does not depend on the eigenvectors' arbitrary signs.
        return self.rotate_back(self.rotate(rows) / np.sqrt(self.weights(h2)))


class Downdated:
    """The GRM (K − FᵀF)/share for a few rows F, from the eigenvectors of K itself."""

    def __init__(self, whole: Spectral, rotated: Floats, share: float) -> None:
        """The intercept keeps the eigenvalue 1 that `normalize_kernel` gave it."""
        self._whole = Spectral(whole.eigenvalues / share, whole.vectors)
        self._rows = np.vstack([rotated, np.sqrt(1 - share) * whole.intercept]) / np.sqrt(share)

    def root(self, h2: float) -> DowndatedRoot:
        diagonal = h2 * self._whole.eigenvalues + (1 - h2)
        return DowndatedRoot(diagonal, np.sqrt(h2) * self._rows, 1 - h2)

    def rotate(self, rows: Floats) -> Floats:
        return self._whole.rotate(rows)

    def rotate_back(self, rows: Floats) -> Floats:
        return self._whole.rotate_back(rows)

    def precision_diagonal(self, h2: float) -> Floats:
        excess = self.rotate_back(self.root(h2).excess())
        return self._whole.precision_diagonal(h2) + np.einsum("ji,ji->i", excess, excess)

    def colour(self, rows: Floats, h2: float) -> Floats:
        return self.rotate_back(self.root(h2).colour(self.rotate(rows)))


class Triangular:
    """V's Cholesky factor: a tenth of the work, for one h²."""

    def __init__(self, lower: Floats) -> None:
        self.lower = lower
        self._spans = [slice(start, start + _STEP) for start in range(0, len(lower), _STEP)]

    @classmethod
    def of(cls, kernel: Floats, h2: float) -> "Triangular":
        """Overwrites the kernel."""
        kernel *= h2
        kernel[np.diag_indices_from(kernel)] += 1 - h2
        return cls(linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False))

    @functools.cached_property
    def _inverses(self) -> list[Floats]:
        inverses = (lapack.dtrtri(self.lower[span, span], lower=1)[0] for span in self._spans)
        return [inverse.astype(self.lower.dtype) for inverse in inverses]

    def root(self, h2: float) -> Root:
        return Root(np.ones(len(self.lower)))

    def rotate(self, rows: Floats) -> Floats:
        # Forward substitution by NumPy's products, which unlike SciPy's solver release the GIL.
        solved = np.empty(rows.shape, self.lower.dtype)
        for span, inverse in zip(self._spans, self._inverses, strict=True):
            known = solved[:, : span.start] @ self.lower[span, : span.start].T
            solved[:, span] = (rows[:, span] - known) @ inverse.T
        return solved

    def rotate_back(self, rows: Floats) -> Floats:
        return linalg.solve_triangular(self.lower, rows.T, "T", lower=True, check_finite=False).T

    def precision_diagonal(self, h2: float) -> Floats:
        inverse, _ = lapack.dtrtri(self.lower, lower=1)
        return np.einsum("ij,ij->j", inverse, inverse)

    def colour(self, rows: Floats, h2: float) -> Floats:
        return rows @ self.lower.T

    def precision_rows(self, start: int) -> Floats:
        """A strip of V⁻¹, from its diagonal on. Only the factor's trailing triangle bears on it."""
        lower, first = self.lower[start:, start:], start // _STEP
        steps = list(zip(self._spans, self._inverses[first:], strict=False))
        rows = np.eye(min(_STEP, len(lower)), len(lower))
        for span, inverse in steps:
            known = rows[:, : span.start] @ lower[span, : span.start].T
            rows[:, span] = (rows[:, span] - known) @ inverse.T
        for span, inverse in reversed(steps):
            known = rows[:, span.stop :] @ lower[span.stop :, span]
            rows[:, span] = (rows[:, span] - known) @ inverse
        return rows


class Weighted:
    """For h²K + (1 − h²)D with D diagonal, from a rotation for the kernel SKS, where S = D^(−½)."""

    def __init__(self, scaled: Rotation, roots: Floats) -> None:
        """`roots` is the diagonal of S."""
        self._scaled, self._roots = scaled, roots

    def root(self, h2: float) -> Root:
        return self._scaled.root(h2)

    def rotate(self, rows: Floats) -> Floats:
        return self._scaled.rotate(rows * self._roots)

    def rotate_back(self, rows: Floats) -> Floats:
        return self._scaled.rotate_back(rows) * self._roots

    def precision_diagonal(self, h2: float) -> Floats:
        return self._scaled.precision_diagonal(h2) * self._roots**2

    def colour(self, rows: Floats, h2: float) -> Floats:
        return self._scaled.colour(rows, h2) / self._roots


class Precision:
    """V⁻¹ in full, made when it is first needed. The threads that need it share out its strips."""

    def __init__(self, factor: Triangular) -> None:
        self._factor, self._matrix = factor, np.empty(factor.lower.shape)
        self._unmade = {start: threading.Lock() for start in range(0, len(factor.lower), _STEP)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Precision, (self._factor,)

    def _make(self, start: int) -> None:
        if start in self._unmade:
            rows, strip = self._factor.precision_rows(start), slice(start, start + _STEP)
            self._matrix[start:, strip], self._matrix[strip, start:] = rows.T, rows
            del self._unmade[start]

    def matrix(self) -> Floats:
        for waits in (False, True):
            for start, lock in self._unmade.copy().items():
                if lock.acquire(waits):
                    try:
                        self._make(start)
                    finally:
                        lock.release()
        return self._matrix
