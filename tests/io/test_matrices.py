"""HapMap files and matrices: each form gives the calls that were written, or is refused by name."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from genotype_support import column, matrix, open_one, write_vcf
from numpy.testing import assert_allclose, assert_array_equal
from support import random_calls, sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError, GwasbfWarning
from gwasbf.core.genotypes import Means
from gwasbf.io import text_lines
from gwasbf.io.genotypes.opening import open_genotypes
from gwasbf.options.genotypes import GenotypeFiles

N, M, NAN = 45, 300, np.nan
CALLS = random_calls(np.random.default_rng(1), M, N, missing=0.05)
IDS, SNPS = sample_ids(N), [f"rs{j}" for j in range(M)]
MAP = pd.DataFrame(
    {"snp": SNPS, "chrom": np.arange(M) // 100 + 1, "pos": 1000 * np.arange(M) + 1000}
)
HEADER = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
TWO, IUPAC = ("GG", "AG", "AA", "NN"), ("G", "R", "A", "N")


def spelled(words):
    cells = np.array(words, object)[np.nan_to_num(CALLS, nan=3).astype(int)]
    return pd.DataFrame(cells, pd.Index(SNPS, name="marker"), IDS)


def write(path, *lines):
    path.write_text("".join(line.replace(" ", "\t") + "\n" for line in lines))
    return path


def write_hapmap(path, *sites, ids="a b c"):
    """A site is its alleles, then its calls."""
    rows = (site.partition(" ") for site in sites)
    lines = (
        f"rs{j} {alleles} {j // 100 + 1} {1000 * j + 1000} + NA NA NA NA NA NA {calls}"
        for j, (alleles, _, calls) in enumerate(rows)
    )
    return write(path, f"{HEADER} {ids}", *lines)


def whole_hapmap(path, words=TWO):
    sites = ("G/A " + " ".join(row) for row in spelled(words).to_numpy())
    return write_hapmap(path, *sites, ids=" ".join(IDS))


def assert_whole(source, expected=CALLS, mapped=True):
    assert list(source.samples.iid) == IDS and column(source, "snp") == SNPS
    assert_allclose(matrix(source), expected, rtol=1e-6)
    assert column(source, "pos") == (list(MAP.pos) if mapped else [0] * M)
    assert column(source, "chrom") == (list(MAP.chrom.astype(str)) if mapped else ["0"] * M)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(text_lines, "CHUNK_CHARACTERS", 5000)
    monkeypatch.setattr(text_lines, "_FIRST_CHUNK", 1000)


@pytest.mark.parametrize(
    "words", [TWO, IUPAC, ("G/G", "G/A", "A/A", "./."), ("gg", "ga", "aa", "--")]
)
def test_hapmap(tmp_path, words):
    source = open_one(hapmap=whole_hapmap(tmp_path / "a.hmp.txt", words))
    assert_whole(source)
    assert (set(column(source, "effect_allele")), source.has_dosages) == ({"A"}, False)


UNTIDY = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "titles": lambda text: "Genotypes of 2020\n\n# a note\n" + text + "\n\n",
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "no last line break": str.rstrip,
    "spaces": lambda text: text.replace("\t", "  "),
    "quoted": lambda text: '"' + text.replace("\t", '";"').replace("\n", '"\n"')[:-1],
    "empty first column": lambda text: "," + text.replace("\t", ",").replace("\n", "\n,")[:-1],
    "marked header": "#{}".format,
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_forms(tmp_path, form):
    texts = {
        "hapmap": whole_hapmap(tmp_path / "a").read_text(),
        "matrix": spelled([0, 1, 2, "NA"]).to_csv(sep="\t"),
        "map": MAP.to_csv(sep="\t", index=False),
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(gzip.compress(UNTIDY[form](text).encode()))
    assert_whole(open_one(hapmap=tmp_path / "hapmap"))
    assert_whole(open_one(matrix=tmp_path / "matrix", map=tmp_path / "map"))


@pytest.mark.parametrize(
    ("site", "alleles", "copies"),
    [
        ("T/C CC CT TT", ["C/T"], [[2, 1, 0]]),
        ("NA TT CT CC", ["T/C"], [[2, 1, 0]]),
        ("A/C CC CC NN", ["C/A"], [[2, 2, NAN]]),
        ("A/C AA AG GG", ["G/A"], [[0, 1, 2]]),
        ("A/C GG GG AN", ["./G"], [[0, 0, NAN]]),
        ("A/C/G AC CG GG", ["C/A", "G/A"], [[1, 1, 0], [0, 1, 2]]),
        ("+/- + 0 -", ["-/+"], [[0, 1, 2]]),
        ("+/- ++ +- --", ["-/+"], [[0, 1, 2]]),
        ("A/- A 0 -", ["-/A"], [[0, 1, 2]]),
        ("A/C C 0 -", ["C/A"], [[2, NAN, NAN]]),
        ("A/B A H B", ["B/A"], [[0, 1, 2]]),
        ("NA B H B", ["B/A"], [[2, 1, 2]]),
    ],
)
def test_a_sites_alleles_come_from_its_calls(tmp_path, site, alleles, copies):
    source = open_one(hapmap=write_hapmap(tmp_path / "a", site))
    named = zip(column(source, "effect_allele"), column(source, "other_allele"), strict=True)
    assert list(map("/".join, named)) == alleles
    assert_array_equal(matrix(source), copies)


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ("A/C AA QQ CC", "line 3, column b: 'QQ' is not a call"),
        ("A/C AA Aa CC", "'Aa' is not a call"),
        ("A/C AA aa CC", "both upper and lower case"),
        ("A/C AA A/AT CC", "'A/AT' is not a call"),
        ("A/C AA CC", "line 3: 13 cells, and the header has 14"),
        ("A/C AA CC CC CC", "line 3: 15 cells"),
        ("A/C AA CC C", "column c: 'C' has one letter"),
        ("A/C AA AAAC CC", "'AAAC' does not have 2 alleles"),
        ("A/C AA A- CC", "rs1 has a call such as A-"),
    ],
)
def test_faults_of_a_hapmap(tmp_path, site, message):
    with pytest.raises(GwasbfError, match=message):
        open_one(hapmap=write_hapmap(tmp_path / "a", "A/C AA AC CC", site))


CODINGS = [
    ([0, 1, 2, NAN], {}),
    ([0, 1, 2, -9], {"missing_call": -9.0}),
    ([-1, 0, 1, "NA"], {"matrix_coding": "-1/0/1"}),
    ([0, 0.5, 1, "-"], {"matrix_coding": "0/1"}),
    (["AA", "AG", "GG", "--"], {}),
    (["A", "H", "B", "-"], {}),
]


@pytest.mark.parametrize(("words", "options"), CODINGS)
@pytest.mark.parametrize("turned", [False, True])
def test_every_coding_either_way_from_a_file_and_a_frame(tmp_path, words, options, turned):
    frame = spelled(words).infer_objects()
    frame = frame.T.rename_axis("taxa") if turned else frame
    frame.to_csv(path := tmp_path / "a.csv")
    assert_whole(open_one(matrix=path, **options), mapped=False)
    assert_whole(open_one(matrix=frame.rename_axis(None), map=MAP[::-1], **options))
    assert_whole(open_one(matrix=frame.reset_index(), map=MAP.set_index("snp"), **options))


def test_maps_inside_and_row_names(tmp_path):
    frame, path = spelled([0, 1, 2, "NA"]), tmp_path / "a.csv"
    inside = MAP.assign(REF="C", ALT="T").join(frame, on="snp")
    inside.to_csv(path)
    assert_whole(source := open_one(matrix=path))
    assert set(column(source, "effect_allele")) == {"T"}
    MAP.join(frame, on="snp").set_index("snp").T.to_csv(path)
    assert_whole(open_one(matrix=path))
    frame.T.to_csv(path, sep=" ", index_label=False)  # as R's write.table
    assert_whole(open_one(matrix=path, map=MAP))
    frame.T.rename_axis("Line").reset_index().to_csv(path, sep=" ", index_label=False)
    assert_whole(open_one(matrix=path), mapped=False)
    MAP.assign(cm=0)[["chrom", "snp", "cm", "pos"]].to_csv(
        tmp_path / "a.map", header=False, index=False
    )
    assert_whole(open_one(matrix=path, map=tmp_path / "a.map"))


def test_dosages_that_begin_late_and_outgrow_memory(tmp_path):
    frame = pd.DataFrame(CALLS.T.copy(), pd.Index(IDS, name="IID"), SNPS)
    frame.iloc[-1, -1] = 0.125
    frame.to_csv(path := tmp_path / "a.csv", sep=";", decimal=",")
    (source,) = open_genotypes(GenotypeFiles.parse({"matrix": path}), means=Means(room=50_000))
    assert source.has_dosages
    assert_whole(pickle.loads(pickle.dumps(source)), frame.to_numpy().T, mapped=False)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["taxa u v", "a 0 1", "b 1 0"], "from 0 to 1; give --matrix-coding 0/1 if"),
        (["taxa u v", "a 0 1", "b -1 0"], "-1/0/1 if -1 is a homozygote, or --missing-call -1"),
        (["taxa u v", "a 0 2", "b 1 -1"], "line 3, column v: '-1' is below 0.*--missing-call"),
        (["taxa u v", "a 0 2", "b -9 1"], "line 3, column u: '-9' is below.*--missing-call"),
        (["taxa u v", "a 0 2", "b 4 1"], "'4' is above 2; give a polyploid's --ploidy"),
        (["taxa u v", "a 1 2", "b 2 1"], "from 1 to 2, and copies would run from 0 to 2"),
        (["taxa u v", "a 0 2", "b x 1"], "line 3, column u: 'x' is not a number"),
        (["taxa u v", "s 0 2", "s 1 1"], "lines 2 and 3: the sample 's' is repeated"),
        (["taxa u v", "a NA NA", "b NA NA"], "every call is missing"),
        (["ID u v", "a 0 2", "b 1 1"], "such as 'a', are samples or SNPs; give --matrix-rows"),
        (["a 0 2 2 0", "b 1 1 0 0"], "add the names"),
        (["marker a b", "0 0 2", "2 1 1", "0 1 1", "2 0 0"], "its first column holds calls"),
        (["taxa u v"], "no calls below"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_asked_for(tmp_path, lines, message):
    with pytest.raises(GwasbfError, match=message):
        open_one(matrix=write(tmp_path / "a", *lines))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (MAP.assign(snp="x" + MAP.snp), "has none of the SNPs"),
        (MAP.assign(pos=MAP.pos / 1e4), "row 1, column pos: '0.1' is not a whole number"),
        (MAP.iloc[[0, 1, 1]], "'rs1' is repeated"),
        (MAP.drop(columns="chrom"), "a header such as snp, chrom, pos"),
    ],
)
def test_faults_of_a_map(changed, message):
    with pytest.raises(GwasbfError, match=message):
        open_one(matrix=spelled(TWO), map=changed)


def test_a_file_for_another_option_names_it(tmp_path):
    spelled([0, 1, 2, "NA"]).to_csv(tmp_path / "a.csv")
    files = {
        "hapmap": whole_hapmap(tmp_path / "a.hmp.txt"),
        "matrix": tmp_path / "a.csv",
        "vcf": write_vcf(tmp_path / "a.vcf", "1 5 u G A GT 0/1 0/0 1/1"),
        "bfile": write_plink(tmp_path / "b", CALLS) + ".bed",
    }
    for right, path in files.items():
        for wrong in {*files, "bgen", "pfile"} - {right}:
            with pytest.raises(GwasbfError, match=f"give it with --{right}$"):
                open_one(**{wrong: path})


def test_a_hapmap_of_numbers_is_a_matrix(tmp_path):
    path = write_hapmap(tmp_path / "a", "A/C 0 1 2", "A/C 2 NA 0")
    assert_array_equal(matrix(open_one(matrix=path)), [[0, 1, 2], [2, NAN, 0]])
    with pytest.raises(GwasbfError, match="give it with --matrix"):
        open_one(hapmap=path)


def test_a_map_with_gaps(tmp_path):
    gappy = MAP.assign(chrom=MAP.chrom.mask(MAP.snp == "rs1"))[1:]
    gappy.to_csv(tmp_path / "map.csv")  # with chromosomes such as 1.0
    source = open_one(matrix=spelled(TWO), map=tmp_path / "map.csv")
    assert column(source, "chrom")[:3] == ["0", "0", "1"]


def test_one_lines_letters_are_matched_to_a_model(tmp_path):
    """Alone, a homozygote shows only one of a SNP's alleles."""
    y = pd.Series(np.nansum(CALLS[:20], axis=0), IDS, name="y")
    for words in (TWO, ("A", "H", "B", "-")):
        frame = spelled(words)
        model = gwasbf.fit(matrix=frame, pheno=y, variances=[1, 1])
        alone, among = (gwasbf.predict(model, matrix=each) for each in (frame[["s0"]], frame))
        assert alone.genetic[0] == pytest.approx(among.genetic[0])


