import itertools
import logging
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bgen import BgenReader, BgenWriter
from genotype_support import column, matrix, open_all, open_one
from numpy.testing import assert_allclose, assert_array_equal

from gwasbf.core.errors import GwasbfError, UsageError

IDS = [f"s{i}" for i in range(11)]
ALLELES = ["G", "A", "C", "TT"]


def genotypes(n_alleles, ploidy, phased):
    """For each probability of a sample, the alleles that it adds."""
    if phased:
        return [(allele,) for allele in range(n_alleles)] * ploidy
    sets = itertools.combinations_with_replacement(range(n_alleles), ploidy)
    return sorted(sets, key=lambda alleles: alleles[::-1])


def random_probabilities(rng, n_alleles, ploidies, phased):
    table = np.full((len(ploidies), len(genotypes(n_alleles, max(ploidies), phased))), np.nan)
    for row, ploidy in zip(table[1:], ploidies[1:], strict=True):  # the first is missing
        width, groups = len(genotypes(n_alleles, ploidy, phased)), ploidy if phased else 1
        row[:width] = rng.dirichlet(np.ones(width // groups), groups).ravel()
    return table


@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
@pytest.mark.parametrize("ref", ["first", "last"])
@pytest.mark.parametrize("mixes", [[[2] * 11, [1] * 11, [2, 1] * 5 + [1]], [[4] * 11, [1] * 11]])
def test_every_layout_2_case_against_the_bgen_library(tmp_path, compression, ref, mixes):
    rng, path = np.random.default_rng(7), tmp_path / "a.bgen"
    cases = list(itertools.product([2, 3, 4], mixes, [False, True], [1, 5, 8, 16, 23, 32]))
    with BgenWriter(path, 11, IDS, compression=compression) as writer:
        for pos, (n_alleles, ploidies, phased, bits) in enumerate(cases):
            table = random_probabilities(rng, n_alleles, ploidies, phased)
            names = ("id", f"rs{pos}", "1", pos, ALLELES[:n_alleles])
            writer.add_variant(*names, table, np.array(ploidies, np.uint8), phased, bits)
    expected, effect_alleles = [], []
    with BgenReader(path) as reader:
        for variant, (n_alleles, ploidies, phased, _) in zip(reader, cases, strict=True):
            for allele in range(n_alleles)[1:] if ref == "first" else range(n_alleles - 1):
                effect_alleles.append(ALLELES[allele])
                for row, ploidy in zip(variant.probabilities, ploidies, strict=True):
                    copies = [g.count(allele) for g in genotypes(n_alleles, ploidy, phased)]
                    expected.append(row[: len(copies)] @ copies * 2 / ploidy)
    source = open_one(bgen=path, bgen_ref=ref)
    assert column(source, "effect_allele") == effect_alleles
    assert_allclose(matrix(source).ravel(), expected, atol=1e-6, rtol=0)


def write_sites(path, places, ids=IDS, **options):
    rng = np.random.default_rng(8)
    with BgenWriter(path, 11, ids, **options) as writer:
        for chrom, pos in places:
            table = rng.dirichlet(np.ones(3), 11)
            writer.add_variant(f"v{pos}", ".", chrom, pos, ["G", "A"], table)
    return path


def test_layout_1(tmp_path):
    path = write_sites(tmp_path / "a.bgen", [("1", 5)], layout=1, compression=None)
    with BgenReader(path) as reader:
        assert_allclose(matrix(open_one(bgen=path))[0], next(reader).alt_dosage, atol=1e-4, rtol=0)


def test_samples(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path, sample = write_sites(tmp_path / "a.bgen", [("1", 5)]), tmp_path / "a.sample"
    source = open_one(bgen=path)
    assert source.samples.fid is None and list(source.samples.iid) == IDS
    assert column(source, "snp") == ["v5"]
    assert "The first allele of each BGEN variant is the reference" in caplog.text

    sample.write_text("ID_1 ID_2 missing sex\n0 0 0 D\n" + "".join(f"f 0{id} 0 2\n" for id in IDS))
    samples = open_one(bgen=path, sample=sample).samples
    assert (samples.fid[0], samples.iid[0], samples.sex[0]) == ("f", "0s0", 2)

    sample.write_text('"ID" "sex"\n"0" "D"\n' + "".join(f'"{id}" "2"\n' for id in IDS))
    samples = open_one(bgen=path, sample=sample).samples
    assert (samples.iid[0], samples.sex[0]) == ("s0", 2)

    sample.write_text("ID sex\n0 D\n" + "".join(f"{id} male\n" for id in IDS))
    samples = open_one(bgen=path, sample=sample).samples
    assert samples.fid is None and (samples.iid[0], samples.sex[0]) == ("s0", 1)

    other = write_sites(tmp_path / "b.bgen", [("2", 5)], ids=[])
    assert len(open_all(bgen=tmp_path / "*.bgen*", sample=sample)) == 2
    with pytest.raises(UsageError, match="once for each"):
        open_all(bgen=[path, other], sample=[sample] * 3)
    with pytest.raises(GwasbfError, match="no sample IDs"):
        open_one(bgen=other)
    for text, message in (("ID\n0\nx\n", "lists 1 samples.* holds 11"), ("ID\nx\n", "types")):
        sample.write_text(text)
        with pytest.raises(GwasbfError, match=message):
            open_one(bgen=path, sample=sample)


def with_sample_file(folder, own_ids, rows):
    sample = folder / "a.sample"
    sample.write_text("ID_1 ID_2 missing\n0 0 0\n" + "".join(f"{row} 0\n" for row in rows))
    return open_one(bgen=write_sites(folder / "a.bgen", [("1", 5)], own_ids), sample=sample).samples


@pytest.mark.parametrize(
    "spelling", ["s{0}", "f{0}", "f{0}_s{0}", "f{0} s{0}", "0_s{0}", "s{0}_s{0}"]
)
def test_a_sample_file_in_another_order_is_refused(tmp_path, caplog, spelling):
    own_ids, rows = [spelling.format(i) for i in range(11)], [f"f{i} s{i}" for i in range(11)]
    assert list(with_sample_file(tmp_path, own_ids, rows).iid) == IDS
    assert not caplog.text
    swapped = [*rows[:2], rows[10], *rows[3:10], rows[2]]
    assert with_sample_file(tmp_path, own_ids, swapped).iid[2] == "s10"
    assert "2 of its IDs stand elsewhere" in caplog.text
    for reordered in sorted(rows), [*swapped[:3], *rows[9:1:-1]], ["-1 -1", *sorted(rows)[1:]]:
        with pytest.raises(
            GwasbfError, match=r"another order .'s10' is sample 3 here and 11 there"
        ):
            with_sample_file(tmp_path, own_ids, reordered)


def test_a_sample_file_may_rename_numbered_samples(tmp_path, caplog):
    numbers = [str(i) for i in range(1, 12)]
    samples = with_sample_file(tmp_path, numbers, [f"f {i}" for i in range(3, 14)])
    assert samples.iid[0] == "3"
    assert "9 of its IDs stand elsewhere" in caplog.text
    assert with_sample_file(tmp_path, numbers, [f"f {i}" for i in numbers[::-1]]).iid[0] == "11"
    with pytest.raises(GwasbfError, match="another order"):
        with_sample_file(tmp_path, numbers, [f"f {i}" for i in sorted(numbers)])


def test_ids_that_are_not_utf8_need_a_sample_file(tmp_path):
    with_sample_file(tmp_path, IDS, [f"f {each}" for each in IDS])
    path = tmp_path / "a.bgen"
    path.write_bytes(path.read_bytes().replace(b"s3", b"\xe93", 1))
    assert list(open_one(bgen=path, sample=tmp_path / "a.sample").samples.iid) == IDS
    with pytest.raises(GwasbfError, match=r"is not UTF-8 text; give the IDs in a .sample"):
        open_one(bgen=path)


@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
@pytest.mark.parametrize(("ploidy", "bits"), [(3, 8), (4, 25), (4, 32), (15, 8)])
def test_polyploids_among_diploids_are_refused(tmp_path, compression, ploidy, bits):
    table = np.full((11, ploidy + 1), 1 / (ploidy + 1))
    with BgenWriter(tmp_path / "a.bgen", 11, IDS, compression=compression) as writer:
        writer.add_variant("v", "rs0", "1", 4, ["G", "A"], np.full((11, 3), 1 / 3))
        writer.add_variant("v", "rs1", "1", 5, ["G", "A"], table, ploidy=ploidy, bit_depth=bits)
    with pytest.raises(GwasbfError, match=r"rs1 at 1:5: .*ploidy above 2"):
        matrix(open_one(bgen=tmp_path / "a.bgen"))


def test_probabilities_above_one_are_refused(tmp_path):
    path = write_sites(tmp_path / "a.bgen", [("1", 5)], compression=None)
    path.write_bytes(path.read_bytes()[:-2] + b"\xff\x10")
    with pytest.raises(GwasbfError, match=r"v5 at 1:5: .*more than 1"):
        matrix(open_one(bgen=path))


PLACES = [(chrom, pos) for chrom in ("10", "02") for pos in (10, 20, 30, 40)]
REGIONS = ["chr2:15-30", "2:20-35", "10:40-99", "7:1-99"]


def test_regions_use_the_index(tmp_path):
    path = write_sites(tmp_path / "a.bgen", PLACES)
    source, whole = open_one(REGIONS, bgen=path), open_one(bgen=path)
    assert source.variants.equals(whole.variants.take([3, 5, 6]))
    assert_array_equal(matrix(source), matrix(whole)[[3, 5, 6]])
    assert matrix(open_one(["7:1-99"], bgen=path)).shape == (0, 11)


@pytest.mark.parametrize("fault", ["older", "other file", "moved", "garbage"])
def test_a_stale_index_is_not_used(tmp_path, caplog, fault):
    path, index = write_sites(tmp_path / "a.bgen", PLACES), tmp_path / "a.bgen.bgi"
    if fault == "older":
        os.utime(index, (0, 0))
    elif fault == "other file":
        shutil.copy(f"{write_sites(tmp_path / 'b.bgen', PLACES[:5])}.bgi", index)
    elif fault == "moved":
        with closing(sqlite3.connect(index)) as db, db:
            db.execute("UPDATE Variant SET position = position + 7")
    else:
        index.write_bytes(b"not a database" * 99)
    assert len(open_one(REGIONS, bgen=path).variants) == len(PLACES)
    assert "is not used" in caplog.text
