"""PostgreSQL through a driver other than psycopg, such as pg8000."""

from datetime import datetime

from lakemark.selection.relations import Column
from lakemark.sources.sql.generic.vendor import UnknownVendor
from lakemark.sources.sql.postgres.dialect import APPLICATION_NAME, OPEN_TRANSACTIONS, PostgresDialect


class Postgres(UnknownVendor):
    settings = (
        f"SET application_name = {APPLICATION_NAME}",
        "SET DateStyle = ISO",
        "SET extra_float_digits = 3",
    )
    begin = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",)
    clock = "SELECT localtimestamp, now() AT TIME ZONE 'UTC'"
    open_transactions = (OPEN_TRANSACTIONS,)

    def reference(self, column: Column) -> str:
        # As text, money would come in the server's locale: $1,019.95.
        return super().reference(column) + ("::numeric" if column.native_type == "MONEY" else "")

    def timestamp(self, value: datetime) -> str:
        return PostgresDialect(self.from_clause).timestamp(value)

    def binary(self, value: bytes) -> str:
        return PostgresDialect(self.from_clause).binary(value)
