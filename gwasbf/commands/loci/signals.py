"""From a scan's rows to the candidates for clumping, and from the clumps to a table of loci."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.loci.clumping import Candidates, Clumps
from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.locus.nearest_genes import GeneMap
from gwasbf.options.commands.loci import LociOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.columns import (
    CASE_FREQUENCIES,
    GENES,
    JOINT,
    LOCI,
    OF_LEAD_SNP,
    VARIANT,
    WHOLE_KINSHIP,
    schema_of,
)
from gwasbf.results.reader import Piece, ResultTable
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import (
    ALPHA,
    WEAK_P,
    Threshold,
    choose_traits,
    fitting_record,
    warn_of_filter,
)
from gwasbf.results.tables import codes_of, numbers, rows_by
from gwasbf.stats.tails import p_text
from gwasbf.study.cohort import Cohort
from gwasbf.study.variant_matching.pairing import ABSENT
from gwasbf.study.variant_matching.scan_rows import match_scan_rows

NEEDED = ("trait", *VARIANT, *OF_LEAD_SNP)


def within_max_p(options: LociOptions, scan: ResultTable) -> LociOptions:
    """A locus cannot take in SNPs that --max-p left out, so its default reaches no further."""
    max_p = scan.record.max_p
    if max_p is None or options.clump_p2 <= max_p:
        return options
    if options.given("clump_p2"):
        raise GwasbfError(
            f"{scan.origin} is a scan with --max-p {max_p:g}, so it lacks rows that --clump-p2 "
            f"{options.clump_p2:g} would take; give at most {max_p:g}"
        )
    log.info(f"Using --clump-p2 {max_p:g}, since the scan's --max-p kept no weaker row.")
    return options.replace(clump_p2=max_p)


def _refuse_hidden_leads(scan: ResultTable, thresholds: dict[str, Threshold]) -> None:
    if (max_p := scan.record.max_p) is None:
        return
    tests = scan.record.hidden_tests()
    for trait, threshold in thresholds.items():
        if tests[trait] and threshold.neg_log10_p < -math.log10(max_p):
            raise GwasbfError(
                f"{scan.origin} is a scan with --max-p {max_p:g}, so it may lack lead SNPs of "
                f"{trait} at p ≤ {p_text(threshold.neg_log10_p)} ({threshold.basis}); give "
                f"--clump-p1 {max_p:g} or less"
            )


def strong_rows(
    scan: ResultTable, options: LociOptions, machine: Machine
) -> tuple[pa.Table, Bools, dict[str, Threshold], RunRecord]:
    """The rows that may join a clump, which of them may lead one, the thresholds and the record."""
    loosest = -math.log10(max(options.clump_p2, options.clump_p1 or ALPHA))

    def sift(piece: Piece) -> tuple[pa.Table, dict[str, int], dict[str, int]]:
        batch = piece()
        strength = numbers(batch, "neg_log10_p")
        by_trait = {trait: strength[rows] for trait, rows in rows_by(batch)}
        tests = {trait: int((each >= 0).sum()) for trait, each in by_trait.items()}
        weak = {trait: int((each < -math.log10(WEAK_P)).sum()) for trait, each in by_trait.items()}
        return batch.filter(strength >= loosest), tests, weak

    names = (*NEEDED, "note") if scan.has("note") else NEEDED
    parts, tests, weak = [scan.schema.empty_table().select(names)], Counter[str](), Counter[str]()
    for part, counts, weak_counts in ordered_map(sift, scan.pieces(names), machine.threads):
        parts.append(part)
        tests.update(counts)
        weak.update(weak_counts)
    rows = pa.concat_tables(parts)
    strength, (traits, codes) = numbers(rows, "neg_log10_p"), codes_of(rows["trait"])
    record = fitting_record(scan, {trait: strength[at].max() for trait, at in rows_by(rows)})
    tests = Counter(record.hidden_tests()) or tests
    given = options.clump_p1 and Threshold(-math.log10(options.clump_p1), None, "--clump-p1")
    thresholds = {
        trait: given or Threshold.of(record, trait, tests[trait])
        for trait in choose_traits(tests, options.trait, scan.origin)
    }
    _refuse_hidden_leads(scan, thresholds)
    if any(threshold.basis.startswith("Bonferroni") for threshold in thresholds.values()):
        warn_of_filter(scan, tests, weak, "Bonferroni's threshold is too lax; give --clump-p1")
    cutoffs = np.array([thresholds[t].neg_log10_p if t in thresholds else np.nan for t in traits])
    kept = strength >= np.minimum(cutoffs, -math.log10(options.clump_p2))[codes]
    return rows.filter(kept), (strength >= cutoffs[codes])[kept], thresholds, record


def warn_of_lost(rows: pa.Table, why: str) -> None:
    if len(rows):
        best = rows.slice(int(numbers(rows, "neg_log10_p").argmax()), 1).to_pylist()[0]
        log.warning(
            f"{len(rows):,} significant rows {why}, and are in no locus. The strongest is "
            f"{best['snp']} for {best['trait']}, with p = {p_text(best['neg_log10_p'])}."
        )


def _with_places(rows: pa.Table, variant: Ints, cohort: Cohort) -> pa.Table:
    """A row with only an ID, as METAL writes them, takes its place from the genotypes."""
    unplaced = pc.and_(pc.equal(rows["chrom"], "0"), pc.equal(rows["pos"], 0))
    for name in ("chrom", "pos"):
        known = cohort.genotypes.variants[name].take(variant).cast(rows[name].type)
        filled = pc.if_else(unplaced, known, rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, filled)
    return rows


def candidates_among(
    rows: pa.Table, may_lead: Bools, cohort: Cohort, machine: Machine
) -> tuple[pa.Table, Candidates]:
    variant, has_position = match_scan_rows(rows, cohort, machine), numbers(rows, "pos") >= 0
    if may_lead.any() and (variant == ABSENT).all() and not cohort.filters.region:
        raise GwasbfError(
            f"no strong SNP of the scan (such as {some(rows['snp'][:3].to_pylist())}) is in "
            f"{cohort.genotypes.files[0]}, by place or by ID, with its alleles; give the genotypes "
            "that were scanned"
        )
    absent = may_lead & has_position & (variant == ABSENT)
    if not (cohort.filters.chr or cohort.filters.region):
        warn_of_lost(rows.filter(absent), "are not among the genotypes")
    chosen = np.isin(variant, cohort.chosen)
    warn_of_lost(rows.filter(may_lead & chosen & ~has_position), "have a negative position")
    kept = chosen & has_position
    rows = _with_places(rows.filter(kept), variant[kept], cohort)
    traits, strength = codes_of(rows["trait"])[1], numbers(rows, "neg_log10_p")
    return rows, Candidates(traits, variant[kept], strength, may_lead[kept])


def warn_of_linked_leads(rows: pa.Table, clumps: Clumps, options: LociOptions) -> None:
    if clumps.linked:
        worst = max(clumps.linked, key=lambda pair: pair.r2)
        names = " and ".join(rows["snp"].take(list(worst.rows)).to_pylist())
        widest = max(pair.distance for pair in clumps.linked) // 1000 + 1
        log.warning(
            f"{len(clumps.linked):,} pairs of neighbouring lead SNPs are still in LD, such as "
            f"{names} (r² = {worst.r2:.2f}, {worst.distance / 1000:,.0f} kb apart), so they are "
            f"not independent signals. Raise --clump-kb from {options.clump_kb:g}; the farthest "
            f"pair needs {widest}. Or add --joint, with the scan's traits."
        )


def describe_loci(rows: pa.Table, clumps: Clumps, options: LociOptions) -> list[dict[str, Any]]:
    """From the strongest lead down."""
    strength, log10_bf = numbers(rows, "neg_log10_p"), numbers(rows, "log10_bf")
    position, snps = rows["pos"].to_numpy(), rows["snp"].to_numpy()
    leads = np.array(sorted(clumps.members, key=lambda row: (-strength[row], row)), np.int64)
    found, numbered = [], Counter[str]()
    for lead, locus in zip(leads.tolist(), rows.take(leads).to_pylist(), strict=True):
        members = clumps.members[lead]
        members = members[strength[members] >= -math.log10(options.clump_p2)]
        with_lead = np.append(members, lead)
        numbered[locus["trait"]] += 1
        locus |= {"locus": numbered[locus["trait"]], "n_snps": len(with_lead)}
        # A member at position 0, an unknown one, must not stretch the bounds.
        bounds = position[with_lead][(position[with_lead] > 0) == (position[lead] > 0)]
        locus |= {"start": bounds.min(), "end": bounds.max()}
        locus["variant"] = int(clumps.rows.variant[lead])
        locus["best_log10_bf"] = np.fmax.reduce(log10_bf[with_lead])
        found.append(locus | {"clumped": ",".join(snps[members]) or None})
    return found


def loci_table(
    found: list[dict[str, Any]],
    traits: list[str],
    genes: GeneMap | None,
    options: LociOptions,
    has_cases: bool,
) -> pa.Table:
    names = [*LOCI]
    if genes is not None:
        names, found = [*LOCI, *GENES], [locus | genes.describe(locus) for locus in found]
        genes.warn_of_gaps()
    order = {trait: number for number, trait in enumerate(traits)}
    found = sorted(found, key=lambda locus: order[locus["trait"]])
    names += ["clumped", "note", *(WHOLE_KINSHIP if options.whole_kinship else ())]
    names += JOINT if options.joint else ()
    names += CASE_FREQUENCIES if has_cases else ()
    return pa.Table.from_pylist(found, schema_of(names))
