import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_support import gblup, herd, kernel_of, restricted_log_likelihood, standardize
from scipy import optimize
from support import run_peer, write_plink

import gwasbf
from gwasbf import GwasbfError

TRAIN = np.arange(70)
BOTH_SPACES = pytest.mark.parametrize("n_snps", [30, 150])


def assert_same_predictions(first, second):
    numbers = ["prediction", "sd", "low", "high"]
    assert_allclose(first[numbers], second[numbers], rtol=1e-8)


@BOTH_SPACES
def test_bayes_equals_dense_gblup_and_ridge(tmp_path, n_snps):
    study = herd(tmp_path, n_snps=n_snps)
    model = gwasbf.fit(pheno=study.pheno(TRAIN), **study.inputs)
    vg, ve = model.summary.loc[0, ["vg", "ve"]]
    assert 0.2 < vg / (vg + ve) < 0.95
    x = study.x
    mean, total, g, genetic = gblup(vg * x @ x.T / n_snps, ve, study.w, study.y, TRAIN)
    found = gwasbf.predict(model, **study.inputs)
    assert_allclose(found["prediction"], mean, atol=1e-9)
    assert_allclose(found["sd"], np.sqrt(total.diagonal() + ve), atol=1e-9)
    assert_allclose(found["high"], mean + 1.959964 * found["sd"], atol=1e-6)
    assert_allclose(found["genetic"], g, atol=1e-9)
    assert_allclose(found["genetic_sd"], np.sqrt(genetic.diagonal()), atol=1e-9)

    penalty = n_snps * ve / vg
    ridge = gwasbf.fit(pheno=study.pheno(TRAIN), model="ridge", penalty=penalty, **study.inputs)
    assert_allclose(gwasbf.predict(ridge, **study.inputs)["prediction"], mean, atol=1e-9)
    assert_allclose(ridge.effects()["effect"], model.effects()["effect"], atol=1e-9)

    design = np.column_stack([study.w, x])[TRAIN]
    prior = np.diag([0] * 4 + [n_snps / vg] * n_snps)
    sd = np.sqrt(np.linalg.inv(design.T @ design / ve + prior).diagonal()[4:])
    scale = np.nan_to_num(study.calls - np.nanmean(study.calls, axis=1, keepdims=True)).std(axis=1)
    assert_allclose(model.effects()["sd"], sd / scale, rtol=1e-8)


@BOTH_SPACES
def test_the_variances_are_those_of_heritability(tmp_path, n_snps):
    study = herd(tmp_path, n_snps=n_snps)
    ours = gwasbf.fit(pheno=study.pheno(), **study.inputs).summary
    theirs = gwasbf.heritability(pheno=study.pheno(), **study.inputs)
    assert_allclose(ours[["vg", "ve", "h2"]], theirs[["vg", "ve", "h2"]], rtol=1e-7)


@pytest.mark.parametrize(
    ("n_snps", "kernels"),
    [
        (25, ["dominance", "additive"]),
        (150, ["additive", "dominance", "epistasis"]),
        (25, ["gaussian"]),
    ],
)
def test_kernels_equal_the_dense_posterior_at_the_highest_evidence(tmp_path, n_snps, kernels):
    study = herd(tmp_path, n_snps=n_snps, seed=3)
    matrices = np.array([kernel_of(name, study.calls, TRAIN) for name in kernels])
    options = {"pheno": study.pheno(TRAIN), "kernel": kernels, **study.inputs}
    variances = [0.7, 0.4, 0.3][: len(kernels)]
    model = gwasbf.fit(variances=[*variances, 0.8], **options)
    prior = np.tensordot(variances, matrices, 1)
    mean, total, g, genetic = gblup(prior, 0.8, study.w, study.y, TRAIN)
    found = gwasbf.predict(model, **study.inputs)
    assert_allclose(found["prediction"], mean, atol=1e-9)
    assert_allclose(found["sd"] ** 2, total.diagonal() + 0.8, atol=1e-9)
    assert_allclose(found["genetic"], g, atol=1e-9)
    for of, centre, covariance in (
        ("trait", mean, total + 0.8 * np.eye(90)),
        ("mean", mean, total),
        ("genetic", g, genetic),
    ):
        draws = gwasbf.predict(
            model, draws=4000, draws_of=of, keep=study.ids(slice(65, 80)), **study.inputs
        )
        white = np.linalg.solve(
            np.linalg.cholesky(covariance[65:80, 65:80]),
            draws.filter(like="draw_").to_numpy() - centre[65:80, None],
        )
        assert_allclose(white @ white.T / 4000, np.eye(15), atol=5 * np.sqrt(2 / 4000))

    def depth(values):
        v = np.tensordot(values[:-1], matrices[:, :70, :70], 1) + values[-1] * np.eye(70)
        return -restricted_log_likelihood(v, study.w[TRAIN], study.y[TRAIN])

    size = len(kernels) + 1
    best = optimize.minimize(depth, np.full(size, 0.5), bounds=[(1e-6, None)] * size)
    row = gwasbf.fit(**options).summary.iloc[0]
    names = [f"vg_{name}" for name in kernels] if len(kernels) > 1 else ["vg"]
    assert depth(row[[*names, "ve"]].to_numpy(float)) < best.fun + 1e-3


