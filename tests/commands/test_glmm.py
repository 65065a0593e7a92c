"""The logistic mixed model, against dense formulas, exact laws, GMMAT and simulated truth."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from genotype_support import write_vcf
from scipy import optimize, special, stats
from studies import dense_kinship, mean_imputed, table
from support import random_calls, sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError, UsageError

SAMPLES = Path(__file__).parents[1] / "samples"
SOLVERS = ["exact", "iterative"]
N, CHROM = 240, np.repeat(["1", "2", "3", "X"], [100, 100, 100, 20])
NUMBERS = ["beta", "se", "lrt", "neg_log10_p", "log10_bf"]


@dataclass
class Families:
    calls: np.ndarray
    age: np.ndarray
    male: np.ndarray
    cases: np.ndarray
    y: np.ndarray
    options: dict


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    rng = np.random.default_rng(3)
    calls = random_calls(rng, len(CHROM), N)
    calls = np.where(rng.random(calls.shape) < 0.7, calls[:, np.arange(N) // 6 * 6], calls)
    male, age = rng.random(N) < 0.5, rng.normal(50, 9, N)
    calls[CHROM == "X"] = np.where(male, 2 * (calls[CHROM == "X"] > 0), calls[CHROM == "X"])
    genetic = rng.normal(size=300) @ calls[:300]
    y = 1.6 * stats.zscore(genetic) + 1.2 * calls[5] + 0.04 * age + rng.logistic(size=N)
    cases = (y > np.quantile(y, 0.7)) * 1.0
    calls[rng.random(calls.shape) < 0.02] = np.nan
    prefix = tmp_path_factory.mktemp("families") / "g"
    bfile = write_plink(prefix, calls, chrom=CHROM.tolist(), sex=np.where(male, 1, 2).tolist())
    options = {"bfile": bfile, "pheno": table(case=cases), "covar": table(age=age)}
    return Families(calls, age, male, cases, y, options | {"model": "glmm", "threads": 1})


@pytest.fixture(scope="module")
def scans(families):
    return {solver: gwasbf.assoc(**families.options, solver=solver) for solver in SOLVERS}


def record(rows, trait="case"):
    return rows.attrs["run"]["traits"][trait]


def dense_pql(cases, covariates, kinship, tau):
    """P and the working response at the mode, by the textbook's iteration."""
    design, eta = np.column_stack([np.ones(len(cases)), covariates]), np.zeros(len(cases))
    for _ in range(25):
        risks = special.expit(eta)
        weights = risks * (1 - risks)
        working = eta + (cases - risks) / weights
        inverse = np.linalg.inv(np.diag(1 / weights) + tau * kinship)
        pushed = inverse @ design
        projection = inverse - pushed @ np.linalg.solve(design.T @ pushed, pushed.T)
        eta = working - projection @ working / weights
    return projection, working


def dense_scores(x, projection, working):
    return x @ projection @ working, np.einsum("vi,vi->v", x @ projection, x)


def test_tau_solves_the_reml_equation(families, scans):
    kinship = dense_kinship(families.calls[:300])

    def score(tau):
        projection, working = dense_pql(families.cases, families.age, kinship, tau)
        return working @ projection @ kinship @ projection @ working - np.vdot(projection, kinship)

    tau, exact = optimize.brentq(score, 0.05, 5, xtol=1e-6), record(scans["exact"])
    assert exact["tau"] == pytest.approx(tau, rel=1e-3)
    assert scans["exact"].h2[0] == pytest.approx(tau / (tau + np.pi**2 / 3), rel=1e-3)
    assert abs(record(scans["iterative"])["tau"] - tau) < exact["tau_se"] / 2


