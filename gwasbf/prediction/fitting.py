"""One trait's fit, with its cross-validation and the figures that sum it up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.progress import Progress
from gwasbf.grm.standardized import NoDominanceError
from gwasbf.options.penalties import Method
from gwasbf.parallel.machine import Machine
from gwasbf.prediction import bayes
from gwasbf.prediction.iterative import IterativeBayesFit
from gwasbf.prediction.kinship_blup import kinship_h2, kinship_posterior
from gwasbf.prediction.mixture import MixtureTraining, calibrated, mixture_held_out
from gwasbf.prediction.model import (
    ExactPosterior,
    KinshipPosterior,
    MonteCarloPosterior,
    PenalisedWeights,
    Posterior,
    Prior,
    TraitModel,
)
from gwasbf.prediction.penalised import PenalisedFit
from gwasbf.prediction.population import Population
from gwasbf.prediction.predictors import interval, predictor_of
from gwasbf.prediction.target_samples import TargetSamples
from gwasbf.prediction.training import TrainingSet
from gwasbf.stats.regression.folds import accuracy


@dataclass(frozen=True)
class TraitFit:
    model: TraitModel
    held_out: dict[str, Any] | None = None  # the columns of --held-out
    path: dict[str, Any] | None = None  # the columns of --path


def _posterior(
    training: TrainingSet, terms: Sequence[str], variances: Sequence[float], seed: int | None
) -> Posterior:
    """By the iterative solver if there is a `seed`, and else by the exact one."""
    if training.study.kinship is not None:
        return kinship_posterior(training, variances)
    if seed is not None:
        return IterativeBayesFit(training, seed).posterior(variances)
    try:
        return bayes.BayesFit(training, terms).posterior(variances)
    except NoDominanceError:
        if not training.is_fold:
            raise
    # The held-out fold has the only heterozygotes, as with one hybrid among inbred lines.
    at = terms.index("dominance")
    terms, variances = [*terms[:at], *terms[at + 1 :]], [*variances[:at], *variances[at + 1 :]]
    return bayes.BayesFit(training, terms).posterior(variances)


def bayes_held_out(
    training: TrainingSet,
    folds: Ints,
    models: Sequence[Sequence[str]],
    variances: Sequence[float] = (),
    iterative_seed: int | None = None,
) -> Floats:
    """Models × (mean, half-width) × training samples, each from a fit without its fold."""
    training.free_memory()
    found = np.empty((len(models), 2, len(folds)))
    progress = Progress("Cross-validating", (folds.max() + 1) * len(models), "fits")
    for fold in range(folds.max() + 1 if models else 0):
        others, rows = training.without(folds == fold), np.flatnonzero(folds == fold)
        held_out = training.study.data.take(rows)
        for of_model, terms in zip(found, models, strict=True):
            fitted = _posterior(others, terms, variances, iterative_seed)
            prediction = predictor_of(fitted, others.coding).predict(held_out)
            of_model[:, rows] = prediction.mean, prediction.width * prediction.sd
            progress.advance(1)
    return found[:, :, training.rows]


def cv_columns(training: TrainingSet, predicted: Floats) -> dict[str, float]:
    found = accuracy(training.y, predicted, training.trait.is_zero_one)
    return {f"cv_{name}": value for name, value in found.items()}


def _log_summary(summary: dict[str, Any]) -> None:
    shown = {k: v for k, v in summary.items() if k not in ("trait", "model", "loss", "note")}
    text = ", ".join(
        f"{k} {v:,}" if isinstance(v, int) else f"{k} {v:.6g}" for k, v in shown.items()
    )
    log.info(f"{summary['trait']} by {summary['model']}: {text}.")


def _trait_fit(
    training: TrainingSet,
    fitted: Posterior | PenalisedWeights,
    summary: dict[str, Any],
    cross_validation: tuple[Ints, Floats] | None,
) -> TraitFit:
    """`cross_validation` has the folds, and the held-out predictions."""
    trait, samples = training.trait, training.study.samples.take(training.rows)
    summary = {"trait": trait.name, "model": summary["model"], "n": len(samples)} | summary
    held_out = None
    if (features := training.study.features) is not None and features.genotypes.ploidy > 2:
        summary["ploidy"] = features.genotypes.ploidy
    if cross_validation is not None:
        folds, predicted = cross_validation
        summary |= {"folds": int(folds.max() + 1)} | cv_columns(training, predicted)
        held_out = samples.id_columns()
        held_out |= {
            "fold": folds[training.rows] + 1,
            "observed": training.y,
            "prediction": predicted,
        }
    _log_summary(summary)
    model = TraitModel(
        trait.name,
        trait.is_zero_one,
        samples.iid,
        samples.fid,
        training.coding,
        fitted,
        summary,
        trait.labels,
        trait.binary,
        Population.of(training.study.data.calls, training.rows),
    )
    return TraitFit(model, held_out)


def _variance_columns(prior: Prior) -> dict[str, float]:
    total = float(sum(prior.variances.values()))
    parts = {f"vg_{term}": v for term, v in prior.variances.items() if len(prior.variances) > 1}
    return {"vg": total, **parts, "ve": prior.noise, "h2": total / (total + prior.noise)}


def fit_bayes(
    training: TrainingSet,
    terms: Sequence[str],
    variances: Sequence[float],
    folds: Ints | None,
    iterative_seed: int | None,
) -> TraitFit:
    fitted = _posterior(training, terms, variances, iterative_seed)
    summary: dict[str, Any] = {
        "model": "bayes",
        "n_features": bayes.n_features(fitted.prior.sources),
    }
    summary |= _variance_columns(fitted.prior)
    if isinstance(fitted, KinshipPosterior):
        del summary["n_features"]
        summary["h2"] = kinship_h2(training, fitted.prior)
    if isinstance(fitted, MonteCarloPosterior):
        summary |= {"mc_se": fitted.mc_se, "note": "approximate"}
    if terms and not variances and summary["vg"] == 0:
        log.warning(
            f"{training.trait.name}: the evidence is highest with no variance for "
            f"{'+'.join(terms)}, so every effect is 0; --variances sets another prior."
        )
    if folds is None:
        return _trait_fit(training, fitted, summary, None)
    mean, half_width = bayes_held_out(training, folds, [terms], variances, iterative_seed)[0]
    low, high = interval(mean, half_width, training.trait.is_zero_one)
    summary["cv_coverage"] = float(np.mean((low <= training.y) & (training.y <= high)))
    return _trait_fit(training, fitted, summary, (folds, mean))


def fit_mixture(training: TrainingSet, folds: Ints | None, seed: int) -> TraitFit:
    """A case/control trait needs `folds`."""
    fitted = MixtureTraining(training, seed).posterior()
    summary: dict[str, Any] = {"model": "mixture", "n_features": len(fitted.effects)}
    summary |= {} if fitted.log_odds else _variance_columns(fitted.prior)
    summary["large_effects"] = float(fitted.pip.sum())
    if folds is None:
        return _trait_fit(training, fitted, summary, None)
    held_out = mixture_held_out(training, folds, seed)
    if fitted.log_odds:
        fitted = calibrated(fitted, training, held_out.genetic)
    else:
        summary["cv_coverage"] = held_out.covered
    return _trait_fit(training, fitted, summary, (folds, held_out.prediction))


def fit_penalised(
    training: TrainingSet,
    method: Method,
    terms: Sequence[str],
    penalties: Sequence[float],
    folds: Ints,
) -> TraitFit:
    fit = PenalisedFit(training, method, terms, penalties)
    tuning = fit.tune(folds)
    weights = fit.weights(tuning)
    summary = {
        "model": method.model,
        "loss": method.loss,
        "n_features": len(weights.effects),
        "n_nonzero": int(np.count_nonzero(weights.effects)),
        "penalty": float(fit.penalties[tuning.chosen]),
    }
    return replace(
        _trait_fit(training, weights, summary, (folds, tuning.held_out)), path=tuning.path
    )


def update_trait(
    old: TraitModel, batch: TargetSamples, values: Floats, machine: Machine
) -> TraitModel:
    assert isinstance(old.fitted, ExactPosterior)
    used, samples = ~np.isnan(values) & batch.data.complete, batch.samples
    if len(seen := samples.iid[used & old.has_seen(samples)]):
        raise GwasbfError(
            f"the model has already learned {old.name} from {len(seen):,} of these samples "
            f"({some(seen[:4], 3)}), which would count twice; drop them with --remove, or give "
            "them new IIDs if they are other individuals"
        )
    if not used.any():
        log.warning(f"No new sample has {old.name} and every covariate; it stays as it was.")
        return old
    old.coding.check(batch.data, samples.iid, used)
    rows = np.flatnonzero(used)
    data, samples = old.coding.recoded(batch.data.take(rows)), samples.take(rows)
    fitted = bayes.updated(old.fitted, old.coding, data, values[rows], machine)
    iid, fid = np.append(old.iid, samples.iid), None
    if old.fid is not None or samples.fid is not None:
        fid = np.concatenate(
            [each.iid if each.fid is None else each.fid for each in (old, samples)]
        )
    kept = {k: v for k, v in old.summary.items() if not k.startswith(("cv_", "folds"))}
    log.info(f"{old.name}: {len(rows):,} new samples join the model's {len(old.iid):,}.")
    # Without the first batch's population, samples like that batch would be called far.
    populations = old.populations and old.populations + Population.of(batch.data.calls, rows)
    summary = kept | {"n": len(iid)}
    return replace(old, iid=iid, fid=fid, fitted=fitted, summary=summary, populations=populations)
