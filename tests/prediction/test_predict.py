import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_support import herd
from support import random_calls, run_cli, run_peer, sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError
from gwasbf.io.model_file import read_model, write_model

SAMPLES = Path(__file__).parents[1] / "samples"
NUMBERS = ["prediction", "sd", "genetic", "genetic_sd"]
BIM = ["chrom", "snp", "cm", "pos", "a", "b"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """SNPs 0 to 9 are A/T, and the others A/G."""
    study = herd(tmp_path_factory.mktemp("predict"))
    bim = read_bim(study.bfile)
    bim.loc[:9, "b"] = "T"
    write_bim(study.bfile, bim)
    return study


@pytest.fixture(scope="module")
def model(study):
    return gwasbf.fit(pheno=study.pheno(slice(70)), **study.inputs)


def read_bim(prefix):
    return pd.read_csv(f"{prefix}.bim", sep=r"\s+", names=BIM, dtype={"chrom": str})


def write_bim(prefix, bim):
    bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)


def predict_from(model, study, folder, calls, bim, **options):
    prefix = write_plink(folder / "new", calls)
    write_bim(prefix, bim)
    found = gwasbf.predict(
        model, bfile=prefix, covar=study.covar, matches=folder / "m.tsv", **options
    )
    return found, pd.read_csv(folder / "m.tsv", sep="\t")["status"]


def test_snps_are_found_by_id_or_position_and_turned(model, study, tmp_path):
    calls, bim = study.calls.copy(), read_bim(study.bfile).assign(chrom="chr01")
    bim.loc[20:39, "snp"] = "."
    bim.loc[40:59, "pos"] += 7
    bim.loc[60:69, ["a", "b"]] = "a", "g"
    bim.loc[::3, ["a", "b"]] = bim.loc[::3, ["b", "a"]].to_numpy()
    calls[::3] = 2 - calls[::3]
    # Another allele at a site of the model's, under the same ID.
    bim, calls = pd.concat([bim, bim[71:72].assign(a="C")]), np.vstack([calls, calls[0]])
    order = np.random.default_rng(0).permutation(151)
    found, status = predict_from(model, study, tmp_path, calls[order], bim.iloc[order])
    assert status.tolist() == ["swapped", "same", "same"] * 50
    assert_allclose(found[NUMBERS], gwasbf.predict(model, **study.inputs)[NUMBERS], atol=1e-12)


def test_a_changed_strand_puts_ambiguous_snps_in_doubt(model, study, tmp_path, caplog):
    calls, bim = study.calls.copy(), read_bim(study.bfile)
    bim.loc[10, ["a", "b"]] = "T", "C"
    bim.loc[11, ["a", "b"]], calls[11] = ("C", "T"), 2 - calls[11]
    kept, _ = predict_from(model, study, tmp_path, calls, bim, ambiguous="keep")
    assert_allclose(kept[NUMBERS], gwasbf.predict(model, **study.inputs)[NUMBERS], atol=1e-12)
    bim.loc[12, "a"] = "C"
    found, status = predict_from(model, study, tmp_path, calls[:-1], bim[:-1])
    assert status[:13].tolist() == ["ambiguous"] * 10 + ["flipped", "flipped_swapped", "mismatched"]
    assert status[13:].tolist() == ["same"] * 136 + ["absent"]
    assert "10 of the model's SNPs are A/T or C/G" in caplog.text
    used = ~status.isin(["ambiguous", "mismatched", "absent"]).to_numpy()
    effects = model.effects()
    centred = np.nan_to_num(study.calls.T - 2 * effects["eaf"].to_numpy())
    assert_allclose(found["genetic"], centred[:, used] @ effects["effect"][used], atol=1e-10)


def test_a_snp_with_one_allele_in_the_new_file_still_matches(model, study, tmp_path):
    calls, bim = study.calls.copy(), read_bim(study.bfile)
    calls[30:32] = [[0], [2]]
    wanted, _ = predict_from(model, study, tmp_path, calls, bim)
    bim.loc[30:31, ["a", "b"]], calls[31] = [["0", "G"], ["0", "A"]], 0
    found, status = predict_from(model, study, tmp_path, calls, bim)
    assert status[30:32].tolist() == ["same", "swapped"]
    assert_allclose(found[NUMBERS], wanted[NUMBERS], atol=1e-12)


