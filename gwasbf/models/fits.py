"""What a fitted null model answers: tests of SNPs, tests of sets, and fine-mapping's problem."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import NO_COPY, ONE_COPY, TWO_COPIES, Block
from gwasbf.kernels.counts import SampleGroups, Tally
from gwasbf.kernels.least_squares import orthonormal_basis
from gwasbf.kernels.packed import SampleChoice, dense
from gwasbf.models.corrections import TailCorrection
from gwasbf.models.residuals import Ancestry, NullResiduals, Projection
from gwasbf.models.sets import SetScores
from gwasbf.options.priors import Priors
from gwasbf.stats.estimates import EVERY_CELL, Cells, Estimates, Note, Strong
from gwasbf.stats.normality import equivalent_carriers, fewest_carriers
from gwasbf.study.trait_groups import TraitGroup

if TYPE_CHECKING:
    from gwasbf.stats.set_calls import SetCalls

DENSE_BYTES = 8 * 2**20  # of genotypes unpacked at once
# A sandwich is estimated from the same few residuals, which doubles the effect of their skew.
SANDWICH_NEEDS = 4  # times the carriers


@dataclass(frozen=True)
class TestSpec:
    """What is asked of each SNP, whichever model answers."""

    priors: Priors = field(default_factory=Priors)
    coding: str = "additive"
    asymptotic: bool = False
    interaction_covariate: Floats | None = (
        None  # the --interaction covariate, over the cohort's samples
    )
    refit_h2: bool = False
    saddlepoint: bool = True  # False: every `p` is that of normal theory
    ancestry: Ancestry | None = None
    step: float = 1.0  # what one copy of an allele adds to a term: less than 1 in a polyploid

    @property
    def codings(self) -> tuple[str, ...]:
        return ("additive", "heterozygous") if self.coding == "genotypic" else (self.coding,)

    def in_steps_of(self, step: float) -> "TestSpec":
        """With the priors, which are for one copy, on the scale of the terms."""
        priors = self.priors.replace(prior_sd=tuple(sd / step for sd in self.priors.prior_sd))
        return replace(self, priors=priors, step=step)


class LinearProblem(NamedTuple):
    """One trait as a regression on SNPs, with independent noise and no covariates."""

    group: TraitGroup
    residuals: Floats
    whiten: Callable[[Floats], Floats] | None = None  # for centred SNPs; None: least squares does
    # In place of `whiten`, where there is no root of V: each row x becomes Px, for the P that
    # inverts V among the contrasts. `residuals` are then the trait's own, by sample.
    solve: Callable[[Floats], Floats] | None = None
    noise: float | None = None  # σ², where the model fixes it


def rarest_class(codes: Ints, coding: str) -> Ints:
    """How many samples are in the smallest class of genotypes that the coding tells apart."""
    none, one, two = codes[NO_COPY], codes[ONE_COPY], codes[TWO_COPIES]
    classes = {"dominant": (none, one + two), "recessive": (none + one, two)}
    return np.minimum.reduce(classes.get(coding, (none, one, two)))


def carriers_of(tally: Tally, coding: str = "additive") -> Floats:
    """Variants × groups: how many samples set the tails of a score."""
    if tally.codes is not None and coding != "additive":
        return rarest_class(tally.codes, coding).astype(float)
    carriers = equivalent_carriers(tally.n, tally.maf, tally.info)
    if tally.codes is None:
        return carriers
    # A SNP that is heterozygous in nearly all samples is as rare as those that are not.
    others = tally.n - tally.codes[ONE_COPY]
    return np.where(others < tally.n / 4, np.minimum(carriers, others), carriers)


class NullFit:
    """The null model of some groups of traits, for one stratum of the genome.

    A subclass writes the methods of the commands that its model serves.
    Its methods are called from several threads at once.
    """

    most_variants = sys.maxsize  # in a block
    has_sparse_sets = False  # whether it writes `score_sparse_sets`
    sparse_sets_above = 0.0  # the share of a batch's variants that must be rare for that
    only_maxima = False  # of each trait's `p` and Bayes factor are wanted, as of a permutation's
    variance_left: Floats | None = None  # of each trait, by the offsets of --mixture

    def __init__(self, groups: Sequence[TraitGroup], spec: TestSpec) -> None:
        self.groups, self.spec = groups, spec
        self.samples = SampleGroups(np.stack([group.members for group in groups]))
        self.traits = [index for group in groups for index in group.traits]
        self.group_of_trait = np.repeat(np.arange(len(groups)), [len(d.traits) for d in groups])
        self._corrections: dict[int, TailCorrection] = {}  # by column, as they are needed

    def for_variants(self, variants: Ints) -> "NullFit":
        """The fit that tests a block of these. Only one for several chromosomes has to know."""
        return self

    def test_snps(self, block: Block, tally: Tally) -> Estimates:
        """For `assoc`: variants × `self.traits`. The tally is over `self.samples`."""
        raise NotImplementedError

    def test_strong(self, block: Block, tally: Tally, least: float) -> Strong:
        """The rows of `test_snps` whose −log10 p is at least this."""
        return Strong.among(self.test_snps(block, tally), least)

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        """For `settest`. `centred` is minor alleles × a group's samples, free to overwrite."""
        raise NotImplementedError

    def score_sparse_sets(
        self, group: TraitGroup, calls: "SetCalls", tally: Tally
    ) -> Iterator[SetScores]:
        """The same at the cost of the carriers."""
        raise NotImplementedError

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        """For `finemap`, with each trait's index."""
        raise NotImplementedError

    def projections(self) -> Iterable[tuple[Projection, Floats]]:
        """Each trait's P and Py, from a model whose `p` assumes normal noise of one variance."""
        return ()

    @functools.cached_property
    def _projected(self) -> list[tuple[Projection, Floats]]:
        return list(self.projections())

    @functools.cached_property
    def fewest_carriers(self) -> Floats:
        """For each trait, what a SNP needs for a test that assumes normal residuals."""
        found = [fewest_carriers(projected[:, None])[0] for _, projected in self._projected]
        return np.array(found or [0.0] * len(self.traits))

    @functools.cached_property
    def variance_predictors(self) -> list[Floats]:
        """For each trait, the columns along which its variance may change."""
        found, ancestry = [], self.spec.ancestry
        for group in self.groups:
            covariates = predictors = group.regression.basis[:, 1:]
            if ancestry:
                both = np.column_stack([covariates, ancestry.axes[group.members]])
                predictors = orthonormal_basis(both)[0][:, 1:]
            found += [
                predictors if ancestry and ancestry.serves(index) else covariates
                for index in group.traits
            ]
        return found

    @functools.cached_property
    def null_residuals(self) -> list[NullResiduals]:
        """For each trait, or none where no tail is to be corrected."""
        if not (self.spec.saddlepoint and self._projected):
            return []
        found, each = [], zip(self._projected, self.variance_predictors, strict=True)
        for group in self.groups:
            for plain in group.regression.residuals.T:
                (projection, values), used = next(each)
                sums = float(np.ascontiguousarray(plain) @ values), group.regression.df
                found.append(NullResiduals(group.members, projection, values, *sums, used))
        return found

    @functools.cached_property
    def _screens(self) -> Floats:
        return np.array([null.screen for null in self.null_residuals])

    def tail_correction(self, null: NullResiduals) -> TailCorrection:
        spec = self.spec
        return TailCorrection(
            null, spec.codings, spec.priors, spec.interaction_covariate, self.only_maxima
        )

    def _correction(self, column: int) -> TailCorrection:
        if column not in self._corrections:
            self._corrections[column] = self.tail_correction(self.null_residuals[column])
        return self._corrections[column]

    def with_valid_tails(self, found: Estimates, block: Block, tally: Tally) -> Estimates:
        """The last step of `test_snps`."""
        if np.isfinite(self._screens).any():
            beyond = found.columns["neg_log10_p"] > self._screens
            for column in np.flatnonzero(beyond.any(axis=0)).tolist():
                rows = np.flatnonzero(beyond[:, column])
                self._correction(column).apply(found.take(np.s_[:, column]), rows, block)
        return self.mark_non_normal(found, tally)

    def strong_with_valid_tails(self, strong: Strong, block: Block, tally: Tally) -> Strong:
        """The same for a list of rows. Some may be strong no longer."""
        rows, columns, found, _ = strong
        if np.isfinite(self._screens).any():
            beyond = np.flatnonzero(found.columns["neg_log10_p"] > self._screens[columns])
            for column in np.unique(columns[beyond]).tolist():
                own = beyond[columns[beyond] == column]
                part = found.take(own)
                self._correction(column).apply(part, np.arange(len(own)), block.take(rows[own]))
                found.put(own, part)
        self.mark_non_normal(found, tally, Cells(rows, columns))
        return strong

    def by_group(self, cells: Cells) -> Cells:
        """The same cells in an array of variants × groups."""
        return Cells(cells.rows, self.group_of_trait[cells.columns])

    def mark_non_normal(
        self,
        found: Estimates,
        tally: Tally,
        cells: Cells = EVERY_CELL,
        fewest: Floats | None = None,
    ) -> Estimates:
        """`fewest` is in place of `fewest_carriers`, where each row has its own."""
        fewest = self.fewest_carriers[cells.columns] if fewest is None else fewest
        if fewest.any():
            carriers = carriers_of(tally, self.spec.coding)[self.by_group(cells)]
            if self.spec.interaction_covariate is not None:
                carriers = np.fmin(carriers, (found.columns["df"] + 1) / SANDWICH_NEEDS)
            tested = ~np.isnan(found.columns["neg_log10_p"])
            found.mark(tested & (carriers < fewest), Note.NON_NORMAL)
        return found


