"""What `run` chose, and what its steps warned of."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator

from gwasbf.core.log import FINDING_PREFIX, WARNING_PREFIX, log, logger, on_warning


class Journal:
    def __init__(self) -> None:
        self.choices: list[str] = []
        self.output: str | None = None  # of the step that is running
        self._warned: dict[str, list[str | None]] = {}
        self._headlines = 0

    def add_warning(self, text: str) -> None:
        self._warned.setdefault(text, []).append(self.output)

    @property
    def warnings(self) -> list[str]:
        """Each once, and with the tables that it is about unless it is about the inputs."""
        return [
            text if None in outputs else f"{text} ({', '.join(map(str, dict.fromkeys(outputs)))})"
            for text, outputs in self._warned.items()
        ]

    def note(self, text: str) -> None:
        self.choices.append(text)
        log.info(f"* {text}")

    @property
    def findings(self) -> list[str]:
        return self.choices[: self._headlines]

    def headline(self, text: str) -> None:
        """A finding, which goes before the choices so that a long list cannot hide it."""
        self.choices.insert(self._headlines, text)
        self._headlines += 1

    def text(self) -> str:
        """A line for each, as `report --notes` takes them."""
        lines = [FINDING_PREFIX + text for text in self.findings]
        lines += [
            *self.choices[self._headlines :],
            *(WARNING_PREFIX + text for text in self.warnings),
        ]
        return "".join(" ".join(line.splitlines()) + "\n" for line in lines)


@contextlib.contextmanager
def open_journal() -> Iterator[Journal]:
    """Meanwhile the log drops repeats: every step reads the same inputs."""
    journal, seen = Journal(), Counter[str]()

    def is_new(record: logging.LogRecord) -> bool:
        seen[record.getMessage()] += 1
        return seen[record.getMessage()] == 1

    logger.addFilter(is_new)
    try:
        with on_warning(journal.add_warning):
            yield journal
    finally:
        logger.removeFilter(is_new)
