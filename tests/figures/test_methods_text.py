import html
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from studies import small_study, table

import gwasbf
from gwasbf.commands.report import methods
from gwasbf.commands.report.methods import methods_paragraphs
from gwasbf.commands.report.methods.references import REFERENCES
from gwasbf.commands.report.others import heritability_panels
from gwasbf.commands.report.tables import SmallTable
from gwasbf.results.record import RunRecord

pytestmark = pytest.mark.usefixtures("undrawn")
CITED, MODULES = tuple(REFERENCES), ("scans", "follow_up", "variance")


def methods_text(kind, name, record, traits=()):
    rows = pa.table({"trait": pa.array(traits, pa.string())})
    return " ".join(methods_paragraphs([SmallTable(kind, name, record, rows)], []))


def methods_of(page):
    """The paragraphs, and the references."""
    text = html.unescape(
        page[page.index(">Methods</h2>") : page.index(">What the columns mean</h2>")]
    )
    return re.findall("<p>(.*)</p>", text), re.findall("<li>(.*?)</li>", text)


@pytest.mark.parametrize(
    ("command", "given", "phrase"),
    [
        ("assoc", {"asymptotic": True}, "with p from the χ² distribution"),
        ("assoc", {"coding": "genotypic"}, "dominance effect's prior SD was 0.25 times"),
        ("assoc", {"interaction": "smoker"}, "Wakefield's approximation"),
        ("assoc", {}, "came from a saddlepoint approximation"),
        ("settest", {"window": 5000}, "came from a saddlepoint approximation"),
        ("finemap", {"model": "lmm", "region": "1:1-9000"}, "kinship included the locus's"),
        ("heritability", {}, "h² is a share of the trait's variance apart from the covariates"),
        ("heritability", {"kernel": "gaussian"}, "with the gaussian kernel."),
        ("heritability", {"max_relatedness": 0.9}, "kinship entry above 0.9"),
    ],
)
def test_an_option_that_changes_the_method_is_told(command, given, phrase, tmp_path):
    options = small_study(tmp_path, chrom=[1] * 20 + [2] * 25).options
    record = getattr(gwasbf, command)(**options, **given).attrs["run"]
    assert phrase in methods_text(command, "t", RunRecord.from_json(record), list(record["traits"]))


def test_each_trait_is_told_with_its_own_model_and_estimator(tmp_path):
    study = small_study(tmp_path, related=True, chrom=[1] * 20 + [2] * 25)
    options = study.options | {"pheno": table(y=study.y, ill=(study.y > study.y.mean()) * 1)}
    scan = RunRecord.from_json(gwasbf.assoc(**options, model="mixed").attrs["run"])
    ill, y = (methods_text("assoc", "t", scan, {trait}) for trait in ("ill", "y"))
    assert "logistic mixed model (Chen et al. 2016), with additive coding and a score test." in ill
    assert "quasi-likelihood" in ill and "REML" not in ill
    assert "REML" in y and "logistic" not in y and "Firth" not in y
    rows = gwasbf.heritability(**options, prevalence=0.01)
    fits = RunRecord.from_json(rows.attrs["run"])
    assert "For ill, whose cases were oversampled, we used PCGC" in gwasbf.report([rows])
    assert "by PCGC regression" in methods_text("heritability", "t", fits, {"ill"})
    assert "PCGC" not in methods_text("heritability", "t", fits, {"y"})


def test_a_pcgc_estimate_is_drawn_on_the_liability_scale():
    rows = pa.table(
        {"trait": ["y", "ill"], "component": ["all"] * 2, "method": ["reml", "pcgc"]}
        | {name: [0.3, 1.2] for name in ("h2", "ci_low", "ci_high")}
        | {f"{name}_liability": [None, 0.5] for name in ("h2", "ci_low", "ci_high")}
    )
    (panel,) = heritability_panels(SmallTable("heritability", "", RunRecord(), rows), [])
    assert (panel.names, panel.h2.tolist()) == (["y", "ill (liability)"], [0.3, 0.5])


def test_a_score_test_claims_no_firth_penalty(tmp_path):
    study = small_study(tmp_path)
    options = study.options | {"pheno": table(ill=(study.y > study.y.mean()) * 1)}
    record = gwasbf.settest(**options, window=10**6).attrs["run"]
    assert "Wu et al. 2011) under logistic regression." in methods_text(
        "settest", "t", RunRecord.from_json(record)
    )


def test_only_the_traits_shown_are_described(tmp_path):
    study = small_study(tmp_path)
    pheno = table(y=study.y, ill=(study.y > study.y.mean()) * 1.0)
    pheno.loc[:9, "y"] = None
    scan = gwasbf.posterior(gwasbf.assoc(**study.options | {"pheno": pheno}))
    text = methods_text("assoc", "t", RunRecord.from_json(scan.attrs["run"]), {"ill"})
    assert f"in {len(pheno)} samples by logistic" in text


