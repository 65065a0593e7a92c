"""The genotypes in one VCF record, as cyvcf2 parsed it. ValueError says what is wrong with one."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.alleles import ANY_OTHER
from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.io.genotypes.polyploids import ONE_PLOIDY
from gwasbf.io.genotypes.vcf_dosages import DOSAGES_FROM, CallPloidy, SampleFault, refuse
from gwasbf.io.genotypes.vcf_fields import fields_to_read

MISSING_ALLELE, NO_ALLELE = -1, -2  # cyvcf2's codes for `.`, and for a haploid's second allele
LOWEST_INTEGER = np.iinfo(np.int32).min + 8  # below it lie BCF's codes for missing
EVIDENCE_FIELDS = ("DP", "GQ")


class Calls(NamedTuple):
    """A haploid sample has its one allele in every place."""

    alleles: Sequence[Ints]  # one array for each copy. The first shows a missing call.
    ploidy: CallPloidy
    half: Bools  # a call that lacks some of its alleles


def _calls(record: Any, copies: int, one_copy: Bools | None) -> Calls:
    alleles = np.ascontiguousarray(record.genotype.array().T[:-1])  # the last is the phase
    if len(alleles) > copies:
        refuse(
            alleles[copies:] != NO_ALLELE,
            f"a ploidy above {copies}, unlike the file's first calls; {ONE_PLOIDY}",
        )
    refuse((alleles > len(record.ALT)) | (alleles < NO_ALLELE), "an allele not in ALT")
    if copies > 2:
        return _polyploid_calls(alleles[:copies], copies, may_be_haploid=one_copy is not None)
    second = alleles[1] if len(alleles) > 1 else np.full_like(alleles[0], NO_ALLELE)
    return calls_of(alleles[0], second, one_copy)


def _polyploid_calls(alleles: Ints, copies: int, may_be_haploid: bool) -> Calls:
    written, known = (alleles != NO_ALLELE).sum(axis=0), (alleles >= 0).sum(axis=0)
    nobody = np.zeros(len(known), np.bool_)
    if may_be_haploid and len(alleles) == 1:
        return Calls([alleles[0]] * copies, CallPloidy(~nobody, nobody, nobody, copies), nobody)
    refuse((written < copies) & (known > 0), f"a ploidy below the file's {copies}; {ONE_PLOIDY}")
    complete = known == copies
    ploidy = CallPloidy(nobody, complete, nobody, copies)
    return Calls(list(np.sort(alleles, axis=0)), ploidy, ~complete & (known > 0))


def _haploid_halves(half: Bools, heterozygous: Bools, one_copy: Bools) -> Bools:
    """Some writers put `1/.` for a male's X. Not so where males are heterozygous, as in a PAR."""
    halves = half & one_copy
    return halves & (halves.sum() > (heterozygous & one_copy).sum())


def calls_of(first: Ints, second: Ints, one_copy: Bools | None) -> Calls:
    """`one_copy` marks the samples with one copy of the chromosome, and is None on an autosome."""
    haploid = second == NO_ALLELE
    if not np.count_nonzero(haploid | ((first ^ second) < 0)):  # the usual record
        nobody = haploid
        return Calls((first, second), CallPloidy(nobody, first >= 0, nobody), nobody)
    low, high = np.minimum(first, second), np.maximum(first, second)
    half, halves = (low == MISSING_ALLELE) & (high >= 0), np.zeros(len(low), np.bool_)
    if one_copy is not None and half.any():
        halves = _haploid_halves(half, (low >= 0) & (low != high), one_copy)
    diploid = low >= 0
    if (single := haploid | halves).any():
        low = np.where(single, high, low)
        # Some writers put a lone `.` for a missing diploid call, so that shows a haploid only
        # where haploids are expected or seen.
        haploid &= one_copy is not None or (high[haploid] >= 0).any()
    return Calls((low, high), CallPloidy(haploid, diploid, halves), half & ~halves)


def _counts(calls: Calls, n_alts: int) -> Floats:
    alts = np.arange(1, n_alts + 1, dtype=calls.alleles[0].dtype)[:, None]
    counts = functools.reduce(np.add, [(each == alts).view(np.int8) for each in calls.alleles])
    counts = counts.astype(np.float32)
    counts[:, calls.alleles[0] < 0] = np.nan
    return counts


def _numbers(record: Any, field: str) -> Floats:
    """Values × samples."""
    values = record.format(field)
    if values is None or values.dtype.kind not in "fi":
        raise ValueError(f"the header must declare {field} with Type=Float")
    missing = np.isnan(values) if values.dtype.kind == "f" else values < LOWEST_INTEGER
    # BCF's missing value is a signalling NaN, which arithmetic would warn about.
    return np.where(missing, np.nan, values).T.astype(np.float32, order="C")


def _stated_dosages(record: Any, field: str, ploidy: CallPloidy) -> Floats:
    values, n_alts = _numbers(record, field), max(1, len(record.ALT))
    if np.count_nonzero(np.isnan(values)) == values.size:
        return np.full((n_alts, values.shape[1]), np.nan, np.float32)
    if field == "GP" and not record.ALT and len(values) == 1:  # the one genotype that there is
        return np.where(values > 0, 0, np.nan).astype(np.float32)
    try:
        return DOSAGES_FROM[field](values, n_alts, ploidy)
    except SampleFault as fault:
        has_calls = "GT" in record.FORMAT
        cure = ", or give " + (
            "--vcf-field GT to read the calls" if has_calls else "a polyploid's --ploidy"
        )
        raise SampleFault(fault.sample, f"{fault}; correct the record{cure}") from None


def _blank_unread(record: Any, dosages: Floats) -> None:
    """A gVCF writes 0/0 even where it has no reads, with a depth or a quality of 0."""
    for field in EVIDENCE_FIELDS:
        if field in record.FORMAT and record.format(field).dtype.kind in "fi":
            dosages[:, _numbers(record, field)[0] == 0] = np.nan


def record_dosages(
    record: Any, n_samples: int, asked: str | None, one_copy: Bools | None, copies: int
) -> tuple[Floats, int]:
    """ALT alleles × samples from 0 to 2, and how many samples a half call leaves missing."""
    present, alts = tuple(record.FORMAT), record.ALT
    calls = _calls(record, copies, one_copy) if "GT" in present else None
    ploidy = calls.ploidy if calls else CallPloidy.unknown(n_samples, copies)
    n_alts = max(1, len(alts))
    dosages = None
    for field in fields_to_read(present, asked):
        if dosages is not None and not np.count_nonzero(np.isnan(dosages[0])):
            break
        if calls and field == "GT":
            found = _counts(calls, n_alts)
        else:
            found = _stated_dosages(record, field, ploidy)
        dosages = found if dosages is None else np.where(np.isnan(dosages), found, dosages)
    if dosages is None:
        return np.full((n_alts, n_samples), np.nan, np.float32), 0
    if copies > 2:
        dosages = 2 * dosages / copies
    if len(alts) == 1 and alts[0] in ANY_OTHER:
        _blank_unread(record, dosages)
    if not calls or not np.count_nonzero(calls.half):
        return dosages, 0
    return dosages, int(np.isnan(dosages[0, calls.half]).sum())
