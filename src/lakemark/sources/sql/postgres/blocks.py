"""Parses COPY's text format, which costs the server less than its CSV: tabs, `\\N` and backslash escapes."""

from codecs import BOM_UTF8
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import csv

from lakemark.columns.buffers import text_buffers
from lakemark.errors import SourceError
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import typed_or_text

_PARSING = csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)
_SENT_AS = {pa.binary(): pa.string(), pa.timestamp("us", "UTC"): pa.timestamp("us")}
_BACKSLASH = ord("\\")
#: What each byte means after a backslash.
_MEANINGS = np.frombuffer(bytes.maketrans(b"bfnrtv", b"\b\f\n\r\t\v"), np.uint8)


def parse_block(block: bytes, columns: Sequence[Column]) -> pa.RecordBatch:
    """Whole rows as a batch. A column that holds a value which its type cannot is left as text."""
    if block.startswith(BOM_UTF8):
        # The parser drops one mark, and this one is part of a value.
        block = BOM_UTF8 + block
    types = [_SENT_AS.get(column.type, column.type) for column in columns]
    try:
        arrays = _parse(block, types)
    except pa.ArrowInvalid:
        lenient = [pa.string() if pa.types.is_temporal(t) or pa.types.is_decimal(t) else t for t in types]
        try:
            arrays = list(map(typed_or_text, _parse(block, lenient), types))
        except pa.ArrowInvalid:
            raise SourceError(
                "The rows do not fit the columns that the source declared.",
                "If the table was altered just now, run again.",
            ) from None
    if b"\\" in block:
        arrays = [_unescaped(array) if pa.types.is_string(array.type) else array for array in arrays]
    return pa.record_batch(list(map(_as_declared, arrays, columns)), [column.name for column in columns])


def _as_declared(values: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_binary(column.type):
        return _from_hex(values)
    return values.cast(column.type) if pa.types.is_timestamp(values.type) else values


def _parse(block: bytes, types: Sequence[pa.DataType]) -> list[pa.Array]:
    names = [str(position) for position in range(len(types))]
    table = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        _PARSING,
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=[r"\N"],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]


def _unescaped(text: pa.Array) -> pa.Array:
    validity, (ends, data) = text.buffers()[0], text_buffers(text)
    is_escape = data == _BACKSLASH
    places = np.flatnonzero(is_escape)
    if not len(places):
        return text
    if (np.diff(places) == 1).any():
        # In a run of backslashes, every second one is the escaped value.
        run_starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) == 1, 0, places))
        is_value = (places - run_starts) % 2 == 1
        is_escape[places[is_value]] = False
        places = places[~is_value]
    # Arrow copies the stretches between escapes whole, where NumPy would go byte by byte.
    kept = pa.py_buffer(~np.packbits(is_escape, bitorder="little"))
    plain = pa.array(data).filter(pa.Array.from_buffers(pa.bool_(), len(data), [None, kept])).buffers()[1]
    np.frombuffer(plain, np.uint8)[places - np.arange(len(places))] = _MEANINGS.take(data.take(places + 1))
    ends = ends - np.searchsorted(places, ends).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(text), [validity, pa.py_buffer(ends), plain])


def _from_hex(text: pa.Array) -> pa.Array:
    validity, (ends, digits) = text.buffers()[0], text_buffers(text)
    data = bytes.fromhex(str(digits.data, "ascii"))
    return pa.Array.from_buffers(pa.binary(), len(text), [validity, *map(pa.py_buffer, (ends // 2, data))])
