"""SQLite's declared types as Arrow's, and fetched values brought into them."""

import re
from collections.abc import Set

import numpy as np
import pyarrow as pa

from lakemark.columns.types import MAX_DIGITS, is_number
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import as_text, typed_or_text
from lakemark.sources.sql.catalogue import decimal_or_text

#: A float tells all decimals of this many digits apart.
_FLOAT_DIGITS = 15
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
    """The type into which Arrow takes the column's stored values fastest, and none but exactly.

    As integers they would each have to be looked at first, since Arrow cuts 2.5 to 2.
    """
    return pa.float64() if is_number(column.type) or pa.types.is_boolean(column.type) else pa.binary()


def declared_or_text(stored: pa.Array, column: Column) -> pa.Array:
    if stored.type == column.type:
        return stored
    if pa.types.is_binary(stored.type):
        stored = as_text(stored, column.name)
    elif pa.types.is_floating(stored.type):
        exact = _without_rounding(stored, column.type)
        # A float goes by its shortest spelling, which is the decimal that was written.
        stored = pa.array(map(_spelt, stored.to_pylist()), pa.string()) if exact is None else exact
    return stored if stored.type == column.type else typed_or_text(stored.cast(pa.string()), column.type)


def _without_rounding(floats: pa.Array, wanted: pa.DataType) -> pa.Array | None:
    """Whole numbers or decimals, if each float is the nearest to one of at most 15 digits."""
    is_decimal = pa.types.is_decimal(wanted)
    digits, scale = (wanted.precision, wanted.scale) if is_decimal else (_FLOAT_DIGITS, 0)
    if scale > _FLOAT_DIGITS:
        return floats.cast(pa.string())
    # SQLite has no NaN, so here it stands for NULL.
    values = floats.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        units = np.rint(values * 10.0**scale)
    fits = (units / 10.0**scale == values) & (np.abs(units) < 10.0 ** min(digits, _FLOAT_DIGITS))
    if np.count_nonzero(fits) + floats.null_count < len(floats):
        return floats.cast(pa.string()) if is_decimal else None
    whole = pa.array(np.where(fits, units, 0).astype(np.int64), mask=~fits)
    return whole.cast(pa.decimal128(MAX_DIGITS, 0)).view(wanted) if is_decimal else whole


def _spelt(value: float | None) -> str | None:
    """Arrow would spell a large whole number with an exponent."""
    return None if value is None else str(int(value) if value.is_integer() and abs(value) <= 2**53 else value)
