"""Each kind of .pgen record is decoded as pgenlib decodes it."""

import numba
import numpy as np
import pytest
from genotype_support import plink2

from gwasbf import GwasbfError
from gwasbf.io.genotypes.pgen import PgenSource
from gwasbf.kernels import intrinsics, pgen, pgen_dosages
from gwasbf.kernels.packed import dense, pack

pgenlib = pytest.importorskip("pgenlib")


def varied_calls(rng, n):
    """Rare, common and mostly missing variants, with near copies and mirror images of each."""
    rows = []
    for shares in ([1, 0, 0, 0], [99, 1, 0, 0], [90, 6, 2, 2], [1, 1, 1, 1], [70, 29, 1, 0]):
        for codes in ([0, 1, 2, -9], [2, 1, 0, -9], [-9, 0, 1, 2], [1, 2, -9, 0], [0, 2, 1, -9]):
            calls = rng.choice(codes, n, p=np.array(shares) / sum(shares))
            near = np.where(rng.random(n) < 0.01, 1, calls)
            rows += [calls, near, np.where(near < 0, -9, 2 - near)]
    return np.array(rows, np.int8)


def write(folder, n, phased, with_dosages):
    rng = np.random.default_rng(n)
    calls, path = varied_calls(rng, n), folder / "g.pgen"
    options = {"hardcall_phase_present": phased, "dosage_present": with_dosages}
    with pgenlib.PgenWriter(bytes(path), n, len(calls), False, **options) as writer:
        for j, row in enumerate(calls):
            if with_dosages and j % 4:
                vague = rng.random(n) < (0.01, 0.6, 1)[j % 4 - 1]
                writer.append_dosages(np.where(vague, rng.uniform(0, 2, n), row).astype("f4"))
            elif phased:
                alleles = np.where(row < 0, -9, [row > 0, row > 1]).T.ravel().astype(np.int32)
                writer.append_partially_phased(alleles, rng.random(n) < (1, 0.5)[j % 2])
            else:
                writer.append_biallelic(row)
    (folder / "g.psam").write_text("#IID\n" + "".join(f"s{i}\n" for i in range(n)))
    sites = "".join(f"1\t{j + 1}\tv{j}\tA\tC\n" for j in range(len(calls)))
    (folder / "g.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + sites)
    return path


def source_of(path):
    return PgenSource(*(str(path.with_suffix(end)) for end in (".pgen", ".pvar", ".psam")))


def assert_reads_as_pgenlib(path):
    source = source_of(path)
    expected = np.empty((len(source.variants), len(source.samples)), np.float32)
    with pgenlib.PgenReader(bytes(path)) as reader:
        for j, row in enumerate(expected):
            reader.read_dosages(j, row)
    expected[expected < 0] = np.nan
    for rows in (np.arange(len(expected)), np.arange(2, len(expected), 4), np.array([32])):
        np.testing.assert_array_equal(dense(source.read(rows)), expected[rows])
    return set(source._index.types.tolist())


@pytest.mark.parametrize("n", [1, 255, 256, 1003, 65_536])
@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize("with_dosages", [False, True])
def test_every_kind_of_record(tmp_path, n, phased, with_dosages):
    types = assert_reads_as_pgenlib(write(tmp_path, n, phased, with_dosages))
    if n > 1000 and not with_dosages:
        assert {kind & 7 for kind in types} >= {0, 1, 2, 3, 4, 6, 7}
    elif n > 1000:
        assert {kind & 0x60 for kind in types} >= {0, 0x20, 0x60}


@pytest.mark.parametrize("phases", ["phase-freq=1", "phase-freq=0.5"])
def test_dosages_after_phases(tmp_path, phases):
    dummy = "--dummy", 333, 40, 0.02, "dosage-freq=0.3", phases, "--seed", 1
    plink2(*dummy, "--make-pgen", out=tmp_path / "g")
    assert any(kind & 0x70 == 0x70 for kind in assert_reads_as_pgenlib(tmp_path / "g.pgen"))


def test_flagged_dosages_on_a_processor_without_avx2(monkeypatch):
    monkeypatch.setattr(intrinsics, "processor_features", lambda: "")
    rng = np.random.default_rng(0)
    flagged, dosages = rng.random(203) < 0.6, np.full(203, np.nan, np.float32)
    values = rng.integers(0, 32769, flagged.sum(), np.uint16)
    record = np.packbits(flagged, bitorder="little").tobytes() + values.tobytes()
    data = np.frombuffer(record + bytes(pgen.SPARE_BYTES), np.uint8)
    calls = rng.choice([0, 1, 2, np.nan], 203)
    afresh, codes = numba.njit(pgen_dosages._flagged.make().py_func), np.empty(224, np.uint8)
    found = afresh(data, 0, len(record), pack(calls[None])[0], codes, dosages)
    assert found == (len(record), False)
    np.testing.assert_array_equal(dosages[flagged], values / 16384)
    np.testing.assert_array_equal(dosages[~flagged], calls[~flagged])


@pytest.mark.parametrize("sample", [0, 99, 202])
def test_a_flagged_dosage_above_two_is_found_wherever_it_is(sample):
    values = np.where(np.arange(203) == sample, 32769, 32768).astype(np.uint16)
    record = np.packbits(np.ones(203, bool), bitorder="little").tobytes() + values.tobytes()
    data, first = np.frombuffer(record + bytes(pgen.SPARE_BYTES), np.uint8).copy(), np.array([0])
    kinds = np.array([pgen.FLAGGED_DOSAGES], np.uint8)
    records = pgen.Records(data, np.array([0, len(record)]), kinds, first, 203)
    calls, out = pack(np.zeros((1, 203))), np.empty((1, 203), np.float32)
    assert pgen_dosages.decode_dosages(records, first, calls, out, np.array([0])) == 0


def decoded_list(record, n):
    """Of a record that lists heterozygotes among reference calls. None if it is refused."""
    data, first = np.frombuffer(record + bytes(pgen.SPARE_BYTES), np.uint8).copy(), np.array([0])
    records = pgen.Records(data, np.array([0, len(record)]), np.array([4], np.uint8), first, n)
    found = pgen.decode_lists(records, first, np.array([n]), stops := np.array([0]))
    return found.samples.tolist() if stops[0] == len(record) else None


@pytest.mark.parametrize(
    ("step", "second"),
    [
        (b"\x7f", 132),
        (b"\x80\x01", 133),
        (b"\xff\xff\x01", 32_772),
        (b"\x00", None),  # the same sample again
        (b"\x80", None),  # it runs past the record
        (b"\xff\xff\x03", None),  # beyond the samples
        (b"\x81" + b"\x80" * 9 + b"\x00", None),  # longer than any number
    ],
)
def test_a_step_between_listed_samples(step, second):
    assert decoded_list(b"\x02\x05\x00\x05" + step, 60_000) == (second and [5, second])


@pytest.mark.parametrize(("step", "is_read"), [(b"\x7f", True), (b"\x80", False)])
def test_a_group_of_one_byte_steps_is_held_to_that(step, is_read):
    record = b"\x41" + b"\x00\x00\x00\x01" + b"\x00" + b"\x55" * 17 + b"\x01" * 62 + step
    assert decoded_list(record, 60_000) == ([*range(63), 189, 256] if is_read else None)


def test_a_record_with_a_wrong_byte_is_read_or_refused_by_name(tmp_path):
    path, rng, refused = write(tmp_path, 300, True, True), np.random.default_rng(0), 0
    source, whole = source_of(path), path.read_bytes()
    for start in source._index.offsets[:-1].repeat(4):
        changed = bytearray(whole)
        changed[min(start + rng.integers(6), len(whole) - 1)] = rng.integers(256)
        path.write_bytes(changed)
        try:
            assert not (dense(source.read(np.arange(75))) > 2).any()
        except GwasbfError as error:
            refused += "cannot read variant v" in str(error)
    assert refused > 50
