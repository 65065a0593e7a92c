"""A look at the study before anything is fitted, so that bad input stops the run at once."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from gwasbf.commands.run.call_limits import CallLimit, call_limits
from gwasbf.commands.run.ld_reach import ld_reach_kb, spacing_kb
from gwasbf.commands.run.markers import INBRED, Markers
from gwasbf.commands.run.structure import (
    PopulationStructure,
    has_two_chromosomes,
    measure_structure,
)
from gwasbf.core.bases import Basis
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Samples
from gwasbf.core.log import log
from gwasbf.core.study import Trait
from gwasbf.io.gene_files import read_genes
from gwasbf.io.tables.weights import read_weighted
from gwasbf.models.setup import choose_models
from gwasbf.options.commands.run import RunOptions
from gwasbf.options.genotypes import KARYOTYPE
from gwasbf.options.models import BY_TRAIT, is_quantitative
from gwasbf.options.study import Filters, StudyOptions, Tables
from gwasbf.parallel.machine import Machine
from gwasbf.study.background import Background
from gwasbf.study.cohort import well_called_samples
from gwasbf.study.covariates import CovariateLayout, bases_among
from gwasbf.study.karyotype import Reading
from gwasbf.study.loader import StudyInputs, build_study, load_study, open_inputs
from gwasbf.study.study import Study, check_prevalence
from gwasbf.study.trait_groups import keep_testable_traits

MAF, MIN_INFO = 0.01, 0.3
CARRIERS = 10
FEWEST_SAMPLES, FEWEST_CASES = 30, 10


@dataclass(frozen=True)
class TraitShape:
    name: str
    n: int
    cases: int | None  # None for a quantitative trait
    skewness: float  # of the residuals on the covariates
    kurtosis: float  # the excess over a normal's


@dataclass(frozen=True)
class Survey:
    tested: StudyOptions  # with the default QC filters
    limits: dict[str, CallLimit]  # --mind and --geno, unless they were given
    counts: dict[str, Any]  # as in a run record
    traits: list[TraitShape]
    has_all_traits: bool  # none is too small
    covariate_columns: tuple[str, ...]
    n_samples: int  # that have a trait and every covariate
    samples: Samples  # those
    inbreeding: float
    structure: PopulationStructure | None
    one_chromosome: bool  # holds all the GRM's SNPs, or so many that it cannot be left out
    two_chromosomes: bool  # have enough SNPs to compare, also after a short list
    background: Background  # the SNPs that stand for the genome
    has_positions: bool
    ld_kb: int
    spacing_kb: float
    chromosomes: Reading

    @property
    def alleles_per_carrier(self) -> int:
        is_inbred = self.inbreeding > INBRED and not self.chromosomes.karyotype.haploid
        return self.counts.get("ploidy", 2) if is_inbred else 1


def _shortage(trait: Trait) -> str | None:
    n, cases = len(trait.known), trait.n_cases
    if n < FEWEST_SAMPLES:
        return f"{trait.name!r} has {n} samples, and a study needs {FEWEST_SAMPLES}"
    if trait.binary and min(cases, n - cases) < FEWEST_CASES:
        groups = f"{cases:,} cases and {n - cases:,} controls"
        return f"{trait.name!r} has {groups}, and a study needs {FEWEST_CASES} of each"
    return None


def _large_traits(study: Study) -> tuple[Study, list[TraitShape]]:
    """The study without the traits that are too small or cannot be analysed."""
    study, groups = keep_testable_traits(study)
    shortages = [_shortage(trait) for trait in study.traits]
    if all(shortages):
        raise GwasbfError(
            f"trait {shortages[0]}; check the IDs and filters, or scan it with `gwasbf assoc`"
        )
    for shortage in filter(None, shortages):
        log.warning(f"Skipping a trait: {shortage}.")
    moments = {
        index: (float(stats.skew(residuals)), float(stats.kurtosis(residuals)))
        for group in groups
        for index, residuals in zip(group.traits, group.regression.residuals.T, strict=True)
    }
    kept = {index: t for index, t in enumerate(study.traits) if not shortages[index]}
    shapes = [
        TraitShape(t.name, len(t.known), t.n_cases if t.binary else None, *moments[index])
        for index, t in kept.items()
    ]
    return replace(study, traits=tuple(kept.values())), shapes


def _covariate_columns(study: Study, tables: Tables) -> tuple[str, ...]:
    curved = {text.casefold(): Basis.parse(text).column for text in tables.basis}
    columns = [curved.get(source.casefold(), source) for source in study.covariates.sources]
    return tuple(dict.fromkeys([*columns, *tables.categorical]))


def _with_defaults(options: StudyOptions, **defaults: Any) -> StudyOptions:
    return options.replace(**defaults | options.given(*defaults))


def genome_wide(
    tested: StudyOptions, kinship_bfile: tuple[str, ...], background: Background
) -> StudyOptions:
    """The SNPs that stand for the whole genome: those of the mixed model's GRM."""
    if not kinship_bfile:
        return tested.replace(chr=None, region=None, **dict.fromkeys(background.short_lists))
    shared = tested.given(*KARYOTYPE, "keep", "remove", *Tables.declared)
    return StudyOptions(bfile=kinship_bfile, **shared)


