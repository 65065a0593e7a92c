"""A GRM, or any kernel, rotated once into a form in which the likelihood at any h² costs O(n).

The eigenvectors make it diagonal. Householder's reduction, the first half of that work, makes it
tridiagonal, which gives the same likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.stats.late_linalg import lapack, linalg
from gwasbf.stats.tridiagonal import tridiagonalize

# For a GRM with mean diagonal 1. Single precision or text can push an eigenvalue down to ROUNDING.
# Averaging each pair over its own called SNPs, as GCTA does, can push one towards INDEFINITE.
ROUNDING, INDEFINITE = -1e-4, -0.1


def clip_eigenvalues(eigenvalues: Floats) -> Floats:
    lowest = eigenvalues.min()
    if lowest < INDEFINITE:
        raise GwasbfError(
            f"the kinship has an eigenvalue of {lowest:.3g} times its mean diagonal, so it is no "
            "covariance matrix; rebuild it with `gwasbf kinship`"
        )
    if lowest < ROUNDING:
        log.warning(f"The kinship has negative eigenvalues, down to {lowest:.2g}; they count as 0.")
    return np.maximum(eigenvalues, 0)


def normalize_kernel(kernel: Floats) -> float:
    """In place: centre, divide by the mean diagonal (which is returned), and add 11ᵀ/n.

    The addition moves the intercept's eigenvalue from 0 to 1. That changes no fit that has an
    intercept, and keeps V well conditioned as h² nears 1.
    """
    means = kernel.mean(axis=1)
    scale = float(kernel.diagonal().mean() - means.mean())
    if not scale > 1e-12 * abs(means.mean()):
        raise GwasbfError("the kinship is the same for all analysed samples; use more SNPs")
    shifts = means - (means.mean() + scale / len(kernel)) / 2
    for row, shift in zip(kernel, shifts, strict=True):
        row -= shifts + shift
        row /= scale
    return scale


@dataclass(frozen=True)
class Reduced:
    """A kernel and the columns [W y₁ y₂ …] in the same rotated basis."""

    eigenvalues: Floats  # all n of them
    diagonal: Floats  # shorter than n where the rest is zero, in the kernel and the columns
    off_diagonal: Floats
    columns: Floats
    k: int

    @property
    def n(self) -> int:
        return len(self.eigenvalues)

    def for_trait(self, trait: int) -> "Reduced":
        """As `Likelihood` takes it."""
        columns = self.columns[:, [*range(self.k), self.k + trait]]
        return replace(self, columns=np.asfortranarray(columns))

    def _excess_times(self, vectors: Floats) -> Floats:
        """(K − I) × vectors"""
        product = (self.diagonal - 1)[:, None] * vectors
        product[1:] += self.off_diagonal[:, None] * vectors[:-1]
        product[:-1] += self.off_diagonal[:, None] * vectors[1:]
        return product

    def terms(self, h2: float, order: int) -> tuple[Floats, Floats]:
        scales = h2 * self.eigenvalues + (1 - h2)
        rates = (self.eigenvalues - 1) / scales
        log_v = np.array([np.log(scales).sum(), rates.sum(), -(rates**2).sum()])
        *factor, _ = lapack.dpttrf(h2 * self.diagonal + (1 - h2), h2 * self.off_diagonal)
        solved, _ = lapack.dpttrs(*factor, self.columns)
        grams = [self.columns.T @ solved]
        if order > 0:
            pushed = self._excess_times(solved)
            grams.append(-solved.T @ pushed)
        if order > 1:
            grams.append(2 * pushed.T @ lapack.dpttrs(*factor, pushed)[0])
        return log_v[: order + 1], np.array(grams)


def from_eigenvalues(eigenvalues: Floats, rotated: Floats, k: int) -> Reduced:
    return Reduced(eigenvalues, eigenvalues, np.zeros(len(eigenvalues) - 1), rotated, k)


def eigendecompose(kernel: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, clipped at 0, and eigenvectors in columns. Overwrites the kernel."""
    values, vectors = linalg.eigh(kernel.T, overwrite_a=True, check_finite=False, driver="evd")
    return clip_eigenvalues(values), vectors


def contrast_axes(kernel: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The kernel's n − k eigenvalues and eigenvectors among the error contrasts.

    The kernel has no eigenvalue below rounding, and is overwritten. The covariates are projected
    out of it and given the eigenvalue −1, which sorts them first.
    """
    k, pushed = basis.shape[1], kernel @ basis
    pushed -= basis @ (basis.T @ pushed - np.eye(k)) / 2
    kernel -= np.hstack([basis, pushed]) @ np.hstack([pushed, basis]).T
    values, vectors = linalg.eigh(kernel.T, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(values[k:], 0), vectors[:, k:]


def reduce_kernel(kernel: Floats, columns: Floats, k: int) -> Reduced:
    """Through the tridiagonal form. Overwrites the kernel, which is symmetric and C-ordered."""
    diagonal, off_diagonal, rotated = tridiagonalize(kernel, columns)
    eigenvalues = linalg.eigvalsh_tridiagonal(diagonal, off_diagonal, lapack_driver="sterf")
    clipped = clip_eigenvalues(eigenvalues)
    if eigenvalues[0] > -1e-11:
        return Reduced(clipped, diagonal, off_diagonal, rotated, k)
    # Negative eigenvalues would break V near h² = 1, and can be clipped only in diagonal form.
    _, vectors = linalg.eigh_tridiagonal(diagonal, off_diagonal)
    return from_eigenvalues(clipped, vectors.T @ rotated, k)


def reduce_features(features: Floats, columns: Floats, k: int) -> Reduced:
    """For K = ΦᵀΦ, with Φ features × samples and fewer features than samples: O(nS²).

    This is the low-rank form of FaST-LMM (Lippert et al. 2011). Φ is centred, and W starts with
    the intercept, whose eigenvalue becomes 1 as in `normalize_kernel`.
    """
    values, axes = linalg.eigh(features @ features.T, overwrite_a=True, driver="evd")
    kept = values > 1e-12 * values[-1]
    values, axes = values[kept], axes[:, kept] / np.sqrt(values[kept])
    inside = axes.T @ (features @ columns)
    # What lies outside K's span meets only the identity, so its Gram matrix is all that counts.
    n_outside = features.shape[1] - len(values)
    outside = np.linalg.qr(columns - features.T @ (axes @ inside), mode="r")
    eigenvalues = np.concatenate([values, [1], np.zeros(n_outside - 1)])
    diagonal = np.concatenate([values, [1], np.zeros(len(outside) - 1)])
    off_diagonal = np.zeros(len(diagonal) - 1)
    return Reduced(eigenvalues, diagonal, off_diagonal, np.concatenate([inside, outside]), k)
