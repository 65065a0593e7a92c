"""The page as Chromium shows it."""

import re
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pages import GENE, SNP, TRAIT, cells, table_after
from PIL import Image
from support import unavailable

import gwasbf

LAST = ["Methods", "What the columns mean"]


@pytest.fixture
def page(visit, reported):
    return visit(reported / "report.html")


def test_it_opens_with_the_study_and_its_findings_and_names_stay_text(page, reported):
    assert page.locator("h2").all_text_contents() == [
        *("Summary", "Loci", "Look up a SNP or a gene", TRAIT, "ill", "Heritability"),
        *("Checks and choices", *LAST),
    ]
    assert page.title() == "<u>"
    assert page.locator("b, i, u").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.locator("dl").first.locator("dd").all_text_contents()[0] == "g"
    assert "read the 1 warning" in page.locator(".pointer").inner_text()
    assert page.locator("p:has(~ #loci)", has_text="A hit was filtered.").count() == 1
    assert page.locator("#checks ~ ul li").all_text_contents()[:2] == ["Take care.", "A choice."]
    summary = cells(table_after(page, "summary"))
    h2 = pd.read_csv(reported / "h2.tsv", sep="\t").set_index("component").loc["all"]
    assert summary["h² (95% interval)"][0] == f"{h2.h2:.2f} ({h2.ci_low:.2f} to {h2.ci_high:.2f})"
    assert summary[["n", "loci"]].to_numpy().tolist() == [["900", "4"], ["900", "2"]]
    first = cells(table_after(page, "trait-1")).iloc[0]
    assert (first.snp, first.nearest_gene, first.ppa) == (SNP, GENE, ">0.999999")
    assert SNP in page.locator(".zoom > svg > text").all_text_contents()
    strength = pd.read_csv(reported / "loci.tsv", sep="\t").neg_log10_p[0]
    assert first.p.endswith(f"e-{np.ceil(strength):.0f}") and strength > 308


def test_every_column_is_explained(page):
    explained = page.locator("#what-the-columns-mean ~ p code").all_text_contents()
    assert set(page.locator("th").all_text_contents()) == set(explained)
    table = table_after(page, "trait-1")
    table.locator("summary").press("Enter")
    assert "posterior probability" in table.locator("details p", has_text="ppa:").inner_text()


def test_one_table_has_every_locus_and_shows_which_are_shared(page):
    loci = cells(table_after(page, "loci"))
    assert loci[["trait", "snp", "shared with"]].to_numpy().tolist() == [
        [TRAIT, "rs250", ""],
        ["ill", "rs150", f"{TRAIT} (locus 3)"],
        [TRAIT, "rs150", "ill (locus 1)"],
        [TRAIT, "rs190", ""],
        ["ill", "rs20", ""],
        [TRAIT, SNP, ""],
    ]


def test_a_disease_has_odds_ratios_and_frequencies_in_cases_and_controls(page, reported):
    shown = cells(table_after(page, "trait-2")).iloc[0]
    row = pd.read_csv(reported / "loci.tsv", sep="\t").query("trait == 'ill'").iloc[0]
    ratio, low, high = np.exp(row.beta + np.array([0, -1.96, 1.96]) * row.se)
    assert shown["odds ratio (95% interval)"] == f"{ratio:.2f} ({low:.2f} to {high:.2f})"
    assert shown["eaf, cases"] == f"{row.eaf_cases:.3g}"
    assert shown["eaf, controls"] == f"{row.eaf_controls:.3g}"
    assert not any(
        "odds" in name or "cases" in name for name in cells(table_after(page, "trait-1"))
    )


