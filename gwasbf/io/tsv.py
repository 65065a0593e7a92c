"""Result tables as tab-separated text, or as CSV."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bytes, Ints
from gwasbf.io.formula_marks import with_marks
from gwasbf.kernels.text import NUMBER, POWER, TEXT, format_rows


def _end_to_end(cells: pa.Array) -> tuple[np.ndarray, Bytes]:
    _, offsets, data = cells.buffers()
    return np.frombuffer(offsets, np.int32).copy(), np.frombuffer(data, np.uint8).copy()


def _text_cells(columns: list[pa.Array], csv: bool) -> tuple[np.ndarray, Bytes]:
    """Offsets and bytes. A cell with a tab, a separator, a line break or a quote is quoted."""
    filled = (column.fill_null("NA") if column.null_count else column for column in columns)
    cells = pa.concat_arrays([*filled, pa.array([""])])
    cells, special = (with_marks(cells), '",') if csv else (cells, '"')
    offsets, text = _end_to_end(cells)
    if (text < ord(" ")).any() or any((text == ord(mark)).any() for mark in special):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        needs_quotes = pc.match_substring_regex(cells, rf"[\t\n\r{special}]")
        return _end_to_end(pc.if_else(needs_quotes, quoted, cells))
    return offsets, text


def _with_commas(text: Bytes) -> Bytes:
    """In place of the tabs that lie outside quotes."""
    between, quotes = text == ord("\t"), text == ord('"')
    if quotes.any():
        between &= ~np.logical_xor.accumulate(quotes)
    text[between] = ord(",")
    return text


def format_lines(table: pa.Table, csv: bool = False) -> tuple[Bytes, Ints]:
    """The rows, and where each starts and the last one ends.

    `p`, and each of its kind such as `p_joint`, is written from its log, so that it is never 0.
    """
    layout: list[tuple[int, int]] = []
    numbers: list[np.ndarray] = []
    texts: list[pa.Array] = []
    names = table.column_names
    for name, column in zip(names, table.columns, strict=True):
        if f"neg_log10_{name}" in names and name.partition("_")[0] == "p":
            kind, column = POWER, table[f"neg_log10_{name}"]
        elif pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            kind = NUMBER
        else:
            layout.append((TEXT, len(texts)))
            texts.append(column.cast(pa.string()).combine_chunks())
            continue
        layout.append((kind, len(numbers)))
        numbers.append(column.to_numpy())
    matrix = np.array(numbers, np.float64).reshape(len(numbers), len(table))
    text, starts = format_rows(np.array(layout), matrix, *_text_cells(texts, csv), len(table))
    return _with_commas(text) if csv else text, starts


def format_table(table: pa.Table, csv: bool = False) -> Bytes:
    """The rows, without a header."""
    return format_lines(table, csv)[0]


def format_header(names: list[str], csv: bool = False) -> Bytes:
    return format_table(pa.table({str(index): [name] for index, name in enumerate(names)}), csv)
