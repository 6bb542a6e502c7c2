"""One run's use of a database that is reached through SQLAlchemy."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from functools import cached_property, partial
from typing import Any

import sqlalchemy as sa

from lakemark.errors import PassingFault, SourceError
from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import IsNull, Not, Read
from lakemark.sources.protocol import Clock, Cuts, Reader
from lakemark.sources.sql.catalogue import Entry, Link, Shape
from lakemark.sources.sql.clocks import still_open
from lakemark.sources.sql.dialect import in_utc
from lakemark.sources.sql.generic.connections import Connections
from lakemark.sources.sql.generic.hana import Hana
from lakemark.sources.sql.generic.oracle import Oracle
from lakemark.sources.sql.generic.postgres import Postgres
from lakemark.sources.sql.generic.sqlserver import SqlServer
from lakemark.sources.sql.generic.types import column_like, reflected_column
from lakemark.sources.sql.generic.vendor import UnknownVendor, Vendor
from lakemark.sources.sql.session import Context, SqlSession
from lakemark.sources.sql.slicing import walk_key

log = logging.getLogger(__name__)

_VENDORS: dict[str, type[Vendor]] = {
    "mssql": SqlServer,
    "oracle": Oracle,
    "hana": Hana,
    "postgresql": Postgres,
}
_SYSTEM_SCHEMAS = ("information_schema", "sys", "_sys_", "pg_")
_ZONE_STEP = timedelta(minutes=15)
_SAMPLE_ROWS = 200


class GenericSession(SqlSession):
    dialect: Vendor
    max_keys = 1000

    def __init__(self, context: Context) -> None:
        vendor = _VENDORS.get(context.address.backend, UnknownVendor)
        self._connections = Connections(context.address, vendor, context.zone)
        self._driver = self._connections.engine.dialect
        super().__init__(context, partial(vendor, driver=self._driver, ask=self._connections.ask))

    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        with self._inspector() as inspector:
            default = inspector.default_schema_name
            # Listing every schema of an ERP is slow, and a name says which one it means.
            mentioned = " ".join(names).casefold()
            schemas = [
                schema
                for schema in inspector.get_schema_names()
                if schema != default
                and (
                    schema.casefold() in mentioned
                    if names
                    else not schema.casefold().startswith(_SYSTEM_SCHEMAS)
                )
            ]
            return [
                Entry(self._real(schema or default or ""), self._real(name), schema is None, kind)
                for schema in (None, *schemas)
                for kind, name in _listed(inspector, schema)
            ]

    def table_shape(self, entry: Entry) -> Shape:
        columns = self.dialect.result_columns(f"SELECT * FROM {self.table_sql(entry)}")
        place = (self._reflected(entry.name), None if entry.is_default else self._reflected(entry.schema))
        with self._inspector() as inspector:
            columns = columns or tuple(
                reflected_column(self._real(column["name"]), column, self._driver)
                for column in inspector.get_columns(*place)
            )
            if entry.kind == "view":
                return Shape(columns)
            key = tuple(map(self._real, inspector.get_pk_constraint(*place)["constrained_columns"]))
            leading = [name for index in inspector.get_indexes(*place) for name in index["column_names"][:1]]
        return Shape(columns, key, tuple(dict.fromkeys([*key[:1], *map(self._real, filter(None, leading))])))

    def result_columns(self, select: str) -> tuple[Column, ...]:
        return self.dialect.result_columns(select) or self._columns_by_example(select)

    def _columns_by_example(self, select: str) -> tuple[Column, ...]:
        """A column that is NULL throughout keeps the type of the last run."""

        def sample(condition: str = "") -> tuple[Any, list[tuple[Any, ...]]]:
            sql = f"SELECT * FROM ({select}) lakemark_sample{condition}"
            return self._connections.ask(
                self.dialect.limited(sql, Read(Relation(), (), limit=_SAMPLE_ROWS), 0)
            )

        fields, rows = sample()
        remembered = {column.name: column for column in self.context.memory.columns}
        columns = []
        for at, field in enumerate(fields):
            examples = [row[at] for row in rows if row[at] is not None]
            if not examples and len(rows) == _SAMPLE_ROWS and field[0] not in remembered:
                present = self.dialect.condition(Not(IsNull(column_like(field, None))))
                examples = [row[at] for row in sample(f" WHERE {present}")[1]]
            found = column_like(field, examples[0] if examples else None)
            columns.append(found if examples else replace(remembered.get(found.name, found), hidden=False))
        return tuple(columns)

    def links(self) -> list[Link]:
        def spelt(schema: str | None, table: str) -> str:
            return str(Entry(self._real(schema or ""), self._real(table), schema in (None, default)))

        schemas = {None if entry.is_default else self._reflected(entry.schema) for entry in self.entries()}
        with self._inspector() as inspector:
            default = inspector.default_schema_name
            tables = [item for schema in schemas for item in inspector.get_multi_foreign_keys(schema).items()]
        return [
            Link(
                spelt(*table),
                self._real(ours),
                spelt(key["referred_schema"], key["referred_table"]),
                self._real(theirs),
                self._real(key["name"] or "_".join(key["constrained_columns"])),
                position,
            )
            for table, keys in tables
            for key in keys
            for position, (ours, theirs) in enumerate(
                zip(key["constrained_columns"], key["referred_columns"], strict=True), 1
            )
        ]

    @cached_property
    def session_zone(self) -> str | None:
        sql = self.dialect.session_zone
        return sql and str(self._connections.ask(sql)[1][0][0])

    def clock(self) -> Clock:
        wall, utc = self._times()
        offset = round((wall - utc) / _ZONE_STEP) * _ZONE_STEP
        allowed = list(self.dialect.open_transactions)

        def look() -> set[str]:
            names: set[str] = set()
            for sql in list(allowed):
                try:
                    names.update(name for (name,) in self._connections.ask(sql)[1])
                except PassingFault:
                    raise
                except SourceError as error:
                    log.debug("Open transactions are not shown: %s", error.problem)
                    allowed.remove(sql)
            return names

        names, untraced = still_open(look, 0.05)
        # The snapshot of this connection is older than the clock.
        self._connections.close()
        return Clock(
            (wall - offset).replace(tzinfo=UTC), self.context.zone or timezone(offset), names, untraced
        )

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        """By the key's first column alone: not every planner finds a range of several in the index."""
        key = self.slicing_key(read)[:1]
        cuts = walk_key(self.dialect, self.reader_of, read, key, rows_per_slice) if key else None
        return cuts and replace(cuts, sorted_cheaply=False)

    def reader_of(self, select: str, columns: Sequence[Column]) -> Reader:
        return partial(self._connections.batches, select, columns, self.context.sync.page_size)

    def close(self) -> None:
        self._connections.close()

    def _times(self) -> tuple[datetime, datetime]:
        """The server's wall time, and UTC: its own if it can tell, else ours."""
        if self.dialect.clock:
            [(wall, utc)] = self._connections.ask(self.dialect.clock)[1]
            return wall, utc
        with self._connections.borrow() as connection:
            now = connection.execute(sa.select(sa.func.current_timestamp())).scalar_one()
        return now.replace(tzinfo=None), in_utc(now if now.tzinfo else datetime.now(UTC))

    @contextmanager
    def _inspector(self) -> Iterator[sa.Inspector]:
        with self._connections.borrow() as connection, warnings.catch_warnings():
            # A type that SQLAlchemy does not know is read as text.
            warnings.simplefilter("ignore", sa.exc.SAWarning)
            yield sa.inspect(connection)

    def _real(self, name: str) -> str:
        """SQLAlchemy spells the upper-case names of Oracle and HANA in lower case."""
        return str(self._driver.denormalize_name(name) if self._driver.requires_name_normalize else name)

    def _reflected(self, name: str) -> str:
        return self._driver.normalize_name(name) if self._driver.requires_name_normalize else name


def _listed(inspector: sa.Inspector, schema: str | None) -> Iterator[tuple[str, str]]:
    yield from (("table", name) for name in inspector.get_table_names(schema))
    for list_views in (inspector.get_view_names, inspector.get_materialized_view_names):
        with suppress(NotImplementedError):
            yield from (("view", name) for name in list_views(schema))
