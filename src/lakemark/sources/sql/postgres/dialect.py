"""How PostgreSQL's SQL differs from the standard."""

import re
from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Value
from lakemark.sources.sql.dialect import Dialect, Rows, listed

#: Without a length these names mean a length of one.
_OF_ANY_LENGTH = {"character": "bpchar", "character[]": "bpchar[]", "bit": "varbit"}


class PostgresDialect(Dialect):
    def term(self, column: Column) -> str:
        cast = {"money": "::numeric", "json": "::text", "xml": "::text"}.get(column.native_type, "")
        return self.reference(column) + cast

    def output(self, column: Column) -> str:
        if column.native_type == "bytea":
            return f"encode({self.reference(column)}, 'hex')"
        return self.term(column)

    def as_text(self, column: Column) -> str:
        return f"{self.reference(column)}::text"

    def operand(self, column: Column, value: Value) -> str:
        # A quoted value takes the column's type. A bare 0.1 would equal no `real`, and 5 no `text`.
        is_number = not isinstance(value, str | bytes)
        if is_number and (pa.types.is_floating(column.type) or pa.types.is_string(column.type)):
            return self.text(str(value))
        return self.literal(value)

    def row_list(self, columns: Sequence[Column], rows: Rows) -> str:
        """VALUES is joined through an index, where a plain list would become one long OR."""
        first = listed(list(map(self._typed_operand, columns, rows[0])))
        return f"VALUES {first}, {super().row_list(columns, rows[1:])}".removesuffix(", ")

    def _typed_operand(self, column: Column, value: Value) -> str:
        sql = self.operand(column, value)
        if not sql.startswith("'") or not column.native_type or self.term(column) != self.reference(column):
            return sql
        name = re.sub(r"\([-\d,]+\)", "", column.native_type)
        return f"{sql}::{_OF_ANY_LENGTH.get(name, name)}"

    def timestamp(self, value: datetime) -> str:
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat(' ')}'"

    def binary(self, value: bytes) -> str:
        return f"BYTEA '\\x{value.hex()}'"
