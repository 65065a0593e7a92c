"""`run` across environments and across traits, on panels whose genes are known."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import least_squares, table
from support import random_calls, sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError, UsageError

N, MAIN, CROSSOVER = 150, 10, 700
EFFECTS = {"dry": -0.7, "wet": 0.7, "hot, late": 0.0, "tiny": 0.0}


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Two replicates. The trial `tiny` has 12 lines, and the line `check` has no genotypes."""
    folder, rng = tmp_path_factory.mktemp("trials"), np.random.default_rng(0)
    calls = random_calls(rng, 1000, N + 1)
    calls[[MAIN, CROSSOVER]] = rng.binomial(2, 0.5, (2, N + 1))
    own = 2 * calls[MAIN] + 0.5 * rng.normal(size=N + 1)
    parts = [
        pd.DataFrame({"trial": trial, "rep": rep, "line": [*sample_ids(N), "check"]})
        .assign(y=10 * place + own + effect * calls[CROSSOVER] + rng.normal(size=N + 1))
        .head(12 if trial == "tiny" else N + 1)
        for place, (trial, effect) in enumerate(EFFECTS.items(), 1)
        for rep in (1, 2)
    ]
    pd.concat(parts).to_csv(folder / "plots.csv", index=False)
    bfile = write_plink(folder / "g", calls[:, :N], chrom=np.repeat([1, 2, 3, 4], 250))
    given = {"bfile": bfile, "pheno": folder / "plots.csv", "id_column": "line", "threads": 1}
    return given | {"environment": "trial"}, calls[:, :N], pd.concat(parts)


