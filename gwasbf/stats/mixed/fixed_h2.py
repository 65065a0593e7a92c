"""Generalised least squares for one SNP at a time, with h² fixed as in EMMAX (Kang et al. 2010)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.kernels.least_squares import Regression, Sums, residualize
from gwasbf.options.priors import Priors
from gwasbf.stats.estimates import Estimates
from gwasbf.stats.linear import linear_estimates, untestable
from gwasbf.stats.mixed.listed import MOSTLY_EXPLAINED, ListedTerms
from gwasbf.stats.whitening import Precision, Root, Rotation, Spectral, Triangular, cross_products

if TYPE_CHECKING:  # scipy.sparse is slow to load
    from gwasbf.stats.set_calls import SetCalls

ROUNDED_AWAY = 1e-13  # of RSS0: a smaller RSS1 is the subtraction's rounding


def for_each_trait(values: Floats, n_traits: int) -> Floats:
    return np.broadcast_to(values[..., None], (*values.shape, n_traits))


def _plain_sums(
    basis_shape: tuple[int, ...], sum_squares: Floats, sxx: Floats, sxy: Floats, rss0: Floats
) -> Sums:
    (n, k), shape = basis_shape, sxy.shape[1:]
    return Sums.of(
        np.full(shape, float(n)),
        np.full(shape, k),
        for_each_trait(sum_squares, shape[1]),
        for_each_trait(sxx, shape[1]),
        sxy,
        np.broadcast_to(rss0, shape),
    )


@dataclass(frozen=True)
class Prepared:
    """A block's terms with the covariates regressed out, then rotated; and its plain sums."""

    rotated: Floats  # terms × variants × samples
    plain: Sums

    @classmethod
    def of(cls, centred: Floats, regression: Regression, rotation: Rotation | None) -> "Prepared":
        """Overwrites `centred`. With no rotation, `rotated` is as `SingleSums` takes it.

        The generalised fit is the same whether or not the covariates are taken out first. Doing
        so keeps its digits when they nearly explain a SNP.
        """
        basis, (n, k) = regression.basis, regression.basis.shape
        sum_squares = cross_products(centred)
        rows = centred.reshape(-1, n)
        if k > 1:
            rows -= rows @ basis @ basis.T
        terms = rows.reshape(centred.shape)
        y = regression.residuals
        plain = _plain_sums(
            (n, k), sum_squares, cross_products(terms), terms @ y, (y**2).sum(axis=0)
        )
        return cls(rotation.rotate(rows).reshape(centred.shape) if rotation else terms, plain)

    def estimates(
        self, sxx: Floats, sxy: Floats, rss0: Floats, priors: Priors, asymptotic: bool = False
    ) -> Estimates:
        """The linear formulas on whitened sums. Only `pve` comes from the unwhitened data.

        Where a few samples set the estimate, it can exceed all that the trait has to explain. The
        whitened share then stands.
        """
        plain = self.plain
        white = Sums.of(plain.n, plain.rank, plain.sum_squares, sxx, sxy, rss0)
        rss1 = np.where(white.rss1 > ROUNDED_AWAY * rss0, white.rss1, 0)
        notes = untestable(replace(plain, rss0=rss0, rss1=rss1))
        found = linear_estimates(white, priors, asymptotic, notes)
        effects = np.stack([found.columns[name] for name in ("beta", "beta_dom")[: len(sxy)]])
        explained = np.einsum("a...,ab...,b...->...", effects, plain.sxx, effects)
        pve = np.where(explained > plain.rss0, found.columns["pve"], explained / plain.rss0)
        found.columns |= {"pve": pve, "n": plain.n}
        return found


