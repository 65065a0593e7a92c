"""A whole study: its files, the commands that repeat it, and how it stops."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from studies import table
from support import random_calls, write_plink

import gwasbf

SKEWED, BINARY = "it's $(echo a) <b>/é", 'ill "now"; *'
FOLDER = "-a b's $HOME"
N = 300


def write_study(folder):
    """rs30 raises SKEWED, and nothing acts on BINARY. The covariate is in the traits' table."""
    rng = np.random.default_rng(0)
    calls, age = random_calls(rng, 240, N), rng.normal(size=N)
    calls[:60, 0] = np.nan
    write_plink(folder / "g 1", calls, chrom=np.repeat([1, 2, 3, 4], 60))
    traits = {SKEWED: np.exp(calls[30] + age + rng.normal(size=N)), BINARY: rng.integers(0, 2, N)}
    table(**traits, age=age).to_csv(folder / "all.tsv", sep="\t", index=False)
    return {"bfile": "g 1", "pheno": "all.tsv", "covar": "all.tsv", "pheno_name": [SKEWED, BINARY]}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("it's here")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        given = {"title": "A & 'B'", "clump_p1": 5e-8, "seed": 2, "threads": 1}
        result = gwasbf.run(**write_study(home), **given, out=FOLDER)
    return home / FOLDER, result


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study(tmp_path)


def contents(folder):
    """Each file's bytes, but of a record only the parts that hold no time."""
    found = {path.name: path.read_bytes() for path in folder.iterdir()}
    for name in [name for name in found if name.endswith(".json")]:
        record = json.loads(found[name])
        found[name] = [record.get(key) for key in ("command", "options", "counts", "traits")]
    return found


def test_each_kind_of_trait_gets_its_own_analysis(study):
    folder, result = study
    columns = ["trait", "model", "transform", "n", "loci", "credible_sets"]
    assert result.traits[columns].to_numpy().tolist() == [
        [SKEWED, "linear", "rank-normal", N - 1, 1, 1],
        [BINARY, "logistic", "none", N - 1, 0, 0],
    ]
    mapped = pd.read_csv(folder / "finemap-linear-rank-normal.tsv", sep="\t").dropna(
        subset="credible_set"
    )
    assert mapped["snp"].tolist() == ["rs30"]
    assert pd.read_csv(folder / "finemap-logistic.tsv", sep="\t").empty
    record = json.loads((folder / "scan-logistic.tsv.run.json").read_text())
    assert record["covariates"] == ["age"]
    assert not (folder / "INCOMPLETE").exists()


def test_the_page_tells_the_choices_and_each_tables_methods(study):
    page = (study[0] / "report.html").read_text()
    assert "--mind 0.1 drops 1 sample." in page
    assert "no locus to fine-map, so the table has no rows. (finemap-logistic.tsv)" in page
    assert page.count(">Heritability</h2>") == 1
    assert "<p>scan-logistic.tsv (ill &quot;now&quot;; *): We analysed 1 case/control" in page
    assert "<b>" not in page


def test_the_saved_commands_write_the_same_files(study, tmp_path):
    folder, result = study
    before = contents(folder)
    assert "\n".join(result.commands) in before["commands.sh"].decode()
    for name in before.keys() - {"commands.sh", "choices.txt"}:
        (folder / name).unlink()
    program = tmp_path / "gwasbf"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m gwasbf "$@"\n')
    program.chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", folder / "commands.sh"], env=os.environ | path, check=True)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"out": "."}, "is not empty"),
        ({"out": "all.tsv"}, "is a file"),
        ({"out": "no/such"}, "does not exist"),
        ({"out": "-"}, "--out FOLDER"),
        ({"keep": "few"}, "has 19 samples, and a study needs 30"),
        ({"pheno": table(y=[1, 2])}, "--pheno is a DataFrame"),
        ({"remove": "-"}, "--remove is a pipe"),
        ({"genes": "absent.gff"}, "absent.gff"),
        ({"model": "logistic"}, "needs two values"),
        ({"prevalence": 0.1, "pheno_name": SKEWED}, "one case/control trait"),
    ],
)
def test_bad_input_stops_it_before_anything_is_written(inputs, tmp_path, given, message):
    (tmp_path / "few").write_text("".join(f"s{i}\n" for i in range(20)))
    before = contents(tmp_path)
    with pytest.raises(gwasbf.GwasbfError, match=message):
        gwasbf.run(**inputs | {"out": "study"} | given)
    assert contents(tmp_path) == before


def test_a_missing_matplotlib_is_found_before_the_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(gwasbf.GwasbfError, match="pip install matplotlib"):
        gwasbf.run(bfile=tmp_path / "absent", out=tmp_path / "study")


def test_a_failed_study_keeps_its_tables_and_is_marked(inputs, tmp_path, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise gwasbf.GwasbfError("no room")

    monkeypatch.setattr("gwasbf.commands.loci.loci", fail)
    with pytest.raises(gwasbf.GwasbfError, match="no room"):
        gwasbf.run(**inputs, out="study")
    assert "stopped at step 4, `gwasbf loci`" in caplog.text
    left = contents(tmp_path / "study")
    assert {"INCOMPLETE", "scan-linear-rank-normal.tsv"} <= left.keys()
    assert b"gwasbf report" in left["commands.sh"] and "report.html" not in left
    with pytest.raises(gwasbf.GwasbfError, match="holds an unfinished study"):
        gwasbf.run(**inputs, out="study")
    assert contents(tmp_path / "study") == left