@pytest.mark.parametrize(
    ("n_snps", "kernel"),
    [(20, "additive"), (60, "additive"), (150, "additive"), (150, "additive,dominance")],
    ids=["cross-products", "changes space", "calls", "dominance"],
)
def test_batches_equal_one_joint_fit(tmp_path, n_snps, kernel):
    study, first = herd(tmp_path, n_snps=n_snps), tmp_path / "first.model"
    fixed = {
        "kernel": kernel,
        "variances": [0.6] * len(kernel.split(",")) + [0.9],
        "basis": "age:rbf:3",
    }
    gwasbf.fit(pheno=study.pheno(slice(41)), out=first, **fixed, **study.inputs)
    # The second batch comes in its own file, with its SNPs reversed and its alleles swapped.
    batch = write_plink(
        tmp_path / "batch", 2 - study.calls[::-1, 41:69], ids=study.covar["IID"][41:69]
    )
    bim = pd.read_csv(f"{study.bfile}.bim", sep=r"\s+", header=None)
    bim.iloc[::-1, [0, 1, 2, 3, 5, 4]].to_csv(f"{batch}.bim", sep="\t", header=False, index=False)
    second = gwasbf.fit(update=first, bfile=batch, pheno=study.pheno(), covar=study.covar)
    third = gwasbf.fit(update=second, pheno=study.pheno([69]), **study.inputs)
    joint = gwasbf.fit(pheno=study.pheno(TRAIN), **fixed, **study.inputs)
    assert third.summary.loc[0, "n"] == 70
    found, wanted = (gwasbf.predict(each, **study.inputs) for each in (third, joint))
    assert_same_predictions(found, wanted)
    assert_allclose(found["genetic"], wanted["genetic"], atol=1e-9)
    assert found["in_training"].tolist() == [1] * 70 + [0] * 20


def test_an_update_keeps_the_first_batchs_scaling_and_bandwidth(tmp_path):
    study, first = herd(tmp_path, n_snps=40), np.arange(45)
    options = {"pheno": study.pheno(), **study.inputs}
    model = gwasbf.fit(
        keep=study.ids(first), kernel="additive,gaussian", variances="0.5,0.7,0.9", **options
    )
    model = gwasbf.fit(update=model, keep=study.ids(slice(45, 70)), **options)
    x = standardize(study.calls, first)
    distances = ((x[:, None] - x) ** 2).mean(axis=2)
    gaussian = np.exp(-distances / distances[:45, :45][np.triu_indices(45, 1)].mean())
    prior = 0.5 * x @ x.T / 40 + 0.7 * gaussian / (1 - gaussian[:45, :45].mean())
    mean, total, _, _ = gblup(prior, 0.9, study.w, study.y, TRAIN)
    found = gwasbf.predict(model, **study.inputs)
    assert_allclose(found["prediction"], mean, atol=1e-8)
    assert_allclose(found["sd"] ** 2, total.diagonal() + 0.9, atol=1e-8)


def test_an_update_refuses_what_would_mislead(tmp_path):
    study = herd(tmp_path, n_snps=30)
    model = gwasbf.fit(pheno=study.pheno(slice(40)), **study.inputs)
    with pytest.raises(
        GwasbfError, match=r"already learned y from 2 of these samples \('s38', 's39'"
    ):
        gwasbf.fit(update=model, pheno=study.pheno(slice(38, 60)), **study.inputs)
    later = {"pheno": study.pheno(slice(40, 60)), **study.inputs}
    with pytest.raises(GwasbfError, match=r"lacks 50\.0% of the model's SNPs"):
        gwasbf.fit(update=model, region="1:1-15000", **later)
    with pytest.raises(GwasbfError, match="--variances does not apply to --update"):
        gwasbf.fit(update=model, variances="1,1", **later)
    with pytest.raises(GwasbfError, match="site is 'west' for sample 's41'"):
        gwasbf.fit(update=model, **later | {"covar": study.covar.replace("south", "west")})
    ridge = gwasbf.fit(pheno=study.pheno(slice(40)), model="ridge", penalty=5, **study.inputs)
    with pytest.raises(GwasbfError, match="needs a posterior"):
        gwasbf.fit(update=ridge, **later)


