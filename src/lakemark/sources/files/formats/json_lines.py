"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from lakemark.sources.files.formats.blocks import (
    BLOCK_CELLS,
    Block,
    Layout,
    Unreadable,
    block_of_cells,
    check_width,
    loose,
    numbered,
)
from lakemark.sources.files.formats.lines import count_lines, decoded
from lakemark.sources.files.numbers import CERTAIN_POINT
from lakemark.sources.json_text import MAX_NESTING

_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=str)
_FRACTION = pa.decimal128(38, 12)
_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), Decimal: _FRACTION}
_SAMPLE_BYTES = 2**16


def json_blocks(chunks: Iterator[bytes], layout: Layout) -> Iterator[Block]:
    first, kinds = 1, dict[str, type]()
    for chunk in chain(chunks, [b""]):
        count = count_lines(chunk) + (not chunk.endswith((b"\r", b"\n")))
        if len(chunk) > 4 * _SAMPLE_BYTES and not kinds:
            kinds = _kinds(chunk[: chunk.rfind(b"\n", 0, _SAMPLE_BYTES) + 1], first)
        regular = _regular(chunk, kinds, numbered(first, count), layout) if kinds else None
        for block in [regular] if regular else _irregular(chunk, first):
            yield replace(block, point=True, sparse=True)
        kinds = kinds if regular else {}
        first += count


def _kinds(sample: bytes, first: int) -> dict[str, type]:
    kinds: dict[str, type] = {}
    for record in _records(sample, first).values():
        for name, cell in record.items():
            if name not in kinds or (cell is not None and kinds[name] is not Decimal):
                kinds[name] = type(cell)
    check_width(len(kinds))
    return kinds


def _regular(chunk: bytes, kinds: dict[str, type], lines: pa.Array, layout: Layout) -> Block | None:
    """A chunk of flat records like those of a sample. Unguided, Arrow reads numbers as floats."""
    # Arrow gives each record room for every column.
    if len(lines) * len(kinds) > 2 * len(chunk):
        return None
    schema = pa.schema({name: _TYPES.get(kind, pa.string()) for name, kind in kinds.items()})
    fractions = frozenset(name for name, kind in kinds.items() if kind is Decimal)
    # A decimal forgets how it was written, which matters in a text column.
    if layout.texts.intersection(map(loose, fractions)):
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(chunk),
            arrow_json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines):
        return None
    columns = {name: table[name].combine_chunks().cast(pa.string()) for name in kinds}
    for name in fractions:
        short = pc.ascii_rtrim(pc.ascii_rtrim(columns[name], "0"), ".")
        short = pc.if_else(pc.equal(short, f"0E-{_FRACTION.scale}"), "0", short)
        if pc.match_substring(short, "E").true_count:
            return None
        columns[name] = pc.replace_substring(short, ".", CERTAIN_POINT)
    coded = frozenset(name for name, kind in kinds.items() if kind is str)
    return Block(columns, lines, coded=coded, numeric=fractions)


def _irregular(chunk: bytes, first: int) -> Iterator[Block]:
    records = _records(chunk, first)
    check_width(width := len(set(chain.from_iterable(records.values()))))
    lines, each = list(records), BLOCK_CELLS // (width or 1)
    for start in range(0, len(lines) or 1, each):
        some = [records[line] for line in lines[start : start + each]]
        names = dict.fromkeys(chain.from_iterable(some))
        columns = ((name, [record.get(name) for record in some]) for name in names)
        yield block_of_cells(columns, pa.array(lines[start : start + each], pa.int64()))


def _records(chunk: bytes, first: int) -> dict[int, dict[str, Any]]:
    lines = decoded(chunk, first).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return {number: _record(line, number) for number, line in enumerate(lines, first) if line.strip()}


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except (ValueError, ArithmeticError) as error:
        cause = getattr(error, "msg", "a number is too large")
    except RecursionError:
        cause = f"it nests deeper than {MAX_NESTING} levels"
    else:
        if isinstance(record, dict):
            return record
        cause = "it is no object"
    if line.lstrip().startswith("["):
        cause = "it is a JSON array"
    raise Unreadable(
        f"is not JSON Lines on line {number}: {cause}.",
        "Export it again, with one whole JSON object on each line.",
    )