@pytest.mark.parametrize("coding", ["additive", "dominant"])
def test_scores_equal_the_dense_formulas_without_a_chromosome_and_on_x(families, coding):
    rows = gwasbf.assoc(**families.options, no_saddlepoint=True, coding=coding)
    coded = families.calls if coding == "additive" else np.minimum(families.calls, 1)
    for chrom, covariates in (("2", families.age), ("X", np.c_[families.age, families.male])):
        kinship = dense_kinship(families.calls[(chrom != CHROM) & (CHROM != "X")])
        null = dense_pql(families.cases, covariates, kinship, record(rows)["tau"])
        scores, variances = dense_scores(mean_imputed(coded[chrom == CHROM]), *null)
        varies = variances > 1e-9  # under the dominant coding, some SNPs are constant
        found, scores, variances = rows[chrom == CHROM][varies], scores[varies], variances[varies]
        np.testing.assert_allclose(found.se, variances**-0.5, rtol=1e-6)
        np.testing.assert_allclose(found.beta, scores / variances, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(found.p, stats.chi2.sf(scores**2 / variances, 1), rtol=1e-5)
    assert (rows.n_cases == 72).all() and (rows.n_controls == 168).all()


def test_a_mixture_scan_frees_the_dispersion(families, scans, tmp_path):
    rng = np.random.default_rng(0)
    liability = stats.zscore(rng.normal(size=300) @ mean_imputed(families.calls[:300]))
    cases = (liability + 1.5 * rng.normal(size=N) > 0) * 1.0
    options = families.options | {"pheno": table(case=cases), "mixture": True}
    rows = gwasbf.assoc(**options, no_saddlepoint=True)
    tau, dispersion = record(rows)["tau"], record(rows)["dispersion"]
    assert not record(rows)["mixture"]["used"]
    assert 0.6 < dispersion < 0.95 and record(scans["exact"])["dispersion"] == 1

    kinship = dense_kinship(families.calls[:300])
    projection, working = dense_pql(cases, families.age, kinship, tau)
    residuals = projection @ working
    for part in (np.eye(N), kinship):
        expected = dispersion * np.vdot(projection, part)
        assert residuals @ part @ residuals == pytest.approx(expected, rel=1e-4)

    null = dense_pql(cases, families.age, dense_kinship(families.calls[100:300]), tau)
    scores, variances = dense_scores(mean_imputed(families.calls[:100]), *null)
    beta, se = scores / variances, np.sqrt(dispersion / variances)
    np.testing.assert_allclose(rows.beta[:100], beta, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(rows.se[:100], se, rtol=1e-6)
    np.testing.assert_allclose(rows.p[:100], stats.chi2.sf((beta / se) ** 2, 1), rtol=1e-5)

    gwasbf.assoc(**options, save_null=tmp_path / "null")
    again = gwasbf.assoc(**options, no_saddlepoint=True, null=tmp_path / "null")
    np.testing.assert_allclose(again[NUMBERS], rows[NUMBERS], rtol=1e-9)
    with pytest.raises(GwasbfError, match="was fitted with `assoc --mixture`"):
        gwasbf.assoc(**options | {"mixture": False}, null=tmp_path / "null")
    iterative = gwasbf.assoc(**options, no_saddlepoint=True, solver="iterative")
    assert iterative.lrt.mean() == pytest.approx(rows.lrt.mean(), rel=0.02)


def test_only_outlying_scores_are_corrected(families, scans):
    plain, rows = gwasbf.assoc(**families.options, no_saddlepoint=True), scans["exact"]
    noted = rows.note.fillna("").str.contains("saddlepoint")
    assert noted.any() and (noted == (plain.lrt > 4)).all()
    pd.testing.assert_frame_equal(rows[~noted][NUMBERS], plain[~noted][NUMBERS])


def test_the_iterative_solver_agrees_with_the_exact_one(scans):
    exact, iterative = scans["exact"], scans["iterative"]
    assert iterative.note.str.contains("approximate").all()
    np.testing.assert_allclose(iterative.neg_log10_p, exact.neg_log10_p, rtol=0.1, atol=0.05)
    assert np.median(iterative.se / exact.se) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("solver", "error"), [("exact", 1e-5), ("iterative", 0.08)])
def test_dosages_against_the_kinship_of_other_files(families, solver, error, tmp_path):
    blur = np.random.default_rng(0).uniform(0, 0.3, (8, N))
    dosages = np.abs(families.calls[100:108] - blur).round(3)
    cells = (" ".join(map(str, row)).replace("nan", ".") for row in dosages)
    records = (f"2 {number} v{number} A C DS {row}" for number, row in enumerate(cells, 1))
    vcf = write_vcf(tmp_path / "d.vcf", *records, ids=" ".join(sample_ids(N)))
    options = families.options | {"bfile": None, "kinship_bfile": families.options["bfile"]}
    rows = gwasbf.assoc(**options, vcf=vcf, solver=solver, no_saddlepoint=True)
    kinship = dense_kinship(families.calls[(CHROM != "2") & (CHROM != "X")])
    null = dense_pql(families.cases, families.age, kinship, record(rows)["tau"])
    scores, variances = dense_scores(mean_imputed(dosages), *null)
    np.testing.assert_allclose(rows.beta / rows.se**2, scores, atol=2e-3)
    np.testing.assert_allclose(rows.se**-2, variances, rtol=error)


def test_gmmats_published_p_values(public_data):
    folder = public_data / "gmmat"
    tables = dict.fromkeys(["pheno", "covar"], folder / "pheno.txt")
    rows = gwasbf.assoc(
        bfile=folder / "geno",
        **tables,
        pheno_name="disease",
        covar_name="age,sex",
        kinship=folder / "GRM.txt.gz",
        model="glmm",
    )
    np.testing.assert_allclose(rows.p[1:5], [0.60606, 0.923185, 0.624567, 0.538287], rtol=1e-4)
    assert rows.se[1] ** -2 == pytest.approx(46.3328, rel=1e-4)


def without_tau(folder, calls, cases):
    """Relatives are paired so that they are unlike, which puts τ at 0."""
    first, second = np.flatnonzero(cases), np.flatnonzero(cases == 0)[: int(cases.sum())]
    matrix = np.eye(len(cases))
    matrix[first, second] = matrix[second, first] = 0.5
    ids = sample_ids(len(cases))
    study = {"bfile": write_plink(folder / "g", calls), "pheno": table(case=cases)}
    return study, {"kinship": pd.DataFrame(matrix, ids, ids), "model": "glmm"}


def test_with_tau_0_it_is_the_logistic_score_test(tmp_path):
    rng = np.random.default_rng(0)
    calls, cases = random_calls(rng, 40, 200), (np.arange(200) < 60) * 1.0
    study, mixed = without_tau(tmp_path, calls, cases)
    rows = gwasbf.assoc(**study, **mixed, no_saddlepoint=True)
    assert record(rows)["tau"] == 0
    trend = [200 * np.corrcoef(x, cases)[0, 1] ** 2 for x in calls]  # Armitage's
    np.testing.assert_allclose(rows.lrt, trend, rtol=1e-7, atol=1e-12)


def test_rare_alleles_get_their_exact_tail_and_firths_estimate(tmp_path):
    n, n_cases, splits = 600, 24, [(3, 1), (4, 6), (5, 15), (8, 40), (12, 90)]
    cases, calls = (np.arange(n) < n_cases) * 1.0, np.zeros((len(splits), n))
    for row, (among_cases, among_controls) in zip(calls, splits, strict=True):
        row[:among_cases] = row[n - among_controls :] = 1
    study, mixed = without_tau(tmp_path, calls, cases)
    rows, logistic = gwasbf.assoc(**study, **mixed), gwasbf.assoc(**study)
    laws = [(stats.hypergeom(n, n_cases, a + b), a) for a, b in splits]
    doubled_mid_p = [2 * law.sf(count) + law.pmf(count) for law, count in laws]
    np.testing.assert_allclose(rows.neg_log10_p, -np.log10(doubled_mid_p), rtol=0.06)
    assert (gwasbf.assoc(**study, **mixed, no_saddlepoint=True).p[:3] < rows.p[:3] / 100).all()
    assert logistic.note.str.contains("firth").all() and (rows.p < 1e-3).all()
    np.testing.assert_allclose(rows[["beta", "se"]], logistic[["beta", "se"]], rtol=2e-3)
    np.testing.assert_allclose(rows.log10_bf, logistic.log10_bf, atol=0.05)


def two_populations(folder, differing):
    """Risks of 55% and 5%. The populations differ at the SNPs that `differing` marks."""
    rng, second = np.random.default_rng(1), np.arange(200) < 100
    frequencies = rng.beta(0.7, 0.7, (2, len(differing))).clip(0.03, 0.97)
    frequencies[1] = np.where(differing, frequencies[1], frequencies[0])
    calls = rng.binomial(2, frequencies[second * 1].T).astype(float)
    bfile = write_plink(folder / "g", calls, chrom=np.repeat([1, 2, 3], 600).tolist())
    cases = (rng.random(200) < np.where(second, 0.55, 0.05)) * 1
    return {"bfile": bfile, "pheno": table(case=cases), "model": "glmm", "threads": 1}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_population_that_sets_the_risk_becomes_a_covariate(tmp_path, solver):
    rows = gwasbf.assoc(**two_populations(tmp_path, np.ones(1800, bool)), solver=solver)
    assert record(rows)["structure_axes"] == 1
    assert rows.lrt.mean() == pytest.approx(1, abs=0.1)


def test_an_inversion_that_sets_the_risk_is_found_and_not_adjusted_away(tmp_path):
    rows = gwasbf.assoc(**two_populations(tmp_path, np.arange(1800) < 200))
    assert record(rows)["structure_axes"] == 0
    assert rows.p[:200].min() < 1e-10 and rows.p[600:].min() > 1e-5


@pytest.mark.parametrize("solver", SOLVERS)
def test_samples_that_a_covariate_separates_inform_no_test(families, solver, caplog):
    site = (families.cases == 0) & (np.arange(N) % 5 == 0)
    options = families.options | {"solver": solver, "no_saddlepoint": True}
    rows = gwasbf.assoc(**options | {"covar": table(age=families.age, site=site * 1)})
    assert f"decide the outcome of {site.sum()} samples" in caplog.text
    kinship = dense_kinship(families.calls[100:300])[np.ix_(~site, ~site)]
    null = dense_pql(families.cases[~site], families.age[~site], kinship, record(rows)["tau"])
    scores, _ = dense_scores(mean_imputed(families.calls[:100])[:, ~site], *null)
    np.testing.assert_allclose((rows.beta / rows.se**2)[:100], scores, atol=2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_mixed_gives_each_trait_its_model_and_saves_both(families, scans, solver, tmp_path):
    options = families.options | {"pheno": table(y=families.y, case=families.cases)}
    options, null = options | {"model": "mixed"}, tmp_path / "null"
    gwasbf.assoc(**options, solver=solver, save_null=null)
    rows = gwasbf.assoc(**options, null=null)
    linear = gwasbf.assoc(**options | {"model": "lmm"}, pheno_name="y", solver=solver)
    for trait, alone in (("y", linear), ("case", scans[solver])):
        np.testing.assert_allclose(rows[rows.trait == trait][NUMBERS], alone[NUMBERS], rtol=1e-6)
    assert list(rows.columns[-3:]) == ["h2", "n_cases", "n_controls"]
    with pytest.raises(GwasbfError, match="'case' under the glmm model, not lmm"):
        gwasbf.assoc(**options | {"model": "lmm"}, null=null)


@pytest.mark.parametrize("solver", SOLVERS)
def test_shards_and_threads_change_no_bit(families, solver, tmp_path):
    null, whole, merged = (tmp_path / name for name in ("null", "whole.tsv", "merged.tsv"))
    gwasbf.assoc(**families.options, solver=solver, save_null=null, out=whole)
    parts = [tmp_path / f"part{number}.tsv" for number in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        gwasbf.assoc(**families.options | {"threads": 2}, null=null, shard=f"{number}/3", out=part)
    gwasbf.merge(parts, out=merged)
    assert merged.read_bytes() == whole.read_bytes()


def format_version(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("header.json"))["format_version"]


def test_only_a_null_that_older_releases_would_misread_has_the_new_version(families, tmp_path):
    for model, version in (("lmm", 1), ("glmm", 2)):
        gwasbf.assoc(**families.options | {"model": model}, save_null=tmp_path / model)
        assert format_version(tmp_path / model) == version
    with pytest.raises(GwasbfError, match="under the lmm model, not glmm; give --model lmm"):
        gwasbf.assoc(**families.options, null=tmp_path / "lmm")


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_stored_samples_of_format_2_still_open(solver):
    options = {"bfile": SAMPLES / "tiny", "pheno": SAMPLES / "tiny-cases.pheno", "model": "glmm"}
    found = gwasbf.assoc(**options, null=SAMPLES / f"tiny-v2-{solver}.null")
    assert record(found)["tau"] > 0
    np.testing.assert_allclose(found.lrt, gwasbf.assoc(**options, solver=solver).lrt, 1e-2, 1e-3)


def test_set_tests_equal_the_dense_mixture(families):
    options = families.options | {"region": "2:1-1000000", "window": 10_000}
    rows = gwasbf.settest(**options, no_saddlepoint=True)
    kinship = dense_kinship(families.calls[(CHROM != "2") & (CHROM != "X")])
    projection, working = dense_pql(families.cases, families.age, kinship, record(rows)["tau"])
    x = mean_imputed(families.calls[100 : 100 + rows.n_snps[0]])
    x = stats.zscore(x, axis=1)
    values = np.linalg.eigvalsh(x @ projection @ x.T)
    draws = np.random.default_rng(0).chisquare(1, (200_000, len(values))) @ values
    assert rows.p[0] == pytest.approx(
        np.mean(draws > np.sum((x @ projection @ working) ** 2)), 0.03
    )


@pytest.mark.parametrize("model", ["lmm", "glmm"])
def test_iterative_sets_and_fine_mapping_agree_with_exact_ones(families, model):
    pheno = {"pheno": table(y=families.y)} if model == "lmm" else {}
    options = families.options | pheno | {"model": model, "region": "1:1-40000"}
    exact, iterative = (gwasbf.settest(**options, window=10_000, solver=s) for s in SOLVERS)
    assert exact.p.min() < 0.05 and iterative.note.str.contains("approximate").all()
    np.testing.assert_allclose(iterative.neg_log10_p, exact.neg_log10_p, rtol=0.05, atol=0.03)
    np.testing.assert_allclose(iterative.log10_bf, exact.log10_bf, rtol=0.05, atol=0.03)
    exact, iterative = (gwasbf.finemap(**options, solver=s, prior_sd=0.5) for s in SOLVERS)
    np.testing.assert_allclose(iterative.pip, exact.pip, atol=0.05)


def test_permutations_give_about_bonferronis_threshold_for_unlinked_snps(families):
    found = record(gwasbf.assoc(**families.options, permutations=400))["threshold"]
    assert found["neg_log10_p"] == pytest.approx(-np.log10(0.05 / len(CHROM)), abs=0.3)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"refit_h2": True}, "--refit-h2 cannot be used with the glmm model"),
        ({"interaction": "age"}, "--interaction cannot"),
        ({"coding": "genotypic"}, "--coding genotypic cannot"),
        ({"asymptotic": True}, "--asymptotic does not apply"),
    ],
)
def test_what_it_cannot_serve_is_refused_by_name(families, options, named):
    with pytest.raises(UsageError, match=named):
        gwasbf.assoc(**families.options, **options)