def test_sorting_by_position_gives_genome_order_and_returns_to_the_first_row(page):
    table = table_after(page, "trait-1")
    frame = table.locator(".scroll")

    def sorted_by(name):
        table.locator(f"th button:text-is({name!r})").press("Enter")
        return cells(table)

    in_order = [["1", "251,000"], ["2", "151,000"], ["2", "191,000"], ["10", "51,000"]]
    assert frame.evaluate(
        "f => { f.style.maxHeight = '90px'; f.scrollTop = 99; return f.scrollTop }"
    )
    table.get_by_role("button", name="pos", exact=True).dispatch_event("click")
    assert frame.evaluate("frame => frame.scrollTop") == 0
    assert cells(table)[["chrom", "pos"]].to_numpy().tolist() == in_order
    assert sorted_by("pos")[["chrom", "pos"]].to_numpy().tolist() == in_order[::-1]
    assert sorted_by("chrom")[["chrom", "pos"]].to_numpy().tolist() == in_order
    assert sorted_by("p").locus.tolist() == ["1", "2", "3", "4"]
    assert sorted_by("snp").snp.tolist() == [SNP, "rs150", "rs190", "rs250"]


def test_each_set_is_listed_under_its_own_locus_with_its_members(page, reported):
    fitted = pd.read_parquet(reported / "finemap.parquet").query("trait == @TRAIT").set_index("snp")
    assert fitted.locus["rs190"] == fitted.locus["rs150"] == 2
    listed = {
        each.locator("h4").inner_text().split(",")[0]: each.locator("span").all_text_contents()
        for each in page.locator("#trait-1 ~ .members:not(#trait-2 ~ *)").all()
    }
    assert listed == {
        "Locus 1": [f"{SNP} (>0.999999)"],
        "Locus 2": ["rs190 (>0.999999)"],
        "Locus 3": ["rs150 (0.5)", "rs151 (0.5)"],
        "Locus 4": [f"rs250 ({fitted.pip['rs250']:.6f})"],
    }
    sets = cells(table_after(page, "trait-1", 1)).set_index("likeliest snp")
    assert sets.loc["rs150", ["locus", "lead snp", "locus in finemap"]].tolist() == [
        "3",
        "rs150",
        "2",
    ]


def zoom_on(page, snp):
    table = table_after(page, "trait-1")
    table.locator("tr[data-zoom]", has_text=snp).click()
    return table.locator(".zoom")


def test_a_row_zooms_on_its_locus_with_its_credible_sets(page):
    zoom = zoom_on(page, "rs150")
    points = zoom.locator(".points path")
    assert zoom.locator(".heading").text_content() == f"{TRAIT}: rs150, at 2:151,000"
    labels = [text.split(": ")[1] for text in zoom.locator(".legend text").all_text_contents()]
    assert sorted(labels) == ["1 SNP, of locus 2", "2 SNPs"]
    in_set = zoom.locator(".in-set title").all_text_contents()
    assert [text.split()[0] for text in in_set] == ["rs150", "rs151", "rs190"] * 2
    assert points.count() == 2 * 100
    zoom.get_by_role("button", name="Zoom in").click()
    assert points.count() == 2 * 55
    zoom.get_by_role("button", name="Zoom out").click()
    assert points.count() == 2 * 100
    zoom.locator("svg").scroll_into_view_if_needed()
    left, right = (mark.bounding_box() for mark in zoom.locator(".in-set path").all()[:2])
    page.mouse.move(left["x"] + left["width"] / 2 - 4, left["y"] + 40)
    page.mouse.down()
    page.mouse.move(right["x"] + right["width"] / 2 + 4, left["y"] + 40)
    page.mouse.up()
    assert points.count() == 2 * 2
    zoom.get_by_role("button", name="Reset").click()
    zoom.get_by_role("button", name="Show Bayes factors").click()
    assert points.count() == 2 * 100
    assert "log₁₀ Bayes factor" in zoom.locator("svg > text").all_text_contents()


def test_a_zoom_is_read_by_keyboard(page):
    table = table_after(page, "trait-1")
    table.locator("tr[data-zoom]", has_text="rs150").press("Enter")
    page.keyboard.press("ArrowRight")
    assert re.fullmatch(
        r"rs151, 2:152,000, p = \S+, log₁₀ BF = \S+, PIP 0.5, set \d",
        table.locator(".readout").inner_text(),
    )
    page.keyboard.press("+")
    assert table.locator(".points path").count() == 2 * 55
    page.keyboard.press("Enter")
    page.locator("[role=status]:not(:empty)").wait_for()
    assert cells(page.locator("#lookup")).snp.tolist() == ["rs151"] * 2


