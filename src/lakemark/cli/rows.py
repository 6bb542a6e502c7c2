"""Prints Arrow rows as they arrive, as a table, JSON or CSV. Values are spelt by column, and exactly."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.cli.output import Layout, exact, printable

_ROWS_AT_A_TIME = 8192
#: What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^[+-]?\d+([.,]\d+)*$"


def print_rows(reader: pa.RecordBatchReader, indent: str = "") -> int:
    """Returns the number of rows."""
    numeric = [_is_number(kind) for kind in reader.schema.types]
    layout, count = None, 0
    for batch in _batches(reader):
        columns = [_texts(column).fill_null("NULL").to_pylist() for column in batch.columns]
        rows = list(zip(*(map(printable, column) for column in columns), strict=True))
        if layout is None:
            layout = Layout(reader.schema.names, numeric, rows, indent)
            layout.print_header()
        layout.print_rows(rows)
        count += len(rows)
    if layout is None:
        Layout(reader.schema.names, numeric, [], indent).print_header()
    return count


def print_json_rows(reader: pa.RecordBatchReader) -> None:
    """A list of objects, one on each line."""
    names = _distinct(reader.schema.names)
    keys = [f"{', ' if index else '{'}{json.dumps(name)}: " for index, name in enumerate(names)]
    separator = b"[\n"
    for batch in _batches(reader):
        pieces = [
            piece for key, column in zip(keys, batch.columns, strict=True) for piece in (key, _json(column))
        ]
        objects = pc.binary_join_element_wise(*pieces, "}", "")
        sys.stdout.buffer.write(separator + _joined(objects, ",\n"))
        separator = b",\n"
    sys.stdout.buffer.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def write_csv(reader: pa.RecordBatchReader, file: BinaryIO, guard: Callable[[pa.Array], pa.Array]) -> None:
    """NULL is an empty field, and empty text is `""`. Names and text columns pass through `guard`."""
    file.write(_joined(_csv(guard(pa.array(reader.schema.names))), ",") + b"\n")
    for batch in _batches(reader):
        fields = [
            _texts(column).fill_null("") if _is_plain(column.type) else _csv(guard(_texts(column)))
            for column in batch.columns
        ]
        file.write(_joined(pc.binary_join_element_wise(*fields, ","), "\n") + b"\n")


def looks_like_formula(texts: pa.Array) -> pa.Array:
    formula = pc.match_substring_regex(texts, _FORMULA)
    return (
        pc.and_not(formula, pc.match_substring_regex(texts, _PLAIN_NUMBER)) if formula.true_count else formula
    )


def with_apostrophe(texts: pa.Array, where: pa.Array) -> pa.Array:
    return (
        pc.if_else(where, pc.binary_join_element_wise("'", texts, ""), texts) if where.true_count else texts
    )


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    for batch in reader:
        for start in range(0, batch.num_rows, _ROWS_AT_A_TIME):
            yield batch.slice(start, _ROWS_AT_A_TIME)


def _texts(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_timestamp(kind):
        wall_time = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        texts = pc.replace_substring(wall_time, "." + "0" * 6, "") if kind.unit == "us" else wall_time
        return pc.binary_join_element_wise(texts, "+00:00", "") if kind.tz else texts
    # Arrow would write a decimal with more than six leading zeros with an exponent.
    if _is_text(kind) or (_is_plain(kind) and not (pa.types.is_decimal(kind) and kind.scale > 6)):
        return column.cast(pa.string())
    values = exact(column.to_pylist())
    return pa.array(
        [json.dumps(v) if isinstance(v, list | dict) else v and str(v) for v in values], pa.string()
    )


def _json(column: pa.Array) -> pa.Array:
    kind = column.type
    # SQL's sum of whole numbers arrives as the widest whole decimal.
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or kind == pa.decimal128(38, 0):
        return _texts(column).fill_null("null")
    if not (_is_plain(kind) or _is_text(kind)):
        return pa.array(map(json.dumps, exact(column.to_pylist())), pa.string())
    texts = _texts(column)
    if pa.types.is_timestamp(kind):
        texts = pc.replace_substring(texts, " ", "T")
    elif _is_text(kind):
        texts = _escaped(texts)
    quoted = pc.binary_join_element_wise('"', texts, '"', "")
    if pa.types.is_floating(kind):
        quoted = pc.if_else(pc.is_finite(column), texts, quoted)
    return quoted.fill_null("null")


def _escaped(texts: pa.Array) -> pa.Array:
    """As JSON writes them between quotes. The backslash goes first, since the others add some."""
    present = _joined(texts.drop_null(), "")
    for byte in b'\\"' + bytes(range(32)):
        if byte in present:
            texts = pc.replace_substring(texts, chr(byte), json.dumps(chr(byte))[1:-1])
    return texts


def _csv(texts: pa.Array) -> pa.Array:
    needs_quotes = pc.match_substring_regex(texts, r'^$|[",;\t\r\n]')
    if needs_quotes.true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    return texts.fill_null("")


def _joined(texts: pa.Array, separator: str) -> bytes:
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), separator)
    return bytes(whole[0].as_buffer())


def _distinct(names: Sequence[str]) -> list[str]:
    """A join may give one name twice, and an object would keep only the last."""
    distinct: dict[str, None] = {}
    for name in names:
        free, number = name, 0
        while free in distinct or (number and free in names):
            number += 1
            free = f"{name}_{number}"
        distinct[free] = None
    return list(distinct)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_plain(kind: pa.DataType) -> bool:
    """Its values are spelt with no sign that needs escaping."""
    return bool(
        _is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    )


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
