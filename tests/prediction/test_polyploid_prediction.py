"""Genomic prediction in a tetraploid, against a dense ridge regression on its copies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import sample_ids

import gwasbf


def test_effects_predictions_and_scores_count_every_copy(tmp_path):
    rng, n, m = np.random.default_rng(4), 120, 40
    copies = rng.binomial(4, rng.uniform(0.2, 0.8, m), (n, m))
    y = pd.Series(copies @ rng.normal(0, 0.2, m) + rng.normal(size=n), sample_ids(n), name="y")
    frame = pd.DataFrame(copies, pd.Index(y.index, name="IID")).add_prefix("rs")
    files, path, table = {"matrix": frame, "ploidy": 4}, tmp_path / "model", tmp_path / "a.tsv"
    gwasbf.fit(**files, pheno=y, variances=[1, 1], out=path, effects=table)
    x = copies - copies.mean(axis=0)
    expected = np.linalg.solve(x.T @ x + np.diag(m * x.var(axis=0)), x.T @ y)
    effects = pd.read_csv(table, sep="\t")
    assert_allclose(effects.effect, expected, rtol=1e-5)
    assert_allclose(effects.eaf, copies.mean(axis=0) / 4, rtol=1e-6)
    assert_allclose(gwasbf.predict(path, **files).genetic, x @ expected, atol=1e-5)
    assert_allclose(gwasbf.predict(weights=table, **files).genetic, copies @ expected, atol=1e-5)
    with pytest.raises(gwasbf.GwasbfError, match="ploidy of 2, and the model's samples had 4"):
        gwasbf.predict(path, matrix=frame // 2)
