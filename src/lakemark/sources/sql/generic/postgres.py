"""PostgreSQL through a driver other than psycopg, such as pg8000."""

from datetime import datetime

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.sources.sql.generic.vendor import UnknownVendor
from lakemark.sources.sql.postgres.dialect import (
    APPLICATION_NAME,
    OPEN_TRANSACTIONS,
    SESSION_ZONE,
    PostgresDialect,
)


class Postgres(UnknownVendor):
    settings = (
        f"SET application_name = {APPLICATION_NAME}",
        "SET DateStyle = ISO",
        "SET extra_float_digits = 3",
    )
    begin = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",)
    clock = "SELECT localtimestamp, now() AT TIME ZONE 'UTC'"
    session_zone = SESSION_ZONE
    set_zone = "SET TimeZone = '{}'"
    open_transactions = (OPEN_TRANSACTIONS,)

    @staticmethod
    def comes_as_text(column: Column) -> bool:
        """A driver in plain Python spends most of its time on parsing these."""
        return bool(pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type))

    def output(self, column: Column) -> str:
        if column.type == pa.timestamp("us", "UTC"):
            # In the session's zone, an old time has seconds in its offset.
            name = self.reference(column)
            return f"({name} AT TIME ZONE 'UTC')::text || CASE WHEN isfinite({name}) THEN 'Z' ELSE '' END"
        return self.as_text(column) if self.comes_as_text(column) else super().output(column)

    def reference(self, column: Column) -> str:
        # As text, money would come in the server's locale: $1,019.95.
        return super().reference(column) + ("::numeric" if column.native_type == "MONEY" else "")

    def timestamp(self, value: datetime) -> str:
        return PostgresDialect(self.from_clause).timestamp(value)

    def binary(self, value: bytes) -> str:
        return PostgresDialect(self.from_clause).binary(value)
