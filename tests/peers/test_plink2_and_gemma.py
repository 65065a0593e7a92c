import shutil

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from studies import dense_kinship, small_study
from support import run_peer, write_plink

import gwasbf

pytestmark = pytest.mark.usefixtures("one_thread")


def write_table(path, bfile, **columns):
    ids = pd.read_csv(f"{bfile}.fam", sep=r"\s+", header=None, dtype=str)
    frame = pd.DataFrame({"FID": ids[0], "IID": ids[1], **columns})
    frame.to_csv(path, sep="\t", index=False, na_rep="NA")
    return path


def plink2(folder, files, *arguments, modifiers=(), test="ADD"):
    given = [part for name, path in files.items() for part in (f"--{name}", path)]
    common = ["--nonfounders", "--threads", 1, "--memory", 1000, "--out", folder / "peer"]
    run_peer("plink2", *given, *common, *arguments, "--glm", "omit-ref", "log10", *modifiers)
    (path,) = folder.glob("peer.*.glm.*")
    frame = pd.read_csv(path, sep="\t", dtype={"ID": str})
    return frame[test == frame.TEST].set_index("ID")


def assert_printed_digits(
    ours, peer, columns=(("beta", "BETA"), ("se", "SE"), ("neg_log10_p", "LOG10_P"))
):
    ours = ours.set_index("snp").loc[peer.index]
    assert peer.SE.notna().mean() > 0.8
    assert (ours.n == peer.OBS_CT).all()
    assert (ours.effect_allele == peer.A1).all()
    for own, theirs in columns:
        assert (ours[own].isna() == peer[theirs].isna()).all()
        known = peer[theirs].dropna()
        last_digit = 10 ** (np.floor(np.log10(known.abs().clip(lower=1e-5))) - 5)
        # plink2 ends the continued fraction for p at a relative step of 3e-7.
        own_error = 3e-7 / np.log(10) * (theirs == "LOG10_P")
        assert ((ours[own][known.index] - known).abs() <= 0.51 * last_digit + own_error).all(), own


@pytest.fixture(params=["mice", "maize"])
def real(request, tmp_path):
    """Real genotypes with 2% of the calls removed, a real trait, and covariates of both kinds."""
    rng = np.random.default_rng(0)
    if request.param == "mice":
        source = request.getfixturevalue("mice")
        y = pd.read_csv(f"{source}.fam", sep=r"\s+", header=None)[5].to_numpy()
    else:
        source = request.getfixturevalue("public_data") / "maize" / "maize"
        y = pd.read_csv(source.parent / "Mur13W.pheno", sep="\t")["grain.yield"].to_numpy()
    bim = pd.read_csv(f"{source}.bim", sep=r"\s+", header=None)
    calls = open_bed(f"{source}.bed", iid_count=len(y), sid_count=len(bim)).read().T
    calls[rng.random(calls.shape) < 0.02] = np.nan
    bfile = write_plink(tmp_path / "real", calls, chrom=bim[0])
    covariates = {"age": rng.normal(9, 2, len(y)), "site": rng.choice(["n", "s", "w"], len(y))}
    files = {
        "bfile": bfile,
        "pheno": write_table(tmp_path / "y.tsv", bfile, y=y),
        "covar": write_table(tmp_path / "c.tsv", bfile, **covariates),
    }
    return files, calls.astype(float), y, covariates


def test_linear_scan_equals_plink2(real, tmp_path):
    ours = gwasbf.assoc(**real[0], no_saddlepoint=True)
    assert_printed_digits(ours, plink2(tmp_path, real[0], modifiers=["hide-covar"]))


def test_h2_equals_gemmas_pve_given_the_same_kinship(real, tmp_path):
    files, calls, y, covariates = real
    sites = [covariates["site"] == site for site in "sw"]
    np.savetxt(tmp_path / "k", dense_kinship(calls), fmt="%.9f")
    np.savetxt(tmp_path / "w", np.column_stack([np.ones(len(y)), covariates["age"], *sites]))
    pd.Series(y).to_csv(tmp_path / "p", index=False, header=False, na_rep="NA")
    (tmp_path / "snps").write_text("rs1\nrs2\n")
    arguments = ["-bfile", files["bfile"], "-p", "p", "-k", "k", "-c", "w", "-snps", "snps"]
    run_peer("gemma", *arguments, "-lmm", 1, cwd=tmp_path)
    log = (tmp_path / "output" / "result.log.txt").read_text()
    pve, se = (
        float(log.split(f"{name} in the null model = ")[1].split()[0])
        for name in ("pve estimate", "se(pve)")
    )
    row = gwasbf.heritability(**files).iloc[0]
    assert row.h2 == pytest.approx(pve, abs=1e-4)
    assert row.se == pytest.approx(se, rel=0.01)


