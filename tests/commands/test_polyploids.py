"""Polyploids, against dense fits to their copies of each allele."""

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from genotype_support import convert_vcf, matrix, open_one, write_vcf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support import sample_ids

import gwasbf
from gwasbf import GwasbfError

N, M, NAN = 200, 60, np.nan
IDS = sample_ids(N)
pytestmark = pytest.mark.filterwarnings("ignore::gwasbf.GwasbfWarning")


class Crop:
    """SNPs 0 and 5 are causal. `copies` is SNPs × samples."""

    def __init__(self, ploidy, missing=0.0):
        rng, self.ploidy = np.random.default_rng(ploidy), ploidy
        frequencies = rng.uniform(0.02, 0.9, (M, 1))
        frequencies[[0, 5]] = 0.4
        self.copies = rng.binomial(ploidy, frequencies, (M, N)).astype(float)
        y = 0.8 * self.copies[0] - 0.6 * self.copies[5] + rng.normal(size=N)
        self.y = pd.Series(y, IDS, name="y")
        self.copies[rng.random((M, N)) < missing] = NAN
        places = {"chrom": np.arange(M) // 20 + 1, "pos": 1000 * np.arange(1, M + 1)}
        self.map = pd.DataFrame({"snp": [f"rs{j}" for j in range(M)]} | places)
        frame = pd.DataFrame(self.copies, self.map.snp, IDS)
        self.files = {"matrix": frame, "map": self.map, "ploidy": ploidy}

    def spelled(self, marks, between):
        """`marks` are those of the counted allele, the other one and a missing one."""
        k, (alt, ref, gap) = self.ploidy, marks
        words = [between.join(alt * c + ref * (k - c)) for c in range(k + 1)]
        codes = np.nan_to_num(self.copies, nan=k + 1).astype(int)
        return np.array([*words, between.join(gap * k)])[codes]

    def as_files(self, form, folder):
        path, sites = folder / "a", list(self.map.itertuples(index=False))
        if form == "letters":
            return {
                "matrix": pd.DataFrame(self.spelled("BAN", ""), self.map.snp, IDS),
                "map": self.map,
            }
        if form == "vcf":
            rows = zip(sites, self.spelled("10.", "/"), strict=True)
            records = (f"{s.chrom} {s.pos} {s.snp} A G GT {' '.join(row)}" for s, row in rows)
            return {"vcf": write_vcf(path, *records, ids=" ".join(IDS))}
        if form == "bgen":
            with BgenWriter(path, N, IDS) as writer:
                for s, row in zip(sites, self.copies[:, :, None], strict=True):
                    table = (row == np.arange(self.ploidy + 1)) + 0 * row
                    writer.add_variant(
                        "v", s.snp, str(s.chrom), s.pos, ["A", "G"], table, self.ploidy
                    )
            return {"bgen": path}
        return self.files


def regression(x, y):
    """Of the first column, over the complete rows: beta, se and p."""
    design = np.column_stack([x, np.ones(len(y))])
    known = ~np.isnan(design).any(axis=1)
    design, y = design[known], np.asarray(y)[known]
    beta, (rss,), rank, _ = np.linalg.lstsq(design, y)
    se = np.sqrt(rss / (len(y) - rank) * np.linalg.inv(design.T @ design)[0, 0])
    return beta[0], se, 2 * stats.t.sf(abs(beta[0] / se), len(y) - rank)


@pytest.mark.parametrize("ploidy", [3, 4, 6])
@pytest.mark.parametrize("form", ["vcf", "bgen", "numbers", "letters"])
def test_a_scan_gives_the_dense_fit(tmp_path, form, ploidy):
    crop = Crop(ploidy, missing=0.03)
    scan = gwasbf.assoc(**crop.as_files(form, tmp_path), pheno=crop.y, no_saddlepoint=True)
    expected = [regression(x, crop.y) for x in crop.copies]
    assert_allclose(scan[["beta", "se", "p"]], expected, rtol=2e-5, atol=1e-7)
    total, alleles = np.nansum(crop.copies, 1), ploidy * np.isfinite(crop.copies).sum(1)
    assert_allclose(scan.eaf, total / alleles, rtol=1e-6)
    assert_array_equal(scan.mac, np.minimum(total, alleles - total))
    variance = ploidy * total / alleles * (1 - total / alleles)
    assert_allclose(scan["info"], np.nanvar(crop.copies, 1) / variance, rtol=1e-5)


def test_filters_count_every_copy():
    crop = Crop(6)
    mac = np.minimum(crop.copies.sum(1), 6 * N - crop.copies.sum(1))
    least = np.sort(mac)[20]
    for given in ({"mac": least}, {"maf": least / (6 * N)}):
        assert list(gwasbf.assoc(**crop.files, pheno=crop.y, **given).snp) == list(
            crop.map.snp[mac >= least]
        )


@pytest.mark.parametrize("model", ["linear", "logistic", "lmm", "glmm"])
def test_priors_and_effects_are_those_of_a_diploid_with_the_same_copies(model):
    crop = Crop(4)
    trait = (crop.y > crop.y.median()) * 1 if model in ("logistic", "glmm") else crop.y
    study = {"matrix": crop.files["matrix"].clip(upper=2), "map": crop.map, "pheno": trait}
    study |= {"model": model, "matrix_coding": "0/1/2"}
    two, four = (gwasbf.assoc(**study, ploidy=ploidy) for ploidy in (2, 4))
    names = [name for name in ("beta", "se", "p", "log10_bf", "sxx") if name in two]
    assert_allclose(four[names], two[names], rtol=1e-4, atol=1e-6)
    fine = [gwasbf.finemap(**study, ploidy=k, region="1:1-20000", prior_sd=0.3) for k in (2, 4)]
    assert_allclose(*(each[["pip", "beta_shrunk"]] for each in fine), rtol=1e-3, atol=1e-6)


def test_log_odds_are_per_copy():
    crop = Crop(4)
    cases = (crop.y > crop.y.median()) * 1
    design = np.column_stack([crop.copies[0], np.ones(N)])
    fitted = optimize.fsolve(lambda b: (cases - special.expit(design @ b)) @ design, [0, 0])
    assert gwasbf.assoc(**crop.files, pheno=cases).beta[0] == pytest.approx(fitted[0], rel=1e-5)


@pytest.mark.parametrize(("coding", "least"), [("dominant", 1), ("recessive", 4)])
def test_one_copy_is_dominant_and_all_are_recessive(coding, least):
    crop = Crop(4, missing=0.03)
    scan = gwasbf.assoc(**crop.files, pheno=crop.y, coding=coding, no_saddlepoint=True)
    coded = (crop.copies >= least) + 0 * crop.copies
    varies = np.nanvar(coded, axis=1) > 0
    assert varies.sum() > 30
    expected = [regression(x, crop.y) for x in coded[varies]]
    assert_allclose(scan[["beta", "se", "p"]][varies], expected, rtol=1e-6)
    assert_allclose(scan.eaf, np.nanmean(crop.copies, 1) / 4)


def test_the_kinship_has_the_ploidys_variance():
    crop = Crop(4)
    p = crop.copies.mean(1, keepdims=True) / 4
    for how, sd in (("hwe", np.sqrt(4 * p * (1 - p))), ("unit", crop.copies.std(1)[:, None])):
        x = (crop.copies - 4 * p) / sd
        assert_allclose(gwasbf.kinship(**crop.files, standardize=how), x.T @ x / M, atol=1e-5)


def test_later_steps_give_effects_per_copy():
    crop = Crop(4)
    scan, x = gwasbf.assoc(**crop.files, pheno=crop.y), crop.copies
    loci = gwasbf.loci(scan, **crop.files, pheno=crop.y, joint=True)
    expected = [regression(x[pair].T, crop.y)[:2] for pair in ([0, 5], [5, 0])]
    assert_allclose(loci[["beta_joint", "se_joint"]], expected, rtol=1e-5)
    assert_allclose(gwasbf.posterior(scan).log10_bf, scan.log10_bf, atol=1e-6)
    window = crop.files | {"region": "1:1-20000", "prior_sd": 0.3}
    own, summarised = (
        gwasbf.finemap(**window, **s) for s in ({"pheno": crop.y}, {"sumstats": scan})
    )
    assert_allclose(summarised.beta_shrunk, own.beta_shrunk, atol=2e-3)
    assert own.beta_shrunk[0] == pytest.approx(expected[0][0], rel=0.1)


def test_a_burden_counts_copies(tmp_path):
    crop = Crop(4)
    (sets := tmp_path / "sets.bed").write_text("1\t0\t1000\tfirst\n")
    row = gwasbf.settest(**crop.files, pheno=crop.y, sets=sets, test="burden").iloc[0]
    assert (row.beta, row.se) == pytest.approx(regression(crop.copies[0], crop.y)[:2], rel=1e-6)
    assert row.n_carriers == np.count_nonzero(crop.copies[0])


def test_what_holds_only_for_diploids_is_refused(tmp_path):
    crop = Crop(4)
    study, cases = crop.files | {"pheno": crop.y}, (crop.y > 0) * 1
    refused = {
        "--hwe does not apply": {"hwe": 1e-6},
        "fits three genotypes": {"coding": "genotypic"},
        "--inheritance X=autosomal": {"map": crop.map.assign(chrom="X")},
        "copies would run from 0 to 4": {"matrix": crop.files["matrix"].clip(upper=2)},
    }
    for message, options in refused.items():
        with pytest.raises(GwasbfError, match=message):
            gwasbf.assoc(**study | options)
    with pytest.raises(GwasbfError, match="dominance kernel is a diploid's"):
        gwasbf.heritability(**study, kernel="additive,dominance")
    logistic, linear = (
        gwasbf.assoc(**study | {"pheno": cases}, model=m) for m in ("logistic", "linear")
    )
    with pytest.raises(GwasbfError, match="ploidy of 4, and the pooling"):
        gwasbf.meta([logistic, logistic.copy()])
    with pytest.raises(GwasbfError, match="ploidy of 4, and the conversion"):
        gwasbf.export(linear, format="ssf", out=tmp_path / "a.tsv")
    pooled = gwasbf.meta([gwasbf.assoc(**study | {"pheno": crop.y.iloc[i::2]}) for i in (0, 1)])
    with pytest.raises(GwasbfError, match="ploidy of 4"):
        gwasbf.export(pooled, format="cojo", out=tmp_path / "a.ma")


@pytest.mark.parametrize(
    ("record", "copies"),
    [
        ("2 9 v G A GT 0|1|1|1 ./. 0/1/./.", [[3, NAN, NAN]]),
        ("2 9 v G A,C GT 0/1/2/2 . 1/1/1/1", [[1, NAN, 4], [2, NAN, 0]]),
        ("2 9 v G A GT:DS 0/1/1/1:2.5 ./././.:4 0/0/0/1:.", [[2.5, 4, 1]]),
        ("2 9 v G A GP 0,0,0,0.5,0.5 . 1,0,0,0,0", [[3.5, NAN, 0]]),
        ("2 9 v G A HDS 1,1,0.5,0 . 0,0,0,0", [[2.5, NAN, 0]]),
        ("MT 9 v G A GT 1 0 .", [[4, 0, NAN]]),
    ],
)
def test_fields_of_a_tetraploid_vcf(tmp_path, record, copies):
    path = write_vcf(tmp_path / "a.vcf", record, "3 5 u G A GT 0/0/0/1 0/0/0/0 1/1/1/1")
    assert_allclose(2 * matrix(open_one(vcf=path)), [*copies, [1, 0, 4]])


def test_an_indexed_bcf(tmp_path):
    crop = Crop(4, missing=0.03)
    path = crop.as_files("vcf", tmp_path)["vcf"]
    contigs = "".join(f"##contig=<ID={chrom}>\n" for chrom in "123")
    path.write_text(path.read_text().replace("#CHROM", contigs + "#CHROM"))
    source = open_one(["2:1-99999"], vcf=convert_vcf(path, tmp_path / "a.bcf"))
    assert_array_equal(2 * matrix(source), crop.copies[20:40])


@pytest.mark.parametrize(
    ("calls", "ploidy", "message"),
    [
        ("GT 0/1 0/0/0/1 0/0/0/0", None, "sample 'a' has a ploidy below the file's 4"),
        ("GT 1 0 0", 4, "sample 'a' has a ploidy below the file's 4"),
        ("GT 0/1 0/0 0/0", 4, "has calls of 2 alleles, and --ploidy is 4"),
        ("DS 0 3 1", None, "sample 'b' has a dosage outside 0 to 2.*--ploidy"),
        ("DS 0 5 1", 4, "sample 'b' has a dosage outside 0 to 4"),
    ],
)
def test_a_vcf_has_one_ploidy(tmp_path, calls, ploidy, message):
    with pytest.raises(GwasbfError, match=message):
        matrix(open_one(vcf=write_vcf(tmp_path / "a.vcf", f"1 5 u G A {calls}"), ploidy=ploidy))


def test_files_of_two_ploidies_are_refused(tmp_path):
    calls = {"two": "0/1 0/0 1/1", "four": "0/1/1/1 0/0/0/0 1/1/1/1"}
    paths = [write_vcf(tmp_path / name, f"1 5 u G A GT {each}") for name, each in calls.items()]
    with pytest.raises(GwasbfError, match=r"two has a ploidy of 2, and .*four of 4"):
        gwasbf.kinship(vcf=paths)
