"""Rows of Python values, as drivers give them, turned into Arrow batches without changing a value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from operator import itemgetter
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import DataError
from lakemark.selection.relations import Column
from lakemark.sources.protocol import Reader

BATCH_BYTES = 2 << 20
#: Few enough that a sudden run of very large values still fits in memory.
_ROWS_PER_FETCH = 256
_MISFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)
#: Arrow would cut 2.5 to 2 and a time to its date, and take a number for a time, without a word.
_ONLY_FROM: dict[int, set[type]] = {
    **{type_.id: {int, NoneType} for type_ in (pa.int8(), pa.int16(), pa.int32(), pa.int64())},
    pa.date32().id: {date, NoneType},
    pa.timestamp("us").id: {datetime, NoneType},
}

Fetch = Callable[[int], Sequence[tuple[Any, ...]]]


def fetch_batches(fetch: Fetch, schema: pa.Schema, page_size: int | None) -> Iterator[pa.RecordBatch]:
    """Batches of `schema`, except that a column is text wherever one of its values does not fit."""
    pending: list[pa.RecordBatch] = []
    size = count = 0
    row_type = pa.struct(schema)
    checked = [(itemgetter(at), field.type) for at, field in enumerate(schema) if field.type.id in _ONLY_FROM]
    wanted = 8
    while rows := fetch(min(wanted, page_size - count) if page_size else wanted):
        piece = _batch(
            rows, row_type, all(_converts_exactly(map(pick, rows), kind) for pick, kind in checked)
        )
        if pending and piece.schema != pending[0].schema:
            yield pa.concat_batches(pending)
            pending, size, count = [], 0, 0
        pending.append(piece)
        piece_size = piece.get_total_buffer_size()
        size, count = size + piece_size, count + len(rows)
        wanted = max(1, min(_ROWS_PER_FETCH, BATCH_BYTES * len(rows) // (piece_size + 1)))
        if size >= BATCH_BYTES or count == page_size:
            yield pa.concat_batches(pending)
            pending, size, count = [], 0, 0
    if pending:
        yield pa.concat_batches(pending)


def typed_or_text(text: pa.Array, wanted: pa.DataType, *, within_range: bool = False) -> pa.Array:
    """`within_range` vouches that no number is too large: Arrow wraps round on digits beyond 128 bits."""
    if text.type == wanted:
        return text
    try:
        typed = text.cast(wanted)
        if pa.types.is_integer(wanted) and not within_range:
            # Arrow takes hexadecimal too.
            return text if pc.match_substring(text, "x", ignore_case=True).true_count else typed
        if pa.types.is_decimal(wanted) and not within_range:
            largest = pc.max(pc.abs(text.cast(pa.float64()))).as_py() or 0
            return typed if largest < 10 ** (wanted.precision - wanted.scale) else text
    except pa.ArrowInvalid:
        return text
    return typed


def as_text(values: pa.Array, name: str) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        raise DataError(
            f"Column `{name}` holds bytes that are not UTF-8 text, although it is not a binary column.",
            "Correct the value at the source, or leave the column out with `drop_columns`.",
        ) from None


def pages(batch: pa.RecordBatch, page_size: int | None) -> Iterator[pa.RecordBatch]:
    step = page_size or len(batch) or 1
    return (batch.slice(start, step) for start in range(0, len(batch), step))


def rows_of(reader: Reader) -> list[tuple[Any, ...]]:
    batches = [batch for batch in reader() if isinstance(batch, pa.RecordBatch)]
    return [row for batch in batches for row in zip(*(a.to_pylist() for a in batch.columns), strict=True)]


def schema_of(columns: Sequence[Column], carrier: Callable[[Column], pa.DataType]) -> pa.Schema:
    return pa.schema([(column.name, carrier(column)) for column in columns])


def _batch(rows: Sequence[tuple[Any, ...]], row_type: pa.StructType, is_exact: bool) -> pa.RecordBatch:
    with suppress(*_MISFIT):
        if is_exact:
            return pa.RecordBatch.from_struct_array(pa.array(rows, row_type))
    return pa.record_batch(list(map(_array, zip(*rows, strict=True), row_type)), row_type.names)


def _converts_exactly(values: Iterable[Any], wanted: pa.DataType) -> bool:
    classes = _ONLY_FROM.get(wanted.id)
    return not classes or classes.issuperset(map(type, values))


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    with suppress(*_MISFIT):
        if _converts_exactly(values, field.type):
            return pa.array(values, field.type)
    if pa.types.is_floating(field.type):
        # Whole numbers that are too large for a float.
        with suppress(*_MISFIT):
            if _converts_exactly(values, pa.int64()):
                return pa.array(values, pa.int64())
    return as_text(pa.array(map(_spelt, values), pa.binary(), size=len(values)), field.name)


def _spelt(value: Any) -> str | bytes | None:
    match value:
        case None | bytes():
            return value
        case Decimal():
            return format(value, "f")
        case _:
            return str(value).encode(errors="surrogatepass")
