"""--weights against dense REML and generalised least squares."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from studies import assert_rows, dense_kinship, least_squares, mean_imputed, small_study

import gwasbf
from gwasbf import GwasbfError, UsageError

CHROM = np.repeat([1, 2, 3], 15)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    small = small_study(tmp_path_factory.mktemp("weights"), related=True, chrom=CHROM)
    rng, table = np.random.default_rng(1), small.options["pheno"]
    table["plots"] = rng.integers(1, 13, len(table))
    table["y"] += rng.normal(size=len(table)) * 2 / np.sqrt(table["plots"])
    table.loc[:6, ["y", "plots"]] = np.nan
    small.options |= {"model": "lmm", "threads": 1}
    return small


def dense_rows(study, y, weights, loco=True):
    kept = ~np.isnan(y)
    y, design = y[kept], np.column_stack([np.ones(kept.sum()), study.covariates[kept]])
    noise = np.diag(1 / weights[kept] / np.mean(1 / weights[kept]))

    def covariance(h2, snps):
        return h2 * dense_kinship(study.calls[snps], kept) + (1 - h2) * noise

    def deviance(h2):
        inverse = np.linalg.inv(covariance(h2, CHROM > 0))
        information = design.T @ inverse @ design
        p = inverse - inverse @ design @ np.linalg.solve(information, design.T @ inverse)
        determinants = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        return determinants + (len(y) - 3) * np.log(y @ p @ y)

    h2 = optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-9}).x
    calls = mean_imputed(study.calls[:, kept])
    covariances = {c: covariance(h2, (c != CHROM) | (not loco)) for c in set(CHROM)}
    fits = (
        least_squares(x, design[:, 1:], y, covariances[c])
        for x, c in zip(calls, CHROM, strict=True)
    )
    return pd.DataFrame(fits).assign(h2=h2)


@pytest.mark.parametrize("loco", [True, False])
def test_a_weighted_scan_equals_a_dense_fit(study, loco):
    found = gwasbf.assoc(**study.options, weights="plots", no_loco=not loco, no_saddlepoint=True)
    table = study.options["pheno"]
    expected = dense_rows(study, table["y"].to_numpy(), table["plots"].to_numpy(), loco)
    assert set(found["trait"]) == {"y"} and 0.1 < found["h2"][0] < 0.9
    assert_rows(found, expected, rtol=1e-5, atol=1e-6)


def test_each_trait_takes_its_own_standard_errors(study):
    table = study.options["pheno"]
    errors = {"se(y)": 3 / np.sqrt(table["plots"]), "z_se": np.sqrt(table["plots"])}
    given = study.options | {"pheno": table[["IID", "y"]].assign(z=table["y"], **errors)}
    found = gwasbf.assoc(**given, weights="se", no_saddlepoint=True)
    assert set(found["trait"]) == {"y", "z"}
    for trait, weights in (("y", table["plots"]), ("z", 1 / table["plots"])):
        expected = dense_rows(study, table["y"].to_numpy(), weights.to_numpy())
        assert_rows(found[found["trait"] == trait], expected, rtol=1e-5, atol=1e-6)


def test_a_supplied_kinship_is_weighted_too(study):
    ids, table = study.options["pheno"]["IID"], study.options["pheno"]
    kinship = pd.DataFrame(dense_kinship(study.calls), ids, ids.to_list())
    found = gwasbf.assoc(**study.options, weights="plots", kinship=kinship, no_saddlepoint=True)
    expected = dense_rows(study, table["y"].to_numpy(), table["plots"].to_numpy(), loco=False)
    assert_rows(found, expected, rtol=1e-5, atol=1e-6)


def test_the_commands_after_a_scan_honour_its_weights(study):
    given = study.options | {"weights": "plots", "no_loco": True}
    scan = gwasbf.assoc(**given, no_saddlepoint=True)
    loci = gwasbf.loci(scan, **given, joint=True, whole_kinship=True, clump_p1=0.05, clump_kb=0.5)
    np.testing.assert_allclose(loci["p_whole_kinship"], loci["p"], rtol=1e-6)
    with pytest.raises(UsageError, match="the scan had --weights plots"):
        gwasbf.loci(scan, **study.options, pheno_name="y", joint=True)
    # A set of one SNP is that SNP's score test.
    sets = gwasbf.settest(**given, window=1000, test="burden", no_saddlepoint=True)
    np.testing.assert_allclose(sets["beta"].abs(), scan["beta"].abs(), rtol=1e-6)
    window = {"region": "1:1-20000", "pheno_name": "y", "prior_sd": 1}
    window["pheno"] = study.options["pheno"].assign(even=7)
    window["pheno"]["y"] += 3 * np.nan_to_num(study.calls[3], nan=1)
    plain, even, uneven = (
        gwasbf.finemap(**study.options | window, weights=weights)["beta_shrunk"]
        for weights in (None, "even", "plots")
    )
    assert np.allclose(even, plain, atol=1e-6) and not np.allclose(uneven, plain, atol=1e-3)


@pytest.mark.parametrize(
    "given",
    [
        {"model": "linear"},
        {"solver": "iterative"},
        {"mixture": True},
        {"refit_h2": True},
        {"interaction": "age"},
        {"permutations": 19},
        {"save_null": "x.null"},
        {"null": "x.null"},
    ],
)
def test_what_cannot_honour_weights_refuses_them(study, given):
    with pytest.raises(UsageError, match="--weights"):
        gwasbf.assoc(**study.options | given, weights="plots")


def test_cases_and_unusable_weights_are_refused(study):
    table, given = study.options["pheno"], study.options | {"weights": "plots"}
    with pytest.raises(UsageError, match="would get glmm"):
        ill = table.dropna().assign(y=lambda t: t["y"] > 2)
        gwasbf.assoc(**given | {"pheno": ill, "model": "mixed"})
    for wrong in (0, -1, np.nan):
        with pytest.raises(GwasbfError, match="is not above 0"):
            gwasbf.assoc(**given | {"pheno": table.replace({"plots": {3: wrong}})})
