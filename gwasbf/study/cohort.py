"""The genotyped samples and variants that the filters keep."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.chromosomes import (
    HUMAN_AUTOSOMES,
    PLINK_CODE_ORDER,
    Karyotype,
    Region,
    canonical,
    stated_inheritance,
)
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import GenotypeSource, Means, Samples
from gwasbf.core.log import log
from gwasbf.core.messages import first_few
from gwasbf.io.genotypes.opening import open_genotypes
from gwasbf.io.tables.lists import read_sample_list
from gwasbf.options.genotypes import FORMATS, GenotypeFiles
from gwasbf.options.kinds import paths_among
from gwasbf.options.study import CohortOptions, Filters
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.study.background import Background, choose_background
from gwasbf.study.genome import Genome
from gwasbf.study.genotypes import Genotypes, Roster
from gwasbf.study.karyotype import HUMAN_CODES
from gwasbf.study.ploidy import Ploidy
from gwasbf.study.qc import VariantFilters, missing_shares
from gwasbf.study.selection import choose_by_name, choose_by_position
from gwasbf.study.single_copies import tell_single_copies

_NO_EQUILIBRIUM = (
    "does not apply to polyploids, whose expected genotypes depend on how their chromosomes pair; "
    "leave it out"
)


@dataclass(frozen=True)
class Cohort:
    genotypes: Genotypes
    genome: Genome
    filters: Filters
    kept_by: dict[str, Bools]  # the variants that each of --extract and --exclude keeps
    named: Bools  # the variants that both keep
    chosen: Ints  # those of them that --chr and --region keep
    counts: dict[str, Any]  # for the run record
    controls: Bools | None = None  # the samples that --hwe tests, under --hwe-controls

    @property
    def positions(self) -> Ints:
        return self.genotypes.variants["pos"].to_numpy()

    @cached_property
    def background(self) -> Background:
        """The variants that stand for the genome: the `named`, unless those are too few."""
        return choose_background(self.kept_by, self.genome, self.positions)

    @property
    def sex(self) -> Ints:
        return self.genotypes.samples.sex

    @property
    def ploidy(self) -> Ploidy:
        return Ploidy(self.sex, self.genome.karyotype.haploid, self.genotypes.ploidy)

    @property
    def variant_filters(self) -> VariantFilters:
        return VariantFilters(self.filters, self.ploidy, self.controls)

    @property
    def inputs(self) -> list[str]:
        """The genotype files, then the lists."""
        lists = self.filters.keep, self.filters.remove, self.filters.extract, self.filters.exclude
        return self.genotypes.files + paths_among(*lists)

    def take_samples(self, rows: Ints) -> "Cohort":
        controls = None if self.controls is None else self.controls[rows]
        return replace(self, genotypes=self.genotypes.take_samples(rows), controls=controls)


def _may_be_codes(labels: Iterable[str], options: GenotypeFiles) -> bool:
    """Whether 23 to 26 are X, Y, XY and MT depends on which other chromosomes the files have."""
    names = set(map(canonical, labels))
    return options.autosomes is None and not names.isdisjoint(map(str, HUMAN_CODES))


def _may_miss_codes(
    sources: Sequence[GenotypeSource], regions: Sequence[Region], options: GenotypeFiles
) -> bool:
    """Asked for X, an index gives chromosome 23 too, but not the 30 that is X in cattle."""
    if options.autosomes is not None or not FORMATS[options.format_name()].indexed:
        return False
    listed = {canonical(c) for each in sources for c in each.variants["chrom"].unique().to_pylist()}
    asked = {canonical(region.chrom) for region in regions}
    by_name = asked.intersection(PLINK_CODE_ORDER)
    by_number = {name for name in asked if name.isdecimal() and int(name) > HUMAN_AUTOSOMES}
    if by_number and (vars(options).get("sex_column") or any(s.samples.sex.any() for s in sources)):
        return True  # its calls are judged against those of the autosomes
    return bool(by_name and _may_be_codes(listed, options)) or not by_name | by_number <= listed


def _means(machine: Machine) -> Means:
    most, spare = Means(), max(machine.memory - machine.BASELINE, 0)
    on_threads = functools.partial(ordered_map, workers=machine.threads)
    return Means(on_threads, machine.block_bytes(most.block_bytes), min(most.room, spare // 16))


def _open_files(
    options: CohortOptions, whole_genome: bool, machine: Machine
) -> list[GenotypeSource]:
    """Narrowed by their indexes, if no filter or chromosome rule needs other variants."""
    name = Karyotype(options.autosomes or HUMAN_AUTOSOMES).name
    regions = [Region.parse(text) for text in options.region]
    needs_all = whole_genome or options.mind is not None or not regions
    if needs_all or _may_be_codes((region.chrom for region in regions), options):
        return open_genotypes(options, (), name, _means(machine))
    sources = open_genotypes(options, regions, name, _means(machine))
    if _may_miss_codes(sources, regions, options):
        return open_genotypes(options, (), name, _means(machine))
    return sources


def kept_by_lists(samples: Samples, filters: Filters, counts: dict[str, Any]) -> Bools:
    """The samples that --keep and --remove leave."""
    kept = np.ones(len(samples), np.bool_)
    for option, wanted in (("keep", True), ("remove", False)):
        if (source := getattr(filters, option)) is not None:
            listed = read_sample_list(source, samples, required=wanted)
            counts[f"samples_dropped_by_{option}"] = dropped = (kept & (listed != wanted)).sum()
            report = log.info if listed.any() else log.warning
            report(f"--{option} drops {dropped:,} samples.")
            kept &= listed == wanted
    if not kept.any():
        raise GwasbfError("no sample is left after --keep and --remove; check the lists")
    return kept


def open_samples(
    options: CohortOptions,
    counts: dict[str, Any],
    machine: Machine,
    *,
    whole_genome: bool,
    roster: Roster | None = None,
) -> Genotypes:
    """The joined files after --keep and --remove. `whole_genome`: don't narrow by an index."""
    genotypes = Genotypes.join([roster] if roster else _open_files(options, whole_genome, machine))
    if not genotypes.has_dosages:
        options.refuse(["min_info"], "applies only to genotypes with dosages")
    samples = genotypes.samples
    if not roster:
        log.info(f"Genotypes: {len(samples):,} samples and {len(genotypes.variants):,} variants.")
    counts |= {"samples_genotyped": len(samples), "variants_listed": len(genotypes.variants)}
    if genotypes.ploidy > 2:
        counts["ploidy"] = genotypes.ploidy
        log.info(f"The ploidy is {genotypes.ploidy}, and an effect is for one copy of an allele.")
        options.refuse(["hwe"], _NO_EQUILIBRIUM)
    kept = kept_by_lists(samples, options, counts)
    return genotypes if kept.all() else genotypes.take_samples(np.flatnonzero(kept))