def test_refitted_p_equals_gemmas_p_lrt_for_every_mouse_snp(mice, tmp_path):
    # GEMMA scales SNPs over all samples but filters on the analysed, so analyse all that are there.
    fam = pd.read_csv(f"{mice}.fam", sep=r"\s+", header=None)
    calls = open_bed(f"{mice}.bed", iid_count=len(fam), sid_count=12226).read().T[:, fam[5].notna()]
    bfile = write_plink(tmp_path / "m", calls)
    kept = fam.dropna(subset=5).iloc[:, :6]
    kept.to_csv(f"{bfile}.fam", sep=" ", header=False, index=False)
    shutil.copy(f"{mice}.bim", f"{bfile}.bim")
    common = ["-bfile", bfile, "-maf", 0, "-miss", 1]
    run_peer("gemma", *common, "-gk", 2, "-o", "k", cwd=tmp_path)
    run_peer("gemma", *common, "-k", "output/k.sXX.txt", "-lmm", 2, cwd=tmp_path)
    peer = pd.read_csv(tmp_path / "output" / "result.assoc.txt", sep="\t").set_index("rs")
    ours = gwasbf.assoc(bfile=bfile, model="lmm", no_loco=True, refit_h2=True).set_index("snp")
    assert set(ours.dropna(subset="p").index) == set(peer.index)
    assert (ours.neg_log10_p[peer.index] + np.log10(peer.p_lrt)).abs().max() < 0.01


@pytest.fixture
def simulated(tmp_path):
    sex = np.tile([1, 2], 200)
    study = small_study(tmp_path, n=400, n_snps=80)
    males = study.calls[60:, sex == 1]
    study.calls[60:, sex == 1] = np.where(males == 1, 2, males)
    study.calls[10:20][study.calls[10:20] == 1] = 0  # out of Hardy–Weinberg proportions
    bfile = write_plink(
        tmp_path / "x", study.calls, chrom=["1"] * 30 + ["2"] * 30 + ["X"] * 20, sex=sex
    )
    return {
        "bfile": bfile,
        "pheno": write_table(tmp_path / "y.tsv", bfile, y=study.y),
        "covar": write_table(tmp_path / "c.tsv", bfile, age=study.covariates[:, 0] / 9 - 5),
    }


def test_x_equals_plink2(simulated, tmp_path):
    assert_printed_digits(
        gwasbf.assoc(**simulated, chr="X"), plink2(tmp_path, simulated, "--chr", "X")
    )


def test_conditional_effects_equal_plink2(simulated, tmp_path):
    (tmp_path / "snps").write_text("rs0\nrs31\n")
    peer = plink2(tmp_path, simulated, "--condition-list", tmp_path / "snps")
    assert_printed_digits(gwasbf.assoc(**simulated, condition="rs0,rs31"), peer)


@pytest.mark.parametrize(
    ("coding", "test"), [("dominant", "DOM"), ("recessive", "REC"), ("genotypic", "ADD")]
)
def test_codings_equal_plink2(simulated, tmp_path, coding, test):
    peer = plink2(tmp_path, simulated, "--chr", 2, modifiers=[coding], test=test)
    columns = (("beta", "BETA"), ("se", "SE"))
    assert_printed_digits(gwasbf.assoc(**simulated, chr=2, coding=coding), peer, columns)


@pytest.mark.parametrize(("column", "test"), [("beta", "ADDxage"), ("beta_main", "ADD")])
def test_interaction_effects_equal_plink2(simulated, tmp_path, column, test):
    peer = plink2(tmp_path, simulated, "--chr", "1,2", modifiers=["interaction"], test=test)
    ours = gwasbf.assoc(**simulated, interaction="age")
    assert ours.note[11] == "leverage_one"  # two carriers: no residual to take a variance from
    assert_printed_digits(ours, peer.drop("rs11"), [(column, "BETA")])


def test_case_control_scan_equals_plink2_on_autosomes_and_x(simulated, tmp_path):
    y = pd.read_csv(simulated["pheno"], sep="\t").y
    write_table(simulated["pheno"], simulated["bfile"], y=1 + (y > y.quantile(0.6)))
    peer = plink2(tmp_path, simulated, modifiers=["no-firth", "cols=+beta"])
    ours = gwasbf.assoc(**simulated).set_index("snp")
    plain = ours.note.isna()
    assert plain.sum() > 70
    np.testing.assert_allclose(ours[plain][["beta", "se"]], peer[plain][["BETA", "SE"]], atol=1e-3)


@pytest.mark.parametrize(
    "filters",
    [
        {"geno": 0.04},
        {"mind": 0.05},
        {"hwe": 0.05, "chr": "1-2"},
        {"maf": 0.3, "chr": "1-2"},
        {"mac": 200, "chr": "1-2"},
    ],
)
def test_filters_keep_what_plink2_keeps(simulated, tmp_path, filters):
    ours = gwasbf.assoc(**simulated, **filters)
    peer = plink2(
        tmp_path, simulated, *(part for k, v in filters.items() for part in (f"--{k}", v))
    )
    assert ours.snp.tolist() == peer.index.tolist()
    assert len(ours) < 60 or ours.n.max() < 385
    assert_printed_digits(ours, peer)


def test_lists_keep_what_plink2_keeps(simulated, tmp_path):
    lists = {"keep": [f"s{i} s{i}" for i in range(50, 400)], "remove": ["s77 s77", "s3 s3"]}
    lists |= {"extract": [f"rs{j}" for j in range(0, 80, 2)], "exclude": ["rs4", "rs5"]}
    for name, lines in lists.items():
        simulated[name] = tmp_path / name
        simulated[name].write_text("\n".join(lines) + "\n")
    ours, peer = gwasbf.assoc(**simulated), plink2(tmp_path, simulated)
    assert len(ours) == len(peer) == 39
    assert_printed_digits(ours, peer)
