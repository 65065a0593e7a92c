import numpy as np
import pytest
from bed_reader import open_bed
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln
from support import random_calls, write_plink

from gwasbf.core.genotypes import NO_COPY, ONE_COPY, TWO_COPIES, Block, coding_values, empty_calls
from gwasbf.kernels.counts import SampleGroups
from gwasbf.kernels.hardy_weinberg import hardy_weinberg_p
from gwasbf.kernels.least_squares import Regression, sums_of_variant
from gwasbf.kernels.linear import LinearKernel
from gwasbf.kernels.packed import SampleChoice, block_of, dense, hard_calls, unpack
from gwasbf.kernels.products import empty_panels, products
from gwasbf.kernels.tabled_products import FOURS_FROM, MOST_TOGETHER

seeds = st.integers(0, 2**32 - 1)


def test_packed_codes_are_bed_readers(tmp_path):
    prefix = write_plink(tmp_path / "x", random_calls(np.random.default_rng(0), 9, 37, 0.1))
    calls = empty_calls(9, 37)
    calls[:, :10] = np.fromfile(f"{prefix}.bed", np.uint8)[3:].reshape(9, 10)
    np.testing.assert_array_equal(dense(Block(37, calls)), open_bed(f"{prefix}.bed").read().T)


@given(seeds, st.integers(1, 200), st.booleans())
def test_choosing_samples_equals_indexing(seed, n, shuffled):
    rng = np.random.default_rng(seed)
    calls = random_calls(rng, 4, n, 0.1)
    columns = np.flatnonzero((rng.random(n) < 0.9) | (np.arange(n) == n - 1))
    columns = rng.permutation(columns) if shuffled else columns
    for values in (calls, calls / 4):
        chosen = SampleChoice(columns, n)(block_of(values))
        np.testing.assert_array_equal(dense(chosen), values[:, columns])


def test_a_dosage_far_from_a_whole_number_has_no_hard_call():
    block = block_of(np.array([[0.05, 0.5, 0.95, 1.15, 1.92, np.nan]]))
    assert not block.is_packed
    np.testing.assert_array_equal(dense(hard_calls(block)), [[0, np.nan, 1, np.nan, 2, np.nan]])


@pytest.mark.parametrize(
    ("codings", "dosages"),
    [
        (["additive"], False),
        (["additive"], True),
        (["recessive"], False),
        (["additive", "heterozygous"], False),
    ],
)
@given(seed=seeds, n=st.sampled_from([70, 128, 333, 2100]), k=st.sampled_from([0, 3, 18]))
def test_kernel_equals_its_twin(codings, dosages, seed, n, k):
    rng = np.random.default_rng(seed)
    calls = random_calls(rng, 13, n, 0.05)
    calls[:3] = random_calls(rng, 3, n)
    if n > 300:  # where most are missing, the others are listed
        calls[3:5], calls[5] = random_calls(rng, 2, n, 0.5), random_calls(rng, 1, n, 0.8)
    block = block_of(np.clip(calls + dosages * rng.normal(0, 0.2, calls.shape), 0, 2))
    members = np.stack([np.ones(n, bool), rng.random(n) < 0.8, rng.random(n) < 0.9])
    regressions = [
        Regression.of(rng.normal(size=(m.sum(), k)), rng.normal(size=(m.sum(), traits)))[0]
        for m, traits in zip(members, [1, 19, 2], strict=True)
    ]
    groups = SampleGroups(members)
    kernel = LinearKernel(regressions, groups)
    sums = kernel.sums(block, groups.tally(block), codings)
    terms = np.stack([dense(block, coding) for coding in codings], axis=1)
    for snp, variant in enumerate(terms):
        for group, regression in enumerate(regressions):
            twin = sums_of_variant(variant[:, members[group]], regression)
            for name in ("n", "rank", "sum_squares", "sxx", "sxy", "rss0", "rss1"):
                if twin.varies().all():
                    found = getattr(sums, name)[..., snp, kernel.group_of_trait == group]
                    np.testing.assert_allclose(found, getattr(twin, name)[..., 0, :], 1e-9, 1e-9)


