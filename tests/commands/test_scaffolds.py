"""Scaffolds are left out of the GRM by a change of low rank, and get the rows of a factor each."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from studies import assert_rows, dense_kinship, least_squares, mean_imputed, table
from support import random_calls, write_plink

import gwasbf
from gwasbf.commands import assoc
from gwasbf.grm import scaffolds
from gwasbf.models import null as null_model

pytestmark = pytest.mark.usefixtures("one_thread")

SAMPLES = Path(__file__).parents[1] / "samples"
N, KEPT = 160, slice(9, None)
# Two large chromosomes, 46 scaffolds of 1 to 20 SNPs, and one that is X-linked.
SIZES = {"1": 70} | {f"s{i}": (1, 3, 2, 6)[i % 4] for i in range(30)} | {"2": 50, "X": 4}
SIZES |= {f"s{i}": 2 for i in range(30, 45)} | {"s45": 20}
CHROM = np.repeat(list(SIZES), list(SIZES.values()))


@dataclass
class Assembly:
    calls: np.ndarray
    age: np.ndarray
    traits: dict
    options: dict

    def of(self, model, *names):
        return self.options | {"model": model, "pheno": table(**{n: self.traits[n] for n in names})}


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    rng = np.random.default_rng(4)
    calls = random_calls(rng, len(CHROM), N)
    calls = np.where(rng.random(calls.shape) < 0.6, calls[:, np.arange(N) // 4 * 4], calls)
    calls[CHROM == "s8"] = 0  # so the GRM lacks it
    calls[CHROM == "s7"] = rng.random((6, N)) < 0.03
    calls[CHROM == "X"] = 2 * (calls[CHROM == "X"] > 0)
    age = rng.normal(size=N)
    calls[CHROM == "s11"] = (age > 0.5) & (rng.random((6, N)) < 0.5)
    genetic = rng.normal(size=len(CHROM)) @ calls / 8
    genetic += calls[CHROM == "s5"][0] + 2 * calls[CHROM == "s7"][0]
    traits = {f"y{i}": genetic + age + (1 + i / 3) * rng.normal(size=N) for i in range(6)}
    traits["some"] = np.where(np.arange(N) < KEPT.start, np.nan, traits["y1"])
    traits["skewed"] = np.exp(traits["y0"] / 3)
    traits["unequal"] = genetic + np.where(age > 0.5, 5, 1) * rng.normal(size=N)
    traits["unequal"] += 4 * calls[CHROM == "s11"][0]
    traits["heritable"] = genetic
    traits["case"] = (traits["y0"] > np.quantile(traits["y0"], 0.65)) * 1.0
    traits["some_cases"] = np.where(np.isnan(traits["some"]), np.nan, traits["y1"] > genetic.mean())
    calls[rng.random(calls.shape) < 0.005] = np.nan
    prefix, sex = tmp_path_factory.mktemp("assembly") / "g", (np.arange(N) % 2 + 1).tolist()
    bfile = write_plink(prefix, calls, chrom=CHROM.tolist(), sex=sex)
    return Assembly(calls, age, traits, {"bfile": bfile, "covar": table(age=age), "threads": 1})


def assert_equals_a_factor_each(monkeypatch, command, options, rtol=1e-7):
    found = command(**options)
    monkeypatch.setattr(scaffolds, "FEWEST_SCAFFOLDS", 10**9)
    pd.testing.assert_frame_equal(found, command(**options), rtol=rtol, atol=1e-7)
    return found


def test_the_rows_equal_dense_gls(assembly):
    found = gwasbf.assoc(**assembly.of("lmm", "some"), no_saddlepoint=True)
    h2, y, age = found.h2[0], assembly.traits["some"][KEPT], assembly.age[KEPT]
    in_grm = ~np.isin(CHROM, ["X", "s8"])
    assert 0.2 < h2 < 0.99
    expected = []
    for chrom in dict.fromkeys(CHROM[in_grm]):
        kinship = dense_kinship(assembly.calls[in_grm & (chrom != CHROM)], KEPT)
        covariance = h2 * kinship + (1 - h2) * np.eye(len(y))
        snps = mean_imputed(assembly.calls[chrom == CHROM][:, KEPT])
        expected += [least_squares(x, age, y, covariance) for x in snps]
    assert_rows(found[in_grm], expected, rtol=1e-8)


@pytest.mark.parametrize(("model", "trait"), [("lmm", "y0"), ("glmm", "case")])
def test_no_scaffold_is_factorised(assembly, monkeypatch, model, trait):
    factors, cholesky = [], linalg.cholesky
    monkeypatch.setattr(linalg, "cholesky", lambda *a, **k: factors.append(1) or cholesky(*a, **k))
    gwasbf.assoc(**assembly.of(model, trait), chr="1")
    for_one = len(factors)
    gwasbf.assoc(**assembly.of(model, trait))
    assert 0 < len(factors) - 2 * for_one <= 4


def test_tails_are_corrected_and_noted_as_with_a_factor_each(assembly, monkeypatch):
    options = assembly.of("lmm", "skewed", "unequal", "some")
    found = assert_equals_a_factor_each(monkeypatch, gwasbf.assoc, options)
    notes = found.note[found.chrom.str.startswith("s")].dropna()
    for note in ("non_normal", "saddlepoint", "unequal_variance"):
        assert notes.str.contains(note).any()


@pytest.mark.parametrize(
    ("traits", "extra"),
    [
        ([f"y{i}" for i in range(6)], {}),
        (["heritable"], {"no_saddlepoint": True}),
        (["skewed"], {"coding": "genotypic"}),
        (["y0", "y1"], {"interaction": "age"}),
        (["y0"], {"condition": "rs75", "maf": 0.2, "max_p": 0.3}),
    ],
)
def test_so_are_other_scans(assembly, monkeypatch, traits, extra):
    assert_equals_a_factor_each(monkeypatch, gwasbf.assoc, assembly.of("lmm", *traits) | extra)


def test_so_is_the_logistic_mixed_model(assembly, monkeypatch):
    options = assembly.of("glmm", "case", "some_cases")
    found = assert_equals_a_factor_each(monkeypatch, gwasbf.assoc, options, rtol=1e-6)
    assert (found.h2 > 0.05).all()
    assert found.note[found.chrom.str.startswith("s")].str.contains("firth").sum() > 5


@pytest.mark.parametrize(("model", "trait"), [("lmm", "skewed"), ("glmm", "case")])
def test_so_are_sets(assembly, monkeypatch, model, trait):
    options = assembly.of(model, trait) | {"window": 10**6}
    assert_equals_a_factor_each(monkeypatch, gwasbf.settest, options, rtol=1e-6)


def test_so_are_an_unsorted_file_and_calls_in_several_parts(assembly, monkeypatch, tmp_path):
    order = np.random.default_rng(0).permutation(np.flatnonzero(CHROM != "X"))
    bfile = write_plink(tmp_path / "u", assembly.calls[order], chrom=CHROM[order].tolist())
    monkeypatch.setattr(scaffolds, "PART_BYTES", 3000)
    assert_equals_a_factor_each(
        monkeypatch, gwasbf.assoc, assembly.of("lmm", "some") | {"bfile": bfile}
    )


def test_permutations_are_those_of_each_scaffolds_own_stratum(assembly, monkeypatch):
    def maxima():
        found = gwasbf.assoc(**assembly.of("lmm", "y0"), permutations=20, chr="s3,s4,s5,s7,s8")
        return found.attrs["run"]["traits"]["y0"]["null_maxima"]

    pooled = maxima()
    monkeypatch.setattr(null_model, "LONGEST_POOLED", 0)
    np.testing.assert_allclose(pooled, maxima(), rtol=1e-7)


def test_a_saved_null_is_small_and_its_shards_give_the_same_bytes(assembly, tmp_path):
    options, null = assembly.of("mixed", "skewed", "some", "case"), tmp_path / "null"
    gwasbf.assoc(**options, save_null=null)
    with zipfile.ZipFile(null) as archive:
        assert sum(entry.file_size > 4 * 150**2 for entry in archive.infolist()) <= 13
    whole, parts = tmp_path / "whole.tsv", [tmp_path / f"{i}.tsv" for i in range(3)]
    gwasbf.assoc(**options | {"threads": 2}, null=null, out=whole)
    for number, part in enumerate(parts):
        gwasbf.assoc(**options, null=null, shard=f"{number + 1}/3", out=part)
    gwasbf.merge(parts, out=tmp_path / "merged.tsv")
    assert (tmp_path / "merged.tsv").read_bytes() == whole.read_bytes()
    found, fresh = gwasbf.assoc(**options, null=null), gwasbf.assoc(**options)
    pd.testing.assert_frame_equal(found, fresh, rtol=1e-7)
    with pytest.raises(gwasbf.GwasbfError, match="with --refit-h2"):
        gwasbf.assoc(**assembly.of("lmm", "some"), null=null, refit_h2=True)


def test_a_shard_with_the_releases_edges_keeps_them_and_joins_no_other(
    assembly, monkeypatch, tmp_path
):
    options, parts = assembly.of("lmm", "y0"), [tmp_path / "1.tsv", tmp_path / "2.tsv"]
    with monkeypatch.context() as patch:
        patch.setattr(scaffolds, "FEWEST_SCAFFOLDS", 10**9)
        gwasbf.assoc(**options, shard="1/2", out=parts[0])
        patch.setattr(assoc, "log_findings", mock.Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            gwasbf.assoc(**options, shard="2/2", out=parts[1])
    gwasbf.assoc(**options, shard="2/2", out=parts[1], resume=True)
    assert len(gwasbf.merge(parts)) == len(CHROM)
    gwasbf.assoc(**options, shard="2/2", out=parts[1])
    with pytest.raises(gwasbf.GwasbfError, match="missing shard"):
        gwasbf.merge(parts)


def test_the_stored_sample_of_format_3_still_opens(tmp_path):
    bim = pd.read_csv(SAMPLES / "tiny.bim", sep=r"\s+", header=None)
    bim[0] = ["1"] * 15 + [f"s{i}" for i in range(45)]
    bim.to_csv(tmp_path / "g.bim", sep="\t", header=False, index=False)
    for suffix in (".bed", ".fam"):
        (tmp_path / f"g{suffix}").write_bytes((SAMPLES / f"tiny{suffix}").read_bytes())
    y, cases = (pd.read_table(SAMPLES / f"{name}.pheno") for name in ("tiny", "tiny-cases"))
    options = {"bfile": tmp_path / "g", "pheno": y.merge(cases), "model": "mixed"}
    found = gwasbf.assoc(**options, null=SAMPLES / "tiny-v3.null")
    pd.testing.assert_frame_equal(found, gwasbf.assoc(**options), rtol=1e-6)