def _warn_of_unused_kinds(genotypes: Genotypes, genome: Genome, options: GenotypeFiles) -> None:
    labels = [stated_inheritance(text)[0] for text in options.inheritance]
    if absent := [label for label in labels if genome.karyotype.name(label) not in genome.names]:
        log.warning(f"--inheritance: {genotypes.files[0]} has no chromosome {', '.join(absent)}.")


def choose_variants(genotypes: Genotypes, options: CohortOptions, counts: dict[str, Any]) -> Cohort:
    filters = options.only(Filters)
    genome = Genome.of(genotypes, options)
    if isinstance(genotypes.sources[0], Roster):
        return Cohort(genotypes, genome, filters, {}, np.zeros(0, np.bool_), np.arange(0), counts)
    tell_single_copies(genotypes, genome.karyotype.inheritance, genome.karyotype.haploid)
    if not filters.region:  # under which an index may have listed only some chromosomes
        _warn_of_unused_kinds(genotypes, genome, options)
    placed = choose_by_position(genotypes.variants, genome, filters)
    kept_by = choose_by_name(genotypes.variants, filters) if placed.any() else {}
    named = np.logical_and.reduce([np.ones_like(placed), *kept_by.values()])
    chosen = np.flatnonzero(named & placed)
    if not len(chosen):
        shown = first_few(genome.labels, 30)
        raise GwasbfError(
            f"{genotypes.files[0]}: no variant is in the --chr or --region given; "
            + (f"its chromosomes are {shown}" if shown else "check the chromosome and positions")
        )
    if filters.chr or filters.region:
        log.info(f"--chr and --region keep {len(chosen):,} variants.")
    counts["variants_chosen"] = len(chosen)
    return Cohort(genotypes, genome, filters, kept_by, named, chosen, counts)


def well_called_samples(cohort: Cohort, machine: Machine, mixed: bool = False) -> Ints:
    """The samples that pass --mind. --chr and --region play no part, so pieces of a scan agree.

    For a `mixed` model, neither does a list that is too short for a kinship.
    """
    if cohort.filters.mind is None:
        return np.arange(len(cohort.sex))
    variants = np.flatnonzero(cohort.background.variants if mixed else cohort.named)
    if mixed and cohort.background.short_lists:
        log.info(f"--mind counts the calls of {len(variants):,} variants, as in the full scan.")
    shares = missing_shares(cohort.genotypes, variants, cohort.genome.inheritance, machine)
    kept = np.flatnonzero(shares <= cohort.filters.mind)
    cohort.counts["samples_dropped_by_mind"] = len(shares) - len(kept)
    log.info(f"--mind drops {len(shares) - len(kept):,} samples.")
    if not len(kept):
        raise GwasbfError(
            f"--mind {cohort.filters.mind:g} drops every sample; the best lacks "
            f"{shares.min():.3g} of its calls, so raise it"
        )
    return kept


def load_cohort(options: CohortOptions, machine: Machine) -> Cohort:
    """For commands that need no traits."""
    counts: dict[str, Any] = {}
    genotypes = open_samples(options, counts, machine, whole_genome=False)
    cohort = choose_variants(genotypes, options, counts)
    return cohort.take_samples(well_called_samples(cohort, machine))
