"""Looking up a SNP, a gene or a region in the page, against the rows of the scan itself."""

import numpy as np
import pandas as pd
import pytest
from pages import GENE, SNP, TRAIT, cells, look_up, table_after

import gwasbf
from gwasbf.commands.report import lookup, scans, traits
from gwasbf.results import parsing
from gwasbf.stats.tails import p_text

pytestmark = pytest.mark.usefixtures("undrawn")


def assert_rows(shown, rows):
    """To the digits shown, and from the smallest p up."""
    rows = rows.sort_values("neg_log10_p", ascending=False)
    assert shown[["trait", "snp"]].to_numpy().tolist() == rows[["trait", "snp"]].to_numpy().tolist()
    assert shown.p.tolist() == [p_text(each) for each in rows.neg_log10_p]
    assert shown.pos.tolist() == [f"{each:,}" for each in rows.pos]
    assert shown["effect allele"].tolist() == rows.effect_allele.tolist()
    for name, form in (("beta", ".3g"), ("se", ".3g"), ("eaf", ".3g"), ("log10_bf", ".2f")):
        assert shown[name].tolist() == [format(each, form) for each in rows[name]], name


def strongest(rows):
    return rows.loc[rows.groupby("trait").neg_log10_p.idxmax()]


@pytest.fixture(scope="module")
def scan(reported):
    return pd.read_csv(reported / "scan.tsv.gz", sep="\t", dtype={"chrom": str})


def test_a_snp_a_gene_and_a_region_are_shown_in_every_trait(visit, reported, scan):
    page = visit(reported / "report.html")
    assert "holds all 600 rows" in page.locator("#lookup").inner_text()
    for query, snp in ((" RS7 ", "rs7"), (SNP, SNP), ("chr1:251,000", "rs250"), ("rs299", "rs299")):
        assert_rows(look_up(page, query)[0], scan[scan.snp == snp])
    assert look_up(page, "rs20")[0].significant.tolist() == ["yes", "no"]
    shown, said = look_up(page, GENE)
    assert_rows(shown, strongest(scan[scan.chrom == "10"]))
    assert said.startswith(f"{GENE} is at 10:50,001-52,000.") and f"locus 1 of {TRAIT}" in said
    assert page.locator("b, i").count() == 0
    inside = scan[(scan.chrom == "2") & scan.pos.between(160_000, 199_000)]
    assert_rows(look_up(page, "2:160000-199,000")[0], strongest(inside))
    shown, said = look_up(page, "far")
    assert_rows(shown, scan[scan.snp == "rs199"])
    assert "There is no SNP within 50 kb of it" in said
    for query, answer in (("Lost", "scans lack"), ("rs", "Nothing in"), ("7:5", "no chromosome 7")):
        shown, said = look_up(page, query)
        assert shown.empty and answer in said
    table_after(page, "loci").get_by_role("button", name="rs190").click()
    page.locator("#lookup td", has_text="rs190").first.wait_for()
    assert_rows(cells(page.locator("#lookup")), scan[scan.snp == "rs190"])


