"""The largest tables that are read. docs/reference/limits.md lists the same figures."""

GIB = 2**30

TABLE_BYTES = 8 * GIB  # of text, after unpacking
LINES = 200_000_000
LINE_CHARACTERS = 2**24
WORKBOOK_BYTES = 2 * GIB  # after unpacking
WORKBOOK_CELLS = 50_000_000
SNP_LIST_BYTES = 2 * GIB - 1  # what one Arrow string array holds
LEVELS = 10_000
COVARIATE_VALUES = 2_000_000_000  # samples × columns, with categories expanded
