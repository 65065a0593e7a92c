import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from studies import (
    assert_rows,
    dense_kinship,
    dense_likelihood,
    least_squares,
    mean_imputed,
    small_study,
    table,
)
from support import sample_ids, write_plink

import gwasbf
from gwasbf.models.lmm import exact_fit as mixed_model

pytestmark = pytest.mark.usefixtures("one_thread")

CHROM = np.repeat(["1", "2", "3"], [110, 50, 40])
NUMBERS = ["n", "beta", "se", "lrt", "neg_log10_p", "log10_bf", "pve", "sxx", "h2"]


@pytest.fixture
def family(tmp_path):
    study = small_study(tmp_path, n_snps=200, related=True, chrom=CHROM)
    study.options["model"] = "lmm"
    return study


def covariance(h2, kinship):
    return h2 * kinship + (1 - h2) * np.eye(len(kinship))


@pytest.mark.parametrize("n_traits", [1, 6])  # Cholesky factors, then shared eigenvectors
def test_leaving_one_chromosome_out_equals_dense_gls(family, n_traits):
    rng, kept = np.random.default_rng(0), slice(7, None)
    traits = {f"t{i}": family.y + i / 4 * rng.normal(size=120) for i in range(n_traits)}
    options = family.options | {"pheno": table(**traits)[kept]}
    frame = gwasbf.assoc(**options)
    del options["model"]
    h2 = gwasbf.heritability(**options).h2
    kinships = {c: dense_kinship(family.calls[c != CHROM], kept) for c in set(CHROM)}
    expected = [
        least_squares(x, family.covariates[kept], y[kept], covariance(h, kinships[c])) | {"h2": h}
        for x, c in zip(mean_imputed(family.calls[:, kept]), CHROM, strict=True)
        for y, h in zip(traits.values(), h2, strict=True)
    ]
    assert_rows(frame, expected, rtol=1e-8)


def test_what_is_tested_does_not_change_the_kinship(family):
    whole = gwasbf.assoc(**family.options)
    assert_rows(gwasbf.assoc(**family.options, chr=2), whole[CHROM == "2"][NUMBERS])


def test_an_unsorted_file_gives_the_same_rows_in_its_own_order(family, tmp_path):
    order = np.random.default_rng(0).permutation(200)
    bfile = write_plink(tmp_path / "u", family.calls[order], chrom=CHROM[order])
    frame = gwasbf.assoc(**family.options | {"bfile": bfile})
    assert_rows(frame, gwasbf.assoc(**family.options).iloc[order][NUMBERS], rtol=1e-8)


def test_kinship_from_other_snps_in_another_order(family, tmp_path):
    order, ids = np.random.default_rng(1).permutation(120), np.array(sample_ids(120))
    other = write_plink(
        tmp_path / "k", family.calls[:, order], ids[order], np.char.add("chr", CHROM)
    )
    tested = write_plink(tmp_path / "t", family.calls[110:160], chrom=CHROM[110:160])
    frame = gwasbf.assoc(**family.options | {"bfile": tested}, kinship_bfile=other)
    assert_rows(frame, gwasbf.assoc(**family.options, chr=2)[NUMBERS], rtol=1e-8)
    with pytest.raises(gwasbf.GwasbfError, match=r"--kinship-bfile.*--kinship.*--no-loco"):
        gwasbf.assoc(**family.options | {"bfile": tested})


def test_a_supplied_kinship_in_another_order_and_scale(family, tmp_path):
    ids, order = sample_ids(120), np.random.default_rng(2).permutation(120)
    square = pd.DataFrame(3 * dense_kinship(family.calls) + 0.5, ids, ids).iloc[order, order]
    square.to_csv(tmp_path / "k.tsv", sep="\t", index_label="IID")
    frame = gwasbf.assoc(**family.options, kinship=tmp_path / "k.tsv")
    assert_rows(frame, gwasbf.assoc(**family.options, no_loco=True)[NUMBERS], rtol=1e-8)
    square.iloc[0, 1] = square.iloc[1, 0] = 9
    square.to_csv(tmp_path / "k.tsv", sep="\t", index_label="IID")
    with pytest.raises(gwasbf.GwasbfError, match="eigenvalue"):
        gwasbf.assoc(**family.options, kinship=tmp_path / "k.tsv")


