"""New samples, read at a stored model's SNPs and covariates, for `predict` and `fit --update`."""

from dataclasses import dataclass, replace

import numpy as np

from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Block, Samples
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.study import Trait
from gwasbf.io.sample_ids import match_samples
from gwasbf.io.tables.model_tables import known_covariates, known_trait
from gwasbf.io.tables.names import chosen_names
from gwasbf.kernels.counts import SampleGroups, tally_of
from gwasbf.kernels.packed import dense
from gwasbf.options.commands.fit import FitOptions
from gwasbf.options.commands.predict import PredictOptions
from gwasbf.options.genotypes import FORMAT_FLAGS
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.data import ListedData, SampleData, Snps, hold_calls
from gwasbf.prediction.features import block_rows
from gwasbf.prediction.matching import CODE_ALIKE, match_snps
from gwasbf.prediction.model import PredictionModel, TraitModel
from gwasbf.study.genotypes import Roster
from gwasbf.study.loader import StudyInputs, open_model_inputs
from gwasbf.study.study import transformed
from gwasbf.study.variant_matching import Matches
from gwasbf.study.variant_matching.counted_alleles import (
    counts_by_own_frequency,
    require_same_alleles,
)

POORLY_CALLED = 0.1  # a sample that lacks more of its calls has its interval widened for them
HEAVY = 0.01  # a SNP's share of Σ effects², above which its missing calls count one by one
FEWEST_FOR_FREQUENCIES = 20
FEWEST_FOR_UNCALLED = 5  # fewer samples can all lack a call by chance


@dataclass(frozen=True)
class TargetSamples:
    inputs: StudyInputs
    rows: Ints  # of the tables
    data: SampleData
    matches: Matches | None
    transform: str | None

    @property
    def samples(self) -> Samples:
        return self.inputs.tables.samples.take(self.rows)

    @property
    def files(self) -> list[str]:
        return [*self.inputs.table_files, *self.inputs.cohort.inputs]

    @property
    def absent_share(self) -> float:
        return 0.0 if self.matches is None else float(np.mean(self.matches.variants < 0))

    def trait(self, model: TraitModel) -> Floats | None:
        values = known_trait(self.inputs.tables, model.name, model.binary, model.labels)
        if values is None:
            return None
        trait = Trait(model.name, values[self.rows], model.binary or model.two_valued)
        return transformed(trait, self.transform).values

    def missing_shares(self) -> Floats:
        """Of the matched SNPs, the share that each sample has no call at."""
        assert self.matches is not None
        matched = self.matches.variants >= 0
        return self._missing_sums(matched[None] / matched.sum())[0]

    def missing_weight(self, effects: Floats) -> Floats:
        """Of Σ effects², the share that each sample lacks at the few SNPs that carry much of it."""
        assert self.matches is not None and self.data.calls is not None
        shares = effects**2 / (effects @ effects or 1.0)
        heavy = np.flatnonzero((shares > HEAVY) & (self.matches.variants >= 0))
        if not len(heavy):
            return np.zeros(self.data.n)
        return shares[heavy] @ np.isnan(dense(self.data.calls.take(heavy), dtype=np.float32))

    def _missing_sums(self, weights: Floats) -> Floats:
        calls, size = self.data.calls, block_rows(self.data.n)
        assert calls is not None
        sums = np.zeros((len(weights), self.data.n))
        for start in range(0, len(calls), size):
            part = slice(start, start + size)
            sums += weights[:, part] @ np.isnan(dense(calls.take(part), dtype=np.float32))
        return sums

    def gaps(self, snp_variances: Floats, missing_shares: Floats) -> Floats:
        """The `gaps` of a `Predictor`. Scattered missing calls don't count: training had some."""
        assert self.matches is not None
        weights = np.vstack(
            [snp_variances, np.full(snp_variances.shape[1], 1 / snp_variances.shape[1])]
        )
        gaps = np.tile(weights[:, self.matches.variants < 0].sum(axis=1)[:, None], self.data.n)
        if len(poor := np.flatnonzero(missing_shares > POORLY_CALLED)):
            gaps[:, poor] = replace(self, data=self.data.take(poor))._missing_sums(weights)
        return gaps


def chosen_traits(model: PredictionModel, words: tuple[str, ...]) -> list[TraitModel]:
    names = chosen_names(words, [[trait.name for trait in model.traits]], "--pheno-name")
    known = {trait.name.casefold(): trait for trait in model.traits}
    known |= {trait.name: trait for trait in model.traits}
    for name in names:
        if name not in known and name.casefold() not in known:
            listed = some((trait.name for trait in model.traits), 8)
            raise UsageError(f"--pheno-name {name}: the model's traits are {listed}")
    chosen = {(t := known.get(name) or known[name.casefold()]).name: t for name in names}
    return list(chosen.values()) or model.traits


def _warn_of_frequencies(trained: Floats, calls: Block) -> None:
    """Alleles with the right letters can still be the wrong way round, as with placeholders."""
    if calls.n_samples < FEWEST_FOR_FREQUENCIES:
        return
    tally = tally_of(calls)
    informative = (tally.n[:, 0] >= FEWEST_FOR_FREQUENCIES) & (np.abs(trained - 1) > 0.6)
    swapped = informative & ((tally.mean[:, 0] - 1) * np.sign(trained - 1) < -0.6)
    if swapped.sum() > 0.02 * informative.sum():
        log.warning(
            f"At {swapped.sum():,} SNPs, an allele that was rare in training (under 20%) is common "
            "here (over 80%). Check that both sets name the alleles alike."
        )


