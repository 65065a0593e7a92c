"""The report's section on genetic correlations."""

import numpy as np

from gwasbf.commands.report.cells import add_table, number_in
from gwasbf.commands.report.row_notes import explain_notes
from gwasbf.commands.report.tables import SmallTable
from gwasbf.figures.correlations import correlations_height, draw_correlations
from gwasbf.figures.page import Page
from gwasbf.figures.style import png_of

MOST_DRAWN, MOST_PAIRS = 60, 2000
_PAIR = ("trait_1", "trait_2")
_COLUMNS = (*_PAIR, "rg", "se", "ci_low", "ci_high", "neg_log10_p", "log10_bf", "re", "n_both")


def add_correlations(page: Page, table: SmallTable) -> None:
    """The table has the clearest correlations first."""
    rows = table.rows.to_pylist()
    names = list(dict.fromkeys(row[name] for row in rows for name in _PAIR))
    if 2 < len(names) <= MOST_DRAWN:
        rg, clear = np.full((2, len(names), len(names)), np.nan)
        for row in rows:
            first, second = (names.index(row[name]) for name in _PAIR)
            cells = [first, second], [second, first]
            rg[cells] = number_in(row, "rg")
            clear[cells] = number_in(row, "ci_low") > 0 or number_in(row, "ci_high") < 0
        height = correlations_height(len(names))
        image = png_of(lambda figure: draw_correlations(figure, names, rg, clear == 1), height)
        page.image(image, f"The genetic correlations of {len(names)} traits")
        page.paragraph(
            "A star marks a correlation whose 95% interval leaves out 0, with no correction for "
            "the number of pairs. A grey cell has no estimate.",
            aside=True,
        )
    rows.sort(key=lambda row: -(row.get("neg_log10_p") or 0))
    add_table(page, rows, (*_COLUMNS, "note"), keys=2, most=MOST_PAIRS)
    explain_notes(page, rows)
