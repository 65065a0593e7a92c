"""Chromium, and a study whose page has an answer to each of a reader's questions."""

import io
import shutil

import numpy as np
import pytest
from pages import GENE, SNP, TRAIT
from PIL import Image
from scipy import special
from studies import table
from support import random_calls, unavailable, write_plink

import gwasbf


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        unavailable("chromium is not installed")
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page, and at the end checks that it asked for nothing and complained of nothing."""
    opened, events = [], []

    def open_file(path, width=1100, **device):
        page = browser.new_page(viewport={"width": width, "height": 900}, **device)
        opened.append(page)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda asked: asked.url.startswith(own) or events.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    for page in opened:
        page.close()
    assert events == []


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of a page's text, since drawing its plots takes most of the time."""
    Image.new("RGB", (1, 1)).save(dot := io.BytesIO(), "png")
    monkeypatch.setattr("gwasbf.commands.report.traits.png_of", lambda *_: dot.getvalue())


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """The first trait has four causes. One has p far below 1e-308, and one a twin, whose locus is
    fitted with that of rs190. The disease shares the twins, and has rs20 to itself.
    """
    folder, rng = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    calls = random_calls(rng, 300, 900)
    calls[151] = calls[150]
    prefix = write_plink(folder / "g", calls, chrom=np.repeat(["10", "2", "1"], 100))
    bim, genes = folder / "g.bim", folder / "genes.bed"
    bim.write_text(bim.read_text().replace("rs50\t", f"{SNP}\t"))
    genes.write_text(f"10\t50000\t52000\t{GENE}\nchr2\t900000\t910000\tFar\nZ\t1\t9\tLost\n")
    y = 16 * calls[50] + 5.5 * calls[150] + 4 * calls[190] + 2.8 * calls[250] + rng.normal(size=900)
    risk = 1.2 * calls[150] - calls[20]
    ill = rng.random(900) < special.expit(risk - risk.mean() - 1)
    options = {"bfile": prefix, "pheno": table(**{TRAIT: y}, ill=ill * 1)}
    scan, loci = folder / "scan.tsv.gz", folder / "loci.tsv"
    gwasbf.assoc(**options, maf=0.02, out=scan)
    gwasbf.loci(scan, **options, case_frequencies=True, clump_p1=1e-5, genes=genes, out=loci)
    gwasbf.finemap(**options, loci=loci, out=folder / "finemap.parquet")
    gwasbf.heritability(**options, pheno_name=TRAIT, by="chromosome", out=folder / "h2.tsv")
    gwasbf.settest(**options, pheno_name=TRAIT, window=20_000, out=folder / "sets.tsv")
    gwasbf.pca(bfile=prefix, components=4, out=folder / "pca.tsv")
    (folder / "notes.txt").write_text(
        "A choice.\nFinding: A hit was filtered.\nWarning: Take care.\n"
    )
    tables = [folder / name for name in ("h2.tsv", "finemap.parquet", "loci.tsv", "scan.tsv.gz")]
    given = {"title": "<u>", "genes": genes, "notes": folder / "notes.txt"}
    gwasbf.report(tables, **given, out=folder / "report.html")
    return folder
