"""What the sessions of all kinds that call function modules share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from lakemark.config.sync import SyncConfig
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Clock, Notice, Reader, Session
from lakemark.sources.sap.resources import ResourceCheck
from lakemark.sources.sap.system import System
from lakemark.sources.sap.tables.table import MAX_KEYS, Tables

_BATCH_BYTES = 8 * 2**20

Rows = Iterator[pa.Table | Notice]


class SapSession(Session):
    """It can be pickled, so that its bound methods serve as readers."""

    max_keys = MAX_KEYS

    def __init__(self, system: System, sync: SyncConfig) -> None:
        self.system, self.sync = system, sync
        self.resources = ResourceCheck(system, sync)
        self.tables = Tables(system, sync.page_size, self.resources.before_page)

    @abstractmethod
    def rows(self, read: Read) -> Rows:
        """The rows that `read.where` selects, with at least the columns asked for."""

    def reader(self, read: Read) -> Reader:
        return partial(self._read, read)

    def clock(self) -> Clock:
        return self.system.clock()

    def close(self) -> None:
        self.system.close()

    def _read(self, read: Read) -> Iterator[pa.RecordBatch | Notice]:
        return self.batches(read, self.rows(read))

    def batches(self, read: Read, rows: Iterable[pa.Table | Notice]) -> Iterator[pa.RecordBatch | Notice]:
        room = read.limit
        for page in rows:
            if isinstance(page, Notice):
                yield page
                continue
            page = page.select([column.name for column in read.columns]).slice(0, room)
            if len(page):
                yield from page.to_batches(max(1, len(page) * _BATCH_BYTES // max(page.nbytes, 1)))
            if room is not None and (room := room - len(page)) <= 0:
                break
        yield from self.resources.notices
