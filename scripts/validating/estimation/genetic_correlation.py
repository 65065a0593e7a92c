"""Bivariate REML on real genotypes: its intervals, its test, its Bayes factor and its solvers.

Every row counts. One without an interval is a miss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import gwasbf
from gwasbf.core.arrays import Floats
from validating.checks import Finding, Trial
from validating.estimation.cohorts import (
    Cohort,
    bolt_people,
    gemma_mice,
    polygenic,
    public_data,
    standardized,
)
from validating.rules import Z, count_range

SAME, OVERLAPPING, SEPARATE = "the same samples", "overlapping samples", "separate samples"
SHARES = {SAME: 1.0, OVERLAPPING: 0.75, SEPARATE: 0.5}  # of the samples that have each trait


@dataclass(frozen=True)
class Panel:
    name: str
    cohort: Cohort
    snps: Floats
    ids: pd.DataFrame

    @classmethod
    def of(cls, trial: Trial, name: str, calls: Floats) -> "Panel":
        prefix = trial.folder / f"panel{trial.seed()}"
        cohort = Cohort.written(prefix, calls, chromosome=["1"] * len(calls))
        return cls(f"{calls.shape[1]:,} {name}", cohort, standardized(calls), cohort.table({}))

    def draw(
        self, trial: Trial, h2: tuple[float, float], rg: float, re: float, samples: str
    ) -> pd.DataFrame:
        """Two traits, from effects at all the SNPs."""
        effects, noise = (
            trial.rng.multivariate_normal([0, 0], [[1, r], [r, 1]], size).T
            for r, size in zip((rg, re), self.snps.shape, strict=True)
        )
        shares = np.array(h2)[:, None]
        traits = (
            np.sqrt(shares / len(self.snps)) * (effects @ self.snps) + np.sqrt(1 - shares) * noise
        )
        order = trial.rng.permutation(len(self.ids)) / len(self.ids)
        traits[0, order >= SHARES[samples]] = traits[1, order < 1 - SHARES[samples]] = np.nan
        return self.ids.assign(a=traits[0], b=traits[1])

    def fit(self, pheno: pd.DataFrame, **more: Any) -> pd.DataFrame:
        return gwasbf.correlation(bfile=self.cohort.bfile, pheno=pheno, threads=1, **more)


def _maize(trial: Trial) -> Panel:
    calls = Cohort(str(public_data("maize") / "maize")).calls(slice(None, None, 30))
    return Panel.of(trial, "maize lines", calls)


def _mice(trial: Trial) -> Panel:
    return Panel.of(trial, "mice", gemma_mice(trial).calls(slice(None, None, 12))[:, :400])


def _people(trial: Trial) -> Panel:
    return Panel.of(trial, "people", bolt_people(trial).calls(slice(None, None, 40)))


def _coverage(what: str, rows: pd.DataFrame) -> Finding:
    covered = int(((rows.ci_low <= rows.truth) & (rows.truth <= rows.ci_high)).sum())
    least = count_range(len(rows), 0.95)[0]
    width, without = (rows.ci_high - rows.ci_low).median(), rows.rg.isna().mean()
    return Finding(
        f"{what}: coverage",
        f"{covered / len(rows):.1%} of {len(rows):,} (median width {width:.2f}, "
        f"no `rg` in {without:.0%})",
        f"at least {least / len(rows):.1%}",
        covered >= least,
    )


def check_intervals(trial: Trial) -> Iterator[Finding]:
    maize, mice, people, found = _maize(trial), _mice(trial), _people(trial), []
    for panel, h2, rg, re, samples in (
        (maize, (0.6, 0.6), 0.5, -0.3, SAME),
        (maize, (0.6, 0.6), 0.95, 0.0, SAME),
        (maize, (0.6, 0.6), -1.0, 0.3, SAME),
        (maize, (0.9, 0.9), 0.8, 0.5, SAME),
        (maize, (0.1, 0.5), 0.5, 0.5, SAME),
        (maize, (0.7, 0.7), -0.9, 0.6, OVERLAPPING),
        (maize, (0.8, 0.8), 0.9, 0.0, SEPARATE),
        (mice, (0.4, 0.4), 0.99, 0.8, SAME),
        (mice, (0.1, 0.1), -0.5, 0.5, SAME),
        (mice, (0.5, 0.3), 0.3, 0.7, OVERLAPPING),
        (mice, (0.6, 0.6), -0.5, 0.0, SEPARATE),
        (people, (0.5, 0.5), 0.7, 0.0, SAME),
    ):
        fits = (panel.fit(panel.draw(trial, h2, rg, re, samples)) for _ in range(200))
        found.append(pd.concat(fits).assign(truth=rg))
        what = f"{panel.name}, {samples}, h² {h2[0]} and {h2[1]}, rg {rg:g}, re {re:g}"
        yield _coverage(what, found[-1])
    yield _coverage("All of these", pd.concat(found))


def _null_rows(trial: Trial, panel: Panel, h2: float, missing: float, count: int) -> pd.DataFrame:
    """Traits whose noise, and only that, is correlated."""
    traits, genetic = polygenic(trial.rng, panel.snps, h2, count)
    common = trial.rng.normal(0, np.sqrt(1 - h2), traits.shape[1])
    traits = genetic + np.sqrt(0.7) * (traits - genetic) + np.sqrt(0.3) * common
    traits[trial.rng.random(traits.shape) < missing] = np.nan
    return panel.fit(panel.cohort.traits(traits))


def check_tests(trial: Trial) -> Iterator[Finding]:
    maize = _maize(trial)
    for h2, missing in ((0.0, 0.0), (0.2, 0.0), (0.6, 0.02), (0.9, 0.0)):
        rows = pd.concat(_null_rows(trial, maize, h2, missing, 6) for _ in range(60))
        levels = (0.05, 0.01)
        hits = [int((~(rows.p >= level)).sum()) for level in levels]
        most = [count_range(len(rows), level)[1] for level in levels]
        yield Finding(
            f"{maize.name}, h² {h2:g}, rg 0, re 0.3, {missing:.0%} missing: p under 0.05 and 0.01",
            f"{hits[0] / len(rows):.1%} and {hits[1] / len(rows):.1%} of {len(rows):,}",
            f"at most {most[0] / len(rows):.1%} and {most[1] / len(rows):.1%}",
            bool(np.less_equal(hits, most).all()),
        )
    truth = trial.rng.uniform(-1, 1, 600) * (trial.rng.random(600) < 0.5)
    draws = (
        maize.draw(trial, tuple(trial.rng.uniform(0.1, 0.9, 2)), rg, 0.3, SAME) for rg in truth
    )
    chance = 1 / (1 + 10 ** -pd.concat(map(maize.fit, draws)).log10_bf.to_numpy())
    for low, high in ((0, 0.3), (0.3, 0.5), (0.5, 0.8), (0.8, 1)):
        among = (low < chance) & (chance <= high)
        real, error = (truth[among] != 0).mean(), np.sqrt(chance[among] @ (1 - chance[among]))
        yield Finding(
            f"With half of rg at 0, pairs given a chance of {low} to {high} of another rg",
            f"{real:.2f} of {among.sum()} have one",
            f"{chance[among].mean():.2f} ± {Z * error / among.sum():.2f}",
            abs(real - chance[among].mean()) <= Z * error / among.sum(),
        )


def check_iterative(trial: Trial) -> Iterator[Finding]:
    """In a cohort far smaller than those that get this solver, so its errors are at their worst."""
    panel = Panel.of(trial, "mice", gemma_mice(trial).calls(slice(None, None, 24))[:, :800])
    for samples in SHARES:
        truth = np.resize([-0.9, 0, 0.5], 18)
        draws = [panel.draw(trial, (0.4, 0.4), rg, 0.3, samples) for rg in truth]
        exact = pd.concat(map(panel.fit, draws), ignore_index=True)
        fits = (panel.fit(each, solver="iterative", seed=trial.seed()) for each in draws)
        rows = pd.concat(fits, ignore_index=True)
        rg, low, high, stated = (
            np.sqrt(((difference / exact.se) ** 2).mean())
            for difference in (
                *(rows[c] - exact[c] for c in ("rg", "ci_low", "ci_high")),
                rows.mc_se,
            )
        )
        yield Finding(
            f"{panel.name}, {samples}: the iterative solver's distance from the exact, in se (RMS)",
            f"rg {rg:.2f} (`mc_se` {stated:.2f}), the interval's ends {low:.2f} and {high:.2f}",
            "rg at most 0.25, and the ends at most 0.5",
            bool(rg <= 0.25 and max(low, high) <= 0.5 and rows.p.notna().all()),
        )
