"""The types that a table can hold, their names, and which can stand in for which."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError, DataError
from lakemark.names import suggestion

MAX_DIGITS = 38
_NAMED = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_ALIASES = {
    "text": "string",
    "varchar": "string",
    "bool": "boolean",
    "integer": "int",
    "int16": "smallint",
    "int32": "int",
    "int64": "bigint",
    "long": "bigint",
    "float64": "double",
    "datetime": "timestamp",
}
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 19}


@cache
def parse_type(text: str) -> pa.DataType:
    name = text.strip().lower()
    if found := re.fullmatch(r"(?:decimal|numeric)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", name):
        precision, scale = int(found[1]), int(found[2] or 0)
        if not 1 <= precision <= MAX_DIGITS or scale > precision:
            raise ConfigError(
                f"`{text}` is no decimal type that Delta has.", "Use up to 38 digits, or `string`."
            )
        return pa.decimal128(precision, scale)
    if (named := _NAMED.get(_ALIASES.get(name, name))) is None:
        raise ConfigError(f"`{text}` is not a type.", suggestion(name, [*_NAMED, "decimal(15,2)"]))
    return named


def type_name(data_type: pa.DataType) -> str:
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    return next((name for name, named in _NAMED.items() if named == data_type), str(data_type))


def storable_type(data_type: pa.DataType) -> pa.DataType:
    """The Delta type that holds every value of any Arrow type, with text as the last resort."""
    if pa.types.is_dictionary(data_type):
        return storable_type(data_type.value_type)
    if pa.types.is_unsigned_integer(data_type):
        return {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}[data_type.bit_width]
    if pa.types.is_decimal(data_type) and 0 <= data_type.scale <= data_type.precision <= MAX_DIGITS:
        return pa.decimal128(data_type.precision, data_type.scale)
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", "UTC" if data_type.tz else None)
    if pa.types.is_date(data_type):
        return pa.date32()
    if "binary" in str(data_type) and not pa.types.is_nested(data_type):
        return pa.binary()
    return data_type if data_type in _NAMED.values() else pa.string()


def is_number(data_type: pa.DataType) -> bool:
    return bool(_digits(data_type) or pa.types.is_floating(data_type))


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """The narrowest type that holds the values of both exactly, if there is one."""
    pair = {one, other}
    if one == other:
        return one
    if pa.string() in pair:
        return None if pa.binary() in pair else pa.string()
    if all(map(pa.types.is_integer, pair)) or all(map(pa.types.is_floating, pair)):
        return max(pair, key=lambda data_type: data_type.bit_width)
    if (first := _digits(one)) and (second := _digits(other)):
        whole, scale = max(first[0], second[0]), max(first[1], second[1])
        return pa.decimal128(whole + scale, scale) if whole + scale <= MAX_DIGITS else None
    return pa.timestamp("us") if pair == {pa.date32(), pa.timestamp("us")} else None


def _digits(data_type: pa.DataType) -> tuple[int, int] | None:
    """Digits before and after the point."""
    if pa.types.is_decimal(data_type):
        return data_type.precision - data_type.scale, data_type.scale
    return (_INTEGER_DIGITS[data_type.bit_width], 0) if pa.types.is_integer(data_type) else None


def convert(values: pa.ChunkedArray, target: pa.DataType, column: str) -> pa.ChunkedArray:
    """Change the type of values that are already stored or parsed, or stop where one would change."""
    if values.type == target:
        return values
    if common_type(values.type, target) == target:
        return values.cast(target)
    converted = parse_texts(values, target)
    intact = pc.equal(parse_texts(converted, values.type), values).fill_null(False)
    if len(lost := values.filter(pc.and_(pc.is_valid(values), pc.invert(intact)))):
        raise DataError(
            f"Column `{column}` holds {lost[0]}, which would change in going from "
            f"{type_name(values.type)} to {type_name(target)}.",
            f"Give it a type that holds old and new values, such as `types: {{{column}: string}}`.",
        )
    return converted


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """`rows` with just the columns of `schema`; those it lacks are NULL."""
    present = set(rows.schema.names)
    columns = [
        convert(rows[field.name], field.type, field.name)
        if field.name in present
        else pa.nulls(len(rows), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    index = rows.schema.get_field_index(name)
    return rows.append_column(name, values) if index < 0 else rows.set_column(index, name, values)