class DenseFit(NullFit):
    """One group, for statistics that work on unpacked genotypes."""

    dense_bytes = DENSE_BYTES

    def __init__(self, group: TraitGroup, spec: TestSpec) -> None:
        super().__init__([group], spec)
        self._choice = SampleChoice(np.flatnonzero(group.members), len(group.members))
        # These models are slow, and long blocks would leave threads idle at the end.
        self.most_variants = 4 * max(DENSE_BYTES // (8 * len(group.regression.basis)), 1)
        self.interaction_covariate = (
            None
            if spec.interaction_covariate is None
            else spec.interaction_covariate[group.members]
        )

    def test_terms(self, terms: Floats) -> Estimates:
        """`terms` is codings × variants × the group's samples, NaN where a call is missing."""
        raise NotImplementedError

    def terms_of(self, chosen: Block) -> Floats:
        terms = [dense(chosen, coding) for coding in self.spec.codings]
        return terms[0][None] if len(terms) == 1 else np.stack(terms)

    def test_chosen(self, chosen: Block) -> Estimates:
        """Of a block that has only the group's samples."""
        step = max(self.dense_bytes // (8 * chosen.n_samples), 1)
        parts = (chosen.take(slice(start, start + step)) for start in range(0, len(chosen), step))
        return Estimates.join([self.test_terms(self.terms_of(part)) for part in parts], axis=0)

    def test_snps(self, block: Block, tally: Tally) -> Estimates:
        return self.with_valid_tails(self.test_chosen(self._choice(block)), block, tally)
