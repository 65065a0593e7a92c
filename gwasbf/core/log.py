"""The package's one log. A warning also reaches whoever listens: the run record, and Python."""

import contextlib
import logging
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import Any

WARNING_PREFIX = "Warning: "
FINDING_PREFIX = "Finding: "  # of a line of `report --notes` that belongs at the top

logger = logging.getLogger("gwasbf")
logger.addHandler(logging.NullHandler())
# Not handlers: the logger's level must not change a record, and threads may run other analyses.
_listeners: ContextVar[tuple[Callable[[str], object], ...]] = ContextVar("listeners", default=())
_collected: ContextVar[Collection[str]] = ContextVar("collected")
_pending: ContextVar[dict[Callable[[], str | None], None]] = ContextVar("pending")


class _Log(logging.LoggerAdapter):
    def warning(self, msg: object, *args: Any, **kwargs: Any) -> None:
        super().warning(msg, *args, stacklevel=2, **kwargs)
        for listener in _listeners.get():
            listener(str(msg))


log = _Log(logger)


@contextlib.contextmanager
def on_warning(listener: Callable[[str], object]) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def warn_when_counted(describe: Callable[[], str | None]) -> None:
    """For a count that grows while a command reads. It is worded once, when the reading is over."""
    _pending.get({})[describe] = None


def _give_pending_warnings() -> None:
    pending = _pending.get({})
    for text in filter(None, [describe() for describe in pending]):
        log.warning(text)
    pending.clear()


@contextlib.contextmanager
def collecting_warnings() -> Iterator[None]:
    """For the run record of one command."""
    collected: dict[str, None] = {}
    token, pending_token = _collected.set(collected), _pending.set({})
    try:
        with on_warning(collected.setdefault):
            yield
            _give_pending_warnings()
    finally:
        _collected.reset(token)
        _pending.reset(pending_token)


def warnings_so_far() -> list[str]:
    _give_pending_warnings()
    return list(_collected.get(()))
