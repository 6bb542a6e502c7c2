"""Connections through SQLAlchemy, each in a transaction that is never committed."""

import logging
import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from lakemark.errors import ConfigError, SourceError, missing_extra
from lakemark.names import TRACE
from lakemark.selection.relations import Column
from lakemark.sources.sql.address import Address
from lakemark.sources.sql.batches import fetch_batches, pages, schema_of, typed_or_text
from lakemark.sources.sql.generic.vendor import Vendor
from lakemark.sources.sql.pool import Pool

log = logging.getLogger(__name__)

_PASSING_WORDS = re.compile(
    "refused|timed? ?out|reset by|network error|broken pipe|deadlock|too many|shutting down|starting up"
    "|cannot connect|can't create a connection|connection failed|link failure|closed the|snapshot too old"
    "|definition has changed|not currently available|currently busy",
    re.IGNORECASE,
)
_LARGE_TYPE = re.compile("max|lob|text|long|xml|image|json", re.IGNORECASE)
_ARROW_ROWS, _ARROW_ROWS_IF_LARGE = 8192, 128


class Connections(Pool[sa.Connection]):
    def __init__(self, address: Address, vendor: type[Vendor], zone: tzinfo | None) -> None:
        super().__init__(address)
        self._vendor = vendor
        self._settings = (
            *vendor.settings,
            *([vendor.set_zone.format(zone)] if zone and vendor.set_zone else []),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "engine"}

    @property
    def driver_errors(self) -> tuple[type[Exception], ...]:  # type: ignore[override]
        return sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error, OSError

    @cached_property
    def engine(self) -> sa.Engine:
        address, vendor = self.address, self._vendor
        names_driver = "+" in address.scheme or not vendor.default_driver
        scheme = address.scheme if names_driver else f"{address.scheme}+{vendor.default_driver}"
        url = sa.URL.create(
            scheme,
            address.user,
            address.password,
            address.host,
            address.port,
            address.database,
            address.options,
        )
        try:
            return _engine(url)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            if vendor.extra and scheme.endswith(f"+{vendor.default_driver}"):
                raise missing_extra(f"Reading {address.backend}://", vendor.extra) from None
            if isinstance(error, ImportError):
                raise SourceError(
                    f"The driver for {scheme}:// cannot be loaded: {error}.", "Install it with pip."
                ) from None
            raise ConfigError(
                f"No database is known by the name {scheme}://.",
                "Write postgresql://, mysql://, sqlite:///, mssql://, oracle:// or hana://, "
                "or install the SQLAlchemy dialect of your database.",
            ) from None
        except (sa.exc.SQLAlchemyError, ValueError) as error:
            raise ConfigError(f"The driver does not take the URL of {address}: {error}.") from None

    def ask(self, sql: str) -> tuple[Any, list[tuple[Any, ...]]]:
        with self.borrow() as connection:
            result = _execute(connection, sql)
            return result.cursor.description, list(map(tuple, result))

    def batches(
        self, select: str, columns: Sequence[Column], page_size: int | None
    ) -> Iterator[pa.RecordBatch]:
        with self.borrow() as connection:
            for batch in self._fetch(connection, select, columns, page_size):
                log.log(TRACE, "%d rows", len(batch))
                yield from pages(batch, page_size)

    def _fetch(
        self, connection: sa.Connection, select: str, columns: Sequence[Column], page_size: int | None
    ) -> Iterator[pa.RecordBatch]:
        names = [column.name for column in columns]
        is_large = any(_LARGE_TYPE.search(column.native_type) for column in columns)
        rows = page_size or (_ARROW_ROWS_IF_LARGE if is_large else _ARROW_ROWS)
        if fetched := self._vendor.arrow_batches(connection.connection.driver_connection, select, rows):
            log.debug("%s", select)
            return (pa.record_batch(list(map(_declared, batch.columns, columns)), names) for batch in fetched)
        result = _execute(connection, select, stream_results=True, max_row_buffer=256)
        schema = schema_of(columns, lambda c: pa.string() if self._vendor.comes_as_text(c) else c.type)
        batches = fetch_batches(lambda count: list(map(tuple, result.fetchmany(count))), schema, page_size)
        return (pa.record_batch(list(map(self._parsed, batch.columns, columns)), names) for batch in batches)

    def _parsed(self, values: pa.Array, column: Column) -> pa.Array:
        return typed_or_text(values, column.type) if self._vendor.comes_as_text(column) else values

    def _open(self) -> sa.Connection:
        try:
            connection = self.engine.connect()
        except TypeError as error:
            raise ConfigError(f"The driver does not take the URL of {self.address}: {error}.") from None
        for statement in self._settings:
            _execute(connection, statement)
        connection.commit()
        for statement in self._vendor.begin:
            _execute(connection, statement)
        return connection

    def _diagnose(self, error: Any, *, connected: bool) -> tuple[str, bool]:
        cause = getattr(error, "orig", None) or error
        # pg8000 passes on the server's fields.
        fields = cause.args[0] if cause.args and isinstance(cause.args[0], dict) else {}
        reason = str(fields.get("M", cause)).strip().partition("\n")[0]
        is_cut = getattr(error, "connection_invalidated", False) or isinstance(cause, OSError)
        if not isinstance(error, sa.exc.SQLAlchemyError | OSError):
            # A fetch into Arrow goes past SQLAlchemy, which has therefore not looked at the error.
            is_cut = self.engine.dialect.is_disconnect(error, None, None)
        return reason, bool(is_cut or fields.get("C", "").startswith("57") or _PASSING_WORDS.search(reason))


@cache
def _engine(url: sa.URL) -> sa.Engine:
    """It holds no connection, and keeps SQLAlchemy's compiled statements from run to run."""
    return sa.create_engine(url, poolclass=sa.NullPool)


def _execute(connection: sa.Connection, sql: str, **options: Any) -> sa.CursorResult[Any]:
    log.debug("%s", sql)
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True, **options})


def _declared(values: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_floating(values.type) and not pa.types.is_floating(column.type):
        raise SourceError(
            f"The driver gave column `{column.name}` as floating point, which may have changed its values.",
            "Select it as text in a `query`.",
        )
    try:
        return values.cast(column.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(pa.string())
