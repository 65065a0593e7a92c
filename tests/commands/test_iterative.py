"""The iterative solver, held to the exact one and to dense products."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from studies import dense_kinship, least_squares, mean_imputed, small_study, table
from support import sample_ids, write_plink

import gwasbf
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.grm import solver as choice
from gwasbf.grm.operator import GrmOperator
from gwasbf.grm.standardized import kinship_features
from gwasbf.models.lmm import iterative as plan
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.study import CohortOptions
from gwasbf.parallel.machine import Machine
from gwasbf.stats import gram
from gwasbf.study import genotypes
from gwasbf.study.cohort import load_cohort

pytestmark = pytest.mark.usefixtures("one_thread")

SAMPLES = Path(__file__).parents[1] / "samples"
ITERATIVE = {"model": "lmm", "solver": "iterative"}
N, N_SNPS = 400, 900


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Three autosomes of unequal size and an X, with a second trait that lacks some samples."""
    chrom = np.repeat(["1", "2", "3", "X"], [400, 300, 140, 60])
    folder, sex = tmp_path_factory.mktemp("family"), np.resize([1, 2, 2], N)
    study = small_study(folder, n=N, n_snps=N_SNPS, related=True, chrom=chrom, sex=sex)
    noisy = study.y + np.random.default_rng(1).normal(size=N)
    study.options["pheno"] = table(y=study.y, z=np.where(np.arange(N) % 7, noisy, np.nan))
    return study


def one_trait(family):
    return family.options | {"pheno_name": "y"}


def assert_scans_agree(found, exact):
    assert found.se.isna().equals(exact.se.isna())
    tested = exact.se.notna()
    assert found.note[tested].str.contains("approximate").all()
    pd.testing.assert_frame_equal(
        found[["snp", "n", "eaf", "df"]], exact[["snp", "n", "eaf", "df"]]
    )
    ours, theirs = found.neg_log10_p[tested], exact.neg_log10_p[tested]
    assert np.corrcoef(ours, theirs)[0, 1] > 0.995
    assert np.polyfit(theirs, ours, 1)[0] == pytest.approx(1, abs=0.02)
    assert (found.sxx / exact.sxx).std() < 0.04


def write_dosages(path, dosages, chrom):
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">']
    lines += [f"##contig=<ID={name}>" for name in dict.fromkeys(chrom)]
    lines.append("\t".join([*columns, *sample_ids(dosages.shape[1])]))
    for j, (name, row) in enumerate(zip(chrom, dosages, strict=True)):
        cells = ["." if np.isnan(value) else f"{value:.3f}" for value in row]
        lines.append("\t".join([name, str(j + 1), f"rs{j}", *"GA...", "DS", *cells]))
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def operator(bfile, rows, threads, spare):
    machine = Machine(threads, 2**33)
    cohort = load_cohort(CohortOptions(bfile=(bfile,)), machine)
    features = kinship_features(cohort, cohort.chosen, "unit", machine).take_samples(rows)
    room = GrmOperator(features, machine, 0, "")._room(machine, 0, "") * len(rows) / 4
    return GrmOperator(features, machine, room - spare * len(rows) / 4, "")


