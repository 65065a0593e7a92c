"""LD score regression against simulated truth, in real LD.

The cohorts are mosaics of 379 real genomes, in pieces of about 2 Mb. Each sample has its own
breaks, so the samples are unrelated and keep the donors' local LD.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gwasbf
from gwasbf.core.arrays import Floats
from validating.checks import Finding, Trial
from validating.estimation.cohorts import (
    Cohort,
    bim_properties,
    bolt_people,
    gemma_mice,
    standardized,
)
from validating.rules import Z, count_range

SAMPLES, PANEL, PIECE = 6000, 500, 2e6
H2, RG, RE, STRATIFIED = 0.4, 0.5, 0.3, 0.03
TRAITS, MIXED_TRAITS = 40, 8
BIAS = 0.05  # of the truth, which a finite panel and window may cost


class Mosaics:
    def __init__(self, trial: Trial) -> None:
        people = bolt_people(trial)
        calls = people.calls()
        kept = np.flatnonzero(np.abs(calls.mean(axis=1) - 1) < 0.96)[::2]
        self.trial, self.bim = trial, people.bim.iloc[kept]
        self.donors = calls[kept][:, trial.rng.permutation(calls.shape[1])].astype(np.int8)

    def draw(self, name: str, n: int, populations: int = 1) -> tuple[Cohort, Floats]:
        """Also returns the standardized SNPs. Populations take turns, and have their own donors."""
        rng, bim, pool = self.trial.rng, self.bim, self.donors.shape[1] // populations
        gaps = np.diff(bim["pos"], prepend=np.inf)
        donor, calls = np.zeros(n, int), np.empty((len(bim), n), np.int8)
        for snp, chance in enumerate(np.where(gaps < 0, 1, -np.expm1(-np.abs(gaps) / PIECE))):
            moved = rng.choice(n, rng.binomial(n, chance), replace=False)
            donor[moved] = rng.integers(pool, size=len(moved)) + moved % populations * pool
            calls[snp] = self.donors[snp, donor]
        cohort = Cohort.written(self.trial.folder / name, calls, **bim_properties(bim))
        snps = calls.astype(np.float32)
        snps -= snps.mean(axis=1, keepdims=True)
        snps /= np.sqrt(np.einsum("ij,ij->i", snps, snps) / n)[:, None]
        return cohort, snps


def _traits(trial: Trial, snps: Floats, count: int, causal: float = 1, major: float = 0) -> Floats:
    """Each odd trait has the correlations RG and RE with the one before it."""
    rng = trial.rng

    def paired(correlation: float, size: int) -> Floats:
        values = rng.normal(size=(count, size))
        values[1::2] = correlation * values[::2] + np.sqrt(1 - correlation**2) * values[1::2]
        return values

    effects = paired(RG, len(snps)) * (rng.random((count // 2, len(snps))) < causal).repeat(2, 0)
    effects *= np.sqrt((H2 - major) / (effects**2).sum(axis=1, keepdims=True))
    effects[np.arange(count), rng.integers(len(snps), size=count)] += np.sqrt(major)
    return effects.astype(np.float32) @ snps + np.sqrt(1 - H2) * paired(RE, snps.shape[1])


def _scan(cohort: Cohort, traits: Floats, **options: Any) -> Path:
    out = Path(f"{cohort.bfile}.parquet")
    gwasbf.assoc(bfile=cohort.bfile, pheno=cohort.traits(traits), out=out, threads=1, **options)
    return out


def _recovers(what: str, estimates: pd.Series, errors: pd.Series, truth: float) -> Finding:
    """An intercept may be off by a share of its distance from a whole number."""
    count, mean, sd = len(estimates), estimates.mean(skipna=False), estimates.std()
    covered = int(((estimates - truth).abs() <= 2 * errors).sum())
    fewest, slack = count_range(count, 0.95)[0], Z * sd / np.sqrt(count) + BIAS * abs(truth % 1)
    return Finding(
        f"{what}; the truth is {truth:.3g}",
        f"mean {mean:.3f}, SD {sd:.3f}, mean SE {errors.mean():.3f}; {covered} of {count} within "
        "2 SE",
        f"mean within {slack:.3f}; at least {fewest}",
        abs(mean - truth) <= slack and covered >= fewest,
    )


def _of_heritability(what: str, rows: pd.DataFrame, intercept: float = 1) -> Iterator[Finding]:
    yield _recovers(f"{what}: h²", rows["h2"], rows["se"], H2)
    named = f"Its intercept, at a mean χ² of {rows['mean_chi2'].mean():.2f}"
    yield _recovers(named, rows["intercept"], rows["intercept_se"], intercept)


def check_heritability(trial: Trial) -> Iterator[Finding]:
    mosaics = Mosaics(trial)
    panel, (cohort, snps) = mosaics.draw("panel", PANEL)[0], mosaics.draw("study", SAMPLES)
    designs = {
        f"{SAMPLES:,} samples, LD from {PANEL} others, all {len(snps):,} SNPs causal": {},
        "1% of the SNPs causal": {"causal": 0.01},
        "One SNP explains 5%": {"major": 0.05},
    }
    for what, design in designs.items():
        scan = _scan(cohort, _traits(trial, snps, TRAITS, **design))
        rows = gwasbf.heritability(sumstats=scan, bfile=panel.bfile, threads=1)
        yield from _of_heritability(what, rows)
    liability = _traits(trial, snps, TRAITS // 2)
    scan = _scan(cohort, liability > np.quantile(liability, 0.8, axis=1, keepdims=True))
    rows = gwasbf.heritability(sumstats=scan, bfile=panel.bfile, threads=1)
    one = gwasbf.heritability(sumstats=scan, bfile=panel.bfile, trait="t0", prevalence=0.2)
    factor = one["h2_liability"][0] / one["h2"][0]
    what = "Logistic scans with 20% cases: h² of the liability"
    yield _recovers(what, factor * rows["h2"], factor * rows["se"], H2)


def check_stratification(trial: Trial) -> Iterator[Finding]:
    """Two populations whose trait means differ. The LD is from the same, structured samples."""
    cohort, snps = Mosaics(trial).draw("study", SAMPLES, populations=2)
    side = np.arange(SAMPLES) % 2 * 2 - 1.0
    traits = _traits(trial, snps, TRAITS)
    traits -= np.outer(traits @ side / SAMPLES, side)
    traits = np.sqrt(1 - STRATIFIED) * traits + np.sqrt(STRATIFIED) * side
    inflation = SAMPLES * STRATIFIED * np.mean((snps @ side.astype(np.float32) / SAMPLES) ** 2)
    rows = gwasbf.heritability(sumstats=_scan(cohort, traits), bfile=cohort.bfile, threads=1)
    rows[["h2", "se"]] /= 1 - STRATIFIED
    what = f"Population explains {STRATIFIED:.0%} of the trait, and the LD is the study's"
    yield from _of_heritability(what, rows, 1 - STRATIFIED + inflation)
    flagged = int((rows["note"] == "confounded").sum())
    scan = _scan(cohort, traits, covar=cohort.table({"side": side}))
    rows = gwasbf.heritability(sumstats=scan, bfile=cohort.bfile, threads=1)
    yield from _of_heritability("With population as a covariate", rows)
    after = int((rows["note"] == "confounded").sum())
    yield Finding(
        "Scans noted `confounded`, without and with that covariate",
        f"{flagged} and {after} of {TRAITS}",
        "over 80%, and under 10%",
        flagged > 0.8 * TRAITS and after < 0.1 * TRAITS,
    )


def check_mixed_model(trial: Trial) -> Iterator[Finding]:
    cohort, snps = Mosaics(trial).draw("study", SAMPLES)
    scan = _scan(cohort, _traits(trial, snps, MIXED_TRAITS), model="lmm", solver="iterative")
    rows = gwasbf.heritability(sumstats=scan, bfile=cohort.bfile, threads=1)
    yield from _of_heritability("Scans with `--model lmm`", rows)


def check_mice(trial: Trial) -> Iterator[Finding]:
    """Close relatives, whose LD reaches along most of a chromosome."""
    cohort = gemma_mice(trial)
    calls = cohort.calls()
    common = (np.abs(np.nanmean(calls, axis=1) - 1) < 0.98) & (cohort.bim["pos"] > 0).to_numpy()
    traits = _traits(trial, standardized(calls[common]), TRAITS // 2)
    scan = _scan(cohort, traits, model="lmm")
    rows = gwasbf.heritability(sumstats=scan, bfile=cohort.bfile, threads=1)
    yield from _of_heritability("1,940 mice, scanned with `--model lmm`", rows)


def check_correlation(trial: Trial) -> Iterator[Finding]:
    mosaics = Mosaics(trial)
    panel, (cohort, snps) = mosaics.draw("panel", PANEL)[0], mosaics.draw("study", SAMPLES)
    traits = _traits(trial, snps, TRAITS, causal=0.1)
    apart = np.where(np.arange(SAMPLES) % 2 == np.arange(TRAITS)[:, None] % 2, traits, np.nan)
    shared = H2 * RG + (1 - H2) * RE
    for what, values, intercept in (("The same", traits, shared), ("Separate", apart, 0)):
        rows = gwasbf.correlation(sumstats=_scan(cohort, values), bfile=panel.bfile, threads=1)
        first, second = (rows[f"trait_{i}"].str[1:].astype(int) // 2 for i in (1, 2))
        pairs, null = rows[first == second], rows[first != second]
        yield _recovers(f"{what} samples for both traits: rg", pairs["rg"], pairs["se"], RG)
        yield _recovers("Its intercept", pairs["intercept"], pairs["intercept_se"], intercept)
        hits, most = int((null["p"] < 0.05).sum()), count_range(len(null), 0.05)[1]
        measured = f"{hits} of {len(null)}"
        yield Finding("Uncorrelated pairs with p < 0.05", measured, f"at most {most}", hits <= most)
