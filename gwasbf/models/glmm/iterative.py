"""The iterative logistic mixed model, for cohorts too large for an n × n matrix.

As in SAIGE (Zhou et al. 2018), conjugate gradients fit the null, and a factor that is calibrated on
a few SNPs gives each score's variance.
"""

from collections.abc import Sequence

import numpy as np

from gwasbf.models.fits import NullFit
from gwasbf.models.glmm.iterative_fit import IterativeGlmmFit, IterativeScores
from gwasbf.models.glmm.iterative_solving import GlmmFitter, linear_h2
from gwasbf.models.glmm.null import GlmmNull
from gwasbf.models.glmm.trait_null import with_axes
from gwasbf.models.lmm.iterative import IterativeNull
from gwasbf.models.lmm.iterative_solving import Calibrated
from gwasbf.models.logistic import cases_of
from gwasbf.models.null import Stratum
from gwasbf.models.saved_null import Entries, lacks_sexes
from gwasbf.study.trait_groups import TraitGroup

_UNCALIBRATED = Calibrated(1.0, 1.0, np.empty(0))  # where the covariates decide every outcome


class IterativeGlmm(GlmmNull, IterativeNull):
    saved_contents = ("their fitted risks",)
    fitter_type = GlmmFitter

    def _trait_fit(self, group: TraitGroup, stratum: Stratum) -> IterativeGlmmFit:
        (index,), left_out = group.traits, stratum.left_out
        name, tau = self.study.traits[index].name, self.tau[index]
        entries = Entries.of(self.study, group, stratum.kind, self._rows)
        if (own := entries.own(name)).axes not in self._arrays:
            raise lacks_sexes("the null model")
        basis = with_axes(group.regression.basis, self._arrays[own.axes])
        risks = self._arrays[own.shared(left_out, "risks")]
        null = IterativeScores(cases_of(group)[:, 0], risks, basis, self.dispersion[index])
        calibrated = self._calibrated(own, left_out, name) if null.scale.any() else _UNCALIBRATED
        if solve := self._row_solver(entries, null.basis, left_out, linear_h2(tau), null.scale):
            null.solver = lambda rows: solve(rows) / (1 + tau)
        axes = self._axes(own, left_out, [calibrated], len(risks))
        return IterativeGlmmFit(group, null, tau, calibrated, axes, self.spec)

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        alone = (group.only([column]) for group in groups for column in range(len(group.traits)))
        return [self._trait_fit(group, stratum) for group in alone]
