"""Which of a model's SNPs are used in other genotypes, and what became of the others."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import VARIANT_SCHEMA
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.prediction.data import Snps
from gwasbf.study.cohort import Cohort
from gwasbf.study.variant_matching import Matches, match_variants
from gwasbf.study.variant_matching.counted_alleles import NAME_THEM, UNNAMED
from gwasbf.study.variant_matching.pairing import ABSENT, ORIENTATIONS

MOST_IN_BLOCKS = 0.01  # of the model's SNPs, in reference blocks that cannot be read
CODE_ALIKE = f"code both alike, or {NAME_THEM}; if they are alike, give --ambiguous keep"


def _check_blocks(snps: Snps, in_block: Bools, origin: str, owner: str) -> None:
    """Taking the mean just where a sample has the reference allele would bias its prediction."""
    if in_block.mean() > MOST_IN_BLOCKS:
        names = snps.snp[in_block]
        raise GwasbfError(
            f"{origin} has {len(names):,} of the {owner}'s SNPs ({some(names[:4], 3)}) "
            f"inside reference blocks, and the other SNPs do not show which of the {owner}'s "
            "alleles is the reference; expand the blocks with bcftools convert --gvcf2vcf"
        )


def _without_ambiguous(found: Matches, ambiguous: str, owner: str) -> Matches:
    has_flips = np.isin(found.status, ORIENTATIONS[2:]).any()
    drops_strands = ambiguous == "drop" or (ambiguous == "auto" and has_flips)
    if not drops_strands and found.palindromic.any():
        why = "--ambiguous keep says so" if has_flips else "no other SNP has changed strand"
        count = found.palindromic.sum()
        log.info(f"{count:,} A/T and C/G SNPs are taken to be on the {owner}'s strand: {why}.")
    dropped = (found.palindromic & drops_strands) | (found.doubtful & (ambiguous != "keep"))
    variants = np.where(dropped, ABSENT, found.variants)
    return replace(found, variants=variants, status=np.where(dropped, "ambiguous", found.status))


def _warn_of_unused(snps: Snps, found: Matches, owner: str) -> None:
    absent, mismatched, ambiguous = (
        found.status == s for s in ("absent", "mismatched", "ambiguous")
    )
    reasons = {
        "are absent": absent,
        "have other alleles, or several matches": mismatched & ~found.mirrored,
        "are indels of which the file has only the mirror, as AT>A is of A>AT": found.mirrored,
        "are A/T or C/G, so that their strand is unknown (see --ambiguous)": (
            ambiguous & found.palindromic
        ),
        "are indels that no ID tells from their mirrors (see --ambiguous)": (
            ambiguous & found.doubtful
        ),
    }
    for reason, rows in reasons.items():
        if len(names := snps.snp[rows]):
            log.warning(f"{len(names):,} of the {owner}'s SNPs {reason}: {some(names[:4], 3)}.")


def match_snps(snps: Snps, cohort: Cohort, ambiguous: str, owner: str = "model") -> Matches:
    """`ambiguous` says whether to `keep` or `drop` A/T and C/G SNPs, whose strand is unknown.

    `auto` drops them if any other SNP has changed strand. Only `keep` keeps a doubtful indel.
    `owner` is what messages say the SNPs belong to.
    """
    found = match_variants(pa.table(vars(snps), VARIANT_SCHEMA), cohort, cohort.chosen)
    origin, flips = cohort.genotypes.files[0], np.isin(found.status, ORIENTATIONS[2:]).sum()
    _check_blocks(snps, found.in_block, origin, owner)
    if len(names := snps.snp[found.elsewhere]):  # two panels may both number their SNPs from snp1
        log.warning(
            f"{len(names):,} SNPs ({some(names[:4], 3)}) are matched by ID, but lie on another "
            "chromosome than in training. If they are other SNPs, drop them with --exclude."
        )
    found = _without_ambiguous(found, ambiguous, owner)
    if not (used := found.variants != ABSENT).any():
        offered = Snps.of(cohort.genotypes, cohort.chosen[:3])
        if (COUNTED in snps.effect_allele[:3]) != (COUNTED in offered.effect_allele):
            raise GwasbfError(f"{origin} has none of the {owner}'s alleles: {UNNAMED}")
        raise GwasbfError(
            f"{origin} has none of the {owner}'s SNPs with their alleles: the {owner} has "
            f"{some(snps.snp[:3])}, and the file {some(offered.snp)}; check IDs and build"
        )
    log.info(
        f"{used.sum():,} of the {owner}'s {len(snps):,} SNPs are matched: "
        f"{(used & found.by_position).sum():,} by position, {found.swapped.sum():,} with swapped "
        f"alleles and {flips:,} on the other strand."
    )
    _warn_of_unused(snps, found, owner)
    return found
