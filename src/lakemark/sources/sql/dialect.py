"""The one compiler from reads to SQL. It writes standard SQL; a subclass overrides what differs."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import assert_never

from lakemark.errors import ConfigError
from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import (
    EVERYTHING,
    And,
    Compare,
    In,
    IsNull,
    Like,
    Not,
    Operator,
    Or,
    Predicate,
    Read,
    Value,
    Within,
)

Rows = Sequence[Sequence[Value]]


class Dialect:
    #: The most values in one `IN` list.
    max_list = 20_000
    #: Takes `(a, b) IN (...)`.
    has_row_values = True
    #: Characters that mean something in a `LIKE` pattern, with the escape character first.
    like_signs = "!%_"

    def __init__(self, from_clause: Callable[[Relation], str]) -> None:
        self.from_clause = from_clause

    def select(self, read: Read, outputs: Sequence[str] | None = None, skip: int = 0) -> str:
        """The statement for `read`, selecting `outputs` in place of its columns if given."""
        outputs = outputs or [self._named_output(column, at) for at, column in enumerate(read.columns)]
        sql = f"SELECT {', '.join(outputs)} FROM {self.from_clause(read.relation)}"
        if read.where != EVERYTHING:
            sql += f" WHERE {self.condition(read.where)}"
        if read.order_by:
            direction = " DESC" if read.descending else ""
            sql += f" ORDER BY {', '.join(self.term(column) + direction for column in read.order_by)}"
        return sql if read.limit is None else self.limited(sql, read, skip)

    def _named_output(self, column: Column, position: int) -> str:
        # Left with its own name, a converted column would capture that name in ORDER BY.
        sql = self.output(column)
        return sql if sql == self.quote(column.name) else f"{sql} AS lakemark_{position}"

    def limited(self, sql: str, read: Read, skip: int) -> str:
        return f"{sql} LIMIT {read.limit}" + (f" OFFSET {skip}" if skip else "")

    def condition(self, predicate: Predicate) -> str:
        match predicate:
            case Compare(column, operator, value):
                return self.compare(column, operator, value)
            case IsNull(column):
                return self.is_null(column)
            case Like(column, parts):
                return self.like(column, parts)
            case In(columns, rows):
                starts = range(0, len(rows), self.max_list)
                return _any([self.among(columns, rows[at : at + self.max_list]) for at in starts])
            case Within(columns, read):
                return self.within(columns, read)
            case And(terms):
                return " AND ".join(map(self.condition, terms)) or "1 = 1"
            case Or(terms):
                return _any([self.condition(term) for term in terms])
            case Not(term):
                return f"NOT ({self.condition(term)})"
            case _:
                assert_never(predicate)

    def compare(self, column: Column, operator: Operator, value: Value) -> str:
        return f"{self.term(column)} {'<>' if operator == '!=' else operator} {self.operand(column, value)}"

    def is_null(self, column: Column) -> str:
        return f"{self.reference(column)} IS NULL"

    def like(self, column: Column, parts: Sequence[str]) -> str:
        pattern = "%".join(re.sub(f"[{re.escape(self.like_signs)}]", r"!\g<0>", part) for part in parts)
        return f"{self.as_text(column)} LIKE {self.operand(column, pattern)} ESCAPE '!'"

    def among(self, columns: Sequence[Column], rows: Rows) -> str:
        if len(columns) == 1:
            values = ", ".join(self.operand(columns[0], row[0]) for row in rows)
            return f"{self.term(columns[0])} IN ({values})"
        if self.has_row_values:
            return f"{listed([self.term(column) for column in columns])} IN ({self.row_list(columns, rows)})"
        pairs = [zip(columns, row, strict=True) for row in rows]
        return _any(
            [" AND ".join(self.compare(column, "=", value) for column, value in row) for row in pairs]
        )

    def row_list(self, columns: Sequence[Column], rows: Rows) -> str:
        return ", ".join(listed(list(map(self.operand, columns, row))) for row in rows)

    def within(self, columns: Sequence[Column], read: Read) -> str:
        outer, inner = list(map(self.reference, columns)), list(map(self.reference, read.columns))
        if len(columns) == 1 or self.has_row_values:
            return f"{listed(outer)} IN ({self.select(read, inner)})"
        keys = self.select(read, [f"{sql} AS lakemark_{at}" for at, sql in enumerate(inner)])
        equal = " AND ".join(f"lakemark_keys.lakemark_{at} = {sql}" for at, sql in enumerate(outer))
        return f"EXISTS (SELECT 1 FROM ({keys}) lakemark_keys WHERE {equal})"

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def reference(self, column: Column) -> str:
        return enclosed(column.expression) if column.expression else self.quote(column.name)

    def term(self, column: Column) -> str:
        """The column as it is compared and sorted."""
        return self.reference(column)

    def output(self, column: Column) -> str:
        """The column as it is fetched."""
        return self.reference(column)

    def as_text(self, column: Column) -> str:
        return self.reference(column)

    def operand(self, column: Column, value: Value) -> str:
        """`value` as a literal that is compared with `column`."""
        if value == "0" and re.match(r"time\b", column.native_type, re.IGNORECASE):
            # A time of day is delivered as text, so it is also asked for blanks: what sorts before "0".
            value = "00:00:00"
        return self.literal(value)

    def literal(self, value: Value) -> str:
        match value:
            case str():
                return self.text(value)
            case bool():
                return self.boolean(value)
            case int() | float() | Decimal():
                return self.number(value)
            case datetime():
                return self.timestamp(value)
            case date():
                return self.date(value)
            case _:
                return self.binary(value)

    def text(self, value: str) -> str:
        if "\0" in value:
            raise ConfigError("A value to select by holds a zero byte, which this database cannot compare.")
        return "'" + value.replace("'", "''") + "'"

    def boolean(self, value: bool) -> str:
        return "TRUE" if value else "FALSE"

    def number(self, value: int | float | Decimal) -> str:
        if not isinstance(value, int) and not math.isfinite(value):
            return self.text(str(value))
        digits = format(value, "f") if isinstance(value, Decimal) else repr(value)
        # After a minus in a user's query, a second one would start a comment.
        return f"({digits})" if digits.startswith("-") else digits

    def timestamp(self, value: datetime) -> str:
        return f"TIMESTAMP '{value.isoformat(' ')}'"

    def date(self, value: date) -> str:
        return f"DATE '{value.isoformat()}'"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"


def in_utc(value: datetime) -> datetime:
    """For databases whose literals have no offset. A zoneless time stays as it is."""
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


def listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"({', '.join(items)})"


def enclosed(sql: str) -> str:
    """A user's SQL in brackets, safe from a comment on its last line."""
    return f"({sql}\n)" if "--" in sql or "#" in sql else f"({sql})"


def _any(conditions: Sequence[str]) -> str:
    if len(conditions) > 100:
        # Parsers limit the depth of an expression, and a flat chain is as deep as it is long.
        half = len(conditions) // 2
        conditions = [_any(conditions[:half]), _any(conditions[half:])]
    if len(conditions) > 1:
        return f"({' OR '.join(conditions)})"
    return conditions[0] if conditions else "1 = 0"