def test_positions_mean_nothing_in_another_build(model, study, tmp_path, caplog):
    bim = read_bim(study.bfile)
    bim["pos"] = np.roll(bim["pos"], 1)
    # The model's SNP 50 is gone, and a stranger has its position and alleles.
    bim.loc[50:51, "snp"], bim.loc[60, "chrom"] = ["new1", "new2"], "2"
    _, status = predict_from(model, study, tmp_path, study.calls, bim)
    assert status.tolist() == ["same"] * 50 + ["absent"] * 2 + ["same"] * 98
    assert f"1 SNPs ('{bim['snp'][60]}') are matched by ID, but lie on another" in caplog.text


def test_a_snp_without_any_call_is_absent(model, study, tmp_path):
    calls, bim = study.calls.copy(), read_bim(study.bfile)
    wanted, _ = predict_from(model, study, tmp_path, calls[:-9], bim[:-9])
    calls[-9:] = np.nan
    found, status = predict_from(model, study, tmp_path, calls, bim)
    assert status.tolist() == ["same"] * 141 + ["absent"] * 9
    assert_allclose(found[NUMBERS], wanted[NUMBERS])
    with pytest.raises(GwasbfError, match=r"lacks 6\.0%"):
        gwasbf.fit(
            update=model,
            bfile=tmp_path / "new",
            pheno=study.pheno(slice(70, 90)),
            covar=study.covar,
        )


def test_a_covariate_in_another_coding_is_named(study, caplog):
    covar = study.covar.assign(sex=np.resize([1, 2], 90))
    model = gwasbf.fit(pheno=study.pheno(), covar=covar)
    gwasbf.predict(model, covar=covar.assign(age=covar["age"] + 10))
    assert "well outside" not in caplog.text
    gwasbf.predict(model, covar=covar.assign(sex=covar["sex"] - 1))
    assert "45 values of sex, such as 0, lie well outside 1 to 2" in caplog.text


def test_cases_keep_the_words_of_training(study, tmp_path, caplog):
    ill = study.y > np.median(study.y)
    pheno = study.pheno(y=np.where(ill, "affected", "sound")).assign(z=ill * 1)
    gwasbf.fit(pheno=pheno[:70], covar=study.covar, out=tmp_path / "m")
    for rows in (pheno, pheno[~ill]):
        found = gwasbf.predict(tmp_path / "m", pheno=rows, covar=study.covar).query("trait == 'y'")
        assert_allclose(found["observed"][rows.index], ill[rows.index])
    assert "z is 0 for every sample that has it, so cases cannot be told" in caplog.text
    with pytest.raises(GwasbfError, match="neither the model's control, 'sound', nor its case"):
        gwasbf.fit(
            update=tmp_path / "m", pheno=pheno[70:].replace("affected", "ill"), covar=study.covar
        )


def test_a_sample_is_known_again_under_its_joined_ids():
    rows = pd.DataFrame({"FID": "f", "IID": sample_ids(9), "y": np.arange(9.0) ** 2})
    model = gwasbf.fit(pheno=rows[:4].assign(IID="f_" + rows["IID"]).drop(columns="FID"))
    model = gwasbf.fit(update=model, pheno=rows[4:7])
    assert gwasbf.predict(model, pheno=rows)["in_training"].tolist() == [1] * 7 + [0] * 2


def test_a_fold_by_or_a_penalty_that_does_nothing_is_named(study, caplog):
    pheno = study.pheno().assign(family=range(90))
    gwasbf.fit(pheno=pheno, model="lasso", penalty=1e6, fold_by="family", **study.inputs)
    assert "No two samples share" in caplog.text and "every effect is 0" in caplog.text
    gwasbf.fit(pheno=study.pheno(), model="ridge", penalty="1,2", folds=3, **study.inputs)
    assert "the largest penalty is the best" in caplog.text


def test_foreign_or_mislabelled_genotypes_are_caught(model, study, tmp_path, caplog):
    bim = read_bim(study.bfile)
    with pytest.raises(GwasbfError, match="has none of the model's SNPs"):
        predict_from(model, study, tmp_path, study.calls, bim.assign(snp="x", chrom="2"))
    predict_from(model, study, tmp_path, 2 - study.calls, bim)
    assert "rare in training" in caplog.text


