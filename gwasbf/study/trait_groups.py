"""Traits grouped by the samples that they have, each group with its covariates made full rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import MALE, UNKNOWN_SEX
from gwasbf.core.log import log
from gwasbf.core.messages import and_more
from gwasbf.kernels.least_squares import Regression
from gwasbf.stats.estimates import Note
from gwasbf.study.ploidy import HETEROGAMETIC, IN_ONE_SEX
from gwasbf.study.study import Study

LISTED_TRAITS = 10  # in the log; the run record has them all
SPARE_SAMPLES = 2  # beyond the covariates: one for the SNP, one for the residual variance


@dataclass(frozen=True)
class TraitGroup:
    members: Bools  # over the cohort's samples
    traits: tuple[int, ...]  # indices in the study's traits, one per column of the regression
    regression: Regression
    dropped: tuple[str, ...]  # covariates that are constant or redundant on these samples

    def only(self, columns: Sequence[int]) -> "TraitGroup":
        regression = replace(
            self.regression,
            traits=self.regression.traits[:, columns],
            residuals=self.regression.residuals[:, columns],
        )
        return replace(self, traits=tuple(self.traits[c] for c in columns), regression=regression)


@dataclass(frozen=True)
class TraitGroups:
    testable: list[TraitGroup]
    untestable: dict[int, Note]  # by index in the study's traits


def samples_and_covariates(study: Study, inheritance: Inheritance) -> tuple[Bools, Floats]:
    sex, covariates = study.cohort.sex, study.covariates.values
    if inheritance == Inheritance.X:
        # Last, so that it is the one to go where the covariates already hold sex.
        return sex != UNKNOWN_SEX, np.column_stack([covariates, sex == MALE])
    if inheritance in IN_ONE_SEX:
        return sex == HETEROGAMETIC[inheritance], covariates
    return np.ones(len(sex), np.bool_), covariates


def group_traits(
    study: Study, inheritance: Inheritance = Inheritance.AUTOSOMAL, spare: int = SPARE_SAMPLES
) -> TraitGroups:
    eligible, covariates = samples_and_covariates(study, inheritance)
    groups = TraitGroups([], {})
    libraries = ThreadpoolController()  # once, since finding them takes milliseconds
    for members, indices in study.traits_by_samples(eligible):
        traits = np.stack([study.traits[index].values[members] for index in indices]).T
        with libraries.limit(limits=1):  # BLAS would sum in another order for each --threads
            regression, kept = Regression.of(covariates[members], traits)
        if members.sum() < regression.basis.shape[1] + spare:
            groups.untestable.update(dict.fromkeys(indices, Note.TOO_FEW_SAMPLES))
            continue
        dropped = (name for name, k in zip(study.covariates.names, kept, strict=False) if not k)
        group = TraitGroup(members, tuple(indices), regression, tuple(dropped))
        explained = regression.explained()
        groups.untestable.update({indices[c]: Note.CONSTANT_TRAIT for c in explained.nonzero()[0]})
        if not explained.all():
            left = np.flatnonzero(~explained).tolist()
            groups.testable.append(group.only(left) if explained.any() else group)
    return groups


def name_traits(study: Study, indices: Sequence[int]) -> str:
    return and_more([study.traits[index].name for index in indices])


def narrow_groups(groups: Sequence[TraitGroup], wanted: Sequence[bool]) -> list[TraitGroup]:
    """Cut down to the traits, by index in the study, that are wanted."""
    columns = [[c for c, index in enumerate(group.traits) if wanted[index]] for group in groups]
    return [
        group if len(kept) == len(group.traits) else group.only(kept)
        for group, kept in zip(groups, columns, strict=True)
        if kept
    ]


def _why_untestable(study: Study, index: int, note: Note) -> str:
    trait = study.traits[index]
    n = len(trait.known)
    if note == Note.TOO_FEW_SAMPLES and not study.covariates.names:
        return f"only {n:,} samples are left with trait {trait.name!r}; check the IDs and filters"
    if note == Note.TOO_FEW_SAMPLES:
        return (
            f"only {n:,} samples have trait {trait.name!r} and every covariate, too few for "
            f"{len(study.covariates.names)} covariate columns; choose fewer with --covar-name"
        )
    return (
        f"trait {trait.name!r} is constant on its {n:,} analysed samples, or the covariates "
        "determine it; check that it is not among them"
    )


def keep_testable_traits(
    study: Study, spare: int = SPARE_SAMPLES
) -> tuple[Study, list[TraitGroup]]:
    """The study without the traits that cannot be analysed, and its groups. Logs both."""
    groups = group_traits(study, spare=spare)
    problems = [_why_untestable(study, *item) for item in groups.untestable.items()]
    if not groups.testable:
        raise GwasbfError(problems[0])
    if problems:
        for problem in problems:
            log.warning(f"Skipping a trait: {problem}.")
        kept = (t for index, t in enumerate(study.traits) if index not in groups.untestable)
        return keep_testable_traits(replace(study, traits=tuple(kept)), spare)
    for number, group in enumerate(groups.testable):
        names, n = name_traits(study, group.traits), group.members.sum()
        if number < LISTED_TRAITS:
            log.info(f"Analysing {names} in {n:,} of {len(group.members):,} samples.")
        if group.dropped:
            log.warning(
                f"For {names}, dropping covariates that are constant or follow from earlier "
                f"ones: {', '.join(group.dropped)}."
            )
    study.cohort.counts["samples_analysed"] = {
        trait.name: len(trait.known) for trait in study.traits
    }
    return study, groups.testable
