"""Each trait's z scores and sample sizes, at the SNPs that have an LD score."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.tables.names import with_commas
from gwasbf.ld_score.from_genotypes import LEAST_MAF
from gwasbf.ld_score.matching import Reference, open_reference
from gwasbf.options.ld_scores import LdScoreOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.columns import VARIANT
from gwasbf.results.reader import Piece, ResultTable
from gwasbf.results.record import Section
from gwasbf.results.scans import WEAK_P, refuse_max_p, refuse_other_codings, warn_of_shard
from gwasbf.results.sumstats import SIZES_CURE, open_sumstats, require_stated
from gwasbf.results.tables import numbers, rows_by
from gwasbf.stats.tails import chi2_from_neg_log10_p
from gwasbf.study.variant_matching.pairing import ABSENT

# The limits of LDSC's munge_sumstats.py.
LEAST_INFO, LEAST_N = 0.9, 2 / 3  # the second is of the 90th percentile of n
_NEEDED = ("trait", *VARIANT, "eaf", "n", "beta", "se", "neg_log10_p")
_MIXED_TOOLS = ("BOLT-LMM", "GEMMA", "SAIGE", "REGENIE", "GCTA")
_MANY_TESTS = 100  # so many without a weak one show a filter
_WORKING_COPIES = 4  # of a table's rows, while they are matched


@dataclass(frozen=True)
class Scan:
    """One trait. The arrays follow the LD scores, with NaN where a SNP is not used."""

    trait: str
    origin: str
    z: Floats
    n: Floats
    worth: float  # of a sample, against one of a linear model. NaN if unknown.
    case_share: float  # NaN if it has none, or none is known
    counts: Section

    @property
    def used(self) -> Bools:
        return ~np.isnan(self.z)

    def effective_n(self, used: Bools) -> Floats:
        return self.n[used].astype(float) * (1 if np.isnan(self.worth) else self.worth)


def _check_table(table: ResultTable, signed: bool) -> None:
    table.require(_NEEDED, "assoc")
    require_stated(table, "n", *(("effect_allele", "beta") if signed else ()))
    refuse_max_p(table, "LD score regression")
    warn_of_shard(table)
    refuse_other_codings(table, "LD score regression is of")
    scan = table.record.of_scan
    if any(trait.get("leave_one_out") is False for trait in scan.traits.values()):
        raise GwasbfError(
            f"{table.origin} is a scan with the tested SNPs in its kinship, which removes the "
            "polygenic signal; scan without --no-loco or --kinship"
        )
    if table.tool.startswith(_MIXED_TOOLS):
        log.warning(
            f"{table.origin} is in {table.tool}'s layout. If a mixed model made it, that must have "
            "left each chromosome out, and h² is right only if n is the effective sample size; "
            "give that with --columns n=none,n_cases=none --n N."
        )


def _read(table: ResultTable, machine: Machine) -> pa.Table:
    """The rows that have a test of a common, well-imputed variant."""

    def sift(piece: Piece) -> pa.Table:
        batch = piece()
        rare = np.abs(numbers(batch, "eaf") - 0.5) > 0.5 - LEAST_MAF
        poor = numbers(batch, "info") < LEAST_INFO if "info" in names else np.False_
        tested = (numbers(batch, "neg_log10_p") >= 0) & (numbers(batch, "n") > 0)
        return batch.filter(tested & ~rare & ~poor)

    names = [*_NEEDED, *filter(table.has, ("info", "sxx", "n_cases"))]
    parts, size = [table.schema.empty_table().select(names)], 0
    for part in ordered_map(sift, table.pieces(names), machine.threads):
        parts.append(part)
        size += part.nbytes
        job = f"Matching the rows of {table.origin}"
        machine.require(_WORKING_COPIES * size, job, "give a table for each trait")
    if not len(rows := pa.concat_tables(parts)):
        raise GwasbfError(
            f"{table.origin} has no test of a variant with a MAF of at least {LEAST_MAF}, "
            f"an imputation quality of at least {LEAST_INFO} and a sample size"
            + (f"; {SIZES_CURE}" if table.has("n_studies") else "")
        )
    return rows


def _worth(table: ResultTable, trait: str, rows: pa.Table, inbreeding: float) -> float:
    """A mixed model takes other chromosomes out of the noise, and counts relatives for less.

    Its whitened Sxx over the plain one measures both. Only `lmm` on the trait itself has that.
    """
    scan = table.record.of_scan
    if "leave_one_out" not in scan.of_trait(trait):
        return 1.0
    if scan.of_trait(trait).get("model") != "lmm" or scan.option("mixture") or not table.has("sxx"):
        return np.nan
    eaf = numbers(rows, "eaf")
    plain = scan.ploidy * eaf * (1 - eaf) * (1 + inbreeding) * numbers(rows, "n")
    return float(np.nanmedian(numbers(rows, "sxx") / plain))


def _case_share(table: ResultTable, trait: str, rows: pa.Table) -> float:
    if table.has("n_cases") and not np.isnan(cases := numbers(rows, "n_cases")).all():
        return float(np.nanmedian(cases / numbers(rows, "n")))
    return float(table.record.of_scan.of_trait(trait).get("case_share", np.nan))


class _Aligner:
    """The traits of one table mostly have the same variants, which are then matched once."""

    def __init__(self, table: ResultTable, reference: Reference, signed: bool) -> None:
        self._table, self._reference, self._signed = table, reference, signed
        self._variants: pa.Table | None = None

    def _match(self, rows: pa.Table) -> tuple[Ints, Ints]:
        variants = rows.select(VARIANT)
        if self._variants is None or not variants.equals(self._variants):
            self._variants, self._found = variants, self._reference.match(rows, self._table.origin)
        return self._found

    def scan(self, trait: str, rows: pa.Table) -> Scan:
        table, scores, origin = self._table, self._reference.scores, self._table.origin
        strength, n = numbers(rows, "neg_log10_p"), numbers(rows, "n")
        if len(rows) >= _MANY_TESTS and strength.min() > -np.log10(WEAK_P):
            raise GwasbfError(
                f"{origin} has no p above {WEAK_P} for {trait}, so it was filtered by p; give the "
                "whole scan"
            )
        found, signs = self._match(rows)
        if not (matched := found != ABSENT).any():
            raise GwasbfError(
                f"no variant of {origin}, such as {some(rows['snp'][:3].to_pylist())}, has an LD "
                "score; check the IDs and the genome build"
            )
        z = np.sqrt(chi2_from_neg_log10_p(strength))
        if self._signed:  # an effect that rounds to 0 has lost its sign, and adds nothing
            z *= signs * np.sign(numbers(rows, "beta"))
        kept = matched & (n >= LEAST_N * np.quantile(n[matched], 0.9))
        placed = np.full((2, len(scores)), np.nan, np.float32)
        placed[:, found[kept]] = z[kept], n[kept]
        counts = {"common_tests": len(rows), "with_ld_score": int(matched.sum())}
        counts["dropped_for_small_n"] = int((matched & ~kept).sum())
        rows = rows.filter(kept)
        worth, share = (
            _worth(table, trait, rows, scores.inbreeding),
            _case_share(table, trait, rows),
        )
        return Scan(trait, origin, placed[0], placed[1], worth, share, counts)


def _named_apart(scans: Sequence[Scan]) -> list[Scan]:
    """Two cohorts' scans of one trait are told apart by their files, or else by their order."""
    for label in (os.path.basename, str, None):
        times = Counter(scan.trait for scan in scans)
        names = [
            f"{scan.trait} ({label(scan.origin) if label else number})"
            if times[scan.trait] > 1
            else scan.trait
            for number, scan in enumerate(scans, 1)
        ]
        if len(set(names)) == len(names):
            break
    return [replace(scan, trait=name) for scan, name in zip(scans, names, strict=True)]


def load_scans(
    options: LdScoreOptions, signed: bool, seed: int, machine: Machine
) -> tuple[list[Scan], Reference, list[str]]:
    """With `signed`, all the z scores are of one allele. The last value lists the input files."""
    scans: list[Scan] = []
    present: list[str] = []
    with open_sumstats(options.sumstats, options) as tables:
        for table in tables:
            _check_table(table, signed)
        reference = open_reference(options, signed, seed, machine)
        for table in tables:
            rows, aligner = _read(table, machine), _Aligner(table, reference, signed)
            present += (traits := pc.unique(rows["trait"]).to_pylist())
            wanted = with_commas(options.trait, traits, "--trait") or traits
            scans += [aligner.scan(t, rows.take(own)) for t, own in rows_by(rows) if t in wanted]
    if absent := [t for t in with_commas(options.trait, present, "--trait") if t not in present]:
        raise GwasbfError(f"--trait: no table has {some(absent)}; they have {some(present, 12)}")
    inputs = [path for table in tables for path in table.inputs]
    return _named_apart(scans), reference, [*inputs, *reference.inputs]