@pytest.mark.parametrize(
    ("n_train", "settings"), [(150, {}), (400, {}), (400, {"model": "ridge", "penalty": 50})]
)
def test_intervals_widen_enough_for_absent_snps(tmp_path, n_train, settings):
    """In blocks of ten linked SNPs, whose small effects add up."""
    rng = np.random.default_rng(2)
    blocks = np.repeat(random_calls(rng, 20, 1400), 10, axis=0)
    calls = np.where(rng.random(blocks.shape) < 0.03, 1, blocks)
    y = rng.normal(size=200) @ calls
    y = y / y.std() + rng.normal(0, 0.35, 1400)
    pheno, bfile = (
        pd.DataFrame({"IID": sample_ids(1400), "y": y}),
        write_plink(tmp_path / "g", calls),
    )
    fitted = gwasbf.fit(bfile=bfile, pheno=pheno[:n_train], threads=1, **settings)
    whole, half = (
        gwasbf.predict(fitted, bfile=bfile, pheno=pheno, region=r) for r in (None, "1:1-100000")
    )
    assert half["sd"].mean() > 1.4 * whole["sd"].mean()
    assert 0.92 <= half.attrs["run"]["accuracy"]["y"]["coverage"] <= 0.99
    calls[100:, -1] = np.nan
    poor = gwasbf.predict(fitted, bfile=write_plink(tmp_path / "poor", calls))
    assert_allclose(poor["sd"], [*whole["sd"][:-1], half["sd"].iloc[-1]])


def test_a_missing_call_at_a_major_snp_widens_a_lassos_interval(study, tmp_path):
    calls = np.nan_to_num(study.calls)
    options = {"pheno": study.pheno(y=study.y + 9 * calls[20]), "model": "lasso", "penalty": 60}
    model = gwasbf.fit(bfile=write_plink(tmp_path / "old", calls), folds=3, **options)
    lost = model.effects()["effect"][20] ** 2 * calls[20].var()
    calls[20, 0] = calls[21, 1] = np.nan
    sd = gwasbf.predict(model, bfile=write_plink(tmp_path / "new", calls))["sd"]
    assert sd[1:].nunique() == 1
    assert sd[0] ** 2 - sd[1] ** 2 == pytest.approx(lost, rel=0.05)


def test_new_covariates_are_coded_as_in_training(study):
    covar = study.covar.assign(twice=2 * study.covar["age"], batch=np.resize([1, 2, 3, 10], 90))
    options = {"bfile": study.bfile, "pheno": study.pheno(slice(70)), "categorical": "batch"}
    model = gwasbf.fit(covar=covar, basis="age:rbf:4,age:poly:1", **options)
    wanted = gwasbf.predict(model, bfile=study.bfile, covar=covar)
    # Without the first levels, over a narrower range, in another order and letter case.
    some = covar.query("site != 'east' and batch > 2 and age > 40").iloc[::-1, [0, 4, 3, 2, 1]]
    some = some.assign(site=some["site"].str.upper(), extra="ignored")
    found = gwasbf.predict(model, bfile=study.bfile, covar=some)
    assert found["prediction"].notna().sum() == len(some) > 10
    assert_allclose(found.loc[some.index, NUMBERS], wanted.loc[some.index, NUMBERS])
    assert_allclose(found["genetic"], wanted["genetic"])
    with pytest.raises(
        GwasbfError, match=r"batch is '7' for sample 's2'.*knows '1', '2', '3', '10'"
    ):
        gwasbf.predict(model, bfile=study.bfile, covar=covar.replace({"batch": {3: 7}}))
    with pytest.raises(GwasbfError, match="no column 'age'"):
        gwasbf.predict(model, bfile=study.bfile, covar=covar.drop(columns="age"))


def test_a_dropped_covariate_that_now_matters_is_named(study, caplog):
    model = gwasbf.fit(bfile=study.bfile, pheno=study.pheno(), covar=study.covar.assign(year=2020))
    gwasbf.predict(model, bfile=study.bfile, covar=study.covar.assign(year=2020))
    assert "knows no effect" not in caplog.text
    gwasbf.predict(model, bfile=study.bfile, covar=study.covar.assign(year=2021))
    assert "'year' was constant" in caplog.text