@pytest.mark.parametrize("options", [{}, {"coding": "genotypic"}, {"interaction": "age"}])
def test_no_heritability_gives_the_linear_result(tmp_path, options):
    study = small_study(tmp_path, n_snps=200, missing=0, related=True)
    values, vectors = np.linalg.eigh(dense_kinship(study.calls))
    y = vectors[:, 1:] @ (np.random.default_rng(0).normal(size=119) / values[1:])
    options = study.options | options | {"pheno": table(y=y)}
    mixed, linear = gwasbf.assoc(**options, model="lmm", no_loco=True), gwasbf.assoc(**options)
    assert (mixed.h2 == 0).all()
    pd.testing.assert_frame_equal(mixed.drop(columns="h2"), linear, rtol=1e-8)


def test_condition_coding_and_interaction_equal_dense_gls(tmp_path):
    study = small_study(tmp_path, n_snps=200, missing=0, related=True)
    options, kinship = study.options | {"model": "lmm", "no_loco": True}, dense_kinship(study.calls)
    age, x = study.covariates[:, 0], study.calls[5]
    for extra, terms, covariates in (
        ({"condition": "rs0"}, [x], [study.calls[0]]),
        ({"coding": "dominant"}, [x > 0], []),
        ({"coding": "genotypic"}, [x, x == 1], []),
        ({"interaction": "age"}, [x * age], [x]),
    ):
        row = gwasbf.assoc(**options | extra).iloc[[5]]
        design = np.column_stack([study.covariates, *covariates])
        expected = least_squares(terms, design, study.y, covariance(row.h2[5], kinship))
        assert row.h2[5] > 0.1
        assert_rows(row, [{"beta": expected["beta"]} if "interaction" in extra else expected])


def test_x_takes_the_whole_kinship_and_sex(tmp_path):
    sex, chrom = np.array([1, 2] * 59 + [0, 0]), ["1"] * 100 + ["2"] * 95 + ["X"] * 5
    study = small_study(tmp_path, n_snps=200, related=True, chrom=chrom, sex=sex)
    frame = gwasbf.assoc(**study.options, model="lmm", chr="X")
    whole = covariance(frame.h2[0], dense_kinship(study.calls[:195], slice(118)))
    covariates = np.column_stack([study.covariates, sex])[:118]
    calls = mean_imputed(study.calls[195:, :118])
    assert_rows(frame, [least_squares(x, covariates, study.y[:118], whole) for x in calls])


def test_refitting_equals_a_dense_search_for_each_snp(family):
    frame = gwasbf.assoc(**family.options, no_loco=True, refit_h2=True)[:6]
    kinship = dense_kinship(family.calls)

    def peak(covariates, restricted):
        return optimize.minimize_scalar(
            lambda h2: -dense_likelihood(h2, kinship, covariates, family.y, restricted),
            bounds=(0, 0.9),
            options={"xatol": 1e-10},
        )

    expected, null = [], peak(family.covariates, False)
    for x in mean_imputed(family.calls)[:6]:
        with_snp = np.column_stack([family.covariates, x])
        h2, lrt = peak(with_snp, True).x, 2 * (null.fun - peak(with_snp, False).fun)
        fit = least_squares(x, family.covariates, family.y, covariance(h2, kinship))
        expected.append(
            {"h2": h2, "lrt": lrt, "p": stats.chi2.sf(lrt, 1), "beta": fit["beta"], "se": fit["se"]}
        )
    assert_rows(frame, expected, rtol=1e-6, atol=1e-7)


def test_without_a_peak_the_fixed_test_stands_and_says_so(family):
    values, vectors = np.linalg.eigh(dense_kinship(family.calls))
    y = vectors[:, 1:] @ (np.random.default_rng(0).normal(size=119) * values[1:])
    options = {
        "bfile": family.options["bfile"],
        "pheno": table(y=y),
        "model": "lmm",
        "no_loco": True,
    }
    fixed, refitted = gwasbf.assoc(**options), gwasbf.assoc(**options, refit_h2=True)
    assert fixed.note.str.contains("h2_capped").all()
    assert refitted.note.str.contains("h2_not_refitted").all()
    assert_rows(refitted, fixed[["lrt", "p"]])


