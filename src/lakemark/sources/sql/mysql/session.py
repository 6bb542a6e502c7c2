"""One run's use of a MySQL or MariaDB database."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Clock, Cuts, Reader
from lakemark.sources.sql.catalogue import Entry, Link, Shape
from lakemark.sources.sql.mysql.clock import read_clock
from lakemark.sources.sql.mysql.connections import Connections
from lakemark.sources.sql.mysql.dialect import MysqlDialect
from lakemark.sources.sql.mysql.types import result_column
from lakemark.sources.sql.session import Context, SqlSession
from lakemark.sources.sql.slicing import walk_key

_ENTRIES = """
SELECT table_schema, table_name, table_schema <=> database(), IF(table_type LIKE '%VIEW', 'view', 'table'),
       IF(table_type LIKE '%VIEW', '', table_comment)
FROM information_schema.tables WHERE {which}"""
_OF_USERS = "table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
_OF_TABLE = "FROM information_schema.{view} WHERE table_schema = {schema} AND table_name = {name}"
_LINKS = """
SELECT IF(table_schema = database(), table_name, concat(table_schema, '.', table_name)), column_name,
       IF(referenced_table_schema = database(), referenced_table_name,
          concat(referenced_table_schema, '.', referenced_table_name)),
       referenced_column_name, constraint_name, ordinal_position
FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL ORDER BY 1, 5, 6"""


class MysqlSession(SqlSession):
    def __init__(self, context: Context) -> None:
        super().__init__(context, MysqlDialect)
        self._connections = Connections(context.address)

    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        lowered = ", ".join(f"lower({self.dialect.text(name)})" for name in names)
        which = f"lower(table_name) IN ({lowered})" if names else _OF_USERS
        rows = self._connections.query(_ENTRIES.format(which=which))
        return [
            Entry(schema, name, bool(default), kind, label) for schema, name, default, kind, label in rows
        ]

    def table_shape(self, entry: Entry) -> Shape:
        def ask(view: str, outputs: str, rest: str = "") -> list[tuple[Any, ...]]:
            schema, name = map(self.dialect.text, (entry.schema, entry.name))
            rows = _OF_TABLE.format(view=view, schema=schema, name=name)
            return self._connections.query(f"SELECT {outputs} {rows} {rest}")

        declared = ask(
            "columns", "column_name, column_type, is_nullable, column_comment", "ORDER BY ordinal_position"
        )
        # By name, since `*` leaves out invisible columns, and a key can be one.
        names = ", ".join(self.dialect.quote(row[0]) for row in declared) or "*"
        typed = self.result_columns(f"SELECT {names} FROM {self.table_sql(entry)}")
        columns = tuple(
            replace(column, native_type=native_type, nullable=nullable == "YES", label=label)
            for column, (_, native_type, nullable, label) in zip(typed, declared, strict=True)
        )
        indexes = ask("statistics", "index_name, seq_in_index, column_name", "ORDER BY 1, 2")
        key = tuple(name for index, _, name in indexes if index == "PRIMARY")
        indexed = tuple(dict.fromkeys(name for _, position, name in indexes if position == 1 and name))
        return Shape(columns, key, indexed, ask("tables", "table_rows")[0][0])

    def result_columns(self, select: str) -> tuple[Column, ...]:
        return tuple(map(result_column, self._connections.fields(f"{select} LIMIT 0")))

    def links(self) -> list[Link]:
        return [Link(*row) for row in self._connections.query(_LINKS)]

    def clock(self) -> Clock:
        return read_clock(self._connections, self.context.zone)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        """By key, which is the order in which InnoDB stores rows."""
        if not (key := self.slicing_key(read)) or (expected := self._planned_rows(read)) <= rows_per_slice:
            return None
        return self._dense_cuts(read, key[0], expected, rows_per_slice) or walk_key(
            self.dialect, self.reader_of, read, key, rows_per_slice
        )

    def reader_of(self, select: str, columns: Sequence[Column]) -> Reader:
        return partial(self._connections.batches, select, columns, self.context.sync.page_size)

    def close(self) -> None:
        self._connections.close()

    def _planned_rows(self, read: Read) -> int:
        """From the plan as a table, since MariaDB's JSON is invalid when a value holds a backslash."""
        select = self.dialect.select(replace(read, order_by=()))
        steps = self._connections.query(f"EXPLAIN FORMAT=TRADITIONAL {select}")
        # MySQL has two more columns than MariaDB, one of them before `rows`.
        return max(int(step[8 if len(step) == 10 else 9] or 0) for step in steps)

    def _dense_cuts(self, read: Read, leading: Column, expected: int, rows_per_slice: int) -> Cuts | None:
        """Whole numbers with few gaps can be divided without looking at them."""
        if not pa.types.is_integer(leading.type) and "bigint" not in leading.native_type:
            return None
        name = self.dialect.reference(leading)
        table = self.dialect.from_clause(read.relation)
        [(low, high)] = self._connections.query(f"SELECT min({name}), max({name}) FROM {table}")
        if low is None or not expected / 2 <= high - low <= expected * 1.5:
            return None
        slices = ceil(max(expected, high - low) / rows_per_slice)
        points = sorted({low + (high - low + 1) * number // slices for number in range(1, slices)})
        return Cuts((leading,), tuple((point,) for point in points), sorted_cheaply=True)
