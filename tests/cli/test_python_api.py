"""What the Python functions add to the commands: signatures, objects as inputs, and warnings."""

import inspect
import json
import logging
import pickle
import re
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from docs.manual import PAGES, ROOT, examples
from support import random_calls, run_cli, write_plink

import gwasbf
from gwasbf.options.commands import COMMANDS


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    shape = {"samples": 120, "snps": 300, "chromosomes": 3, "families": 20, "min_maf": 0.1}
    files = gwasbf.simulate(out=tmp_path_factory.mktemp("api") / "s", **shape)
    return {"bfile": files.bfile, "pheno": files.pheno, "pheno_name": "y1", "covar": files.covar}


def read(path):
    return pd.read_csv(path, sep="\t").set_index("IID")


def assert_same(found, expected, rtol=1e-12):
    pd.testing.assert_frame_equal(found, expected, rtol=rtol, atol=0)


def test_the_signature_has_each_keyword_with_its_type_and_default():
    keywords = inspect.signature(gwasbf.assoc).parameters
    assert {"bfile", "maf", "no_loco", "prior_sd", "scheduler", "threads", "out"} < keywords.keys()
    assert (keywords["prior_prob"].default, keywords["maf"].default) == (1e-4, None)
    assert "'lmm'" in keywords["model"].annotation
    assert "transform" not in inspect.signature(gwasbf.predict).parameters


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_keyword(name):
    function = getattr(gwasbf, name)
    for keyword in inspect.signature(function).parameters.keys() - {"more"}:
        assert re.search(rf"(?m)^{keyword} : \S.*\n    \S", function.__doc__), keyword
    assert pickle.loads(pickle.dumps(function)) is function


def test_the_defaults_in_a_signature_can_be_passed_back(study):
    bound = inspect.signature(gwasbf.assoc).bind(**study)
    bound.apply_defaults()
    assert_same(gwasbf.assoc(**bound.arguments), gwasbf.assoc(**study))


def test_the_stub_is_current():
    subprocess.run([sys.executable, ROOT / "scripts" / "write-stub", "--check"], check=True)


def test_mypy_accepts_the_manual_and_rejects_slips(tmp_path):
    for page in PAGES:
        if code := [each.code for each in examples(page) if each.language == "python"]:
            name = re.sub(r"\W", "_", page).lower()
            (tmp_path / f"page_{name}.py").write_text("\n".join(code), encoding="utf-8")
    assert len(list(tmp_path.iterdir())) >= 5
    slips = [
        'gwasbf.assoc(model="lmmm")',
        "gwasbf.asoc",
        "gwasbf.pca(maff=1)",
        "gwasbf.fit().path2",
    ]
    (tmp_path / "slips.py").write_text("\n".join(["import gwasbf", *slips]))
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--allow-untyped-defs",
        *tmp_path.glob("*.py"),
    ]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = set(re.findall(r"(\w+)\.py:(\d+): error", report))
    assert errors == {("slips", str(line)) for line in range(2, 2 + len(slips))}, report


def test_the_result_classes_are_exported(study, tmp_path):
    assert isinstance(gwasbf.fit(**study), gwasbf.FittedModel)
    assert isinstance(gwasbf.simulate(out=tmp_path / "s", snps=9), gwasbf.SimulatedFiles)
    assert {"RunResult", "GwasbfWarning"} < set(gwasbf.__all__)
    assert all(hasattr(gwasbf, name) for name in gwasbf.__all__)


@pytest.mark.parametrize("name", ["assoc", "heritability", "compare"])
def test_a_series_serves_as_a_trait_and_as_a_covariate(study, name):
    y, age = (read(study[key])[column] for key, column in (("pheno", "y1"), ("covar", "c1")))
    function, shuffled = getattr(gwasbf, name), y.sample(frac=1, random_state=0)
    extra = {"candidate": "additive"} if name == "compare" else {}
    found = function(bfile=study["bfile"], pheno=shuffled, covar=age, **extra)
    assert_same(found, function(**study, covar_name="c1", **extra), 1e-9)


