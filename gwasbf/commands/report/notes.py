"""The lines of --notes, and the warnings among them."""

from collections.abc import Sequence

from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import FINDING_PREFIX, WARNING_PREFIX
from gwasbf.figures.page import Page
from gwasbf.io.text_lines import open_bytes

MOST_MIB = 10
CHECKS, CHECKS_ANCHOR = "Checks and choices", "checks"


def read_notes(path: str | None) -> list[str]:
    if path is None:
        return []
    with open_bytes(path) as file:
        text = file.read(MOST_MIB * 2**20 + 1)
    if len(text) > MOST_MIB * 2**20 or b"\0" in text:
        raise GwasbfError(f"--notes {path} is not text of at most {MOST_MIB} MiB; check the name")
    return [line for line in text.decode("utf-8-sig", "replace").splitlines() if line.strip()]


def marked(lines: Sequence[str], prefix: str) -> list[str]:
    return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]


def add_notes(page: Page, lines: Sequence[str]) -> None:
    """Warnings come first, so that a long list cannot hide them. Findings are in the summary."""
    notes = [line for line in lines if not line.startswith((WARNING_PREFIX, FINDING_PREFIX))]
    lists = {"Warnings": marked(lines, WARNING_PREFIX), "Notes": notes}
    if any(lists.values()):
        page.section(CHECKS, anchor=CHECKS_ANCHOR)
    for heading, points in lists.items():
        if points:
            page.heading(heading)
            page.points(points)