def _frequencies(calls: Block, members: Bools) -> Floats:
    return SampleGroups(members[None]).tally(calls).eaf[:, 0]


def _check_counted_alleles(
    trait: TraitModel, trained: Floats, calls: Block, batch: TargetSamples
) -> None:
    """A matrix that counts its own minor alleles differs from another only near a frequency of ½.

    `trained` has the training samples' frequencies, and `calls` are of the same SNPs.
    """
    source, seen = batch.inputs.cohort.genotypes.sources[0], trait.has_seen(batch.samples)
    here, origin = _frequencies(calls, np.ones_like(seen)), source.files[0]
    require_same_alleles(here, trained, origin, "the model", CODE_ALIKE)
    if seen.sum() == len(trait.iid):
        again = _frequencies(calls, seen)
        same, mirrored = (np.abs(again - each) < 1e-6 for each in (trained, 1 - trained))
        if (turned := mirrored & ~same).any() and (same | mirrored)[again >= 0].mean() > 0.9:
            raise GwasbfError(
                f"{origin} counts the other allele at {turned.sum():,} of the model's SNPs, as the "
                "training samples in it show; fit the model again on this matrix"
            )
    elif counts_by_own_frequency(here) and not trait.has_seen(source.samples).any():
        raise GwasbfError(
            f"{origin} counts the allele that is minor (or major) in its own samples, which at "
            f"some SNPs is not the model's; {CODE_ALIKE}"
        )


def _check_alleles(model: PredictionModel, batch: TargetSamples, ambiguous: str) -> None:
    trait, calls = model.traits[0], batch.data.calls
    source = next((source for source in trait.sources if source.slope is None), None)
    if source is None or calls is None or model.snps is None:
        return
    if ambiguous != "keep" and (unnamed := model.snps.effect_allele == COUNTED).any():
        own = calls if unnamed.all() else calls.take(unnamed)
        _check_counted_alleles(trait, source.mean[unnamed] / 2, own, batch)
    _warn_of_frequencies(source.mean, calls)


def _drop_uncalled(snps: Snps, matches: Matches, calls: Block) -> None:
    """Merging two panels leaves SNPs that are listed, but as good as absent."""
    if calls.n_samples < FEWEST_FOR_UNCALLED:
        return
    tally = tally_of(calls)
    if (uncalled := (tally.n[:, 0] == 0) & (matches.variants >= 0)).any():
        matches.variants[uncalled], matches.status[uncalled] = -1, "absent"
        if (matches.variants < 0).all():
            raise GwasbfError("no sample has a call at any of the model's SNPs; check the files")
        log.warning(
            f"{uncalled.sum():,} of the matched SNPs have no call in any sample, and count as "
            f"absent: {some(snps.snp[uncalled][:4], 3)}."
        )


def _in_kinship(rows: Ints, positions: Ints, samples: Samples) -> Ints:
    if len(absent := rows[positions[rows] < 0]) == len(rows):
        raise GwasbfError(
            f"no chosen sample of {samples.origin} is in the model's kinship; check --keep"
        )
    if len(absent):
        log.warning(
            f"{len(absent):,} samples ({some(samples.iid[absent][:4], 3)}) are not in the model's "
            "kinship, and get no row. To predict them, fit again with a kinship that has them."
        )
    return rows[positions[rows] >= 0]


def load_target_samples(
    model: PredictionModel, options: FitOptions | PredictOptions, machine: Machine
) -> TargetSamples:
    listed = model.kinship_samples
    if not model.is_genetic and (options.has_genotypes or options.given("ambiguous")):
        raise UsageError("the model has no SNPs; leave out the genotypes and their options")
    if model.snps is not None and not options.has_genotypes:
        raise UsageError(f"the model has SNPs; give the genotypes with {FORMAT_FLAGS}")
    if model.is_genetic and options.covar is not None and not model.covariates:
        raise UsageError("--covar does not apply: the model has no covariates")
    names = [*model.covariates, *(t.name for t in model.traits)]
    inputs = open_model_inputs(options, machine, names, None if listed is None else Roster(listed))
    rows, covariates = inputs.kept(), known_covariates(inputs.tables, model.covariates)
    data = SampleData(len(inputs.tables.samples), None, covariates.values, covariates.levels)
    if listed is not None:
        data = ListedData.of(data, match_samples(inputs.tables.samples, listed))
        rows = _in_kinship(rows, data.positions, inputs.tables.samples)
    data, matches = data.take(rows), None
    if options.covar is not None and not data.complete.any():
        raise GwasbfError(
            f"no sample has all of the model's covariates ({some(model.covariates, 8)})"
        )
    if model.snps is not None:
        if (genotypes := inputs.cohort.genotypes).ploidy != model.ploidy:
            raise GwasbfError(
                f"{genotypes.files[0]} has a ploidy of {genotypes.ploidy}, and the model's samples "
                f"had {model.ploidy}; give samples of that ploidy, with --ploidy for a matrix"
            )
        matches = match_snps(model.snps, inputs.cohort, options.ambiguous)
        calls = hold_calls(
            inputs.cohort.genotypes, matches.variants, machine, matches.swapped, matches.any_other
        )
        _drop_uncalled(model.snps, matches, calls)
        data = replace(data, calls=calls)
        statuses, counts = np.unique(matches.status, return_counts=True)
        inputs.cohort.counts["model_snps"] = dict(zip(statuses, counts, strict=True))
    batch = TargetSamples(inputs, rows, data, matches, model.transform)
    _check_alleles(model, batch, options.ambiguous)
    return batch
