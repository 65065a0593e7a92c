import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_support import centred_kernel, herd, kernel_of, restricted_log_likelihood
from scipy import integrate, special
from support import sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError
from gwasbf.stats.regression.evidence import _log_integral

pytestmark = pytest.mark.usefixtures("one_thread")


def dense_log_evidence(kernels, w, y, nodes=24):
    """Gauss–Legendre over the simplex of shares, broken off a stick, with σ² in closed form."""
    contrasts = np.linalg.svd(w)[0][:, w.shape[1] :]
    parts = np.array([contrasts.T @ k @ contrasts for k in [*kernels, np.eye(len(y))]])
    z, (points, weights) = contrasts.T @ y, np.polynomial.legendre.leggauss(nodes)
    points, terms = (points + 1) / 2, []
    for place in np.ndindex(*[nodes] * len(kernels)):
        taken = points[list(place)] ** 2  # finer near 0
        left = np.append(1, np.cumprod(1 - taken))
        v = np.tensordot(np.append(taken, 1) * left, parts, 1)
        volume = np.prod(weights[list(place)] * points[list(place)] * left[:-1])
        fit = np.linalg.slogdet(v)[1] + len(z) * np.log(np.pi * z @ np.linalg.solve(v, z))
        terms.append(np.log(volume) - fit / 2)
    return special.logsumexp(terms) + special.gammaln([len(kernels) + 1, len(z) / 2]).sum()


@pytest.mark.parametrize("n_snps", [12, 80])
def test_evidence_equals_dense_quadrature(tmp_path, n_snps):
    study = herd(tmp_path, n=50, n_snps=n_snps)
    found = gwasbf.compare(pheno=study.pheno(), folds=0, **study.inputs).set_index("model")
    assert list(found.index) == [
        "covariates",
        "additive",
        "additive+dominance",
        "additive+epistasis",
        "gaussian",
    ]
    for name, evidence in found["log_evidence"][1:].items():
        kernels = [centred_kernel(kernel_of(term, study.calls)) for term in name.split("+")]
        assert_allclose(evidence, dense_log_evidence(kernels, study.w, study.y), atol=5e-3)
    null = found.loc["covariates", "log_evidence"]

    def density(log_variance):
        return np.exp(
            restricted_log_likelihood(np.exp(log_variance) * np.eye(50), study.w, study.y) - null
        )

    assert_allclose(integrate.quad(density, -3, 4)[0], 1)
    assert_allclose(found["posterior_prob"], special.softmax(found["log_evidence"]))
    log10_bf = gwasbf.heritability(pheno=study.pheno(), **study.inputs).loc[0, "log10_bf"]
    assert_allclose(
        (found.loc["additive", "log_evidence"] - null) / np.log(10), log10_bf, atol=1e-7
    )


def test_a_compared_covariate_has_a_proper_prior_in_every_candidate(tmp_path):
    study = herd(tmp_path, n=50, n_snps=80)
    candidates = ["additive", "additive+age:log", "AGE:log", "lasso:huber", "ridge+age:poly:2"]
    found = gwasbf.compare(pheno=study.pheno(), candidate=candidates, folds=3, **study.inputs)
    additive, log = kernel_of("additive", study.calls), np.log(study.covar["age"].to_numpy())
    curve = centred_kernel(np.outer(log, log))
    wanted = [
        dense_log_evidence(k, study.w[:, :3], study.y)
        for k in ([additive], [additive, curve], [curve])
    ]
    assert_allclose(found["log_evidence"][:3], wanted, atol=5e-3)
    assert found["log_evidence"][3:].isna().all()
    ridge = gwasbf.fit(
        pheno=study.pheno(), model="ridge", basis="age:poly:2", folds=3, **study.inputs
    )
    assert_allclose(found.loc[4, "cv_rmse"], ridge.summary.loc[0, "cv_rmse"])


@pytest.mark.parametrize(("centre", "sd"), [([0.3], [2]), ([-7.3], [0.02]), ([3, -2], [0.1, 1])])
def test_the_lattice_finds_a_narrow_or_distant_peak(centre, sd):
    found = _log_integral(lambda at: -np.sum(((np.array(at) - centre) / sd) ** 2) / 2, len(sd))
    assert_allclose(found, np.log(np.sqrt(2 * np.pi) * np.array(sd)).sum(), atol=1e-3)


def winners(found):
    return found.loc[
        found.groupby("trait", sort=False)["posterior_prob"].idxmax(), "model"
    ].to_numpy()


