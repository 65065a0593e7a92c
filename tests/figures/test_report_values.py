"""How single values read in the page, and which locus a credible set is put under."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from release.guard.pages import page_text
from scipy import stats
from studies import small_study, table

import gwasbf
from gwasbf.commands.report.cells import chromosome_ranks, share_text
from gwasbf.commands.report.credible_sets import place_sets
from gwasbf.commands.report.effects import odds_ratio
from gwasbf.commands.report.loci import fine_mapped_loci
from gwasbf.results.record import RunRecord

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0.99976, "0.99976"),
        (0.9996, "0.9996"),
        (0.9949, "0.995"),
        (1e-7, "1e-07"),
        (1, ">0.999999"),
    ],
)
def test_a_probability_below_1_never_reads_as_1(share, text):
    assert share_text(share) == text


def test_genome_order_is_that_of_the_plots():
    ranks = chromosome_ranks(["X", "chr10", "2", "10", "scaffold_1", "chr1"])
    assert ranks == {"chr1": 0, "2": 1, "chr10": 2, "10": 2, "X": 3, "scaffold_1": 4}


@pytest.mark.parametrize("note", ["firth", "low_mac;saddlepoint"])
def test_the_interval_of_a_corrected_row_agrees_with_its_p(note):
    row = {"beta": 2.0, "se": 0.4, "neg_log10_p": -np.log10(2 * stats.norm.sf(1.959964))}
    assert odds_ratio(row | {"note": note}, RunRecord()).text == "7.39 (1.00 to 54.60)"
    assert odds_ratio(row | {"note": None}, RunRecord()).text == "7.39 (3.37 to 16.18)"


def test_a_linear_model_of_a_disease_gets_no_odds_ratio(tmp_path):
    study = small_study(tmp_path)
    options = study.options | {"pheno": table(ill=(study.y > study.y.mean()) * 1)}
    for model in ("linear", "auto"):
        scan = gwasbf.assoc(**options, model=model)
        loci = gwasbf.loci(scan, **options, case_frequencies=True, clump_p1=0.2)
        for page in (gwasbf.report([scan, loci]), gwasbf.report(loci)):
            assert "eaf, cases" in page
            assert ("odds ratio (95% interval)" in page) == (model == "auto")


def test_a_set_goes_with_the_lead_that_it_holds_or_else_a_clump_or_else_the_nearest():
    rows = {"snp": list("abcdef"), "pos": [10, 20, 30, 40, 50, 60], "chrom": ["1"] * 6}
    rows |= {"locus": [13] * 6, "pip": [0.9, 0.8, 0.7, 0.6, 0.4, 0.3]}
    windows = fine_mapped_loci(pa.table(rows | {"credible_set": [None, 1, 2, 3, None, 1]}))
    leads = [
        {"locus": 13, "chrom": "chr1", "pos": 10, "snp": "a", "clumped": "b,d"},
        {"locus": 19, "chrom": "chr1", "pos": 60, "snp": "f", "clumped": None},
        {"locus": 20, "chrom": "chr2", "pos": 30, "snp": "c", "clumped": None},
    ]
    placed = place_sets(windows, leads)
    assert [each.locus for each in placed] == [19, 13, 13]
    assert ["nearest" in each.tie for each in placed] == [False, True, False]


def test_genetic_correlations_are_drawn_and_listed(tmp_path):
    study, rng = small_study(tmp_path, related=True), np.random.default_rng(1)
    traits = {name: study.y + rng.normal(size=len(study.y)) for name in "abc"}
    rows = gwasbf.correlation(**study.options | {"pheno": table(**traits)})
    page = gwasbf.report(rows)
    assert "The genetic correlations of 3 traits" in page and "bivariate REML" in page
    assert all(f">{rg:.3g}</td>" in page for rg in rows.rg)
    assert "<td>c</td>" not in gwasbf.report(rows, trait=["a", "b"])


def test_markers_without_positions_are_not_counted_as_peaks(tmp_path):
    scan = gwasbf.assoc(**small_study(tmp_path).options).assign(pos=0, neg_log10_p=0.5)
    scan.loc[:2, "neg_log10_p"], scan.attrs = 9, {}
    page = gwasbf.report(scan)
    assert "The study has 3 significant SNPs." in page and "not checked for LD" in page


def test_a_locus_is_shown_in_each_environment():
    locus = {"trait": "y", "locus": 1, "chrom": "1", "pos": 5, "snp": "rs1", "found_by": "gxe"}
    locus |= {"effect_allele": "A", "other_allele": "G", "beta_main": 0.25, "se_main": 0.1}
    each = {"environment": ["<dry>", "wet"], "beta": [0.75, np.nan], "se": 0.1, "n": 9, "p": 0.5}
    page = gwasbf.report(pd.DataFrame(locus | each | {"p_main": 0.012, "p_gxe": 0.0}))
    assert "The effect of rs1 in each environment" in page
    for text in ("&lt;dry&gt;", "0.75", "0.012", "&lt;1e-300"):
        assert f">{text}</td>" in page


def drawn_scan(strong, size=2000):
    """A SNP each 10 kb. `strong` gives the −log10 p of some rows."""
    rows = pd.DataFrame({"trait": "y", "chrom": "1", "pos": 10_000 * np.arange(1, size + 1)})
    rows = rows.assign(snp=rows.pos.map("rs{}".format), effect_allele="A", other_allele="G")
    rows = rows.assign(eaf=0.3, n=500, beta=0.1, se=0.1, neg_log10_p=0.3, log10_bf=0.0, ppa=0.1)
    rows.loc[list(strong), "neg_log10_p"] = list(strong.values())
    return rows


def recorded(rows, command, **sections):
    rows.attrs = {"run": {"command": command, **sections}}
    return rows


def cut_scan(strong, max_p):
    rows = drawn_scan(strong).query("neg_log10_p > 1")
    sections = {"traits": {"y": {"tests": 2000}}, "counts": {"samples_analysed": {"y": 500}}}
    return recorded(rows, "assoc", options={"max_p": max_p}, **sections)


def loci_of(scan, bar, traits=("y",)):
    leads = scan[scan.neg_log10_p >= bar]
    leads = leads.assign(locus=np.arange(1, len(leads) + 1), start=leads.pos, end=leads.pos)
    return recorded(leads, "loci", traits={trait: {"neg_log10_p": bar} for trait in traits})


def summary_of(*tables):
    """The page's text, and the rows of its first table."""
    lines = page_text(gwasbf.report(list(tables)))
    first = next(at for at, line in enumerate(lines) if line.startswith("trait | "))
    last = next(at for at, line in enumerate(lines) if line.startswith("Drawn from"))
    header, *rows = (line.split(" | ") for line in lines[first:last])
    rows = [dict(zip(header, filter(str.strip, row), strict=False)) for row in rows]
    return "\n".join(lines), rows


