"""Following the watermark of another table than the one that is synced."""

from dataclasses import dataclass, replace

import pyarrow as pa

from lakemark.columns.texts import parse_texts
from lakemark.increments.gauge import Readings
from lakemark.increments.window import Advance, Window
from lakemark.selection.relations import Column
from lakemark.selection.tree import Read, all_of
from lakemark.sources.fetching import batches
from lakemark.sources.protocol import Session

#: Beyond this many changed keys, reading everything is quicker, and memory stays bounded.
MOST_KEYS = 2_000_000


@dataclass(frozen=True)
class Followed:
    advance: Advance
    #: The wanted columns of the rows that changed. None if everything has to be read.
    changed: pa.Table | None


def follow(session: Session, window: Window, read: Read) -> Followed:
    """Read the other table's window now, so that its marks are never ahead of the rows that follow them."""
    readings = Readings()
    if window.gauge is None:
        return Followed(window.advance(readings), None)
    wanted: tuple[Column, ...] = () if window.complete else read.columns
    columns = tuple(dict.fromkeys((*wanted, *window.gauge.columns)))
    changed: list[pa.Table] | None = [] if wanted else None
    count = 0
    for batch in batches(
        session, replace(read, columns=columns, where=all_of(read.where, *window.selections))
    ):
        window.gauge.measure(batch, readings)
        count += len(batch)
        if changed is None or count > MOST_KEYS:
            changed = None
        else:
            changed.append(
                pa.table({column.name: parse_texts(batch[column.name], column.type) for column in wanted})
            )
    if changed is None:
        return Followed(window.advance(readings), None)
    empty = pa.schema([(column.name, column.type) for column in wanted]).empty_table()
    return Followed(window.advance(readings), pa.concat_tables([empty, *changed]))
