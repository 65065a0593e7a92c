"""False hits of `meta`, from scans that `assoc` wrote. Every row counts, whatever its note."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bed_reader import create_bed
from scipy import stats

import gwasbf
from gwasbf.core.arrays import Floats, Ints
from validating.checks import Finding, Trial
from validating.estimation.cohorts import Cohort, bolt_people

LEVEL, MOST_EXCESS = 1e-4, 2
SIZE, CASES, LEAST_MAF = 1000, 32, 0.005  # 1 case per 30 controls
MANY, TAILS = 30, ("p", "p_any", "p_het")
Tables = Sequence[Path] | Sequence[pd.DataFrame]


def _streamed(trial: Trial, name: str, size: int, snps: int, calls: Iterator[Ints]) -> Cohort:
    """A SNP at a time, so that the calls are never all in memory."""
    prefix, ids = trial.folder / name, [f"s{i}" for i in range(size)]
    properties: dict[str, Any] = {"fid": ids, "iid": ids, "chromosome": ["1"] * snps}
    properties |= {"sid": [f"rs{j}" for j in range(snps)], "bp_position": range(1, snps + 1)}
    properties |= {"allele_1": ["A"] * snps, "allele_2": ["G"] * snps}
    with create_bed(f"{prefix}.bed", size, snps, properties, num_threads=1) as bed:
        for snp in calls:
            bed.write(snp)
    return Cohort(str(prefix))


def _drawn(trial: Trial, size: int, snps: int, mafs: tuple[float, float]) -> Cohort:
    """Independent SNPs, with MAFs that are log-uniform over this range."""

    def calls() -> Iterator[Ints]:
        for maf in np.exp(trial.rng.uniform(np.log(mafs[0]), np.log(mafs[1]), snps)):
            copies = trial.rng.choice(2 * size, trial.rng.binomial(2 * size, maf), replace=False)
            yield np.bincount(copies % size, minlength=size).astype(np.int8)

    return _streamed(trial, "drawn", size, snps, calls())


def _resampled_people(trial: Trial, size: int, times: int) -> Cohort:
    """Real genomes, drawn with replacement, and anew for each repeat of the SNPs."""
    calls = np.nan_to_num(bolt_people(trial).calls()).astype(np.int8)
    calls = calls[np.abs(calls.mean(axis=1) - 1) < 1 - 2 * LEAST_MAF]
    draws = trial.rng.integers(calls.shape[1], size=(times, size))
    rows = (snp[people] for people in draws for snp in calls)
    return _streamed(trial, "resampled", size, times * len(calls), rows)


def _scans(
    trial: Trial, cohort: Cohort, y: Floats, members: Sequence[Ints], **options: Any
) -> list[Path]:
    pheno, paths = cohort.table({"y": y}), []
    for rows in members:
        paths.append(trial.folder / f"scan{trial.seed()}.tsv")
        gwasbf.assoc(bfile=cohort.bfile, pheno=pheno.iloc[rows], out=paths[-1], **options)
    return paths


def _cases(size: int, cases: int, cohorts: int) -> Floats:
    return np.tile(1.0 * (np.arange(size) < cases), cohorts)


def _exports(scans: Sequence[Path]) -> list[Path]:
    paths = [path.with_suffix(".ssf.tsv") for path in scans]
    for scan, path in zip(scans, paths, strict=True):
        gwasbf.export(scan, format="ssf", genome_assembly="GRCh38", out=path)
    return paths


def _plain_hits(scans: Tables, se: str) -> int:
    """By inverse-variance weights alone."""
    tables = (pd.read_table(each) if isinstance(each, Path) else each for each in scans)
    rows = pd.concat(each[["snp", "beta", se]] for each in tables).dropna()
    sums = pd.DataFrame({"score": rows.beta / rows[se] ** 2, "weight": rows[se] ** -2})
    sums = sums.groupby(rows.snp.to_numpy()).sum()
    return int((sums.score**2 / sums.weight > stats.chi2.isf(LEVEL, 1)).sum())


def _finding(what: str, rows: pd.DataFrame, plain: int | None = None) -> Finding:
    hits = [int((rows[name] < LEVEL).sum()) for name in TAILS]
    expected = LEVEL * len(rows)
    measured = f"{hits[0]}, {hits[1]} and {hits[2]} for {expected:.0f} expected"
    measured += "" if plain is None else f"; plain weights give {plain}"
    passed = max(hits) <= MOST_EXCESS * expected and bool(rows["p"].notna().all())
    return Finding(
        f"{what}: `p`, `p_any` and `p_het` < 1e-4", measured, f"at most {MOST_EXCESS}×", passed
    )


def _from_scans_and_exports(what: str, scans: Tables, exports: Tables) -> Iterator[Finding]:
    yield _finding(what, gwasbf.meta(scans), _plain_hits(scans, "se"))
    plain = _plain_hits(exports, "standard_error")
    yield _finding(f"{what}, exported as GWAS-SSF", gwasbf.meta(exports), plain)


def separate_cohorts(trial: Trial) -> Iterator[Finding]:
    members, ill = np.split(np.arange(3 * SIZE), 3), _cases(SIZE, CASES, 3)
    cohort = _drawn(trial, 3 * SIZE, 200_000, (LEAST_MAF, 0.5))
    what = "3 cohorts of 1,000, 1 case per 30 controls"
    scans = _scans(trial, cohort, ill, members)
    yield from _from_scans_and_exports(what, scans, _exports(scans))
    people = _scans(trial, _resampled_people(trial, 3 * SIZE, 4), ill, members)
    yield _finding(f"{what}, real genomes", gwasbf.meta(people), _plain_hits(people, "se"))


def _genotype_counts(trial: Trial, mafs: Floats, cases: int, controls: int) -> Ints:
    """By SNP: the cases with at least one copy and with two, and then the controls."""
    carriers = trial.rng.binomial([[cases], [controls]], mafs * (2 - mafs))
    twice = trial.rng.binomial(carriers, mafs / (2 - mafs))
    return np.stack([carriers[0], twice[0], carriers[1], twice[1]], axis=1)


def _scans_of_counts(trial: Trial, counts: Ints, size: int, cases: int) -> list[pd.DataFrame]:
    """Without covariates a row depends on its counts alone, so `assoc` fits each only once."""
    codes = np.ravel_multi_index(tuple(counts.reshape(-1, 4).T), (size + 1,) * 4)
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)

    def calls() -> Iterator[Ints]:
        for ill, ill_twice, well, well_twice in counts.reshape(-1, 4)[first].tolist():
            snp = np.zeros(size, np.int8)
            snp[:ill], snp[cases : cases + well] = 1, 1
            snp[:ill_twice], snp[cases : cases + well_twice] = 2, 2
            yield snp

    cohort = _streamed(trial, "distinct", size, len(first), calls())
    fits = gwasbf.assoc(bfile=cohort.bfile, pheno=cohort.table({"y": _cases(size, cases, 1)}))
    fits.attrs, numbers = {}, pd.Series(np.arange(1, counts.shape[1] + 1))
    places = {"pos": numbers, "snp": "rs" + numbers.astype(str)}
    scans = (fits.take(rows).reset_index(drop=True) for rows in which.reshape(len(counts), -1))
    return [scan.assign(**places) for scan in scans]


def firth_rows(trial: Trial) -> Iterator[Finding]:
    """Alleles so rare that nearly every row is Firth's."""
    size, cohorts = 2550, 5
    for cases, least, most in ((50, 10, 100), (250, 5, 40)):
        mafs = np.exp(trial.rng.uniform(np.log(least), np.log(most), 100_000)) / (2 * size)
        counts = [_genotype_counts(trial, mafs, cases, size - cases) for _ in range(cohorts)]
        scans = _scans_of_counts(trial, np.array(counts), size, cases)
        exports = [gwasbf.export(scan, format="ssf") for scan in scans]
        for number in (2, cohorts):
            what = f"{number} cohorts of {size:,}, {cases} cases, {least} to {most} minor alleles"
            yield from _from_scans_and_exports(what, scans[:number], exports[:number])