class Whitened:
    """The null fit of traits that share their samples and their h²."""

    def __init__(
        self, rotation: Rotation, root: Root, basis: Floats, traits: Floats, h2: float
    ) -> None:
        """`basis` and `traits` are rotated rows, and `root` is the rotation's for this h²."""
        self.rotation, self.root, self.h2 = rotation, root, h2
        self.basis = np.linalg.qr(root.times(basis).T)[0]
        self.residuals = residualize(root.times(traits).T, self.basis)
        self.rss = (self.residuals**2).sum(axis=0)
        self.columns = root.transposed_times(np.column_stack([self.basis, self.residuals]).T).T

    @classmethod
    def of(cls, rotation: Rotation, basis: Floats, traits: Floats, h2: float) -> "Whitened":
        """From columns over the samples."""
        rotated = rotation.rotate(basis.T), rotation.rotate(traits.T)
        return cls(rotation, rotation.root(h2), *rotated, h2)

    def whiten(self, rows: Floats) -> Floats:
        return self.root.times(self.rotation.rotate(rows))

    def project(self, rows: Floats) -> Floats:
        """Rows whitened and freed of the covariates: with `residuals`, a plain linear problem."""
        return residualize(self.whiten(rows).T, self.basis).T

    def by_sample(self, whitened: Floats) -> Floats:
        """V⁻¹u, from whitened rows u."""
        return self.rotation.rotate_back(self.root.transposed_times(whitened))

    def solve(self, rows: Floats) -> Floats:
        """Px for each row x, where P is V⁻¹ less its part along the covariates."""
        return self.by_sample(self.project(rows))

    def projection_diagonal(self) -> Floats:
        precision = self.rotation.precision_diagonal(self.h2)
        return precision - (self.by_sample(self.basis.T) ** 2).sum(axis=0)

    def sums(self, rotated: Floats) -> tuple[Floats, Floats, Floats]:
        """Sxx, Sxy and RSS0, with variants × traits on the last axes."""
        return self.finish(self.root.cross_products(rotated), rotated @ self.columns)

    def finish(self, squares: Floats, products: Floats) -> tuple[Floats, Floats, Floats]:
        """`sums`, from xᵀV⁻¹x and the whitened x's products with the basis and the residuals."""
        k, n_traits = self.basis.shape[1], len(self.rss)
        sxx = squares - cross_products(products[..., :k])
        rss0 = np.broadcast_to(self.rss, (products.shape[1], n_traits))
        return for_each_trait(sxx, n_traits), products[..., k:], rss0


class SingleSums:
    """`Whitened.sums` in half the time, from terms that are not rotated.

    Only xᵀV⁻¹x needs the n² rotation. It is a sum of n squares, in which the rounding of single
    precision averages out. The products that can cancel stay in double.
    """

    def __init__(self, fit: Whitened) -> None:
        assert isinstance(fit.rotation, Triangular)
        self._fit, self._factor = fit, Triangular(fit.rotation.lower.astype(np.float32))
        self._columns = fit.rotation.rotate_back(fit.columns.T).T

    def sums(self, terms: Floats) -> tuple[Floats, Floats, Floats]:
        rotated = self._factor.rotate(terms.reshape(-1, terms.shape[-1]).astype(np.float32))
        squares = cross_products(rotated.reshape(terms.shape).astype(np.float64))
        return self._fit.finish(squares, terms @ self._columns)


class ListedPreparer:
    """`Prepared.of` for rare variants. Eigenvectors rotate one by a sum of its carriers' rows."""

    def __init__(self, regression: Regression, rotation: Spectral | None) -> None:
        self._shape, self._rotation = regression.basis.shape, rotation
        self._columns = np.ascontiguousarray(np.hstack([regression.basis, regression.residuals]))
        self._rss = (regression.residuals**2).sum(axis=0)
        if rotation:
            self._rotated_basis = rotation.rotate(regression.basis.T)

    def __call__(self, terms: ListedTerms) -> tuple[Prepared, Bools]:
        """With the variants that the covariates explain too well for these sums."""
        n, k = self._shape
        along, sxy = np.split(terms.times(self._columns), [k], axis=-1)
        squares, totals = terms.squares(), terms.sums(terms.values)
        sum_squares, sxx = squares - totals[:, None] * totals / n, squares - cross_products(along)
        plain = _plain_sums(self._shape, sum_squares, sxx, sxy, self._rss)
        rotated: Floats = np.empty((*sxy.shape[:2], 0))
        if self._rotation:
            rotated = terms.times(self._rotation.by_sample)
            rotated -= along @ self._rotated_basis
        rough = plain.varies() & ~(plain.unexplained() > MOSTLY_EXPLAINED)
        return Prepared(rotated, plain), rough[:, 0]

    def rotate_sets(self, calls: "SetCalls") -> Floats:
        """Without the covariates."""
        assert self._rotation
        along = calls.times(self._columns)[:, : self._shape[1]]
        return calls.times(self._rotation.by_sample) - along @ self._rotated_basis


class ListedSums:
    """`Whitened.sums` for rare variants under a Cholesky factor: from the carriers' part of V⁻¹."""

    def __init__(self, fit: Whitened) -> None:
        assert isinstance(fit.rotation, Triangular)
        self._fit, self._precision = fit, Precision(fit.rotation)
        self._columns = np.ascontiguousarray(fit.rotation.rotate_back(fit.columns.T).T)

    def sums(self, terms: ListedTerms) -> tuple[Floats, Floats, Floats]:
        squares = terms.squares(self._precision.matrix())
        return self._fit.finish(squares, terms.times(self._columns))

    def solve_sets(self, calls: "SetCalls") -> tuple[Floats, Floats]:
        """Each variant's Px, and its scores."""
        k = self._fit.basis.shape[1]
        along, scores = np.hsplit(calls.times(self._columns), [k])
        return calls.times(self._precision.matrix()) - along @ self._columns[:, :k].T, scores