def test_the_true_degree_wins_most_often():
    rng, truths = np.random.default_rng(1), np.repeat([0, 1, 2, 3], 5)
    x = rng.uniform(-1, 1, 60)
    traits = {
        f"y{i}": np.polyval(rng.choice([-1, 1], degree + 1), x) + rng.normal(0, 0.2, 60)
        for i, degree in enumerate(truths)
    }
    table = pd.DataFrame({"IID": sample_ids(60), "x": x, **traits})
    found = gwasbf.compare(
        pheno=table, covar=table, candidate=[f"x:poly:{d}" for d in range(6)], folds=0
    )
    right = winners(found) == [f"x:poly:{degree}" for degree in truths]
    assert (right.reshape(4, 5).sum(axis=1) >= 3).all()


TRUTHS = {
    "covariates": {},
    "additive": {"additive": 0.8},
    "additive+dominance": {"additive": 0.4, "dominance": 0.4},
    "additive+epistasis": {"additive": 0.2, "epistasis": 0.7},
    "gaussian": {"gaussian": 0.95},
}


@pytest.mark.parametrize("truth", TRUTHS)
def test_the_true_kernel_wins_most_often(tmp_path, truth, n=150, repeats=3):
    rng = np.random.default_rng(5)
    calls = rng.binomial(2, rng.uniform(0.3, 0.7, (8, 1)), (8, n)).astype(float)
    covariance = (1 - sum(TRUTHS[truth].values())) * np.eye(n)
    covariance += sum(share * kernel_of(name, calls) for name, share in TRUTHS[truth].items())
    traits = np.linalg.cholesky(covariance) @ rng.normal(size=(n, repeats))
    pheno = pd.DataFrame({"IID": sample_ids(n), **{f"y{i}": y for i, y in enumerate(traits.T)}})
    found = gwasbf.compare(
        bfile=write_plink(tmp_path / "g", calls), pheno=pheno, folds=0, threads=1
    )
    assert (winners(found) == truth).mean() > 0.5


def test_a_shared_basis_is_not_for_a_penalised_candidate():
    table = pd.DataFrame({"IID": sample_ids(9), "x": range(9), "y": np.arange(9.0) ** 2})
    with pytest.raises(GwasbfError, match=r"join a basis to it: ridge\+"):
        gwasbf.compare(pheno=table, covar=table, basis="x:poly:3", candidate="ridge")


def test_a_fold_may_hold_the_only_hybrid(tmp_path):
    rng = np.random.default_rng(0)
    calls = 2.0 * rng.integers(0, 2, (10, 30))
    calls[:, 0] = 1
    pheno = pd.DataFrame({"IID": sample_ids(30), "y": calls[0] + rng.normal(size=30)})
    options = {"bfile": write_plink(tmp_path / "g", calls), "pheno": pheno, "folds": 3}
    both = gwasbf.fit(**options, kernel="dominance,additive", variances="2,0.5,1").held_out
    alone = gwasbf.fit(**options, variances="0.5,1").held_out
    rows = both["fold"] == both["fold"][0]
    assert_allclose(both["prediction"][rows], alone["prediction"][rows])


def test_inbred_lines_skip_dominance_unless_it_is_asked_for(tmp_path, caplog):
    study = herd(tmp_path, n=40, n_snps=10, missing=0)
    options = {
        "bfile": write_plink(tmp_path / "inbred", 2.0 * (study.calls > 0)),
        "pheno": study.pheno(),
    }
    found = gwasbf.compare(folds=0, **options).set_index("model")["posterior_prob"]
    assert found.isna().tolist() == [False, False, True, False, False]
    assert "additive+dominance is not compared" in caplog.text
    with pytest.raises(GwasbfError, match="inbred"):
        gwasbf.compare(candidate="dominance", **options)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (["addtive"], "expected covariates; kernels"),
        (["bridge"], "bridge needs its power"),
        (["bridge:q=3"], "above 0, up to 2"),
        (["lasso:q=0.5"], "applies only to bridge"),
        (["lasso:folds=3"], "expected the settings"),
        (["lasso+additive"], "only with bases"),
        (["age:poly:99"], "from 0 to 15"),
        (["additive+dominance", "dominance + additive"], "repeats additive"),
    ],
)
def test_a_wrong_candidate_is_refused(candidates, message):
    with pytest.raises(gwasbf.UsageError, match=message):
        gwasbf.compare(bfile="unread", candidate=candidates)