def test_a_batch_of_ones_and_twos_is_not_taken_for_cases_and_controls():
    table = pd.DataFrame({"IID": list("abcde"), "y": [0.5, 3.0, 4.0, 1.0, 2.0]})
    model = gwasbf.fit(update=gwasbf.fit(pheno=table[:3]), pheno=table[3:])
    assert_allclose(gwasbf.predict(model, pheno=table)["prediction"], 2.1)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "ridge", "penalty": 40}], ids=["bayes", "ridge"]
)
def test_a_fold_is_a_fit_without_its_samples(tmp_path, settings):
    study = herd(tmp_path)
    options = {"pheno": study.pheno(), "basis": "age:sigmoid:3", **study.inputs}
    held = gwasbf.fit(folds=3, **settings, **options).held_out
    fold = held[held["fold"] == 2]
    scaled = settings | ({"penalty": 40 * 60 / 90} if settings else {})
    model = gwasbf.fit(remove=fold[["IID"]], **scaled, **options)
    found = gwasbf.predict(model, keep=fold[["IID"]], **study.inputs)
    assert_allclose(fold["prediction"], found["prediction"], atol=1e-8)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "lasso", "penalty": 20}], ids=["bayes", "lasso"]
)
def test_plink2_scores_the_effects_to_the_genetic_values(tmp_path, settings):
    study = herd(tmp_path)
    model = gwasbf.fit(
        pheno=study.pheno(TRAIN), effects=tmp_path / "e.tsv", **settings, **study.inputs
    )
    score = ["--score", tmp_path / "e.tsv", "header", "cols=+scoresums"]
    run_peer("plink2", "--bfile", study.bfile, *score, "--threads", 1, "--out", tmp_path / "p")
    sums = pd.read_csv(tmp_path / "p.sscore", sep="\t")["SCORE1_SUM"]
    genetic = gwasbf.predict(model, **study.inputs)["genetic"]
    assert genetic.std() > 0.3
    assert np.ptp(sums - genetic) < 2e-5


def coverage(model_options, data, n, folds=4):
    """Pooled over folds and traits, through `fit --remove` and `predict --keep`."""
    fam = pd.read_csv(f"{data['bfile']}.fam", sep=r"\s+", header=None, dtype=str)
    ids = fam[[0, 1]].set_axis(["FID", "IID"], axis=1).sample(n, random_state=1)
    rows = []
    for fold in range(folds):
        model = gwasbf.fit(keep=ids, remove=ids[fold::folds], threads=1, **model_options, **data)
        new = {name: data[name] for name in ("bfile", "pheno")}
        rows.append(gwasbf.predict(model, keep=ids[fold::folds], threads=1, **new))
    rows = pd.concat(rows).dropna(subset="observed")
    return rows["observed"].between(rows["low"], rows["high"]).mean()


def test_intervals_cover_held_out_mice(mice):
    fam = pd.read_csv(f"{mice}.fam", sep=r"\s+", header=None)
    data = {"bfile": mice, "pheno": fam[[1, 5, 10]].set_axis(["IID", "cd8", "mch"], axis=1)}
    assert 0.92 <= coverage({}, data, 700, folds=3) <= 0.98


def test_intervals_cover_held_out_maize(public_data):
    data = {"bfile": public_data / "maize/maize", "pheno": public_data / "maize/Mur13W.pheno"}
    assert 0.92 <= coverage({"chr": "9,10"}, data, 246) <= 0.98


@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_a_fit_warns_where_h2_is_within_two_standard_errors_of_zero(tmp_path, caplog, solver):
    study, rng, seen = herd(tmp_path), np.random.default_rng(0), set()
    for noise in (0, 1, 2, 3):
        pheno = study.pheno(y=study.y + rng.normal(0, noise, 90))
        row = gwasbf.heritability(pheno=pheno, **study.inputs).iloc[0]
        caplog.clear()
        gwasbf.fit(pheno=pheno, solver=solver, **study.inputs)
        seen.add(warned := "may be far too small" in caplog.text)
        assert warned == (0 < row.h2 < 2 * row.se)
    assert seen == {True, False}
