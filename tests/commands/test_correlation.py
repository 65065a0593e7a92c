"""Bivariate REML, against a dense likelihood, GEMMA and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose
from scipy import integrate, linalg, optimize, stats
from studies import dense_kinship, table
from support import random_calls, run_peer, sample_ids, write_plink

import gwasbf
from gwasbf.commands.correlation import exact

N = 120
DESIGNS = {  # the samples that each trait lacks
    "same": (slice(0), slice(0)),
    "few missing": (slice(4), slice(2, 9)),
    "overlapping": (slice(45), slice(85, None)),
    "separate": (slice(0, None, 2), slice(1, None, 2)),
}
NUMBERS = ["rg", "se", "ci_low", "ci_high", "lrt", "log10_bf", "re", "re_se", "h2_1", "h2_2"]


def family_calls(rng, n, n_snps):
    """Families of six, who share two thirds of their calls."""
    shared = np.repeat(random_calls(rng, n_snps, n // 6), 6, axis=1)
    return np.where(rng.random(shared.shape) < 0.8, shared, rng.permuted(shared, axis=1))


def matrix(first, second, correlation):
    return np.outer([first, second], [first, second]) * [[1, correlation], [correlation, 1]]


def draw(rng, kinship, h2=0.6, rg=0.5, re=-0.2):
    values, vectors = np.linalg.eigh(kinship)
    genetic = rng.multivariate_normal([0, 0], matrix(1, 1, rg), len(kinship))
    noise = rng.multivariate_normal([0, 0], matrix(1, 1, re), len(kinship))
    return (vectors * np.sqrt(h2 * values.clip(0)) @ genetic + np.sqrt(1 - h2) * noise).T


def lacking(traits, design):
    traits = traits.copy()
    for values, rows in zip(traits, design, strict=True):
        values[rows] = np.nan
    return traits


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng = np.random.default_rng(3)
    calls = family_calls(rng, N, 200)
    kinship, age = dense_kinship(calls), rng.normal(size=N)
    # Only samples that the first trait can lack are in the batch.
    covariates = np.column_stack([np.ones(N), age, np.arange(N) < 4])
    options = {
        "bfile": write_plink(tmp_path_factory.mktemp("families") / "g", calls),
        "covar": table(age=age, batch=covariates[:, 2]),
    }
    return options, kinship, covariates, draw(rng, kinship, 0.7) + age


def fit(options, traits, **more):
    pheno = table(a=traits[0], b=traits[1])
    return gwasbf.correlation(**options, pheno=pheno, threads=1, **more).iloc[0]


class Dense:
    """The textbook likelihood of the stacked records, maximised by a general optimiser."""

    def __init__(self, kinship, covariates, traits):
        known = ~np.isnan(traits.ravel())
        contrasts = linalg.null_space(linalg.block_diag(covariates, covariates)[known].T)
        self.y = traits.ravel()[known] @ contrasts
        cells = [[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]
        whole = (np.kron(cell, part) for part in (kinship, np.eye(N)) for cell in cells)
        self.parts = np.array([contrasts.T @ each[known][:, known] @ contrasts for each in whole])

    def deviance(self, x):
        genetic, residual = matrix(*x[:3]), matrix(*x[3:])
        variances = np.append(genetic.ravel()[[0, 1, 3]], residual.ravel()[[0, 1, 3]])
        lower = linalg.cholesky(np.tensordot(variances, self.parts, 1), lower=True)
        white = linalg.solve_triangular(lower, self.y, lower=True)
        return 2 * np.log(lower.diagonal()).sum() + white @ white

    def best(self, rg=None, start=(0.7, 0.7, 0, 0.7, 0.7, 0)):
        sd, correlation = (0.01, 5), (-0.9999, 0.9999)
        bounds = [sd, sd, (-1, 1) if rg is None else (rg, rg), sd, sd, correlation]
        start = np.clip(start, *np.transpose(bounds))
        return optimize.minimize(self.deviance, start, method="SLSQP", bounds=bounds, tol=1e-8)


@pytest.mark.parametrize("design", DESIGNS)
def test_estimate_interval_and_test_are_those_of_the_dense_likelihood(study, design):
    options, kinship, covariates, traits = study
    traits = lacking(traits, DESIGNS[design])
    row, dense = fit(options, traits), Dense(kinship, covariates, traits)
    top = dense.best()
    assert_allclose(row.rg, top.x[2], atol=1e-3)
    assert_allclose(row.h2_1, top.x[0] ** 2 / (top.x[0] ** 2 + top.x[3] ** 2), atol=1e-3)
    assert_allclose(row.h2_2, top.x[1] ** 2 / (top.x[1] ** 2 + top.x[4] ** 2), atol=1e-3)
    assert_allclose(row.re, np.nan if design == "separate" else top.x[5], atol=2e-3)
    lrt = dense.best(0, top.x).fun - top.fun
    assert_allclose([row.lrt, np.log(row.p)], [lrt, stats.chi2.logsf(lrt, 1)], atol=1e-3)
    for end in (row.ci_low, row.ci_high):
        fall = dense.best(end, top.x).fun - top.fun
        assert fall < 3.84 if abs(end) == 1 else abs(fall - 3.841) < 0.02
    known = ~np.isnan(traits)
    assert [row.n_1, row.n_2, row.n_both] == [*known.sum(axis=1), known.all(axis=0).sum()]


def test_bayes_factor_averages_the_profile_and_se_matches_its_curvature(study):
    options, kinship, covariates, traits = study
    traits = lacking(traits, (slice(40), slice(40)))
    row, dense = fit(options, traits), Dense(kinship, covariates, traits)
    grid = np.linspace(-1, 1, 25)
    heights = np.exp(-0.5 * np.array([dense.best(rg).fun for rg in grid]))
    assert_allclose(
        10**row.log10_bf, integrate.simpson(heights, x=grid) / 2 / heights[12], rtol=0.02
    )
    below, at, above = (dense.best(row.rg + step).fun for step in (-0.05, 0, 0.05))
    assert_allclose(row.se, 0.05 * np.sqrt(2 / (below + above - 2 * at)), rtol=0.15)


def test_both_forms_of_the_likelihood_agree(study, monkeypatch):
    options, *_, traits = study
    rows = []
    for spectral in (True, False):
        monkeypatch.setattr(exact, "_is_spectral", lambda _, answer=spectral: answer)
        rows.append(fit(options, lacking(traits, DESIGNS["overlapping"]))[NUMBERS].astype(float))
    assert_allclose(*rows, atol=1e-6)


def test_units_sign_and_order_of_the_traits_do_not_matter(study):
    options, *_, traits = study
    traits = lacking(traits, DESIGNS["few missing"])
    row, turned = fit(options, traits), fit(options, [1e6 * traits[1] + 3, -1e-5 * traits[0]])
    expected = [-row.rg, row.se, -row.ci_high, -row.ci_low, row.lrt, row.log10_bf, -row.re]
    assert_allclose(
        turned[NUMBERS].astype(float), [*expected, row.re_se, row.h2_2, row.h2_1], atol=1e-4
    )


def test_a_supplied_kinship_needs_no_genotypes(study):
    options, kinship, _, traits = study
    supplied = {"kinship": pd.DataFrame(2 * kinship + 1, *[sample_ids(N)] * 2)}
    row = fit(supplied | {"covar": options["covar"]}, traits)
    assert_allclose(
        row[NUMBERS].astype(float), fit(options, traits)[NUMBERS].astype(float), atol=1e-6
    )


def test_a_few_shared_samples_count_for_the_smaller_trait(study):
    options, *_, traits = study
    row = fit(options, lacking(traits, (slice(70, None), slice(68))))
    apart = fit(options, lacking(traits, (slice(68, None), slice(68))))
    assert (row.n_1, row.n_2, row.n_both) == (68, 52, 0)
    assert_allclose(row[NUMBERS].astype(float), apart[NUMBERS].astype(float), atol=1e-6)


def test_pairs_without_a_correlation_say_why(study):
    options, kinship, _, (a, b) = study
    values, vectors = np.linalg.eigh(kinship)
    noise = vectors @ (np.random.default_rng(0).normal(size=N) * (values < 1))
    pheno = table(a=a, inches=a / 2.54, noise=noise, few=np.where(np.arange(N) < 5, b, np.nan))
    with pytest.warns(gwasbf.GwasbfWarning) as caught:
        rows = gwasbf.correlation(bfile=options["bfile"], pheno=pheno).head(3)
    assert sum("There is no rg for 'a with" in str(each.message) for each in caught) == 3
    assert rows.note.tolist() == ["same_trait", "low_h2", "too_few_samples"]
    assert rows.rg.isna().all()
    assert (rows.ci_low[1], rows.ci_high[1]) == (-1, 1)
    assert rows.p[1] > 0.05


def test_a_trait_beside_its_rounded_copy_has_a_correlation_of_one(study):
    options, *_, (a, _) = study
    row = fit(options, [a, a.round(2)])
    assert 0.9999 < row.ci_low <= row.rg <= row.ci_high <= 1


@pytest.mark.parametrize("design", ["same", "overlapping", "separate"])
def test_the_iterative_solver_is_within_its_stated_error_of_the_exact(tmp_path, design):
    rng = np.random.default_rng(1)
    calls = family_calls(rng, 600, 250)
    traits = lacking(draw(rng, dense_kinship(calls)), DESIGNS[design])
    options = {
        "bfile": write_plink(tmp_path / "g", calls),
        "covar": table(age=rng.normal(size=600)),
    }
    truth, row = (fit(options, traits, solver=solver) for solver in ("exact", "iterative"))
    assert row.note == "approximate"
    assert abs(row.rg - truth.rg) < 3 * row.mc_se + 0.05 * truth.se
    assert row.mc_se < 0.2 * row.se
    assert_allclose([row.ci_low, row.ci_high], [truth.ci_low, truth.ci_high], atol=0.7 * truth.se)
    assert_allclose(row.se, truth.se, rtol=0.1)


def test_the_iterative_solver_gives_overwhelming_evidence_in_full(tmp_path):
    """A likelihood that is quadratic in the variances would give less than half of it."""
    rng = np.random.default_rng(2)
    calls = family_calls(rng, 240, 150)
    traits = lacking(draw(rng, dense_kinship(calls), h2=0.8, rg=0.95), DESIGNS["few missing"])
    options = {"bfile": write_plink(tmp_path / "g", calls)}
    truth, row = (fit(options, traits, solver=solver) for solver in ("exact", "iterative"))
    names = ["lrt", "neg_log10_p", "log10_bf"]
    assert truth.lrt > 100
    assert_allclose(row[names].astype(float), truth[names].astype(float), rtol=0.06)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"pheno": None}, "give the traits with --pheno"),
        ({"pheno_name": "a"}, "needs two traits"),
        ({"trait": "a"}, "--trait applies only to --sumstats"),
        ({"sumstats": "scan.tsv"}, "does not apply to --sumstats"),
        ({"kinship": "k.csv", "maf": 0.1}, "--maf cannot be used with --kinship"),
        ({"kinship": "k.csv", "solver": "iterative"}, "--kinship cannot be used with --solver"),
    ],
)
def test_options_that_do_not_fit_are_refused(study, more, message):
    options, *_, (a, b) = study
    with pytest.raises(gwasbf.GwasbfError, match=message):
        gwasbf.correlation(**options | {"pheno": table(a=a, b=b)} | more)


def test_mice_give_the_correlations_of_gemma(mice, tmp_path):
    """The 1,197 with the .fam's columns 6 and 11. GEMMA 0.98.5 gave these with `-lmm -n 1 6`."""
    fam = pd.read_csv(f"{mice}.fam", sep=r"\s+", header=None, dtype={0: str, 1: str})
    pheno = pd.DataFrame({"FID": fam[0], "IID": fam[1], "a": fam[5], "b": fam[10]}).dropna()
    fam.loc[pheno.index].to_csv(tmp_path / "both.fam", sep=" ", header=False, index=False)
    calls = open_bed(f"{mice}.bed", num_threads=1).read(np.s_[pheno.index.to_numpy(), :], "int8")
    to_bed(tmp_path / "both.bed", calls, fam_filepath=tmp_path / "unused.fam", num_threads=1)
    run_peer("gemma", "-bfile", "both", "-gk", "-o", "k", cwd=tmp_path)
    kinship = tmp_path / "output/k.cXX.txt"
    row = gwasbf.correlation(bfile=tmp_path / "both", kinship=kinship, pheno=pheno).iloc[0]
    assert row.n_both == 1197
    expected = -0.225839 / np.sqrt(1.3939 * 2.07964), 0.0490203 / np.sqrt(0.348509 * 0.414278)
    assert_allclose([row.rg, row.re], expected, atol=2e-5)


def test_one_pair_of_clones_cannot_make_the_likelihood_infinite(study):
    twice, rng = [0, *range(N - 1)], np.random.default_rng(0)
    kinship = study[1][np.ix_(twice, twice)]
    traits = np.vstack([draw(rng, kinship, 0.95) for _ in range(4)])
    pheno = table(**{f"t{number}": values for number, values in enumerate(traits)})
    rows = gwasbf.correlation(kinship=pd.DataFrame(kinship, *[sample_ids(N)] * 2), pheno=pheno)
    assert rows.rg.notna().all()
    assert rows[["h2_1", "h2_2"]].max(axis=None) < 0.9991
    assert ((rows.p < 0.05) == (rows.ci_low * rows.ci_high > 0)).all()
