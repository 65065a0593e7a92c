"""`assoc --mixture` against dense formulas and simulated truth, and in every way of running it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import assert_rows, dense_kinship, least_squares, table
from support import random_calls, write_plink

import gwasbf
from gwasbf.commands.run import mixture as run_mixture
from gwasbf.models.mixture import MOST_SEGMENTS, segments_of
from gwasbf.models.offsets import offset_entry

SAMPLES = Path(__file__).parents[1] / "samples"
N, CHROM = 400, np.repeat(["1", "2", "3", "4", "X"], [80, 80, 80, 80, 8])
CAUSAL, EFFECT = [10, 100, 190, 280], 0.8
SOLVERS = ["exact", "iterative"]


@dataclass
class Panel:
    calls: np.ndarray
    age: np.ndarray
    traits: dict
    options: dict

    def of(self, *names, **more):
        return self.options | {"pheno": table(**{n: self.traits[n] for n in names})} | more


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Families of four, with one large effect on each autosome."""
    rng = np.random.default_rng(3)
    calls = random_calls(rng, len(CHROM), N)
    calls[CAUSAL] = rng.binomial(2, 0.4, (len(CAUSAL), N))
    calls = np.where(rng.random(calls.shape) < 0.6, calls[:, np.arange(N) // 4 * 4], calls)
    calls[CHROM == "X"] = 2 * (calls[CHROM == "X"] > 0)
    age = rng.normal(size=N)
    plain = rng.normal(0, 0.04, 320) @ calls[:320] + age / 2 + rng.normal(0, 0.6, N)
    y = plain + EFFECT * calls[CAUSAL].sum(axis=0)
    traits = {"y": y, "plain": plain, "case": (y > np.quantile(y, 0.6)) * 1.0}
    traits["some"] = np.where(np.arange(N) < 30, np.nan, y)
    prefix, sex = tmp_path_factory.mktemp("panel") / "g", (np.arange(N) % 2 + 1).tolist()
    options = {"bfile": write_plink(prefix, calls, chrom=CHROM, sex=sex), "covar": table(age=age)}
    return Panel(calls, age, traits, options | {"model": "mixed", "threads": 1})


def test_rows_are_gls_of_the_trait_less_the_other_chromosomes_effects(panel, tmp_path):
    options, null = panel.of("y", mixture=True, no_saddlepoint=True), tmp_path / "null"
    found = gwasbf.assoc(**options)
    gwasbf.assoc(**options, save_null=null)
    h2, leverage = found.h2[0], found.attrs["run"]["traits"]["y"]["mixture"]["leverage"]
    design = np.column_stack([np.ones(N), panel.age])
    for number, chrom in enumerate("1234"):
        others, own = ~np.isin(CHROM, [chrom, "X"]), chrom == CHROM
        offset = np.load(null)[offset_entry("y", number)]
        effects = np.linalg.lstsq(np.column_stack([panel.calls[others].T, design]), offset)
        assert effects[1] < 1e-9  # nothing of it is the tested chromosome's
        large = np.flatnonzero(others)[np.abs(effects[0][:-2]) > EFFECT / 2]
        assert large.tolist() == [snp for snp in CAUSAL if others[snp]]
        covariance = h2 * dense_kinship(panel.calls[others]) + (1 - h2) * np.eye(N)
        less = (panel.traits["y"] - offset) / (1 - leverage)
        expected = [least_squares(x, panel.age, less, covariance) for x in panel.calls[own][:12]]
        assert_rows(found[own][:12], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
def test_true_effects_gain_and_keep_their_size_and_share(panel, solver):
    options = panel.of("y", "case", solver=solver)
    plain, found = gwasbf.assoc(**options), gwasbf.assoc(**options, mixture=True)
    pd.testing.assert_frame_equal(*(rows.drop(columns="note").isna() for rows in (found, plain)))
    before, after = (
        rows[rows.snp.isin([f"rs{snp}" for snp in CAUSAL])].set_index("trait")
        for rows in (plain, found)
    )
    assert (np.abs(after.beta["y"] - EFFECT) < 3 * after.se["y"]).all()
    assert after.lrt["y"].mean() > 1.3 * before.lrt["y"].mean()
    assert after.neg_log10_p["case"].mean() > 1.1 * before.neg_log10_p["case"].mean()
    left = np.var(panel.traits["y"] - panel.age / 2)
    share = EFFECT**2 * panel.calls[CAUSAL].var(axis=1).mean() / left
    assert after.pve["y"].mean() == pytest.approx(share, rel=0.25)


@pytest.mark.parametrize("solver", SOLVERS)
def test_chromosomes_without_effects_are_calibrated(panel, solver):
    rng, count = np.random.default_rng(0), 6
    values = rng.normal(0, 0.06, (count, 160)) @ panel.calls[:160] + rng.normal(0, 0.6, (count, N))
    values += EFFECT * panel.calls[CAUSAL[:2]].sum(axis=0)
    traits = {f"y{number}": y for number, y in enumerate(values)}
    traits |= {f"case_{name}": (y > np.quantile(y, 0.6)) * 1.0 for name, y in traits.items()}
    options = panel.options | {"pheno": table(**traits), "solver": solver, "chr": "3,4"}
    rows = gwasbf.assoc(**options, mixture=True)
    assert all(trait["mixture"]["used"] for trait in rows.attrs["run"]["traits"].values())
    for _, own in rows.groupby(rows.n_cases.isna()):
        assert np.mean(own.p < 0.001) < 0.01
        assert own.lrt.mean() == pytest.approx(1, abs=3 * np.sqrt(2 / len(own)))


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_trait_without_large_effects_keeps_its_rows(panel, solver):
    options = panel.of("y", "plain", solver=solver)
    plain, found = gwasbf.assoc(**options), gwasbf.assoc(**options, mixture=True)
    assert [t["mixture"]["used"] for t in found.attrs["run"]["traits"].values()] == [True, False]
    pd.testing.assert_frame_equal(found[1::2], plain[1::2], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_shards_of_a_saved_null_give_the_same_bytes(panel, solver, tmp_path):
    options, null = panel.of("y", "some", "case", mixture=True), tmp_path / "null"
    gwasbf.assoc(**options, solver=solver, save_null=null)
    whole, parts = tmp_path / "whole.tsv", [tmp_path / f"{i}.tsv" for i in range(2)]
    gwasbf.assoc(**options | {"threads": 2}, null=null, out=whole)
    for number, part in enumerate(parts):
        gwasbf.assoc(**options, null=null, shard=f"{number + 1}/2", out=part)
    gwasbf.merge(parts, out=tmp_path / "merged.tsv")
    assert (tmp_path / "merged.tsv").read_bytes() == whole.read_bytes()
    text = gwasbf.report(tmp_path / "merged.tsv")
    assert "For y, some and case, the large effects" in text
    found = gwasbf.assoc(**options, null=null, chr="2,X")
    pd.testing.assert_frame_equal(found, gwasbf.assoc(**options, solver=solver, chr="2,X"))
    with pytest.raises(gwasbf.GwasbfError, match="give that here too"):
        gwasbf.assoc(**panel.of("y"), null=null)


@pytest.mark.parametrize(
    "more",
    [{"refit_h2": True}, {"coding": "genotypic"}, {"interaction": "age"}, {"max_p": 0.01}],
    ids=str,
)
def test_other_tests_take_the_offsets_too(panel, more):
    plain, found = (
        gwasbf.assoc(**panel.of("y", chr="1", mixture=mixture), **more).set_index("snp")
        for mixture in (False, True)
    )
    assert list(found) == list(plain)
    assert found.se["rs10"] < 0.9 * plain.se["rs10"]


def test_options_that_do_not_fit_are_refused(panel, tmp_path):
    for more in ({"no_loco": True}, {"model": "linear"}):
        with pytest.raises(gwasbf.GwasbfError, match="--mixture"):
            gwasbf.assoc(**panel.of("y", mixture=True, **more))
    renamed = write_plink(tmp_path / "g", panel.calls[:320], chrom=[f"LG{c}" for c in CHROM[:320]])
    with pytest.raises(gwasbf.GwasbfError, match="name them alike"):
        gwasbf.assoc(**panel.of("y"), mixture=True, kinship_bfile=renamed)
    gwasbf.assoc(**panel.of("y"), save_null=tmp_path / "null")
    with pytest.raises(gwasbf.GwasbfError, match="fitted without --mixture"):
        gwasbf.assoc(**panel.of("y"), null=tmp_path / "null", mixture=True)


def test_scaffolds_share_segments_with_their_neighbours():
    segments = segments_of(np.repeat(np.arange(301), [900, *[3] * 300]))
    assert segments.max() < MOST_SEGMENTS and set(np.diff(segments)) == {0, 1}
    assert (segments == 0).sum() == 1


def test_scaffolds_gain_too_and_a_saved_null_serves_them(panel, tmp_path):
    bfile = write_plink(tmp_path / "g", panel.calls[:320], chrom=[f"s{i // 8}" for i in range(320)])
    options, null = panel.of("y", "case", bfile=bfile, chr="s1,s2"), tmp_path / "null"
    plain, found = gwasbf.assoc(**options), gwasbf.assoc(**options, mixture=True)
    assert (found.lrt > plain.lrt)[found.snp == "rs10"].tolist() == [True, True]
    gwasbf.assoc(**options, mixture=True, save_null=null)
    pd.testing.assert_frame_equal(gwasbf.assoc(**options, mixture=True, null=null), found)


def test_permutations_give_a_threshold_near_bonferronis(panel):
    found = gwasbf.assoc(**panel.of("y", "case", chr="1"), mixture=True, permutations=199)
    for trait in found.attrs["run"]["traits"].values():
        assert trait["threshold"]["neg_log10_p"] == pytest.approx(np.log10(80 / 0.05), abs=0.4)


def test_the_stored_sample_of_format_4_still_opens():
    options = {"bfile": SAMPLES / "tiny", "pheno": SAMPLES / "tiny-sparse.pheno", "model": "lmm"}
    found = gwasbf.assoc(**options, mixture=True, null=SAMPLES / "tiny-v4.null")
    assert found.attrs["run"]["traits"]["y"]["mixture"]["used"]
    pd.testing.assert_frame_equal(found, gwasbf.assoc(**options, mixture=True), atol=0.02)


def test_a_snp_misplaced_on_another_chromosome_does_not_hide_its_qtl(panel, tmp_path):
    calls = panel.calls[:320].copy()
    calls[300] = calls[10]
    options = panel.of("y", bfile=write_plink(tmp_path / "g", calls, chrom=CHROM[:320]))
    plain, found = gwasbf.assoc(**options), gwasbf.assoc(**options, mixture=True)
    assert (found.lrt[[10, 300]] > plain.lrt[[10, 300]]).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_joint_loci_keep_the_scans_offsets(panel, solver, tmp_path):
    second = panel.traits["y"] + 0.8 * panel.calls[60]
    options = panel.options | {"pheno": table(y=second, case=1.0 * (second > np.median(second)))}
    options |= {"solver": solver, "chr": "1"}
    gwasbf.assoc(**options, mixture=True, out=tmp_path / "scan.tsv")
    loci = gwasbf.loci(tmp_path / "scan.tsv", **options, joint=True, clump_p1=1e-4)
    given = gwasbf.assoc(**options, mixture=True, condition=["rs60"])
    joint, expected = (rows[rows.snp == "rs10"].set_index("trait") for rows in (loci, given))
    assert sorted(loci.snp) == ["rs10", "rs10", "rs60", "rs60"]
    # The iterative solver does not fit the risks again, so for `case` it has another statistic.
    same = ["y", "case"] if solver == "exact" else ["y"]
    np.testing.assert_allclose(joint.neg_log10_p_joint[same], expected.neg_log10_p[same], 0.15)


def scan_of_run(panel, folder, trait, **more):
    table(y=trait).to_csv(folder / "y.tsv", sep="\t", index=False)
    options = {"bfile": panel.options["bfile"], "pheno": folder / "y.tsv", "chr": "1"} | more
    study = gwasbf.run(**options, out=folder / "study", threads=1)
    (scan,) = (command for command in study.commands if command.startswith("gwasbf assoc"))
    return scan, [choice for choice in study.choices if choice.startswith("Mixture")]


@pytest.mark.parametrize(
    ("trait", "more", "uses"), [("y", {}, 1), ("plain", {}, 0), ("y", {"no_mixture": True}, 0)]
)
def test_run_uses_it_where_it_helps(panel, tmp_path, trait, more, uses):
    scan, notes = scan_of_run(panel, tmp_path, panel.traits[trait], **more)
    assert scan.count("--mixture") == len(notes) == uses


def test_run_gives_many_unrelated_samples_the_mixed_model_for_it(panel, tmp_path, monkeypatch):
    monkeypatch.setattr(run_mixture, "FEWEST_UNRELATED", N)
    calls = np.random.default_rng(0).binomial(2, 0.4, (320, N))
    bfile = write_plink(tmp_path / "g", calls, chrom=CHROM[:320])
    trait = panel.traits["plain"] + calls[CAUSAL].sum(axis=0)
    scan, (note,) = scan_of_run(panel, tmp_path, trait, bfile=bfile)
    assert "--model lmm --mixture" in scan and "in place of linear" in note


def test_evidence_that_rests_on_outliers_gives_no_offsets(panel):
    spikes = (panel.calls[CAUSAL[0]] == 2) * np.random.default_rng(0).lognormal(size=N)
    options = panel.options | {"pheno": table(y=spikes)}
    plain, found = gwasbf.assoc(**options), gwasbf.assoc(**options, mixture=True)
    fit = found.attrs["run"]["traits"]["y"]["mixture"]
    assert fit["evidence"] > 3 and fit["long_tailed"] and not fit["used"]
    pd.testing.assert_frame_equal(found, plain, rtol=1e-4, atol=1e-4)
