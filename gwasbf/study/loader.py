"""The one loader: from the options to genotypes, traits and covariates, joined by ID."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.study import Covariates, RawCovariates, Trait
from gwasbf.io import limits
from gwasbf.io.tables.names import with_commas
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.io.tables.weights import read_weighted
from gwasbf.kernels.packed import dense
from gwasbf.options.kinds import paths_among
from gwasbf.options.study import CohortOptions, StudyOptions, Tables
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import (
    Cohort,
    choose_variants,
    kept_by_lists,
    load_cohort,
    open_samples,
    well_called_samples,
)
from gwasbf.study.covariates import CovariateLayout, bases_among
from gwasbf.study.genotypes import Genotypes, Roster
from gwasbf.study.study import Study, transformed

MANY_INCOMPLETE = 0.2  # of the samples with a trait


@dataclass(frozen=True)
class StudyInputs:
    """The open files, before any trait or covariate is read from them."""

    options: StudyOptions
    cohort: Cohort
    tables: StudyTables  # over the cohort's samples
    kept: Callable[[], Ints]  # those of them to analyse, which can take a pass over the genotypes

    @property
    def table_files(self) -> list[str]:
        return paths_among(self.options.pheno, self.options.covar)


def open_inputs(
    options: StudyOptions,
    machine: Machine,
    *,
    whole_genome: bool,
    roster: Roster | None = None,
    mixed: bool = False,
) -> StudyInputs:
    """`whole_genome`: variants outside --region are needed. A `roster` stands in for genotypes."""
    counts: dict[str, Any] = {}
    genotypes = open_samples(options, counts, machine, whole_genome=whole_genome, roster=roster)
    tables = StudyTables(genotypes.samples, options.only(Tables))
    genotypes.samples = replace(genotypes.samples, sex=tables.sex())
    cohort = choose_variants(genotypes, options, counts | tables.counts)
    kept = partial(well_called_samples, cohort, machine, mixed)
    return StudyInputs(options, cohort, tables, kept)


def open_model_inputs(
    options: StudyOptions, machine: Machine, names: Sequence[str], roster: Roster | None = None
) -> StudyInputs:
    """For prediction, where the tables alone will do. `names` are columns that they should have.

    Without genotypes, a `roster` lists the samples in place of the tables.
    """
    if options.has_genotypes:
        cohort = load_cohort(options, machine)
        tables = StudyTables(cohort.genotypes.samples, options.only(Tables), names)
        return StudyInputs(options, cohort, tables, partial(np.arange, len(tables.samples)))
    of_genotypes = (name for name in CohortOptions.declared if name not in ("keep", "remove"))
    options.refuse(of_genotypes, "needs genotypes")
    if roster is not None:
        return open_inputs(options, machine, whole_genome=False, roster=roster)
    if options.pheno is None and options.covar is None:
        raise UsageError("give genotypes (such as --bfile), or tables with --pheno and --covar")
    tables = StudyTables(None, options.only(Tables), names)
    cohort = choose_variants(Genotypes.join([Roster(tables.samples)]), options, {})
    kept = np.flatnonzero(kept_by_lists(tables.samples, options, {}))
    return StudyInputs(options, cohort, tables, lambda: kept)


def _snp_names(study: Study, words: Sequence[str]) -> list[str]:
    """An ID such as 1:500:A:C,G holds a comma."""
    ids = study.cohort.genotypes.variants["snp"]
    listed = pc.or_(pc.match_substring(ids, ","), pc.is_in(ids, pa.array(words, pa.string())))
    return with_commas(words, ids.filter(listed).unique().to_pylist(), "--condition")


def _with_conditions(study: Study, names: Sequence[str]) -> Study:
    """Each named SNP's allele count becomes a covariate."""
    genotypes, covariates = study.cohort.genotypes, study.covariates
    columns = []
    for name in names:
        found = np.flatnonzero(pc.equal(genotypes.variants["snp"], name).to_numpy())
        if len(found) != 1:
            raise GwasbfError(
                f"--condition: {len(found) or 'no'} variants of {genotypes.files[0]} have the ID "
                f"{name!r}; give an ID that exactly one variant has"
            )
        columns.append(dense(genotypes.read(found))[0])
        log.info(f"Conditioning on {name}, which {np.isnan(columns[-1]).sum():,} samples lack.")
    values = np.column_stack([covariates.values, *columns])
    joined = Covariates((*covariates.names, *names), (*covariates.sources, *names), values)
    return replace(study, covariates=joined)


