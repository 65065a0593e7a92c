"""A study as a prediction model sees it: all its calls in memory, and its covariates uncoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.bases import Basis
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Samples
from gwasbf.core.study import RawCovariates, Trait
from gwasbf.grm.standardized import StandardizedSnps, autosomal_features
from gwasbf.grm.supplied import as_covariance, kinship_roster, kinship_rows, open_kinship
from gwasbf.io.kinship_files import KinshipFile
from gwasbf.io.tables.model_tables import as_zero_one, fold_groups
from gwasbf.options.kinds import TableSource
from gwasbf.options.prediction import TrainingOptions
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.data import ListedData, SampleData, Snps, hold_calls
from gwasbf.study.cohort import Cohort
from gwasbf.study.covariates import CovariateLayout, bases_among
from gwasbf.study.loader import build_study, open_model_inputs
from gwasbf.study.trait_groups import keep_testable_traits

_ZERO = 1e-6  # of a kinship's mean diagonal


@dataclass(frozen=True)
class WholeKinship:
    """Over all the samples of its file, whether or not they are in the study."""

    samples: Samples
    matrix: Floats


@dataclass(frozen=True)
class FitStudy:
    """A trait is NaN for each sample that lacks it or a covariate."""

    samples: Samples
    data: SampleData
    traits: Sequence[Trait]
    layout: CovariateLayout  # of the covariates that have a flat prior
    features: StandardizedSnps | None
    fold_groups: Floats | None  # of --fold-by
    inputs: list[str]
    counts: dict[str, Any]
    kinship: WholeKinship | None = None  # a supplied one, in place of the features

    @property
    def snps(self) -> Snps | None:
        features = self.features
        return None if features is None else Snps.of(features.genotypes, features.variants)

    def bases(self, texts: Sequence[str], option: str = "--basis") -> list[Basis]:
        return bases_among(RawCovariates(self.data.covariates, self.data.levels), texts, option)

    def curve_terms(self, texts: Sequence[str], option: str = "--basis") -> list[str]:
        """A basis without functions, such as a polynomial of degree 0, is no term."""
        return [str(basis) for basis in self.bases(texts, option) if basis.size]


def _as_cases(trait: Trait) -> Trait:
    if not trait.binary:
        raise GwasbfError(
            f"the logistic and hinge losses need two values, and trait {trait.name!r} has "
            "more; choose case/control traits with --pheno-name"
        )
    return replace(trait, values=as_zero_one(trait.values))


def _is_pedigree_inverse(matrix: Floats) -> bool:
    """Most of that is 0, and most of the rest is negative, for parents and their offspring."""
    negative = np.count_nonzero(matrix < -_ZERO)
    positive = np.count_nonzero(matrix > _ZERO) - len(matrix)
    return bool(positive < negative < matrix.size / 4)


def _whole_kinship(file: KinshipFile, cohort: Cohort, n: int, machine: Machine) -> WholeKinship:
    """`n` samples have a record."""
    needed = file.held_bytes + 8 * max(
        3 * file.size**2, file.size**2 + 2 * file.size * n + 3 * n**2
    )
    job = f"{file.origin}: a fit of its {file.size:,} samples"
    machine.require(needed, job, "leave out of it the samples that need no breeding value")
    matrix = file.read(np.arange(file.size))
    if not (scale := float(matrix.diagonal().mean())) > 0:
        raise GwasbfError(
            f"{file.origin} has no positive diagonal; give relationships, not distances"
        )
    matrix /= scale
    if _is_pedigree_inverse(matrix):
        raise GwasbfError(
            f"{file.origin} is mostly 0 and otherwise mostly negative, as the inverse of a "
            "pedigree's relationship matrix is; give the matrix itself"
        )
    matrix = as_covariance(matrix, file.origin, centred=False)
    matrix *= scale
    return WholeKinship(file.samples or cohort.genotypes.sources[0].samples, matrix)


def load_fit_study(
    options: TrainingOptions,
    machine: Machine,
    *,
    flat: Sequence[str],
    modelled: Sequence[str],
    classify: bool,
    kinship: "TableSource | None" = None,
) -> FitStudy:
    """The `flat` bases are covariates. The `modelled` ones enter only as a model's own terms."""
    if options.pheno is None and options.covar is not None and not options.has_genotypes:
        raise UsageError("without genotypes, give the traits with --pheno")
    curved = list(dict.fromkeys(Basis.parse(text).column for text in [*flat, *modelled]))
    roster = None if kinship is None else kinship_roster(kinship, options, machine)
    inputs = open_model_inputs(options, machine, curved, roster)
    rows, tables, cohort = inputs.kept(), inputs.tables, inputs.cohort
    groups = None if options.fold_by is None else fold_groups(tables, options.fold_by)[rows]
    traits, raw = tables.read(quantitative=True, curved=curved)
    data = SampleData(len(tables.samples), None, raw.values, raw.levels).take(rows)
    bases = bases_among(raw, flat)
    terms = bases_among(raw, modelled, "--candidate" if options.name == "compare" else "--basis")
    layout = CovariateLayout.of(raw, bases, {basis.column for basis in terms})
    traits = list(map(_as_cases, traits)) if classify else traits
    study = build_study(inputs, traits, raw, layout, machine, eligible=data.complete)
    files, features, whole = [*inputs.table_files, *cohort.inputs], None, None
    if kinship is not None:
        file = open_kinship(kinship, machine)
        positions = kinship_rows(file, study.cohort.genotypes)
        study = study.covered_by_kinship(positions >= 0, file.files)
        whole = _whole_kinship(file, cohort, int(study.phenotyped.sum()), machine)
        data, files = ListedData.of(data, positions), [*files, *file.files]
    study, _ = keep_testable_traits(study, spare=1)  # no SNP takes a degree of freedom
    if options.has_genotypes and whole is None:
        features = autosomal_features(study.cohort, cohort.chosen, "unit", machine, "model")
        data = replace(data, calls=hold_calls(features.genotypes, features.variants, machine))
    samples = study.cohort.genotypes.samples
    return FitStudy(
        samples, data, study.traits, layout, features, groups, files, cohort.counts, whole
    )
