"""Parses COPY's text format, which costs the server less than its CSV: tabs, `\\N` and backslash escapes."""

from codecs import BOM_UTF8
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lakemark.errors import SourceError
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import typed_or_text

_PARSING = csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)
#: An escaped backslash waits as a zero byte, which no text holds, so that it cannot begin another escape.
_ESCAPES = {
    r"\\": "\0",
    r"\n": "\n",
    r"\r": "\r",
    r"\t": "\t",
    r"\b": "\b",
    r"\f": "\f",
    r"\v": "\v",
    "\0": "\\",
}


def parse_block(block: bytes, columns: Sequence[Column]) -> pa.RecordBatch:
    """Whole rows as a batch. A column that holds a value which its type cannot is left as text."""
    if block.startswith(BOM_UTF8):
        # The parser drops one mark, and this one is part of a value.
        block = BOM_UTF8 + block
    types = [pa.string() if pa.types.is_binary(column.type) else column.type for column in columns]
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
    arrays = [_from_hex(a) if pa.types.is_binary(c.type) else a for a, c in zip(arrays, columns, strict=True)]
    return pa.record_batch(arrays, [column.name for column in columns])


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
    raw = bytes(text.buffers()[2] or b"")
    if b"\\" in raw:
        for escape, meaning in _ESCAPES.items():
            if escape.replace("\0", r"\\").encode() in raw:
                text = pc.replace_substring(text, escape, meaning)
    return text


def _from_hex(text: pa.Array) -> pa.Array:
    validity, offsets, digits = text.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(text) + 1, [None, offsets]).to_numpy()
    data = bytes.fromhex(str(memoryview(digits or b"")[: ends[-1]], "ascii"))
    return pa.Array.from_buffers(pa.binary(), len(text), [validity, *map(pa.py_buffer, (ends // 2, data))])