def _shared_findings(trait: str, scans: Tables, threes: int) -> Iterator[Finding]:
    what = f"scans of 1,000, half shared, {trait}"
    rows = (gwasbf.meta(scans[3 * i : 3 * i + 3], correlated=True) for i in range(threes))
    yield _finding(f"3 {what}", pd.concat(each[list(TAILS)] for each in rows))
    yield _finding(f"{len(scans)} {what}", gwasbf.meta(scans, correlated=True))


def shared_samples(trial: Trial) -> Iterator[Finding]:
    """Half of each scan's samples are in every scan."""
    halves = np.arange((MANY + 1) * SIZE // 2).reshape(MANY + 1, -1)
    members = [np.concatenate([halves[0], own]) for own in halves[1:]]
    cohort = _drawn(trial, halves.size, 100_000, (LEAST_MAF, 0.5))
    scans = _scans(trial, cohort, trial.rng.normal(size=halves.size), members)
    yield from _shared_findings("a normal trait", scans, 10)


def shared_cases(trial: Trial) -> Iterator[Finding]:
    mafs = np.exp(trial.rng.uniform(np.log(LEAST_MAF), np.log(0.5), 100_000))
    sizes = CASES // 2, (SIZE - CASES) // 2
    halves = np.array([_genotype_counts(trial, mafs, *sizes) for _ in range(MANY + 1)])
    scans = _scans_of_counts(trial, halves[0] + halves[1:], SIZE, CASES)
    yield from _shared_findings("1 case per 30 controls", scans, 3)
