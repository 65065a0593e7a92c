"""What the page says a row is: its notes, and the scale of its effect."""

import numpy as np
import pytest
from studies import small_study, table

import gwasbf
from gwasbf.commands.report.effects import effect_scale
from gwasbf.commands.report.row_notes import MEANINGS
from gwasbf.results.record import RunRecord
from gwasbf.stats.estimates import Note, note_text

pytestmark = pytest.mark.usefixtures("undrawn")


def test_every_note_of_a_scan_has_a_meaning():
    assert {note_text(note) for note in Note} - MEANINGS.keys() == {"non_normal"}


@pytest.mark.parametrize(
    ("origin", "phrase"),
    [
        ("corrected", "The scan corrected p wherever that matters"),
        ("no_saddlepoint", "The scan did not correct for that"),
        ("released", "The scan did not correct for that"),
        ("no record", "If the row also has the note saddlepoint"),
    ],
)
def test_a_non_normal_row_is_explained_as_its_scan_treated_it(origin, phrase, tmp_path):
    options = small_study(tmp_path).options
    scan = gwasbf.assoc(**options, no_saddlepoint=origin == "no_saddlepoint")
    scan["note"] = "low_mac;non_normal"
    if origin == "released":
        del scan.attrs["run"]["options"]["no_saddlepoint"]
    elif origin == "no record":
        scan.attrs.clear()
    loci = gwasbf.loci(scan, bfile=options["bfile"], clump_p1=0.05)
    page = gwasbf.report([loci])
    assert phrase in page and '<td class="note">low_mac; non_normal</td>' in page
    assert MEANINGS["low_mac"] in page and MEANINGS["pooled"] not in page
    page = gwasbf.report([scan])
    assert phrase in page and '<td class="note">low_mac; non_normal</td>' in page
    assert ("came from a saddlepoint approximation" in page) == (origin == "corrected")


@pytest.mark.parametrize(
    ("binary", "given", "phrase"),
    [
        (False, {}, "in the trait's own units, for each copy"),
        (False, {"transform": "rank-normal", "coding": "dominant"}, "rank-normal), for carriers"),
        (True, {}, "is a log odds ratio"),
        (True, {"model": "linear"}, "change in the probability of being a case"),
    ],
)
def test_the_scale_of_an_effect_is_told(binary, given, phrase, tmp_path):
    study = small_study(tmp_path)
    y = (study.y > np.quantile(study.y, 0.7)) * 1 if binary else study.y
    scan = gwasbf.assoc(**study.options | {"pheno": table(y=y)}, **given)
    assert phrase in effect_scale(RunRecord.from_json(scan.attrs["run"]), "y", len(y))
