"""`means` against dense least squares and the analysis of variance."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import random_calls, unavailable, write_plink

import gwasbf
from gwasbf import GwasbfError, GwasbfWarning


def plots(lines=30, trials=4, blocks=3, kept=1.0, gxe=0.0, seed=0):
    rng = np.random.default_rng(seed)
    line, trial, block = (each.ravel() for each in np.indices((lines, trials, blocks)))
    y = rng.normal(size=lines)[line] + 3 * rng.normal(size=(trials, blocks))[trial, block]
    y += gxe * rng.normal(size=(lines, trials))[line, trial] + rng.normal(size=len(y))
    names = {"line": [f"s{i}" for i in line], "trial": [f"t{i}" for i in trial]}
    return pd.DataFrame(names | {"block": block + 1, "y": y + 20})[rng.random(len(y)) < kept]


def dense_means(table, line, factors, trait):
    """The means, and their covariance, from a column for every line and level."""
    table = table.dropna(subset=trait)
    lines = pd.get_dummies(table[line], dtype=float)
    levels = np.hstack([pd.get_dummies(table[name], dtype=float) for name in factors])
    design = np.hstack([lines, levels])
    inverse = np.linalg.pinv(design.T @ design, 1e-10, hermitian=True)
    effects = inverse @ design.T @ table[trait]
    df = len(table) - round(np.trace(inverse @ design.T @ design))
    noise = ((table[trait] - design @ effects) ** 2).sum() / df
    cells = np.tile(np.unique(levels, axis=0).mean(axis=0), (lines.shape[1], 1))
    contrasts = np.hstack([np.eye(lines.shape[1]), cells])
    return pd.Series(contrasts @ effects, lines.columns), noise * contrasts @ inverse @ contrasts.T


def assert_dense(found, trait, means, covariance):
    rows = found.set_index("IID").loc[means.index]
    np.testing.assert_allclose(rows[trait], means, rtol=1e-9)
    np.testing.assert_allclose(rows[f"se({trait})"], np.sqrt(np.diag(covariance)), rtol=1e-8)
    error = (np.trace(covariance) - covariance.mean() * len(means)) / (len(means) - 1)
    facts = found.attrs["run"]["traits"][trait]
    assert facts["broad_sense_h2"] == pytest.approx(1 - error / means.var())


def test_unbalanced_nested_and_crossed_factors_equal_a_dense_fit():
    table = plots(kept=0.5)
    table["nested"] = table["trial"] + table["block"].astype(str)
    table["scorer"] = np.random.default_rng(1).choice(list("abc"), len(table))
    found = gwasbf.means(pheno=table, factors="trial,trial:block,scorer")
    assert list(found) == ["IID", "y", "se(y)"]
    assert_dense(found, "y", *dense_means(table, "line", ["trial", "nested", "scorer"], "y"))


def test_the_maize_trials_equal_a_dense_fit():
    if not (folder := os.environ.get("GWASBF_TEST_DATA")):
        unavailable("GWASBF_TEST_DATA is not set")
    path = Path(folder, "maize/all_trials.csv")
    found = gwasbf.means(pheno=path, id_column="Variety_ID", factors="Experiment")
    assert "Code_ID" not in found
    for trait in ("grain.yield", "tassel.height"):
        assert_dense(
            found, trait, *dense_means(pd.read_csv(path), "Variety_ID", ["Experiment"], trait)
        )


def test_replicates_are_averaged_inside_an_environment(tmp_path):
    table = plots(gxe=1.5)
    path = tmp_path / "each.tsv"
    found = gwasbf.means(pheno=table, environment="trial", by_environment=path)
    cells = table.groupby(["line", "trial"], as_index=False)["y"].mean()
    assert_dense(found, "y", *dense_means(cells, "line", ["trial"], "y"))
    each = pd.read_table(path, index_col="IID").sort_index()
    assert list(each) == ["y@t0", "y@t1", "y@t2", "y@t3"]
    np.testing.assert_allclose(each.to_numpy().ravel(), cells["y"], rtol=1e-5)
    with pytest.warns(GwasbfWarning, match="Give --environment trial"):
        gwasbf.means(pheno=table, factors="trial,trial:block")


def test_one_environment_has_the_errors_of_its_replicates(tmp_path):
    table, path = plots(trials=1, kept=0.9), tmp_path / "each.tsv"
    found = gwasbf.means(pheno=table, environment="trial", factors="block", by_environment=path)
    assert_dense(found, "y", *dense_means(table, "line", ["block"], "y"))
    np.testing.assert_allclose(pd.read_table(path)["y@t0"], found["y"], rtol=1e-6)


def test_an_environment_may_be_a_site_in_a_year(tmp_path):
    table, path = plots(kept=0.8), tmp_path / "each.tsv"
    number = table["trial"].str[1].astype(int)
    split = table.assign(site=np.where(number < 2, "N", "S"), year=2020 + number % 2)
    found = gwasbf.means(pheno=split, environment="site:year", by_environment=path)
    cells = table.groupby(["line", "trial"], as_index=False)["y"].mean()
    assert_dense(found, "y", *dense_means(cells, "line", ["trial"], "y"))
    each = pd.read_table(path, index_col="IID").sort_index()
    assert list(each) == ["y@N:2020", "y@N:2021", "y@S:2020", "y@S:2021"]
    np.testing.assert_allclose(each, cells.pivot_table("y", "line", "trial"), rtol=1e-6)


def test_a_year_that_would_pass_for_its_lines_effects_is_warned_of():
    table = plots()
    table["year"] = 2020 + (table["line"].str[1:].astype(int) + table["block"]) // 17
    with pytest.warns(GwasbfWarning, match="each year has only some of the lines") as caught:
        gwasbf.means(pheno=table, environment="trial")
    assert len(caught) == 1  # the blocks are complete


def test_blocks_inside_environments_without_replicates_equal_a_dense_fit():
    table = plots(lines=60).groupby(["line", "trial"]).sample(1, random_state=0)
    table["nested"] = table["trial"] + table["block"].astype(str)
    found = gwasbf.means(pheno=table, environment="trial", factors="block")
    expected = dense_means(table, "line", ["nested"], "y")[0]
    assert np.ptp(found.set_index("IID")["y"] - expected) < 1e-9
    assert found.attrs["run"]["traits"]["y"]["df"] == 240 - 60 - 11


def test_no_main_effect_of_a_line_reaches_the_contrasts(tmp_path):
    table = plots(kept=0.4)
    shifted = table.assign(y=table["y"] + 5 * table["line"].str[1:].astype(int))
    for name, each in (("a", table), ("b", shifted)):
        path = tmp_path / f"{name}.parquet"
        gwasbf.means(pheno=each, environment="trial", factors="block", contrasts=path)
    first, second = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in "ab")
    assert first.shape == (30, 4) and first.iloc[:, 1:].std().min() > 0.3
    np.testing.assert_allclose(first.iloc[:, 1:], second.iloc[:, 1:], atol=1e-9)


def test_lines_that_share_no_trial_are_not_compared():
    table = plots()
    table = table[(table["line"].str[1:].astype(int) < 18) == (table["trial"] < "t2")]
    table["nested"] = table["trial"] + table["block"].astype(str)
    with pytest.warns(GwasbfWarning, match=r"2 sets .* 12 of the 30 lines have no mean"):
        found = gwasbf.means(pheno=table, factors="nested")
    largest, other = (
        dense_means(part, "line", ["nested"], "y")[0]
        for _, part in table.groupby(table["trial"] >= "t2")
    )
    np.testing.assert_allclose(found["y"][:18], largest[found["IID"][:18]])
    assert found["y"][18:].isna().all()
    with pytest.warns(GwasbfWarning, match="is given the same mean"):
        found = gwasbf.means(pheno=table, factors="nested", centre_sets=True)
    expected = other[found["IID"][18:]] - other.mean() + largest.mean()
    np.testing.assert_allclose(found["y"][18:], expected)


def test_a_chain_of_a_thousand_trials_is_connected():
    """Each trial shares just one line with the next, and there is no noise."""
    rng, trial = np.random.default_rng(0), np.repeat(np.arange(1000), 4)
    line = 3 * trial + np.tile(np.arange(4), 1000)
    truth = rng.normal(size=3001)
    table = pd.DataFrame({"IID": line, "t": trial, "y": truth[line] + rng.normal(size=1000)[trial]})
    with pytest.warns(GwasbfWarning, match="Too few are repeated"):
        found = gwasbf.means(pheno=table, factors="t")
    assert np.ptp(found["y"] - truth) < 1e-8 and found["se(y)"].isna().all()


def test_the_table_serves_as_pheno_and_the_error_for_a_repeat_names_it(tmp_path):
    bfile = write_plink(tmp_path / "g", random_calls(np.random.default_rng(0), 5, 30))
    with pytest.raises(GwasbfError, match=r"is repeated; average .* `gwasbf means`"):
        gwasbf.assoc(bfile=bfile, pheno=plots())
    gwasbf.means(pheno=plots(), factors="trial", out=tmp_path / "means.tsv")
    scan = gwasbf.assoc(bfile=bfile, pheno=tmp_path / "means.tsv")
    assert set(scan["trait"]) == {"y"} and set(scan["n"]) == {30}


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        (lambda t: t[["trial", "line", "y"]], {}, "trial is taken for the lines' IDs"),
        (lambda t: t.reset_index(names="plot"), {}, "no ID in its first column, plot, is repeated"),
        (lambda t: t.replace({"trial": {"t1": "T0"}}), {}, "is also written"),
        (lambda t: t.assign(y=t["trial"].str[1].astype(int)), {}, "does not differ between lines"),
        (lambda t: t.assign(y=-t["y"]), {"transform": "log"}, "values of 0 or less"),
        (lambda t: t, {"pheno_name": "trial"}, "holds the IDs or a factor"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(change, given, message):
    with pytest.raises(GwasbfError, match=message):
        gwasbf.means(pheno=change(plots()), factors="trial", **given)
