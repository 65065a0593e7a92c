"""Each pair of traits, with the samples that each trait brings to it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.kernels.least_squares import Regression
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import TraitGroup

FEWEST = 5  # samples beyond the covariates, for a trait and for the overlap
TOO_FEW_SAMPLES, SAME_TRAIT = "too_few_samples", "same_trait"
ALIKE = 1e-6  # of one trait's variance is all that the other leaves, if they are the same trait


@dataclass(frozen=True, eq=False)
class Records:
    """One trait's."""

    name: str
    members: Bools  # over the cohort's samples
    basis: Floats  # of the covariates, over the members
    values: Floats  # over the members: free of the covariates, with variance 1

    @property
    def df(self) -> int:
        return len(self.basis) - self.basis.shape[1]

    def spread(self, columns: Floats, samples: Bools) -> Floats:
        """From the members to more of the cohort's samples, with 0 for the others."""
        wider = np.zeros((int(samples.sum()), *columns.shape[1:]))
        wider[self.members[samples]] = columns
        return wider


@dataclass(frozen=True, eq=False)
class Pair:
    first: Records
    second: Records
    correlation: float = 0.0  # of the traits, in the samples that have both
    obstacle: str | None = None  # the note that says why it cannot be fitted

    def __iter__(self) -> Iterator[Records]:
        return iter((self.first, self.second))

    @property
    def either(self) -> Bools:
        return self.first.members | self.second.members

    @property
    def n_both(self) -> int:
        return int(np.count_nonzero(self.first.members & self.second.members))

    @property
    def same_samples(self) -> bool:
        return np.array_equal(self.first.members, self.second.members)


def _records(name: str, members: Bools, regression: Regression, column: int) -> Records:
    residuals = regression.residuals[:, column]
    scale = np.sqrt(residuals @ residuals / regression.df)
    return Records(name, members, regression.basis, residuals / scale)


def _without(records: Records, dropped: Bools) -> Records | None:
    kept = ~dropped[records.members]
    if kept.sum() < records.basis.shape[1] + FEWEST:
        return None
    regression, _ = Regression.of(records.basis[kept, 1:], records.values[kept, None])
    if regression.explained()[0]:
        return None
    return _records(records.name, records.members & ~dropped, regression, 0)


def _pair(first: Records, second: Records, covariates: Floats) -> Pair:
    if min(first.df, second.df) < FEWEST:
        return Pair(first, second, obstacle=TOO_FEW_SAMPLES)
    if not (both := first.members & second.members).any():
        return Pair(first, second)
    values = np.column_stack([each.values[both[each.members]] for each in (first, second)])
    shared, _ = Regression.of(covariates[both], values)
    if shared.df < FEWEST:
        # So few can fit a residual correlation of ±1 exactly, which makes the likelihood infinite.
        larger = first if first.df > second.df else second
        if (cut := _without(larger, both)) is None:
            return Pair(first, second, obstacle=TOO_FEW_SAMPLES)
        return Pair(cut, second) if larger is first else Pair(first, cut)
    if shared.explained().any():
        return Pair(first, second)
    one, other = (shared.residuals / np.linalg.norm(shared.residuals, axis=0)).T
    correlation = float(one @ other)
    return Pair(first, second, correlation, SAME_TRAIT if 1 - correlation**2 < ALIKE else None)


def pairs_of(study: Study, groups: Sequence[TraitGroup]) -> list[Pair]:
    """In the order of the traits."""
    by_index = {
        index: _records(study.traits[index].name, group.members, group.regression, column)
        for group in groups
        for column, index in enumerate(group.traits)
    }
    traits = [by_index[index] for index in sorted(by_index)]
    pairs = [_pair(*two, study.covariates.values) for two in itertools.combinations(traits, 2)]
    if cut := [f"{p.first.name} and {p.second.name}" for p in pairs if not {*p} <= {*traits}]:
        log.info(
            f"{some(cut)} share too few samples for a residual correlation, so those samples "
            "count only for the trait that has fewer."
        )
    return pairs


def by_samples(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Pairs in which the same samples have either trait, and so share a GRM."""
    batches: dict[bytes, list[Pair]] = {}
    for pair in pairs:
        batches.setdefault(np.packbits(pair.either).tobytes(), []).append(pair)
    return list(batches.values())
