import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats
from studies import assert_rows, dense_kinship, mean_imputed, on_disk, small_study, table
from support import random_calls, run_cli, sample_ids, write_plink

import gwasbf
from gwasbf.stats import gram, joint_reml

pytestmark = pytest.mark.usefixtures("one_thread")

NUMBERS = ["h2", "se", "ci_low", "ci_high", "vg", "ve", "lrt"]


def thirds(folder, n_snps=300, **options):
    chrom = np.repeat(["1", "chr2", "3"], n_snps // 3)
    return small_study(folder, n_snps=n_snps, related=True, chrom=chrom, **options)


def projection(variances, kernels, design):
    covariance = np.tensordot(variances, [*kernels, np.eye(len(design))], 1)
    inverse = np.linalg.inv(covariance)
    information = design.T @ inverse @ design
    p = inverse - inverse @ design @ np.linalg.solve(information, design.T @ inverse)
    return p, np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]


def dense_reml(kernels, design, y):
    """The textbook restricted likelihood under a general optimizer: variances, and −2ℓ."""

    def deviance(variances):
        p, determinants = projection(variances, kernels, design)
        slopes = [np.sum(p * k) - y @ p @ k @ p @ y for k in [*kernels, np.eye(len(y))]]
        return determinants + y @ p @ y, np.array(slopes)

    bounds = [(0, None)] * len(kernels) + [(1e-4, None)]
    start, options = np.full(len(bounds), y.var() / len(bounds)), {"ftol": 1e-15, "gtol": 1e-8}
    best = optimize.minimize(deviance, start, jac=True, bounds=bounds, options=options)
    return best.x, best.fun


def assert_dense_fit(frame, kernels, covariates, y):
    design = np.column_stack([np.ones(len(y)), covariates])
    variances, deviance = dense_reml(kernels, design, y)
    assert (variances[:-1] > 0).sum() > 1

    def shares(v):
        return np.append(v[:-1], v[:-1].sum()) / v.sum()

    vg = np.append(variances[:-1], variances[:-1].sum())
    assert_rows(frame, {"h2": shares(variances), "vg": vg, "ve": variances[-1]}, 1e-5, 1e-6)
    smaller = [kernels[:c] + kernels[c + 1 :] for c in range(len(kernels))] + [[]]
    lrt = [dense_reml(others, design, y)[1] - deviance for others in smaller]
    assert_rows(frame, {"lrt": lrt}, 0, 1e-3)
    p = projection(variances, kernels, design)[0]
    pushed = np.array([k @ p @ y for k in [*kernels, np.eye(len(y))]])
    slopes = optimize.approx_fprime(variances, shares, 1e-7)
    se = np.sqrt(np.diag(slopes @ np.linalg.inv(pushed @ p @ pushed.T / 2) @ slopes.T))
    ends = np.clip(shares(variances) + np.outer([-1, 1], stats.norm.ppf(0.975) * se), 0, 1)
    assert_rows(frame, {"se": se, "ci_low": ends[0], "ci_high": ends[1]}, 1e-3, 1e-4)
    parts = frame[:-1]
    assert_rows(parts, {"p": np.where(parts.lrt > 0, stats.chi2.sf(parts.lrt, 1) / 2, 1)})
    assert (frame.note == "boundary").tolist() == (vg == 0).tolist()
    assert frame.log10_bf.isna().all()


