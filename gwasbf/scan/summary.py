"""What a scan found, gathered block by block for the log and the run record."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.log import log
from gwasbf.core.messages import and_more
from gwasbf.options.base import flag
from gwasbf.options.models import MIXED_FLAG
from gwasbf.results.record import Section
from gwasbf.results.writer import State
from gwasbf.scan.tested import DROPPED_ROWS, Tested
from gwasbf.stats.estimates import Note
from gwasbf.stats.inflation import BINS, COMMON_MAF, histogram_bins, inflation, is_common
from gwasbf.stats.tails import p_text
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import LISTED_TRAITS

TOP_HITS = 10
SUGGESTIVE = 1e-5
GENOME_WIDE_SNPS = 1000
LOW_INFLATION = 0.85
CORRECTED_ROWS = "rows_saddlepoint"  # a count of the run record, absent where it is 0
HIT_COLUMNS = ("neg_log10_p", "beta", "log10_bf", "ppa")
_NO_CELLS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Digest:
    """A block's share of the summary."""

    counts: Counter[str]
    cells: Ints  # of the histograms, one for each common, tested row
    hits: Floats  # rows of variant, trait, then HIT_COLUMNS
    tests: Ints | int  # of each trait, under --max-p


def digest_block(tested: Tested) -> Digest:
    columns = tested.estimates.columns
    counts = tested.counts + Counter(rows_written=int(tested.kept.sum()))
    if "neg_log10_p" not in columns:
        return Digest(counts, _NO_CELLS, np.empty((0, 2 + len(HIT_COLUMNS))), tested.tests)
    strength = columns["neg_log10_p"]
    has_test = tested.kept & ~np.isnan(strength)
    counts["rows_tested"] = int(np.sum(has_test if tested.traits is None else tested.tests))
    notes = tested.estimates.notes
    counts.update(count_non_normal(strength[has_test & (notes & int(Note.NON_NORMAL) > 0)]))
    if corrected := np.count_nonzero(has_test & (notes & int(Note.SADDLEPOINT) > 0)):
        counts[CORRECTED_ROWS] = int(corrected)
    cells = _NO_CELLS
    if tested.traits is None:
        common = has_test & is_common(columns["eaf"])
        cells = np.nonzero(common)[1] * BINS + histogram_bins(strength[common])
    least = np.sort(strength[has_test])[-TOP_HITS:].min(initial=np.inf)
    variant, column = top = np.nonzero(has_test & (strength >= least))
    trait = tested.trait_of(variant, column)
    hits = [tested.variants[variant], trait, *(columns[name][top] for name in HIT_COLUMNS)]
    return Digest(counts, cells, np.column_stack(hits), tested.tests)


class Summary:
    def __init__(self, study: Study, corrected: bool, whole: bool) -> None:
        """Unless it sees the `whole` scan, it counts each trait's tests in place of finding λ."""
        self.study, self.corrected, self.whole = study, corrected, whole
        self.counts: Counter[str] = Counter(rows_written=0, rows_tested=0)
        self.counts.update({} if whole else {DROPPED_ROWS: 0})
        self.histograms = np.zeros((len(study.traits), BINS if whole else 0), np.int64)
        self.tests = np.zeros(len(study.traits), np.int64)
        self.hits: Floats = np.empty((0, 2 + len(HIT_COLUMNS)))

    def add(self, part: Digest) -> None:
        self.counts.update(part.counts)
        self.tests += part.tests
        np.add.at(self.histograms.ravel(), part.cells, 1)
        hits = np.concatenate([self.hits, part.hits])
        self.hits = hits[np.argsort(-hits[:, 2], kind="stable")[:TOP_HITS]]

    def top_hits(self) -> list[dict[str, Any]]:
        variants = self.study.cohort.genotypes.variants
        return [
            {"trait": self.study.traits[int(trait)].name}
            | variants.slice(int(variant), 1).to_pylist()[0]
            | dict(zip(HIT_COLUMNS, values, strict=True))
            for variant, trait, *values in self.hits.tolist()
        ]

    def state(self, stop: int) -> State:
        arrays = {"histograms": self.histograms, "hits": self.hits}
        arrays |= {} if self.whole else {"tests": self.tests}
        return State({"counts": self.counts, "stop": stop, "corrected": self.corrected}, arrays)

    def restore(self, state: State) -> int:
        """Returns the number of the variant to go on from."""
        self.counts = Counter(state.values["counts"])
        self.histograms, self.hits = state.arrays["histograms"], state.arrays["hits"]
        self.tests += state.arrays.get("tests", 0)
        return int(state.values["stop"])

    def trait_record(self, index: int) -> Section:
        trait = self.study.traits[index]
        share = trait.case_share if trait.binary else 0.5
        size = {"effective_n": 4 * share * (1 - share) * len(trait.known)}
        if trait.binary:  # for `export`, which turns a linear effect into a log odds ratio
            size |= {"case_share": share, "case_minus_control": float(np.ptp(trait.known))}
        if not self.whole:
            return size | {"tests": int(self.tests[index])}
        return size | inflation_record(self.histograms[index])


def inflation_record(histogram: Ints) -> dict[str, Any]:
    return {"lambda": inflation(histogram), "lambda_snps": histogram.sum()}


