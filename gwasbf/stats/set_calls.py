"""Some sets' genotypes, held so that a rare variant costs only what its carriers need."""

import copy

import numpy as np
from scipy import sparse

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import NO_CALL, TWO_COPIES, Block, coding_values
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.packed import dense


class SetCalls:
    """Variants × samples: copies of the minor allele, with a missing call at the mean.

    A row may lack a constant, so it serves only where the covariates are then taken out.
    """

    def __init__(self, block: Block, listed: SparseCalls, means: Floats) -> None:
        signs, owners = np.where(means > 1, -1.0, 1.0), listed.rows[listed.owners]
        copies = coding_values("additive")[listed.codes]
        copies = np.where(listed.codes == NO_CALL, means[owners], copies)
        excess = (copies - 2 * (listed.usual == TWO_COPIES)[listed.owners]) * signs[owners]
        starts = np.searchsorted(owners, np.arange(len(block) + 1))
        shape = len(block), block.n_samples
        self._rare = sparse.csr_array((excess, listed.samples, starts), shape)
        self._block, self._signs = block, signs
        self._common = np.delete(np.arange(len(block)), listed.rows)
        centred = dense(block.take(self._common)) - means[self._common, None]
        self._dense = np.nan_to_num(centred, copy=False) * signs[self._common, None]

    def scaled(self, scale: Floats) -> "SetCalls":
        """With each sample's values multiplied by its own factor."""
        found = copy.copy(self)
        found._rare, found._dense = self._rare.copy(), self._dense * scale
        found._rare.data *= scale[self._rare.indices]
        return found

    def times(self, columns: Floats) -> Floats:
        """`columns` is C-ordered, or SciPy would copy it."""
        found = self._rare @ columns
        found[self._common] = self._dense @ columns
        return found

    def squares(self, weights: Floats) -> Floats:
        """Each row's, summed with the samples' weights."""
        found = self._rare.power(2) @ weights
        found[self._common] = self._dense**2 @ weights
        return found

    def dots(self, rows: Floats) -> Floats:
        """Each variant's product with its own one of these."""
        found = self._rare.multiply(rows).sum(axis=1)
        found[self._common] = np.einsum("vi,vi->v", self._dense, rows[self._common])
        return found

    def crossed(self, snps: Ints, rows: Floats) -> Floats:
        """Some variants' products with their own ones of these, as xᵀMx′ for a symmetric M."""
        (places, common), columns = self._common_among(snps), np.ascontiguousarray(rows[snps].T)
        found = self._rare[snps] @ columns
        found[places] = common @ columns
        return (found + found.T) / 2

    def _common_among(self, snps: Ints) -> tuple[Ints, Floats]:
        _, places, rows = np.intersect1d(snps, self._common, return_indices=True)
        return places, self._dense[rows]

    def gram(self, snps: Ints, weights: Floats) -> Floats:
        rare, (places, common) = self._rare[snps], self._common_among(snps)
        weighted = rare.copy()
        weighted.data *= weights[rare.indices]
        found = (weighted @ rare.T).toarray()
        crossed = weighted @ common.T
        crossed[places] = (common * weights) @ common.T
        found[:, places], found[places] = crossed, crossed.T
        return found

    def total(self, snps: Ints, weights: Floats) -> Floats:
        """Their weighted sum."""
        places, common = self._common_among(snps)
        return weights @ self._rare[snps] + weights[places] @ common

    def n_carriers(self, snps: Ints, per_copy: float = 1.0) -> int:
        """The samples that are called with a minor allele, or with half of one or more."""
        rare, common = self._rare[snps], np.intersect1d(snps, self._common)
        copies = dense(self._block.take(common))
        copies = np.where(self._signs[common, None] < 0, 2 - copies, copies)
        carries = np.asarray((copies >= per_copy / 2).any(axis=0))
        carries[rare.indices[rare.data >= 0.5]] = True  # a rare variant's mean is far less
        return int(carries.sum())
