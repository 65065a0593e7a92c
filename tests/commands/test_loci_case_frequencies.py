"""The frequencies in cases and in controls, against counts of the simulated calls."""

import numpy as np
import pytest
from studies import table
from support import random_calls, write_plink

import gwasbf

N = 300
EVERY_SNP = {"clump_p1": 1, "clump_kb": 0.5}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Some samples lack the trait, a covariate or a sex, and the last ten SNPs are on X."""
    rng, sex = np.random.default_rng(2), np.arange(N) % 3
    calls = random_calls(rng, 60, N)
    calls[50:, sex == 1] = 2 * (calls[50:, sex == 1] > 1)
    ill, age = 1.0 + (calls[0] + calls[30] + rng.normal(size=N) > 2.5), rng.normal(size=N)
    calls[rng.random(calls.shape) < 0.05], ill[:20], age[-20:] = np.nan, np.nan, np.nan
    chrom = ["1"] * 25 + ["2"] * 25 + ["X"] * 10
    bfile = write_plink(tmp_path_factory.mktemp("cases") / "g", calls, chrom=chrom, sex=sex)
    pheno = table(ill=ill, y=rng.normal(size=N))
    calls[50:, sex == 0] = calls[:, -20:] = np.nan
    counted = [np.nanmean(calls[:, ill == value], axis=1) / 2 for value in (2, 1)]
    return {"bfile": bfile, "pheno": pheno, "covar": table(age=age)}, np.column_stack(counted)


def assert_counted(found, counted):
    ill, names = found[found.trait == "ill"], ["eaf_cases", "eaf_controls"]
    assert list(found.columns[-2:]) == names and len(ill) > 1
    np.testing.assert_allclose(ill[names], counted[ill.snp.str[2:].astype(int)], rtol=1e-12)
    assert found[found.trait == "y"][names].isna().all(axis=None)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("auto", {"case_frequencies": True} | EVERY_SNP),
        ("mixed", {"case_frequencies": True} | EVERY_SNP),
        ("auto", {"joint": True}),
        ("lmm", {"whole_kinship": True}),
    ],
)
def test_they_are_counted_in_the_samples_of_the_scan(study, model, given):
    options, counted = study
    assert_counted(gwasbf.loci(gwasbf.assoc(**options, model=model), **options, **given), counted)


def test_they_are_of_the_scans_effect_allele(study):
    options, counted = study
    scan = gwasbf.assoc(**options)
    scan = scan.assign(effect_allele="G", other_allele="A", eaf=1 - scan.eaf, beta=-scan.beta)
    assert_counted(gwasbf.loci(scan, **options, case_frequencies=True), 1 - counted)


def test_other_samples_than_the_scans_give_no_number(study):
    options = study[0]
    scan, fewer = gwasbf.assoc(**options), options | {"pheno": options["pheno"][:200]}
    with pytest.warns(gwasbf.GwasbfWarning, match="no frequencies in cases and controls"):
        found = gwasbf.loci(scan, **fewer, case_frequencies=True)
    assert len(found) and found.eaf_cases.isna().all()
    with pytest.raises(gwasbf.GwasbfError, match="needs a trait with two values"):
        gwasbf.loci(scan, **options, pheno_name="y", case_frequencies=True)