def test_a_series_needs_no_name_but_needs_ids(study):
    y = read(study["pheno"])["y1"]
    for index in y.index.tolist(), pd.MultiIndex.from_frame(read(study["pheno"]).FID.reset_index()):
        scan = gwasbf.assoc(bfile=study["bfile"], pheno=pd.Series(y.to_numpy(), index))
        assert (set(scan.trait), set(scan.n)) == ({"trait"}, {120})
    with pytest.raises(gwasbf.UsageError, match=r"--pheno \(Series\).*index must hold the IDs"):
        gwasbf.assoc(bfile=study["bfile"], pheno=y.reset_index(drop=True)[5:])


@pytest.mark.parametrize("container", [list, tuple, set, np.array, pd.Series, pd.Index])
def test_a_list_serves_as_keep_or_extract(study, container, tmp_path):
    ids, snps = [f"s{i}" for i in range(20, 100)], ["snp7", "snp200", "snp3"]
    for name, values in ("ids", ids), ("snps", snps):
        (tmp_path / name).write_text("\n".join(values))
    for samples, variants in ("keep", "extract"), ("remove", "exclude"):
        found = gwasbf.assoc(**study, **{samples: container(ids), variants: container(snps)})
        from_files = {samples: tmp_path / "ids", variants: tmp_path / "snps"}
        assert_same(found, gwasbf.assoc(**study, **from_files))
        assert (found.n[0], len(found)) == ((80, 3) if samples == "keep" else (40, 297))


@pytest.mark.parametrize("container", [list, tuple, set, np.array])
def test_an_empty_list_never_stands_for_everything(study, container):
    for name in "keep", "extract":
        with pytest.raises(gwasbf.GwasbfError, match=r"empty|lists no samples"):
            gwasbf.assoc(**study, **{name: container([])})
    assert len(gwasbf.assoc(**study, exclude=container([]))) == 300


def test_an_empty_file_of_variants_is_named_as_empty(study, tmp_path):
    (tmp_path / "none").touch()
    with pytest.raises(gwasbf.GwasbfError, match="the --extract list is empty"):
        gwasbf.assoc(**study, extract=tmp_path / "none")


def numbered_study(folder, families):
    """Each family has the IIDs 1 to 60, in an order of its own."""
    rng = np.random.default_rng(3)
    ids = pd.DataFrame([(f, i) for f in families for i in rng.permutation(60) + 1])
    calls = random_calls(rng, 80, len(ids))
    bfile = write_plink(folder / "n", calls)
    ids.assign(a=0, b=0, sex=0, y=-9).to_csv(f"{bfile}.fam", sep=" ", header=False, index=False)
    y = calls.T @ rng.normal(size=80) + 4 * rng.normal(size=len(ids))
    return bfile, ids.set_axis(["FID", "IID"], axis=1).assign(y=y)


def test_flags_are_not_taken_for_numeric_ids(tmp_path):
    bfile, table = numbered_study(tmp_path, "A")
    y = table.set_index("IID").y
    high = y > y.median()
    with_gap = high.astype("boolean").mask(y == y.max())
    for flags in high.astype(int), high.to_numpy(float), with_gap, high.to_dict():
        with pytest.raises(gwasbf.UsageError, match="expected IDs"):
            gwasbf.assoc(bfile=bfile, pheno=y, remove=flags)
    pairs = table[["FID", "IID"]].to_numpy()[:7]
    for ids, left in ([1], 59), (pairs, 53), (np.array([b"5", b"6"]), 58):
        assert set(gwasbf.assoc(bfile=bfile, pheno=y, remove=ids).n) == {left}


