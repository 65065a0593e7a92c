"""Where the mixed model's GRM comes from, whole or for LOCO (Yang et al. 2014)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.grm.matrices import Kinship, build_kinship
from gwasbf.grm.standardized import StandardizedSnps, kinship_features, standardized
from gwasbf.io.genotypes.opening import open_genotypes
from gwasbf.io.sample_ids import match_samples
from gwasbf.options.genotypes import KARYOTYPE
from gwasbf.options.models import ModelOptions
from gwasbf.options.study import CohortOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import Cluster
from gwasbf.stats.gram import add_gram, product_type
from gwasbf.study.background import Background, is_too_short
from gwasbf.study.cohort import Cohort, choose_variants
from gwasbf.study.genome import WHOLE
from gwasbf.study.genotypes import Genotypes
from gwasbf.study.study import Study


@dataclass(frozen=True)
class GrmSource:
    """A supplied GRM, or the SNPs to build one from."""

    members: Bools  # the cohort's samples that it covers
    kinship: Kinship | None = None
    features: StandardizedSnps | None = None  # over the members
    left_out_names: Sequence[str] = ()  # the chromosomes that are left out in turn (LOCO)
    chromosome: Ints | None = None  # of each SNP, its index in those
    copies: Mapping[str, Bools] = field(default_factory=dict)  # by trait: samples entered twice

    def built(self, members: Bools, cluster: Cluster | None) -> "GrmSource":
        """With its matrix, over the samples that are analysed."""
        if self.features is None:
            return self
        rows = members[self.members]
        kinship = replace(build_kinship(self.features, rows, cluster), members=members)
        features = self.features.take_samples(np.flatnonzero(rows))
        return replace(self, members=members, kinship=kinship, features=features)

    def without(self, chromosome: int) -> Kinship:
        """The GRM without one chromosome, up to a factor that normalizing removes."""
        assert self.kinship is not None
        if chromosome == WHOLE:
            return self.kinship
        assert self.features is not None and self.chromosome is not None
        features, left_out = self.features, np.equal(self.chromosome, chromosome)
        dtype = product_type(len(features), features.n_samples)
        if left_out.mean() > 0.5:  # the rest is less work, and subtracting would lose digits
            blocks = features.take(~left_out).blocks(dtype)
            matrix = add_gram(np.zeros_like(self.kinship.matrix), blocks)
        else:
            blocks = features.take(left_out).blocks(dtype)
            matrix = add_gram(self.kinship.matrix.copy(), blocks, -1 / len(features))
        return Kinship(matrix, self.members, int((~left_out).sum()))


def _other_cohort(study: Study, options: ModelOptions) -> tuple[Cohort, Bools]:
    """The --kinship-bfile genotypes in the study's order, and which samples they have."""
    samples = study.cohort.genotypes.samples
    files = CohortOptions(bfile=options.kinship_bfile, **options.given(*KARYOTYPE))
    genotypes = Genotypes.join(open_genotypes(files))
    rows = match_samples(samples, genotypes.samples)
    genotypes = genotypes.take_samples(rows[rows >= 0])
    genotypes.samples = samples.take(np.flatnonzero(rows >= 0))
    return choose_variants(genotypes, files, {}), rows >= 0


def _chromosomes_in_study(
    study: Study, source: Cohort, features: StandardizedSnps
) -> tuple[list[str], Ints]:
    """The GRM's chromosomes, with those that are not tested last; and each SNP's index in them."""
    tested = study.cohort.genome
    names = list(dict.fromkeys([*tested.names, *source.genome.names]))
    number_of = {name: number for number, name in enumerate(names)}
    numbers = np.array([number_of[name] for name in source.genome.names])
    chromosome = numbers[source.genome.chromosome[features.variants]]
    if (chromosome >= len(tested.names)).all():
        log.warning(
            f"No tested chromosome ({', '.join(tested.labels[:3])}) is among the kinship's "
            f"({', '.join(source.genome.labels[:3])}), so nothing is left out of it."
        )
    elif (chromosome == chromosome[0]).all():
        raise GwasbfError(
            f"{source.genotypes.files[0]}: all the kinship's SNPs are on chromosome "
            f"{tested.labels[chromosome[0]]}, so leaving it out leaves none; give genome-wide SNPs "
            "with --kinship-bfile, a matrix with --kinship, or use --no-loco"
        )
    used, chromosome = np.unique(chromosome, return_inverse=True)
    return [names[number] for number in used], chromosome


def _genome_wide_features(cohort: Cohort, how: str, machine: Machine) -> StandardizedSnps:
    """The kinship's SNPs. A list that is too short for them chooses only what is tested."""
    background = cohort.background
    if not background.short_lists:
        features = kinship_features(cohort, np.flatnonzero(cohort.named), how, machine)
        panel = cohort.kept_by.get("exclude", np.ones_like(cohort.named))
        if "extract" not in cohort.kept_by or not _too_few_pass(features, panel, cohort, machine):
            return features
        background = Background(panel, ("extract",))
    log.info(
        f"{background.reason}, so it chooses only what is tested, and the kinship stays "
        "genome-wide. Use --kinship-bfile to build the kinship from other SNPs."
    )
    return kinship_features(cohort, np.flatnonzero(background.variants), how, machine)


def _too_few_pass(listed: StandardizedSnps, panel: Bools, cohort: Cohort, machine: Machine) -> bool:
    """Whether a long list is too short once the monomorphic SNPs and those that fail QC are out."""

    def mask(features: StandardizedSnps) -> Bools:
        return np.bincount(features.variants, minlength=len(panel)) > 0

    if not is_too_short(mask(listed), panel, cohort.genome, cohort.positions):
        return False  # without reading the whole panel
    passing = standardized(cohort, np.flatnonzero(panel & cohort.genome.autosomal), "unit", machine)
    return is_too_short(mask(listed), mask(passing), cohort.genome, cohort.positions)


def load_grm(study: Study, options: ModelOptions, machine: Machine) -> tuple[Study, GrmSource]:
    """The study without the samples that the GRM lacks or that are copies, and the GRM's source."""
    # Here, since every scan imports this module and only a mixed model needs them.
    from gwasbf.grm.duplicates import identical_by_kinship, identical_by_snps, without_copies
    from gwasbf.grm.supplied import read_supplied_kinship

    files: list[str] = []
    if options.kinship is not None:
        options.refuse(["kinship_bfile", "standardize"], "cannot be used with --kinship")
        kinship, files = read_supplied_kinship(options.kinship, study, machine)
        log.info("A supplied kinship cannot leave a chromosome out, so --no-loco holds.")
        grm = GrmSource(kinship.members, kinship)
        identical = identical_by_kinship(lambda _: kinship, kinship.members)
    else:
        source, members = study.cohort, np.ones(len(study.cohort.sex), np.bool_)
        if options.kinship_bfile:
            source, members = _other_cohort(study, options)
            files = source.genotypes.files
            log.info(f"{files[0]} has {members.sum():,} of the {len(members):,} samples.")
        snps = _genome_wide_features(source, options.standardize, machine)
        study.cohort.counts["kinship_snps"] = len(snps)
        chromosomes = () if options.no_loco else _chromosomes_in_study(study, source, snps)
        grm = GrmSource(members, None, snps, *chromosomes)
        identical = identical_by_snps(snps, members, machine)
    study, copies = without_copies(study.covered_by_kinship(grm.members, files), identical)
    return study, replace(grm, copies=copies)