@pytest.mark.parametrize("n_snps", [60, 300])  # fewer than the samples, and more
def test_chromosomes_equal_a_dense_fit_for_each_set_of_samples(tmp_path, n_snps):
    study = thirds(tmp_path, n_snps)
    fewer = np.where(np.arange(120) < 15, np.nan, study.y)
    pheno = table(y=study.y, fewer=fewer, rescaled=1e6 * study.y)
    frame = gwasbf.heritability(**study.options | {"pheno": pheno}, by="chromosome")
    assert frame.component.tolist() == ["1", "chr2", "3", "all"] * 3
    assert frame.n_snps.tolist() == ([n_snps // 3] * 3 + [n_snps]) * 3
    for name, rows in (("y", slice(None)), ("fewer", slice(15, None))):
        kernels = [dense_kinship(part, rows) for part in np.split(study.calls, 3)]
        own = frame[frame.trait == name]
        assert_dense_fit(own, kernels, study.covariates[rows], study.y[rows])
    assert_rows(frame[8:], frame[:4][["h2", "se", "lrt"]], 1e-6)


def normalized(kernel):
    centring = np.eye(len(kernel)) - 1 / len(kernel)
    centred = centring @ kernel @ centring
    return centred / centred.diagonal().mean()


def test_kernels_equal_a_dense_fit_alone_and_together(tmp_path):
    study = thirds(tmp_path, 60, n=150)
    additive = dense_kinship(study.calls)
    distances = additive.diagonal()[:, None] + additive.diagonal() - 2 * additive
    gaussian = normalized(np.exp(-distances / (distances.sum() / (150 * 149))))
    kernels = [additive, normalized(additive**2)]
    root = np.linalg.cholesky(sum(kernels) + np.eye(150))
    y = root @ np.random.default_rng(3).normal(size=150)
    options = study.options | {"pheno": table(y=y)}
    frame = gwasbf.heritability(**options, kernel="additive,epistasis")
    assert frame.component.tolist() == ["additive", "epistasis", "all"]
    assert_dense_fit(frame, kernels, study.covariates, y)
    alone = gwasbf.heritability(**options, kernel="gaussian")
    variances, _ = dense_reml([gaussian], np.column_stack([np.ones(150), study.covariates]), y)
    assert_rows(alone, {"vg": variances[:1], "ve": variances[1:]}, 1e-3, 1e-3)
    assert alone.log10_bf.notna().all()


def test_simulated_shares_are_recovered_and_null_tests_are_calibrated(tmp_path):
    rng = np.random.default_rng(0)
    calls, truth, n_traits = random_calls(rng, 90, 500), np.array([0.35, 0.15, 0]), 100
    x = stats.zscore(calls, axis=1)
    effects = rng.normal(size=(n_traits, 90)) * np.repeat(np.sqrt(truth / 30), 30)
    noise = rng.normal(size=(2 * n_traits, 500))
    traits = np.vstack([effects @ x + np.sqrt(0.5) * noise[:n_traits], noise[n_traits:]])
    bfile = write_plink(tmp_path / "g", calls, chrom=np.repeat([1, 2, 3], 30))
    pheno = table(**{f"y{i}": y for i, y in enumerate(traits)})
    frame = gwasbf.heritability(bfile=bfile, pheno=pheno, by="chromosome", threads=1)
    assert set(frame.note.dropna()) == {"boundary"}
    heritable, null = frame[: 4 * n_traits], frame[4 * n_traits :]
    for component, share in (("1", 0.35), ("2", 0.15), ("all", 0.5)):
        own = heritable[heritable.component == component]
        assert abs(own.h2.mean() - share) < 3 * own.h2.sem()
        assert own.se.mean() == pytest.approx(own.h2.std(), rel=0.15)
        assert ((own.ci_low < share) & (share < own.ci_high)).mean() > 0.88
    for p in (heritable.p[heritable.component == "3"], null.p[null.component == "all"]):
        assert stats.binomtest(int((p < 0.2).sum()), n_traits, 0.2).pvalue > 0.01


def test_dominance_variance_is_found(tmp_path):
    rng = np.random.default_rng(1)
    calls = rng.binomial(2, 0.5, (100, 1500)).astype(float)  # where heterozygosity is orthogonal
    parts = [rng.normal(size=100) @ coded for coded in (calls, calls == 1)]
    y = np.sqrt([0.4, 0.2, 0.4]) @ stats.zscore([*parts, rng.normal(size=1500)], axis=1)
    bfile = write_plink(tmp_path / "g", calls)
    frame = gwasbf.heritability(bfile=bfile, pheno=table(y=y), kernel=["additive", "dominance"])
    assert (abs(frame.h2 - [0.4, 0.2, 0.6]) < 2 * frame.se).all()
    assert (frame.se < 0.05).all()


@pytest.mark.parametrize(("lrt", "count"), [(0.3, 1), (3.0, 2), (30.0, 19), (5000.0, 7)])
def test_the_totals_p_is_the_binomial_mixture(lrt, count):
    terms = (
        mpmath.binomial(count, df) * mpmath.gammainc(df / 2, lrt / 2, regularized=True)
        for df in range(1, count + 1)
    )
    expected = float(-mpmath.log10(sum(terms) / 2**count))
    assert joint_reml.all_zero_neg_log10_p(lrt, count) == pytest.approx(expected, rel=1e-12)


def test_frequency_bins_and_a_file_of_the_same_groups_agree(tmp_path):
    study = thirds(tmp_path, missing=0)
    mac = np.minimum(study.calls.sum(axis=1), 240 - study.calls.sum(axis=1))
    assert (mac == 48).any()  # exactly on the edge
    bins = gwasbf.heritability(**study.options, by="maf", maf_bins="0.2,0.35")
    assert bins.component.tolist() == ["maf_0-0.2", "maf_0.2-0.35", "maf_0.35-0.5", "all"]
    assert bins.n_snps[:3].tolist() == np.histogram(mac, [0, 48, 84, 121])[0].tolist()
    rows = [(f"rs{j}", "low" if mac[j] < 48 else "mid") for j in np.argsort(mac) if mac[j] < 84]
    plain = "".join(f"{snp} {group}\n" for snp, group in [*rows, rows[0], ("rs999", "low")])
    wide = "Group,chr,SNP\n" + "".join(f"{group},1,{snp}\n" for snp, group in rows)
    swapped = "".join(f"{group}\t{snp}\n" for snp, group in rows)
    sources = [pd.DataFrame(rows, columns=["marker", "kind"])]
    for number, text in enumerate([plain, wide, swapped, "name class\n" + plain]):
        sources.append(tmp_path / f"groups{number}.txt")
        sources[-1].write_text(text)
    for source in sources:
        frame = gwasbf.heritability(**study.options, by=source)
        assert frame.component.tolist() == ["low", "mid", "unlisted", "all"]
        assert_rows(frame, bins[[*NUMBERS, "n_snps"]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rs1 a\nrs2 b\nrs1 b\n", "lines 1 and 3: SNP 'rs1' is in the groups 'a', 'b'"),
        ("rs1 all\nrs2 b\n", "name of the total"),
        ("rs1\nrs2\n", "has 1 column"),
        ("1 5 9 a\n1 10 20 b\n", "has 4 columns"),
        ("SNP GROUP\nx1 a\nx2 b\n", "no SNP with a group"),
        ("", "lists no SNPs"),
        ("".join(f"rs{j} g{j}\n" for j in range(300)), "300 components are more than"),
        ("".join(f"rs{j} g{j}\n" for j in range(150)), "120 samples are too few"),
    ],
    ids=range(8),
)
def test_bad_group_files_are_explained(tmp_path, text, message):
    (tmp_path / "groups").write_text(text)
    with pytest.raises(gwasbf.GwasbfError, match=message):
        gwasbf.heritability(**thirds(tmp_path).options, by=tmp_path / "groups")


def test_several_kinship_files_equal_the_partition_and_share_their_samples(tmp_path):
    study = thirds(tmp_path)
    prefixes = [tmp_path / f"part{chrom}" for chrom in (1, 2, 3)]
    for chrom, prefix in enumerate(prefixes, 1):
        gwasbf.kinship(bfile=study.options["bfile"], chr=chrom, out=prefix)
    for extra in ({}, {"max_relatedness": 0.6}):
        frame = gwasbf.heritability(**study.options, kinship=prefixes, **extra)
        built = gwasbf.heritability(**study.options, by="chromosome", **extra)
        assert_rows(frame, built[[*NUMBERS, "n"]], 1e-4, 1e-5)
    assert 30 < frame.n[0] < 120
    assert frame.component.tolist() == ["part1", "part2", "part3", "all"]
    gwasbf.kinship(bfile=study.options["bfile"], chr=2)[::-1].iloc[:100, 20:].to_csv(tmp_path / "t")
    frame = gwasbf.heritability(**study.options, kinship=[prefixes[0], tmp_path / "t"])
    kernels = [dense_kinship(part, slice(20, None)) for part in np.split(study.calls, 3)[:2]]
    assert_dense_fit(frame, kernels, study.covariates[20:], study.y[20:])


def labelled(path, matrix):
    pd.DataFrame(matrix, sample_ids(len(matrix)), sample_ids(len(matrix))).to_csv(path)
    return path


def test_kernels_that_cannot_be_told_apart_give_no_estimate(tmp_path, caplog):
    study = thirds(tmp_path)
    matrix = dense_kinship(study.calls)
    first = labelled(tmp_path / "first", matrix)
    for other, names in (
        (2 * matrix + 1, "'first', 'other'"),
        (np.eye(120), "'other', 'residual'"),
    ):
        files = [first, labelled(tmp_path / "other", other)]
        frame = gwasbf.heritability(**study.options, kinship=files)
        assert (frame.note == "not_identifiable").all()
        assert frame[[*NUMBERS, "p"]].isna().all(axis=None)
        assert f"components {names} cannot" in caplog.text


@pytest.mark.parametrize("n_files", [1, 2])
def test_negative_eigenvalues_are_clipped_or_refused(tmp_path, n_files):
    study = thirds(tmp_path, 60)
    kernels = [dense_kinship(part) for part in np.split(study.calls, 2)]
    outside = linalg.null_space(kernels[0] + 1)[:, 0]

    def fit(eigenvalue):
        bent = labelled(tmp_path / "bent", kernels[0] + eigenvalue * np.outer(outside, outside))
        files = [bent, labelled(tmp_path / "sound", kernels[1])]
        return gwasbf.heritability(**study.options, kinship=files[:n_files])

    assert_rows(fit(-0.02), fit(0)[NUMBERS], 1e-3)
    with pytest.raises(gwasbf.GwasbfError, match=r"eigenvalue of -0\.5"):
        fit(-0.5)


@pytest.mark.parametrize("n_snps", [60, 300])
def test_a_component_that_the_covariates_explain_is_set_aside(tmp_path, n_snps):
    study = thirds(tmp_path, n_snps)
    options = study.options | {"covar": table(snp=mean_imputed(study.calls)[0])}
    by = pd.DataFrame({"SNP": ["rs0"], "GROUP": ["lead"]})
    frame = gwasbf.heritability(**options, by=by)
    assert frame.note[0] == "no_variation"
    assert frame[[*NUMBERS, "p"]].iloc[0].isna().all()
    rest = gwasbf.heritability(**options, exclude=by[["SNP"]])
    assert_rows(frame[2:], rest[["h2", "vg", "ve", "lrt", "neg_log10_p"]], 1e-6)


def test_a_trait_without_noise_reaches_the_boundary(tmp_path):
    study = thirds(tmp_path, 600)
    values, vectors = np.linalg.eigh(dense_kinship(study.calls))
    pheno = table(y=vectors @ (np.random.default_rng(0).normal(size=120) * values))
    total = gwasbf.heritability(bfile=study.options["bfile"], pheno=pheno, by="chromosome").iloc[-1]
    assert (total.h2, total.ve, total.note) == (1, 0, "boundary")


def test_a_fit_that_stops_short_is_no_estimate(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(joint_reml, "MOST_STEPS", 2)
    frame = gwasbf.heritability(**thirds(tmp_path).options, by="chromosome")
    assert (frame.note == "not_converged").all()
    assert frame[[*NUMBERS, "p"]].isna().all(axis=None)
    assert "did not converge" in caplog.text


def test_single_precision_kernels_change_little(tmp_path, monkeypatch):
    study = thirds(tmp_path)
    exact = gwasbf.heritability(**study.options, by="chromosome")
    monkeypatch.setattr(gram, "DOUBLE_PRECISION_WORK", 0)
    rounded = gwasbf.heritability(**study.options, by="chromosome")
    assert 0 < abs(rounded.h2 - exact.h2).max() < 1e-5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "maf", "method": "ml"}, "--method ml is for one"),
        ({"by": "maf", "kernel": "additive"}, "--kernel cannot"),
        ({"by": "chromosomes"}, "chromosome, maf, or a file"),
        ({"maf_bins": 0.1}, "only to --by maf"),
        ({"kinship": "k", "maf": 0.1}, "--maf cannot"),
        ({"kinship": "k", "standardize": "unit"}, "--standardize cannot"),
        ({"kernel": "additive,additive"}, "each kernel once"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(gwasbf.UsageError, match=message):
        gwasbf.heritability(bfile="unread", **options)


def test_a_joint_fit_too_large_is_refused(tmp_path):
    with pytest.raises(gwasbf.GwasbfError, match=r"3 components on 120 samples needs about"):
        gwasbf.heritability(**thirds(tmp_path).options, by="chromosome", memory="250M")


def test_the_command_line_writes_every_component_on_the_liability_scale(tmp_path):
    study = thirds(tmp_path)
    options = study.options | {"pheno": table(case=(study.y > np.median(study.y)) * 1)}
    own = ["--by", "chromosome", "--prevalence", 0.5, "--out", tmp_path / "h2.tsv"]
    done = run_cli("heritability", *on_disk(options, tmp_path), *own)
    assert done.returncode == 0, done.stderr
    frame = pd.read_csv(tmp_path / "h2.tsv", sep="\t")
    assert frame.component.tolist() == ["1", "chr2", "3", "all"]
    assert_rows(frame, {"h2_liability": frame.h2 * np.pi / 2}, 1e-6)


def test_the_mices_nineteen_chromosomes_converge(mice):
    frame = gwasbf.heritability(bfile=mice, by="chromosome")
    assert frame.component.tolist() == [*map(str, range(1, 20)), "all"]
    assert frame.note.isna().all()
    assert frame.component[frame.h2[:19].idxmax()] == "17"  # the MHC, for the share of CD8 cells
    assert frame.h2[19] == pytest.approx(gwasbf.heritability(bfile=mice).h2[0], abs=frame.se[19])
