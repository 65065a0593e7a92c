"""Least-squares means (Searle, Speed and Milliken 1980) in y = line + factors + noise.

The lines are absorbed, so their number costs nothing. With F the records × levels incidence of the
factors, and F̄ its mean over each line's nᵢ records,

    C b = Fᵀ(y − ȳ),     C = FᵀF − F̄ᵀ diag(n) F̄
    mᵢ = ȳᵢ − (F̄ᵢ − a)ᵀb,     Var mᵢ = σ² [1/nᵢ + (F̄ᵢ − a)ᵀ C⁻ (F̄ᵢ − a)]

where a is the mean of F over the distinct combinations of levels. Two lines can be compared only if
their F̄ differ by nothing along the null space of C. That splits the lines into connected sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from gwasbf.core.arrays import Bools, Floats, Ints

_SINGULAR = 1e-9  # a pivot of C, over the largest count
_APART = 1e-6  # along a null vector of C
_CELLS_AT_ONCE = 2**22


def numbered(*codes: Ints) -> Ints:
    """A number from 0 for each distinct combination, in sorted order."""
    found = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        found = np.unique(found * (each.max() + 1) + each, return_inverse=True)[1]
    return found


def firsts(groups: Ints) -> Ints:
    """The first member of each group."""
    return np.unique(groups, return_index=True)[1]


def group_means(groups: Ints, values: Floats) -> Floats:
    return np.bincount(groups, values) / np.bincount(groups)


def _incidence(codes: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


@dataclass(frozen=True)
class Fit:
    effects: Floats  # b
    of_factors: Floats  # Fb, for each record
    line_averages: Floats  # ȳ
    residuals: Floats


class Design:
    """What the records' lines and levels decide, whatever the trait."""

    def __init__(self, lines: Ints, factors: Sequence[Ints]) -> None:
        """`lines` must use every number up to its largest."""
        self.lines, self.counts = lines, np.bincount(lines)
        levels = [numbered(factor) for factor in factors or [np.zeros_like(lines)]]
        self._cells = numbered(*levels)
        self._levels = sparse.hstack([_incidence(each) for each in levels], format="csr")
        sums = _incidence(lines).T @ self._levels
        self._shares = sparse.csr_array(sparse.diags_array(1 / self.counts) @ sums)
        information = (self._levels.T @ self._levels - sums.T @ self._shares).toarray()
        self._inverse, self.rank, null_vector = self._invert(information)
        self.df = len(lines) - len(self.counts) - self.rank
        self.sets = self._connected_sets(self._shares @ null_vector)

    def _invert(self, information: Floats) -> tuple[Floats, int, Floats]:
        """A generalised inverse by pivoted Cholesky, the rank, and a generic null vector."""
        size, least = len(information), _SINGULAR * self._levels.sum(axis=0).max()
        null_vector = np.random.default_rng(0).uniform(1, 2, size)
        if information.diagonal().max() <= least:
            return np.zeros((size, size)), 0, null_vector
        factor, pivots, rank, _ = lapack.dpstrf(information.T, tol=least, overwrite_a=True)
        kept, free = pivots[:rank] - 1, pivots[rank:] - 1
        head = np.triu(factor[:rank, :rank])
        null_vector[kept] = -linalg.solve_triangular(head, factor[:rank, rank:] @ null_vector[free])
        head = lapack.dpotri(head, overwrite_c=True)[0]
        head += np.triu(head, 1).T
        information[:] = 0
        information[np.ix_(kept, kept)] = head
        return information, rank, null_vector

    @staticmethod
    def _connected_sets(along_null: Floats) -> Ints:
        """Each line's set, numbered from the largest."""
        order = np.argsort(along_null)
        sets = np.empty(len(order), np.int64)
        sets[order] = np.concatenate(
            [[0], np.cumsum(np.diff(along_null[order]) > _APART / len(order) ** 0.5)]
        )
        return np.argsort(np.lexsort((firsts(sets), -np.bincount(sets))))[sets]

    def fit(self, y: Floats) -> Fit:
        averages = group_means(self.lines, y)
        within = y - averages[self.lines]
        effects = self._inverse @ (self._levels.T @ within)
        of_factors = self._levels @ effects
        residuals = within - of_factors + (self._shares @ effects)[self.lines]
        return Fit(effects, of_factors, averages, residuals)

    def _target(self, members: Bools) -> Floats:
        """a, for the lines of one set."""
        records = np.flatnonzero(members[self.lines])
        return self._levels[records[firsts(self._cells[records])]].mean(axis=0)

    def means(self, fit: Fit, members: Bools) -> Floats:
        """Of the lines of one set."""
        adjusted = fit.line_averages - self._shares @ fit.effects
        return adjusted[members] + self._target(members) @ fit.effects

    def variances(self, members: Bools) -> tuple[Floats, float]:
        """Over σ²: that of each mean in one set, and half the average of a difference's."""
        shares, own = self._shares[np.flatnonzero(members)], 1 / self.counts[members]
        step = _CELLS_AT_ONCE // len(self._inverse) + 1
        parts = (shares[start : start + step] for start in range(0, len(own), step))
        squares = np.concatenate([(part * (part @ self._inverse)).sum(axis=1) for part in parts])

        def around(centre: Floats) -> Floats:
            solved = self._inverse @ centre
            return squares - 2 * (shares @ solved) + centre @ solved

        spread = around(shares.mean(axis=0)).sum() / max(len(own) - 1, 1)
        return own + around(self._target(members)), float(own.mean() + spread)


def sequential_contrasts(values: Floats, variances: Floats) -> Floats:
    """Each environment less the line's weighted mean in the earlier ones, or NaN.

    `values` is lines × environments, with NaN for gaps. Whatever a line has in all environments
    cancels exactly. These are recursive residuals (Brown, Durbin and Evans 1975): if the
    environments' noise has these `variances`, they are uncorrelated and keep those variances.
    """
    weights = np.where(np.isnan(values), 0, 1 / variances)
    precision = np.cumsum(weights, axis=1)[:, :-1]
    precision[precision == 0] = np.nan
    earlier = np.cumsum(weights * np.nan_to_num(values), axis=1)[:, :-1] / precision
    return (values[:, 1:] - earlier) / np.sqrt(1 + 1 / (precision * variances[1:]))
