"""Cutting the text rows of RFC_READ_TABLE into columns."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import DataError
from lakemark.sources.sap.dictionary import Field, Form

_PADDING = " \0"


def cut(lines: pa.Array, slots: Sequence[tuple[int, int]]) -> list[pa.Array]:
    """The right-trimmed text at each (offset, length), which rise. Lines may be short, as SAP trims them."""
    rows = len(lines)
    if not rows:
        return [lines] * len(slots)
    starts = np.frombuffer(lines.buffers()[1], np.int32, rows + 1, lines.offset * 4)
    data = np.frombuffer(lines.buffers()[2], np.uint8, starts[-1])
    edges = sorted({0, *(edge for offset, length in slots for edge in (offset, offset + length))})
    # All cells of all rows become one array over the lines' own bytes, from which each column is picked.
    bounds = _byte_bounds(data, starts, np.array(edges, np.int32))
    cells = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), lines.buffers()[2])
    firsts = np.arange(rows, dtype=np.int32) * len(edges)
    return [
        pc.ascii_rtrim(pc.take(cells, firsts + edges.index(offset), boundscheck=False), _PADDING)
        for offset, _ in slots
    ]


def _byte_bounds(
    data: npt.NDArray[np.uint8], starts: npt.NDArray[np.int32], edges: npt.NDArray[np.int32]
) -> npt.NDArray[np.int32]:
    """Where each edge of each line lies in the UTF-8 `data`. SAP counts in UTF-16 code units."""
    extra = np.flatnonzero(data.view(np.int8) < -64) if data.max(initial=0) > 127 else np.empty(0, np.int64)
    # Continuation bytes take no place, but a character of four bytes takes two.
    extra = extra[data[extra - 1] < 0xF0]
    places = (starts - np.searchsorted(extra, starts)).astype(np.int32)
    bounds = np.empty((len(starts) - 1) * len(edges) + 1, np.int32)
    grid = bounds[:-1].reshape(-1, len(edges))
    np.minimum(np.add(places[:-1, None], edges, out=grid), places[1:, None], out=grid)
    bounds[-1] = places[-1]
    if len(extra):
        first_moved = np.searchsorted(bounds, (extra - np.arange(len(extra))).astype(np.int32))
        bounds += np.repeat(
            np.arange(len(extra) + 1, dtype=np.int32), np.diff(first_moved, prepend=0, append=len(bounds))
        )
        if (data.view(np.int8)[bounds[bounds < len(data)]] < -64).any():
            raise DataError(
                "SAP sent a row in which one character lies across two fields.",
                "Correct the value at the source, or leave its field out with `drop_columns`.",
            )
    return bounds


def split(lines: pa.Array, delimiter: str, fields: Sequence[Field]) -> list[pa.Array] | None:
    """The columns of ET_DATA, spelt as DATA spells them. None if a value holds the delimiter."""
    parts = pc.split_pattern(lines, delimiter)
    counts = pc.min_max(pc.list_value_length(parts)).as_py()
    if len(lines) and counts["min"] < len(fields):
        raise DataError(f"SAP sent a row with {counts['min']} values for {len(fields)} fields.")
    if len(lines) and counts["max"] > len(fields):
        return None
    return [
        _without_display_format(pc.ascii_rtrim(pc.list_element(parts, index), _PADDING), field)
        for index, field in enumerate(fields)
    ]


def _without_display_format(texts: pa.Array, field: Field) -> pa.Array:
    """ET_DATA may follow the user's formats. What has more than one reading stays malformed."""
    if field.datatype in ("DATS", "DATN"):
        texts = pc.replace_substring_regex(texts, r"^(\d\d)\.(\d\d)\.(\d{4})$", r"\3\2\1")
        texts = pc.replace_substring_regex(texts, r"^(\d\d)[/-](\d\d)[/-](\d{4})$", r"\3\1\2")
        texts = pc.replace_substring_regex(texts, r"^(\d{4})[.-](\d\d)[.-](\d\d)$", r"\1\2\3")
    elif field.is_time:
        texts = pc.replace_substring_regex(texts, r"^(\d\d):(\d\d):(\d\d)$", r"\1\2\3")
    elif field.form in (Form.PACKED, Form.STAMP, Form.INTEGER):
        fraction = rf"[.,]\d{{{field.decimals}}}" if field.decimals else ""
        shown = pc.match_substring_regex(texts, rf"^ *-?\d{{1,3}}([., ]?\d{{3}})*{fraction}-?$")
        digits = pc.replace_substring_regex(texts, r"[., ]", "")
        if field.decimals:
            digits = pc.replace_substring_regex(digits, rf"(\d{{{field.decimals}}}-?)$", r".\1")
        texts = pc.if_else(shown, digits, texts)
    elif field.form in (Form.FLOAT, Form.DECFLOAT):
        texts = pc.replace_substring_regex(texts, r"^( *-?\d),(\d+E)", r"\1.\2")
    # Text is not parsed later, so nothing else would stop a time such as 03:00:00 PM.
    is_moment = field.form is Form.TEXT and (field.is_time or field.datatype in ("DATS", "DATN"))
    if is_moment and len(odd := texts.filter(pc.match_substring_regex(texts, r"[:/]|\..*\."))):
        raise DataError(
            f"SAP sent `{field.name}` as `{odd[0]}`, in the user's display format.",
            "Give the SAP user the 24-hour time format and a Gregorian date format.",
        )
    return texts
