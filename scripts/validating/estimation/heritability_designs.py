"""h² where the sampling misleads plain REML: a sample entered twice, and oversampled cases."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import gwasbf
from gwasbf.core.arrays import Floats
from validating.checks import Finding, Trial
from validating.estimation.cohorts import Cohort, bolt_people, gemma_mice, polygenic, standardized

LEAST_COVERAGE = 0.9
POPULATION, SNPS, CASES = 70_000, 1000, 500


def _on_two_chromosomes(path: Path, calls: Floats) -> Cohort:
    chromosomes = ["1" if 2 * snp < len(calls) else "2" for snp in range(len(calls))]
    return Cohort.written(path, calls, chromosome=chromosomes)


def _coverage(what: str, fits: pd.DataFrame, truth: float, scale: str = "") -> Finding:
    h2, low, high = (fits[name + scale] for name in ("h2", "ci_low", "ci_high"))
    share = float(((low <= truth) & (truth <= high)).mean())
    return Finding(
        f"{what}, h² = {truth}: coverage",
        f"{share:.1%} of {len(fits):,} (mean {h2.mean():.3f}, SD {h2.std():.3f}, "
        f"mean se {fits['se' + scale].mean():.3f})",
        f"at least {LEAST_COVERAGE:.0%}",
        share >= LEAST_COVERAGE,
    )


def _with_copies(
    trial: Trial, calls: Floats, copies: int, own_noise: bool, errors: float, count: int
) -> dict[str, Any]:
    """The first samples again, with a share of wrong calls, and traits of h² = 0.2."""
    traits, genetic = polygenic(trial.rng, standardized(calls), 0.2, count)
    again = traits[:, :copies]
    if own_noise:
        again = genetic[:, :copies] + trial.rng.normal(0, np.sqrt(0.8), again.shape)
    wrong = trial.rng.random((len(calls), copies)) < errors
    twice = np.hstack([calls, np.where(wrong, (calls[:, :copies] + 1) % 3, calls[:, :copies])])
    cohort = _on_two_chromosomes(trial.folder / f"twice{trial.seed()}", twice)
    return {"bfile": cohort.bfile, "pheno": cohort.traits(np.hstack([traits, again])), "threads": 1}


def check_copies(trial: Trial) -> Iterator[Finding]:
    mice = gemma_mice(trial).calls()[::3, ::8]
    people = bolt_people(trial).calls()[::2]
    for name, calls in (("243 mice", mice), ("379 people", people)):
        for design, copies, own_noise, errors in (
            ("one entered twice", 1, False, 0),
            ("ten entered twice, with 1% of calls wrong", 10, False, 0.01),
            ("60 with a clone of their own value", 60, True, 0),
        ):
            study = _with_copies(trial, calls, copies, own_noise, errors, 200)
            yield _coverage(f"{name}, {design}", gwasbf.heritability(**study), 0.2)
    study = _with_copies(trial, people, 1, False, 0, 100)
    for how, more in (("iterative", {"solver": "iterative"}), ("joint", {"by": "chromosome"})):
        fits = gwasbf.heritability(**study, **more)
        yield _coverage(f"379 people, one entered twice, {how}", fits[fits.component == "all"], 0.2)


def _case_control_fits(
    trial: Trial, calls: Floats, h2: float, prevalence: float, effect: float, count: int
) -> pd.DataFrame:
    """Each study draws its own effects, and then its cases and controls from the population."""
    effects = trial.rng.normal(0, np.sqrt(h2 / SNPS), (count, SNPS)) / calls[:, :5000].std(axis=1)
    parts = np.array_split(calls, 20, axis=1)
    genetic = np.hstack([effects.astype(np.float32) @ part.astype(np.float32) for part in parts])
    fits = []
    for values in genetic:
        age, noise = trial.rng.normal(size=(2, POPULATION))
        liability = values - values.mean() + effect * age + np.sqrt(1 - h2) * noise
        ill = liability > stats.norm.isf(prevalence) * np.hypot(1, effect)
        drawn = np.concatenate(
            [trial.rng.permutation(np.flatnonzero(s))[:CASES] for s in (ill, ~ill)]
        )
        cohort = _on_two_chromosomes(trial.folder / "drawn", calls[:, drawn])
        tables = {"pheno": cohort.table({"ill": 1 * ill[drawn]})}
        tables |= {"covar": cohort.table({"age": age[drawn]})} if effect else {}
        fits.append(
            gwasbf.heritability(bfile=cohort.bfile, **tables, prevalence=prevalence, threads=1)
        )
    return pd.concat(fits)


def check_ascertainment(trial: Trial) -> Iterator[Finding]:
    frequencies = trial.rng.uniform(0.05, 0.5, SNPS)
    calls = np.stack([trial.rng.binomial(2, f, POPULATION).astype(np.int8) for f in frequencies])
    for h2, prevalence, effect in ((0.5, 0.01, 0), (0.5, 0.01, 0.5), (0.2, 0.1, 0), (0, 0.01, 0.5)):
        fits = _case_control_fits(trial, calls, h2, prevalence, effect, 150)
        what = f"{CASES} cases and {CASES} controls, prevalence {prevalence:.0%}"
        yield _coverage(what + (", with a covariate" if effect else ""), fits, h2, "_liability")


def check_ascertained_relatives(trial: Trial) -> Iterator[Finding]:
    """The tenth of the mice with the highest liability, and as many of the rest."""
    mice = _on_two_chromosomes(trial.folder / "some", gemma_mice(trial).calls()[::4])
    snps, components = standardized(mice.calls()), gwasbf.pca(bfile=mice.bfile, threads=1)
    for h2, covar in ((0.2, None), (0.5, None), (0.5, components)):
        fits = []
        for liability in polygenic(trial.rng, snps, h2, 200)[0]:
            ill = liability > stats.norm.isf(0.1)
            drawn = ill | (trial.rng.random(len(ill)) < 1 / 9)
            tables = {"pheno": mice.table({"ill": 1 * ill})[drawn], "covar": covar}
            fits.append(gwasbf.heritability(bfile=mice.bfile, **tables, prevalence=0.1, threads=1))
        what = "About 390 mice, prevalence 10%" + ("" if covar is None else ", with 10 PCs")
        yield _coverage(what, pd.concat(fits), h2, "_liability")
