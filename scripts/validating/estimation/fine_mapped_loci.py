"""Credible sets at the end of a whole analysis, `assoc`, `loci` and `finemap`, where SuSiE's
assumptions fail. Every trait has a polygenic background on every chromosome, and a set is true only
if it holds one of the few large causes.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy import special, stats

import gwasbf
from gwasbf.core.arrays import Floats, Ints
from validating.checks import Finding, Trial
from validating.estimation.cohorts import (
    Cohort,
    bolt_people,
    gemma_mice,
    polygenic,
    simulated,
    standardized,
)
from validating.estimation.credible_sets import judged_sets

LEAST_TRUE = 0.9  # of the sets
MOST_POLYGENIC_SETS = 0.5  # a trait
CASE_SHARE = 1 / 31
WIDE_WINDOWS = 20_000, 5_000  # kb, to clump and to flank: as `run` chooses for the mice


@dataclass(frozen=True)
class Design:
    cohort: Cohort
    names: np.ndarray  # of the SNPs that vary
    snps: Floats  # standardized
    eligible: Ints  # to be causal
    windows: tuple[float, float]

    @classmethod
    def of(cls, cohort: Cohort, windows: tuple[float, float], least_maf: float = 0.05) -> Self:
        calls = cohort.calls()
        varies = np.nanstd(calls, axis=1) > 0
        bim, eaf = cohort.bim[varies], np.nanmean(calls[varies], axis=1) / 2
        eligible = np.flatnonzero((bim.pos > 0) & (np.minimum(eaf, 1 - eaf) >= least_maf))
        return cls(cohort, bim.snp.to_numpy(), standardized(calls), eligible, windows)

    def draw(
        self, trial: Trial, count: int, causes: int, share: float, background: float
    ) -> tuple[Floats, Ints]:
        """Each trait's genetic values and its causes, which explain `share` each."""
        causal = trial.rng.choice(self.eligible, (count, causes), replace=False)
        genetic = polygenic(trial.rng, self.snps, background, count)[1]
        signs = trial.rng.choice([-1, 1], (count, causes, 1))
        return genetic + np.sqrt(share) * (signs * self.snps[causal]).sum(axis=1), causal

    def normal_traits(
        self, trial: Trial, count: int, causes: int, share: float, background: float
    ) -> tuple[Floats, Ints]:
        genetic, causal = self.draw(trial, count, causes, share, background)
        noise_sd = np.sqrt(1 - background - causes * share)
        return genetic + trial.rng.normal(0, noise_sd, genetic.shape), causal

    def study(self, traits: Floats, **options: Any) -> dict[str, Any]:
        pheno = self.cohort.traits(traits)
        return {"bfile": self.cohort.bfile, "pheno": pheno, "threads": 1, **options}

    def loci(self, traits: Floats, **options: Any) -> pd.DataFrame:
        scan = gwasbf.assoc(**self.study(traits, **options))
        return gwasbf.loci(scan, bfile=self.cohort.bfile, clump_kb=self.windows[0], threads=1)

    def fine_map(self, traits: Floats, loci: pd.DataFrame, **options: Any) -> pd.DataFrame:
        return gwasbf.finemap(**self.study(traits, **options), loci=loci, flank_kb=self.windows[1])

    def analyse(self, traits: Floats, **options: Any) -> pd.DataFrame:
        return self.fine_map(traits, self.loci(traits, **options), **options)

    def true_sets(self, rows: pd.DataFrame, causal: Ints) -> pd.Series:
        """For each set of the traits that have causes, whether it holds one."""
        truth = {(f"t{t}", name) for t, own in enumerate(causal) for name in self.names[own]}
        return judged_sets(rows[rows.trait.isin({trait for trait, _ in truth})], truth).holds

    def judge(self, what: str, rows: pd.DataFrame, causal: Ints, least_found: float) -> Finding:
        """`least_found` is the share of the causes that must have a set, so that caution fails."""
        holds = self.true_sets(rows, causal)
        return Finding(
            what,
            f"{holds.sum():.0f} of {len(holds)} sets hold one of the {causal.size} causes",
            f"at least {LEAST_TRUE:.0%} of sets, and {least_found:.0%} of causes",
            holds.sum() >= max(LEAST_TRUE * len(holds), least_found * causal.size),
        )


def _few_sets(what: str, rows: pd.DataFrame, count: int, most: float) -> Finding:
    found = len(judged_sets(rows, set()))
    return Finding(
        what, f"{found} sets in {count} traits", f"at most {most:g} a trait", found <= most * count
    )


def _spare_effects(rows: pd.DataFrame) -> Finding:
    """An effect that the data support can have too wide a set to report, but seldom do two."""
    windows = rows.groupby(["trait", "locus"]).agg(pip=("pip", "sum"), sets=("credible_set", "max"))
    excess = windows.pip - windows.sets.fillna(0)
    return Finding(
        "The sum of a window's `pip`s, less its number of sets",
        f"mean {excess.mean():.2f} and at most {excess.max():.2f}, in {len(excess)} windows",
        "at most 1 in 99% of windows",
        (excess < 1.001).mean() >= 0.99,
    )


def check_polygenic_background(trial: Trial) -> Iterator[Finding]:
    mice, count = Design.of(gemma_mice(trial), WIDE_WINDOWS), 40
    with_genes, causal = mice.normal_traits(trial, count, 3, 0.04, 0.4)
    without, _ = mice.normal_traits(trial, count, 0, 0, 0.5)
    rows = mice.analyse(np.vstack([with_genes, without]), model="lmm", maf=0.01)
    yield mice.judge("Mice, three causes of 4% each, `--model lmm`", rows, causal, 0.75)
    polygenic_rows = rows[rows.trait.str[1:].astype(int) >= count]
    yield _few_sets("Mice, purely polygenic", polygenic_rows, count, MOST_POLYGENIC_SETS)
    yield _spare_effects(rows)


