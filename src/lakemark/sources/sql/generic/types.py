"""Columns from SQLAlchemy's reflection, or from the classes in which a driver gives their values."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn

from lakemark.selection.relations import Column
from lakemark.sources.sql.catalogue import decimal_or_text

#: The widest of each kind, since names such as TINYINT and REAL mean different sizes in different places.
_BY_CLASS: dict[type, tuple[pa.DataType, str]] = {
    bool: (pa.bool_(), "BOOLEAN"),
    int: (pa.int64(), "BIGINT"),
    float: (pa.float64(), "DOUBLE"),
    bytes: (pa.binary(), "VARBINARY"),
    memoryview: (pa.binary(), "VARBINARY"),
    date: (pa.date32(), "DATE"),
    datetime: (pa.timestamp("us"), "TIMESTAMP"),
    str: (pa.string(), "VARCHAR"),
}
_TEXT = (pa.string(), "")
_INSTANT = pa.timestamp("us", "UTC")


def reflected_column(name: str, reflected: ReflectedColumn, driver: sa.Dialect) -> Column:
    declared: Any = reflected["type"]
    try:
        native_type, value_class = declared.compile(driver), declared.python_type
    except (NotImplementedError, sa.exc.CompileError):
        native_type, value_class = type(declared).__name__, object
    if isinstance(declared, sa.Float):
        arrow_type = pa.float64()
    elif value_class is Decimal:
        arrow_type = decimal_or_text(None if declared.scale is None else declared.precision, declared.scale)
    elif value_class is datetime and declared.timezone:
        arrow_type = _INSTANT
    else:
        arrow_type = _BY_CLASS.get(value_class, _TEXT)[0]
    length = (
        declared.length if isinstance(declared, sa.String) and not isinstance(declared, sa.Enum) else None
    )
    return Column(
        name, arrow_type, native_type, reflected["nullable"], length, label=reflected.get("comment") or ""
    )


def column_like(field: Any, example: object) -> Column:
    """A driver gives all values of a column in one class, so any that is not NULL will do."""
    name, _, _, _, precision, scale, *_ = field
    if isinstance(example, Decimal):
        return Column(name, decimal_or_text(None if scale is None else precision, scale), "DECIMAL")
    if isinstance(example, datetime) and example.tzinfo:
        return Column(name, _INSTANT, "TIMESTAMP WITH TIME ZONE")
    return Column(name, *_BY_CLASS.get(type(example), _TEXT))
