"""The database about which nothing is known but what SQLAlchemy tells."""

import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from lakemark.errors import ConfigError
from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import Read, Value
from lakemark.sources.sql.dialect import Dialect

#: Runs a statement, and gives the DB-API description and the rows.
Ask = Callable[[str], tuple[Any, list[tuple[Any, ...]]]]
_TEXT_TYPE = re.compile("char|text|clob|string|alphanum", re.IGNORECASE)


class Vendor(Dialect):
    max_list = 1000
    has_row_values = False
    #: Lakemark's extra that installs the driver, and the driver for a URL that names none.
    extra: ClassVar[str | None] = None
    default_driver: ClassVar[str | None] = None
    #: Run on each new connection, and committed.
    settings: ClassVar[tuple[str, ...]] = ()
    #: Run after that, at the start of the transaction that reads.
    begin: ClassVar[tuple[str, ...]] = ()
    #: Gives the server's wall time and UTC.
    clock: ClassVar[str | None] = None
    #: Where results depend on a zone that is not fixed: the first tells zones apart, the second sets one.
    session_zone: ClassVar[str | None] = None
    set_zone: ClassVar[str | None] = None
    #: Each gives names of open transactions. One that the user may not run is left out.
    open_transactions: ClassVar[tuple[str, ...]] = ()

    def __init__(self, from_clause: Callable[[Relation], str], driver: sa.Dialect, ask: Ask) -> None:
        super().__init__(from_clause)
        self.driver = driver
        self.ask = ask

    def result_columns(self, select: str) -> tuple[Column, ...] | None:
        """None where the database has no known way to describe a result."""
        return None

    @staticmethod
    def arrow_batches(connection: Any, select: str, rows: int) -> Iterator[pa.RecordBatch] | None:
        """The driver's own Arrow fetch, if it has one."""
        return None

    @staticmethod
    def comes_as_text(column: Column) -> bool:
        """Whether `output` spells the values of a typed column, for Arrow to parse."""
        return False

    def rendered(self, element: sa.ClauseElement) -> str:
        """SQLAlchemy's spelling, less the doubling of % that only statements with parameters need."""

        def render(element: sa.ClauseElement) -> str:
            return str(element.compile(dialect=self.driver, compile_kwargs={"literal_binds": True}))

        return render(element).replace(render(sa.literal_column("%")), "%")

    def output(self, column: Column) -> str:
        """Drivers turn JSON, arrays and intervals into objects that have lost something."""
        is_other = pa.types.is_string(column.type) and not _TEXT_TYPE.search(column.native_type)
        is_array = column.native_type.endswith("]")
        return self.as_text(column) if is_other or is_array else self.reference(column)

    def as_text(self, column: Column) -> str:
        return self.rendered(sa.cast(sa.literal_column(self.reference(column)), sa.Text()))

    def operand(self, column: Column, value: Value) -> str:
        # A time that is delivered as text is also compared with the first digits of a year.
        is_time = re.match("timestamp|datetime", column.native_type, re.IGNORECASE)
        if is_time and isinstance(value, str) and re.fullmatch(r"\d{1,4}", value):
            value = f"{max(int(value.ljust(4, '0')), 1):04d}-01-01"
        return self.vendor_operand(column, value)

    def vendor_operand(self, column: Column, value: Value) -> str:
        return super().operand(column, value)


class UnknownVendor(Vendor):
    """SQLAlchemy spells names, text and limits."""

    def quote(self, name: str) -> str:
        return self.rendered(sa.column(sa.quoted_name(name, quote=True)))

    def text(self, value: str) -> str:
        if "\\" in value and self.ask(self.rendered(sa.select(sa.literal("\\\\"))))[1] != [("\\\\",)]:
            raise ConfigError(
                "A value to select by holds a backslash, which cannot be quoted for this database."
            )
        return super().text(value) if "\0" in value else self.rendered(sa.literal(value))

    def limited(self, sql: str, read: Read, skip: int) -> str:
        frame: sa.Select[Any] = sa.select(sa.literal_column("lakemark_all")).select_from(
            sa.text("lakemark_rest")
        )
        framed = self.rendered(frame.limit(read.limit).offset(skip or None))
        return re.sub(r"lakemark_all\s+FROM lakemark_rest", lambda _: sql.removeprefix("SELECT "), framed)