def test_readers_of_the_page_are_warned_of_a_filtered_scan():
    with pytest.warns(UserWarning, match="filtered by p"):
        text, _ = summary_of(drawn_scan({}).assign(neg_log10_p=2.5))
    assert "read the 1 warning" in text and "Bonferroni's threshold are wrong" in text


def test_max_p_does_not_merge_peaks():
    text, _ = summary_of(cut_scan({100: 9, 600: 8}, 1e-3))
    assert "The study has 2 significant peaks." in text and "may be missing" not in text


def test_a_max_p_below_the_threshold_is_told():
    text, _ = summary_of(cut_scan({100: 9}, 1e-8))
    assert "For y, --max-p was below the threshold, so significant loci may be missing." in text


@pytest.mark.parametrize("unplaced", [100, 101])
def test_a_hit_without_a_position_is_told(unplaced):
    scan = drawn_scan({100: 9})
    scan.loc[unplaced, "pos"] = -9
    text, _ = summary_of(scan)
    assert ("significant SNPs without a position" in text) == (unplaced == 100)


def test_loci_under_a_laxer_threshold_do_not_pass_for_genome_wide():
    scan = drawn_scan({100: 9, 600: 3.5, 900: 3.2})
    text, _ = summary_of(scan, loci_of(scan, 3))
    assert "than that for the whole scan, which 1 of the 3 loci would pass." in text


@pytest.mark.parametrize(("strong", "loci"), [({100: 9, 600: 8}, "2"), ({}, "0")])
def test_loci_go_with_the_scan_that_they_are_from(strong, loci):
    other, own = drawn_scan({100: 12}), drawn_scan(strong)
    with pytest.warns(UserWarning, match="shown apart"):
        _, (first, second) = summary_of(other, own, loci_of(own, 5))
    assert (first["loci"], first["peaks"], second["loci"]) == ("NA", "1", loci)
    assert first["trait"] != second["trait"]


def test_a_table_of_loci_does_not_tell_how_many_traits_have_none():
    scan = drawn_scan({100: 9, 600: 8})
    scan.loc[600, "trait"] = "z"
    text, _ = summary_of(loci_of(scan, 5, traits="xyz"))
    assert "The study has 2 significant loci, in 2 traits." in text


def test_an_unknown_sample_size_is_not_0():
    text, (row,) = summary_of(drawn_scan({}).assign(n=np.nan))
    assert "n" not in row and "Samples |" not in text


@pytest.mark.parametrize("limits", [[0.5], [0.3, 0.5]])
def test_masks_are_said_to_be_combined_only_if_they_were(limits, tmp_path):
    study = small_study(tmp_path)
    options = study.options | {"pheno": table(y=study.y, z=study.y[::-1])}
    page = gwasbf.report(gwasbf.settest(**options, window=10**4, maf_bins=limits), trait="y")
    assert ("Cauchy combination" in page) == (len(limits) > 1)