@pytest.mark.parametrize(
    "counts",
    [(50, 0, 50), (25, 50, 25), (0, 90, 0), (99, 1, 0), (7, 0, 0), (9000, 900, 70), (0, 0, 0)],
)
def test_hardy_weinberg_equals_the_full_sum(counts):
    _, one, two = counts
    n, copies = sum(counts), one + 2 * two
    hets = np.arange(copies % 2, min(copies, 2 * n - copies) + 1, 2)
    pairs = (copies - hets) // 2
    logs = hets * np.log(2) - gammaln(hets + 1) - gammaln(pairs + 1) - gammaln(n - hets - pairs + 1)
    chances = np.exp(logs - logs.max())
    expected = chances[chances <= chances[hets == one] * (1 + 1e-9)].sum() / chances.sum()
    codes = np.zeros((4, 1), np.int64)
    codes[[NO_COPY, ONE_COPY, TWO_COPIES], 0] = counts
    assert hardy_weinberg_p(codes)[0] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("used", [1, 8, 9, 12, 13, 16, 17, 27, 32])
def test_products_are_the_same_bits_however_many_columns_are_skipped(used):
    rng, n = np.random.default_rng(used), 2100
    calls = rng.binomial(2, rng.choice([0.002, 0.3, 0.998], (13, 1)), (13, n)).astype(float)
    panels, columns = empty_panels(n, used), rng.normal(size=(n, used))
    for column, values in enumerate(columns.T):
        panels[column // 16, :n, column % 16] = values
    for x in (calls, calls / 4):
        arguments = block_of(x), coding_values("additive"), panels
        np.testing.assert_array_equal(products(*arguments, used), products(*arguments))
        np.testing.assert_allclose(products(*arguments, used)[:, :used], x @ columns, atol=1e-9)


@pytest.mark.parametrize("used", [3, 12, 27])
@pytest.mark.parametrize("values", [[2, 0, 1, 0], [4, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]])
def test_products_are_the_same_bits_from_small_tables_and_large(used, values):
    rng, n, values = np.random.default_rng(used), 549, np.array(values, float)
    block = block_of(random_calls(rng, MOST_TOGETHER + 1, n, 0.1))
    panels = empty_panels(n, used)
    panels[:, :n] = rng.normal(size=panels[:, :n].shape)
    panels[-1, :, (used - 1) % 16 + 1 :] = 0
    found = products(block, values, panels, used)
    expected = unpack(block, values) @ np.hstack(panels[:, :n])
    np.testing.assert_allclose(found, expected, atol=1e-10)
    for count in (1, FOURS_FROM - 1, FOURS_FROM):
        last = block.take(slice(-count, None))
        np.testing.assert_array_equal(products(last, values, panels, used), found[-count:])


@pytest.mark.parametrize("level", [0, 0.3, 1, 2])
@pytest.mark.parametrize("spread", [0, 1e-6, 0.01, 1])
def test_dosage_moments_keep_their_digits(level, spread):
    rng = np.random.default_rng(0)
    dosages = np.clip(rng.normal(level, spread, (1, 50_003)), 0, 2).astype(np.float32)
    dosages[0, rng.random(50_003) < 0.1] = np.nan
    members = rng.random((1, 50_003)) < 0.8
    tally = SampleGroups(members).tally(Block(50_003, dosages))
    known = dosages[members & ~np.isnan(dosages)].astype(np.longdouble)
    expected = len(known), known.sum(), ((known - known.mean()) ** 2).sum() if spread else 0
    found = tally.n, tally.total, tally.sum_squares
    np.testing.assert_allclose(np.ravel(found), np.array(expected, float), rtol=1e-10)


def test_squares_of_hard_calls_and_of_dosages_in_one_block():
    x, panels = np.array([[0, 2, 2, 1], [0, 0.5, 2, np.nan]]), empty_panels(4, 1)
    panels[0, :4, 0] = 1, 10, 100, 1000
    found = products(block_of(x), coding_values("additive"), panels, power=2)
    assert found[:, 0].tolist() == [1440, 402.5]


def test_hard_calls_have_the_same_sums_beside_dosages():
    rng, n = np.random.default_rng(0), 2100
    calls = rng.binomial(2, np.repeat([0.002, 0.3, 0.97, 0.998], 3)[:, None], (12, n)).astype(float)
    calls[::2, :9] = np.nan
    groups = SampleGroups(np.ones((1, n), bool))
    regression = Regression.of(rng.normal(size=(n, 3)), rng.normal(size=(n, 2)))[0]
    kernel = LinearKernel([regression], groups)
    packed, mixed = (
        kernel.sums(block, groups.tally(block), ["additive"])
        for block in map(block_of, (calls, np.vstack([calls, rng.random(n)])))
    )
    for name in ("sum_squares", "sxx", "sxy", "rss1"):
        np.testing.assert_array_equal(getattr(packed, name), getattr(mixed, name)[..., :12, :])