def check_weak_genes(trial: Trial) -> Iterator[Finding]:
    """Few get a set, so the background's false sets are a larger share. Their number is held."""
    mice, count = Design.of(gemma_mice(trial), WIDE_WINDOWS), 20
    for share in (0.03, 0.02, 0.01):
        traits, causal = mice.normal_traits(trial, count, 3, share, 0.4)
        holds = mice.true_sets(mice.analyse(traits, model="lmm", maf=0.01), causal)
        yield Finding(
            f"Mice, three causes of {share:.0%} each, in {count} traits",
            f"{holds.sum():.0f} of {len(holds)} sets hold one of the {causal.size} causes",
            f"at most {MOST_POLYGENIC_SETS:g} false sets a trait",
            len(holds) - holds.sum() <= MOST_POLYGENIC_SETS * count,
        )


def check_iterative_sets(trial: Trial) -> Iterator[Finding]:
    mice = Design.of(gemma_mice(trial), WIDE_WINDOWS)
    traits, causal = mice.normal_traits(trial, 7, 4, 0.05, 0.4)
    rows = mice.analyse(traits, model="lmm", solver="iterative", maf=0.01)
    yield mice.judge("Mice, four causes of 5% each, `--solver iterative`", rows, causal, 0.7)


def _with_gaps(trial: Trial, design: Design, causal: Ints, share: float) -> Design:
    """The causal SNPs lack `share` of their calls, and every other SNP 1%."""
    cohort, prefix = design.cohort, trial.folder / f"gaps{round(100 * share)}"
    calls = cohort.calls()
    rates = np.where(cohort.bim.snp.isin(design.names[causal.ravel()]), share, 0.01)
    calls[trial.rng.random(calls.shape) < rates[:, None]] = np.nan
    to_bed(f"{prefix}.bed", calls.T, num_threads=1)
    for extension in ("bim", "fam"):
        shutil.copy(f"{cohort.bfile}.{extension}", f"{prefix}.{extension}")
    return replace(design, cohort=Cohort(str(prefix)))


def check_missing_calls(trial: Trial) -> Iterator[Finding]:
    mice = Design.of(gemma_mice(trial), WIDE_WINDOWS)
    traits, causal = mice.normal_traits(trial, 30, 3, 0.12, 0.3)
    for share in (0.08, 0.3):
        design = _with_gaps(trial, mice, causal, share)
        what = f"Mice, causes of 12% that lack {share:.0%} of their calls, `--model lmm`"
        yield design.judge(what, design.analyse(traits, model="lmm", maf=0.01), causal, 0.8)


def _cases(trial: Trial, log_odds: Floats) -> Floats:
    """The samples of highest liability, with logistic noise."""
    liability = log_odds + special.logit(trial.rng.random(log_odds.shape))
    return (liability > np.quantile(liability, 1 - CASE_SHARE, axis=1, keepdims=True)) * 1.0


def check_few_cases_among_relatives(trial: Trial) -> Iterator[Finding]:
    """The scan keeps the whole kinship, which spares it a fit for each chromosome."""
    mice = Design.of(gemma_mice(trial), WIDE_WINDOWS)
    log_odds, causal = mice.draw(trial, 40, 1, 1.5, 0.5)
    rows = mice.analyse(_cases(trial, log_odds), model="glmm", no_loco=True)
    yield mice.judge("Mice, 1 case per 30 controls, `--model glmm`", rows, causal, 0.5)


def check_few_cases(trial: Trial) -> Iterator[Finding]:
    """The real genotypes here have too few unrelated samples for so few cases."""
    shape = {"samples": 6000, "snps": 3000, "chromosomes": 10, "ld": 0.9, "min_maf": 0.001}
    design = Design.of(simulated(trial, "rare", **shape), WIDE_WINDOWS, least_maf=0.01)
    log_odds, causal = design.draw(trial, 50, 3, 0.3, 0.2)
    traits = _cases(trial, log_odds)
    loci = design.loci(traits)
    for model in ("auto", "logistic"):
        what = f"6,000 simulated people, 1 case per 30 controls, `finemap --model {model}`"
        yield design.judge(what, design.fine_map(traits, loci, model=model), causal, 0.5)


def check_skewed_traits(trial: Trial) -> Iterator[Finding]:
    people, count = Design.of(bolt_people(trial), (250, 250)), 100
    genetic, causal = people.draw(trial, count, 1, 0.3, 0.05)
    noise = stats.zscore(trial.rng.lognormal(size=genetic.shape), axis=1)
    rows = people.analyse(genetic + noise)
    yield people.judge("379 people, log-normal noise", rows, causal, 0.5)
    zeros = trial.rng.lognormal(size=noise.shape) * (trial.rng.random(noise.shape) < 0.1)
    # Windows that no scan chose, so that `finemap` alone must resist them.
    rows = gwasbf.finemap(**people.study(zeros), region=_stretches(people.cohort, 10))
    yield _few_sets("379 people, 90% zeros and no cause, in ten regions", rows, count, 0.2)


def _stretches(cohort: Cohort, count: int) -> list[str]:
    """Regions of 200 SNPs."""
    bim = cohort.bim
    own = bim[bim.chrom == bim.chrom.iloc[0]]
    ends = own.pos.to_numpy()[: 200 * count].reshape(count, -1)[:, [0, -1]]
    return [f"{own.chrom.iloc[0]}:{start}-{end}" for start, end in ends]
