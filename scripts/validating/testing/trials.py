"""Simulated field trials on real maize lines, through `run --environment`. Every row counts."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import gwasbf
from gwasbf.core.arrays import Floats
from validating.checks import Finding, Trial
from validating.estimation.cohorts import Cohort, bim_properties, public_data, standardized
from validating.rules import count_range

LEVELS, MOST_EXCESS = (0.05, 1e-3, 1e-4), (1.2, 1.5, 2)
LEAST_AT_5_PERCENT = 0.6  # of the expected count: a test that never rejects is not calibrated
EVERY, TRAITS, BLOCKS, LOST_PLOTS = 4, 12, 3, 0.1
FEW_LINES = 32


@dataclass(frozen=True)
class Design:
    """Variances are beside an average plot error of 1."""

    name: str
    large: int = 5  # environments with every line
    small: int = 3  # with the same few lines
    line: float = 0.5  # main effects that no SNP has
    line_gxe: float = 0.2
    polygenic: float = 0  # main effects of the odd chromosomes
    polygenic_gxe: float = 0  # of every chromosome
    gene: float = 0  # one SNP's main effect
    gene_gxe: float = 0
    skewed: bool = False
    traits: int = TRAITS


DESIGNS = (
    Design("No SNP acts"),
    Design("Polygenic G×E", polygenic_gxe=0.7),
    Design("A large gene and polygenic main effects", line=0.1, polygenic=1.5, gene=0.8),
    Design("Two environments, skewed errors", large=2, small=0, skewed=True),
    Design(
        "37 environments, polygenic main effects and G×E",
        29,
        8,
        polygenic=1,
        polygenic_gxe=0.5,
        traits=4,
    ),
)
POWER = Design("A gene with G×E", gene_gxe=0.15, traits=6)


class _Field:
    def __init__(self, trial: Trial) -> None:
        maize = Cohort(str(public_data("maize") / "maize"))
        self.trial, self.rng, calls = trial, trial.rng, maize.calls(slice(None, None, EVERY))
        self.bim = maize.bim[::EVERY].reset_index(drop=True)
        ids, sites = maize.fam[1], bim_properties(self.bim)
        self.cohort = Cohort.written(trial.folder / "lines", calls, fid=ids, iid=ids, **sites)
        self.snps, self.is_odd = standardized(calls), self.bim["chrom"].astype(int) % 2 == 1
        self.common = np.flatnonzero((np.abs(calls.mean(axis=1) - 1) < 0.5) & self.is_odd)

    def _polygenic(self, snps: Floats, count: int) -> Floats:
        return self.rng.standard_normal((count, len(snps))) @ snps / np.sqrt(len(snps))

    def _values(self, design: Design, gene: int) -> Floats:
        """Environments × lines. The SNPs' G×E averages 0 over the large environments."""
        rng, shape = self.rng, (design.large + design.small, self.snps.shape[1])
        main = design.line**0.5 * rng.standard_normal(shape[1]) + design.gene**0.5 * self.snps[gene]
        main += design.polygenic**0.5 * self._polygenic(self.snps[self.is_odd], 1)[0]
        gxe = design.polygenic_gxe**0.5 * self._polygenic(self.snps, shape[0])
        gxe += design.gene_gxe**0.5 * (-1) ** np.arange(shape[0])[:, None] * self.snps[gene]
        gxe -= gxe[: design.large].mean(axis=0)
        return main + gxe + design.line_gxe**0.5 * rng.standard_normal(shape)

    def _plots(self, design: Design, genes: dict[str, int]) -> pd.DataFrame:
        rng, count, ids = self.rng, design.large + design.small, self.cohort.fam[1].to_numpy()
        trial, block, line = (each.ravel() for each in np.indices((count, BLOCKS, len(ids))))
        table = pd.DataFrame({"line": ids[line], "trial": trial, "block": block})
        for name, gene in genes.items():
            variances = rng.permutation(np.geomspace(1, 9, count))
            errors = (
                rng.exponential(size=len(line)) - 1 if design.skewed else rng.normal(size=len(line))
            )
            errors *= np.sqrt(variances / variances.mean())[trial]
            fixed = (3 * rng.normal(size=(count, 1)) + rng.normal(size=(count, BLOCKS)))[
                trial, block
            ]
            table[name] = 20 + fixed + self._values(design, gene)[trial, line] + errors
        sown = (trial < design.large) | np.isin(line, rng.choice(len(ids), FEW_LINES, False))
        return table[sown & (rng.random(len(table)) > LOST_PLOTS)]

    def study(self, design: Design) -> tuple[Path, dict[str, str]]:
        """The folder, and each trait's gene."""
        genes = {f"y{number}": self.rng.choice(self.common) for number in range(design.traits)}
        pheno, out = self.trial.folder / "plots.csv", self.trial.folder / "study"
        self._plots(design, genes).to_csv(pheno, index=False)
        shutil.rmtree(out, ignore_errors=True)
        given = {"environment": "trial", "factors": "block", "threads": 1}
        gwasbf.run(bfile=self.cohort.bfile, pheno=pheno, out=out, **given)
        return out, {name: self.bim["snp"][gene] for name, gene in genes.items()}


