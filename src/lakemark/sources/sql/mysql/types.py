"""The types of a result's columns, as the server describes them."""

from typing import Any

import pyarrow as pa
from pymysql.constants import FIELD_TYPE, FLAG

from lakemark.selection.relations import Column
from lakemark.sources.sql.catalogue import decimal_or_text

_BINARY_CHARSET = 63
_BYTES_PER_CHARACTER = 4
_UNSIGNED_64 = pa.decimal128(20, 0)
#: Signed, and unsigned.
_INTEGERS = {
    FIELD_TYPE.TINY: (pa.int8(), pa.int16()),
    FIELD_TYPE.SHORT: (pa.int16(), pa.int32()),
    FIELD_TYPE.INT24: (pa.int32(), pa.int32()),
    FIELD_TYPE.LONG: (pa.int32(), pa.int64()),
    FIELD_TYPE.LONGLONG: (pa.int64(), _UNSIGNED_64),
}
_PLAIN = {
    FIELD_TYPE.FLOAT: pa.float32(),
    FIELD_TYPE.DOUBLE: pa.float64(),
    FIELD_TYPE.YEAR: pa.int16(),
    FIELD_TYPE.DATE: pa.date32(),
    FIELD_TYPE.DATETIME: pa.timestamp("us"),
    FIELD_TYPE.TIMESTAMP: pa.timestamp("us", "UTC"),
    FIELD_TYPE.TIME: pa.string(),
    FIELD_TYPE.JSON: pa.string(),
    FIELD_TYPE.NULL: pa.string(),
}


def result_column(field: Any) -> Column:
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        return Column(field.name, _INTEGERS[code][unsigned])
    if code in _PLAIN:
        return Column(field.name, _PLAIN[code])
    if code == FIELD_TYPE.BIT:
        return Column(field.name, pa.int64() if field.length < 64 else _UNSIGNED_64, "bit")
    if code in (FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.DECIMAL):
        # The length counts the sign and the point.
        return Column(
            field.name, decimal_or_text(field.length - (not unsigned) - bool(field.scale), field.scale)
        )
    if field.charsetnr == _BINARY_CHARSET:
        return Column(field.name, pa.binary())
    has_length = code in (FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING) and not field.flags & (
        FLAG.ENUM | FLAG.SET
    )
    return Column(
        field.name, pa.string(), length=field.length // _BYTES_PER_CHARACTER if has_length else None
    )
