"""Both reductions, against a dense solver and NumPy's eigenvalues."""

import numpy as np
import pytest
from scipy import linalg

from gwasbf.stats import tridiagonal
from gwasbf.stats.tridiagonal import directly, through_band


def gram(rng, n, rank):
    features = rng.normal(size=(n, rank))
    return features @ features.T / rank


def assert_same_problem(reduce, matrix, rng):
    columns = rng.normal(size=(len(matrix), 3))
    diagonal, beside, turned = reduce(matrix.copy(), columns)
    reduced = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    assert np.linalg.eigvalsh(reduced) == pytest.approx(np.linalg.eigvalsh(matrix), abs=1e-11)
    for ridge in 0.01, 1:
        noise = ridge * np.eye(len(matrix))
        expected = columns.T @ np.linalg.solve(matrix + noise, columns)
        found = turned.T @ np.linalg.solve(reduced + noise, turned)
        assert found == pytest.approx(expected, abs=1e-10 * expected.max())


@pytest.mark.parametrize("reduce", [directly, through_band])
@pytest.mark.parametrize("n", [2, 3, 64, 65, 66, 128, 129, 255, 256, 257, 321, 600])
def test_sizes_on_either_side_of_a_band_and_a_run(reduce, n):
    rng = np.random.default_rng(n)
    assert_same_problem(reduce, gram(rng, n, 2 * n), rng)


KINSHIPS = {
    "unrelated": lambda rng: np.eye(400),
    "clones": lambda rng: np.kron(np.eye(100), np.ones((4, 4))),
    "scattered clones": lambda rng: np.kron(np.ones((4, 4)), gram(rng, 100, 300)),
    "one SNP": lambda rng: gram(rng, 400, 1),
    "few SNPs": lambda rng: gram(rng, 400, 70),
    "separate herds": lambda rng: linalg.block_diag(*(gram(rng, n, 90) for n in (30, 200, 170))),
    "fading with distance": lambda rng: linalg.toeplitz(1e-3 ** np.arange(400.0)),
    "far apart": lambda rng: np.eye(400) + 1e-158 * gram(rng, 400, 400),
}


@pytest.mark.parametrize("kinship", KINSHIPS)
def test_kinships_that_leave_nothing_to_reflect(kinship):
    rng = np.random.default_rng(0)
    assert_same_problem(through_band, KINSHIPS[kinship](rng), rng)


@pytest.mark.parametrize(("n", "width", "banded"), [(99, 2, 0), (100, 2, 1), (100, 7, 0)])
def test_the_band_serves_large_matrices_with_few_columns(monkeypatch, n, width, banded):
    calls = []
    monkeypatch.setattr(tridiagonal, "BANDED_FROM", 100)
    monkeypatch.setattr(tridiagonal, "through_band", lambda *given: calls.append(given))
    tridiagonal.tridiagonalize(np.eye(n), np.ones((n, width)))
    assert len(calls) == banded
