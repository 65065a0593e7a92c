"""Lining up summary statistics with another list of variants, and what became of every row.

found = harmonise_with_genotypes(rows, cohort, machine, origin)
rows = found.aligned(rows)  # beta and eaf are now of the genotypes' effect allele
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.chromosomes import HUMAN_AUTOSOMES, PLINK_CODE_ORDER, Karyotype, canonical
from gwasbf.core.genotypes import VARIANT_SCHEMA
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.harmonising.listing import ALLELE_COLUMNS, Listing, as_bools
from gwasbf.study.harmonising.pairs import FLIPPED, SWAPPED, Pairs
from gwasbf.study.harmonising.repeats import find_repeats
from gwasbf.study.harmonising.strands import Guide, compare_frequencies
from gwasbf.study.variant_matching.counted_alleles import NAME_THEM, UNNAMED, require_same_alleles
from gwasbf.study.variant_matching.pairing import ABSENT
from gwasbf.study.variant_matching.scan_rows import frequencies_of

Frequencies = Callable[[Ints], Floats]  # of the effect alleles of some of the reference's rows
_GUIDES = 5000  # SNPs whose frequencies are compared, since genotypes must be read for them
_FEWEST_GUIDES = 20


class Fate(IntEnum):
    SAME = 0  # the first four are those of ORIENTATIONS
    SWAPPED = 1
    FLIPPED = 2
    FLIPPED_SWAPPED = 3
    ABSENT = 4
    MISMATCHED = 5
    ELSEWHERE = 6
    AMBIGUOUS = 7
    REPEATED = 8
    CONTRADICTORY = 9


_WARNINGS = {
    Fate.MISMATCHED: "other alleles than in {}, or several matches there",
    Fate.ELSEWHERE: "an ID that lies on another chromosome in {}",
    Fate.AMBIGUOUS: "A/T or C/G alleles whose strand the frequencies cannot tell, or an indel's "
    "that may be the mirror of that in {}",
    Fate.REPEATED: "the variant and the values of an earlier row",
    Fate.CONTRADICTORY: "the variant of another row, but other values",
}


@dataclass(frozen=True)
class Harmonised:
    """Each array has a value for each row. No two rows have one partner."""

    partner: Ints  # the row of the reference, or ABSENT
    fate: Ints
    by_position: Bools
    by_frequency: Bools  # an A/T or C/G SNP that is taken to be on the other strand
    has_moved: bool  # most positions differ, as in another genome build
    reference: pa.Table

    @property
    def used(self) -> Bools:
        return self.partner != ABSENT

    @property
    def swapped(self) -> Bools:
        """Where the row's effect allele is the reference's other allele."""
        return (self.fate == Fate.SWAPPED) | (self.fate == Fate.FLIPPED_SWAPPED)

    @property
    def counts(self) -> dict[str, int]:
        """For the run record. Those of the fates sum to `rows`."""
        tally = np.bincount(self.fate, minlength=len(Fate))
        counts = {"rows": len(self.fate)} | {fate.name.lower(): int(tally[fate]) for fate in Fate}
        return counts | {
            "matched_by_position": int(self.by_position.sum()),
            "flipped_palindromes": int(self.by_frequency.sum()),
        }

    def aligned(self, rows: pa.Table) -> pa.Table:
        """The used rows, with the reference's places and alleles, and its number as `variant`."""
        rows, partner, swapped = rows.filter(self.used), self.partner[self.used], self.swapped
        cells = {name: rows[name] for name in rows.column_names}
        cells |= {n: self.reference[n].take(partner) for n in ("chrom", "pos", *ALLELE_COLUMNS)}
        for name, total in (("beta", 0.0), ("z", 0.0), ("eaf", 1.0)):
            if name in cells:
                turned = pc.subtract(total, cells[name])
                cells[name] = pc.if_else(swapped[self.used], turned, cells[name])
        return pa.table(cells | {"variant": partner})


def chromosome_namer(labels: Iterable[str]) -> Callable[[str], str]:
    """23 to 26 are PLINK's codes, unless a higher number shows a species with more autosomes."""
    highest = max((int(name) for name in map(canonical, labels) if name.isdecimal()), default=0)
    is_coded = highest <= HUMAN_AUTOSOMES + len(PLINK_CODE_ORDER)
    return Karyotype(HUMAN_AUTOSOMES if is_coded else None).name


def _floats(rows: pa.Table, name: str) -> Floats:
    if name not in rows.column_names:
        return np.full(len(rows), np.nan)
    return np.asarray(rows[name].to_numpy(), np.float64)


