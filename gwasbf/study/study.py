"""A study: genotypes, traits and covariates over the same samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.study import Covariates, Trait
from gwasbf.stats.transforms import rank_normal
from gwasbf.study.cohort import Cohort


def transformed(trait: Trait, transform: str | None) -> Trait:
    """A trait with two values stays as it is."""
    if trait.binary or transform is None:
        return trait
    if transform == "log" and (count := np.count_nonzero(trait.values <= 0)):
        raise GwasbfError(
            f"--transform log: trait {trait.name!r} has {count:,} values of 0 or less; correct "
            "them, or in a scan use --transform rank-normal"
        )
    values = trait.values.copy()
    values[~np.isnan(values)] = (np.log if transform == "log" else rank_normal)(trait.known)
    return replace(trait, values=values)


@dataclass(frozen=True)
class Study:
    """A trait is NaN for every sample that lacks it or a covariate."""

    cohort: Cohort
    traits: tuple[Trait, ...]
    covariates: Covariates
    inputs: tuple[str, ...]
    ranked: bool = False  # quantitative traits are normal scores of their ranks

    @property
    def trait_names(self) -> tuple[str, ...]:
        return tuple(trait.name for trait in self.traits)

    @property
    def is_weighted(self) -> bool:
        return any(trait.weights is not None for trait in self.traits)

    @property
    def phenotyped(self) -> Bools:
        """The samples that have any trait."""
        return np.logical_or.reduce([~np.isnan(trait.values) for trait in self.traits])

    def traits_by_samples(self, eligible: Bools | bool = True) -> list[tuple[Bools, list[int]]]:
        """Each set of samples, and the indices of the traits that just they have."""
        groups: dict[bytes, list[int]] = {}
        for index, trait in enumerate(self.traits):
            groups.setdefault((eligible & ~np.isnan(trait.values)).tobytes(), []).append(index)
        return [(np.frombuffer(key, np.bool_).copy(), indices) for key, indices in groups.items()]

    def take_samples(self, rows: Ints) -> "Study":
        traits = tuple(trait.take(rows) for trait in self.traits)
        covariates = replace(self.covariates, values=self.covariates.values[rows])
        cohort = self.cohort.take_samples(rows)
        return replace(self, cohort=cohort, covariates=covariates).with_traits(traits)

    def testing(self, variants: Ints) -> "Study":
        """With these in place of the variants that --chr and --region chose."""
        return replace(self, cohort=replace(self.cohort, chosen=variants))

    def with_traits(self, traits: Iterable[Trait]) -> "Study":
        """For traits that have lost samples: ranks are always among those that are left."""
        again = (transformed(t, "rank-normal") if self.ranked else t for t in traits)
        return replace(self, traits=tuple(again))

    def keep_only(self, kept: Bools) -> "Study":
        """Drop samples from the traits, but leave them among the genotyped."""
        traits = (replace(t, values=np.where(kept, t.values, np.nan)) for t in self.traits)
        return self.with_traits(traits)

    def without(self, dropped: Mapping[str, Bools]) -> "Study":
        """Drop samples from single traits, by the trait's name."""
        return self.with_traits(
            replace(t, values=np.where(dropped.get(t.name, False), np.nan, t.values))
            for t in self.traits
        )

    def covered_by_kinship(self, members: Bools, files: Iterable[str]) -> "Study":
        """Without the samples that a kinship lacks, and with its files among the inputs."""
        self.cohort.counts["samples_without_kinship"] = (~members).sum()
        return replace(self.keep_only(members), inputs=(*self.inputs, *files))


def check_prevalence(study: Study, prevalence: float | None) -> None:
    if prevalence and sum(trait.binary for trait in study.traits) != 1:
        raise UsageError("--prevalence is for one case/control trait; name it in --pheno-name")
