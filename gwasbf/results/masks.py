"""A table of sets may have several masks for each, and then a row that combines them."""

import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.options.commands.settest import COMBINED


def one_row_a_set(rows: pa.Table) -> pa.Table:
    """For each trait. These are the tests that a threshold counts."""
    if "mask" not in rows.column_names:
        return rows
    combined = rows.filter(pc.equal(rows["mask"], COMBINED))
    return combined if len(combined) else rows


def sets_as_points(sets: pa.Table) -> pa.Table:
    """As a scan's rows, for a figure. A set is drawn at its middle."""
    sets = one_row_a_set(sets)
    middle = pc.divide(pc.add(sets["start"], sets["end"]), 2)
    return sets.rename_columns({"set": "snp"}).append_column("pos", middle)
