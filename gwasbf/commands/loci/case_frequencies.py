"""The frequency of each lead SNP's effect allele in cases and in controls, from the genotypes."""

from collections import defaultdict
from typing import Any

import numpy as np

from gwasbf.commands.loci.scan_model import ScanModel
from gwasbf.core.arrays import Bools
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.genotypes import Block
from gwasbf.core.log import log
from gwasbf.core.messages import counted
from gwasbf.core.study import Trait
from gwasbf.kernels.counts import SampleGroups
from gwasbf.kernels.packed import hard_calls
from gwasbf.results.columns import CASE_FREQUENCIES
from gwasbf.study.held_genotypes import hold
from gwasbf.study.trait_groups import samples_and_covariates

Locus = dict[str, Any]

SAME_FREQUENCY = 1e-3  # other tools print three digits


def _count(locus: Locus, calls: Block, trait: Trait, eligible: Bools, swapped: bool) -> bool:
    """Whether the samples are the scan's, as its `n` and `eaf` show. If not, nothing is added."""
    analysed, case = eligible & ~np.isnan(trait.values), trait.values == np.nanmax(trait.values)
    tally = SampleGroups(np.stack([analysed, analysed & case, analysed & ~case])).tally(calls)
    pooled, *apart = (1 - tally.eaf[0] if swapped else tally.eaf[0]).tolist()
    # A mixed model counts the samples whose call it imputes.
    if locus["n"] not in (None, tally.n[0, 0], analysed.sum()):
        return False
    if locus["eaf"] is not None and abs(locus["eaf"] - pooled) > SAME_FREQUENCY:
        return False
    for name, frequency in zip(CASE_FREQUENCIES, apart, strict=True):
        locus[name] = None if np.isnan(frequency) else frequency
    return True


def add_case_frequencies(found: list[Locus], model: ScanModel) -> None:
    """To the loci of traits with two values, over the samples that the scan analysed."""
    model.require_traits(locus["trait"] for locus in found)
    study, by_variant = model.study, defaultdict(list)
    cohort, binary = study.cohort, {trait.name for trait in study.traits if trait.binary}
    for locus in (each for each in found if each["trait"] in binary):
        by_variant[locus["variant"]].append(locus)
    traits = model.analysed_traits(each["trait"] for loci in by_variant.values() for each in loci)
    unlike = []
    for variant, loci in sorted(by_variant.items()):
        calls = hold(cohort.genotypes, np.array([variant]), model.machine)
        if model.scan.option("coding") not in (None, "additive") and cohort.ploidy.level == 2:
            calls = hard_calls(calls)
        kind = Inheritance(int(cohort.genome.inheritance[variant]))
        eligible, _ = samples_and_covariates(study, kind)
        (listed,) = cohort.genotypes.variants.slice(variant, 1).to_pylist()
        alleles = [listed[name].upper() for name in ("effect_allele", "other_allele")]
        for locus in loci:
            allele, trait = locus["effect_allele"].upper(), traits.get(locus["trait"])
            swapped = allele != alleles[0]
            if not (trait and allele in alleles and _count(locus, calls, trait, eligible, swapped)):
                unlike.append(locus)
    if unlike:
        log.warning(
            f"Giving no frequencies in cases and controls for {counted(len(unlike), 'lead SNP')}, "
            f"such as {unlike[0]['snp']}, whose alleles, n or eaf here are not the scan's. Give "
            "the scan's genotypes, traits and sample filters."
        )
