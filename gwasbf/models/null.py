"""The one interface of a model: fit the null once, then give each stratum its fits."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.grm.scaffolds import Scaffolds
from gwasbf.grm.source import GrmSource
from gwasbf.kernels.listed import longest_list
from gwasbf.models.fits import NullFit, TestSpec
from gwasbf.models.offsets import Offsets
from gwasbf.models.pools import LONGEST_POOLED, NO_POOL, Pools
from gwasbf.models.saved_null import SavedNull
from gwasbf.options.grm import EXACT
from gwasbf.options.models import Model
from gwasbf.parallel.machine import Machine
from gwasbf.study.genome import WHOLE
from gwasbf.study.sex_chromosomes import scan_kinds
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import TraitGroup, narrow_groups

FIRST_POOL = WHOLE - 1  # in place of a chromosome to leave out; the others count down from it
LISTING_FROM = 4  # variants in a stratum, for each sample


@dataclass(frozen=True)
class Analysis:
    """A study, and how its SNPs are to be tested."""

    study: Study
    groups: list[TraitGroup]  # of the autosomes
    models: list[Model]  # of each trait
    spec: TestSpec = field(default_factory=TestSpec)
    grm: GrmSource | SavedNull | None = None  # of a mixed model
    solver: str = EXACT
    seed: int = 0
    saving: bool = False  # the null will serve other runs, and so every chromosome
    solves_snps: bool = False  # its fits will be asked for sets, or for fine-mapping
    tests_sets: bool = False
    permutes: bool = False  # its fits will be asked for `draws` too
    plain_blocks: bool = False  # as version 0.1.0 cut them, for a shard that it began
    mixture: bool = False
    offsets: Offsets | None = None  # of the mixture, once it is fitted

    @functools.cached_property
    def scaffolds(self) -> Scaffolds | None:
        """The GRM's, where the exact solver leaves them out by a change of low rank."""
        if isinstance(self.grm, SavedNull):
            return Scaffolds.saved(self.grm.archive, self.grm.rows)
        if self.grm is None or self.solver != EXACT or self.spec.refit_h2:
            return None
        if (study := self.study).is_weighted:
            return None
        return Scaffolds.of(self.grm, study.cohort.genome, np.flatnonzero(study.phenotyped))

    @property
    def _scans_main_effects(self) -> bool:
        return not self.solves_snps and self.spec.interaction_covariate is None

    @functools.cached_property
    def pools(self) -> Pools | None:
        if self.plain_blocks or self.offsets:  # a pool's scaffolds would need one offset
            return None
        if not (self.grm and self.scaffolds and self._scans_main_effects):
            return None
        cohort, longest = self.study.cohort, LONGEST_POOLED
        if any(model.case_control for model in self.models):
            if self.permutes:  # the draws need a root of each scaffold's covariance
                return None
            # Beyond this, a factor is quicker than conjugate gradients for each SNP.
            longest = min(longest, self.scaffolds.n_samples // 64 + 16)
        left_out = cohort.genome.index_among(self.grm.left_out_names)
        return Pools.of(self.scaffolds, cohort.genome, left_out, scan_kinds(cohort) == 0, longest)

    def strata(self) -> Ints:
        """For each variant, the key of its `Stratum`."""
        cohort = self.study.cohort
        left_out = cohort.genome.index_among(self.grm.left_out_names) if self.grm else WHOLE
        kinds = scan_kinds(cohort)
        # A null that took W for an autosome has no fit of the females alone.
        kinds[(kinds == Inheritance.W) & (left_out != WHOLE)] = Inheritance.AUTOSOMAL
        if self.pools:
            left_out = np.where(self.pools.pool == NO_POOL, left_out, FIRST_POOL - self.pools.pool)
        # A sex chromosome has fits only with the whole kinship.
        return np.where(kinds, WHOLE, left_out) * len(Inheritance) + kinds

    @functools.cached_property
    def listing_strata(self) -> frozenset["Stratum"]:
        """Where the exact solver tests rare variants from their carriers.

        That takes V⁻¹, which costs as much as testing 1.5n variants without it. All those in
        the files count, so that a variant takes the same way in any shard or region.
        """
        n = len(self.grm.rows) if isinstance(self.grm, SavedNull) else self.study.phenotyped.sum()
        can_list = longest_list(int(n)) >= 0 and not self.study.cohort.genotypes.has_dosages
        can_list &= (self._scans_main_effects or self.tests_sets) and not self.study.is_weighted
        if not (can_list and self.grm and self.solver == EXACT):
            return frozenset()
        keys, sizes = np.unique(self.strata(), return_counts=True)
        return frozenset(map(Stratum.of, keys[sizes >= LISTING_FROM * n].tolist()))

    @property
    def blocks_together(self) -> int:
        """Where most variants may be rare, the exact solver takes several blocks as one.

        Their few common variants then share a pass over the factor.
        """
        if self.plain_blocks or self.permutes or self.pools or not self.listing_strata:
            return 1
        return 4 if len(self.study.traits) <= 32 else 1

    def tested_strata(self) -> list[int]:
        keys = self.strata()[self.study.cohort.chosen]
        return list(dict.fromkeys(keys[np.diff(keys, prepend=keys[:1] - 1) != 0].tolist()))

    def groups_of(self, model: Model) -> list[TraitGroup]:
        return narrow_groups(self.groups, [each is model for each in self.models])


class Stratum(NamedTuple):
    """Variants that share their null fits."""

    left_out: int  # the index of the chromosome that the GRM lacks, WHOLE, or a pool
    kind: Inheritance  # whose samples and covariates they take

    @classmethod
    def of(cls, key: int) -> "Stratum":
        left_out, kind = divmod(key, len(Inheritance))
        return cls(left_out, Inheritance(kind))

    @property
    def pool(self) -> int | None:
        """Its number among the analysis's pools of scaffolds, if it is one."""
        return FIRST_POOL - self.left_out if self.left_out <= FIRST_POOL else None


class NullModel:
    """One model's fit of some traits without any tested SNP. `options/models.py` lists them."""

    blas_threads: int | None = 1  # in `fits`: one gives the same bits under any --threads
    can_refit = False  # whether it writes `refitted`
    tests_in_place = False  # whether its fits neither unpack a block nor pack its lists
    block_variants: int | None = None  # the one block size to use, if a row's last bit needs that

    def __init__(self, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> None:
        """Fit what all strata share. `groups` hold this model's traits."""
        self.analysis, self.study, spec = analysis, analysis.study, analysis.spec
        self.spec = spec.in_steps_of(self.study.cohort.ploidy.per_copy(spec.coding))

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        """With `drawn_from`, the groups' traits are `draws` of the trait with that index."""
        raise NotImplementedError

    def refitted(self, fit: NullFit, group: TraitGroup, stratum: Stratum) -> NullFit:
        """For `loci --joint`: one of a fit's traits with more covariates, at the same h² or τ."""
        raise NotImplementedError

    def draws(self, group: TraitGroup, rng: "np.random.Generator", count: int) -> Floats:
        """Draws × samples of a group's one trait, with no SNP associated, for --permutations.

        By default they are shuffled residuals (Freedman and Lane 1983).
        """
        return np.stack([rng.permutation(group.regression.residuals[:, 0]) for _ in range(count)])

    def values_per_sample(self, group: TraitGroup) -> int:
        """How many numbers one trait's fit holds for each sample, beyond what its group shares."""
        return 0

    def summary(self, trait_index: int) -> dict[str, Any]:
        """What the run record says of a trait's fit."""
        return {}
