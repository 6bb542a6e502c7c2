"""SQLite's declared types as Arrow's, and fetched values brought into them."""

import re
from collections.abc import Set

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import typed_or_text
from lakemark.sources.sql.catalogue import decimal_or_text

#: The first that fits counts. After the names that writers agree on come SQLite's own rules of affinity.
_DECLARED = (
    (r"^BOOL", pa.bool_()),
    (r"^TIMESTAMPTZ|^TIMESTAMP.* WITH TIME ZONE|^DATETIMEOFFSET", pa.timestamp("us", "UTC")),
    (r"^(SMALL)?DATETIME|^TIMESTAMP", pa.timestamp("us")),
    (r"^DATE$", pa.date32()),
    (r"INT(?!ERVAL)(?<!POINT)", pa.int64()),
    (r"CHAR|CLOB|TEXT", pa.string()),
    (r"BLOB|BINARY|BYTEA", pa.binary()),
    (r"REAL|FLOA|DOUB", pa.float64()),
)


def declared_column(name: str, declared: str, *, nullable: bool = True) -> Column:
    upper = declared.upper()
    if digits := re.fullmatch(r"(?:DECIMAL|NUMERIC|NUMBER|DEC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", upper):
        return Column(name, decimal_or_text(int(digits[1]), int(digits[2] or 0)), declared, nullable)
    arrow_type = next((type_ for pattern, type_ in _DECLARED if re.search(pattern, upper)), pa.string())
    length = re.search(r"CHAR\w*\s*\(\s*(\d+)\s*\)", upper)
    return Column(name, arrow_type, declared, nullable, int(length[1]) if length else None)


def type_holding(storage_classes: Set[str]) -> pa.DataType:
    """The type of a computed column, from the `typeof` of all its values."""
    classes = storage_classes - {"null"}
    if classes and classes <= {"integer", "real"}:
        return pa.float64() if "real" in classes else pa.int64()
    return pa.binary() if "blob" in classes else pa.string()


def carrier(column: Column) -> pa.DataType:
    """The type in which SQLite stores a proper value of the column."""
    if pa.types.is_decimal(column.type):
        return pa.float64()
    if pa.types.is_boolean(column.type):
        return pa.int64()
    return pa.string() if pa.types.is_temporal(column.type) else column.type


def declared_or_text(stored: pa.Array, column: Column) -> pa.Array:
    if stored.type == column.type:
        return stored
    # A float goes by its shortest spelling, which is the decimal that was written.
    return typed_or_text(stored.cast(pa.string()), column.type)
