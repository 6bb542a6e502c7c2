"""One run's use of a SQLite file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa

from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Clock, Cuts, Reader
from lakemark.sources.sql.catalogue import Entry, Link, Shape
from lakemark.sources.sql.dialect import enclosed
from lakemark.sources.sql.session import Context, SqlSession
from lakemark.sources.sql.slicing import walk_key
from lakemark.sources.sql.sqlite.database import Database
from lakemark.sources.sql.sqlite.dialect import SqliteDialect
from lakemark.sources.sql.sqlite.times import moment
from lakemark.sources.sql.sqlite.types import declared_column, type_holding

_ENTRIES = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
_COLUMNS = "SELECT name, type, `notnull`, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1"
_INDEXES = """
SELECT part.name, origin FROM pragma_index_list(?) list, pragma_index_info(list.name) part WHERE seqno = 0"""
# A foreign key has no name, spells its parent in any case, and may leave out the parent's primary key.
_LINKS = """
SELECT child.name, link.`from`, parent.name,
       coalesce(link.`to`, (SELECT name FROM pragma_table_info(parent.name) WHERE pk = link.seq + 1)),
       child.name || '_' || (SELECT group_concat(`from`, '_') FROM pragma_foreign_key_list(child.name)
                             WHERE id = link.id) || '_' || parent.name, link.seq + 1
FROM sqlite_master child, pragma_foreign_key_list(child.name) link
JOIN sqlite_master parent ON parent.name = link.`table` COLLATE NOCASE AND parent.type = 'table'
WHERE child.type = 'table' ORDER BY 1, 5, 6"""


class SqliteSession(SqlSession):
    def __init__(self, context: Context) -> None:
        super().__init__(context, SqliteDialect)
        self._database = Database((context.folder / (context.address.database or "")).absolute())
        self._now: datetime | None = None

    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        # NOCASE knows the case of ASCII letters alone.
        names = names if all(map(str.isascii, names)) else ()
        which = f" AND name COLLATE NOCASE IN ({', '.join('?' * len(names))})" if names else ""
        return [
            Entry("main", name, kind=kind) for name, kind in self._database.query(_ENTRIES + which, *names)
        ]

    def table_shape(self, entry: Entry) -> Shape:
        if entry.kind == "view":
            return Shape(self.result_columns(f"SELECT * FROM {self.table_sql(entry)}"))
        rows = self._database.query(_COLUMNS, entry.name)
        key = tuple(name for name, _, _, position in sorted(rows, key=lambda row: row[3]) if position)
        indexes = self._database.query(_INDEXES, entry.name)
        # A primary key that has no index of its own is the row id.
        row_id = key if all(origin != "pk" for _, origin in indexes) else ()
        columns = tuple(
            declared_column(name, declared, nullable=not required and name not in row_id)
            for name, declared, required, _ in rows
        )
        return Shape(columns, key, tuple(dict.fromkeys([*row_id, *(name for name, _ in indexes if name)])))

    def result_columns(self, select: str) -> tuple[Column, ...]:
        """A computed column keeps the type of the last run. At first, all its values decide."""
        self._database.query(f"CREATE TEMP VIEW lakemark_result AS {select}")
        try:
            rows = self._database.query(_COLUMNS, "lakemark_result")
        finally:
            self._database.query("DROP VIEW temp.lakemark_result")
        columns = [declared_column(name, declared) for name, declared, _, _ in rows]
        types = {column.name: column.type for column in self.context.memory.columns}
        if new := [column.name for column in columns if not column.native_type and column.name not in types]:
            survey = ", ".join(f"group_concat(DISTINCT typeof({self.dialect.quote(name)}))" for name in new)
            [found] = self._database.query(f"SELECT {survey} FROM ({select})")
            for name, classes in zip(new, found, strict=True):
                types[name] = type_holding(set(classes.split(",") if classes else ()))
        return tuple(c if c.native_type else replace(c, type=types[c.name]) for c in columns)

    def describe_expression(self, relation: Relation, sql: str) -> Column:
        """An expression has the type of the columns that it names, unless its values say otherwise."""
        from_clause, shape, _ = self.resolve(relation)
        words = set(re.findall(r"\w+", sql.casefold()))
        named = [column.type for column in shape.columns if column.name.casefold() in words]
        value = enclosed(sql)
        sample = self._database.query(
            f"SELECT {value}, typeof({value}) FROM {from_clause} WHERE {value} IS NOT NULL LIMIT 100"
        )
        is_time = any(map(pa.types.is_temporal, named)) and (not sample or any(moment(v) for v, _ in sample))
        if is_time:
            whole_days = set(named) == {pa.date32()} and all(len(str(v)) == 10 for v, _ in sample)
            return Column(sql, pa.date32() if whole_days else pa.timestamp("us"), expression=sql)
        arrow_type = named[0] if named and not sample else type_holding({kind for _, kind in sample})
        return Column(sql, arrow_type, expression=sql)

    def links(self) -> list[Link]:
        return [Link(*row) for row in self._database.query(_LINKS)]

    def clock(self) -> Clock:
        """Writers stamp in UTC or in local time. Taking the one that is behind never skips a row."""
        now = self._begin()
        local = now.astimezone()
        is_behind = (local.utcoffset() or timedelta()) < timedelta()
        return Clock(now, self.context.zone or (is_behind and local.tzinfo) or UTC)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        """Only along an integer key, which is the order in which rows are stored."""
        key = self.slicing_key(read)
        if len(key) != 1 or key[0].type != pa.int64():
            return None
        return walk_key(self.dialect, self.reader_of, read, key, rows_per_slice)

    def reader_of(self, select: str, columns: Sequence[Column]) -> Reader:
        self._begin()
        return partial(self._database.batches, select, columns, self.context.sync.page_size)

    def close(self) -> None:
        self._database.close()

    def _begin(self) -> datetime:
        self._now = self._now or datetime.now(UTC)
        self._database.begin()
        return self._now
