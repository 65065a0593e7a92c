"""The logistic mixed model on real genotypes: false hits, power, and its odds ratios.

Every row counts, whatever its note.
"""

import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import gwasbf
from gwasbf.core.arrays import Bools, Floats, Ints
from validating.checks import Finding, Trial
from validating.estimation.cohorts import (
    Cohort,
    bolt_people,
    gemma_mice,
    polygenic,
    public_data,
    standardized,
)

LEVEL, EXPECTED, MOST_EXCESS = 1e-5, 20, 2
SURE, MOST_SURE_SCANS = 0.9, 0.02
MICE, CAUSAL_CHROMOSOMES, HAPLOTYPES = 1000, 13, 40_000
KINSHIP_SNPS = 4000  # for the iterative solver, whose time grows with them
TRAITS_AT_ONCE = 25


def _renamed(
    trial: Trial, name: str, calls: Floats, bim: pd.DataFrame, fam: pd.DataFrame
) -> Cohort:
    """The SNPs are named anew, since some may share a row of `bim`."""
    sites = {"chromosome": bim.chrom, "bp_position": bim.pos}
    names = [f"v{number}" for number in range(len(bim))]
    return Cohort.written(trial.folder / name, calls, fid=fam[0], iid=fam[1], sid=names, **sites)


def _thinned(trial: Trial, cohort: Cohort) -> str:
    kept = slice(None, None, math.ceil(len(cohort.bim) / KINSHIP_SNPS))
    return _renamed(trial, "thinned", cohort.calls()[kept], cohort.bim[kept], cohort.fam).bfile


def _some_mice(trial: Trial) -> Cohort:
    mice = gemma_mice(trial)
    placed, calls = (mice.bim.pos > 0).to_numpy(), mice.calls()[:, :MICE]
    kept = placed & (np.nanstd(calls, axis=1) > 0)
    return _renamed(trial, "some", calls[kept], mice.bim[kept], mice.fam[:MICE])


def _with_rare_alleles(trial: Trial, mice: Cohort, is_null: Bools) -> Cohort:
    """The mice have few. Carrying the minor alleles of three SNPs of a chromosome is rare too, and
    it runs in families as an allele does."""
    calls, bim = np.nan_to_num(mice.calls()), mice.bim
    carries = np.where(calls.mean(axis=1, keepdims=True) > 1, 2 - calls, calls) > 0
    first = trial.rng.choice(np.flatnonzero(is_null), HAPLOTYPES)
    haplotypes = carries[first]
    for _ in range(2):
        chromosomes = bim.index.groupby(bim.chrom)
        haplotypes &= carries[[trial.rng.choice(chromosomes[c]) for c in bim.chrom[first]]]
    places = np.concatenate([bim.index, first])
    order = np.argsort(places, kind="stable")
    both = np.vstack([calls, haplotypes], dtype=np.float32)[order]
    return _renamed(trial, "rare", both, bim.loc[places[order]], mice.fam)


@dataclass(frozen=True)
class Design:
    name: str
    cohort: Cohort
    draw: Callable[[int], Floats]  # so many traits × samples
    options: dict[str, Any]
    null_chromosomes: list[str]


def _relatives(trial: Trial) -> Design:
    """The kinship is of the real SNPs. Only the chromosomes that carry no effect are tested."""
    mice = _some_mice(trial)
    is_null = (mice.bim.chrom.astype(int) > CAUSAL_CHROMOSOMES).to_numpy()
    causal, null = standardized(mice.calls()[~is_null]), mice.bim.chrom[is_null].unique().tolist()

    def draw(count: int) -> Floats:
        liability, _ = polygenic(trial.rng, causal, 0.5, count)
        return (liability > np.quantile(liability, 0.97, axis=1, keepdims=True)) * 1.0

    options = {"kinship_bfile": mice.bfile, "chr": null}
    return Design("Mice, 3% cases", _with_rare_alleles(trial, mice, is_null), draw, options, null)


