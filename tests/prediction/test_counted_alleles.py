"""Two matrices of numbers that name no alleles, and may not count the same ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import sample_ids

import gwasbf
from gwasbf import GwasbfError, GwasbfWarning

RNG, N, M = np.random.default_rng(2), 160, 300
LINES = pd.Index(sample_ids(N), name="taxa")
CALLS = pd.DataFrame(RNG.binomial(2, RNG.uniform(0.05, 0.95, M), (N, M)), LINES).add_prefix("rs")
Y = (CALLS @ RNG.normal(0, 0.1, M) + RNG.normal(size=N)).rename("y")
OLD, NEW = CALLS[:100], CALLS[100:]
TURNED = ((OLD.mean() > 1) != (CALLS.mean() > 1)) & (OLD.mean() != 1)


def minor(calls, among=None):
    """Each SNP counts the allele that is minor in those samples."""
    return (2 * ((calls if among is None else among).mean() > 1) - calls).abs()


@pytest.fixture(scope="module")
def model():
    return gwasbf.fit(matrix=minor(OLD), pheno=Y, variances=[1, 1])


@pytest.mark.filterwarnings("error::gwasbf.GwasbfWarning")
def test_matrices_that_are_coded_alike_pass(model):
    x = minor(CALLS, OLD).to_numpy()
    x = (x - x[:100].mean(axis=0)) / x[:100].std(axis=0)
    kinship = x @ x[:100].T / M
    expected = kinship @ np.linalg.solve(kinship[:100] + np.eye(100), Y[:100] - Y[:100].mean())
    for rows in (slice(None), slice(100), slice(100, None), slice(3)):
        found = gwasbf.predict(model, matrix=minor(CALLS, OLD)[rows])
        assert_allclose(found.genetic, expected[rows], atol=1e-5)


def test_one_matrix_of_minor_alleles_serves_training_and_candidates():
    whole = minor(CALLS)
    model = gwasbf.fit(matrix=whole, pheno=Y[:10], variances=[1, 1])
    assert len(gwasbf.predict(model, matrix=whole, keep=list(LINES[1:]))) == N - 1


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (minor(NEW), r"minor \(or major\) in its own samples"),
        (minor(CALLS), f"at {TURNED.sum()} of the model's"),
        (NEW, "seem to count different alleles"),
        (2 - minor(NEW, OLD)[:2], "seem to count different alleles"),
        (NEW.replace({0: "AA", 1: "AG", 2: "GG"}), "columns ref and alt"),
    ],
)
def test_another_coding_is_refused(model, calls, message):
    with pytest.raises(GwasbfError, match=message):
        gwasbf.predict(model, matrix=calls)


def test_the_user_may_vouch_for_the_coding(model):
    assert len(gwasbf.predict(model, matrix=minor(NEW), ambiguous="keep")) == len(NEW)


def test_scores_and_scans(tmp_path):
    gwasbf.fit(matrix=OLD, pheno=Y, variances=[1, 1], effects=(path := tmp_path / "a.tsv"))
    with pytest.raises(GwasbfError, match="and the score seem to count different alleles"):
        gwasbf.predict(weights=path, matrix=2 - NEW)

    def combined(*matrices):
        return gwasbf.meta([gwasbf.assoc(matrix=each, pheno=Y) for each in matrices])

    with pytest.raises(GwasbfError, match="seem to count different alleles"):
        combined(OLD, 2 - NEW)
    with pytest.warns(GwasbfWarning, match="effects can cancel"):
        combined(minor(OLD), minor(NEW))