def count_non_normal(neg_log10_p: Floats) -> Counter[str]:
    """From the rows that have that note. Counts of 0 are left out."""
    strong = np.count_nonzero(neg_log10_p > -np.log10(SUGGESTIVE))
    return +Counter(rows_non_normal=len(neg_log10_p), rows_non_normal_suggestive=int(strong))


def log_tails(counts: Counter[str], corrected: bool) -> None:
    """`corrected`: whether the rows that needed a saddlepoint got one."""
    if rows := counts[CORRECTED_ROWS]:
        log.info(
            f"{rows:,} rows have the note `saddlepoint`: normal theory does not hold for them, so "
            "`p`, `log10_bf` and `ppa` are corrected."
        )
    if not (rows := counts["rows_non_normal"]):
        return
    if corrected:
        log.info(
            f"{rows:,} rows have the note `non_normal`: the trait's skew or outliers leave alleles "
            "so rare little power. A --transform, or a logistic model for cases, may find more."
        )
        return
    strong = counts["rows_non_normal_suggestive"]
    (log.warning if strong else log.info)(
        f"{rows:,} rows have the note `non_normal`, {strong:,} of them with p < {SUGGESTIVE:g}. "
        "Their tails are not corrected, so `p` can be far too small and `ppa` too large. Scan "
        "again from the start, without --no-saddlepoint."
    )


def log_findings(
    counts: Counter[str], hits: list[dict[str, Any]], traits: dict[str, Section], corrected: bool
) -> None:
    for key, count in counts.items():
        what, _, option = key.partition("_dropped_by_")
        if option:
            log.info(f"{flag(option)} drops {count:,} {what}.")
    if hets := counts["heterozygous_male_calls"]:
        log.info(f"{hets:,} male calls on X or Y are heterozygous; each counts as 1.")
    written, tested = counts["rows_written"], counts["rows_tested"]
    rest = f"; for the other {written - tested:,}, see `note`" if tested < written else ""
    if DROPPED_ROWS in counts:
        rest = f", and kept {written:,}. λ needs every row, so it is not found"
    total = written + counts[DROPPED_ROWS]
    (log.info if tested else log.warning)(f"Tested {tested:,} of {total:,} rows{rest}.")
    log_tails(counts, corrected)
    if hits:
        log.info("Top hits:\n" + _hits_text(hits))
    shown = [f"{name} {t['lambda']:.3f}" for name, t in traits.items() if t.get("lambda_snps")]
    for start in range(0, len(shown), LISTED_TRAITS):
        listed = ", ".join(shown[start : start + LISTED_TRAITS])
        log.info(f"Genomic inflation λ (MAF ≥ {COMMON_MAF}): {listed}")


def low_inflation(traits: dict[str, dict[str, Any]]) -> str | None:
    """What a low λ means under the scan's model, if any trait has one."""
    low = [
        name
        for name, trait in traits.items()
        if trait.get("lambda_snps", 0) >= GENOME_WIDE_SNPS and trait["lambda"] < LOW_INFLATION
    ]
    if not low:
        return None
    if "leave_one_out" not in traits[low[0]]:
        cause = "Covariates that follow the genotypes, or a few outliers of the trait, can do that"
    elif traits[low[0]]["leave_one_out"]:
        cause = "A large gene can do that, since the kinship takes it for many small ones"
        cause += " (--condition on its lead SNP shows if so)"
    else:
        cause = "A kinship that holds the tested SNPs does that, since it takes part of each effect"
    names = and_more([f"{name} ({traits[name]['lambda']:.2f})" for name in low])
    return (
        f"λ is low for {names}: the typical `p` is too large, which may cost power. "
        f"{cause}, and where LD is long λ also varies by chance. Do not divide the tests by it."
    )


def explain_inflation(traits: dict[str, dict[str, Any]]) -> None:
    """For a genome-wide scan: say what a high or low λ means under its model."""
    if low := low_inflation(traits):
        log.info(low)
    high = [
        name
        for name, trait in traits.items()
        if trait.get("lambda_snps", 0) >= GENOME_WIDE_SNPS
        and trait["lambda"] > 1.1
        and (trait["lambda"] - 1) * 1000 / trait["effective_n"] > 0.05
    ]
    names = and_more(high)
    if high and "leave_one_out" not in traits[high[0]]:
        log.warning(
            f"λ is high for {names}: population structure or relatedness may be inflating `p` "
            f"and `ppa`. Use {MIXED_FLAG}, or add the components of `gwasbf pca` to --covar."
        )
    elif high and traits[high[0]]["leave_one_out"]:
        log.info(
            f"λ is above 1 for {names}, as it should be for a polygenic trait: with a chromosome "
            "left out of the kinship, its SNPs keep the signal of their causal neighbours."
        )


def _hits_text(hits: list[dict[str, Any]]) -> str:
    rows = [("trait", "snp", "place", "beta", "p", "log10_bf", "ppa")]
    for hit in hits:
        position, p = f"{hit['chrom']}:{hit['pos']}", p_text(hit["neg_log10_p"])
        numbers = f"{hit['beta']:.3g}", p, f"{hit['log10_bf']:.2f}", f"{hit['ppa']:.3g}"
        rows.append((hit["trait"], hit["snp"], position, *numbers))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join("  " + line for line in lines)
