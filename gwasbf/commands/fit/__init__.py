"""`fit`: one model of all SNPs, or of a curve, for `predict` to use."""

from collections.abc import Sequence
from dataclasses import replace

from gwasbf.commands.fit.outputs import deliver_model, table_paths
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.grm.solver import choose_solver
from gwasbf.options.commands.fit import FitOptions
from gwasbf.options.grm import EXACT
from gwasbf.options.penalties import MOST_TERMS
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.bayes import room_needed
from gwasbf.prediction.effects import refuse_effects
from gwasbf.prediction.fitted_model import FittedModel, model_from
from gwasbf.prediction.fitting import TraitFit, fit_bayes, fit_mixture, fit_penalised, update_trait
from gwasbf.prediction.model import (
    KINSHIP,
    MixturePosterior,
    MonteCarloPosterior,
    PenalisedWeights,
    PredictionModel,
)
from gwasbf.prediction.study import FitStudy, load_fit_study
from gwasbf.prediction.target_samples import chosen_traits, load_target_samples
from gwasbf.prediction.training import TrainingSet, assign_folds

MOST_ABSENT = 0.05  # of the model's SNPs, in a new batch


def _is_iterative(study: FitStudy, options: FitOptions, machine: Machine) -> bool:
    """One solver serves all the traits of a Bayesian fit of SNPs."""
    if options.exact_only:
        log.info("Using the exact solver: only it serves other kernels than the additive one.")
        return False
    largest = max(study.traits, key=lambda trait: len(trait.known))
    source, n = TrainingSet(study, largest, machine).source("additive"), len(largest.known)
    needed = room_needed(["additive"], {"additive": source}, study.data, n)
    if choose_solver(options, min(n, len(source)), needed, machine) == EXACT:
        return False
    log.info("An iterative fit keeps no genotypes, so --update cannot add samples to it.")
    return True


def _check_terms(terms: Sequence[str], variances: Sequence[float]) -> None:
    if len(terms) > MOST_TERMS and not variances:
        raise UsageError(f"{len(terms)} bases have too many variances to search; give --variances")
    if variances and (len(variances) != len(terms) + 1 or variances[-1] == 0):
        wanted = ", ".join([*terms, "the noise"])
        raise UsageError(f"--variances: give one each for {wanted}, and the last above 0")


def _fit_traits(
    study: FitStudy, terms: list[str], iterative: bool, options: FitOptions, machine: Machine
) -> list[TraitFit]:
    fits, method, n_traits = [], options.method(), len(study.traits)
    for trait in study.traits:
        folds, is_mixture = None, options.model == "mixture"
        needs_folds = method is not None or (is_mixture and trait.is_zero_one)
        if needs_folds or options.folds or options.fold_by:
            folds = assign_folds(study, trait, options.folds, options.seed)
        training = TrainingSet(study, trait, machine)
        if method is not None and folds is not None:
            fits.append(fit_penalised(training, method, terms, options.penalty, folds))
            continue
        if is_mixture:
            fits.append(fit_mixture(training, folds, options.seed))
        else:
            seed = options.seed if iterative else None
            fits.append(fit_bayes(training, terms, options.variances, folds, seed))
        if len(fits) == 1 < n_traits:
            job = f"The models of {n_traits:,} traits"
            need = (n_traits + 8) * fits[0].model.size
            machine.require(need, job, "fit fewer at a time with --pheno-name")
    return fits


def _refuse_unless_updatable(old: PredictionModel, options: FitOptions) -> None:
    if isinstance(old.traits[0].fitted, PenalisedWeights):
        kind = old.traits[0].summary["model"]
        raise UsageError(
            f"--update needs a posterior, and this is a {kind} model; use --model bayes"
        )
    if old.kinship_samples is not None:
        raise UsageError(
            "--update cannot add to the model of a kinship; fit all the records together"
        )
    if isinstance(old.traits[0].fitted, MixturePosterior):
        raise UsageError("--update cannot add to a mixture model; fit all the samples together")
    if isinstance(old.traits[0].fitted, MonteCarloPosterior):
        raise UsageError(
            "--update needs the training genotypes, which an iterative fit does not keep; "
            "fit all the samples together"
        )
    if old.covariates and options.covar is None:
        raise UsageError(
            f"--update: give the model's covariates ({', '.join(old.covariates)}) with --covar"
        )


def _fit_afresh(options: FitOptions, machine: Machine) -> FittedModel:
    method, kinship = options.method(), options.kinship
    genetic = options.has_genotypes or kinship is not None
    terms = list(options.kernel or ["additive" if kinship is None else KINSHIP])
    if kinship is not None and options.has_genotypes:
        log.info("With --kinship, the genotypes only list the samples: their SNPs are not used.")
    if options.effects:
        refuse_effects(terms, genetic)
    # Beside genes a curve is a covariate. Without them it is what the model is about.
    flat, modelled = (options.basis, ()) if genetic else ((), options.basis)
    classify = method is not None and method.classifies
    study = load_fit_study(
        options, machine, flat=flat, modelled=modelled, classify=classify, kinship=kinship
    )
    if not genetic:
        terms = study.curve_terms(modelled)
    if method is None:
        _check_terms(terms, options.variances)
    has_snps = study.features is not None
    iterative = options.model == "bayes" and has_snps and _is_iterative(study, options, machine)

    def work() -> tuple[PredictionModel, list[TraitFit]]:
        fits = _fit_traits(study, terms, iterative, options, machine)
        kinds = {name: name in study.data.levels for name in study.data.covariates}
        traits = [each.model for each in fits]
        return PredictionModel(study.snps, kinds, options.transform, traits), fits

    return deliver_model(options, study.inputs, study.counts, [t.name for t in study.traits], work)


def _update(options: FitOptions, machine: Machine) -> FittedModel:
    old, paths = model_from(options.update)
    _refuse_unless_updatable(old, options)
    wanted = [trait.name for trait in chosen_traits(old, options.pheno_name)]
    batch = load_target_samples(old, options, machine)
    if (absent := batch.absent_share) > MOST_ABSENT:
        raise GwasbfError(
            f"--update: this batch lacks {absent:.1%} of the model's SNPs, and the limit is "
            f"{MOST_ABSENT:.0%}; impute them, or refit on the SNPs that all batches have"
        )

    def work() -> tuple[PredictionModel, list[TraitFit]]:
        traits = []
        for trait in old.traits:
            values = batch.trait(trait) if trait.name in wanted else None
            if values is None and trait.name in wanted:
                log.warning(
                    f"The new batch has no column {trait.name}; that trait stays as it was."
                )
            traits.append(trait if values is None else update_trait(trait, batch, values, machine))
        if all(new is trait for new, trait in zip(traits, old.traits, strict=True)):
            raise GwasbfError(
                f"--update: no new sample has {' or '.join(wanted[:4])}; check --pheno"
            )
        return replace(old, traits=traits), []

    inputs, names = [*paths, *batch.files], [trait.name for trait in old.traits]
    return deliver_model(options, inputs, batch.inputs.cohort.counts, names, work)


def fit(options: FitOptions, machine: Machine) -> FittedModel:
    table_paths(options)  # a fault in them is found before the genotypes are read
    return _fit_afresh(options, machine) if options.update is None else _update(options, machine)