def test_a_zoom_is_saved_whole(page):
    zoom, saved = zoom_on(page, "rs150"), {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            zoom.get_by_role("button", name=f"Save {kind}").click()
        assert download.value.suggested_filename == f"_b_y_b_-rs150.{kind.lower()}"
        saved[kind] = download.value.path()
    texts = [node.text for node in ElementTree.parse(saved["SVG"]).findall(".//{*}text")]
    assert {f"{TRAIT}: rs150, at 2:151,000", "Position on chromosome 2 (Mb)"} <= set(texts)
    assert any(text.endswith("of locus 2") for text in texts)
    pixels = np.asarray(Image.open(saved["PNG"]).convert("RGB"))
    assert pixels.shape[1] == 2400 and (pixels == (0xD5, 0x5E, 0)).all(axis=2).sum() > 100


def test_a_phone_gets_the_whole_page_and_zooms_that_can_be_read(visit, reported):
    page = visit(reported / "report.html", 390, has_touch=True, is_mobile=True)
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    assert "more columns" in table_after(page, "trait-1").locator(".more:not(:empty)").inner_text()
    zoom = zoom_on(page, "rs150")
    boxes = zoom.locator("text").evaluate_all(
        "texts => texts.map(text => text.getBoundingClientRect().toJSON())"
    )
    assert min(box["height"] for box in boxes) >= 12
    assert min(box["left"] for box in boxes) >= 0 and max(box["right"] for box in boxes) <= 390
    zoom.locator(".in-set path").nth(2).tap()
    assert zoom.locator(".readout").inner_text().startswith("rs190, 2:191,000, p = ")


def test_printing_on_a4_loses_nothing(page, tmp_path):
    if not shutil.which("pdftotext"):
        unavailable("pdftotext is not installed")
    wanted = page.locator("main :is(td, h2, h3, h4, dd, .members span)").all_text_contents()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    subprocess.run(["pdftotext", "-bbox", tmp_path / "page.pdf"], check=True)
    words = ElementTree.parse(tmp_path / "page.html").findall(".//{*}word")
    printed = [word.text.rstrip(",") for word in words]
    # Only the longest name may be broken across lines.
    lost = Counter(word.rstrip(",") for text in wanted for word in text.split()) - Counter(printed)
    assert set(lost) <= {SNP} and "".join(printed).count("onerror") >= 4
    assert max(float(word.get("xMax")) for word in words) < 595 - 30
    # The browser shrinks a page that is too wide, so the numbers must still have their size.
    numbers = [word for word in words if re.fullmatch(r"\d\.\de-\d+", word.text)]
    assert min(float(word.get("yMax")) - float(word.get("yMin")) for word in numbers) > 7
    assert page.locator(".paper").count() == 0


@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("scan.tsv.gz", ["Loci", "Look up a SNP or a gene", TRAIT]),
        ("loci.tsv", ["Loci", TRAIT]),
        ("finemap.parquet", [TRAIT]),
        ("sets.tsv", ["Loci", "Look up a SNP or a gene", f"{TRAIT}, by set"]),
        ("h2.tsv", ["Heritability"]),
    ],
)
@pytest.mark.usefixtures("undrawn")
def test_each_table_makes_a_page_by_itself(visit, reported, tmp_path, name, headings):
    gwasbf.report(reported / name, trait=TRAIT, out=tmp_path / "one.html")
    page = visit(tmp_path / "one.html")
    assert page.locator("h2").all_text_contents() == ["Summary", *headings, *LAST]
    assert "not described" not in page.locator("main").inner_text()
    if TRAIT in headings:
        assert {SNP, "rs250"} <= set(cells(table_after(page, "trait-1")).snp)
        assert page.locator(".points path").count() > 0


def test_principal_components_make_a_page_by_themselves(reported):
    assert "Principal components of 900 samples" in gwasbf.report(reported / "pca.tsv")
