"""From a parsed command line to its command, with the log and progress on standard error."""

import gc
import logging
import sys
import time
from typing import Any

from gwasbf.cli.standard_streams import tell
from gwasbf.cli.start_up import prepare_for_scan, prepare_libraries
from gwasbf.commands import execute, function_of
from gwasbf.core.errors import GwasbfError, ReaderLeft
from gwasbf.core.log import WARNING_PREFIX, logger
from gwasbf.core.progress import Progress

PLAIN_PROGRESS_SECONDS = 60


class Console(logging.Handler):
    """Log lines, and progress as a bar on a terminal or an occasional line elsewhere."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._task: Progress | None = None
        self._last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if task := getattr(record, "progress", None):
            self._show(task)
            return
        self.close()
        prefix = WARNING_PREFIX if record.levelno >= logging.WARNING else ""
        tell(prefix + record.getMessage() + "\n")

    def _show(self, task: Progress) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() - self._last_line > PLAIN_PROGRESS_SECONDS:
                self._last_line = time.monotonic()
                tell(f"{task.label}: {task.done:,} of {task.total:,} {task.unit}\n")
            return
        if task is not self._task:
            from tqdm import tqdm

            self.close()
            self._task = task
            self._bar = tqdm(
                desc=task.label,
                total=task.total,
                initial=task.done,
                unit=" " + task.unit,
                leave=False,
            )
        self._bar.update(task.done - self._bar.n)
        if task.done >= task.total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._task = None


def run_on_console(command: str, options: dict[str, Any]) -> None:
    """Without --out, its table goes to standard output."""
    console, quiet = Console(), options.pop("quiet")
    logger.addHandler(console)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logging.getLogger("gwasbf.progress").setLevel(logging.WARNING if quiet else logging.DEBUG)
    prepare_libraries(options.get("threads"))
    out = options.pop("out") or "-"
    # Imports make many objects and no garbage: collecting during them is a tenth of a short run.
    gc.disable()
    if command in ("assoc", "report"):
        prepare_for_scan()
    function_of(command)
    gc.freeze()
    gc.enable()
    try:
        execute(command, options | {"out": out})
    except ReaderLeft:
        pass
    except KeyboardInterrupt:
        raise GwasbfError("interrupted; the output is not written") from None
    finally:
        console.close()
        gc.freeze()  # or Python sifts every library's objects on its way out
