"""The scan's inner loop: genotypes times a tall matrix of covariates and traits.

Rare variants and dosages are multiplied here, and other hard calls in `tabled_products`. Vectors
run along the matrix's columns, so every sum adds its samples in file order. A variant's result is
therefore the same bits whatever its neighbours, the tiling or the number of threads.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.genotypes import Block, coding_values
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.intrinsics import HAS_AVX512, INDEX, LANES, PANEL, SPAN, aligned_zeros, inlined
from gwasbf.kernels.listed import LISTED_SHARE, ListedBlock, SparseCalls
from gwasbf.kernels.packed import pack, whole_rows
from gwasbf.kernels.sparse import sparse_calls
from gwasbf.kernels.tabled_products import tabled_products

# As many variants as leave all their sums in registers.
STRIP = 10 if HAS_AVX512 else 6
TILE = 512  # samples: a strip of dosages stays in the first-level cache
_DOSAGE_ROW = TILE + LANES  # off a power of two, or the strip's rows would share cache sets


def empty_panels(n_samples: int, n_columns: int) -> Floats:
    """Zeros, panels × samples × PANEL, on a cache-line boundary. Samples fill whole words."""
    return aligned_zeros((-(-n_columns // PANEL), 32 * -(-n_samples // 32), PANEL))


def fill_panels(panels: Floats, members: Bools, columns: Iterable[Floats], first: int = 0) -> None:
    """From the `first` column on. Each has a value for each member."""
    rows = np.flatnonzero(members)
    for column, values in enumerate(columns, first):
        panels[column // PANEL, rows, column % PANEL] = values


def panels_of(members: Bools, columns: Sequence[Floats]) -> Floats:
    panels = empty_panels(len(members), len(columns))
    fill_panels(panels, members, columns)
    return panels


@inlined()
def _add_strip(builder: Any, strip: Any, columns: Any, sums: Any, shape: Any, next_: Any) -> None:
    """sums[variant] += dosage × columns[sample], for the STRIP variants in `strip`.

    `next_` is the next strip's dosages, which are fetched meanwhile. `shape` has the number of
    groups of four samples, the number of columns that are used, and the length of `next_`'s rows.
    """

    def add(variants: range, width: int) -> None:
        starts = [INDEX(variant * PANEL) for variant in variants]
        for load, step, totals in llvm.panel_sums(builder, sums, starts, steps, width):
            first = builder.mul(step, INDEX(4))
            rows = builder.gep(columns, [builder.mul(first, INDEX(PANEL))])
            dosages = builder.gep(strip, [first])
            for variant in variants:
                at = builder.add(first, builder.mul(length, INDEX(variant)))
                llvm.emit_prefetch(builder, next_, at)
            for sample in range(4):
                vectors = load(builder.gep(rows, [INDEX(sample * PANEL)]))
                for variant, variables in zip(variants, totals, strict=True):
                    dosage = llvm.load_item(builder, dosages, INDEX(variant * _DOSAGE_ROW + sample))
                    for total, vector in zip(variables, vectors, strict=True):
                        llvm.add_product(builder, total, dosage, vector)

    steps, used, length = cgutils.unpack_tuple(builder, shape)
    for width in llvm.each_width(builder, used):
        together = STRIP // 2 if SPAN < width < PANEL else STRIP  # as the registers allow
        for first in range(0, STRIP, together):
            add(range(first, first + together), width)


@inlined()
def _add_listed(
    builder: Any, sums: Any, columns: Any, samples: Any, codes: Any, excess: Any, shape: Any
) -> None:
    """sums += excess[code] × columns[sample]. `shape`: the calls to add, and the last there is."""
    count, last = cgutils.unpack_tuple(builder, shape)
    for load, at, (totals,) in llvm.panel_sums(builder, sums, [INDEX(0)], count, PANEL, PANEL):
        vectors = load(llvm.listed_row(builder, columns, samples, at, last))
        code = builder.zext(llvm.load_item(builder, codes, at), INDEX)
        for total, vector in zip(totals, vectors, strict=True):
            llvm.add_product(builder, total, llvm.load_item(builder, excess, code), vector)


@helper
def _copy_known(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        value = source[i]
        target[i] = value if value == value else np.float32(0)


@kernel
def _multiply_dosages(
    dosages: Floats, rows: Ints, strip: Floats, panels: Floats, used: int, sums: Floats
) -> None:
    for start in range(0, panels.shape[1], TILE):
        stop = min(start + TILE, panels.shape[1])
        for first in range(0, len(rows), STRIP):
            for v in range(min(STRIP, len(rows) - first)):
                _copy_known(dosages[rows[first + v], start:stop], strip[v])
            coming = dosages[rows[min(first + STRIP, len(rows) - 1)], start:]
            for panel in range(len(panels)):
                shape = (stop - start) // 4, used - panel * PANEL, dosages.shape[1]
                _add_strip(strip, panels[panel, start:], sums[panel, first:], shape, coming)


@kernel
def _multiply_listed(calls: SparseCalls, values: Floats, panels: Floats, out: Floats) -> None:
    """`values[usual, code]` is a call's excess over the usual one."""
    rows, usual, starts, samples, codes = calls
    for panel in range(len(panels)):
        columns = panels[panel]
        for snp in range(len(rows)):
            sums, at = out[rows[snp], panel * PANEL :], starts[snp]
            shape = starts[snp + 1] - at, len(samples) - 1 - at
            _add_listed(sums, columns, samples[at:], codes[at:], values[usual[snp]], shape)