def _second_population(cohort: Cohort) -> Bools:
    """The quarter of the samples that lie furthest out on the first principal component."""
    axis = gwasbf.pca(bfile=cohort.bfile, components=1, maf=0.05, threads=1)["PC1"].to_numpy()
    axis = axis * np.sign(np.sum(axis**3))
    return axis > np.quantile(axis, 0.75)


def _populations(trial: Trial, name: str, cohort: Cohort) -> Iterator[Design]:
    second, chromosomes = _second_population(cohort), cohort.bim.chrom.unique().tolist()

    def draw(count: int) -> Floats:
        return (trial.rng.random((count, len(second))) < np.where(second, 0.55, 0.05)) * 1.0

    name, covar = f"{name}, risks of 55% and 5%", cohort.table({"population": second * 1})
    yield Design(name, cohort, draw, {}, chromosomes)
    yield Design(f"{name}, population given", cohort, draw, {"covar": covar}, chromosomes)


def _maize() -> Cohort:
    return Cohort(str(public_data("maize") / "maize"))


def _false_hits(
    name: str, design: Design, scan: Callable[[pd.DataFrame], pd.DataFrame], expected: int
) -> Iterator[Finding]:
    n_snps = int(design.cohort.bim.chrom.isin(design.null_chromosomes).sum())
    tests = hits = scans = sure = 0
    while (lacking := expected / LEVEL - tests) > 0:
        count = min(math.ceil(1.05 * lacking / n_snps), TRAITS_AT_ONCE)
        rows = scan(design.cohort.traits(design.draw(count)))
        rows = rows[rows.chrom.astype(str).isin(design.null_chromosomes)]
        tests, hits = tests + int(rows.p.notna().sum()), hits + int((rows.p < LEVEL).sum())
        scans, sure = scans + count, sure + rows.trait[rows.ppa > SURE].nunique()
    excess = hits / (LEVEL * tests)
    yield Finding(
        f"{name}: false hits at 1e-5, and scans with a `ppa` above {SURE}",
        f"{hits} for {LEVEL * tests:.0f} expected ({excess:.2f}×); {sure} of {scans}",
        f"at most {MOST_EXCESS}×; at most {MOST_SURE_SCANS:.0%}",
        excess <= MOST_EXCESS and sure <= MOST_SURE_SCANS * scans,
    )


def _through_assoc(design: Design, label: str = "", **more: Any) -> Iterator[Finding]:
    options = {"bfile": design.cohort.bfile, "model": "glmm", "threads": 1} | design.options | more
    return _false_hits(
        design.name + label, design, lambda pheno: gwasbf.assoc(pheno=pheno, **options), EXPECTED
    )


def _iteratively(trial: Trial, design: Design) -> Iterator[Finding]:
    kinship = _thinned(trial, Cohort(design.options.get("kinship_bfile", design.cohort.bfile)))
    return _through_assoc(design, ", iterative", solver="iterative", kinship_bfile=kinship)


def among_relatives(trial: Trial) -> Iterator[Finding]:
    return _through_assoc(_relatives(trial))


def among_relatives_iteratively(trial: Trial) -> Iterator[Finding]:
    return _iteratively(trial, _relatives(trial))


def with_mixture(trial: Trial) -> Iterator[Finding]:
    """Its fitted dispersion takes away the plain model's caution, so the tail must hold alone."""
    for design in (_relatives(trial), next(_populations(trial, "People", bolt_people(trial)))):
        yield from _through_assoc(design, ", `--mixture`", mixture=True)


def in_two_populations(trial: Trial) -> Iterator[Finding]:
    for name, cohort in (("Maize", _maize()), ("People", bolt_people(trial))):
        for design in _populations(trial, name, cohort):
            yield from _through_assoc(design)


def in_two_populations_iteratively(trial: Trial) -> Iterator[Finding]:
    for design in _populations(trial, "Maize", _maize()):
        yield from _iteratively(trial, design)


