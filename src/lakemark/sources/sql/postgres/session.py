"""One run's use of a PostgreSQL database."""

from collections.abc import Sequence
from functools import cached_property

from lakemark.selection.relations import Column
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Clock, Cuts, Reader
from lakemark.sources.sql.catalogue import Entry, Link, Shape
from lakemark.sources.sql.postgres import catalogue
from lakemark.sources.sql.postgres.clock import read_clock
from lakemark.sources.sql.postgres.connections import Connections
from lakemark.sources.sql.postgres.copy import CopyReader
from lakemark.sources.sql.postgres.dialect import SESSION_ZONE, PostgresDialect
from lakemark.sources.sql.postgres.slicing import cut
from lakemark.sources.sql.session import Context, SqlSession


class PostgresSession(SqlSession):
    def __init__(self, context: Context) -> None:
        super().__init__(context, PostgresDialect)
        self._connections = Connections(context.address, context.zone)
        self._clock: Clock | None = None

    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        return catalogue.entries(self._connections, [self.dialect.text(name) for name in names])

    def table_shape(self, entry: Entry) -> Shape:
        return catalogue.table_shape(
            self._connections, f"{self.dialect.text(self.table_sql(entry))}::regclass"
        )

    def result_columns(self, select: str) -> tuple[Column, ...]:
        return catalogue.result_columns(self._connections, select)

    def links(self) -> list[Link]:
        return catalogue.links(self._connections)

    @cached_property
    def session_zone(self) -> str | None:
        return str(self._connections.query(SESSION_ZONE)[0][0])

    def clock(self) -> Clock:
        return self._begin(patient=True)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        _, shape, entry = self.resolve(read.relation)
        if not entry or read.limit is not None:
            return None
        self._begin()
        leading = next(iter(self.slicing_key(read)), None)
        analysed = bool(shape.estimated_rows)
        return cut(self._connections, self.dialect, read, leading, rows_per_slice, analysed=analysed)

    def reader_of(self, select: str, columns: Sequence[Column]) -> Reader:
        self._begin()
        sync = self.context.sync
        patience = sync.retry if sync.resource_check == "every_page" else None
        return CopyReader(self._connections, select, columns, sync.page_size, patience)

    def close(self) -> None:
        self._connections.close()

    def _begin(self, *, patient: bool = False) -> Clock:
        """Take the snapshot, and before it the clock: what commits in between must be in one of them."""
        if not self._clock:
            if self.context.sync.resource_check == "first_page":
                self._connections.wait_for_room(self.context.sync.retry)
            clock = read_clock(self._connections, self.context.zone, patient=patient)
            self._connections.take_snapshot()
            self._clock = clock
        return self._clock
