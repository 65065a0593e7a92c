"""Reading the report in a browser."""

import pandas as pd

TRAIT, SNP, GENE = "<b>$y$</b>", "</script><img/src=x/onerror=alert(1)><!--", "<i>&amp;"


def table_after(page, anchor, number=0):
    return page.locator(f"#{anchor} ~ .table").nth(number)


def cells(table):
    """Its text, under its headings."""
    head, *rows = table.locator("table").first.evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return pd.DataFrame(rows, columns=head)


def look_up(page, query):
    """The rows found, and the sentences above them."""
    page.evaluate("document.querySelector('[role=status]').textContent = ''")
    page.get_by_role("combobox").fill(query)
    page.keyboard.press("Enter")
    said = page.locator("[role=status]:not(:empty)").inner_text()
    return cells(page.locator("#lookup")), said