@pytest.fixture
def trait():
    return pd.Series(np.random.default_rng(2).normal(size=N), IDS, name="y")


def test_shards_and_a_saved_null_give_the_scan_of_plink_files(tmp_path, trait):
    bfile = write_plink(tmp_path / "b", CALLS, chrom=MAP.chrom)
    study = {"pheno": trait, "model": "lmm", "threads": 1}
    expected = gwasbf.assoc(bfile=bfile, **study)
    study["hapmap"] = whole_hapmap(tmp_path / "a")
    gwasbf.assoc(**study, save_null=tmp_path / "null")
    parts = [tmp_path / f"{i}.parquet" for i in (1, 2)]
    for i, part in enumerate(parts, 1):
        gwasbf.assoc(**study, null=tmp_path / "null", shard=(i, 2), out=part)
    pd.testing.assert_frame_equal(gwasbf.merge(parts), expected, rtol=1e-6)
    found = gwasbf.assoc(**study, region="2:1-150000")
    assert_allclose(found.p, expected.p[100:150], rtol=1e-6)


def test_shards_of_different_frames_do_not_merge(tmp_path, trait):
    frames = spelled(TWO), spelled(["AA", "AG", "GG", "NN"])
    for i, frame in enumerate(frames, 1):
        gwasbf.assoc(matrix=frame, pheno=trait, shard=(i, 2), out=tmp_path / f"{i}.tsv")
    with pytest.raises(GwasbfError, match="the genotypes"):
        gwasbf.merge([tmp_path / "1.tsv", tmp_path / "2.tsv"])


