"""Dividing a read by stepping along its key, which any database can do."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lakemark.selection.relations import Column
from lakemark.selection.tree import Read, Value, all_of, beyond
from lakemark.sources.protocol import Cuts, Reader
from lakemark.sources.sql.batches import rows_of
from lakemark.sources.sql.dialect import Dialect


def walk_key(
    dialect: Dialect,
    reader_of: Callable[[str, Sequence[Column]], Reader],
    read: Read,
    key: tuple[Column, ...],
    rows_per_slice: int,
) -> Cuts | None:
    """Exactly even slices, for the price of one pass over the key's index."""

    def row_after_a_slice(step: Read) -> list[tuple[Value, ...]]:
        return rows_of(reader_of(dialect.select(step, skip=rows_per_slice), key))

    step = Read(read.relation, key, read.where, limit=1)
    # Asked without an order, the database takes its cheapest way to show that a read is small.
    if any(column.nullable for column in key) or not row_after_a_slice(step):
        return None
    points: list[tuple[Value, ...]] = []
    step = replace(step, order_by=key)
    while found := row_after_a_slice(step):
        if None in found[0] or found[0] in points:
            # The key does not come back as it is stored, like a zero date.
            return None
        points.append(found[0])
        step = replace(step, where=all_of(read.where, beyond(key, ">=", found[0])))
    return Cuts(key, tuple(points), sorted_cheaply=True) if points else None
