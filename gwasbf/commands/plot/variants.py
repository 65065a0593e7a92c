"""The variants that --snp names, and chromosomes that several tables spell in their own ways."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools
from gwasbf.core.chromosomes import HUMAN_AUTOSOMES, Karyotype, canonical
from gwasbf.results.tables import recoded

Row = dict[str, Any]


def name_of(row: Row) -> str:
    return f"{row['chrom']}:{row['pos']}" if row["snp"] in ("", ".", "NA") else row["snp"]


def rows_named(rows: pa.Table, name: str) -> Bools:
    """By their ID, or else by CHR:POS."""
    found = np.asarray(pc.equal(rows["snp"], name).to_numpy())
    if not found.any() and (place := re.fullmatch(r"(.+):(\d{1,15})", name)):
        there = pc.equal(recoded(rows["chrom"], canonical), canonical(place[1]))
        return pc.and_(there, pc.equal(rows["pos"], int(place[2]))).to_numpy()
    return found


def shared_karyotype(tables: Iterable[Sequence[str]], autosomes: int | None) -> Karyotype:
    """From each table's labels. 23 is X, as in PLINK, unless some table shows another species."""
    human = Karyotype(HUMAN_AUTOSOMES)
    for labels in tables:
        names = set(map(canonical, labels))
        if len(set(map(human.name, names))) < len(names) or "27" in names:
            return Karyotype(autosomes)
    return Karyotype(autosomes or HUMAN_AUTOSOMES)
