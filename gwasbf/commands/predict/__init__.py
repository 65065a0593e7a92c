"""`predict`: each sample's trait and breeding value under a fitted model, and their uncertainty."""

import pandas as pd

from gwasbf.commands.predict.rows import observed_values, predict_traits, require_room, warn_of_gaps
from gwasbf.commands.predict.scores import apply_weights
from gwasbf.core.errors import UsageError
from gwasbf.core.log import log
from gwasbf.options.commands.predict import PredictOptions
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.fitted_model import model_from
from gwasbf.prediction.model import MixturePosterior, PenalisedWeights, PredictionModel, TraitModel
from gwasbf.prediction.target_samples import chosen_traits, load_target_samples
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord
from gwasbf.results.tables import table_of


def _refuse_inapplicable(model: PredictionModel, options: PredictOptions) -> None:
    if isinstance(model.traits[0].fitted, PenalisedWeights):
        options.refuse(["draws"], "needs a posterior; fit with --model bayes")
    if model.kinship_samples is not None:
        options.refuse(["draws"], "needs a model of SNPs; that of a kinship keeps no covariances")
    if model.snps is None:
        of_snps = ["matches", "ambiguous", "extract", "exclude", "chr", "region"]
        options.refuse(of_snps, "does not apply: the model has no SNPs")
        if options.draws_of == "genetic":
            raise UsageError("--draws-of genetic does not apply: the model has no SNPs")


def _refuse_draws_of_cases(traits: list[TraitModel], options: PredictOptions) -> None:
    for trait in traits if options.draws and options.draws_of != "genetic" else ():
        if isinstance(trait.fitted, MixturePosterior) and trait.fitted.log_odds:
            raise UsageError(
                f"--draws: the mixture draws only the genetic log odds of {trait.name}, which has "
                "cases and controls; add --draws-of genetic"
            )


def predict(options: PredictOptions, machine: Machine) -> pd.DataFrame | None:
    if options.weights:
        return apply_weights(options, machine)
    model, paths = model_from(options.model)
    _refuse_inapplicable(model, options)
    traits = chosen_traits(model, options.pheno_name)
    _refuse_draws_of_cases(traits, options)
    batch = load_target_samples(model, options, machine)
    require_room(traits, batch.data.n, options.draws or 0, machine)
    observed = None if options.pheno is None else observed_values(traits, batch)
    missing = None if batch.matches is None else batch.missing_shares()
    warn_of_gaps(model, batch, missing)
    if model.transform and not all(trait.two_valued for trait in traits):
        log.info("The model was fitted to logarithms, and predicts them.")
    with deliver(options, [*paths, *batch.files], (trait.name for trait in traits)) as delivery:
        if options.matches and model.snps is not None and batch.matches is not None:
            matches = table_of(vars(model.snps) | {"status": batch.matches.status})
            delivery.open_table(options.matches).write_table(matches)
        rows, scores = predict_traits(traits, batch, missing, observed, options)
        delivery.rows.write_table(rows)
        note = traits[0].note.get("note")
        delivery.record = RunRecord(counts=batch.inputs.cohort.counts, accuracy=scores, note=note)
    return delivery.frame()
