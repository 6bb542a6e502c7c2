"""What the sessions of all kinds that call function modules share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from lakemark.columns.keys import sort_order
from lakemark.columns.texts import parse_texts
from lakemark.config.sync import SyncConfig
from lakemark.selection.tree import Read
from lakemark.sources.joining import concatenated
from lakemark.sources.protocol import Clock, Memory, Notice, Reader, Session
from lakemark.sources.sap.batches import in_batches
from lakemark.sources.sap.resources import ResourceCheck
from lakemark.sources.sap.system import System
from lakemark.sources.sap.tables.table import MAX_KEYS, Tables

Rows = Iterator[pa.Table | Notice]


class SapSession(Session):
    """It can be pickled, so that its bound methods serve as readers."""

    max_keys = MAX_KEYS

    def __init__(self, system: System, sync: SyncConfig, memory: Memory) -> None:
        self.system, self.sync = system, sync
        #: Cutting takes a pass over the keys. For a window, that would be a second scan to find a few rows.
        self.cuts_slices = not (sync.incremental and memory.columns)
        self.resources = ResourceCheck(system, sync)
        self.tables = Tables(system, sync.page_size, self.resources.before_page, sync.types)

    @abstractmethod
    def rows(self, read: Read) -> Rows:
        """The rows that `read.where` selects, with at least the columns asked for."""

    def keeps_order(self, read: Read) -> bool:
        """Whether `rows` come in the order of `read.order_by` as they are."""
        return False

    def reader(self, read: Read) -> Reader:
        return partial(self._read, read)

    def clock(self) -> Clock:
        return self.system.clock()

    def close(self) -> None:
        self.system.close()

    def _read(self, read: Read) -> Iterator[pa.RecordBatch | Notice]:
        if not read.order_by or self.keeps_order(read):
            return self.batches(read, self.rows(read))
        return self.batches(read, self._sorted(read))

    def _sorted(self, read: Read) -> Rows:
        """Holds a page and the first `read.limit` rows so far."""
        columns = tuple(dict.fromkeys((*read.columns, *read.order_by)))
        kept: list[pa.Table] = []
        for page in self.rows(replace(read, columns=columns, limit=None)):
            if isinstance(page, Notice):
                yield page
                continue
            rows = concatenated([*kept, page.select([column.name for column in columns])])
            keys = pa.table(
                {column.name: parse_texts(rows[column.name], column.type) for column in read.order_by}
            )
            kept = [rows.take(sort_order(keys, keys.schema.names)[: read.limit])] if len(rows) else []
        yield from kept

    def batches(self, read: Read, rows: Iterable[pa.Table | Notice]) -> Iterator[pa.RecordBatch | Notice]:
        room = read.limit
        for page in rows:
            if isinstance(page, Notice):
                yield page
                continue
            page = page.select([column.name for column in read.columns]).slice(0, room)
            for batch in page.to_batches():
                yield from in_batches(batch)
            if room is not None and (room := room - len(page)) <= 0:
                break
        yield from self.resources.notices
