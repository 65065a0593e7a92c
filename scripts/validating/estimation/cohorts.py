"""Genotypes to estimate from, real and simulated, and traits whose truth is known."""

import gzip
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed

import gwasbf
from gwasbf.core.arrays import Floats, Ints
from validating.checks import Trial, Unavailable

GEMMA_EXAMPLES = Path("/usr/share/doc/gemma/example")
BOLT_EXAMPLES = Path("/usr/share/doc/bolt-lmm/examples/examples.tar.xz")
_BIM_PROPERTIES = {"chromosome": "chrom", "sid": "snp", "bp_position": "pos"}
_BIM_PROPERTIES |= {"allele_1": "effect_allele", "allele_2": "other_allele"}


@dataclass(frozen=True)
class Cohort:
    bfile: str

    @classmethod
    def written(cls, prefix: Path, calls: Floats | Ints, **properties: Any) -> Self:
        """From SNPs × samples. The properties are bed-reader's columns of the .bim and .fam."""
        lists = {name: list(values) for name, values in properties.items()}
        to_bed(f"{prefix}.bed", np.ascontiguousarray(calls).T, lists, num_threads=1)
        return cls(str(prefix))

    @property
    def fam(self) -> pd.DataFrame:
        return pd.read_csv(f"{self.bfile}.fam", sep=r"\s+", header=None, dtype={0: str, 1: str})

    @property
    def bim(self) -> pd.DataFrame:
        names = ["chrom", "snp", "cm", "pos", "effect_allele", "other_allele"]
        return pd.read_csv(f"{self.bfile}.bim", sep=r"\s+", names=names, dtype={"chrom": str})

    def calls(self, snps: np.ndarray | slice = slice(None)) -> Floats:
        """SNPs × samples, NaN where missing."""
        sizes = {"iid_count": len(self.fam), "sid_count": len(self.bim)}
        return open_bed(f"{self.bfile}.bed", **sizes, num_threads=1).read(np.s_[:, snps], float).T

    def table(self, columns: dict[str, Any]) -> pd.DataFrame:
        fam = self.fam
        return pd.DataFrame({"FID": fam[0], "IID": fam[1], **columns})

    def traits(self, values: Floats) -> pd.DataFrame:
        """Each row of `values` as a column: t0, t1, …"""
        return self.table({f"t{number}": each for number, each in enumerate(values)})


def bim_properties(bim: pd.DataFrame) -> dict[str, pd.Series]:
    return {name: bim[column] for name, column in _BIM_PROPERTIES.items()}


def simulated(trial: Trial, name: str, **design: Any) -> Cohort:
    files = gwasbf.simulate(out=trial.folder / name, seed=trial.seed(), threads=1, **design)
    return Cohort(files.bfile)


def gemma_mice(trial: Trial) -> Cohort:
    """Heterogeneous stock mice. The .fam has a measurement in column 5, and a 0/1 trait in 8."""
    for extension in ("bed", "bim", "fam"):
        packed = GEMMA_EXAMPLES / f"mouse_hs1940.{extension}.gz"
        if not packed.exists():
            raise Unavailable("the mice of Debian's gemma-doc are not installed")
        (trial.folder / f"mice.{extension}").write_bytes(gzip.decompress(packed.read_bytes()))
    return Cohort(str(trial.folder / "mice"))


def bolt_people(trial: Trial) -> Cohort:
    """379 Europeans of the 1000 Genomes Project, at 54,051 SNPs on chromosomes 17 to 22."""
    if not BOLT_EXAMPLES.exists():
        raise Unavailable("the people of Debian's bolt-lmm-example are not installed")
    with tarfile.open(BOLT_EXAMPLES) as archive:
        for extension in ("bed", "bim", "fam"):
            member = archive.extractfile(f"EUR_subset.{extension}")
            assert member is not None
            (trial.folder / f"people.{extension}").write_bytes(member.read())
    return Cohort(str(trial.folder / "people"))


def public_data(name: str) -> Path:
    root = os.environ.get("GWASBF_TEST_DATA")
    if not root or not (folder := Path(root, name)).is_dir():
        raise Unavailable(f"GWASBF_TEST_DATA does not name a folder that holds {name}")
    return folder.resolve()


def standardized(calls: Floats) -> Floats:
    """The SNPs that vary, with mean 0 and variance 1. A missing call takes the mean."""
    centred = np.nan_to_num(calls - np.nanmean(calls, axis=1, keepdims=True))
    spread = centred.std(axis=1, keepdims=True)
    varies = spread[:, 0] > 0
    return centred[varies] / spread[varies]


def polygenic(
    rng: np.random.Generator, snps: Floats, h2: float, count: int, causal: int | None = None
) -> tuple[Floats, Floats]:
    """Traits × samples, and their genetic values, from all the standardized SNPs or a few.

    `gwasbf simulate` makes each trait's variances exact, which would flatter an interval.
    """
    causal = causal or len(snps)
    chosen = rng.permuted(np.tile(np.arange(len(snps)) < causal, (count, 1)), axis=1)
    genetic = (chosen * rng.normal(0, np.sqrt(h2 / causal), chosen.shape)) @ snps
    return genetic + rng.normal(0, np.sqrt(1 - h2), genetic.shape), genetic
