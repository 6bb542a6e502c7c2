"""How PostgreSQL's SQL differs from the standard."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Value
from lakemark.sources.sql.clocks import UNTRACED
from lakemark.sources.sql.dialect import Dialect, Rows, listed

APPLICATION_NAME = "lakemark"
# Any role sees these columns of any session, except `backend_type`. A transaction has a virtual id from its
# start, when it takes its `now()`, and a real one only once it writes. A standby knows just the real ones.
OPEN_TRANSACTIONS = f"""
SELECT pid || ':' || virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction AND NOT pg_is_in_recovery()
  AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
  AND application_name <> '{APPLICATION_NAME}'
  AND coalesce(backend_type, '') NOT IN ('autovacuum worker', 'parallel worker', 'walsender')
UNION
SELECT '{UNTRACED}:' || transaction FROM pg_prepared_xacts WHERE database = current_database()
UNION
SELECT '{UNTRACED}:' || oldest FROM txid_snapshot_xmin(txid_current_snapshot()) oldest
WHERE pg_is_in_recovery() AND age(mod(oldest, 4294967296)::text::xid) > 0"""
# By its offsets, since one zone has many names.
SESSION_ZONE = """
SELECT md5(string_agg(extract(timezone FROM moment)::int::text, ',' ORDER BY moment))
FROM generate_series(timestamptz '1970-01-01 00:00Z', '2026-01-01 00:00Z', interval '720 hours') moment"""
#: Without a length these names mean a length of one.
_OF_ANY_LENGTH = {"character": "bpchar", "character[]": "bpchar[]", "bit": "varbit"}


def _is_instant(column: Column) -> bool:
    return column.native_type.endswith(" with time zone") and column.native_type.startswith("timestamp")


class PostgresDialect(Dialect):
    def term(self, column: Column) -> str:
        cast = {"money": "::numeric", "json": "::text", "xml": "::text"}.get(column.native_type, "")
        return self.reference(column) + cast

    def output(self, column: Column) -> str:
        if column.native_type == "bytea":
            return f"encode({self.reference(column)}, 'hex')"
        if _is_instant(column):
            # The session keeps the user's zone, on which the results of views and queries depend.
            return f"({self.reference(column)} AT TIME ZONE INTERVAL '0')"
        return self.term(column)

    def as_text(self, column: Column) -> str:
        return f"{self.reference(column)}::text"

    def operand(self, column: Column, value: Value) -> str:
        # A quoted value takes the column's type. A bare 0.1 would equal no `real`, and 5 no `text`.
        is_number = not isinstance(value, str | bytes)
        if is_number and (pa.types.is_floating(column.type) or pa.types.is_string(column.type)):
            return self.text(str(value))
        if _is_instant(column) and isinstance(value, date) and not getattr(value, "tzinfo", None):
            value = datetime.fromisoformat(value.isoformat()).replace(tzinfo=UTC)
        return super().operand(column, value)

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