def _load(
    options: RunOptions, machine: Machine
) -> tuple[StudyOptions, Study, dict[str, CallLimit]]:
    """The options that come back lack --transform, which is chosen for each trait."""
    tested = _with_defaults(options.only(StudyOptions), maf=MAF)
    tested = tested.replace(transform=options.named_transform)
    inputs = open_inputs(tested, machine, whole_genome=True, mixed=True)
    quantitative = is_quantitative(options.model, "assoc")
    traits, raw = read_weighted(inputs.tables, options.weights, quantitative=quantitative)
    limits = call_limits(inputs.cohort, traits, machine)
    tested = tested.replace(**{name: limit.value for name, limit in limits.items()})
    cohort = replace(inputs.cohort, filters=tested.only(Filters))
    kept = partial(well_called_samples, cohort, machine, mixed=True)
    layout = CovariateLayout.of(raw, bases_among(raw, tested.basis))
    study = build_study(
        StudyInputs(tested, cohort, inputs.tables, kept), traits, raw, layout, machine
    )
    # In a polyploid cross, exact calls vary too little for --min-info.
    if study.cohort.genotypes.has_dosages and study.cohort.genotypes.ploidy == 2:
        tested = _with_defaults(tested, min_info=MIN_INFO)
    if not study.cohort.counts["samples_dropped_by_mind"]:
        tested = tested.replace(mind=None)  # which saves every step a pass
    if guessed := study.cohort.genome.reading.guessed:  # `pca` has no --sex-column to guess by
        kinds = (f"{name}={kind.name}" for name, kind in guessed.items())
        tested = tested.replace(inheritance=(*tested.inheritance, *kinds))
    cohort = replace(study.cohort, filters=tested.only(Filters))
    return tested.replace(transform=None), replace(study, cohort=cohort), limits


def _markers(study: Study, machine: Machine) -> Markers:
    markers = Markers.of(study.cohort, study.cohort.background.variants, machine)
    return markers.take_samples(np.flatnonzero(study.phenotyped))


def survey_study(options: RunOptions, machine: Machine) -> Survey:
    if options.genes is not None:
        read_genes(options.genes)
    tested, loaded, limits = _load(options, machine)
    study, shapes = _large_traits(loaded)
    choose_models(
        study, BY_TRAIT if options.weights and options.model == "auto" else options.model, "assoc"
    )
    check_prevalence(study, options.prevalence)

    wide, cohort = study, study.cohort
    markers = wide_markers = _markers(study, machine)
    if options.kinship_bfile:
        of_kinship = genome_wide(tested, options.kinship_bfile, cohort.background)
        wide = _large_traits(load_study(of_kinship, machine, quantitative=True))[0]
        wide_markers = _markers(wide, machine)
    if not len(wide_markers.variants):
        raise GwasbfError(
            f"{wide.cohort.genotypes.files[0]}: no autosomal SNP varies and passes the filters; "
            "loosen them, or give genome-wide SNPs in --kinship-bfile"
        )
    structure = measure_structure(
        wide_markers, wide.covariates.values[wide.phenotyped], options.seed
    )
    by_ends = structure is not None and not structure.by_chromosome
    is_short = wide.cohort.background.short_lists
    listed = Markers.of(cohort, cohort.named, machine) if is_short else wide_markers
    survey = Survey(
        tested,
        limits,
        study.cohort.counts,
        shapes,
        len(shapes) == len(loaded.traits),
        _covariate_columns(study, tested),
        markers.n_samples,
        markers.cohort.genotypes.samples,
        wide_markers.inbreeding(),
        structure,
        by_ends or len(np.unique(wide_markers.chromosomes)) == 1,
        has_two_chromosomes(listed),
        cohort.background,
        bool((cohort.positions[cohort.chosen] > 0).any()),
        ld_reach_kb(markers if len(markers.variants) else wide_markers),
        spacing_kb(study.cohort),
        cohort.genome.reading,
    )
    return replace(survey, tested=_with_defaults(tested, mac=CARRIERS * survey.alleles_per_carrier))
