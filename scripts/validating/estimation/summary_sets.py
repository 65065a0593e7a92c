"""Credible sets from summary statistics, where the scan and the panel do not quite agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special, stats

import gwasbf
from gwasbf.core.arrays import Floats, Ints
from validating.checks import Finding, Trial
from validating.estimation.cohorts import Cohort, gemma_mice, public_data
from validating.estimation.credible_sets import judged_sets
from validating.estimation.fine_mapped_loci import WIDE_WINDOWS, Design
from validating.rules import count_range

SNPS = slice(400, 800)  # of susieR's example
REGION = "1:1-1000000"
LEAST_TRUE = 0.9  # of the sets, less sampling error
CLAIMED = 0.95  # in its place, where borrowed scores could make sets too narrow
STRONG = 4.0  # the |z| of a flipped SNP that should be named


def real_calls() -> Floats:
    """SNPs × 574 people. The few missing calls take the nearest whole count to the mean."""
    calls = Cohort(str(public_data("susie_n3") / "n3")).calls()[SNPS]
    return np.where(np.isnan(calls), np.nanmean(calls, axis=1, keepdims=True).round(), calls)


def drawn_from(trial: Trial, calls: Floats, count: int) -> Floats:
    """A sample of the population that has these genomes in equal shares."""
    return calls[:, trial.rng.integers(calls.shape[1], size=count)]


@dataclass(frozen=True)
class People:
    cohort: Cohort
    calls: Floats

    @classmethod
    def of(cls, trial: Trial, name: str, calls: Floats, copies: int = 1) -> Self:
        """On disk, with the locus on each of `copies` chromosomes."""
        chrom, snp = np.divmod(np.arange(copies * len(calls)), len(calls))
        names = [f"s{i}" if copies == 1 else f"s{i}_{c}" for c, i in zip(chrom, snp, strict=True)]
        labels = ["1"] * len(snp) if copies == 1 else [f"locus{c}" for c in chrom]
        sites = {"chromosome": labels, "bp_position": 1000 * (snp + 1), "sid": names}
        sites |= {"allele_1": ["A"] * len(snp), "allele_2": ["G"] * len(snp)}
        values = np.tile(calls.astype(np.int8), (copies, 1))
        return cls(Cohort.written(trial.folder / name, values, **sites), calls)

    def scan(self, traits: Floats, **options: Any) -> pd.DataFrame:
        pheno = self.cohort.traits(traits)
        rows = gwasbf.assoc(bfile=self.cohort.bfile, pheno=pheno, threads=1, **options)
        rows.attrs = {}  # as a table from elsewhere, it has no run record
        return rows


def _genetic(
    trial: Trial, calls: Floats, count: int, shares: list[float]
) -> tuple[Floats, list[Ints]]:
    """One to three causal SNPs, of frequency 1% or more, explain one of the shares together."""
    rng, eaf = trial.rng, calls.mean(axis=1) / 2
    eligible = np.flatnonzero(np.minimum(eaf, 1 - eaf) >= 0.01)
    causal = [rng.choice(eligible, 1 + at % 3, replace=False) for at in range(count)]
    values = [rng.normal(size=len(own)) @ stats.zscore(calls[own], axis=1) for own in causal]
    return np.sqrt(rng.choice(shares, (count, 1))) * stats.zscore(values, axis=1), causal


def _with_noise(trial: Trial, genetic: Floats) -> Floats:
    spread = np.sqrt(1 - genetic.var(axis=1, keepdims=True))
    return genetic + spread * trial.rng.normal(size=genetic.shape)


def _judged(
    what: str,
    scan: pd.DataFrame,
    panel: People,
    causal: list[Ints],
    flipped: Any = False,
    least_true: float = LEAST_TRUE,
) -> Finding:
    scan = scan.assign(beta=np.where(flipped, -scan.beta, scan.beta), flipped=flipped)
    given = {"sumstats": scan.drop(columns="flipped"), "bfile": panel.cohort.bfile}
    rows = gwasbf.finemap(**given, region=REGION, threads=1)
    truth = {(f"t{trait}", f"s{snp}") for trait, own in enumerate(causal) for snp in own}
    holds = judged_sets(rows, truth).holds
    rows["named"] = rows.note.astype("string").fillna("").str.contains("sign_reversed|ld_mismatch")
    both = scan.merge(rows[["trait", "snp", "named"]], on=["trait", "snp"])
    strong, right = both[both.flipped & (abs(both.beta) > STRONG * both.se)], both[~both.flipped]
    measured = f"{holds.sum():.0f} of {len(holds)} sets hold one of the {len(truth)} causes; "
    if len(strong):
        measured += f"{strong.named.sum()} of {len(strong)} flips with \\|z\\| > 4 are named, and "
    measured += f"{right.named.sum()} of {len(right):,} right SNPs are named"
    least = count_range(len(holds), least_true)[0]
    passed = holds.sum() >= max(least, 0.4 * len(truth)) and right.named.mean() <= 0.01
    rule = f"at least {least} sets, and 40% of causes; {'90% of flips; ' * bool(len(strong))}"
    passed &= strong.named.sum() >= 0.9 * len(strong)
    return Finding(what, measured, f"{rule}at most 1% of right SNPs", bool(passed))


def _with_flips(
    trial: Trial, what: str, scan: pd.DataFrame, panel: People, causal: list[Ints]
) -> Iterator[Finding]:
    yield _judged(what, scan, panel, causal)
    rank = scan.groupby("trait").neg_log10_p.rank(ascending=False, method="first")
    yield _judged("The same, with each lead SNP flipped", scan, panel, causal, rank == 1)
    several = trial.rng.random(len(scan)) < 0.05
    yield _judged("The same, with 5% of SNPs flipped", scan, panel, causal, several)


def check_flipped_alleles(trial: Trial) -> Iterator[Finding]:
    calls, count = real_calls(), 90
    people = People.of(trial, "people", calls)
    genetic, causal = _genetic(trial, calls, count, [0.1, 0.2, 0.4])
    scan = people.scan(_with_noise(trial, genetic))
    yield from _with_flips(trial, "574 people, with their own LD", scan, people, causal)
    study = People.of(trial, "study", drawn_from(trial, calls, 20_000))
    panel = People.of(trial, "panel", drawn_from(trial, calls, 500))
    genetic, causal = _genetic(trial, study.calls, count, [0.004, 0.01, 0.05])
    scan = study.scan(_with_noise(trial, genetic))
    what = "20,000 drawn from them, z up to 32, and a panel of 500 others"
    yield from _with_flips(trial, what, scan, panel, causal)


def _halves(trial: Trial, calls: Floats, count: int) -> Iterator[Finding]:
    """The panel has haplotypes that the study lacks, and the other way round."""
    first, second = np.split(trial.rng.permutation(calls.T), 2)
    panel = People.of(trial, "other_half", second.T)
    for what, own, shares in (
        ("287 people, with the LD of the other 287", first.T, [0.2, 0.4]),
        ("20,000 drawn from those 287", drawn_from(trial, first.T, 20_000), [0.004, 0.01, 0.05]),
    ):
        genetic, causal = _genetic(trial, own, count, shares)
        scan = People.of(trial, f"half{own.shape[1]}", own).scan(_with_noise(trial, genetic))
        yield _judged(what, scan, panel, causal)


def _unequal_sizes(trial: Trial, study: People, panel: People, count: int) -> Iterator[Finding]:
    """A meta-analysis in which a third of the SNPs are known in only one cohort of two."""
    genetic, causal = _genetic(trial, study.calls, count, [0.004, 0.01, 0.05])
    traits = _with_noise(trial, genetic)
    smaller = np.arange(traits.shape[1]) < 0.3 * traits.shape[1]
    whole, *parts = (study.scan(np.where(at, traits, np.nan)) for at in (True, smaller, ~smaller))
    for part, chance in zip(parts, (1 / 6, 1 / 5), strict=True):
        chosen = (trial.rng.random(len(whole)) < chance) & (whole.n == traits.shape[1])
        whole = pd.concat([whole[~chosen], part[chosen]]).sort_index()
    yield _judged(
        "A third of the SNPs in only 30% or 70% of the 20,000",
        whole,
        panel,
        causal,
        least_true=CLAIMED,
    )
    one_n = whole.assign(n=traits.shape[1], df=traits.shape[1] - 2.0)
    yield _judged("The same, with one n stated for all", one_n, panel, causal, least_true=CLAIMED)


def check_other_panels(trial: Trial) -> Iterator[Finding]:
    calls, count = real_calls(), 90
    yield from _halves(trial, calls, count)
    study = People.of(trial, "study", drawn_from(trial, calls, 20_000))
    panel = People.of(trial, "panel", drawn_from(trial, calls, 500))
    log_odds, causal = _genetic(trial, study.calls, count, [0.1, 0.2, 0.4])
    cases = trial.rng.random(log_odds.shape) < special.expit(log_odds - 3)
    what = "20,000 with 5% cases, a logistic scan, and a panel of 500 others"
    yield _judged(what, study.scan(1.0 * cases, model="logistic"), panel, causal)
    # With fewer loci, sampling error would let 85% of sets pass for 95%.
    yield from _unequal_sizes(trial, study, panel, 2 * count)


def check_relatives(trial: Trial) -> Iterator[Finding]:
    """A LOCO scan, whose loci are mostly of the polygenic background."""
    mice = Design.of(gemma_mice(trial), WIDE_WINDOWS)
    traits, causal = mice.normal_traits(trial, 15, 3, 0.04, 0.4)
    scan, panel = trial.folder / "scan.parquet", {"bfile": mice.cohort.bfile, "threads": 1}
    gwasbf.assoc(**mice.study(traits, model="lmm", maf=0.01), out=scan)
    loci = gwasbf.loci(scan, **panel, clump_kb=WIDE_WINDOWS[0])
    rows = gwasbf.finemap(sumstats=scan, **panel, loci=loci, flank_kb=WIDE_WINDOWS[1])
    yield mice.judge("Mice, three causes of 4% each, from an `lmm` scan", rows, causal, 0.6)
