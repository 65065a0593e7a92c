"""Ctrl-C, SIGTERM and SIGHUP end a run by an exception, so that it cleans up on its way out.

Python raises that exception wherever it happens to be, and some places discard it: a finalizer, a
callback from LLVM, NumPy's probe for an attribute. An interrupt that is discarded is raised again.
"""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

_RETRY_SECONDS = 0.01


class _Interrupt(KeyboardInterrupt):
    def __del__(self) -> None:
        # By a timer, since a signal sent from here would be handled here, and lost too.
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)


def _interrupt(number: int, frame: object) -> NoReturn:
    signal.signal(signal.SIGALRM, _interrupt)
    raise _Interrupt


def _report_discarded(discarded: "sys.UnraisableHookArgs") -> None:
    if discarded.exc_type is not _Interrupt:
        sys.__unraisablehook__(discarded)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(ending, _interrupt)
    sys.unraisablehook = _report_discarded
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