def _with_controls(study: Study, options: StudyOptions) -> Study:
    """For --hwe. Cases are out of Hardy–Weinberg proportions at a true locus (Nielsen et al. 1998).

    One set of variants serves every trait, so a control is a case of none.
    """
    binary = [trait for trait in study.traits if trait.binary]
    if options.hwe is None:
        options.refuse(["hwe_controls"], "needs a threshold; add one such as --hwe 1e-6")
    elif not binary:
        options.refuse(["hwe_controls"], "needs a case/control trait; leave it out")
    elif not options.hwe_controls:
        log.warning(
            f"--hwe pools the cases and controls of {some([trait.name for trait in binary])}, and "
            "can drop a true locus, above all a recessive one. Add --hwe-controls."
        )
    if not options.hwe_controls:
        return study
    known = np.logical_or.reduce([~np.isnan(trait.values) for trait in binary])
    cases = np.logical_or.reduce([trait.values == np.nanmax(trait.values) for trait in binary])
    controls = known & ~cases
    if 2 * controls.sum() < min(len(trait.known) - trait.n_cases for trait in binary):
        log.warning(
            f"Only {controls.sum():,} samples are cases of none of the {len(binary)} case/control "
            "traits, so --hwe has little power. Analyse fewer at once with --pheno-name."
        )
    log.info(f"--hwe tests the {controls.sum():,} controls.")
    study.cohort.counts["samples_tested_by_hwe"] = controls.sum()
    return replace(study, cohort=replace(study.cohort, controls=controls))


def _require_covariates(n: int, width: int, sets: int, machine: Machine) -> None:
    """The matrix, a passing copy, and each set of samples' own rows and their basis."""
    if width * n > limits.COVARIATE_VALUES:
        raise GwasbfError(
            f"the covariates make {width:,} columns for {n:,} samples, and the limit is "
            f"{limits.COVARIATE_VALUES:,} values; choose fewer with --covar-name"
        )
    cure = "choose fewer with --covar-name"
    if sets > 1:
        cure += ", or fewer traits with --pheno-name"
    if (needed := 16 * n * width * (1 + sets)) > 2**24:  # a smaller one is not to blame
        machine.require(needed, f"Fitting {width:,} covariate columns to {n:,} samples", cure)


def _with_transform(study: Study, transform: str) -> Study:
    if all(trait.binary for trait in study.traits):
        raise UsageError("--transform applies only to traits with more than two values")
    for trait in study.traits:
        if trait.binary:
            log.info(f"{trait.name} has two values, so --transform leaves it as it is.")
    traits = tuple(transformed(trait, transform) for trait in study.traits)
    return replace(study, traits=traits, ranked=transform == "rank-normal")


def _log_incomplete(phenotyped: Bools, complete: Bools) -> None:
    if (lost := (phenotyped & ~complete).sum()) > MANY_INCOMPLETE * phenotyped.sum():
        log.warning(
            f"{lost:,} of the {phenotyped.sum():,} samples with a trait lack a covariate, and are "
            "not analysed."
        )
    else:
        log.info(f"{(~complete).sum():,} samples lack a covariate, and are not analysed.")


def build_study(
    inputs: StudyInputs,
    traits: Sequence[Trait],
    raw: RawCovariates,
    layout: CovariateLayout,
    machine: Machine,
    *,
    condition: Sequence[str] = (),
    eligible: Bools | bool = True,
) -> Study:
    """Code the covariates, drop the samples that lack one or are not `eligible`, and transform."""
    cohort, n, options = inputs.cohort, len(inputs.cohort.sex), inputs.options
    _require_covariates(n, len(layout.sources()), 1, machine)
    study = Study(cohort, tuple(traits), layout.code(raw, n), (*cohort.inputs, *inputs.table_files))
    if len(kept := inputs.kept()) < n:
        study = study.take_samples(kept)
    study = _with_controls(study, options)
    if condition:
        study = _with_conditions(study, tuple(dict.fromkeys(_snp_names(study, condition))))
    complete = ~np.logical_or.reduce(np.isnan(study.covariates.values), axis=1) & eligible
    cohort.counts["samples_without_a_covariate"] = (~complete).sum()
    if not complete.all():
        _log_incomplete(study.phenotyped, complete)
        study = study.keep_only(complete)
    sets = {np.packbits(np.isnan(trait.values)).tobytes() for trait in study.traits}
    _require_covariates(len(kept), len(study.covariates.names), len(sets), machine)
    return _with_transform(study, options.transform) if options.transform else study


def load_study(
    options: StudyOptions,
    machine: Machine,
    *,
    quantitative: bool,
    condition: Sequence[str] = (),
    whole_genome: bool = False,
    roster: Roster | None = None,
    mixed: bool = False,
    weights: str | None = None,
) -> Study:
    """`quantitative`: the model takes any trait as a number.

    `mixed`: choose the samples as for a mixed model, though the options name none.
    """
    whole_genome, mixed = whole_genome or bool(condition), mixed or options.is_mixed
    inputs = open_inputs(options, machine, whole_genome=whole_genome, roster=roster, mixed=mixed)
    traits, raw = read_weighted(inputs.tables, weights, quantitative=quantitative)
    layout = CovariateLayout.of(raw, bases_among(raw, options.basis))
    return build_study(inputs, traits, raw, layout, machine, condition=condition)
