"""A table's next state while it is being worked out. Nothing that a reader sees changes until `commit`."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from datetime import UTC, datetime
from typing import Any

from lakemark.errors import LakeError, LakemarkError
from lakemark.frozen import frozen
from lakemark.lake.delta import GRACE, DeltaFolder, overtaken
from lakemark.lake.entry import DataFile, Entry, Request, SyncState, WaitingLoad
from lakemark.lake.ledger import Head, Ledger
from lakemark.lake.storage import Storage
from lakemark.results import RequestInfo, RequestKind, RequestStatus, WatermarkEntry
from lakemark.store.staging import Sizing, Stage
from lakemark.store.tasks import Executor, Result, Task, Threads, Tick

log = logging.getLogger(__name__)


@frozen
class Workshop:
    """The means of doing a table's heavy work."""

    executor: Executor = field(default_factory=Threads)
    workers: int | None = None
    sizing: Sizing = field(default_factory=Sizing)
    #: Called with a step's name and its expected rows. Gives the tick for that step.
    announce: Callable[[str, int | None], Tick] = lambda step, total: lambda rows: None


class Draft:
    def __init__(self, ledger: Ledger, head: Head, workshop: Workshop, folder: str | None = None) -> None:
        self.ledger, self.head, self.workshop = ledger, head, workshop
        self.entry: Entry = head.entry
        self.folder = folder or ledger.path(f"staging/{os.urandom(8).hex()}")
        self.warnings: list[str] = []

    @property
    def storage(self) -> Storage:
        return self.ledger.storage

    @property
    def stage(self) -> Stage:
        return Stage(self.storage, self.folder, self.entry.layout.key, self.workshop.sizing)

    def run(
        self, step: str, tasks: Sequence[Task[Result]], total: int | None = None, limit: int | None = None
    ) -> list[Result]:
        if not tasks:
            return []
        log.debug("%s: %d task(s)", step, len(tasks))
        return self.workshop.executor.run(
            tasks, limit or self.workshop.workers, self.workshop.announce(step, total)
        )

    def update(self, **changes: Any) -> None:
        self.entry = replace(self.entry, **changes)

    def set_state(self, sync: str, state: SyncState) -> None:
        self.update(syncs=self.entry.syncs | {sync: state})

    def keep(self, files: Sequence[DataFile]) -> tuple[DataFile, ...]:
        """Make staged files side files of the ledger."""
        side = self.ledger.path("side")
        return tuple(file if file.path.startswith(side) else self.ledger.linked(file, side) for file in files)

    def open_request(
        self,
        kind: RequestKind,
        status: RequestStatus,
        rows: int,
        kept: WaitingLoad | None = None,
        **details: Any,
    ) -> Request:
        info = RequestInfo(self.entry.last_request + 1, kind, status, rows, datetime.now(UTC), **details)
        self.update(last_request=info.request)
        return self.note(Request(info, self.head.entry.number, kept))

    def note(self, request: Request, status: RequestStatus | None = None) -> Request:
        request = replace(request, info=replace(request.info, status=status)) if status else request
        requests = {known.info.request: known for known in (*self.entry.recent.requests, request)}
        self.update(recent=replace(self.entry.recent, requests=tuple(requests.values())))
        return request

    def note_watermark(
        self, sync: str, cause: str, start: str | None = None, request: int | None = None
    ) -> WatermarkEntry:
        state = self.entry.syncs.get(sync, SyncState())
        noted = WatermarkEntry(sync, datetime.now(UTC), cause, state.watermark, start, request)
        self.update(recent=replace(self.entry.recent, watermarks=(*self.entry.recent.watermarks, noted)))
        return noted

    def commit(self, *, data_change: bool = True) -> None:
        if self.entry == self.head.entry and self.head.condition == "intact":
            return
        previous = self.head.entry if self.head.condition == "intact" else None
        self.entry = self.ledger.commit(self.head, self.entry, data_change=data_change)
        try:
            self.ledger.publish(self.entry, previous, data_change=data_change)
        except (LakemarkError, OSError) as error:
            self.warnings.append(
                f"The table is committed, but its change log lags until the next run: {error}"
            )


@contextmanager
def drafting(ledger: Ledger, workshop: Workshop) -> Iterator[Draft]:
    """Hold the table, finish what a dead run left, and clear up afterwards."""
    with lake_faults(ledger.storage), ledger.held():
        head = ledger.head()
        if not head.published and head.condition == "intact":
            ledger.publish(head.entry)
        if ledger.storage.has_locks:
            sweep_staging(ledger)
        draft = Draft(ledger, head, workshop)
        try:
            yield draft
        except (FileNotFoundError, LakeError):
            # Without a lock, the winner of a race clears away what the loser was working with.
            if DeltaFolder(ledger.storage, ledger.table).entry_number <= draft.entry.number:
                raise
            raise overtaken(ledger.table) from None
        finally:
            with suppress(OSError):
                ledger.storage.delete_folder(draft.folder)


def sweep_staging(ledger: Ledger) -> None:
    storage, folder = ledger.storage, ledger.path("staging")
    if storage.has_locks:
        storage.delete_folder(folder)
    else:
        # Upkeep has just committed, so a writer that began before it can no longer win.
        left = (*storage.list(folder), *storage.list(ledger.path("resume")))
        storage.delete(file.path for file in left if datetime.now(UTC) - file.modified > GRACE)


@contextmanager
def lake_faults(storage: Storage) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise LakeError(
            f"A file of the lake is missing: {error.filename or str(error).partition('. Detail')[0]}.",
            "If another program has compacted the table, use `lakemark maintain`. "
            "Otherwise restore the file, or rebuild the table with `lakemark run --full`.",
        ) from None
    except OSError as error:
        raise LakeError(
            f"The lake at {storage.uri()} cannot be read or written: {error.strerror or error}.",
            "Check its free space and permissions, and run again.",
        ) from None