def test_accuracy_leaves_out_the_training_samples_and_follows_the_transform(study):
    model = gwasbf.fit(pheno=study.pheno(slice(70)), transform="log", **study.inputs)
    found = gwasbf.predict(model, pheno=study.pheno(), **study.inputs)
    y, predicted = np.log(study.y[70:]), found["prediction"][70:]
    wanted = {
        "n": 20,
        "rmse": np.sqrt(np.mean((y - predicted) ** 2)),
        "r": np.corrcoef(y, predicted)[0, 1],
    }
    accuracy = found.attrs["run"]["accuracy"]["y"]
    assert {name: accuracy[name] for name in wanted} == pytest.approx(wanted)
    assert accuracy["rmse"] < 0.2


@pytest.mark.parametrize(
    "settings", [{}, {"model": "lasso", "penalty": 20}], ids=["bayes", "lasso"]
)
def test_dosages_give_what_the_same_hard_calls_do(study, tmp_path, settings):
    export = ["--export", "bgen-1.2", "ref-first", "id-paste=iid", "--threads", 1]
    run_peer("plink2", "--bfile", study.bfile, *export, "--out", tmp_path / "d")
    dosages, train = {"bgen": tmp_path / "d.bgen", "covar": study.covar}, study.pheno(slice(70))
    wanted = gwasbf.predict(gwasbf.fit(pheno=train, **settings, **study.inputs), **study.inputs)
    gwasbf.fit(pheno=train, out=tmp_path / "d.model", **settings, **dosages)
    for inputs in (dosages, study.inputs):
        assert_allclose(
            gwasbf.predict(tmp_path / "d.model", **inputs)[NUMBERS], wanted[NUMBERS], atol=1e-6
        )


def test_only_a_model_with_calls_says_that_it_holds_them(study, tmp_path, caplog):
    for region, holds in (("1:1-20000", False), (None, True)):
        caplog.clear()
        model = gwasbf.fit(pheno=study.pheno(), region=region, out=tmp_path / "m", **study.inputs)
        assert ("holds individual-level data" in caplog.text) == holds
        with np.load(tmp_path / "m", allow_pickle=False) as arrays:
            assert np.isin(study.y, arrays["float64"]).any() == holds
        assert gwasbf.predict(tmp_path / "m", **study.inputs).equals(
            gwasbf.predict(model, **study.inputs)
        )


def test_the_model_file_gives_back_arrays_of_every_size_and_kind(tmp_path):
    large = np.arange(140_000.0).reshape(2, -1)
    saved = {"large": large, "again": large.ravel(), "turned": large[:, :3].T, "none": large[:0]}
    saved |= {"text": np.array(["é\n", "007"], object), "flags": large[0, :3] > 0, "r": np.nan}
    write_model(tmp_path / "m", saved, {})
    np.testing.assert_equal(read_model(str(tmp_path / "m"), dict, {}), saved)
    assert (tmp_path / "m").stat().st_size < 1.1 * large.nbytes


def test_a_damaged_foreign_or_newer_model_is_refused(study, tmp_path):
    whole, path = (SAMPLES / "model-v1-calls.model").read_bytes(), tmp_path / "m"
    at = whole.rindex(b"NUMPY") + 125
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content, message in (
        (whole[:-40], "damaged"),
        (flipped, "damaged"),
        (b"", "is not a gwasbf model"),
    ):
        path.write_bytes(content)
        with pytest.raises(GwasbfError, match=message):
            gwasbf.predict(path, **study.inputs)
    header = {"format": "gwasbf-model", "format_version": 1, "version": "9.0"}
    for change, message in (
        ({"format_version": 5}, "format version 5.*upgrade"),
        ({"model": {"record": "Popen", "fields": {}}}, "damaged"),
    ):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("header.json", json.dumps(header | change))
        with pytest.raises(GwasbfError, match=message):
            gwasbf.predict(path, **study.inputs)


STORED = {
    "calls": {"kernel": "additive,dominance,gaussian", "variances": "0.5,0.2,0.3,1"},
    "sums": {"basis": "age:poly:2", "variances": "0.5,1"},
    "weights": {"model": "lasso", "penalty": 4, "basis": "age:log"},
}


