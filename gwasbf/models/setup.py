"""From the options of `assoc`, `settest` or `finemap` to their analysis and its null models."""

import pkgutil
from dataclasses import replace
from typing import Any

from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.grm.matrices import analysed_samples
from gwasbf.grm.solver import choose_solver, largest_exact
from gwasbf.grm.source import GrmSource, load_grm
from gwasbf.io.atomic import Outputs
from gwasbf.models.mixed import MixedNull
from gwasbf.models.null import Analysis, NullModel, Stratum
from gwasbf.models.saved_null import SAVE_AGAIN, SavedNull, write_null
from gwasbf.options.grm import EXACT, GrmOptions, Solving
from gwasbf.options.models import BY_TRAIT, Model, ModelOptions, is_quantitative, named_model
from gwasbf.parallel.machine import Machine
from gwasbf.study.loader import load_study
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import keep_testable_traits


def null_type(model: Model, solver: str = EXACT) -> type[Any]:
    if solver not in model.nulls:
        raise UsageError(f"--model {model.name} has no {solver} solver; give --solver exact")
    return pkgutil.resolve_name(model.nulls[solver])


def choose_models(study: Study, name: str, command: str) -> list[Model]:
    """Each trait's model, from --model."""
    models = [named_model(name, command, binary=trait.binary) for trait in study.traits]
    for trait, model in zip(study.traits, models, strict=True):
        if trait.weights is not None and not model.takes_weights:
            raise UsageError(
                f"--weights needs --model lmm, and trait {trait.name!r} would get {model.name}; "
                "give that model, or choose other traits with --pheno-name"
            )
        if model.case_control and not trait.binary:
            cure = f", or use --model {BY_TRAIT}" if model.mixed else ""
            raise GwasbfError(
                f"--model {name} needs two values, and trait {trait.name!r} has more; "
                f"choose case/control traits with --pheno-name{cure}"
            )
    return models


def load_tested_study(options: ModelOptions, machine: Machine, whole_genome: bool = False) -> Study:
    builds_grm = options.is_mixed and not options.given("kinship", "kinship_bfile", "null")
    return load_study(
        options,
        machine,
        quantitative=is_quantitative(options.model, options.name),
        condition=options.condition,
        whole_genome=whole_genome or builds_grm,
        weights=options.weights,
    )


def analysis_of(study: Study, options: ModelOptions, machine: Machine) -> Analysis:
    """Without the samples that the GRM lacks, and the traits that cannot be analysed."""
    grm: GrmSource | SavedNull | None = None
    solves_snps = options.name in ("settest", "finemap")
    mixture = any(options.given("mixture").values())  # which only `assoc` has
    if options.null is not None:
        others = (name for name in GrmOptions.declared if name != "null")
        options.refuse(others, "cannot be used with --null, which has its own kinship")
        study, grm = SavedNull.load(options.null, study, options.model)
        grm.require_mixture(mixture, options.name)
        if grm.solver != EXACT and solves_snps:
            raise GwasbfError(
                f"{options.null} is an iterative fit, which has no genotypes to solve with and so "
                f"serves `assoc` alone; leave out --null, or {SAVE_AGAIN} with --solver exact"
            )
    elif options.is_mixed:
        study, grm = load_grm(study, options, machine)
    study, groups = keep_testable_traits(study)
    models = choose_models(study, options.model, options.name)
    analysis = Analysis(
        study, groups, models, grm=grm, seed=options.seed, solves_snps=solves_snps, mixture=mixture
    )
    if mixture:
        from gwasbf.models.mixture import require_known_chromosomes

        require_known_chromosomes(analysis)
    return analysis


def with_solver(
    analysis: Analysis, options: Solving, machine: Machine, solved_snps: int = 0
) -> Analysis:
    """Without this step, a mixed model is exact. `solved_snps`: how many are in sets."""
    models = list(dict.fromkeys(analysis.models))
    if analysis.study.is_weighted:
        options.refuse_exact_only(options.solver)
    for model in models:
        for name in (name for name in options.exact_only if name in model.refuses):
            raise UsageError(
                f"{name} cannot be used with the {model.name} model: {model.refuses[name]}"
            )
    if isinstance(grm := analysis.grm, SavedNull):
        if options.solver not in ("auto", grm.solver):
            raise UsageError(
                f"--solver {options.solver}: {grm.archive.path} was fitted by the {grm.solver} "
                "one; leave it out"
            )
        options.refuse_exact_only(grm.solver, f"{grm.archive.path}, an iterative fit")
        return replace(analysis, solver=grm.solver)
    needed = sum(
        null_type(m).bytes_needed(analysis, analysis.groups_of(m), machine) for m in models
    )
    side = int(analysed_samples(analysis.groups).sum())
    largest = largest_exact(solved_snps, analysis.study.cohort.counts.get("kinship_snps", 0))
    return replace(analysis, solver=choose_solver(options, side, needed, machine, largest))


def with_offsets(analysis: Analysis, machine: Machine) -> Analysis:
    if not analysis.mixture:
        return analysis
    from gwasbf.models.mixture import mixture_offsets

    return replace(analysis, offsets=mixture_offsets(analysis, machine))


def fit_nulls(analysis: Analysis, machine: Machine) -> list[NullModel]:
    """For each trait, the null of its model."""
    if analysis.offsets and isinstance(analysis.grm, GrmSource):
        held = sum(offset.nbytes for offset in analysis.offsets.arrays.values())
        machine = replace(machine, memory=machine.memory - held)
    nulls = {
        model: null_type(model, analysis.solver)(analysis, analysis.groups_of(model), machine)
        for model in dict.fromkeys(analysis.models)
    }
    by_trait = [nulls[model] for model in analysis.models]
    if analysis.grm is None:  # a mixed model has counted its far larger matrices
        _require_memory(analysis, by_trait, machine)
    return by_trait


def _require_memory(analysis: Analysis, nulls: list[NullModel], machine: Machine) -> None:
    """Each set of samples has its own covariates, their basis, and that again in panels."""
    study, groups = analysis.study, analysis.groups
    width = sum(len(group.traits) + group.regression.basis.shape[1] for group in groups)
    width *= 6 if any(Stratum.of(key).kind for key in analysis.tested_strata()) else 3
    width += sum(
        nulls[index].values_per_sample(group) for group in groups for index in group.traits
    )
    job = f"A scan of {len(study.traits):,} traits on {len(groups):,} sets of samples"
    cure = "scan fewer traits at once with --pheno-name"
    machine.require(8 * width * len(study.cohort.sex), job, cure)


def save_null(analysis: Analysis, path: str, machine: Machine) -> None:
    with Outputs(analysis.study.inputs) as outputs:
        hidden = outputs.reserve(path)
        analysis = with_offsets(replace(analysis, saving=True), machine)
        fitted = dict.fromkeys(fit_nulls(analysis, machine))
        nulls = [null for null in fitted if isinstance(null, MixedNull)]
        assert isinstance(analysis.grm, GrmSource)
        traits = {i: null.saved_trait(i) for null in nulls for i in null.h2}
        parts = [null.stored() for null in nulls]
        held = [part for null in nulls for part in null.saved_contents]
        if analysis.scaffolds:
            parts.append(analysis.scaffolds.stored())
            held.append("their genotypes on the scaffolds")
        if analysis.offsets is not None:
            parts.append(analysis.offsets.stored())
            held += ["their scores from large effects"] if analysis.offsets else []
        write_null(hidden, analysis.study, analysis.grm, traits, parts)
    contents = " and ".join(dict.fromkeys(held))
    log.info(f"Saved the null model in {path}. It holds sample IDs and {contents}.")
