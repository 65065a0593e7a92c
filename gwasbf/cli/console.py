"""From a parsed command line to its command, with the log and progress on standard error."""

import gc
import importlib.util
import logging
import os
import sys
import time
from typing import Any

from gwasbf.cli.standard_streams import tell
from gwasbf.commands import execute, function_of
from gwasbf.core.errors import GwasbfError, ReaderLeft
from gwasbf.core.log import WARNING_PREFIX, logger
from gwasbf.core.progress import Progress
from gwasbf.parallel.machine import address_space, available_threads

PLAIN_PROGRESS_SECONDS = 60
_REUSED_BYTES = 30 * 2**20  # glibc follows sizes up to 32 MiB
_ARROW_POOL = "ARROW_DEFAULT_MEMORY_POOL"
_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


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


def _prepare_libraries(threads: str | None) -> None:
    """They read the environment as they load."""
    # BLAS starts a thread for each of the node's cores, before it can be told not to.
    if threads and threads.isdecimal():
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, threads))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(available_threads()))
    # NumPy and SciPy each bring a BLAS, whose idle threads would spin on the other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if address_space():  # Arrow's own allocator reserves 1 GiB of it
        os.environ.setdefault(_ARROW_POOL, "system")


class _WithoutPandas:
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _spare_pandas() -> None:
    """Arrow imports pandas to ask whether a list is a Series, which is a quarter of a short run.

    It looks once, and is told that there is none. That suits a command that gives it no Series.
    """
    import pyarrow

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pyarrow.array([""])
    finally:
        sys.meta_path.remove(finder)


def _spare_numpy_tools() -> None:
    """SciPy copies all of NumPy's names, which would load its Fortran and testing tools."""
    import numpy

    for name in ("numpy.f2py", "numpy.testing"):
        if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name.removeprefix("numpy."), module)


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and its pages must then be cleared again.

    It stops doing so for arrays up to the size of one that it has seen freed. Arrow shares those.
    """
    os.environ.setdefault(_ARROW_POOL, "system")
    bytes(_REUSED_BYTES)


def run_on_console(command: str, options: dict[str, Any]) -> None:
    """Without --out, its table goes to standard output."""
    console, quiet = Console(), options.pop("quiet")
    logger.addHandler(console)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logging.getLogger("gwasbf.progress").setLevel(logging.WARNING if quiet else logging.DEBUG)
    _prepare_libraries(options.get("threads"))
    out = options.pop("out") or "-"
    # Imports make many objects and no garbage: collecting during them is a tenth of a short run.
    gc.disable()
    if command in ("assoc", "report"):
        _keep_freed_memory()
        _spare_pandas()
        _spare_numpy_tools()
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