@pytest.fixture(scope="module")
def study(panel, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, gwasbf.run(**panel[0], out=out)


def test_a_main_effect_and_a_crossover_are_told_apart(study):
    loci = read(study[0] / "gxe.tsv").set_index("found_by")
    assert loci["snp"].to_dict() == {"main": f"rs{MAIN}", "gxe": f"rs{CROSSOVER}"}
    assert loci.loc["main", "p_gxe"] > 0.05 and loci.loc["gxe", "p_main"] > 0.05
    assert study[1].traits["trait"].tolist() == ["y"]
    assert any("under 30 analysed lines in tiny" in text for text in study[1].choices)
    assert (study[0] / "effects.pdf").read_bytes().startswith(b"%PDF")


def test_each_environment_has_the_effect_on_its_averaged_replicates(panel, study):
    _, calls, plots = panel
    cells = plots.pivot_table("y", "line", "trial").loc[sample_ids(N)]
    rows = read(study[0] / "effects.tsv").query(f"snp == 'rs{CROSSOVER}'").set_index("environment")
    assert set(rows.index) == {"dry", "wet", "hot, late"}
    for trial, row in rows.iterrows():
        fit = least_squares(calls[CROSSOVER], np.empty((N, 0)), cells[trial].to_numpy())
        assert (row["beta"], row["se"]) == pytest.approx((fit["beta"], fit["se"]), rel=1e-5)


def test_the_test_of_gxe_is_close_to_hotellings(panel, study):
    _, calls, plots = panel
    cells = plots.pivot_table("y", "line", "trial").loc[sample_ids(N)].drop(columns="tiny")
    differences = np.diff(cells.to_numpy(), axis=1)
    exact = [least_squares(differences.T, np.empty((N, 0)), x)["neg_log10_p"] for x in calls[:200]]
    found = read(study[0] / "scan-gxe.tsv")[:200]
    np.testing.assert_allclose(found["neg_log10_p"], exact, rtol=0.15, atol=0.03)
    assert found["beta"].isna().all() and found["p_het"].isna().all()


def test_the_saved_commands_begin_with_the_means(study):
    commands = [shlex.split(line)[1] for line in study[1].commands]
    assert commands[0] == "means" and commands[-4:] == ["meta", "loci", "gxe", "report"]
    assert all(line in (study[0] / "commands.sh").read_text() for line in study[1].commands)


def test_the_largest_tables_are_packed_or_removed(study):
    assert read(study[0] / "scan-environments.tsv.gz")["trait"].nunique() == 3
    assert not list(study[0].glob("scan-contrasts*"))
    assert "scan-contrasts.parquet" in (study[0] / "commands.sh").read_text().splitlines()[-1]


def test_an_error_before_the_choices_leaves_nothing(panel, tmp_path):
    with pytest.raises(GwasbfError, match="no sample IDs in common"):
        given = panel[0] | {"id_column": "rep"}
        gwasbf.run(**given, out=tmp_path / "study")
    with pytest.raises(UsageError, match="--covar needs a row for each line"):
        gwasbf.run(**panel[0], covar=panel[0]["pheno"], out=tmp_path / "study")
    assert not list(tmp_path.iterdir())


def test_weights_covariates_and_a_transform_reach_the_steps(panel, tmp_path):
    table(age=np.arange(N) / 7).to_csv(tmp_path / "age.tsv", sep="\t", index=False)
    given = {"covar": tmp_path / "age.tsv", "weights": "se", "transform": "log", "chr": 1}
    given["where"] = ["trial=dry", "trial=wet"]
    result = gwasbf.run(**panel[0], **given, out=tmp_path / "o")
    plots = panel[2].query("trial in ['dry', 'wet']")
    means = read(tmp_path / "o/means.tsv").set_index("IID")["y"].sort_index()
    np.testing.assert_allclose(means, np.log(plots["y"]).groupby(plots["line"]).mean(), rtol=1e-6)
    weighted = [shlex.split(line)[1] for line in result.commands if "--weights se" in line]
    assert weighted == ["assoc", "loci", "finemap"]
    assert result.traits[["model", "transform"]].to_numpy().tolist() == [["lmm", "log"]]
    assert read(tmp_path / "o/gxe.tsv")["p_gxe"].notna().all()


def test_a_skewed_trait_in_unlinked_trials_gets_the_right_notes(panel, tmp_path):
    plots = panel[2].query("trial != 'tiny'")
    is_first = plots["line"].isin(sample_ids(N // 2))
    plots = plots[is_first == (plots["trial"] == "dry")]
    plots = plots.assign(y=np.exp(plots["y"] - plots.groupby("trial")["y"].transform("mean")))
    plots.to_csv(tmp_path / "plots.csv", index=False)
    given = panel[0] | {"pheno": tmp_path / "plots.csv", "chr": 3}
    choices = " ".join(gwasbf.run(**given, out=tmp_path / "o").choices)
    assert "none for 1 environment with under 30 analysed lines that are in a larger" in choices
    assert "a main effect will show as G×E: try --transform log" in choices


def several_traits(panel, folder, **columns):
    table(**columns).to_csv(folder / "y.tsv", sep="\t", index=False)
    return gwasbf.run(bfile=panel[0]["bfile"], pheno=folder / "y.tsv", out=folder / "o", threads=1)


def test_a_joint_test_finds_what_no_single_trait_shows(panel, tmp_path, monkeypatch):
    monkeypatch.setattr("gwasbf.commands.run.several_traits.MOST_CORRELATED", {np.inf: 2})
    rng, gene = np.random.default_rng(1), panel[1][MAIN]
    shared, noise = 3 * rng.normal(size=N), rng.normal(size=(2, N))
    columns = {"a": shared + 0.6 * gene + noise[0], "b": shared - 0.6 * gene + noise[1]}
    result = several_traits(panel, tmp_path, **columns, ill=rng.integers(0, 2, N))
    assert not result.traits["loci"].any()
    assert read(tmp_path / "o/loci-joint.tsv")["snp"].tolist() == [f"rs{MAIN}"]
    assert stats.kstest(read(tmp_path / "o/scan-joint.tsv")["p"], "uniform").pvalue > 0.01
    assert read(tmp_path / "o/correlation.tsv")[["trait_1", "trait_2"]].to_numpy().tolist() == [
        ["a", "b"]
    ]
    assert any("That leaves out ill." in text for text in result.choices)


def test_a_step_across_traits_that_fails_does_not_stop_the_study(panel, tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("gwasbf.commands.correlation.correlation", exhausted)
    metres = np.random.default_rng(1).normal(size=N)
    result = several_traits(panel, tmp_path, metres=metres, feet=metres / 0.3048)
    assert any("goes on without `gwasbf meta`" in text for text in result.warnings)
    assert any("without `gwasbf correlation`: MemoryError" in text for text in result.warnings)
    assert result.report.exists() and "joint.tsv" not in (tmp_path / "o/commands.sh").read_text()
