"""`fit --kinship`, and the reliability of every model's breeding values."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_support import gblup, herd, kernel_of, restricted_log_likelihood
from scipy import optimize
from support import sample_ids

import gwasbf

SAMPLES = Path(__file__).parents[1] / "samples"
TRAIN = np.flatnonzero(np.arange(90) % 4).tolist()


def pedigree(n):
    """The numerator relationships of ten founders and their descendants, some inbred."""
    matrix = np.eye(n)
    for child in range(10, n):
        sire, dam = child // 4, child - 1 - child % 7
        matrix[child, :child] = matrix[:child, child] = matrix[[sire, dam], :child].mean(axis=0)
        matrix[child, child] = 1 + matrix[sire, dam] / 2
    return matrix


def labelled(matrix):
    return pd.DataFrame(matrix, *[sample_ids(len(matrix))] * 2)


@pytest.fixture(scope="module")
def animals(tmp_path_factory):
    return herd(tmp_path_factory.mktemp("herd"))


@pytest.fixture(scope="module")
def model(animals):
    options = {"pheno": animals.pheno(TRAIN), "covar": animals.covar, "variances": "0.8,1.1"}
    return gwasbf.fit(kinship=labelled(pedigree(90)), **options)


def assert_dense_blup(rows, genetic, noise, w, y, train):
    mean, covariance, values, errors = gblup(genetic, noise, w, y, train)
    assert_allclose(rows.prediction, mean, atol=1e-8)
    assert_allclose(rows.sd**2, covariance.diagonal() + noise, atol=1e-8)
    assert_allclose(rows.genetic, values, atol=1e-8)
    assert_allclose(rows.reliability, 1 - errors.diagonal() / genetic.diagonal(), atol=1e-8)


def test_samples_without_a_record_get_the_dense_blup(animals, model):
    rows = gwasbf.predict(model, covar=animals.covar)
    assert rows.IID.tolist() == sample_ids(90)
    assert np.flatnonzero(rows.in_training).tolist() == sorted(TRAIN)
    assert_dense_blup(rows, 0.8 * pedigree(90), 1.1, animals.w, animals.y, TRAIN)


def test_a_sample_without_covariates_keeps_its_breeding_value(animals, model):
    with pytest.warns(gwasbf.GwasbfWarning, match="only a genetic value"):
        rows = gwasbf.predict(model)
    assert rows.prediction.isna().all()
    whole = gwasbf.predict(model, covar=animals.covar)
    assert_allclose(rows[["genetic", "reliability"]], whole[["genetic", "reliability"]])


def test_keep_chooses_the_records_and_then_the_rows(animals, model):
    options = {"pheno": animals.pheno(), "covar": animals.covar, "variances": "0.8,1.1"}
    kept = gwasbf.fit(
        kinship=labelled(pedigree(90)).iloc[::-1, ::-1], keep=animals.ids(TRAIN), **options
    )
    rows = gwasbf.predict(kept, covar=animals.covar, keep=animals.ids([2, 5])).set_index("IID")
    whole = gwasbf.predict(model, covar=animals.covar).set_index("IID")
    assert sorted(rows.index) == ["s2", "s5"]
    assert_allclose(rows.prediction, whole.prediction[rows.index])


def test_genotypes_only_list_the_samples(animals, tmp_path):
    np.savetxt(tmp_path / "unlabelled.txt", pedigree(90))
    options = {"pheno": animals.pheno(), "variances": "1,1", **animals.inputs}
    fitted = gwasbf.fit(kinship=tmp_path / "unlabelled.txt", **options)
    rows = gwasbf.predict(fitted, covar=animals.covar)
    assert_dense_blup(rows, pedigree(90), 1, animals.w, animals.y, np.arange(90))
    fitted = gwasbf.fit(kinship=labelled(pedigree(80)), **options)
    with pytest.warns(gwasbf.GwasbfWarning, match="10 samples .* are not in the model's kinship"):
        rows = gwasbf.predict(fitted, **animals.inputs)
    assert_dense_blup(rows, pedigree(80), 1, animals.w[:80], animals.y[:80], np.arange(80))


def test_variances_are_those_of_reml_on_the_matrix_as_given(animals):
    kinship = 3 * animals.x @ animals.x.T / 150 + 0.5
    options = {"kinship": labelled(kinship), "pheno": animals.pheno(), "covar": animals.covar}
    found = gwasbf.fit(**options).summary.iloc[0]

    def depth(logs):
        genetic, noise = np.exp(logs)
        return -restricted_log_likelihood(
            genetic * kinship + noise * np.eye(90), animals.w, animals.y
        )

    best = optimize.minimize(depth, [0, 0], method="Nelder-Mead", options={"xatol": 1e-6})
    assert_allclose([found.vg, found.ve], np.exp(best.x), rtol=1e-4)
    assert_allclose(found.h2, gwasbf.heritability(**options).h2[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"model": "lasso"}, "--kinship applies only to --model bayes"),
        ({"solver": "iterative"}, "--kinship cannot be used with --solver iterative"),
        ({"kernel": "gaussian"}, "--kernel cannot be used with --kinship"),
        ({"effects": "effects.tsv"}, "--effects needs SNPs"),
        ({"kinship": labelled(np.eye(90))}, "all equally related"),
        ({"kinship": labelled(np.ones((90, 90)))}, "all equally related"),
        ({"kinship": labelled(pedigree(90) - 0.6 * np.eye(90))}, "no covariance matrix"),
    ],
)
def test_fits_that_cannot_be_made_are_refused(animals, more, message):
    with pytest.raises(gwasbf.GwasbfError, match=message):
        gwasbf.fit(**{"kinship": labelled(pedigree(90)), "pheno": animals.pheno()} | more)


def test_the_inverse_of_a_pedigree_is_refused(animals):
    with pytest.raises(gwasbf.GwasbfError, match="the inverse of a pedigree"):
        gwasbf.fit(kinship=labelled(np.linalg.inv(pedigree(90))), pheno=animals.pheno(TRAIN))


def test_what_needs_snps_is_refused(animals, model):
    with pytest.raises(gwasbf.GwasbfError, match="--draws needs a model of SNPs"):
        gwasbf.predict(model, draws=3)
    with pytest.raises(gwasbf.GwasbfError, match="--update cannot add to the model of a kinship"):
        gwasbf.fit(update=model, pheno=animals.pheno())
    with pytest.raises(gwasbf.GwasbfError, match="needs SNPs"):
        model.effects()


def test_a_stored_model_of_version_4_gives_the_dense_blup():
    """It was fitted to the first 20 samples, with the trait sin(i) and the variances 1 and 2."""
    rows = gwasbf.predict(SAMPLES / "model-v4-kinship.model")
    y = np.sin(np.arange(30))
    assert_dense_blup(rows, pedigree(30), 2, np.ones((30, 1)), y, np.arange(20))


def test_only_the_model_of_a_kinship_takes_version_4(animals, tmp_path):
    for source, version in (
        ({"kinship": labelled(pedigree(90))}, 4),
        ({"bfile": animals.bfile}, 3),
    ):
        gwasbf.fit(**source, pheno=animals.pheno(), out=tmp_path / str(version))
        with zipfile.ZipFile(tmp_path / str(version)) as archive:
            assert json.loads(archive.read("header.json"))["format_version"] == version


@pytest.mark.parametrize("n_snps", [40, 150], ids=["in feature space", "in sample space"])
def test_reliability_of_gblup(tmp_path, n_snps):
    animals = herd(tmp_path, n_snps=n_snps)
    fitted = gwasbf.fit(**animals.inputs, pheno=animals.pheno(TRAIN), variances="0.8,1.1")
    rows = gwasbf.predict(fitted, **animals.inputs)
    assert rows.columns[-1] == "reliability"
    assert_dense_blup(
        rows, 0.8 * animals.x @ animals.x.T / n_snps, 1.1, animals.w, animals.y, TRAIN
    )


def test_reliability_of_other_models(animals):
    def reliability(predicting=None, **options):
        fitted = gwasbf.fit(**animals.inputs, pheno=animals.pheno(TRAIN), **options)
        return gwasbf.predict(fitted, **animals.inputs, **predicting or {}).reliability

    genetic = 0.8 * kernel_of("gaussian", animals.calls, TRAIN)
    errors = gblup(genetic, 1.1, animals.w, animals.y, TRAIN)[3]
    expected = 1 - errors.diagonal() / genetic.diagonal()
    assert_allclose(reliability(kernel="gaussian", variances="0.8,1.1"), expected, atol=1e-6)
    exact = reliability(variances="0.8,1.1")
    drawn = reliability(variances="0.8,1.1", solver="iterative")
    assert abs((drawn - exact).mean()) < 0.02 and (drawn - exact).std() < 0.06
    fewer = reliability({"exclude": [f"rs{snp}" for snp in range(60)]}, variances="0.8,1.1")
    assert fewer.mean() < 0.7 * exact.mean()
    assert reliability(model="ridge").isna().all()
    assert reliability(variances="0,1").isna().all()


@pytest.fixture(scope="module")
def wheat(public_data):
    table = pd.read_csv(public_data / "wheat/wheat.csv", dtype={"IID": str})
    return public_data / "wheat", table, {"pheno_name": "E1", "threads": 1}


def test_wheat_gives_the_figures_of_rrblup(wheat):
    folder, table, options = wheat
    found = gwasbf.fit(bfile=folder / "wheat", pheno=table, **options).summary.iloc[0]
    assert_allclose([found.vg, found.ve], [0.5288, 0.5320], atol=5e-5)
    # rrBLUP was given one kinship, whereas a fit of SNPs scales them anew in each fold.
    kinship = gwasbf.kinship(bfile=folder / "wheat")
    fitted = gwasbf.fit(kinship=kinship, pheno=table, fold_by="set", folds=10, **options)
    assert_allclose(fitted.summary.cv_r[0], 0.524, atol=5e-4)


def test_wheats_pedigree_gives_the_dense_blup(wheat):
    folder, table, options = wheat
    path, train = folder / "pedigree_kinship.csv.gz", np.flatnonzero(table["set"] != 1)
    fitted = gwasbf.fit(kinship=path, pheno=table.iloc[train], **options)
    vg, ve = fitted.summary.loc[0, ["vg", "ve"]]
    genetic, rows = vg * pd.read_csv(path, index_col=0).to_numpy(), gwasbf.predict(fitted)
    assert rows.IID.tolist() == table.IID.tolist()
    assert_dense_blup(rows, genetic, ve, np.ones((599, 1)), table.E1.to_numpy(), train)
