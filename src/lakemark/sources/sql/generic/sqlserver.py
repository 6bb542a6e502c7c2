"""Microsoft SQL Server, 2016 and later."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Read, Value
from lakemark.sources.sql.catalogue import decimal_or_text
from lakemark.sources.sql.clocks import UNTRACED
from lakemark.sources.sql.dialect import in_utc
from lakemark.sources.sql.generic.vendor import Vendor

_TYPES = {
    "bit": pa.bool_(),
    "tinyint": pa.int16(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "rowversion": pa.int64(),
    "real": pa.float32(),
    "float": pa.float64(),
    "money": pa.decimal128(19, 4),
    "smallmoney": pa.decimal128(10, 4),
    "binary": pa.binary(),
    "varbinary": pa.binary(),
    "image": pa.binary(),
    "date": pa.date32(),
    "smalldatetime": pa.timestamp("us"),
    "datetime": pa.timestamp("us"),
    "datetime2": pa.timestamp("us"),
    "datetimeoffset": pa.timestamp("us", "UTC"),
}
_LONGEST_NVARCHAR = 4000
_FIRST_DATETIME_YEAR = 1753


class SqlServer(Vendor):
    extra = "mssql"
    default_driver = "mssqlpython"
    like_signs = "!%_["
    settings = (
        "IF EXISTS (SELECT 1 FROM sys.databases WHERE database_id = DB_ID() AND snapshot_isolation_state = 1)"
        " SET TRANSACTION ISOLATION LEVEL SNAPSHOT",
        # By default a read waits for a writer for ever.
        "SET LOCK_TIMEOUT 120000",
    )
    clock = "SELECT SYSDATETIME(), SYSUTCDATETIME()"
    open_transactions = (
        "SELECT CAST(transaction_id AS varchar(20)) FROM sys.dm_tran_database_transactions"
        " WHERE database_id = DB_ID() AND database_transaction_begin_time IS NOT NULL",
        # This one needs no permission.
        f"SELECT '{UNTRACED}' WHERE MIN_ACTIVE_ROWVERSION() <= @@DBTS",
    )

    def result_columns(self, select: str) -> tuple[Column, ...]:
        fields, rows = self.ask(f"EXEC sp_describe_first_result_set N{super().text(select)}")
        described = [dict(zip((field[0] for field in fields), row, strict=True)) for row in rows]
        return tuple(_column(row["name"], row["system_type_name"], row["is_nullable"]) for row in described)

    @staticmethod
    def arrow_batches(connection: Any, select: str, rows: int) -> Iterator[pa.RecordBatch] | None:
        cursor = connection.cursor()
        if not hasattr(cursor, "arrow_reader"):
            return None
        cursor.execute(select)
        return (batch for batch in cursor.arrow_reader(rows))

    def quote(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def limited(self, sql: str, read: Read, skip: int) -> str:
        if not skip:
            return f"SELECT TOP ({read.limit}) {sql.removeprefix('SELECT ')}"
        order = "" if read.order_by else " ORDER BY (SELECT NULL)"
        return f"{sql}{order} OFFSET {skip} ROWS FETCH NEXT {read.limit} ROWS ONLY"

    def output(self, column: Column) -> str:
        name, kind = self.reference(column), _kind(column.native_type)
        if kind == "rowversion":
            return f"CAST({name} AS bigint)"
        if kind == "datetimeoffset":
            name = f"CAST(SWITCHOFFSET({name}, '+00:00') AS datetime2(7))"
        if not pa.types.is_string(column.type) or kind in ("nchar", "nvarchar"):
            return name
        if kind.startswith("datetime"):
            return f"CONVERT(nvarchar(27), {name}, 121)" + (" + N'Z'" if kind == "datetimeoffset" else "")
        # As nvarchar, text does not depend on the driver's idea of the code page.
        return self.as_text(column)

    def as_text(self, column: Column) -> str:
        if _kind(column.native_type) in ("nchar", "nvarchar"):
            return self.reference(column)
        is_short = column.length and column.length <= _LONGEST_NVARCHAR
        return f"CAST({self.reference(column)} AS nvarchar({column.length if is_short else 'max'}))"

    def vendor_operand(self, column: Column, value: Value) -> str:
        kind = _kind(column.native_type)
        if kind == "rowversion":
            return self.binary(max(int(str(value)), 0).to_bytes(8, "big"))
        if kind in ("datetime", "smalldatetime") and isinstance(value, str | date):
            # Read as datetime2, ISO text does not depend on the language. Compared as datetime2, a stored
            # .007 would be .0066667 and fall before itself.
            exact = f"CAST({self.text(str(value))} AS datetime2(7))"
            rounds = kind == "datetime" and str(value) >= str(_FIRST_DATETIME_YEAR)
            return f"CAST({exact} AS datetime)" if rounds else exact
        return super().vendor_operand(column, value)

    def text(self, value: str) -> str:
        # Against a varchar column, N'' would keep its index from being used.
        prefix = "" if value.isascii() else "N"
        # A backslash before a line break joins the lines, even inside a literal.
        parts = [prefix + Vendor.text(self, part) for part in re.split(r"(?<=\\)(?=[\r\n])", value)]
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"

    def boolean(self, value: bool) -> str:
        return str(int(value))

    def timestamp(self, value: datetime) -> str:
        return f"CAST('{in_utc(value).isoformat(' ')}' AS datetime2(7))"

    def date(self, value: date) -> str:
        return f"CAST('{value.isoformat()}' AS date)"

    def binary(self, value: bytes) -> str:
        return f"0x{value.hex()}"


def _kind(native_type: str) -> str:
    return native_type.partition("(")[0]


def _column(name: str, native_type: str | None, nullable: bool) -> Column:
    native_type = {"timestamp": "rowversion", None: "user-defined"}.get(native_type, str(native_type))
    kind, sizes = _kind(native_type), [int(digits) for digits in re.findall(r"[(,](\d+)", native_type)]
    if kind in ("decimal", "numeric"):
        arrow_type = decimal_or_text(*sizes)
    elif kind.startswith("datetime") and sizes == [7]:
        # Delta has microseconds, and this has tenths of them.
        arrow_type = pa.string()
    else:
        arrow_type = _TYPES.get(kind, pa.string())
    return Column(
        name, arrow_type, native_type, bool(nullable), sizes[0] if "char" in kind and sizes else None
    )
