"""Decides which jobs may work side by side, and gives each a thread."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Literal

from lakemark.errors import Refused
from lakemark.results import Progress

#: Each run has its own buffers, so this bounds the memory of the process.
MOST_AT_ONCE = 8
SECONDS_TO_BORROW = 10

Kind = Literal["run", "activation"]


@dataclass(eq=False)
class Job:
    kind: Kind
    sync: str
    table: str
    #: The sync's position in dependency order.
    place: int = 0
    #: The tables whose earlier jobs must end first.
    upstream: frozenset[str] = frozenset()
    source: str | None = None
    #: The source's `connections`, and how many of them this job may use.
    limit: int = 1
    share: int = 1
    #: Jobs that were asked for together have one turn, and so have those that follow from them.
    turn: int = 0
    by_hand: bool = False
    full: bool = False
    allow_deletes: bool = False
    running: bool = False
    cancelled: bool = False
    progress: Progress | None = None


class Queue:
    def __init__(self, work: Callable[[Job], None]) -> None:
        self._work = work
        self._jobs: list[Job] = []
        self._turns = count(1)
        #: By source, the connections that are borrowed, and the borrowers that wait for one.
        self._borrowed, self._wanted = Counter[str | None](), Counter[str | None]()
        self._closed = False
        self._changed = threading.Condition()

    def jobs(self) -> list[Job]:
        with self._changed:
            return list(self._jobs)

    def add(self, jobs: Iterable[Job], turn: int | None = None) -> None:
        """A job that already waits is not added again, so a slow sync builds up no backlog."""
        with self._changed:
            if self._closed:
                return
            turn = turn or next(self._turns)
            waiting = {(job.kind, job.sync): job for job in self._jobs if not job.running}
            for job in jobs:
                if (same := waiting.get((job.kind, job.sync))) is None:
                    job.turn = turn
                    self._jobs.append(job)
                elif job.by_hand:
                    same.by_hand, same.full, same.allow_deletes = True, job.full, job.allow_deletes
            self._jobs.sort(key=lambda job: (job.turn, job.place))
            self._start_what_can()

    def cancel(self, sync: str | None = None) -> None:
        """Forget the waiting jobs of one sync, or of all, and ask those that run to stop."""
        with self._changed:
            for job in self._jobs:
                job.cancelled |= sync in (None, job.sync)
            self._jobs = [job for job in self._jobs if job.running or not job.cancelled]
            self._start_what_can()

    @contextmanager
    def borrowed(self, source: str, limit: int) -> Iterator[None]:
        """One of the source's connections, for a short question. It goes before the jobs that wait."""
        with self._changed:
            self._wanted[source] += 1
            is_free = self._changed.wait_for(lambda: self._taken()[source] < limit, SECONDS_TO_BORROW)
            self._wanted[source] -= 1
            self._borrowed[source] += is_free
            self._start_what_can()
        if not is_free:
            raise Refused(
                f"All {limit} of the `connections` of `{source}` are in use.",
                "Try again when a run has ended.",
            )
        try:
            yield
        finally:
            with self._changed:
                self._borrowed[source] -= 1
                self._start_what_can()
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._jobs = [job for job in self._jobs if job.running]

    def wait_until_idle(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _taken(self) -> Counter[str | None]:
        """The connections in use, by source."""
        taken = self._borrowed.copy()
        for job in self._jobs:
            taken[job.source] += job.share if job.running else 0
        return taken

    def _start_what_can(self) -> None:
        running = [job for job in self._jobs if job.running]
        held = {job.table for job in running}
        ahead: set[str] = set()
        ready = []
        for job in self._jobs:
            if job.table not in held and job.table not in ahead and ahead.isdisjoint(job.upstream):
                ready.append(job)
            ahead.add(job.table)
        rivals = Counter(job.source for job in ready)
        taken = self._taken() + self._wanted
        for job in ready:
            free = job.limit - taken[job.source]
            if len(running) < MOST_AT_ONCE and (job.source is None or free > 0):
                job.share = max(1, min(job.share, free // rivals[job.source]))
                job.running = True
                running.append(job)
                taken[job.source] += job.share
                threading.Thread(target=self._do, args=(job,), name=f"run {job.sync}", daemon=True).start()
            rivals[job.source] -= 1

    def _do(self, job: Job) -> None:
        try:
            self._work(job)
        finally:
            with self._changed:
                self._jobs.remove(job)
                self._start_what_can()
                self._changed.notify_all()
