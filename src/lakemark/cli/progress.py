"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lakemark.cli.output import counted, duration, note
from lakemark.results import Progress

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def reporting() -> Iterator[Callable[[Progress], None]]:
    if os.isatty(2) and os.environ.get("TERM") != "dumb":
        from lakemark.cli.bars import Bars

        with Bars() as bars:
            yield bars.show
    else:
        yield Lines().show


class Pace:
    """How fast one step of a sync goes."""

    def __init__(self, first: Progress) -> None:
        self.first = first
        self.began = time.monotonic()

    def describe(self, progress: Progress) -> str:
        if not progress.rows:
            return ""
        text = counted(progress.rows, "row")
        seconds = time.monotonic() - self.began
        if seconds > 0.2 and progress.rows > self.first.rows:
            rate = (progress.rows - self.first.rows) / seconds
            text += f", {rate:,.0f} rows/s"
            if progress.total and progress.total > progress.rows:
                text += f", {duration((progress.total - progress.rows) / rate)} left"
        return text


class Lines:
    """A line when a sync begins, and one every few seconds while it lasts."""

    def __init__(self) -> None:
        self._paces: dict[str, Pace] = {}
        self._due: dict[str, float] = {}

    def show(self, progress: Progress) -> None:
        pace = self._paces.get(progress.sync)
        if pace is None or pace.first.step != progress.step:
            pace = self._paces[progress.sync] = Pace(progress)
        if time.monotonic() >= self._due.get(progress.sync, 0):
            self._due[progress.sync] = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(f"{progress.sync}: {progress.step} {pace.describe(progress)}".rstrip())
