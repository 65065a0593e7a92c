"""A locus's fine-mapped rows, with their credible sets and their rows of the scan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gwasbf.commands.plot.locus_rows import Stretch
from gwasbf.commands.plot.variants import Row
from gwasbf.core.alleles import UNKNOWN_ALLELE
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.messages import counted
from gwasbf.figures.locus import NO_SET
from gwasbf.results.credible_sets import set_members
from gwasbf.results.tables import numbers

NO_ROW = -1


@dataclass(frozen=True)
class FineMapped:
    position: Floats
    pip: Floats
    sets: Ints  # an index into `names`, or NO_SET
    scan_rows: Ints  # or NO_ROW
    names: list[str]


def same_variants(wanted: Sequence[Row], rows: pa.Table) -> Ints:
    """For each, its index among `rows`. The ALT alleles of one site share a position and an ID."""
    at = defaultdict(list)
    for index, row in enumerate(rows.to_pylist()):
        at[row["pos"] if row["pos"] > 0 else row["snp"]].append((index, row))

    def likeness(one: Row, other: Row) -> tuple[bool, ...]:
        first, second = ({r["effect_allele"], r.get("other_allele")} for r in (one, other))
        same_effect = one["effect_allele"] == other["effect_allele"]
        return (
            first == second and UNKNOWN_ALLELE not in first,
            one["snp"] == other["snp"],
            same_effect,
        )

    found = np.full(len(wanted), NO_ROW)
    for number, one in enumerate(wanted):
        offered = at.get(one["pos"] if one["pos"] > 0 else one["snp"], [])
        best = max(offered, key=lambda pair: likeness(one, pair[1]), default=None)
        if best and any(likeness(one, best[1])[:2]):
            found[number] = best[0]
    return found


def fine_mapped(tables: Sequence[pa.Table], stretch: Stretch, scan: pa.Table) -> FineMapped | None:
    """`tables` hold one trait's rows. Where several loci are in view, a set's name says whose."""
    fits = [
        table.filter(numbers(table, "locus") == locus)
        for table in tables
        for locus in np.unique(numbers(stretch.cut(table), "locus"))
    ]
    rows, sets, names = list[Row](), list[int](), list[str]()
    for fit in fits:
        inside = stretch.cut(fit.filter(numbers(fit, "pip") >= 0))
        in_view, index_of = set_members(inside), {}
        for number, members in set_members(fit).items():
            if number in in_view:
                of = f"Locus {members[0]['locus']}, set" if len(fits) > 1 else "Set"
                beyond = len(members) - len(in_view[number])
                index_of[number] = len(names)
                names.append(f"{of} {number}: {counted(len(members), 'SNP')}")
                names[-1] += f", {beyond:,} outside" if beyond else ""
        rows += (own := inside.to_pylist())
        sets += [index_of.get(row["credible_set"], NO_SET) for row in own]
    if not rows:
        return None
    position, pip = (np.array([row[name] for row in rows], float) for name in ("pos", "pip"))
    return FineMapped(position, pip, np.array(sets), same_variants(rows, scan), names)
