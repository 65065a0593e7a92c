"""The burden test, SKAT-O and masks."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from studies import assert_rows, mean_imputed, on_disk, small_study, table
from support import run_cli, write_plink

import gwasbf

pytestmark = pytest.mark.usefixtures("one_thread")

N, GENES, SIZE = 600, 6, 12
LABELS = np.tile(["LoF", "missense", "silent"], GENES * SIZE // 3)
NUMBERS = ["n_snps", "neg_log10_p", "log10_bf"]
MASKS = ["lof=LoF", "both=LoF,missense"]


class Exomes:
    """The LoF alleles of G0 raise both traits. Some rare alleles are the file's other allele."""

    def __init__(self, folder):
        rng, m = np.random.default_rng(2), GENES * SIZE
        self.minor = rng.binomial(2, rng.permutation(np.geomspace(1e-3, 0.04, m))[:, None], (m, N))
        self.minor = np.where(rng.random((m, N)) < 0.003, np.nan, self.minor)
        self.age = rng.normal(size=N)
        self.y = 0.5 * self.age + 1.5 * np.nansum(self.minor[:SIZE:3], axis=0) + rng.normal(size=N)
        self.ill = (self.y > np.quantile(self.y, 0.9)) * 1.0
        calls = np.where(np.arange(m)[:, None] % 5 == 0, 2 - self.minor, self.minor)
        self.options = {
            "bfile": write_plink(folder / "g", calls, chrom=np.arange(m) // (3 * SIZE) + 1),
            "pheno": table(y=self.y, ill=self.ill),
            "covar": table(age=self.age),
        }
        self.annotations = pd.DataFrame(
            {"variant": [f"rs{j}" for j in range(m)], "gene": [f"G{j // SIZE}" for j in range(m)]}
        ).assign(label=LABELS)
        self.genes = self.options | {"annotations": self.annotations}


@pytest.fixture(scope="module")
def exomes(tmp_path_factory):
    return Exomes(tmp_path_factory.mktemp("exomes"))


@pytest.mark.parametrize(
    ("test", "yc", "yb", "within"),
    [("burden", 0.01508, 0.06096, 0.02), ("skato", 0.003849, 0.1009, 0.1)],
)
def test_the_p_values_of_the_skat_package(public_data, test, yc, yb, within):
    prefix = public_data / "skat" / "skat"
    files = {"bfile": prefix, "pheno": f"{prefix}.pheno", "covar": f"{prefix}.pheno"}
    options = {"pheno_name": "yc,yb", "covar_name": "x1,x2", "maf_weights": "1,25", "window": 100}
    found = gwasbf.settest(**files, **options, test=test)
    assert list(found.p) == pytest.approx([yc, yb], rel=within)


@pytest.mark.parametrize("weights", [None, (1, 25)])
def test_a_burden_is_least_squares_on_the_count_of_minor_alleles(exomes, weights):
    options = {"pheno_name": "y", "test": "burden", "no_saddlepoint": True, "maf_weights": weights}
    found, expected = gwasbf.settest(**exomes.genes, **options), []
    for calls in np.split(exomes.minor, GENES):
        calls = calls[np.nansum(calls, axis=1) > 0]
        own = stats.beta.pdf(np.nanmean(calls, axis=1) / 2, *weights or (1, 1))
        design = np.column_stack([own / own.max() @ mean_imputed(calls), np.ones(N), exomes.age])
        (beta, *_), (rss,), *_ = np.linalg.lstsq(design, exomes.y)
        se = np.sqrt(rss / (N - 3) * np.linalg.inv(design.T @ design)[0, 0])
        strength = -np.log10(2 * stats.t.sf(abs(beta / se), N - 3))
        carriers = (calls > 0).any(axis=0).sum()
        expected.append({"beta": beta, "se": se, "neg_log10_p": strength, "n_carriers": carriers})
    assert_rows(found, expected, rtol=1e-7)
    assert list(found.columns[-5:]) == ["neg_log10_p", "mask", "beta", "se", "n_carriers"]


def firth(design, cases):
    beta = np.zeros(design.shape[1])
    for _ in range(100):
        risks = special.expit(design @ beta)
        weighted = design.T * risks * (1 - risks)
        inverse = np.linalg.inv(weighted @ design)
        leverage = np.einsum("ij,ji->i", design, inverse @ weighted)
        beta += inverse @ design.T @ (cases - risks + leverage * (0.5 - risks)) / 2
    return beta[0], inverse[0, 0] ** 0.5


def test_a_case_control_burden_has_firths_odds_ratio(exomes):
    found = gwasbf.settest(**exomes.genes, pheno_name="ill", test="burden", mask="lof=LoF")
    assert found.p[0] < 1e-6 and "saddlepoint" in found.note[0] and found.log10_bf[0] > 3
    for calls, row in zip(np.split(exomes.minor[::3], GENES), found.itertuples(), strict=True):
        design = np.column_stack([mean_imputed(calls).sum(axis=0), np.ones(N), exomes.age])
        beta, se = firth(design, exomes.ill)
        slack = 1e-3 if row.Index == 0 else 0.05  # a weak row refits only the intercept
        assert (row.beta, row.se) == pytest.approx((beta, se), abs=slack * se)


@pytest.mark.parametrize(
    ("model", "solver"),
    [("linear", None), ("logistic", None)]
    + [(model, solver) for model in ("lmm", "glmm") for solver in ("exact", "iterative")],
)
def test_every_test_of_one_snp_is_the_same_test_on_every_null(tmp_path, model, solver):
    study = small_study(
        tmp_path, n=200, n_snps=60, missing=0, related=True, chrom=[1] * 54 + [2] * 6
    )
    y = study.y + 0.6 * study.calls[-1]
    y = (y > np.median(y)) * 1.0 if model in ("logistic", "glmm") else y
    options = study.options | {"pheno": table(y=y), "model": model, "chr": 2}
    scan = gwasbf.assoc(**options, solver=solver)
    skat, burden, skato = (
        gwasbf.settest(**options, solver=solver, window=1, test=test)
        for test in ("skat", "burden", "skato")
    )
    for frame in (burden, skato):
        assert_rows(frame, skat[NUMBERS], rtol=1e-5, atol=1e-3)
    signed = burden.beta * np.where(scan.eaf > 0.5, -1, 1)
    slack = 1e-6 if model in ("linear", "lmm") and solver != "iterative" else 0.1
    np.testing.assert_allclose(signed, scan.beta, rtol=slack, atol=slack / 10)
    np.testing.assert_allclose(burden.se, scan.se, rtol=slack)
    np.testing.assert_allclose(burden.neg_log10_p, scan.neg_log10_p, rtol=slack, atol=slack)


@pytest.mark.parametrize("model", ["linear", "mixed"])
def test_skato_lies_near_the_better_of_its_two_ends(exomes, model):
    options = exomes.genes | {"mask": "both=LoF,missense", "threads": 1}
    options |= {"model": model} if model == "mixed" else {}
    skat, burden, skato = (gwasbf.settest(**options, test=t) for t in ("skat", "burden", "skato"))
    assert (skato.p < 3 * np.minimum(skat.p, burden.p)).all()
    assert (skato.log10_bf > np.maximum(skat.log10_bf, burden.log10_bf) - np.log10(8)).all()
    assert (skato.p[2:] > 0.01).all() and (skato.p[:2] < 1e-4).all()


@pytest.mark.parametrize("test", ["burden", "skato"])
def test_one_outlier_among_the_carriers_makes_no_finding(exomes, test):
    y = np.random.default_rng(0).normal(size=N)
    counts = np.nansum(exomes.minor[SIZE : 2 * SIZE : 3], axis=1)
    rarest = SIZE + 3 * np.where(counts > 0, counts, np.inf).argmin()
    y[np.flatnonzero(exomes.minor[rarest] > 0)[0]] = 60
    options = exomes.genes | {
        "pheno": table(y=y),
        "mask": "lof=LoF",
        "maf_bins": 0.01,
        "test": test,
    }
    plain, valid = gwasbf.settest(**options, no_saddlepoint=True), gwasbf.settest(**options)
    assert plain.p[1] < 1e-4 and valid.p[1] > 1 / N and "saddlepoint" in valid.note[1]
    assert valid.log10_bf[1] < 2


@pytest.mark.parametrize("test", ["skat", "burden", "skato"])
def test_each_mask_is_the_test_of_its_own_variants(exomes, test):
    found = gwasbf.settest(**exomes.genes, test=test, mask=MASKS, maf_bins="0.01,0.5,singleton")
    names = [f"{name}.{limit}" for name in ("lof", "both") for limit in (0.01, 0.5, "singleton")]
    assert list(found["mask"][:14:2]) == [*names, "combined"]
    single = np.nansum(exomes.minor, axis=1) == 1
    for name, kept, limit in [
        ("lof.0.01", LABELS == "LoF", 0.01),
        ("both.0.5", LABELS != "silent", None),
        ("both.singleton", (LABELS != "silent") & single, None),
    ]:
        rows = found[(found["mask"] == name) & (found.n_snps > 0)]
        chosen = {"extract": list(exomes.annotations.variant[kept]), "max_maf": limit}
        alone = gwasbf.settest(**exomes.options, test=test, window=1000 * SIZE, **chosen)
        assert len(rows)
        assert_rows(rows, alone[alone.n_snps > 0][NUMBERS], rtol=1e-6, atol=1e-6)
    for _, rows in found.groupby(["set", "trait"]):
        masks, whole = rows[:-1].dropna(subset="p").drop_duplicates("p"), rows.iloc[-1]
        mean = np.mean(1 / np.tan(np.minimum(masks.p, 0.99) * np.pi))
        assert whole.p == pytest.approx(stats.cauchy.sf(mean), rel=1e-6, abs=0)
        assert 10**whole.log10_bf == pytest.approx(np.mean(10**masks.log10_bf))
        assert whole.n_snps == masks.n_snps.max()
    assert found.attrs["run"]["traits"]["y"]["sets_tested"] == GENES


def test_regenies_files_are_read_as_they_are(exomes, tmp_path):
    rows = exomes.annotations
    rows.drop(index=[1]).to_csv(tmp_path / "anno", sep=" ", header=False, index=False)
    lines = [
        f"{gene} 1  {7 * at}\t{','.join(own.variant[own.variant != 'rs3'])},absent\n"
        for at, (gene, own) in enumerate(rows.groupby("gene"))
    ]
    (tmp_path / "sets").write_text("".join(lines) + "LOST 9 1 a,b\n")
    (tmp_path / "masks").write_text("lof\tLoF\nboth LoF,missense,other\nrest NULL\n")
    files = ["--annotations", "anno", "--set-list", "sets", "--mask-file", "masks"]
    arguments = [*on_disk(exomes.options, tmp_path), *files, "--mask", "two=LoF,silent"]
    done = run_cli("settest", *arguments, "--test", "burden", "--out", "o.tsv", cwd=tmp_path)
    assert "no variant has the label" in done.stderr
    found = pd.read_table(tmp_path / "o.tsv").query("trait == 'y'")
    labelled = rows.assign(label=rows.label.mask(rows.index == 1, "rest")).drop(index=[3])
    masks = ["two=LoF,silent", *MASKS, "rest=rest"]
    options = exomes.options | {"annotations": labelled, "pheno_name": "y"}
    expected = gwasbf.settest(**options, mask=masks, test="burden")
    assert list(found["mask"]) == list(expected["mask"])
    assert_rows(found, expected[NUMBERS], rtol=1e-5, atol=1e-6)
    listed = gwasbf.settest(**exomes.options, set_list=tmp_path / "sets", pheno_name="y")
    assert list(listed.set) == [f"G{at}" for at in range(GENES)] and "mask" not in listed


def test_a_domain_is_a_set_of_its_own(exomes, tmp_path):
    rows = exomes.annotations[:SIZE].copy()
    rows.insert(2, "domain", ["head"] * 5 + ["tail"] * 7)
    rows.to_csv(tmp_path / "anno", sep=" ", header=False, index=False)
    found = gwasbf.settest(**exomes.options, annotations=tmp_path / "anno", pheno_name="y")
    spans = [["G0.head", 999, 5000], ["G0", 999, 12_000], ["G0.tail", 5999, 12_000]]
    assert found[["set", "start", "end"]].to_numpy().tolist() == spans
    assert found.n_snps[1] == found.n_snps[0] + found.n_snps[2]


def test_variants_that_share_an_id_are_in_no_gene(exomes, tmp_path):
    bfile = write_plink(tmp_path / "g", exomes.minor[:SIZE])
    bim = tmp_path / "g.bim"
    bim.write_text(bim.read_text().replace("rs11", "rs10"))
    with pytest.warns(match="share the ID 'rs10'"):
        found = gwasbf.settest(**exomes.genes | {"bfile": bfile})
    assert found.end[0] == 10_000


def test_a_count_that_is_a_covariate_has_no_burden_test(exomes):
    count = mean_imputed(exomes.minor[SIZE : 2 * SIZE]).sum(axis=0)
    options = exomes.genes | {"covar": table(count=count)}
    assert list(gwasbf.settest(**options, test="burden").note[2:4]) == ["collinear"] * 2
    skat, skato = (gwasbf.settest(**options, test=test)[2:4] for test in ("skat", "skato"))
    assert_rows(skato, skat[NUMBERS], rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("test", ["burden", "skato"])
def test_shards_and_chromosomes_merge_into_the_whole_run(exomes, tmp_path, monkeypatch, test):
    monkeypatch.setattr("gwasbf.commands.settest.loop.BATCH_VARIANTS", 10)
    monkeypatch.chdir(tmp_path)
    options = exomes.genes | {"mask": MASKS, "test": test}
    gwasbf.settest(**options, out="whole.tsv", threads=2)
    for name, values in (("shard", ["1/2", "2/2"]), ("chr", [2, 1])):
        parts = [f"{name}{at}.tsv" for at in range(2)]
        for value, part in zip(values, parts, strict=True):
            gwasbf.settest(**options, **{name: value}, out=part, threads=1)
        gwasbf.merge(parts, out=f"{name}.tsv")
        assert (tmp_path / f"{name}.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()
        record = gwasbf.merge(parts).attrs["run"]
        assert record["counts"]["sets"] == record["traits"]["y"]["sets_tested"] == GENES
    relabelled = exomes.annotations.assign(label=LABELS[::-1])
    gwasbf.settest(**options | {"annotations": relabelled}, shard="2/2", out="other.tsv")
    with pytest.raises(gwasbf.GwasbfError, match=r"another run|shard"):
        gwasbf.merge(["shard0.tsv", "other.tsv"])


def test_the_report_counts_each_gene_once_and_names_the_test(exomes, tmp_path):
    gwasbf.settest(**exomes.genes, mask=MASKS, test="skato", out=tmp_path / "genes.tsv")
    gwasbf.report(tmp_path / "genes.tsv", out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "SKAT-O" in page and "Cauchy" in page and "both=LoF,missense" in page
    assert f"Sets tested</dt><dd>{GENES}<" in page


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"window": 5}, "either --sets"),
        ({"annotations": None, "window": 5, "mask": "a=b"}, "--mask needs --annotations"),
        ({"mask": "LoF"}, "a name and its labels"),
        ({"mask": "a=lof"}, "no variant has the label 'lof'; the labels are 'LoF'"),
        ({"mask": ["a=LoF", "a=silent"]}, "'a' of a mask is taken"),
        ({"mask": "combined=LoF"}, "'combined' of a mask is taken"),
        ({"maf_bins": "1%"}, "or singleton"),
        ({"annotations": "x G LoF\ny G LoF\n"}, "by the same IDs"),
        ({"annotations": "rs1 G\n"}, "has 2 columns"),
        ({"annotations": "rs1,G,LoF\nrs2,,LoF\nrs3,G,LoF\n"}, "line 2.*is empty"),
        ({"set_list": "G0 1 1 rs1\nG1 rs13,rs14\n"}, "line 2: a set list has"),
        ({"set_list": "g0 1 1 rs1\n"}, "no variant of any gene in common"),
        ({"mask_file": "a LoF\nb\n"}, "line 2: a mask file has"),
    ],
)
def test_refusals(exomes, tmp_path, more, message):
    files = {name: text for name, text in more.items() if "\n" in str(text)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(gwasbf.GwasbfError, match=message):
        gwasbf.settest(**exomes.genes | more | {name: tmp_path / name for name in files})