@pytest.mark.parametrize("single", [False, True])
def test_products_equal_dense_ones_to_the_bit_whether_held_or_read(
    family, monkeypatch, caplog, single
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(gram, "DOUBLE_PRECISION_WORK", 0 if single else np.inf)
    rows, calls = np.arange(5, N, 2), family.calls[:840]
    vectors = np.random.default_rng(0).normal(size=(len(rows), 53))
    found = [
        operator(family.options["bfile"], rows, threads, spare).kinship_times(vectors)
        for threads, spare in ((1, 1000), (2, 600), (3, 10))
    ]
    assert "512 of the 840 SNPs fit in memory" in caplog.text
    assert "0 of the 840 SNPs fit in memory" in caplog.text
    expected = dense_kinship(calls, rows) @ vectors
    np.testing.assert_allclose(found[0], expected, atol=2e-5 if single else 1e-12)
    assert all(np.array_equal(each, found[0]) for each in found)


@pytest.mark.parametrize(
    "options", [{}, {"method": "ml"}, {"kernel": "dominance"}, {"standardize": "hwe", "maf": 0.2}]
)
def test_heritability_is_within_its_monte_carlo_error(family, options):
    exact = gwasbf.heritability(**family.options, **options)
    found = gwasbf.heritability(**family.options, **options, solver="iterative")
    assert found.note.str.contains("approximate").all() and "mc_se" not in exact
    assert (found.mc_se < found.se / 6).all()
    for name in ("h2", "ci_low", "ci_high"):
        assert (abs(found[name] - exact[name]) < exact.se / 2).all()
    np.testing.assert_allclose(found[["se", "ve"]], exact[["se", "ve"]], rtol=0.1)
    np.testing.assert_allclose(found.log10_bf, exact.log10_bf, atol=0.5)
    assert (found.attrs["run"]["solver"], exact.attrs["run"]["solver"]) == ("iterative", "exact")
    assert found.attrs["run"]["approximation"]["z"]["steps"] >= 30


def test_the_seed_alone_decides_the_estimate(family):
    def h2(**options):
        return gwasbf.heritability(**one_trait(family), solver="iterative", **options).h2.item()

    assert h2(seed=1, threads=1) == h2(seed=1, threads=3) != h2(seed=2)


def test_the_mice(mice):
    exact, found = (gwasbf.assoc(bfile=mice, model="lmm", solver=s) for s in ("exact", "iterative"))
    assert abs(found.h2.max() - exact.h2.max()) < 0.032 / 2
    assert_scans_agree(found, exact)
    (trait,) = found.attrs["run"]["traits"].values()
    calibration = trait["approximation"]["denominators"]["leave_one_out"]
    assert calibration["spread_of_one_factor"] > 0.08 and calibration["eigenvectors"]


def test_one_factor_serves_siblings(tmp_path):
    prefix = tmp_path / "sibs"
    gwasbf.simulate(out=prefix, samples=1000, families=100, snps=4000, chromosomes=12, min_maf=0.1)
    options = {"bfile": prefix, "pheno": f"{prefix}.pheno", "pheno_name": "y1", "model": "lmm"}
    exact, found = (gwasbf.assoc(**options, solver=s) for s in ("exact", "iterative"))
    assert_scans_agree(found, exact)
    calibration = found.attrs["run"]["traits"]["y1"]["approximation"]["denominators"]
    assert not calibration["leave_one_out"]["eigenvectors"]


@pytest.mark.parametrize("no_loco", [False, True])
def test_rare_alleles_of_a_few_outsiders_get_a_factor_of_their_own(
    tmp_path, caplog, monkeypatch, no_loco
):
    monkeypatch.setattr(plan, "ROUGH_SPREAD", 0.01)
    prefix, null = tmp_path / "herd", tmp_path / "herd.null"
    gwasbf.simulate(out=prefix, samples=800, families=6, children=115, snps=3000, ld=0.9, seed=1)
    options = {"bfile": prefix, "pheno": f"{prefix}.pheno", "pheno_name": "y1", "model": "lmm"}
    exact = gwasbf.assoc(**options, no_loco=no_loco)
    gwasbf.assoc(**options, no_loco=no_loco, solver="iterative", save_null=null)
    found = gwasbf.assoc(**options, null=null)
    errors = np.log(found.sxx / exact.sxx)[exact.mac.between(1, 9)]
    assert len(errors) > 300 and abs(errors.mean()) < 0.02
    groups = found.attrs["run"]["traits"]["y1"]["approximation"]["denominators"]
    stated = groups["whole_kinship" if no_loco else "leave_one_out"]["spread_of_rare"]
    assert stated == pytest.approx(errors.std(), rel=0.5)
    assert "SNPs with a `mac` under about 10" in caplog.text


@pytest.mark.parametrize(
    "options", [{}, {"no_loco": True}, {"coding": "recessive"}, {"condition": "rs3"}]
)
def test_scans_agree_with_the_exact_solver_on_every_chromosome(family, options):
    exact = gwasbf.assoc(**family.options, **options, model="lmm")
    found = gwasbf.assoc(**family.options, **options, **ITERATIVE)
    assert_scans_agree(found, exact)
    ratios = (found.sxx / exact.sxx).groupby([found.trait, found.chrom]).mean()
    np.testing.assert_allclose(ratios, 1, atol=0.03)


def test_the_score_is_exact_at_the_estimated_h2(family):
    found = gwasbf.assoc(**one_trait(family), **ITERATIVE, chr="2")[:10]
    h2, others = found.h2[0], np.delete(family.calls[:840], np.s_[400:700], axis=0)
    covariance = h2 * dense_kinship(others) + (1 - h2) * np.eye(N)
    for x, row in zip(mean_imputed(family.calls[400:410]), found.itertuples(), strict=True):
        fit = least_squares(x, family.covariates, family.y, covariance)
        design = np.column_stack([np.ones(N), family.covariates, x])
        sxx = 1 / np.linalg.inv(design.T @ np.linalg.solve(covariance, design))[-1, -1]
        assert row.beta * row.sxx == pytest.approx(fit["beta"] * sxx, abs=1e-3 * sxx * fit["se"])


def test_a_snp_that_explains_nearly_everything_keeps_its_test(family):
    y = mean_imputed(family.calls[:1])[0] + 0.02 * family.y
    options = family.options | {"pheno": table(y=y), "chr": "1", "model": "lmm"}
    exact, found = (gwasbf.assoc(**options, solver=s).iloc[0] for s in ("exact", "iterative"))
    assert exact.neg_log10_p > 400
    assert found.beta == pytest.approx(exact.beta, rel=1e-3)
    assert found.neg_log10_p == pytest.approx(exact.neg_log10_p, rel=0.05)


def test_kinship_snps_from_another_file_and_an_untested_chromosome(family, tmp_path):
    other = write_plink(tmp_path / "other", family.calls[:400], chrom=[9] * 400)
    tested = write_plink(tmp_path / "tested", family.calls[400:840])
    options = one_trait(family) | {"bfile": tested, "kinship_bfile": other, "model": "lmm"}
    exact = gwasbf.assoc(**options)
    assert_scans_agree(gwasbf.assoc(**options, solver="iterative"), exact)
    with pytest.raises(GwasbfError, match="on one chromosome"):
        gwasbf.assoc(**options, solver="iterative", save_null=tmp_path / "null")


def test_dosages_serve_as_the_kinship_and_as_the_tested_snps(family, tmp_path):
    calls = family.calls[:700:2]
    dosages = np.abs(calls - np.random.default_rng(0).uniform(0, 0.3, calls.shape))
    vcf = write_dosages(tmp_path / "dosages.vcf", dosages, ["1"] * 200 + ["2"] * 150)
    options = one_trait(family) | {"bfile": None, "vcf": vcf, "model": "lmm"}
    assert_scans_agree(gwasbf.assoc(**options, solver="iterative"), gwasbf.assoc(**options))


def test_a_saved_null_gives_the_same_bytes_however_the_scan_is_cut(family, tmp_path, monkeypatch):
    null, whole, options = tmp_path / "null", tmp_path / "whole.tsv", family.options | ITERATIVE
    gwasbf.assoc(**options, out=whole, threads=2)
    gwasbf.assoc(**options, save_null=null, threads=1)
    whole_frame = gwasbf.assoc(**options, null=null, threads=1)
    monkeypatch.setattr(genotypes, "MOST_VARIANTS", 7)
    assert gwasbf.assoc(**options, null=null, threads=3).equals(whole_frame)
    parts = [tmp_path / f"part{i}.tsv" for i in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        gwasbf.assoc(**options | {"solver": None}, null=null, shard=(number, 3), out=part)
    gwasbf.merge(parts, out=tmp_path / "merged.tsv")
    assert (tmp_path / "merged.tsv").read_bytes() == whole.read_bytes()
    record = json.loads((tmp_path / "merged.tsv.run.json").read_text())
    assert record["traits"]["z"]["solver"] == "iterative"
    alone = gwasbf.assoc(**options, null=null, pheno_name="z", chr="3")
    expected = whole_frame[(whole_frame.trait == "z") & (whole_frame.chrom == "3")]
    np.testing.assert_allclose(alone.lrt, expected.lrt, rtol=1e-9)


def test_dask_workers_give_the_same_rows(family):
    options = one_trait(family) | ITERATIVE
    with Client(processes=False, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        assert gwasbf.assoc(**options, scheduler=client).equals(gwasbf.assoc(**options))


def test_a_null_saved_without_x_says_that_it_borrows_a_factor(family, tmp_path, caplog):
    options, sex = one_trait(family) | ITERATIVE, np.resize([1, 2, 2], N)
    chrom = np.repeat([1, 2, 3], [400, 300, 140])
    autosomes = write_plink(tmp_path / "autosomes", family.calls[:840], chrom=chrom, sex=sex)
    gwasbf.assoc(**options | {"bfile": autosomes}, save_null=tmp_path / "null")
    gwasbf.assoc(**options, null=tmp_path / "null", chr="1")
    assert not caplog.text
    assert gwasbf.assoc(**options, null=tmp_path / "null", chr="X").se.notna().all()
    assert "Too few SNPs on X" in caplog.text
    other = write_plink(tmp_path / "x", family.calls[840:], chrom=["X"] * 60, sex=3 - sex)
    with pytest.raises(GwasbfError, match="with the sexes that this run has"):
        gwasbf.assoc(**options | {"bfile": other}, null=tmp_path / "null")


@pytest.mark.parametrize(
    ("command", "options", "reason"),
    [
        ("assoc", {"model": "lmm", "refit_h2": True}, "a fit of its own"),
        ("assoc", {"model": "lmm", "interaction": "age"}, "diagonal"),
        ("assoc", {"model": "lmm", "permutations": 20}, "each draw"),
        ("assoc", {"model": "lmm", "coding": "genotypic"}, "two terms"),
        ("assoc", {"model": "lmm", "kinship": "k"}, "from SNPs"),
        ("assoc", {"model": "linear"}, "only to --model lmm"),
        ("heritability", {"by": "chromosome"}, "one kinship"),
        ("heritability", {"kernel": "gaussian"}, "not XᵀX"),
        ("heritability", {"kinship": "k"}, "from SNPs"),
    ],
)
def test_what_it_cannot_serve_is_refused_with_the_reason(family, command, options, reason):
    with pytest.raises(UsageError, match=reason):
        getattr(gwasbf, command)(**family.options, **options, solver="iterative")


def test_the_sample_of_an_iterative_null_opens_and_refuses_other_uses(tmp_path):
    null = shutil.copy(SAMPLES / "tiny-v1-iterative.null", tmp_path)
    options = {"bfile": SAMPLES / "tiny", "pheno": SAMPLES / "tiny.pheno", "model": "lmm"}
    found, fresh = gwasbf.assoc(**options, null=null), gwasbf.assoc(**options, solver="iterative")
    assert found.lrt.notna().any()
    np.testing.assert_allclose(found.lrt, fresh.lrt, rtol=1e-2, atol=1e-3)
    for misfit, reason in (
        ({"solver": "exact"}, "fitted by the iterative"),
        ({"permutations": 20}, "an iterative fit"),
        ({"coding": "dominant"}, "calibrated for --coding additive"),
    ):
        with pytest.raises(GwasbfError, match=reason):
            gwasbf.assoc(**options, null=null, **misfit)
    with pytest.raises(GwasbfError, match="serves `assoc` alone"):
        gwasbf.settest(**options, null=null, window=10**6)


def test_auto_chooses_by_size_and_memory_and_says_why(caplog):
    caplog.set_level(logging.INFO)
    machine, refit = Machine(2, 8 * 2**30), {"refit_h2": True}
    for given, side, gib, solver, why in (
        ({}, 10_000, 3, "exact", "small enough"),
        ({}, 10_001, 3, "iterative", "slow on a 10,001 × 10,001"),
        ({}, 9_000, 9, "iterative", "needs 9.2 GiB"),
        (refit, 12_000, 3, "exact", "only it serves --refit-h2"),
    ):
        assert choice.choose_solver(AssocOptions(**given), side, gib * 2**30, machine) == solver
        assert why in caplog.records[-1].message
    with pytest.raises(GwasbfError, match="use --solver iterative"):
        choice.choose_solver(AssocOptions(solver="exact"), 9_000, 9 * 2**30, machine)


def test_auto_falls_back_when_memory_is_short_and_such_shards_do_not_mix(tmp_path):
    chrom = np.repeat([1, 2], 30)
    options = small_study(tmp_path, n=1500, n_snps=60, chrom=chrom).options | {"model": "lmm"}
    parts = tmp_path / "1.tsv", tmp_path / "2.tsv"
    gwasbf.assoc(**options, shard="1/2", out=parts[0], threads=1)
    gwasbf.assoc(**options, shard="2/2", out=parts[1], threads=1, memory="280M")
    assert ["approximate" in part.read_text() for part in parts] == [False, True]
    with pytest.raises(GwasbfError, match="the solver"):
        gwasbf.merge(parts)