def test_without_an_annotation_the_genes_of_the_loci_are_found(visit, reported, scan, tmp_path):
    tables = [reported / "scan.tsv.gz", reported / "loci.tsv"]
    gwasbf.report(tables, out=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert_rows(look_up(page, GENE)[0], scan[scan.snp.isin([SNP, "rs20"])])
    assert "made with --genes" in look_up(page, "Lost")[1]


def random_scan(trait, size, seed):
    rng = np.random.default_rng(seed)
    numbers = {"eaf": rng.uniform(0.01, 0.99, size), "n": 99, "se": rng.uniform(0.01, 2000, size)}
    numbers |= {name: rng.normal(size=size) for name in ("beta", "log10_bf")}
    places = {"chrom": "1", "pos": 10**6 * np.arange(1, size + 1), "effect_allele": "A"}
    frame = pd.DataFrame({"trait": trait, "snp": [f"rs{i}" for i in range(size)], **places})
    return frame.assign(**numbers, neg_log10_p=rng.exponential(0.6, size), ppa=0.5)


@pytest.mark.parametrize(
    ("names", "limits", "bar"),
    [
        ("ab", {"PAGE_BYTES": 0, "LEAST_BYTES": 20_000}, 0.01),  # read whole, and then cut
        ("ab", {"MOST_HELD": 1000}, 0.001),  # read again for the SNPs of the other file
        ("a", {"MOST_HELD": 1000}, 0.001),  # put by in the first pass
    ],
)
def test_a_scan_that_does_not_fit_keeps_its_strongest_snps_and_says_so(
    visit, tmp_path, monkeypatch, names, limits, bar
):
    for name, value in limits.items():
        monkeypatch.setattr(lookup, name, value)
    monkeypatch.setattr(parsing, "CHUNK_BYTES", 100_000)
    parts = {name: random_scan(name, 4000, seed) for seed, name in enumerate(names)}
    for name, part in parts.items():
        part.to_csv(tmp_path / f"{name}.tsv", sep="\t", index=False)
    gwasbf.report([tmp_path / f"{name}.tsv" for name in names], out=tmp_path / "page.html")
    page, rows = visit(tmp_path / "page.html"), pd.concat(parts.values(), ignore_index=True)
    best = rows.groupby("snp").neg_log10_p.max().sort_values()
    kept, left = best[best >= -np.log10(bar)].index, best[best < -np.log10(bar)].index
    told = f"It holds {len(kept) * len(names):,}: the SNPs with p ≤ {bar:g}"
    assert told in page.locator("#lookup").inner_text()
    for snp in (kept[0], kept[-1]):
        assert_rows(look_up(page, snp)[0], rows[rows.snp == snp])
    assert "rows that the page does not hold" in look_up(page, left[-1])[1]


def test_too_many_strong_rows_raise_their_bar(monkeypatch):
    monkeypatch.setattr(lookup, "MOST_HELD", 1000)
    monkeypatch.setattr(scans, "MOST_STRONG", 15)
    rows = random_scan("a", 4000, 0)
    assert (rows.neg_log10_p >= 3).sum() > 15
    told = f"It holds {(rows.neg_log10_p >= 4).sum()}: the SNPs with p ≤ 0.0001."
    assert told in gwasbf.report(rows)


def test_untested_rows_and_frequencies_near_1_are_shown_as_they_are(visit, tmp_path):
    rows = random_scan("a", 30, 0).assign(note=None)
    rows.loc[1, ["beta", "se", "neg_log10_p", "log10_bf", "note"]] = [*[np.nan] * 4, "collinear"]
    rows.loc[2, ["eaf", "beta", "neg_log10_p", "pos"]] = 0.99976, 0, 0, -9
    gwasbf.report(rows, out=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    common, untested = (look_up(page, snp)[0].iloc[0] for snp in ("rs2", "rs1"))
    assert page.locator(".meanings").inner_text().startswith("collinear: The covariates")
    assert untested[["p", "beta", "log10_bf", "note"]].tolist() == ["NA", "NA", "NA", "collinear"]
    assert common[["eaf", "beta", "p", "pos"]].tolist() == ["0.99976", "0", "1", "NA"]


def test_traits_that_are_not_drawn_are_still_in_the_tables(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(traits, "MOST_SECTIONS", 2)
    monkeypatch.setattr(traits, "MOST_IN_FULL", 1)
    rows = pd.concat([random_scan(f"t{i}", 40, 1) for i in range(35)], ignore_index=True)
    rows.loc[rows.snp == "rs5", "neg_log10_p"] = (
        np.where(np.arange(35) < 4, 9, 1) + np.arange(35) / 35
    )
    rows = rows[(rows.snp == "rs5") | (rows.neg_log10_p < 2)]
    with pytest.warns(gwasbf.GwasbfWarning, match="Of 35 traits, the 2 with the smallest p"):
        gwasbf.report(rows, out=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert len(cells(table_after(page, "summary"))) == 35
    loci = cells(table_after(page, "loci")).set_index("trait")
    assert loci.snp.to_dict() == dict.fromkeys(["t0", "t1", "t2", "t3"], "rs5")
    assert loci["shared with"]["t0"] == "t1, t2 and t3"
    assert len(look_up(page, "rs5")[0]) == 35
