"""Rows for a page. Every value goes as text, because JavaScript's numbers would round it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.types import type_name

PAGE_ROWS = 50
_LONGEST_CELL = 5000

Cell = str | None


@dataclass
class Grid:
    columns: list[dict[str, str | bool]]
    rows: list[list[Cell]]
    more: bool = False
    #: For each row, the positions of the cells that differ from the image or version before it.
    changed: list[list[int]] = field(default_factory=list)


def window(batches: Iterable[pa.RecordBatch], schema: pa.Schema, start: int, count: int) -> pa.Table:
    """Reads no further than it must."""
    found = []
    for batch in batches:
        found.append(batch.slice(min(start, len(batch)), count))
        start, count = max(0, start - len(batch)), count - len(found[-1])
        if not len(found[-1]):
            found.pop()
        if not count:
            break
    return pa.Table.from_batches(found, schema)


def grid_of(rows: pa.Table, limit: int = PAGE_ROWS) -> Grid:
    columns: list[dict[str, str | bool]] = [
        {"name": each.name, "type": type_name(each.type), "numeric": _is_numeric(each.type)}
        for each in rows.schema
    ]
    cells = ([_shortened(text) for text in _texts(column)] for column in rows[:limit].columns)
    return Grid(columns, [list(row) for row in zip(*cells, strict=True)], len(rows) > limit)


def changes_in_log(images: pa.Table, negated: Collection[str]) -> list[list[int]]:
    """A before image and the after image that follows it get the same marks."""
    marks: list[list[int]] = [[] for _ in range(len(images))]
    modes, differences = images[own.MODE].to_pylist(), changes_between_rows(images, negated)
    for row in range(1, len(images)):
        if (modes[row - 1], modes[row]) == (own.BEFORE, own.AFTER):
            marks[row - 1] = marks[row] = differences[row]
    return marks


def changes_between_rows(rows: pa.Table, negated: Collection[str] = ()) -> list[list[int]]:
    marks: list[list[int]] = [[] for _ in range(len(rows))]
    for position, name in enumerate(rows.schema.names):
        if name in own.OWN_COLUMNS:
            continue
        texts = _texts(rows[name])
        for row in range(1, len(rows)):
            before, after = texts[row - 1], texts[row]
            if not (_cancel_out(before, after) if name in negated else before == after):
                marks[row].append(position)
    return marks


def _cancel_out(before: Cell, after: Cell) -> bool:
    if before is None or after is None or "nan" in after:
        return before == after
    return Decimal(before).copy_negate() == Decimal(after)


def _texts(column: pa.ChunkedArray) -> list[Cell]:
    if pa.types.is_decimal(column.type):
        return [None if value is None else f"{value:f}" for value in column.to_pylist()]
    if pa.types.is_binary(column.type):
        return [None if value is None else f"0x{value.hex()}" for value in column.to_pylist()]
    texts: list[Cell] = column.cast(pa.string()).to_pylist()
    if pa.types.is_timestamp(column.type):
        return [text and text.replace(".000000", "") for text in texts]
    return texts


def _shortened(text: Cell) -> Cell:
    if text is None or len(text) <= _LONGEST_CELL:
        return text
    return f"{text[:_LONGEST_CELL]}… ({len(text):,} characters in all)"


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind))