def test_gapits_two_files_agree(public_data):
    folder = public_data / "gapit_maize"
    letters = {"hapmap": folder / "mdp_genotype_test.hmp.txt"}
    numbers = {"matrix": folder / "mdp_numeric.txt", "map": folder / "mdp_SNP_information.txt"}
    study = {"pheno": folder / "mdp_traits.txt", "model": "linear"}
    with pytest.warns(GwasbfWarning) as caught:
        scans = [gwasbf.assoc(**each, **study) for each in (letters, numbers)]
        plain = [gwasbf.assoc(**each, **study, no_saddlepoint=True) for each in (letters, numbers)]
    assert any("48 SNPs with calls of other letters" in str(each.message) for each in caught)
    firsts = ~scans[0].snp[::3].duplicated().to_numpy()
    x, y = matrix(open_one(**letters))[firsts], matrix(open_one(**numbers))
    same = (x == y).all(axis=1) | (x == 2 - y).all(axis=1)
    assert same.sum() > 90

    def agreeing(pair):
        return [pair[0][firsts.repeat(3)][same.repeat(3)], pair[1][same.repeat(3)]]

    assert_allclose(*(scan.p for scan in agreeing(plain)), rtol=1e-9)
    # The correction for unequal variances takes ancestry from all SNPs, where the files differ.
    scans = agreeing(scans)
    kept = ~np.logical_or(
        *(scan.note.str.contains("saddlepoint", na=False).values for scan in scans)
    )
    assert kept.mean() > 0.9
    assert_allclose(*(scan.p[kept] for scan in scans), rtol=1e-9)
    with pytest.raises(GwasbfError, match="eigenvalue"):
        gwasbf.assoc(**numbers, **study | {"model": "lmm"}, kinship=folder / "KSN.txt")