def _through_run(trial: Trial, design: Design) -> Iterator[Finding]:
    def scan(pheno: pd.DataFrame) -> pd.DataFrame:
        table, out = trial.folder / "cases.tsv", trial.folder / "study"
        pheno.to_csv(table, sep="\t", index=False)
        study = gwasbf.run(
            bfile=design.cohort.bfile, pheno=table, out=out, threads=1, **design.options
        )
        columns = ["trait", "chrom", "p", "ppa"]
        rows = [pd.read_table(path, usecols=columns) for path in study.traits["scan"].unique()]
        shutil.rmtree(out)
        return pd.concat(rows)

    return _false_hits(f"{design.name}, `run`", design, scan, EXPECTED)


def run_among_relatives(trial: Trial) -> Iterator[Finding]:
    return _through_run(trial, _relatives(trial))


def run_in_two_populations(trial: Trial) -> Iterator[Finding]:
    return _through_run(trial, next(_populations(trial, "Maize", _maize())))


def _at_the_genes(cohort: Cohort, cases: Floats, genes: Ints, **options: Any) -> pd.DataFrame:
    """Each trait's row for its own gene."""
    names, chromosomes = cohort.bim.snp[genes], cohort.bim.chrom[genes].unique().tolist()
    rows = gwasbf.assoc(
        bfile=cohort.bfile, pheno=cohort.traits(cases), chr=chromosomes, threads=1, **options
    ).set_index(["trait", "snp"])
    return rows.loc[[(f"t{number}", name) for number, name in enumerate(names)]]


def _common_genes(trial: Trial) -> Iterator[Finding]:
    """A log odds ratio of 1, over a polygenic background with τ = 1 on the other chromosomes."""
    mice, count = _some_mice(trial), 30
    calls, on_first = np.nan_to_num(mice.calls()), (mice.bim.chrom == "1").to_numpy()
    genes = trial.rng.choice(np.flatnonzero(on_first & (calls.std(axis=1) > 0.6)), count)
    background = polygenic(trial.rng, standardized(calls[~on_first]), 1.0, count)[1]
    log_odds = calls[genes] - calls[genes].mean(axis=1, keepdims=True) + background
    cases = (trial.rng.random(log_odds.shape) < special.expit(log_odds)) * 1.0
    found = _at_the_genes(mice, cases, genes, model="glmm")
    of_score_test, of_lmm = (
        found.neg_log10_p.mean() / _at_the_genes(mice, cases, genes, **other).neg_log10_p.mean()
        for other in ({"model": "glmm", "no_saddlepoint": True}, {"model": "lmm"})
    )
    what = "Mice, half of them cases: a gene's mean −log10 p, over the plain score test's"
    measured, mean = f"{of_score_test:.3f} (over `lmm`'s: {of_lmm:.3f})", found.beta.mean()
    yield Finding(what, measured, "at least 0.9", of_score_test >= 0.9)
    what = "The mean `beta` of those genes, whose log odds ratio is 1"
    yield Finding(what, f"{mean:.2f}", "within 15%", abs(mean - 1) <= 0.15)


def _mendelian_genes(trial: Trial) -> Finding:
    maize, count = _maize(), 20
    calls = maize.calls()
    carriers = np.where(np.nanmean(calls, axis=1, keepdims=True) > 1, calls == 0, calls == 2)
    is_rare = (carriers.sum(axis=1) >= 8) & (carriers.sum(axis=1) <= 16)
    genes = trial.rng.choice(np.flatnonzero(is_rare), count)
    found = _at_the_genes(maize, carriers[genes] * 1.0, genes, model="glmm")
    hits = int((found.p < 0.05 / len(calls)).sum())
    what = "Maize: Mendelian genes with 8 to 16 cases that pass Bonferroni's threshold"
    return Finding(what, f"{hits} of {count}", "at least 90%", hits >= 0.9 * count)


def power(trial: Trial) -> Iterator[Finding]:
    yield from _common_genes(trial)
    yield _mendelian_genes(trial)
