"""Oracle Database, 12.1 and later, through python-oracledb."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Operator, Read, Value
from lakemark.sources.sql.catalogue import decimal_or_text
from lakemark.sources.sql.dialect import in_utc
from lakemark.sources.sql.generic.vendor import Vendor

_TYPES = {
    "BOOLEAN": pa.bool_(),
    "BINARY_FLOAT": pa.float32(),
    "BINARY_DOUBLE": pa.float64(),
    "RAW": pa.binary(),
    "LONG_RAW": pa.binary(),
    "BLOB": pa.binary(),
    "DATE": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_TZ": pa.timestamp("us", "UTC"),
    "TIMESTAMP_LTZ": pa.timestamp("us", "UTC"),
}
_TEXTS = ("CHAR", "NCHAR", "VARCHAR", "NVARCHAR")
_ZONED = ("TIMESTAMP_TZ", "TIMESTAMP_LTZ")
_AS_TEXT = {
    # The driver would give a double.
    "NUMBER": "TO_CHAR({}, 'TM9')",
    "JSON": "JSON_SERIALIZE({} RETURNING CLOB)",
    "XMLTYPE": "XMLSERIALIZE(CONTENT {} AS CLOB)",
}
#: The scale of FLOAT and of a NUMBER with no declared size.
_FLOATING_SCALE = -127
_INT64_DIGITS = 18
#: The driver gives Arrow such a number's digits unscaled, so that 1200 in a NUMBER(5,-2) would be 120000.
_ROUNDED = "NUMBER with a negative scale"


class Oracle(Vendor):
    extra = "oracle"
    default_driver = "oracledb"
    has_row_values = True
    # With these, ISO text takes the type of the column that it is compared with.
    settings = (
        "ALTER SESSION SET TIME_ZONE = '+00:00'",
        "ALTER SESSION SET NLS_NUMERIC_CHARACTERS = '.,' NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS'"
        " NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF'"
        " NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FFTZH:TZM' NLS_CALENDAR = GREGORIAN",
        # In most languages Oracle would sort text in one order and compare it in another.
        "ALTER SESSION SET NLS_SORT = BINARY NLS_COMP = BINARY",
    )
    begin = ("SET TRANSACTION READ ONLY",)
    clock = "SELECT CAST(SYSTIMESTAMP AS TIMESTAMP), SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM DUAL"
    open_transactions = ("SELECT RAWTOHEX(xid) FROM gv$transaction",)

    def result_columns(self, select: str) -> tuple[Column, ...]:
        fields, _ = self.ask(f"{select} WHERE 1 = 0")
        return tuple(_column(*field) for field in fields)

    @staticmethod
    def arrow_batches(connection: Any, select: str, rows: int) -> Iterator[pa.RecordBatch] | None:
        if not hasattr(connection, "fetch_df_batches"):
            return None
        frames = connection.fetch_df_batches(select, size=rows, fetch_decimals=True)
        return (batch for frame in frames for batch in pa.table(frame).to_batches())

    def limited(self, sql: str, read: Read, skip: int) -> str:
        return f"{sql} OFFSET {skip} ROWS FETCH NEXT {read.limit} ROWS ONLY"

    def output(self, column: Column) -> str:
        name, kind = self.reference(column), column.native_type
        if kind == _ROUNDED:
            return f"CAST({name} AS NUMBER({column.type.precision}))"
        # The driver drops the zone.
        name = f"SYS_EXTRACT_UTC({name})" if kind in _ZONED else name
        if not pa.types.is_string(column.type) or kind in (*_TEXTS, "CLOB", "NCLOB", "LONG"):
            return name
        if kind.startswith("TIMESTAMP"):
            return f"TO_CHAR({name}, 'YYYY-MM-DD HH24:MI:SS.FF9')" + (" || 'Z'" if kind in _ZONED else "")
        return _AS_TEXT.get(kind, "TO_CHAR({})").format(name)

    def as_text(self, column: Column) -> str:
        return self.reference(column)

    def compare(self, column: Column, operator: Operator, value: Value) -> str:
        if value != "":
            return super().compare(column, operator, value)
        # Oracle stores empty text as NULL, and nothing compares with that.
        empty = self.is_null(column)
        return {"=": empty, "<=": empty, "<": "1 = 0", ">=": "1 = 1"}.get(operator, f"NOT ({empty})")

    def among(self, columns: Sequence[Column], rows: Sequence[Sequence[Value]]) -> str:
        listed = super().among(columns, rows)
        return f"({listed} OR {self.is_null(columns[0])})" if ("",) in rows else listed

    def vendor_operand(self, column: Column, value: Value) -> str:
        if column.native_type == "DATE" and isinstance(value, datetime) and not value.microsecond:
            # Against a TIMESTAMP the column would be converted, and its index left unused.
            return f"CAST({self.timestamp(value)} AS DATE)"
        if column.native_type.startswith(("DATE", "TIMESTAMP")) and isinstance(value, str):
            return self.text(value.replace("T", " ").removesuffix("Z"))
        return super().vendor_operand(column, value)

    def boolean(self, value: bool) -> str:
        return str(int(value))

    def timestamp(self, value: datetime) -> str:
        return f"TIMESTAMP '{in_utc(value).isoformat(' ')}{' +00:00' if value.tzinfo else ''}'"

    def binary(self, value: bytes) -> str:
        return f"HEXTORAW('{value.hex()}')"


def _column(
    name: str,
    code: Any,
    width: int | None,
    _: int | None,
    precision: int | None,
    scale: int | None,
    nullable: bool,
) -> Column:
    kind = code.name.removeprefix("DB_TYPE_")
    if kind == "NUMBER" and precision and scale != _FLOATING_SCALE:
        is_small_whole = scale == 0 and precision <= _INT64_DIGITS
        arrow_type = pa.int64() if is_small_whole else decimal_or_text(precision, scale)
        if (scale or 0) < 0 and pa.types.is_decimal(arrow_type):
            kind = _ROUNDED
    elif kind.startswith("TIMESTAMP") and (scale or 0) > 6:
        arrow_type = pa.string()
    else:
        arrow_type = _TYPES.get(kind, pa.string())
    return Column(name, arrow_type, kind, bool(nullable), width if kind in _TEXTS else None)
