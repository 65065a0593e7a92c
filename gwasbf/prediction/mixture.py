"""--model mixture: small effects at every SNP, and large ones at a few that the data picks out.

It is the counterpart of BayesR (Erbe et al. 2012), by the engine of `grm/mixture.py`. A
case/control trait is fitted as the working response of its covariates' logistic regression, so that
effects are log odds ratios. Held-out genetic values then set their final scale.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.grm.mixture import MOST_SWEEPS, PROBES, MixtureEngine, mixture_bytes
from gwasbf.kernels.least_squares import residualize
from gwasbf.prediction.features import columns_of
from gwasbf.prediction.iterative import DRAW_TOLERANCE, DRAWS, operator_of
from gwasbf.prediction.model import MixturePosterior, Prior
from gwasbf.prediction.predictors import interval, predictor_of
from gwasbf.prediction.proxies import averaged_over_proxies
from gwasbf.prediction.training import TrainingSet
from gwasbf.stats.regression.risks import risk_coefficients
from gwasbf.study.genome import WHOLE

MOST_REFITTED = 48  # SNPs, which one pass gives
MOST_RATIO = 2.0  # beyond it, the SNP all but separates cases from controls


class MixtureTraining:
    """One training set's fit. A quantitative trait has weights of 1."""

    def __init__(self, training: TrainingSet, seed: int) -> None:
        self._training, self._seed, self._source = training, seed, training.source("additive")
        n, k = training.basis.shape
        reserve = mixture_bytes(n, len(self._source), k) + 80 * DRAWS * n
        self._matrix, self._y, weights = operator_of(training, reserve), training.y, None
        with threadpool_limits(1):  # the same bits under any --threads
            if training.trait.is_zero_one:
                risks = special.expit(training.basis @ risk_coefficients(self._y, training.basis))
                weights = np.sqrt(risks * (1 - risks))
                self._y = weights * special.logit(risks) + (self._y - risks) / weights
            self._weights = np.ones((n, 1)) if weights is None else weights[:, None]
            self._basis, self._triangle = np.linalg.qr(self._weights * training.basis)
            with np.errstate(invalid="ignore"):  # a SNP that a fold lacks has an infinite scale
                engine = MixtureEngine(self._matrix, self._basis, seed, weights)
        (self.fit,) = engine.fit(self._y[:, None])
        self._solver, self._averaged = engine.solver, None
        with threadpool_limits(1):
            if weights is None:
                self._averaged = averaged_over_proxies(engine, self._y, self.fit, seed)
                self.fit = self._averaged.fit if self._averaged else self.fit
            else:
                self.fit = replace(self.fit, means=self.fit.means + self._overshoots())
        self._noise = (1 - self.fit.h2) * self.fit.variance
        if self.fit.sweeps >= MOST_SWEEPS and not training.is_fold:
            log.warning(
                f"{training.trait.name}: the mixture had not settled after {MOST_SWEEPS} sweeps; "
                "check its accuracy with --folds."
            )

    def _overshoots(self) -> Floats:
        """What to add to the effects. One Newton step overstates an allele that multiplies a small
        risk, so each clear effect is scaled as a logistic regression on them all would have it."""
        fit, training, changes = self.fit, self._training, np.zeros(len(self.fit.means))
        clear = np.argsort(-fit.pip, kind="stable")[: min(MOST_REFITTED, (fit.pip > 0.5).sum())]
        if not len(clear):
            return changes
        snps = self._matrix.genotypes_of(clear)
        design = np.column_stack([training.basis, snps / np.sqrt(len(snps))])
        stepped = np.linalg.lstsq(self._weights * design, self._y)[0][-len(clear) :]
        logistic = risk_coefficients(training.y, design)[-len(clear) :]
        changes[clear] = fit.large[clear] * (np.clip(logistic / stepped, 0, MOST_RATIO) - 1)
        return changes

    def _errors(self, on_basis: Floats) -> Floats:
        """[α effects] × draws. Draw each large effect's error, and the small effects from their
        prior. The small effects' estimate on a trait made of those leaves the posterior's error."""
        matrix, fit, weights = self._matrix, self.fit, self._weights
        rng, small = np.random.default_rng([self._seed, 3]), fit.h2 / matrix.mean_diagonal()
        sds = np.sqrt(fit.large_variances + small * fit.variance)
        effects = sds[:, None] * rng.standard_normal((len(sds), DRAWS))
        if averaged := self._averaged:
            drawn = np.linspace(0, averaged.errors.shape[1] - 1, DRAWS).astype(int)
            of_small = rng.normal(0, np.sqrt(small * fit.variance), (len(averaged.snps), DRAWS))
            effects[averaged.snps] = averaged.errors[:, drawn] + of_small
        noise = np.sqrt(self._noise) * rng.standard_normal((matrix.n, DRAWS))
        matrix.label = "Drawing from the posterior"
        traits = residualize(weights * matrix.combine(effects) + noise, self._basis)
        each = np.full(DRAWS, WHOLE), np.full(DRAWS, fit.h2)
        solved = self._solver.solve(traits, *each, DRAW_TOLERANCE)
        for snps, scores in matrix.scores(weights * solved):
            effects[snps] -= small * scores
        fixed = -np.linalg.solve(self._triangle, self._basis.T @ noise + on_basis.T @ effects)
        return np.concatenate([fixed, effects], dtype=np.float32)

    def _warn_of_no_signal(self) -> None:
        """At h² = 0, its estimate has the variance 2 / Σ (λ − mean λ)², over K's eigenvalues."""
        fit, (n, k) = self.fit, self._basis.shape
        if self._training.is_fold or fit.pip.sum() > 1:
            return
        probes = np.random.default_rng([self._seed, 5]).choice([-1.0, 1.0], (n, PROBES))
        probes = residualize(probes, self._basis)
        image = self._weights * self._matrix.kinship_times(self._weights * probes)
        image = residualize(image, self._basis)
        image -= probes * np.vdot(probes, image) / (PROBES * (n - k))
        if fit.h2 * np.sqrt(np.square(image).sum() / PROBES / 2) < 2:
            log.warning(
                f"{self._training.trait.name}: no SNP has a large effect, and h² is within two "
                "standard errors of 0. The fit takes h² as known, so `genetic_sd` and the effects' "
                "`sd` may be far too small."
            )

    def posterior(self) -> MixturePosterior:
        matrix, fit, weighted = self._matrix, self.fit, self._weights * self._basis
        with threadpool_limits(1):
            genetic = matrix.combine(fit.means[:, None])
            scores = matrix.all_scores(np.hstack([genetic, weighted]))
            # The model's features are centred on all present samples, and the matrix on these.
            on_basis = scores[:, 1:] + np.outer(matrix.means, weighted.sum(axis=0))
            fixed = np.linalg.solve(self._triangle, self._y @ self._basis - fit.means @ on_basis)
            errors = self._errors(on_basis)
            self._warn_of_no_signal()
            unknown = np.mean(matrix.combine(errors[len(fixed) :].astype(float)) ** 2)
        variances = {"additive": float(np.mean(genetic**2) + unknown)}
        prior = Prior(variances, self._noise, {"additive": self._source})
        shares = fit.means * scores[:, 0] / matrix.n
        log_odds = self._training.trait.is_zero_one
        return MixturePosterior(
            prior, fixed, fit.means, fit.variances, fit.pip, errors, shares, log_odds
        )