def _settle_strands(
    pairs: Pairs, eaf: Floats, of_reference: Frequencies
) -> tuple[Ints, Ints, Guide]:
    """The A/T and C/G rows on the other strand, and those that cannot be told."""

    def frequencies(rows: Ints) -> tuple[Floats, Floats]:
        here, there = eaf[rows], np.full(len(rows), np.nan)
        if (known := ~np.isnan(here)).any():
            there[known] = of_reference(pairs.partner[rows[known]])
        return np.where(pairs.orientation[rows] & SWAPPED, 1 - here, here), there

    found = np.flatnonzero(pairs.partner != ABSENT)
    here, there, partners = pairs.wanted, pairs.offered, pairs.partner[found]
    is_palindromic = here.is_palindromic[found] | there.is_palindromic[partners]
    guides = found[here.is_snv[found] & there.is_snv[partners] & ~is_palindromic]
    clear, opposite = compare_frequencies(*frequencies(guides[:: len(guides) // _GUIDES + 1]))
    flipped = np.count_nonzero(pairs.orientation[guides] & FLIPPED) / max(len(guides), 1)
    guide = Guide(flipped, opposite.sum() / max(clear.sum(), _FEWEST_GUIDES))
    rows = found[is_palindromic]
    is_flipped, is_ambiguous = guide.settle(*frequencies(rows))
    return rows[is_flipped & ~is_ambiguous], rows[is_ambiguous], guide


def _check_counted_alleles(
    rows: pa.Table, pairs: Pairs, of_reference: Frequencies, origin: str, against: str
) -> None:
    unnamed = as_bools(pc.equal(rows["effect_allele"], COUNTED))
    if len(found := np.flatnonzero(unnamed & (pairs.partner != ABSENT))):
        found = found[:: len(found) // _GUIDES + 1]
        here, there = _floats(rows, "eaf")[found], of_reference(pairs.partner[found])
        require_same_alleles(here, there, origin, against, f"code both alike, or {NAME_THEM}")
    elif unnamed.any() != (COUNTED in pairs.offered.rows["effect_allele"][:1].to_pylist()):
        log.warning(f"{origin} and {against} cannot be lined up: {UNNAMED}.")


def _report(found: Harmonised, rows: pa.Table, origin: str, against: str) -> None:
    if len(found.reference):
        flips = np.isin(found.fate, [Fate.FLIPPED, Fate.FLIPPED_SWAPPED]).sum()
        log.info(
            f"{origin}: {found.used.sum():,} of {counted(len(rows), 'row')} are in {against}: "
            f"{found.by_position.sum():,} by position, {found.swapped.sum():,} with swapped "
            f"alleles and {flips:,} on the other strand ({found.by_frequency.sum():,} of them A/T "
            "or C/G)."
        )
    if found.has_moved:
        log.warning(
            f"Most variants of {origin} have other positions than in {against}, as in another "
            "genome build. They are matched by ID alone."
        )
    for fate, reason in _WARNINGS.items():
        if len(chosen := np.flatnonzero(found.fate == fate)):
            names = some(rows["snp"].take(chosen[:4]).to_pylist(), 3)
            log.warning(
                f"{origin} has {counted(len(chosen), 'row')} ({names}) with "
                f"{reason.format(against)}; none of them is matched."
            )


def _warn_of_build(pairs: Pairs, origin: str, against: str) -> None:
    """Without shared IDs, another build shows only in that almost nothing matches."""
    here, there = pairs.wanted, pairs.offered
    ours, theirs = (np.flatnonzero(np.bincount(each.chromosome)) for each in (here, there))
    shared = np.intersect1d(ours, theirs)
    fewest = min(np.isin(each.chromosome, shared).sum() for each in (here, there))
    if fewest >= 100 and (pairs.partner != ABSENT).sum() < fewest / 20:
        log.warning(
            f"Under 5% of the variants of {origin} and {against} match, by ID or by position; "
            "check that both are on one genome build."
        )


def harmonise(
    rows: pa.Table,
    reference: pa.Table,
    origin: str,
    against: str,
    frequencies: Frequencies | None = None,
    name: Callable[[str], str] | None = None,
) -> Harmonised:
    """Both have the columns of VARIANT_SCHEMA. `origin` and `against` name them in the log.

    `rows` are of one trait. Their `beta` and `se` tell a repeat from a contradiction, and their
    `eaf` tells strands, beside the reference's `eaf` or `frequencies`.
    """
    lists = [each.select(VARIANT_SCHEMA.names) for each in (rows, reference)]
    name = name or chromosome_namer(s for each in lists for s in each["chrom"].unique().to_pylist())
    wanted, offered = Listing.of_each(lists, name)
    repeated, contradictory = find_repeats(wanted, [_floats(rows, n) for n in ("beta", "se")])
    pairs = Pairs(wanted, offered, repeated | contradictory, name)
    fate = np.where(pairs.partner == ABSENT, np.int8(Fate.ABSENT), pairs.orientation)
    by_frequency = np.zeros(len(rows), np.bool_)
    if len(reference):
        frequencies = frequencies or _floats(reference, "eaf").take
        _check_counted_alleles(rows, pairs, frequencies, origin, against)
        flipped, ambiguous, guide = _settle_strands(pairs, _floats(rows, "eaf"), frequencies)
        fate[flipped] ^= FLIPPED | SWAPPED
        fate[ambiguous], by_frequency[flipped] = Fate.AMBIGUOUS, True
        here, there = wanted.chromosome, offered.chromosome[pairs.partner]
        fate[(pairs.partner != ABSENT) & (here != there) & (here > 0) & (there > 0)] = (
            Fate.ELSEWHERE
        )
        _warn_of_build(pairs, origin, against)
        if guide.misled > 0.5:
            log.warning(
                f"The frequencies of {origin} are mostly those of the other allele in {against}; "
                "check which allele its effects and frequencies belong to."
            )
    fate[pairs.doubtful], fate[pairs.mismatched] = Fate.AMBIGUOUS, Fate.MISMATCHED
    fate[repeated], fate[contradictory] = Fate.REPEATED, Fate.CONTRADICTORY
    used = fate < Fate.ABSENT
    partner, by_position = np.where(used, pairs.partner, ABSENT), pairs.by_position & used
    found = Harmonised(partner, fate, by_position, by_frequency & used, pairs.has_moved, reference)
    _report(found, rows, origin, against)
    return found


def harmonise_with_genotypes(
    rows: pa.Table, cohort: Cohort, machine: Machine, origin: str
) -> Harmonised:
    """`partner` is among all the variants; those in `cohort.chosen` pass the filters."""
    genotypes = cohort.genotypes
    return harmonise(
        rows,
        genotypes.variants,
        origin,
        genotypes.files[0],
        lambda variants: frequencies_of(cohort, variants, machine),
        cohort.genome.karyotype.name,
    )