@pytest.mark.parametrize("index_name", [None, "count"])
def test_the_index_of_a_series_is_its_ids_though_its_values_look_like_them(tmp_path, index_name):
    bfile, table = numbered_study(tmp_path, "A")
    table["count"] = table.y.rank().astype(int)
    counts = table.set_index(table.IID.astype(str).rename(index_name))["count"]
    expected = gwasbf.assoc(bfile=bfile, pheno=table, pheno_name="count")
    assert_same(gwasbf.assoc(bfile=bfile, pheno=counts), expected)


def test_the_row_numbers_of_a_kinship_are_not_taken_for_ids(tmp_path):
    bfile, table = numbered_study(tmp_path, "A")
    kinship = gwasbf.kinship(bfile=bfile)
    cut = pd.DataFrame(kinship.to_numpy()).drop(index=[3, 9], columns=[3, 9])
    with pytest.raises(gwasbf.GwasbfError, match="row numbers"):
        gwasbf.heritability(kinship=cut, pheno=table)
    order, ids = np.argsort(table.IID.to_numpy()), pd.RangeIndex(1, 61, name="IID")
    renumbered = pd.DataFrame(kinship.to_numpy()[np.ix_(order, order)], ids, ids)
    found, expected = (gwasbf.heritability(kinship=k, pheno=table) for k in (renumbered, kinship))
    assert found.h2[0] == pytest.approx(expected.h2[0]) and found.h2[0] > 0.2


def test_a_kinship_of_one_family_keeps_its_fid(tmp_path):
    bfile, table = numbered_study(tmp_path, "AB")
    family = table[table.FID == "B"]
    kinship = gwasbf.kinship(bfile=bfile, keep=family).iloc[::-1, ::-1]
    found = gwasbf.heritability(bfile=bfile, pheno=table, kinship=kinship)
    assert_same(found, gwasbf.heritability(bfile=bfile, pheno=table, keep=family), 1e-5)


def test_samples_can_be_listed_by_family_and_a_wrong_list_is_refused(study):
    table = read(study["pheno"])
    assert (
        gwasbf.assoc(**study, keep=list(zip(table.FID, table.index, strict=True))[:50]).n[0] == 50
    )
    for keep, message in (
        (table.y1 > 0, "not True and False"),
        (["s1", ("f1", "s2")], "each item"),
        (set(), "lists no samples"),
        (["nobody"], "no sample IDs in common"),
    ):
        with pytest.raises(gwasbf.GwasbfError, match=message):
            gwasbf.assoc(**study, keep=keep)


def test_the_result_of_kinship_serves_as_a_kinship(study):
    kinship = gwasbf.kinship(bfile=study["bfile"])
    before, rng = kinship.copy(), np.random.default_rng(0)
    shuffled = kinship.iloc[rng.permutation(120), rng.permutation(120)]
    for name, extra in ("assoc", {}), ("settest", {"window": 2 * 10**7}):
        function, options = getattr(gwasbf, name), study | extra | {"model": "lmm"}
        built = function(**options, no_loco=True)
        for given in kinship, shuffled:
            assert_same(function(**options, kinship=given), built, 1e-5)
    alone = gwasbf.heritability(**study | {"bfile": None}, kinship=kinship)
    assert_same(alone, gwasbf.heritability(**study), 1e-5)
    assert kinship.equals(before)


def test_several_kinships_in_memory_are_components(study):
    parts = [gwasbf.kinship(bfile=study["bfile"], chr=c) for c in "123"]
    found, split = (
        gwasbf.heritability(**study, **o) for o in ({"kinship": parts}, {"by": "chromosome"})
    )
    assert found.component.tolist() == ["kinship1", "kinship2", "kinship3", "all"]
    np.testing.assert_allclose(found.h2, split.h2, atol=1e-4)