@dataclass(frozen=True)
class HeldOut:
    """For each training sample, from the fit without its fold."""

    prediction: Floats
    genetic: Floats
    covered: float  # the share within their 95% intervals; NaN for case/control


def _risks(training: TrainingSet, genetic: Floats, folds: Ints) -> Floats:
    """Each fold's, at the scale that the other folds give."""
    risks, design = np.empty(len(folds)), np.column_stack([training.basis, genetic])
    for own in (folds == fold for fold in np.unique(folds)):
        others = training.y[~own], training.basis[~own], genetic[~own]
        risks[own] = special.expit(design[own] @ risk_coefficients(*others))
    return risks


def mixture_held_out(training: TrainingSet, folds: Ints, seed: int) -> HeldOut:
    training.free_memory()
    mean, half_width, genetic = np.full((3, len(folds)), np.nan)
    progress = Progress("Cross-validating", folds.max() + 1, "fits")
    for fold in range(folds.max() + 1):
        others, rows = training.without(folds == fold), np.flatnonzero(folds == fold)
        if training.trait.is_zero_one:
            effects = MixtureTraining(others, seed).fit.means
            genetic[rows] = columns_of([others.source("additive")], others.study.data, rows).times(
                effects
            )
        else:
            predictor = predictor_of(MixtureTraining(others, seed).posterior(), others.coding)
            found = predictor.predict(training.study.data.take(rows))
            mean[rows], genetic[rows] = found.mean, found.genetic
            half_width[rows] = found.width * found.sd
        progress.advance(1)
    rows, y = training.rows, training.y
    if training.trait.is_zero_one:
        return HeldOut(_risks(training, genetic[rows], folds[rows]), genetic[rows], np.nan)
    low, high = interval(mean[rows], half_width[rows], binary=False)
    return HeldOut(mean[rows], genetic[rows], float(np.mean((low <= y) & (y <= high))))


def calibrated(
    fitted: MixturePosterior, training: TrainingSet, genetic: Floats
) -> MixturePosterior:
    """One Newton step from the covariates' fit gets the scale of the log odds only roughly, and
    not the intercept. `genetic` has the held-out values."""
    *fixed, slope = risk_coefficients(training.y, training.basis, genetic)
    effects, shares = slope * fitted.effects, slope**2 * fitted.shares
    return replace(fitted, fixed=np.array(fixed), effects=effects, shares=shares)