def test_permutation_threshold_holds_for_fresh_draws_among_relatives(family):
    run = gwasbf.assoc(**family.options, permutations=1000, seed=3).attrs["run"]["traits"]["y"]
    deviates = np.random.default_rng(9).normal(size=(120, 2000))
    best = np.zeros(2000)
    for label in set(CHROM):
        root = np.linalg.inv(
            np.linalg.cholesky(covariance(run["h2"], dense_kinship(family.calls[label != CHROM])))
        )
        basis = np.linalg.qr(root @ np.column_stack([np.ones(120), family.covariates]))[0]
        x, y = (
            root @ m - basis @ (basis.T @ root @ m)
            for m in (mean_imputed(family.calls[label == CHROM]).T, np.linalg.solve(root, deviates))
        )
        r2 = (x.T @ y) ** 2 / np.outer((x**2).sum(axis=0), (y**2).sum(axis=0))
        best = np.maximum(best, r2.max(axis=0))
    exceeded = np.mean(stats.f.sf(116 * best / (1 - best), 1, 116) < run["threshold"]["p"])
    assert exceeded == pytest.approx(0.05, abs=0.025)  # three standard errors


def test_a_two_valued_trait_is_warned_of_and_so_is_memory(family, caplog):
    gwasbf.assoc(**family.options | {"pheno": table(case=(stats.rankdata(family.y) > 110) * 1)})
    assert "fits case as a number" in caplog.text and "--model glmm" in caplog.text
    with pytest.raises(gwasbf.GwasbfError, match="mixed model of 120 samples"):
        gwasbf.assoc(**family.options, memory="200M")


def test_maize_reproduces_the_published_top_snp(public_data):
    maize = public_data / "maize"
    frame = gwasbf.assoc(
        bfile=maize / "maize",
        pheno=maize / "Mur13W.pheno",
        pheno_name="grain.yield",
        extract=maize / "distinct.snps",
        model="lmm",
        standardize="hwe",
        no_loco=True,
    )
    top = frame.loc[frame.p.idxmin()]
    found = top.snp, round(top.beta, 2), round(top.se, 2), f"{top.p:.1e}"
    assert found == ("PZE-106021410", 0.53, 0.10, "2.3e-07")


@pytest.mark.parametrize(
    ("no_loco", "expected", "within"), [(True, [0.79, 0.87], 0.02), (False, [1.8, 2.3], 0.05)]
)
def test_inflation_on_the_mice(mice, caplog, no_loco, expected, within):
    caplog.set_level("INFO")
    frame = gwasbf.assoc(
        bfile=mice, pheno_name="PHENO1,PHENO6", model="lmm", maf=0.01, no_loco=no_loco
    )
    found = [trait["lambda"] for trait in frame.attrs["run"]["traits"].values()]
    assert found == pytest.approx(expected, abs=within)
    assert ("polygenic" in caplog.text) != no_loco
    warned = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert all("near-identical genotypes" in message for message in warned)


@pytest.mark.parametrize("coding", ["additive", "genotypic"])
@pytest.mark.parametrize("noise", [1, 0.45, 0.02])
def test_single_precision_squares_keep_six_digits(tmp_path, monkeypatch, coding, noise):
    study = small_study(tmp_path, n=500, n_snps=300, related=True, missing=0)
    rng = np.random.default_rng(0)
    y = rng.normal(size=300) @ study.calls / 10 + noise * rng.normal(size=500)
    options = study.options | {"pheno": table(y=y), "model": "lmm", "no_loco": True}
    exact = gwasbf.assoc(**options, coding=coding)
    monkeypatch.setattr(mixed_model, "SINGLE_FROM", 0)
    found = gwasbf.assoc(**options, coding=coding)
    assert found.se.equals(exact.se) == (noise == 0.02)  # where V is nearly singular
    assert (found.se / exact.se - 1).abs().max() < 1e-6
    assert ((found.beta - exact.beta) / np.hypot(exact.beta, exact.se)).abs().max() < 1e-6
