"""Where Compass SQL differs from the standard."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import IsNull, Operator, Or, Predicate, Value
from lakemark.sources.sql.dialect import Dialect

LAST_MODIFIED = re.compile(r"infor\.lastmodified(\([^()]*\))?", re.IGNORECASE)
MOMENT = pa.timestamp("us", "UTC")

_MILLISECOND = timedelta(milliseconds=1)
_TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "int", "integer", "bigint", "long"), pa.int64()),
    # With no declared size. A value that does not fit stops the run.
    **dict.fromkeys(("decimal", "numeric", "number"), pa.decimal128(38, 15)),
    **dict.fromkeys(("double", "float", "real"), pa.float64()),
    **dict.fromkeys(("timestamp", "datetime", "date-time"), MOMENT),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def arrow_type(type_name: str) -> pa.DataType:
    name = type_name.casefold()
    if sized := re.fullmatch(r"(?:decimal|numeric) ?\((\d+)(?:, ?(\d+))?\)", name):
        precision, scale = int(sized[1]), int(sized[2] or 0)
        return pa.decimal128(precision, scale) if max(scale, 1) <= precision <= 38 else pa.string()
    return _TYPES.get(re.split(r"[ (]", name)[0], pa.string())


class CompassDialect(Dialect):
    max_list = 1000
    has_row_values = False

    def reference(self, column: Column) -> str:
        is_function = column.expression and LAST_MODIFIED.fullmatch(column.expression)
        return str(column.expression) if is_function else super().reference(column)

    def condition(self, predicate: Predicate) -> str:
        if isinstance(predicate, Or):
            # `infor.lastModified` is never NULL, and Infor documents no such test for it.
            terms = (term for term in predicate.terms if not isinstance(term, IsNull) or term.column.nullable)
            predicate = Or(tuple(terms))
        return super().condition(predicate)

    def compare(self, column: Column, operator: Operator, value: Value) -> str:
        if isinstance(value, datetime) and LAST_MODIFIED.fullmatch(column.expression or ""):
            # It counts in milliseconds, and Infor documents no strict comparison for it.
            if operator == ">":
                operator, value = ">=", to_milliseconds(value) + _MILLISECOND
            elif operator == "<":
                operator, value = "<=", value - timedelta(microseconds=1)
            value = to_milliseconds(value)
        return super().compare(column, operator, value)

    def like(self, column: Column, parts: Sequence[str]) -> str:
        if any(sign in part for part in parts for sign in "%_"):
            return super().like(column, parts)
        return f"{self.reference(column)} LIKE {self.text('%'.join(parts))}"

    def timestamp(self, value: datetime) -> str:
        utc = (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None)
        return f"'{utc.isoformat(timespec='microseconds' if utc.microsecond % 1000 else 'milliseconds')}Z'"

    def date(self, value: date) -> str:
        return f"'{value.isoformat()}'"


def to_milliseconds(moment: datetime) -> datetime:
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
