"""The exact mixed model for means of unequal precision: V = h²K + (1 − h²)D.

D is diagonal, inversely proportional to the weights, and has mean 1. So h² is that of a sample with
the average residual variance. Multiplying the trait, the covariates and the SNPs by S = D^(−½)
gives the ordinary model, with the kernel SKS.
"""

from collections.abc import Sequence

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.grm.matrices import covariates_and_traits
from gwasbf.models.lmm.whitenings import FittedWhitenings, Rotations
from gwasbf.stats.reduction import reduce_kernel
from gwasbf.stats.reml import H2_CAP, reml_h2
from gwasbf.stats.whitening import Rotation, Spectral, Triangular, Weighted
from gwasbf.study.genome import WHOLE
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import TraitGroup


class WeightedWhitenings(FittedWhitenings):
    """Each trait has weights, and so a kernel, of its own."""

    def matrices(self, group: TraitGroup) -> tuple[int, int]:
        return len(group.traits), 2

    def fit(self, study: Study, groups: Sequence[TraitGroup]) -> dict[int, float]:
        self._study = study
        return super().fit(study, groups)

    def _roots(self, group: TraitGroup, column: int) -> Floats:
        weights = self._study.traits[group.traits[column]].weights
        assert weights is not None
        return np.sqrt(weights[group.members] * np.mean(1 / weights[group.members]))

    def _kernel(self, left_out: int, group: TraitGroup, roots: Floats) -> Floats:
        kernel = self._normalized(left_out, group)
        kernel *= roots
        kernel *= roots[:, None]
        return kernel

    def _fit_h2(self, group: TraitGroup) -> list[float]:
        found, k = [], group.regression.basis.shape[1]
        for column in range(len(group.traits)):
            roots = self._roots(group, column)
            columns = covariates_and_traits(group.only([column])) * roots[:, None]
            reduced = reduce_kernel(self._kernel(WHOLE, group, roots), columns, k)
            found.append(min(reml_h2(reduced.for_trait(0)), H2_CAP))
        return found

    def _rotation(self, left_out: int, group: TraitGroup, roots: Floats, h2: float) -> Rotation:
        if not self._wants_eigenvectors(group, 1):
            try:
                return Triangular.of(self._kernel(left_out, group, roots), h2)
            except np.linalg.LinAlgError:
                pass  # Its eigenvalues need clipping.
        return Spectral.of(self._kernel(left_out, group, roots))

    def rotations(self, left_out: int, group: TraitGroup, h2: Sequence[float]) -> Rotations:
        found: Rotations = []
        for column, value in enumerate(h2):
            roots = self._roots(group, column)
            found.append((Weighted(self._rotation(left_out, group, roots, value), roots), [column]))
        return found
