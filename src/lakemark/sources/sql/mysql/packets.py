"""Decodes the rows of a text-protocol result, a column at a time.

A packet is three bytes of length, a sequence number and one row. Each value in the row is its length and
its text. The result ends with a packet of its own, which says whether all went well.
"""

from collections.abc import Iterator, Sequence
from io import BufferedReader
from struct import Struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import BATCH_BYTES, as_text, typed_or_text

_HEADER = 4
#: A packet of this length is continued in the next.
_LONGEST = 0xFFFFFF
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
#: First bytes of a value that say how many bytes of length follow.
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_CONNECTION_LOST = 2013
_read_header = Struct("<I").unpack_from


class ResultError(Exception):
    """A code and a message, like the driver's errors."""


def read_rows(stream: BufferedReader, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    data = bytearray()
    starts: list[int] = []
    at = 0
    while True:
        data += _receive(stream)
        at = _find_rows(data, at, starts)
        if starts and _is_last(data, starts[-1], at):
            starts.pop()
            if starts:
                yield _decode(data, starts, columns)
            return
        if at >= BATCH_BYTES:
            yield _decode(data, starts, columns)
            data, starts, at = data[at:], [], 0


def _receive(stream: BufferedReader) -> bytes:
    try:
        received = stream.read1(1 << 18)
    except OSError:
        received = b""
    if not received:
        raise ResultError(_CONNECTION_LOST, "the connection was lost")
    return received


def _find_rows(data: bytearray, at: int, starts: list[int]) -> int:
    """Note where each whole row from `at` on starts, and return where the first unfinished one does."""
    last_header = len(data) - _HEADER
    while at <= last_header:
        length = _read_header(data, at)[0] & _LONGEST
        if length == _LONGEST:
            length = _join_packets(data, at)
            last_header = len(data) - _HEADER
        if at + length > last_header:
            break
        at += _HEADER
        starts.append(at)
        at += length
    return at


def _join_packets(data: bytearray, at: int) -> int:
    """The length of a row that spans packets. Once all of it is there, the headers inside it are removed."""
    headers = [at]
    while (length := _read_header(data, headers[-1])[0] & _LONGEST) == _LONGEST:
        headers.append(headers[-1] + _HEADER + _LONGEST)
        if headers[-1] + _HEADER > len(data):
            return len(data)
    if headers[-1] + _HEADER + length > len(data):
        return len(data)
    for header in reversed(headers[1:]):
        del data[header : header + _HEADER]
    return _LONGEST * (len(headers) - 1) + int(length)


def _is_last(data: bytearray, start: int, end: int) -> bool:
    if data[start] == _ERROR:
        message = data[start + 9 : end].decode(errors="replace")
        raise ResultError(int.from_bytes(data[start + 1 : start + 3], "little"), message)
    return data[start] == _END and end - start < 9


def _decode(data: bytearray, starts: list[int], columns: Sequence[Column]) -> pa.RecordBatch:
    octets, buffer = np.frombuffer(data, np.uint8), pa.py_buffer(data)
    at = np.array(starts, np.int32)
    every_other = np.arange(0, 2 * len(at), 2, dtype=np.int32)
    bounds = np.empty(2 * len(at), np.int32)
    arrays = []
    for column in columns:
        lengths = octets.take(at).astype(np.int32)
        at += 1
        nulls = None
        if lengths.max() >= _NULL:
            first_bytes = lengths.copy()
            nulls = first_bytes == _NULL
            lengths[nulls] = 0
            for first_byte, count in _LENGTH_BYTES.items():
                rows = np.flatnonzero(first_bytes == first_byte)
                lengths[rows] = sum(octets[at[rows] + n].astype(np.int64) << 8 * n for n in range(count))
                at[rows] += count
        bounds[0::2] = at
        at += lengths
        bounds[1::2] = at
        # The block seen as one array, in which this column's values alternate with all that lies between.
        alternating = pa.Array.from_buffers(
            pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), buffer]
        )
        arrays.append(_typed(pc.take(alternating, pa.array(every_other, mask=nulls)), column))
    return pa.record_batch(arrays, [column.name for column in columns])


def _typed(values: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_binary(column.type):
        return values
    if pa.types.is_string(column.type):
        return as_text(values, column.name)
    text = values.view(pa.string())
    if not pa.types.is_temporal(column.type):
        return typed_or_text(text, column.type, within_range=True)
    # The session's zone is UTC, and its times do not say so.
    zoneless = pa.timestamp("us") if pa.types.is_timestamp(column.type) else column.type
    if (zero := pc.starts_with(text, "0000-00-00")).true_count:
        text = pc.if_else(zero, None, text)
    times = typed_or_text(text, zoneless)
    return times.cast(column.type) if times.type == zoneless else times
