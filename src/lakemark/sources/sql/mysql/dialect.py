"""How the SQL of MySQL and MariaDB differs from the standard. None of it depends on `sql_mode`."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Value
from lakemark.sources.sql.dialect import Dialect, in_utc


class MysqlDialect(Dialect):
    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def output(self, column: Column) -> str:
        if column.type == pa.float32():
            # As it is, a FLOAT is sent with six digits.
            return f"{self.reference(column)} + 0e0"
        return (
            f"{self.reference(column)} + 0"
            if column.native_type.startswith("bit")
            else self.reference(column)
        )

    def is_null(self, column: Column) -> str:
        if pa.types.is_temporal(column.type):
            return f"({super().is_null(column)} OR {self.reference(column)} = 0)"
        return super().is_null(column)

    def operand(self, column: Column, value: Value) -> str:
        # Text and a number are compared as doubles, which merges large keys.
        if pa.types.is_string(column.type) and isinstance(value, int | Decimal):
            return self.text(str(value))
        if column.type == pa.float32() and isinstance(value, float):
            return self.number(pa.scalar(value, pa.float32()).as_py())
        return self.literal(value)

    def text(self, value: str) -> str:
        if "\\" in value or "\0" in value:
            return f"_utf8mb4 {self.binary(value.encode())}"
        return super().text(value)

    def timestamp(self, value: datetime) -> str:
        return super().timestamp(in_utc(value))
