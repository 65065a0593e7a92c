"""The table of a meta-analysis, a block of variants at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.meta.combining import Block, Combiner
from gwasbf.commands.meta.union import Union
from gwasbf.core.arrays import Floats, Ints
from gwasbf.results.columns import META, VARIANT, schema_of
from gwasbf.results.tables import whole_numbers
from gwasbf.stats.bayes_factors import posterior_probability
from gwasbf.stats.iterative.krylov import dots
from gwasbf.stats.meta.pooling import i_squared
from gwasbf.stats.tails import LN_10, chi2_neg_log10_p, chi2_tails

_OF_COMMON_EFFECT = ("beta", "se", "i2", "p_het", "neg_log10_p_het", "df", "sxx")
_POWERS = {"se": 1, "score": -1, "deviate": -1}  # of √λ, under genomic control


def _directions(beta: Floats) -> pa.Array:
    """A sign for each scan, as METAL writes them."""
    kinds = np.where(np.isnan(beta), 3, 1 + (beta > 0).view(np.int8) - (beta < 0))
    marks = np.ascontiguousarray(np.frombuffer(b"-0+?", np.uint8)[kinds].T)
    ends = np.arange(len(marks) + 1, dtype=np.int32) * len(beta)
    return pa.StringArray.from_buffers(len(marks), pa.py_buffer(ends), pa.py_buffer(marks))


def _mean(values: Floats, sizes: Floats) -> Floats:
    """Over the scans that state it, by their sizes if they all have one."""
    known = ~np.isnan(values)
    weights = np.where(known, sizes, 0)
    if (unsized := np.isnan(weights.sum(axis=0))).any():
        weights[:, unsized] = known[:, unsized]
    with np.errstate(invalid="ignore"):
        return dots(np.where(known, values, 0), weights) / weights.sum(axis=0)


class MetaRows:
    def __init__(self, union: Union, combiner: Combiner, trait: str, prior_prob: float) -> None:
        self._union, self._combiner, self._trait = union, combiner, trait
        self._prior_prob, scans = prior_prob, union.scans
        self._names = list(dict.fromkeys(name for scan in scans for name in scan.values))
        counts_cases = all("case_share" in scan.values for scan in scans)
        self.schema = schema_of([*META, *(("n_cases", "n_controls") if counts_cases else ())])
        has_scale = not any(scan.case_control for scan in scans)
        has_scale &= any(scan.trait_sd > 0 for scan in scans)
        self._variance = float(np.mean(combiner.trait_sds**2)) if has_scale else np.nan

    def _block(self, rows: Ints) -> Block:
        return {name: self._union.matrix(name, rows) for name in self._names}

    def _cells(self, rows: Ints, block: Block) -> dict[str, Any]:
        found, variants = self._combiner.columns(block), self._union.variants
        counts, n, chi2 = (~np.isnan(block["beta"])).sum(axis=0), found["n"], found["deviate"] ** 2
        cells = {name: variants[name].take(rows) for name in VARIANT}
        cells |= {name: found[name] for name in ("beta", "se", "log10_bf")}
        tails = {"p": chi2_neg_log10_p(chi2, 1), "p_any": chi2_tails(chi2 + found["q"], counts)}
        tails["p_het"] = chi2_tails(found["q"], counts - 1)
        for name, strength in tails.items():
            cells |= {name: np.exp(-LN_10 * strength), f"neg_log10_{name}": strength}
        sxx = np.where(n > 2, self._variance / found["se"] ** 2, np.nan)
        cells |= {
            "trait": pa.repeat(self._trait, len(rows)),
            "eaf": _mean(block["eaf"], block["n"]),
            "n": whole_numbers(n),
            "ppa": posterior_probability(found["log10_bf"], self._prior_prob),
            "n_studies": counts,
            "direction": _directions(block["beta"]),
            "i2": i_squared(found["q"], counts - 1),
            "df": np.where(np.isnan(sxx), np.nan, np.round(n) - 2),
            "sxx": sxx,
            "note": pc.if_else(found["corrected"], "saddlepoint", pa.scalar(None, pa.string())),
        }
        if "n_cases" in self.schema.names:
            cases = np.round(n * _mean(block["case_share"], block["n"]))
            cells |= {"n_cases": cases, "n_controls": np.round(n) - cases}
        return cells

    def table(self, rows: Ints) -> pa.Table:
        cells = self._cells(rows, self._block(rows))
        return pa.table({name: cells[name] for name in self.schema.names}, self.schema)


class JointRows(MetaRows):
    """For --joint: scans of different traits, or of contrasts, have no effect in common.

    The test is cautious in small panels. The exact tail of k scans of n samples is a beta's, which
    is lighter than the χ² taken here, and a λ under 1 is not divided out. Curing both gives too
    many small p where some samples vary more than others in every scan, as real lines do.
    """

    def __init__(
        self, union: Union, combiner: Combiner, trait: str, prior_prob: float, inflation: Floats
    ) -> None:
        super().__init__(union, combiner, trait, prior_prob)
        self.schema, self._scales = schema_of(META), np.sqrt(inflation)[:, None]

    def _block(self, rows: Ints) -> Block:
        return {
            name: values * self._scales ** _POWERS[name] if name in _POWERS else values
            for name, values in super()._block(rows).items()
        }

    def _cells(self, rows: Ints, block: Block) -> dict[str, Any]:
        cells = super()._cells(rows, block)
        cells |= {"p": cells["p_any"], "neg_log10_p": cells["neg_log10_p_any"]}
        cells["n"] = whole_numbers(np.fmax.reduce(block["n"]))
        return cells | dict.fromkeys(_OF_COMMON_EFFECT, np.full(len(rows), np.nan))