@pytest.mark.parametrize("name", ["CM", "REF", "Alt", "LG"])
@pytest.mark.parametrize("words", [[0, 1, 2, "NA"], ["AA", "AG", "GG", "NN"]])
def test_a_line_may_have_the_name_of_a_maps_column(name, words):
    frame = spelled(words).rename(columns={IDS[4]: name})
    for given in (frame, MAP.join(frame, on="snp")):
        source = open_one(matrix=given)
        assert list(source.samples.iid) == list(frame.columns)
        assert_array_equal(matrix(source), CALLS)


def test_the_first_line_may_have_the_name_of_a_maps_row():
    source = open_one(matrix=spelled([0, 1, 2, "NA"]).T.rename({IDS[0]: "CM"}), map=MAP)
    assert list(source.samples.iid) == ["CM", *IDS[1:]]


@pytest.mark.parametrize("heading", ["X", "Unnamed: 0", "...1"])
def test_row_numbers_that_were_read_and_saved_again(tmp_path, heading):
    frame = spelled([0, 1, 2, "NA"]).T.rename_axis("taxa").reset_index()
    frame.to_csv(path := tmp_path / "a.csv", index_label=heading)
    MAP.rename(columns={"snp": "Name"}).to_csv(tmp_path / "map.csv", index_label=heading)
    assert_whole(open_one(matrix=path, map=tmp_path / "map.csv"))


def test_ids_that_r_has_respelled_are_pointed_out():
    names = ["33-16", "4226", "CI 187/2", *IDS[3:]]
    frame = spelled([0, 1, 2, "NA"]).set_axis(["X33.16", "X4226", "CI.187.2", *IDS[3:]], axis=1)
    with pytest.warns(GwasbfWarning, match="3 IDs are not matched.*'33-16' for 'X33.16'"):
        gwasbf.assoc(matrix=frame[:5], pheno=pd.Series(np.sin(np.arange(N)), names, name="y"))