def test_a_faulty_kinship_in_memory_is_refused_by_name(study):
    kinship = gwasbf.kinship(bfile=study["bfile"])
    gap, skewed = kinship.copy(), kinship.copy()
    gap.iloc[3, 4], skewed.iloc[3, 4] = np.nan, 9
    for given, message in (
        (gap, "lacks a value for 's4'"),
        (skewed, "not symmetric: row 's4' and row 's5'"),
        (kinship.iloc[1:], "must be square"),
        (pd.DataFrame(kinship.to_numpy()), "IDs as index"),
        (kinship.rename(columns={"s9": "other"}), "do not list the same IDs"),
        (kinship.to_numpy(), "one path or one DataFrame"),
    ):
        with pytest.raises(gwasbf.GwasbfError, match=message):
            gwasbf.assoc(**study, model="lmm", kinship=given)


def test_another_kinship_in_memory_is_another_run(study, tmp_path):
    first, other = (gwasbf.kinship(bfile=study["bfile"], chr=c) for c in "12")
    options = study | {"model": "lmm", "out": tmp_path / "s.tsv", "resume": True}
    gwasbf.assoc(**options, kinship=first)
    stale = options["out"].read_bytes()
    gwasbf.assoc(**options, kinship=other)
    assert options["out"].read_bytes() != stale


@pytest.fixture(scope="module")
def inflated(tmp_path_factory):
    shape = {"samples": 300, "snps": 2000, "fst": 0.2, "min_maf": 0.2}
    files = gwasbf.simulate(out=tmp_path_factory.mktemp("inflated") / "s", **shape)
    return {
        "bfile": files.bfile,
        "pheno": files.truth,
        "pheno_name": "population",
        "model": "linear",
    }


def test_an_inflated_scan_warns_in_python_in_the_log_and_in_the_record(inflated, caplog):
    with pytest.warns(gwasbf.GwasbfWarning, match="λ is high") as caught:
        record = gwasbf.assoc(**inflated).attrs["run"]
    assert record["traits"]["population"]["lambda"] > 15
    assert record["warnings"] == [str(each.message) for each in caught] == caplog.messages
    assert {each.filename for each in caught} == {__file__}


def test_a_silenced_logger_changes_neither(inflated, caplog):
    caplog.set_level(logging.ERROR, "gwasbf")
    with pytest.warns(gwasbf.GwasbfWarning, match="λ is high"):
        assert "λ is high" in gwasbf.assoc(**inflated).attrs["run"]["warnings"][0]


def test_a_warning_made_an_error_leaves_no_table(inflated, tmp_path):
    with warnings.catch_warnings(action="error"), pytest.raises(gwasbf.GwasbfWarning):
        gwasbf.assoc(**inflated, out=tmp_path / "s.tsv")
    assert not (tmp_path / "s.tsv").exists()


def test_the_command_line_prints_a_warning_once(inflated, tmp_path):
    flags = [word for k, v in inflated.items() for word in (f"--{k.replace('_', '-')}", v)]
    done = run_cli("assoc", *flags, "--quiet", "--out", tmp_path / "s.tsv")
    (warning,) = json.loads((tmp_path / "s.tsv.run.json").read_text())["warnings"]
    assert done.stderr == f"Warning: {warning}\n"


def test_a_record_holds_no_warning_of_another_thread(inflated, study):
    calm, other = [], threading.Thread(target=lambda: [gwasbf.assoc(**inflated) for _ in range(3)])
    other.start()
    while other.is_alive():
        calm.append(gwasbf.assoc(**study, threads=1).attrs["run"]["warnings"])
    assert calm and not any("population" in text for texts in calm for text in texts)


def test_a_merged_record_keeps_its_parts_warnings(study, tmp_path):
    covar = read(study["covar"]).assign(twin=lambda table: 2 * table.c1)
    parts = [tmp_path / f"{number}.tsv" for number in (1, 2)]
    for number, part in enumerate(parts, 1):
        gwasbf.assoc(**study | {"covar": covar}, shard=(number, 2), out=part)
    whole = gwasbf.assoc(**study | {"covar": covar}).attrs["run"]["warnings"]
    assert "twin" in whole[0] and gwasbf.merge(parts).attrs["run"]["warnings"] == whole