@pytest.mark.parametrize(
    ("command", "route", "left_out"),
    [
        *((command, "built", loco) for command in ("assoc", "settest") for loco in (True, False)),
        *((command, "null", loco) for command in ("assoc", "settest") for loco in (True, False)),
        *(("assoc", "iterative", loco) for loco in (True, False)),
        ("assoc", "kinship_bfile", True),
        ("assoc", "kinship", False),
        ("settest", "kinship", False),
    ],
)
def test_leaving_out_a_chromosome_is_told_just_where_it_happened(
    command, route, left_out, tmp_path
):
    study = small_study(tmp_path, related=True, chrom=[1] * 20 + [2] * 25).options
    options, function = study | {"model": "lmm"}, getattr(gwasbf, command)
    given = {"no_loco": not left_out}
    if route == "null":
        gwasbf.assoc(**options, **given, save_null=tmp_path / "null")
        given = {"null": tmp_path / "null"}
    elif route == "kinship":
        given = {"kinship": gwasbf.kinship(bfile=study["bfile"])}
    elif route == "kinship_bfile":
        given["kinship_bfile"] = study["bfile"]
    options |= {"solver": "iterative"} if route == "iterative" else {}
    options |= {"window": 5000} if command == "settest" else {}
    rows, whole = function(**options, **given), function(**options, no_loco=True)
    assert np.allclose(rows.neg_log10_p, whole.neg_log10_p, atol=1e-3) != left_out
    assert ("leaving out the tested chromosome" in gwasbf.report(rows)) == left_out


@pytest.mark.parametrize(("given", "left_out"), [({}, True), ({"no_loco": True}, False)])
def test_a_record_that_does_not_state_it_is_told_by_its_options(given, left_out):
    record = RunRecord(
        command="settest", options={"model": "lmm"} | given, traits={"y": {"model": "lmm"}}
    )
    assert ("leaving out the tested chromosome" in methods_text("settest", "t", record)) == left_out


def test_the_methods_of_a_study_are_whole_and_say_nothing_twice(tmp_path):
    study = small_study(tmp_path, n=300)
    y = study.y + 2 * np.nan_to_num(study.calls[0])
    options = study.options | {"pheno": table(y=y, ill=(y > np.quantile(y, 0.7)) * 1), "maf": 0.02}
    scans = [gwasbf.assoc(**options, pheno_name=name) for name in ("y", "ill")]
    loci = gwasbf.loci(scans[0], bfile=options["bfile"], clump_kb=3, clump_p2=0.05)
    sets = gwasbf.finemap(**options, loci=loci, flank_kb=7)
    paragraphs, references = methods_of(gwasbf.report([*scans, loci, sets]))
    text = " ".join(paragraphs)
    for phrase in (
        "1 quantitative trait (y)",
        "1 case/control trait (ill with 90 cases and 210 controls)",
        "p ≤ 0.0011, Bonferroni's correction of 5% for 45 tests",
        "less than 3 kb away with r² ≥ 0.1 and p ≤ 0.05",
        "flanks of 7 kb",
        "frequency below 0.02",
        "We adjusted for age and smoker",
        "Bayes factors (Servin and Stephens 2007)",
        f"gwasbf {gwasbf.__version__}",
    ):
        assert text.count(phrase) == 1, phrase
    assert [paper.split()[0] for paper in references] == ["Purcell", "Servin", "Wang"]
    assert "each SNP with p ≤ 0.0011 led a clump" in gwasbf.report(loci)


def test_tables_that_were_prepared_differently_are_told_apart(tmp_path):
    options = small_study(tmp_path).options | {"maf": 0.02}
    gwasbf.assoc(**options, out=tmp_path / "scan.tsv")
    gwasbf.heritability(**options | {"covar": None}, out=tmp_path / "h2.tsv")
    paragraphs, _ = methods_of(gwasbf.report([tmp_path / "scan.tsv", tmp_path / "h2.tsv"]))
    assert paragraphs[:2] == [
        "We excluded variants with a minor allele frequency below 0.02.",
        "scan.tsv: We adjusted for age and smoker.",
    ]


def test_every_paper_that_is_cited_has_a_reference():
    sources = (Path(methods.__file__).parent / f"{name}.py" for name in MODULES)
    # Without the breaks between the parts of a string.
    text = " ".join(re.sub(r'"\s+f?"', "", path.read_text()) for path in sources)
    years = [match.end() for match in re.finditer(r" (19|20)\d\d[);]", text)]
    assert len(years) > 20
    assert [text[end - 30 : end] for end in years if not text[: end - 1].endswith(CITED)] == []
    assert [words for words in CITED if words not in text] == []
