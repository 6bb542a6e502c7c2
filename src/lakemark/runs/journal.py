"""What a run says while it works: its log lines and its progress."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from lakemark.names import TRACE
from lakemark.redaction import redact
from lakemark.results import Progress
from lakemark.store.tasks import Tick

_LEVELS = {"info": logging.INFO, "debug": logging.DEBUG, "trace": TRACE}
_MOST_LINES = 1000
_LONGEST_LINE = 4000

#: Each run's lines, free of secrets and as detailed as its `log` key says, also go to this logger.
output = logging.getLogger("lakemark_runs")


@dataclass
class _Journal:
    level: int
    #: Statements may name the values of protected columns, which must not reach the lake.
    keeps_statements: bool
    lines: list[str] = field(default_factory=list)


_current: ContextVar[_Journal | None] = ContextVar("journal", default=None)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        journal = _current.get()
        if record.levelno < (journal.level if journal else logging.INFO):
            return
        line = redact(self.format(record))[:_LONGEST_LINE]
        output.log(record.levelno, "%s", line)
        if (
            journal
            and len(journal.lines) < _MOST_LINES
            and (journal.keeps_statements or record.levelno >= logging.INFO)
        ):
            journal.lines.append(line)


_package = logging.getLogger("lakemark")
_package.addHandler(_Handler())
_package.setLevel(TRACE)
# Records that went on as they are could carry a secret into the application's own log.
_package.propagate = False


@contextmanager
def journal(level: str, *, keeps_statements: bool = True) -> Iterator[list[str]]:
    opened = _Journal(_LEVELS[level], keeps_statements)
    token = _current.set(opened)
    try:
        yield opened.lines
    finally:
        _current.reset(token)


def announcer(sync: str, listener: Callable[[Progress], None] | None) -> Callable[[str, int | None], Tick]:
    def announce(step: str, total: int | None) -> Tick:
        lock, done = threading.Lock(), 0

        def tick(rows: int) -> None:
            nonlocal done
            if listener:
                with lock:
                    done += rows
                    listener(Progress(sync, step, done, total and max(total, done)))

        tick(0)
        return tick

    return announce