def _ratios(p: pd.Series) -> list[float]:
    return [float((p < level).mean() / level) for level in LEVELS]


def _shown(p: pd.Series) -> str:
    return ", ".join(f"{ratio:.2f}" for ratio in _ratios(p))


def _calibration(what: str, p: pd.Series, beside: str = "") -> Finding:
    ratios = _ratios(p)
    passed = all(ratio <= most for ratio, most in zip(ratios, MOST_EXCESS, strict=True))
    return Finding(
        f"{what}, p < 0.05, 1e-3 and 1e-4",
        f"{_shown(p)} times the expected, in {len(p):,} rows{beside}",
        f"{LEAST_AT_5_PERCENT} to {MOST_EXCESS[0]}; at most {MOST_EXCESS[1]} and {MOST_EXCESS[2]}",
        passed and ratios[0] >= LEAST_AT_5_PERCENT and bool(p.notna().all()),
    )


def _by_trait(table: Callable[[str], pd.DataFrame], traits: Iterable[str], p: str) -> pd.Series:
    return pd.concat({name: table(name).set_index("snp")[p] for name in traits})


def _beside_heterogeneity(
    what: str, gxe: pd.Series, folder: Path, genes: dict[str, str]
) -> Iterator[Finding]:
    """With the test that `run` does not use."""

    def combined(name: str) -> pd.DataFrame:
        return gwasbf.meta(folder / f"scan-environments-{name}.tsv.gz", correlated=True, threads=1)

    plain, other = _by_trait(combined, genes, "p_het"), "`p_het` of the environments' own scans has"
    yield _calibration(what, gxe, f"; {other} {_shown(plain)}")
    hits, plain_hits = (int((p.loc[list(genes.items())] < 0.05).sum()) for p in (gxe, plain))
    most, measured = (
        count_range(len(genes), 0.05)[1],
        f"{hits} of {len(genes)}; {other} {plain_hits}",
    )
    yield Finding(f"{what} at the gene itself, p < 0.05", measured, f"at most {most}", hits <= most)


def _findings(field: _Field, design: Design, joint: list[pd.Series]) -> Iterator[Finding]:
    """It adds to `joint` the test across traits, where no SNP has a main effect."""
    folder, genes = field.study(design)
    main = pd.read_table(folder / "scan.tsv", usecols=["chrom", "p"])
    what = "main effect on the chromosomes without any" if design.polygenic else "main effect"
    yield _calibration(
        f"{design.name}: {what}", main["p"][(main["chrom"] % 2 == 0) | (not design.polygenic)]
    )
    gxe = _by_trait(lambda name: pd.read_table(folder / f"scan-gxe-{name}.tsv"), genes, "p")
    if not design.gene:
        yield _calibration(f"{design.name}: G×E", gxe)
    else:
        yield from _beside_heterogeneity(f"{design.name}: G×E", gxe, folder, genes)
    if not design.polygenic:
        joint.append(pd.read_table(folder / "scan-joint.tsv")["p"])


def through_run(trial: Trial) -> Iterator[Finding]:
    """Three blocks, a tenth of the plots lost, and error variances that differ ninefold."""
    field, joint = _Field(trial), list[pd.Series]()
    for design in DESIGNS:
        yield from _findings(field, design, joint)
    yield _calibration(f"The joint test of {TRAITS} traits without main effects", pd.concat(joint))
    folder, genes = field.study(POWER)
    tables = (pd.read_table(folder / f"gxe-{name}.tsv") for name in genes)
    hits = sum((table["found_by"] == "gxe").any() for table in tables)
    yield Finding(
        f"{POWER.name}: a locus by G×E alone",
        f"{hits} of {len(genes)}",
        "all but one",
        hits >= len(genes) - 1,
    )
