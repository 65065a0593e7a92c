"""The rows of `predict`, and their accuracy where the traits are known."""

from typing import Any

import numpy as np
import pyarrow as pa

from gwasbf.commands.predict.distances import Distances
from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.options.commands.predict import PredictOptions
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.data import ListedData
from gwasbf.prediction.model import (
    DualPosterior,
    MixturePosterior,
    MonteCarloPosterior,
    PenalisedWeights,
    PredictionModel,
    PrimalPosterior,
    TraitModel,
)
from gwasbf.prediction.predictors import interval, predictor_of
from gwasbf.prediction.predictors.base import BayesPredictor
from gwasbf.prediction.target_samples import POORLY_CALLED, TargetSamples
from gwasbf.results.tables import table_of
from gwasbf.stats.regression.folds import accuracy


def require_room(traits: list[TraitModel], n: int, draws: int, machine: Machine) -> None:
    held = max(len(t.iid) if isinstance(t.fitted, DualPosterior) else 0 for t in traits)
    weights = max(
        len(t.fitted.cross) if isinstance(t.fitted, PrimalPosterior) else 0 for t in traits
    )
    joint = 40 * n * (n + held) if draws and held else 0
    need = 8 * held**2 + 32 * held * min(n, 2000) + joint + 32 * len(traits) * n * (draws + 10)
    need += 24 * draws * weights
    if isinstance(traits[0].fitted, MonteCarloPosterior | MixturePosterior):
        need += 4000 * n  # the sums of its simulated errors
    cure = "predict fewer with --keep, or draw less" if draws else "predict fewer with --keep"
    machine.require(need, f"Predicting {n:,} samples", cure)


def warn_of_gaps(model: PredictionModel, batch: TargetSamples, missing: Floats | None) -> None:
    if lacking := np.count_nonzero(~batch.data.complete):
        given = bool(batch.inputs.tables.covars)
        cure = "" if given else f"; give {some(model.covariates, 8)} with --covar"
        kept = ", only a genetic value" if model.is_genetic else ""
        if not model.is_genetic and cure:
            raise UsageError(f"the model needs its covariates{cure}")
        log.warning(f"{lacking:,} samples lack a covariate, and have no prediction{kept}{cure}.")
    if missing is not None and len(poor := batch.samples.iid[missing > POORLY_CALLED]):
        log.warning(
            f"{len(poor):,} samples ({some(poor[:4], 3)}) lack over {POORLY_CALLED:.0%} of their "
            "calls; their intervals are widened."
        )


def _predict_trait(
    trait: TraitModel,
    batch: TargetSamples,
    missing: Floats | None,
    options: PredictOptions,
    rng: np.random.Generator,
) -> tuple[dict[str, Any], dict[str, Floats], Floats]:
    """The main columns, the draws, and the genetic values' reliability."""
    data, samples, gaps = batch.data, batch.samples, None
    trait.coding.check(data, samples.iid, data.complete)
    predictor = predictor_of(trait.fitted, trait.coding)
    if missing is not None and isinstance(trait.fitted, PenalisedWeights | MixturePosterior):
        # One missing call may be most of a sparse score.
        missing = np.maximum(missing, batch.missing_weight(trait.fitted.effects))
    if missing is not None and (batch.absent_share or (missing > POORLY_CALLED).any()):
        gaps = batch.gaps(predictor.snp_variances(), missing)
    found = predictor.predict(data, gaps)
    # A sample that lacks a covariate keeps only its genetic value.
    mean, sd = np.where(data.complete, [found.mean, found.sd], np.nan)
    if trait.binary and (outside := np.count_nonzero((mean < 0) | (mean > 1))):
        log.info(
            f"{trait.name}: {outside:,} predictions lie outside 0 to 1, as this model takes cases "
            "for numbers. For probabilities, fit with --model mixture or --loss logistic."
        )
    ends = interval(mean, found.width * sd, trait.binary)
    columns = samples.id_columns()
    columns |= {"trait": trait.name, "prediction": mean, "sd": sd}
    columns |= {"low": ends[0], "high": ends[1]}
    if data.calls is not None or isinstance(data, ListedData):
        columns |= {"genetic": found.genetic, "genetic_sd": np.sqrt(found.genetic_variance)}
    columns["in_training"] = trait.has_seen(samples).astype(np.int64)
    columns |= trait.note
    if not (options.draws and isinstance(predictor, BayesPredictor)):
        return columns, {}, found.reliability
    draws = predictor.draws(data, gaps, options.draws_of, options.draws, rng)
    if options.draws_of != "genetic":
        draws[~data.complete] = np.nan
    named = {f"draw_{number}": each for number, each in enumerate(draws.T.copy(), 1)}
    return columns, named, found.reliability


def _of_snps(trait: TraitModel, columns: dict[str, Any], used: Bools) -> dict[str, float]:
    """Strong covariates flatter the whole prediction. The SNPs' part has no error to measure."""
    if "genetic" not in columns:
        return {}
    found = accuracy(columns["observed"][used], columns["genetic"][used], trait.binary)
    return {f"genetic_{name}": value for name, value in found.items() if name != "rmse"}


def _accuracy(trait: TraitModel, columns: dict[str, Any]) -> dict[str, Any]:
    """On the samples that the model has not seen, since the others flatter it."""
    y, predicted = columns["observed"], columns["prediction"]
    has_covariates = not np.isnan(predicted).all()
    known: Bools = ~np.isnan(y + (predicted if has_covariates else columns.get("genetic", np.nan)))
    used = known & (columns["in_training"] == 0)
    seen = np.count_nonzero(known & ~used)
    left_out = f" ({seen:,} training samples are left out)" if seen else ""
    if not used.any():
        log.warning(f"{trait.name}: no new sample has a value, so there is no accuracy{left_out}.")
        return {"n": 0}
    found = {}
    if has_covariates:
        found = accuracy(y[used], predicted[used], trait.binary)
        found["coverage"] = float(((columns["low"] <= y) & (y <= columns["high"]))[used].mean())
    found |= _of_snps(trait, columns, used)
    text = ", ".join(f"{name} {value:.4g}" for name, value in found.items())
    log.info(f"Accuracy for {trait.name} in {used.sum():,} new samples{left_out}: {text}.")
    return {"n": used.sum()} | found


def observed_values(traits: list[TraitModel], batch: TargetSamples) -> list[Floats]:
    found = [batch.trait(trait) for trait in traits]
    if all(values is None for values in found):
        names = some(trait.name for trait in traits)
        raise GwasbfError(
            f"{batch.inputs.tables.pheno.table.origin} has no column for the model's {names}"
        )
    return [np.full(batch.data.n, np.nan) if values is None else values for values in found]


def predict_traits(
    traits: list[TraitModel],
    batch: TargetSamples,
    missing: Floats | None,
    observed: list[Floats] | None,
    options: PredictOptions,
) -> tuple[pa.Table, dict[str, Any]]:
    """The rows, and with --pheno each trait's accuracy."""
    rng, tables, scores = np.random.default_rng(options.seed), [], {}
    distances = Distances(batch)
    for index, trait in enumerate(traits):
        columns, draws, reliability = _predict_trait(trait, batch, missing, options, rng)
        if observed is not None:
            columns["observed"] = observed[index]
            scores[trait.name] = _accuracy(trait, columns)
        last = {} if batch.data.calls is None else {"distance": distances.of(trait)}
        last |= {"reliability": reliability} if "genetic" in columns else {}
        tables.append(table_of(columns | draws | last))
    return pa.concat_tables(tables), scores
