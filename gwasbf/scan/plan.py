"""The plan of a scan: the genome cut into runs of variants that share their null fits."""

import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.shards import Shard
from gwasbf.models.ancestry import with_ancestry
from gwasbf.models.fits import NullFit
from gwasbf.models.null import Analysis, NullModel, Stratum
from gwasbf.models.offsets import variance_left
from gwasbf.models.setup import fit_nulls, with_offsets
from gwasbf.parallel.machine import Machine
from gwasbf.results.record import Section
from gwasbf.stats.estimates import Note
from gwasbf.study.trait_groups import TraitGroup, TraitGroups, group_traits, narrow_groups


@dataclass(frozen=True)
class Segment:
    variants: Ints
    fits: Sequence[NullFit]
    untestable: dict[int, Note]  # traits without a fit here, such as a female trait on Y


def cut_into_runs(variants: Ints, keys: Ints) -> tuple[list[tuple[int, Ints]], bool]:
    """Runs of equal keys, and whether they are in file order.

    In a file that is not sorted by chromosome, each stratum is still fitted only once. Its results
    then wait on disk for their turn.
    """
    keys = keys[variants]
    changes = np.flatnonzero(np.diff(keys)) + 1
    firsts = keys[[0, *changes]].tolist()
    if len(changes) < 2 * len(set(firsts)) + 8:
        return list(zip(firsts, np.split(variants, changes), strict=True)), True
    return [(key, variants[keys == key]) for key in sorted(set(firsts))], False


class Plan:
    """Making it fits the null models."""

    def __init__(self, analysis: Analysis, machine: Machine) -> None:
        analysis = with_offsets(with_ancestry(analysis), machine)
        self.analysis, self.study = analysis, analysis.study
        self.runs, self.in_file_order = cut_into_runs(self.study.cohort.chosen, analysis.strata())
        self.nulls = fit_nulls(analysis, machine)
        self.block_variants = self.nulls[0].block_variants
        self._drawn_from: int | None = None

    @property
    def variants(self) -> Ints:
        return np.sort(np.concatenate([np.empty(0, np.int64), *(run for _, run in self.runs)]))

    def within(self, first: int, stop: int) -> Self:
        """The same nulls, for the variants numbered from `first` to before `stop`."""
        part = copy.copy(self)
        cut = ((key, run[(run >= first) & (run < stop)]) for key, run in self.runs)
        part.runs = [(key, run) for key, run in cut if len(run)]
        return part

    def shard(self, shard: Shard) -> Self:
        """An even share of the variants, in the blocks that one whole run would use."""
        variants = starts = self.variants
        if (size := self.block_variants) and self.in_file_order:
            blocks = self.study.cohort.genotypes.blocks
            starts = np.array([block[0] for _, run in self.runs for block in blocks(run, size)])
        edges = np.append(starts, variants[-1] + 1)
        first, stop = shard.cut(np.diff(np.searchsorted(variants, edges)))
        return self.within(edges[first], edges[stop])

    def of_draws(self, trait_index: int, draws: Floats) -> Self:
        """For one trait's `NullModel.draws`, over the cohort's samples, in place of the traits."""
        plan, trait = copy.copy(self), self.study.traits[trait_index]
        plan.study = replace(self.study, traits=tuple(replace(trait, values=y) for y in draws))
        plan.nulls, plan._drawn_from = [self.nulls[trait_index]] * len(draws), trait_index
        return plan

    def _fits(
        self, null: NullModel, groups: list[TraitGroup], stratum: Stratum
    ) -> Sequence[NullFit]:
        """A linear model gets its traits less their offsets. A logistic one adds them itself."""
        offsets, models = self.analysis.offsets, self.analysis.models
        if not offsets or self._drawn_from is not None or models[groups[0].traits[0]].case_control:
            return null.fits(groups, stratum, self._drawn_from)
        less = [offsets.taken_from(group, stratum.left_out) for group in groups]
        fits, left = null.fits(less, stratum, None), variance_left(groups, less)
        for fit in fits:
            fit.variance_left = np.array([left[index] for index in fit.traits])
        return fits

    def _segment(self, stratum: Stratum, variants: Ints, groups: TraitGroups) -> Segment:
        fits: list[NullFit] = []
        for null in dict.fromkeys(self.nulls):
            served = narrow_groups(groups.testable, [each is null for each in self.nulls])
            with threadpool_limits(null.blas_threads):
                fits += self._fits(null, served, stratum) if served else ()
        for fit in fits:
            fit.only_maxima = self._drawn_from is not None
        return Segment(variants, fits, groups.untestable)

    def segments(self) -> Iterator[Segment]:
        """One for each run."""

        @functools.lru_cache(1)
        def groups_on(kind: Inheritance) -> TraitGroups:
            if kind == Inheritance.AUTOSOMAL and self._drawn_from is None:
                return TraitGroups(self.analysis.groups, {})
            return group_traits(self.study, kind)

        for key, variants in self.runs:
            stratum = Stratum.of(key)
            yield self._segment(stratum, variants, groups_on(stratum.kind))

    def trait_records(self) -> dict[str, Section]:
        """What the run record says of each trait's model."""
        offsets = self.analysis.offsets
        return {
            trait.name: {"model": self.analysis.models[index].name}
            | self.nulls[index].summary(index)
            | ({} if offsets is None else {"mixture": dict(offsets.fits[trait.name])})
            for index, trait in enumerate(self.study.traits)
        }