@pytest.mark.parametrize("kind", STORED)
def test_version_1_of_the_model_file_still_predicts(tmp_path, kind):
    study = herd(tmp_path, n=20, n_snps=6)
    afresh = gwasbf.fit(pheno=study.pheno(), **STORED[kind], **study.inputs)
    found = gwasbf.predict(SAMPLES / f"model-v1-{kind}.model", **study.inputs)
    assert_allclose(found[NUMBERS], gwasbf.predict(afresh, **study.inputs)[NUMBERS], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 3}, "--penalty applies only to penalised"),
        ({"loss": "huber"}, "--loss does not apply to --model bayes"),
        ({"model": "lasso", "kernel": "gaussian"}, "--kernel applies only to --model bayes"),
        ({"model": "lasso", "q": 1}, "--q applies only"),
        ({"model": "bridge", "q": 0}, "above 0, up to 2"),
        ({"model": "svm"}, "need two values"),
        ({"model": "ridge", "folds": 91}, "91 folds need as many samples"),
        ({"model": "ridge", "fold_by": "herd"}, "no column 'herd'"),
        ({"variances": "1"}, "one each for additive, the noise"),
        ({"kernel": "gaussian", "effects": "-"}, "additive kernel alone"),
        ({"basis": "site:poly:2"}, "not among the numeric covariates"),
        ({"basis": "age:spline:2"}, "expected COLUMN:poly"),
        ({"transform": "rank-normal"}, "depends on every sample"),
        ({"memory": "250M"}, "needs about"),
    ],
)
def test_fit_refuses_and_leaves_no_file(study, tmp_path, options, message):
    with pytest.raises(GwasbfError, match=message):
        gwasbf.fit(pheno=study.pheno(), out=tmp_path / "m", **options, **study.inputs)
    assert not list(tmp_path.iterdir())


def test_a_curve_is_fitted_and_predicted_in_a_pipeline(tmp_path):
    x = np.linspace(1, 9, 12)
    y = 2 + x - 0.3 * x**2 + np.resize([0.1, -0.1], 12)
    table = pd.DataFrame({"plant": sample_ids(12), "day": x, "height": y}).to_csv(index=False)
    options = ["--pheno", "-", "--covar", "-", "--basis", "day:poly:2", "--model", "ols"]
    done = run_cli("fit", *options, "--out", tmp_path / "m", input=table)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    done = run_cli("predict", tmp_path / "m", "--covar", "-", input="id,day\n007,2.5\n8,NA\n")
    found = pd.read_csv(io.StringIO(done.stdout), sep="\t", dtype={"IID": str})
    assert found["IID"].tolist() == ["007", "8"]
    assert_allclose(found["prediction"], [np.polyval(np.polyfit(x, y, 2), 2.5), np.nan], rtol=1e-6)
    totalled = pd.DataFrame({"IID": [*sample_ids(11), "Total"], "day": x, "height": y})
    with pytest.raises(GwasbfError, match="summary row"):
        gwasbf.fit(pheno=totalled, covar=totalled, basis="day:log")
    nameless = pd.DataFrame({"day": x, "height": y})
    with pytest.raises(GwasbfError, match="add a column IID"):
        gwasbf.fit(pheno=nameless, covar=nameless, basis="day:log")


@pytest.mark.parametrize("command", [gwasbf.assoc, gwasbf.heritability])
@pytest.mark.parametrize("kind", ["poly:3", "rbf:4", "sigmoid:4", "log"])
def test_a_basis_equals_its_columns_given_as_covariates(study, command, kind):
    age = study.covar["age"].to_numpy()[:, None]
    distances = (age - np.linspace(age.min(), age.max(), 4)) / (np.ptp(age) / 3)
    columns = {
        "poly:3": age ** [1, 2, 3],
        "rbf:4": np.exp(-(distances**2) / 2),
        "sigmoid:4": np.tanh(distances),
        "log": np.log(age),
    }[kind]
    covar = study.covar[["IID", "site"]].assign(**{f"c{i}": c for i, c in enumerate(columns.T)})
    wanted = command(bfile=study.bfile, pheno=study.pheno(), covar=covar)
    found = command(pheno=study.pheno(), basis=f"age:{kind}", **study.inputs)
    assert_allclose(found[["se", "p"]], wanted[["se", "p"]], rtol=1e-6)
