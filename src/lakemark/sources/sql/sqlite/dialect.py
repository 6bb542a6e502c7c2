"""How SQLite's SQL differs from the standard."""

import re
from collections.abc import Sequence
from datetime import date, datetime

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Operator, Value
from lakemark.sources.sql.dialect import Dialect, Rows
from lakemark.sources.sql.sqlite.times import BLANKS, FUNCTION, canonical, moment

_BLANKS = f"({', '.join(map(repr, BLANKS))})"


class SqliteDialect(Dialect):
    def term(self, column: Column) -> str:
        if pa.types.is_temporal(column.type):
            return f"{FUNCTION}({self.reference(column)})"
        # Without a declared type nothing is converted for a comparison, and 100 sorts before '1'.
        return f"CAST({self.reference(column)} AS TEXT)" if _is_untyped(column) else self.reference(column)

    def operand(self, column: Column, value: Value) -> str:
        if pa.types.is_temporal(column.type):
            return self.literal(canonical(value) or value)
        if isinstance(value, str) and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return f"CAST({self.text(value)} AS NUMERIC)"
        return self.literal(value)

    def compare(self, column: Column, operator: Operator, value: Value) -> str:
        if pa.types.is_temporal(column.type) and (time := moment(value)):
            return self._compare_times(column, operator, time)
        if _is_untyped(column) and not isinstance(value, str | bytes | date):
            return f"CAST({self.reference(column)} AS NUMERIC) {operator} {self.literal(value)}"
        return super().compare(column, operator, value)

    def _compare_times(self, column: Column, operator: Operator, time: datetime) -> str:
        """An index narrows the rows to the days that any spelling can begin with; then times decide."""
        name = self.reference(column)
        exact = super().compare(column, operator, time)
        first, last = _day(time, -1), _day(time, 1) + "~"
        if operator == "!=":
            return exact
        if operator == "=":
            return f"{name} BETWEEN '{first}' AND '{last}' AND {exact}"
        if operator in ("<", "<="):
            return f"{name} <= '{last}' AND {exact}"
        # What is unreadable is selected, to be reported. Those that sort before `first` are numbers and
        # dates that begin with the day or month.
        ranges = [f"{name} >= '{first}'", f"{name} < '1900-'", f"{name} BETWEEN '1999-13' AND '2000-'"]
        wanted = f"coalesce({exact}, nullif({name} NOT IN {_BLANKS}, 0))"
        # The planner finds the index only in a flat OR.
        return f"({' OR '.join(f'likelihood({days}, 0.001) AND {wanted}' for days in ranges)})"

    def is_null(self, column: Column) -> str:
        if pa.types.is_temporal(column.type):
            return f"({super().is_null(column)} OR {self.reference(column)} IN {_BLANKS})"
        return super().is_null(column)

    def like(self, column: Column, parts: Sequence[str]) -> str:
        """SQLite's LIKE ignores case."""
        pattern = "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in parts)
        return f"{self.reference(column)} GLOB {self.text(pattern)}"

    def row_list(self, columns: Sequence[Column], rows: Rows) -> str:
        # The planner searches an index for the rows of a SELECT, and not for those of a bare VALUES.
        return f"SELECT * FROM (VALUES {super().row_list(columns, rows)})"

    def quote(self, name: str) -> str:
        # A name in double quotes that is no column would be taken for text.
        return "`" + name.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        return f"CAST({self.binary(value.encode())} AS TEXT)" if "\0" in value else super().text(value)

    def boolean(self, value: bool) -> str:
        return str(int(value))

    def timestamp(self, value: datetime) -> str:
        return f"'{canonical(value)}'"

    def date(self, value: date) -> str:
        return f"'{value.isoformat()}'"


def _is_untyped(column: Column) -> bool:
    return not column.native_type and pa.types.is_string(column.type)


def _day(time: datetime, offset: int) -> str:
    return date.fromordinal(min(max(time.toordinal() + offset, 1), date.max.toordinal())).isoformat()