def _by_variant(sums: Floats, count: int) -> Floats:
    return sums[:, :count].transpose(1, 0, 2).reshape(count, len(sums) * PANEL)


def _of_dosages(block: Block, panels: Floats, used: int, power: int) -> Floats:
    """Hard calls among them get the bits that they would have in a packed block."""
    whole, found = whole_rows(block.data), np.empty((len(block), len(panels) * PANEL))
    rows = np.flatnonzero(~whole)
    sums = np.zeros((len(panels), STRIP * -(-len(rows) // STRIP), PANEL))
    dosages = block.data if power == 1 else block.data.astype(float) ** power
    _multiply_dosages(dosages, rows, np.zeros((STRIP, _DOSAGE_ROW)), panels, used, sums)
    found[rows] = _by_variant(sums, len(rows))
    if whole.any():
        calls = Block(block.n_samples, pack(block.data, wanted=whole)[whole])
        found[whole] = products(calls, coding_values("additive"), panels, used, power)
    return found


def products(
    block: Block, values: Floats, panels: Floats, used: int | None = None, power: int = 1
) -> Floats:
    """Variants × columns: the product of each variant, to this power, with each panel's columns.

    `values` gives each packed code one of at most three numbers. A missing call or dosage counts
    as 0. Columns from `used` on must be zeros.
    """
    values, used = np.nan_to_num(values) ** power, int(used or len(panels) * PANEL)
    if not block.is_packed:
        return _of_dosages(block, panels, used, power)
    if isinstance(block, ListedBlock):
        listed, common, of_common = (
            block.listed,
            block.rest_rows,
            products(block.rest, values, panels, used),
        )
    else:
        listed = sparse_calls(block, LISTED_SHARE)
        common = np.delete(np.arange(len(block)), listed.rows)
        sums = tabled_products(block.data.view(np.uint64), common, values, panels, used)
        of_common = _by_variant(sums, len(common))
    if not len(listed.rows):
        return of_common
    found = np.zeros((len(block), len(panels) * PANEL))
    found[common] = of_common
    _multiply_listed(listed, values - values[:, None], panels, found)
    if (bases := values[listed.usual]).any():
        found[listed.rows] += np.outer(bases, panels.sum(axis=1))
    return found
