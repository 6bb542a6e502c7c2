"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa

from lakemark.sources.files.formats.blocks import Block, Unreadable, block_of_cells, check_width
from lakemark.sources.files.formats.lines import count_lines, decoded

# Arrow's and DuckDB's readers pass numbers through a float.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=str)


def json_blocks(chunks: Iterator[bytes]) -> Iterator[Block]:
    first = 1
    for chunk in chain(chunks, [b""]):
        lines = decoded(chunk, first).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        records = {number: _record(line, number) for number, line in enumerate(lines, first) if line.strip()}
        names = dict.fromkeys(chain.from_iterable(records.values()))
        check_width(len(names))
        columns = ((name, [record.get(name) for record in records.values()]) for name in names)
        yield replace(block_of_cells(columns, pa.array(records.keys(), pa.int64())), point=True, sparse=True)
        first += count_lines(chunk)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except (ValueError, ArithmeticError) as error:
        cause = getattr(error, "msg", "a number is too large")
    else:
        if isinstance(record, dict):
            return record
        cause = "it is no object"
    raise Unreadable(
        f"is not JSON Lines on line {number}: {cause}.",
        "Export it again, with one whole JSON object on each line.",
    )
